"""Log-barrier mirror descent with increasing rates."""

from collections.abc import Mapping
from typing import ClassVar, NamedTuple, Self

from jax import Array

from jaxbandits.bandits.rates import RisingRates, capped, rate_growth
from jaxbandits.core.checks import POSITIVE, Interval, fails, namespace, rounding
from jaxbandits.core.errors import InputError
from jaxbandits.core.estimates import as_drawn
from jaxbandits.core.ignored import GIVEN, Ignored
from jaxbandits.core.learner import BanditLearner, Decision, WithConstants
from jaxbandits.core.module import real, static
from jaxbandits.core.problem import Problem
from jaxbandits_kernels.solvers.numerics import take
from jaxbandits_kernels.solvers.samplers import categorical
from jaxbandits_kernels.solvers.simplex import LOG_BARRIER, Point


class IncreasingRateState(NamedTuple):
    point: Point
    schedule: RisingRates


class IncreasingRateOMD(WithConstants, BanditLearner):
    """Log-barrier mirror descent whose unbiased estimates give small tails, on losses in [0, 1].

    It draws from w, and solves w′ᵢ = max(floor, 1/(1/wᵢ + ηᵢ (ℓ̂ᵢ + λ))) for ℓ̂ = ℓ/w at the arm played.
    Whenever 1/w′ᵢ exceeds ρᵢ, which starts at 2K, it sets ρᵢ = 2/w′ᵢ and multiplies ηᵢ by `growth`.

    Args:
        eta: The first rate. The default is min(max_rate, rate_scale √(K ln(1/delta) / best_loss)).
        best_loss: The bound on the best arm's total loss L* that the default rate is tuned to; by default T.
        delta: The probability of failure that the default rate is tuned to.
        growth: By default exp(1/ln T).
        floor: The least probability; by default 1/T, or 1/(2K) if that is less.
        max_rate: Published, 1/2.
        rate_scale: Published, 1, at which fifty arms learn slowly. The practical one is K − 1, up to 6: with
            few arms, a higher rate lowers the mean regret but lengthens its tail.
        constants: "practical" or "published".

    Example:
        >>> learner = jb.bandits.IncreasingRateOMD(best_loss=100)

    Guarantee:
        Regret Õ(√(K L*)) with high probability, for the best arm's total loss L*, at the paper's rate.

    Departures:
        The default constants are practical ones. The published rate leaves out the further logarithmic cap of
        the analysis. The floor and the tuning have not been checked against the paper's text.

    Reference:
        Lee, Luo, Wei and Zhang (2020), Bias no more: high-probability data-dependent regret bounds for
        adversarial bandits and MDPs.
    """

    eta: float = real(POSITIVE, default=None)
    best_loss: float = real(POSITIVE, default=None, indirect=True)
    delta: float = real(Interval(0, 0.5, open=True), default=0.05, indirect=True)
    growth: float = real(Interval(1), default=None)
    floor: float = real(Interval(0, 1, open=True), default=None)
    max_rate: float = real(POSITIVE, default=None, indirect=True)
    rate_scale: float = real(POSITIVE, default=None, indirect=True)
    constants: str = static(default="practical", kw_only=True)
    overridden = (Ignored("best_loss", "delta", "max_rate", "rate_scale", eta=GIVEN),)
    presets: ClassVar[Mapping[str, Mapping[str, float]]] = {
        "published": {"max_rate": 0.5, "rate_scale": 1.0},
        "practical": {"max_rate": 1.0},
    }

    def resolve(self, problem: Problem) -> Self:
        arms = problem.actions
        learner = super().resolve(problem)
        learner = learner.with_defaults(growth=rate_growth(problem), floor=1 / max(problem.horizon, 2 * arms))
        if fails(learner.floor * arms > 1 + rounding(learner.floor), learner.floor):
            raise InputError(f"IncreasingRateOMD's floor is {learner.floor:g}, but must be at most 1/{arms}.")
        if learner.eta is not None:
            return learner
        learner = learner.with_defaults(best_loss=problem.horizon, rate_scale=min(max(arms - 1, 1), 6))
        confidence = -namespace(self.delta).log(self.delta)
        balanced = (arms * confidence / learner.best_loss) ** 0.5
        return learner.with_defaults(eta=capped(learner.rate_scale * balanced, learner.max_rate))

    def init(self, problem: Problem, key: Array) -> IncreasingRateState:
        arms = problem.actions
        return IncreasingRateState(LOG_BARRIER.uniform(arms), RisingRates.start(arms, self.eta))

    def act(self, state: IncreasingRateState, context: None, key: Array) -> Decision:
        weights = state.point.weights
        return Decision(categorical(key, weights), {"probabilities": weights, "rates": state.schedule.rates})

    def update(
        self, state: IncreasingRateState, decision: Decision, feedback: Array, key: Array
    ) -> IncreasingRateState:
        arm = decision.action
        probability = take(as_drawn(decision, state.point.weights), arm)
        point = LOG_BARRIER.step_at(
            state.point, arm, feedback / probability, state.schedule.rates, self.floor
        )
        return IncreasingRateState(point, state.schedule.after(point.weights, self.growth))

    def is_healthy(self, state: IncreasingRateState) -> Array:
        return state.point.is_found
