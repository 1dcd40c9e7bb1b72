"""The policy that an instance has played most, and how to play it."""

import jax.numpy as jnp
from jax import Array

from jaxbandits.core.problem import Problem
from jaxbandits.settings.episodic import EpisodicProblem


def _weights(problem: Problem, actions: Array) -> Array:
    numbers = jnp.broadcast_to(jnp.arange(problem.actions, dtype=jnp.int32), problem.mix_shape)
    return (numbers == actions[..., None]).astype(float)


def no_policy(problem: Problem) -> Array:
    return jnp.full(problem.mix_shape[:-1], -1, jnp.int32)


def votes_of(problem: Problem, action: Array) -> Array:
    return _weights(problem, action) if problem.picks_index else action


def winner(problem: Problem, votes: Array) -> Array:
    """In an MDP, each step and state's own winner. That is the policy of most episodes, if there is one."""
    actions = votes.argmax(-1).astype(jnp.int32)
    return jnp.where(problem.members, actions, -1) if isinstance(problem, EpisodicProblem) else actions


def action_of(problem: Problem, policy: Array) -> Array:
    return policy if problem.picks_index else _weights(problem, jnp.maximum(policy, 0))
