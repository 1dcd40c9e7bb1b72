from functools import partial

import numpy as np
import pytest

import jaxbandits as jb
from jaxbandits import olo
from jaxbandits.settings.domains import Ball, Box, Simplex
from jaxbandits.settings.polytope import Polytope
from tests.helpers import history, regrets
from tests.learners import literal_olo as literal
from tests.learners.literal_experts import Master, played, predictions

RANDOM = np.random.default_rng(0)
LOSSES = RANDOM.uniform([-0.5, -0.4, -0.1], [0.2, 0.5, 0.5], (60, 3))
HINTS = np.clip(LOSSES + RANDOM.uniform(-0.1, 0.1, LOSSES.shape), -0.5, 0.5)
BOX, SIMPLEX = Box([-1, -0.3, -0.5], [0.4, 1, 1]), Simplex(3)
POLYTOPE = Polytope(np.vstack([-np.eye(3), [1, 2, 1], [1, -1, 0]]), [1, 0.5, 0.4, 1, 0.6])


def world(domain, losses=LOSSES):
    table = jb.envs.Hinted(jb.envs.Table(losses=losses, bounds=(-0.5, 0.5)), hints=HINTS)
    return jb.envs.OnDomain(table, domain, norm=1)


@pytest.mark.parametrize(
    ("learner", "transcription", "domain"),
    [
        (olo.GradientDescent(eta=0.3), partial(literal.OptGD, eta=0.3), Ball(3, 0.8)),
        (olo.OptimisticGradientDescent(eta=0.3, radius=0.7), partial(literal.OptGD, eta=0.3), BOX),
        pytest.param(
            olo.OptimisticGradientDescent(eta=0.3, prediction="hint"),
            partial(literal.OptGD, eta=0.3),
            SIMPLEX,
            marks=pytest.mark.slow,
        ),
        (olo.OnlineNewtonStep(eta=0.02), partial(literal.ONS, eta=0.02), Ball(3, 0.8)),
        (olo.OnlineNewtonStep(eta=0.02, prediction="mean"), partial(literal.ONS, eta=0.02, z=2), POLYTOPE),
        (
            olo.MetaGradBase(eta=0.05, prediction="last"),
            partial(literal.ONS, eta=0.05, z=2, offset=True),
            BOX,
        ),
        (
            olo.AdaGrad(eta=0.4, inner_rate=0.02, prediction="hint"),
            partial(literal.AdaGrad, eta=0.4, inner=0.02),
            BOX,
        ),
        pytest.param(
            olo.AdaGrad(eta=0.4, inner_rate=0.02),
            partial(literal.AdaGrad, eta=0.4, inner=0.02),
            SIMPLEX,
            marks=pytest.mark.slow,
        ),
    ],
    ids=lambda value: repr(value) if isinstance(value, jb.Learner) else "",
)
def test_base_learners_follow_the_thesis(learner, transcription, domain, float64):
    if hasattr(learner, "constants"):
        learner = learner.replace(constants="published")

    def step(start, gradient, matrix):
        return (
            literal.constrained_step(domain, domain.origin + start, gradient, matrix, learner.radius)
            - domain.origin
        )

    offsets = played(transcription(3, step), LOSSES, predictions(learner.prediction, LOSSES, HINTS))
    run = history(learner, world(domain), 60)
    np.testing.assert_allclose(run.actions, domain.origin + np.array(list(offsets)), atol=3e-6)
    assert max(map(domain.violation, run.actions)) > -1e-12, "the projection never acted"


@pytest.mark.parametrize(
    ("learner", "transcription"),
    [
        (olo.OnlineNewtonStep(eta=0.05, range_hint=1), partial(literal.ONS, eta=0.05)),
        (olo.AdaGrad(eta=0.4, inner_rate=0.02), partial(literal.AdaGrad, eta=0.4, inner=0.02)),
    ],
    ids=["OnlineNewtonStep", "AdaGrad"],
)
def test_updated_factorisations_follow_the_thesis_in_many_dimensions(learner, transcription, float64):
    losses = np.random.default_rng(1).uniform(-0.2, 0.25, (300, 11))
    env = jb.envs.OnDomain(jb.envs.Table(losses=losses, bounds=(-0.25, 0.25)), Ball(11, 0.8), norm=1)
    run = history(learner.replace(constants="published", prediction="last"), env, 300)
    expected = played(transcription(11, literal.within(0.8)), losses, predictions("last", losses, None))
    np.testing.assert_allclose(run.actions, list(expected), atol=1e-10)
    assert 0 < np.isclose(np.linalg.norm(run.actions, axis=1), 0.8).mean() < 1


@pytest.mark.slow
@pytest.mark.parametrize("learner", [olo.OnlineNewtonStep(eta=0.5), olo.AdaGrad(eta=0.5)], ids=repr)
def test_derivatives_pass_by_the_updated_factorisations(learner, float64):
    losses = np.random.default_rng(1).uniform(-0.2, 0.25, (40, 9))
    env = jb.envs.OnDomain(jb.envs.Table(losses=losses, bounds=(-0.25, 0.25)), Ball(9), norm=1)
    found = jb.regret_gradient(learner, env, 40, 2, wrt=["eta"])
    up, down = (regrets(learner.replace(eta=0.5 + step), env, 40, 2).mean() for step in (1e-6, -1e-6))
    assert found.method["eta"] == "forward autodiff"
    assert found.gradient["eta"] == pytest.approx((up - down) / 2e-6, rel=1e-5)


@pytest.mark.parametrize(
    ("master", "grid", "horizon"),
    [
        (olo.NewtonMaster, literal.newton_grid, 30),
        (olo.GradientMaster, literal.gradient_grid, 30),
        (olo.AdaGradMaster, literal.adagrad_grid, 7),
        (olo.MetaGradMaster, literal.metagrad_grid, 60),
    ],
)
def test_masters_follow_the_thesis(master, grid, horizon, float64):
    paper = Master(list(grid(3, 1.5, horizon)), centred=master is olo.MetaGradMaster)
    expected = list(played(paper, LOSSES[:horizon] / 2, HINTS[:horizon] / 2))
    run = history(master(constants="published", prediction="hint"), world(Ball(3, 1.5)), horizon)
    np.testing.assert_allclose(run.actions, expected, rtol=1e-7, atol=1e-12)
    np.testing.assert_allclose(run.info["weights"][-1], paper.weights, rtol=1e-7)
    np.testing.assert_allclose(run.info["plays"][-1], paper.plays, rtol=1e-7, atol=1e-12)


@pytest.mark.parametrize(
    "learner", [olo.OnlineNewtonStep(), pytest.param(olo.NewtonMaster(), marks=pytest.mark.slow)], ids=repr
)
def test_a_longer_loss_shrinks_the_curvature_of_earlier_ones(learner, float64):
    losses = LOSSES * np.repeat([1e-3, 1], 30)[:, None]
    learner, env = learner.replace(correction=0), world(Ball(3), losses)
    state, scaled = history(learner, env, 60).final_state, losses / np.linalg.norm(losses, axis=1).max()
    if isinstance(learner, olo.NewtonMaster):
        state, scaled = state.members[0], scaled / 2
        eta = 3 * learner.resolve(env.problem("olo", 60)).member_rates[:, None, None]
    else:
        eta = 1 / 2
    np.testing.assert_allclose(state.curvature, eta * (np.eye(3) / 2 + scaled.T @ scaled), rtol=1e-9)


def test_the_sizes_of_the_published_grids():
    problem = jb.envs.OnDomain(jb.envs.LowRank(5), Ball(5)).problem("olo", 10_000)
    masters = (olo.NewtonMaster, olo.AdaGradMaster)
    assert [len(each(constants="published").resolve(problem).member_rates) for each in masters] == [238, 7200]


def test_a_grid_that_cannot_fit_is_refused():
    env = jb.envs.OnDomain(jb.envs.LowRank(50), Ball(50))
    with pytest.raises(jb.InputError, match=r"8,550 members.* 332 MiB.*Raise min_radius"):
        jb.simulate(olo.AdaGradMaster(constants="published"), env, 10_000)


@pytest.mark.slow
def test_a_master_of_any_bases_on_a_domain(float64):
    bases = [
        olo.GradientDescent(eta=0.01),
        olo.GradientDescent(eta=0.3),
        olo.MetaGradBase(eta=0.05, constants="published"),
    ]
    step = literal.within(1)
    copies = (
        literal.OptGD(3, step, 0.01),
        literal.OptGD(3, step, 0.3),
        literal.ONS(3, step, 0.05, offset=True),
    )
    paper = Master(list(zip([0.01, 0.02, 0.03], copies, strict=True)))
    run = history(
        jb.experts.MsMwCMaster(bases, [0.01, 0.02, 0.03], constants="published"), world(Ball(3)), 60
    )
    np.testing.assert_allclose(run.actions, list(played(paper, LOSSES, 0 * LOSSES)), atol=1e-10)


@pytest.mark.parametrize(
    "domain",
    [
        Ball(3, 2),
        pytest.param(BOX, marks=pytest.mark.slow),
        pytest.param(SIMPLEX, marks=pytest.mark.slow),
        pytest.param(POLYTOPE, marks=pytest.mark.slow),
    ],
    ids=lambda each: type(each).__name__,
)
def test_regret_on_each_domain(domain, float64):
    learner, env = olo.OnlineNewtonStep(radius=0.9), world(domain)
    suffered = (history(learner, env, 60).actions * LOSSES).sum()
    best = float(domain.linear_minimiser(LOSSES.sum(0)) @ LOSSES.sum(0))
    assert regrets(learner, env, 60, backend="fused") == pytest.approx(suffered - best, rel=1e-8)


def test_other_comparators_on_a_domain():
    learner, env = olo.GradientDescent(), world(Ball(3))
    static = regrets(learner, env, 60) - np.linalg.norm(LOSSES.sum(0))
    assert regrets(learner, env, 60, comparator="dynamic") == pytest.approx(
        static + np.linalg.norm(LOSSES, axis=1).sum()
    )
    assert regrets(learner, env, 60, comparator=jb.Fixed([0, -0.5, 0])) == pytest.approx(
        static + LOSSES[:, 1].sum() / 2
    )
    with pytest.raises(jb.InputError, match="needs a point of Ball"):
        regrets(learner, env, 60, comparator=jb.Fixed([1, 1, 0]))
    with pytest.raises(jb.InputError, match="On a domain"):
        regrets(learner, env, 60, comparator=jb.Switches(2))


def test_units_and_rewards_only_rescale_regret():
    def regret(**values):
        return regrets(olo.AdaGrad(), jb.envs.OnDomain(jb.envs.Table(**values), BOX), 60)

    assert regret(rewards=-100 * LOSSES, bounds=(-50, 50)) == pytest.approx(
        100 * regret(losses=LOSSES, bounds=(-0.5, 0.5))
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("learner", "name", "domain"),
    [
        (olo.OptimisticGradientDescent(eta=0.3), "eta", SIMPLEX),
        (olo.OnlineNewtonStep(eta=0.02, radius=0.8), "radius", POLYTOPE),
        (olo.AdaGrad(eta=0.4), "eta", Ball(3)),
        (olo.MetaGradMaster(rate_scale=4), "rate_scale", Ball(3)),
    ],
    ids=str,
)
def test_exact_gradients(learner, name, domain):
    found, value = jb.regret_gradient(learner, world(domain), 60, wrt=name), getattr(learner, name)
    above, below = (
        regrets(learner.replace(**{name: value * share}), world(domain), 60)[0]
        for share in (1 + 1e-6, 1 - 1e-6)
    )
    assert found.method[name] == "forward autodiff"
    assert found.gradient[name] == pytest.approx((above - below) / (2e-6 * value), rel=1e-4)


@pytest.mark.slow
def test_reverse_gradients_in_every_loss():
    learner, direction = (
        olo.AdaGrad(prediction="last"),
        RANDOM.normal(size=LOSSES.shape) * (abs(LOSSES) < 0.49),
    )
    found = jb.regret_gradient(learner, world(BOX), 60, wrt="env.source.source.losses")
    above, below = (regrets(learner, world(BOX, LOSSES + step * direction), 60)[0] for step in (1e-7, -1e-7))
    assert set(found.method.values()) == {"reverse autodiff"}
    assert (found.gradient["env.source.source.losses"] * direction).sum() == pytest.approx(
        (above - below) / 2e-7, rel=1e-4
    )


@pytest.mark.slow
def test_a_singular_direction_stays_definite():
    env = jb.envs.OnDomain(jb.envs.LowRank(3, rank=1, bias=0.01), Ball(3))
    result = jb.simulate([olo.OnlineNewtonStep(), olo.AdaGrad()], env, 300_000)
    assert result.summary()["mean"].max() < 0.01 * 300_000


@pytest.mark.slow
def test_the_worst_case_leaves_the_domain_alone():
    env = jb.envs.OnDomain(jb.envs.LowRank(3, bias=0.3), Ball(3))
    assert jb.worst_case(olo.GradientDescent(), env, horizon=30, runs=16, steps=2).env.domain.radius == 1


def test_what_would_be_silently_wrong_is_refused():
    with pytest.raises(jb.InputError, match="too far from zero for float32"):
        history(olo.GradientDescent(), world(Box([1e4] * 3, 1e4 + 1)), 60)
    with pytest.raises(TypeError, match="unexpected keyword argument 'domain'"):
        olo.GradientDescent(domain=Ball(3, 0.1))
    with pytest.raises(jb.InputError, match="greatest possible length is 3"):
        jb.envs.OnDomain(jb.envs.Bernoulli(losses=[0.9] * 9), Ball(9), norm=0.1)
    with pytest.raises(jb.InputError, match="out of float32's range"):
        history(jb.experts.MLpol(), jb.envs.Forecasts(1e10 * LOSSES, np.zeros(60)), 60)
