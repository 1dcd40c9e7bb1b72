"""The loops that compute reductions and stores of one shape together.

In a kernel that plays one run, the lanes take either several results or several terms of one result.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from jaxbandits_kernels.fused import arithmetic, loops
from jaxbandits_kernels.fused.arrays import Buffer, Indexable
from jaxbandits_kernels.fused.ir import Code, Value, Variable, select
from jaxbandits_kernels.fused.loops import Index, VectorAxis, flat_offset, merged_index

# The terms of a shorter row are always taken one at a time.
SHORTEST_VECTOR_ROW = 4
# Each addition waits for the one before it, so this many rows are reduced side by side.
_INTERLEAVED_ROWS = 4
# The vector registers that hold the sums of interleaved rows.
_ACCUMULATOR_REGISTERS = 8
# What a trip costs at any width: its counter, its scalars, and the wait for the last addition.
_INSTRUCTIONS_PER_TRIP = 12

Accumulators = Sequence[Value]


@dataclass(frozen=True)
class Reduction:
    """What one member of a loop does with its terms. With the defaults, it only stores them.

    The accumulators begin at `start`, and `add(accumulators, term, place in its row)` gives the next ones.
    `merge` joins those of two sets of terms, and `finish` gives the result.
    """

    terms: Indexable
    start: Accumulators = ()
    add: Callable[[Accumulators, Value, Value], Accumulators] = lambda _, term, __: [term]
    merge: Callable[[Accumulators, Accumulators], Accumulators] = lambda first, _: first
    finish: Callable[[Accumulators], Value] = lambda accumulators: accumulators[-1]
    # As in `analysis.partial_sums`, or None if the order does not matter.
    partial_sums: int | None = None
    # If so, the result is the last accumulator after each term, and `finish` is not used.
    stores_every_term: bool = True


class Output(NamedTuple):
    reduction: Reduction
    buffer: Buffer
    # The lanes in which the buffer may be written, or None for all.
    mask: Value | None


def by_halves(combine: Callable[[Any, Any], Any], parts: Sequence[Any]) -> Any:
    """Combine the upper half of the parts with the lower, until one is left."""
    while len(parts) > 1:
        half = len(parts) // 2
        parts = list(map(combine, parts[:half], parts[half:]))
    return parts[0]


class _InRegisters:
    """Accumulators that take one term after another."""

    def __init__(self, code: Code, reduction: Reduction) -> None:
        self.reduction = reduction
        varying = reduction.terms.varying or code.plays_one_run
        self.variables = [Variable(code, value.dtype, varying) for value in reduction.start]
        self.set(reduction.start)

    def get(self) -> Accumulators:
        return [variable.get() for variable in self.variables]

    def set(self, values: Accumulators) -> None:
        for variable, value in zip(self.variables, values, strict=False):
            variable.set(value)

    def add(self, term: Value, place: Value) -> Value:
        """Returns what a member that stores every term stores."""
        values = self.reduction.add(self.get(), term, place)
        self.set(values)
        return values[-1]

    def result(self) -> Value:
        return self.reduction.finish(self.get())


class _InMemory:
    """Partial sums that take terms in turn."""

    def __init__(self, code: Code, reduction: Reduction, count: int) -> None:
        self.reduction = reduction
        (start,) = reduction.start
        self.sums = Buffer.allocate(
            code, (count,), start.dtype, reduction.terms.varying or code.plays_one_run
        )
        for position in range(count):
            self.sums.store(position, start)

    def add(self, term: Value, place: Value) -> Value:
        position = place & (self.sums.size - 1)
        (total,) = self.reduction.add([self.sums.load(position)], term, place)
        self.sums.store(position, total)
        return total

    def result(self) -> Value:
        sums = [[self.sums.load(position)] for position in range(self.sums.size)]
        return self.reduction.finish(by_halves(self.reduction.merge, sums))


class _InLanes:
    """A vector of partial sums, which takes a vector of one row's terms."""

    def __init__(self, code: Code, reduction: Reduction, count: int) -> None:
        self.code = code
        self.reduction = reduction
        self.count = count
        with code.lanes(count):
            self.sums = _InRegisters(code, reduction)

    def add(self, terms: Value, places: Value) -> Value:
        code = self.code
        length = code.width
        running_totals = []
        with code.lanes(self.count):
            sums = self.sums.get()
            for first in range(0, length, self.count):
                added = self.reduction.add(
                    sums, code.lanes_from(terms, first), code.lanes_from(places, first)
                )
                if first + self.count > length:
                    has_term = code.lane_numbers() < length - first
                    added = [select(has_term, new, old) for new, old in zip(added, sums, strict=True)]
                sums = added
                running_totals.append(sums[-1])
            self.sums.set(sums)
        if self.reduction.stores_every_term and length > 1:
            return code.from_lanes(running_totals)
        return running_totals[-1]

    def result(self) -> Value:
        code = self.code
        count = self.count
        with code.lanes(count):
            sums = self.sums.get()
        while count > 1:
            count //= 2
            with code.lanes(count):
                lower, upper = ([code.lanes_from(value, first) for value in sums] for first in (0, count))
                sums = self.reduction.merge(lower, upper)
        return self.reduction.finish(sums)


class LoopNest:
    """Outer loops over the results, and inner ones along the reduced `axes` of the terms."""

    def __init__(
        self, code: Code, outputs: Sequence[Output], shape: tuple[int, ...], axes: tuple[int, ...]
    ) -> None:
        self.code = code
        self.outputs = outputs
        self.shape = shape
        self.axes = axes
        self.outer_axes = [axis for axis in range(len(shape)) if axis not in axes]
        self.reductions = [output.reduction for output in outputs]
        self.stores_terms = any(reduction.stores_every_term for reduction in self.reductions)
        self.unit = loops.register_lanes(code, *(reduction.terms.dtype for reduction in self.reductions))

    def emit(self) -> None:
        axis = self._vector_axis()
        if axis in self.axes:
            self._emit_with_terms_in_lanes()
        else:
            self._emit_with_whole_results(axis)

    def _vector_axis(self) -> int | None:
        if not self.code.plays_one_run:
            return None
        candidates = [axis for axis in self.outer_axes if self.shape[axis] > 1]
        if self.axes and self.shape[self.axes[-1]] >= SHORTEST_VECTOR_ROW:
            candidates.append(self.axes[-1])
        if len(candidates) < 2:
            return next(iter(candidates), None)
        return min(reversed(candidates), key=self._cost)

    def _cost(self, axis: int) -> float:
        """Roughly the instructions for each term, if the lanes run along `axis`."""
        lanes = min(self.unit, self.shape[axis])
        cost = loops.cost_per_element(
            self.code,
            self.shape,
            axis,
            lanes,
            lambda index: [each.terms.at(index) for each in self.reductions],
        )
        row_length = self.shape[self.axes[-1]] if self.axes else 1
        for reduction in self.reductions:
            is_scattered = reduction.stores_every_term and not loops.is_last_long_axis(self.shape, axis)
            is_serial = axis in self.axes and reduction.partial_sums == 1
            cost += loops.LANE_COST if is_scattered or is_serial else 1 / lanes
            if axis in self.axes and reduction.start:
                # To bring a row's lanes together.
                cost += loops.LANE_COST * math.log2(lanes) / row_length
        return cost

    def _emit_with_whole_results(self, vector_axis: int | None) -> None:
        """Each lane computes results of its own: one run's, or those at its place along `vector_axis`."""
        others = [axis for axis in self.outer_axes if axis != vector_axis and self.shape[axis] > 1]
        rows = 1 if self.stores_terms or not others else _INTERLEAVED_ROWS
        vector = None if vector_axis is None else self._vector_of_results(vector_axis, rows)
        for outers in self._outer_indices(others, rows, vector):
            self._reduce_rows(outers, self._whole_accumulators, None)

    def _vector_of_results(self, axis: int, rows: int) -> VectorAxis:
        most_registers = min(loops.MOST_REGISTERS, _ACCUMULATOR_REGISTERS // rows)
        position = self.outer_axes.index(axis)
        size = self.shape[axis]
        if not self.axes:
            return VectorAxis(position, most_registers * self.unit)
        # Between loops, LLVM keeps a vector of odd length as scalars, unless it fits one register.
        if self.stores_terms or size < self.unit:
            return VectorAxis(position, self.unit)
        work = rows * self.unit * self._cost(axis)

        def time(registers: int) -> float:
            return math.ceil(size / (registers * self.unit)) * (registers * work + _INSTRUCTIONS_PER_TRIP)

        choices = [count for count in (4, 2, 1) if count <= most_registers and count * self.unit <= size]
        return VectorAxis(position, min(choices, key=time) * self.unit, may_repeat=True)

    def _whole_accumulators(self, reduction: Reduction) -> _InRegisters | _InMemory:
        count = reduction.partial_sums or 1
        return _InRegisters(self.code, reduction) if count == 1 else _InMemory(self.code, reduction, count)

    def _emit_with_terms_in_lanes(self) -> None:
        unit = max(self.unit, *(reduction.partial_sums or 1 for reduction in self.reductions))
        others = [axis for axis in self.outer_axes if self.shape[axis] > 1]
        rows = 1
        if others and not self.stores_terms:
            registers_per_row = len(self.reductions) * unit // self.unit
            rows = min(_INTERLEAVED_ROWS, max(1, _ACCUMULATOR_REGISTERS // registers_per_row))
        widest = unit if rows > 1 else max(unit, loops.MOST_REGISTERS * self.unit)
        longest_vector = 1 << self.shape[self.axes[-1]].bit_length() - 1

        def accumulators(reduction: Reduction) -> _InRegisters | _InLanes:
            if not reduction.start:
                return _InRegisters(self.code, reduction)
            return _InLanes(self.code, reduction, reduction.partial_sums or min(unit, longest_vector))

        for outers in self._outer_indices(others, rows, None):
            self._reduce_rows(outers, accumulators, VectorAxis(len(self.axes) - 1, widest))

    def _outer_indices(
        self, others: list[int], rows: int, vector: VectorAxis | None
    ) -> Iterator[list[Index]]:
        """Loops over the results, `rows` at a time along the last of `others`. The last may come twice."""
        shape = [self.shape[axis] for axis in self.outer_axes]
        if rows == 1:
            yield from ([index] for index in loops.indices(self.code, shape, vector))
            return
        axis = self.outer_axes.index(others[-1])
        size = shape[axis]
        rows = min(rows, size)
        shape[axis] = math.ceil(size / rows)
        for index in loops.indices(self.code, shape, vector):
            places = [index[axis] * rows + row for row in range(rows)]
            if size % rows:
                places = [arithmetic.minimum(place, place.like(size - 1)) for place in places]
            yield [(*index[:axis], place, *index[axis + 1 :]) for place in places]

    def _reduce_rows(
        self, outers: list[Index], make_accumulators: Callable[[Reduction], Any], vector: VectorAxis | None
    ) -> None:
        code = self.code
        parts = [
            (output, outer, make_accumulators(output.reduction))
            for outer in outers
            for output in self.outputs
        ]
        for inner in loops.indices(code, [self.shape[axis] for axis in self.axes], vector):
            places = [merged_index(outer, inner, self.axes) for _, outer, _ in parts]
            # Every term is read before any result is written.
            terms = [
                output.reduction.terms.at(place) for (output, _, _), place in zip(parts, places, strict=True)
            ]
            for term, place, (output, _, accumulators) in zip(terms, places, parts, strict=True):
                value = accumulators.add(term, inner[-1] if inner else term)
                if output.reduction.stores_every_term:
                    output.buffer.store(flat_offset(code, self.shape, place), value, output.mask)
        for output, outer, accumulators in parts:
            if not output.reduction.stores_every_term:
                output.buffer.store(flat_offset(code, output.buffer.shape, outer), accumulators.result())
