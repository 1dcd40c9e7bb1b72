"""Small dense linear algebra in plain array operations, so that both back ends run it across runs."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbandits_kernels.solvers.numerics import in_batch, put, runs_are_lanes, take

# Up to this size the loops are unrolled, and the work on masked entries is then never emitted.
MOST_UNROLLED = 8
_MOST_UNROLLED_IN_SOLVES = 16
# A larger matrix is split in two, which saves work on masked entries but takes longer to compile.
LARGEST_BLOCK = 32
_MAX_SWEEPS = 30


def index_range(size: int) -> Any:
    """The indices up to `size`, as a constant that `lax.scan` takes."""
    return np.arange(size, dtype=np.int32)


def scan_indices(step: Callable[..., Any], start: Any, size: int, reverse: bool = False) -> Any:
    """`lax.scan` of `step` over the indices up to `size`, unrolled if they are few."""
    return jax.lax.scan(step, start, index_range(size), reverse=reverse, unroll=size <= MOST_UNROLLED)


def take_column(matrix: Array, index: Array) -> Array:
    return jax.lax.dynamic_index_in_dim(matrix, index, 1, keepdims=False, allow_negative_indices=False)


def put_column(matrix: Array, index: Array, column: Array) -> Array:
    return jax.lax.dynamic_update_index_in_dim(matrix, column, index, 1, allow_negative_indices=False)


def _leading_rows(size: int) -> int:
    """How many rows of a symmetric or triangular matrix to compute before the block below them.

    That spares a fused kernel a third of the work or more; smaller blocks compile slowly.
    XLA does better with one product.
    """
    return size if size <= MOST_UNROLLED or not runs_are_lanes.value else max(size // 2, 4)


def gram(rows: Array, weights: Array | None = None) -> Array:
    """Σ weight · xxᵀ over the rows x."""
    count = _leading_rows(rows.shape[1])
    top = (rows[:, :count] if weights is None else weights[:, None] * rows[:, :count]).T @ rows
    if count == rows.shape[1]:
        return top
    return jnp.block([[top], [top[:, count:].T, gram(rows[:, count:], weights)]])


def _substitute_rows(matrix: Array, inverse_diagonal: Array, right: Array, lower: bool) -> Array:
    """`solve_triangular`, one row of the solution at a time."""
    indices = index_range(len(matrix))

    def solve_row(known: Array, index: Array) -> tuple[Array, None]:
        row, scale, entry = take((matrix, inverse_diagonal, right), index)
        is_known = indices < index if lower else indices > index
        if right.ndim == 1:
            # Adding −0, unlike 0, changes nothing and compiles to nothing.
            known_terms = jnp.where(is_known, row * known, -0.0).sum()
        else:
            known_terms = jnp.where(is_known, row, 0) @ known
        return put(known, index, (entry - known_terms) * scale), None

    return scan_indices(solve_row, jnp.zeros_like(right), len(matrix), reverse=not lower)[0]


def _substitute_columns(
    columns: Array, inverse_diagonal: Array, vector: Array, lower: bool, unroll: bool
) -> Array:
    """`solve_triangular` for one vector, given the matrix's transpose, one column at a time."""

    def remove_column(rest: Array, index: Array) -> tuple[Array, Array]:
        column, scale, entry = take((columns, inverse_diagonal, rest), index)
        return rest - column * (entry * scale), entry * scale

    return jax.lax.scan(remove_column, vector, index_range(len(vector)), reverse=not lower, unroll=unroll)[1]


def solve_triangular(matrix: Array, inverse_diagonal: Array, right: Array, lower: bool) -> Array:
    """T⁻¹ right, for a matrix `right`. T has the entries of `matrix` below its diagonal, or those above."""
    size, count = right.shape
    if size <= _MOST_UNROLLED_IN_SOLVES:
        solve = partial(_substitute_columns, matrix.T, inverse_diagonal, lower=lower, unroll=True)

        def solve_column(known: Array, index: Array) -> tuple[Array, None]:
            return put_column(known, index, solve(take_column(right, index))), None

        return jax.lax.scan(solve_column, jnp.zeros_like(right), index_range(count))[0]
    if count == 1:
        return _substitute_rows(matrix, inverse_diagonal, right[:, 0], lower)[:, None]
    if size <= LARGEST_BLOCK:
        return _substitute_rows(matrix, inverse_diagonal, right, lower)
    order = 1 if lower else -1
    first, second = (slice(size // 2), slice(size // 2, size))[::order]
    known = solve_triangular(matrix[first, first], inverse_diagonal[first], right[first], lower)
    rest = right[second] - matrix[second, first] @ known
    others = solve_triangular(matrix[second, second], inverse_diagonal[second], rest, lower)
    return jnp.concatenate([known, others][::order])


class Cholesky(NamedTuple):
    """The factor of a matrix A = UᵀU. It holds NaN or infinity unless A is positive definite."""

    upper: Array
    inverse_diagonal: Array

    @classmethod
    def of(cls, matrix: Array) -> "Cholesky":
        indices = index_range(len(matrix))
        count = _leading_rows(len(matrix))

        def eliminate(rest: Array, index: Any) -> tuple[Array, tuple[Array, Array]]:
            row = take(rest, index)
            scale = jax.lax.rsqrt(take(row, index))
            row = jnp.where(indices >= index, row * scale, 0)
            return rest - jnp.outer(row[:count], row), (row, scale)

        unroll = len(matrix) <= MOST_UNROLLED
        top, scales = jax.lax.scan(eliminate, matrix[:count], indices[:count], unroll=unroll)[1]
        if count == len(matrix):
            return cls(top, scales)
        below = cls.of(matrix[count:, count:] - top[:, count:].T @ top[:, count:])
        upper = jnp.concatenate([top, jnp.pad(below.upper, ((0, 0), (count, 0)))])
        return cls(upper, jnp.concatenate([scales, below.inverse_diagonal]))

    def solve_lower(self, vector: Array) -> Array:
        """U⁻ᵀ vector, whose length is the vector's norm under A⁻¹."""
        return _substitute_columns(*self, vector, lower=True, unroll=len(vector) <= MOST_UNROLLED)

    def solve_upper(self, vector: Array) -> Array:
        """U⁻¹ vector. It turns a standard normal vector into one of covariance A⁻¹."""
        return _substitute_rows(*self, vector, lower=False)

    def solve(self, vector: Array) -> Array:
        """A⁻¹ vector."""
        return self.solve_upper(self.solve_lower(vector))

    def whiten(self, rows: Array) -> Array:
        """`solve_lower` of each of many rows."""
        root = self._inverse_upper()
        blocks: list[Array] = []
        stop = len(self.upper)
        while stop:
            start = stop - _leading_rows(stop)
            blocks.insert(0, rows[:, :stop] @ root[:stop, start:stop])
            stop = start
        return jnp.concatenate(blocks, 1)

    def _inverse_upper(self) -> Array:
        identity = jnp.eye(len(self.upper), dtype=self.upper.dtype)
        if len(identity) <= MOST_UNROLLED:
            return jax.vmap(self.solve_lower)(identity)
        return in_batch(self.solve_lower, identity)

    def inverse(self) -> Array:
        root = self._inverse_upper()
        return root @ root.T


def jacobi_eigh(matrix: Array, basis: Array | None = None) -> tuple[Array, Array]:
    """The eigenvalues of a symmetric matrix, unordered, and its eigenvectors as rows, by Jacobi's method.

    Each step rotates every row with a partner, and the rows then change partners as in a round-robin
    tournament. Orthonormal rows that are nearly eigenvectors, given as `basis`, save most of the sweeps.
    """
    size = len(matrix)
    if basis is None:
        basis = jnp.eye(size, dtype=matrix.dtype)
    else:
        # One Newton step towards orthogonality, so that rounding errors do not build up over calls.
        basis = 1.5 * basis - 0.5 * (basis @ basis.T) @ basis
        matrix = basis @ matrix @ basis.T
    if size == 1:
        return matrix[0], basis
    half = (size + 1) // 2
    padding = size % 2
    diagonal = np.eye(2 * half, dtype=bool)
    negligible = (4 * size * jnp.finfo(matrix.dtype).eps) ** 2 * (matrix**2).sum()

    def rotated(rows: Array, cosine: Array, sine: Array) -> Array:
        top, bottom = rows[:half], rows[half:]
        top, bottom = cosine * top - sine * bottom, sine * top + cosine * bottom
        reordered = [top[:1], bottom[:1], top[1:-1], bottom[1:], top[-1:]] if half > 1 else [top, bottom]
        return jnp.concatenate([rows for rows in reordered if rows.size])

    def rotate(pair: tuple[Array, Array], _: None) -> tuple[tuple[Array, Array], None]:
        matrix, basis = pair
        values = _diagonal(matrix)
        coupling = _diagonal(matrix[:half, half:])
        # Rounding errors must not choose a basis among equal eigenvalues.
        coupling = jnp.where(coupling**2 * size**2 > negligible, coupling, 0)
        gap = (values[half:] - values[:half]) / 2
        distance = abs(gap) + jnp.sqrt(gap**2 + coupling**2)
        tangent = jnp.where(gap < 0, -coupling, coupling) / jnp.where(distance > 0, distance, 1)
        cosine = jax.lax.rsqrt(1 + tangent**2)
        turn = cosine[:, None], (cosine * tangent)[:, None]
        return (rotated(rotated(matrix, *turn).T, *turn), rotated(basis, *turn)), None

    def unfinished(search: tuple[Array, tuple[Array, Array]]) -> Array:
        sweeps, (matrix, _) = search
        return (jnp.where(diagonal, 0, matrix**2).sum() > negligible) & (sweeps < _MAX_SWEEPS)

    def sweep(search: tuple[Array, tuple[Array, Array]]) -> tuple[Array, tuple[Array, Array]]:
        sweeps, pair = search
        return sweeps + 1, jax.lax.scan(rotate, pair, length=2 * half - 1)[0]

    start = jnp.pad(matrix, (0, padding)), jnp.pad(basis, ((0, padding), (0, 0)))
    _, (matrix, basis) = jax.lax.while_loop(unfinished, sweep, (jnp.int32(0), start))
    return _diagonal(matrix)[:size], basis[:size]


def _diagonal(matrix: Array) -> Array:
    return jnp.where(np.eye(len(matrix), dtype=bool), matrix, -0.0).sum(1)
