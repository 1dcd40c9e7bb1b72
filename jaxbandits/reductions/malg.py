"""MALG (Procedure 31 and Algorithm 32): instances of a base, scheduled at random at many time scales.

An instance of order m lasts 2^m rounds, and at most one of each order is alive. So a set of instances is
an integer, the sum of their lengths. The shortest live instance is active, and the others are paused.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxbandits.reductions.stacked_states import StackedStates
from jaxbandits_kernels.solvers.numerics import rarely
from jaxbandits_kernels.solvers.samplers import random_bits, uniform_from

# The row of a key's random bits that the schedule reads. The base draws from the first rows of the same key.
SCHEDULE_ROW = 0x4D414C47


def order_of(length: ArrayLike) -> Array:
    """The least m with 2^m ≥ `length`, which is at least 1."""
    return 32 - jax.lax.clz(jnp.asarray(length, jnp.int32) - 1)


def shortest_of(instances: Array) -> Array:
    """The length of the shortest instance in a set, which is its lowest bit."""
    return instances & -instances


def lengths_dividing(position: Array) -> Array:
    """The set of lengths that divide `position`. Only such instances can start or end there."""
    return position ^ (position - 1)


def draw_starting(
    key: Array, position: Array, block: Array, shortest: Array, probability: Callable[[Array], Array]
) -> Array:
    """The set of instances that start after `position` rounds of a block, drawn as the block goes.

    The instance as long as the block always starts with it. Any other has the `probability` of its length.
    """
    possible = lengths_dividing(position) & (block - 1)

    def is_possible(search: tuple[Array, Array]) -> Array:
        length, _ = search
        return (length & possible) != 0

    def draw(search: tuple[Array, Array]) -> tuple[Array, Array]:
        length, starting = search
        is_drawn = uniform_from(random_bits(key, SCHEDULE_ROW, length)) < probability(length)
        return 2 * length, starting | jnp.where(is_drawn, length, 0)

    _, starting = jax.lax.while_loop(is_possible, draw, (shortest, jnp.where(position == 0, block, 0)))
    return starting


class Instance(NamedTuple):
    # The rounds in which it was active.
    rounds: Array
    state: Any

    @classmethod
    def new(cls, state: Any) -> "Instance":
        return cls(jnp.int32(0), jax.tree.map(jnp.asarray, state))


class Instances(NamedTuple):
    """`alive` and `paused` are sets. An instance that has never been active has no state yet."""

    alive: Array
    paused: Array
    active: Instance
    # The paused ones in a stack, with the longest first: the shortest is always the next to resume or to end.
    slots: StackedStates

    @classmethod
    def start(cls, alive: Array, first: Instance, orders: int) -> "Instances":
        rows = StackedStates.rows_of(first)
        slots = jax.tree.map(lambda row: jnp.broadcast_to(row, (orders, *row.shape)), rows)
        return cls(alive, jnp.int32(0), first, slots)

    def handed_over(self, ending: Array, starting: Array, fresh: Callable[[], Instance]) -> "Instances":
        """The instances once these sets have ended and started, with the shortest live one active.

        Any instance that starts is shorter than all that go on.
        """
        alive = (self.alive & ~ending) | starting
        pausing = shortest_of(self.alive) & ~ending
        paused = self.paused & ~ending
        height = jax.lax.population_count(paused)
        slots = self.slots.store(height, self.active, when=pausing != 0)

        next_active = shortest_of(alive)
        resumes = (paused & next_active) != 0
        active = rarely(~resumes, lambda _: fresh(), self.active)
        active = slots.fetch(height - 1, active, when=resumes)
        return Instances(alive, (paused | pausing) & ~next_active, active, slots)
