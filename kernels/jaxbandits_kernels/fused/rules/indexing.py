"""Reading and writing at indices known only at run time.

Every such primitive moves *windows*: blocks of fixed shape at a computed start. A window with few
possible starts is chosen by a chain of selects; otherwise the array goes through memory. A whole row of
a run's own table is copied once for each start that some lane has, which beats gathers and scatters.
"""

import itertools
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from jax.lax import GatherScatterMode

from jaxbandits_kernels.fused import analysis, arithmetic
from jaxbandits_kernels.fused.arrays import (
    REGISTER_LIMIT,
    Buffer,
    EagerArray,
    copy_to_memory,
    elements,
    in_memory,
    pack,
    storages_of,
)
from jaxbandits_kernels.fused.interpreter import Interpreter, rule
from jaxbandits_kernels.fused.ir import (
    BOOL,
    INT32,
    MAX_INSTRUCTIONS,
    Code,
    NotFusable,
    Value,
    Variable,
    select,
    too_large,
)
from jaxbandits_kernels.fused.program import Step

Combine = Callable[[Value, Value], Value]

# A gather costs about as much as this many plain loads.
_MOST_ROWS_COPIED = 32


def _overwrite(old: Value, new: Value) -> Value:
    return new


_SCATTERS: dict[str, Combine] = {
    "scatter": _overwrite,
    "scatter-add": operator.add,
    "scatter-sub": operator.sub,
    "scatter-mul": operator.mul,
    "scatter-max": arithmetic.maximum,
    "scatter-min": arithmetic.minimum,
}


class Window:
    """A block of `sizes` in an array of `shape`, at `starts` (by axis) clamped to fit."""

    def __init__(
        self, code: Code, shape: Sequence[int], sizes: Sequence[int], starts: dict[int, Value]
    ) -> None:
        if math.prod(shape) * code.width >= 2**31:
            raise NotFusable("an indexed array is too large for 32-bit offsets")
        self.sizes = tuple(sizes)
        self.strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
        self.offset = code.constant(0, INT32)
        # Whether no start had to be clamped.
        self.fits = code.constant(True, BOOL)
        self._offsets_by_axis: list[Sequence[int]] = []
        for axis, start in starts.items():
            last = min(shape[axis] - sizes[axis], np.iinfo(start.dtype).max)
            clamped = arithmetic.clamp(start, 0, last) if last else start.like(0)
            self.fits &= clamped.equals(start)
            self.offset += arithmetic.convert(clamped, INT32) * self.strides[axis]
            stride = self.strides[axis]
            if clamped.constant is None:
                self._offsets_by_axis.append(range(0, last * stride + 1, stride or 1))
            else:
                self._offsets_by_axis.append([int(clamped.constant) * stride])
        self._start_count = math.prod(map(len, self._offsets_by_axis))
        self.has_few_starts = self._start_count <= REGISTER_LIMIT
        spans = sum((size - 1) * stride for size, stride in zip(sizes, self.strides, strict=True))
        self.is_contiguous = spans + 1 == math.prod(sizes)

    def possible_offsets(self) -> list[int]:
        """Every value that `offset` can take."""
        return [sum(parts) for parts in itertools.product(*self._offsets_by_axis)]

    def inner_offsets(self) -> list[int]:
        """The offsets of the window's elements from its start."""
        if math.prod(self.sizes) > MAX_INSTRUCTIONS:
            raise too_large()
        return [sum(map(operator.mul, index, self.strides)) for index in np.ndindex(self.sizes)]

    def is_row_of(self, table: EagerArray) -> bool:
        """Whether the window is a row of `table` that is better copied whole than gathered."""
        code = self.offset.code
        size = math.prod(self.sizes)
        # A short row gains only under a mask, where few lanes may be running.
        is_sparse = code.mask is not None and code.width > 1
        return (
            isinstance(table, Buffer)
            and table.varying
            and self.offset.varying
            and self.is_contiguous
            and self._start_count <= _MOST_ROWS_COPIED
            and (size > analysis.UNROLL_LIMIT or (is_sparse and size >= analysis.SHORTEST_ROW))
        )

    @contextmanager
    def each_row(self, table: Buffer) -> Iterator[tuple[Buffer, Value | None]]:
        """A loop over the rows that the running lanes ask for, each with the lanes that do."""
        code = self.offset.code
        if not self.offset.varying:
            yield table.view(self.offset, self.sizes), code.mask
            return
        pending = Variable(code, BOOL, True)
        pending.set(code.constant(True, BOOL) if code.mask is None else code.mask)
        head = code.loop_head()
        waiting = pending.get()
        with code.branch(waiting, then_jump_to=head):
            offsets = select(waiting, self.offset, 0)
            largest = code.call_text("i32", f"llvm.vector.reduce.smax.{code.suffix(INT32, True)}", offsets)
            offset = code.pure(INT32, False, largest, offsets)
            lanes = waiting & self.offset.equals(offset)
            pending.set(waiting & ~lanes)
            yield table.view(offset, self.sizes), lanes

    def read(self, source: EagerArray) -> EagerArray:
        if isinstance(source, Buffer) and self.is_row_of(source):
            # Lanes that are not running get the first row, rather than whatever the memory held.
            result = copy_to_memory(source.view(0, self.sizes))
            with self.each_row(source) as (row, lanes):
                result.assign(row, lanes)
            return result
        if isinstance(source, Buffer) and not self.offset.varying and self.is_contiguous:
            return source.view(self.offset, self.sizes)
        # Selecting among a few scalars beats the processor's gather; loading whole vectors does not.
        needs_gather = self.offset.varying and self.offset.code.width > 1
        if isinstance(source, Buffer) and (source.varying or not needs_gather or not self.has_few_starts):
            return pack((source.load(self.offset + inner) for inner in self.inner_offsets()), self.sizes)
        element = source.load if isinstance(source, Buffer) else source.flat.__getitem__
        first, *others = self.possible_offsets()

        def choose(inner: int) -> Value:
            chosen = element(first + inner)
            for offset in others:
                chosen = select(self.offset.equals(offset), element(offset + inner), chosen)
            return chosen

        return pack(map(choose, self.inner_offsets()), self.sizes)

    def write(self, target: EagerArray, updates: np.ndarray, combine: Combine, only_if_fits: bool) -> None:
        pairs = zip(self.inner_offsets(), updates.flat, strict=True)
        if isinstance(target, Buffer):
            mask = self.offset.code.mask
            if only_if_fits:
                mask = self.fits if mask is None else mask & self.fits
            for inner, update in pairs:
                target.store(self.offset + inner, combine(target.load(self.offset + inner), update), mask)
            return
        for inner, update in pairs:
            for offset in self.possible_offsets():
                is_here = self.offset.equals(offset)
                if only_if_fits:
                    is_here &= self.fits
                old = target.flat[offset + inner]
                target.flat[offset + inner] = select(is_here, combine(old, update), old)


def _readable(source: EagerArray, windows: Sequence[Window]) -> EagerArray:
    return source if all(window.has_few_starts for window in windows) else in_memory(source)


def _writable(target: EagerArray, windows: Sequence[Window]) -> EagerArray:
    """`target` itself if nothing else reads it, otherwise a copy."""
    if isinstance(target, Buffer) and target.size > REGISTER_LIMIT:
        return target if target.is_free else copy_to_memory(target)
    if all(window.has_few_starts for window in windows):
        return elements(target).copy()
    return copy_to_memory(target)


def _scalars(indices: Sequence[EagerArray]) -> dict[int, Value]:
    return {axis: elements(index).item() for axis, index in enumerate(indices)}


@rule("slice", takes_buffers=True)
def _slice(interpreter: Interpreter, step: Step, operand: EagerArray) -> EagerArray:
    starts = step.params["start_indices"]
    limits = step.params["limit_indices"]
    strides = step.params["strides"] or (1,) * len(starts)
    if not isinstance(operand, Buffer) or max(strides, default=1) > 1:
        index: Any = (*map(slice, starts, limits, strides), ...)
        return elements(operand)[index]
    fixed = {axis: interpreter.code.constant(start, INT32) for axis, start in enumerate(starts)}
    return Window(interpreter.code, operand.shape, step.outputs[0].shape, fixed).read(operand)


@rule("dynamic_slice", takes_buffers=True)
def _dynamic_slice(
    interpreter: Interpreter, step: Step, operand: EagerArray, *starts: EagerArray
) -> EagerArray:
    window = Window(interpreter.code, operand.shape, step.outputs[0].shape, _scalars(starts))
    return window.read(_readable(operand, [window]))


@rule("dynamic_update_slice", takes_buffers=True)
def _dynamic_update(
    interpreter: Interpreter, step: Step, operand: EagerArray, update: EagerArray, *starts: EagerArray
) -> EagerArray:
    window = Window(interpreter.code, operand.shape, update.shape, _scalars(starts))
    is_block = analysis.is_large(step.inputs[1]) and window.is_contiguous and not window.offset.varying
    if (
        isinstance(operand, Buffer)
        and operand.size > REGISTER_LIMIT
        and (is_block or window.is_row_of(operand))
    ):
        if operand.storage in storages_of(update):
            update = copy_to_memory(update)
        table = operand if operand.is_free else copy_to_memory(operand)
        with window.each_row(table) as (row, lanes):
            row.assign(update, lanes)
        return table
    values = elements(update)
    result = _writable(operand, [window])
    window.write(result, values, _overwrite, only_if_fits=False)
    return result


def _windows(
    code: Code,
    shape: Sequence[int],
    sizes: Sequence[int],
    indices: EagerArray,
    indexed_axes: Sequence[int],
    batch_axes: dict[int, int],
) -> list[Window]:
    """One window for each index vector. `batch_axes` pairs the operand's axes with those of `indices`."""
    vectors = elements(indices)
    windows = []
    for place in np.ndindex(indices.shape[:-1]):
        starts = dict(zip(indexed_axes, vectors[place], strict=True))
        starts |= {axis: code.constant(place[paired], INT32) for axis, paired in batch_axes.items()}
        windows.append(Window(code, shape, sizes, starts))
    return windows


@rule("gather", takes_buffers=True)
def _gather(interpreter: Interpreter, step: Step, operand: EagerArray, indices: EagerArray) -> np.ndarray:
    layout = step.params["dimension_numbers"]
    shape = step.outputs[0].shape
    batch_axes = dict(zip(layout.operand_batching_dims, layout.start_indices_batching_dims, strict=True))
    windows = _windows(
        interpreter.code,
        operand.shape,
        step.params["slice_sizes"],
        indices,
        layout.start_index_map,
        batch_axes,
    )
    source = _readable(operand, windows)
    values: list[Value] = []
    for window in windows:
        block = elements(window.read(source))
        if step.params["mode"] == GatherScatterMode.FILL_OR_DROP:
            values.extend(select(window.fits, value, step.params["fill_value"]) for value in block.flat)
        else:
            values.extend(block.flat)
    blocks = pack(values, (*indices.shape[:-1], *(shape[axis] for axis in layout.offset_dims)))
    return np.moveaxis(blocks, range(len(indices.shape) - 1, len(shape)), layout.offset_dims)


@rule(*_SCATTERS, takes_buffers=True)
def _scatter(
    interpreter: Interpreter, step: Step, operand: EagerArray, indices: EagerArray, updates: EagerArray
) -> EagerArray:
    if step.primitive == "scatter" and step.params["update_jaxpr"] is not None:
        raise NotFusable("a scatter with its own update function is not supported")
    layout = step.params["dimension_numbers"]
    batch_axes = dict(zip(layout.operand_batching_dims, layout.scatter_indices_batching_dims, strict=True))
    extents = (updates.shape[axis] for axis in layout.update_window_dims)
    collapsed = {*layout.inserted_window_dims, *batch_axes}
    sizes = [1 if axis in collapsed else next(extents) for axis in range(len(operand.shape))]
    windows = _windows(
        interpreter.code, operand.shape, sizes, indices, layout.scatter_dims_to_operand_dims, batch_axes
    )
    blocks = np.moveaxis(
        elements(updates), layout.update_window_dims, range(-len(layout.update_window_dims), 0)
    )
    result = _writable(operand, windows)
    for window, block in zip(windows, blocks.reshape(len(windows), math.prod(sizes)), strict=True):
        window.write(result, block, _SCATTERS[step.primitive], step.params["mode"] != GatherScatterMode.CLIP)
    return result
