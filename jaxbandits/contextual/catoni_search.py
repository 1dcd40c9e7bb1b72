"""The search for the policy of least Catoni mean (Algorithm 18 of the thesis), and the history it reads."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxbandits.contextual.policies import PolicyClass, one_hot
from jaxbandits_kernels.solvers.catoni import influence
from jaxbandits_kernels.solvers.numerics import rarely

# After this many secant steps, the search bisects.
MOST_SECANT_STEPS = 6


class EstimateCounts(NamedTuple):
    """Each context's and arm's distinct estimates, and how often each came, as (slots, contexts, arms)."""

    values: Array
    counts: Array
    slots_used: Array

    @classmethod
    def empty(cls, shape: tuple[int, int, int]) -> "EstimateCounts":
        return cls(jnp.zeros(shape), jnp.zeros(shape, jnp.int32), jnp.int32(0))

    def record(self, context: Array, estimates: Array) -> "EstimateCounts":
        """Counts each arm's estimate. One that is NaN, or finds no free slot, makes `slots_used` negative."""
        arms = np.arange(len(estimates), dtype=np.int32)
        closeness = 4 * jnp.finfo(estimates.dtype).eps

        def skip_taken_slots(search: tuple[Array, Array]) -> tuple[Array, Array]:
            slots, _ = search
            values = self.values.at[slots, context, arms].get(mode="clip")
            counts = self.counts.at[slots, context, arms].get(mode="clip")
            fits = (abs(values - estimates) <= closeness * abs(estimates)) | (counts == 0)
            moves = ~fits & (slots < len(self.values))
            return slots + moves, moves.any()

        start = jnp.zeros(len(arms), jnp.int32), jnp.ones((), bool)
        slots, _ = jax.lax.while_loop(lambda search: search[1], skip_taken_slots, start)
        used = jnp.maximum(self.slots_used, slots.max() + 1)
        has_failed = (used > len(self.values)) | jnp.isnan(estimates).any()
        return EstimateCounts(
            self.values.at[slots, context, arms].set(estimates, mode="clip"),
            self.counts.at[slots, context, arms].add(1, mode="clip"),
            jnp.where(has_failed, -1, used),
        )

    def influences(self, alpha: Array, z: Array) -> tuple[Array, Array]:
        """Σ ψ(y) and Σ y² over y = α (estimate − z), for each context and arm."""

        def add_slot(
            totals: tuple[Array, Array], slot: tuple[Array, ...]
        ) -> tuple[tuple[Array, Array], None]:
            place, values, counts = slot

            def add(totals: tuple[Array, Array]) -> tuple[Array, Array]:
                influences, squares = totals
                y = alpha * (values - z)
                return influences + counts * influence(y), squares + counts * y**2

            return rarely(place < self.slots_used, add, totals), None

        zeros = jnp.zeros(self.values.shape[1:])
        slots = (jnp.arange(len(self.values), dtype=jnp.int32), self.values, self.counts)
        return jax.lax.scan(add_slot, (zeros, zeros), slots)[0]


class CatoniLeader(NamedTuple):
    """A policy's arms, and an estimate of its Catoni mean."""

    arms: Array
    mean: Array
    oracle_calls: Array


class _Search(NamedTuple):
    """Points are counted in steps of the grid. The least mean is at least `low`, and below `high`."""

    found: CatoniLeader
    low: Array
    high: Array
    point: Array
    last_point: Array
    last_total: Array


def least_catoni_mean(
    policies: PolicyClass,
    samples: EstimateCounts,
    alpha: Array,
    radius: ArrayLike,
    tolerance: float,
    fraction: Array,
    guess: ArrayLike,
    rounds: ArrayLike,
) -> CatoniLeader:
    """A policy whose Catoni mean over `rounds` samples is within `tolerance` of the least.

    Every policy's mean must lie within `radius` of 0. The printed bisection ends at the first point of a
    dyadic grid where the least total influence is negative, and returns the oracle's policy there. Secant
    steps from a good `guess` at the least mean reach that same point in one or two calls, since a bound
    on ψ's slope usually shows that the total at the point before it is not negative.
    """
    # Half of the grid's steps: the largest power of 2 within `ratio`, even where log2 rounds down at one.
    ratio = jnp.maximum(2 * radius / tolerance, 1)
    nearest = jnp.round(jnp.exp2(jnp.round(jnp.log2(ratio))))
    half = jnp.where(nearest > ratio, nearest / 2, nearest)
    step = jnp.asarray(radius) / half

    def next_point(low: Array, high: Array, point: Array, calls: Array) -> Array:
        """The proposed `point` while secant steps are allowed and it is in the bracket, else the middle."""
        is_usable = (low < point) & (point < high) & (calls < MOST_SECANT_STEPS)
        return jnp.where(is_usable, point, jnp.floor((low + high) / 2))

    def probe(search: _Search) -> _Search:
        point = search.point
        calls = search.found.oracle_calls + 1
        costs, squares = samples.influences(alpha, point * step)
        arms = policies.best(costs, fraction)
        total = (one_hot(arms, policies.arms) * costs).sum()
        is_low = total >= 0
        # Every y rises by δ at the point before, and on the way ψ's slope is at least 1 − y² − δ².
        delta = alpha * step
        least_rise = delta * (rounds * (1 - delta**2) - squares.max(1).sum())
        is_first_high = ~is_low & (total + least_rise > 0)
        low = jnp.where(is_low, point, jnp.where(is_first_high, point - 1, search.low))
        high = jnp.where(is_low, search.high, point)
        # ψ has the slope 1 near 0, and less elsewhere.
        secant = (search.last_total - total) / (point - search.last_point)
        root = point + total / jnp.where(calls == 1, rounds * delta, secant)
        beyond = jnp.clip(jnp.floor(root) + 1, low + 1, high - 1)
        found = CatoniLeader(
            jnp.where(is_low & (point < half), search.found.arms, arms),
            step * jnp.where(jnp.isfinite(root), jnp.clip(root, low, high), point),
            calls,
        )
        return _Search(found, low, high, next_point(low, high, beyond, calls), point, total)

    zero = jnp.zeros(())
    calls = jnp.int32(0)
    nothing = CatoniLeader(jnp.zeros(policies.contexts, jnp.int32), zero, calls)
    # The grid's last point must be tried too, if all others are too low.
    low, high = -half, half + 1
    first_point = next_point(low, high, jnp.floor(guess / step) + 1, calls)
    start = _Search(nothing, low, high, first_point, zero, zero)
    return jax.lax.while_loop(lambda now: (now.low < now.point) & (now.point < now.high), probe, start).found
