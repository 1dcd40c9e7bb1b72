"""The design matrix of ridge regression, A = λI + Σ xxᵀ, kept so that rounding cannot make it indefinite."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike


class Addition(NamedTuple):
    """The by-products of adding a vector x, in terms of the matrix A before it."""

    # A⁻¹x and xᵀA⁻¹x. The determinant grew by the factor 1 + leverage.
    direction: Array
    leverage: Array

    @property
    def gain(self) -> Array:
        """The ridge estimate moves by this times the residual, y − ⟨x, estimate⟩."""
        return self.direction * (1 / (1 + self.leverage))


class Ridge(NamedTuple):
    """A square root R of the inverse, A⁻¹ = RᵀR, so that every squared width is a sum of squares.

    In float32 a width is right to 1% after 10,000 additions. After 100,000 it can be 40% too wide, so its
    users must not allow float32 that long.
    """

    root: Array

    @classmethod
    def start(cls, size: int, regulariser: ArrayLike) -> "Ridge":
        return cls(jnp.eye(size) / jnp.sqrt(regulariser))

    def add(self, vector: Array) -> tuple["Ridge", Addition]:
        """Add xxᵀ to A by Potter's update, in order d² steps."""
        whitened = self.root @ vector
        direction = whitened @ self.root
        leverage = whitened @ whitened
        shrinkage = 1 / (1 + leverage + jnp.sqrt(1 + leverage))
        return Ridge(self.root - jnp.outer(shrinkage * whitened, direction)), Addition(direction, leverage)

    def squared_widths(self, vectors: Array) -> Array:
        """xᵀA⁻¹x for each x along the last axis."""
        return (jnp.inner(vectors, self.root) ** 2).sum(-1)

    def solve(self, vector: Array) -> Array:
        """A⁻¹ vector. For Σ yx it is the ridge estimate."""
        return (self.root @ vector) @ self.root

    def spread(self, normals: Array) -> Array:
        """Turns a standard normal vector into one of covariance A⁻¹."""
        return normals @ self.root
