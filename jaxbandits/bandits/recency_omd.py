"""Log-barrier mirror descent that leans toward the arm played last."""

from collections.abc import Mapping
from typing import ClassVar, NamedTuple, Self

import jax.numpy as jnp
from jax import Array

from jaxbandits.bandits.log_barrier import BarrierOMD
from jaxbandits.bandits.rates import RATE_TUNING, capped, log_horizon
from jaxbandits.core.checks import NON_NEGATIVE, POSITIVE
from jaxbandits.core.estimates import as_drawn, only_at
from jaxbandits.core.learner import Decision
from jaxbandits.core.module import real
from jaxbandits.core.problem import Problem
from jaxbandits_kernels.solvers.numerics import take
from jaxbandits_kernels.solvers.samplers import categorical
from jaxbandits_kernels.solvers.simplex import LOG_BARRIER, Point


class RecencyOMDState(NamedTuple):
    point: Point
    last_arm: Array
    last_loss: Array
    # The share of probability that is moved to the last arm.
    lean: Array

    @property
    def probabilities(self) -> Array:
        weights = self.point.weights
        return (1 - self.lean) * weights + only_at(self.last_arm, self.lean, len(weights))


class RecencyOMD(BarrierOMD):
    """Adapts to the path length V∞ = Σₜ ‖ℓₜ − ℓₜ₋₁‖∞, on losses in [−1, 1].

    It predicts the last observed loss c for every arm, and takes a log-barrier step from x on ℓ̂ᵢ = (ℓ − c)
    1[i played]/wᵢ + c. It draws from w, which is x with a share α(1 − c)/(1 + α(1 − c)) moved to the arm
    played last. Its bound holds against adaptive adversaries too.

    Args:
        eta: The learning rate. The default is min(max_rate, rate_scale √(K ln T / (16 path_length))).
        max_rate: Published, 1/162.
        rate_scale: Published, 1.
        path_length: The bound on V∞ that the default rate is tuned to; by default T.
        bias: α/η. Published, 8.
        constants: "practical" or "published".
        signed: As in `BroadOMD`.

    Example:
        >>> learner = jb.bandits.RecencyOMD(path_length=50)

    Guarantee:
        Expected regret K ln T/η + 16η V∞ + 3 for path length V∞, if η ≤ 1/162, as with the published
        constants.

    Departures:
        The default constants are practical ones. The first x, which the source leaves open, is uniform.

    Reference:
        Chen-Yu Wei (2022), Robust and Adaptive Online Decision Making, Algorithm 14 and Theorem 15.
    """

    eta: float = real(POSITIVE, default=None)
    max_rate: float = real(POSITIVE, default=None, indirect=True)
    path_length: float = real(POSITIVE, default=None, indirect=True)
    rate_scale: float = real(POSITIVE, default=None, indirect=True)
    bias: float = real(NON_NEGATIVE, default=8.0)
    overridden = (RATE_TUNING,)
    presets: ClassVar[Mapping[str, Mapping[str, float]]] = {
        "published": {"max_rate": 1 / 162, "rate_scale": 1.0},
        "practical": {"max_rate": 0.25, "rate_scale": 16.0},
    }

    def resolve(self, problem: Problem) -> Self:
        learner = super().resolve(problem)
        if learner.eta is not None:
            return learner
        learner = learner.with_defaults(path_length=problem.horizon)
        balanced = (problem.actions * log_horizon(problem) / (16 * learner.path_length)) ** 0.5
        return learner.with_defaults(eta=capped(learner.rate_scale * balanced, learner.max_rate))

    def init(self, problem: Problem, key: Array) -> RecencyOMDState:
        point = LOG_BARRIER.uniform(problem.actions)
        return RecencyOMDState(point, last_arm=jnp.int32(0), last_loss=jnp.zeros(()), lean=jnp.zeros(()))

    def act(self, state: RecencyOMDState, context: None, key: Array) -> Decision:
        probabilities = state.probabilities
        return Decision(categorical(key, probabilities), {"probabilities": probabilities, "lean": state.lean})

    def update(
        self, state: RecencyOMDState, decision: Decision, feedback: Array, key: Array
    ) -> RecencyOMDState:
        arm = decision.action
        probability = take(as_drawn(decision, state.probabilities), arm)
        # The prediction, being the same for all arms, does not move the point.
        error = (feedback - state.last_loss) / probability
        point = LOG_BARRIER.step_at(state.point, arm, error, self.eta)
        odds = self.bias * self.eta * (1 - feedback)
        return RecencyOMDState(point, last_arm=arm, last_loss=feedback, lean=odds / (1 + odds))

    def is_healthy(self, state: RecencyOMDState) -> Array:
        return state.point.is_found
