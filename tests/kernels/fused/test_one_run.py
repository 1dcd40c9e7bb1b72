"""A kernel of width 1 fills its lanes with elements. `assert_like_jax` compares it with a wide one."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxbandits_kernels.fused.program import all_steps
from jaxbandits_kernels.fused.translate import translate
from tests.kernels.fusing import assert_like_jax, run_fused, trace

slow = pytest.mark.slow


def normals(*shape, dtype="float32"):
    return np.random.default_rng(shape).normal(size=(3, *shape)).astype(dtype)


@pytest.mark.parametrize("size", [19, 141, *(pytest.param(size, marks=slow) for size in (7, 32, 64, 1003))])
def test_reductions_of_a_vector(size, precision):
    def reductions(x):
        rounded = jnp.round(x)
        with_nan = jnp.where(x > 1.5, jnp.nan, x)
        places = rounded.argmax(), rounded.argmin(), with_nan.argmax(), (x > 0).sum(), (x > 2).any()
        return x.sum(), x @ jnp.exp(x), x.max(), with_nan.min(), x[::-1].cumsum(), x[::3].sum(), places

    assert_like_jax(reductions, normals(size, dtype=precision), ulps=50, atol=20 * size, width=4)


@pytest.mark.parametrize(
    "shape",
    [(21, 37), (50, 3), *(pytest.param(shape, marks=slow) for shape in ((3, 130), (33, 9), (66, 65)))],
)
def test_products_and_reductions_of_a_matrix(shape, precision):
    def products(a, b):
        vectors = a @ b[0], b[:, 0] @ a, a.T @ b[:, 0], a.sum(0), (a * b).sum(1), a.max(1), a.argmin(0)
        return vectors, a @ b.T, a.T @ b, a.sum(), a.cumsum(0), a.cumsum(1)

    a = normals(*shape, dtype=precision)
    assert_like_jax(products, a, a[::-1], ulps=50, atol=20 * max(shape), width=4)


@pytest.mark.parametrize("size", [16, 17, 127, 128])
def test_the_order_of_a_sum_depends_on_its_length_alone(size):
    terms = normals(size)
    count = 1 if size <= 16 else 8 if size < 128 else 16
    sums = np.stack([terms[:, first::count].cumsum(1)[:, -1] for first in range(count)])
    while len(sums) > 1:
        sums = sums[: len(sums) // 2] + sums[len(sums) // 2 :]
    for width in (1, 4):
        alone = run_fused(jnp.sum, terms, width=width)
        beside_a_matrix, _ = run_fused(lambda x: (x.sum(), jnp.outer(x[:3], x[:2])), terms, width=width)
        np.testing.assert_array_equal([alone, beside_a_matrix], [sums[0], sums[0]])


def test_the_largest_of_both_zeros_has_one_sign():
    zeros = np.where(normals(40) > 0, np.float32(0), np.float32(-0.0))
    assert not any(np.signbit(run_fused(jnp.max, zeros, width=width)).any() for width in (1, 4))


def test_large_windows_are_read_and_written_in_loops():
    def move(table, arm, places):
        row = table[arm]
        table = table.at[arm].add(jnp.outer(row[0], row[1]))
        table = table.at[:, :, arm].multiply(2).at[places, 3, 5].add(jnp.arange(70.0))
        return jax.lax.dynamic_update_slice(table, row[None, 1:, 2:], (arm, arm, 1)), table[:, arm], row

    runs = (
        normals(4, 30, 30),
        np.int32([2, -1, 7]),
        np.random.default_rng(0).integers(-5, 6, (3, 70), "int32"),
    )
    assert_like_jax(move, *runs, ulps=4, atol=50, width=4)
    assert translate(trace(move, *runs), 4).text.count("\n") < 2000


def test_a_row_that_is_still_needed_does_not_make_a_copy_of_its_table():
    def rounds(table, arm):
        def one_round(t, carry):
            table, total = carry
            row = table[(arm + t) % 50]
            table = table.at[(arm + t) % 50].set(1.0)
            return table, total + (row * table[0]).sum()

        return jax.lax.fori_loop(0, 60, one_round, (table, 0.0))

    runs = normals(50, 100), np.int32([0, 7, 49])
    assert_like_jax(rounds, *runs, ulps=100, atol=1000, width=4)
    assert translate(trace(rounds, *runs), 1).scratch_bytes < 1.5 * runs[0][0].nbytes


@pytest.mark.parametrize("is_own_element", [True, False])
def test_a_row_is_overwritten_as_it_is_read_only_if_that_is_safe(is_own_element):
    def rounds(table, arm):
        def one_round(_, table):
            row = table[arm]
            return table.at[arm].set(row + (row if is_own_element else row.T))

        return jax.lax.fori_loop(0, 3, one_round, table)

    runs = normals(2, 20, 20), np.int32([0, 1, -1])
    assert_like_jax(rounds, *runs, width=4)
    assert (translate(trace(rounds, *runs), 1).scratch_bytes == runs[0][0].nbytes) == is_own_element


def test_a_diagonal_of_a_product_is_computed_alone():
    def diagonal(rows):
        return jnp.diag(rows @ rows.T)

    rows = normals(30, 4)
    assert_like_jax(diagonal, rows, ulps=8, width=4)
    assert translate(trace(diagonal, rows), 4).scratch_bytes < 4 * 30 * 30 * rows.itemsize


def test_a_loop_drops_the_carries_that_nothing_reads():
    def halvings(x):
        def halve(carry):
            value, count, unread, step = carry
            return value / 2, count + step, jnp.exp(unread), step + 1

        return jax.lax.while_loop(lambda carry: carry[0] > 0.01, halve, (x, 0, x, 1))[1]

    assert_like_jax(halvings, normals())
    assert "exp" not in {step.primitive for step in all_steps(trace(halvings, normals()).program)}


def test_forward_mode_through_a_rule_with_an_array_of_integers():
    @jax.custom_jvp
    def pick(x, index):
        return x[index]

    pick.defjvp(lambda primals, tangents: (pick(*primals), tangents[0][primals[1]]))
    assert_like_jax(lambda x: jax.jvp(lambda x: pick(x, jnp.arange(2)), [x], [2 * x]), normals(3))
