"""The multi-armed and contextual defaults, on worlds that they were not calibrated on."""

import numpy as np
import pytest

from benchmarks.awkward import bandit as awkward_arms
from benchmarks.awkward import contextual as awkward_contexts
from benchmarks.awkward import scoring
from jaxbandits import bandits, contextual, envs
from tests.helpers import history, regrets
from tests.marks import slow_except

STEPS = np.arange(6.0)
LINEAR = np.c_[0.2 + 0.12 * STEPS, 0.8 - 0.12 * STEPS]
REGRESSING = slow_except([contextual.SquareCB(), contextual.FALCON()], "SquareCB")


def regret(learner, env, horizon=10_000):
    return regrets(learner, env, horizon, 64, backend="fused").mean()


@pytest.mark.slow
@pytest.mark.parametrize("learner", [contextual.SquareCB(), contextual.FALCON()], ids=repr)
def test_a_features_unit_and_offset_have_no_effect(learner):
    years, *others = (
        regret(learner, envs.ContextualBernoulli(rewards=LINEAR, features=feature[:, None]))
        for feature in (2019 + STEPS, STEPS / 5, 1.7e9 + 60 * STEPS, -1e-12 * STEPS)
    )
    assert years < 100 and others == pytest.approx([years] * 3, rel=0.1)


@pytest.mark.parametrize("learner", REGRESSING, ids=repr)
def test_features_count_only_once_they_have_been_seen(learner, float64):
    contexts = np.arange(100) % 5
    first, second = (
        history(
            learner, envs.ContextualTable(rewards=LINEAR[contexts], contexts=contexts, features=features), 100
        )
        for features in (STEPS[:, None], np.r_[STEPS[:5], 1e6][:, None])
    )
    np.testing.assert_array_equal(first.info["probabilities"][5:], second.info["probabilities"][5:])


def test_broad_omd_plus_keeps_a_noisy_best_arm():
    coin = np.random.default_rng(0).random(10_000) < 0.4
    assert regret(bandits.BroadOMDPlus(), envs.Table(losses=np.c_[np.full(10_000, 0.5), coin])) < 250


@pytest.mark.slow
def test_increasing_rates_learn_fifty_arms():
    env = envs.Bernoulli(losses=np.linspace(0.2, 0.8, 50))
    assert regret(bandits.IncreasingRateOMD(), env) < 1.3 * regret(bandits.IncreasingRateOMD(eta=1), env)


@pytest.mark.slow
def test_exp4_oar_learns_without_a_predictor():
    env = envs.ContextualBernoulli()
    assert regret(contextual.Exp4OAR(), env) < 1.2 * regret(contextual.Exp4(), env)


@pytest.mark.parametrize(
    "learner",
    slow_except(
        [bandits.BestOfBothOMD(), bandits.LogBarrierOMD(), bandits.BroadOMD(), bandits.RecencyOMD()], "Best"
    ),
    ids=repr,
)
def test_bounds_on_both_sides_of_zero_change_nothing(learner):
    plain, centred = (
        regret(learner, envs.Gaussian(losses=np.array([0.4, 0.6]) + low, sigma=0.1, bounds=(low, low + 1)))
        for low in (0, -0.5)
    )
    assert centred == pytest.approx(plain, rel=0.01)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["BroadOMDPlus", "IncreasingRateOMD", "SquareCB", "FALCON", "Exp4OAR"])
def test_a_sample_of_the_awkward_worlds(name):
    is_contextual = name in awkward_contexts.CONTENDERS
    family = awkward_contexts if is_contextual else awkward_arms
    uniform = awkward_contexts.UNIFORM if is_contextual else bandits.Uniform()
    table = scoring.regrets(family.CONTENDERS[name], uniform, map(family.draw, (202, 209, 213)), 10_000, 16)
    score = scoring.Score.of(table)
    assert score.worst_over_uniform < 1 and score.worst_over_tuned < 5 and score.worst_change_of_units < 2
