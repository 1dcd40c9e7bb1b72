"""Factorisations of small matrices, unrolled. `expansions/linalg.py` has the loops for larger ones."""

import operator
from functools import reduce

import numpy as np

from jaxbandits_kernels.fused.arithmetic import absolute
from jaxbandits_kernels.fused.arrays import constants, map_elements, pack
from jaxbandits_kernels.fused.floats import square_root
from jaxbandits_kernels.fused.interpreter import Interpreter, rule
from jaxbandits_kernels.fused.ir import INT32, Value, select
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


def _swap_with_pivot(array: np.ndarray, index: int, pivot: Value) -> None:
    """Exchange two rows of a matrix in place. `pivot` is at least `index`."""
    for column in array.T:
        old = column[index]
        for row in range(index + 1, len(array)):
            column[index] = select(pivot.equals(row), column[row], column[index])
            column[row] = select(pivot.equals(row), old, column[row])


@rule("lu")
def _lu(interpreter: Interpreter, step: Step, matrix: np.ndarray) -> list[np.ndarray]:
    height, width = matrix.shape
    factors = matrix.copy()
    permutation = constants(interpreter.code, np.arange(height, dtype=INT32))
    pivots = []
    for index in range(min(height, width)):
        largest = absolute(factors[index, index])
        pivot = interpreter.code.constant(index, INT32)
        for row in range(index + 1, height):
            is_larger = absolute(factors[row, index]) > largest
            largest = select(is_larger, absolute(factors[row, index]), largest)
            pivot = select(is_larger, row, pivot)
        pivots.append(pivot)
        _swap_with_pivot(factors, index, pivot)
        _swap_with_pivot(permutation[:, None], index, pivot)
        # As in LAPACK, a singular matrix has finite factors.
        scale = 1 / select(largest.equals(0), 1, factors[index, index])
        for row in range(index + 1, height):
            factors[row, index] *= scale
            for column in range(index + 1, width):
                factors[row, column] -= factors[row, index] * factors[index, column]
    return [factors, pack(pivots, [len(pivots)]), permutation]
