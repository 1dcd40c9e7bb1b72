"""The parts that the log-barrier learners are built from."""

import math
from typing import Any, NamedTuple, Self

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxbandits.core.checks import namespace
from jaxbandits.core.drawn import is_current, note_source
from jaxbandits.core.errors import one_of
from jaxbandits.core.ignored import GIVEN, Ignored
from jaxbandits.core.learner import BanditLearner, WithConstants
from jaxbandits.core.problem import Problem
from jaxbandits.core.units import Signal
from jaxbandits.settings.predictions import Predicting
from jaxbandits_kernels.solvers.numerics import rarely
from jaxbandits_kernels.solvers.simplex import LOG_BARRIER, Point

# These fields only set the default rate.
RATE_TUNING = Ignored("max_rate", "path_length", "rate_scale", eta=GIVEN)


def log_horizon(problem: Problem) -> float:
    """ln T, taken as ln 3 for shorter horizons, which the theorems leave out."""
    return math.log(max(problem.horizon, 3))


def capped(rate: Any, cap: Any) -> Any:
    return namespace(rate, cap).minimum(rate, cap)


class MaybeSigned(BanditLearner, kw_only=True):
    """Takes losses in [−1, 1] if `signed`, and otherwise in [0, 1], which no offset or unit can change."""

    signed: bool | None = None

    @property
    def _is_signed(self) -> bool:
        if self.signed is not None:
            return self.signed
        # The papers state these for losses in [−1, 1].
        is_tuned = any(getattr(self, name, None) is not None for name in ("eta", "path_length"))
        return is_tuned or getattr(self, "constants", None) == "published"

    @property
    def signal(self) -> Signal:
        return Signal.SIGNED_LOSSES if self._is_signed else Signal.LOSSES

    def resolve(self, problem: Problem) -> Self:
        return super().resolve(problem).with_defaults(signed=self._is_signed)


class BarrierOMD(WithConstants, MaybeSigned, kw_only=True):
    """A learner of the thesis. Their printed rates are too slow for most horizons that can be simulated."""

    constants: str = "practical"


class PredictingOMD(Predicting, BarrierOMD, kw_only=True):
    """One that predicts each arm's loss, by the last one seen or by the world's hint."""

    prediction: str = "last"

    def __post_init__(self) -> None:
        one_of(f"{type(self).__name__}'s prediction", self.prediction, ("last", "hint"))
        super().__post_init__()

    def is_healthy(self, state: Any) -> Array:
        """A search that fails gives no valid arm, which the engine reports."""
        return jnp.isfinite(state.descent.surplus)


class Descent(NamedTuple):
    """Optimistic mirror descent's point w′, as the last point played with the loss of its arm added.

    Steps at the same rates add up, so one search finds the next w without finding w′ first.
    """

    # Not normalised: its weights sum to 1 + surplus.
    point: Point
    surplus: Array

    @classmethod
    def start(cls, arms: int) -> "Descent":
        return cls(LOG_BARRIER.uniform(arms), jnp.zeros(()))

    @classmethod
    def after(cls, played: Point, arm: Array, loss: Array, rates: ArrayLike) -> "Descent":
        return cls(*LOG_BARRIER.pushed(played, arm, loss, rates))

    def toward(self, predictions: Array, rates: ArrayLike) -> Point:
        point = LOG_BARRIER.step(self.point, predictions, rates, surplus=self.surplus)
        note_source(point.weights, self.point.dual)
        return point

    def resumed(self, played: Point, predictions: Array, rates: ArrayLike) -> Point:
        """The w that an update steps from: `played`, unless other updates have moved w′ since."""
        return played if is_current(played.weights, self.point.dual) else self.toward(predictions, rates)

    def settled(self, rates: ArrayLike) -> "Descent":
        """The same w′, found now, so that the rates may change."""
        return Descent(LOG_BARRIER.normalised(self.point, rates), jnp.zeros(()))


class Doubling(NamedTuple):
    """A rate η that halves, with a restart, once the epoch's variance reaches level/η²."""

    rate: Array
    variance: Array
    restarts: Array

    @classmethod
    def start(cls, rate: ArrayLike) -> "Doubling":
        return cls(jnp.asarray(rate, float), jnp.zeros(()), jnp.int32(0))

    @staticmethod
    def level(problem: Problem, scale: Any) -> Any:
        return scale**2 * problem.actions * log_horizon(problem) / 3

    def after(self, variance: Array, level: ArrayLike) -> tuple["Doubling", Array]:
        """The schedule after a round, and whether to restart."""
        total = self.variance + variance
        is_due = total * self.rate**2 >= level
        rate = jnp.where(is_due, self.rate / 2, self.rate)
        return Doubling(rate, jnp.where(is_due, 0, total), self.restarts + is_due), is_due


class RisingRates(NamedTuple):
    """A rate per arm, which grows whenever the arm's probability falls below its trigger, 1/ρ."""

    rates: Array
    triggers: Array

    @classmethod
    def start(cls, arms: int, rate: ArrayLike) -> "RisingRates":
        return cls(jnp.full(arms, rate, float), jnp.full(arms, 1 / (2 * arms), float))

    def is_due(self, probabilities: Array) -> Array:
        return probabilities < self.triggers

    def after(self, probabilities: Array, growth: ArrayLike) -> "RisingRates":
        def raised(old: RisingRates) -> RisingRates:
            is_due = old.is_due(probabilities)
            return RisingRates(
                jnp.where(is_due, growth * old.rates, old.rates),
                jnp.where(is_due, probabilities / 2, old.triggers),
            )

        return rarely(self.is_due(probabilities).any(), raised, self)


def rate_growth(problem: Problem) -> float:
    """κ = exp(1/ln T), so that log₂ T increases multiply a rate by less than 5."""
    return math.exp(1 / log_horizon(problem))


def mixed(weights: Array, share: ArrayLike) -> Array:
    """`weights` with this share moved to the uniform distribution."""
    return (1 - share) * weights + share / len(weights)
