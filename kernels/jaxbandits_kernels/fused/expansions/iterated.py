"""Elementwise functions that need a loop: remainders, and the incomplete beta and gamma functions."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.extend.core import Primitive
from jax.lax import lgamma

from jaxbandits_kernels.fused.expansions.batches import map_leading_axes

# The terms needed grow as the root of the parameters, so this serves those up to 10¹⁰.
_MAX_TERMS = 10**6
_TOLERANCE = 2.0**-51
_TINY = 1e-300

# Its rule is `floats.partial_remainder`.
_partial_remainder = Primitive("partial_remainder")
_partial_remainder.def_abstract_eval(lambda dividend, _: dividend)


def float_remainder(dividend: Array, divisor: Array) -> Array:
    """The loop runs only for a quotient that is too large for a mantissa."""
    dividend, divisor = jnp.broadcast_arrays(dividend, divisor)
    return jax.lax.while_loop(
        lambda rest: (abs(rest) >= abs(divisor)).any(),
        lambda rest: _partial_remainder.bind(rest, divisor),
        _partial_remainder.bind(dividend, divisor),
    )


def _converge(refine: Callable[[Array, Any], tuple[Any, Array]], start: Any, is_needed: Array) -> Any:
    """Repeat `refine(count, state)`, which gives the next state and its relative change, until that is small.

    The count starts at 1. The result is NaN if the terms run out.
    """

    def step(search: tuple[Array, Any, Array]) -> tuple[Array, Any, Array]:
        count, state, _ = search
        state, change = refine(count, state)
        return count + 1, state, abs(change) > _TOLERANCE

    first = jnp.ones(()), start, is_needed
    _, state, is_open = jax.lax.while_loop(lambda search: search[2] & (search[0] < _MAX_TERMS), step, first)
    return jax.tree.map(lambda value: jnp.where(is_open, jnp.nan, value), state)


class _ContinuedFraction(NamedTuple):
    """b₀ + a₁/(b₁ + a₂/(b₂ + ...)) by Lentz's method, which follows the ratios of its convergents."""

    value: Array
    numerator_ratio: Array
    denominator_ratio: Array

    @classmethod
    def starting_at(cls, first: Array) -> "_ContinuedFraction":
        return cls(first, first, jnp.zeros_like(first))

    def extended(self, a: Array, b: Array | float) -> "_ContinuedFraction":
        above = _nonzero(b + a / self.numerator_ratio)
        below = 1 / _nonzero(b + a * self.denominator_ratio)
        return _ContinuedFraction(self.value * (above * below), above, below)

    @property
    def last_change(self) -> Array:
        return self.numerator_ratio * self.denominator_ratio - 1


def _nonzero(value: Array) -> Array:
    return jnp.where(abs(value) < _TINY, _TINY, value)


def _incomplete_beta(a: Array, b: Array, x: Array) -> Array:
    """By the continued fraction 8.17.22 of the DLMF, from the nearer tail."""
    is_all_at_zero = (a == 0) | (b == jnp.inf)
    is_all_at_one = (b == 0) | (a == jnp.inf)
    is_valid = (a >= 0) & (b >= 0) & (x >= 0) & (x <= 1) & ~(is_all_at_zero & is_all_at_one)
    is_degenerate = is_all_at_zero | is_all_at_one | (x == 0) | (x == 1)
    log_gammas = jax.lax.map(lgamma, jnp.stack([a + b, a, b]))
    log_front = a * jnp.log(x) + b * jnp.log1p(-x) + log_gammas[0] - log_gammas[1] - log_gammas[2]
    is_upper = x * (a + b + 2) > a + 1
    near = jnp.where(is_upper, b, a)
    far = jnp.where(is_upper, a, b)
    point = jnp.where(is_upper, 1 - x, x)

    def add_two_terms(count: Array, fraction: _ContinuedFraction) -> tuple[_ContinuedFraction, Array]:
        top = near + 2 * count
        odd = -(near + (count - 1)) * (near + far + (count - 1)) / ((near + 2 * (count - 1)) * (top - 1))
        fraction = fraction.extended(odd * point, 1)
        change = fraction.last_change
        return fraction.extended(count * (far - count) / ((top - 1) * top) * point, 1), change

    fraction = _converge(
        add_two_terms, _ContinuedFraction.starting_at(jnp.ones(())), is_valid & ~is_degenerate
    )
    tail = jnp.exp(log_front) / (near * fraction.value)
    limit = (x == 1) | (is_all_at_zero & (x > 0))
    return jnp.where(is_valid, jnp.where(is_degenerate, limit, jnp.where(is_upper, 1 - tail, tail)), jnp.nan)


def _incomplete_gammas(a: Array, x: Array) -> tuple[Array, Array]:
    """Both functions, from the lower one's power series or the upper one's continued fraction."""
    is_valid = (a >= 0) & (x >= 0) & ((a > 0) | (x > 0))
    is_one = (a == 0) | (x == jnp.inf)
    is_degenerate = is_one | (x == 0) | (a == jnp.inf)
    is_needed = is_valid & ~is_degenerate
    is_upper = x > a + 1

    def add_power(count: Array, series: tuple[Array, Array]) -> tuple[tuple[Array, Array], Array]:
        total, term = series
        term *= x / (a + count)
        return (total + term, term), term / total

    def add_term(count: Array, fraction: _ContinuedFraction) -> tuple[_ContinuedFraction, Array]:
        fraction = fraction.extended(count * (a - count), x - a + (2 * count + 1))
        return fraction, fraction.last_change

    total, _ = _converge(add_power, (1 / a, 1 / a), is_needed & ~is_upper)
    fraction = _converge(add_term, _ContinuedFraction.starting_at(x - a + 1), is_needed & is_upper)
    tail = jnp.exp(a * jnp.log(x) - x - lgamma(a)) * jnp.where(is_upper, 1 / fraction.value, total)
    tail = jnp.where(is_valid, jnp.where(is_degenerate, 0, tail), jnp.nan)
    is_upper = jnp.where(is_degenerate, is_one, is_upper)
    return jnp.where(is_upper, 1 - tail, tail), jnp.where(is_upper, tail, 1 - tail)


def _for_each_element(function: Callable[..., Array]) -> Callable[..., Array]:
    """Each element has a loop of its own, in float64, since large logarithms cancel in these functions."""

    def expander(*operands: Array) -> Array:
        def in_float64(*numbers: Array) -> Array:
            return function(*(number.astype(jnp.float64) for number in numbers)).astype(numbers[0].dtype)

        with jax.enable_x64(True):
            return map_leading_axes(in_float64, 0, *jnp.broadcast_arrays(*operands))

    return expander


EXPANDERS: dict[str, Callable[..., Any]] = {
    "regularized_incomplete_beta": _for_each_element(_incomplete_beta),
    "igamma": _for_each_element(lambda a, x: _incomplete_gammas(a, x)[0]),
    "igammac": _for_each_element(lambda a, x: _incomplete_gammas(a, x)[1]),
}
