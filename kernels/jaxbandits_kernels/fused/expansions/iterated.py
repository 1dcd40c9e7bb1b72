"""Elementwise functions that need a loop: remainders, and the incomplete beta and gamma functions."""

import operator
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.extend.core import Primitive
from jax.lax import lgamma

from jaxbandits_kernels.fused.expansions.batches import map_leading_axes
from jaxbandits_kernels.fused.special import ASYMPTOTIC, stirling_series

# The terms needed grow as the root of the parameters, so this serves those up to 10¹⁰.
_MAX_TERMS = 10**6
_TOLERANCE = 2.0**-51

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
    """Repeat `refine(count, state)`, which gives the next state and whether to go on.

    The count starts at 1. The result is NaN if the terms run out.
    """

    def step(search: tuple[Array, Any, Array]) -> tuple[Array, Any, Array]:
        count, state, _ = search
        state, is_open = refine(count, state)
        return count + 1, state, is_open

    first = jnp.ones(()), start, is_needed
    _, state, is_open = jax.lax.while_loop(lambda search: search[2] & (search[0] < _MAX_TERMS), step, first)
    return jax.tree.map(lambda value: jnp.where(is_open, jnp.nan, value), state)


def _continued_fraction(
    first: Array, two_terms: Callable[[Array], Sequence[tuple[Array, Array]]], is_needed: Array
) -> Array:
    """first + a₁/(b₁ + a₂/(b₂ + ...)), where `two_terms(k)` gives (a, b) for the terms 2k − 1 and 2k.

    The convergents' numerators and denominators follow Wallis's recurrence, which needs no division but
    one now and then that keeps them in range.
    """

    def add_four_terms(count: Array, state: tuple[Array, ...]) -> tuple[tuple[Array, ...], Array]:
        # The last denominator is 1. The determinant is that of the last two convergents.
        numerator, old_numerator, old_denominator, determinant = state
        denominator = jnp.ones(())
        for a, b in (*two_terms(2 * count - 1), *two_terms(2 * count)):
            numerator, old_numerator = b * numerator + a * old_numerator, numerator
            denominator, old_denominator = b * denominator + a * old_denominator, denominator
            determinant *= a
        scale = 1 / denominator
        state = numerator * scale, old_numerator * scale, old_denominator * scale, determinant * scale**2
        return state, abs(determinant) > _TOLERANCE * abs(numerator * old_denominator)

    return _converge(add_four_terms, (first, jnp.ones(()), jnp.zeros(()), jnp.ones(())), is_needed)[0]


def _rising_factorial(x: Array, count: int) -> Array:
    return reduce(operator.mul, (x + step for step in range(count)))


def _beta_front(a: Array, b: Array, x: Array) -> Array:
    """xᵃ (1 − x)ᵇ / B(a, b), by Stirling's series at raised parameters, arranged to need two logarithms."""
    raised_a = a + ASYMPTOTIC
    raised_b = b + ASYMPTOTIC
    total = raised_a + raised_b
    inverse_total = 1 / total
    a_ratio = total / raised_a
    b_ratio = total / raised_b

    def stirling_remainder(inverse: Array) -> Array:
        return inverse * jnp.polyval(np.array(stirling_series(np.dtype(float))[::-1]), inverse**2)

    exponent = a * jnp.log(x * a_ratio) + b * jnp.log((1 - x) * b_ratio) + stirling_remainder(inverse_total)
    exponent -= stirling_remainder(a_ratio * inverse_total) + stirling_remainder(b_ratio * inverse_total)
    lowering = _rising_factorial(a, ASYMPTOTIC) * _rising_factorial(b, ASYMPTOTIC)
    lowering *= (a_ratio * b_ratio) ** ASYMPTOTIC / _rising_factorial(a + b, 2 * ASYMPTOTIC)
    return jnp.exp(exponent) * lowering * jnp.sqrt(raised_a * raised_b * inverse_total * (0.5 / np.pi))


def _incomplete_beta(a: Array, b: Array, x: Array) -> Array:
    """By the continued fraction 8.17.22 of the DLMF, from the nearer tail."""
    is_all_at_zero = (a == 0) | (b == jnp.inf)
    is_all_at_one = (b == 0) | (a == jnp.inf)
    is_valid = (a >= 0) & (b >= 0) & (x >= 0) & (x <= 1) & ~(is_all_at_zero & is_all_at_one)
    is_degenerate = is_all_at_zero | is_all_at_one | (x == 0) | (x == 1)
    is_upper = x * (a + b + 2) > a + 1
    near = jnp.where(is_upper, b, a)
    far = jnp.where(is_upper, a, b)
    point = jnp.where(is_upper, 1 - x, x)

    def two_terms(count: Array) -> Sequence[tuple[Array, Array]]:
        odd = -(near + (count - 1)) * (near + far + (count - 1)) * point
        return (odd, near + (2 * count - 1)), (count * (far - count) * point, near + 2 * count)

    tail = _beta_front(a, b, x) / _continued_fraction(near, two_terms, is_valid & ~is_degenerate)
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
        return (total + term, term), term > _TOLERANCE * total

    def two_terms(count: Array) -> Sequence[tuple[Array, Array]]:
        return [(term * (a - term), x - a + (2 * term + 1)) for term in (2 * count - 1, 2 * count)]

    total, _ = _converge(add_power, (1 / a, 1 / a), is_needed & ~is_upper)
    fraction = _continued_fraction(x - a + 1, two_terms, is_needed & is_upper)
    tail = jnp.exp(a * jnp.log(x) - x - lgamma(a)) * jnp.where(is_upper, 1 / fraction, total)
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
