"""The full-information learners' defaults, on the fused back end, in worlds that they were not chosen for."""

import numpy as np
import pytest

from benchmarks.awkward import experts as awkward_experts
from benchmarks.awkward import olo as awkward_olo
from benchmarks.awkward.scoring import REPORT_SEEDS, Score
from benchmarks.awkward.scoring import regrets as scored
from jaxbandits import domains, envs, experts, olo
from tests.helpers import history, regrets
from tests.marks import slow_except

OVER_EXPERTS = [
    experts.MsMwC(),
    experts.PriorMaster(),
    experts.MultiScaleMaster(),
    experts.SwitchingMaster(),
    experts.UnknownRangeMaster(),
    experts.MsMwCMaster(),
]
ON_DOMAINS = [
    olo.OnlineNewtonStep(),
    olo.AdaGrad(),
    olo.NewtonMaster(),
    olo.GradientMaster(),
    olo.MetaGradMaster(),
]


def regret(learner, env, horizon=10_000, runs=8):
    return regrets(learner, env, horizon, runs, backend="fused").mean()


@pytest.mark.parametrize("learner", slow_except(OVER_EXPERTS, "MsMwC(", "PriorMaster("), ids=repr)
def test_a_noisy_best_expert_beside_a_steady_one(learner):
    """Uniform play has 1,000, and Hedge 56."""
    assert regret(learner, envs.ScaledExperts(scales=[1, 0], biases=[-0.2, 0])) < 56


@pytest.mark.parametrize(
    ("setting", "name", "seeds"),
    [
        (awkward_experts, "MsMwC", [1, 4]),
        pytest.param(awkward_experts, "PriorMaster", [0, 1], marks=pytest.mark.slow),
        (awkward_olo, "OnlineNewtonStep", [3, 4]),
        pytest.param(awkward_olo, "NewtonMaster", [3], marks=pytest.mark.slow),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_sample_of_awkward_worlds(setting, name, seeds):
    draws = [setting.draw(REPORT_SEEDS[place]) for place in seeds]
    table = scored(setting.CONTENDERS[name], setting.UNIFORM, draws, setting.HORIZON, setting.RUNS)
    assert np.less(Score.of(table), [1, 2, 5, 2]).all(), table


@pytest.mark.parametrize("learner", slow_except(OVER_EXPERTS, "MsMwC("), ids=repr)
def test_fast_rates_still_hedge_against_an_adversary(learner):
    """Follow the Leader has 5,000. The limit is 5√T."""
    assert regret(learner, envs.PunishFavourite(2), runs=1) < 500


@pytest.mark.parametrize("learner", slow_except([olo.GradientDescent(), olo.AdaGrad()], "Gradient"), ids=repr)
def test_an_offset_on_a_simplex_changes_nothing(learner):
    def on(offset):
        means = offset + np.array([0.4, 0.5, 0.6, 0.6])
        source = envs.Gaussian(losses=means, sigma=0.2, bounds=(offset, offset + 1))
        return regret(learner, envs.OnDomain(source, domains.Simplex(4)), 500)

    assert on(1000) == pytest.approx(on(0), rel=1e-3)


@pytest.mark.parametrize("learner", slow_except(ON_DOMAINS, "OnlineNewtonStep("), ids=repr)
def test_a_wide_bound_does_not_slow_a_learner_on_a_domain(learner):
    def on(bound):
        source = envs.Gaussian(losses=[0.1, -0.05], sigma=0.1, bounds=(-bound, bound))
        return regret(learner, envs.OnDomain(source, domains.Ball(2)), 1000)

    assert on(100) == pytest.approx(on(1), rel=0.1)


@pytest.mark.slow
@pytest.mark.parametrize("learner", ON_DOMAINS[:2], ids=repr)
def test_float32_survives_losses_of_low_rank(learner):
    env = envs.OnDomain(envs.LowRank(3, rank=1, bias=0.05), domains.Ball(3))
    assert np.isfinite(history(learner, env, 10_000).actions).all()


def moved(kind, offset, units):
    low, high = units * (offset + np.array([[-1, -0.2], [1, 0.2]]))
    if kind == "box":
        return domains.Box(low, high)
    return domains.Polytope(np.vstack([np.eye(2), -np.eye(2)]), np.append(high, -low))


def on_moved(kind, offset, units=(1, 1)):
    source = envs.Gaussian(losses=np.divide([0.1, -0.05], units), sigma=np.divide(0.2, units), bounds=(-2, 2))
    return envs.OnDomain(source, moved(kind, offset, np.array(units)))


@pytest.mark.parametrize(
    ("learner", "kind"),
    [
        (olo.GradientDescent(), "box"),
        pytest.param(olo.OptimisticGradientDescent(), "polytope", marks=pytest.mark.slow),
        *(pytest.param(learner, "box", marks=pytest.mark.slow) for learner in ON_DOMAINS),
    ],
    ids=str,
)
def test_moving_a_domain_changes_nothing(learner, kind):
    there, here = (regret(learner, on_moved(kind, offset), 500) for offset in (10, 0))
    assert there == pytest.approx(here, rel=1e-3)


@pytest.mark.parametrize("kind", ["box", "polytope"])
@pytest.mark.parametrize(
    ("learner", "origin"),
    [
        (olo.GradientDescent(), [10, 10]),
        (olo.GradientDescent(centred=False), [9, 9.8]),
        (olo.GradientDescent(radius=0.5), [9, 9.8]),
        (olo.GradientDescent(radius=0.5, centred=True), [10, 10]),
        (olo.AdaGrad(constants="published"), [9, 9.8]),
        (olo.GradientMaster(), [10, 10]),
        (olo.GradientMaster(min_radius=1), [9, 9.8]),
    ],
    ids=str,
)
def test_a_radius_and_the_published_constants_keep_the_origin_nearest_to_zero(learner, origin, kind):
    problem = on_moved(kind, 10).problem("olo", 100)
    once = learner.resolve(problem)
    for each in (once, once.resolve(problem)):
        units = getattr(each, "units", None)
        np.testing.assert_allclose(each.domain.origin * (1 if units is None else units), origin)


@pytest.mark.parametrize(
    ("learner", "kind"),
    [
        (olo.AdaGrad(prediction="last"), "box"),
        pytest.param(olo.OnlineNewtonStep(), "polytope", marks=pytest.mark.slow),
        pytest.param(experts.MsMwCMaster([olo.MetaGradBase()]), "box", marks=pytest.mark.slow),
        *(pytest.param(learner, "box", marks=pytest.mark.slow) for learner in ON_DOMAINS),
    ],
    ids=str,
)
def test_the_units_of_one_coordinate_change_nothing(learner, kind):
    there, here = (regret(learner, on_moved(kind, 1, [unit, 1]), 500) for unit in (1e4, 1))
    assert there == pytest.approx(here, rel=0.01)
