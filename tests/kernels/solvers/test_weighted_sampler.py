import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxbandits_kernels.solvers.subsets import largest_at
from jaxbandits_kernels.solvers.weighted_sampler import WeightedSampler, any_at
from tests.kernels.fusing import run_fused

# One block; whole blocks; and a short last block, with more blocks than are unrolled.
every_size = pytest.mark.parametrize("size", [7, 100, 1301])


def on_both_back_ends(function, *runs):
    return jax.jit(jax.vmap(function))(*runs), run_fused(function, *runs)


def evenly_spread(count):
    return ((np.arange(count) + 0.5) / count).astype("float32")


@every_size
def test_each_entry_gets_its_share_of_the_fractions(size):
    weights = np.random.default_rng(size).integers(0, 3, size).astype("float32")
    changed = np.append(weights[:-1].astype(int), 5)

    def draw(fraction):
        return (
            WeightedSampler.of(jnp.asarray(weights)).with_weight(jnp.int32(size - 1), 5.0).index_at(fraction)
        )

    for found in on_both_back_ends(draw, evenly_spread(changed.sum())):
        np.testing.assert_array_equal(found, np.repeat(np.arange(size), changed))


@every_size
def test_ties_share_the_fractions(size):
    values = np.random.default_rng(size).integers(0, 3, size).astype("float32")
    values[-2:] = 2
    best = np.flatnonzero(values == 2)
    for found in on_both_back_ends(
        lambda at: largest_at(lambda: at, jnp.asarray(values)), evenly_spread(len(best))
    ):
        np.testing.assert_array_equal(found, best)


def test_a_bad_entry_in_any_block_gives_no_index():
    rows = np.where(np.eye(101, dtype=bool), np.array([np.nan, -0.5, np.inf])[:, None, None], 1)
    drawn = jax.jit(jax.vmap(lambda row: WeightedSampler.of(row).index_at(0.5)))(rows.reshape(-1, 101))
    assert (drawn == -1).all() and (
        jax.jit(jax.vmap(lambda row: largest_at(lambda: 0.5, row)))(rows[0]) == -1
    ).all()


def test_a_tiny_weight_at_the_start_of_a_block_is_not_inflated():
    weights = np.zeros(100, "float32")
    weights[[0, 50, 51]] = 0.5, 1e-10, 0.5
    assert jax.jit(WeightedSampler.index_at)(WeightedSampler.of(weights), 0.5) == 51


def test_equal_shares():
    np.testing.assert_array_equal(any_at(np.float32([0, 0.33, 0.34, 1]), 3), [0, 0, 1, 2])
