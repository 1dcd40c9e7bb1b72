"""Linear algebra for the Numba loops: plain loops on small matrices, and BLAS or LAPACK on large ones.

These are inlined, and take the dimension `size`, so that a loop compiled for one dimension knows it.
"""

import math

import numpy as np

from benchmarks.baselines.compiling import compiled, inlined

_LEAST_BLAS_ENTRIES = 1000
_LARGEST_FOR_JACOBI = 8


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


@inlined
def _rotate_rows(matrix: np.ndarray, p: int, q: int, cosine: float, sine: float, size: int) -> None:
    for i in range(size):
        first = matrix[p, i]
        second = matrix[q, i]
        matrix[p, i] = cosine * first - sine * second
        matrix[q, i] = sine * first + cosine * second


@compiled
def _diagonalise_by_lapack(matrix: np.ndarray, basis: np.ndarray) -> None:
    values, vectors = np.linalg.eigh(matrix)
    basis[:] = vectors.T @ basis
    np.fill_diagonal(matrix, values)


@inlined
def diagonalise(matrix: np.ndarray, basis: np.ndarray, size: int) -> None:
    """Leaves the eigenvalues on the diagonal of `matrix`, and turns the rows of `basis` to match.

    The matrix is nearly diagonal already, so on a small one Jacobi's method is quicker than LAPACK.
    """
    is_done = size > _LARGEST_FOR_JACOBI
    if is_done:
        _diagonalise_by_lapack(matrix, basis)
    while not is_done:
        is_done = True
        for p in range(size):
            for q in range(p + 1, size):
                entry = matrix[p, q]
                if entry * entry < 1e-10 * matrix[p, p] * matrix[q, q]:
                    continue
                is_done = False
                gap = (matrix[q, q] - matrix[p, p]) / 2
                tangent = entry / (gap + math.copysign(math.sqrt(gap * gap + entry * entry), gap))
                cosine = 1 / math.sqrt(1 + tangent * tangent)
                first = matrix[p, p] - tangent * entry
                second = matrix[q, q] + tangent * entry
                _rotate_rows(matrix, p, q, cosine, cosine * tangent, size)
                _rotate_rows(basis, p, q, cosine, cosine * tangent, size)
                for i in range(size):
                    matrix[i, p] = matrix[p, i]
                    matrix[i, q] = matrix[q, i]
                matrix[p, p] = first
                matrix[q, q] = second
                matrix[p, q] = matrix[q, p] = 0.0
