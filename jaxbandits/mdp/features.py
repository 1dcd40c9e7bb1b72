"""The linear algebra of features, for given vectors and, at a tabular cost, for one-hot ones.

`take(features, step)` gives one step's, which is what the methods work on. With one-hot features every
matrix that arises is diagonal, and is kept as a vector.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxbandits.core.checks import namespace
from jaxbandits.core.learner import WithConstants
from jaxbandits.core.module import Module, derived
from jaxbandits.settings.episodic import EpisodicProblem, int32_range
from jaxbandits.settings.rows import select_entry
from jaxbandits_kernels.solvers.linalg import Cholesky, gram
from jaxbandits_kernels.solvers.numerics import in_batch
from jaxbandits_kernels.solvers.ridge import Ridge

# As a share of the largest. Smaller ones may be the rounding of features that came in float32.
_LEAST_SINGULAR_VALUE = 1e-7


class Features(Module, ABC):
    @abstractmethod
    def vector(self, state: Array, action: Array) -> Array:
        """φ(s, a)."""

    @abstractmethod
    def values(self, weights: Array) -> Array:
        """⟨φ(s, a), weights⟩ for every pair."""

    @abstractmethod
    def combine(self, amounts: Array) -> Array:
        """Σ amounts(s, a) φ(s, a)."""

    @abstractmethod
    def identity(self) -> Array:
        """The d × d identity matrix."""

    @abstractmethod
    def apply(self, matrix: Array, vector: Array) -> Array:
        """matrix @ vector."""

    @abstractmethod
    def times_outer(self, matrix: Array, vector: Array) -> Array:
        """matrix φφᵀ, for one pair's vector φ."""

    @abstractmethod
    def forms(self, matrix: Array) -> Array:
        """φᵀ matrix φ for every pair."""

    @abstractmethod
    def inverse(self, probabilities: Array, gamma: ArrayLike) -> Array:
        """(γI + Σ)⁻¹, where Σ is the mean of φφᵀ under these probabilities of the pairs."""

    @abstractmethod
    def ridge(self, regulariser: ArrayLike) -> Any:
        """An empty design, with the methods `add` and `solve`."""

    @abstractmethod
    def squared_widths(self, design: Any) -> Array:
        """φᵀ design⁻¹ φ for every pair."""

    def tabulate(self, function: Callable[..., Array], design: Any, *weights: Array) -> Array:
        """An elementwise function of φᵀ design⁻¹ φ and of each ⟨φ, weights⟩, for every pair."""
        return function(self.squared_widths(design), *map(self.values, weights))


def features_of(problem: EpisodicProblem, table: Any = None) -> Features:
    """`table`, if given, stands in for the problem's features."""
    if problem.features is None:
        return OneHot(problem.states, problem.actions)
    return Vectors(jnp.asarray(problem.features if table is None else table))


def whitened(problem: EpisodicProblem) -> Any:
    """Features of the same span, with equal second moments in all directions and a largest norm of 1.

    Any invertible linear map of the problem's features gives the same ones, up to a rotation.
    """
    table = problem.features
    if table is None:
        return None
    xp = namespace(table)
    rows, sizes, _ = xp.linalg.svd(table.reshape(len(table), -1, table.shape[-1]), full_matrices=False)
    rows = rows * (sizes > _LEAST_SINGULAR_VALUE * sizes[:, :1])[:, None]
    rows = rows / xp.linalg.norm(rows, axis=-1).max(-1)[:, None, None]
    return xp.pad(rows, [(0, 0), (0, 0), (0, table.shape[-1] - rows.shape[-1])]).reshape(table.shape)


def for_each_step(tree: Any, steps: int) -> Any:
    return jax.tree.map(lambda leaf: jnp.broadcast_to(leaf, (steps, *leaf.shape)), tree)


class Whitening(WithConstants, kw_only=True):
    """A learner whose practical constants are for whitened features."""

    whiten: bool | None = None
    # None if the problem's own are used.
    features: Any = derived()

    def with_features(self, problem: EpisodicProblem) -> Self:
        learner = self.with_defaults(whiten=self.constants == "practical")
        return learner.rebuilt(features=whitened(problem) if learner.whiten else None)


class Vectors(Features):
    """Features given as a (states, actions, d) table."""

    table: Array

    def vector(self, state: Array, action: Array) -> Array:
        return select_entry(self.table, state, action)

    def values(self, weights: Array) -> Array:
        return self.table @ weights

    def combine(self, amounts: Array) -> Array:
        return jnp.tensordot(amounts, self.table)

    def identity(self) -> Array:
        return jnp.eye(self.table.shape[-1])

    def apply(self, matrix: Array, vector: Array) -> Array:
        return matrix @ vector

    def times_outer(self, matrix: Array, vector: Array) -> Array:
        return jnp.outer(matrix @ vector, vector)

    def forms(self, matrix: Array) -> Array:
        return ((self.table @ matrix) * self.table).sum(-1)

    def inverse(self, probabilities: Array, gamma: ArrayLike) -> Array:
        covariance = gram(self.table.reshape(probabilities.size, -1), probabilities.ravel())
        return Cholesky.of(gamma * self.identity() + covariance).inverse()

    def ridge(self, regulariser: ArrayLike) -> Ridge:
        return Ridge.start(self.table.shape[-1], regulariser)

    def squared_widths(self, design: Ridge) -> Array:
        return design.squared_widths(self.table)

    def tabulate(self, function: Callable[..., Array], design: Any, *weights: Array) -> Array:
        # Pair by pair, no table but the last is stored.
        entries = in_batch(
            lambda vector: Features.tabulate(Vectors(vector), function, design, *weights),
            self.table.reshape(-1, self.table.shape[-1]),
        )
        return entries.reshape(self.table.shape[:-1])


class _DiagonalRidge(NamedTuple):
    diagonal: Array

    def add(self, vector: Array) -> tuple["_DiagonalRidge", None]:
        return _DiagonalRidge(self.diagonal + vector**2), None

    def solve(self, vector: Array) -> Array:
        # One division serves every solve and the widths.
        return vector * (1 / self.diagonal)


class OneHot(Features):
    states: int
    actions: int

    def vector(self, state: Array, action: Array) -> Array:
        return (int32_range(self.states * self.actions) == state * self.actions + action).astype(float)

    def values(self, weights: Array) -> Array:
        return weights.reshape(self.states, self.actions)

    def combine(self, amounts: Array) -> Array:
        return amounts.ravel()

    def identity(self) -> Array:
        return jnp.ones(self.states * self.actions)

    def apply(self, matrix: Array, vector: Array) -> Array:
        return matrix * vector

    def times_outer(self, matrix: Array, vector: Array) -> Array:
        return matrix * vector

    def forms(self, matrix: Array) -> Array:
        return self.values(matrix)

    def inverse(self, probabilities: Array, gamma: ArrayLike) -> Array:
        return 1 / (gamma + probabilities.ravel())

    def ridge(self, regulariser: ArrayLike) -> _DiagonalRidge:
        return _DiagonalRidge(jnp.full(self.states * self.actions, regulariser, float))

    def squared_widths(self, design: _DiagonalRidge) -> Array:
        return self.values(1 / design.diagonal)
