import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxbandits as jb
from jaxbandits_kernels.solvers.catoni import Histograms, catoni_mean
from jaxbandits_kernels.solvers.designs import Allocation, Span, cheapest_allocation
from jaxbandits_kernels.solvers.newton import mirror_point
from tests.learners import literal_linear as literal


@pytest.mark.parametrize(("count", "size", "rank"), [(1, 1, 1), (6, 4, 1), (6, 4, 3), (200, 12, 12)])
def test_the_design_meets_kiefer_and_wolfowitzs_bound(count, size, rank, precision):
    random = np.random.default_rng(0)
    vectors = random.normal(size=(count, rank)) @ np.linalg.qr(random.normal(size=(size, rank)))[0].T
    weights = np.asarray(jax.jit(lambda x: Span.of(x).optimal_design(0.01))(vectors), float)
    assert weights.min() >= 0 and weights.sum() == pytest.approx(1, abs=1e-4)
    assert rank * 0.999 <= literal.variances(vectors, literal.moment(vectors, weights)).max() <= rank * 1.011


@jax.jit
def solve_op(actions, gaps, limits):
    even = jnp.full(len(gaps), 1 / len(gaps))
    return cheapest_allocation(actions, gaps, limits, Allocation(even, even), 1e-3, 50_000)


@pytest.mark.parametrize("seed", range(12))
def test_op_agrees_with_an_independent_solver(seed, float64):
    random, precision = np.random.default_rng(seed), [3, 100, 1e4, 1e6][seed % 4]
    actions = random.normal(size=(7, 3))
    gaps = actions @ random.normal(size=3) / 3
    gaps -= gaps.min()
    limits = precision * gaps**2 + 12
    (weights, _), is_solved = jax.tree.map(np.asarray, solve_op(actions, gaps, limits))
    assert is_solved and weights.sum() == pytest.approx(1)
    assert (literal.variances(actions, literal.moment(actions, weights)) <= limits * (1 + 1e-8)).all()
    assert weights @ gaps == pytest.approx(literal.solve_op(actions, gaps, limits) @ gaps, rel=1.1e-3)
    least = np.sort(gaps)[1]
    assert precision < 16 * 3 / least**2 or weights @ gaps <= 24 * 3 / (least * precision), "Lemma 38"


def test_the_instance_constant():
    constant = jb.linear.instance_constant
    assert constant(np.eye(4), rewards=[0.9, 0.8, 0.5, 0.4]) == pytest.approx(
        2 / 0.1 + 2 / 0.4 + 2 / 0.5, 2e-4
    )
    for epsilon in (0.25, 0.01, 1e-4):
        env = jb.envs.EndOfOptimism(epsilon=epsilon, gap=0.5)
        assert constant(env.actions, rewards=env.rewards) == pytest.approx(8 / 0.5, 2e-4)
    assert constant([[1, 0, 1], [0, 1, 1], [1, 0, 1]], losses=[0, 0.5, 0]) == pytest.approx(4, 2e-4)
    assert constant([[1], [2]], losses=[1]) == 0
    assert constant([[0, 0], [1, 0], [0, 1]], losses=[0.5, 0.25]) == pytest.approx(2 / 0.5 + 2 / 0.25, 2e-4)
    with pytest.raises(jb.InputError, match="tie"):
        constant(np.eye(3), losses=[0, 0, 1])


def test_the_instance_constant_is_the_limit_of_op():
    random = np.random.default_rng(3)
    actions, losses = random.normal(size=(6, 3)), random.normal(size=3)
    gaps = actions @ losses - (actions @ losses).min()
    limit = 2e5 * literal.solve_op(actions, gaps, 1e5 * gaps**2 + 12) @ gaps
    assert jb.linear.instance_constant(actions, losses=losses) == pytest.approx(limit, rel=2e-3)


def test_catonis_mean_of_a_histogram_is_that_of_the_samples(float64):
    random, knots = np.random.default_rng(0), jnp.geomspace(0.5, 2e5, 24)
    chances = np.array([0.3, 0.01, 0.001])
    samples = (random.random((20_000, 3)) < chances) * random.uniform(-0.4, 1, (20_000, 3)) / chances
    histograms = jax.lax.scan(
        lambda old, row: (old.add(row, knots), None), Histograms.empty(3, knots), samples
    )[0]
    points, weights = jax.jit(Histograms.weighted)(histograms, 20_000, knots)
    np.testing.assert_allclose(weights @ points, samples.sum(0), rtol=1e-9)
    for column, row, alpha in zip(samples.T, weights, 2 * chances, strict=True):
        exact = literal.catoni(column, alpha)
        assert (
            abs(float(jax.jit(catoni_mean)(points, alpha, row)) - exact)
            < 0.015 * exact
            < (column.mean() - exact) / 5
        )


@pytest.mark.parametrize("length", [0.1, 100])
def test_newtons_method_reaches_the_balls_closed_form_from_afar(length, float64):
    def barrier(x):
        return -jnp.log(1 - x @ x)

    dual = length * np.array([0.6, -0.8])
    found = mirror_point(
        lambda x: (jax.grad(barrier)(x), jax.hessian(barrier)(x)), dual, np.array([-0.7, 0.7])
    )
    np.testing.assert_allclose(jax.grad(barrier)(found), dual, rtol=1e-6)
    np.testing.assert_allclose(found, dual / (1 + np.hypot(1, length)), rtol=1e-7)
    assert np.isnan(mirror_point(lambda x: (x * 0, jnp.eye(2)), dual * 1e4, np.zeros(2))).all(), "no minimum"
