import jax
import numpy as np
import pytest
from scipy import stats

import jaxbandits as jb
from jaxbandits.mdp import LSVIUCB, PSRL, QUCB, UCBVI, UniformPolicy
from jaxbandits.mdp.tables import greedy
from jaxbandits.settings.supports import EveryState, Moves, Successors
from tests.helpers import assert_mean, history, regrets
from tests.learners import literal_mdp as literal

LINEAR = jb.envs.LowRankMDP(states=5, dimension=3, actions=2)


@pytest.mark.parametrize("states", [3, 40])
def test_q_ucb_follows_the_paper(states, float64):
    run = history(QUCB(bonus=0.02), jb.envs.RandomMDP(states, 2, 3), 150)
    q = np.array(list(literal.q_ucb(run.feedback, states, 2, 0.02)))
    np.testing.assert_allclose(run.info["q"], q, rtol=1e-12)
    np.testing.assert_allclose(run.actions, literal.greedy(q))
    assert q[-1, 0, 0].max() < 3


@pytest.mark.parametrize("features", [LINEAR.tabular().features, None], ids=["linear", "one-hot"])
def test_lsvi_ucb_follows_the_paper(features, float64):
    run = history(LSVIUCB(beta=0.8, regulariser=0.5), LINEAR.tabular().replace(features=features), 40)
    vectors = np.eye(10).reshape(5, 2, 10) if features is None else features
    policies, values = zip(*literal.lsvi_ucb(run.feedback, vectors, 0.8, 0.5), strict=True)
    np.testing.assert_allclose(run.info["values"], values, rtol=1e-9)
    np.testing.assert_allclose(run.actions, policies)


def test_q_ucb_has_the_default_bonus_of_its_docstring(float64):
    run = history(QUCB(), jb.envs.RandomMDP(3, 2, 3), 150)
    q = np.array(list(literal.q_ucb_bernstein(run.feedback, 3, 2, 0.4)))
    np.testing.assert_allclose(run.info["q"], q, rtol=1e-10)
    assert q[-1, 0, 0].max() < 3


def test_lsvi_ucb_has_the_default_bonus_of_its_docstring(float64):
    run, features = history(LSVIUCB(), LINEAR, 100), LINEAR.tabular().features
    white = np.linalg.qr(features.reshape(10, 3))[0].reshape(features.shape)
    white /= np.linalg.norm(white, axis=-1).max()
    past, m = jax.tree.map(lambda part: part[:-1], run.feedback), 0.35 * np.log(2 * 3 * 100 * 3 / 0.05)
    np.testing.assert_allclose(run.info["values"][-1], literal.lsvi_bernstein(past, white, m, 0.01))
    assert run.info["values"][-1, 0].min() < 3


@pytest.mark.slow
@pytest.mark.parametrize("learner", [QUCB(), LSVIUCB(constants="published")], ids=repr)
def test_each_stage_has_its_own_cap_and_ties_are_even(learner):
    run = history(learner, jb.envs.RiverSwim(4, steps=3), 1)
    values = run.info["values"] if "values" in run.info else run.info["q"].max(-1)
    assert values[0, :, 0].tolist() == [3, 2, 1] and (run.actions == 0.5).all()


@pytest.mark.slow
@pytest.mark.parametrize("learner", [QUCB(), LSVIUCB()], ids=repr)
def test_the_optimistic_value_closes_in_from_above(learner):
    env = jb.envs.CombinationLock(3, decoy=0.3)
    learner = learner.resolve(env.problem("episodic", 2000))
    state = jb.rollout(learner, env, jax.random.key(0), 2000).final_state
    assert isinstance(learner, jb.Optimistic) and 1 / 3 <= learner.optimistic_value(state, 0) < 0.4


@pytest.mark.parametrize("learner", [UCBVI(), QUCB(), LSVIUCB()], ids=repr)
def test_the_default_bonus_covers_the_noise_of_one_step(learner):
    """A run that settles on the wrong action has a regret of 4,000."""
    env = jb.envs.LayeredMDP(transitions=[], rewards=[[[0.6, 0.4]]], noise="bernoulli")
    assert regrets(learner, env, 20_000, 256).mean() < 50


def test_psrl_draws_from_the_conjugate_posterior(float64):
    learner, env = (
        PSRL(concentration=0.3, prior_mean=0.8, prior_variance=0.5, prior_count=2, clip=False),
        jb.envs.RandomMDP(2, 2, 2, layered=False),
    )
    run = history(learner, env, 12)
    keys = jax.random.split(jax.random.key(1), 20_000)
    policies, drawn = jax.jit(jax.vmap(lambda key: learner.act(run.final_state, 0, key)))(keys)
    for state, action in np.ndindex(2, 2):
        here = (run.feedback.states == state) & (run.feedback.actions == action)
        seen, count = run.feedback.values[here], here.sum()
        ups, mean = run.feedback.next_states[here].sum() + 0.3, (2 * 0.8 + seen.sum()) / (2 + count)
        chances, rewards = drawn["transitions"][:, 0, state, action, 1], drawn["rewards"][:, 0, state, action]
        assert_mean(chances, ups / (count + 0.6))
        assert_mean(chances**2, ups * (ups + 1) / (count + 0.6) / (count + 1.6))
        scatter = 2 * 0.5 + ((seen - mean) ** 2).sum() + 2 * (0.8 - mean) ** 2
        standard = np.asarray(rewards - mean) * (2 + count) / np.sqrt(scatter)
        assert stats.kstest(standard, stats.t(2 + count).cdf).pvalue > 1e-4
    transitions, rewards = (np.asarray(drawn[name][0, 0]) for name in ("transitions", "rewards"))
    np.testing.assert_array_equal(
        policies[0], literal.greedy(np.array([rewards + transitions @ rewards.max(1), rewards]))
    )


@pytest.mark.slow
def test_psrl_has_the_published_regret_on_river_swim():
    """Osband, Russo and Van Roy report 68.8 after 10,000 steps, from 20 runs."""
    assert 68.8 / 1.5 < regrets(PSRL(prior_variance=1), jb.envs.RiverSwim(), 500, 64).mean() < 68.8 * 1.5


def scattered_mdp(seed):
    """Each of its pairs leads to one, two or three of 50 states."""
    random = np.random.default_rng(seed)
    transitions = np.zeros((50, 2, 50))
    for pair in np.ndindex(50, 2):
        successors = random.choice(50, random.integers(1, 4), replace=False)
        transitions[pair][successors] = random.dirichlet(np.ones(len(successors)))
    return jb.envs.TabularMDP(transitions=transitions, rewards=random.random((50, 2)), steps=4)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("parts", "support"),
    [
        ([jb.envs.RiverSwim(8, 10).tabular()], Moves),
        ([scattered_mdp(0)], Successors),
        ([scattered_mdp(0), scattered_mdp(1)], Successors),
    ],
    ids=["chain", "scattered", "drifting"],
)
def test_storing_only_the_possible_transitions_changes_no_play(parts, support):
    sparse, dense = (
        jb.envs.DriftingMDP(*mdps) if len(mdps) > 1 else mdps[0]
        for mdps in (parts, [part.replace(transitions=part.transitions + 1e-300) for part in parts])
    )
    assert [type(env.problem("episodic", 1).support) for env in (sparse, dense)] == [support, EveryState]
    stored = parts[0].problem("episodic", 1).transitions
    np.testing.assert_array_equal(stored.dense()[0], parts[0].transitions)
    np.testing.assert_allclose(
        *(regrets(UCBVI(), env, 200, 8, precision="float64") for env in (sparse, dense)), rtol=1e-9
    )


@pytest.mark.parametrize("learner", [UCBVI(), QUCB()], ids=repr)
@pytest.mark.parametrize(
    "env",
    [
        jb.envs.RiverSwim(),
        pytest.param(jb.envs.RandomMDP(4, 3, 3), marks=pytest.mark.slow),
        pytest.param(jb.envs.RandomMDP(3, 2, 100, layered=False), marks=pytest.mark.slow),
    ],
    ids=repr,
)
def test_float32_has_the_regret_of_float64_at_its_longest_horizon(learner, env):
    narrow, wide = (
        regrets(learner, env, learner.float32_horizon, 64, precision=each) for each in ("float32", "float64")
    )
    assert_mean(narrow - wide, 0, expected_stderr=1e-5 * wide.mean())


@pytest.mark.parametrize("actions", [3, 5])
def test_the_greedy_policy_shares_ties_and_is_no_policy_after_a_nan(actions):
    values = np.tril(np.ones((actions + 1, actions)))
    values[-1, 1] = np.nan
    policy = jax.jit(greedy)(values)
    np.testing.assert_allclose(policy[:-1], literal.greedy(values[:-1]))
    assert not policy[-1].any()


LEARNING = [name for name in jb.mdp.__all__ if name not in ("UniformPolicy", "PolicyCover")]


@pytest.mark.slow
@pytest.mark.parametrize("name", LEARNING)
def test_default_regret_is_sublinear_and_far_below_uniform(name):
    env, learner = jb.envs.RandomMDP(3, 2, 3), getattr(jb.mdp, name)()
    horizon = {"DilatedLinearMDP": 200_000, "DilatedLinearQ": 10_000}.get(name, 4000)
    short, long = (regrets(learner, env, length, 16).mean() / length for length in (horizon // 8, horizon))
    assert long < 0.7 * short and long < regrets(UniformPolicy(), env, 1)[0] / 4
