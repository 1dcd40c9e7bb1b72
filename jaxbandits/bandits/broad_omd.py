"""Broad-OMD: barrier-regularised optimistic mirror descent."""

from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple, Self

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxbandits.bandits.log_barrier import BarrierOMD
from jaxbandits.bandits.rates import RATE_TUNING, Doubling, capped, log_horizon
from jaxbandits.core.checks import POSITIVE
from jaxbandits.core.errors import one_of
from jaxbandits.core.ignored import GIVEN, Ignored
from jaxbandits.core.learner import Decision
from jaxbandits.core.module import real
from jaxbandits.core.problem import Problem
from jaxbandits.settings.predictions import Predicting
from jaxbandits_kernels.solvers.numerics import is_identical, put, rarely, take
from jaxbandits_kernels.solvers.samplers import categorical
from jaxbandits_kernels.solvers.simplex import LOG_BARRIER, Point


class PredictingOMD(Predicting, BarrierOMD, kw_only=True):
    """A log-barrier learner that predicts each arm's loss, by the last one seen or by the world's hint."""

    prediction: str = "last"

    def __post_init__(self) -> None:
        one_of(f"{type(self).__name__}'s prediction", self.prediction, ("last", "hint"))
        super().__post_init__()

    def is_healthy(self, state: Any) -> Array:
        """A search that fails gives no valid arm, which the engine reports."""
        return jnp.isfinite(state.descent.surplus)


class Descent(NamedTuple):
    """Optimistic mirror descent's auxiliary point w′: the last point played, with its arm's loss added.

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
        """The w′ that follows from `played` when this arm has this estimated loss."""
        return cls(*LOG_BARRIER.with_loss_at(played, arm, loss, rates))

    def step(self, predictions: Array, rates: ArrayLike) -> Point:
        """w, the step from w′ on the predictions."""
        return LOG_BARRIER.step(self.point, predictions, rates, surplus=self.surplus)

    def present_point(self, played: Point, info: Mapping[str, Array], rates: ArrayLike) -> Point:
        """The w that an update steps from: `played`, unless other updates have moved w′ since `act`."""
        has_moved = ~is_identical(info["auxiliary_dual"], self.point.dual)
        return rarely(has_moved, lambda _: self.step(info["predictions"], rates), played)

    def normalised(self, rates: ArrayLike) -> "Descent":
        """The same w′ with no surplus. It must be found before the rates change."""
        return Descent(LOG_BARRIER.normalised(self.point, rates), jnp.zeros(()))


class BroadOMDState(NamedTuple):
    descent: Descent
    last_losses: Array
    doubling: Doubling | None


class BroadOMD(PredictingOMD):
    """Adapts to the path length V₁ = Σₜ ‖ℓₜ − ℓₜ₋₁‖₁, on losses in [−1, 1].

    The prediction mᵢ is arm i's last observed loss, 0 at first. Each round it takes a log-barrier step from
    w′ on m to get w, draws an arm from w, estimates ℓ̂ᵢ = (ℓ − mᵢ) 1[i played]/wᵢ + mᵢ, and steps w′ on ℓ̂.
    With `doubling` it needs no path length: once an epoch's Σ (ℓ − m)² over the arms played reaches
    restart_level/η², it halves η and resets w′, but keeps m.

    Args:
        eta: The learning rate, or the first with `doubling`. The default is then `max_rate`, and
            otherwise min(max_rate, rate_scale √(K ln T / (6 path_length))).
        max_rate: The cap on the default rate. Published, 1/162: ten arms then need about 100,000
            rounds to learn, and more than that for the rate to halve.
        rate_scale: Published, 1.
        path_length: The bound on V₁ that the default rate is tuned to. By default 2T, since
            Σ (ℓ − m)² ≤ min(2V₁, 4T).
        doubling: Whether to use the doubling trick.
        restart_level: By default restart_scale² K ln T / 3.
        restart_scale: Published, 1.
        prediction: "last", or "hint" for m to be the predictions of `envs.Hinted`.
        constants: "practical" or "published".
        signed: Whether a zero between the world's bounds stays zero. Otherwise the bounds become 0 and 1, so
            that an offset has no effect. By default, whether you give `eta`, `path_length` or the published
            constants.

    Example:
        >>> tuned, parameter_free = jb.bandits.BroadOMD(path_length=50), jb.bandits.BroadOMD(doubling=True)

    Guarantee:
        Expected regret K ln T/η + 6η V₁ + 2 for path length V₁, if η ≤ 1/162, as with the published
        constants.

    Departures:
        The default constants are practical ones.

    Reference:
        Chen-Yu Wei (2022), Robust and Adaptive Online Decision Making, Algorithm 12 and Corollary 11.
    """

    eta: float = real(POSITIVE, default=None)
    max_rate: float = real(POSITIVE, default=None, indirect=True)
    path_length: float = real(POSITIVE, default=None, indirect=True)
    rate_scale: float = real(POSITIVE, default=None, indirect=True)
    doubling: bool = False
    restart_level: float = real(POSITIVE, default=None)
    restart_scale: float = real(POSITIVE, default=None, indirect=True)
    overridden = (
        Ignored("path_length", "rate_scale", doubling=True),
        Ignored("restart_level", "restart_scale", doubling=False),
        Ignored("restart_scale", restart_level=GIVEN),
        RATE_TUNING,
    )
    presets: ClassVar[Mapping[str, Mapping[str, float]]] = {
        "published": {"max_rate": 1 / 162, "rate_scale": 1.0, "restart_scale": 1.0},
        "practical": {"max_rate": 1 / 3, "rate_scale": 24.0, "restart_scale": 2.0},
    }

    def resolve(self, problem: Problem) -> Self:
        learner = super().resolve(problem)
        if learner.doubling:
            return learner.with_defaults(
                eta=learner.max_rate, restart_level=Doubling.level(problem, learner.restart_scale)
            )
        if learner.eta is not None:
            return learner
        learner = learner.with_defaults(path_length=2 * problem.horizon)
        balanced = (problem.actions * log_horizon(problem) / (6 * learner.path_length)) ** 0.5
        return learner.with_defaults(eta=capped(learner.rate_scale * balanced, learner.max_rate))

    def init(self, problem: Problem, key: Array) -> BroadOMDState:
        doubling = Doubling.start(self.eta) if self.doubling else None
        return BroadOMDState(Descent.start(problem.actions), jnp.zeros(problem.actions), doubling)

    def _rate(self, state: BroadOMDState) -> Any:
        return state.doubling.rate if state.doubling else self.eta

    def act(self, state: BroadOMDState, context: Array, key: Array) -> Decision:
        predictions = context if self.prediction == "hint" else state.last_losses
        rate = self._rate(state)
        weights, dual = state.descent.step(predictions, rate)
        info = {
            "probabilities": weights,
            "dual": dual,
            "auxiliary_dual": state.descent.point.dual,
            "predictions": predictions,
            "rate": rate,
        }
        if state.doubling:
            info["restarts"] = state.doubling.restarts
        return Decision(categorical(key, weights), info)

    def update(self, state: BroadOMDState, decision: Decision, feedback: Array, key: Array) -> BroadOMDState:
        arm, info = decision
        rate = self._rate(state)
        point = state.descent.present_point(Point(info["probabilities"], info["dual"]), info, rate)
        error = feedback - take(info["predictions"], arm)
        descent = Descent.after(point, arm, error / take(info["probabilities"], arm), rate)
        doubling = state.doubling
        if doubling:
            doubling, is_due = doubling.after(error**2, self.restart_level)
            descent = rarely(is_due, lambda _: Descent.start(len(point.weights)), descent)
        return BroadOMDState(descent, put(state.last_losses, arm, feedback), doubling)
