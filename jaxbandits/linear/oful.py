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
from jaxbandits.linear.regression import Design, Regression
from jaxbandits.linear.stochastic import CentredRewards, best_of
from jaxbandits_kernels.solvers.numerics import take


class OFULState(NamedTuple):
    design: Design
    estimate: Array
    # ln det Λ − ln det(λI).
    log_growth: Array
    # Each action's estimated reward, if the set is steady.
    means: Array | None
    # Counted only if there is corruption to withstand.
    rounds: Array | None


class OFUL(CentredRewards, Regression, kw_only=True):
    """Optimism in the face of uncertainty, for fixed or per-round sets of actions.

    With Λ = λI + Σ xxᵀ and the ridge estimate θ̂, it plays the action of largest ⟨x, θ̂⟩ + radius·‖x‖, in the
    norm of Λ⁻¹, and breaks ties at random. Rewards are scaled to [−1, 1], where the noise has scale R = 1.

    Args:
        radius: A constant radius, as in LinUCB. By default it is the paper's, which grows with the data:
            R √(ln det Λ − ln det(λI) + 2 ln(1/δ)) + √λ·norm.
        norm: A bound on the length of θ. The default is √d / ℓ, for actions of rank d. Here ℓ is the longest
            action's length or, if less, four times a fixed set's extent in its thinnest direction.
        regulariser: λ, which must be positive. The default is ℓ².
        delta: The chance that the confidence set ever misses θ.
        sigma: The noise's sub-Gaussian scale R. Rewards then stay in the environment's units, and may be
            unbounded.
        corruption: θ, the √(t Σ c²) of the rounds' corruptions c to withstand, as shares of the bounds' width
            (with `sigma`, in the environment's units). Within it, regret is of order d √t + dθ: corruption
            moves the estimate by at most θ/√t in the norm of Λ, which is added to the radius.

    Example:
        >>> learner = jb.linear.OFUL(delta=0.01)

    Guarantee:
        Regret Õ(d √T) in a stochastic world with probability 1 − δ, if θ is no longer than `norm`.

    Departures:
        None. The paper leaves λ and the bound on θ to the user, and their defaults are ours.

    Reference:
        Abbasi-Yadkori, Pál and Szepesvári (2011), Improved algorithms for linear stochastic bandits.
        `corruption` is after Wei, Dann and Zimmert (2022), A model selection approach for corruption robust
        reinforcement learning.
    """

    radius: float | None = real(NON_NEGATIVE, default=None)
    norm: float = real(NON_NEGATIVE, default=None)
    corruption: float | None = real(NON_NEGATIVE, default=None)
    overridden = (Ignored("norm", radius=GIVEN), Ignored("delta", radius=GIVEN, unless_wrapped=True))
    cobe_scale: ClassVar[float] = 0.01
    master_constants: ClassVar = {"frequency": 0.6, "shortest": 3.3, "factor1": 0.24, "factor2": 2}

    @property
    def gains_from_float32(self) -> bool:
        return True

    def resolve(self, problem: Any) -> Self:
        learner = super().resolve(problem)
        return learner.with_defaults(norm=learner.usual_norm()) if self.radius is None else learner

    def init(self, problem: Any, key: Array) -> OFULState:
        offer, size = self.offer, problem.dimension
        means = jnp.zeros(problem.actions) if offer.is_steady else None
        rounds = None if self.corruption is None else jnp.int32(0)
        return OFULState(
            Design.start(offer, size, self.regulariser), jnp.zeros(size), jnp.zeros(()), means, rounds
        )

    def _radius(self, log_growth: Array) -> ArrayLike:
        if self.radius is not None:
            return self.radius
        xp = namespace(self, log_growth)
        noise = self.noise_scale * xp.sqrt(log_growth - 2 * xp.log(self.delta))
        return noise + xp.sqrt(self.regulariser) * self.norm

    def indices(self, state: OFULState, context: Array) -> Array:
        radius = self._radius(state.log_growth)
        if state.rounds is not None:
            rounds = jnp.maximum(state.rounds, 1).astype(float)
            radius += self.centred_size(self.corruption) / jnp.sqrt(rounds)
        means = context @ state.estimate if state.means is None else state.means
        return means + radius * jnp.sqrt(state.design.squared_widths(context))

    def act(self, state: OFULState, context: Array, key: Array) -> Decision:
        indices = self.indices(state, context)
        action = best_of(key, indices)
        return Decision(action, {"indices": indices, "vector": take(context, action)})

    def update(self, state: OFULState, decision: Decision, feedback: Array, key: Array) -> OFULState:
        vector = decision.info["vector"]
        design, added, gains = state.design.add(self.offer, vector)
        residual = self.centred(feedback) - vector @ state.estimate
        return OFULState(
            design,
            state.estimate + residual * added.gain,
            state.log_growth + jnp.log1p(added.leverage),
            None if gains is None else state.means + residual * gains,
            None if state.rounds is None else state.rounds + 1,
        )

    def is_healthy(self, state: OFULState) -> Array:
        return jnp.isfinite(state.estimate.sum())

    def optimistic_value(self, state: OFULState, context: Array) -> Array:
        """With `sigma` it is in the environment's units, and not capped."""
        best = self.indices(state, context).max()
        return jnp.clip((1 + best) / 2, 0, 1) if self.sigma is None else best

    def regret_rate(self, problem: Any, rounds: ArrayLike) -> Array:
        """The thesis's ρ, with the largest radius that this learner can reach by the horizon."""
        return self.rate_of(self._largest_radius(problem) / self.centred_size(1), problem, rounds)

    def _largest_radius(self, problem: Any) -> Any:
        rank = self.offer.rank
        growth = problem.horizon * problem.longest**2 / (rank * self.regulariser)
        return self._radius(rank * namespace(growth).log1p(growth))

    def regret_bound(self, problem: Any) -> RegretBound:
        return RegretBound(
            "r", self.offer.rank * self._largest_radius(problem) ** 2, self.offer.rank, self.offer.rank
        )
