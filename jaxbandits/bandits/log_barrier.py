"""Online mirror descent with the log barrier."""

import math
from typing import Self

from jax import Array

from jaxbandits.bandits.barrier import MaybeSigned
from jaxbandits.core.checks import POSITIVE
from jaxbandits.core.drawn import as_drawn
from jaxbandits.core.learner import Decision
from jaxbandits.core.module import real
from jaxbandits.core.problem import Problem
from jaxbandits_kernels.solvers.numerics import take
from jaxbandits_kernels.solvers.samplers import categorical
from jaxbandits_kernels.solvers.simplex import LOG_BARRIER, Point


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
        learner, horizon = super().resolve(problem), max(problem.horizon, 2)
        return learner.with_defaults(eta=min(0.5, math.sqrt(problem.actions * math.log(horizon) / horizon)))

    def init(self, problem: Problem, key: Array) -> Point:
        return LOG_BARRIER.uniform(problem.actions)

    def act(self, state: Point, context: None, key: Array) -> Decision:
        return Decision(categorical(key, state.weights), {"probabilities": state.weights})

    def update(self, state: Point, decision: Decision, feedback: Array, key: Array) -> Point:
        arm = decision.action
        return LOG_BARRIER.step_at(
            state, arm, feedback / take(as_drawn(decision, state.weights), arm), self.eta
        )

    def faster(self, factor: Array) -> Self:
        return self.replace(eta=factor * self.eta)

    def is_healthy(self, state: Point) -> Array:
        return state.is_found
