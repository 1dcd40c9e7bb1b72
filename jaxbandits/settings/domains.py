"""Compact convex sets in which a learner picks a point."""

import math
from abc import ABC, abstractmethod
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxbandits.core.checks import FINITE, POSITIVE, FieldRange, is_traced, namespace, whole_number
from jaxbandits.core.errors import InputError
from jaxbandits.core.module import Module, real
from jaxbandits_kernels.solvers import quadratic


class ConvexSet(Module, ABC):
    """A compact convex set. Its `origin` is its point nearest to zero, from which radii are measured."""

    @property
    @abstractmethod
    def origin(self) -> Any:
        """The point nearest to zero."""

    @property
    @abstractmethod
    def reach(self) -> Any:
        """A bound on the distance of any point from `origin`."""

    @abstractmethod
    def violation(self, point: Array) -> Array:
        """How far `point` breaks the worst constraint; at most 0 inside."""

    @abstractmethod
    def _lowest(self, direction: Array) -> Array:
        """`linear_minimiser`, of a checked direction."""

    @abstractmethod
    def _solve(self, curvature: Array, linear: Array) -> quadratic.Minimum:
        """The solver for the set less its origin."""

    @property
    def size(self) -> int:
        """The number of coordinates of a point."""
        return len(self.origin)

    def centred(self) -> "ConvexSet":
        """The same set with its origin in the middle, wherever zero lies."""
        return self

    def range_of(self, name: str) -> FieldRange:
        """A search for a bad instance would only inflate the set, so it moves only if named."""
        return (super().range_of(name) or FieldRange(FINITE))._replace(is_indirect=True)

    def _vector(self, name: str, values: ArrayLike) -> Array:
        vector = jnp.asarray(values, float)
        if vector.shape != (self.size,):
            raise InputError(f"{name} must have {self.size} coordinates, but has shape {vector.shape}.")
        return vector

    def linear_minimiser(self, direction: ArrayLike) -> Array:
        """A point that minimises ⟨point, direction⟩."""
        return self._lowest(self._vector("direction", direction))

    def contains(self, point: ArrayLike) -> Array:
        """Whether `point` lies in the set, up to rounding."""
        point = self._vector("point", point)
        eps = jnp.finfo(point.dtype).eps
        return self.violation(point) <= eps**0.5 * self.reach + 16 * eps * abs(self.origin).sum()

    def project(self, point: ArrayLike, matrix: ArrayLike = 1.0, radius: ArrayLike | None = None) -> Array:
        """The nearest point of the set in the norm √(xᵀ matrix x), among those within `radius` of `origin`.

        `matrix` is positive definite, or a positive number for the Euclidean norm.
        """
        return self.step(point, jnp.zeros(self.size), matrix, radius)

    def step(
        self, start: ArrayLike, gradient: ArrayLike, matrix: ArrayLike, radius: ArrayLike | None = None
    ) -> Array:
        """The w that minimises ⟨w, gradient⟩ + ½ ‖w − start‖², with the norm and limits of `project`."""
        if np.shape(matrix) not in ((), (self.size, self.size)):
            raise InputError(
                f"matrix must be a number or {self.size} × {self.size}, but has shape {np.shape(matrix)}."
            )
        if not is_traced(matrix):
            POSITIVE.check("An eigenvalue of matrix", np.linalg.eigvalsh(np.atleast_2d(matrix))[0])
        if radius is not None:
            POSITIVE.check("radius", radius)
        offset = self._vector("point", start) - self.origin
        matrix = jnp.asarray(matrix, float)
        linear = (matrix @ offset if matrix.ndim else matrix * offset) - self._vector("gradient", gradient)
        limit = None if radius is None else jnp.asarray(radius, float)
        return self.origin + self._minimise(matrix, linear, limit)

    def _minimise(self, curvature: Array, linear: Array, radius: Array | None) -> Array:
        return quadratic.minimise(type(self)._solve, self, curvature, linear, radius)


class Ball(ConvexSet):
    """The points of Euclidean length at most `radius`.

    Example:
        >>> jb.domains.Ball(2).project([3, 4]).round(3)
        Array([0.6, 0.8], dtype=float32)
    """

    dimension: int
    radius: float = real(POSITIVE, default=1.0)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set("dimension", whole_number("Ball's dimension", self.dimension, 1))

    @property
    def origin(self) -> np.ndarray:
        return np.zeros(self.dimension)

    @property
    def reach(self) -> Any:
        return self.radius

    def violation(self, point: Array) -> Array:
        return jnp.sqrt(point @ point) - self.radius

    def _lowest(self, direction: Array) -> Array:
        squared = direction @ direction
        return -self.radius * direction * jax.lax.rsqrt(jnp.where(squared > 0, squared, 1))

    def _solve(self, curvature: Array, linear: Array) -> quadratic.Minimum:
        return quadratic.anywhere(curvature, linear)

    def _minimise(self, curvature: Array, linear: Array, radius: Array | None) -> Array:
        radius = jnp.asarray(self.radius if radius is None else jnp.minimum(radius, self.radius), float)
        return quadratic.minimise(None, None, curvature, linear, radius)


class Movable(ConvexSet):
    """A set that may lie anywhere, so that its point nearest to zero may be a corner."""

    @property
    @abstractmethod
    def middle(self) -> Any:
        """A point well inside, which moves with the set."""

    @property
    @abstractmethod
    def corners(self) -> tuple[Any, Any]:
        """The lowest and the highest corner of the bounding box."""

    @abstractmethod
    def in_units(self, units: Any) -> "Movable":
        """The set with each coordinate divided by its entry of `units`."""

    def extents_from(self, point: Any) -> Any:
        """How far the set reaches from `point` in each coordinate."""
        low, high = self.corners
        return namespace(self).maximum(high - point, point - low)

    def _reach_from(self, origin: Any) -> Any:
        return (self.extents_from(origin) ** 2).sum() ** 0.5

    @abstractmethod
    def _solve_from(self, origin: Any, curvature: Array, linear: Array) -> quadratic.Minimum:
        """`_solve`, from any point of the set."""

    @property
    def reach(self) -> Any:
        return self._reach_from(self.origin)

    def _solve(self, curvature: Array, linear: Array) -> quadratic.Minimum:
        return self._solve_from(self.origin, curvature, linear)

    def centred(self) -> ConvexSet:
        return _Centred(self)


class _Centred(ConvexSet):
    """`whole`, with its middle as its origin."""

    whole: Movable

    @property
    def origin(self) -> Any:
        return self.whole.middle

    @property
    def reach(self) -> Any:
        return self.whole._reach_from(self.origin)

    def violation(self, point: Array) -> Array:
        return self.whole.violation(point)

    def _lowest(self, direction: Array) -> Array:
        return self.whole._lowest(direction)

    def _solve(self, curvature: Array, linear: Array) -> quadratic.Minimum:
        return self.whole._solve_from(self.origin, curvature, linear)


class Box(Movable):
    """The points with low ≤ x ≤ high in every coordinate.

    Example:
        >>> cube = jb.domains.Box(low=[-1, -1, -1], high=1)
    """

    low: Any = real(FINITE, vector=True)
    high: Any = real(FINITE, vector=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        shapes = {np.shape(self.low), np.shape(self.high)} - {()}
        if len(shapes) != 1 or shapes == {(0,)}:
            raise InputError("Box's low and high must be lists of one length; one of them may be a number.")
        for name in ("low", "high"):
            self._set(name, getattr(self, name) + np.zeros(*shapes))
        POSITIVE.check("Box's (high − low)", self.high - self.low)

    @property
    def origin(self) -> Any:
        return namespace(self).clip(0.0, self.low, self.high)

    @property
    def middle(self) -> Any:
        return (self.low + self.high) / 2

    @property
    def corners(self) -> tuple[Any, Any]:
        return self.low, self.high

    def in_units(self, units: Any) -> "Box":
        return Box(self.low / units, self.high / units)

    def violation(self, point: Array) -> Array:
        return jnp.maximum(point - self.high, self.low - point).max()

    def _lowest(self, direction: Array) -> Array:
        return jnp.where(direction < 0, self.high, self.low)

    def _solve_from(self, origin: Any, curvature: Array, linear: Array) -> quadratic.Minimum:
        return quadratic.in_box(self.low - origin, self.high - origin, curvature, linear)


class Simplex(ConvexSet):
    """The distributions over `dimension` items.

    Example:
        >>> jb.domains.Simplex(3).linear_minimiser([0.3, 0.1, 0.2])
        Array([0., 1., 0.], dtype=float32)
    """

    dimension: int

    def __post_init__(self) -> None:
        self._set("dimension", whole_number("Simplex's dimension", self.dimension, 2))

    @property
    def origin(self) -> np.ndarray:
        return np.full(self.dimension, 1 / self.dimension)

    @property
    def reach(self) -> float:
        return math.sqrt(1 - 1 / self.dimension)

    def violation(self, point: Array) -> Array:
        return jnp.maximum(-point.min(), abs(point.sum() - 1))

    def _lowest(self, direction: Array) -> Array:
        return (jnp.arange(self.dimension) == jnp.argmin(direction)).astype(float)

    def _solve(self, curvature: Array, linear: Array) -> quadratic.Minimum:
        return quadratic.in_centred_simplex(curvature, linear)
