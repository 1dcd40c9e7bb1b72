"""Scalar operations with JAX's meaning at the edges, where LLVM's is undefined or differs."""

import operator
from collections.abc import Sequence
from functools import reduce

import numpy as np
from numpy.typing import DTypeLike

from jaxbandits_kernels.fused.ir import BOOL, Value, select


def is_nan(x: Value) -> Value:
    return x.differs(x)


def signed_bits(x: Value) -> Value:
    return x.bitcast(f"i{x.dtype.itemsize}")


def unsigned_bits(x: Value) -> Value:
    return x.bitcast(f"u{x.dtype.itemsize}")


def convert(x: Value, dtype: DTypeLike) -> Value:
    """`x` in another type. Floats saturate on the way to integers, and NaN becomes 0."""
    code = x.code
    source = x.dtype
    target = np.dtype(dtype)
    if source == target:
        return x
    if target == BOOL:
        return x.differs(0)
    if source.kind == "f" and target.kind != "f":
        # LLVM's own saturating conversion goes lane by lane on x86.
        limits = np.iinfo(target.name)
        whole = x.cast("fptosi" if target.kind == "i" else "fptoui", target)
        whole = select(
            x <= float(limits.min), limits.min, select(x >= float(limits.max + 1), limits.max, whole)
        )
        return select(is_nan(x), 0, whole)
    if x.constant is not None:
        return code.constant(x.constant, target)
    if x.template.startswith("sext") and x.operands[0].dtype == target:
        return x.operands[0]
    if source.kind == "f":
        return x.cast("fpext" if target.itemsize > source.itemsize else "fptrunc", target)
    if target.kind == "f" and source == BOOL:
        return select(x, code.constant(1, target), 0)
    if target.kind == "f":
        return x.cast("sitofp" if source.kind == "i" else "uitofp", target)
    if source == BOOL or target.itemsize > source.itemsize:
        widened = x.cast("sext" if source.kind == "i" else "zext", target)
        widened.limits = x.limits if target.kind == "i" else None
        return widened
    return x.cast("trunc", target) if target.itemsize < source.itemsize else x.bitcast(target)


def extreme(values: Sequence[Value], largest: bool) -> Value:
    """The maximum or minimum, which is NaN if any value is."""

    def better(best: Value, other: Value) -> Value:
        return select(other > best if largest else other < best, other, best)

    # A comparison with NaN is false, so `better` keeps a NaN that comes first and drops a later one.
    first, *rest = sorted(values, key=lambda value: value.constant is not None)
    best = reduce(better, rest, first)
    flags = [is_nan(value) for value in rest if value.dtype.kind == "f"]
    return select(reduce(operator.or_, flags), np.nan, best) if flags else best


def maximum(x: Value, y: Value) -> Value:
    return extreme([x, y], largest=True)


def minimum(x: Value, y: Value) -> Value:
    return extreme([x, y], largest=False)


def clamp(x: Value, low: object, high: object) -> Value:
    return minimum(maximum(x, x.like(low)), x.like(high))


def absolute(x: Value) -> Value:
    return x.code.intrinsic("fabs", x) if x.dtype.kind == "f" else select(x < 0, -x, x)


def sign(x: Value) -> Value:
    return select(x > 0, 1, select(x < 0, -1, x))


def _instruction(opcode: str, x: Value, y: Value) -> Value:
    x, y = x.code.align(x, y)
    return x.code.pure(x.dtype, x.varying, f"{opcode} {x.type} {{0}}, {{1}}", x, y)


def _integer_division(opcode: str, x: Value, y: Value, if_zero: Value) -> Value:
    # The processor traps on a zero divisor, and on the least integer over −1.
    traps = y.equals(0)
    if x.dtype.kind == "i":
        traps |= x.equals(np.iinfo(x.dtype).min) & y.equals(-1)
    signedness = "s" if x.dtype.kind == "i" else "u"
    return select(y.equals(0), if_zero, _instruction(signedness + opcode, x, select(traps, 1, y)))


def divide(x: Value, y: Value) -> Value:
    return x / y if x.dtype.kind == "f" else _integer_division("div", x, y, ~x.like(0))


def remainder(x: Value, y: Value) -> Value:
    return _integer_division("rem", x, y, x)


def _shift_fits(bits: Value) -> Value:
    return unsigned_bits(bits) < 8 * bits.dtype.itemsize


def _shift_count(bits: Value) -> Value:
    # Without the mask, LLVM's NVPTX target drops the range check and reads only the low 32 bits.
    return bits & 63 if bits.dtype.itemsize == 8 else bits


def shift_left(x: Value, bits: Value) -> Value:
    return select(_shift_fits(bits), x << _shift_count(bits), 0)


def shift_right_logical(x: Value, bits: Value) -> Value:
    return select(_shift_fits(bits), unsigned_bits(x) >> unsigned_bits(_shift_count(bits)), 0).bitcast(
        x.dtype
    )


def shift_right_arithmetic(x: Value, bits: Value) -> Value:
    bits = select(_shift_fits(bits), bits, 8 * x.dtype.itemsize - 1)
    return (signed_bits(x) >> signed_bits(bits)).bitcast(x.dtype)


def leading_zeros(x: Value) -> Value:
    function = f"llvm.ctlz.{x.code.suffix(x.dtype, x.varying)}"
    zero_is_poison = x.code.constant(False, BOOL)
    return x.code.pure(
        x.dtype, x.varying, x.code.call_text(x.type, function, x, zero_is_poison), x, zero_is_poison
    )


def integer_power(x: Value, exponent: int) -> Value:
    if exponent < 0:
        return 1 / integer_power(x, -exponent)
    if exponent < 2:
        return x if exponent else x.like(1)
    half = integer_power(x * x, exponent // 2)
    return half * x if exponent % 2 else half


def total_order(x: Value) -> Value:
    """An integer that sorts as floats do in IEEE 754's total order."""
    if x.dtype.kind != "f":
        return x
    bits = signed_bits(x)
    return select(bits < 0, bits ^ np.iinfo(bits.dtype).max, bits)


def next_after(x: Value, towards: Value) -> Value:
    stepped = signed_bits(x) + select((towards > x).equals(x > 0), signed_bits(x).like(1), -1)
    least = x.code.intrinsic("copysign", x.like(np.finfo(x.dtype).smallest_subnormal), towards)
    moved = select(x.equals(towards), towards, select(x.equals(0), least, stepped.bitcast(x.dtype)))
    return select(is_nan(x) | is_nan(towards), np.nan, moved)
