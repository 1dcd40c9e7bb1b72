import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxbandits_kernels.solvers import ball, quadratic
from jaxbandits_kernels.solvers.rank_one import Inverse, Spectrum, square_root
from tests.kernels.fusing import run_fused
from tests.kernels.solvers.test_linalg import definite

ROUNDS = 200


def awkward_sequences(size, dtype):
    """Ordinary vectors; ones of low rank, along the axes, repeated or zero; and ones of many scales."""
    random = np.random.default_rng(0)
    plain = random.normal(size=(ROUNDS, size))
    low_rank = random.normal(size=(ROUNDS, 2)) @ random.normal(size=(2, size))
    axes = np.eye(size)[np.arange(ROUNDS) % size]
    scales = 10 ** random.uniform(-9, 2, (ROUNDS, size))
    return np.array(
        [plain, low_rank, axes, 0 * plain + 1, 0 * plain, plain * scales, plain * scales[0]], dtype
    )


@pytest.mark.parametrize("size", [9, *(pytest.param(size, marks=pytest.mark.slow) for size in (1, 2))])
def test_a_spectrum_follows_its_matrix_without_starting_afresh(size, precision):
    def follow(vectors, poison):
        def add(carry, vector):
            total = carry[1] + jnp.outer(vector, vector)
            return (carry[0].add(vector, total, 0.01), total), None

        return jax.lax.scan(add, (Spectrum.of_identity(size, 0.01), 0.01 * jnp.eye(size) + poison), vectors)[
            0
        ][0]

    vectors = awkward_sequences(size, precision)
    # Starting afresh spoils the result. It is allowed only where many scales make float32 overflow.
    poison = np.full(len(vectors), np.nan, precision)
    if precision == "float32":
        poison[-2:] = 0
    values, basis, _ = run_fused(follow, vectors, poison, width=4)
    expected = 0.01 * np.eye(size) + vectors.mT.astype(float) @ vectors
    errors = abs(basis.mT * values[:, None] @ basis - expected).max((1, 2)) / values[:, -1]
    tolerance = 2 * ROUNDS * np.finfo(precision).eps
    assert (np.diff(values) >= 0).all() and errors.max() < tolerance
    assert abs(basis @ basis.mT - np.eye(size)).max() < tolerance


def test_spoilt_factorisations_are_recomputed_from_the_matrix(float64):
    matrix = definite(3)
    spectrum = Spectrum.of_identity(3, np.nan).add(jnp.ones(3), matrix, 0.0)
    np.testing.assert_allclose(spectrum.values, np.linalg.eigvalsh(matrix))

    def idle(_, pair):
        return pair[0].add(jnp.zeros(3), matrix, 0.0), pair[1].add(jnp.zeros(3)).refreshed(matrix)

    spectrum, inverse = jax.lax.fori_loop(
        0, 300, idle, (Spectrum.of_identity(3, 1.0), Inverse.of_identity(3, 1.0))
    )
    np.testing.assert_allclose(spectrum.values, np.linalg.eigvalsh(matrix))
    np.testing.assert_allclose(inverse.matrix, np.linalg.inv(matrix))


def test_the_root_has_a_derivative_at_the_identity(float64):
    slope = jax.jacrev(
        lambda step: square_root(jnp.eye(3) + step * definite(3), Spectrum.of_identity(3, 1.0))
    )
    np.testing.assert_allclose(jax.jit(slope)(0.0), definite(3) / 2)


def test_short_and_long_steps_in_a_ball_are_the_exact_minima(float64):
    matrix = definite(5)
    values, columns = np.linalg.eigh(matrix)
    start = np.full(5, 0.44)

    def three_ways(gradient):
        radius = jnp.ones(())
        linear = matrix @ start - gradient
        return (
            quadratic.minimise(None, None, matrix, linear, radius),
            ball.step_by_inverse(matrix, np.linalg.inv(matrix), start, gradient, radius),
            ball.minimise_by_spectrum(matrix @ matrix, Spectrum(values**2, columns.T, 0), linear, radius),
        )

    gradients = np.random.default_rng(1).normal(size=(200, 5)) * np.logspace(-3, 4, 200)[:, None]
    expected, *others = run_fused(three_ways, gradients, width=4)
    for points in others:
        np.testing.assert_allclose(points, expected, atol=1e-11, equal_nan=False)
