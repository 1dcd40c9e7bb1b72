"""The random schedule (Procedure 31), drawn as the block goes.

An instance of order m lasts 2^m rounds, and at most one of each order is alive. So a set of instances is
an integer, the sum of their lengths.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxbandits_kernels.solvers.samplers import random_bits, uniform_from

# The base draws from the same key, in its first rows.
SCHEDULE_ROW = 0x4D414C47


def order_of(length: ArrayLike) -> Array:
    """The least m with 2^m ≥ `length`, which is at least 1."""
    return 32 - jax.lax.clz(jnp.asarray(length, jnp.int32) - 1)


def shortest_of(instances: Array) -> Array:
    return instances & -instances


def dividing(position: Array) -> Array:
    """The lengths that divide `position`: only such instances can start or end there."""
    return position ^ (position - 1)


def starting(
    key: Array, position: Array, block: Array, shortest: Array, chance: Callable[..., Array]
) -> Array:
    """The instances that start after `position` rounds of a block. The block's own starts with it."""
    possible = dividing(position) & (block - 1)

    def toss(search: tuple[Array, Array]) -> tuple[Array, Array]:
        length, found = search
        is_drawn = uniform_from(random_bits(key, SCHEDULE_ROW, length)) < chance(length)
        return 2 * length, found | jnp.where(is_drawn, length, 0)

    start = (shortest, jnp.where(position == 0, block, 0))
    return jax.lax.while_loop(lambda search: (search[0] & possible) != 0, toss, start)[1]
