"""GeometricHedge.P."""

from typing import Any, ClassVar, NamedTuple, Self

import jax.numpy as jnp
from jax import Array

from jaxbandits.core.checks import NON_NEGATIVE, POSITIVE_PROBABILITY, Interval, namespace
from jaxbandits.core.ignored import GIVEN, Ignored
from jaxbandits.core.learner import Decision, WithConstants
from jaxbandits.core.module import real
from jaxbandits.linear.span import FixedActionSet, OnFixedSet, exploration_design, span_coordinates
from jaxbandits.settings.linear import LEAST_ERROR
from jaxbandits_kernels.solvers.designs import whitened
from jaxbandits_kernels.solvers.numerics import take
from jaxbandits_kernels.solvers.samplers import categorical


class Moments(NamedTuple):
    """The mean b of the losses seen, and the sum of their squared distances from the b of their round."""

    mean: Array
    squares: Array


class GeometricHedgeState(NamedTuple):
    rounds: Array
    # Each action's total of optimistic estimates, less the least total.
    totals: Array
    moments: Moments | None
    # None if the round's number takes its place.
    horizon: Array | None


class GeometricHedgeP(OnFixedSet, WithConstants, kw_only=True):
    """Exponential weights over a fixed set of actions, with regret that is small with high probability.

    It draws x from p = (1 − γ) w + γ q, where w ∝ exp(−η·totals), and sees a loss y in [−1, 1]. With
    S = Σ p xxᵀ, each action z gets the unbiased estimate zᵀS⁻¹x·y, and adds that, less bonus·zᵀS⁻¹z, to its
    total.

    The thesis tunes it, for K actions of rank d and δ' = δ/(K log₂ T), with γ₀ = min(1/2, √(d ln(K/δ') / T))
    and β₀ = 2 √(ln(1/δ') / (d T)).

    Args:
        gamma: The share of exploration. The default is gamma_scale·γ₀.
        bonus: The default is bonus_scale·s·β₀.
        eta: The learning rate. The default is eta_scale·γ₀ / (s d (1 + β₀)), with any `gamma` or `bonus`
            that you give in place of γ₀ and β₀.
        gamma_scale: 1 as published, and 0.2 in practice.
        bonus_scale: 1 as published, and 0.1 in practice.
        eta_scale: 1 in both.
        standardises: Whether to measure the losses from their running mean b, which is the practical default.
            The estimate is then zᵀS⁻¹(x (y − b) + b Σ p x), which is unbiased after the first round, and s is
            the root mean square of y − b so far. Otherwise s is 1.
        anytime: Whether the round's number takes the place of T, as BOTW needs. It is the practical default.

    Example:
        >>> learner = jb.linear.GeometricHedgeP(delta=0.01)

    Guarantee:
        Regret O(√(d T ln(K/δ'))), up to lower-order terms, with probability 1 − O(δ) against any adversary,
        with the published constants.

    Departures:
        In place of John's exploration, q is a G-optimal design, which bounds zᵀS⁻¹z by the same d/γ.
        By default, less exploration, a smaller bonus, `standardises` and `anytime`, which are ours.

    Reference:
        Bartlett, Dani, Hayes, Kakade, Rakhlin and Tewari (2008), High-probability regret bounds for bandit
        online linear optimization; Chen-Yu Wei (2022), Robust and Adaptive Online Decision Making,
        Algorithm 37.
    """

    presets: ClassVar = {
        "published": {"gamma_scale": 1.0, "bonus_scale": 1.0, "anytime": False, "standardises": False},
        "practical": {"gamma_scale": 0.2, "bonus_scale": 0.1, "anytime": True, "standardises": True},
    }
    constants: str = "practical"
    gamma: float = real(POSITIVE_PROBABILITY, default=None)
    bonus: float = real(NON_NEGATIVE, default=None)
    eta: float = real(NON_NEGATIVE, default=None)
    gamma_scale: float = real(Interval(0, 2, open=True), default=None)
    bonus_scale: float = real(NON_NEGATIVE, default=None)
    eta_scale: float = real(NON_NEGATIVE, default=1.0)
    delta: float = real(POSITIVE_PROBABILITY, default=0.05, indirect=True)
    anytime: bool | None = None
    standardises: bool | None = None
    overridden = (
        Ignored("gamma_scale", gamma=GIVEN),
        Ignored("bonus_scale", bonus=GIVEN),
        Ignored("eta_scale", eta=GIVEN),
        Ignored("delta", gamma=GIVEN, bonus=GIVEN),
    )

    def resolve(self, problem: Any) -> Self:
        vectors = problem.fixed_vectors(self)
        action_set = FixedActionSet(span_coordinates(vectors), exploration_design(vectors))
        learner = super().resolve(problem).rebuilt(action_set=action_set)
        if learner.anytime or learner.standardises:
            return learner
        return learner.with_defaults(**learner._tuning(float(problem.horizon), 1.0))

    def _tuning(self, rounds: Any, spread: Any) -> dict[str, Any]:
        """γ, the bonus and η for this many rounds, and losses of this root mean square."""
        xp = namespace(self, rounds)
        count = self.action_set.count
        rank = self.action_set.rank
        confidence = xp.log(count * xp.maximum(xp.log2(rounds), 1) / self.delta)
        gamma = self.gamma
        bonus = self.bonus
        if gamma is None:
            gamma = xp.minimum(0.5, xp.sqrt(rank * (confidence + xp.log(max(count, 2))) / rounds))
        if bonus is None:
            bonus = 2 * xp.sqrt(confidence / (rank * rounds))
        return {
            "gamma": self.gamma_scale * gamma if self.gamma is None else gamma,
            "bonus": self.bonus_scale * spread * bonus if self.bonus is None else bonus,
            "eta": self.eta_scale * gamma / (rank * (1 + bonus) * spread) if self.eta is None else self.eta,
        }

    def init(self, problem: Any, key: Array) -> GeometricHedgeState:
        moments = Moments(jnp.zeros(()), jnp.asarray(LEAST_ERROR**2, float)) if self.standardises else None
        horizon = None if self.anytime else jnp.asarray(problem.horizon, float)
        return GeometricHedgeState(jnp.int32(0), jnp.zeros(problem.actions), moments, horizon)

    def act(self, state: GeometricHedgeState, context: Array, key: Array) -> Decision:
        number = state.rounds.astype(float) + 1
        spread = 1.0 if state.moments is None else jnp.sqrt(state.moments.squares / number)
        tuning = self._tuning(number if state.horizon is None else state.horizon, spread)
        weights = jnp.exp(-tuning["eta"] * state.totals)
        gamma = tuning["gamma"]
        probabilities = weights * ((1 - gamma) / weights.sum()) + gamma * self.action_set.design
        action = categorical(key, probabilities)
        points = whitened(self.action_set.features, probabilities)
        info = {
            "probabilities": probabilities,
            "covariances": points @ take(points, action),
            "bonuses": tuning["bonus"] * (points**2).sum(1),
        }
        if self.standardises:
            info["mean_covariances"] = points @ (probabilities @ points)
        return Decision(action, info)

    def _baseline(self, state: GeometricHedgeState, feedback: Array) -> Array:
        """b. In the first round it is the loss itself, so that an offset leaves no trace in the totals."""
        assert state.moments is not None
        return jnp.where(state.rounds == 0, feedback, state.moments.mean)

    def loss_estimates(self, state: GeometricHedgeState, decision: Decision, feedback: Array) -> Array:
        if not self.standardises:
            return decision.info["covariances"] * feedback
        baseline = self._baseline(state, feedback)
        return (
            decision.info["covariances"] * (feedback - baseline)
            + decision.info["mean_covariances"] * baseline
        )

    def update(
        self, state: GeometricHedgeState, decision: Decision, feedback: Array, key: Array
    ) -> GeometricHedgeState:
        totals = state.totals + (self.loss_estimates(state, decision, feedback) - decision.info["bonuses"])
        rounds = state.rounds + 1
        moments = state.moments
        if moments is not None:
            baseline = self._baseline(state, feedback)
            error = feedback - baseline
            moments = Moments(baseline + error / rounds.astype(float), moments.squares + error**2)
        return GeometricHedgeState(rounds, totals - totals.min(), moments, state.horizon)

    def is_healthy(self, state: GeometricHedgeState) -> Array:
        return jnp.isfinite(state.totals.sum())
