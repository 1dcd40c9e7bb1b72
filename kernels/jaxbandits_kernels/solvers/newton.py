"""Damped Newton steps on self-concordant functions, which need no line search and never leave the domain."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.linalg
from jax import Array
from jax.typing import ArrayLike

from jaxbandits_kernels.solvers.arguments import as_floats, as_vector, check_shape, check_values, is_known
from jaxbandits_kernels.solvers.derivative_rules import jvp_of_perturbed, with_explicit_inputs
from jaxbandits_kernels.solvers.linalg import Cholesky

Derivatives = Callable[[Array], tuple[Array, Array]]
"""Gives a function's gradient and Hessian at a point."""

_MOST_STEPS = 500
# Below this Newton decrement a full step is safe, and squares the decrement.
_QUADRATIC = 0.25
_LEAST_WEIGHT = 1e-7
_LARGEST_FIRST_DECREMENT = 4


class _Search(NamedTuple):
    steps: Array
    decrement: Array
    point: Array


class _Path(NamedTuple):
    # The share of the objective's first slope that the next search takes in.
    share: Array
    whole_searches: Array
    point: Array


def stiffened(hessian: Array) -> Array:
    """Raise the diagonal by its rounding error, so that a barrier's Hessian stays definite at a face."""
    size = len(hessian)
    return jnp.where(
        np.eye(size, dtype=bool), hessian * (1 + 4 * size * jnp.finfo(hessian.dtype).eps), hessian
    )


def derivatives_of(function: Callable[[Array], Array], point: Array) -> tuple[Array, Array]:
    """A function's gradient and Hessian at `point`, by automatic differentiation."""
    gradient = jax.grad(function)
    return gradient(point), jax.jacfwd(gradient)(point)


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


def barrier_step(
    barrier: Callable[[Array], Array],
    point: ArrayLike,
    loss: ArrayLike,
    rate: ArrayLike,
    equalities: ArrayLike | None = None,
) -> Array:
    """The mirror step argmin ⟨x, loss⟩ + D(x, point)/rate, for the Bregman divergence D of `barrier`.

    Derivatives come from the optimality conditions, and reach any array that `barrier` reads.

    Args:
        barrier: A self-concordant function from shape (d,) to a scalar, which is NaN or infinite outside
            its domain. JAX differentiates it.
        point: Of shape (d,), strictly inside the domain.
        loss: Of shape (d,).
        rate: A scalar.
        equalities: A constant matrix A of shape (m, d). The step then keeps A x = A point. Its rows may be
            dependent.

    Returns:
        x, of shape (d,). It is NaN if `point` lies outside the domain, or if the search fails.
    """
    point = as_vector("point", point)
    loss = as_floats("loss", loss, point.shape)
    check_values("rate", rate, lambda value: value >= 0, "be at least 0")
    rate = as_floats("rate", rate, ())
    first_value = barrier(point)
    check_shape("The barrier's value", first_value, ())
    basis = None if equalities is None else _free_directions(equalities, len(point))

    def moved(shift: Array) -> Array:
        return point + (shift if basis is None else basis @ shift)

    dual = jax.grad(barrier)(point) - rate * loss

    def objective(shift: Array) -> Array:
        return barrier(moved(shift)) - dual @ moved(shift)

    no_shift = jnp.zeros(len(point) if basis is None else basis.shape[1])
    explicit, captured = with_explicit_inputs(objective, no_shift)
    found = moved(_minimiser(explicit, no_shift, captured))
    # The derivatives of a logarithm are finite outside its domain too, where a search may find a root.
    return found * jnp.where(jnp.isfinite(first_value + barrier(found)), 1, jnp.nan)


def _free_directions(equalities: ArrayLike, size: int) -> np.ndarray:
    """Orthonormal columns that span the null space of `equalities`."""
    if not is_known(equalities):
        raise ValueError("equalities must be a constant, such as a NumPy array, but is traced.")
    matrix = np.asarray(equalities, float)
    if matrix.ndim != 2 or matrix.shape[1] != size:
        raise ValueError(f"equalities must have shape (m, {size}), but has shape {matrix.shape}.")
    basis = scipy.linalg.null_space(matrix)
    if not basis.size:
        raise ValueError("equalities leave no direction in which to step.")
    return basis


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _minimiser(objective: Callable[..., Array], start: Array, captured: list[Array]) -> Array:
    """The x that minimises the self-concordant `objective(x, *captured)`, to full precision, or NaN."""
    derivatives = partial(derivatives_of, lambda point: objective(point, *captured))
    # Damped steps crawl along a curved boundary, so a large slope is brought in tenfold at a time.
    slope, hessian = derivatives(start)
    scaled = Cholesky.of(stiffened(hessian)).solve_lower(slope)
    first_share = jnp.minimum(_LARGEST_FIRST_DECREMENT / jnp.sqrt(scaled @ scaled), 1)

    def follow(path: _Path) -> _Path:
        point = mirror_point(derivatives, (1 - path.share) * slope, path.point)
        return _Path(jnp.minimum(10 * path.share, 1), path.whole_searches + (path.share == 1), point)

    def unfinished(path: _Path) -> Array:
        # A second search on the whole slope squares the error of the first.
        return (path.whole_searches < 2) & (path.share > 0)

    end = jax.lax.while_loop(unfinished, follow, _Path(first_share, jnp.int32(0), start))
    return jnp.where(end.share == 1, end.point, jnp.nan)


@partial(_minimiser.defjvp, symbolic_zeros=True)
def _differentiate_minimiser(objective: Callable[..., Array], primals: Any, tangents: Any) -> Any:
    """The minimiser moves so that the gradient there stays zero."""
    _, captured = primals
    _, d_captured = tangents
    found = _minimiser(objective, *primals)
    _, d_gradient = jvp_of_perturbed(partial(jax.grad(objective), found), captured, d_captured)
    _, hessian = derivatives_of(lambda point: objective(point, *captured), found)
    # A triangular solve cannot be transposed for reverse mode, but the inverse can.
    return found, -Cholesky.of(stiffened(hessian)).inverse() @ d_gradient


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
