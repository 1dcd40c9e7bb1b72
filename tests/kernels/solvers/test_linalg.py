import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.linalg

from jaxbandits_kernels.solvers.linalg import Cholesky, gram, jacobi_eigh
from jaxbandits_kernels.solvers.numerics import in_batch
from tests.kernels.fusing import assert_like_jax


def definite(size, seed=0):
    rows = np.random.default_rng(seed).normal(size=(size, 2 * size))
    return rows @ rows.T


def everything(matrix):
    factor = Cholesky.of(matrix)
    return (
        factor.upper,
        factor.solve(matrix[0] ** 2),
        factor.inverse(),
        factor.whiten(matrix**2),
        gram(matrix, matrix[0]),
        jnp.sort(jacobi_eigh(matrix)[0]),
    )


@pytest.mark.parametrize("size", [1, 2, 5, 12])
def test_against_lapack(size, float64):
    matrix = definite(size)
    expected = (
        scipy.linalg.cholesky(matrix),
        np.linalg.solve(matrix, matrix[0] ** 2),
        np.linalg.inv(matrix),
        matrix**2 @ np.linalg.inv(scipy.linalg.cholesky(matrix)),
        matrix.T * matrix[0] @ matrix,
        np.linalg.eigvalsh(matrix),
    )
    for ours, theirs in zip(jax.jit(everything)(matrix), expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-10, atol=1e-12)


@pytest.mark.parametrize("size", [3, 13])
def test_fused(size, float64):
    matrices = np.array([[definite(size, 2 * run + member) for member in range(2)] for run in range(8)])
    assert_like_jax(lambda matrices: in_batch(everything, matrices), matrices, ulps=1e5, atol=1e4)


def test_a_matrix_that_is_not_definite_has_no_factor():
    assert not np.isfinite(jax.jit(Cholesky.of)(jnp.array([[1.0, 2], [2, 1]])).inverse_diagonal).all()


def test_eigenvalues_that_repeat_or_are_negative(float64):
    turn = np.linalg.qr(definite(5))[0]
    matrix = turn * np.array([-2, 0, 0, 3, 3]) @ turn.T
    values, rows = jax.jit(jacobi_eigh)(matrix)
    np.testing.assert_allclose(np.sort(values), [-2, 0, 0, 3, 3], atol=1e-14)
    np.testing.assert_allclose(rows.T * values @ rows, matrix, atol=1e-14)
