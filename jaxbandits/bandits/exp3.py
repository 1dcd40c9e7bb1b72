"""Exp3 and Exp3-IX."""

import math
from collections.abc import Mapping
from typing import NamedTuple, Self

import jax.numpy as jnp
from jax import Array

from jaxbandits.core.checks import NON_NEGATIVE
from jaxbandits.core.estimates import as_drawn
from jaxbandits.core.learner import BanditLearner, Decision
from jaxbandits.core.module import real
from jaxbandits.core.problem import Problem
from jaxbandits_kernels.solvers.numerics import put, rarely, take
from jaxbandits_kernels.solvers.samplers import uniform
from jaxbandits_kernels.solvers.weighted_sampler import WeightedSampler

# Below this total the weights are rescaled, long before they underflow or their logarithms lose digits.
_LEAST_TOTAL = 1e-3


class Exp3State(NamedTuple):
    # −η L̂, up to a constant.
    log_weights: Array
    # The weights, kept so that a round exponentiates only the one that changed.
    sampler: WeightedSampler


class Exp3(BanditLearner):
    """Hedge on importance-weighted losses in [0, 1].

    It draws arm i with probability pᵢ ∝ exp(−η L̂ᵢ), and adds ℓ/pᵢ to that arm's L̂ᵢ. A decision holds p
    as `info["probabilities"]`, and the drawn arm's pᵢ, which `update` reads, as "weight" over "total".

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
        return _state_at(jnp.zeros(problem.actions))

    def act(self, state: Exp3State, context: None, key: Array) -> Decision:
        weights = state.sampler.weights
        total = state.sampler.total
        arm = state.sampler.index_at(uniform(key))
        return Decision(arm, {"probabilities": weights / total, "weight": take(weights, arm), "total": total})

    def update(self, state: Exp3State, decision: Decision, feedback: Array, key: Array) -> Exp3State:
        arm = decision.action
        weight, total = _probability_as_ratio(self, state, decision)
        log_weight = take(state.log_weights, arm) - self._step(feedback, weight, total)
        state = Exp3State(
            log_weights=put(state.log_weights, arm, log_weight),
            sampler=state.sampler.with_weight(arm, jnp.exp(log_weight)),
        )
        return rarely(state.sampler.total < _LEAST_TOTAL, _rescaled, state)

    def _step(self, loss: Array, weight: Array, total: Array) -> Array:
        """η ℓ/p, for p = weight/total."""
        return self.eta * loss * total / weight

    def scale_learning_rate(self, factor: Array) -> Self:
        return self.replace(eta=factor * self.eta)

    def is_healthy(self, state: Exp3State) -> Array:
        return state.sampler.total > 0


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

    def _step(self, loss: Array, weight: Array, total: Array) -> Array:
        """η ℓ/(p + γ), for p = weight/total."""
        return self.eta * loss * total / (weight + self.gamma * total)


def _state_at(log_weights: Array) -> Exp3State:
    return Exp3State(log_weights, WeightedSampler.of(jnp.exp(log_weights)))


def _rescaled(state: Exp3State) -> Exp3State:
    return _state_at(state.log_weights - state.log_weights.max())


def _probability_as_ratio(learner: Exp3, state: Exp3State, decision: Decision) -> tuple[Array, Array]:
    """The probability that the decision's arm was drawn with, as a weight and a total.

    `act` passes these two on, since reading `info["probabilities"]` costs a division for every arm.
    """
    arm, info = decision
    if type(learner).act is Exp3.act and isinstance(info, Mapping) and "weight" in info:
        return info["weight"], info["total"]
    # A subclass, or a decision built by hand, may have drawn from another distribution.
    present = state.sampler.weights / state.sampler.total
    probability = take(as_drawn(decision, present), arm)
    # Where it has not, the same ratio makes the step round as Exp3's own does.
    is_same = probability == take(present, arm)
    weight = jnp.where(is_same, take(state.sampler.weights, arm), probability)
    return weight, jnp.where(is_same, state.sampler.total, 1)
