"""The eigenvalues and eigenvectors after a change of rank one, by the secular equation.

It takes d² operations and a matrix product, where LAPACK would start from nothing.
"""

import math

import numpy as np

from benchmarks.baselines.compiling import compiled, inlined

Array = np.ndarray
# A squared coordinate or a gap this much smaller than its eigenvalue counts as none.
_NEGLIGIBLE = 1e-10
_LEAST_SIZE_FOR_BLAS = 9


@inlined
def _sort(values: Array, basis: Array) -> None:
    """By insertion, since they are nearly in order."""
    for start in range(1, len(values)):
        i = start
        while i and values[i] < values[i - 1]:
            values[i], values[i - 1] = values[i - 1], values[i]
            for j in range(len(values)):
                basis[i, j], basis[i - 1, j] = basis[i - 1, j], basis[i, j]
            i -= 1


@inlined
def _deflate(values: Array, basis: Array, coordinates: Array) -> None:
    """Turns the eigenvectors of equal values so that only the last has a coordinate."""
    for i in range(1, len(values)):
        if values[i] - values[i - 1] < _NEGLIGIBLE * values[i] and coordinates[i - 1]:
            length = math.hypot(coordinates[i - 1], coordinates[i])
            cosine = coordinates[i] / length
            sine = coordinates[i - 1] / length
            coordinates[i - 1] = 0
            coordinates[i] = length
            for j in range(len(values)):
                lower = basis[i - 1, j]
                basis[i - 1, j] = cosine * lower - sine * basis[i, j]
                basis[i, j] = sine * lower + cosine * basis[i, j]


@inlined
def _rise(poles: Array, squares: Array, count: int, i: int) -> float:
    """How far above pole i the function 1 + Σ squares/(poles − x) has its root.

    Each step fits one pole to the terms on each side, and solves the quadratic equation that this gives.
    """
    is_last = i == count - 1
    gap = 1e30 if is_last else poles[i + 1] - poles[i]
    rise = squares[:count].sum() if is_last else min(squares[i], gap / 2)
    for _ in range(50):
        value = 1.0
        slope_below = slope_above = 0.0
        for j in range(count):
            inverse = 1 / (poles[j] - poles[i] - rise)
            term = squares[j] * inverse
            value += term
            slope_below += term * inverse if j <= i else 0.0
            slope_above += term * inverse if j > i else 0.0
        below = slope_below * rise**2
        above = slope_above * (gap - rise) ** 2
        constant = value + slope_below * rise - slope_above * (gap - rise)
        middle = constant * gap + below + above
        root = math.sqrt(max(middle**2 - 4 * constant * below * gap, 0))
        last = rise
        rise = 2 * below * gap / (middle + root) if middle > 0 else (middle - root) / (2 * constant)
        if abs(rise - last) < 1e-4 * min(rise, gap - rise):
            break
    return rise


@compiled
def workspace(size: int) -> tuple[Array, Array, Array]:
    return np.empty((4, size)), np.empty((2, size, size)), np.empty(size, np.int64)


@compiled
def add_square(values: Array, basis: Array, vector: Array, factor: float, scratch: tuple) -> None:
    """Adds the outer square of factor · vector to the matrix that has `values` along the rows of `basis`."""
    size = len(values)
    vectors, matrices, places = scratch
    coordinates = vectors[0]
    poles = vectors[1]
    squares = vectors[2]
    entries = vectors[3]
    turn = matrices[0]
    old_rows = matrices[1]
    _sort(values, basis)
    for i in range(size):
        total = 0.0
        for j in range(size):
            total += basis[i, j] * vector[j]
        coordinates[i] = factor * total
    _deflate(values, basis, coordinates)

    count = 0
    for i in range(size):
        if coordinates[i] ** 2 > _NEGLIGIBLE * values[i]:
            places[count] = i
            poles[count] = values[i]
            coordinates[count] = coordinates[i]
            squares[count] = coordinates[i] ** 2
            count += 1
    turn[:] = 0
    for i in range(size):
        turn[i, i] = 1
        for j in range(size):
            old_rows[i, j] = basis[i, j]
    for i in range(count):
        rise = _rise(poles, squares, count, i)
        values[places[i]] = poles[i] + rise
        squared = 0.0
        for j in range(count):
            entries[j] = coordinates[j] / (poles[j] - poles[i] - rise)
            squared += entries[j] ** 2
        unit = 1 / math.sqrt(squared)
        for j in range(count):
            turn[places[i], places[j]] = unit * entries[j]

    if size >= _LEAST_SIZE_FOR_BLAS:
        np.dot(turn, old_rows, basis)
        return
    for i in range(size):
        for j in range(size):
            total = 0.0
            for k in range(size):
                total += turn[i, k] * old_rows[k, j]
            basis[i, j] = total
