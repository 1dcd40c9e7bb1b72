"""The Bernoulli Kullback-Leibler divergence, and the upper end of its confidence interval.

A probability near 1 has lost the digits of its distance from 1, so that distance is passed beside it.
"""

from typing import NamedTuple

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


class Cubic(NamedTuple):
    """A polynomial of degree three, or an array of them."""

    constant: Array
    linear: Array
    square: Array
    cube: Array

    def at(self, x: ArrayLike) -> Array:
        return self.constant + x * (self.linear + x * (self.square + x * self.cube))

    def about(self, x: ArrayLike) -> "Cubic":
        """The polynomial whose value at y is this one's at x + y."""
        square = self.square + 3 * x * self.cube
        return Cubic(self.at(x), self.linear + x * (self.square + square), square, self.cube)

    def stretched(self, factor: Array) -> "Cubic":
        """The polynomial whose value at `factor` · x is this one's at x."""
        inverse = 1 / factor
        return Cubic(self.constant, self.linear * inverse, self.square * inverse**2, self.cube * inverse**3)


def kl_upper_exponent(mean: Array, shortfall: Array, budget: ArrayLike) -> Array:
    """−ln(1 − q) for the largest q ≤ 1 with kl(mean, q) ≤ budget, elementwise; `shortfall` is 1 − mean.

    It orders bounds that would all round to 1. Where q is 1, it is the largest finite number.
    """
    return kl_upper_series(mean, shortfall, budget).constant


def kl_upper_series(mean: Array, shortfall: Array, budget: ArrayLike) -> Cubic:
    """The Taylor series in x of `kl_upper_exponent` for the budget (1 + x) · `budget`.

    It solves for z = ln((1 − p)/(1 − q)), in which the divergence (1 − p) z − p ln(q/p) is convex, free of
    cancellation near q = p, and linear as q nears 1. Each step expands z in the divergence at the last guess,
    and so raises the error to the fourth power. From a second-order start, two reach rounding error.
    """
    precision = jnp.finfo(mean.dtype)
    p = at_least(mean, precision.eps**2)
    rest = at_least(shortfall, precision.eps**2)
    budget = at_least(jnp.asarray(budget), (16 * precision.eps) ** 2)
    # Divisions are slow, so these are kept out of the loop.
    per_p = 1 / p
    per_rest = 1 / rest
    per_budget = 1 / budget

    def improved(_: Array, guess: Cubic) -> Cubic:
        z = guess.constant
        decay = jnp.expm1(-z)
        gap = -rest * decay
        divergence = rest * z - p * jnp.log1p(gap * per_p)
        # The derivatives of z in the divergence follow from dq/dz = 1 − q, and the first is q/(q − p).
        per_gap = 1 / gap
        odds = rest * (1 + decay) * per_gap
        slope = budget * (1 + p * per_gap)
        bend = budget * odds * p * per_gap
        twist = bend * (slope * (1 + 2 * odds) + bend)
        series = Cubic(z, slope, -0.5 * bend * slope, twist * slope * (1 / 6))
        return series.about(1 - divergence * per_budget)

    start = jnp.sqrt(2 * budget * p * per_rest) + budget * (2 - p) * per_rest * (1 / 3)
    series = jax.lax.fori_loop(0, 2, improved, Cubic(start, start, start, start))
    is_certain = shortfall <= 0
    constant = jnp.where(is_certain, precision.max, series.constant + jnp.log1p(p * per_rest))
    return Cubic(constant, *(jnp.where(is_certain, 0, coefficient) for coefficient in series[1:]))
