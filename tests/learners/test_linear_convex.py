import math
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.linalg

import jaxbandits as jb
from benchmarks.calibration.states import states_at
from jaxbandits.linear import Barrier, LiftedSCRiBLe, OptimisticSCRiBLe, SCRiBLe
from tests.helpers import assert_mean, history, regrets, stderr
from tests.learners import literal_linear as literal

BALL, BOX, SIMPLEX = (
    jb.domains.Ball(3),
    jb.domains.Box(low=[-1, 0, -0.5], high=[0.5, 1, 0.5]),
    jb.domains.Simplex(3),
)
POLYTOPE = jb.domains.Polytope(
    [[-1, 0, 0.2], [0, -1, 0], [0, 0, -1], [1, 1, 1], [1, -2, 0]], [0.5, 0.3, 0.4, 0.6, 0.9]
)
DOMAINS = {"ball": BALL, "box": BOX, "simplex": SIMPLEX, "polytope": POLYTOPE}
THETA = np.array([0.35, -0.3, 0.2])


def cone_of(name, **scaling):
    """The literal barrier, a point inside, and the map from the domain's points to the barrier's."""
    if name == "ball":
        return literal.Cone(3, radius=1, **scaling), np.zeros(3), np.eye(3)
    if name == "simplex":
        plane = scipy.linalg.null_space(np.ones((1, 3)))
        return literal.Cone(2, np.column_stack([plane, np.full(3, 1 / 3)]), **scaling), np.zeros(2), plane
    if name == "box":
        faces = np.column_stack([np.vstack([-np.eye(3), np.eye(3)]), np.append(BOX.high, -BOX.low)])
        return literal.Cone(3, faces, **scaling), np.array([0, 0.3, 0]), np.eye(3)
    return (
        literal.Cone(3, np.column_stack([-POLYTOPE.normals, POLYTOPE.offsets]), **scaling),
        np.zeros(3),
        np.eye(3),
    )


def offsets(run):
    return run.actions - run.info["centre"]


def world(domain, **options):
    return jb.envs.Linear(actions=domain, losses=THETA, **options)


@pytest.mark.parametrize("name", ["ball", "box", "simplex", pytest.param("polytope", marks=pytest.mark.slow)])
def test_scrible_is_the_papers(name, float64):
    run, (cone, inside, chart) = history(SCRiBLe(eta=0.05), world(DOMAINS[name]), 100), cone_of(name)
    expected = literal.scrible(cone, inside, offsets(run) @ chart, run.feedback, 0.05)
    np.testing.assert_allclose(run.info["centre"] @ chart, list(expected), atol=1e-6)


@pytest.mark.parametrize("method", ["gradient", "chasing"])
def test_optimistic_scrible_is_the_papers(method, float64):
    turns = np.random.default_rng(0).normal(size=(10, 3)).repeat(10, 0)
    env = jb.envs.LinearTable(actions=BALL, losses=turns / np.linalg.norm(turns, axis=1, keepdims=True))
    run = history(OptimisticSCRiBLe(eta=0.05, prediction=method), env, 100)
    predict = partial(literal.next_prediction, method=method)
    expected = literal.scrible(*cone_of("ball")[:2], offsets(run), run.feedback, 0.05, predict)
    np.testing.assert_allclose(run.info["centre"], list(expected), atol=1e-5)
    longest = np.linalg.norm(run.info["prediction"], axis=1).max()
    assert longest == pytest.approx(1) if method == "chasing" else 0.5 < longest <= 1


@pytest.mark.parametrize(
    ("name", "options", "scaling"),
    [
        ("ball", {}, {}),
        *(pytest.param(name, {}, {}, marks=pytest.mark.slow) for name in ("box", "simplex", "polytope")),
        ("polytope", {"lifting": "general", "eta": 2.0}, {"factor": 400, "extra": 5}),
        pytest.param("ball", {"prediction": "gradient"}, {}, marks=pytest.mark.slow),
    ],
)
def test_the_lifted_algorithm_is_the_papers(name, options, scaling, float64):
    learner = LiftedSCRiBLe(**{"eta": 0.06, "kappa": 1.1, "margin": 0.3} | options)
    run, (cone, inside, chart) = history(learner, world(DOMAINS[name]), 400), cone_of(name, **scaling)
    predict = options.get("prediction") and partial(literal.next_prediction, method="gradient")
    expected = literal.lifted(
        cone, inside, offsets(run) @ chart, run.feedback, learner.eta, 1.1, 0.7, predict
    )
    centres, rates = zip(*expected, strict=True)
    np.testing.assert_allclose(run.info["centre"] @ chart, centres, atol=5e-5)
    np.testing.assert_allclose(run.info["eta"], rates, rtol=1e-12)
    assert run.info["increases"][-1] >= 3
    stretched = centres[0] + (np.array(centres) - centres[0]) / 0.7
    assert min(cone.slacks(np.append(each, 1)).min() for each in stretched) < 1e-6, "the shrunk domain binds"


def test_the_published_constants():
    learner = LiftedSCRiBLe(constants="published").resolve(world(POLYTOPE).problem("convex", 1000))
    assert (learner.lifting, learner.factor, learner.margin) == ("general", 400, 0.001)
    assert learner.kappa == pytest.approx(math.exp(1 / (100 * 3 * math.log(5 * 1000))))


def test_resolving_again_drops_a_predictor_that_is_no_longer_wanted():
    problem = world(BALL).problem("convex", 1000)
    predicting = OptimisticSCRiBLe(prediction="chasing").resolve(problem)
    assert predicting.predictor is not None
    assert predicting.replace(prediction=None).resolve(problem).predictor is None


@pytest.mark.slow
@pytest.mark.parametrize("name", DOMAINS)
@pytest.mark.parametrize(
    "learner", [SCRiBLe(eta=0.01), LiftedSCRiBLe(eta=0.01, prediction="gradient")], ids=repr
)
def test_plays_are_feasible_and_estimates_unbiased(learner, name, float64):
    env, (cone, _, chart) = world(DOMAINS[name]), cone_of(name)
    run, resolved = history(learner, env, 500), learner.resolve(env.problem("convex", 500))
    assert run.info["centre"][-1] @ THETA < run.info["centre"][0] @ THETA - 0.05
    keys = jax.random.split(jax.random.key(1), 400_000)
    plays, info = jax.tree.map(
        np.asarray, jax.jit(jax.vmap(lambda key: resolved.act(run.final_state, None, key)))(keys)
    )
    assert (
        min(cone.slacks(np.append(play, 1)).min() for play in np.vstack([run.actions, plays[:2000]]) @ chart)
        > -1e-12
    )
    guess = np.zeros(3) if info["prediction"] is None else info["prediction"][0]
    for errors in (((plays @ (THETA - guess))[:, None] * info["estimator"] + guess - THETA) @ chart).T:
        assert_mean(errors, 0)
        assert stderr(errors) < 0.015


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "function", "nu"),
    [("ball", lambda w: -jnp.log(1 - w @ w), 1), ("simplex", lambda w: -jnp.log(w).sum(), 3)],
)
def test_a_users_barrier_and_newtons_method_agree_with_the_literal_one(name, function, nu, float64):
    learner = SCRiBLe(eta=0.05, barrier=Barrier(function, nu))
    run, (cone, inside, chart) = history(learner, world(DOMAINS[name]), 100), cone_of(name)
    expected = literal.scrible(cone, inside, offsets(run) @ chart, run.feedback, 0.05)
    np.testing.assert_allclose(run.info["centre"] @ chart, list(expected), atol=1e-6)


@pytest.mark.slow
def test_a_users_barrier_is_centred_lifted_and_fused():
    lopsided = Barrier(lambda w: -jnp.log(1 - w @ w) - jnp.log(1 - w[0]), nu=2)
    learner = LiftedSCRiBLe(barrier=lopsided, prediction="gradient")
    np.testing.assert_allclose(
        learner.resolve(world(BALL).problem("convex", 9)).centred_barrier.centre, [-1 / 3, 0, 0], atol=1e-12
    )
    assert regrets(learner, world(BALL), 5000, 8, backend="fused").mean() < 0.3 * 5000 * np.linalg.norm(THETA)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("learner", "name"),
    [
        (SCRiBLe(eta=0.02), "ball"),
        (SCRiBLe(eta=0.02), "polytope"),
        (LiftedSCRiBLe(eta=0.02, prediction="gradient"), "polytope"),
    ],
    ids=["ball", "polytope", "lifted"],
)
def test_a_million_rounds_near_the_boundary(learner, name):
    state, regret = next(states_at(learner, world(DOMAINS[name], noise="none"), [1_000_000], 8))
    assert abs(getattr(state, "mirror", state).centre.dual).max() > 1000, "within 0.001 of the boundary"
    assert np.isfinite(regret).all() and np.median(regret) < 0.1 * 1_000_000


@pytest.mark.slow
def test_predictions_pay_when_the_losses_change_seldom():
    env = jb.envs.LinearDrift(actions=BALL, losses=[THETA, THETA[::-1]], noise="none")
    plain = regrets(SCRiBLe(), env, 20_000, 32, comparator="static").mean()
    for method in ("gradient", "chasing"):
        learner = OptimisticSCRiBLe(prediction=method, variation=10)
        assert regrets(learner, env, 20_000, 32, comparator="static").mean() < plain / 3


def test_the_rate_rises_in_every_run_under_default_constants():
    state, _ = next(states_at(LiftedSCRiBLe(), world(BALL), [10_000], 64))
    first = LiftedSCRiBLe().resolve(world(BALL).problem("convex", 10_000)).eta
    assert state.increases.min() >= 5 and (state.eta > 1.1 * first).all()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: SCRiBLe(barrier=jnp.log), r"jb.linear.Barrier\(function, nu\)"),
        (lambda: LiftedSCRiBLe(step=0.1), "step has no effect with prediction=None"),
        (lambda: SCRiBLe(sampling="axis"), "Did you mean 'axes'"),
        (lambda: OptimisticSCRiBLe(prediction="chase"), "Did you mean 'chasing'"),
        (
            lambda: regrets(SCRiBLe(barrier=Barrier(lambda w: -jnp.log(1 - w), 1)), world(BALL), 5),
            "one number",
        ),
        (lambda: regrets(SCRiBLe(barrier=Barrier(jnp.sum, 1)), world(BALL), 5), "no minimum inside"),
        (lambda: world(jb.domains.Polytope(np.eye(3), np.ones(3))), "unbounded"),
        (lambda: world(jb.domains.Polytope([[1, 0, 0], [-1, 0, 0]], [-1, -1])), "empty"),
    ],
)
def test_bad_input(make, message):
    with pytest.raises(jb.InputError, match=message):
        make()
