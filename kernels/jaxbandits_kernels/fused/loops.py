"""Loops over the elements of arrays. In a kernel that plays one run, one axis may fill the vector lanes."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

import numpy as np

from jaxbandits_kernels.fused.arithmetic import minimum
from jaxbandits_kernels.fused.ir import INT32, Code, Value

Index = tuple[Value, ...]

# Several registers of elements fill the waits in one element's chain of work.
MOST_REGISTERS = 4
# In instructions: to take one lane out of a vector and use it, and to gather one lane.
LANE_COST = 2


class VectorAxis(NamedTuple):
    """The axis whose elements fill the vectors, `lanes` at a time. What is left fills one shorter vector."""

    axis: int
    lanes: int
    # If so, the last vector is full too, and takes some elements a second time.
    may_repeat: bool = False


def register_lanes(code: Code, *dtypes: np.dtype) -> int:
    """How many elements of these types fill a register. Narrow types are computed from wider ones."""
    return code.register_bits // (8 * max(4, *(dtype.itemsize for dtype in dtypes)))


@contextmanager
def every_index(code: Code, shape: Sequence[int]) -> Iterator[Index]:
    """Nested loops over an array's elements, one at a time and in row-major order."""
    with ExitStack() as loops:
        yield tuple(
            code.constant(0, INT32)
            if size == 1
            else loops.enter_context(code.counted_loop(code.constant(size, INT32)))
            for size in shape
        )


def indices(code: Code, shape: Sequence[int], vector: VectorAxis | None) -> Iterator[Index]:
    """Loops over `shape`. The caller emits the body for each index, once for each length of vector."""
    if vector is None:
        with every_index(code, shape) as index:
            yield index
        return
    axis, lanes, may_repeat = vector
    size = shape[axis]
    trips, rest = (math.ceil(size / lanes), 0) if may_repeat and lanes <= size else divmod(size, lanes)

    def along_later_axes(before: Index, first: Value, count: int) -> Iterator[Index]:
        with code.lanes(count), code.scope():
            place = code.progression(first)
            with every_index(code, shape[axis + 1 :]) as after:
                yield (*before, place, *after)

    with every_index(code, shape[:axis]) as before:
        if trips:
            with every_index(code, [trips]) as (trip,):
                yield from along_later_axes(before, minimum(trip * lanes, trip.like(size - lanes)), lanes)
        if rest:
            yield from along_later_axes(before, code.constant(size - rest, INT32), rest)


def flat_offset(code: Code, shape: Sequence[int], index: Index) -> Value:
    offset = code.constant(0, INT32)
    for size, place in zip(shape, index, strict=True):
        offset = offset * size + place
    return offset


def merged_index(outer: Index, inner: Index, axes: Sequence[int]) -> Index:
    """The index that is `inner` along `axes`, and `outer` along the rest."""
    reduced = dict(zip(axes, inner, strict=True))
    others = iter(outer)
    return tuple(
        reduced[axis] if axis in reduced else next(others) for axis in range(len(outer) + len(inner))
    )


def any_index(code: Code, shape: Sequence[int]) -> Index:
    """An index at which to see what an element would take. Nothing computed from it may be emitted."""
    return tuple(
        Value(code, INT32, False, "%unused") if size > 1 else code.constant(0, INT32) for size in shape
    )


def unwritten_work(values: Iterable[Value]) -> set[Value]:
    """The instructions that these values need, and that are not written yet."""
    pending = list(values)
    work: set[Value] = set()
    while pending:
        value = pending.pop()
        if value.name is None and value not in work:
            work.add(value)
            pending += value.operands
    return work


def cost_per_element(
    code: Code, shape: Sequence[int], axis: int, lanes: int, compute: Callable[[Index], Sequence[Value]]
) -> float:
    """The instructions of `compute` for each element, with `lanes` of them along `axis`. Emits none."""
    index = list(any_index(code, shape))
    with code.lanes(lanes), code.scope():
        index[axis] = code.progression(index[axis])
        work = unwritten_work(compute(tuple(index)))
    # Scalar integers are addresses, which cost little.
    counted = [value for value in work if value.varying or value.template.startswith("load")]
    gathers = sum("masked.gather" in value.template for value in counted)
    return (len(counted) + gathers * lanes * LANE_COST) / lanes


def is_last_long_axis(shape: Sequence[int], axis: int) -> bool:
    """Whether neighbours along the axis are neighbours in memory."""
    return all(size == 1 for size in shape[axis + 1 :])


def element_indices(
    code: Code, shape: Sequence[int], dtype: np.dtype, element: Callable[[Index], Value]
) -> Iterator[Index]:
    """Like `indices`, for a body that stores `element(index)`, in any order."""
    axes = [axis for axis, size in enumerate(shape) if size > 1]
    if not code.plays_one_run or not axes:
        return indices(code, shape, None)
    unit = register_lanes(code, dtype)

    def cost(axis: int) -> float:
        computing = cost_per_element(code, shape, axis, min(unit, shape[axis]), lambda at: [element(at)])
        return computing + (0 if is_last_long_axis(shape, axis) else LANE_COST)

    axis = min(reversed(axes), key=cost) if len(axes) > 1 else axes[0]
    registers = MOST_REGISTERS if is_last_long_axis(shape, axis) else 1
    return indices(code, shape, VectorAxis(axis, registers * unit))
