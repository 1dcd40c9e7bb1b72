"""Linear Thompson sampling."""

from typing import Any, ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array

from jaxbandits.core.checks import NON_NEGATIVE, POSITIVE_PROBABILITY, namespace
from jaxbandits.core.ignored import GIVEN, Ignored
from jaxbandits.core.learner import Decision
from jaxbandits.core.module import real
from jaxbandits.linear.regression import RidgeLearner
from jaxbandits.linear.stochastic import CentredRewards, LargestResidual, Residuals, argmax_of_rare_ties
from jaxbandits_kernels.solvers.numerics import take
from jaxbandits_kernels.solvers.ridge import Ridge
from jaxbandits_kernels.solvers.samplers import normal


class LinearThompsonState(NamedTuple):
    ridge: Ridge
    estimate: Array
    residuals: Residuals | LargestResidual | None


class LinearThompson(CentredRewards, RidgeLearner, kw_only=True):
    """Plays the best action for a θ drawn from N(θ̂, (inflation·R)² Λ⁻¹), for fixed or per-round sets.

    Here Λ = λI + Σ xxᵀ, and θ̂ is the ridge estimate. Rewards are scaled to [−1, 1], where the noise's scale R
    is at most 1. Ties are broken at random.

    Args:
        inflation: With `constants="published"` it is √(9 d ln(T/δ)), which explores for most of any horizon
            that can be simulated. 1 draws from the posterior for normal noise, and is the practical default.
        delta: δ, for the published inflation; by default 0.05.
        regulariser: λ. The published one is the longest action's squared length. The practical one is near 0,
            so that neither the actions' units nor the size of the means matter.
        sigma: The noise's sub-Gaussian scale R. Rewards then stay in the environment's units, and may be
            unbounded.
        caution: Without `sigma`, R is estimated as in `OFUL`. It is 0.5 in practice. Published, R is 1.

    Example:
        >>> learner = jb.linear.LinearThompson(inflation=0.5)

    Guarantee:
        Regret Õ(d^1.5 √T) in a stochastic world with probability 1 − δ, with the published constants.

    Departures:
        By default, a practical `inflation`, a nearly flat prior and an estimate of R. The published λ follows
        the size of the actions, where the paper's is 1.

    Reference:
        Agrawal and Goyal (2013), Thompson sampling for contextual bandits with linear payoffs.
    """

    presets: ClassVar = {"published": {"delta": 0.05}, "practical": {"inflation": 1.0, "caution": 0.5}}
    inflation: float = real(NON_NEGATIVE, default=None)
    delta: float = real(POSITIVE_PROBABILITY, default=None, indirect=True)
    overridden = (
        *CentredRewards.overridden,
        Ignored("delta", constants="practical"),
        Ignored("delta", inflation=GIVEN),
    )

    @property
    def gains_from_float32(self) -> bool:
        return True

    @property
    def prior_weight(self) -> float | None:
        # Bounded means cannot be far out in this prior, and float32 keeps its digits in the first updates.
        return 1e-4 if self.sigma is None else None

    def resolve(self, problem: Any) -> Self:
        learner = super().resolve(problem)
        if learner.inflation is not None:
            return learner
        confidence = namespace(learner.delta).log(problem.horizon / learner.delta)
        return learner.with_defaults(inflation=(9 * learner.action_set.rank * confidence) ** 0.5)

    def init(self, problem: Any, key: Array) -> LinearThompsonState:
        residuals = self.initial_residuals(self.action_set.regulariser is None)
        return LinearThompsonState(self.action_set.prior(), jnp.zeros(self.action_set.size), residuals)

    def act(self, state: LinearThompsonState, context: Array, key: Array) -> Decision:
        points = self.action_set.points(context)
        spread = state.ridge.spread(normal(key, state.estimate.shape))
        sample = state.estimate + self.inflation * self.noise_scale(state.residuals) * spread
        action = argmax_of_rare_ties(jax.random.fold_in(key, 2**31 - 1), points @ sample)
        return Decision(action, {"sample": sample, "vector": take(points, action)})

    def update(
        self, state: LinearThompsonState, decision: Decision, feedback: Array, key: Array
    ) -> LinearThompsonState:
        vector = decision.info["vector"]
        ridge, added = state.ridge.add(vector)
        residual = self.centred(feedback) - vector @ state.estimate
        residuals = None if state.residuals is None else state.residuals.add(residual, added.leverage)
        return LinearThompsonState(ridge, state.estimate + residual * added.gain, residuals)

    def is_healthy(self, state: LinearThompsonState) -> Array:
        return jnp.isfinite(state.estimate.sum())
