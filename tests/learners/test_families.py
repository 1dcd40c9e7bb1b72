"""Rules that hold across the families of learners."""

import pytest

import jaxbandits as jb
from jaxbandits import bandits, experts, olo, reductions
from jaxbandits.core.module import describe
from jaxbandits.gradients.parameters import Match
from tests.helpers import ROOT

ARMS = jb.envs.Bernoulli(losses=[0.4, 0.6])
BOX = jb.envs.OnDomain(ARMS, jb.domains.Box([0, 0], [1, 3]))


def test_only_the_kernels_ask_which_back_end_is_tracing():
    sources = {path: path.read_text("utf-8") for path in (ROOT / "jaxbandits").rglob("*.py")}
    assert not [path for path, text in sources.items() if "runs_are_lanes" in text]
    assert "runs_are_lanes" in (ROOT / "kernels/jaxbandits_kernels/solvers/numerics.py").read_text("utf-8")


@pytest.mark.parametrize(
    ("learner", "env", "derived"),
    [
        (experts.MsMwCMaster(), ARMS, {"members", "member_rates"}),
        (olo.GradientMaster(), BOX, {"members", "member_rates", "domain", "units"}),
        (olo.OnlineNewtonStep(), BOX, {"domain", "units"}),
        (reductions.Restart(bandits.Exp3(), 10), ARMS, {"epochs"}),
        (reductions.Master(bandits.UCB1()), ARMS, {"problem"}),
    ],
    ids=lambda value: type(value).__name__,
)
def test_derived_data_is_no_hyperparameter(learner, env, derived):
    resolved = learner.resolve(env.problem(learner.setting, 100))
    assert all(getattr(resolved, name) is not None for name in derived)
    assert not derived & describe(resolved).keys()
    for each in (learner, resolved):
        _, default_wrt = Match(each, env).select(None, 100)
        assert not derived & {name.split(".")[0] for name in default_wrt}


def test_derived_data_may_tune_a_learner_to_the_horizon():
    # Its hyperparameters stay the same, but its rates adapt with ln T.
    assert experts.MsMwCMaster([experts.MLpol()] * 2, floor=0).is_tuned_to_horizon(
        ARMS.problem("experts", 100)
    )
