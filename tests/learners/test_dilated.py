import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxbandits as jb
from jaxbandits.core.streams import UPDATE, Draws, run_key_data, seed_key_data
from jaxbandits.mdp import DilatedLinearMDP, DilatedLinearQ, PolicyCover
from jaxbandits.mdp.dilated import Weights
from jaxbandits_kernels.solvers.samplers import random_bits, uniform_from
from tests.helpers import assert_mean, history
from tests.learners import literal_mdp as literal

pytestmark = pytest.mark.usefixtures("float64")
LINEAR = jb.envs.LowRankMDP(states=5, dimension=3, actions=2)
ONE_HOT = pytest.param(LINEAR.tabular().replace(features=None), marks=pytest.mark.slow)
worlds = pytest.mark.parametrize("env", [LINEAR, ONE_HOT], ids=["linear", "one-hot"])
RATES = {"eta": 0.3, "gamma": 0.1, "beta": 0.2, "repeats": 2, "terms": 3}


def arrays_of(env):
    mdp = env.tabular()
    return mdp, np.eye(10).reshape(5, 2, 10) if mdp.features is None else mdp.features


@worlds
def test_linear_q_follows_algorithms_26_to_28(env):
    run, (mdp, features) = history(DilatedLinearQ(**RATES, constants="published"), env, 10), arrays_of(env)
    keys = [Draws(run_key_data(seed_key_data(0), 0), jnp.int32(t)).learner_key(UPDATE) for t in range(10)]
    fractions = np.array([uniform_from(random_bits(key, *np.indices((7, 60)))) for key in keys])
    expected = list(
        literal.dilated_linear_q(run.feedback, features, mdp.transitions, mdp.start, fractions, **RATES)
    )
    np.testing.assert_allclose(run.actions, expected, rtol=1e-9)
    assert np.ptp(run.actions[-1]) > 0.3


@worlds
def test_linear_mdp_follows_algorithms_28_to_30(env):
    cover = {"policies": 4, "alpha": 1.7 if env is LINEAR else 3.5, "xi": 0.7}
    learner = DilatedLinearMDP(
        cover=PolicyCover(**cover, episodes=3, whiten=False), exploration=0.4, baseline=False, **RATES
    )
    run = history(learner, env, 12 + 5 * 12)
    choices = list(
        zip(*(run.info[name] for name in ("in_first_half", "last_cover_step", "member")), strict=True)
    )
    expected = literal.dilated_linear_mdp(
        run.feedback, choices, arrays_of(env)[1], cover | {"each": 3}, **RATES
    )
    np.testing.assert_allclose(run.actions, list(expected), rtol=1e-9, atol=1e-12)
    assert run.info["is_built"].tolist() == [False] * 12 + [True] * 60
    assert {last for first, last, _ in choices[12:] if not first} == {-1, 0, 1, 2}
    # At the last step the bonus is local, so it shows which states are known.
    assert 0 < (run.info["bonuses"][-1, -1] > 0).mean() < 1


def exact(learner):
    return learner.replace(exact=True, repeats=None, terms=None)


def with_random_policy(learner, env):
    problem = env.problem("episodic", 100)
    learner = learner.resolve(problem)
    policy = np.random.default_rng(0).dirichlet(np.ones(2), (3, 5))
    weights = Weights.start(problem)._replace(policy=jnp.asarray(policy))
    return learner, learner.init(problem, None)._replace(weights=weights), policy


@pytest.mark.slow
@worlds
def test_geometric_resampling_converges_to_the_regularised_inverse(env):
    learner, state, policy = with_random_policy(DilatedLinearQ(gamma=0.2, terms=120, whiten=False), env)
    mdp, features = arrays_of(env)
    chances = literal.occupancy([mdp.transitions] * 3, mdp.start, policy)
    truth = np.linalg.inv(
        0.2 * np.eye(features.shape[-1])[None] + np.einsum("hsa,sai,saj->hij", chances, features, features)
    )
    truth = truth if env is LINEAR else truth.diagonal(0, 1, 2)
    estimate = jax.jit(DilatedLinearQ.inverses)
    errors = [
        np.sqrt(
            np.mean(
                [
                    (estimate(learner.replace(repeats=m), state, jax.random.key(k)) - truth) ** 2
                    for k in range(8)
                ]
            )
        )
        for m in (4, 400)
    ]
    # A hundred times the samples should give a tenth of the error.
    assert errors[1] < min(errors[0] / 6, 0.05)
    np.testing.assert_allclose(exact(learner).inverses(state, None), truth, atol=1e-12)


@pytest.mark.slow
def test_the_baseline_keeps_the_mean_of_each_advantage_and_cuts_its_variance():
    env, gaps = jb.envs.RandomMDP(2, 2, 3), {}
    for baseline in (False, True):
        learner = DilatedLinearQ(eta=0, gamma=1e-6, exact=True, baseline=baseline)
        gaps[baseline] = history(learner, env, 3000).info["estimates"][1:, 0, 0] @ [1, -1]
    mdp = env.tabular()
    assert_mean(
        gaps[True], literal.evaluate(mdp.transitions, mdp.losses, np.full((3, 2, 2), 0.5))[0, 0] @ [1, -1]
    )
    assert gaps[True].var() < gaps[False].var() / 2


def test_the_dilated_bellman_equation_holds():
    learner, state, policy = with_random_policy(DilatedLinearQ(), LINEAR)
    local, transitions = np.random.default_rng(1).random(policy.shape), [LINEAR.tabular().transitions] * 3
    mean = exact(learner).dilated_bonuses(state, local, None)
    np.testing.assert_allclose(mean, literal.evaluate(transitions, local, policy, 1 + 1 / 3))
    plain = literal.evaluate(transitions, local, policy)
    assert (plain[0] < mean[0]).all() and (mean[0] < 3 * plain[0]).all()
    keys = jax.random.split(jax.random.key(0), 4000)
    sampled = jax.jit(jax.vmap(lambda key: learner.dilated_bonuses(state, local, key)))(keys)
    assert (abs(sampled.mean(0) - mean) <= 4.5 * sampled.std(0) / 4000**0.5 + 1e-12).all()


@pytest.mark.slow
def test_the_fits_are_unbiased_with_the_cover_in_the_mix():
    """Against the regularised least-squares fit under the mixture's covariance, (D.18) of the thesis."""
    cover = PolicyCover(policies=2, episodes=1, xi=0.3, whiten=False)
    learner = DilatedLinearMDP(
        cover=cover, eta=0, gamma=0.05, beta=0, exploration=0.6, repeats=1, terms=300, baseline=False
    )
    run, (mdp, features) = history(learner, LINEAR, 2 + 600 * 150 + 1), arrays_of(LINEAR)
    transitions, uniform = [mdp.transitions] * 3, np.full((3, 5, 2), 0.5)
    chances = [
        literal.occupancy(transitions, mdp.start, each) for each in (uniform, *run.final_state.cover.policies)
    ]
    covariance = np.einsum("p,phsa,sai,saj->hij", [0.4, 0.3, 0.3], chances, features, features)
    moments = np.einsum(
        "p,phsa,hsa,sai->hi",
        [0.4, 0.3, 0.3],
        chances,
        literal.evaluate(transitions, [mdp.losses] * 3, uniform),
        features,
    )
    theta = np.linalg.solve(0.05 * np.eye(3)[None] + covariance, moments[..., None])[..., 0]
    fits = run.info["estimates"][602::600]
    assert (
        abs(fits.mean(0) - np.einsum("sai,hi->hsa", features, theta)) < 4.5 * fits.std(0) / 150**0.5
    ).all()


def test_the_cover_reaches_every_reachable_direction():
    env = jb.envs.CombinationLock(steps=7)
    mdp, cover = env.tabular(), history(PolicyCover(episodes=20), env, 240).final_state
    uniform = literal.occupancy(mdp.transitions, mdp.start, np.full((7, 2, 2), 0.5))
    covered = np.mean([literal.occupancy(mdp.transitions, mdp.start, each) for each in cover.policies], 0)
    assert covered[uniform > 0].min() > 2 * uniform[uniform > 0].min()
    assert ((cover.squared_widths() <= 8) == (uniform > 0)).all()


@pytest.mark.parametrize(
    ("learner", "horizon", "figure"),
    [
        (DilatedLinearQ, 10**4, r"1.3e\+24 trajectories"),
        (DilatedLinearQ, 10**6, r"2.5e\+32 trajectories"),
        (DilatedLinearMDP, 10**6, r"1.6e\+14 episodes.*about 7e\+24"),
        (PolicyCover, 10**6, r"1.6e\+14 episodes"),
    ],
)
def test_published_constants_are_refused_with_their_cost(learner, horizon, figure):
    with pytest.raises(jb.InputError, match=figure):
        jb.simulate(learner(constants="published"), jb.envs.LowRankMDP(dimension=4, steps=3), horizon)


@pytest.mark.slow
def test_the_published_rate_runs_with_the_exact_inverse():
    learner = DilatedLinearQ(constants="published", exact=True)
    result = jb.simulate(learner, jb.envs.LowRankMDP(states=8, dimension=4, steps=3), 10_000)
    assert next(iter(result.hyperparameters.values()))["eta"] * 10_000 == pytest.approx(0.9, abs=0.01)


@pytest.mark.default_xla
@pytest.mark.slow
def test_the_back_ends_agree_after_the_cover():
    learner = DilatedLinearMDP(cover=PolicyCover(policies=2, episodes=2), exploration=0.4, room=6, **RATES)
    jb.testing.check_learner(learner, LINEAR, horizon=30, backend="fused")


@pytest.mark.slow
def test_a_deep_lock_needs_a_bonus():
    dilated = DilatedLinearQ(exact=True)
    lineup = [dilated, dilated.replace(dilation=0), dilated.replace(beta=0)]
    result = jb.simulate(lineup, jb.envs.CombinationLock(10), 10_000, 16)
    dilated, plain, none = result.data["final_regret"].mean("run").values
    assert max(dilated, plain) < 0.85 * none
