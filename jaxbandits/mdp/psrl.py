"""PSRL: posterior sampling for reinforcement learning."""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbandits.core.checks import FINITE, POSITIVE
from jaxbandits.core.learner import Decision
from jaxbandits.core.module import real
from jaxbandits.core.problem import Episode, Problem
from jaxbandits.core.units import Signal
from jaxbandits.mdp.base import PolicyLearner
from jaxbandits.mdp.tables import add_along_episode, greedy
from jaxbandits.settings.episodic import EpisodicProblem, int32_range, optimal_q
from jaxbandits.settings.transitions import TransitionTable
from jaxbandits_kernels.solvers import samplers
from jaxbandits_kernels.solvers.numerics import in_batch, stored

_LEAST_VARIANCE = 1e-8
_LEAST_EXPONENT = 1e-30
# This keeps a draw from the heavy tail of a very weak prior finite.
_LARGEST_EXPONENT = 60


def _dirichlet(key: Array, shapes: Array, is_allowed: Array) -> Array:
    """Dirichlet variates along the last axis, over the entries that are allowed."""
    for_gammas, for_factors = jax.random.split(key)
    size = shapes.shape[-1]
    boosted = jnp.where(shapes < 1, shapes + 1, shapes)
    gammas = samplers.draw(for_gammas, samplers.Gamma.of(boosted))

    def normalise(row: tuple[Array, ...]) -> Array:
        number, shapes, gammas, is_allowed = row
        words = samplers.random_bits(for_factors, number, np.arange((size + 1) // 2))
        uniforms = ((jnp.concatenate(words)[:size] >> 1).astype(jnp.int32).astype(float) + 0.5) * 2.0**-31
        # Gamma(a) has the law of Gamma(a + 1) U^(1/a). Those factors underflow unless the largest is made 1.
        logs = stored(jnp.where(is_allowed, jnp.where(shapes < 1, jnp.log(uniforms) / shapes, 0), -jnp.inf))
        weights = gammas * jnp.exp(logs - logs.max())
        return weights * (1 / weights.sum())

    rows = (each.reshape(-1, size) for each in jnp.broadcast_arrays(shapes, gammas, is_allowed))
    return in_batch(normalise, (int32_range(shapes.size // size), *rows)).reshape(shapes.shape)


def _student(key: Array, freedom: Array) -> Array:
    """Student's t variates, by stretching the radius of a pair of normals, which needs no rejection."""
    bits = samplers.random_bits(key, 0, np.arange(freedom.size).reshape(freedom.shape))
    first, second = samplers.normal_pair_from(bits)
    exponent = ((first**2 + second**2) / freedom).clip(_LEAST_EXPONENT, _LARGEST_EXPONENT)
    return first * jnp.sqrt(jnp.expm1(exponent) / exponent)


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
        """Transitions and mean rewards from the posterior. A last stage needs no transitions."""
        for_transitions, for_means = jax.random.split(key)
        stages = max(1, len(state.transitions) - 1)
        shapes = state.transitions[:stages].astype(float) + self.concentration
        transitions = _dirichlet(for_transitions, shapes, state.successors[:stages, None, None])
        weight = state.transitions.sum(-1).astype(float) + self.prior_count
        scatter = self.prior_count * self.prior_variance + (state.squares - state.sums**2 / weight).clip(0)
        means = self.prior_mean + (state.sums + jnp.sqrt(scatter) * _student(for_means, weight)) / weight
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
