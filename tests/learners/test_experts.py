import jax
import mpmath
import numpy as np
import pytest
import scipy.special

import jaxbandits as jb
from jaxbandits import experts
from jaxbandits.experts import Hedge
from jaxbandits.experts.binary import binary_factors
from jaxbandits.experts.squint import peak_and_area
from tests.helpers import history, regrets
from tests.learners import literal
from tests.learners import literal_experts as papers

LOSSES = np.random.default_rng(0).uniform([-1, -0.1, -0.5, 0.5], [0.6, 0.1, 0.9, 1], (300, 4))
TABLE = jb.envs.Table(losses=LOSSES, bounds=(-1, 1))


def test_hedge_follows_the_paper(float64):
    expected = list(literal.hedge((LOSSES + 1) / 2, np.sqrt(8 * np.log(4) / 300)))
    np.testing.assert_allclose(history(Hedge(), TABLE, 300).actions, expected, rtol=1e-10)
    assert regrets(Hedge(), TABLE, 300) == pytest.approx((expected * LOSSES).sum() - LOSSES.sum(0).min())


@pytest.mark.parametrize("eta", [0.1, 100])
def test_hedge_on_mostly_binary_losses_follows_the_paper(eta, float64):
    losses = np.random.default_rng(0).binomial(1, 0.5, (300, 4)).astype(float)
    losses[150, 1] = 0.25
    # At the large rate the second expert's weight underflows, and must come back when it takes the lead.
    losses[:25] = [[0, 1, 1, 1]] * 10 + [[1, 0, 1, 1]] * 15
    totals = losses.cumsum(0) - losses
    run = history(Hedge(eta=eta), jb.envs.Table(losses=losses), 300)
    np.testing.assert_allclose(run.actions, scipy.special.softmax(-eta * totals, 1), rtol=1e-10, atol=1e-250)


def test_binary_factors_have_the_derivatives_of_an_exponential():
    def derivatives(factors):
        return jax.jit(jax.hessian(lambda inputs: factors(inputs[0], inputs[1:]).sum()))(
            np.array([0.3, 0, 1])
        )

    expected = derivatives(lambda rate, losses: jax.numpy.exp(-rate * losses))
    np.testing.assert_allclose(derivatives(binary_factors), expected, rtol=1e-6)


def test_hedge_on_raw_losses_ignores_a_large_offset():
    class Raw(Hedge):
        signal = jb.Signal.RAW_LOSSES

    near, far = (
        regrets(Raw(eta=0.5), jb.envs.Table(losses=LOSSES - offset, bounds=(-101, 1)), 300)
        for offset in (0, 100)
    )
    assert far == pytest.approx(near, rel=1e-9)


def test_hedge_keeps_its_bound_against_an_adversary():
    assert 0 < regrets(Hedge(), jb.envs.PunishFavourite(4, discount=0), 5000)[0] <= np.sqrt(2500 * np.log(4))


def test_hedge_with_a_prior_and_a_schedule(float64):
    prior, schedule = np.array([1, 2, 3, 4]), 1 / np.sqrt(np.arange(1, 101))
    totals, rates = np.cumsum((LOSSES + 1) / 2, 0) - (LOSSES + 1) / 2, 2 * np.pad(schedule, (0, 200), "edge")
    weights = prior * np.exp(-rates[:, None] * totals)
    run = history(Hedge(eta=2, prior=prior, schedule=schedule), TABLE, 300)
    np.testing.assert_allclose(run.actions, weights / weights.sum(1, keepdims=True), rtol=1e-10)


UNIT = (LOSSES[:100] + 1) / 2
COINS = np.random.default_rng(1).binomial(1, [0.4, 0.5, 0.5, 0.6], (100, 4))


@pytest.mark.parametrize("losses", [UNIT, COINS], ids=["reals", "ties"])
@pytest.mark.parametrize(
    ("learner", "transcription"),
    [
        (experts.FollowTheLeader(), papers.follow_the_leader),
        (experts.AdaHedge(), papers.adahedge),
        (
            experts.OptimisticHedge(0.3),
            lambda rows: papers.optimistic_hedge(rows, papers.predictions("last", rows), 0.3),
        ),
        (experts.Prod(), lambda rows: papers.prod(rows, np.sqrt(np.log(4) / 100))),
        (experts.AdaptMLProd(), lambda rows: papers.by_regrets(rows, papers.adapt_ml_prod)),
        (experts.MLpol(), lambda rows: papers.by_regrets(rows, papers.ml_pol)),
        (experts.Squint(), lambda rows: papers.by_regrets(rows, papers.squint)),
        (experts.FixedShare(0.5, share=0.04), lambda rows: papers.fixed_share(rows, 0.5, 0.03)),
    ],
    ids=lambda value: repr(value) if isinstance(value, jb.Learner) else "",
)
def test_baselines_follow_their_papers(learner, transcription, losses, float64):
    run = history(learner, jb.envs.Table(losses=losses), 100)
    np.testing.assert_allclose(run.actions, list(transcription(losses)), rtol=1e-8, atol=1e-12)


def test_fixed_share_is_recursive():
    run = history(
        experts.FixedShare(np.log(2), 0.2), jb.envs.Table(losses=[[0, 1], [0, 1], [1, 0], [0, 0]]), 4
    )
    np.testing.assert_allclose(run.actions[1:, 0], [0.63333, 0.72041, 0.55040], atol=1e-5)


@pytest.mark.parametrize(
    ("regret", "variance"),
    [
        (0, 0),
        pytest.param(1e-9, 1e-18, marks=pytest.mark.slow),
        (-1e6, 1e6),
        pytest.param(3e3, 1e6, marks=pytest.mark.slow),
        pytest.param(900, 900, marks=pytest.mark.slow),
        pytest.param(5, 0.1, marks=pytest.mark.slow),
        pytest.param(-50, 1, marks=pytest.mark.slow),
    ],
)
def test_squints_integral_at_extremes(regret, variance, float64):
    with mpmath.workdps(40):
        points = np.concatenate([[0], np.geomspace(1e-8, 0.5, 100)])
        expected = mpmath.log(mpmath.quad(lambda eta: mpmath.exp(eta * regret - eta**2 * variance), points))
    peak, area = peak_and_area(*jax.numpy.array([regret, variance], float))
    assert peak + np.log(area) == pytest.approx(float(expected), abs=1e-8)


def test_adahedge_survives_the_sequence_that_defeats_the_leader():
    env = jb.envs.Table(losses=np.vstack([[0.5, 0], np.resize([[0, 1], [1, 0]], (999, 2))]))
    assert regrets(experts.FollowTheLeader(), env, 1000) > 499 > 30 > regrets(experts.AdaHedge(), env, 1000)


@pytest.mark.parametrize(
    "learner", [experts.AdaHedge(), experts.MLpol(), experts.FollowTheLeader()], ids=repr
)
def test_scale_free_learners_ignore_units(learner):
    moved = jb.envs.Table(losses=1e8 * LOSSES + 3e8, bounds=(0, 1e9))
    assert regrets(learner, moved, 300) == pytest.approx(1e8 * regrets(learner, TABLE, 300), rel=1e-7)


@pytest.mark.slow
@pytest.mark.parametrize("learner", [experts.Squint(), experts.AdaptMLProd(), experts.FixedShare()], ids=repr)
def test_exact_gradients_in_the_losses(learner):
    direction = np.random.default_rng(2).normal(size=UNIT.shape)
    found = jb.regret_gradient(learner, jb.envs.Table(losses=UNIT), 100, wrt="env.losses")
    above, below = (
        regrets(learner, jb.envs.Table(losses=UNIT + step * direction), 100)[0] for step in (1e-6, -1e-6)
    )
    assert found.method == {"env.losses": "reverse autodiff"}
    assert (found.gradient["env.losses"] * direction).sum() == pytest.approx((above - below) / 2e-6, rel=1e-5)
