"""Exp3.P and Exp3.S, which work on rewards and mix in uniform exploration."""

import math
from typing import Self

import jax.numpy as jnp
from jax import Array

from jaxbandits.core.checks import NON_NEGATIVE, Interval, namespace
from jaxbandits.core.estimates import mixed_with_uniform, only_at
from jaxbandits.core.ignored import GIVEN, Ignored
from jaxbandits.core.learner import BanditLearner, Decision
from jaxbandits.core.module import real
from jaxbandits.core.problem import Problem
from jaxbandits.core.units import Signal
from jaxbandits_kernels.solvers.numerics import put, take
from jaxbandits_kernels.solvers.samplers import categorical

_SHARE = Interval(0, 1, open=True)


class Exp3P(BanditLearner):
    """Exp3 with optimistic estimates and uniform exploration, on rewards in [0, 1].

    It draws from p = (1 − γ) softmax(η Ĝ) + γ/K, and adds (r 1[i played] + β)/pᵢ to every arm's Ĝᵢ.

    Args:
        eta: By default 0.95 √(ln K / (K T)).
        gamma: By default 1.05 √(K ln K / T).
        beta: By default √(ln(K/δ) / (K T)).
        delta: The probability of failure that `beta` is tuned to.

    Example:
        >>> learner = jb.bandits.Exp3P(delta=0.01)

    Guarantee:
        Regret at most 5.15 √(K T ln(K/δ)) with probability 1 − δ.

    Departures:
        The form and tuning are those of Bubeck and Cesa-Bianchi's Theorem 3.2, with γ capped at 1.

    Reference:
        Auer, Cesa-Bianchi, Freund and Schapire (2002), The nonstochastic multiarmed bandit problem.
        Bubeck and Cesa-Bianchi (2012), Regret analysis of stochastic and nonstochastic multi-armed
        bandit problems.
    """

    eta: float = real(NON_NEGATIVE, default=None)
    gamma: float = real(_SHARE, default=None)
    beta: float = real(NON_NEGATIVE, default=None)
    delta: float = real(_SHARE, default=0.05, indirect=True)
    overridden = (Ignored("delta", beta=GIVEN),)

    @property
    def signal(self) -> Signal:
        return Signal.REWARDS

    def resolve(self, problem: Problem) -> Self:
        arms = max(problem.actions, 2)
        unit = math.sqrt(math.log(arms) / (arms * problem.horizon))
        beta = (namespace(self.delta).log(arms / self.delta) / (arms * problem.horizon)) ** 0.5
        return self.with_defaults(eta=0.95 * unit, gamma=min(1.05 * arms * unit, 1), beta=beta)

    def init(self, problem: Problem, key: Array) -> Array:
        """The state is η Ĝ, less its largest entry."""
        return jnp.zeros(problem.actions)

    def act(self, state: Array, context: None, key: Array) -> Decision:
        weights = jnp.exp(state)
        probabilities = mixed_with_uniform(weights * (1 / weights.sum()), self.gamma)
        return Decision(categorical(key, probabilities), {"probabilities": probabilities})

    def update(self, state: Array, decision: Decision, feedback: Array, key: Array) -> Array:
        gains = only_at(decision.action, feedback, len(state)) + self.beta
        state += self.eta * gains / decision.info["probabilities"]
        return state - state.max()

    def is_healthy(self, state: Array) -> Array:
        return ~jnp.isnan(state.sum())


class Exp3S(BanditLearner):
    """Competes with the best sequence of arms that switches a few times, on rewards in [0, 1].

    It draws from p = (1 − γ) w/W + γ/K, where W sums w. It multiplies the weight of the arm played by exp(γ
    r/(K p)), and adds e α W/K to every weight.

    Args:
        gamma: By default min(1, √(K (S ln(K T) + e) / ((e − 1) T))), for S = switches + 1.
        alpha: By default 1/T.
        switches: The number of switches that `gamma` is tuned to.

    Example:
        >>> learner = jb.bandits.Exp3S(switches=4)

    Guarantee:
        Expected regret O(√(S K T ln(K T))) against any sequence of arms with S − 1 = `switches` switches.

    Departures:
        None.

    Reference:
        Auer, Cesa-Bianchi, Freund and Schapire (2002), The nonstochastic multiarmed bandit problem,
        Corollary 8.3.
    """

    gamma: float = real(_SHARE, default=None)
    alpha: float = real(NON_NEGATIVE, default=None)
    switches: float = real(NON_NEGATIVE, default=1.0, indirect=True)
    overridden = (Ignored("switches", gamma=GIVEN),)

    @property
    def signal(self) -> Signal:
        return Signal.REWARDS

    def resolve(self, problem: Problem) -> Self:
        arms = problem.actions
        horizon = problem.horizon
        squared = arms * ((self.switches + 1) * math.log(arms * horizon) + math.e) / ((math.e - 1) * horizon)
        return self.with_defaults(gamma=namespace(squared).minimum(squared**0.5, 1), alpha=1 / horizon)

    def init(self, problem: Problem, key: Array) -> Array:
        """The state is w/W."""
        return jnp.full(problem.actions, 1 / problem.actions)

    def act(self, state: Array, context: None, key: Array) -> Decision:
        probabilities = mixed_with_uniform(state, self.gamma)
        return Decision(categorical(key, probabilities), {"probabilities": probabilities})

    def update(self, state: Array, decision: Decision, feedback: Array, key: Array) -> Array:
        arm = decision.action
        arms = len(state)
        probability = take(decision.info["probabilities"], arm)
        weights = put(state, arm, take(state, arm) * jnp.exp(self.gamma * feedback / (arms * probability)))
        weights += math.e * self.alpha / arms
        return weights * (1 / weights.sum())

    def is_healthy(self, state: Array) -> Array:
        return state.sum() > 0
