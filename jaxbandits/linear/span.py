"""A fixed set of actions in coordinates of its own span, with its exploration design."""

from collections.abc import Callable
from functools import lru_cache, wraps
from typing import Any

import jax
import numpy as np
from jax import Array

from jaxbandits.core.module import Module, derived
from jaxbandits.settings.linear import (
    RANK_TOLERANCE,
    LinearLearner,
    TakesCentredLosses,
    action_vectors,
    evaluate_eagerly,
)
from jaxbandits_kernels.solvers.designs import Span

_DESIGN_SLACK = 0.001


def cached_by_value(function: Callable[[np.ndarray], np.ndarray]) -> Callable[[np.ndarray], np.ndarray]:
    """Keeps the last results of a function of the actions, since a study resolves its learners many times."""

    @lru_cache(maxsize=8)
    def of_bytes(data: bytes, shape: tuple[int, ...]) -> np.ndarray:
        return function(np.frombuffer(data).reshape(shape))

    @wraps(function)
    def of_array(vectors: np.ndarray) -> np.ndarray:
        return of_bytes(np.asarray(vectors, float).tobytes(), vectors.shape).copy()

    return of_array


@cached_by_value
def span_coordinates(vectors: np.ndarray) -> np.ndarray:
    """The vectors in a basis of their span in which their second moment is the identity.

    It has a column for each dimension of the span, and does not depend on the units of their coordinates.
    """
    sizes = np.linalg.norm(vectors, axis=0)
    left, values, _ = np.linalg.svd(vectors / np.maximum(sizes, RANK_TOLERANCE**1.2 * sizes.max()), False)
    return left[:, values > RANK_TOLERANCE * values[0]] * len(vectors) ** 0.5


@jax.jit
def _design(features: Array) -> Array:
    return Span.of(features).optimal_design(_DESIGN_SLACK)


@cached_by_value
def _design_for(vectors: np.ndarray) -> np.ndarray:
    return evaluate_eagerly(_design, span_coordinates(vectors))


def exploration_design(actions: Any) -> np.ndarray:
    """A G-optimal design: weights p under which every xᵀ(Σ p xxᵀ)⁻¹x is at most 1.001 times the rank.

    Example:
        >>> jb.linear.exploration_design([[1, 0], [0, 1], [0.5, 0.5]]).round(2)
        array([0.5, 0.5, 0. ])
    """
    return _design_for(action_vectors("actions", actions, 2))


class FixedActionSet(Module):
    """What a learner keeps of a fixed set: each action's `features`, in span coordinates, and its design."""

    features: Any
    design: Any = None

    @property
    def count(self) -> int:
        return self.features.shape[0]

    @property
    def rank(self) -> int:
        return self.features.shape[1]


class OnFixedSet(TakesCentredLosses, LinearLearner, kw_only=True):
    """A learner for one fixed set of actions."""

    action_set: FixedActionSet = derived()
