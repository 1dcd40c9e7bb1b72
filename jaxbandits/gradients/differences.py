"""Paired differences on common random numbers: sound for any learner, since they never look inside it."""

import math
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from jaxbandits.core.checks import FINITE, NON_NEGATIVE, UNIT, FieldRange
from jaxbandits.gradients.objectives import Objective
from jaxbandits.gradients.parameters import ENV, Match, Parameter
from jaxbandits.gradients.reference import Bend
from jaxbandits.gradients.sampling import Sampling
from jaxbandits.gradients.slopes import Slope
from jaxbandits.results.statistics import mean_and_stderr

_NEGLIGIBLE = 1e-4
_RUNS_PER_DIRECTION, _DIRECTIONS = 64, (32, 256)
# A kink is flagged if two estimates differ by this many standard errors, and by this share of the slope.
_KINK_ERRORS, _KINK_SHARE = 4, 0.1


def _domain(parameter: Parameter) -> FieldRange:
    """A field that declares no range may be a probability, or positive, so steps keep it one."""
    low, high = parameter.value.min(), parameter.value.max()
    return parameter.domain or FieldRange(FINITE if low < 0 else UNIT if high <= 1 else NON_NEGATIVE)


def _steps(parameter: Parameter, match: Match, sampling: Sampling) -> np.ndarray:
    """The bias grows as the step's square, and the variance as 1/(runs · step).

    So the two stay in proportion if the step shrinks as runs^(-1/5).
    """
    domain, fraction = _domain(parameter), min(0.1, 0.36 * sampling.runs**-0.2)
    # Play that is not sampled has less noise to hide a bias in, and a single run has none.
    if sampling.runs == 1:
        fraction = 1e-3
    elif match.learner.setting == "experts" and not parameter.name.startswith(ENV):
        fraction /= 4
    width = domain.interval.high - domain.interval.low
    # Regret responds to a gap or a rate of order 1/√T. A share of a far smaller value would change no run.
    scale: Any = (domain.spread or min(1, width) / 4) * min(0.5, 4 / math.sqrt(sampling.horizon))
    if domain.is_probability:
        # A rare event is less noisy, so regret responds to a smaller gap.
        deviation = np.sqrt(parameter.value * (1 - parameter.value))
        scale = scale * np.clip(2 * deviation, min(1, 2 / math.sqrt(sampling.horizon)), 1)
    is_relative = (abs(parameter.value) > _NEGLIGIBLE * scale) & (domain.spread is None)
    return np.minimum(fraction * np.where(is_relative, abs(parameter.value), scale), width / 4)


def _regrets_at(
    match: Match, parameters: Sequence[Parameter], sampling: Sampling
) -> Callable[[Sequence[np.ndarray], Sampling], np.ndarray]:
    """Each run's regret at other values of the parameters, had the best action stayed the same."""
    bend = Bend(match, [each.name for each in parameters], sampling)

    def regrets_at(values: Sequence[np.ndarray], own: Sampling) -> np.ndarray:
        moved = {
            each.name: _domain(each).project(value) for each, value in zip(parameters, values, strict=True)
        }
        return own.regrets(match.at(moved)) - bend(moved)

    return regrets_at


def by_coordinate(
    match: Match,
    parameter: Parameter,
    sampling: Sampling,
    objective: Objective,
    regrets: np.ndarray,
    find_kinks: bool,
) -> Slope:
    """Two more passes per entry, and with `find_kinks` two half passes."""
    steps, interval = _steps(parameter, match, sampling), _domain(parameter).interval
    half = sampling._replace(runs=math.ceil(sampling.runs / 2))
    regrets_at = _regrets_at(match, [parameter], sampling)
    terms_here = cache(lambda runs: objective.terms(regrets[:runs]))

    def change(index: tuple[int, ...], sampling: Sampling, offset: float) -> np.ndarray:
        moved = parameter.value.copy()
        moved[index] += offset
        there = regrets_at([moved], sampling)
        return objective.terms(there) - terms_here(len(there))

    gradient, stderr, kink = np.zeros(steps.shape), np.zeros(steps.shape), np.zeros(steps.shape, bool)
    for index in np.ndindex(steps.shape):
        value, step = parameter.value[index], float(steps[index])
        side = 1 if value - step <= interval.low else -1 if value + step > interval.high else 0
        offsets = (side * step, 2 * side * step) if side else (step, -step)
        changes = [change(index, sampling, offset) for offset in offsets]
        gradient[index], stderr[index] = mean_and_stderr(_slopes(offsets, changes))
        kink[index] = find_kinks and _is_kink(offsets, changes, partial(change, index, half))
    return Slope(gradient, stderr, "paired differences", steps, kink)


def _slopes(offsets: Sequence[float], changes: Sequence[np.ndarray]) -> np.ndarray:
    """For each run, the slope at zero of the parabola through zero and the two points."""
    (a, b), (at_a, at_b) = offsets, changes
    return (at_a * (b / a) - at_b * (a / b)) / (b - a)


def _is_kink(
    offsets: Sequence[float], changes: Sequence[np.ndarray], change: Callable[[float], np.ndarray]
) -> bool:
    halves = [offset / 2 for offset in offsets]
    near = list(map(change, halves))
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
) -> list[Slope]:
    """Two more passes for any number of entries: each share of the runs moves them all, by random signs.

    The standard error includes the directions' randomness. An entry within a step of its range's end
    is differentiated a step inside.
    """
    count = int(
        np.clip(sampling.runs // _RUNS_PER_DIRECTION if sampling.runs > 1 else math.inf, *_DIRECTIONS)
    )
    share, random = (
        sampling._replace(runs=math.ceil(sampling.runs / count)),
        np.random.default_rng(sampling.seed),
    )
    steps = [_steps(each, match, sampling) for each in parameters]
    centres = [
        np.clip(each.value, _domain(each).interval.low + step, _domain(each).interval.high - step)
        for each, step in zip(parameters, steps, strict=True)
    ]
    regrets_at = _regrets_at(match, parameters, sampling)

    def objective_at(signs: list[np.ndarray], own: Sampling) -> float:
        values = [centre + sign * step for centre, sign, step in zip(centres, signs, steps, strict=True)]
        return float(objective.terms(regrets_at(values, own)).mean())

    totals, squares = [np.zeros(step.shape) for step in steps], 0.0
    for direction in range(count):
        signs, own = [random.choice([-1.0, 1.0], step.shape) for step in steps], share.fresh(direction)
        rise = (objective_at(signs, own) - objective_at([-sign for sign in signs], own)) / 2
        totals = [total + rise * sign for total, sign in zip(totals, signs, strict=True)]
        squares += rise**2
    return [
        Slope(
            total / count / step,
            np.sqrt(np.maximum(squares - total**2 / count, 0) / (count * (count - 1))) / step,
            "paired differences in random directions",
            step,
            np.zeros(step.shape, bool),
        )
        for total, step in zip(totals, steps, strict=True)
    ]
