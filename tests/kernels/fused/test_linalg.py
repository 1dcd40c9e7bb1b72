"""`jnp.linalg` in a fused kernel, against JAX on LAPACK."""

import itertools

import jax
import jax.numpy as jnp
import jax.scipy.linalg as jsl
import numpy as np
import pytest
from jax import lax

from jaxbandits_kernels.fused import NotFusable
from tests.kernels.fusing import assert_like_jax, run_fused, trace

slow = pytest.mark.slow
# Unrolled, looped, and split into blocks.
SIZES = [3, pytest.param(1, marks=slow), pytest.param(13, marks=slow), pytest.param(35, marks=slow)]


def normal(*shape):
    return np.random.default_rng(0).normal(size=shape)


def definite(*batch, size):
    rows = normal(*batch, size, 2 * size)
    return rows @ rows.mT


def assert_close_to_jax(function, *runs):
    assert_like_jax(function, *runs, ulps=1e6, atol=1e5, width=4)


@pytest.mark.parametrize("size", SIZES)
def test_general_matrices(size, float64):
    def function(matrix):
        return jnp.linalg.inv(matrix), jnp.linalg.slogdet(matrix), jsl.lu_factor(matrix), jnp.diag(matrix)

    assert_close_to_jax(function, normal(6, size, size))


@pytest.mark.parametrize("size", SIZES)
def test_definite_matrices_and_those_that_are_not(size, float64):
    def function(matrix, seed):
        draw = jax.random.multivariate_normal(jax.random.key(seed), matrix[0], matrix)
        return jnp.linalg.cholesky(matrix), jsl.cho_solve(jsl.cho_factor(matrix), matrix[0] ** 2), draw

    matrices = definite(6, size=size)
    matrices[1, -1, -1] = -1
    matrices[2] = 0
    assert_close_to_jax(function, matrices, np.arange(6))


def test_pivots_of_singular_and_oblong_matrices():
    matrices = np.float32(
        [np.zeros((3, 3)), np.ones((3, 3)), np.eye(3)[::-1], [[0, 1, 2], [0, 2, 4], [0, -2, 1]]]
    )
    assert_like_jax(
        lambda matrix: [lax.linalg.lu(part) for part in (matrix, matrix[:2], matrix[:, 1:])], matrices
    )


@slow
@pytest.mark.parametrize("size", [2, 17])
def test_every_kind_of_triangular_solve_reads_its_own_triangle(size, float64):
    def function(matrix, right):
        names = "left_side", "lower", "transpose_a"
        kinds = [dict(zip(names, flags, strict=True)) for flags in itertools.product([False, True], repeat=3)]
        return [
            lax.linalg.triangular_solve(matrix, right if kind["left_side"] else right.T, **kind)
            for kind in [*kinds, {"left_side": True, "unit_diagonal": True}]
        ]

    assert_close_to_jax(function, normal(4, size, size) + 4 * np.eye(size), normal(4, size, 3))


@slow
def test_batches_and_forward_mode(float64):
    def function(matrices):
        solution = jsl.lu_solve(jsl.lu_factor(matrices[0, 0]), matrices[1, 0], trans=1)
        factors = jnp.linalg.cholesky(matrices), jnp.linalg.eigvalsh(matrices), jnp.linalg.det(matrices)
        return solution, factors, jnp.linalg.solve(matrices, matrices[..., :1] ** 2)

    matrices = definite(4, 2, 3, size=4)
    assert_close_to_jax(lambda at, along: jax.jvp(function, (at,), (along,)), matrices, matrices[::-1])


def awkward(height, width, dtype):
    """Matrices of full, low and no rank, a graded one, and ones whose squares leave the type's range."""
    plain = normal(height, width)
    extreme = np.finfo(dtype).max ** 0.75
    graded = plain * np.logspace(0, -20, width)
    shapes = [np.ones_like(plain), np.eye(height, width), np.outer(plain[:, 0], plain[0]), 0 * plain]
    return np.array([plain, graded, plain * extreme, plain / extreme, *shapes], dtype)


def assert_near(actual, expected, matrices):
    """To within rounding, relative to the largest entry of each of `matrices`."""
    errors = abs(actual - expected).reshape(len(matrices), -1).max(1)
    bounds = 8 * max(matrices.shape[1:]) * np.finfo(actual.dtype).eps * abs(matrices).max((1, 2))
    assert (errors <= bounds).all(), errors / bounds


def assert_orthonormal(columns):
    assert_near(columns.mT @ columns, np.eye(columns.shape[-1]), np.ones_like(columns))


@pytest.mark.parametrize("size", [*SIZES, pytest.param(2, marks=slow)])
def test_eigenvalues_ascend_and_rebuild_the_matrix(size, precision):
    matrices = awkward(size, size, precision)
    matrices += matrices.mT
    spoilt = np.full((1, size, size), np.nan, precision)
    values, vectors = run_fused(jnp.linalg.eigh, np.concatenate([matrices, spoilt]), width=4)
    assert np.isnan(values[-1]).all()
    values, vectors = values[:-1], vectors[:-1]
    assert_near(values, np.linalg.eigvalsh(matrices.astype(float)), matrices)
    assert_near(vectors * values[:, None] @ vectors.mT, matrices, matrices)
    assert_orthonormal(vectors)


@slow
def test_eigh_reads_the_triangle_that_it_is_told_to(float64):
    def function(matrix):
        return [jnp.linalg.eigvalsh(matrix, side, symmetrize_input=False) for side in "LU"]

    assert_close_to_jax(function, normal(4, 3, 3))


@slow
@pytest.mark.parametrize("shape", [(1, 1), (3, 5), (12, 9)])
def test_singular_values_descend_and_rebuild_the_matrix(shape, precision):
    matrices = awkward(*shape, precision)
    left, values, right = run_fused(jnp.linalg.svd, matrices, width=4)
    rank = min(shape)
    assert_near(values, np.linalg.svdvals(matrices.astype(float)), matrices)
    assert_near(left[..., :rank] * values[:, None] @ right[:, :rank], matrices, matrices)
    assert_orthonormal(left)
    assert_orthonormal(right)


@slow
def test_least_squares(float64):
    def function(matrix):
        factors = jnp.linalg.qr(matrix), jnp.linalg.qr(matrix.T), jnp.linalg.qr(matrix, "complete")
        return factors, jnp.linalg.lstsq(matrix, matrix[:, 0] ** 2), jnp.linalg.norm(matrix, 2)

    assert_close_to_jax(function, normal(4, 5, 3))


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda matrix: jsl.qr(matrix, pivoting=True), "pivoting"),
        (lambda matrix: jnp.linalg.cholesky(matrix[:0, :0]), "empty"),
        (lambda matrix: lax.platform_dependent(matrix, tpu=jnp.negative), "neither a default"),
    ],
)
def test_refusals(function, reason):
    with pytest.raises(NotFusable, match=reason):
        trace(function, np.ones((1, 2, 2), np.float32))
