"""Online mirror descent with the log barrier, at a fixed rate or with a doubling trick."""

import math
from collections.abc import Mapping
from typing import ClassVar, NamedTuple, Self

from jax import Array

from jaxbandits.bandits.rates import Doubling
from jaxbandits.core.checks import POSITIVE
from jaxbandits.core.estimates import as_drawn
from jaxbandits.core.ignored import GIVEN, Ignored
from jaxbandits.core.learner import BanditLearner, Decision, WithConstants
from jaxbandits.core.module import real
from jaxbandits.core.problem import Problem
from jaxbandits.core.units import Signal
from jaxbandits_kernels.solvers.numerics import rarely, take
from jaxbandits_kernels.solvers.samplers import categorical
from jaxbandits_kernels.solvers.simplex import LOG_BARRIER, Point


class MaybeSigned(BanditLearner, kw_only=True):
    """Takes losses in [−1, 1] if `signed`, and otherwise in [0, 1], which no offset or unit can change."""

    signed: bool | None = None

    @property
    def _is_signed(self) -> bool:
        if self.signed is not None:
            return self.signed
        # The papers state their rates, path lengths and constants for losses in [−1, 1].
        is_tuned = any(getattr(self, name, None) is not None for name in ("eta", "path_length"))
        return is_tuned or getattr(self, "constants", None) == "published"

    @property
    def signal(self) -> Signal:
        return Signal.SIGNED_LOSSES if self._is_signed else Signal.LOSSES

    def resolve(self, problem: Problem) -> Self:
        return super().resolve(problem).with_defaults(signed=self._is_signed)


class BarrierOMD(WithConstants, MaybeSigned, kw_only=True):
    """A log-barrier learner of the thesis. The printed rates are too slow to be the default."""

    constants: str = "practical"


class LogBarrierOMD(MaybeSigned):
    """Broad-OMD with no prediction, on losses in [−1, 1].

    It draws an arm from w, estimates ℓ̂ = ℓ/w there and 0 elsewhere, and solves 1/w′ᵢ = 1/wᵢ + η (ℓ̂ᵢ + λ)
    for the next distribution.

    Args:
        eta: The learning rate. The default, min(1/2, √(K ln T / T)), balances the bound K ln T/η + ηT.
        signed: As in `BroadOMD`.

    Example:
        >>> learner = jb.bandits.LogBarrierOMD(eta=0.1)

    Guarantee:
        Expected regret O(√(K T ln T) + K ln T) against an oblivious adversary.

    Departures:
        The default rate is capped at 1/2, not at the 1/162 that the thesis needs for arbitrary predictions.

    Reference:
        Chen-Yu Wei (2022), Robust and Adaptive Online Decision Making, Algorithm 12 with mₜ = 0.
    """

    eta: float = real(POSITIVE, default=None)

    def resolve(self, problem: Problem) -> Self:
        horizon = max(problem.horizon, 2)
        balanced = math.sqrt(problem.actions * math.log(horizon) / horizon)
        return super().resolve(problem).with_defaults(eta=min(0.5, balanced))

    def init(self, problem: Problem, key: Array) -> Point:
        return LOG_BARRIER.uniform(problem.actions)

    def act(self, state: Point, context: None, key: Array) -> Decision:
        return Decision(categorical(key, state.weights), {"probabilities": state.weights})

    def update(self, state: Point, decision: Decision, feedback: Array, key: Array) -> Point:
        arm = decision.action
        probability = take(as_drawn(decision, state.weights), arm)
        return LOG_BARRIER.step_at(state, arm, feedback / probability, self.eta)

    def scale_learning_rate(self, factor: Array) -> Self:
        return self.replace(eta=factor * self.eta)

    def is_healthy(self, state: Point) -> Array:
        return state.is_found


class BestOfBothState(NamedTuple):
    point: Point
    doubling: Doubling


class BestOfBothOMD(BarrierOMD):
    """Log-barrier mirror descent for stochastic and adversarial worlds alike, on losses in [−1, 1].

    It is `LogBarrierOMD` with a doubling trick. Once an epoch's sum of ℓ² Σᵢ (1[i played] − wᵢ)² reaches
    restart_level/η², it halves η and starts afresh. Below, L* is the best arm's total loss, and the bound
    that has it needs losses of at least 0.

    Args:
        eta: The first rate. Published, 1/162, from which ten arms need a million rounds for one halving.
        restart_scale: Published, 1.
        restart_level: By default restart_scale² K ln T / 3.
        constants: "practical" or "published".
        signed: As in `BroadOMD`.

    Example:
        >>> learner = jb.bandits.BestOfBothOMD()

    Guarantee:
        Regret O(K ln T/Δ) if one arm leads by Δ, and always O(√(K L* ln T) + K ln T), with the published
        constants.

    Departures:
        The default constants are practical ones.

    Reference:
        Chen-Yu Wei (2022), Robust and Adaptive Online Decision Making, Algorithm 19 and Theorem 21.
    """

    eta: float = real(POSITIVE, default=None)
    restart_scale: float = real(POSITIVE, default=None, indirect=True)
    restart_level: float = real(POSITIVE, default=None)
    overridden = (Ignored("restart_scale", restart_level=GIVEN),)
    presets: ClassVar[Mapping[str, Mapping[str, float]]] = {
        "published": {"eta": 1 / 162, "restart_scale": 1.0},
        "practical": {"eta": 1.0, "restart_scale": 2.0},
    }

    def resolve(self, problem: Problem) -> Self:
        learner = super().resolve(problem)
        return learner.with_defaults(restart_level=Doubling.level(problem, learner.restart_scale))

    def init(self, problem: Problem, key: Array) -> BestOfBothState:
        return BestOfBothState(LOG_BARRIER.uniform(problem.actions), Doubling.start(self.eta))

    def act(self, state: BestOfBothState, context: None, key: Array) -> Decision:
        weights = state.point.weights
        info = {"probabilities": weights, "rate": state.doubling.rate, "restarts": state.doubling.restarts}
        return Decision(categorical(key, weights), info)

    def update(
        self, state: BestOfBothState, decision: Decision, feedback: Array, key: Array
    ) -> BestOfBothState:
        arm = decision.action
        weights = as_drawn(decision, state.point.weights)
        weight = take(weights, arm)
        variance = feedback**2 * (1 - 2 * weight + (weights**2).sum())
        point = LOG_BARRIER.step_at(state.point, arm, feedback / weight, state.doubling.rate)
        doubling, is_due = state.doubling.after(variance, self.restart_level)
        point = rarely(is_due, lambda _: LOG_BARRIER.uniform(len(weights)), point)
        return BestOfBothState(point, doubling)

    def is_healthy(self, state: BestOfBothState) -> Array:
        return state.point.is_found
