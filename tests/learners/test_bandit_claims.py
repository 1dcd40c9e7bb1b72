"""Each multi-armed learner's regret follows the quantity in its guarantee."""

import numpy as np
import pytest

from examples.best_of_both_worlds import adversaries, coins
from jaxbandits import bandits, envs
from tests.helpers import regrets, stderr

pytestmark = pytest.mark.slow


def mean(learner, env, horizon, runs=64):
    return regrets(learner, env, horizon, runs, comparator="static").mean()


def test_regret_follows_each_path_length_and_not_the_horizon():
    def regrets_on(horizon, best, largest, total):
        learners = [
            # Low scales let the path length set the rate. Within these horizons the defaults stay capped.
            bandits.BroadOMDPlus(path_length=best, max_rate=1 / 8, rate_scale=16, correction=6),
            bandits.RecencyOMD(path_length=largest, max_rate=1 / 8, rate_scale=8),
            bandits.BroadOMD(path_length=total, max_rate=1 / 4, rate_scale=8),
            bandits.BroadOMD(doubling=True),
            bandits.Exp3(),
        ]
        return np.array(
            [mean(each, envs.PathLength(10, largest, best, total), horizon, 32) for each in learners]
        )

    calm = regrets_on(100_000, 30, 30, 300)
    growth = calm / regrets_on(10_000, 30, 30, 300)
    assert growth[:4].max() < 1.8 and growth[4] > 2.6
    one, others, every = (
        regrets_on(100_000, *lengths) / calm
        for lengths in [(30, 39e3, 39_030), (30, 39e3, 35e4), (39e3, 39e3, 39e4)]
    )
    assert max(one[0], others[0]) < 1.5 and every[0] > 4
    assert one[1] > 1.5 and every[1] < 1.3 * one[1]
    assert others[2] > 2 * one[2] > 2.4
    assert every[3] > 2.5


@pytest.mark.parametrize("kind", [bandits.BroadOMD, bandits.BroadOMDPlus, bandits.RecencyOMD])
def test_default_regret_hardly_grows_with_the_horizon_if_the_arms_move_little(kind):
    learner, env = kind(path_length=300 if kind is bandits.BroadOMD else 30), envs.PathLength(10, 30, 30, 300)
    assert mean(learner, env, 100_000, 32) < 1.8 * mean(learner, env, 10_000, 32)


def test_the_default_correction_helps_where_only_the_best_arm_is_still():
    learner, env = bandits.BroadOMDPlus(path_length=30), envs.PathLength(10, 25_000, 30, gap=0.03)
    gain = regrets(learner.replace(correction=0), env, 100_000, 64) - regrets(learner, env, 100_000, 64)
    assert gain.mean() > 4 * stderr(gain)


def test_one_learner_is_logarithmic_in_one_world_and_root_t_in_the_other():
    learner, horizons = bandits.BestOfBothOMD(), [3000, 30_000, 300_000]
    for env in (coins(0.25, 0.5), envs.StochasticallyConstrained(4, 0.25)):
        first, second = np.diff([mean(learner, env, horizon) for horizon in horizons])
        assert second < 1.8 * first, "√T would add 3.2 times as much"
    worst = [max(mean(learner, env, horizon) for env in adversaries(horizon)) for horizon in horizons]
    assert 0.4 < np.log10(worst[2] / worst[0]) / 2 < 0.6


def test_only_exp3_has_a_heavy_tail():
    learners = (
        bandits.Exp3(),
        bandits.Exp3IX(),
        bandits.IncreasingRateOMD(),
        bandits.IncreasingRateOMD(growth=1),
    )
    exp3, implicit, increasing, constant = (
        np.quantile(regrets(each, envs.Exp3Trap(), 3000, 10_000), 0.999) for each in learners
    )
    assert exp3 > 3000 / 4 > 5 * max(implicit, increasing) and increasing < 0.8 * constant


def test_a_small_loss_gives_a_small_regret():
    short, long = (mean(bandits.BestOfBothOMD(), envs.SmallLoss(4), horizon) for horizon in (1000, 100_000))
    assert long < 4 * short and long < mean(bandits.Exp3(), envs.SmallLoss(4), 100_000) / 5


def test_exp3_s_beats_every_fixed_arm_by_switching(besson):
    assert regrets(bandits.Exp3S(switches=4), besson, 5000, 64).mean() < 1200 / 3
