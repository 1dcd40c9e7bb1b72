"""Subsets of the indices of an array, and the choice among the entries that tie for its maximum."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxbandits_kernels.solvers.numerics import put, rarely, runs_are_lanes, stored, take
from jaxbandits_kernels.solvers.weighted_sampler import by_block, running_sums

# Among more values than this, ties are marked in bit masks.
_MOST_WITHOUT_MASKS = 16
_MASK_BITS = 32


class Subset(NamedTuple):
    """Some indices, as the set bits of a vector of masks."""

    masks: Array

    @classmethod
    def where(cls, holds: Callable[[Array], Array], values: Array) -> "Subset":
        """The indices of the values of which `holds` is true."""

        def mask_of(rows: Array) -> Array:
            bits = jnp.uint32(1) << jax.lax.broadcasted_iota(jnp.uint32, rows.shape, rows.ndim - 1)
            return jnp.where(holds(rows), bits, 0).sum(-1, dtype=jnp.uint32)

        return cls(by_block(values, mask_of, _MASK_BITS))

    @classmethod
    def all_below(cls, size: int) -> "Subset":
        widths = [min(size - first, _MASK_BITS) for first in range(0, size, _MASK_BITS)]
        return cls(jnp.array([2**width - 1 for width in widths], jnp.uint32))

    @property
    def is_empty(self) -> Array:
        return (self.masks == 0).all()

    def without(self, index: Array) -> "Subset":
        block, place = jnp.divmod(index.astype(jnp.uint32), _MASK_BITS)
        block = block.astype(jnp.int32)
        return Subset(put(self.masks, block, take(self.masks, block) & ~(1 << place)))

    def index_at(self, fraction: ArrayLike) -> Array:
        """The member at `fraction`, where all share [0, 1) evenly and in order; -1 if there is none."""
        before, total = running_sums(_count_of_bits(self.masks))
        block = (before <= fraction * total).sum(dtype=jnp.int32) - 1
        mask, skipped = take((self.masks, before), block)
        return jnp.where(total > 0, block * _MASK_BITS + _place_of_bit(mask, fraction * total - skipped), -1)


def largest_at(fraction: Callable[[], ArrayLike], values: Array) -> Array:
    """The index of the largest value, where the ties share [0, 1) evenly; -1 if a value is NaN.

    Among few values, a fused kernel computes `fraction()` only if there is a tie.
    """
    values = stored(values)
    best = values.max()
    if not runs_are_lanes.value:
        # XLA's maximum may skip NaN.
        return jnp.where(jnp.isnan(values).any(), -1, _equal_at(fraction(), values, best))
    size = len(values)
    if size > _MOST_WITHOUT_MASKS:
        return _equal_at(fraction(), values, best)
    # One sum tells whether a single entry is best, and which.
    marks = jnp.where(values == best, size + jnp.arange(size, dtype=float), 0).sum()
    index = jnp.maximum(marks.astype(jnp.int32) - size, -1)
    return rarely(marks >= 2 * size, lambda _: _equal_at(fraction(), values, best), index)


def _equal_at(fraction: ArrayLike, values: Array, wanted: Array) -> Array:
    """The index of an entry that equals `wanted`, where all such share [0, 1) evenly; -1 if there is none."""
    if len(values) > _MOST_WITHOUT_MASKS:
        return Subset.where(lambda rows: rows == wanted, values).index_at(fraction)
    counts = jnp.cumsum((values == wanted).astype(float))
    return jnp.where(counts[-1] > 0, (counts <= fraction * counts[-1]).sum(dtype=jnp.int32), -1)


def _count_of_bits(masks: Array) -> Array:
    return jax.lax.population_count(masks).astype(jnp.int32).astype(float)


def _place_of_bit(mask: Array, rank: Array) -> Array:
    """The place of the set bit that has ⌊rank⌋ set bits below it, by bisection."""
    place = jnp.uint32(0)
    for width in (16, 8, 4, 2, 1):
        below = _count_of_bits(mask << (_MASK_BITS - width - place))
        place += jnp.where(below <= rank, jnp.uint32(width), 0)
    return place.astype(jnp.int32)
