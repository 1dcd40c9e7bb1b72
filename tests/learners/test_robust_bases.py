"""The corruption level and the excluded policy of the learners that COBE and G-COBE wrap."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxbandits as jb
from jaxbandits.linear import OFUL, PhasedElimination
from jaxbandits.mdp import LSVIUCB, UCBVI
from tests.helpers import history, regrets
from tests.learners import literal_corruption as literal

ARMS = jb.envs.Linear(actions=np.eye(3), rewards=[0, 0.8, -0.3])


def test_oful_widens_its_radius(float64):
    actions = np.array([[1, 0], [0, 1], [0.6, -0.6]])
    run = history(
        OFUL(radius=1.5, regulariser=1, corruption=7), jb.envs.Linear(actions=actions, rewards=[0.3, 0.6]), 60
    )
    for t in (1, 10, 59):
        expected = literal.oful_indices(actions, run.actions[:t], 2 * run.feedback[:t] - 1, 1.5, 7)
        np.testing.assert_allclose(run.info["indices"][t], expected, rtol=1e-9)


def test_ofuls_published_corruption_term_has_the_root_of_d(float64):
    run = history(OFUL(radius=1.5, corruption=7, constants="published"), ARMS, 60)
    rewards = 2 * run.feedback[:-1] - 1
    expected = literal.oful_indices(np.eye(3), run.actions[:-1], rewards, 1.5, 7 * 3**0.5)
    np.testing.assert_allclose(run.info["indices"][-1], expected, rtol=1e-9)


def test_published_phased_elimination_with_corruption_is_wei_dann_and_zimmerts(float64):
    horizon, m0, actions = 70_000, 4 * 2 * 18, np.array([[1, 0], [0.3, 0.9], [-0.9, 0.3], [0.7, 0.72]])
    learner = PhasedElimination(constants="published", corruption=0.5)
    env = jb.envs.Linear(actions=actions, rewards=[1, 0])
    run = history(learner, env, horizon)
    lengths, starts = np.unique(run.info["length"], return_index=True)
    np.testing.assert_allclose(lengths, m0 * 2.0 ** np.arange(-1, len(lengths) - 1))
    for length, start, end in zip(lengths, starts, starts[1:], strict=False):
        alive, plays = run.info["survivors"][start], run.actions[start:end]
        assert np.unique(plays, return_counts=True)[1].min() >= length / m0
        means = actions @ np.linalg.lstsq(actions[plays], run.feedback[start:end] - 0.5, rcond=None)[0]
        margin = 4 * 2 * np.sqrt(np.log(horizon / 0.05) / length) + 4 * np.sqrt(2 * 2) * m0 * 0.5 / length
        assert (run.info["survivors"][end] == alive & (means[alive].max() - means <= margin)).all()
    assert run.info["survivors"][-1].sum() < 3
    wrapped = jb.reductions.Cobe(learner.replace(corruption=None)).resolve(env.problem("linear", horizon))
    assert wrapped.base.first == m0 / 2
    assert wrapped.base.threshold == pytest.approx(16 * 2**2 * np.log(horizon / 0.05))


def test_phased_elimination_widens_its_margin(float64):
    run = history(PhasedElimination(threshold=4, caution=1e9, corruption=30), ARMS, 8000)
    lengths, starts = np.unique(run.info["length"], return_index=True)
    for length, start, end in zip(lengths, starts, starts[1:], strict=False):
        alive, plays = np.flatnonzero(run.info["survivors"][start]), run.actions[start:end]
        means = np.array([2 * run.feedback[start:end][plays == arm].mean() - 1 for arm in alive])
        margin = 2 * (np.sqrt(4 / length) + 1.05 * 3 * 2 * 30 / length)
        assert (
            np.flatnonzero(run.info["survivors"][end]).tolist()
            == alive[means.max() - means <= margin].tolist()
        )
    assert run.info["survivors"][-1].tolist() == [False, True, False]


@pytest.mark.parametrize(
    ("learner", "mean_and_bonus"),
    [
        (
            UCBVI(bonus=0.1, log_factor=1, corruption=2),
            lambda y: y.mean() + 3 * 0.1 / len(y) ** 0.5 + 3 * 2 / len(y) if len(y) else np.inf,
        ),
        (
            LSVIUCB(beta=0.3, regulariser=1, corruption=2),
            lambda y: y.sum() / (len(y) + 1) + (0.3 + 2 * (6 * 3 / 299) ** 0.5) / (len(y) + 1) ** 0.5,
        ),
    ],
    ids=["UCBVI", "LSVIUCB"],
)
def test_the_planners_raise_their_bonus(learner, mean_and_bonus, float64):
    run = history(learner, jb.envs.RandomMDP(3, 2, 3), 300)
    expected = literal.optimistic_values(
        jax.tree.map(lambda part: part[:-1], run.feedback), 3, 2, mean_and_bonus
    )
    np.testing.assert_allclose(run.info["values"][-1], expected, rtol=1e-9)
    assert expected[0][0] < 3


def test_the_robust_planners_have_the_published_constants():
    """Appendix G.1 and Algorithm 6 of Wei, Dann and Zimmert, whose returns are ours over H = 3."""
    problem = jb.envs.RandomMDP(4, 2, 3).problem("episodic", 100)
    tabular, linear = (
        kind(constants="published", corruption=1).resolve(problem) for kind in (UCBVI, LSVIUCB)
    )
    assert tabular.bonus * tabular.log_factor == pytest.approx(
        2 * np.sqrt(2 * np.log(64 * 24 * 100**2 / 0.05))
    )
    assert linear.beta / 3 == pytest.approx(4 * 8 * np.sqrt(np.log(24 * 100 / 0.05)))


@pytest.mark.slow
def test_a_known_level_withstands_an_attack():
    env = jb.envs.Corrupted(ARMS, budget=2 * 300)
    fooled, robust = (
        regrets(PhasedElimination(c=0.5, corruption=each), env, 50_000, 32) for each in (0, 300)
    )
    assert fooled.mean() > 0.5 * 50_000 and robust.max() < 0.25 * 50_000


@pytest.mark.slow
def test_phased_elimination_settles_for_the_best_that_is_not_excluded():
    actions = history(PhasedElimination(c=0.5, excluded=1), ARMS, 8000).actions
    assert 1 not in actions and set(actions[-1000:]) == {0}


def test_leaving_one_policy_out_gives_the_best_of_the_others(float64):
    """(C.53), for every policy, when UCBVI's counts are the true MDP."""
    random = np.random.default_rng(0)
    counts, rewards = random.multinomial(8, [0.5, 0.5], (2, 2)).clip(1), random.random((2, 2))
    transitions = counts / counts.sum(-1, keepdims=True)
    problem = jb.envs.TabularMDP(transitions=transitions, rewards=rewards, steps=3).problem("episodic", 9)
    learner = UCBVI(bonus=0).resolve(problem)
    state = learner.init(problem, None)
    state = state._replace(
        transitions=state.transitions.replace(table=jnp.array(counts[None])),
        totals=state.totals.at[0, ..., 0].set(rewards * counts.sum(-1)),
    )
    act = jax.jit(lambda policy: learner.replace(excluded=policy).act(state, jnp.int32(0), jax.random.key(0)))
    policies = [
        np.reshape([first, -1, *rest], (3, 2)) for first, *rest in itertools.product((0, 1), repeat=5)
    ]
    values = np.array([literal.policy_value(transitions, rewards, policy) for policy in policies])
    for place, policy in enumerate(policies):
        played = np.asarray(act(policy).action).argmax(-1)
        assert (played != policy)[policy >= 0].any()
        assert literal.policy_value(transitions, rewards, played) == pytest.approx(
            np.delete(values, place).max()
        )
    assert act(np.full((3, 2), -1)).info["values"][0, 0] == pytest.approx(values.max())


@pytest.mark.parametrize(
    ("make", "env", "message"),
    [
        (lambda: OFUL(corruption=-1), ARMS, "corruption is -1"),
        (lambda: PhasedElimination(excluded=3), ARMS, "below 3"),
        (lambda: PhasedElimination(excluded=0.5), ARMS, "action numbers"),
        (lambda: PhasedElimination(excluded="first"), ARMS, "action numbers"),
        (lambda: UCBVI(excluded=[[0, 1]]), jb.envs.RandomMDP(3, 2, 3), r"shape \(3, 3\)"),
    ],
)
def test_bad_input(make, env, message):
    with pytest.raises(jb.InputError, match=message):
        regrets(make(), env, 10)
