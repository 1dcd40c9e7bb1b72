"""Finds the entry at which a running sum of weights passes a given fraction of their total.

A long vector is cut into blocks. One pass sums them, and only the block that is hit is then searched.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxbandits_kernels.solvers.numerics import put, take

# Up to this length, searching every entry costs less than fetching a block.
_MOST_IN_ONE_BLOCK = 64


class WeightedSampler(NamedTuple):
    """Weights, with the sum of each block, so that a change of one weight reads no other block."""

    weights: Array
    subtotals: Array | None

    @classmethod
    def of(cls, weights: Array) -> "WeightedSampler":
        if len(weights) <= _MOST_IN_ONE_BLOCK:
            return cls(weights, None)
        # Computed once, and not again for each of their readers.
        weights = jax.lax.optimization_barrier(jnp.asarray(weights))
        return cls(weights, by_block(weights, _checked_sum, _block_size(weights)))

    @property
    def total(self) -> Array:
        return (self.weights if self.subtotals is None else self.subtotals).sum()

    def with_weight(self, index: Array, weight: Array) -> "WeightedSampler":
        weights = put(self.weights, index, weight)
        if self.subtotals is None:
            return WeightedSampler(weights, None)
        block = jax.lax.div(index, jnp.asarray(_block_size(weights), index.dtype))
        _, entries = _block(weights, block)
        return WeightedSampler(weights, put(self.subtotals, block, _checked_sum(entries)))

    def index_at(self, fraction: ArrayLike) -> Array:
        """Invert the distribution function at `fraction`, in [0, 1).

        An entry of zero weight is never returned, nor one so small that the running sum does not
        register it: each probability is right to the rounding of that sum. Returns -1 if a weight
        is negative, NaN or infinite, or all are zero.
        """
        sums = self.weights if self.subtotals is None else self.subtotals
        before, total = running_sums(sums)
        # A negative weight gives an index that is out of range.
        last = jnp.where(sums < 0, len(sums), _reached(sums, before, fraction * total)).max()
        is_valid = (total < jnp.inf) & (last >= 0) & (last < len(sums))
        index = last
        if self.subtotals is not None:
            first, row = _block(self.weights, last)
            place = _reached(row, take(before, last) + running_sums(row)[0], fraction * total).max()
            # A block may register although none of its entries does.
            index = first + jnp.where(place < 0, jnp.argmax(row).astype(jnp.int32), place)
        return jnp.where(is_valid, index, -1)


def any_at(fraction: ArrayLike, size: int) -> Array:
    """An index below `size`, where all share [0, 1) evenly."""
    return jnp.minimum(jnp.asarray(fraction * size).astype(jnp.int32), size - 1)


def running_sums(weights: Array) -> tuple[Array, Array]:
    """The sum before each entry, and that of all."""
    running = jnp.cumsum(weights)
    return jnp.concatenate([jnp.zeros(1, running.dtype), running[:-1]]), running[-1]


def _reached(weights: Array, before: Array, target: ArrayLike) -> Array:
    """The place of each entry that starts at or below `target` and registers in the sum; else -1."""
    is_reached = (before <= target) & (before + weights > before)
    return jnp.where(is_reached, jnp.arange(len(weights), dtype=jnp.int32), -1)


def _checked_sum(rows: Array) -> Array:
    """The sum of each row, or NaN if it has a negative entry."""
    return jnp.where(rows < 0, jnp.nan, rows).sum(-1)


def _block_size(values: Array) -> int:
    """Less than √length, since reading at a run's own index costs far more than reading in order."""
    return math.ceil(math.sqrt(len(values)) / 2)


def _window(values: Array, start: ArrayLike, size: int) -> Array:
    return jax.lax.dynamic_slice(values, (start,), (size,), allow_negative_indices=False)


def by_block(values: Array, reduce: Callable[[Array], Array], size: int) -> Array:
    """`reduce` of each block of `size` values, of which the last may be shorter."""
    count, rest = divmod(len(values), size)
    parts = [_window(values, 0, count * size).reshape(count, size), _window(values, count * size, rest)[None]]
    return jnp.concatenate([reduce(rows) for rows in parts if rows.size])


def _block(weights: Array, number: Array) -> tuple[Array, Array]:
    """The index of a block's first entry, and its entries. A short last block starts early, with zeros."""
    size = _block_size(weights)
    first = jnp.minimum(number * size, len(weights) - size)
    is_own = first + jnp.arange(size, dtype=jnp.int32) >= number * size
    return first, jnp.where(is_own, _window(weights, first, size), 0)
