"""Linear algebra for the Numba loops: plain loops on small matrices, and BLAS on large ones.

These are inlined, and take the dimension `size`, so that a loop compiled for one dimension knows it.
"""

import math

import numpy as np

from benchmarks.baselines.compiling import inlined

_LEAST_BLAS_ENTRIES = 1000


@inlined
def dot(first: np.ndarray, second: np.ndarray, size: int) -> float:
    total = 0.0
    for i in range(size):
        total += first[i] * second[i]
    return total


@inlined
def multiply(matrix: np.ndarray, vector: np.ndarray, out: np.ndarray, size: int) -> None:
    """Writes matrix @ vector, for a matrix of `size` columns."""
    if len(matrix) * size >= _LEAST_BLAS_ENTRIES:
        np.dot(matrix, vector, out)
    else:
        for row in range(len(matrix)):
            total = 0.0
            for i in range(size):
                total += matrix[row, i] * vector[i]
            out[row] = total


@inlined
def add_outer(matrix: np.ndarray, factor: float, left: np.ndarray, right: np.ndarray, size: int) -> None:
    for i in range(size):
        scaled = factor * left[i]
        for j in range(size):
            matrix[i, j] += scaled * right[j]


@inlined
def factorise(lower: np.ndarray, size: int) -> bool:
    """Turns the lower triangle into its Cholesky factor, diagonal inverted. False if there is none."""
    is_definite = True
    for j in range(size):
        pivot = lower[j, j]
        for k in range(j):
            pivot -= lower[j, k] * lower[j, k]
        if pivot <= 0:
            is_definite = False
            break
        inverse = 1 / math.sqrt(pivot)
        lower[j, j] = inverse
        for i in range(j + 1, size):
            entry = lower[i, j]
            for k in range(j):
                entry -= lower[i, k] * lower[j, k]
            lower[i, j] = entry * inverse
    return is_definite


@inlined
def solve_lower(lower: np.ndarray, vector: np.ndarray, size: int) -> None:
    """In place, with a factor from `factorise`."""
    for i in range(size):
        entry = vector[i]
        for j in range(i):
            entry -= lower[i, j] * vector[j]
        vector[i] = entry * lower[i, i]


@inlined
def solve_upper(lower: np.ndarray, vector: np.ndarray, size: int) -> None:
    """In place, with the transpose of a factor from `factorise`."""
    for i in range(size - 1, -1, -1):
        entry = vector[i] * lower[i, i]
        vector[i] = entry
        for j in range(i):
            vector[j] -= lower[i, j] * entry
