"""Quadratic steps within a ball, in order d² operations, from what `rank_one` knows of the curvature.

Their derivatives are those of `quadratic.minimise`, which gives the same points.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxbandits_kernels.solvers import quadratic
from jaxbandits_kernels.solvers.numerics import rarely
from jaxbandits_kernels.solvers.rank_one import Spectrum, square_root

_MAX_ITERATIONS = 100
# A search gives way to factorisations if its relative error exceeds a bound that shrinks in each step.
_FIRST_ALLOWANCE = 30
_SLOWEST_RATE = 0.75


def _differentiated_as(reference: Callable[..., Array]) -> Callable[[Callable[..., Array]], Any]:
    def decorate(function: Callable[..., Array]) -> Any:
        wrapped = jax.custom_jvp(function)
        wrapped.defjvp(partial(jax.jvp, reference))
        return wrapped

    return decorate


def _tolerance(radius: Array) -> Array:
    return jnp.finfo(radius.dtype).eps ** 0.8 * radius


class _SphereSearch(NamedTuple):
    point: Array
    # The point before it, with its residual and multiplier.
    old_point: Array
    residual: Array
    multiplier: Array
    # The residual's length, and the most that it may be for the search to go on.
    error: Array
    allowance: Array


def _step_by_factorising(matrix: Array, _: Array, start: Array, gradient: Array, radius: Array) -> Array:
    return quadratic.minimise(None, None, matrix, matrix @ start - gradient, radius)


@_differentiated_as(_step_by_factorising)
def step_by_inverse(matrix: Array, inverse: Array, start: Array, gradient: Array, radius: Array) -> Array:
    """The x within `radius` that minimises ⟨x, gradient⟩ + ½ ‖x − start‖², in the norm of `matrix`.

    If the free minimum y is outside, x is the point of the sphere at which y − x − μ A⁻¹x = 0 for some μ > 0.
    The search follows that residual, with the step sizes of Barzilai and Borwein.
    """
    free = start - gradient @ inverse
    length = jnp.linalg.norm(free)
    first_allowance = _FIRST_ALLOWANCE * length

    def refine(search: _SphereSearch) -> _SphereSearch:
        point = search.point
        inward = point @ inverse
        multiplier = (point @ (free - point)) / (point @ inward)
        residual = free - point - multiplier * inward
        change = search.residual - residual
        secant = ((point - search.old_point) @ change) / (change @ change)
        moved = point + jnp.where(search.allowance < first_allowance, secant, radius / length) * residual
        return _SphereSearch(
            point=moved * (radius / jnp.linalg.norm(moved)),
            old_point=point,
            residual=residual,
            multiplier=multiplier,
            error=jnp.linalg.norm(residual),
            allowance=_SLOWEST_RATE * search.allowance,
        )

    def is_on_course(search: _SphereSearch) -> Array:
        return (search.error > _tolerance(radius)) & (search.error <= search.allowance)

    error = jnp.where(length <= radius, 0, length)
    first = _SphereSearch(
        free * (radius / length), free, free, jnp.zeros_like(radius), error, first_allowance
    )
    found = jax.lax.while_loop(is_on_course, refine, first)
    point = found.old_point
    has_failed = ~((found.error <= _tolerance(radius)) & (found.multiplier >= 0))
    return rarely(has_failed, lambda _: _step_by_factorising(matrix, inverse, start, gradient, radius), point)


def _minimise_by_factorising(squares: Array, spectrum: Spectrum, linear: Array, radius: Array) -> Array:
    return quadratic.minimise(None, None, square_root(squares, spectrum), linear, radius)


@_differentiated_as(_minimise_by_factorising)
def minimise_by_spectrum(squares: Array, spectrum: Spectrum, linear: Array, radius: Array) -> Array:
    """The x within `radius` that minimises ½ xᵀAx − ⟨x, linear⟩, where A is the square root of `squares`.

    In the eigenbasis x = linear/(A + μ). Newton's method on the concave 1/‖x‖ raises μ from 0 to its value.
    """
    curvatures = jnp.sqrt(spectrum.values)
    target = spectrum.basis @ linear

    def refine(search: tuple[Array, Array, Array, Array]) -> tuple[Array, Array, Array, Array]:
        iteration, multiplier, _, _ = search
        inverses = 1 / (curvatures + multiplier)
        point = target * inverses
        length = jnp.linalg.norm(point)
        multiplier += (length / radius - 1) * length**2 / (point**2 * inverses).sum()
        return iteration + 1, multiplier, point, length

    def is_outside(search: tuple[Array, Array, Array, Array]) -> Array:
        iteration, _, _, length = search
        return (length - radius > _tolerance(radius)) & (iteration < _MAX_ITERATIONS)

    # Any smaller μ leaves x outside.
    lowest = jnp.maximum(jnp.linalg.norm(target) / radius - curvatures[-1], 0)
    start = jnp.int32(0), lowest, target, jnp.full_like(radius, jnp.inf)
    iterations, _, point, length = jax.lax.while_loop(is_outside, refine, start)
    shrinkage = jnp.where(iterations < _MAX_ITERATIONS, jnp.minimum(radius / length, 1), jnp.nan)
    return (shrinkage * point) @ spectrum.basis
