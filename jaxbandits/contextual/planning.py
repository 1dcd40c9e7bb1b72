"""The base of learners that plan a distribution for every context, and keep it for an epoch."""

import math
from abc import abstractmethod
from typing import Any, ClassVar, NamedTuple, Self

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxbandits.contextual.oracle import WithOracle
from jaxbandits.core.checks import NON_NEGATIVE, POSITIVE, Interval, namespace
from jaxbandits.core.ignored import GIVEN, Ignored
from jaxbandits.core.learner import Decision, WithConstants
from jaxbandits.core.module import real
from jaxbandits.core.problem import Problem
from jaxbandits.core.units import Signal
from jaxbandits.settings.contextual import Context
from jaxbandits_kernels.solvers.numerics import rarely, take
from jaxbandits_kernels.solvers.samplers import categorical


class Plan(NamedTuple):
    probabilities: Array
    # The estimated mean reward of the best policy.
    value: Array
    oracle_calls: Array


class PlanningState(NamedTuple):
    rounds: Array
    planned_at: Array
    # For each context and arm, its plays and the total of `_sample` over them.
    counts: Array
    sums: Array
    plan: Plan


class Planning(WithOracle, WithConstants, kw_only=True):
    constants: str = "practical"
    growth: float = real(Interval(1), default=None)
    optimism: float = real(NON_NEGATIVE, default=None, indirect=True)
    delta: float = real(Interval(0, 1, open=True), default=0.05, indirect=True)
    confidence: float = real(POSITIVE, default=None, indirect=True)
    overridden: ClassVar[tuple[Ignored, ...]] = (Ignored("log_size", "delta", confidence=GIVEN),)

    @property
    def signal(self) -> Signal:
        return Signal.REWARDS

    @abstractmethod
    def _sample(self, reward: Array, probability: Array) -> Array:
        """What a round adds to the sum of its context and arm."""

    @abstractmethod
    def _plan(self, counts: Array, sums: Array, rounds: Array, key: Array) -> Plan: ...

    def resolve(self, problem: Problem) -> Self:
        """Call it once `log_size` is known."""
        confidence = self.log_size + math.log(problem.horizon) - namespace(self.delta).log(self.delta)
        return super().resolve(problem).with_defaults(confidence=confidence)

    def init(self, problem: Any, key: Array) -> PlanningState:
        shape, none = (problem.contexts, problem.actions), jnp.int32(0)
        uniform = Plan(jnp.full(shape, 1 / problem.actions, float), jnp.ones(()), none)
        return PlanningState(none, none, jnp.zeros(shape, jnp.int32), jnp.zeros(shape), uniform)

    def act(self, state: PlanningState, context: Context, key: Array) -> Decision:
        probabilities = take(state.plan.probabilities, context.number)
        info = {
            "context": context.number,
            "probabilities": probabilities,
            "planned_at": state.planned_at,
            "oracle_calls": state.plan.oracle_calls,
            "optimistic_value": self.optimistic_value(state, context),
        }
        return Decision(categorical(key, probabilities), info)

    def update(self, state: PlanningState, decision: Decision, feedback: Array, key: Array) -> PlanningState:
        place, rounds = (decision.info["context"], decision.action), state.rounds + 1
        sample = self._sample(feedback, take(decision.info["probabilities"], decision.action))
        counts, sums = (
            state.counts.at[place].add(1, mode="clip"),
            state.sums.at[place].add(sample, mode="clip"),
        )

        def replan(_: tuple[Array, Plan]) -> tuple[Array, Plan]:
            return rounds, self._plan(counts.astype(float), sums, rounds.astype(float), key)

        is_due = rounds >= self.growth * state.planned_at
        planned_at, plan = rarely(is_due, replan, (state.planned_at, state.plan))
        return PlanningState(rounds, planned_at, counts, sums, plan)

    def is_healthy(self, state: PlanningState) -> Array:
        return ~jnp.isnan(state.plan.value)

    def _rate(self, arms: int, rounds: ArrayLike) -> Array:
        return jnp.sqrt(arms * self.confidence / jnp.maximum(rounds, 1))

    def optimistic_value(self, state: PlanningState, context: Any) -> Array:
        """The plan's estimate of the best mean reward, over contexts, plus `optimism` times ρ."""
        bonus = self.optimism * self._rate(state.counts.shape[1], state.planned_at)
        return jnp.clip(state.plan.value + bonus, 0, 1)

    def regret_rate(self, problem: Problem, rounds: ArrayLike) -> Array:
        """ρ(t) = √(K · confidence / t), of a learner that has been resolved."""
        return jnp.minimum(self._rate(problem.actions, rounds), 1)
