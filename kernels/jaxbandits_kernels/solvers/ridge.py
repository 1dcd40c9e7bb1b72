"""The design matrix of ridge regression, A = λI + Σ xxᵀ, kept so that rounding cannot make it indefinite."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxbandits_kernels.solvers.arguments import as_floats, check_shape, check_size, check_values


class Addition(NamedTuple):
    """The by-products of adding a vector x, in terms of the matrix A before it.

    Attributes:
        direction: A⁻¹x, of shape (d,).
        leverage: xᵀA⁻¹x. The determinant grew by the factor 1 + leverage.
    """

    direction: Array
    leverage: Array

    @property
    def gain(self) -> Array:
        """The ridge estimate moves by this times the residual, y − ⟨x, estimate⟩."""
        return self.direction * (1 / (1 + self.leverage))[..., None]


class Ridge(NamedTuple):
    """The d × d design matrix A = λI + Σ xxᵀ of one ridge regression.

    It is kept as a square root R of its inverse, A⁻¹ = RᵀR, so that every squared width is a sum of squares.
    In float32 a width is right to 1% after 10,000 additions. After 100,000 it can be 40% too wide, so its
    users must not allow float32 that long.
    """

    root: Array

    @classmethod
    def start(cls, size: int, regulariser: ArrayLike) -> "Ridge":
        """A = λI in `size` dimensions. The `regulariser` λ is a scalar, or a diagonal of shape (d,)."""
        check_size(size)
        check_values("regulariser", regulariser, lambda values: values > 0, "be positive")
        diagonal = as_floats("regulariser", regulariser, (), (size,))
        return cls(jnp.eye(size) / jnp.broadcast_to(jnp.sqrt(diagonal), (size, size)))

    def add(self, vector: ArrayLike) -> tuple["Ridge", Addition]:
        """Add xxᵀ to A, for x of shape (d,), by Potter's update, in order d² steps."""
        vector = as_floats("vector", vector, (self._checked_size(),))
        whitened = self.root @ vector
        direction = whitened @ self.root
        leverage = whitened @ whitened
        shrinkage = 1 / (1 + leverage + jnp.sqrt(1 + leverage))
        return Ridge(self.root - jnp.outer(shrinkage * whitened, direction)), Addition(direction, leverage)

    def squared_widths(self, vectors: ArrayLike) -> Array:
        """xᵀA⁻¹x for each x along the last axis: shape (..., d) gives (...)."""
        return (self._whitened(vectors) ** 2).sum(-1)

    def solve(self, vectors: ArrayLike) -> Array:
        """A⁻¹b for each b along the last axis, of shape (..., d). For b = Σ yx it is the ridge estimate."""
        return self._whitened(vectors) @ self.root

    def spread(self, normals: ArrayLike) -> Array:
        """Turns standard normal vectors, of shape (..., d), into ones of covariance A⁻¹."""
        return self._checked_vectors("normals", normals) @ self.root

    def _whitened(self, vectors: ArrayLike) -> Array:
        return jnp.inner(self._checked_vectors("vectors", vectors), self.root)

    def _checked_size(self) -> int:
        size = self.root.shape[-1]
        check_shape("The Ridge's root", self.root, (size, size))
        return size

    def _checked_vectors(self, name: str, vectors: ArrayLike) -> Array:
        array = jnp.asarray(vectors, float)
        check_shape(name, array, (*array.shape[:-1], self._checked_size()))
        return array
