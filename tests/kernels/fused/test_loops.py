import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from jaxbandits_kernels.fused.translate import translate
from jaxbandits_kernels.solvers.numerics import rarely
from tests.kernels.fusing import assert_like_jax, trace

RUNS = np.random.default_rng(0).integers(1, 50, (9, 101)).astype(np.float32)


def loops_in(function):
    text = translate(trace(function, RUNS), 4).text
    return len(re.findall(r"^loop\d+:", text, re.MULTILINE))


def three_times(step):
    return lambda x: lax.fori_loop(0, 3, lambda _, pair: step(*pair), (x, x + 1))


def test_independent_reductions_share_a_loop():
    def reductions(x):
        return x.sum(), (1 / x).max(), x.argmin(), (x > 3).all()

    assert loops_in(reductions) == 1
    assert loops_in(lambda x: (x - x.max()).sum()) == 2
    assert_like_jax(reductions, RUNS)


def test_an_array_that_one_loop_alone_reads_is_not_stored():
    def reductions(x):
        inverse = 1 / x
        return inverse.sum(), inverse.max()

    traced = trace(reductions, RUNS)
    assert translate(traced, 4).scratch_bytes < RUNS[0].nbytes


def test_carried_arrays_are_overwritten_in_one_loop():
    exchange = three_times(lambda a, b: (a + b, a - b))
    assert loops_in(exchange) == loops_in(three_times(lambda a, b: (a + b, b)))
    assert_like_jax(exchange, RUNS)


@pytest.mark.parametrize(
    "step",
    [
        lambda a, b: (a + b[::-1], b - a[::-1]),
        lambda a, b: (jnp.floor(b / 2), a + jnp.floor(b / 2).sum() + b),
        lambda a, b: (b, jnp.floor(a / 2) + jnp.floor(a / 2).max()),
    ],
)
def test_nothing_is_overwritten_before_its_last_read(step):
    assert_like_jax(three_times(step), RUNS)


def test_a_reduction_of_many_terms_keeps_a_nan():
    runs = np.where(np.eye(*RUNS.shape, dtype=bool), np.float32("nan"), RUNS)
    assert_like_jax(lambda x: (x.max(), x.min(), x.sum()), np.concatenate([runs, RUNS]))


def test_a_rare_step_stays_inside_its_loop_on_xla():
    def play(x, flag):
        return rarely(flag, lambda y: y + jnp.sin(x), x)

    options = {"xla_backend_optimization_level": 2}
    text = jax.jit(jax.vmap(play)).lower(RUNS, RUNS[:, 0] > 9).compile(options).as_text()
    fusions = re.findall(r"%([\w.-]+) \([^\n]*\{\n(?:  [^\n]*\n)*?  [^\n]* sine\(", text)
    entry = text[text.index("ENTRY") :]
    assert fusions and " sine(" not in entry and not any(f"calls=%{name}," in entry for name in fusions)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x[:36].reshape(4, 9) @ x[:36].reshape(9, 4),
        lambda x: x[:100].reshape(1, 10, 10)[:, 1:9].sum(1) + x[:100].reshape(10, 10)[:, 1:9].sum(),
        lambda x: x[:100].reshape(10, 10)[1:].at[2].set(x[:10]) + x[5:95].reshape(9, 10),
    ],
)
def test_small_products_and_views(function):
    assert_like_jax(function, RUNS)
