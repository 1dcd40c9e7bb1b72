import jax
import numpy as np
import pytest
import scipy.stats

import jaxbandits as jb
from jaxbandits import bandits
from tests.helpers import assert_mean, assert_same_mean, history, regrets
from tests.learners import literal

HORIZON = 200
LOSSES = np.random.default_rng(0).beta([1, 2, 2, 3], [3, 2, 2, 1], (HORIZON, 4))
TABLE, SIGNED_TABLE = jb.envs.Table(losses=LOSSES), jb.envs.Table(losses=2 * LOSSES - 1, bounds=(-1, 1))


@pytest.mark.parametrize(
    ("learner", "env", "transcription"),
    [
        (bandits.Exp3(), TABLE, lambda *play: literal.exp3(*play, np.sqrt(2 * np.log(4) / 800))),
        (bandits.Exp3(eta=0.2), TABLE, lambda *play: literal.exp3(*play, 0.2)),
        (bandits.TsallisINF(), TABLE, literal.tsallis_inf),
        (bandits.LogBarrierOMD(eta=0.3), SIGNED_TABLE, lambda *play: literal.broad_omd(*play, 0.3, False)),
        (
            bandits.BroadOMD(constants="published"),
            SIGNED_TABLE,
            lambda *play: literal.broad_omd(*play, 1 / 162),
        ),
        (bandits.BroadOMD(eta=0.2), SIGNED_TABLE, lambda *play: literal.broad_omd(*play, 0.2)),
    ],
    ids=lambda value: repr(value) if isinstance(value, jb.Learner) else "",
)
def test_probabilities_follow_the_paper(learner, env, transcription, float64):
    run = history(learner, env, HORIZON)
    np.testing.assert_allclose(
        run.info["probabilities"], list(transcription(env.losses, run.actions)), rtol=1e-7
    )


@pytest.mark.parametrize(
    ("learner", "index"), [(bandits.UCB1(), literal.ucb1_index), (bandits.KLUCB(), literal.kl_index)]
)
def test_indices_follow_the_paper(learner, index, precision):
    run = history(learner, TABLE, HORIZON)
    expected = np.array(list(literal.index_policy(1 - LOSSES, run.actions, index)))
    np.testing.assert_allclose(run.info["indices"], expected, rtol=1e-5 if precision == "float32" else 1e-10)
    assert (expected[np.arange(HORIZON), run.actions] >= expected.max(1) - 1e-5).all()


@pytest.mark.parametrize(
    "learner",
    [
        bandits.KLUCB(),
        pytest.param(bandits.KLUCB(scale=0, log_log=3), marks=pytest.mark.slow),
        pytest.param(bandits.SlidingWindow(window=700), marks=pytest.mark.slow),
        pytest.param(bandits.GLRKLUCB(exploration=0), marks=pytest.mark.slow),
    ],
    ids=repr,
)
def test_kl_ucb_plays_the_largest_index_long_after_solving_for_it(learner, precision):
    pieces = [jb.envs.Bernoulli(rewards=means) for means in ([0.5, 0.5, 0.48, 0.1], [0.1, 0.1, 0.48, 0.5])]
    run = history(learner, jb.envs.Piecewise(pieces, changes=[6000]), 10_000)
    indices = run.info["indices"]
    assert (indices[np.arange(10_000), run.actions] >= indices.max(1) - 4 * np.finfo(precision).eps).all()


def test_thompson_follows_the_paper(arms):
    expected = literal.thompson_regrets(arms.rewards, 100, 20_000, np.random.default_rng(0))
    actual = regrets(bandits.Thompson(), arms, 100, 20_000)
    assert_same_mean(actual, expected)
    assert scipy.stats.ks_2samp(actual.round(2), expected.round(2)).pvalue > 1e-3


@pytest.mark.parametrize(
    "learner",
    [
        bandits.Exp3(eta=0.3),
        pytest.param(bandits.BroadOMD(eta=0.3), marks=pytest.mark.slow),
        pytest.param(bandits.TsallisINF(), marks=pytest.mark.slow),
        pytest.param(bandits.LogBarrierOMD(), marks=pytest.mark.slow),
    ],
    ids=repr,
)
def test_arms_are_drawn_from_the_stated_probabilities(learner):
    runs = jax.vmap(lambda key: jb.rollout(learner, TABLE, key, 10))(
        jax.random.split(jax.random.key(0), 10_000)
    )
    for arm in range(4):
        assert_mean(np.asarray((runs.actions == arm) - runs.info["probabilities"][..., arm]).ravel(), 0)


@pytest.mark.parametrize(
    "learner",
    [
        bandits.UCB1(),
        pytest.param(bandits.KLUCB(), marks=pytest.mark.slow),
        pytest.param(bandits.Thompson(), marks=pytest.mark.slow),
        bandits.Uniform(),
    ],
    ids=repr,
)
def test_ties_favour_no_arm(learner):
    env = jb.envs.Bernoulli(rewards=[0.5] * 4)
    actions = jax.vmap(lambda key: jb.rollout(learner, env, key, 12).actions)(
        jax.random.split(jax.random.key(0), 40_000)
    )
    for t in (0, 1, 4, 11):
        assert scipy.stats.chisquare(np.bincount(actions[:, t])).pvalue > 1e-4


@pytest.mark.parametrize("eta", [1e-4, 0.1, 50])
def test_exp3_does_not_overflow(eta):
    final = regrets(bandits.Exp3(eta=eta), jb.envs.Bernoulli(rewards=[1, 0]), 10**6, 4)
    assert ((final >= 0) & (final < 20 + 1 / eta)).all()


def test_exp3_rescales_its_weights_rather_than_losing_them():
    run = history(bandits.Exp3(eta=0.05), jb.envs.Bernoulli(losses=[0.9, 1.0]), 20_000)
    assert run.failed_round == 0 and run.final_state.sampler.total >= 1e-3


@pytest.mark.slow
@pytest.mark.parametrize("name", bandits.__all__)
def test_extreme_worlds_cause_no_failure(name):
    for means in ([1.0], [0, 1], [1, 1], [0, 0]):
        final = regrets(getattr(bandits, name)(), jb.envs.Bernoulli(losses=means), 300, 16)
        assert ((final >= 0) & (final <= 300 * np.ptp(means))).all()


def test_log_barrier_converges_on_a_hundred_equal_weights():
    assert (
        regrets(bandits.LogBarrierOMD(), jb.envs.Bernoulli(losses=[0.4] + [0.5] * 99), 50, 256).max() < 5.001
    )


@pytest.mark.slow
def test_thompson_learns_from_fractional_rewards():
    assert regrets(bandits.Thompson(), jb.envs.Table(rewards=[[0.3, 0.7]] * 2000), 2000, 200).mean() < 15


def test_predictions_help_when_losses_are_steady():
    env = jb.envs.Table(losses=np.tile([0.9, 0.95, 1.0], (3000, 1)))
    with_them, without = (
        regrets(kind(eta=2.0), env, 3000, 500) for kind in (bandits.BroadOMD, bandits.LogBarrierOMD)
    )
    assert with_them.mean() < without.mean() / 3


@pytest.mark.slow
def test_ucb1_is_optimistic(arms):
    state = jb.rollout(bandits.UCB1(), arms, jax.random.key(0), 5000).final_state
    assert 0.7 < bandits.UCB1().optimistic_value(state, None) < 0.8


def test_ucb1_with_sigma_ignores_the_units(float64):
    small, large = (
        history(bandits.UCB1(sigma=unit), jb.envs.Gaussian(losses=[unit, 0, 2 * unit], sigma=unit), 300)
        for unit in (1, 1024)
    )
    np.testing.assert_array_equal(small.actions, large.actions)
    assert np.bincount(small.actions).argmax() == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("learner", "mean", "stderr"),
    [(bandits.UCB1(), 187.03, 0.21), (bandits.KLUCB(), 42.37, 0.36), (bandits.Thompson(), 32.58, 0.24)],
)
def test_stationary_figures_of_banditlib(learner, mean, stderr):
    assert_mean(regrets(learner, jb.envs.Bernoulli(rewards=np.arange(1, 10) / 10), 2000, 5000), mean, stderr)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("learner", "mean", "deviation"), [(bandits.Thompson(), 493, 175), (bandits.KLUCB(), 270, 76)]
)
def test_piecewise_figures_of_besson(learner, mean, deviation, besson):
    final = regrets(learner, besson, 5000, 3000)
    assert_mean(final, mean, deviation / 1000**0.5)
    assert final.std() == pytest.approx(deviation, rel=0.15)
