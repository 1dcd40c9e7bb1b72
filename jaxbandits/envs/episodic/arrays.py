"""The checks on the arrays that describe an MDP."""

from typing import Any

import numpy as np

from jaxbandits.core.checks import FINITE, NON_NEGATIVE, fails, float_array, is_traced, rounding
from jaxbandits.core.errors import InputError
from jaxbandits.core.units import Units
from jaxbandits.envs.episodic.model import Model

TOLERANCE = 1e-6
# The most probabilities that a generated table of transitions may hold.
_MOST_ENTRIES = 2**27


def shaped(name: str, values: Any, shape: tuple[int, ...], steps: int | None = None) -> Any:
    """`values` as an array of this shape, or of one such for each of the `steps`."""
    array = float_array(name, values)
    allowed = [shape] if steps is None else [shape, (steps, *shape)]
    if array.shape not in allowed:
        raise InputError(f"{name} must have shape {' or '.join(map(str, allowed))}, but has {array.shape}.")
    return array


def with_stages(array: Any, rank: int) -> Any:
    """`array` with a first axis of stages. One that has only `rank` axes is the same at every step."""
    return array[None] if array.ndim == rank else array


def _worst(errors: np.ndarray) -> tuple[tuple[Any, ...], str]:
    """Where the largest error is, as an index and as text for a message."""
    place = np.unravel_index(errors.argmax(), errors.shape)
    return place, f"[{', '.join(map(str, place))}]" if place else ""


def check_sums(name: str, totals: Any) -> None:
    if fails(abs(totals - 1) > TOLERANCE + rounding(totals), totals):
        place, row = _worst(abs(totals - 1))
        raise InputError(f"{name}{row} sums to {totals[place]:.9g}, but must sum to 1.")


def distributions(name: str, values: Any, shape: tuple[int, ...], steps: int | None = None) -> Any:
    array = shaped(name, values, shape, steps)
    # The sums bound each entry from above, and allow for rounding.
    NON_NEGATIVE.check(name, array)
    check_sums(name, array.sum(-1))
    return array / array.sum(-1, keepdims=True)


def feature_vectors(name: str, values: Any, pairs: tuple[int, ...], steps: int | None = None) -> Any:
    array = float_array(name, values, 3, 4)
    array = shaped(name, array, (*pairs, array.shape[-1]), steps)
    FINITE.check(name, array)
    norms = (array**2).sum(-1) ** 0.5
    if fails(norms > 1 + TOLERANCE + rounding(array), array):
        place, row = _worst(norms)
        raise InputError(
            f"{name}{row} has norm {norms[place]:.9g}, but the learners assume norms of at most 1. "
            "Divide the features by their largest norm."
        )
    return array


def check_size(name: str, *shape: int) -> None:
    entries = np.prod(shape, dtype=float)
    if entries > _MOST_ENTRIES:
        raise InputError(
            f"{name} would need {entries:.3g} numbers, but at most {_MOST_ENTRIES:,} are allowed."
        )


def with_checked_features(name: str, model: Model, units: Units) -> Model:
    """Refuses features in which some policy's Q is not linear, and finds whether the transitions are.

    Q is a polynomial in the policy, so it is linear for all policies if it is for a random one.
    """
    if model.features is None or is_traced((model.transitions, model.values, model.features)):
        return model
    random = np.random.default_rng(0)
    is_linear = True
    tables = (
        model.features,
        model.transitions.dense(),
        (model.values - units.low) / (units.high - units.low),
    )
    next_values = np.zeros(model.values.shape[1])
    for step in reversed(range(model.steps)):
        features, transitions, values = (table[step % len(table)] for table in tables)
        q = values + transitions @ next_values
        targets = np.dstack([np.ones_like(q), q, transitions])
        rows = features.reshape(q.size, -1)
        errors = abs(features @ np.linalg.lstsq(rows, targets.reshape(q.size, -1))[0] - targets)
        for column, what in enumerate(("a constant", "the Q of every policy")):
            if errors[..., column].max() > TOLERANCE:
                place, pair = _worst(errors[..., column])
                raise InputError(
                    f"{name} must make {what} linear, but at step {step} the best fit misses state and "
                    f"action {pair} by {errors[..., column][place]:.3g}. Add features, or leave them out for "
                    "one-hot ones."
                )
        is_linear &= step == model.steps - 1 or errors.max() <= TOLERANCE
        next_values = (random.dirichlet(np.ones(q.shape[1]), len(q)) * q).sum(-1)
    return model._replace(linear_transitions=bool(is_linear))
