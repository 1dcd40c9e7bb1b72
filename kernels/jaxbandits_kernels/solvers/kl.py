"""The Bernoulli Kullback-Leibler divergence, and the upper end of its confidence interval.

A probability near 1 has lost the digits of its distance from 1, so that distance is passed beside it.
"""

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxbandits_kernels.solvers.numerics import at_least


def bernoulli_kl(p: Array, q: Array, rests: tuple[Array, Array] | None = None) -> Array:
    """kl(p, q), elementwise, where `rests` are 1 − p and 1 − q.

    It keeps its digits near p = q, and clips p and q to [0, 1].
    """

    def term(share: Array, base: Array, surplus: Array) -> Array:
        ratio = surplus / base
        return jnp.where(ratio > -1, share * jnp.log1p(ratio), 0)

    if rests is None:
        rests = (1 - p, 1 - q)
    p, q, p_rest, q_rest = (jnp.clip(each, 0, 1) for each in (p, q, *rests))
    surplus = jnp.where(q > 0.5, q_rest - p_rest, p - q)
    return term(p, q, surplus) + term(p_rest, q_rest, -surplus)


def kl_upper_exponent(mean: Array, shortfall: Array, budget: ArrayLike) -> Array:
    """−ln(1 − q) for the largest q ≤ 1 with kl(mean, q) ≤ budget, elementwise; `shortfall` is 1 − mean.

    It orders bounds that would all round to 1. Where q is 1, it is the largest finite number.

    Newton's method runs on z = ln((1 − p)/(1 − q)), in which the divergence
    (1 − p) z − p ln(q/p) is convex, free of cancellation near q = p, and linear as q nears 1.
    It starts from a second-order expansion, so a fixed number of steps reaches rounding error.
    """
    precision = jnp.finfo(mean.dtype)
    p = at_least(mean, precision.eps**2)
    rest = at_least(shortfall, precision.eps**2)
    budget = at_least(jnp.asarray(budget), (16 * precision.eps) ** 2)
    # Divisions are slow, so these are kept out of the loop.
    per_p = 1 / p
    per_rest = 1 / rest

    def newton(_: Array, z: Array) -> Array:
        gap = -rest * jnp.expm1(-z)
        return z - (rest * z - p * jnp.log1p(gap * per_p) - budget) * (p + gap) / gap

    start = jnp.sqrt(2 * budget * p * per_rest) + budget * (2 - p) * per_rest * (1 / 3)
    steps = 2 if precision.bits == 32 else 4
    exponent = jax.lax.fori_loop(0, steps, newton, start) + jnp.log1p(p / rest)
    return jnp.where(shortfall <= 0, precision.max, exponent)
