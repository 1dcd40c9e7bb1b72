import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats
from scipy.special import expit, ndtr

import jaxbandits as jb
from jaxbandits.linear import GLMUCB, OFUL, GeometricHedgeP, LinearThompson, PhasedElimination
from tests.helpers import assert_mean, assert_same_mean, history, regrets
from tests.learners import literal_linear as literal

ACTIONS = np.array([[1, 0, 0], [0, 1, 0], [0, 0, 1], [0.6, 0.6, 0]])
THETA = np.array([0.4, -0.1, 0.1])
WORLD = jb.envs.Linear(actions=ACTIONS, rewards=THETA)
SETS = np.random.default_rng(0).normal(size=(7, 4, 3))
SETS /= np.linalg.norm(SETS, axis=-1, keepdims=True)
FINITE = [OFUL(), LinearThompson(), GLMUCB(), PhasedElimination(), GeometricHedgeP()]


def sets_of(actions, horizon):
    return [actions if actions.ndim == 2 else actions[t % len(actions)] for t in range(horizon)]


@functools.cache
def usual_regrets(learner):
    return regrets(learner, WORLD, 16_000, 64, seed=1)


@pytest.mark.parametrize(("actions", "regulariser"), [(ACTIONS, 1), (ACTIONS, 1e-4), (SETS, 2)])
def test_oful_is_the_papers(actions, regulariser, float64):
    run = history(
        OFUL(regulariser=regulariser, constants="published"),
        jb.envs.Linear(actions=actions, rewards=THETA),
        300,
    )
    expected = literal.oful(
        sets_of(actions, 300), run.actions, 2 * run.feedback - 1, regulariser, 0.05, 3**0.5
    )
    np.testing.assert_allclose(run.info["indices"], list(expected), rtol=1e-8)
    assert (run.info["indices"][np.arange(300), run.actions] == run.info["indices"].max(1)).all()


def test_oful_on_unbounded_losses(float64):
    env = jb.envs.Linear(actions=ACTIONS, losses=5 * THETA, noise="gaussian", sigma=2)
    with pytest.raises(jb.InputError, match="unbounded"):
        history(OFUL(), env, 10)
    run = history(OFUL(sigma=2, norm=3, constants="published"), env, 300)
    expected = literal.oful(sets_of(ACTIONS, 300), run.actions, run.feedback, 1, 0.05, 3, noise=2)
    np.testing.assert_allclose(run.info["indices"], list(expected), rtol=1e-8)
    assert np.bincount(run.actions).argmax() == 1


@pytest.mark.slow
@pytest.mark.parametrize("learner", [OFUL(), LinearThompson()], ids=repr)
def test_float32_has_the_regret_of_float64(learner):
    narrow, wide = (regrets(learner, WORLD, 10_000, 1024, precision=each) for each in ("float32", "float64"))
    assert_same_mean(narrow, wide)


def test_thompson_draws_from_the_posterior(float64):
    run = history(
        LinearThompson(inflation=0.7, constants="published"), jb.envs.Linear(actions=SETS, rewards=THETA), 600
    )
    pairs = zip(run.info["sample"], literal.posteriors(run.info["vector"], 2 * run.feedback - 1), strict=True)
    normals = np.array(
        [(sample - mean) @ np.linalg.cholesky(precision) / 0.7 for sample, (mean, precision) in pairs]
    )
    assert stats.kstest(normals.ravel(), "norm").pvalue > 0.001
    np.testing.assert_allclose(np.cov(normals.T), np.eye(3), atol=4.5 * (2 / 600) ** 0.5)
    assert (np.einsum("tki,ti->tk", sets_of(SETS, 600), run.info["sample"]).argmax(1) == run.actions).all()
    published = LinearThompson(constants="published").resolve(WORLD.problem("linear", 1000))
    assert published.inflation == pytest.approx(math.sqrt(9 * 3 * math.log(1000 / 0.05)))


@pytest.mark.parametrize(
    ("actions", "name", "link", "slope"),
    [(ACTIONS, "logistic", expit, expit(2) * expit(-2)), (SETS, "probit", ndtr, stats.norm.pdf(2))],
)
def test_glm_ucb_is_the_papers(actions, name, link, slope, float64):
    env = jb.envs.GeneralisedLinear(actions=actions, rewards=4 * THETA, link=name, norm=2)
    run, sets = history(GLMUCB(radius=1, regulariser=1), env, 200), sets_of(actions, 200)
    for t in (1, 2, 5, 10, 30, 100, 199):
        expected = literal.glm_ucb(sets[t], run.info["vector"][:t], run.feedback[:t], link, slope, 2, 1)
        np.testing.assert_allclose(run.info["indices"][t], expected, atol=2e-4)
    lengths = np.linalg.norm(run.info["estimate"][1:], axis=1)
    assert lengths.max() == pytest.approx(2) and lengths.min() < 1.95, "the projection acts, but not always"
    published = GLMUCB(constants="published").resolve(env.problem("linear", 200)).radius
    width = math.sqrt(3 * math.log(slope * 200 / 0.05)) + 2 * slope
    assert published == pytest.approx(8 * (link(1e-6) - 0.5) * 1e6 / slope * width)


@pytest.mark.slow
@pytest.mark.parametrize("learner", [OFUL(constants="published"), GLMUCB(constants="published")], ids=repr)
def test_the_optimistic_value_bounds_the_best_reward(learner, float64):
    resolved = learner.resolve(WORLD.problem("linear", 3000))
    value = resolved.optimistic_value(history(learner, WORLD, 3000).final_state, ACTIONS)
    assert isinstance(learner, jb.Optimistic) and (1 + 0.4) / 2 <= value <= 1
    assert value < 0.85 or isinstance(learner, GLMUCB)


def test_phased_elimination_is_the_papers(float64):
    horizon, env = 30_000, jb.envs.Linear(actions=ACTIONS, rewards=[0.9, -0.8, 0.3])
    run = history(PhasedElimination(constants="published"), env, horizon)
    lengths, starts = np.unique(run.info["length"], return_index=True)
    np.testing.assert_allclose(lengths, (12 * math.log(math.log(3)) + 16) * 2.0 ** np.arange(len(lengths)))
    for length, start, end in zip(lengths, starts, starts[1:], strict=False):
        alive, plays = run.info["survivors"][start], run.actions[start:end]
        rewards, gram = 2 * run.feedback[start:end] - 1, ACTIONS[plays].T @ ACTIONS[plays]
        assert alive[plays].all() and length <= len(plays) <= length + alive.sum()
        assert literal.variances(ACTIONS[alive], gram).max() * length <= 1.05 * np.linalg.matrix_rank(
            ACTIONS[alive]
        )
        assert (
            run.info["survivors"][end]
            == literal.phase_survivors(ACTIONS, alive, plays, rewards, length, horizon)
        ).all()
    assert set(run.info["survivors"].sum(1)) == {4, 3, 2, 1} and run.actions[-1] == 0


@pytest.mark.parametrize("anytime", [False, True])
def test_geometric_hedge_is_the_papers(anytime, float64):
    run = history(GeometricHedgeP(constants="published", anytime=anytime), WORLD, 500)
    twin = literal.GeometricHedgeP(ACTIONS, jb.linear.exploration_design(ACTIONS), None if anytime else 500)
    for t, (play, loss) in enumerate(zip(run.actions, run.feedback, strict=True)):
        np.testing.assert_allclose(run.info["probabilities"][t], twin.probabilities(), rtol=1e-8)
        np.testing.assert_allclose(run.info["covariances"][t] * loss, twin.update(play, loss), atol=1e-8)


@pytest.mark.slow
def test_geometric_hedges_estimates_are_unbiased(float64):
    run = history(GeometricHedgeP(), WORLD, 20_000)
    for estimates, loss in zip(run.info["covariances"].T * run.feedback, -ACTIONS @ THETA, strict=True):
        assert_mean(estimates, loss)


@pytest.mark.slow
@pytest.mark.parametrize("learner", FINITE, ids=repr)
def test_actions_that_do_not_span_are_played_as_in_their_span(learner):
    embedding = np.linalg.qr(np.random.default_rng(1).normal(size=(5, 3)))[0]
    # Saved in float32, they span all five coordinates, by rounding.
    flat = jb.envs.Linear(actions=(ACTIONS @ embedding.T).astype(np.float32), rewards=embedding @ THETA)
    found, expected = regrets(learner, flat, 16_000, 64), usual_regrets(learner)
    assert_same_mean(found, expected)
    assert found.mean() < 0.98 * 16_000 * (0.4 - (ACTIONS @ THETA).mean()), "it must beat uniform play"


@pytest.mark.slow
@pytest.mark.parametrize("learner", FINITE, ids=repr)
def test_the_units_of_the_actions_do_not_matter(learner):
    env = jb.envs.Linear(actions=ACTIONS * 1e-3, rewards=THETA * 1e4, bounds=(-10, 10))
    assert_same_mean(regrets(learner, env, 16_000, 64) / 10, usual_regrets(learner))


@pytest.mark.parametrize("learner", [OFUL(), LinearThompson(), GLMUCB()], ids=repr)
def test_coordinates_in_different_units_are_learnt(learner):
    for units in ([100, 1, 1], [1, 1e4, 1e-1]):
        env = jb.envs.Linear(actions=ACTIONS * units, rewards=np.array([0.2, -0.1, 0.7]) / units)
        assert regrets(learner, env, 10_000, 16).mean() < 250, "always playing the second best costs 5,000"


@pytest.mark.slow
@pytest.mark.parametrize("learner", [GeometricHedgeP(), jb.linear.BOTW()], ids=repr)
def test_losses_of_a_generalised_linear_world_are_centred(learner):
    curved = jb.envs.GeneralisedLinear(actions=[[1], [-1]], rewards=[1])
    straight = jb.envs.Linear(actions=[[1], [-1]], rewards=[2 * expit(1) - 1])
    assert_same_mean(2 * regrets(learner, curved, 5000, 64), regrets(learner, straight, 5000, 64, seed=1))


@pytest.mark.slow
@pytest.mark.parametrize("link", ["logistic", "probit"])
@pytest.mark.parametrize("learner", [GLMUCB(), GLMUCB(norm=50)], ids=repr)
def test_glm_ucb_with_a_loose_bound_on_theta(link, learner):
    env = jb.envs.GeneralisedLinear(actions=SETS[0], rewards=4 * THETA, link=link, norm=50)
    assert regrets(learner, env, 2000, 32).mean() < regrets(jb.bandits.Uniform(), env, 2000, 4).mean() / 2


@pytest.mark.parametrize("units", [[1, 1, 1], [3, 1, 1], [100, 1, 0.1]])
def test_glm_ucbs_default_norm_holds_theta(units):
    env = jb.envs.Linear(actions=ACTIONS * units, rewards=np.array([1, -1, 1]) / units)
    assert GLMUCB(regulariser=1).resolve(env.problem("linear", 10)).norm >= np.linalg.norm(env.rewards) - 1e-9


def test_glm_ucbs_memory_of_per_round_sets_ties_it_to_the_horizon():
    problem = jb.envs.Linear(actions=SETS, rewards=THETA).problem("linear", 10)
    assert GLMUCB(radius=1).is_tuned_to_horizon(problem)
    assert not GLMUCB(radius=1).is_tuned_to_horizon(WORLD.problem("linear", 10))


@pytest.mark.parametrize("learner", FINITE, ids=repr)
def test_ties_are_broken_at_random(learner):
    env = jb.envs.Linear(actions=[[1, 0, 0], [0, 1, 0], [0, 0, 1], [0, 0, 0]], losses=[0, 0.3, 0.6])
    first = np.round(regrets(learner, env, 1, 3000) / 0.3).astype(int)
    shares = np.bincount(first) / 3000
    assert abs(shares[1] - shares[2]) < 4.5 * (2 / 3 / 3000) ** 0.5 and shares[1] > 0.2


@pytest.mark.slow
@pytest.mark.parametrize("learner", [OFUL(), OFUL(regulariser=1e-9), LinearThompson()], ids=repr)
def test_nearly_parallel_actions_for_a_million_rounds(learner):
    env = jb.envs.Linear(
        actions=[[1, 1, 0.001], [1, 1, 0], [1, 0.9, 0], [1, 1, -0.001]], rewards=[0.1, 0.5, 0]
    )
    assert regrets(learner, env, 1_000_000, 8).max() < 0.5 * 1_000_000 * 0.05 / 4, "half of uniform play's"


@pytest.mark.slow
@pytest.mark.parametrize("learner", [OFUL(), LinearThompson(), GLMUCB(period=5)], ids=repr)
def test_fresh_actions_in_every_round_are_learnt(learner):
    env = jb.envs.Linear(actions=jb.envs.RandomActions(5, 3), rewards=2 * THETA)
    curve = jb.simulate(learner, env, 1000, 16, checkpoints=[500]).data["mean_regret"].values[0]
    assert curve[1] - curve[0] < curve[0] / 2


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: OFUL(regulariser=0), "regulariser is 0, but must be finite and greater than 0"),
        (lambda: GLMUCB(period=0), "period"),
        (lambda: OFUL(radius=1, norm=2), "norm has no effect with radius="),
        (lambda: LinearThompson(delta=0.01), "delta has no effect with constants='practical'"),
        (lambda: regrets(GeometricHedgeP(), jb.envs.Linear(actions=SETS, rewards=THETA), 5), "one fixed set"),
        (
            lambda: regrets(PhasedElimination(), jb.envs.Linear(actions=SETS, rewards=THETA), 5),
            "one fixed set",
        ),
        (lambda: regrets(GLMUCB(), jb.envs.Linear(actions=SETS, rewards=THETA), 10**6), "at most 500,000"),
        (
            lambda: regrets(OFUL(), jb.envs.Linear(actions=jb.domains.Ball(3), rewards=THETA), 5),
            "offers convex",
        ),
    ],
)
def test_bad_input(make, message):
    with pytest.raises(jb.InputError, match=message):
        make()


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        (GeometricHedgeP, "action_set"),
        (OFUL, "action_set"),
        (jb.linear.SCRiBLe, "centred_barrier"),
        (jb.linear.VOFUL, "candidates"),
    ],
)
def test_what_comes_from_the_environment_cannot_be_given_to_the_learner(kind, name):
    with pytest.raises(TypeError, match=f"unexpected keyword argument '{name}'"):
        kind(**{name: ACTIONS})


@pytest.mark.parametrize("learner", [jb.linear.BOTW(warm_up=5), jb.linear.OptimisticSCRiBLe()], ids=repr)
def test_derived_data_alone_can_tie_a_learner_to_the_horizon(learner):
    assert learner.is_tuned_to_horizon(jb.testing.small_world(learner).problem(learner.setting, 10))


@pytest.mark.slow
def test_a_rollout_with_a_design_and_a_traced_parameter_can_be_jitted():
    def regret(scale):
        env = jb.envs.Linear(actions=[[1, 0], [0.1, 0.9], [0.7, 0.7]], losses=scale * jnp.array([0.4, -0.1]))
        return jb.rollout(GeometricHedgeP(delta=scale / 10), env, jax.random.key(0), 50).regret[-1]

    assert float(jax.jit(regret)(1.0)) == pytest.approx(float(regret(1.0)), rel=1e-4)
