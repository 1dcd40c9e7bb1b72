"""GeometricHedge.P."""

from typing import Any, NamedTuple, Self

import jax.numpy as jnp
from jax import Array

from jaxbandits.core.checks import NON_NEGATIVE, namespace
from jaxbandits.core.ignored import GIVEN, Ignored
from jaxbandits.core.learner import Decision
from jaxbandits.core.module import real
from jaxbandits.linear.span import Actions, OnFixedSet, exploration_design, span_coordinates
from jaxbandits.linear.stochastic import CHANCE
from jaxbandits_kernels.solvers.designs import whitened
from jaxbandits_kernels.solvers.numerics import take
from jaxbandits_kernels.solvers.samplers import categorical


class GeometricHedgeState(NamedTuple):
    rounds: Array
    # Each action's total of optimistic estimates, less the least total.
    totals: Array


class GeometricHedgeP(OnFixedSet, kw_only=True):
    """Exponential weights over a fixed set of actions, with regret that is small with high probability.

    It draws x from p = (1 − γ) w + γ q, where w ∝ exp(−η·totals), and sees a loss y in [−1, 1]. With
    S = Σ p xxᵀ, each action z gets the unbiased estimate zᵀS⁻¹x·y, and adds that, less bonus·zᵀS⁻¹z, to its
    total.

    The defaults are the thesis's, for K actions of rank d, with δ' = δ/(K log₂ T).

    Args:
        gamma: The share of exploration. The default is min(1/2, √(d ln(K/δ') / T)).
        bonus: The default is 2 √(ln(1/δ') / (d T)).
        eta: The learning rate. The default is γ / (d (1 + bonus)).
        anytime: Whether those defaults use the round's number in place of T, as BOTW needs.

    Example:
        >>> learner = jb.linear.GeometricHedgeP(delta=0.01)

    Guarantee:
        Regret O(√(d T ln(K/δ'))), up to lower-order terms, with probability 1 − O(δ) against any adversary.

    Departures:
        In place of John's exploration, q is a G-optimal design, which bounds zᵀS⁻¹z by the same d/γ.
        `anytime` is ours.

    Reference:
        Bartlett, Dani, Hayes, Kakade, Rakhlin and Tewari (2008), High-probability regret bounds for bandit
        online linear optimization; Chen-Yu Wei (2022), Robust and Adaptive Online Decision Making,
        Algorithm 37.
    """

    gamma: float = real(CHANCE, default=None)
    bonus: float = real(NON_NEGATIVE, default=None)
    eta: float = real(NON_NEGATIVE, default=None)
    delta: float = real(CHANCE, default=0.05, indirect=True)
    anytime: bool = False
    overridden = (Ignored("delta", gamma=GIVEN, bonus=GIVEN),)

    def resolve(self, problem: Any) -> Self:
        vectors = problem.fixed_vectors(self)
        actions = Actions(span_coordinates(vectors), exploration_design(vectors))
        learner = self.replace(actions=actions)
        return learner if self.anytime else learner.with_defaults(**learner._tuning(float(problem.horizon)))

    def _tuning(self, rounds: Any) -> dict[str, Any]:
        xp, count, rank = namespace(self, rounds), self.actions.count, self.actions.rank
        confidence = xp.log(count * xp.maximum(xp.log2(rounds), 1) / self.delta)
        usual_gamma = xp.minimum(0.5, xp.sqrt(rank * (confidence + xp.log(max(count, 2))) / rounds))
        gamma = usual_gamma if self.gamma is None else self.gamma
        bonus = 2 * xp.sqrt(confidence / (rank * rounds)) if self.bonus is None else self.bonus
        return {
            "gamma": gamma,
            "bonus": bonus,
            "eta": gamma / (rank * (1 + bonus)) if self.eta is None else self.eta,
        }

    def init(self, problem: Any, key: Array) -> GeometricHedgeState:
        return GeometricHedgeState(jnp.int32(0), jnp.zeros(problem.actions))

    def act(self, state: GeometricHedgeState, context: Array, key: Array) -> Decision:
        tuning = self._tuning(state.rounds.astype(float) + 1)
        weights, gamma = jnp.exp(-tuning["eta"] * state.totals), tuning["gamma"]
        probabilities = weights * ((1 - gamma) / weights.sum()) + gamma * self.actions.design
        action, points = categorical(key, probabilities), whitened(self.actions.features, probabilities)
        info = {
            "probabilities": probabilities,
            "covariances": points @ take(points, action),
            "bonuses": tuning["bonus"] * (points**2).sum(1),
        }
        return Decision(action, info)

    def loss_estimates(self, state: GeometricHedgeState, decision: Decision, feedback: Array) -> Array:
        return decision.info["covariances"] * feedback

    def update(
        self, state: GeometricHedgeState, decision: Decision, feedback: Array, key: Array
    ) -> GeometricHedgeState:
        totals = state.totals + (self.loss_estimates(state, decision, feedback) - decision.info["bonuses"])
        return GeometricHedgeState(state.rounds + 1, totals - totals.min())

    def is_healthy(self, state: GeometricHedgeState) -> Array:
        return jnp.isfinite(state.totals.sum())
