"""Random programs on integers, where any mix-up between lazy values and in-place writes shows exactly."""

import random

import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from jaxbandits_kernels.solvers.numerics import rarely
from tests.kernels.fusing import assert_like_jax

OPERATIONS = [
    lambda a, b, i: a + b,
    lambda a, b, i: (a * b + i) % 17,
    lambda a, b, i: jnp.where(a > b, a, -b),
    lambda a, b, i: a[::-1],
    lambda a, b, i: a - b.max(),
    lambda a, b, i: jnp.cumsum(a),
    lambda a, b, i: a.at[i].set(b[i + 1]),
    lambda a, b, i: a.at[b.argmax()].add(1),
    lambda a, b, i: a[b % len(a)],
    lambda a, b, i: jnp.concatenate([a[3:], b[:3]]),
    lambda a, b, i: (a.reshape(2, -1).T * b[:2][None]).ravel(),
    lambda a, b, i: jnp.full_like(a, i),
    lambda a, b, i: a,
    lambda a, b, i: a // 3 + (a // 3).sum() + (b // 3).min(),
    lambda a, b, i: (a.reshape(-1, 2) @ b[:2]).repeat(2) % 19,
    lambda a, b, i: (a.reshape(2, -1) @ b[::2]).repeat(len(a) // 2) % 19,
    lambda a, b, i: rarely(i % 3 == 0, lambda a: a + (b * 3)[::-1], a),
]


def block(seed, depth, arrays, i):
    choose, arrays = random.Random(seed), list(arrays)
    for _ in range(4):
        picked, inner = tuple(choose.choices(arrays, k=2)), choose.random()

        def body(j, pair, seed=inner, outer=tuple(arrays[-1:])):
            return block(seed, depth - 1, (*outer, *pair), j)

        kind = choose.randrange(6) if depth else 5
        if kind == 0:
            arrays += lax.fori_loop(0, i % 4, body, picked)
        elif kind == 1:
            arrays += lax.fori_loop(0, 2, body, picked)
        elif kind == 2:
            arrays += lax.cond(picked[0][0] > 0, body, lambda j, pair: pair[::-1], i, picked)
        else:
            arrays.append(choose.choice(OPERATIONS)(*picked, i))
    return arrays[-1], choose.choice(arrays)


@pytest.mark.parametrize(
    "seed", [*range(15), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(15, 60))]
)
@pytest.mark.parametrize("size", [20, 70, 140])
def test_random_program(seed, size):
    own, shared = np.random.default_rng(seed).integers(-9, 10, (2, 9, size), np.int32)

    def program(table, x, i):
        return block(seed, 2, (table, x, x + 1), i)

    assert_like_jax(program, own, np.arange(9, dtype=np.int32), shared=(shared[0],), width=4)
