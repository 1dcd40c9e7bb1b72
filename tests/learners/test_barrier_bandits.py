"""The log-barrier learners: their updates, their mechanisms, and the inequalities of their analysis."""

import numpy as np
import pytest

import jaxbandits as jb
from jaxbandits import bandits, envs
from tests.helpers import assert_same_mean, history, regrets, stderr
from tests.learners import literal_bandits as literal

HORIZON, ARMS = 1000, 3
RANDOM = np.random.default_rng(1)
LOSSES = RANDOM.beta([0.2, 0.5, 0.9], [0.9, 0.5, 0.2], (HORIZON, ARMS))
SIGNED = 2 * LOSSES - 1
HINTS = np.clip(SIGNED + RANDOM.normal(0, 0.3, SIGNED.shape), -1, 1)
TABLE, SIGNED_TABLE = envs.Table(losses=LOSSES), envs.Table(losses=SIGNED, bounds=(-1, 1))
HINTED = envs.Hinted(SIGNED_TABLE, hints=HINTS)
PUBLISHED = {"constants": "published"}


def resolved(learner, horizon=HORIZON):
    return learner.resolve(jb.Problem("bandit", horizon, ARMS, hints=True))


@pytest.mark.parametrize(
    ("learner", "env", "transcription", "options", "moving"),
    [
        (
            bandits.BroadOMD(doubling=True, signed=True),
            SIGNED_TABLE,
            literal.doubling_broad_omd,
            {"scale": 2},
            "rate",
        ),
        pytest.param(
            bandits.BroadOMD(2, doubling=True, **PUBLISHED),
            SIGNED_TABLE,
            literal.doubling_broad_omd,
            {},
            "rate",
            marks=pytest.mark.slow,
        ),
        pytest.param(
            bandits.BroadOMD(1, doubling=True, prediction="hint"),
            HINTED,
            literal.doubling_broad_omd,
            {"scale": 2, "hints": HINTS},
            "rate",
            marks=pytest.mark.slow,
        ),
        (bandits.BroadOMDPlus(), TABLE, literal.broad_omd_plus, {"correction": 1.5 / HORIZON**0.5}, "rates"),
        pytest.param(
            bandits.BroadOMDPlus(1 / 16, **PUBLISHED),
            SIGNED_TABLE,
            literal.broad_omd_plus,
            {},
            "rates",
            marks=pytest.mark.slow,
        ),
        pytest.param(
            bandits.BroadOMDPlus(1 / 16, increasing=False, prediction="hint", **PUBLISHED),
            HINTED,
            literal.broad_omd_plus,
            {"increasing": False, "hints": HINTS},
            "predictions",
            marks=pytest.mark.slow,
        ),
        (bandits.RecencyOMD(signed=True), SIGNED_TABLE, literal.algorithm_14, {}, "lean"),
        (bandits.BestOfBothOMD(signed=True), SIGNED_TABLE, literal.algorithm_19, {"scale": 2}, "rate"),
        pytest.param(
            bandits.BestOfBothOMD(2, **PUBLISHED),
            SIGNED_TABLE,
            literal.algorithm_19,
            {},
            "rate",
            marks=pytest.mark.slow,
        ),
        (bandits.IncreasingRateOMD(), TABLE, literal.increasing_rates, {}, "rates"),
    ],
    ids=lambda value: repr(value) if isinstance(value, jb.Learner) else "",
)
def test_probabilities_follow_the_paper_and_the_mechanism_fires(
    learner, env, transcription, options, moving, float64
):
    run, losses = history(learner, env, HORIZON), LOSSES if env is TABLE else SIGNED
    expected = list(transcription(losses, run.actions, resolved(learner).eta, **options))
    np.testing.assert_allclose(run.info["probabilities"], expected, rtol=1e-6)
    assert (run.info[moving][-1] != run.info[moving][0]).any()


def test_published_rates_are_the_printed_ones():
    horizon, log = 10**6, np.log(10**6)
    for learner, rate in [
        (bandits.BroadOMD(path_length=1e6), (ARMS * log / 6e6) ** 0.5),
        (bandits.BroadOMD(doubling=True), 1 / 162),
        (bandits.BroadOMDPlus(path_length=1), 1 / 810),
        (bandits.BroadOMDPlus(path_length=1e4), 1 / (60 * (1e4 * log) ** 0.5)),
        (bandits.RecencyOMD(path_length=1), 1 / 162),
        (bandits.BestOfBothOMD(), 1 / 162),
        (bandits.IncreasingRateOMD(), (ARMS * np.log(20) / horizon) ** 0.5),
    ]:
        assert resolved(learner.replace(**PUBLISHED), horizon).eta == pytest.approx(rate)


def test_the_floor_holds_the_probabilities_up(float64):
    losses = np.tile([0.0, 1.0, 1.0], (HORIZON, 1))
    run = history(bandits.IncreasingRateOMD(eta=20), envs.Table(losses=losses), HORIZON)
    assert run.info["probabilities"].min() == pytest.approx(1 / HORIZON)
    expected = list(literal.increasing_rates(losses, run.actions, 20.0))
    np.testing.assert_allclose(run.info["probabilities"], expected, rtol=1e-6)


@pytest.mark.parametrize("feedback", ["weighted", pytest.param("played", marks=pytest.mark.slow)])
def test_corral_follows_the_paper(feedback, float64):
    rates = [0.3, 0.0, 0.05]
    learner = bandits.Corral([bandits.Exp3(eta) for eta in rates], 0.2, feedback)
    run = history(learner, TABLE, HORIZON)
    proposals, followed = np.transpose([base.action for base in run.info["bases"]]), run.info["followed"]
    np.testing.assert_array_equal(run.actions, proposals[np.arange(HORIZON), followed])
    expected = literal.corral_of_exp3s(LOSSES, followed, proposals, 0.2, rates, feedback == "weighted")
    actual = np.hstack([run.info["shares"], *(base.info["probabilities"] for base in run.info["bases"])])
    np.testing.assert_allclose(actual, list(expected), rtol=1e-6)
    assert run.info["rates"][-1].max() > 0.2


@pytest.mark.slow
def test_corral_costs_its_stable_bases_only_the_root_of_rho(arms):
    """Here ρ stays 4. A base that is not retuned to it has nearly four times its own regret."""
    alone, corralled = (
        regrets(each, arms, 5000, 256) for each in (bandits.Exp3(), bandits.Corral([bandits.Exp3()] * 2))
    )
    assert corralled.mean() < 2.3 * alone.mean()


@pytest.mark.slow
def test_corral_finds_the_base_that_learns(arms):
    bases = [bandits.Uniform(), bandits.UCB1(), bandits.Uniform()]
    final = regrets(bandits.Corral(bases, feedback="played"), arms, 20_000, 64)
    assert final.mean() < 0.2 * 20_000 / 4
    assert (
        history(bandits.Corral(bases, feedback="played"), arms, 20_000).info["rates"][-1, 0]
        > (3 / 20_000) ** 0.5
    )


def divergence(u, v, rates):
    return ((u / v - 1 - np.log(u / v)) / rates).sum(-1)


@pytest.mark.slow
@pytest.mark.parametrize("kind", [bandits.BroadOMD, bandits.BroadOMDPlus])
def test_theorems_10_and_12_hold_in_every_round(kind, float64):
    is_plus = kind is bandits.BroadOMDPlus
    # A table on which the least probability halves, so that a rate rises, even at the printed cap.
    horizon = 1500
    losses = np.clip(np.random.default_rng(2).normal([-1, 0.9, 0.9], 0.3, (horizon, ARMS)), -1, 1)
    run = history(
        kind(eta=1 / 162 / (1 + is_plus), **PUBLISHED), envs.Table(losses=losses, bounds=(-1, 1)), horizon
    )
    played, m = run.info["probabilities"], run.info["predictions"]
    w, rates = (run.info["weights"], run.info["rates"]) if is_plus else (played, np.full_like(m, 1 / 162))
    estimates = (losses - m) * np.eye(ARMS)[run.actions] / played + m
    variances = rates * w**2 * (estimates - m) ** 2
    assert rates.max() <= 1 / 162 and (w * abs(estimates - m)).max() <= 3 and variances.sum(1).max() <= 1 / 18
    assert (rates[-1] > rates[0]).any() == is_plus
    # Undoing the step on m gives w′.
    auxiliary = np.array([literal.barrier_step(*step) for step in zip(w, -m, rates, strict=True)])
    before, after, w, rates = auxiliary[:-1], auxiliary[1:], w[:-1], rates[:-1]
    for u in np.random.default_rng(0).dirichlet(np.ones(ARMS), 5):
        extra = 6 * (u * variances[:-1] / w).sum(1) if is_plus else 3 * variances[:-1].sum(1)
        bound = divergence(u, before, rates) - divergence(u, after, rates) + extra
        bound -= divergence(after, w, rates) + divergence(w, before, rates)
        assert (((w - u) * estimates[:-1]).sum(1) <= bound + 1e-8).all()


def test_prediction_errors_are_within_twice_the_path_length(float64):
    losses = np.sin(np.arange(HORIZON)[:, None] / [20, 50, 90] + 1)
    run = history(bandits.BroadOMD(signed=True), envs.Table(losses=losses, bounds=(-1, 1)), HORIZON)
    errors = (losses - run.info["predictions"])[np.arange(HORIZON), run.actions]
    assert 0 < (errors**2).sum() <= 2 * abs(np.diff(losses, axis=0, prepend=0)).sum()


@pytest.mark.slow
@pytest.mark.parametrize("learner", [bandits.BroadOMDPlus(), bandits.IncreasingRateOMD(eta=0.5)], ids=repr)
def test_lemma_30_rates_rise_a_few_times(learner):
    horizon = 20_000
    rates = history(learner, envs.Bernoulli(losses=[0, 1, 0.5]), horizon).info["rates"]
    assert 5 <= (np.diff(rates, axis=0) > 0).sum(0).max() <= np.log2(horizon)
    assert (np.diff(rates, axis=0) >= 0).all() and rates.max() < 5 * rates.min()


LONG = 100_000
SLOW = np.array([-0.8, 0.7]) + 0.2 * np.sin(np.arange(LONG)[:, None] / [40_000, 500])
MOVES, COMPLEXITY = abs(np.diff(SLOW, axis=0, prepend=0)), 2 * np.log(LONG)
BEST_RATE = min(1 / 810, 1 / (60 * (MOVES[:, 0].sum() * np.log(LONG)) ** 0.5))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("learner", "bound"),
    [
        (bandits.BroadOMD(1 / 162), 162 * COMPLEXITY + 6 / 162 * MOVES.sum() + 2),
        (
            bandits.BroadOMDPlus(1 / 162, increasing=False, prediction="hint", **PUBLISHED),
            162 * COMPLEXITY + 6 / 162 * LONG * 0.1**2 + 3,
        ),
        (bandits.BroadOMDPlus(BEST_RATE, **PUBLISHED), 2 * COMPLEXITY / BEST_RATE + 8),
        (bandits.RecencyOMD(1 / 162), 162 * COMPLEXITY + 16 / 162 * MOVES.max(1).sum() + 3),
    ],
    ids=["Corollary 11", "Corollary 13", "Theorem 14", "Theorem 15"],
)
def test_expected_regret_is_within_the_bound(learner, bound):
    # The hints are wrong by 0.1 on the best arm, and by far more on the other.
    env = envs.Hinted(envs.Table(losses=SLOW, bounds=(-1, 1)), hints=SLOW * [1, -1] + [0.1, 0])
    assert bound < (SLOW[:, 1] - SLOW[:, 0]).sum() / 2, "uniform play would pass"
    final = regrets(learner, env, LONG, 32)
    assert bound / 20 < final.mean() < bound - 4 * stderr(final)


@pytest.mark.slow
@pytest.mark.parametrize(
    "learner",
    [
        bandits.BroadOMD(),
        bandits.BroadOMDPlus(),
        bandits.RecencyOMD(),
        bandits.BestOfBothOMD(),
        bandits.IncreasingRateOMD(),
        bandits.Exp3S(),
        bandits.Exp3P(),
        bandits.Exp3PlusPlus(),
    ],
    ids=repr,
)
def test_float32_is_right_at_its_longest_horizon(learner, arms):
    assert_same_mean(
        *(regrets(learner, arms, 100_000, 128, precision=each) for each in ("float32", "float64"))
    )


@pytest.mark.slow
def test_broad_omd_plus_keeps_the_best_arm_in_a_long_study_with_a_small_gap():
    env = envs.PathLength(10, 30, 30, gap=0.01)
    assert regrets(bandits.BroadOMDPlus(path_length=30), env, 10**6, 16).mean() < (10 * 10**6) ** 0.5


@pytest.mark.slow
def test_good_hints_lower_the_regret(arms):
    good, bad = (
        regrets(bandits.BroadOMD(doubling=True, prediction="hint"), envs.Hinted(arms, error), 10_000, 200)
        for error in (0.05, 1.0)
    )
    assert good.mean() < bad.mean() / 2


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: bandits.BroadOMD(prediction="hint"), "Wrap it in jb.envs.Hinted"),
        (lambda: bandits.BroadOMDPlus(prediction="mean"), "last, hint"),
        (lambda: bandits.BroadOMD(doubling=True, path_length=5), "path_length has no effect with doubling"),
        (lambda: bandits.BroadOMD(restart_scale=3), "restart_scale has no effect with doubling=False"),
        (lambda: bandits.BroadOMDPlus(increasing=False, mixing=0.1), "mixing has no effect"),
        (lambda: bandits.MOSS(fair_share=5, anytime=True), "fair_share has no effect"),
        (lambda: jb.experts.MsMwC(eta=0.01, max_rate=0.1), "max_rate has no effect"),
        (lambda: bandits.IncreasingRateOMD(floor=0.5), "at most 1/3"),
        (lambda: bandits.Corral([]), "list of bandit learners"),
        (lambda: bandits.Corral([jb.experts.Hedge()]), r"bases\[0\]"),
        (lambda: bandits.Corral(feedback="all"), "weighted, played"),
    ],
)
def test_bad_input_is_refused(make, reason, arms):
    with pytest.raises(jb.InputError, match=reason):
        regrets(make(), arms, 10, 1)
