import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxbandits_kernels.solvers.ridge import Ridge


def test_agrees_with_the_normal_equations(float64):
    random = np.random.default_rng(0)
    vectors, values, probes = (
        random.normal(size=(40, 4)),
        random.normal(size=40),
        random.normal(size=(3, 2, 4)),
    )

    def observe(carry, row):
        ridge, addition = carry[0].add(row[0])
        return (ridge, carry[1] + addition.gain * (row[1] - row[0] @ carry[1])), addition.leverage

    (ridge, estimate), leverages = jax.lax.scan(
        observe, (Ridge.start(4, 0.5), jnp.zeros(4)), (vectors, values)
    )
    inverse = np.linalg.inv(0.5 * np.eye(4) + vectors.T @ vectors)
    np.testing.assert_allclose(estimate, inverse @ (values @ vectors), atol=1e-12)
    np.testing.assert_allclose(ridge.solve(values @ vectors), estimate, atol=1e-12)
    np.testing.assert_allclose(
        ridge.squared_widths(probes), ((probes @ inverse) * probes).sum(-1), rtol=1e-11
    )
    np.testing.assert_allclose(np.log1p(leverages).sum(), -np.linalg.slogdet(0.5 * inverse)[1], rtol=1e-11)
    np.testing.assert_allclose(ridge.spread(np.eye(4)).T @ ridge.spread(np.eye(4)), inverse, atol=1e-12)


@pytest.mark.parametrize(
    ("precision", "count", "error"),
    [("float32", 10_000, 0.01), ("float64", 10_000, 1e-5), ("float64", 100_000, 1e-5)],
    indirect=["precision"],
)
def test_one_vector_added_again_and_again_leaves_the_widths_right(precision, count, error):
    vector = jnp.array([1, 1, 0.001])
    ridge = jax.lax.fori_loop(0, count, lambda _, ridge: ridge.add(vector)[0], Ridge.start(3, 1.0))
    widths = ridge.squared_widths(jnp.stack([vector, jnp.array([1.0, -1, 0])])) ** 0.5
    np.testing.assert_allclose(widths, [(count + 1 / 2.000001) ** -0.5, 2**0.5], rtol=error)
