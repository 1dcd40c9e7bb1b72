"""Ridge regression on the actions played, with a prior that does not depend on their units."""

from typing import Any, NamedTuple, Self

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxbandits.core.checks import POSITIVE, POSITIVE_PROBABILITY, is_traced
from jaxbandits.core.learner import WithConstants
from jaxbandits.core.module import Module, derived, real
from jaxbandits.linear.span import span_coordinates
from jaxbandits.linear.stochastic import flat_precision
from jaxbandits.settings.linear import LinearLearner, LinearProblem, Link, TakesCentredLosses
from jaxbandits_kernels.solvers.numerics import at_least, rarely
from jaxbandits_kernels.solvers.ridge import Addition, Ridge

# Subtracting from a squared width loses few digits while no leverage is above this.
MOST_LEVERAGE = 10


class RidgeActionSet(Module):
    """What is known of the actions, in the regression's coordinates. `vectors` is None if they change."""

    vectors: Any
    rank: int
    size: int
    longest: float
    # λ. None stands for a flat prior.
    regulariser: Any
    link: Link
    # Whether no leverage can be above MOST_LEVERAGE.
    has_small_leverage: bool

    def points(self, context: Array) -> Array:
        return context if self.vectors is None else self.vectors

    @property
    def precision(self) -> Any:
        """λ, with a tiny one in place of a flat prior."""
        return flat_precision() * self.longest**2 if self.regulariser is None else self.regulariser

    def prior(self) -> Ridge:
        return Ridge.start(self.size, self.precision)


class DesignMatrix(NamedTuple):
    """The design matrix Λ. For a fixed set it keeps the squared widths, at K d steps a round, not K d²."""

    ridge: Ridge
    variances: Array | None

    @classmethod
    def start(cls, action_set: RidgeActionSet) -> "DesignMatrix":
        ridge = action_set.prior()
        return cls(ridge, None if action_set.vectors is None else ridge.squared_widths(action_set.vectors))

    def squared_widths(self, vectors: Array) -> Array:
        return self.ridge.squared_widths(vectors) if self.variances is None else self.variances

    def add(self, action_set: RidgeActionSet, vector: Array) -> tuple["DesignMatrix", Addition, Array | None]:
        """Also gives each action's product with the addition's gain, if the set is fixed."""
        ridge, added = self.ridge.add(vector)
        if self.variances is None:
            return DesignMatrix(ridge, None), added, None
        gains = action_set.vectors @ added.gain
        # In float32 the root may stop shrinking along a much played action, which would take this below 0.
        variances = at_least(self.variances - (1 + added.leverage) * gains**2, 0)
        if not action_set.has_small_leverage:
            is_inexact = added.leverage > MOST_LEVERAGE
            variances = rarely(is_inexact, lambda _: ridge.squared_widths(action_set.vectors), variances)
        return DesignMatrix(ridge, variances), added, gains


class RidgeLearner(TakesCentredLosses, LinearLearner, WithConstants, kw_only=True):
    """A learner built on the design matrix Λ = λI + Σ xxᵀ.

    Given a `regulariser`, the coordinates are the environment's. Otherwise a fixed set is whitened, and
    per-round sets, whose shape is not known beforehand, get a flat prior.
    """

    constants: str = "practical"
    regulariser: float = real(POSITIVE, default=None)
    delta: float = real(POSITIVE_PROBABILITY, default=0.05)
    action_set: RidgeActionSet = derived()

    @property
    def has_published_prior(self) -> bool:
        return self.constants == "published"

    @property
    def prior_weight(self) -> float | None:
        """On a whitened set, λ over the longest action's squared length. None is a flat prior."""
        return None

    def resolve(self, problem: Any) -> Self:
        learner = super().resolve(problem)
        if learner.has_published_prior:
            learner = learner.with_defaults(regulariser=problem.longest**2)
        return learner.rebuilt(action_set=learner._action_set_of(problem))

    def _action_set_of(self, problem: LinearProblem) -> RidgeActionSet:
        vectors = problem.vectors
        size = rank = problem.dimension
        longest = problem.longest
        regulariser: Any = self.regulariser
        if vectors is not None:
            whitened = span_coordinates(vectors)
            rank = whitened.shape[1]
            if regulariser is None:
                vectors = whitened / (whitened**2).sum(1).max() ** 0.5
                size = rank
                longest = 1.0
                regulariser = self.prior_weight
        is_known = regulariser is not None and not is_traced(regulariser)
        has_small_leverage = is_known and bool(MOST_LEVERAGE * regulariser >= longest**2)
        return RidgeActionSet(vectors, rank, size, longest, regulariser, problem.link, has_small_leverage)

    def usual_norm(self, problem: LinearProblem) -> float:
        """The length of θ at which d orthogonal actions, as long as the longest, are all at the bounds."""
        return self.action_set.rank**0.5 / problem.longest

    def regret_rate_for(self, bonus: ArrayLike, problem: LinearProblem, rounds: ArrayLike) -> Array:
        """ρ(t) = β √(d ln(T/δ) / t) for an index whose bonus, on rewards in [0, 1], is 2β‖x‖."""
        spread = bonus / 2 * jnp.sqrt(self.action_set.rank * jnp.log(float(problem.horizon) / self.delta))
        return jnp.minimum(jnp.maximum(spread, 1) / jnp.sqrt(jnp.asarray(rounds, float)), 1)
