"""What docs/ops.md promises. tests/kernels/solvers has the solvers' accuracy on extreme problems."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.optimize
import scipy.special

from jaxbandits import ops
from jaxbandits.ops import ENTROPY, LOG_BARRIER, TSALLIS, Ridge
from tests.kernels.fusing import run_fused
from tests.kernels.solvers.test_simplex import extreme_problems
from tests.marks import slow_except

# Each regulariser, −ψ′, and its inverse.
REGULARISERS = {
    "entropy": (ENTROPY, lambda w: -np.log(w), lambda x: np.exp(-x)),
    "log barrier": (LOG_BARRIER, lambda w: 1 / w, lambda x: 1 / np.maximum(x, 0.5)),
    "tsallis": (TSALLIS, lambda w: w**-0.5, lambda x: np.maximum(x, 0.5) ** -2),
}
WEIGHTS = np.array([4, 3, 2, 1])
LOSS = np.array([-1, 0, 9, 1])
RATES = np.array([0.5, 1, 2, 0.7])
FLOORS = np.array([0, 0.05, 0.2, 0.01])


def differences(function, point):
    """The Jacobian by central differences, with the input's axis last."""
    shifts = 1e-5 * np.eye(len(point))
    return np.stack([(function(point + shift) - function(point - shift)) / 2e-5 for shift in shifts], -1)


def assert_derivatives(function, point):
    """First derivatives, and second ones, in both modes."""
    expected = differences(jax.jit(function), point)
    reverse = jax.jit(jax.jacrev(function))
    for first in (reverse, jax.jit(jax.jacfwd(function))):
        np.testing.assert_allclose(first(point), expected, rtol=1e-5, atol=1e-6, equal_nan=False)
    for outer in (jax.jacfwd, jax.jacrev):
        second = jax.jit(outer(reverse))(point)
        np.testing.assert_allclose(second, differences(reverse, point), rtol=1e-4, atol=1e-5, equal_nan=False)


def assert_fused_derivatives(function, point):
    def along(x, direction):
        return jax.jvp(function, [x], [direction])[1]

    forward = run_fused(along, np.eye(len(point)), shared=[point])
    np.testing.assert_allclose(forward.T, differences(jax.jit(function), point), rtol=1e-5, atol=1e-6)


def projected(name, dual, rates, floors):
    def weights(multiplier):
        return np.maximum(floors, REGULARISERS[name][2](dual + rates * multiplier))

    return weights(scipy.optimize.brentq(lambda multiplier: weights(multiplier).sum() - 1, -200, 200))


@pytest.mark.parametrize("name", REGULARISERS)
def test_steps_with_a_rate_and_a_floor_for_each_arm(name, precision):
    regulariser, dual_of, _ = REGULARISERS[name]
    point = regulariser.point(WEIGHTS.tolist())
    dual = dual_of(WEIGHTS / 10)
    options = (RATES, FLOORS.astype("float32"))
    for actual, moved_dual in [
        (regulariser.step(point, LOSS, *options), dual + RATES * LOSS),
        (regulariser.step_at(point, 2, 9, *options), dual + RATES * [0, 0, 9, 0]),
        (regulariser.project(regulariser.dual_of(WEIGHTS), *options), dual_of(WEIGHTS * 1.0)),
        (regulariser.project(RATES * (LOSS + 100), *options), RATES * (LOSS + 100)),
    ]:
        assert actual.weights.dtype == precision
        expected = projected(name, moved_dual, *options)
        np.testing.assert_allclose(actual.weights, expected, rtol=5e-5 if precision == "float32" else 1e-10)


@pytest.mark.parametrize("name", slow_except(REGULARISERS, "log barrier"))
def test_derivatives_of_a_step_at_an_active_floor(name, float64):
    regulariser = REGULARISERS[name][0]

    def step(x):
        weights, loss, rates, floors = x.reshape(4, 4)
        return jnp.concatenate(regulariser.step(regulariser.point(weights), loss, rates, floors))

    point = np.concatenate([WEIGHTS, LOSS, RATES, FLOORS + 0.001])
    assert step(point)[2] == point[14]
    assert_derivatives(step, point)
    assert_fused_derivatives(step, point)


def test_the_derivative_in_a_rate_of_zero(float64):
    slope = jax.jit(jax.jacfwd(lambda rate: ENTROPY.step(ENTROPY.uniform(4), LOSS, rate).weights))(0.0)
    np.testing.assert_allclose(slope, (LOSS.mean() - LOSS) / 4)


@pytest.mark.parametrize("name", slow_except(REGULARISERS, "entropy"))
def test_a_weight_of_zero_stays_zero_and_has_derivatives(name, float64):
    regulariser = REGULARISERS[name][0]

    def first_weight(rate, weights):
        point = regulariser.step(regulariser.point(weights), LOSS[: len(weights)], rate, floor=0)
        return point.weights[0]

    curvature = jax.jit(jax.grad(jax.grad(first_weight)))
    assert curvature(0.3, np.array([1, 2, 0])) == pytest.approx(curvature(0.3, np.array([1, 2])))


def test_a_weight_that_underflowed_comes_back_by_small_steps():
    sunk = ENTROPY.step_at(ENTROPY.uniform(2), 0, 120, 1)
    assert sunk.weights[0] == 0
    point = jax.lax.fori_loop(0, 4000, lambda _, point: ENTROPY.step_at(point, 1, 1 / 32, 1), sunk)
    np.testing.assert_allclose(point.weights, scipy.special.softmax([-120, -125]), rtol=1e-2)


def test_batches_by_vmap():
    losses = np.array([[0, 1, 2], [np.nan, 0, 0], [5, -1, 0]])
    points = jax.vmap(lambda loss: ENTROPY.step(ENTROPY.uniform(3), loss, 1))(losses)
    assert points.is_found.tolist() == [True, False, True]
    np.testing.assert_allclose(points.weights[::2], scipy.special.softmax(-losses[::2], 1), rtol=1e-5)


@pytest.mark.parametrize("name", slow_except(REGULARISERS, "tsallis"))
def test_floors_that_leave_almost_no_mass_free(name, float64):
    weights, losses, rates = extreme_problems(2000, 5, "float64")
    floors = np.random.default_rng(0).dirichlet(np.full(5, 0.3), 2000) * (1 - 1e-6)
    regulariser = REGULARISERS[name][0]

    def step(weights, *arguments):
        return regulariser.step(regulariser.point(weights), *arguments).weights

    stepped = run_fused(step, weights, losses, rates, floors)
    assert (stepped >= floors).all()
    np.testing.assert_allclose(stepped.sum(1), 1, rtol=2e-12)


def test_traced_floors_that_are_infeasible_give_nan():
    assert not jax.jit(lambda floor: LOG_BARRIER.step(LOG_BARRIER.uniform(4), LOSS, 1, floor).is_found)(0.3)


def log_barrier(x):
    return -jnp.log(x).sum()


def test_a_barrier_step_on_a_ball_has_its_closed_form(precision):
    def step(point, loss):
        return ops.barrier_step(lambda x: -jnp.log(1 - x @ x), point, loss, 2)

    points = np.array([[0.6, -0.3], [0.9, 0], [3, 0]], precision)
    losses = np.array([[1, 2], [9000, 9000], [0, 0]], "int32")
    duals = 2 * points / (1 - (points**2).sum(1, keepdims=True)) - 2 * losses
    expected = duals / (1 + np.sqrt(1 + (duals**2).sum(1, keepdims=True)))
    # The last point lies outside the ball.
    expected[2] = np.nan
    for actual in (jax.vmap(step)(points, losses), run_fused(step, points, losses)):
        np.testing.assert_allclose(actual, expected, rtol=100 * np.finfo(precision).eps)


def test_a_barrier_step_keeps_its_equalities(float64):
    actual = ops.barrier_step(log_barrier, WEIGHTS / 10, LOSS, 3, [[1, 1, 1, 1], [2, 2, 2, 2]])
    np.testing.assert_allclose(actual, projected("log barrier", 10 / WEIGHTS + 3 * LOSS, 1, 0), rtol=1e-10)


@pytest.mark.slow
def test_derivatives_of_a_barrier_step(float64):
    def step(x):
        return ops.barrier_step(lambda w: x[7] * log_barrier(w), x[:3], x[3:6], x[6], [[1, 1, 1]])

    point = np.array([0.5, 0.3, 0.2, -1, 4, 0.5, 2, 1.5])
    assert_derivatives(step, point)
    assert_fused_derivatives(step, point)


def test_ridge_takes_many_vectors_and_a_diagonal_prior(float64):
    rows = np.array([[1, 2, 0], [0, -1, 3], [2, 2, 1]])
    ridge, additions = jax.lax.scan(Ridge.add, Ridge.start(3, [1, 2, 3]), rows)
    matrices = np.diag([1, 2, 3]) + np.cumsum(rows[:, :, None] * rows[:, None], 0)
    np.testing.assert_allclose(ridge.solve(rows), np.linalg.solve(matrices[-1], rows.T).T)
    gains = np.linalg.solve(matrices, rows[..., None])[..., 0]
    np.testing.assert_allclose(additions.gain, gains, atol=1e-14)


@pytest.mark.slow
def test_derivatives_of_ridge(float64):
    def fit(x):
        ridge, addition = Ridge.start(2, x[0]).add(x[1:3])
        return ridge.solve(x[3:]) + addition.gain * ridge.squared_widths(x[3:])

    point = np.array([0.5, 1, -2, 0.3, 0.7])
    assert_derivatives(fit, point)
    assert_fused_derivatives(fit, point)


def test_a_rare_step_that_reads_indices_and_a_key_has_derivatives(float64):
    def play(x):
        def one_round(total, t):
            key = jax.random.fold_in(jax.random.key(0), t)
            places = jnp.array([t, 0])
            total = ops.rarely(t % 2, lambda old: jnp.sin(old * x[places] + jax.random.uniform(key)), total)
            return total, None

        return jax.lax.scan(one_round, x[:2], jnp.arange(4))[0]

    point = np.array([0.5, 1, -2, 0.3])
    assert_derivatives(play, point)
    assert_fused_derivatives(play, point)


def test_a_rare_step_that_is_not_taken_spoils_no_derivative():
    def total(x):
        return jax.vmap(lambda x: ops.rarely(x > 0, jnp.sqrt, x))(x).sum()

    np.testing.assert_allclose(jax.grad(total)(jnp.array([4.0, 0, -1])), [0.25, 1, 1])


@pytest.mark.parametrize("transform", [lambda function: function, jax.jit], ids=["eager", "jit"])
def test_rare_steps_and_rows_take_numpy_and_python_values(transform):
    @transform
    def change(is_due):
        table = {"sums": np.ones((3, 2)), "counts": np.arange(3)}
        table, level = ops.rarely(
            is_due, lambda old: (ops.put(old[0], 1, {"sums": 0, "counts": 7}), 0), (table, 2.5)
        )
        row = ops.take(table, 1)
        return jnp.array([row["sums"].sum(), row["counts"], level])

    assert change(True).tolist() == [0, 7, 0]
    assert change(False).tolist() == [2, 1, 2.5]


SQUARE = np.full((2, 2), 0.5)
PAIR = ops.Point(SQUARE[0], SQUARE[0])
REFUSED = [
    (lambda: ENTROPY.point(SQUARE), "weights must be a non-empty vector.*vmap"),
    (lambda: ENTROPY.point([1, -1]), "weights must be at least 0"),
    (lambda: ENTROPY.uniform(0), "size must be a positive integer"),
    (lambda: ENTROPY.step(SQUARE[0], [0, 1], 1), "point must be a Point"),
    (lambda: ENTROPY.step(ops.Point(SQUARE, SQUARE), SQUARE, 1), "point.weights .*vmap"),
    (lambda: ENTROPY.step(PAIR, SQUARE, 1), r"loss must have shape \(2,\).*vmap"),
    (lambda: ENTROPY.step(PAIR, [0, 1], SQUARE), "rates must be a scalar or have shape"),
    (lambda: ENTROPY.step(PAIR, [0, 1], -1), "rates must be at least 0"),
    (lambda: ENTROPY.step(PAIR, [0, 1], 1, 0.6), "floor must .* sum to at most 1"),
    (lambda: TSALLIS.step_at(PAIR, 0, [0, 1], 1), "loss must be a scalar"),
    (lambda: TSALLIS.step_at(PAIR, np.arange(2), 1, 1), "index must be a scalar"),
    (lambda: TSALLIS.project(SQUARE), "dual .*vmap"),
    (lambda: ops.barrier_step(log_barrier, SQUARE, SQUARE, 1), "point .*vmap"),
    (lambda: ops.barrier_step(jnp.log, [1, 1], [0, 1], 1), "barrier's value must be a scalar"),
    (lambda: ops.barrier_step(log_barrier, [1, 1], [0, 1], 1, np.eye(2)), "no direction"),
    (lambda: jax.jit(lambda a: ops.barrier_step(log_barrier, [1, 1], [0, 1], 1, a))(SQUARE), "is traced"),
    (lambda: Ridge.start(2, 0), "regulariser must be positive"),
    (lambda: Ridge.start(2, 1).add(SQUARE), "vector .*vmap"),
    (lambda: Ridge.start(2, 1).solve([1, 2, 3]), r"vectors must have shape \(2,\)"),
    (lambda: Ridge(np.ones((2, 2, 2))).squared_widths(SQUARE), "root .*vmap"),
    (lambda: ops.rarely(np.ones(2, bool), abs, SQUARE), "condition .*vmap"),
    (lambda: ops.rarely(False, lambda x: x / 2, 1), r"turns int32\[\] into float32"),
    (lambda: ops.rarely(False, lambda x: (x, x), 1), "step must return"),
    (lambda: ops.take(SQUARE, -1), "index must be from 0 to 1"),
    (lambda: ops.take([1, 2], 0), "A list counts as a tree"),
    (lambda: ops.put(np.arange(2), 0, 0.5), "truncate"),
    (lambda: ops.put(np.ones(3), 0, np.ones(2)), "broadcast"),
]


@pytest.mark.parametrize(("call", "message"), REFUSED, ids=[message for _, message in REFUSED])
def test_bad_input_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()
