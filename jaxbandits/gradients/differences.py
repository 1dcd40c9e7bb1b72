"""Paired differences on common random numbers: sound for any learner, since they never look inside it."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np

from jaxbandits.core.checks import FINITE, NON_NEGATIVE, UNIT, FieldRange, Interval
from jaxbandits.gradients.correction import ComparatorCorrection
from jaxbandits.gradients.objectives import Objective
from jaxbandits.gradients.parameters import ENV, Match, Parameter
from jaxbandits.gradients.sampling import GradientEstimate, Sampling
from jaxbandits.results.statistics import mean_and_stderr

_NEGLIGIBLE = 1e-4
_RUNS_PER_DIRECTION = 64
_DIRECTIONS = (32, 256)
# A kink is flagged if two estimates differ by this many standard errors, and by this share of the slope.
_KINK_ERRORS = 4
_KINK_SHARE = 0.1


def _range(parameter: Parameter) -> FieldRange:
    """A field that declares no range may be a probability, or positive, so steps keep it one."""
    low = parameter.value.min()
    high = parameter.value.max()
    return parameter.range or FieldRange(FINITE if low < 0 else UNIT if high <= 1 else NON_NEGATIVE)


def _steps(parameter: Parameter, match: Match, sampling: Sampling) -> np.ndarray:
    """The bias grows as the step's square, and the variance as 1/(runs · step).

    So the two stay in proportion if the step shrinks as runs^(-1/5).
    """
    allowed = _range(parameter)
    fraction = min(0.1, 0.36 * sampling.runs**-0.2)
    # Play that is not sampled has less noise to hide a bias in, and a single run has none.
    if sampling.runs == 1:
        fraction = 1e-3
    elif match.learner.setting == "experts" and not parameter.name.startswith(ENV):
        fraction /= 4
    width = allowed.interval.high - allowed.interval.low
    # Regret responds to a gap or a rate of order 1/√T. A share of a far smaller value would change no run.
    scale: Any = (allowed.spread or min(1, width) / 4) * min(0.5, 4 / math.sqrt(sampling.horizon))
    if allowed.is_probability:
        # A rare event is less noisy, so regret responds to a smaller gap.
        deviation = np.sqrt(parameter.value * (1 - parameter.value))
        scale = scale * np.clip(2 * deviation, min(1, 2 / math.sqrt(sampling.horizon)), 1)
    is_relative = (abs(parameter.value) > _NEGLIGIBLE * scale) & (allowed.spread is None)
    return np.minimum(fraction * np.where(is_relative, abs(parameter.value), scale), width / 4)


def _regrets_at(
    match: Match,
    parameters: Sequence[Parameter],
    sampling: Sampling,
    points: Iterable[tuple[Sequence[np.ndarray], Sampling]],
) -> Iterator[np.ndarray]:
    """Each run's regret at other values of the parameters, had the best action stayed the same.

    A point holds the values, and the sampling to play them with.
    """

    def projected(values: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
        return {
            each.name: _range(each).project(value) for each, value in zip(parameters, values, strict=True)
        }

    correction = ComparatorCorrection(match, [each.name for each in parameters], sampling)
    to_play, to_correct = itertools.tee((projected(values), own) for values, own in points)
    regrets = sampling.play(own.pass_of(match.at(values)) for values, own in to_play)
    corrections = correction.at(values for values, _ in to_correct)
    return (each - offset for each, offset in zip(regrets, corrections, strict=True))


def _offsets(value: float, step: float, interval: Interval) -> tuple[float, float]:
    """A step to each side, or two to the only side that has room."""
    if value - step <= interval.low:
        return step, 2 * step
    if value + step > interval.high:
        return -step, -2 * step
    return step, -step


def by_coordinate(
    match: Match,
    parameter: Parameter,
    sampling: Sampling,
    objective: Objective,
    regrets: np.ndarray,
    find_kinks: bool,
) -> GradientEstimate:
    """Two more passes per entry, and with `find_kinks` two half passes."""
    steps = _steps(parameter, match, sampling)
    interval = _range(parameter).interval
    offsets = {
        index: _offsets(float(parameter.value[index]), float(steps[index]), interval)
        for index in np.ndindex(steps.shape)
    }
    half = sampling._replace(runs=math.ceil(sampling.runs / 2))
    terms_here = cache(lambda runs: objective.terms(regrets[:runs]))

    def points() -> Iterator[tuple[list[np.ndarray], Sampling]]:
        for index, own_offsets in offsets.items():
            for fraction, own in [(1, sampling), (0.5, half)] if find_kinks else [(1, sampling)]:
                for offset in own_offsets:
                    moved = parameter.value.copy()
                    moved[index] += fraction * offset
                    yield [moved], own

    played = _regrets_at(match, [parameter], sampling, points())
    changes = (objective.terms(there) - terms_here(len(there)) for there in played)
    gradient = np.zeros(steps.shape)
    stderr = np.zeros(steps.shape)
    kink = np.zeros(steps.shape, bool)
    for index, own_offsets in offsets.items():
        far = [next(changes), next(changes)]
        gradient[index], stderr[index] = mean_and_stderr(_slopes(own_offsets, far))
        if find_kinks:
            kink[index] = _is_kink(own_offsets, far, near=[next(changes), next(changes)])
    return GradientEstimate(gradient, stderr, "paired differences", steps, kink)


def _slopes(offsets: Sequence[float], changes: Sequence[np.ndarray]) -> np.ndarray:
    """For each run, the slope at zero of the parabola through zero and the two points."""
    (a, b) = offsets
    (at_a, at_b) = changes
    return (at_a * (b / a) - at_b * (a / b)) / (b - a)


def _is_kink(offsets: Sequence[float], changes: Sequence[np.ndarray], near: Sequence[np.ndarray]) -> bool:
    """`near` holds the changes at half of each offset, in the first half of the runs."""
    halves = [offset / 2 for offset in offsets]
    far = [each[: len(near[0])] for each in changes]
    disagreements = [_slopes(halves, near) - _slopes(offsets, far)]
    if offsets[0] == -offsets[1]:
        # The slope from the right less that from the left, each free of curvature.
        right, left = (_slopes((halves[side], offsets[side]), (near[side], far[side])) for side in (0, 1))
        disagreements.append(right - left)
    size = abs(_slopes(offsets, changes).mean())
    return any(
        abs(mean)
        > max(
            _KINK_ERRORS * np.nan_to_num(stderr),
            _KINK_SHARE * size,
            1e-9 * abs(far[0]).max() / abs(halves[0]),
        )
        for mean, stderr in map(mean_and_stderr, disagreements)
    )


def by_random_directions(
    match: Match, parameters: Sequence[Parameter], sampling: Sampling, objective: Objective
) -> list[GradientEstimate]:
    """Two more passes for any number of entries: each share of the runs moves them all, by random signs.

    The standard error includes the directions' randomness. An entry within a step of its range's end
    is differentiated a step inside.
    """
    directions = sampling.runs // _RUNS_PER_DIRECTION if sampling.runs > 1 else math.inf
    count = int(np.clip(directions, *_DIRECTIONS))
    share = sampling._replace(runs=math.ceil(sampling.runs / count))
    random = np.random.default_rng(sampling.seed)
    steps = [_steps(each, match, sampling) for each in parameters]
    centres = [
        np.clip(each.value, _range(each).interval.low + step, _range(each).interval.high - step)
        for each, step in zip(parameters, steps, strict=True)
    ]
    all_signs = ([random.choice([-1.0, 1.0], step.shape) for step in steps] for _ in range(count))
    to_play, to_sum = itertools.tee(all_signs)

    def points() -> Iterator[tuple[list[np.ndarray], Sampling]]:
        for direction, signs in enumerate(to_play):
            for side in (1, -1):
                values = [
                    centre + side * sign * step
                    for centre, sign, step in zip(centres, signs, steps, strict=True)
                ]
                yield values, share.fresh(direction)

    played = _regrets_at(match, parameters, sampling, points())
    objectives = (float(objective.terms(regrets).mean()) for regrets in played)
    totals = [np.zeros(step.shape) for step in steps]
    squares = 0.0
    for signs in to_sum:
        rise = (next(objectives) - next(objectives)) / 2
        totals = [total + rise * sign for total, sign in zip(totals, signs, strict=True)]
        squares += rise**2
    return [
        GradientEstimate(
            total / count / step,
            np.sqrt(np.maximum(squares - total**2 / count, 0) / (count * (count - 1))) / step,
            "paired differences in random directions",
            step,
            np.zeros(step.shape, bool),
        )
        for total, step in zip(totals, steps, strict=True)
    ]
