import numpy as np
import pytest

import jaxbandits as jb
from jaxbandits import envs
from tests.helpers import FixedArm, FixedMix, assert_mean, history, regrets


class Watcher(jb.ExpertLearner):
    """Plays uniformly, and reports its hints and losses in the environment's units."""

    signal = jb.Signal.RAW_LOSSES

    def init(self, problem, key):
        return np.full(problem.actions, 1 / problem.actions)

    def act(self, state, context, key):
        return jb.Decision(state, context)

    def update(self, state, decision, feedback, key):
        return state


def test_scaled_experts():
    env = envs.ScaledExperts(scales=[0.1, 3, 50], biases=[-0.5, 0.2, 0])
    run = history(Watcher(), env, 10_000)
    np.testing.assert_allclose(abs(run.feedback), np.resize(env.scales, (10_000, 3)))
    for losses, mean in zip(run.feedback.T, [-0.05, 0.6, 0], strict=True):
        assert_mean(losses, mean)
    assert regrets(FixedArm(1), env, 100) == pytest.approx(65)
    assert jb.experts.MultiScaleMaster().resolve(env.problem("experts", 9)).scales == env.scales


def test_impossible_tuning():
    env = envs.ImpossibleTuning(experts=4, scale=0.01)
    np.testing.assert_allclose(abs(history(Watcher(), env, 50).feedback), [[0.01, 1, 1, 1]] * 50)
    assert regrets(FixedArm(2), env, 400) == pytest.approx(np.sqrt(400 * np.log(4)))
    assert env.problem("experts", 9).scales is None


def test_interval_trap():
    env = envs.IntervalTrap(turn=4000)
    losses = history(Watcher(), env, 10_000).feedback
    assert not losses[:, 0].any() and set(losses[:, 1]) == {-1, 1}
    assert_mean(losses[:4000, 1], -2 * 10_000**-0.2)
    assert_mean(losses[4000:, 1], 2 * 10_000**-0.2)
    assert regrets(FixedArm(1), env, 10_000) == pytest.approx(6000 * 2 * 10_000**-0.2)


def test_random_walks_keep_their_limits_and_steps(float64):
    env = envs.RandomWalk(experts=2, step=[0.001, 0.2], low=[0, 0.4], high=0.9)
    run = history(Watcher(), env, 5000)
    np.testing.assert_allclose(abs(np.diff(run.feedback, axis=0)).max(0), [0.001, 0.2], rtol=0.02)
    assert 0.4 <= run.feedback[:, 1].min() < 0.41 and 0.89 < run.feedback[:, 1].max() <= 0.9
    assert run.regret[-1] == pytest.approx(run.feedback.mean(1).sum() - run.feedback.sum(0).min())
    assert history(Watcher(), env, 5000, seed=1).feedback[0, 0] != run.feedback[0, 0]


def test_the_best_expert_switches():
    env = envs.SwitchingBest(experts=3, switches=3, gap=0.2)
    assert regrets(FixedArm(0), env, 400) == pytest.approx(0.2 * 200)
    assert regrets(FixedArm(0), env, 400, comparator=jb.Switches(1)) == pytest.approx(0, abs=1e-4)
    assert regrets(FixedArm(0), env, 400, comparator=jb.Switches(2)) == pytest.approx(0.2 * 100)


def test_low_rank(float64):
    env = envs.LowRank(dimension=7, rank=3, bias=0.2)
    losses = history(Watcher(), env, 5000).feedback
    assert np.linalg.matrix_rank(losses) == 3 and np.linalg.norm(losses, axis=1).max() == pytest.approx(1)
    assert_mean(losses @ env.basis.sum(1) / 3**0.5, 0.2)
    stay = jb.olo.GradientDescent(radius=1e-12)
    assert regrets(stay, envs.OnDomain(env, jb.domains.Ball(7)), 100) == pytest.approx(20)


def test_hints_have_the_stated_error_and_change_no_loss(float64):
    source = envs.Gaussian(rewards=[3, 5], sigma=2)
    run = history(Watcher(), envs.Hinted(source, error=[0, 0.5]), 5000)
    errors = run.info - run.feedback
    np.testing.assert_array_equal(run.feedback, history(Watcher(), source, 5000).feedback)
    assert abs(errors[:, 0]).max() < 1e-12 and 0.49 < abs(errors[:, 1]).max() <= 0.5
    assert_mean(errors[:, 1] ** 2, 0.25 / 3)
    assert_mean(errors[:, 1] * run.feedback[:, 1], 0)


@pytest.mark.parametrize("learner", [FixedArm(1), FixedMix(np.array([0, 1.0, 0]))], ids=repr)
def test_a_fixed_mix_as_the_comparator(learner, arms):
    mix, table = jb.Fixed([0.5, 0.25, 0.25]), np.random.default_rng(0).random((50, 3))
    assert regrets(learner, arms, 100, comparator=mix) == pytest.approx(-25)
    assert regrets(learner, envs.Table(losses=table), 50, comparator=mix) == pytest.approx(
        (table[:, 1] - table @ mix.play).sum(), rel=1e-5
    )
    with pytest.raises(jb.InputError, match=r"sum to 1, of shape \(3,\)"):
        regrets(learner, arms, 100, comparator=jb.Fixed([0.5, 0.6, 0]))


@pytest.mark.parametrize(
    "env",
    [
        pytest.param(envs.RandomWalk(3), marks=pytest.mark.slow),
        envs.Hinted(envs.LowRank(3), 0.1),
        pytest.param(envs.SwitchingBest(3), marks=pytest.mark.slow),
        pytest.param(envs.ImpossibleTuning(3), marks=pytest.mark.slow),
    ],
    ids=lambda env: type(env).__name__,
)
def test_back_ends_agree(env):
    jb.testing.check_learner(
        jb.experts.OptimisticHedge(prediction="hint" if "Hinted" in repr(env) else "last"), env, 20, "fused"
    )


BALL = jb.domains.Ball(2)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: envs.Hinted(envs.RandomWalk()), "needs error="),
        (lambda: envs.Hinted(envs.RiverSwim(), 0.1), "a world of arms"),
        (lambda: envs.Hinted(envs.RandomWalk(2), hints=np.zeros((3, 2))), "need 5 rows"),
        (lambda: envs.RandomWalk(3, step=[0.1, 0.2]), "a list of 3"),
        (lambda: envs.LowRank(3, rank=4), "rank must be a whole number from 1 to 3"),
        (lambda: envs.LowRank(rotated=False, seed=1), "seed has no effect"),
        (lambda: envs.ScaledExperts(scales=[1, 2], biases=[0]), "a bias for each scale"),
        (lambda: envs.OnDomain(envs.RandomWalk(3), BALL), "3 arms, but its domain has size 2"),
        (lambda: envs.OnDomain(envs.Gaussian(losses=[0, 1]), BALL), "unbounded"),
        (lambda: envs.OnDomain(envs.PunishFavourite(), BALL), "gives no loss vectors"),
        (lambda: envs.OnDomain(envs.Table(losses=np.ones((9, 2))), BALL, norm=1), r"row\[0\] is 1.41"),
    ],
)
def test_bad_input(make, message):
    with pytest.raises(jb.InputError, match=message):
        env = make()
        jb.simulate(jb.olo.GradientDescent() if env.supports("olo") else jb.experts.Hedge(), env, 5)
