import itertools

import jax
import numpy as np
import pytest
import scipy.stats

import jaxbandits as jb
from jaxbandits import envs
from tests.helpers import FixedArm, FixedMix, assert_mean, regrets, rolled_out

backends = pytest.mark.parametrize("backend", ["fused", "xla"])


@backends
def test_stochastic_regret_is_counted_on_the_means_of_what_was_played(backend, arms):
    np.testing.assert_allclose(regrets(FixedArm(0), arms, 1000, 3, backend=backend), 400, rtol=1e-6)
    np.testing.assert_allclose(regrets(FixedMix([0.5, 0.25, 0.25]), arms, 1000, 3, backend=backend), 250)


def test_regret_is_that_of_the_arms_drawn(arms):
    run = rolled_out(jb.bandits.Exp3(), arms, 200)
    np.testing.assert_allclose(run.regret, np.cumsum(0.7 - arms.rewards[run.actions]), atol=1e-4)


@backends
def test_piecewise_regret_is_dynamic(backend, besson):
    lineup = [FixedArm(0), FixedArm(1), FixedArm(2), jb.bandits.Uniform()]
    data = jb.simulate(lineup, besson, 5000, 200, backend=backend).data
    np.testing.assert_allclose(data["final_regret"][:3, 0], [1200, 1900, 1400], rtol=1e-6)
    assert_mean(data["final_regret"].values[3], 1500)
    assert (data["curves"].diff("t") >= 0).all() and data.attrs["comparator"] == "dynamic"
    static = jb.simulate(lineup[:3], besson, 5000, comparator="static", backend=backend).data
    np.testing.assert_allclose(static["final_regret"][:, 0], [0, 700, 200], atol=1e-3)


def test_a_change_comes_after_the_stated_number_of_rounds():
    pieces = [envs.Bernoulli(losses=[place % 2, 1 - place % 2]) for place in range(20)]
    env = envs.Piecewise(pieces, range(2, 40, 2))
    assert rolled_out(FixedArm(0), env, 8).feedback.tolist() == [0, 0, 1, 1, 0, 0, 1, 1]
    assert regrets(FixedArm(0), env, 45) == 25


@backends
@pytest.mark.parametrize("switches", [0, 1, 2, 6])
def test_switching_comparator_against_enumeration(switches, backend):
    losses = np.random.default_rng(1).uniform(-5, 20, (7, 3))
    paths = (
        path for path in itertools.product(range(3), repeat=7) if np.count_nonzero(np.diff(path)) <= switches
    )
    best = min(losses[range(7), path].sum() for path in paths)
    env = envs.Table(losses=losses, bounds=(-5, 20))
    result = jb.simulate(FixedArm(1), env, 7, comparator=jb.Switches(switches), backend=backend)
    assert result.data["final_regret"].item() == pytest.approx(losses[:, 1].sum() - best, rel=1e-6)
    assert result.data.attrs["comparator"].startswith(f"at most {switches} switch")


def test_table_regret_is_realised_and_may_be_negative():
    env = envs.Table(rewards=[[10, 0]] * 50 + [[0, 10]] * 50, bounds=(0, 10))
    assert rolled_out(FixedArm(0), env, 100).regret[[49, 99]].tolist() == [0, 0]
    assert rolled_out(FixedArm(1), env, 100).regret[[49, 99]].tolist() == [500, 0]
    assert regrets(jb.reductions.Restart(jb.experts.Hedge(eta=5), 10), env, 100) < -400


def test_the_adversary_reacts_to_earlier_play(float64):
    run = rolled_out(jb.bandits.Exp3(), envs.PunishFavourite(3, discount=0.5), 60)
    counts, losses = np.zeros(3), []
    for arm in run.actions:
        losses.append(np.arange(3) == counts.argmax())
        counts = 0.5 * counts + (np.arange(3) == arm)
    played = np.array(losses)[range(60), run.actions]
    np.testing.assert_array_equal(run.feedback, played)
    np.testing.assert_allclose(run.regret, played.cumsum() - np.cumsum(losses, 0).min(1))


@pytest.mark.parametrize("learner", [jb.bandits.Exp3(), jb.bandits.UCB1(), jb.experts.Hedge()], ids=repr)
def test_rewards_and_losses_in_any_units_play_alike(learner):
    losses = np.random.default_rng(0).integers(0, 9, (300, 3)) / 8
    plain = regrets(learner, envs.Table(losses=losses), 300, 20)
    np.testing.assert_array_equal(regrets(learner, envs.Table(rewards=1 - losses), 300, 20), plain)
    shifted = envs.Table(rewards=1e9 - 64 * losses, bounds=(1e9 - 64, 1e9))
    np.testing.assert_array_equal(regrets(learner, shifted, 300, 20), 64 * plain)


def test_bounds_are_declared_not_inferred():
    env = envs.Table(losses=[[2, 4], [6, 3]], bounds=(0, 8))
    assert rolled_out(FixedMix([1.0, 0]), env, 2).feedback.tolist() == [[0.25, 0.5], [0.75, 0.375]]


def test_bernoulli_draws_have_their_means(arms):
    rewards = 1 - rolled_out(FixedMix([1.0, 0, 0]), arms, 10_000).feedback
    for column, mean in zip(rewards.T, arms.rewards, strict=True):
        assert_mean(column, mean)
    assert abs(np.corrcoef(rewards.T) - np.eye(3)).max() < 0.045


def test_gaussian_draws_and_the_means_of_clipped_ones(float64):
    draws = rolled_out(jb.bandits.Uniform(), envs.Gaussian(losses=[3], sigma=2), 10_000).feedback
    assert scipy.stats.kstest(draws, scipy.stats.norm(3, 2).cdf).pvalue > 1e-3
    run = rolled_out(
        FixedMix([0, 1.0]), envs.Gaussian(losses=[0.1, 0.8], sigma=[0.5, 0.3], bounds=(0, 1)), 50_000
    )
    assert_mean(run.feedback[:, 1] - run.feedback[:, 0], run.regret[0])


class FixedPolicy(jb.EpisodicLearner):
    policy: object

    def init(self, problem, key):
        return None

    def act(self, state, context, key):
        return jb.Decision(self.policy)

    def update(self, state, decision, feedback, key):
        return None


@backends
def test_mdp_regret_is_exact_and_episodes_follow_the_model(backend):
    random = np.random.default_rng(0)
    transitions, losses = random.dirichlet(np.ones(3), (4, 3, 2)), random.random((4, 3, 2))
    learner = FixedPolicy(random.dirichlet(np.ones(2), (4, 3)))
    best = own = np.zeros(3)
    for step in reversed(range(4)):
        best = (losses[step] + transitions[step] @ best).min(1)
        own = (learner.policy[step] * (losses[step] + transitions[step] @ own)).sum(1)
    env = envs.TabularMDP(transitions=transitions, losses=losses, steps=4, start=2, noise="bernoulli")
    assert regrets(learner, env, 10, backend=backend) == pytest.approx(10 * (own[2] - best[2]), rel=1e-12)
    assert_mean(rolled_out(learner, env, 10_000).feedback.values.sum(1), own[2])


def test_river_swim_is_the_published_chain():
    mdp = envs.RiverSwim(states=4).tabular()
    assert mdp.transitions[:, 0].argmax(1).tolist() == [0, 0, 1, 2]
    right = [[0.4, 0.6, 0, 0], [0.05, 0.6, 0.35, 0], [0, 0.05, 0.6, 0.35], [0, 0, 0.4, 0.6]]
    np.testing.assert_allclose(mdp.transitions[:, 1], right)
    assert mdp.rewards.tolist() == [[0.005, 0], [0, 0], [0, 0], [0, 1]]


def test_all_learners_meet_the_same_world(arms):
    table = rolled_out(jb.experts.Hedge(), arms, 100).feedback
    with jax.enable_x64(True):
        run = rolled_out(jb.bandits.UCB1(), arms, 100)
    np.testing.assert_array_equal(1 - run.feedback, table[range(100), run.actions])


@pytest.mark.parametrize("bounds", [(-1, 2), (0, 1), (-2, 0), (0.5, 3)])
def test_signed_losses_are_the_same_given_as_rewards(bounds):
    rewards = np.random.default_rng(0).uniform(*bounds, (50, 3))
    worlds = (
        envs.Table(rewards=rewards, bounds=bounds),
        envs.Table(losses=-rewards, bounds=(-bounds[1], -bounds[0])),
    )
    np.testing.assert_array_equal(*(regrets(jb.experts.MsMwC(), env, 50) for env in worlds))


def test_a_float32_value_may_lie_on_a_bound():
    assert regrets(
        FixedArm(0), envs.Table(losses=np.float32([[0.1, 0]]), bounds=(0, 0.1)), 1
    ) == pytest.approx(0.1)
