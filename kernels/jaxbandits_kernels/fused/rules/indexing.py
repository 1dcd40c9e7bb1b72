"""Slices, gathers and scatters, all of which read or write windows."""

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from jax.lax import GatherScatterMode

from jaxbandits_kernels.fused import analysis, arithmetic
from jaxbandits_kernels.fused.arrays import (
    Buffer,
    EagerArray,
    Operand,
    as_indexable,
    copy_to_memory,
    elements,
    in_memory,
    pack,
    storages_of,
    stored_if_lazy,
)
from jaxbandits_kernels.fused.interpreter import Interpreter, looped_rule, rule
from jaxbandits_kernels.fused.ir import (
    BOOL,
    INT32,
    Code,
    NotFusable,
    Value,
    select,
)
from jaxbandits_kernels.fused.loops import Index, every_index, merged_index
from jaxbandits_kernels.fused.program import Step
from jaxbandits_kernels.fused.windows import Combine, Window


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


def _free_buffer(array: Operand) -> Buffer:
    return array if isinstance(array, Buffer) and array.is_free else copy_to_memory(array)


def _readable(source: EagerArray, windows: Sequence[Window]) -> EagerArray:
    return source if all(window.has_few_starts for window in windows) else in_memory(source)


def _writable(target: EagerArray, windows: Sequence[Window]) -> EagerArray:
    """`target` itself if nothing else reads it, otherwise a copy."""
    if isinstance(target, Buffer) and target.size > target.pointer.code.register_limit:
        return target if target.is_free else copy_to_memory(target)
    if all(window.has_few_starts for window in windows):
        return elements(target).copy()
    return copy_to_memory(target)


def _scalars(indices: Sequence[Operand]) -> dict[int, Value]:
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
@looped_rule("dynamic_update_slice")
def _dynamic_update(
    interpreter: Interpreter, step: Step, operand: Operand, update: Operand, *starts: Operand
) -> EagerArray:
    operand = stored_if_lazy(operand)
    window = Window(interpreter.code, operand.shape, update.shape, _scalars(starts))
    is_block = analysis.is_large(step.inputs[1]) and (
        not window.offset.varying or update.size > analysis.UNROLL_LIMIT
    )
    if is_block or window.is_row_of(operand):
        table = _free_buffer(operand)
        window.write_in_loop(table, as_indexable(update).at, _overwrite)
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


def _scatter_layout(step: Step) -> tuple[list[int], list[int], dict[int, int]]:
    """The sizes of a window, its axes that the updates have too, and `batch_axes` as in `_windows`."""
    if step.primitive == "scatter" and step.params["update_jaxpr"] is not None:
        raise NotFusable("a scatter with its own update function is not supported")
    layout = step.params["dimension_numbers"]
    operand, _, updates = step.inputs
    batch_axes = dict(zip(layout.operand_batching_dims, layout.scatter_indices_batching_dims, strict=True))
    collapsed = {*layout.inserted_window_dims, *batch_axes}
    kept = [axis for axis in range(len(operand.shape)) if axis not in collapsed]
    extents = {axis: updates.shape[own] for axis, own in zip(kept, layout.update_window_dims, strict=True)}
    return [extents.get(axis, 1) for axis in range(len(operand.shape))], kept, batch_axes


@rule(*_SCATTERS, takes_buffers=True)
def _scatter(
    interpreter: Interpreter, step: Step, operand: EagerArray, indices: EagerArray, updates: EagerArray
) -> EagerArray:
    layout = step.params["dimension_numbers"]
    sizes, _, batch_axes = _scatter_layout(step)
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


@looped_rule(*_SCATTERS)
def _scatter_in_loop(
    interpreter: Interpreter, step: Step, operand: Operand, indices: Operand, updates: Operand
) -> Buffer | None:
    if not analysis.is_large(step.inputs[2]):
        return None
    code = interpreter.code
    layout = step.params["dimension_numbers"]
    sizes, kept, batch_axes = _scatter_layout(step)
    table = _free_buffer(operand)
    has_several_windows = math.prod(indices.shape[:-1]) > 1
    # A later window must not see what an earlier one wrote.
    vectors, source = (
        copy_to_memory(array)
        if has_several_windows and table.storage in storages_of(array)
        else as_indexable(array)
        for array in (indices, updates)
    )
    with every_index(code, vectors.shape[:-1]) as place:
        axes = enumerate(layout.scatter_dims_to_operand_dims)
        starts = {axis: vectors.at((*place, code.constant(entry, INT32))) for entry, axis in axes}
        starts |= {axis: place[paired] for axis, paired in batch_axes.items()}
        window = Window(code, table.shape, sizes, starts)

        def update(index: Index) -> Value:
            return source.at(
                merged_index(place, tuple(index[axis] for axis in kept), layout.update_window_dims)
            )

        is_clipped = step.params["mode"] == GatherScatterMode.CLIP
        with code.branch(code.constant(True, BOOL) if is_clipped else window.fits):
            window.write_in_loop(table, update, _SCATTERS[step.primitive])
    return table
