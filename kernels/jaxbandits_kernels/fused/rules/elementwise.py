"""Primitives that act on each element alone."""

import math
import operator
from collections.abc import Callable
from functools import partial, reduce

import numpy as np
from jax import lax

from jaxbandits_kernels.fused import arithmetic, floats, special, transcendental, trigonometric
from jaxbandits_kernels.fused.arithmetic import convert, total_order
from jaxbandits_kernels.fused.arrays import map_elements
from jaxbandits_kernels.fused.interpreter import Interpreter, rule
from jaxbandits_kernels.fused.ir import BOOL, FLOAT64, NotFusable, Value, select
from jaxbandits_kernels.fused.program import Step


def _intrinsic(name: str) -> Callable[[Value], Value]:
    return lambda x: x.code.intrinsic(name, x)


def _power(x: Value, y: Value) -> Value:
    y = convert(y, x.dtype)
    if y.constant is not None and y.constant in range(-4, 5):
        return arithmetic.integer_power(x, int(y.constant))
    if y.constant in (0.5, -0.5) and x.dtype == FLOAT64:
        # Unlike a square root, a power of −0 or −∞ is positive.
        root = select(x.equals(-np.inf), np.inf, arithmetic.absolute(x.code.intrinsic("sqrt", x)))
        return root if y.constant > 0 else 1 / root
    return transcendental.power(x, y)


def _multiply_add(x: Value, y: Value, addend: Value) -> Value:
    return floats.multiply_add(x, y, addend) if x.dtype.kind == "f" else x * y + addend


def _polynomial(x: Value, *coefficients: Value) -> Value:
    return reduce(lambda total, coefficient: _multiply_add(x, total, coefficient), reversed(coefficients))


_FUNCTIONS: dict[str, Callable[..., Value]] = {
    "add": operator.add,
    "add_any": operator.add,
    "sub": operator.sub,
    "div": arithmetic.divide,
    "rem": arithmetic.remainder,
    "partial_remainder": floats.partial_remainder,
    "neg": operator.neg,
    "abs": arithmetic.absolute,
    "sign": arithmetic.sign,
    "max": arithmetic.maximum,
    "min": arithmetic.minimum,
    "clamp": lambda low, x, high: arithmetic.clamp(x, low, high),
    "square": lambda x: x * x,
    "one_minus_square": lambda x: (1 + x) * (1 - x),
    "fma": floats.fused_multiply_add,
    "fmuladd": _multiply_add,
    "polynomial": _polynomial,
    "pow": _power,
    "sqrt": _intrinsic("sqrt"),
    "rsqrt": lambda x: 1 / x.code.intrinsic("sqrt", x),
    "floor": _intrinsic("floor"),
    "ceil": _intrinsic("ceil"),
    "is_finite": lambda x: arithmetic.absolute(x) < np.inf,
    "nextafter": arithmetic.next_after,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "not": operator.invert,
    "shift_left": arithmetic.shift_left,
    "shift_right_logical": arithmetic.shift_right_logical,
    "shift_right_arithmetic": arithmetic.shift_right_arithmetic,
    "population_count": _intrinsic("ctpop"),
    "clz": arithmetic.leading_zeros,
    "eq": Value.equals,
    "ne": Value.differs,
    "lt": operator.lt,
    "le": operator.le,
    "gt": operator.gt,
    "ge": operator.ge,
    "eq_to": lambda x, y: total_order(x).equals(total_order(y)),
    "lt_to": lambda x, y: total_order(x) < total_order(y),
    "le_to": lambda x, y: total_order(x) <= total_order(y),
    "exp": transcendental.exp,
    "exp2": lambda x: transcendental.exp(x * math.log(2)),
    "expm1": transcendental.expm1,
    "log": transcendental.log,
    "log2": lambda x: transcendental.log(x) / math.log(2),
    "exp2m1": lambda x: transcendental.expm1(x * math.log(2)),
    "log2p1": lambda x: transcendental.log1p(x) / math.log(2),
    "log1p": transcendental.log1p,
    "logistic": lambda x: 1 / (1 + transcendental.exp(-x)),
    "tanh": transcendental.tanh,
    "sinh": transcendental.sinh,
    "cosh": transcendental.cosh,
    "asinh": transcendental.asinh,
    "acosh": transcendental.acosh,
    "atanh": transcendental.atanh,
    "cbrt": transcendental.cbrt,
    "sin": trigonometric.sin,
    "cos": trigonometric.cos,
    "tan": trigonometric.tan,
    "asin": trigonometric.asin,
    "acos": trigonometric.acos,
    "atan": trigonometric.atan,
    "atan2": trigonometric.atan2,
    "sinpi": trigonometric.sinpi,
    "cospi": trigonometric.cospi,
    "tanpi": lambda x: trigonometric.sinpi(x) / trigonometric.cospi(x),
    "asinpi": lambda x: trigonometric.asin(x) / math.pi,
    "acospi": lambda x: trigonometric.acos(x) / math.pi,
    "atanpi": lambda x: trigonometric.atan(x) / math.pi,
    "atan2pi": lambda y, x: trigonometric.atan2(y, x) / math.pi,
    "erf": special.erf,
    "erfc": special.erfc,
    "erf_inv": special.erf_inv,
    "lgamma": special.lgamma,
    "digamma": special.digamma,
}


PRIMITIVES = [
    *_FUNCTIONS,
    "mul",
    "integer_pow",
    "round",
    "convert_element_type",
    "bitcast_convert_type",
    "select_n",
]


@rule(*_FUNCTIONS)
def _plain(_: Interpreter, step: Step, *operands: np.ndarray) -> np.ndarray:
    return map_elements(_FUNCTIONS[step.primitive], *operands)


def product(x: Value, y: Value, dtype: np.dtype) -> Value:
    x = convert(x, dtype)
    y = convert(y, dtype)
    return x & y if dtype == BOOL else x * y


@rule("mul")
def _multiply(_: Interpreter, step: Step, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return map_elements(partial(product, dtype=step.outputs[0].dtype), left, right)


@rule("integer_pow")
def _integer_power(_: Interpreter, step: Step, operand: np.ndarray) -> np.ndarray:
    return map_elements(partial(arithmetic.integer_power, exponent=step.params["y"]), operand)


@rule("round")
def _round(_: Interpreter, step: Step, operand: np.ndarray) -> np.ndarray:
    to_even = step.params["rounding_method"] == lax.RoundingMethod.TO_NEAREST_EVEN
    return map_elements(_intrinsic("roundeven" if to_even else "round"), operand)


@rule("convert_element_type")
def _convert(_: Interpreter, step: Step, operand: np.ndarray) -> np.ndarray:
    return map_elements(partial(convert, dtype=step.outputs[0].dtype), operand)


@rule("bitcast_convert_type")
def _bitcast(_: Interpreter, step: Step, operand: np.ndarray) -> np.ndarray:
    if step.outputs[0].shape != step.inputs[0].shape:
        raise NotFusable("a bitcast between types of different sizes is not supported")
    return map_elements(partial(Value.bitcast, dtype=step.outputs[0].dtype), operand)


@rule("select_n")
def _select(_: Interpreter, step: Step, *operands: np.ndarray) -> np.ndarray:
    def choose(which: Value, chosen: Value, *others: Value) -> Value:
        for case, other in enumerate(others, 1):
            chosen = select(which if which.dtype == BOOL else which >= case, other, chosen)
        return chosen

    return map_elements(choose, *operands)
