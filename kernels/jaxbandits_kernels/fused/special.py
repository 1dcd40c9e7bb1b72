"""Inline, branch-free error functions and gamma functions."""

import itertools
import math
from collections.abc import Callable
from functools import cache

import numpy as np
from scipy import special

from jaxbandits_kernels.fused.arithmetic import absolute, minimum
from jaxbandits_kernels.fused.floats import (
    exact_product,
    is_whole,
    multiply_add,
    nearest_whole,
    polynomial,
    square_root,
    with_sign,
)
from jaxbandits_kernels.fused.ir import FLOAT32, Value, select
from jaxbandits_kernels.fused.transcendental import exp, log
from jaxbandits_kernels.fused.trigonometric import sine_and_cosine, sinpi

# Beyond this, erfc underflows.
_ERFC_LIMIT = 28
_ERFC_CENTRE = 3
# From here on, the gamma functions have their asymptotic series, with this many terms in float32 and float64.
ASYMPTOTIC = 8
_BERNOULLI_TERMS = {4: 3, 8: 9}


def _fit(function: Callable[[np.ndarray], np.ndarray], degree: int, low: float, high: float) -> list[float]:
    """A polynomial close to `function`, in a variable that goes from −1 at `low` to 1 at `high`."""
    fit = np.polynomial.Chebyshev.interpolate(function, degree, (low, high))
    return list(np.polynomial.chebyshev.cheb2poly(fit.coef))


@cache
def _erfc_polynomial(dtype: np.dtype) -> list[float]:
    """(x + c) exp(x²) erfc(x), as a function of (x − c)/(x + c), in which it is smooth up to x = ∞."""

    def scaled(ratio: np.ndarray) -> np.ndarray:
        x = _ERFC_CENTRE * (1 + ratio) / (1 - ratio)
        return (x + _ERFC_CENTRE) * special.erfcx(x)

    degree = 11 if dtype == FLOAT32 else 25
    first = np.polynomial.Polynomial(_fit(scaled, degree, -1, 1))
    # Fitting the residual removes the first fit's rounding errors.
    return list(np.add(first.coef, _fit(lambda ratio: scaled(ratio) - first(ratio), degree, -1, 1)))


def _erfc_of_size(x: Value) -> Value:
    size = minimum(absolute(x), x.like(_ERFC_LIMIT))
    inverse = 1 / (size + _ERFC_CENTRE)
    scaled = polynomial((size - _ERFC_CENTRE) * inverse, _erfc_polynomial(x.dtype)) * inverse
    square, square_error = exact_product(size, size)
    return exp(-square) * multiply_add(scaled, -square_error, scaled)


def _erf_near_zero(x: Value) -> Value:
    """Taylor's series, for |x| < 1."""
    orders = range(11 if x.dtype == FLOAT32 else 19)
    series = [(-1) ** order / (math.factorial(order) * (2 * order + 1)) for order in orders]
    return x * polynomial(x * x, [2 / math.sqrt(math.pi) * term for term in series])


def erf(x: Value) -> Value:
    return select(absolute(x) < 1, _erf_near_zero(x), with_sign(1 - _erfc_of_size(x), x))


def erfc(x: Value) -> Value:
    tail = _erfc_of_size(x)
    return select(absolute(x) < 0.5, 1 - _erf_near_zero(x), select(x < 0, 2 - tail, tail))


@cache
def _erf_inv_pieces(dtype: np.dtype) -> list[tuple[float, float, list[float]]]:
    """Polynomials for erf⁻¹(x)/x over intervals of r = √(−ln(1 − x²)), where it is smooth."""

    def ratio(r: np.ndarray) -> np.ndarray:
        x = np.sqrt(-np.expm1(-(r**2)))
        return np.where(x < 0.5, special.erfinv(x), special.erfcinv(np.exp(-(r**2)) / (1 + x))) / x

    edges = (0, 2, 4.1) if dtype == FLOAT32 else (0, 1.5, 3, 6.1)
    degree = 11 if dtype == FLOAT32 else 22
    return [(low, high, _fit(ratio, degree, low, high)) for low, high in itertools.pairwise(edges)]


def erf_inv(x: Value) -> Value:
    r = square_root(absolute(log((1 - x) * (1 + x))))
    ratio = x.like(np.nan)
    for low, high, coefficients in _erf_inv_pieces(x.dtype):
        local = multiply_add(r, 2 / (high - low), -(high + low) / (high - low))
        ratio = select(r >= low, polynomial(local, coefficients), ratio)
    return x * select(absolute(x).equals(1), np.inf, ratio)


@cache
def _bernoulli_numbers(dtype: np.dtype) -> list[tuple[int, float]]:
    """(n, Bₙ) for n = 2, 4, ..."""
    orders = range(2, 2 * _BERNOULLI_TERMS[dtype.itemsize] + 1, 2)
    return [(n, -2 * math.factorial(n) * special.zeta(n) / (-4 * math.pi**2) ** (n // 2)) for n in orders]


def stirling_series(dtype: np.dtype) -> list[float]:
    """The coefficients of 1/x, 1/x³, ... in ln Γ(x)."""
    return [number / (order * (order - 1)) for order, number in _bernoulli_numbers(dtype)]


def _log_gamma_near_two(offset: Value) -> Value:
    """ln Γ(2 + offset) by Taylor's series, for |offset| ≤ 1/2."""
    orders = range(2, 13 if offset.dtype == FLOAT32 else 27)
    series = [(-1) ** order * special.zeta(order, 2) / order for order in orders]
    return offset * polynomial(offset, [1 - np.euler_gamma, *series])


def _log_gamma_from_minus_half(x: Value) -> Value:
    """ln |Γ(x)|, for x ≥ −1/2."""
    whole = nearest_whole(x)
    offset = x - whole
    # Γ(x) is Γ(2 + offset) times this product if x > 2, and else divided by it.
    product = select(whole < 1, absolute(x * (x + 1)), select(whole < 2, x, 1))
    for factor in range(2, ASYMPTOTIC):
        product = select(whole > factor, product * (offset + factor), product)
    is_large = x > ASYMPTOTIC
    logarithm = log(select(is_large, x, product))
    inverse = 1 / x
    series = stirling_series(x.dtype)
    rest = multiply_add(inverse, polynomial(inverse * inverse, series), (math.log(2 * math.pi) - 1) / 2)
    stirling = multiply_add(x - 0.5, logarithm - 1, rest)
    return select(is_large, stirling, _log_gamma_near_two(offset) + select(whole < 2, -logarithm, logarithm))


def lgamma(x: Value) -> Value:
    reflects = x < -0.5
    direct = _log_gamma_from_minus_half(select(reflects, -x, x))
    reflected = -log(absolute(x * sinpi(x)) * (1 / math.pi)) - direct
    return select(is_whole(x) & (x <= 0), np.inf, select(reflects, reflected, direct))


def digamma(x: Value) -> Value:
    reflects = x < -0.5
    argument = select(reflects, 1 - x, x)
    # ψ(x) = ψ(x + n) − Σ 1/(x + k), and that sum is the derivative of Π (x + k) over the product itself.
    product = argument
    derivative = x.like(1)
    for step in range(1, ASYMPTOTIC + 1):
        derivative = multiply_add(derivative, argument + step, product)
        product *= argument + step
    is_large = argument > ASYMPTOTIC
    shifted = select(is_large, argument, argument + (ASYMPTOTIC + 1))
    inverse = 1 / shifted
    series = [number / order for order, number in _bernoulli_numbers(x.dtype)]
    direct = log(shifted) - inverse * multiply_add(inverse, polynomial(inverse * inverse, series), 0.5)
    direct -= select(is_large, 0, derivative / product)
    sine, cosine = sine_and_cosine(math.pi * (x - nearest_whole(x)))
    return select(is_whole(x) & (x < 0), np.nan, select(reflects, direct - math.pi * cosine / sine, direct))
