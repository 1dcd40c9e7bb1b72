"""MsMwC: multi-scale multiplicative weights with correction."""

import math
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbandits.core.checks import NON_NEGATIVE, POSITIVE, UNIT, Interval
from jaxbandits.core.errors import one_of
from jaxbandits.core.ignored import GIVEN, Ignored
from jaxbandits.core.learner import Decision, ExpertLearner, WithConstants
from jaxbandits.core.module import real, static
from jaxbandits.core.problem import Problem
from jaxbandits.core.units import Signal
from jaxbandits.experts.hedge import check_prior
from jaxbandits.settings.predictions import Predicting, prediction_error
from jaxbandits_kernels.solvers.numerics import at_least, rarely
from jaxbandits_kernels.solvers.simplex import ENTROPY, Point

Presets = Mapping[str, Mapping[str, Any]]
# A cap that binds only while the errors are all but zero, so that the rates follow their size.
LOOSE_CAP = 1e6


class Level(NamedTuple):
    """The running mean of the prediction errors of the learner's own play."""

    rounds: Array
    mean: Array

    def after(self, error: Array | float) -> "Level":
        # The mean starts again in round 2, since the prediction of round 1 may miss by a whole offset.
        count = jnp.maximum(self.rounds, 1).astype(float)
        return Level(self.rounds + 1, self.mean + (error - self.mean) / count)


class MsMwCState(NamedTuple):
    point: Point
    # None if the rates are fixed.
    squared_errors: Array | None
    memory: Any
    # None unless shift="level".
    level: Level | None


class Shifting(Predicting, WithConstants, kw_only=True):
    """A learner that may add one number to every entry of m after the round, which changes no weight.

    With `shift="first"` it makes m exact for the first expert, and with "mix" for the learner's own play.
    By default its `constants` choose.
    """

    shift: str | None = None
    constants: str = "practical"
    shifts: ClassVar[tuple[str, ...]] = ("none", "first", "mix")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.shift is not None:
            one_of(f"{type(self).__name__}'s shift", self.shift, self.shifts)

    def shift_of(self, errors: Array, play: Array) -> Array | float:
        """The number to add to every entry of m, after a round with these errors ℓ − m."""
        if self.shift == "none":
            return 0.0
        return errors[0] if self.shift == "first" else play @ errors

    @property
    def largest_error(self) -> int:
        """A bound on |ℓ − m| after the shift, for losses and predictions in [−1, 1]."""
        return self.error_bound if self.shift == "none" else 2 * self.error_bound


def optimistic_weights(point: Point, prediction: Array | None, rates: Any, floor: Any) -> Array:
    """Line 5 of Algorithm 10. With m = 0, only a prior that lies below the floor has to move."""
    if prediction is not None:
        return ENTROPY.step(point, prediction, rates, floor).weights
    return rarely(
        point.weights.min() < floor,
        lambda _: ENTROPY.project(point.dual, rates, floor).weights,
        point.weights,
    )


def adaptive_rates(squares: Array, log_factor: Any, max_rate: Any) -> Array:
    """min(√(log_factor/squares), max_rate), for each expert's sum of squared errors."""
    # Capping the sum rather than the rate keeps the derivative finite while the sum is zero.
    return jnp.sqrt(log_factor / at_least(squares, log_factor / max_rate**2))


class MsMwC(Shifting, ExpertLearner):
    """Adapts to every expert's own prediction errors at once, on losses in [−1, 1].

    It takes mirror steps under the entropy Σ wᵢ ln wᵢ / ηᵢ, keeping every wᵢ ≥ 1/(dT). It plays the step from
    w′ on the prediction m, and then steps w′ on ℓᵢ + 32 ηᵢ (ℓᵢ − mᵢ)². Expert i's rate is ηᵢ = min(√(ln(dT) /
    sum of its earlier (ℓᵢ − mᵢ)²), 1/64).

    Args:
        max_rate: The cap on the rates; published, 1/64, or 1/128 with both a prediction and a shift. That
            binds for tens of thousands of rounds. The practical one, a million, leaves the rates free to
            follow the size of the errors.
        correction: The factor of the correction term; published, 32; practical, 0.15.
        floor: The least weight; by default 1/(dT), for d experts and horizon T.
        log_factor: The numerator in the rates; by default ln(dT).
        eta: Fixed rates, one for all experts or one each, in place of the adaptive ones.
        prior: The first w′, up to a factor; by default uniform.
        prediction: "none", "hint", "last" (a path-length bound) or "mean" (a variance bound).
        shift: "first" gives constant regret to the first expert, as (A,B)-Prod does. "mix" gives the
            bound of Adapt-ML-Prod, or with a prediction that of its optimistic form. "level" (practical)
            measures errors from the running mean of the learner's own, so that an offset has no effect.
            Published, "none".
        counts_round: Whether the rates of an update count that round's errors too (practical). That bounds
            each step where the cap does not.
        constants: "practical" or "published".

    Example:
        >>> learner = jb.experts.MsMwC(prediction="last")

    Guarantee:
        Regret O(ln(dT) + √(ln(dT) Σₜ (ℓₜ,ᵢ − mₜ,ᵢ)²)) against each of the d experts i, with the published
        constants.

    Departures:
        The default constants are practical ones: a loose cap, a small correction, `shift="level"` and
        `counts_round`.

    Reference:
        Chen-Yu Wei (2022), Robust and Adaptive Online Decision Making, Algorithm 10 and Theorem 1.
    """

    max_rate: float = real(POSITIVE, default=None)
    correction: float = real(NON_NEGATIVE, default=None)
    floor: float = real(UNIT, default=None)
    log_factor: float = real(POSITIVE, default=None)
    eta: Any = real(POSITIVE, default=None, vector=True)
    prior: Any = real(NON_NEGATIVE, default=None, vector=True)
    counts_round: bool | None = static(default=None, kw_only=True)
    overridden = (Ignored("max_rate", "log_factor", "counts_round", eta=GIVEN),)
    smooth = ("feedback", "max_rate", "correction", "floor", "log_factor", "eta", "prior")
    shifts: ClassVar[tuple[str, ...]] = (*Shifting.shifts, "level")
    presets: ClassVar[Presets] = {
        "published": {"correction": 32, "shift": "none", "counts_round": False},
        "practical": {"correction": 0.15, "shift": "level", "counts_round": True, "max_rate": LOOSE_CAP},
    }

    @property
    def signal(self) -> Signal:
        return Signal.SIGNED_LOSSES

    def resolve(self, problem: Problem) -> Self:
        size = problem.actions * problem.horizon
        learner = super().resolve(problem).with_defaults(floor=1 / size)
        if self.eta is None:
            cap = 1 / (32 * max(2, learner.largest_error))
            learner = learner.with_defaults(max_rate=cap, log_factor=math.log(max(size, 2)))
        check_prior("MsMwC's prior", self.prior, problem)
        if np.ndim(self.eta):
            check_prior("MsMwC's eta", self.eta, problem)
        Interval(0, 1 / problem.actions).check(
            "MsMwC's floor", learner.floor, "The floors must sum to at most 1."
        )
        return learner

    def init(self, problem: Problem, key: Array) -> MsMwCState:
        size = problem.actions
        point = ENTROPY.uniform(size) if self.prior is None else ENTROPY.point(self.prior)
        squared_errors = jnp.zeros(size) if self.eta is None else None
        level = Level(jnp.int32(0), jnp.zeros(())) if self.shift == "level" else None
        return MsMwCState(point, squared_errors, self.empty_memory(size), level)

    def _rates(self, squares: Array | None) -> Any:
        if squares is None:
            return self.eta
        if self.constants == "practical":
            return adaptive_rates(squares, self.log_factor, self.max_rate)
        # The published cap binds for so long that it pays to skip the roots meanwhile.
        return rarely(
            (squares > self.log_factor / self.max_rate**2).any(),
            lambda _: adaptive_rates(squares, self.log_factor, self.max_rate),
            jnp.full_like(squares, self.max_rate),
        )

    def act(self, state: MsMwCState, context: Array | None, key: Array) -> Decision:
        weights = state.point.weights
        prediction = self.predict(state.memory, context)
        rates = self._rates(state.squared_errors)
        if self.predicts or self.prior is not None:
            weights = optimistic_weights(state.point, prediction, rates, self.floor)
        return Decision(weights, {"rates": rates, "prediction": prediction, "auxiliary": state.point.weights})

    def update(self, state: MsMwCState, decision: Decision, feedback: Array, key: Array) -> MsMwCState:
        return self.update_around(state, decision, feedback, decision.action)

    def update_around(
        self, state: MsMwCState, decision: Decision, feedback: Array, anchor: Array
    ) -> MsMwCState:
        errors = prediction_error(feedback, decision.info["prediction"])
        level = state.level
        if level is None:
            shift = self.shift_of(errors, anchor)
        else:
            level = level.after(self.shift_of(errors, decision.action))
            shift = level.mean
        squares = (errors - shift) ** 2
        totals = None if state.squared_errors is None else state.squared_errors + squares
        rates = self._rates(totals) if self.counts_round else decision.info["rates"]
        point = ENTROPY.step(state.point, feedback + self.correction * rates * squares, rates, self.floor)
        return MsMwCState(point, totals, self.remember(state.memory, feedback), level)

    def is_healthy(self, state: MsMwCState) -> Array:
        return state.point.is_found
