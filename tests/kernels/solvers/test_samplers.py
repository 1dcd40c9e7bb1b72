import jax
import jax.extend.random
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.stats

from jaxbandits.envs.stochastic import Coins
from jaxbandits_kernels.solvers import samplers
from jaxbandits_kernels.solvers.laws import BetaOdds, Gamma
from jaxbandits_kernels.threefry import threefry
from tests.kernels.fusing import run_fused

LEAST, MOST = (jnp.uint32(0),) * 2, (jnp.uint32(2**32 - 1),) * 2
SIGNIFICANCE = 1e-4


def draws(sample, count=200_000):
    return run_fused(lambda seed: sample(jax.random.key(seed)), np.arange(count, dtype=np.int32), width=8)


def test_threefry_is_the_published_generator():
    key, counter = np.uint32([0x13198A2E, 0x03707344]), np.uint32([0x243F6A88, 0x85A308D3])
    ours = threefry(*jnp.asarray(key), *jnp.asarray(counter))
    assert (
        list(map(int, ours))
        == [0xC4923A9C, 0x483DF7A0]
        == jax.extend.random.threefry_2x32(key, counter).tolist()
    )


def test_categorical_frequencies(precision):
    weights = np.array([0.5, 0, 3, 0.01, 1.49])
    counts = np.bincount(draws(lambda key: samplers.categorical(key, jnp.asarray(weights))))
    assert counts[1] == 0
    assert scipy.stats.chisquare(counts[weights > 0], weights[weights > 0] * 40_000).pvalue > SIGNIFICANCE


def test_zero_probability_is_never_drawn(precision):
    @jax.jit
    def draw(bits):
        return samplers.categorical_from(samplers.uniform_from(bits), jnp.array([0, 0.5, 0.5, 0]))

    assert (draw(LEAST), draw(MOST)) == (1, 2)


@pytest.mark.slow
@pytest.mark.parametrize("place", [0, 1, 2])
def test_tiny_probabilities_are_not_inflated(place, precision):
    """In 1e8 draws, 0.01 hits are expected; a 24-bit uniform gives 6 at the first place."""
    weights = jnp.asarray(np.insert([0.5, 0.5], place, 1e-10))

    def hits(key):
        def add(row, total):
            fraction = samplers.uniform_from(samplers.random_bits(key, row))
            return total + (samplers.categorical_from(fraction, weights) == place)

        return jax.lax.fori_loop(0, 10**6, add, 0)

    assert draws(hits, 100).sum() <= 1


def test_a_tiny_probability_can_be_drawn():
    assert samplers.categorical_from(samplers.uniform_from(LEAST), jnp.array([1e-10, 1])) == 0
    coin = Coins.of(np.array(1e-10))
    threshold = int(1e-10 * 2**62)
    assert coin.toss((jnp.uint32(0), jnp.uint32(2 * threshold - 2)))
    assert not coin.toss((jnp.uint32(0), jnp.uint32(2 * threshold + 2)))
    assert Coins.of(np.array(1.0)).toss(MOST) and not Coins.of(np.array(0.0)).toss(LEAST)


@pytest.mark.parametrize("weights", [[np.nan, 1], [1, np.inf], [0, 0], [-0.5, 1.5]])
def test_invalid_weights_give_no_arm(weights):
    assert jax.jit(samplers.categorical_from)(0.5, jnp.array(weights, float)) == -1


@pytest.mark.parametrize("choose", [samplers.categorical, samplers.random_argmax])
def test_a_list_is_a_vector_and_a_batch_is_refused(choose):
    assert choose(jax.random.key(0), [0, 3, 0]) == 1
    with pytest.raises(ValueError, match="For a batch"):
        choose(jax.random.key(0), np.ones((2, 3)))


def test_normal(precision):
    values = draws(lambda key: samplers.normal(key, (3,)))
    assert scipy.stats.kstest(values.ravel(), scipy.stats.norm.cdf).pvalue > SIGNIFICANCE
    assert scipy.stats.kstest((values**2).sum(1), scipy.stats.chi2(3).cdf).pvalue > SIGNIFICANCE
    assert (
        scipy.stats.binomtest(
            int((abs(values) > 3.5).sum()), values.size, 2 * scipy.stats.norm.sf(3.5)
        ).pvalue
        > SIGNIFICANCE
    )
    assert np.isfinite([jax.jit(samplers.normal_pair_from)(bits) for bits in (LEAST, MOST)]).all()


def test_beta(precision):
    a, b = np.array([[1, 1], [0.3, 2], [2, 5], [1, 1000], [5000, 3000]], float).T
    values = draws(lambda key: samplers.beta(key, a, b))
    for column, law in zip(values.T, map(scipy.stats.beta, a, b), strict=True):
        assert scipy.stats.kstest(column, law.cdf).pvalue > SIGNIFICANCE
    assert abs(np.corrcoef(values.T) - np.eye(5)).max() < 4.5 / len(values) ** 0.5


def test_beta_odds(precision):
    a, b = np.array([[1, 1], [1, 2], [2.5, 1], [3, 5], [1, 1e5], [1e5, 1], [5000, 3000]], float).T
    odds = draws(lambda key: samplers.draw(key, BetaOdds.of(jnp.asarray(a), jnp.asarray(b))))
    levels = scipy.stats.betaprime(a, b).cdf(odds)
    for column in levels.T:
        assert scipy.stats.kstest(column, "uniform").pvalue > SIGNIFICANCE
        # Rejection shapes the tails, which that test hardly sees.
        counts, _ = np.histogram(column, [0, 0.001, 0.01, 0.99, 0.999, 1])
        assert scipy.stats.chisquare(counts, [200, 1800, 196_000, 1800, 200]).pvalue > SIGNIFICANCE
    assert abs(np.corrcoef(levels.T) - np.eye(7)).max() < 4.5 / len(odds) ** 0.5


def test_the_hazard_of_beta_odds_lies_between_zero_and_its_bound(float64):
    shapes = np.append(np.linspace(1, 4, 13), np.geomspace(5, 1e6, 40))
    reaches = np.concatenate(
        [np.geomspace(1e-4, 0.1, 20), np.linspace(0.1, 0.9, 80), 1 - 0.1 ** np.arange(1, 7)]
    )

    @jax.jit
    def hazards_and_bounds(a, b, reach):
        laws = BetaOdds.of(a, b)
        z = reach / jnp.where(reach > 0, laws.c2, laws.c1)
        return laws.hazard(z), laws.hazard_bound(z), 1e-13 * (1 + z**2)

    hazards, bounds, rounding = hazards_and_bounds(*np.meshgrid(shapes, shapes, np.append(reaches, -reaches)))
    assert np.all(hazards >= -rounding) and np.all(hazards <= bounds + rounding)


@pytest.mark.default_xla
@pytest.mark.slow
def test_gamma_in_several_groups_on_xla():
    shapes = jnp.tile(jnp.array([1, 1.5, 30]), 25)
    values = jax.jit(jax.vmap(samplers.draw, (0, None)))(
        jax.random.split(jax.random.key(0), 4000), Gamma.of(shapes)
    )
    assert scipy.stats.kstest(scipy.stats.gamma(shapes).cdf(values).ravel(), "uniform").pvalue > SIGNIFICANCE
