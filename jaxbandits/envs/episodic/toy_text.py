"""Gymnasium's toy-text environments, read from their transition tables."""

from typing import Any

import numpy as np

from jaxbandits.core.errors import InputError
from jaxbandits.envs.episodic.stationary import TabularMDP


def from_gymnasium(env: Any, steps: int) -> TabularMDP:
    """The MDP of a Gymnasium environment that has a transition table `P`, cut to episodes of `steps` steps.

    States and actions keep their numbers. After an episode terminates it stays put and earns 0; if the
    table does not say so itself, one more state is added for that. Learners see the mean reward of a
    state and action. The bounds are the least and the greatest reward, 0 included.

    Args:
        env: An environment, or the name of one such as "FrozenLake-v1", "CliffWalking-v1" or "Taxi-v4".
            A name needs the `gymnasium` package.
    """
    if isinstance(env, str):
        import gymnasium

        try:
            env = gymnasium.make(env)
        except gymnasium.error.Error as error:
            raise InputError(f"Gymnasium cannot make {env!r}: {error}") from None
    source = getattr(env, "unwrapped", env)
    if not hasattr(source, "P") or not hasattr(source, "initial_state_distrib"):
        raise InputError(f"{env} has no transition table P and initial_state_distrib, as toy-text ones have.")
    if getattr(source, "fickle_passenger", False):
        raise InputError("A fickle passenger changes destination outside Taxi's transition table.")
    states, actions = len(source.P), len(source.P[0])
    outcomes = [(*pair, *each) for pair in np.ndindex(states, actions) for each in source.P[pair[0]][pair[1]]]
    here, action, probability, there, reward, ends = map(np.array, zip(*outcomes, strict=True))
    leaves_or_pays = np.unique(here[(there != here) | (reward != 0)])
    there = np.where(ends.astype(bool) & np.isin(there, leaves_or_pays), states, there)
    size = max(states, there.max() + 1)
    transitions = np.zeros((size, actions, size))
    rewards = np.zeros((size, actions))
    np.add.at(transitions, (here, action, there), probability)
    np.add.at(rewards, (here, action), probability * reward)
    transitions[states:, :, states:] = 1
    low, high = float(min(reward.min(), 0)), float(max(reward.max(), 0))
    return TabularMDP(
        transitions=transitions,
        rewards=rewards.clip(low, high),
        steps=steps,
        start=np.pad(source.initial_state_distrib, (0, size - states)),
        bounds=(low, high if high > low else 1),
    )
