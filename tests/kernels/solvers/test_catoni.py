import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.optimize

from jaxbandits_kernels.solvers.catoni import catoni_mean

solve = jax.jit(catoni_mean)


def root(samples, alpha):
    def total(z):
        y = alpha * (samples - z)
        return (np.sign(y) * np.log1p(abs(y) + y**2 / 2)).sum()

    return scipy.optimize.brentq(total, samples.min() - 1, samples.max() + 1, xtol=1e-14)


@pytest.mark.parametrize("alpha", [1e-6, 0.03, 1.0, 1e3])
def test_it_is_the_root_on_heavy_tails(alpha, precision):
    for samples in np.random.default_rng(0).standard_cauchy((40, 30)):
        tolerance = 40 * np.finfo(precision).eps * abs(samples).mean() + 1e-12
        assert abs(float(solve(samples, alpha)) - root(samples, alpha)) <= tolerance


def test_weights_repeat_samples_and_masks_hide_them(float64):
    samples = np.array([0.5, -3.0, 40.0, np.nan])
    counts = np.array([5, 2, 1, 0])
    assert solve(samples, 0.4, counts) == pytest.approx(root(np.repeat(samples, counts), 0.4))
    assert solve(samples, 0.4, counts > 0) == pytest.approx(root(samples[:3], 0.4))


def test_degenerate_cases():
    samples = jnp.array([1.0, 2.0, 9.0])
    assert solve(samples, 0.0) == 4
    assert solve(samples, 1.0, jnp.zeros(3)) == 0
    assert solve(jnp.full(3, 7.0), 1.0) == 7
    assert jnp.isnan(solve(samples.at[0].set(jnp.nan), 1.0))
