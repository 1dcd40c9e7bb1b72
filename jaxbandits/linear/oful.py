"""OFUL."""

from typing import Any, ClassVar, NamedTuple, Self

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxbandits.core.checks import NON_NEGATIVE, namespace
from jaxbandits.core.corruption import RegretBound
from jaxbandits.core.ignored import GIVEN, Ignored
from jaxbandits.core.learner import Decision
from jaxbandits.core.module import real
from jaxbandits.linear.regression import MOST_LEVERAGE, DesignMatrix, RidgeLearner
from jaxbandits.linear.stochastic import CentredRewards, LargestResidual, Residuals, argmax_of_rare_ties
from jaxbandits_kernels.solvers.numerics import take


class OFULState(NamedTuple):
    design: DesignMatrix
    # θ̂ for per-round sets. For a fixed set, each action's estimated reward less `level`.
    estimate: Array
    # The first reward, so that means near a bound keep their digits.
    level: Array
    # ln det Λ − ln det(λI).
    log_growth: Array
    # Counted only if there is corruption to withstand.
    rounds: Array | None
    residuals: Residuals | LargestResidual | None


class OFUL(CentredRewards, RidgeLearner, kw_only=True):
    """Optimism in the face of uncertainty, for fixed or per-round sets of actions.

    With Λ = λI + Σ xxᵀ and the ridge estimate θ̂, it plays the action of largest ⟨x, θ̂⟩ + radius·‖x‖, in the
    norm of Λ⁻¹, and breaks ties at random. Rewards are scaled to [−1, 1], where the noise's scale R is at
    most 1.

    Args:
        radius: A constant radius, as in LinUCB. By default it grows with the data:
            scale·R √(w (ln det Λ − ln det(λI)) + 2 ln(1/δ)) + √λ·norm.
        scale: It and w are 1 as published. In practice it is 0.7, and w is 2/d for actions of rank d.
        regulariser: λ. If `norm` is given, or the constants are published, it is by default ℓ², for the
            longest action's length ℓ. Otherwise the prior is too weak for the actions' units or the size of
            the means to matter: λ is ℓ²/10 on the whitened actions if they are fixed and the rewards
            bounded, and else nearly 0. The radius then has no last term, and a round adds at most ln 2 to
            ln det Λ.
        norm: A bound on the length of θ. Beside a λ, the default is √d / ℓ.
        delta: With the published constants, the probability that the confidence set ever misses θ.
        caution: Without `sigma`, R² in round t is the residual sum of squares plus caution·2^k, over its
            degrees of freedom, where 2^k is the largest power of 2 that divides t. The practical default is
            0.5. Published, R is 1.
        sigma: The noise's sub-Gaussian scale R. Rewards then stay in the environment's units, and may be
            unbounded.
        corruption: θ, the √(t Σ c²) of the rounds' corruptions c to withstand, as shares of the bounds' width
            (with `sigma`, in the environment's units). Within it, regret is of order d √t + dθ. Corruption
            moves the estimate by at most θ/√t in the norm of Λ, which is added to the radius. The published
            term is √d times that.

    Example:
        >>> learner = jb.linear.OFUL(delta=0.01)

    Guarantee:
        Regret Õ(d √T) in a stochastic world with probability 1 − δ, with the published constants, if θ is no
        longer than `norm`.

    Departures:
        By default, a practical `scale` and w, a weak prior, an estimate of R and a smaller corruption term.
        The paper leaves λ and the bound on θ to the user. With `corruption` the radius is still its own,
        where Wei, Dann and Zimmert have √(d ln(dT/δ)) times a constant that they leave open.

    Reference:
        Abbasi-Yadkori, Pál and Szepesvári (2011), Improved algorithms for linear stochastic bandits.
        `corruption` is after Wei, Dann and Zimmert (2022), A model selection approach for corruption robust
        reinforcement learning.
    """

    presets: ClassVar = {"published": {"scale": 1.0}, "practical": {"scale": 0.7, "caution": 0.5}}
    radius: float | None = real(NON_NEGATIVE, default=None)
    scale: float = real(NON_NEGATIVE, default=None)
    norm: float = real(NON_NEGATIVE, default=None)
    corruption: float | None = real(NON_NEGATIVE, default=None)
    overridden = (
        *CentredRewards.overridden,
        Ignored("norm", "scale", "caution", radius=GIVEN),
        Ignored("delta", radius=GIVEN, unless_wrapped=True),
    )

    @property
    def gains_from_float32(self) -> bool:
        return True

    @property
    def has_published_prior(self) -> bool:
        return super().has_published_prior or self.norm is not None

    @property
    def prior_weight(self) -> float | None:
        # Bounded means cannot be far out in this prior, and it spares the widths being computed afresh.
        return 1 / MOST_LEVERAGE if self.sigma is None else None

    @property
    def estimates_noise(self) -> bool:
        return super().estimates_noise and self.radius is None

    def resolve(self, problem: Any) -> Self:
        learner = super().resolve(problem)
        needs_norm = self.radius is None and learner.regulariser is not None
        return learner.with_defaults(norm=learner.usual_norm(problem)) if needs_norm else learner

    def init(self, problem: Any, key: Array) -> OFULState:
        action_set = self.action_set
        zero = jnp.zeros(())
        estimate = jnp.zeros(action_set.size if action_set.vectors is None else problem.actions)
        rounds = None if self.corruption is None else jnp.int32(0)
        residuals = self.initial_residuals(action_set.regulariser is None)
        return OFULState(DesignMatrix.start(action_set), estimate, zero, zero, rounds, residuals)

    def _radius(self, log_growth: Array, noise: ArrayLike) -> ArrayLike:
        if self.radius is not None:
            return self.radius
        xp = namespace(self, log_growth)
        weight = 1 if self.constants == "published" else 2 / self.action_set.rank
        radius = self.scale * noise * xp.sqrt(weight * log_growth - 2 * xp.log(self.delta))
        return radius if self.norm is None else radius + xp.sqrt(self.regulariser) * self.norm

    def _indices_over_level(self, state: OFULState, context: Array) -> Array:
        radius = self._radius(state.log_growth, self.noise_scale(state.residuals))
        if state.rounds is not None:
            rounds = jnp.maximum(state.rounds, 1).astype(float)
            factor = self.action_set.rank**0.5 if self.constants == "published" else 1
            radius += factor * self.centred_size(self.corruption) / jnp.sqrt(rounds)
        means = context @ state.estimate if self.action_set.vectors is None else state.estimate
        return means + radius * jnp.sqrt(state.design.squared_widths(context))

    def act(self, state: OFULState, context: Array, key: Array) -> Decision:
        indices = self._indices_over_level(state, context)
        action = argmax_of_rare_ties(key, indices)
        vector = take(self.action_set.points(context), action)
        return Decision(action, {"indices": state.level + indices, "vector": vector})

    def update(self, state: OFULState, decision: Decision, feedback: Array, key: Array) -> OFULState:
        vector = decision.info["vector"]
        reward = self.centred(feedback) - state.level
        design, added, gains = state.design.add(self.action_set, vector)
        if gains is None:
            residual = reward - vector @ state.estimate
            shift = jnp.zeros(())
            estimate = state.estimate + residual * added.gain
        else:
            residual = reward - take(state.estimate, decision.action)
            shift = jnp.where(state.log_growth == 0, reward, 0)
            estimate = state.estimate + (residual * gains - shift)
        # How weak a weak prior is must not show in the radius.
        leverage = jnp.minimum(added.leverage, 1) if self.regulariser is None else added.leverage
        return OFULState(
            design,
            estimate,
            state.level + shift,
            state.log_growth + jnp.log1p(leverage),
            None if state.rounds is None else state.rounds + 1,
            None if state.residuals is None else state.residuals.add(residual, added.leverage),
        )

    def is_healthy(self, state: OFULState) -> Array:
        # A failed update spoils every entry.
        return jnp.isfinite(state.estimate[0])

    def optimistic_value(self, state: OFULState, context: Array) -> Array:
        """With `sigma` it is in the environment's units, and not capped."""
        best = state.level + self._indices_over_level(state, context).max()
        return jnp.clip((1 + best) / 2, 0, 1) if self.sigma is None else best

    def regret_rate(self, problem: Any, rounds: ArrayLike) -> Array:
        """The thesis's ρ, with the largest radius that this learner can reach by the horizon."""
        return self.regret_rate_for(self._largest_radius(problem) / self.centred_size(1), problem, rounds)

    def _largest_radius(self, problem: Any) -> Any:
        rank = self.action_set.rank
        leverage = 1 if self.regulariser is None else problem.longest**2 / self.regulariser
        growth = problem.horizon * leverage / rank
        return self._radius(rank * namespace(growth).log1p(growth), self.largest_noise)

    def regret_bound(self, problem: Any) -> RegretBound:
        return RegretBound(
            "r",
            self.action_set.rank * self._largest_radius(problem) ** 2,
            self.action_set.rank,
            self.action_set.rank,
        )
