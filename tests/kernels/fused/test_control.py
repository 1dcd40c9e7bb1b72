import itertools
from contextlib import nullcontext
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.stats
from jax import lax

from tests.kernels.fusing import assert_like_jax, everything_looped, run_fused

assert_both_lowerings = partial(assert_like_jax, also_looped=True)
TRIPS = np.int32([0, 1, 5, 2, 9, 0, 3, 7, 4, 6, 1])


def vectors(size):
    return np.random.default_rng(0).integers(-9, 10, (len(TRIPS), size)).astype(np.float32)


def loop_of_own_length(trips, x):
    return lax.fori_loop(0, trips, lambda i, x: x.at[i].add(x[i + 1]), x), x


def swap_in_a_loop(trips, x):
    return lax.fori_loop(0, trips, lambda i, pair: (pair[1], pair[0].at[i].set(i)), (x, -x))


def one_array_in_two_slots(trips, x):
    x = x.at[trips].set(1)
    return lax.fori_loop(0, trips, lambda i, pair: (pair[0].at[i].add(1), pair[1].at[i].add(2)), (x, x))


def read_after_write(trips, x):
    def body(i, x):
        changed = x.at[i].set(99)
        return changed.at[i + 1].set(x[i])

    return lax.fori_loop(0, trips, body, x)


def constant_is_also_the_carry(trips, x):
    x = x.at[trips].add(1)
    return lax.fori_loop(0, trips, lambda i, y: y.at[i + 1].set(x[i]), x)


def nested_loops(trips, x):
    def outer(i, x):
        return lax.fori_loop(0, trips - i, lambda j, x: x.at[j].add(i), x)

    return lax.fori_loop(0, trips, outer, x)


def branches(trips, x):
    x = x.at[trips].add(1)
    cases = [lambda x: x, lambda x: x.at[trips].set(0), lambda x: -x]
    return lax.switch(trips - 1, cases, x), lax.cond(trips > 2, lambda x: x.at[1].add(1), lambda x: x, x)


def branch_in_a_loop(trips, x):
    def body(i, x):
        return lax.cond(x[i] > 0, lambda x: x.at[i + 1].mul(-1), lambda x: x.at[0].add(1), x)

    return lax.fori_loop(0, trips, body, x)


def branches_that_swap(trips, x):
    first, second = x.at[trips].add(1), x.at[trips].add(2)
    return lax.cond(trips > 2, lambda a, b: (b, a), lambda a, b: (a.at[0].set(b[trips]), b), first, second)


def scans(trips, x):
    def step(carry, item):
        return carry.at[trips].add(item), (carry[trips], carry[:2])

    forms = itertools.product((0, 1, 4), (False, True), (1, 3, True))
    return [lax.scan(step, x, x[:length], reverse=back, unroll=unroll) for length, back, unroll in forms]


def scan_in_a_branch(trips, x):
    return lax.cond(trips % 2 == 0, lambda: lax.scan(lambda c, item: (c + item, c), 0.0, x)[1], lambda: x)


def old_value_outlives_the_loop(trips, x):
    x = x.at[trips].add(1)
    early = x[:3] * 2
    return lax.fori_loop(0, 3, lambda i, x: x.at[i].set(0), x), early


def updates_that_read_each_other(trips, x):
    def body(i, arrays):
        a, b, c = arrays
        return a + b[::-1], b - a * i + b[0], c[::-1] + c.sum() % 3

    return lax.fori_loop(0, trips, body, (x, -x, x + 1))


def lazy_value_outlives_its_source(trips, x):
    x = x.at[trips].add(1)
    doubled = 2 * x
    return lax.fori_loop(0, trips, lambda i, x: x.at[i].set(0), x.at[0].set(5)) + doubled


def calls_and_derivatives(trips, x):
    return jax.grad(lambda x: jax.checkpoint(jax.jit(lambda x: (jax.nn.relu(x) * x).sum()))(x))(x)


@pytest.mark.parametrize("size", [12, 40], ids=["in registers", "in memory"])
@pytest.mark.parametrize(
    "function",
    [
        loop_of_own_length,
        swap_in_a_loop,
        one_array_in_two_slots,
        read_after_write,
        constant_is_also_the_carry,
        nested_loops,
        branches,
        branch_in_a_loop,
        branches_that_swap,
        scans,
        scan_in_a_branch,
        old_value_outlives_the_loop,
        updates_that_read_each_other,
        lazy_value_outlives_its_source,
        calls_and_derivatives,
    ],
)
def test_control_flow(function, size):
    assert_both_lowerings(function, TRIPS, vectors(size))
    assert_both_lowerings(function, vectors(size), shared=(np.int32(3),), width=1)


def test_random_keys_match_bit_for_bit(precision):
    def function(seed):
        key = jax.random.fold_in(jax.random.key(seed), seed)
        keys = jax.random.split(key, 6)
        return (
            *(jax.random.key_data(keys), jax.random.bits(key, (3,)), jax.random.uniform(keys[0], (2, 2))),
            *(jax.random.randint(keys[1], (3,), -2, 7), jax.random.bernoulli(keys[2], 0.3, (4,))),
            *(
                jax.random.permutation(keys[3], 5),
                jax.random.choice(keys[4], 3, p=jnp.array([0.25, 0.25, 0.5])),
            ),
            *(jax.random.categorical(keys[5], jnp.arange(3.0)), jax.random.uniform(jax.random.PRNGKey(seed))),
        )

    assert_both_lowerings(function, TRIPS - 3, width=4)


def test_continuous_variates_match_to_rounding(precision):
    def function(seed):
        samplers = [jax.random.normal, jax.random.exponential, jax.random.gumbel, jax.random.laplace]
        return [sample(jax.random.key(seed), (3,)) for sample in samplers]

    assert_both_lowerings(function, TRIPS, ulps=64, atol=16)


either_lowering = pytest.mark.parametrize("lowering", [nullcontext, everything_looped])


@either_lowering
def test_gamma_variates_have_the_right_law(lowering):
    def function(seed):
        return jax.random.gamma(jax.random.key(seed), 0.4), jax.random.beta(jax.random.key(seed), 2.0, 5.0)

    with lowering():
        gammas, betas = run_fused(function, np.arange(50_000, dtype=np.int32))
    assert scipy.stats.kstest(gammas, scipy.stats.gamma(0.4).cdf).pvalue > 1e-3
    assert scipy.stats.kstest(betas, scipy.stats.beta(2, 5).cdf).pvalue > 1e-3


@either_lowering
def test_results_do_not_depend_on_the_width(lowering):
    def function(trips, x):
        return lax.fori_loop(0, trips, lambda _, x: jnp.log1p(jnp.exp(x) * 0.3 + x * x), x).sum()

    with lowering():
        first, *others = (run_fused(function, TRIPS, vectors(5), width=width) for width in (1, 4, 64))
    np.testing.assert_array_equal(others, [first, first])
