"""Factorisations of small matrices, unrolled. `expansions/linalg.py` has the loops for larger ones."""

import operator
from functools import reduce

import numpy as np

from jaxbandits_kernels.fused.arithmetic import absolute
from jaxbandits_kernels.fused.arrays import constants, map_elements, pack
from jaxbandits_kernels.fused.floats import square_root
from jaxbandits_kernels.fused.interpreter import Interpreter, rule
from jaxbandits_kernels.fused.ir import INT32, Value, Variable, select
from jaxbandits_kernels.fused.program import Step


@rule("cholesky")
def _cholesky(_: Interpreter, step: Step, matrix: np.ndarray) -> np.ndarray:
    size = len(matrix)
    zero = matrix[0, 0].like(0)
    lower = np.full(matrix.shape, zero, object)
    is_positive = []
    for column in range(size):
        entries = []
        for row in range(column, size):
            products = map(operator.mul, lower[row, :column], lower[column, :column])
            entries.append(reduce(operator.sub, products, matrix[row, column]))
        is_positive.append(entries[0] > 0)
        lower[column, column] = square_root(entries[0])
        scale = 1 / lower[column, column]
        for row, entry in enumerate(entries[1:], column + 1):
            lower[row, column] = entry * scale
    is_definite = reduce(operator.and_, is_positive)
    return map_elements(lambda entry: select(is_definite, entry, np.nan), lower)


def _swap_with_pivot(rows: np.ndarray, pivot: Value) -> None:
    """Exchange the first row with row `pivot`, in place. Most matrices seldom need it, so it is a branch."""
    code = pivot.code
    slots = [
        [Variable(code, value.dtype, value.varying or pivot.varying) for value in column] for column in rows.T
    ]
    for column, variables in zip(rows.T, slots, strict=True):
        for value, variable in zip(column, variables, strict=True):
            variable.set(value)
    with code.branch(pivot.differs(0)):
        for column, variables in zip(rows.T, slots, strict=True):
            first = column[0]
            for row in range(1, len(rows)):
                first = select(pivot.equals(row), column[row], first)
                variables[row].set(select(pivot.equals(row), column[0], column[row]))
            variables[0].set(first)
    rows.T[:] = [[variable.get() for variable in variables] for variables in slots]


@rule("lu")
def _lu(interpreter: Interpreter, step: Step, matrix: np.ndarray) -> list[np.ndarray]:
    height, width = matrix.shape
    # The last column follows the rows, and so becomes the permutation.
    factors = np.column_stack([matrix, constants(interpreter.code, np.arange(height, dtype=INT32))])
    pivots = []
    for index in range(min(height, width)):
        largest = absolute(factors[index, index])
        pivot = interpreter.code.constant(index, INT32)
        for row in range(index + 1, height):
            is_larger = absolute(factors[row, index]) > largest
            largest = select(is_larger, absolute(factors[row, index]), largest)
            pivot = select(is_larger, row, pivot)
        pivots.append(pivot)
        _swap_with_pivot(factors[index:], pivot - index)
        # As in LAPACK, a singular matrix has finite factors.
        scale = 1 / select(largest.equals(0), 1, factors[index, index])
        for row in range(index + 1, height):
            factors[row, index] *= scale
            for column in range(index + 1, width):
                factors[row, column] -= factors[row, index] * factors[index, column]
    return [factors[:, :width], pack(pivots, [len(pivots)]), factors[:, width]]
