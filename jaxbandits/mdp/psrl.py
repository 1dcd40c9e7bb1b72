"""PSRL: posterior sampling for reinforcement learning."""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array

from jaxbandits.core.checks import FINITE, POSITIVE
from jaxbandits.core.learner import Decision
from jaxbandits.core.module import real
from jaxbandits.core.problem import Episode, Problem
from jaxbandits.core.units import Signal
from jaxbandits.mdp.base import PolicyLearner
from jaxbandits.mdp.tables import add_along_episode, greedy
from jaxbandits.settings.episodic import EpisodicProblem, optimal_q
from jaxbandits.settings.transitions import TransitionTable
from jaxbandits_kernels.solvers import samplers

_LEAST_VARIANCE = 1e-8


class PSRLState(NamedTuple):
    """Counts and sums have one stage per step, or one for all steps if the MDP is homogeneous."""

    transitions: Array
    # Of the rewards less the prior mean, and of their squares.
    sums: Array
    squares: Array
    # Which states the prior lets each step lead to.
    successors: Array


class PSRL(PolicyLearner):
    """Draws an MDP from its posterior before each episode, and plays that MDP's best policy.

    Each pair's transitions have a Dirichlet prior. Its rewards, in [0, 1], are modelled as normal, with a
    normal-gamma prior on their mean and precision. Counts are pooled over the steps when the MDP is the same
    at each. The guarantee is an average over the prior, and promises nothing for any one MDP.

    Args:
        concentration: The Dirichlet parameter of each successor; by default 1/states.
        prior_mean: The prior's guess of a mean reward.
        prior_variance: Its guess of the variance of a reward; by default (1 − prior_mean)² + 10⁻⁸. The
            posterior adds the square of a pair's distance from `prior_mean`, so its spread follows how far
            that pair's rewards fall short of the best, however small that is beside the bounds.
        prior_count: How many observations each guess is worth.
        clip: Whether a drawn mean reward is clipped to [0, 1]. After few visits the posterior has heavy
            tails, and the best of many unclipped draws makes even a ruinous state look worth a visit.

    Example:
        >>> learner = jb.mdp.PSRL()

    Guarantee:
        Expected regret Õ(H S √(A H T)) over T episodes, if the MDP is drawn from the prior and is the same at
        each step.

    Departures:
        The theorem assumes a prior on rewards in [0, 1]. This one is normal, and its draws are clipped. Its
        default variance is not diffuse: `prior_variance=1` is.

    Reference:
        Osband, Russo and Van Roy (2013), (More) efficient reinforcement learning via posterior sampling.
    """

    concentration: float = real(POSITIVE, default=None)
    prior_mean: float = real(FINITE, default=1.0)
    prior_variance: float = real(POSITIVE, default=None)
    prior_count: float = real(POSITIVE, default=1.0)
    clip: bool = True

    @property
    def signal(self) -> Signal:
        return Signal.REWARDS

    def resolve(self, problem: Problem) -> Self:
        variance = (1 - self.prior_mean) ** 2 + _LEAST_VARIANCE
        return self.with_defaults(concentration=1 / problem.states, prior_variance=variance)

    def init(self, problem: Problem, key: Array) -> PSRLState:
        assert isinstance(problem, EpisodicProblem)
        pairs = (1 if problem.homogeneous else problem.steps, problem.states, problem.actions)
        successors = jnp.concatenate([problem.members[1:], jnp.ones((1, problem.states), bool)])
        return PSRLState(
            jnp.zeros((*pairs, problem.states), int), jnp.zeros(pairs), jnp.zeros(pairs), successors
        )

    def draw(self, state: PSRLState, key: Array) -> tuple[Array, Array]:
        """Transitions and mean rewards from the posterior."""
        for_transitions, for_precisions, for_means = jax.random.split(key, 3)
        logs = samplers.log_gamma(for_transitions, state.transitions.astype(float) + self.concentration)
        transitions = jax.nn.softmax(jnp.where(state.successors[: len(logs), None, None], logs, -jnp.inf))
        weight = state.transitions.sum(-1).astype(float) + self.prior_count
        scatter = self.prior_count * self.prior_variance + (state.squares - state.sums**2 / weight).clip(0)
        # The floor keeps a draw from the heavy tail of a very weak prior finite.
        log_gammas = samplers.log_gamma(for_precisions, weight / 2).clip(-60)
        spread = jnp.sqrt(scatter / (2 * weight)) * jnp.exp(-log_gammas / 2)
        means = self.prior_mean + state.sums / weight + spread * samplers.normal(for_means, weight.shape)
        return transitions, means.clip(0, 1) if self.clip else means

    def act(self, state: PSRLState, context: Array, key: Array) -> Decision:
        transitions, rewards = self.draw(state, key)
        q = -optimal_q(TransitionTable(transitions), -rewards, len(state.successors))
        return Decision(greedy(q), {"transitions": transitions, "rewards": rewards})

    def update(self, state: PSRLState, decision: Decision, feedback: Episode, key: Array) -> PSRLState:
        pairs = (feedback.states, feedback.actions)
        deviations = feedback.values - self.prior_mean
        return state._replace(
            transitions=add_along_episode(state.transitions, (*pairs, feedback.next_states)),
            sums=add_along_episode(state.sums, pairs, deviations),
            squares=add_along_episode(state.squares, pairs, deviations**2),
        )
