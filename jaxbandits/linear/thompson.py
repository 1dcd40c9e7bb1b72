"""Linear Thompson sampling."""

from typing import Any, ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array

from jaxbandits.core.checks import NON_NEGATIVE, namespace
from jaxbandits.core.ignored import GIVEN, Ignored
from jaxbandits.core.learner import Decision, WithConstants
from jaxbandits.core.module import real
from jaxbandits.linear.regression import Regression
from jaxbandits.linear.stochastic import CHANCE, CentredRewards, best_of
from jaxbandits_kernels.solvers.numerics import take
from jaxbandits_kernels.solvers.ridge import Ridge
from jaxbandits_kernels.solvers.samplers import normal


class LinearThompsonState(NamedTuple):
    ridge: Ridge
    estimate: Array


class LinearThompson(CentredRewards, Regression, WithConstants, kw_only=True):
    """Plays the best action for a θ drawn from N(θ̂, (inflation·R)² Λ⁻¹), for fixed or per-round sets.

    Here Λ = λI + Σ xxᵀ, and θ̂ is the ridge estimate. Rewards are scaled to [−1, 1], where the noise has
    scale R = 1. Ties are broken at random.

    Args:
        inflation: With `constants="published"` it is √(9 d ln(T/δ)), which explores for most of any horizon
            that can be simulated. 1 draws from the posterior for normal noise. The practical default is 0.75.
        delta: δ, for the published inflation; by default 0.05.
        regulariser: λ, which must be positive. The default is that of `OFUL`.
        sigma: The noise's sub-Gaussian scale R. Rewards then stay in the environment's units, and may be
            unbounded.

    Example:
        >>> learner = jb.linear.LinearThompson(inflation=0.5)

    Guarantee:
        Regret Õ(d^1.5 √T) in a stochastic world with probability 1 − δ, with the published constants.

    Departures:
        A practical `inflation` by default. λ follows the size of the actions, where the paper's is 1.

    Reference:
        Agrawal and Goyal (2013), Thompson sampling for contextual bandits with linear payoffs.
    """

    presets: ClassVar = {"published": {"delta": 0.05}, "practical": {"inflation": 0.75}}
    constants: str = "practical"
    inflation: float = real(NON_NEGATIVE, default=None)
    delta: float = real(CHANCE, default=None, indirect=True)
    overridden = (Ignored("delta", constants="practical"), Ignored("delta", inflation=GIVEN))

    @property
    def gains_from_float32(self) -> bool:
        return True

    def resolve(self, problem: Any) -> Self:
        learner = super().resolve(problem)
        if learner.inflation is not None:
            return learner
        confidence = namespace(learner.delta).log(problem.horizon / learner.delta)
        return learner.with_defaults(inflation=(9 * learner.offer.rank * confidence) ** 0.5)

    def init(self, problem: Any, key: Array) -> LinearThompsonState:
        return LinearThompsonState(
            Ridge.start(problem.dimension, self.regulariser), jnp.zeros(problem.dimension)
        )

    def act(self, state: LinearThompsonState, context: Array, key: Array) -> Decision:
        spread = state.ridge.spread(normal(key, state.estimate.shape))
        sample = state.estimate + self.inflation * self.noise_scale * spread
        action = best_of(jax.random.fold_in(key, 2**31 - 1), context @ sample)
        return Decision(action, {"sample": sample, "vector": take(context, action)})

    def update(
        self, state: LinearThompsonState, decision: Decision, feedback: Array, key: Array
    ) -> LinearThompsonState:
        vector = decision.info["vector"]
        ridge, added = state.ridge.add(vector)
        residual = self.centred(feedback) - vector @ state.estimate
        return LinearThompsonState(ridge, state.estimate + residual * added.gain)

    def is_healthy(self, state: LinearThompsonState) -> Array:
        return jnp.isfinite(state.estimate.sum())
