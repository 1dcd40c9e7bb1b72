"""The accuracy of the inline functions, against extended precision, SciPy and mpmath."""

import itertools

import jax
import jax.numpy as jnp
import mpmath
import numpy as np
import pytest
from jax import lax
from scipy import special

from tests.kernels.fused.test_elementwise import SPECIAL, on_all
from tests.kernels.fusing import assert_like_jax, run_fused


def spread(dtype, low, high, seed=0):
    """Numbers of both signs, with sizes from 10^low to 10^high."""
    random = np.random.default_rng(seed)
    return (random.choice([-1, 1], 8000) * 10 ** random.uniform(low, high, 8000)).astype(dtype)


def with_edges(values):
    largest = np.finfo(values.dtype).max
    return np.concatenate([values, np.array([*SPECIAL, largest, -largest, 89.2, 710.2], values.dtype)])


def assert_within(ulps, actual, function, *operands, absolute=0, wide=np.longdouble):
    """The error is at most `ulps` times eps times (the result's size + `absolute`)."""
    info = np.finfo(actual.dtype)
    with np.errstate(all="ignore"):
        exact = function(*(operand.astype(wide) for operand in operands))
        exact = np.where(abs(exact) > info.max, exact * np.inf, exact)
    tolerance = ulps * float(info.eps)
    np.testing.assert_allclose(actual, exact, rtol=tolerance, atol=tolerance * absolute + info.tiny)


@pytest.mark.parametrize("name", ["asin", "acos", "atan", "sinh", "cosh", "asinh", "acosh", "atanh", "cbrt"])
def test_elementary_functions(name, precision):
    x = with_edges(np.concatenate([spread(precision, -20, 20), spread(precision, -1, 1)]))
    assert_within(4, run_fused(getattr(lax, name), x), getattr(np, name), x)


@pytest.mark.parametrize("name", ["sin", "cos", "tan"])
def test_angles_up_to_the_documented_limit(name, precision):
    x = np.concatenate([spread(precision, -9, 15), np.arange(-999, 999) * np.pi / 2, [np.inf, np.nan]])
    x = x.astype(precision)
    assert_within(3, run_fused(getattr(lax, name), x), getattr(np, name), x)


def test_larger_angles_stay_on_the_circle(precision):
    sine, cosine = run_fused(lambda x: (jnp.sin(x), jnp.cos(x)), spread(precision, 15, 38))
    np.testing.assert_allclose(np.hypot(sine, cosine), 1, rtol=4 * np.finfo(precision).eps)


@pytest.mark.skipif(not hasattr(lax, "sinpi"), reason="this version of JAX has no such primitives")
def test_primitives_of_newer_jax(float64):
    def function(x):
        names = "sinpi cospi tanpi asinpi acospi atanpi exp2m1 log2p1 one_minus_square"
        sums = lax.fma(x, x, x), lax.fmuladd(x, x, x), lax.polynomial(x, [1.0, 5.0, 2.0])
        return on_all(names)(x), lax.atan2pi(x, 1 - x), sums

    assert_like_jax(function, np.array([0, 1e-9, 0.25, -0.7, 1, -3.2, 7.9, np.nan]), ulps=16)


def test_powers_over_the_whole_range(precision):
    x = abs(np.concatenate([spread(precision, -30, 30), spread(precision, -0.3, 0.3)]))
    logarithms = np.random.default_rng(1).uniform(-1.1, 1.1, len(x)) * np.log(np.finfo(precision).max)
    y = (logarithms / np.log(x)).astype(precision)
    assert_within(1, run_fused(lax.pow, x, y), np.power, x, y)


def test_powers_that_fit_are_exact(float64):
    cases = [(base, n, base**n) for base in range(2, 200) for n in range(54) if base**n < 2**53]
    cases += [(2, n, 2.0**n) for n in range(-1021, 1024)] + [(n**2, 1.5, n**3) for n in range(1000)]
    x, y, expected = np.array(cases, float).T
    np.testing.assert_array_equal(run_fused(lax.pow, x, y), expected)


def test_remainders_are_exact_for_any_quotient(precision):
    digits = np.log10(np.finfo(precision).max) - 2
    x = np.concatenate([spread(precision, -digits, digits), np.arange(8000, dtype=precision) / 10])
    y = np.concatenate([spread(precision, -digits, digits, seed=1), np.full(8000, 0.1, precision)])
    np.testing.assert_array_equal(run_fused(lax.rem, x, y), np.fmod(x, y))
    assert_like_jax(lambda row: row % 0.3, x[:400].reshape(4, 100))


def test_error_functions(precision):
    x = with_edges(spread(precision, -4, 1.5))
    erf, erfc = run_fused(lambda x: (lax.erf(x), lax.erfc(x)), x)
    assert_within(4, erf, special.erf, x, wide=float)

    def tail(x):
        # SciPy's own erfc rounds the square.
        return np.where(
            x > 1, special.erfcx(abs(x).astype(float)) * np.exp(-x * x), special.erfc(x.astype(float))
        )

    assert_within(16, erfc, tail, x)


def test_the_normal_quantile(precision):
    p = np.concatenate([abs(spread(precision, -30, 0)), np.array([0, 1, 0.5, 0.999], precision)])
    assert_within(8, run_fused(jax.scipy.special.ndtri, p), special.ndtri, p, wide=float)


def precise(function):
    return np.vectorize(mpmath.workdps(25)(lambda x: float(function(x))))


def test_gamma_functions(precision):
    x = np.concatenate([spread(precision, -20, 20), spread(precision, -1, 1.5)])
    x = np.concatenate([abs(x), -abs(x[abs(x) < 30]), np.array([1, 2, np.inf, np.nan], precision)])
    lgamma, digamma = run_fused(lambda x: (lax.lgamma(x), lax.digamma(x)), x)
    # Terms cancel near the zeros, of which only those of lgamma at 1 and 2 keep their relative accuracy.
    is_small = (x > 0.5) & (x < 3)
    assert_within(8, lgamma[is_small], precise(mpmath.loggamma), x[is_small], wide=float)
    assert_within(8, lgamma, special.gammaln, x, wide=float, absolute=1)
    assert_within(8, digamma[x > 0], special.digamma, x[x > 0], wide=float, absolute=1)
    is_negative = (x < -0.4) & (x > -3)
    assert_within(16, digamma[is_negative], precise(mpmath.digamma), x[is_negative], wide=float, absolute=1)
    assert not lgamma[-4:-2].any()
    poles = np.array([0, -1, -2, -1e30, -np.inf], precision)
    assert_like_jax(lax.lgamma, poles)
    np.testing.assert_array_equal(run_fused(lax.digamma, poles), special.digamma(poles))


def test_incomplete_beta_and_gamma_functions(precision):
    def function(a, b, x, y):
        return lax.betainc(a, b, x), lax.igamma(a, y), lax.igammac(a, y)

    a, b = (abs(spread(precision, -2, 5, seed)) for seed in (0, 1))
    random = np.random.default_rng(2)
    x = np.concatenate([random.beta(a, b)[:6000], random.random(2000)]).astype(precision)
    y = (random.gamma(a) * random.choice([1, 1, 0.3, 3], len(a))).astype(precision).clip(1e-30)
    x = x.clip(1e-30)
    results = run_fused(function, a, b, x, y)
    a, b, x, y = (array.astype(float) for array in (a, b, x, y))
    expected = special.betainc(a, b, x), special.gammainc(a, y), special.gammaincc(a, y)
    # Logarithms of the parameters' size cancel, in float64.
    tolerance = np.finfo(precision).eps + 1e-13 * (100 + a + b)
    for ours, theirs in zip(results, expected, strict=True):
        assert (abs(ours - theirs) <= tolerance * theirs + np.finfo(precision).tiny).all()


@pytest.mark.slow
def test_incomplete_functions_at_the_edges(float64):
    a, b, x = np.array(list(itertools.product([-1, 0, 0.5, 1, np.inf, np.nan], repeat=3))).T
    assert_like_jax(lax.betainc, a, b, x, ulps=64)
    is_finite = np.isfinite(a) & ~np.isnan(x)
    for ours, theirs in ((lax.igamma, special.gammainc), (lax.igammac, special.gammaincc)):
        assert_within(
            256, run_fused(ours, a[is_finite], x[is_finite]), theirs, a[is_finite], x[is_finite], wide=float
        )
