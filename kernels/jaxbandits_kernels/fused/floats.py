"""Correctly rounded operations on floats, from which the inline functions are built."""

from collections.abc import Sequence

import numpy as np

from jaxbandits_kernels.fused.arithmetic import absolute, maximum, signed_bits
from jaxbandits_kernels.fused.ir import Value, select


def multiply_add(a: Value, b: object, c: object) -> Value:
    return a.code.intrinsic("fmuladd", a, a.like(b), a.like(c))


def fused_multiply_add(a: Value, b: object, c: object) -> Value:
    """a b + c, rounded once even on a processor that has no instruction for it."""
    return a.code.intrinsic("fma", a, a.like(b), a.like(c))


def exact_product(a: Value, b: Value) -> tuple[Value, Value]:
    """The rounded product, and its rounding error."""
    product = a * b
    return product, fused_multiply_add(a, b, -product)


def exact_sum(larger: Value, smaller: Value) -> tuple[Value, Value]:
    """The rounded sum, and its rounding error."""
    total = larger + smaller
    return total, smaller - (total - larger)


def square_root(x: Value) -> Value:
    return x.code.intrinsic("sqrt", x)


def with_sign(magnitude: Value, sign: Value) -> Value:
    return sign.code.intrinsic("copysign", magnitude, sign)


def nearest_whole(x: Value) -> Value:
    return x.code.intrinsic("roundeven", x)


def is_whole(x: Value) -> Value:
    return x.code.intrinsic("floor", x).equals(x)


def polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """Horner's rule; the constant coefficient comes first."""
    result = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        result = multiply_add(x, result, coefficient)
    return result


def partial_remainder(x: Value, y: Value) -> Value:
    """C's `fmod`, if the quotient fits a mantissa. If not, the remainder by y times a power of two.

    Either is exact, so repeating this gives `fmod`. A subnormal y counts as zero.
    """
    info = np.finfo(x.dtype)
    dividend = absolute(x)
    divisor = absolute(y)
    exponent_gap = (signed_bits(dividend) >> info.nmant) - (signed_bits(divisor) >> info.nmant)
    doublings = maximum(exponent_gap - (info.nmant - 1), exponent_gap.like(0))
    scaled = (signed_bits(divisor) + (doublings << info.nmant)).bitcast(x.dtype)
    rest = fused_multiply_add(-x.code.intrinsic("floor", dividend / scaled), scaled, dividend)
    # The quotient may have been rounded up to a whole number.
    rest = select(rest < 0, rest + scaled, rest)
    return select(divisor >= info.tiny, select(dividend < divisor, x, with_sign(rest, x)), np.nan)
