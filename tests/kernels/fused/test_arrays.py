from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from jaxbandits_kernels.fused import NotFusable
from tests.kernels.fusing import assert_like_jax, run_fused

assert_both_lowerings = partial(assert_like_jax, also_looped=True)
RUNS = 11


def matrices(shape, dtype="float32", special=False):
    random = np.random.default_rng(0)
    values = random.integers(-4, 5, (RUNS, *shape)).astype(dtype)
    for run, value in enumerate([np.nan, np.inf, -np.inf, -0.0, np.nan] * special):
        values[run].flat[random.integers(values[run].size, size=2)] = value
    return values


def indices(size, *shape):
    """In range, negative, and far out of range."""
    choices = [0, 1, size - 1, size, size + 3, -1, -size, -size - 1, 2**31 - 1, -(2**31), size // 2]
    return (
        np.random.default_rng(size)
        .permutation(np.resize(np.int32(choices), (RUNS, *shape)).ravel())
        .reshape(RUNS, *shape)
    )


def test_rearrangements():
    def function(x):
        return (
            *(x.T, x[::-1], x[1:, ::2], x.reshape(2, 6), lax.reshape(x, (12,), (1, 0)), x[None].squeeze(0)),
            *(jnp.concatenate([x, x], 1), jnp.stack([x, -x], 1), jnp.unstack(x), jnp.split(x, [1], 1)),
            *(
                jnp.tile(x, (2, 1)),
                jnp.broadcast_to(x[0], (2, 4)),
                jnp.roll(x, 1),
                jnp.eye(3) @ x,
                jnp.tril(x),
            ),
            *(
                lax.pad(x, 7.0, [(1, -1, 1), (0, 2, 0)]),
                lax.stop_gradient(x),
                lax.pad(x, x[0, 0], [(1, 0, 1), (0, 2, 0)]),
                jnp.copy(x),
                x[:0],
                jnp.diag(x),
            ),
        )

    assert_both_lowerings(function, matrices((3, 4)))


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32"])
def test_reductions(dtype, float64):
    def function(x):
        reductions = [jnp.sum, jnp.prod, jnp.max, jnp.min, jnp.argmax, jnp.argmin, jnp.any, jnp.all]
        running = [lax.cumsum, lax.cumprod, lax.cummax, lax.cummin]
        return (
            [reduce(x, axis) for reduce in reductions for axis in (None, 0, 1)],
            [
                accumulate(x, axis, reverse)
                for accumulate in running
                for axis, reverse in ((0, False), (1, True))
            ],
            (x[:0].sum(0), x[:0].prod(), x @ x.T, jnp.einsum("ij,ij->i", x, x), jnp.outer(x[0], x[1])),
        )

    assert_both_lowerings(function, matrices((3, 4), dtype, special=dtype != "int32"))


def test_bitwise_and_logarithmic_reductions():
    assert_both_lowerings(
        lambda x: [lax.reduce_xor(x, (0,)), lax.reduce_or(x, (0,)), lax.reduce_and(x, (0,))],
        matrices((5,), "int32"),
    )
    assert_both_lowerings(
        lambda x: (lax.cumlogsumexp(x), jax.nn.logsumexp(x), jax.nn.softmax(x)),
        matrices((5,)),
        ulps=8,
        atol=8,
    )


@pytest.mark.parametrize("size", [1, 2, 7, 10])
def test_sorting(size, precision):
    def function(x):
        return jnp.sort(x), jnp.argsort(x), jnp.argsort(x, descending=True), lax.sort((x > 0, -x), num_keys=2)

    assert_both_lowerings(function, matrices((size,), precision, special=True), width=4)
    assert_both_lowerings(
        lambda x: (lax.top_k(x, min(size, 3)), jnp.searchsorted(jnp.sort(x), x)),
        matrices((size,), precision),
        width=4,
    )


@pytest.mark.parametrize("size", [5, 40])
@pytest.mark.parametrize("is_shared", [False, True])
def test_reading_at_any_index(size, is_shared):
    def function(x, i, many):
        return (
            *(x[i], x[i, i], x[many], x[many, many], x[:, i], lax.dynamic_slice(x, (i, i), (2, 2))),
            *(
                x.at[many].get(mode="fill"),
                x.at[many].get(mode="clip"),
                jnp.take_along_axis(x[:3], many[:, None], 1),
            ),
        )

    table, own = matrices((size, 3)), (indices(size), indices(size, 3))
    assert_both_lowerings(function, *(own if is_shared else (table, *own)), shared=(table[0],) * is_shared)


@pytest.mark.parametrize("size", [5, 40])
@pytest.mark.parametrize("width", [1, 8])
def test_writing_at_any_index(size, width):
    def function(x, i, many):
        return (
            *(x.at[i].set(9), x.at[i, 1].set(9, mode="clip"), x.at[many].add(x[:3]), x.at[many, i].mul(2)),
            *(x.at[many].max(1), x.at[many].min(1), x.at[:, i].subtract(1), (x > 0).at[i].set(True)),
            *(
                lax.dynamic_update_slice(x, -x[:2, :2], (i, i)),
                jax.vmap(lambda row, j: row.at[j].add(1))(x[:3], many),
                x,
            ),
        )

    assert_both_lowerings(function, matrices((size, 3)), indices(size), indices(size, 3), width=width)


def test_large_constants_are_read_from_tables():
    table = np.arange(5000, dtype=np.float32).reshape(1000, 5)
    assert_both_lowerings(lambda i: jnp.asarray(table)[i], indices(1000))


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda x: jax.lax.linalg.hessenberg(jnp.outer(x, x)), "hessenberg"),
        (lambda x: x.astype(jnp.bfloat16) * 2, "bfloat16"),
        (lambda x: jax.lax.cumlogsumexp(jnp.tile(x, 1000) * jnp.arange(3000)), "instructions"),
        (lambda x: jax.random.uniform(jax.random.key(x[0].astype(int), impl="rbg")), "random keys"),
    ],
)
def test_what_cannot_be_fused_is_named(function, reason):
    with pytest.raises(NotFusable, match=reason):
        run_fused(function, matrices((3,)))
