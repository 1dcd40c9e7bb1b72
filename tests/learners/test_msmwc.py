import numpy as np
import pytest
from scipy.special import kl_div

import jaxbandits as jb
from jaxbandits import experts
from jaxbandits.experts import MsMwC, MsMwCMaster
from jaxbandits.gradients.parameters import Match
from tests.helpers import history, regrets
from tests.learners import literal_experts as literal

RANDOM = np.random.default_rng(0)
LOSSES = RANDOM.uniform([-1, -0.1, -0.5, 0.5], [0.6, 0.1, 0.9, 1], (300, 4))
HINTS = np.clip(LOSSES + RANDOM.normal(0, 0.2, LOSSES.shape), -1, 1)
PUBLISHED = {"constants": "published"}


def world(losses=LOSSES, hints=HINTS, bound=1):
    return jb.envs.Hinted(jb.envs.Table(losses=losses, bounds=(-bound, bound)), hints=hints)


def predicted(learner, horizon=300):
    return literal.predictions(learner.prediction, LOSSES, HINTS)[:horizon]


@pytest.mark.parametrize(
    ("prediction", "shift"),
    [
        ("none", "none"),
        ("hint", "none"),
        pytest.param("last", "none", marks=pytest.mark.slow),
        pytest.param("mean", "none", marks=pytest.mark.slow),
        ("none", "first"),
        pytest.param("none", "mix", marks=pytest.mark.slow),
        ("hint", "mix"),
    ],
)
def test_msmwc_follows_the_thesis(prediction, shift, float64):
    learner, printed = (
        MsMwC(prediction=prediction, shift=shift, **PUBLISHED),
        1 / 128 if prediction == "hint" and shift == "mix" else 1 / 64,
    )
    for ours, constants in (
        (learner, (printed, 32)),
        (learner.replace(max_rate=1, correction=0.5), (1, 0.5)),
    ):
        expected = literal.played(literal.theorem_1(4, 300, *constants), LOSSES, predicted(learner), shift)
        np.testing.assert_allclose(history(ours, world(), 300).actions, list(expected), rtol=1e-8)


@pytest.mark.parametrize("prediction", ["none", pytest.param("last", marks=pytest.mark.slow)])
def test_the_practical_msmwc_follows_its_docstring(prediction, float64):
    learner = MsMwC(prediction=prediction)
    run, squares, own = history(learner, world(), 100), np.zeros(4), []
    auxiliary, rates = np.full(4, 1 / 4), np.full(4, 1e6)
    for loss, hint, play in zip(LOSSES, predicted(learner, 100), run.actions, strict=False):
        np.testing.assert_allclose(play, literal.entropy_step(auxiliary, hint, rates, 1 / 400), rtol=1e-7)
        own.append(play @ (loss - hint))
        errors = loss - hint - np.mean(own[1:] or own)
        squares += errors**2
        rates = np.sqrt(np.log(400) / squares)
        auxiliary = literal.entropy_step(auxiliary, loss + 0.15 * rates * errors**2, rates, 1 / 400)


@pytest.mark.slow
def test_a_master_with_adaptive_rates_is_msmwc_over_its_bases(float64):
    run = history(MsMwCMaster(), jb.envs.Table(losses=abs(LOSSES)), 100)
    of_bases = jb.envs.Table(losses=np.einsum("tki,ti->tk", run.info["plays"], abs(LOSSES[:100])))
    alone = history(MsMwC(shift="mix", correction=1 / 32), of_bases, 100)
    np.testing.assert_allclose(run.info["weights"], alone.actions, rtol=1e-7)


def test_rates_part_and_the_floor_binds(float64):
    run = history(MsMwC(max_rate=1.0, correction=0.5, **PUBLISHED), world(), 300)
    assert run.info["rates"][-1, 1] == 1 > 3 * run.info["rates"][-1, 3]
    assert run.actions.min() == pytest.approx(1 / 1200)


def test_the_correction_prefers_a_steady_expert(float64):
    noisy = np.resize([1, -1, -1, 1, -1], 2000)
    env = jb.envs.Table(losses=np.column_stack([noisy, 0 * noisy]), bounds=(-1, 1))
    assert history(MsMwC(**PUBLISHED), env, 2000).actions[-1, 1] > 0.99
    assert history(MsMwC(correction=0, **PUBLISHED), env, 2000).actions[-1, 1] < 0.01


PRIOR = np.array([5.0, 0, 1, 2])


@pytest.mark.parametrize(
    ("learner", "transcription", "scale"),
    [
        pytest.param(
            experts.PriorMaster(prior=PRIOR),
            lambda: literal.prior_master(PRIOR, 100),
            1,
            marks=pytest.mark.slow,
        ),
        (
            experts.PriorMaster(prior=PRIOR, prediction="last", shift="mix"),
            lambda: literal.prior_master(PRIOR, 100),
            1 / 4,
        ),
        pytest.param(
            experts.SwitchingMaster(), lambda: literal.switching_master(4, 100), 1, marks=pytest.mark.slow
        ),
        (experts.SwitchingMaster(prediction="hint"), lambda: literal.switching_master(4, 100), 1 / 2),
    ],
    ids=lambda value: repr(value) if isinstance(value, jb.Learner) else "",
)
def test_masters_follow_the_thesis(learner, transcription, scale, float64):
    paper, run = transcription(), history(learner.replace(**PUBLISHED), world(), 100)
    shift = learner.shift or "none"
    expected = literal.played(paper, scale * LOSSES[:100], scale * predicted(learner, 100), shift)
    np.testing.assert_allclose(run.actions, list(expected), rtol=1e-8)
    np.testing.assert_allclose(run.info["weights"][-1], paper.weights, rtol=1e-8)
    if isinstance(learner, experts.SwitchingMaster):
        assert run.info["weights"].min() == pytest.approx(1 / 100)


def test_the_multi_scale_master_follows_the_thesis(float64):
    scales = np.array([0.03, 0.1, 5, 256])
    losses, hints = scales * LOSSES[:100], scales * HINTS[:100]
    run = history(
        experts.MultiScaleMaster(scales, prediction="hint", **PUBLISHED), world(losses, hints, 256), 100
    )
    expected = literal.played(literal.multi_scale_master(scales, 100), losses, hints)
    np.testing.assert_allclose(run.actions, list(expected), rtol=1e-7)
    assert (run.info["plays"][:, 0] == [1, 0, 0, 0]).all() and (run.info["plays"][:, -1] > 0).all()


def test_the_unknown_range_master_clips_drops_members_and_restarts(float64):
    losses = LOSSES[:40] * np.repeat([1, 5, 30, 4000, 9000], 8)[:, None]
    learner, env = experts.UnknownRangeMaster(2.0, prediction="mean", **PUBLISHED), world(losses, bound=1e4)
    run = history(learner, env, 40)
    expected = literal.unknown_range(losses, literal.predictions("mean", losses), 2.0)
    np.testing.assert_allclose(run.actions, list(expected), rtol=1e-7)
    assert run.info["unit"][20] == 2 < 1000 < run.info["unit"][-1]
    assert (run.info["weights"][20, :3] == 0).all() and (run.info["weights"][0] > 0).all()


@pytest.mark.slow
def test_the_unknown_range_master_ignores_units():
    small, large = (
        regrets(experts.UnknownRangeMaster(), world(unit * LOSSES, bound=unit), 300) / unit
        for unit in (1e-9, 1e9)
    )
    assert small == pytest.approx(large, rel=1e-9)


def test_a_master_of_unlike_bases(float64):
    losses, bases = (
        abs(LOSSES[:100]),
        [experts.Hedge(eta=0.1), experts.Hedge(eta=1), experts.MLpol(), MsMwC(prediction="hint")],
    )
    env, rates = jb.envs.Table(losses=losses), np.array([0.01, 0.02, 0.03, 0.005])
    run = history(MsMwCMaster(bases, rates, prediction="last", **PUBLISHED), env, 100)
    alone = [history(base, env, 100).actions for base in (*bases[:3], MsMwC(prediction="last"))]
    np.testing.assert_allclose(run.info["plays"], np.stack(alone, 1), rtol=1e-9)
    g, h = (
        np.einsum("tki,ti->tk", run.info["plays"], rows)
        for rows in (losses, literal.predictions("last", losses))
    )
    expected = literal.played(literal.MsMwC(rates**2, lambda _: rates), g, h)
    np.testing.assert_allclose(run.info["weights"], list(expected), rtol=1e-8)
    assert [len(each.action[0]) for each in run.info["members"]] == [2, 1, 1]


def random_tables(seed, horizon=400):
    """Losses and hints of random sizes, with switches and long streaks."""
    random = np.random.default_rng(seed)
    means = np.repeat(random.uniform(-1, 1, (4, 4)), horizon // 4, 0)[:: random.choice([1, -1])]
    losses = np.clip(means + random.normal(size=(horizon, 4)) * 10 ** random.uniform(-2, 0.5, 4), -1, 1)
    hints = np.clip(
        losses * random.choice([1, 0, -1]) + random.normal(size=losses.shape) * random.random(), -1, 1
    )
    return losses, hints, random


@pytest.mark.parametrize("seed", range(15))
def test_lemma_1_in_every_round_and_in_total(seed, float64):
    """With −28, which the proof gives, in place of the printed −16."""
    losses, hints, random = random_tables(seed)
    run = history(
        MsMwC(prediction="hint", log_factor=10 ** random.uniform(-3, 0), **PUBLISHED),
        world(losses, hints),
        400,
    )
    eta, squares = run.info["rates"], (losses - hints) ** 2
    auxiliary = np.vstack([run.info["auxiliary"], run.final_state.point.weights])
    assert (32 * eta * abs(losses - hints) <= 1).all()
    for u in 1 / 1600 + (1 - 1 / 400) * np.vstack([np.eye(4), random.dirichlet(np.ones(4), 4)]):
        regret = ((run.actions - u) * losses).sum(1)
        second_order = ((32 * u - 28 * run.actions) * eta * squares).sum(1)
        divergences = kl_div(u, auxiliary)
        assert (regret <= (-np.diff(divergences, axis=0) / eta).sum(1) + second_order + 1e-9).all()
        assert (
            regret.sum()
            <= (np.diff(1 / eta, axis=0, prepend=0) * divergences[:-1]).sum() + second_order.sum()
        )


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(15))
def test_theorem_2_at_every_round(seed, float64):
    losses, hints, random = random_tables(seed)
    eta = 2.0 ** -random.uniform(6, 9, 3)
    bases = [MsMwC(eta=rate, correction=0, prediction="hint") for rate in 10 ** random.uniform(-3, 0.5, 3)]
    run = history(MsMwCMaster(bases, eta, prediction="hint", **PUBLISHED), world(losses, hints), 400)
    g, errors = (np.einsum("tki,ti->tk", run.info["plays"], rows) for rows in (losses, losses - hints))
    assert (32 * eta * abs(errors) <= 1).all()
    bound = (
        np.log((eta**2).sum() / eta**2) / eta + eta.sum() / (eta**2).sum() + 32 * eta * (errors**2).cumsum(0)
    )
    assert (((run.actions * losses).sum(1, keepdims=True) - g).cumsum(0) <= bound).all()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("learner", "name"),
    [
        (MsMwC(prediction="last", shift="mix", max_rate=0.3, correction=2), "max_rate"),
        (experts.SwitchingMaster(rate_scale=8, correction=1), "rate_scale"),
        (experts.MultiScaleMaster([1, 0.1, 1, 1], correction=5), "correction"),
        (MsMwCMaster([experts.Prod(eta=0.1), experts.Prod(eta=0.3)]), "bases.1.eta"),
    ],
    ids=str,
)
def test_exact_gradients(learner, name):
    match, found = Match(learner, world()), jb.regret_gradient(learner, world(), 300, wrt=name)
    value = match.leaves()[name]
    above, below = (regrets(*match.at({name: value * share}), 300)[0] for share in (1 + 1e-6, 1 - 1e-6))
    assert found.method[name] == "forward autodiff"
    assert found.gradient[name] == pytest.approx((above - below) / (2e-6 * value), rel=1e-4)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: MsMwC(prediction="lats"), "Did you mean 'last'"),
        (lambda: MsMwC(prediction="hint"), "Wrap it in jb.envs.Hinted"),
        (lambda: MsMwC(prior=[1, 2]), "each of the 3 experts"),
        (lambda: experts.PriorMaster(prior=[0, 0, 0]), "all zeros"),
        (lambda: MsMwCMaster([jb.bandits.Exp3()]), "all from jb.experts"),
        (lambda: MsMwCMaster([experts.Hedge(), jb.olo.AdaGrad()]), "all from jb.experts"),
        (lambda: MsMwCMaster(rates=[0.1]), "each of 2 bases"),
        (lambda: MsMwCMaster(floor=0.6), "It has 2 members"),
        (lambda: experts.MultiScaleMaster(shift="mix"), "takes no shift"),
        (lambda: experts.MultiScaleMaster([1, 2, 2], shift="mix"), "takes no shift"),
        (lambda: experts.PriorMaster(shift="level"), "shift"),
        (lambda: MsMwC(eta=0.1, counts_round=True), "counts_round has no effect"),
    ],
)
def test_bad_input(make, message, arms):
    with pytest.raises(jb.InputError, match=message):
        jb.simulate(make(), arms, 10)


@pytest.mark.slow
def test_the_multi_scale_master_keeps_zero_at_zero_for_rewards():
    learner, rewards = experts.MultiScaleMaster([1, 10, 100, 100]), abs(LOSSES) * [1, 10, 100, 100]
    as_rewards = regrets(learner, jb.envs.Table(rewards=rewards, bounds=(0, 100)), 300)
    assert as_rewards == pytest.approx(
        regrets(learner, jb.envs.Table(losses=-rewards, bounds=(-100, 100)), 300)
    )
