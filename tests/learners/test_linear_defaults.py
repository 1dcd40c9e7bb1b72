"""The linear learners' practical defaults: their formulas, and their regret in awkward worlds."""

import numpy as np
import pytest
from scipy.special import expit

import jaxbandits as jb
from benchmarks.awkward import linear as awkward
from benchmarks.awkward import offsets
from benchmarks.awkward.scoring import REPORT_SEEDS
from jaxbandits.linear import GLMUCB, OFUL, LinearThompson, PhasedElimination
from tests.helpers import history, regrets
from tests.marks import slow_except

ACTIONS = np.array([[1, 0, 0], [0, 1, 0], [0, 0, 1], [0.6, 0.6, 0]])
SETS = np.random.default_rng(1).normal(size=(50, 8, 3))
SETS /= np.linalg.norm(SETS, axis=2, keepdims=True)
QUIET = jb.envs.Linear(actions=ACTIONS * [100, 1, 1], rewards=[0.004, -0.1, 0.3], noise="uniform", sigma=0.1)


def regret(learner, env, horizon=10_000):
    return regrets(learner, env, horizon, 64, backend="fused").mean()


@pytest.mark.parametrize(
    ("kind", "means", "sigma", "most"),
    [
        (LinearThompson, [0.5, 0.6, 0.7], 0.1, 30),
        (LinearThompson, [-1e4, -1e4 + 0.25, -1e4 + 0.5], 1, 150),
        (OFUL, [10, 10.25, 10.5], 1, 150),
        (OFUL, [1000, 1000.01, 1000.02], 0.001, 1),
        (OFUL, [0.5, 0.6, 0.7], 1e-12, 1),
        (LinearThompson, [1e4, 1e4 + 0.1, 1e4 + 0.2], 1e-7, 1),
    ],
)
def test_small_noise_and_large_means(kind, means, sigma, most):
    env = jb.envs.Linear(actions=np.eye(3), rewards=means, noise="gaussian", sigma=sigma)
    assert regret(kind(sigma=sigma), env) < most


@pytest.mark.slow
@pytest.mark.parametrize("learner", [OFUL(), LinearThompson()], ids=repr)
def test_changing_sets_in_per_cent_and_in_years(learner):
    assert regret(learner, jb.envs.Linear(actions=SETS * [100, 1, 1], rewards=[0.001, 0.3, 0.6])) < 150
    years = SETS * [0, 3, 1] + [1, 2019, 0]
    assert regret(learner, jb.envs.Linear(actions=years, rewards=[-201.9, 0.1, 0.6])) < 150


@pytest.mark.slow
def test_glm_ucb_on_changing_sets_in_years():
    def played(actions, theta):
        env = jb.envs.GeneralisedLinear(actions=actions, rewards=theta, norm=np.linalg.norm(theta))
        return regret(GLMUCB(period=10), env, 1000)

    plain = played(SETS * [0, 1, 1] + [1, 0, 0], [0, 1.5, 2])
    assert played(SETS * [0, 3, 100] + [1, 2019, 0], [-1009.5, 0.5, 0.02]) == pytest.approx(plain, rel=0.2)


@pytest.mark.slow
@pytest.mark.parametrize("learner", [OFUL(), LinearThompson(), PhasedElimination()], ids=repr)
def test_a_noisy_best_action_and_a_rare_penalty(learner):
    for means in ([-0.8, -1], [0.99, 0.95]):
        env = jb.envs.Linear(actions=np.eye(2), rewards=means)
        assert regret(learner, env) < 0.2 * 10_000 * np.ptp(means) / 2, "a fifth of uniform play's"


def test_practical_oful_is_its_docstring(float64):
    run, actions = history(OFUL(), QUIET, 200), QUIET.actions
    moment = actions.T @ actions
    prior = moment * np.diag(actions @ np.linalg.inv(moment) @ actions.T).max() / 10
    growth = freedom = 0
    for t, play in enumerate(run.actions):
        played, rewards = actions[run.actions[:t]], 2 * run.feedback[:t] - 1
        inverse = np.linalg.inv(prior + played.T @ played)
        estimate, variances = inverse @ (rewards @ played), np.diag(actions @ inverse @ actions.T)
        squares = ((rewards - played @ estimate) ** 2).sum() + estimate @ prior @ estimate
        noise = min(1, (squares + 0.5 * np.gcd(t + 1, 2**20)) / max(freedom, 1e-9)) ** 0.5
        radius = 0.7 * noise * np.sqrt(2 / 3 * growth + 2 * np.log(20))
        np.testing.assert_allclose(run.info["indices"][t], actions @ estimate + radius * variances**0.5, 1e-7)
        growth, freedom = growth + np.log1p(min(variances[play], 1)), freedom + 1 / (1 + variances[play])
    is_greedy = run.actions[20:] == 0
    assert noise < 0.2 and 0.5 < is_greedy.mean() < 1, "optimism still explores"


@pytest.mark.slow
def test_a_nearly_greedy_oful_survives_float32():
    assert np.isfinite(regrets(OFUL(scale=0.1), awkward.draw(217).env, 10_000, 32, precision="float32")).all()


def test_a_flat_prior_leaves_the_widths_exact(float64):
    env = jb.envs.Linear(actions=ACTIONS, rewards=[500, 501, 499], noise="gaussian", sigma=1)
    run = history(OFUL(sigma=1, radius=3), env, 100)
    played = ACTIONS[run.actions[:-1]]
    inverse = np.linalg.inv(played.T @ played)
    expected = (
        ACTIONS @ inverse @ (run.feedback[:-1] @ played) + 3 * np.diag(ACTIONS @ inverse @ ACTIONS.T) ** 0.5
    )
    np.testing.assert_allclose(run.info["indices"][-1], expected, atol=0.01)


def test_practical_phased_elimination_estimates_the_noise_in_each_phase(float64):
    run, actions = history(PhasedElimination(), QUIET, 2000), QUIET.actions
    lengths, starts = np.unique(run.info["length"], return_index=True)
    for length, start, end in zip(lengths, starts, starts[1:], strict=False):
        alive, played = run.info["survivors"][start], actions[run.actions[start:end]]
        rewards = 2 * run.feedback[start:end] - 1
        estimate, _, rank, _ = np.linalg.lstsq(played, rewards, rcond=1e-9)
        variance = (((rewards - played @ estimate) ** 2).sum() + 0.5) / (end - start - rank)
        margin, means = 2 * np.sqrt(variance * 0.2 * 3 * np.log(4 * 2000) / length), actions @ estimate
        assert (run.info["survivors"][end] == alive & (means[alive].max() - means <= margin)).all()
    assert len(set(run.info["survivors"].sum(1))) > 2 and run.actions[-1] == 0


@pytest.mark.slow
def test_practical_glm_ucb_solves_its_likelihood_equation(float64):
    run = history(GLMUCB(), jb.envs.GeneralisedLinear(actions=SETS, rewards=[1, -1, 0.5], norm=2), 80)
    played, estimate = run.info["vector"][:-1], run.info["estimate"][-1]
    before = (np.linalg.inv(1e-12 * np.eye(3) + played[:t].T @ played[:t]) for t in range(79))
    leverages = np.array([x @ inverse @ x for x, inverse in zip(played, before, strict=True)])
    means, extra = expit(played @ estimate), leverages / (4 + 4 * leverages)
    np.testing.assert_allclose((run.feedback[:-1] - means + extra * (0.5 - means)) @ played, 0, atol=1e-3)


@pytest.mark.parametrize(
    "name", slow_except(["OFUL", "LinearThompson", "PhasedElimination", "GLMUCB", "GeometricHedgeP"], "OFUL")
)
def test_a_sample_of_awkward_worlds(name):
    score = awkward.score(name, REPORT_SEEDS[1:10:4])
    assert score.worst_over_uniform < 1 and score.worst_change_of_units < 2
    assert score.worst_over_tuned < 5


def offset_regret(learner, offset):
    return regret(learner, offsets.world(learner, offset, (offset - 1, offset + 1)), 2000)


@pytest.mark.parametrize("learner", slow_except(offsets.LEARNERS, "OFUL", "Geometric", "SCRiBLe("), ids=repr)
def test_an_offset_of_the_values_and_their_bounds_changes_nothing(learner):
    here, *there = (offset_regret(learner, offset) for offset in (0, 0.5, 10.25, -1e6))
    np.testing.assert_allclose(there, here, rtol=0.02)


def test_voful_takes_its_candidates_in_the_worlds_units():
    def played(unit, offset):
        thetas = unit * (offset + np.array([[-0.25, 0, 0.25], [0.5, 0, -0.25], [0, 0.4, 0]]))
        env = jb.envs.Linear(actions=np.eye(3), rewards=thetas[0], bounds=unit * (offset + np.array([-1, 1])))
        env = jb.envs.Piecewise([env, env.replace(bounds=unit * (offset + np.array([-1, 0.5])))], [1000])
        return regret(jb.linear.VOFUL(losses=-thetas), env, 1000) / unit

    assert played(100, 10) == pytest.approx(played(1, 0), rel=0.02)
    assert 0 < played(1, 0) < 100


STANDARDISING = [
    jb.linear.GeometricHedgeP(),
    jb.linear.BOTW(),
    jb.linear.OptimisticSCRiBLe(),
    jb.linear.LiftedSCRiBLe(),
]


@pytest.mark.parametrize("learner", slow_except(STANDARDISING, "Geometric", "Optimistic"), ids=repr)
def test_bounds_that_are_far_too_wide_do_not_slow_it(learner):
    wide = regret(learner, offsets.world(learner, 100, (-200, 200)), 2000)
    assert wide == pytest.approx(offset_regret(learner, 0), rel=0.2)


def test_practical_geometric_hedge_is_its_docstring(float64):
    run, actions = history(jb.linear.GeometricHedgeP(), QUIET, 400), QUIET.actions
    totals, squares, design = np.zeros(4), 1e-12, jb.linear.exploration_design(actions)
    for t, (play, loss) in enumerate(zip(run.actions, run.feedback, strict=True), 1):
        confidence, spread = np.log(4 * max(np.log2(t), 1) / 0.05), (squares / t) ** 0.5
        gamma, bonus = min(0.5, (3 * (confidence + np.log(4)) / t) ** 0.5), 2 * (confidence / (3 * t)) ** 0.5
        weights = np.exp(-gamma / (spread * 3 * (1 + bonus)) * (totals - totals.min()))
        chances = (1 - 0.2 * gamma) * weights / weights.sum() + 0.2 * gamma * design
        np.testing.assert_allclose(run.info["probabilities"][t - 1], chances, rtol=1e-6, atol=1e-12)
        products = actions @ np.linalg.solve(actions.T @ (chances[:, None] * actions), actions.T)
        level = run.feedback[: max(t - 1, 1)].mean()
        totals += products[play] * (loss - level) + level * products @ chances
        totals -= 0.1 * spread * bonus * np.diag(products)
        squares += (loss - level) ** 2


def test_the_adaptive_rate_is_optimistic_ftrl(float64):
    env = jb.envs.Linear(actions=jb.domains.Ball(2), losses=[0.03, -0.04], noise="uniform", sigma=0.02)
    run = history(jb.linear.OptimisticSCRiBLe(), env, 2000)
    guesses, centres = run.info["prediction"], run.info["centre"]
    errors = run.feedback - (run.actions * guesses).sum(1)
    tuned, capped = (
        (np.log(2000) / (2 * np.cumsum(errors**2))) ** 0.5,
        0.125 / np.maximum.accumulate(abs(errors)),
    )
    totals = np.cumsum(errors[:, None] * run.info["estimator"] + guesses, 0)
    expected = -np.minimum(tuned, capped)[:-1, None] / 2 * (totals[:-1] + guesses[1:])
    gradients = 2 * centres / (1 - (centres**2).sum(1, keepdims=True))
    np.testing.assert_allclose(gradients[1:], expected, rtol=1e-6)
    assert (tuned < capped).any() and (capped < tuned).any()


def test_the_lifted_learner_shrinks_what_it_learnt_when_the_range_widens(float64):
    losses = np.repeat([[1e-3, 0], [0, 0.5]], 100, 0)
    env = jb.envs.LinearTable(actions=jb.domains.Ball(2), losses=losses)
    run = history(jb.linear.LiftedSCRiBLe(kappa=1), env, 200)
    middles = (np.minimum.accumulate(run.feedback) + np.maximum.accumulate(run.feedback)) / 2
    total = (run.feedback[1:] - middles[:-1]) @ run.info["estimator"][1:]
    expected = -run.info["eta"][0] * total / (np.ptp(run.feedback) / 2)
    np.testing.assert_allclose(run.final_state.mirror.centre.dual, expected, rtol=1e-8)


@pytest.mark.parametrize("kind", ["box", pytest.param("polytope", marks=pytest.mark.slow)])
def test_predictions_do_not_depend_on_the_units_or_place_of_a_domain(kind):
    def played(lengths, offset):
        low, high, theta = lengths * (offset - 1), lengths * (offset + 1), np.array([0.3, -0.2])
        domain = jb.domains.Box(low, high)
        if kind == "polytope":
            domain = jb.domains.Polytope(np.vstack([np.eye(2), -np.eye(2)]), np.append(high, -low))
        bounds = offset * theta.sum() + np.array([-1, 1])
        env = jb.envs.Linear(actions=domain, losses=theta / lengths, noise="none", bounds=bounds)
        return regret(jb.linear.OptimisticSCRiBLe(), env, 2000)

    assert played(np.array([100, 1]), 2019) == pytest.approx(played(np.ones(2), 0), rel=0.2)
    assert played(np.ones(2), 0) < 100, "uniform play has 1,000"
