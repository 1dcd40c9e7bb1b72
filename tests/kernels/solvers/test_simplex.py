import decimal
from decimal import Decimal
from functools import cache, partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.optimize

from jaxbandits_kernels.solvers.kl import kl_upper_exponent
from jaxbandits_kernels.solvers.numerics import KahanSum
from jaxbandits_kernels.solvers.simplex import ENTROPY, LOG_BARRIER, TSALLIS
from tests.kernels.fusing import run_fused

HALF = Decimal("0.5")
# Each regulariser, its term ψ(w), and the weight at which ψ′ has dropped by `push` from `w`.
REGULARISERS = {
    "entropy": (ENTROPY, lambda w: w * np.log(w), lambda w, push: w * (-push).exp()),
    "log barrier": (LOG_BARRIER, lambda w: -np.log(w), lambda w, push: 1 / max(1 / w + push, HALF)),
    "tsallis": (TSALLIS, lambda w: -2 * np.sqrt(w), lambda w, push: max(1 / w.sqrt() + push, HALF) ** -2),
}


def bisected(moved, weights, loss, rates, floor):
    """The step in 50-digit arithmetic, by bisection on the multiplier."""
    # An overflow gives infinity.
    with decimal.localcontext(prec=50, traps=[decimal.InvalidOperation]):
        rows = [tuple(map(Decimal, map(float, row))) for row in zip(weights, loss, rates, strict=True)]

        def at(multiplier):
            return [max(Decimal(floor), moved(w, rate * (g + multiplier))) for w, g, rate in rows]

        low, high = Decimal("-1e18"), Decimal("1e18")
        for _ in range(150):
            middle = (low + high) / 2
            low, high = (middle, high) if sum(at(middle)) > 1 else (low, middle)
        return np.array(at(high), float)


def extreme_problems(count, size, dtype):
    random = np.random.default_rng(size)
    weights = 10.0 ** random.uniform(-random.uniform(0, 12, (count, 1)), 0, (count, size))
    rates = 10.0 ** random.uniform(-6, 3, (count, size))
    loss = random.normal(size=(count, size)) * 10.0 ** random.uniform(-3, 3, (count, 1))
    return [array.astype(dtype) for array in (weights / weights.sum(1, keepdims=True), loss, rates)]


@cache
def stepper(name, floor):
    regulariser = REGULARISERS[name][0]
    return lambda weights, loss, rates: (
        regulariser.step(regulariser.point(weights), loss, rates, floor).weights
    )


@pytest.mark.parametrize("floor", [pytest.param(None, marks=pytest.mark.slow), 0.05])
@pytest.mark.parametrize("name", REGULARISERS)
def test_step_minimises_the_objective(name, floor, float64):
    term, random = REGULARISERS[name][1], np.random.default_rng(0)
    for _ in range(5):
        old, loss, rates = (
            random.dirichlet(np.full(4, 4.0)),
            3 * random.normal(size=4),
            random.uniform(0.2, 1, 4),
        )
        slopes = (term(old + 1e-20j) / 1e-20).imag
        best = scipy.optimize.minimize(
            lambda w, loss=loss, rates=rates, slopes=slopes: (
                w * loss + (term(w) - slopes * w) / rates
            ).sum(),
            old,
            method="SLSQP",
            bounds=[(floor or 1e-9, 1)] * 4,
            constraints={"type": "eq", "fun": lambda w: w.sum() - 1},
            tol=1e-14,
        )
        np.testing.assert_allclose(jax.jit(stepper(name, floor))(old, loss, rates), best.x, atol=2e-5)


@pytest.mark.slow
@pytest.mark.parametrize("floor", [None, 1e-4])
@pytest.mark.parametrize("name", REGULARISERS)
def test_extreme_rates_and_weights_match_bisection(name, floor, float64):
    problems = extreme_problems(25, 4, "float64")
    expected = [
        bisected(REGULARISERS[name][2], *problem, floor or 0) for problem in zip(*problems, strict=True)
    ]
    for actual in (
        jax.jit(jax.vmap(stepper(name, floor)))(*problems),
        run_fused(stepper(name, floor), *problems),
    ):
        np.testing.assert_allclose(actual, expected, rtol=1e-6, atol=1e-300)


@pytest.mark.parametrize("name", REGULARISERS)
def test_a_step_on_one_coordinate_is_a_step(name, float64):
    regulariser, (weights, loss, rates) = REGULARISERS[name][0], extreme_problems(1000, 4, "float64")

    def at_one(weights, loss, rates):
        return regulariser.step_at(regulariser.point(weights), 2, loss[2], rates).weights

    loss *= np.arange(4) == 2
    for own_rates in (rates, rates[:, 0]):
        actual, expected = (
            run_fused(each, weights, loss, own_rates) for each in (at_one, stepper(name, None))
        )
        np.testing.assert_allclose(actual, expected, rtol=1e-6, atol=1e-300, equal_nan=False)


@pytest.mark.slow
@pytest.mark.default_xla
@pytest.mark.parametrize("size", [1, 3, 100])
@pytest.mark.parametrize("name", REGULARISERS)
def test_every_valid_input_converges(name, size, precision):
    weights, loss, rates = extreme_problems(3000, size, precision)
    # Equal weights make the rounding errors of their sum add up.
    weights[:1000], loss[:1000, 1:] = 1 / size, 0
    regulariser = REGULARISERS[name][0]

    @jax.jit
    @partial(jax.vmap, in_axes=(0, 0, 0, None))
    def step(weights, loss, rates, floor):
        return regulariser.step(regulariser.point(weights), loss, rates, floor).weights

    for floor, own_rates in ((None, rates), (None, rates[:, 0]), (0.5 / size, rates), (1 / size, rates)):
        new = np.asarray(step(weights, loss, own_rates, floor))
        assert (new >= np.float32(floor or 0) * (1 - 1e-6)).all()
        assert abs(new.sum(1, dtype=float) - 1).max() < (3e-5 if precision == "float32" else 3e-12)


@pytest.mark.parametrize("name", REGULARISERS)
def test_nan_is_passed_on(name):
    assert np.isnan(jax.jit(stepper(name, None))(np.full(2, 0.5), np.array([np.nan, 0]), 0.1)).all()


def test_kl_bound_matches_bisection(precision):
    means = np.repeat([0, 1e-6, 0.01, 0.3, 0.5, 0.9, 0.999, 1], 6).astype(precision)
    budgets = np.tile([1e-7, 1e-4, 0.01, 0.5, 3, 20], 8).astype(precision)
    p, low, high = means.astype(np.longdouble), means.astype(np.longdouble), np.ones(48, np.longdouble)
    for _ in range(80):
        q = (low + high) / 2
        with np.errstate(all="ignore"):
            divergence = np.nansum([p * np.log(p / q), (1 - p) * np.log((1 - p) / (1 - q))], 0)
        low, high = np.where(divergence <= budgets, (q, high), (low, q))
    tolerance = 5e-7 if precision == "float32" else 1e-12
    bounds = -jnp.expm1(-jax.jit(kl_upper_exponent)(means, 1 - means, budgets))
    np.testing.assert_allclose(bounds, low.astype(float), atol=tolerance)


def test_a_wide_sum_does_not_drift():
    high, low = jax.lax.fori_loop(0, 10**7, lambda _, total: total.plus(0.1), KahanSum.zeros())
    assert float(high) + float(low) == pytest.approx(1e7 * float(np.float32(0.1)), rel=1e-7)
