"""Minimises ½ xᵀAx − bᵀx over convex sets that hold the origin.

A `curvature` A is a positive definite matrix, or a positive number that stands for a multiple of the
identity. A *solver* takes (A, b) and returns a `Minimum`.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxbandits_kernels.solvers.linalg import Cholesky
from jaxbandits_kernels.solvers.numerics import put, take

_MAX_ITERATIONS = 100


class Minimum(NamedTuple):
    """`point` is NaN if the search failed. `response` maps a small change of b to the change of `point`."""

    point: Array
    response: Callable[[Array], Array]


Solver = Callable[[Any, Array, Array], Minimum]
"""Takes the arrays that describe a set, then A and b."""


def _times(curvature: Array, vector: Array) -> Array:
    return curvature @ vector if curvature.ndim else curvature * vector


def _as_matrix(curvature: Array, size: int) -> Array:
    return curvature if curvature.ndim else curvature * jnp.eye(size)


def anywhere(curvature: Array, linear: Array) -> Minimum:
    response = Cholesky.of(curvature).solve if curvature.ndim else partial(jnp.multiply, 1 / curvature)
    return Minimum(response(linear), response)


def in_box(low: Array, high: Array, curvature: Array, linear: Array) -> Minimum:
    if curvature.ndim:
        axes = jnp.eye(len(linear))
        found = in_polytope(jnp.concatenate([axes, -axes]), jnp.concatenate([high, -low]), curvature, linear)
        return found._replace(point=jnp.clip(found.point, low, high))
    target = linear / curvature
    is_free = (low < target) & (target < high)
    return Minimum(jnp.clip(target, low, high), lambda change: jnp.where(is_free, change / curvature, 0))


def in_centred_simplex(curvature: Array, linear: Array) -> Minimum:
    """Over the x that sum to 0 and have every xᵢ ≥ −1/size."""
    size = len(linear)
    if curvature.ndim:
        found = in_polytope(-jnp.eye(size), jnp.full(size, 1 / size), curvature, linear, jnp.ones(size))
        weights = jnp.maximum(found.point + 1 / size, 0)
        return found._replace(point=weights / weights.sum() - 1 / size)
    target = linear / curvature
    target -= target.max()

    # Michelot's method: the level that suits the entries above the last one rises until it stops.
    def next_level(levels: tuple[Array, Array]) -> tuple[Array, Array]:
        _, level = levels
        is_above = target > level
        return level, (jnp.where(is_above, target, 0).sum() - 1) / is_above.sum()

    start = jnp.array(-2.0, target.dtype), jnp.array(-1.0, target.dtype)
    level = jax.lax.while_loop(lambda levels: levels[1] > levels[0], next_level, start)[0]
    is_free = target > level

    def response(change: Array) -> Array:
        return jnp.where(is_free, change - jnp.where(is_free, change, 0).sum() / is_free.sum(), 0) / curvature

    return Minimum(jnp.maximum(target - level, 0) - 1 / size, response)


class _ActiveSet(NamedTuple):
    """A slot holds one active face. An empty slot has a zero row in `duals`."""

    steps: Array
    point: Array
    # The inverse of A on the directions along the active faces, and the basis dual to their normals.
    inverse: Array
    duals: Array
    multipliers: Array
    is_used: Array
    # The face that is being added, and its multiplier so far.
    face: Array
    pushed: Array
    is_feasible: Array


def in_polytope(
    normals: Array, offsets: Array, curvature: Array, linear: Array, plane: Array | None = None
) -> Minimum:
    """Over normals @ x ≤ offsets, and plane @ x = 0 if that is given. Normals have unit length.

    This is the dual active-set method of Goldfarb and Idnani (1983). It starts from the free minimum, so
    it takes no step if that is feasible. Each step adds or drops a face, at a cost of order d (d + faces).
    """
    size = len(linear)
    eps = jnp.finfo(linear.dtype).eps
    matrix = _as_matrix(curvature, size)
    whole = Cholesky.of(curvature).inverse() if curvature.ndim else jnp.eye(size) / curvature
    inverse = whole
    if plane is not None:
        across = whole @ plane
        inverse = whole - jnp.outer(across, across / (plane @ across))
    free = inverse @ linear
    tolerances = 16 * size * eps * (abs(offsets) + abs(normals) @ (abs(whole) @ abs(linear)))

    def worst_face(point: Array) -> tuple[Array, Array]:
        violations = normals @ point - offsets - tolerances
        return jnp.argmax(violations).astype(jnp.int32), ~(violations.max() > 0)

    def step(old: _ActiveSet) -> _ActiveSet:
        normal, offset = take((normals, offsets), old.face)
        direction = old.inverse @ normal
        shares = old.duals @ normal
        rate = normal @ direction
        is_independent = (rate > 64 * size * eps * (normal @ whole @ normal)) & ~old.is_used.all()
        to_face = jnp.where(is_independent, (normal @ old.point - offset) / rate, jnp.inf)
        to_zero = jnp.where(old.is_used & (shares > eps**0.75), old.multipliers / shares, jnp.inf)
        length = jnp.minimum(to_face, to_zero.min())
        adds = to_face <= to_zero.min()
        point = old.point - jnp.where(is_independent, length * direction, 0)
        slot = jnp.where(adds, jnp.argmin(old.is_used), jnp.argmin(to_zero)).astype(jnp.int32)
        # Adding a face and dropping one are each a change of rank one.
        vector = jnp.where(adds, direction, take(old.duals, slot))
        image = jnp.where(adds, normal, matrix @ vector)
        scaled = vector / (vector @ image)
        duals = old.duals - jnp.outer(old.duals @ image, scaled)
        face, is_feasible = worst_face(point)
        return _ActiveSet(
            old.steps + 1,
            point,
            old.inverse + jnp.outer(jnp.where(adds, -vector, vector), scaled),
            jnp.where((jnp.arange(size) == slot)[:, None], jnp.where(adds, scaled, 0), duals),
            put(old.multipliers - length * shares, slot, jnp.where(adds, old.pushed + length, 0)),
            put(old.is_used, slot, adds),
            jnp.where(adds, face, old.face),
            jnp.where(adds, 0, old.pushed + length),
            adds & is_feasible,
        )

    face, is_feasible = worst_face(free)
    empty = jnp.zeros((size, size)), jnp.zeros(size), jnp.zeros(size, bool)
    found = jax.lax.while_loop(
        lambda search: ~search.is_feasible & (search.steps < _MAX_ITERATIONS + 10 * (size + len(offsets))),
        step,
        _ActiveSet(jnp.int32(0), free, inverse, *empty, face, jnp.zeros(()), is_feasible),
    )
    return Minimum(jnp.where(found.is_feasible, found.point, jnp.nan), partial(jnp.matmul, found.inverse))


class _RadiusSearch(NamedTuple):
    iteration: Array
    point: Array
    # The multiplier that gave `point`, the one to try next, and a bracket on the right one.
    multiplier: Array
    following: Array
    low: Array
    high: Array
    is_open: Array


def _stiffer(curvature: Array, amount: Array) -> Array:
    """A + amount · I."""
    return curvature + (amount * jnp.eye(len(curvature)) if curvature.ndim else amount)


def _search_radius(
    solver: Solver, region: Any, curvature: Array, linear: Array, radius: Array | None
) -> tuple[Array, Array]:
    """The minimum within `radius`, and the multiplier μ of that limit, which adds μI to A.

    Newton's method runs on 1/‖x(μ)‖, which is concave and nearly linear until the active faces change.
    Bisection takes over when it leaves the bracket.
    """
    zero = jnp.zeros((), linear.dtype)
    if radius is None:
        return solver(region, curvature, linear).point, zero
    tolerance = jnp.finfo(linear.dtype).eps ** 0.8

    def refine(search: _RadiusSearch) -> _RadiusSearch:
        multiplier = search.following
        point, response = solver(region, _stiffer(curvature, multiplier), linear)
        length = jnp.sqrt(point @ point)
        low = jnp.where(length > radius, multiplier, search.low)
        high = jnp.where(length > radius, search.high, multiplier)
        newton = multiplier + (length / radius - 1) * length**2 / (point @ response(point))
        following = jnp.where((low < newton) & (newton < high), newton, (low + high) / 2)
        is_open = (abs(length - radius) > tolerance * radius) & (high - low > tolerance * high)
        return _RadiusSearch(search.iteration + 1, point, multiplier, following, low, high, is_open)

    # Since the set holds the origin, μ ‖x‖² ≤ bᵀx.
    highest = 2 * jnp.sqrt(linear @ linear) / radius
    start = _RadiusSearch(jnp.int32(0), linear, zero, zero, zero, highest, jnp.array(True))
    found = jax.lax.while_loop(
        lambda search: search.is_open & (search.iteration < _MAX_ITERATIONS), refine, start
    )
    return jnp.where(found.is_open, jnp.nan, _shortened(found.point, radius)), found.multiplier


def _shortened(point: Array, radius: Array) -> Array:
    length = jnp.sqrt(point @ point)
    return point * jnp.where(length > radius, radius / length, 1)


def minimise(solver: Solver | None, region: Any, curvature: Array, linear: Array, radius: Any) -> Array:
    """The minimum over a solver's set, or all of space, within `radius` of the origin unless that is None.

    Derivatives in A, b and the radius come from the optimality conditions. The set is held fixed.
    """
    return _minimise(solver, region, curvature, linear, radius)[0]


def _unconstrained(region: Any, curvature: Array, linear: Array) -> Minimum:
    return anywhere(curvature, linear)


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _minimise(
    solver: Solver | None, region: Any, curvature: Array, linear: Array, radius: Any
) -> tuple[Array, Array]:
    if solver is None and radius is not None and not curvature.ndim:
        multiplier = jnp.maximum(jnp.sqrt(linear @ linear) / radius - curvature, 0)
        return linear * (1 / (curvature + multiplier)), multiplier
    return _search_radius(solver or _unconstrained, region, curvature, linear, radius)


@_minimise.defjvp
def _differentiate_minimum(solver: Solver | None, primals: Any, tangents: Any) -> Any:
    region, curvature, linear, radius = primals
    _, d_curvature, d_linear, d_radius = tangents
    point, multiplier = _minimise(solver, *primals)
    response = (solver or _unconstrained)(region, _stiffer(curvature, multiplier), linear).response
    # A triangular solve cannot be transposed for reverse mode, but its matrix can.
    responses = jax.lax.map(response, jnp.eye(len(point)))
    change = responses @ (d_linear - _times(d_curvature, point))
    d_multiplier = jnp.zeros_like(multiplier)
    if radius is not None:
        inward = responses @ point
        stiffness = jnp.where((multiplier > 0) & (point @ inward > 0), 1 / (point @ inward), 0)
        d_multiplier = (point @ change - radius * d_radius) * stiffness
        change -= d_multiplier * inward
    return (point, multiplier), (change, d_multiplier)
