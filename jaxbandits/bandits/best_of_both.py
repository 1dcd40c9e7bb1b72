"""Log-barrier mirror descent with the doubling trick that makes it good in both worlds."""

from collections.abc import Mapping
from typing import ClassVar, NamedTuple, Self

from jax import Array

from jaxbandits.bandits.barrier import BarrierOMD, Doubling
from jaxbandits.core.checks import POSITIVE
from jaxbandits.core.drawn import as_drawn
from jaxbandits.core.ignored import GIVEN, Ignored
from jaxbandits.core.learner import Decision
from jaxbandits.core.module import real
from jaxbandits.core.problem import Problem
from jaxbandits_kernels.solvers.numerics import rarely, take
from jaxbandits_kernels.solvers.samplers import categorical
from jaxbandits_kernels.solvers.simplex import LOG_BARRIER, Point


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
        weights, (rate, _, restarts) = state.point.weights, state.doubling
        return Decision(
            categorical(key, weights), {"probabilities": weights, "rate": rate, "restarts": restarts}
        )

    def update(
        self, state: BestOfBothState, decision: Decision, feedback: Array, key: Array
    ) -> BestOfBothState:
        arm, weights = decision.action, as_drawn(decision, state.point.weights)
        weight = take(weights, arm)
        variance = feedback**2 * (1 - 2 * weight + (weights**2).sum())
        point = LOG_BARRIER.step_at(state.point, arm, feedback / weight, state.doubling.rate)
        doubling, is_due = state.doubling.after(variance, self.restart_level)
        return BestOfBothState(rarely(is_due, lambda _: LOG_BARRIER.uniform(len(weights)), point), doubling)

    def is_healthy(self, state: BestOfBothState) -> Array:
        return state.point.is_found
