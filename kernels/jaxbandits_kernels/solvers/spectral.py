"""Eigenvalues and singular values in plain array operations.

Every loop's index is the same for all runs, so that runs in vector lanes read whole rows together.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxbandits_kernels.solvers.factorisations import Reflection, apply_reflections, binary_scale, qr
from jaxbandits_kernels.solvers.linalg import index_range, scan_indices
from jaxbandits_kernels.solvers.numerics import put, take

_MAX_SWEEPS = 60


class _Tridiagonal(NamedTuple):
    """The matrix basisᵀ T basis. Entry i of `couplings` joins rows i and i + 1 of T."""

    diagonal: Array
    couplings: Array
    basis: Array


def _tridiagonalise(matrix: Array) -> _Tridiagonal:
    size = len(matrix)
    basis = jnp.eye(size, dtype=matrix.dtype)

    def clear_row(rest: Array, index: Array) -> tuple[Array, tuple[Array, Array, Reflection]]:
        row = take(rest, index)
        reflection, coupling = Reflection.onto_axis(row, index + 1)
        normal, weight = reflection
        image = weight * (normal @ rest)
        image -= weight / 2 * (image @ normal) * normal
        entry = take(row, index)
        return rest - (jnp.outer(normal, image) + jnp.outer(image, normal)), (entry, coupling, reflection)

    rest, (diagonal, couplings, reflections) = scan_indices(clear_row, matrix, size - 2)
    return _Tridiagonal(
        jnp.concatenate([diagonal, rest[-2, -2:-1], rest[-1, -1:]]),
        jnp.concatenate([couplings, rest[-2, -1:], jnp.zeros(1, matrix.dtype)]),
        apply_reflections(reflections, basis),
    )


def _rotate_rows(matrix: Array, first: Array, second: Array, cosine: Array, sine: Array) -> Array:
    upper = take(matrix, first)
    lower = take(matrix, second)
    rotated = jnp.stack([cosine * upper - sine * lower, sine * upper + cosine * lower])
    return put(put(matrix, first, rotated[0]), second, rotated[1])


def _tangent(gap: Array, coupling: Array) -> Array:
    """The tangent of the least rotation that makes [[0, coupling], [coupling, 2 gap]] diagonal."""
    return coupling / (gap + jnp.copysign(jnp.sqrt(gap**2 + coupling**2), gap))


def _ql_sweep(form: _Tridiagonal, top: Array, negligible: Array) -> _Tridiagonal:
    """One step of the QL algorithm on the rows from `top` on, with Wilkinson's shift."""
    last = len(form.diagonal) - 1
    entry, coupling = take((form.diagonal, form.couplings), top)
    shift = entry - coupling * _tangent((take(form.diagonal, top + 1) - entry) / 2, coupling)

    def rotate(count: Array, carry: Any) -> Any:
        form, pivot, old_cosine, old_sine = carry
        row = last - 1 - count
        entry = take(form.diagonal, row) - shift
        coupling = take(form.couplings, row)
        # Where the matrix splits, the rotation is the identity, and the sweep starts afresh above it.
        splits = abs(coupling) <= negligible
        length = jnp.where(splits, pivot, jnp.sqrt(pivot**2 + coupling**2))
        cosine = jnp.where(splits, 1, pivot / length)
        sine = jnp.where(splits, 0, coupling / length)
        turned = old_cosine * coupling
        form = _Tridiagonal(
            put(form.diagonal, row + 1, old_cosine * pivot + sine * (cosine * turned + sine * entry) + shift),
            put(form.couplings, row + 1, old_sine * length),
            _rotate_rows(form.basis, row, row + 1, cosine, sine),
        )
        return form, cosine * entry - sine * turned, cosine, sine

    start = form, form.diagonal[last] - shift, jnp.ones_like(shift), jnp.zeros_like(shift)
    form, pivot, cosine, sine = jax.lax.fori_loop(jnp.int32(0), last - top, rotate, start)
    return form._replace(
        diagonal=put(form.diagonal, top, cosine * pivot + shift),
        couplings=put(form.couplings, top, sine * pivot),
    )


def eigh(matrix: Array) -> tuple[Array, Array]:
    """The eigenvalues of a symmetric matrix, unordered, and its eigenvectors as rows.

    Householder's reflections make the matrix tridiagonal, and the QL algorithm makes that diagonal.
    The eigenvalues are NaN if that fails.
    """
    if len(matrix) == 1:
        return matrix[0], jnp.ones_like(matrix)
    scale = binary_scale(matrix)
    form = _tridiagonalise(matrix * (1 / scale))
    negligible = jnp.finfo(matrix.dtype).eps / 2 * (abs(form.diagonal) + abs(form.couplings)).max()

    def isolate(form: _Tridiagonal, top: Array) -> tuple[_Tridiagonal, None]:
        def is_coupled(search: tuple[Array, _Tridiagonal]) -> Array:
            sweeps, form = search
            return (abs(take(form.couplings, top)) > negligible) & (sweeps < _MAX_SWEEPS)

        def sweep(search: tuple[Array, _Tridiagonal]) -> tuple[Array, _Tridiagonal]:
            sweeps, form = search
            return sweeps + 1, _ql_sweep(form, top, negligible)

        return jax.lax.while_loop(is_coupled, sweep, (jnp.int32(0), form))[1], None

    form, _ = jax.lax.scan(isolate, form, index_range(len(matrix) - 1))
    is_diagonal = (abs(form.couplings) <= negligible).all() & jnp.isfinite(negligible)
    return jnp.where(is_diagonal, form.diagonal * scale, jnp.nan), form.basis


def _orthogonalise(rows: Array) -> tuple[Array, Array]:
    """(G rows, G), for an orthogonal G that makes the rows orthogonal, by one-sided Jacobi rotations."""
    count, length = rows.shape
    eps = jnp.finfo(rows.dtype).eps
    # Rows this short are rounding errors, which need not ever become orthogonal.
    negligible = (eps / 4) ** 2 * (rows**2).sum(1).max()

    def rotate(first: Array, second: Array, carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        rows, basis, has_turned = carry
        upper = take(rows, first)
        lower = take(rows, second)
        upper_square = upper @ upper
        lower_square = lower @ lower
        coupling = upper @ lower
        turns = abs(coupling) > length**0.5 * eps * jnp.sqrt(upper_square * lower_square)
        turns &= jnp.minimum(upper_square, lower_square) > negligible
        tangent = jnp.where(turns, _tangent((lower_square - upper_square) / 2, coupling), 0)
        cosine = jax.lax.rsqrt(1 + tangent**2)
        rotation = first, second, cosine, cosine * tangent
        return _rotate_rows(rows, *rotation), _rotate_rows(basis, *rotation), has_turned | turns

    def with_later_rows(carry: Any, first: Array) -> tuple[Any, None]:
        return jax.lax.fori_loop(first + 1, jnp.int32(count), partial(rotate, first), carry), None

    def sweep(search: Any) -> Any:
        sweeps, (rows, basis, _) = search
        return sweeps + 1, jax.lax.scan(with_later_rows, (rows, basis, False), index_range(count - 1))[0]

    def is_turning(search: Any) -> Array:
        sweeps, (_, _, has_turned) = search
        return has_turned & (sweeps < _MAX_SWEEPS)

    start = rows, jnp.eye(count, dtype=rows.dtype), True
    _, (rows, basis, has_turned) = jax.lax.while_loop(is_turning, sweep, (jnp.int32(0), start))
    return jnp.where(has_turned, jnp.nan, rows), basis


def svd(matrix: Array, full_matrices: bool) -> tuple[Array, Array, Array]:
    """U, the singular values in descending order, and Vᵀ, as `numpy.linalg.svd` gives them."""
    height, width = matrix.shape
    if height < width:
        left, values, right = svd(matrix.T, full_matrices)
        return right.T, values, left.T
    scale = binary_scale(matrix)
    rows, right = _orthogonalise(matrix.T / scale)
    values = jnp.sqrt((rows**2).sum(1))
    order = jnp.argsort(-values)
    # Dividing the rows by their lengths would not give U where those are zero.
    left, triangle = qr(rows[order].T, height if full_matrices else width)
    signs = jnp.where(jnp.diagonal(triangle) < 0, -1, 1)
    return left, values[order] * scale, signs[:, None] * right[order]
