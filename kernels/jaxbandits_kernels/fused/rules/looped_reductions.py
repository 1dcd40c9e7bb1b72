"""Reductions, cumulative reductions and matrix products of large arrays, and the loops that they share."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import reduce
from typing import NamedTuple

import numpy as np

from jaxbandits_kernels.fused import analysis, arithmetic
from jaxbandits_kernels.fused.arrays import (
    Buffer,
    EagerArray,
    Index,
    Indexable,
    LazyArray,
    Operand,
    as_indexable,
    elements,
    every_index,
    flat_offset,
)
from jaxbandits_kernels.fused.interpreter import Interpreter, lazy_rule, looped_rule
from jaxbandits_kernels.fused.ir import INT32, Code, Value, Variable
from jaxbandits_kernels.fused.program import Step
from jaxbandits_kernels.fused.rules import elementwise, reductions
from jaxbandits_kernels.fused.rules.looped import lazy_output

# Each addition waits for the one before it, so this many elements of a result are computed side by side.
_INTERLEAVED_RESULTS = 4
# A scalar result has no neighbours, so this many accumulators take its terms in turn.
_SCALAR_ACCUMULATORS = 3


@dataclass(frozen=True)
class _Reduction:
    """What one member of a fused loop does with its terms. With the defaults, it only stores them.

    The accumulators begin at `start`. `add(accumulators, term, index)` gives their next values, and
    `finish(accumulators)` the result.
    """

    terms: Indexable
    start: Sequence[Value] = ()
    add: Callable[[list[Value], Value, Index], Sequence[Value]] = lambda _, term, __: [term]
    # If so, the result is the last accumulator after each term, and `finish` is not used.
    stores_every_term: bool = True
    finish: Callable[[list[Value]], Value] = lambda accumulators: accumulators[-1]


class _Output(NamedTuple):
    reduction: _Reduction
    buffer: Buffer
    # The lanes in which the buffer may be written, or None for all.
    mask: Value | None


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
    return combine, code.constant(identity, dtype)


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

    def reads(index: Index) -> list[tuple[Indexable, Index]]:
        return [
            (source, tuple(index[axis] for axis in layout))
            for source, layout in zip(sources, layouts, strict=True)
        ]

    def multiply(_: Index, values: list[Value]) -> Value:
        return elementwise.product(values[0], values[1], output.dtype)

    return replace(lazy_output(code, step, sources, reads, multiply), shape=shape)


def _merged(outer: Index, inner: Index, axes: Sequence[int]) -> Index:
    """The index that is `inner` along `axes`, and `outer` along the rest."""
    reduced = dict(zip(axes, inner, strict=True))
    others = iter(outer)
    return tuple(
        reduced[axis] if axis in reduced else next(others) for axis in range(len(outer) + len(inner))
    )


@lazy_rule(*analysis.REDUCTIONS, "dot_general")
def _short_reduction(interpreter: Interpreter, step: Step, *operands: Operand) -> LazyArray:
    """A reduction with so few terms for each result that they are unrolled."""
    code = interpreter.code
    loop = analysis.reduction_loop(step)
    assert loop is not None and loop.axes is not None
    axes = loop.axes
    terms = _terms(code, step, operands, loop.shape)
    combine, _ = _operation(code, step)
    inners = [
        tuple(code.constant(place, INT32) for place in inner)
        for inner in np.ndindex(*(loop.shape[axis] for axis in axes))
    ]
    return lazy_output(
        code,
        step,
        [terms],
        lambda outer: [(terms, _merged(outer, inner, axes)) for inner in inners],
        lambda _, values: reduce(combine, values),
    )


def _reduction(code: Code, step: Step, operands: Sequence[Operand], shape: tuple[int, ...]) -> _Reduction:
    terms = _terms(code, step, operands, shape)
    name = step.primitive
    output = step.outputs[0]
    if name == "store":
        return _Reduction(terms)
    if name in ("argmax", "argmin"):

        def keep_better(best: list[Value], term: Value, index: Index) -> Sequence[Value]:
            place = arithmetic.convert(index[0], output.dtype)
            return reductions.first_best(best[0], best[1], term, place, name == "argmax")

        start = [_extreme_value(code, terms.dtype, name == "argmin"), code.constant(0, output.dtype)]
        return _Reduction(terms, start, keep_better, stores_every_term=False)
    combine, identity = _operation(code, step)
    is_float_scalar = output.dtype.kind == "f" and not output.shape
    return _Reduction(
        terms,
        start=[identity] * (_SCALAR_ACCUMULATORS if is_float_scalar else 1),
        add=lambda accumulators, term, _: [*accumulators[1:], combine(accumulators[0], term)],
        stores_every_term=name in analysis.CUMULATIVE,
        finish=lambda accumulators: reduce(combine, accumulators),
    )


def _can_overwrite(target: Buffer, source: Indexable) -> bool:
    """Whether each element of `source` reads `target` at that element's own index, if at all."""
    if isinstance(source, LazyArray):
        return target.storage not in source.read_elsewhere
    return source.storage is not target.storage or source.pointer is target.pointer


def _outputs(
    interpreter: Interpreter, members: Sequence[Step], all_reductions: Sequence[_Reduction]
) -> list[_Output]:
    """Where each member's result goes: over the carried array that it replaces, or into a new buffer."""
    code = interpreter.code
    outputs = []
    for member, reduction in zip(members, all_reductions, strict=True):
        target = interpreter.targets.get(member.params.get("position", -1))
        if target and target.is_free and all(_can_overwrite(target, other.terms) for other in all_reductions):
            outputs.append(_Output(reduction, target, code.mask))
        else:
            node = member.outputs[0]
            buffer = Buffer.allocate(code, node.shape, node.dtype, reduction.terms.varying)
            outputs.append(_Output(reduction, buffer, None))
    return outputs


def _accumulators(code: Code, reduction: _Reduction) -> list[Variable]:
    variables = [Variable(code, value.dtype, reduction.terms.varying) for value in reduction.start]
    for variable, value in zip(variables, reduction.start, strict=True):
        variable.set(value)
    return variables


@contextmanager
def _interleaved_indices(code: Code, shape: Sequence[int], count: int) -> Iterator[list[Index]]:
    """Loop over `shape`, `count` elements at a time. The last of a row may come more than once."""
    if not shape:
        yield [()]
        return
    count = min(count, shape[-1])
    with every_index(code, [*shape[:-1], math.ceil(shape[-1] / count)]) as (*before, group):
        places = [group * count + place for place in range(count)]
        if shape[-1] % count:
            places = [arithmetic.minimum(place, place.like(shape[-1] - 1)) for place in places]
        yield [(*before, place) for place in places]


def _emit_loop(code: Code, outputs: Sequence[_Output], shape: tuple[int, ...], axes: tuple[int, ...]) -> None:
    """An outer loop over the results, and an inner one along the reduced `axes`."""
    outer_shape = [side for axis, side in enumerate(shape) if axis not in axes]
    count = 1 if any(output.reduction.stores_every_term for output in outputs) else _INTERLEAVED_RESULTS
    with _interleaved_indices(code, outer_shape, count) as outers:
        parts = [
            (output, outer, _accumulators(code, output.reduction)) for outer in outers for output in outputs
        ]
        with every_index(code, [shape[axis] for axis in axes]) as inner:
            # Every term is read before any result is written.
            terms = [output.reduction.terms.at(_merged(outer, inner, axes)) for output, outer, _ in parts]
            for term, (output, outer, accumulators) in zip(terms, parts, strict=True):
                values = output.reduction.add([variable.get() for variable in accumulators], term, inner)
                for variable, value in zip(accumulators, values, strict=False):
                    variable.set(value)
                if output.reduction.stores_every_term:
                    offset = flat_offset(code, shape, _merged(outer, inner, axes))
                    output.buffer.store(offset, values[-1], output.mask)
        for output, outer, accumulators in parts:
            if not output.reduction.stores_every_term:
                result = output.reduction.finish([variable.get() for variable in accumulators])
                output.buffer.store(flat_offset(code, output.buffer.shape, outer), result)


@looped_rule("fused_loop")
def _fused_loop(interpreter: Interpreter, step: Step, *operands: Operand) -> list[EagerArray]:
    code = interpreter.code
    members = step.params["members"]
    loops = list(filter(None, map(analysis.fusable_loop, members)))
    shape = loops[0].shape
    axes = next((loop.axes for loop in loops if loop.axes is not None), ())
    remaining = iter(operands)
    all_reductions = [
        _reduction(code, member, list(itertools.islice(remaining, len(member.inputs))), shape)
        for member in members
    ]
    outputs = _outputs(interpreter, members, all_reductions)
    _emit_loop(code, outputs, shape, axes)
    return [elements(output.buffer) if output.buffer.size == 1 else output.buffer for output in outputs]
