"""Rare steps that the comparisons with the papers do not reach, each made to fire on the fused back end."""

import jax.numpy as jnp
import numpy as np
import pytest

import jaxbandits as jb
from jaxbandits import bandits, envs
from jaxbandits.mdp.cover import PolicyCover
from tests.helpers import history


def test_falcon_averages_the_regressors_that_the_data_cannot_tell_apart(float64):
    # They agree in context 0, and prefer opposite arms in context 1, which first comes in round 9.
    regressors = np.array([[[0.25, 0.75], [0, 1]], [[0.25, 0.75], [1, 0]]])
    contexts = np.repeat([0, 1], 8)
    env = envs.ContextualTable(losses=regressors[0, contexts], contexts=contexts, regressors=regressors)
    probabilities = history(jb.contextual.FALCON(constants="published"), env, 16).info["probabilities"]
    assert probabilities[7, 0] > 0.5
    np.testing.assert_allclose(probabilities[8:], 0.5)


def test_a_finished_cover_plays_all_its_members():
    run = history(PolicyCover(episodes=5, policies=4), envs.CombinationLock(steps=3), 200)
    members = {policy.tobytes() for policy in run.final_state.policies}
    assert len(members) > 1 and {policy.tobytes() for policy in run.actions[20:]} == members


def test_explore_then_commit_takes_turns_and_then_the_best_mean():
    env = envs.Table(rewards=np.tile([0.2, 0.7, 0.4], (12, 1)))
    actions = history(bandits.ExploreThenCommit(2), env, 12).actions
    assert sorted(actions[:3]) == sorted(actions[3:6]) == [0, 1, 2] and (actions[6:] == 1).all()


def test_explore_then_commit_takes_turns_among_more_arms_than_one_mask_holds():
    env = envs.Gaussian(rewards=-abs(np.arange(70.0) - 40), sigma=0)
    passes = history(bandits.ExploreThenCommit(2), env, 210).actions.reshape(3, 70)
    assert (np.sort(passes[:2]) == np.arange(70)).all() and (passes[2] == 40).all()


def test_msmwc_lifts_a_prior_below_the_floor(float64):
    learner = jb.experts.MsMwC(prior=[0.001, 0.333, 0.666], floor=0.1, prediction="none")
    first = history(learner, envs.Table(losses=np.full((5, 3), 0.5)), 5).actions[0]
    assert first == pytest.approx([0.1, 0.3, 0.6])


class Padded(bandits.UCB1):
    """UCB1, with its pulls copied into an array that is too long to share a row with the others."""

    def init(self, problem, key):
        return super().init(problem, key), jnp.zeros(100)

    def act(self, state, context, key):
        decision = super().act(state[0], context, key)
        return decision._replace(info={"is_kept": state[1].sum() == state[0].tally.pulls.sum()})

    def update(self, state, decision, feedback, key):
        return super().update(state[0], decision, feedback, key), state[1].at[decision.action].add(1)

    def optimistic_value(self, state, context):
        return super().optimistic_value(state[0], context)


def test_a_paused_instance_gets_its_large_arrays_back(arms):
    learner = jb.reductions.Master(Padded(), constants="published", frequency=1)
    info = history(learner, arms, 500).info
    assert len(set(info["active"])) > 3 and info["base"]["is_kept"].all()


def test_ucbvi_never_plays_its_excluded_policy():
    # The excluded policy is the best one, and the next best differs from it in one step.
    env = envs.TabularMDP(transitions=np.ones((1, 2, 1)), rewards=[[0.9, 0.1]], steps=2, noise="none")
    played = history(jb.mdp.UCBVI(bonus=0, excluded=np.zeros((2, 1), int)), env, 20).actions.argmax(-1)
    assert played.any((1, 2)).all() and played[-1].sum() == 1
