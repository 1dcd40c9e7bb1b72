"""Sorts that are too long for the sorting network."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from jaxbandits_kernels.fused.translate import translate
from tests.kernels.fusing import assert_like_jax, trace

slow = pytest.mark.slow


def with_ties(*shape, dtype="float32"):
    values = np.array([0, -0.0, np.nan, -np.nan, np.inf, -np.inf, *np.arange(-20, 20) / 3], dtype)
    return np.random.default_rng(0).choice(values, shape)


@pytest.mark.parametrize("size", [70, 1031, pytest.param(17, marks=slow), pytest.param(10_000, marks=slow)])
def test_sorts_are_stable_and_order_nan_and_zeros_as_jax_does(size):
    def function(values):
        return (
            jnp.sort(values).view("int32"),
            jnp.argsort(values),
            lax.top_k(values, 3),
            lax.top_k(values, 17),
        )

    values = with_ties(8, size)
    values[3:] = np.nan_to_num(values[3:]) + 0
    assert_like_jax(function, values, width=4)


@slow
@pytest.mark.parametrize("size", [5, 20, 1040])
def test_several_keys_of_other_types_along_a_leading_axis(size, float64):
    def function(values, counts):
        return lax.sort((values > 0, counts, values, -values), 0, num_keys=3), lax.top_k(counts.T, 4)

    counts = np.random.default_rng(1).choice(np.uint32([0, 1, 2**32 - 1]), (4, size, 4))
    assert_like_jax(function, with_ties(4, size, 4, dtype="float64"), counts, width=4)


def test_the_code_does_not_grow_with_the_length():
    for size in (128, 10_000):
        assert translate(trace(jnp.argsort, with_ties(1, size)), 4).text.count("\n") < 1000


@slow
def test_functions_that_sort():
    def function(values, seed):
        key = jax.random.key(seed)
        weights = jax.nn.softmax(values)
        return (
            jnp.median(values),
            jnp.quantile(values, jnp.array([0.1, 0.75])),
            [jnp.searchsorted(jnp.sort(values), values[:3], method=method) for method in ("scan", "sort")],
            jax.random.permutation(key, values),
            [jax.random.choice(key, len(values), (5,), replace=False, p=p) for p in (None, weights)],
        )

    values = np.random.default_rng(2).normal(size=(4, 200)).astype("float32")
    assert_like_jax(function, values, np.arange(4, dtype="int32"), ulps=2, width=4)
