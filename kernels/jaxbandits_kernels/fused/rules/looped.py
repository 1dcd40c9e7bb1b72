"""Rules that map or move the elements of large arrays. Most give lazy arrays, and emit no code yet."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from jax.lax import GatherScatterMode

from jaxbandits_kernels.fused import analysis, arithmetic
from jaxbandits_kernels.fused.arrays import (
    Buffer,
    Indexable,
    LazyArray,
    Operand,
    Storage,
    as_indexable,
    elements,
    is_varying,
    pack,
    storages_of,
    transposed,
)
from jaxbandits_kernels.fused.interpreter import Interpreter, lazy_rule, looped_rule
from jaxbandits_kernels.fused.ir import INT32, UINT32, Code, Value, select
from jaxbandits_kernels.fused.loops import Index, element_indices, flat_offset
from jaxbandits_kernels.fused.program import Step
from jaxbandits_kernels.fused.rules import elementwise, keys
from jaxbandits_kernels.fused.windows import Window

analysis.ELEMENTWISE.update(elementwise.PRIMITIVES)


def lazy_output(
    code: Code,
    step: Step,
    sources: Sequence[Indexable],
    reads: Callable[[Index], Sequence[tuple[Indexable, Index]]],
    combine: Callable[[Index, list[Value]], Value] = lambda _, values: values[0],
) -> LazyArray:
    """The step's output as a lazy array that may read `sources` at any index."""
    output = step.outputs[0]
    storages = frozenset().union(*map(storages_of, sources))
    varying = any(map(is_varying, sources))
    return LazyArray(code, output.shape, output.dtype, varying, reads, combine, storages, storages)


def _broadcast_index(source: Indexable, index: Index) -> Index:
    places = zip(source.shape, index[len(index) - len(source.shape) :], strict=True)
    return tuple(place.like(0) if size == 1 else place for size, place in places)


@lazy_rule(*elementwise.PRIMITIVES)
def _elementwise(interpreter: Interpreter, step: Step, *operands: Operand) -> LazyArray:
    sources = list(map(as_indexable, operands))

    def combine(_: Index, values: list[Value]) -> Value:
        return interpreter.apply(step, [pack([value], ()) for value in values]).item()

    def reads(index: Index) -> list[tuple[Indexable, Index]]:
        return [(source, _broadcast_index(source, index)) for source in sources]

    read_elsewhere: set[Storage] = set()
    for source in sources:
        if source.shape != step.outputs[0].shape:
            read_elsewhere |= storages_of(source)
        elif isinstance(source, LazyArray):
            read_elsewhere |= source.read_elsewhere
    result = lazy_output(interpreter.code, step, sources, reads, combine)
    return replace(result, read_elsewhere=frozenset(read_elsewhere))


def _source_index(step: Step, index: Index) -> Index:
    """The index in a rearranging step's input of its output's element `index`."""
    params = step.params
    shape = step.inputs[0].shape
    if step.primitive == "broadcast_in_dim":
        places = zip(shape, params["broadcast_dimensions"], strict=True)
        return tuple(index[axis].like(0) if size == 1 else index[axis] for size, axis in places)
    if step.primitive == "rev":
        return tuple(
            shape[axis] - 1 - at if axis in params["dimensions"] else at for axis, at in enumerate(index)
        )
    if step.primitive == "slice":
        strides = params["strides"] or (1,) * len(shape)
        return tuple(
            at * stride + start
            for at, stride, start in zip(index, strides, params["start_indices"], strict=True)
        )
    long_axes = (at for at, size in zip(index, step.outputs[0].shape, strict=True) if size > 1)
    return tuple(next(long_axes) if size > 1 else index[0].like(0) for size in shape)


@lazy_rule(*analysis.REARRANGING)
def _rearrange(interpreter: Interpreter, step: Step, operand: Operand) -> Operand:
    if not isinstance(operand, LazyArray) and analysis.is_view(step):
        return interpreter.apply(step, [operand])
    source = as_indexable(operand)
    if step.primitive == "transpose":
        return transposed(interpreter.code, source, step.params["permutation"])
    return lazy_output(interpreter.code, step, [source], lambda index: [(source, _source_index(step, index))])


@looped_rule("slice")
def _small_slice(interpreter: Interpreter, step: Step, operand: Operand) -> np.ndarray | None:
    return elements(_rearrange(interpreter, step, operand)) if isinstance(operand, LazyArray) else None


@looped_rule("alias")
def _alias(_: Interpreter, step: Step, operand: Operand) -> Operand:
    return operand


@lazy_rule("iota")
def _iota(interpreter: Interpreter, step: Step) -> LazyArray:
    def count(index: Index, _: list[Value]) -> Value:
        return arithmetic.convert(index[step.params["dimension"]], step.outputs[0].dtype)

    return lazy_output(interpreter.code, step, [], lambda _: (), count)


@lazy_rule("random_bits")
def _bits(interpreter: Interpreter, step: Step, key: Operand) -> LazyArray:
    code = interpreter.code
    output = step.outputs[0]
    source = as_indexable(key)

    def draw(index: Index, values: list[Value]) -> Value:
        return keys.bits(values[0], flat_offset(code, output.shape, index).bitcast(UINT32), output.dtype)

    return lazy_output(code, step, [source], lambda _: [(source, ())], draw)


@lazy_rule("concatenate")
def _columns(interpreter: Interpreter, step: Step, *operands: Operand) -> LazyArray:
    sources = list(map(as_indexable, operands))

    def reads(index: Index) -> list[tuple[Indexable, Index]]:
        return [(source, (*index[:-1], index[-1].like(0))) for source in sources]

    def choose(index: Index, values: list[Value]) -> Value:
        chosen = values[0]
        for column, value in enumerate(values[1:], 1):
            chosen = select(index[-1].equals(column), value, chosen)
        return chosen

    return lazy_output(interpreter.code, step, sources, reads, choose)


@looped_rule("concatenate", "stack")
def _join(interpreter: Interpreter, step: Step, *operands: Operand) -> Buffer:
    code = interpreter.code
    output = step.outputs[0]
    sources = list(map(as_indexable, operands))
    is_stack = step.primitive == "stack"
    axis = step.params["axis" if is_stack else "dimension"]
    result = Buffer.allocate(code, output.shape, output.dtype, any(map(is_varying, sources)))
    start = 0
    for source in sources:
        for index in element_indices(code, source.shape, source.dtype, source.at):
            target = list(index)
            if is_stack:
                target.insert(axis, code.constant(0, INT32))
            target[axis] += start
            result.store(flat_offset(code, output.shape, tuple(target)), source.at(index))
        start += 1 if is_stack else source.shape[axis]
    return result


@looped_rule("pad")
def _pad(interpreter: Interpreter, step: Step, operand: Operand, filler: Operand) -> Buffer | None:
    code = interpreter.code
    output = step.outputs[0]
    margins = step.params["padding_config"]
    if min(map(min, margins)) < 0:
        return None
    source = as_indexable(operand)
    result = Buffer.allocate(code, output.shape, output.dtype, source.varying or is_varying(filler))
    result.assign(np.broadcast_to(elements(filler), output.shape))
    for index in element_indices(code, source.shape, source.dtype, source.at):
        place = tuple(at * (gap + 1) + low for at, (low, _, gap) in zip(index, margins, strict=True))
        result.store(flat_offset(code, output.shape, place), source.at(index))
    return result


def _index_vectors(code: Code, indices: Operand) -> Indexable:
    """Constant indices that grow evenly are computed from a loop's counter, and then need no clamp."""
    is_table = isinstance(indices, np.ndarray) and indices.ndim == 2 and len(indices) > 1
    if not is_table or any(
        value.limits is None or value.constant is None for value in elements(indices).flat
    ):
        return as_indexable(indices)
    numbers = np.array([[int(value.constant) for value in row] for row in elements(indices)])
    steps = np.diff(numbers, axis=0)
    if (steps != steps[0]).any() or abs(numbers).max() >= 2**30:
        return as_indexable(indices)

    def count(index: Index, _: list[Value]) -> Value:
        row, column = index
        return row * int(steps[0, column.constant]) + int(numbers[0, column.constant])

    return LazyArray(code, indices.shape, INT32, False, lambda _: (), count)


@lazy_rule("gather")
def _gather(interpreter: Interpreter, step: Step, operand: Operand, indices: Operand) -> LazyArray:
    code = interpreter.code
    layout = step.params["dimension_numbers"]
    sizes = step.params["slice_sizes"]
    table = as_indexable(operand)
    starts = _index_vectors(code, indices)
    collapsed = {*layout.collapsed_slice_dims, *layout.operand_batching_dims}

    def batch_of(index: Index) -> Index:
        return tuple(at for axis, at in enumerate(index) if axis not in layout.offset_dims)

    def reads(index: Index) -> list[tuple[Indexable, Index]]:
        return [
            (starts, (*batch_of(index), code.constant(entry, INT32))) for entry in range(starts.shape[-1])
        ]

    def load(index: Index, values: list[Value]) -> Value:
        paired = (batch_of(index)[axis] for axis in layout.start_indices_batching_dims)
        axes = (*layout.start_index_map, *layout.operand_batching_dims)
        window = Window(code, table.shape, sizes, dict(zip(axes, (*values, *paired), strict=True)))
        offsets = (index[axis] for axis in layout.offset_dims)
        inner = tuple(
            code.constant(0, INT32) if axis in collapsed else next(offsets) for axis in range(len(sizes))
        )
        value = table.at(tuple(window.starts.get(axis, 0) + at for axis, at in enumerate(inner)))
        fills = step.params["mode"] == GatherScatterMode.FILL_OR_DROP
        return select(window.fits, value, step.params["fill_value"]) if fills else value

    return lazy_output(code, step, [table, starts], reads, load)


@looped_rule("gather")
def _small_gather(
    interpreter: Interpreter, step: Step, operand: Operand, indices: Operand
) -> np.ndarray | None:
    return elements(_gather(interpreter, step, operand, indices)) if isinstance(operand, LazyArray) else None
