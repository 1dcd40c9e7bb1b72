"""Chooses a sound method of differentiation for each parameter."""

from collections.abc import Sequence

import numpy as np

from jaxbandits.core.errors import InputError
from jaxbandits.gradients import autodiff, differences
from jaxbandits.gradients.objectives import MEAN, Objective
from jaxbandits.gradients.parameters import Match
from jaxbandits.gradients.sampling import GradientEstimate, Sampling

METHODS = ("auto", "autodiff", "differences")
# Up to this many entries are differentiated one at a time.
_MOST_FORWARD = 16
_MOST_DIFFERENCES = 32


def estimate_gradients(
    match: Match,
    names: Sequence[str],
    sampling: Sampling,
    regrets: np.ndarray,
    method: str = "auto",
    objective: Objective = MEAN,
    find_kinks: bool = False,
) -> dict[str, GradientEstimate]:
    """The objective's derivatives, given the match's `regrets` under this sampling."""
    parameters = list(map(match.parameter, names))
    smooth = [each for each in parameters if each.is_smooth and method != "differences"]
    rough = [each for each in parameters if not each.is_smooth or method == "differences"]
    if rough and method == "autodiff":
        raise InputError(
            f"Autodiff in {rough[0].name} would be wrong: {match.learner!r} in {type(match.env).__name__} "
            "is not declared smooth in it. Leave method at 'auto'."
        )
    if sum(each.value.size for each in smooth) <= _MOST_FORWARD:
        slopes = [autodiff.forward(match, each, sampling, objective.weights(regrets)) for each in smooth]
    else:
        slopes = autodiff.reverse(match, smooth, sampling, objective.weights(regrets))
    # The largest parameters share random directions, so that they do not blur the small ones.
    sizes = np.cumsum(sorted(each.value.size for each in rough))
    rough = sorted(rough, key=lambda each: each.value.size)
    count = int((sizes <= _MOST_DIFFERENCES).sum())
    slopes += [
        differences.by_coordinate(match, each, sampling, objective, regrets, find_kinks)
        for each in rough[:count]
    ]
    if rough[count:]:
        slopes += differences.by_random_directions(match, rough[count:], sampling, objective)
    by_name = {each.name: slope for each, slope in zip(smooth + rough, slopes, strict=True)}
    for name, slope in by_name.items():
        if not np.isfinite(slope.gradient).all():
            raise ArithmeticError(
                f"The derivative in {name} by {slope.method} is not finite. Try method='differences'."
            )
    return {name: by_name[name] for name in names}
