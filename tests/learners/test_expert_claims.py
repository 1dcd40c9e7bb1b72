"""Each full-information learner's regret follows the quantity in its guarantee."""

import numpy as np
import pytest

import jaxbandits as jb
from jaxbandits import envs, experts, olo
from tests.helpers import regrets, stderr

pytestmark = pytest.mark.slow


def assert_below(smaller, larger, factor=1):
    assert factor * (smaller.mean() + 4 * stderr(smaller)) < larger.mean() - 4 * stderr(larger)


def test_regret_follows_the_best_experts_own_variance():
    def on(learner, scale):
        return regrets(learner, envs.ImpossibleTuning(10, scale), 20_000, 64)

    steady = on(experts.MsMwC(), 0.01)
    for other in (on(experts.MsMwC(), 1), on(experts.Hedge(), 0.01), on(experts.Prod(), 0.01)):
        assert_below(steady, other, 10)


def test_regret_follows_the_best_experts_path_length():
    horizon = 20_000
    rounds, gaps = np.arange(horizon)[:, None], (np.log(10) / horizon) ** 0.5 * (np.arange(10) > 0)
    signs = np.random.default_rng(0).permuted(np.where(rounds < horizon * (1 + gaps) / 2, 1, -1), axis=0)

    def on(learner, jitter):
        losses = (np.sin(20 * np.pi * rounds / horizon) + signs * np.append(jitter, np.ones(9))) / 2
        env = envs.Table(losses=losses, bounds=(-1, 1))
        return regrets(learner, env, horizon, 1, comparator=jb.Fixed(np.eye(10)[0])).item()

    learner = experts.MsMwC(prediction="last")
    assert on(learner, 0) < 5 < 50 < min(on(learner, 1), on(experts.OptimisticHedge(), 0))


def test_regret_follows_the_best_experts_scale():
    def on(learner, scale):
        return regrets(
            learner, envs.ScaledExperts(scales=[1] + [scale] * 9, biases=[0] + [0.2] * 9), 5000, 16
        )

    assert_below(on(experts.MultiScaleMaster(), 1000), on(experts.MultiScaleMaster(), 1))
    printed = experts.MsMwC(constants="published")
    assert_below(on(printed, 1), on(printed, 1000), 100)


def test_regret_follows_the_switches():
    def on(learner, switches):
        return regrets(learner, envs.SwitchingBest(10, switches, gap=0.4), 20_000, 8)

    once = on(experts.SwitchingMaster(), 1)
    assert_below(once, on(experts.SwitchingMaster(), 9), 2)
    assert_below(once, on(experts.PriorMaster(), 1), 2)


def test_regret_follows_the_rank():
    def on(learner, rank):
        losses = envs.LowRank(16, rank, bias=0.1, rotated=False)
        return regrets(learner, envs.OnDomain(losses, jb.domains.Box(-np.ones(16), 1)), 2000, 8)

    thin = on(olo.NewtonMaster(), 1)
    assert_below(thin, on(olo.GradientDescent(), 1))
    assert_below(thin, on(olo.NewtonMaster(), 4))
