"""Damped Newton steps on self-concordant functions, which need no line search and never leave the domain."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxbandits_kernels.solvers.linalg import Cholesky

Derivatives = Callable[[Array], tuple[Array, Array]]
"""Gives a function's gradient and Hessian at a point."""

_MOST_STEPS = 500
# Below this Newton decrement a full step is safe, and squares the decrement.
_QUADRATIC = 0.25
_LEAST_WEIGHT = 1e-7


class _Search(NamedTuple):
    steps: Array
    decrement: Array
    point: Array


def stiffened(hessian: Array) -> Array:
    """Raise the diagonal by its rounding error, so that a barrier's Hessian stays definite at a face."""
    size = len(hessian)
    return jnp.where(
        np.eye(size, dtype=bool), hessian * (1 + 4 * size * jnp.finfo(hessian.dtype).eps), hessian
    )


def mirror_point(derivatives: Derivatives, dual: Array, start: Array) -> Array:
    """The minimiser of ψ(x) − ⟨dual, x⟩, from any `start` inside the domain of ψ; NaN if it is not found.

    Its error, in the norm of the Hessian, is about the square root of the machine's precision.
    """
    tolerance = jnp.finfo(start.dtype).eps ** 0.25

    def step(search: _Search) -> _Search:
        steps, _, point = search
        gradient, hessian = derivatives(point)
        factor = Cholesky.of(stiffened(hessian))
        scaled = factor.solve_lower(gradient - dual)
        decrement = jnp.sqrt(scaled @ scaled)
        length = jnp.where(decrement < _QUADRATIC, 1, 1 / (1 + decrement))
        return _Search(steps + 1, decrement, point - length * factor.solve_upper(scaled))

    _, decrement, point = jax.lax.while_loop(
        lambda search: (search.decrement > tolerance) & (search.steps < _MOST_STEPS),
        step,
        _Search(jnp.int32(0), jnp.array(jnp.inf, start.dtype), start),
    )
    return jnp.where(decrement < _QUADRATIC, point, jnp.nan)


def shrunk_mirror_point(derivatives: Derivatives, dual: Array, start: Array, margin: ArrayLike) -> Array:
    """`mirror_point` over the domain shrunk towards 0 by the share `margin`, in which `start` must lie.

    It adds the shrunk domain's own barrier, with a weight that falls tenfold from one solution to the next.
    """
    scale = 1 - jnp.asarray(margin)
    # The gap to the shrunk boundary is about weight × margin, and must stay far above rounding.
    least = jnp.clip(1000 * jnp.finfo(start.dtype).eps / margin, _LEAST_WEIGHT, 1)

    def follow(path: tuple[Array, Array]) -> tuple[Array, Array]:
        weight, point = path

        def combined(point: Array) -> tuple[Array, Array]:
            gradient, hessian = derivatives(point)
            shrunk_gradient, shrunk_hessian = derivatives(point / scale)
            return (
                gradient - dual
            ) / weight + shrunk_gradient / scale, hessian / weight + shrunk_hessian / scale**2

        return weight / 10, mirror_point(combined, jnp.zeros_like(dual), point)

    return jax.lax.while_loop(lambda path: path[0] >= least, follow, (jnp.ones_like(least), start * scale))[1]
