"""Sorts as loops, for arrays whose unrolled sorting networks would take long to compile."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbandits_kernels.fused.expansions.batches import map_leading_axes
from jaxbandits_kernels.solvers.numerics import either, put, rarely, take

# Up to this many values are left to the unrolled sorting network.
MOST_UNROLLED = 16
# Up to this many, a network beats merging, whose loads are gathers and wait for each other.
_LARGEST_NETWORK = 1024
# Up to this many of the largest values are found by a pass each.
_MOST_SELECTED = 16


def _total_order(values: Array) -> Array:
    """Integers that sort as these values do in IEEE 754's total order."""
    if values.dtype.kind != "f":
        return values.astype(jnp.int32) if values.dtype == bool else values
    bits = values.view(f"int{8 * values.dtype.itemsize}")
    return jnp.where(bits < 0, bits ^ jnp.iinfo(bits.dtype).max, bits)


def _sort_key(values: Array) -> Array:
    """JAX sorts the two zeros together, and every NaN last."""
    if values.dtype.kind == "f":
        values = jnp.where(jnp.isnan(values), jnp.nan, jnp.where(values == 0, 0, values))
    return _total_order(values)


def _precedes(first: Sequence[Array], second: Sequence[Array], if_equal: Array | bool) -> Array:
    """Whether the keys `first` come before the keys `second` in lexicographic order."""
    result = jnp.asarray(if_equal)
    for left, right in reversed(list(zip(first, second, strict=True))):
        result = (left < right) | ((left == right) & result)
    return result


def comparators(size: int) -> Iterator[tuple[int, int]]:
    """The pairs of positions that Batcher's odd-even merge sort compares, in order."""
    for level in range((size - 1).bit_length()):
        run = 1 << level
        for gap in (run >> halvings for halvings in range(level + 1)):
            for start in range(gap % run, size - gap, 2 * gap):
                for low in range(start, min(start + gap, size - gap)):
                    if low // (2 * run) == (low + gap) // (2 * run):
                        yield low, low + gap


def _through_network(records: Sequence[Array]) -> Sequence[Array]:
    """Sort by all these keys, with a loop over the comparators. Its indices are the same for all runs."""

    def compare(records: Sequence[Array], pair: Array) -> tuple[Sequence[Array], None]:
        low = take(records, pair[0])
        high = take(records, pair[1])
        swaps = _precedes(high[:-1], low[:-1], high[-1] < low[-1])
        # Both come before either write, which could otherwise not be in place.
        lesser = either(swaps, high, low)
        greater = either(swaps, low, high)
        return put(put(records, pair[0], lesser), pair[1], greater), None

    pairs: Any = np.array(list(comparators(len(records[0]))), np.int32)
    return jax.lax.scan(compare, records, pairs)[0]


def _order_by_merging(keys: Sequence[Array]) -> Array:
    """Bottom-up merge sort. Each pass writes every position once, so all runs keep in step."""
    size = len(keys[0])
    places = jnp.arange(size, dtype=jnp.int32)

    def merge_pairs(records: tuple[Sequence[Array], Array], level: Array) -> Any:
        keys, order = records
        length = 1 << level

        def emit(left: Array, place: Array) -> Any:
            start = place & -(2 * length)
            middle = start + length
            left = jnp.where(place == start, start, left)
            right = middle + place - left
            left_keys = take(keys, left)
            right_keys = take(keys, right)
            has_right = right < jnp.minimum(middle + length, size)
            takes_left = ~has_right | ((left < middle) & _precedes(left_keys, right_keys, if_equal=True))
            source = jnp.where(takes_left, left, right)
            return left + takes_left, (either(takes_left, left_keys, right_keys), take(order, source))

        return jax.lax.scan(emit, jnp.int32(0), places)[1], None

    levels = jnp.arange((size - 1).bit_length(), dtype=jnp.int32)
    return jax.lax.scan(merge_pairs, (keys, places), levels)[0][1]


def _stable_order(keys: Sequence[Array]) -> Array:
    if len(keys[0]) > _LARGEST_NETWORK:
        return _order_by_merging(keys)
    return _through_network([*keys, jnp.arange(len(keys[0]), dtype=jnp.int32)])[-1]


def _places_of_largest(key: Array, count: int) -> Array:
    places = jnp.arange(len(key), dtype=jnp.int32)
    limits = jnp.iinfo(key.dtype)

    def find_next(previous: tuple[Array, Array], _: None) -> tuple[tuple[Array, Array], Array]:
        value, place = previous
        remains = _precedes([key], [value], places > place)
        value = jnp.where(remains, key, jnp.array(limits.min, key.dtype)).max()
        place = jnp.where(remains & (key == value), places, len(key)).min()
        return (value, place), place

    return jax.lax.scan(find_next, (jnp.array(limits.max, key.dtype), jnp.int32(-1)), length=count)[1]


def _along_axis(function: Callable[..., Sequence[Array]], axis: int, *arrays: Array) -> list[Array]:
    results = map_leading_axes(function, 1, *(jnp.moveaxis(array, axis, -1) for array in arrays))
    return [jnp.moveaxis(result, -1, axis) for result in results]


def _reordered(row: Array, order: Array) -> Array:
    return row.at[order].get(mode="promise_in_bounds", wrap_negative_indices=False)


def _sort_stably(rows: Sequence[Array], key_count: int) -> Sequence[Array]:
    order = _stable_order([_sort_key(row) for row in rows[:key_count]])
    return [_reordered(row, order) for row in rows]


def _sort_values(row: Array) -> Sequence[Array]:
    """Stability takes time, and shows only where there is a NaN or a negative zero."""
    quickly_sorted = _through_network([row])
    if row.dtype.kind != "f":
        return quickly_sorted
    is_special = jnp.isnan(row) | ((row == 0) & jnp.signbit(row))
    return rarely(is_special.any(), lambda _: _sort_stably([row], 1), quickly_sorted)


def _sort(*operands: Array, dimension: int, num_keys: int, **_: Any) -> list[Array]:
    def sort_rows(*rows: Array) -> Sequence[Array]:
        if len(rows[0]) <= MOST_UNROLLED:
            return jax.lax.sort(rows, num_keys=num_keys)
        if len(rows) == 1 and len(rows[0]) <= _LARGEST_NETWORK:
            return _sort_values(rows[0])
        return _sort_stably(rows, num_keys)

    return _along_axis(sort_rows, dimension, *operands)


def _top_k(operand: Array, *, k: int, axis: int, **_: Any) -> list[Array]:
    def largest_of(row: Array) -> Sequence[Array]:
        if len(row) <= MOST_UNROLLED:
            return jax.lax.top_k(row, k)
        key = _total_order(row)
        places = _places_of_largest(key, k) if k <= _MOST_SELECTED else _stable_order([~key])[:k]
        return _reordered(row, places), places

    return _along_axis(largest_of, axis, operand)


EXPANDERS: dict[str, Callable[..., Any]] = {"sort": _sort, "top_k": _top_k}
