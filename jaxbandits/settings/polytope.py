"""A convex set given by linear inequalities."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbandits.core.checks import FINITE, POSITIVE, float_array, is_traced
from jaxbandits.core.errors import InputError
from jaxbandits.core.module import derived
from jaxbandits.settings.domains import Movable
from jaxbandits_kernels.solvers import quadratic

_MOST_PROXIMAL_STEPS = 100


class Polytope(Movable):
    """The points with normals @ x ≤ offsets. It must be bounded and have an interior.

    Args:
        normals: A faces × dimension array. Each row, with its offset, is stored scaled to unit length.

    Example:
        >>> triangle = jb.domains.Polytope(normals=[[-1, 0], [0, -1], [1, 1]], offsets=[1, 1, 1])
    """

    normals: Any
    offsets: Any
    # The rows are `origin`, `centre`, two corners of the bounding box, and `middle`.
    landmarks: np.ndarray = derived()

    def __post_init__(self) -> None:
        if is_traced(self):
            raise InputError("A Polytope cannot be made from traced values. Make it outside jit and grad.")
        normals = float_array("normals", self.normals, 2)
        offsets = float_array("offsets", self.offsets, 1)
        if len(normals) != len(offsets):
            raise InputError(f"Polytope has {len(normals)} rows of normals, but {len(offsets)} offsets.")
        lengths = np.linalg.norm(normals, axis=1)
        POSITIVE.check("The length of Polytope's normals", lengths)
        FINITE.check("Polytope's offsets", offsets)
        self._set("normals", normals / lengths[:, None])
        self._set("offsets", offsets / lengths)
        self._set("landmarks", _landmarks(self.normals, self.offsets))

    @property
    def origin(self) -> Any:
        return self.landmarks[0]

    @property
    def centre(self) -> Any:
        """The centre of a largest ball inside."""
        return self.landmarks[1]

    @property
    def middle(self) -> Any:
        """The point nearest to the bounding box's middle, of those at least half as deep as `centre`.

        A long polytope has many largest balls, so `centre` itself may be at either end.
        """
        return self.landmarks[4]

    @property
    def corners(self) -> tuple[Any, Any]:
        return self.landmarks[2], self.landmarks[3]

    def in_units(self, units: Any) -> "Polytope":
        return Polytope(self.normals * units, self.offsets)

    def violation(self, point: Array) -> Array:
        return (self.normals @ point - self.offsets).max()

    def _lowest(self, direction: Array) -> Array:
        """Long projected steps, which on a polytope come to rest at a minimum after finitely many."""
        direction = jax.lax.stop_gradient(direction)
        eps = float(jnp.finfo(direction.dtype).eps)
        largest = abs(direction).max()
        direction /= jnp.where(largest > 0, largest, 1)

        def descend(start: Array, length: Array) -> tuple[Array, None]:
            def is_moving(search: tuple[Array, Array, Array]) -> Array:
                steps, moved, _ = search
                return (moved > 64 * eps * (length + self.reach)) & (steps < _MOST_PROXIMAL_STEPS)

            def advance(search: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
                steps, _, previous = search
                point = self.step(previous, length * direction, 1.0)
                return steps + 1, abs(previous - point).max(), point

            steps, _, point = jax.lax.while_loop(is_moving, advance, (jnp.int32(0), length + jnp.inf, start))
            return jnp.where(steps < _MOST_PROXIMAL_STEPS, point, jnp.nan), None

        # A long push crosses a face that is nearly level. Shorter ones win back the digits that it costs.
        lengths = self.reach * jnp.array([eps**-0.5, eps**-0.2, 0])
        return jax.lax.scan(descend, jnp.asarray(self.origin, float), lengths)[0]

    def _solve_from(self, origin: Any, curvature: Array, linear: Array) -> quadratic.Minimum:
        return quadratic.in_polytope(self.normals, self.offsets - self.normals @ origin, curvature, linear)


def _landmarks(normals: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    from scipy.optimize import linprog, nnls  # slow to import

    # The solver's tolerances are absolute, so it works on a polytope of about unit size.
    size = normals.shape[1]
    scale = np.median(abs(offsets[offsets != 0])) if offsets.any() else 1.0
    offsets = offsets / scale
    last = np.eye(size + 1)[-1]
    with_radius = np.column_stack([normals, np.ones(len(normals))])
    ball = linprog(-last, with_radius, offsets, bounds=[(None, None)] * size + [(None, 1e6)]).x
    if ball[-1] < -1e-9:
        raise InputError("The polytope is empty: no point satisfies all of normals @ x ≤ offsets.")
    corners = np.empty((2, size))
    for side, axis in np.ndindex(corners.shape):
        found = linprog((-1) ** side * np.eye(size)[axis], normals, offsets, bounds=(None, None))
        if not found.success:
            limit = ("lower", "upper")[side]
            raise InputError(f"The polytope is unbounded: coordinate {axis} has no {limit} limit.")
        corners[side, axis] = found.x[axis]
    if ball[-1] <= 1e-9:
        raise InputError("The polytope is flat. Describe it in fewer coordinates, or use Simplex.")

    def nearest(point: np.ndarray, depth: float) -> np.ndarray:
        # Lawson and Hanson's reduction of a least-distance problem to non-negative least squares.
        system = -np.column_stack([normals, offsets - depth - normals @ point]).T
        residual = system @ nnls(system, last)[0] - last
        return point - residual[:-1] / residual[-1]

    origin = nearest(np.zeros(size), 0)
    middle = nearest(corners.mean(0), ball[-1] / 2)
    return scale * np.vstack([origin, ball[:-1], corners, middle])
