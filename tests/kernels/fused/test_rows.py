"""Whole rows of a run's own table, at an index that differs between runs."""

import numpy as np
import pytest

from jaxbandits_kernels import fused
from jaxbandits_kernels.fused.translate import translate
from jaxbandits_kernels.solvers.numerics import put, rarely, take
from tests.kernels.fusing import assert_like_jax, trace

RUNS = 21


def exchange(table, row, first, second, is_due):
    stored = rarely(is_due, lambda table: put(table, first, row), table)
    loaded = rarely(~is_due, lambda _: take(stored, second), row)
    moved = rarely(is_due, lambda table: put(table, second, take(table, 1)), stored)
    return loaded, moved, put(table, second, take(table, first)), table


def inputs(shape, dtype):
    random = np.random.default_rng(0)
    table, row = (random.integers(-9, 9, (RUNS, *size)).astype(dtype) for size in (shape, shape[1:]))
    return table, row, *random.integers(-2, shape[0] + 2, (2, RUNS), np.int32), random.random(RUNS) < 0.4


@pytest.mark.parametrize("width", [1, 8])
@pytest.mark.parametrize(
    ("shape", "dtype"), [((5, 8), "float32"), ((17, 3, 7), "int32"), ((4, 70), "bool"), ((40, 9), "float32")]
)
def test_rows_are_read_and_written_as_jax_does(shape, dtype, width):
    assert_like_jax(exchange, *inputs(shape, dtype), width=width)


def test_a_long_row_needs_no_gather_and_no_unrolling():
    traced = trace(exchange, *inputs((6, 20_000), "int32"))
    text = translate(traced, 8).text
    assert "masked" not in text and text.count("\n") < 2000


def test_a_kernel_that_swaps_rows_is_narrow():
    def width(function):
        traced = trace(function, *inputs((5, 8), "float32"))
        return max(fused.tile_costs(traced, 32))

    assert width(exchange) < width(lambda table, row, first, *_: put(table, first, row))
