"""The arrays that a kernel is given: each run's own constants, and arrays of the wrong form."""

from unittest import mock

import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from jaxbandits_kernels import fused
from jaxbandits_kernels.fused.arrays import Buffer
from jaxbandits_kernels.fused.translate import translate
from jaxbandits_kernels.solvers.numerics import rarely, take
from tests.kernels.fusing import assert_like_jax, trace

RUNS = 11
STOPS = np.int32([2, 2, 5])


def play(stops, position, scale, short, medium, long, table):
    """Segments of rounds, as in a study. Only `position` and a total are carried; the rest is only read."""

    def one_round(t, carry):
        position, total = carry
        total += scale * t + short[position % len(short)] + short.sum()
        total += medium[position % len(medium)] + (medium * t).max()
        total += long[position] + (long * position % 7).sum()
        total += table[position % len(table), t] + take(table, t).min()
        total = rarely(position % 2 == 0, lambda total: total + jnp.argmax(long - total % 3), total)
        total = lax.cond(position > 99, lambda: total - long[t], lambda: total + medium[t])
        return (position + total) % len(long), total

    def segment(carry, stop):
        first, state = carry
        state = lax.fori_loop(first, stop, one_round, state)
        return (stop, state), state[1]

    (_, state), totals = lax.scan(segment, (jnp.int32(0), (position, jnp.int32(0))), stops)
    return state, totals


def own_inputs():
    random = np.random.default_rng(0)
    shapes = [(), (), (5,), (40,), (301,), (20, 70)]
    return [random.integers(0, 200, (RUNS, *shape), np.int32) for shape in shapes]


@pytest.mark.parametrize("width", [1, 8])
def test_a_loop_reads_each_runs_own_constants(width):
    assert_like_jax(play, *own_inputs(), shared=(STOPS,), width=width)


@pytest.mark.parametrize(("width", "on_gpu"), [(8, False), (512, True)])
def test_a_runs_own_constants_are_read_where_they_lie(width, on_gpu):
    with mock.patch.object(Buffer, "allocate", wraps=Buffer.allocate) as allocate:
        translate(trace(play, *own_inputs(), shared=(STOPS,)), width, on_gpu)
    # A copy would need a buffer of its shape. These hold scalars, the stops and the totals.
    assert {call.args[1] for call in allocate.call_args_list} == {(), STOPS.shape}


@pytest.mark.parametrize("wrong", [np.zeros((1, 2, 8), "float32"), np.zeros((1, 3, 8), "int8")])
def test_an_array_of_another_shape_or_type_is_refused(wrong):
    kernel = fused.CpuKernel(trace(jnp.sum, np.zeros((1, 3), "float32")), 8)
    with pytest.raises(AssertionError, match="input 0 has"):
        kernel((), [wrong])
