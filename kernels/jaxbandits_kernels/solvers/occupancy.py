"""The occupancy measures of a set of MDPs: the projection onto them, and upper bounds over them.

In the projection, flow conservation has a multiplier v for each step and state. Given those, the flows out
of each state and action are a projection onto a cone. Newton's method, with a line search, climbs the
concave dual in v. Its Hessian couples neighbouring steps alone, so a pass costs steps × states³ × actions.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxbandits_kernels.solvers.cones import Flows, Geometry
from jaxbandits_kernels.solvers.linalg import Cholesky
from jaxbandits_kernels.solvers.numerics import at_least, in_batch, rarely, take

_MAX_PASSES = 1000
_MAX_FLOOR_CYCLES = 2000
_SHORTEST_STEP = 1e-37
# So many passes may overshoot the line's maximum. Later ones may not, so that each gains.
_OVERSHOOTING_PASSES = 12


class Polytope(NamedTuple):
    """The measures q(h, s, a, s′) that leave `start`, conserve flow, and have q(s′ | h, s, a) within bounds.

    `members`, (steps, states), marks the states of each step. Bounds must close the way to the others.
    """

    start: Array
    members: Array
    lower: Array
    upper: Array


class Occupancy(NamedTuple):
    """A measure as q(s′ | h, s, a), and the dual values of q(h, s, a). NaN if the search failed."""

    shares: Array
    mass_dual: Array
    passes: Array
    # The largest |inflow − outflow| / √(inflow + outflow) at any state.
    residual: Array

    def dual(self, geometry: Geometry) -> Array:
        return geometry.dual_of(self.mass_dual[..., None], self.shares)

    def masses(self, geometry: Geometry, members: Array) -> Array:
        return jnp.where(members[..., None], geometry.regulariser.link(self.mass_dual), 0)


class _Search(NamedTuple):
    found: Occupancy
    multipliers: Array
    direction: Array
    slope: Array
    length: Array


class _FloorSearch(NamedTuple):
    cycles: Array
    change: Array
    dual: Array
    # Dykstra's corrections: how far the floor has moved each dual value.
    lifts: Array
    found: Occupancy


def _next_step(table: Array) -> Array:
    return jnp.concatenate([table[1:], jnp.zeros_like(table[:1])])


def _shifted(dual: Array, rates: Array, multipliers: Array) -> Array:
    return dual + rates[..., None] * (_next_step(multipliers)[:, None, None] - multipliers[..., None, None])


def _newton_direction(flows: Flows, rates: Array, members: Array, imbalance: Array) -> Array:
    """Solves the block-tridiagonal Newton system, from the first step to the last and back."""
    states = members.shape[1]
    precision = jnp.finfo(imbalance.dtype)
    identity = jnp.eye(states, dtype=imbalance.dtype)

    def eliminate(carry: Any, step: Any) -> tuple[Any, Any]:
        matrix, diagonal, arriving, pending = carry
        directions, gain, slack, rates, is_member, imbalance = step
        gain = rates * gain
        slack = rates[..., None] * slack
        diagonal += gain.sum(1)
        # A little damping covers the rounding of the sums, and stills states that no flow reaches.
        damping = 8 * states * precision.eps * (diagonal + arriving) + precision.eps**2
        factor = Cholesky.of(matrix + identity * jnp.where(is_member, diagonal + damping, 1)[None])
        pushes = gain[..., None] * directions
        coupling = in_batch(factor.solve_lower, pushes.sum(1).T)
        solved = factor.solve_lower(imbalance + pending)
        shared = slack / at_least(slack.sum(-1, keepdims=True), precision.tiny)
        matrix = (
            jnp.einsum("sai,saj->ij", pushes, directions)
            - jnp.einsum("sai,saj->ij", slack, shared)
            - coupling @ coupling.T
        )
        carry = (matrix, slack.sum((0, 1)), (pushes * directions).sum((0, 1)), coupling @ solved)
        return carry, (factor, coupling, solved)

    def substitute(ahead: Array, step: tuple[Cholesky, Array, Array]) -> tuple[Array, Array]:
        factor, coupling, solved = step
        here = factor.solve_upper(solved + ahead @ coupling)
        return here, here

    zeros = jnp.zeros_like(imbalance[0])
    steps = (flows.direction, flows.gain, flows.slack, rates, members, imbalance)
    eliminated = jax.lax.scan(eliminate, (jnp.outer(zeros, zeros), zeros, zeros, zeros), steps)[1]
    return jax.lax.scan(substitute, zeros, eliminated, reverse=True)[1]


def _balance(
    geometry: Geometry, dual: Array, rates: Array, polytope: Polytope, tolerance: Array
) -> tuple[Occupancy, Array]:
    """The projection with no floor, and its multipliers."""
    start, members, lower, upper = polytope

    def one_pass(search: _Search) -> _Search:
        trial = search.multipliers + search.length * search.direction
        rows = [each.reshape(-1, len(start)) for each in (_shifted(dual, rates, trial), lower, upper)]
        flows = in_batch(lambda row: geometry.project(*row), rows)
        flows = Flows(*(each.reshape(*rates.shape, *each.shape[1:]) for each in flows))
        masses = jnp.where(members[..., None], flows.mass, 0)
        inflow = jnp.concatenate([start[None], (masses[..., None] * flows.shares).sum((1, 2))[:-1]])
        outflow = masses.sum(-1)
        imbalance = inflow - outflow
        residual = (abs(imbalance) * jax.lax.rsqrt(inflow + outflow + jnp.finfo(dual.dtype).tiny)).max()
        slope = (search.direction * imbalance).sum()
        passes = search.found.passes + 1
        overshoot = jnp.where(passes <= _OVERSHOOTING_PASSES, 0.5, 0)
        is_accepted = ((slope >= -overshoot * search.slope) & (residual < jnp.inf)) | (residual <= tolerance)
        direction = rarely(
            is_accepted & (residual > tolerance),
            lambda _: _newton_direction(flows, rates, members, imbalance),
            search.direction,
        )
        secant = search.slope / (search.slope - slope)
        return _Search(
            Occupancy(flows.shares, flows.mass_dual, passes, residual),
            jnp.where(is_accepted, trial, search.multipliers),
            direction,
            jnp.where(is_accepted, (direction * imbalance).sum(), search.slope),
            jnp.where(is_accepted, 1, search.length * jnp.where(secant > 0.2, jnp.minimum(secant, 0.9), 0.2)),
        )

    def unfinished(search: _Search) -> Array:
        return (
            ~(search.found.residual <= tolerance)
            & (search.found.passes < _MAX_PASSES)
            & (search.length > _SHORTEST_STEP)
        )

    zero = jnp.zeros((), dual.dtype)
    zeros = jnp.zeros(members.shape, dual.dtype)
    nothing = Occupancy(jnp.zeros_like(dual), jnp.zeros_like(rates), jnp.int32(0), zero + jnp.inf)
    search = jax.lax.while_loop(unfinished, one_pass, _Search(nothing, zeros, zeros, zero, zero + 1))
    return search.found, search.multipliers


def project(
    geometry: Geometry,
    dual: Array,
    rates: ArrayLike,
    polytope: Polytope,
    floor: ArrayLike | None = None,
    tolerance: ArrayLike = 1e-9,
) -> Occupancy:
    """The point of `polytope` nearest to the one with these dual values.

    Args:
        rates: Each pair's divergence is divided by its rate: one number, or (steps, states, actions).
        floor: The least flow along any open entry. Where it binds, Dykstra's method repeats the search.
        tolerance: The largest residual. It is raised to what the float type can reach.
    """
    rates = jnp.where(polytope.members[..., None], jnp.broadcast_to(rates, dual.shape[:3]), 0)
    tolerance = jnp.maximum(tolerance, 64 * len(polytope.start) ** 0.5 * jnp.finfo(dual.dtype).eps)
    if floor is None:
        found, _ = _balance(geometry, dual, rates, polytope, tolerance)
        is_settled = jnp.array(True)
    else:
        found, is_settled = _above_floor(geometry, dual, rates, polytope, floor, tolerance)
    is_solved = is_settled & (found.residual <= tolerance)
    return found._replace(mass_dual=jnp.where(is_solved, found.mass_dual, jnp.nan))


def _above_floor(
    geometry: Geometry, dual: Array, rates: Array, polytope: Polytope, floor: ArrayLike, tolerance: Array
) -> tuple[Occupancy, Array]:
    """The projection with a floor, and whether Dykstra's method converged."""
    ceiling = geometry.regulariser.dual_of(floor)
    is_open = polytope.members[..., None, None] & (polytope.upper > 0)

    def cycle(search: _FloorSearch) -> _FloorSearch:
        found, multipliers = _balance(geometry, search.dual, rates, polytope, tolerance)
        lifts = jnp.where(is_open, at_least(search.lifts + found.dual(geometry) - ceiling, 0), 0)
        change = abs(lifts - search.lifts).max() / abs(ceiling)
        dual = _shifted(search.dual, rates, multipliers) - (lifts - search.lifts)
        found = found._replace(passes=found.passes + search.found.passes)
        return _FloorSearch(search.cycles + 1, change * jnp.sqrt(floor), dual, lifts, found)

    def unfinished(search: _FloorSearch) -> Array:
        return (search.change > tolerance) & (search.cycles < _MAX_FLOOR_CYCLES)

    infinity = jnp.full((), jnp.inf, dual.dtype)
    zeros = jnp.zeros_like(dual)
    nothing = Occupancy(zeros, jnp.zeros_like(rates), jnp.int32(0), infinity)
    search = jax.lax.while_loop(unfinished, cycle, _FloorSearch(jnp.int32(0), infinity, dual, zeros, nothing))
    return search.found, search.change <= tolerance


def upper_reach(polytope: Polytope, policy: Array, steps: Array, states: Array) -> Array:
    """For each of these steps and states, the largest probability of being in that state at that step.

    This is Comp-UOB of Jin, Jin, Luo, Sra and Yu (2020). Backwards from the target, each pair starts from
    its lower bounds, and gives the rest of its mass to the successors of the highest value first.
    """
    all_states = np.arange(len(polytope.start), dtype=np.int32)
    model = (policy, polytope.lower, polytope.upper - polytope.lower, 1 - polytope.lower.sum(-1))

    def back_up(carry: tuple[Array, Array]) -> tuple[Array, Array]:
        step, ahead = carry
        policy, lower, room, spare = take(model, step - 1)
        # Comparing all pairs takes the place of a sort, whose order would differ between runs.
        is_tied_earlier = (ahead[:, None] == ahead[None]) & (all_states[:, None] < all_states[None])
        comes_first = ((ahead[:, None] > ahead[None]) | is_tied_earlier).astype(ahead.dtype)

        def best_value(bounds: tuple[Array, Array, Array]) -> Array:
            lower, room, spare = bounds
            left = at_least(spare - room @ comes_first, 0)
            return ((lower + jnp.where(left < room, left, room)) * ahead).sum()

        pairs = (lower.reshape(-1, len(all_states)), room.reshape(-1, len(all_states)), spare.ravel())
        return step - 1, (policy * in_batch(best_value, pairs).reshape(policy.shape)).sum(-1)

    def reach(target: tuple[Array, Array]) -> Array:
        step, state = target
        start = (step, (all_states == state).astype(policy.dtype))
        return (polytope.start * jax.lax.while_loop(lambda carry: carry[0] > 0, back_up, start)[1]).sum()

    return jax.lax.map(reach, (steps, states))
