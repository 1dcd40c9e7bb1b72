"""Exp3++."""

import math
from collections.abc import Mapping
from typing import ClassVar, NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxbandits.bandits.index import ArmStatistics, mean_and_width
from jaxbandits.core.checks import POSITIVE
from jaxbandits.core.estimates import importance_weighted
from jaxbandits.core.learner import BanditLearner, Decision, WithConstants
from jaxbandits.core.module import real, static
from jaxbandits.core.problem import Problem
from jaxbandits_kernels.solvers.samplers import categorical


class Exp3PlusPlusState(NamedTuple):
    rounds: Array
    # L̂, less its least entry.
    estimates: Array
    statistics: ArmStatistics


class Exp3PlusPlus(WithConstants, BanditLearner):
    """Exp3 that explores each arm less as its gap becomes clear, on losses in [0, 1].

    In round t it draws from (1 − Σε) softmax(−η L̂) + ε, where η = ½ √(ln K / (t K)) and εᵢ = min(1/(2K), η,
    β ln t/(t Δᵢ²)). The gap Δᵢ is by how much arm i's lower confidence bound exceeds the least upper one, at
    radius √((α ln t + ln K)/(2 pulls)).

    Args:
        alpha: Published, 3.
        beta: Published, 256, with which no gap lowers any ε within 10⁸ rounds.
        constants: "practical" or "published".

    Example:
        >>> learner = jb.bandits.Exp3PlusPlus()

    Guarantee:
        Expected regret O(√(K T ln K)) against an adversary, and O(Σ (ln T)²/Δᵢ) in a stochastic world, with
        the published constants.

    Departures:
        The default constants are practical ones. The paper opens by pulling each arm once; here an arm not
        yet pulled has the interval [0, 1].

    Reference:
        Seldin and Lugosi (2017), An improved parametrization and analysis of the EXP3++ algorithm for
        stochastic and adversarial bandits.
    """

    alpha: float = real(POSITIVE, default=None)
    beta: float = real(POSITIVE, default=None)
    constants: str = static(default="practical", kw_only=True)
    presets: ClassVar[Mapping[str, Mapping[str, float]]] = {
        "published": {"alpha": 3.0, "beta": 256.0},
        "practical": {"alpha": 3.0, "beta": 0.003},
    }

    def init(self, problem: Problem, key: Array) -> Exp3PlusPlusState:
        statistics = ArmStatistics.empty(problem.actions, mean_and_width)
        return Exp3PlusPlusState(jnp.int32(0), jnp.zeros(problem.actions), statistics)

    def act(self, state: Exp3PlusPlusState, context: None, key: Array) -> Decision:
        means, widths = state.statistics.terms
        arms = len(means)
        t = (state.rounds + 1).astype(float)
        rate = 0.5 * jnp.sqrt(math.log(arms) / (arms * t))
        log_t = jnp.log(t)
        radii = jnp.sqrt((self.alpha * log_t + math.log(arms)) / 2) * widths
        gaps = means - radii - jnp.minimum((means + radii).min(), 1)
        cap = jnp.minimum(0.5 / arms, rate)
        numerator = self.beta * log_t / t
        exploration = jnp.where((gaps > 0) & (numerator < cap * gaps**2), numerator / gaps**2, cap)
        weights = jnp.exp(-rate * state.estimates)
        probabilities = (1 - exploration.sum()) / weights.sum() * weights + exploration
        info = {"probabilities": probabilities, "exploration": exploration}
        return Decision(categorical(key, probabilities), info)

    def update(
        self, state: Exp3PlusPlusState, decision: Decision, feedback: Array, key: Array
    ) -> Exp3PlusPlusState:
        arm = decision.action
        estimates = state.estimates + importance_weighted(decision.info["probabilities"], arm, feedback)
        statistics, _ = state.statistics.record(arm, feedback, mean_and_width)
        return Exp3PlusPlusState(state.rounds + 1, estimates - estimates.min(), statistics)

    def is_healthy(self, state: Exp3PlusPlusState) -> Array:
        return ~jnp.isnan(state.estimates.sum())
