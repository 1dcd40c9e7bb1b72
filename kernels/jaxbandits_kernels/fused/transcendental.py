"""Inline, branch-free exponentials, logarithms and their relatives, accurate to a few ulp.

LLVM would call the C library once per lane. As in XLA on CPU, subnormal numbers count as zero.
"""

import itertools
import math
from collections.abc import Sequence
from functools import cache

import numpy as np
from scipy import special

from jaxbandits_kernels.fused.arithmetic import absolute, clamp, convert, is_nan, signed_bits
from jaxbandits_kernels.fused.ir import FLOAT32, FLOAT64, INT32, Value, select

# ln 2 in two parts. The first has so few bits that its product with any exponent is exact.
_LN2 = {FLOAT32: (0.693359375, -2.1219444005469057e-4), FLOAT64: (0.6931471803691238, 1.9082149292705877e-10)}


def _multiply_add(a: Value, b: object, c: object) -> Value:
    return a.code.intrinsic("fmuladd", a, a.like(b), a.like(c))


def _polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """Horner's rule; the constant coefficient comes first."""
    result = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        result = _multiply_add(x, result, coefficient)
    return result


def _exponential_parts(x: Value) -> tuple[Value, Value, Value]:
    """(a, b, m) with eˣ = a b (1 + m), where a and b are powers of two and |m| < 0.42."""
    info = np.finfo(x.dtype)
    x = clamp(x, math.log(info.tiny) - 0.25, math.log(info.max) + 0.25)
    # Adding this rounds to an integer and leaves it, with the exponent's bias, in the low bits.
    rounder = 1.5 * 2.0**info.nmant + (info.maxexp - 1)
    shifted = _multiply_add(x, 1 / math.log(2), rounder)
    exponent = shifted - rounder
    high, low = _LN2[x.dtype]
    rest = _multiply_add(exponent, -low, _multiply_add(exponent, -high, x))
    terms = 7 if x.dtype == FLOAT32 else 13
    series = _polynomial(rest, [1 / math.factorial(power) for power in range(2, terms + 1)])
    # The top exponent does not fit one factor.
    top = exponent >= info.maxexp
    scale = (signed_bits(select(top, shifted - 1, shifted)) << info.nmant).bitcast(x.dtype)
    return scale, select(top, x.like(2), 1), _multiply_add(rest * rest, series, rest)


def exp(x: Value) -> Value:
    scale, doubling, mantissa = _exponential_parts(x)
    # Dropping the mantissa first keeps subnormals, which are slow on some processors, from arising.
    underflows = x < math.log(np.finfo(x.dtype).tiny)
    return _multiply_add(select(underflows, -1, mantissa), scale, scale) * doubling


def expm1(x: Value) -> Value:
    scale, doubling, mantissa = _exponential_parts(x)
    return _multiply_add(mantissa, scale, scale - 1) * doubling


def _log_of_sum(x: Value, remainder: Value | None) -> Value:
    """ln(x + remainder), for a remainder below the rounding error of x."""
    info = np.finfo(x.dtype)
    offset = signed_bits(x) - signed_bits(x.like(math.sqrt(0.5)))
    power = offset >> info.nmant
    # x = 2^power (1 + f), with 1 + f between √½ and √2; and ln(1 + f) = 2 artanh(s).
    f = (signed_bits(x) - (power << info.nmant)).bitcast(x.dtype) - 1
    s = f / (f + 2)
    terms = 4 if x.dtype == FLOAT32 else 10
    series = (s * s) * _polynomial(s * s, [2 / (2 * order + 1) for order in range(1, terms + 1)])
    exponent = convert(convert(power, INT32), x.dtype)
    high, low = _LN2[x.dtype]
    small = exponent * low if remainder is None else _multiply_add(exponent, low, remainder / x)
    result = _multiply_add(exponent, high, f + _multiply_add(s, series - f, small))
    result = select(x < info.tiny, select(x > -info.tiny, x.like(-np.inf), np.nan), result)
    return select(x < np.inf, result, x)


def log(x: Value) -> Value:
    return _log_of_sum(x, None)


def log1p(x: Value) -> Value:
    rounded = x + 1
    return _log_of_sum(rounded, x - (rounded - 1))


def tanh(x: Value) -> Value:
    decay = expm1(-2 * absolute(x))
    return x.code.intrinsic("copysign", decay / (decay + 2), x)


def float32_power(x: Value, y: Value) -> Value:
    """xʸ, computed in float64 so that the logarithm's error does not show."""
    magnitude = convert(exp(convert(y, FLOAT64) * log(convert(absolute(x), FLOAT64))), FLOAT32)
    magnitude = select(absolute(x).equals(1) & ~is_nan(y), 1, magnitude)
    whole = x.code.intrinsic("floor", y).equals(y)
    odd = whole & x.code.intrinsic("floor", y * 0.5).differs(y * 0.5)
    result = select(odd, x.code.intrinsic("copysign", magnitude, x), magnitude)
    result = select((x < 0) & (x > -np.inf) & ~whole, np.nan, result)
    return select(y.equals(0) | x.equals(1), 1, result)


@cache
def _erf_inv_pieces(dtype: np.dtype) -> list[tuple[float, float, list[float]]]:
    """Polynomials for erf⁻¹(x)/x over intervals of r = √(−ln(1 − x²)), where it is smooth."""

    def ratio(r: np.ndarray) -> np.ndarray:
        x = np.sqrt(-np.expm1(-(r**2)))
        return np.where(x < 0.5, special.erfinv(x), special.erfcinv(np.exp(-(r**2)) / (1 + x))) / x

    edges = (0, 2, 4.1) if dtype == FLOAT32 else (0, 1.5, 3, 6.1)
    degree = 11 if dtype == FLOAT32 else 22
    pieces = []
    for low, high in itertools.pairwise(edges):
        fit = np.polynomial.Chebyshev.interpolate(ratio, degree, (low, high))
        pieces.append((low, high, list(np.polynomial.chebyshev.cheb2poly(fit.coef))))
    return pieces


def erf_inv(x: Value) -> Value:
    r = x.code.intrinsic("sqrt", absolute(log((1 - x) * (1 + x))))
    ratio = x.like(np.nan)
    for low, high, coefficients in _erf_inv_pieces(x.dtype):
        local = _multiply_add(r, 2 / (high - low), -(high + low) / (high - low))
        ratio = select(r >= low, _polynomial(local, coefficients), ratio)
    return x * select(absolute(x).equals(1), np.inf, ratio)
