"""Sorts as loops, for arrays whose unrolled sorting networks would take long to compile."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxbandits_kernels.fused.expansions.batches import map_leading_axes
from jaxbandits_kernels.solvers.numerics import either, put, take

# Up to this many values are left to the sorting network.
LARGEST_NETWORK = 16
# Up to this many, comparing all pairs beats merging, whose loads wait for each other.
_MOST_RANKED = 128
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


def _order_by_ranks(keys: Sequence[Array]) -> Array:
    """Each value goes to the position that counts the values before it."""
    places = jnp.arange(len(keys[0]), dtype=jnp.int32)
    count_type = f"int{8 * max(keys[0].dtype.itemsize, 4)}"
    columns = [key[:, None] for key in keys]
    rows = [key[None] for key in keys]
    ranks = _precedes(columns, rows, places[:, None] < places[None]).sum(0, dtype=count_type)

    def insert(order: Array, place: Array) -> tuple[Array, None]:
        return put(order, take(ranks, place), place), None

    return jax.lax.scan(insert, places, places)[0]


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
    return _order_by_ranks(keys) if len(keys[0]) <= _MOST_RANKED else _order_by_merging(keys)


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


def _sort(*operands: Array, dimension: int, num_keys: int, **_: Any) -> list[Array]:
    def sort_rows(*rows: Array) -> Sequence[Array]:
        if len(rows[0]) <= LARGEST_NETWORK:
            return jax.lax.sort(rows, num_keys=num_keys)
        order = _stable_order([_sort_key(row) for row in rows[:num_keys]])
        return [_reordered(row, order) for row in rows]

    return _along_axis(sort_rows, dimension, *operands)


def _top_k(operand: Array, *, k: int, axis: int, **_: Any) -> list[Array]:
    def largest_of(row: Array) -> Sequence[Array]:
        if len(row) <= LARGEST_NETWORK:
            return jax.lax.top_k(row, k)
        key = _total_order(row)
        places = _places_of_largest(key, k) if k <= _MOST_SELECTED else _stable_order([~key])[:k]
        return _reordered(row, places), places

    return _along_axis(largest_of, axis, operand)


EXPANDERS: dict[str, Callable[..., Any]] = {"sort": _sort, "top_k": _top_k}
