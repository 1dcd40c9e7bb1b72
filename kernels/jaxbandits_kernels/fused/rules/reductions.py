"""Reductions, cumulative reductions, matrix products and sorting, unrolled along their axes."""

import itertools
import math
import operator
from collections.abc import Callable, Sequence
from functools import partial, reduce

import numpy as np

from jaxbandits_kernels.fused import analysis, arithmetic, transcendental
from jaxbandits_kernels.fused.arithmetic import is_nan, total_order
from jaxbandits_kernels.fused.arrays import constants, map_elements, pack
from jaxbandits_kernels.fused.expansions.sorting import comparators
from jaxbandits_kernels.fused.interpreter import Interpreter, rule
from jaxbandits_kernels.fused.ir import BOOL, INT32, Code, Value, select
from jaxbandits_kernels.fused.program import Step
from jaxbandits_kernels.fused.reduction_loops import SHORTEST_VECTOR_ROW, by_halves
from jaxbandits_kernels.fused.rules.elementwise import product


def _add(x: Value, y: Value) -> Value:
    return x | y if x.dtype == BOOL else x + y


def _log_add_exp(x: Value, y: Value) -> Value:
    gap = select(x.equals(y), 0, arithmetic.absolute(x - y))
    return arithmetic.maximum(x, y) + transcendental.log1p(transcendental.exp(-gap))


# Each operation, with its value on an empty axis.
OPERATIONS: dict[str, tuple[Callable[[Value, Value], Value], int]] = {
    "reduce_sum": (_add, 0),
    "reduce_prod": (operator.mul, 1),
    "reduce_and": (operator.and_, -1),
    "reduce_or": (operator.or_, 0),
    "reduce_xor": (operator.xor, 0),
}
_CUMULATIVE: dict[str, Callable[[Value, Value], Value]] = {
    "cumsum": operator.add,
    "cumprod": operator.mul,
    "cummax": arithmetic.maximum,
    "cummin": arithmetic.minimum,
    "cumlogsumexp": _log_add_exp,
}


def _rows(array: np.ndarray, axes: Sequence[int]) -> np.ndarray:
    """A matrix whose rows run along `axes`, one for each index of the other axes."""
    kept = [axis for axis in range(array.ndim) if axis not in axes]
    sizes = [math.prod(array.shape[axis] for axis in group) for group in (kept, axes)]
    return array.transpose([*kept, *axes]).reshape(sizes)


def _from_rows(rows: Sequence[Sequence[Value]], shape: tuple[int, ...], axis: int) -> np.ndarray:
    moved = (*shape[:axis], *shape[axis + 1 :], shape[axis])
    return np.moveaxis(pack(itertools.chain.from_iterable(rows), moved), -1, axis)


def reduce_terms(code: Code, step: Step, terms: Sequence[Value]) -> Value:
    """One result of a reduction or a matrix product, in the order that a loop would keep."""
    if step.primitive in ("reduce_max", "reduce_min"):
        return finished_extreme(step, arithmetic.extreme(terms, largest=step.primitive == "reduce_max"))
    combine, identity = OPERATIONS["reduce_sum" if step.primitive == "dot_general" else step.primitive]
    if not len(terms):
        return code.constant(identity, step.outputs[0].dtype)
    count = analysis.partial_sums(step)
    if count == 1:
        return reduce(combine, terms)
    rows = pack(terms, (-1, analysis.row_length(step)))
    return by_halves(combine, [reduce(combine, rows[:, first::count].flat) for first in range(count)])


def finished_extreme(step: Step, best: Value) -> Value:
    """Whether 0 or −0 wins depends on the order, so a row that a vector may take never gives −0."""
    is_reordered = best.dtype.kind == "f" and analysis.row_length(step) >= SHORTEST_VECTOR_ROW
    return best + 0 if is_reordered else best


@rule(*analysis.REDUCTIONS)
def _reduce(interpreter: Interpreter, step: Step, operand: np.ndarray) -> np.ndarray:
    rows = _rows(operand, step.params["axes"])
    return pack((reduce_terms(interpreter.code, step, list(row)) for row in rows), step.outputs[0].shape)


def first_best(
    best: Value, place: Value, value: Value, index: Value | int, largest: bool
) -> tuple[Value, Value]:
    """The better value and its index. The first wins a tie, and the first NaN wins all, as in JAX."""
    wins = ~((value <= best if largest else value >= best) | is_nan(best))
    return select(wins, value, best), select(wins, index, place)


@rule("argmax", "argmin")
def _arg_extreme(interpreter: Interpreter, step: Step, operand: np.ndarray) -> np.ndarray:
    def place_of_best(row: np.ndarray) -> Value:
        best = row[0]
        place = interpreter.code.constant(0, step.outputs[0].dtype)
        for index, value in enumerate(row[1:], 1):
            best, place = first_best(best, place, value, index, step.primitive == "argmax")
        return place

    return pack(map(place_of_best, _rows(operand, step.params["axes"])), step.outputs[0].shape)


@rule(*_CUMULATIVE)
def _accumulate(_: Interpreter, step: Step, operand: np.ndarray) -> np.ndarray:
    axis = step.params["axis"]
    order = -1 if step.params["reverse"] else 1
    rows = [
        list(itertools.accumulate(row[::order], _CUMULATIVE[step.primitive]))[::order]
        for row in _rows(operand, [axis])
    ]
    return _from_rows(rows, operand.shape, axis)


@rule("dot_general")
def _dot(interpreter: Interpreter, step: Step, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    output = step.outputs[0]

    def batched_rows(array: np.ndarray, summed: Sequence[int], batch: Sequence[int]) -> np.ndarray:
        free = [axis for axis in range(array.ndim) if axis not in (*summed, *batch)]
        sizes = [math.prod(array.shape[axis] for axis in group) for group in (batch, free, summed)]
        return array.transpose([*batch, *free, *summed]).reshape(sizes)

    left, right = map(batched_rows, (left, right), *step.params["dimension_numbers"])
    terms = map_elements(partial(product, dtype=output.dtype), left[:, :, None], right[:, None])
    return pack((reduce_terms(interpreter.code, step, list(row)) for row in _rows(terms, [3])), output.shape)


def _sorted(keys: Sequence[np.ndarray], payloads: Sequence[np.ndarray], axis: int) -> list[np.ndarray]:
    """Sort `payloads` along `axis` by the integer `keys`, in lexicographic order, and stably."""
    shape = keys[0].shape
    results = []
    for rows in zip(*(_rows(array, [axis]) for array in (*keys, *payloads)), strict=True):
        places = constants(rows[0][0].code, np.arange(shape[axis], dtype=INT32))
        records = list(zip(*rows[: len(keys)], places, *rows[len(keys) :], strict=True))
        for low, high in comparators(len(records)):
            pairs = list(zip(records[low], records[high], strict=True))
            swap = pairs[len(keys)][1] < pairs[len(keys)][0]
            for first, second in reversed(pairs[: len(keys)]):
                swap = (second < first) | (second.equals(first) & swap)
            records[low] = tuple(select(swap, second, first) for first, second in pairs)
            records[high] = tuple(select(swap, first, second) for first, second in pairs)
        results.append(list(zip(*records, strict=True))[len(keys) + 1 :])
    return [_from_rows(rows, shape, axis) for rows in zip(*results, strict=True)]


@rule("sort")
def _sort(_: Interpreter, step: Step, *operands: np.ndarray) -> list[np.ndarray]:
    def sort_key(x: Value) -> Value:
        # JAX sorts the two zeros together, and every NaN last.
        return total_order(select(is_nan(x), np.nan, x + 0)) if x.dtype.kind == "f" else x

    if not operands[0].size:
        return list(operands)
    keys = [map_elements(sort_key, key) for key in operands[: step.params["num_keys"]]]
    return _sorted(keys, operands, step.params["dimension"])


@rule("top_k")
def _top_k(interpreter: Interpreter, step: Step, operand: np.ndarray) -> list[np.ndarray]:
    axis = step.params["axis"]
    places = constants(interpreter.code, np.indices(operand.shape, step.outputs[1].dtype)[axis])
    ordered = _sorted([map_elements(lambda x: ~total_order(x), operand)], [operand, places], axis)
    return [array.take(range(step.params["k"]), axis) for array in ordered]
