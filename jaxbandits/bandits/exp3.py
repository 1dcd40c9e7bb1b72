"""Exp3 and Exp3-IX."""

import math
from typing import NamedTuple, Self

import jax.numpy as jnp
from jax import Array

from jaxbandits.core.checks import NON_NEGATIVE
from jaxbandits.core.drawn import as_drawn, is_current, note_source
from jaxbandits.core.learner import BanditLearner, Decision
from jaxbandits.core.module import real
from jaxbandits.core.problem import Problem
from jaxbandits_kernels.solvers.numerics import put, rarely, take
from jaxbandits_kernels.solvers.samplers import uniform
from jaxbandits_kernels.solvers.weighted_sampler import WeightedSampler

# Below this total the weights are rescaled, long before they underflow or their logarithms lose digits.
_LEAST_TOTAL = 1e-3


class Exp3State(NamedTuple):
    log_weights: Array
    urn: WeightedSampler


class Exp3(BanditLearner):
    """Hedge on importance-weighted losses in [0, 1].

    It draws arm i with probability pᵢ ∝ exp(−η L̂ᵢ), and adds ℓ/pᵢ to that arm's L̂ᵢ.

    Args:
        eta: The learning rate; by default √(2 ln K / (K T)), for K arms and horizon T.

    Example:
        >>> learner = jb.bandits.Exp3(eta=0.03)

    Guarantee:
        Expected regret at most √(2 K T ln K) against an oblivious adversary.

    Departures:
        It works on losses, and so needs no uniform mixing. That form and the default rate are later than the
        paper.

    Reference:
        Auer, Cesa-Bianchi, Freund and Schapire (2002), The nonstochastic multiarmed bandit problem.
    """

    eta: float = real(NON_NEGATIVE, default=None)

    def resolve(self, problem: Problem) -> Self:
        return self.with_defaults(
            eta=math.sqrt(2 * math.log(problem.actions) / (problem.actions * problem.horizon))
        )

    def init(self, problem: Problem, key: Array) -> Exp3State:
        return Exp3State(jnp.zeros(problem.actions), WeightedSampler.of(jnp.ones(problem.actions)))

    def act(self, state: Exp3State, context: None, key: Array) -> Decision:
        urn = state.urn
        return Decision(
            urn.index_at(uniform(key)), {"probabilities": note_source(urn.weights / urn.total, urn.weights)}
        )

    def update(self, state: Exp3State, decision: Decision, feedback: Array, key: Array) -> Exp3State:
        arm = decision.action
        log_weight, weight = take((state.log_weights, state.urn.weights), arm)
        log_weight -= self._penalty(feedback, *_chance(decision, state.urn, weight))
        urn = state.urn.with_weight(arm, jnp.exp(log_weight))
        return rarely(
            urn.total < _LEAST_TOTAL, _rescale, Exp3State(put(state.log_weights, arm, log_weight), urn)
        )

    def _penalty(self, loss: Array, weight: Array, total: Array) -> Array:
        """η ℓ̂ for an arm of probability weight/total."""
        return self.eta * loss * total / weight

    def faster(self, factor: Array) -> Self:
        return self.replace(eta=factor * self.eta)

    def is_healthy(self, state: Exp3State) -> Array:
        return state.urn.total > 0


class Exp3IX(Exp3):
    """Exp3 with implicit exploration, on losses in [0, 1].

    It estimates the loss of the arm played as ℓ/(p + γ), which is biased low and at most 1/γ.

    Args:
        eta: The learning rate; by default √(2 ln K / (K T)), as in the paper's Theorem 1.
        gamma: By default η/2.

    Example:
        >>> learner = jb.bandits.Exp3IX()

    Guarantee:
        Regret O(√(K T ln K) + √(K T/ln K) ln(1/δ)) with probability 1 − δ, for every δ at once.

    Departures:
        None.

    Reference:
        Neu (2015), Explore no more: improved high-probability regret bounds for non-stochastic bandits.
    """

    gamma: float = real(NON_NEGATIVE, default=None)

    def resolve(self, problem: Problem) -> Self:
        learner = super().resolve(problem)
        return learner.with_defaults(gamma=learner.eta / 2)

    def _penalty(self, loss: Array, weight: Array, total: Array) -> Array:
        return super()._penalty(loss, weight + self.gamma * total, total)


def _chance(decision: Decision, urn: WeightedSampler, weight: Array) -> tuple[Array, Array]:
    """The probability that the arm was drawn with, as a ratio: weight/total, unless that has changed."""
    total = urn.total
    probabilities = as_drawn(decision, urn.weights / total)
    if is_current(probabilities, urn.weights):
        return weight, total
    chance = take(probabilities, decision.action)
    is_same = chance == take(urn.weights / total, decision.action)
    return jnp.where(is_same, weight, chance), jnp.where(is_same, total, 1)


def _rescale(state: Exp3State) -> Exp3State:
    log_weights = state.log_weights - state.log_weights.max()
    return Exp3State(log_weights, WeightedSampler.of(jnp.exp(log_weights)))
