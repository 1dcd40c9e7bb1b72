"""The primitives behind `jnp.linalg` and `jax.scipy.linalg`, with their behaviour on LAPACK."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.extend.core import jaxpr_as_fun

from jaxbandits_kernels.fused.expansions.batches import map_leading_axes
from jaxbandits_kernels.fused.ir import NotFusable, scalar_type
from jaxbandits_kernels.solvers import factorisations, spectral
from jaxbandits_kernels.solvers.linalg import Cholesky, scan_indices, solve_triangular

# The longest sides of the matrices that `rules/linalg.py` takes. Their code grows as the cube.
_MOST_UNROLLED = {"cholesky": 16, "lu": 12}


def is_unrolled(primitive: str, shape: tuple[int, ...]) -> bool:
    """Whether a rule takes this primitive on an operand of this shape."""
    return len(shape) == 2 and min(shape) > 0 and max(shape) <= _MOST_UNROLLED.get(primitive, 0)


def _for_each_matrix(function: Callable[..., Any]) -> Callable[..., Any]:
    """Give batch dimensions to a function of single matrices."""

    def expander(*matrices: Array, **params: Any) -> Any:
        scalar_type(matrices[0].dtype)
        if not all(matrix.size for matrix in matrices):
            raise NotFusable("linear algebra on an empty matrix is not supported")
        return map_leading_axes(lambda *members: function(*members, **params), 2, *matrices)

    return expander


def _require_all_values(subset_by_index: tuple[int, int] | None, matrix: Array) -> None:
    if subset_by_index not in (None, (0, min(matrix.shape))):
        raise NotFusable("subset_by_index is not supported")


def _cholesky(matrix: Array) -> Array:
    if is_unrolled("cholesky", matrix.shape):
        return jax.lax.linalg.cholesky(matrix, symmetrize_input=False)
    factor = Cholesky.of(matrix.T)
    is_definite = jnp.isfinite(factor.inverse_diagonal).all()
    return jnp.where(is_definite, factor.upper.T, jnp.nan)


def _lu(matrix: Array) -> tuple[Array, Array, Array]:
    return jax.lax.linalg.lu(matrix) if is_unrolled("lu", matrix.shape) else factorisations.LU.of(matrix)


def _triangular_solve(
    matrix: Array,
    right: Array,
    *,
    left_side: bool,
    lower: bool,
    transpose_a: bool,
    unit_diagonal: bool,
    **_: Any,
) -> Array:
    inverse_diagonal = jnp.ones(len(matrix), matrix.dtype) if unit_diagonal else 1 / jnp.diagonal(matrix)
    # X A = B is Aᵀ Xᵀ = Bᵀ.
    if transpose_a == left_side:
        matrix = matrix.T
        lower = not lower
    if left_side:
        return solve_triangular(matrix, inverse_diagonal, right, lower)
    return solve_triangular(matrix, inverse_diagonal, right.T, lower).T


def _permutation(pivots: Array, *, permutation_size: int) -> Array:
    def permute(pivots: Array) -> Array:
        def swap(order: Array, index: Array) -> tuple[Array, None]:
            return factorisations.swap_rows(order, index, pivots[index]), None

        return scan_indices(swap, jnp.arange(permutation_size, dtype=pivots.dtype), len(pivots))[0]

    return map_leading_axes(permute, 1, pivots)


def _custom_linear_solve(*operands: Array, const_lengths: Any, jaxprs: Any) -> Any:
    """The operands are the constants of four functions, and then the right-hand side."""
    start = const_lengths.matvec + const_lengths.vecmat
    constants = operands[start : start + const_lengths.solve]
    return jaxpr_as_fun(jaxprs.solve)(*constants, *operands[sum(const_lengths) :])


def _eigh(matrix: Array, *, lower: bool, subset_by_index: Any, **_: Any) -> tuple[Array, Array]:
    _require_all_values(subset_by_index, matrix)
    is_lower = jnp.tri(len(matrix), dtype=bool)
    values, rows = spectral.eigh(jnp.where(is_lower if lower else ~is_lower, matrix, matrix.T))
    order = jnp.argsort(values)
    return jnp.where(jnp.isnan(values[0]), jnp.nan, rows[order].T), values[order]


def _qr(matrix: Array, *, pivoting: bool, full_matrices: bool, **_: Any) -> tuple[Array, Array]:
    if pivoting:
        raise NotFusable("a QR factorisation with pivoting is not supported")
    return factorisations.qr(matrix, len(matrix) if full_matrices else min(matrix.shape))


def _svd(matrix: Array, *, full_matrices: bool, compute_uv: bool, subset_by_index: Any, **_: Any) -> Any:
    _require_all_values(subset_by_index, matrix)
    left, values, right = spectral.svd(matrix, full_matrices)
    return (values, left, right) if compute_uv else values


EXPANDERS: dict[str, Callable[..., Any]] = {
    "cholesky": _for_each_matrix(_cholesky),
    "triangular_solve": _for_each_matrix(_triangular_solve),
    "lu": _for_each_matrix(_lu),
    "eigh": _for_each_matrix(_eigh),
    "qr": _for_each_matrix(_qr),
    "svd": _for_each_matrix(_svd),
    "lu_pivots_to_permutation": _permutation,
    "custom_linear_solve": _custom_linear_solve,
}
