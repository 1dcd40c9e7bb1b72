"""Broad-OMD+: Broad-OMD with a correction term and increasing rates."""

from collections.abc import Mapping
from typing import ClassVar, NamedTuple, Self

import jax.numpy as jnp
from jax import Array

from jaxbandits.bandits.broad_omd import Descent, PredictingOMD
from jaxbandits.bandits.rates import RATE_TUNING, RisingRates, capped, log_horizon, rate_growth
from jaxbandits.core.checks import NON_NEGATIVE, POSITIVE, UNIT, Interval
from jaxbandits.core.estimates import mixed_with_uniform
from jaxbandits.core.ignored import Ignored
from jaxbandits.core.learner import Decision
from jaxbandits.core.module import real
from jaxbandits.core.problem import Problem
from jaxbandits_kernels.solvers.numerics import put, rarely, take
from jaxbandits_kernels.solvers.samplers import categorical
from jaxbandits_kernels.solvers.simplex import Point

# The practical `rate_scale`, over √K.
_RATE_SCALE = 64.0
# The correction charges the best arm about correction · η V*. The practical one keeps that to this times √V*.
_CORRECTION_COST = 0.5


class BroadOMDPlusState(NamedTuple):
    descent: Descent
    last_losses: Array
    schedule: RisingRates


class BroadOMDPlus(PredictingOMD):
    """Adapts to the path length V* of the best arm alone, on losses in [−1, 1].

    It is `BroadOMD` with a rate per arm and three changes. It draws from w̄, a mix of w with the uniform
    distribution. It steps w′ on ℓ̂ + a, where aᵢ = correction · ηᵢ wᵢ (ℓ̂ᵢ − mᵢ)². And whenever 1/w̄ᵢ exceeds
    ρᵢ, which starts at 2K, it sets ρᵢ = 2/w̄ᵢ and multiplies ηᵢ by `growth`.

    Args:
        eta: The first rate. The default is min(max_rate, rate_scale / √(path_length · ln T)). Without
            `increasing` it is min(max_rate, √(K ln T / (6 path_length))).
        max_rate: Published, 1/810, at which ten arms need about a million rounds to learn.
        rate_scale: Published, 1/60. The practical one is 64 √K.
        path_length: The bound on V* that the defaults are tuned to, or without `increasing` that on the
            best arm's Σ (ℓ − m)². By default T.
        correction: Published, 6. At a high rate, that makes a noisy best arm look worse than a steady one, so
            the practical one is min(6, 1/(2η √path_length)).
        increasing: False drops the mixing and the increases, for Corollary 13's regret of
            K ln T/η + 6η Σ (ℓ − m)² + 3 with any predictions, if η ≤ 1/162. The sum is over the best arm.
        growth: By default exp(1/ln T).
        mixing: The uniform share of w̄; by default 1/T.
        prediction: "last", or "hint" for m to be the predictions of `envs.Hinted`.
        constants: "practical" or "published".
        signed: As in `BroadOMD`.

    Example:
        >>> learner = jb.bandits.BroadOMDPlus(path_length=50)

    Guarantee:
        Expected regret Õ(K √V* + K) if `path_length` is the best arm's path length V*, with the published
        constants.

    Departures:
        The default constants are practical ones. Unlike the paper's, they depend on K and `path_length`.

    Reference:
        Chen-Yu Wei (2022), Robust and Adaptive Online Decision Making, Algorithm 13 and Theorem 14.
    """

    eta: float = real(POSITIVE, default=None)
    max_rate: float = real(POSITIVE, default=None, indirect=True)
    path_length: float = real(POSITIVE, default=None, indirect=True)
    rate_scale: float = real(POSITIVE, default=None, indirect=True)
    correction: float = real(NON_NEGATIVE, default=None)
    increasing: bool = True
    growth: float = real(Interval(1), default=None)
    mixing: float = real(UNIT, default=None)
    overridden = (Ignored("growth", "mixing", "rate_scale", increasing=False), RATE_TUNING)
    presets: ClassVar[Mapping[str, Mapping[str, float]]] = {
        "published": {"max_rate": 1 / 810, "rate_scale": 1 / 60, "correction": 6.0},
        "practical": {"max_rate": 1 / 3},
    }

    def resolve(self, problem: Problem) -> Self:
        arms = problem.actions
        log = log_horizon(problem)
        learner = super().resolve(problem)
        learner = learner.with_defaults(growth=rate_growth(problem), mixing=1 / problem.horizon)
        length = problem.horizon if learner.path_length is None else learner.path_length
        if learner.eta is None:
            learner = learner.with_defaults(path_length=length, rate_scale=_RATE_SCALE * arms**0.5)
            scale = learner.rate_scale / log**0.5 if learner.increasing else (arms * log / 6) ** 0.5
            learner = learner.with_defaults(eta=capped(scale / length**0.5, learner.max_rate))
        return learner.with_defaults(correction=capped(_CORRECTION_COST / (learner.eta * length**0.5), 6.0))

    def init(self, problem: Problem, key: Array) -> BroadOMDPlusState:
        arms = problem.actions
        return BroadOMDPlusState(Descent.start(arms), jnp.zeros(arms), RisingRates.start(arms, self.eta))

    def act(self, state: BroadOMDPlusState, context: Array, key: Array) -> Decision:
        predictions = context if self.prediction == "hint" else state.last_losses
        weights, dual = state.descent.step(predictions, state.schedule.rates)
        probabilities = mixed_with_uniform(weights, self.mixing) if self.increasing else weights
        info = {
            "probabilities": probabilities,
            "weights": weights,
            "dual": dual,
            "auxiliary_dual": state.descent.point.dual,
            "predictions": predictions,
            "rates": state.schedule.rates,
        }
        return Decision(categorical(key, probabilities), info)

    def update(
        self, state: BroadOMDPlusState, decision: Decision, feedback: Array, key: Array
    ) -> BroadOMDPlusState:
        arm, info = decision
        probabilities = info["probabilities"]
        rates = state.schedule.rates
        point = state.descent.present_point(Point(info["weights"], info["dual"]), info, rates)
        rate = take(rates, arm)
        # ℓ̂ − m at the arm played, and then that plus the correction a.
        error = (feedback - take(info["predictions"], arm)) / take(probabilities, arm)
        corrected = error * (1 + self.correction * rate * take(info["weights"], arm) * error)
        descent = Descent.after(point, arm, corrected, rate)

        def increase_rates(old: tuple[Descent, RisingRates]) -> tuple[Descent, RisingRates]:
            descent, schedule = old
            return descent.normalised(schedule.rates), schedule.after(probabilities, self.growth)

        schedule = state.schedule
        if self.increasing:
            is_due = schedule.is_due(probabilities).any()
            descent, schedule = rarely(is_due, increase_rates, (descent, schedule))
        return BroadOMDPlusState(descent, put(state.last_losses, arm, feedback), schedule)
