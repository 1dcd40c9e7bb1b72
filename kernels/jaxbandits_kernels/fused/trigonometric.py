"""Inline, branch-free trigonometric functions, accurate to a few ulp.

Angles beyond 10¹⁵, where neighbouring floats are an eighth of a radian apart, give some point of the circle.
"""

import math

from jaxbandits_kernels.fused.arithmetic import absolute, clamp, convert, signed_bits
from jaxbandits_kernels.fused.floats import (
    fused_multiply_add,
    is_whole,
    multiply_add,
    nearest_whole,
    polynomial,
    square_root,
    with_sign,
)
from jaxbandits_kernels.fused.ir import FLOAT32, FLOAT64, Value, select

# π/2 as the sum of three float64 numbers.
_QUARTER_TURN = (1.5707963267948966, 6.123233995736766e-17, -1.4973849048591698e-33)


def sine_and_cosine(x: Value) -> tuple[Value, Value]:
    rest = convert(x, FLOAT64)
    quarters = nearest_whole(rest * (2 / math.pi))
    for part in _QUARTER_TURN:
        rest = fused_multiply_add(quarters, -part, rest)
    rest = convert(clamp(rest, -1, 1), x.dtype)
    square = rest * rest
    orders = range(1, 6 if x.dtype == FLOAT32 else 10)
    odd_terms = polynomial(square, [(-1) ** order / math.factorial(2 * order + 1) for order in orders])
    even_terms = polynomial(square, [(-1) ** order / math.factorial(2 * order) for order in orders])
    sine = multiply_add(rest * square, odd_terms, rest)
    cosine = multiply_add(square, even_terms, 1)
    swaps = ~is_whole(quarters * 0.5)
    sine, cosine = select(swaps, cosine, sine), select(swaps, -sine, cosine)
    flips = ~is_whole(x.code.intrinsic("floor", quarters * 0.5) * 0.5)
    return select(x.equals(0), x, select(flips, -sine, sine)), select(flips, -cosine, cosine)


def sin(x: Value) -> Value:
    return sine_and_cosine(x)[0]


def cos(x: Value) -> Value:
    return sine_and_cosine(x)[1]


def tan(x: Value) -> Value:
    sine, cosine = sine_and_cosine(x)
    return sine / cosine


def sinpi(x: Value) -> Value:
    """sin πx, which is exactly zero at whole numbers."""
    whole = nearest_whole(x)
    sine = sin(math.pi * (x - whole))
    return select(is_whole(whole * 0.5), sine, -sine)


def cospi(x: Value) -> Value:
    return sinpi(0.5 - absolute(x - 2 * nearest_whole(x * 0.5)))


def atan2(y: Value, x: Value) -> Value:
    height = absolute(y)
    width = absolute(x)
    is_steep = height > width
    slope = select(is_steep, width, height) / select(is_steep, height, width)
    # Both may be zero, or infinite.
    slope = select(height.equals(width), convert(height > 0, x.dtype), slope)
    # Measured from the diagonal, a large slope becomes a small one.
    is_large = slope > math.tan(math.pi / 8)
    slope = select(is_large, (slope - 1) / (slope + 1), slope)
    orders = range(1, 9 if x.dtype == FLOAT32 else 20)
    series = polynomial(slope * slope, [(-1) ** order / (2 * order + 1) for order in orders])
    angle = multiply_add(slope * slope * slope, series, slope)
    angle = select(is_large, angle + math.pi / 4, angle)
    angle = select(is_steep, math.pi / 2 - angle, angle)
    return with_sign(select(signed_bits(x) < 0, math.pi - angle, angle), y)


def atan(x: Value) -> Value:
    return atan2(x, x.like(1))


def _other_leg(x: Value) -> Value:
    """√(1 − x²)."""
    return square_root((1 - x) * (1 + x))


def asin(x: Value) -> Value:
    return atan2(x, _other_leg(x))


def acos(x: Value) -> Value:
    return atan2(_other_leg(x), x)
