import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.stats

import jaxbandits as jb
from jaxbandits import envs
from tests.helpers import FixedArm, FixedMix, assert_mean, history, regrets


def table_of(env, horizon, arms, seed=0):
    """Every arm's loss in every round."""
    return history(FixedMix(np.ones(arms) / arms), env, horizon, seed).feedback


def mean_table_of(env, horizon, arms, runs=4000):
    learner, keys = FixedMix(np.ones(arms) / arms), jax.random.split(jax.random.key(0), runs)
    return np.asarray(jax.vmap(lambda key: jb.rollout(learner, env, key, horizon).feedback)(keys)).mean(0)


def normal_arms(key):
    return envs.Gaussian(rewards=jax.random.normal(key, (2,)))


def uniform_coins(key):
    return envs.Bernoulli(losses=jax.random.uniform(key, (3,)))


@pytest.mark.parametrize(
    "env",
    [
        pytest.param(envs.SmallLoss(3, 2), marks=pytest.mark.slow),
        envs.PathLength(3, 5, 1),
        pytest.param(envs.StochasticallyConstrained(3), marks=pytest.mark.slow),
        pytest.param(envs.Exp3Trap(), marks=pytest.mark.slow),
        pytest.param(
            envs.Drift(rewards=[[0.2, 0.8], [0.8, 0.2]], period=7, easing="cosine"), marks=pytest.mark.slow
        ),
        envs.Adaptive(
            losses=lambda past: past.recent.mean(0) * jax.random.uniform(past.key), arms=3, memory=2
        ),
        pytest.param(envs.BetaBernoulli(3), marks=pytest.mark.slow),
        pytest.param(envs.RandomInstance(uniform_coins), marks=pytest.mark.slow),
        pytest.param(
            envs.Corrupted(envs.BetaBernoulli(3), 5, "demote", sees_action=True), marks=pytest.mark.slow
        ),
    ],
    ids=lambda env: type(env).__name__,
)
def test_both_back_ends_play_the_same_world(env):
    fused, on_xla = (regrets(jb.bandits.Exp3(), env, 40, 64, backend=name) for name in ("fused", "xla"))
    np.testing.assert_allclose(fused, on_xla, atol=1e-4)
    assert fused.std() > 0


@pytest.mark.parametrize(
    ("arms", "largest", "best", "total", "horizon"),
    [
        (5, 20, 3, 40, 300),
        pytest.param(5, 20, 20, 21, 300, marks=pytest.mark.slow),
        (5, 119, 0, 119, 301),
        pytest.param(5, 0, 0, 0, 300, marks=pytest.mark.slow),
        (40, 7, 2, 100, 999),
    ],
)
def test_path_lengths_are_those_asked_for(arms, largest, best, total, horizon, float64):
    losses = table_of(envs.PathLength(arms, largest, best, total), horizon, arms)
    moves = abs(np.diff(losses, axis=0))
    np.testing.assert_allclose([moves.max(1).sum(), moves[:, 0].sum(), moves.sum()], [largest, best, total])
    np.testing.assert_allclose(losses.mean(0), [0.4] + [0.6] * (arms - 1))
    assert losses.min() >= 0 and losses.max() <= 1


def test_the_arms_of_a_path_move_independently():
    losses = table_of(envs.PathLength(40, 1000), 2501, 40)[1::4]
    assert abs(np.corrcoef(losses.T) - np.eye(40)).max() < 0.2


@pytest.mark.slow
@pytest.mark.parametrize("horizon", [100, 1000])
def test_the_best_loss_does_not_grow_with_the_horizon(horizon):
    totals = mean_table_of(envs.SmallLoss(3, 8), horizon, 3).sum(0)
    np.testing.assert_allclose(totals, [8, horizon / 2, horizon / 2], rtol=0.03)


def test_a_constrained_adversary_keeps_the_gap_and_moves_the_means():
    env = envs.StochasticallyConstrained(2, gap=0.25, growth=2)
    high = np.repeat([0, 1, 0, 1, 0], [1, 2, 4, 8, 16])
    np.testing.assert_allclose(mean_table_of(env, 31, 2), 0.75 * high[:, None] + [0, 0.25], atol=0.035)
    assert regrets(FixedArm(1), env, 31, 1) == 31 / 4


def test_the_trap_turns_halfway():
    np.testing.assert_allclose(table_of(envs.Exp3Trap(), 4, 2), [[0, 0.3], [0, 0.3], [1, 0], [1, 0]])


@pytest.mark.parametrize(
    ("options", "first_arm"),
    [
        ({}, 0.2 + 0.6 * np.arange(20) / 20),
        ({"period": 8, "easing": "cosine"}, 0.5 - 0.3 * np.cos(2 * np.pi * np.arange(20) / 8)),
    ],
)
def test_means_drift_and_regret_is_dynamic(options, first_arm):
    env = envs.Drift(rewards=[[0.2, 0.5], [0.8, 0.5]], **options)
    np.testing.assert_allclose(1 - mean_table_of(env, 20, 2)[:, 0], first_arm, atol=0.035)
    expected = np.maximum(0.5 - first_arm, 0).cumsum()
    np.testing.assert_allclose(history(FixedArm(0), env, 20).regret, expected, atol=1e-5)


def test_an_adversary_sees_the_past_and_not_the_present():
    def rewards(past):
        return past.recent[0] + 2 * past.recent[1] + past.counts + past.t

    env = envs.Adaptive(rewards=rewards, arms=3, bounds=(0, 64), memory=2, discount=0.5)
    run = history(jb.bandits.Uniform(), env, 30)
    plays, counts, table = np.vstack([np.zeros((2, 3)), np.eye(3)[run.actions]]), np.zeros(3), []
    for t in range(30):
        table.append(plays[t + 1] + 2 * plays[t] + counts + t)
        counts = counts / 2 + plays[t + 2]
    earned = np.array(table)[np.arange(30), run.actions]
    np.testing.assert_allclose(-run.feedback, earned, rtol=1e-6)
    np.testing.assert_allclose(run.regret[-1], np.sum(table, 0).max() - earned.sum(), atol=1e-4)


def test_an_adversary_that_leaves_its_bounds_is_reported():
    env = envs.Adaptive(losses=lambda past: jnp.array([0, past.t / 10]), arms=2)
    with pytest.raises(jb.NumericalError, match=r"round 12.*outside its bounds"):
        regrets(FixedArm(0), envs.Corrupted(env, budget=1), 20, 2)


def test_each_run_has_its_own_instance_and_learners_share_it():
    first, second = (regrets(FixedArm(arm), envs.BetaBernoulli(2), 1, 20_000) for arm in (0, 1))
    assert (first * second == 0).all()
    assert scipy.stats.kstest(first + second, scipy.stats.beta(1, 2).cdf).pvalue > 1e-3


def test_a_users_prior_gives_bayesian_regret():
    assert_mean(regrets(jb.bandits.Uniform(), envs.RandomInstance(normal_arms), 10, 20_000), 10 / np.pi**0.5)


@pytest.mark.slow
@pytest.mark.parametrize("env", [envs.RandomInstance(uniform_coins), envs.BetaBernoulli(3, 0.5, 2)], ids=repr)
def test_instances_do_not_depend_on_the_precision(env):
    narrow, wide = (regrets(FixedArm(), env, 10, 200, precision=each) for each in ("float32", "float64"))
    np.testing.assert_allclose(narrow, wide, atol=1e-3)


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: envs.SmallLoss(best_loss=11), "more than the 10"),
        (lambda: envs.SmallLoss(arms=1), "arms"),
        (lambda: envs.PathLength(largest=1, best=2), "No arm moves by more"),
        (lambda: envs.PathLength(3, 1, total=4), "total is 4"),
        (lambda: envs.PathLength(3, 1, 0.5, 1.2), "total is 1.2"),
        (lambda: envs.PathLength(largest=100), "needs a horizon of 253"),
        (lambda: envs.PathLength(largest="long"), "numbers only"),
        (lambda: envs.StochasticallyConstrained(growth=1), "growth"),
        (lambda: envs.Drift(rewards=[[0.1, 0.2]]), "two rows"),
        (lambda: envs.Drift(rewards=[[0.1], [1.2]]), "probability"),
        (lambda: envs.Adaptive(losses=[0, 1], arms=2), "a function"),
        (lambda: envs.Adaptive(losses=lambda past: past.t, arms=2), "must return 2 values"),
        (lambda: envs.Adaptive(losses=lambda past: past.counts + 5, arms=2), "first round"),
        (lambda: envs.Adaptive(losses=lambda past: [0, 1] if past.t else [1, 0], arms=2), "jnp.where"),
        (lambda: envs.RandomInstance(lambda key: [0.5]), "must return an environment"),
        (
            lambda: envs.RandomInstance(lambda key: envs.Bernoulli(losses=jax.random.normal(key, (9,)))),
            "probab",
        ),
        (
            lambda: envs.RandomInstance(lambda key: envs.Bernoulli(losses=[float(jax.random.uniform(key))])),
            "alone",
        ),
        (lambda: envs.Piecewise([envs.BetaBernoulli()] * 2, [5]), "keeps a state"),
    ],
)
def test_bad_input_is_refused(make, reason):
    with pytest.raises(jb.InputError, match=reason):
        regrets(FixedArm(), make(), 20, 1)
