"""Reductions, cumulative reductions and matrix products of large arrays."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from jaxbandits_kernels.fused import analysis, arithmetic, loops
from jaxbandits_kernels.fused.arrays import (
    Buffer,
    EagerArray,
    Indexable,
    LazyArray,
    Operand,
    as_indexable,
    copy_to_memory,
    elements,
    mask_for_loop,
    transposed,
)
from jaxbandits_kernels.fused.interpreter import Interpreter, lazy_rule, looped_rule
from jaxbandits_kernels.fused.ir import BOOL, INT32, Code, Value, select
from jaxbandits_kernels.fused.loops import Index, merged_index
from jaxbandits_kernels.fused.program import Step
from jaxbandits_kernels.fused.reduction_loops import Accumulators, LoopNest, Output, Reduction
from jaxbandits_kernels.fused.rules import elementwise, reductions
from jaxbandits_kernels.fused.rules.looped import lazy_output


def _extreme_value(code: Code, dtype: np.dtype, largest: bool) -> Value:
    """The largest or the smallest value of a type."""
    if dtype.kind in "iu":
        return code.constant(np.iinfo(dtype).max if largest else np.iinfo(dtype).min, dtype)
    if dtype.kind == "f":
        return code.constant(np.inf if largest else -np.inf, dtype)
    return code.constant(largest, dtype)


def _operation(code: Code, step: Step) -> tuple[Callable[[Value, Value], Value], Value]:
    """The operation that combines a step's terms, and its identity."""
    name = (
        "sum"
        if step.primitive == "dot_general"
        else step.primitive.removeprefix("cum").removeprefix("reduce_")
    )
    dtype = step.outputs[0].dtype
    if name == "max":
        return arithmetic.maximum, _extreme_value(code, dtype, largest=False)
    if name == "min":
        return arithmetic.minimum, _extreme_value(code, dtype, largest=True)
    combine, identity = reductions.OPERATIONS[f"reduce_{name}"]
    # Adding −0, unlike 0, changes no float.
    return combine, code.constant(-0.0 if name == "sum" else identity, dtype)


def _with_rows_in_memory(
    code: Code, matrix: Indexable, layout: list[int], axis: int
) -> tuple[Indexable, list[int]]:
    """An operand of a product and its layout, copied if its neighbours along the terms' `axis` lie apart."""
    if axis not in layout:
        return matrix, layout
    own_axis = layout.index(axis)
    lanes = loops.register_lanes(code, matrix.dtype)
    if loops.cost_per_element(code, matrix.shape, own_axis, lanes, lambda index: [matrix.at(index)]) < 1:
        return matrix, layout
    order = [*(other for other in range(len(layout)) if other != own_axis), own_axis]
    return copy_to_memory(transposed(code, matrix, order)), [layout[other] for other in order]


def _terms(code: Code, step: Step, operands: Sequence[Operand], shape: tuple[int, ...]) -> Indexable:
    """The array of `shape` that the step reduces: its operand, or the products of its two operands."""
    sources = list(map(as_indexable, operands))
    if step.primitive != "dot_general":
        return sources[0]
    output = step.outputs[0]
    summed, batch = step.params["dimension_numbers"]
    # The terms' axes are the batch axes, then each operand's free axes, then the summed axes.
    free_axes = itertools.count(len(batch[0]))
    layouts = []
    for source, own_summed, own_batch in zip(sources, summed, batch, strict=True):
        paired = dict(zip(own_batch, itertools.count()))
        paired |= dict(zip(own_summed, itertools.count(len(output.shape))))
        layouts.append(
            [paired[axis] if axis in paired else next(free_axes) for axis in range(len(source.shape))]
        )
    if code.plays_one_run and analysis.is_matrix_product(step):
        sources[1], layouts[1] = _with_rows_in_memory(code, sources[1], layouts[1], len(output.shape) - 1)

    def reads(index: Index) -> list[tuple[Indexable, Index]]:
        return [
            (source, tuple(index[axis] for axis in layout))
            for source, layout in zip(sources, layouts, strict=True)
        ]

    def multiply(_: Index, values: list[Value]) -> Value:
        return elementwise.product(values[0], values[1], output.dtype)

    return replace(lazy_output(code, step, sources, reads, multiply), shape=shape)


@lazy_rule(*analysis.REDUCTIONS, "dot_general")
def _short_reduction(interpreter: Interpreter, step: Step, *operands: Operand) -> LazyArray:
    """A reduction with so few terms for each result that they are unrolled."""
    code = interpreter.code
    loop = analysis.reduction_loop(step)
    assert loop is not None and loop.axes is not None
    axes = loop.axes
    terms = _terms(code, step, operands, loop.shape)
    inners = [
        tuple(code.constant(place, INT32) for place in inner)
        for inner in np.ndindex(*(loop.shape[axis] for axis in axes))
    ]
    return lazy_output(
        code,
        step,
        [terms],
        lambda outer: [(terms, merged_index(outer, inner, axes)) for inner in inners],
        lambda _, values: reductions.reduce_terms(code, step, values),
    )


def _place_of_extreme(code: Code, step: Step, terms: Indexable) -> Reduction:
    largest = step.primitive == "argmax"
    dtype = step.outputs[0].dtype

    def add(best: Accumulators, term: Value, place: Value) -> Accumulators:
        return reductions.first_best(best[0], best[1], term, arithmetic.convert(place, dtype), largest)

    def merge(one: Accumulators, other: Accumulators) -> Accumulators:
        earlier_of = partial(select, one[1] < other[1])
        return add(list(map(earlier_of, one, other)), *map(earlier_of, other, one))

    start = [_extreme_value(code, terms.dtype, not largest), code.constant(0, dtype)]
    return Reduction(terms, start, add, merge, stores_every_term=False)


def _float_extreme(code: Code, step: Step, terms: Indexable) -> Reduction:
    """A second accumulator keeps any NaN, so that the first waits for just one instruction."""
    largest = step.primitive == "reduce_max"

    def merge(old: Accumulators, new: Accumulators) -> Accumulators:
        is_better = new[0] > old[0] if largest else new[0] < old[0]
        return [select(is_better, new[0], old[0]), select(arithmetic.is_nan(new[1]), new[1], old[1])]

    def finish(accumulators: Accumulators) -> Value:
        best, nan = accumulators
        return reductions.finished_extreme(step, select(arithmetic.is_nan(nan), np.nan, best))

    start = [_extreme_value(code, terms.dtype, not largest)] * 2
    return Reduction(terms, start, lambda old, term, _: merge(old, [term, term]), merge, finish, None, False)


def _any_or_all(code: Code, step: Step, terms: Indexable) -> Reduction:
    """Its accumulator holds integers, since LLVM would pack a vector of booleans in every trip."""
    deciding = step.primitive == "reduce_or"

    def add(found: Accumulators, term: Value, _: Value) -> Accumulators:
        return [found[0] | select(term if deciding else ~term, found[0].like(-1), 0)]

    def finish(found: Accumulators) -> Value:
        return found[0].differs(0) if deciding else found[0].equals(0)

    start = [code.constant(0, INT32)]
    return Reduction(terms, start, add, lambda old, new: [old[0] | new[0]], finish, stores_every_term=False)


def _reduction(code: Code, step: Step, operands: Sequence[Operand], shape: tuple[int, ...]) -> Reduction:
    terms = _terms(code, step, operands, shape)
    name = step.primitive
    is_float = step.outputs[0].dtype.kind == "f"
    if name == "store":
        return Reduction(terms)
    if name in ("argmax", "argmin"):
        return _place_of_extreme(code, step, terms)
    if name in ("reduce_max", "reduce_min") and is_float:
        return _float_extreme(code, step, terms)
    if name in ("reduce_or", "reduce_and") and terms.dtype == BOOL:
        return _any_or_all(code, step, terms)
    combine, identity = _operation(code, step)
    is_cumulative = name in analysis.CUMULATIVE
    return Reduction(
        terms,
        start=[identity],
        add=lambda old, term, _: [combine(old[0], term)],
        merge=lambda old, new: [combine(old[0], new[0])],
        partial_sums=1 if is_cumulative else analysis.partial_sums(step) if is_float else None,
        stores_every_term=is_cumulative,
    )


def _can_overwrite(target: Buffer, source: Indexable) -> bool:
    """Whether each element of `source` reads `target` at that element's own index, if at all."""
    if isinstance(source, LazyArray):
        return target.storage not in source.read_elsewhere
    return source.storage is not target.storage or source.pointer is target.pointer


def _outputs(
    interpreter: Interpreter, members: Sequence[Step], all_reductions: Sequence[Reduction]
) -> list[Output]:
    """Where each member's result goes: over the carried array that it replaces, or into a new buffer."""
    code = interpreter.code
    outputs = []
    for member, reduction in zip(members, all_reductions, strict=True):
        target = interpreter.targets.get(member.params.get("position", -1))
        if target and target.is_free and all(_can_overwrite(target, other.terms) for other in all_reductions):
            outputs.append(Output(reduction, target, code.mask and mask_for_loop(code.mask, target.dtype)))
        else:
            node = member.outputs[0]
            buffer = Buffer.allocate(code, node.shape, node.dtype, reduction.terms.varying)
            outputs.append(Output(reduction, buffer, None))
    return outputs


@looped_rule("fused_loop")
def _fused_loop(interpreter: Interpreter, step: Step, *operands: Operand) -> list[EagerArray]:
    code = interpreter.code
    members = step.params["members"]
    member_loops = list(filter(None, map(analysis.fusable_loop, members)))
    shape = member_loops[0].shape
    axes = next((loop.axes for loop in member_loops if loop.axes is not None), ())
    remaining = iter(operands)
    all_reductions = [
        _reduction(code, member, list(itertools.islice(remaining, len(member.inputs))), shape)
        for member in members
    ]
    outputs = _outputs(interpreter, members, all_reductions)
    LoopNest(code, outputs, shape, axes).emit()
    return [elements(output.buffer) if output.buffer.size == 1 else output.buffer for output in outputs]
