"""TwoModelSelect (Algorithm 25): a candidate policy against B, a learner of all the other policies.

The candidate is the policy that an instance played most, so each play counts as a vote.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxbandits.core.problem import Problem
from jaxbandits.settings.episodic import EpisodicProblem
from jaxbandits_kernels.solvers.numerics import KahanSum


class Epoch(NamedTuple):
    """The state of TwoModelSelect in epoch j."""

    # L, the length of the Phase 1 that found the candidate.
    phase_length: Array
    number: Array
    # How often Δ̂ has risen less how often it has fallen. Unlike Δ̂, it has no rounding error.
    net_rises: Array
    gap: Array
    # M, the most rounds that the epoch may last.
    max_rounds: Array
    # p, the probability that B plays.
    probability: Array
    rounds: Array
    # R̂₀ − R̂₁, the candidate's estimated reward less B's.
    lead: KahanSum

    def after_round(self, reward: Array, has_explored: Array) -> "Epoch":
        term = reward / jnp.where(has_explored, -self.probability, 1 - self.probability)
        return self._replace(rounds=self.rounds + 1, lead=self.lead.plus(term))

    def gives_up(self, horizon: int) -> Array:
        """Whether TwoModelSelect gives up its candidate rather than play this epoch."""
        return (self.net_rises < 0) | (self.number > 3 * math.log2(horizon) ** 2)


class TwoModelSelect(NamedTuple):
    """Its constants, which `GCobe` describes, and the rules that they give."""

    beta1: float
    beta2: float
    beta4: float
    lower_factor: float
    upper_factor: float
    gap_multiple: float
    gap_step: float
    # R(t, θ).
    regret_within: Callable[[Any, Any], Array]

    def first_epoch(self, phase_length: Array) -> Epoch:
        gap = jnp.minimum(jnp.sqrt(self.beta4 / phase_length), 1)
        max_rounds = jnp.maximum(phase_length, self.beta4)
        return self._epoch(phase_length, jnp.int32(1), jnp.int32(0), gap, max_rounds)

    def verdict(self, epoch: Epoch) -> Array:
        """−1 if (4.22) finds the gap smaller than Δ̂, 1 if (4.23) finds it larger, and otherwise 0."""
        rounds = epoch.rounds.astype(float)
        p = epoch.probability
        lead = epoch.lead.high
        spread = jnp.sqrt(self.beta1 * epoch.phase_length)
        slack = self.regret_within(p * rounds, p * spread / self.beta2) / p
        is_smaller = lead <= rounds * epoch.gap / 2 - self.lower_factor * slack
        is_larger = lead >= self.gap_multiple * epoch.max_rounds * epoch.gap + self.upper_factor * spread
        return jnp.where(is_smaller, -1, is_larger.astype(jnp.int32))

    def next_epoch(self, epoch: Epoch, verdict: Array) -> Epoch:
        """The epoch that follows this verdict, as in (4.24)."""
        gap = jnp.where(verdict > 0, epoch.gap * self.gap_step, epoch.gap)
        gap = jnp.where(verdict < 0, epoch.gap / self.gap_step, gap)
        max_rounds = 2 * epoch.rounds.astype(float) + self.beta4 / gap**2
        return self._epoch(epoch.phase_length, epoch.number + 1, epoch.net_rises + verdict, gap, max_rounds)

    def _epoch(
        self, phase_length: Array, number: Array, net_rises: Array, gap: Array, max_rounds: Array
    ) -> Epoch:
        max_rounds = jnp.ceil(max_rounds)
        probability = self.beta4 / (2 * max_rounds * gap**2)
        return Epoch(
            phase_length, number, net_rises, gap, max_rounds, probability, jnp.int32(0), KahanSum.zeros()
        )


def no_policy(problem: Problem) -> Array:
    """The value of `excluded` that excludes nothing."""
    return jnp.full(problem.mix_shape[:-1], -1, jnp.int32)


def votes_of(problem: Problem, action: Array) -> Array:
    """A vote for the action played, or in an MDP for that of each step and state."""
    return _one_hot(problem, action) if problem.picks_index else action


def most_voted(problem: Problem, votes: Array) -> Array:
    """The policy with most votes. In an MDP each step and state takes the action with most of its own."""
    actions = votes.argmax(-1).astype(jnp.int32)
    return jnp.where(problem.members, actions, -1) if isinstance(problem, EpisodicProblem) else actions


def action_of(problem: Problem, policy: Array) -> Array:
    """The action that plays this deterministic policy."""
    return policy if problem.picks_index else _one_hot(problem, jnp.maximum(policy, 0))


def _one_hot(problem: Problem, actions: Array) -> Array:
    numbers = jnp.broadcast_to(jnp.arange(problem.actions, dtype=jnp.int32), problem.mix_shape)
    return (numbers == actions[..., None]).astype(float)
