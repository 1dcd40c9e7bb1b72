"""Inline, branch-free exponentials, logarithms, powers and hyperbolic functions, accurate to a few ulp.

LLVM would call the C library once per lane. As in XLA on CPU, subnormal numbers count as zero.
"""

import math
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from jaxbandits_kernels.fused.arithmetic import absolute, clamp, convert, is_nan, signed_bits
from jaxbandits_kernels.fused.floats import (
    exact_product,
    exact_sum,
    fused_multiply_add,
    is_whole,
    multiply_add,
    polynomial,
    square_root,
    with_sign,
)
from jaxbandits_kernels.fused.ir import FLOAT32, FLOAT64, INT32, Value, select

# ln 2 in two parts. The first has so few bits that its product with any exponent is exact.
_LN2 = {FLOAT32: (0.693359375, -2.1219444005469057e-4), FLOAT64: (0.6931471803691238, 1.9082149292705877e-10)}


class _ReducedExponential(NamedTuple):
    """eˣ = scale · doubling · exp(rest − exponent · the small part of ln 2)."""

    # Both are powers of two.
    scale: Value
    doubling: Value
    rest: Value
    exponent: Value

    @classmethod
    def of(cls, x: Value) -> "_ReducedExponential":
        info = np.finfo(x.dtype)
        x = clamp(x, math.log(info.tiny) - 0.25, math.log(info.max) + 0.25)
        # Adding this rounds to an integer and leaves it, with the exponent's bias, in the low bits.
        rounder = 1.5 * 2.0**info.nmant + (info.maxexp - 1)
        shifted = multiply_add(x, 1 / math.log(2), rounder)
        exponent = shifted - rounder
        # The top exponent does not fit one factor.
        top = exponent >= info.maxexp
        scale = (signed_bits(select(top, shifted - 1, shifted)) << info.nmant).bitcast(x.dtype)
        return cls(scale, select(top, x.like(2), 1), multiply_add(exponent, -_LN2[x.dtype][0], x), exponent)


def _exponential_series(x: Value) -> Value:
    """(eˣ − 1 − x)/x², for |x| < 0.35."""
    terms = 7 if x.dtype == FLOAT32 else 13
    return polynomial(x, [1 / math.factorial(order) for order in range(2, terms + 1)])


def _exponential_parts(x: Value) -> tuple[Value, Value, Value]:
    """(a, b, m) with eˣ = a b (1 + m), where a and b are powers of two and |m| < 0.42."""
    scale, doubling, rest, exponent = _ReducedExponential.of(x)
    rest = multiply_add(exponent, -_LN2[x.dtype][1], rest)
    return scale, doubling, multiply_add(rest * rest, _exponential_series(rest), rest)


def exp(x: Value) -> Value:
    scale, doubling, mantissa = _exponential_parts(x)
    # Dropping the mantissa first keeps subnormals, which are slow on some processors, from arising.
    underflows = x < math.log(np.finfo(x.dtype).tiny)
    return multiply_add(select(underflows, -1, mantissa), scale, scale) * doubling


def expm1(x: Value) -> Value:
    scale, doubling, mantissa = _exponential_parts(x)
    return multiply_add(mantissa, scale, scale - 1) * doubling


def _exponent_and_fraction(x: Value) -> tuple[Value, Value]:
    """(k, f) with x = 2ᵏ (1 + f), and 1 + f between √½ and √2."""
    bits = np.finfo(x.dtype).nmant
    exponent = (signed_bits(x) - signed_bits(x.like(math.sqrt(0.5)))) >> bits
    fraction = (signed_bits(x) - (exponent << bits)).bitcast(x.dtype) - 1
    return convert(convert(exponent, INT32), x.dtype), fraction


def _log_of_sum(x: Value, remainder: Value | None) -> Value:
    """ln(x + remainder), for a remainder below the rounding error of x."""
    info = np.finfo(x.dtype)
    exponent, f = _exponent_and_fraction(x)
    # ln(1 + f) = 2 artanh(s).
    s = f / (f + 2)
    terms = 4 if x.dtype == FLOAT32 else 10
    series = (s * s) * polynomial(s * s, [2 / (2 * order + 1) for order in range(1, terms + 1)])
    high, low = _LN2[x.dtype]
    small = exponent * low if remainder is None else multiply_add(exponent, low, remainder / x)
    result = multiply_add(exponent, high, f + multiply_add(s, series - f, small))
    result = select(x < info.tiny, select(x > -info.tiny, x.like(-np.inf), np.nan), result)
    return select(x < np.inf, result, x)


def log(x: Value) -> Value:
    return _log_of_sum(x, None)


def log1p(x: Value) -> Value:
    rounded = x + 1
    return _log_of_sum(rounded, x - (rounded - 1))


def tanh(x: Value) -> Value:
    decay = expm1(-2 * absolute(x))
    return with_sign(decay / (decay + 2), x)


def sinh(x: Value) -> Value:
    # Halving the argument puts off overflow until the result's own.
    growth = expm1(absolute(x) * 0.5)
    half = growth * 0.5 * (growth + 2)
    return with_sign(half * (1 + 0.5 / (half + 0.5)), x)


def cosh(x: Value) -> Value:
    root = exp(absolute(x) * 0.5)
    half = root * 0.5 * root
    return half + 0.25 / half


def _log1p_or_log_of_double(argument: Value, x: Value) -> Value:
    """ln(1 + argument), where that sum tends to 2x, and so may have overflowed."""
    is_huge = x > 1 / np.finfo(x.dtype).eps
    return log1p(select(is_huge, x, argument)) + select(is_huge, x.like(math.log(2)), 0)


def asinh(x: Value) -> Value:
    size = absolute(x)
    return with_sign(_log1p_or_log_of_double(size + x * x / (1 + square_root(1 + x * x)), size), x)


def acosh(x: Value) -> Value:
    excess = x - 1
    return _log1p_or_log_of_double(excess + square_root(excess) * square_root(x + 1), x)


def atanh(x: Value) -> Value:
    size = absolute(x)
    return with_sign(0.5 * log1p(2 * size / (1 - size)), x)


def cbrt(x: Value) -> Value:
    size = absolute(x)
    guess = exp(log(size) * (1 / 3))
    refined = guess + (size / (guess * guess) - guess) * (1 / 3)
    return with_sign(select(is_nan(refined) | guess.equals(0), guess, refined), x)


def _precise_log(x: Value) -> tuple[Value, Value]:
    """ln x as the sum of two float64 numbers, to about 64 bits. x is positive, normal and finite."""
    exponent, f = _exponent_and_fraction(x)
    divisor, divisor_error = exact_sum(x.like(2), f)
    s = f / divisor
    s_error = (fused_multiply_add(-s, divisor, f) - s * divisor_error) / divisor
    # ln(1 + f) = 2s + s³ (2/3 + 2s²/5 + ...), whose first two terms need their rounding errors.
    square, square_error = exact_product(s, s)
    cube, cube_error = exact_product(square, s)
    series = square * polynomial(square, [2 / (2 * order + 1) for order in range(2, 13)])
    factor, factor_error = exact_sum(x.like(2 / 3), series + float(Fraction(2, 3) - Fraction(2 / 3)))
    cubic, cubic_error = exact_product(cube, factor)
    cubic_error += cube * factor_error + (cube_error + square_error * s) * factor
    high, low = _LN2[FLOAT64]
    linear, linear_error = exact_sum(exponent * high, 2 * s)
    total, total_error = exact_sum(linear, cubic)
    errors = linear_error + total_error + cubic_error + 2 * s_error * (1 + square * (1 + square))
    return exact_sum(total, multiply_add(exponent, low, errors))


def _float64_power(size: Value, y: Value) -> Value:
    """The power of a number that is not negative. It is exact where the true result fits a float64."""
    info = np.finfo(FLOAT64)
    logarithm, logarithm_error = _precise_log(size)
    logarithm = select(size < info.tiny, -np.inf, select(size < np.inf, logarithm, size))
    product, product_error = exact_product(y, logarithm)
    scale, doubling, rest, exponent = _ReducedExponential.of(product)
    correction = multiply_add(exponent, -_LN2[FLOAT64][1], multiply_add(y, logarithm_error, product_error))
    rest, rest_error = exact_sum(rest, correction)
    leading, leading_error = exact_sum(y.like(1), rest)
    small = multiply_add(
        rest * rest, _exponential_series(rest), multiply_add(rest_error, leading, leading_error)
    )
    result = select(product > math.log(info.max) + 0.125, np.inf, (leading + small) * scale * doubling)
    return select(product < math.log(info.tiny), 0, result)


def power(x: Value, y: Value) -> Value:
    """xʸ, with the special cases of C's `pow`."""
    size = absolute(x)
    if x.dtype == FLOAT64:
        magnitude = _float64_power(size, y)
    else:
        # In float64 the logarithm's error does not show.
        magnitude = convert(exp(convert(y, FLOAT64) * log(convert(size, FLOAT64))), FLOAT32)
    magnitude = select(size.equals(1) & ~is_nan(y), 1, magnitude)
    is_odd = is_whole(y) & ~is_whole(y * 0.5)
    result = select(is_odd, with_sign(magnitude, x), magnitude)
    result = select((x < 0) & (x > -np.inf) & ~is_whole(y), np.nan, result)
    return select(y.equals(0) | x.equals(1), 1, result)
