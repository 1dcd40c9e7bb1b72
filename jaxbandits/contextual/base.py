"""The bases of the learners that search a class of policies or of regressors through an oracle."""

import math
from abc import abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, Self

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxbandits.contextual.policies import EveryMap, PolicyClass, UserOracle, features_of
from jaxbandits.contextual.policy_list import PolicyList
from jaxbandits.core.checks import NON_NEGATIVE, POSITIVE, Interval, namespace
from jaxbandits.core.errors import InputError
from jaxbandits.core.ignored import GIVEN, Ignored
from jaxbandits.core.learner import Decision, WithConstants
from jaxbandits.core.module import derived, real, static
from jaxbandits.core.problem import Problem
from jaxbandits.core.units import Signal
from jaxbandits.settings.contextual import Context, ContextualLearner, ContextualProblem
from jaxbandits_kernels.solvers.numerics import rarely, take
from jaxbandits_kernels.solvers.samplers import categorical


class WithOracle(ContextualLearner, kw_only=True):
    """A learner that searches the world's class, or calls a user's `oracle` in its place."""

    oracle: Callable[..., Array] | None = static(default=None, kw_only=True)
    # The logarithm of the size of the class that the oracle searches.
    log_size: float = real(POSITIVE, default=None, indirect=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.oracle is not None and not callable(self.oracle):
            raise InputError(f"{type(self).__name__}'s oracle must be a function, but is {self.oracle!r}.")


class WithPolicyOracle(WithOracle, kw_only=True):
    """A learner that reaches its policy class only by asking for a policy of least cost."""

    policies: PolicyClass = derived()

    @property
    def gains_from_float32(self) -> bool:
        """A user's oracle reads the features, which may be of any size."""
        return self.oracle is None

    def _with_policies(self, problem: ContextualProblem) -> Self:
        learner = self.with_defaults(log_size=problem.log_policies)
        sizes = problem.contexts, problem.actions
        if self.oracle is not None:
            return learner.rebuilt(policies=UserOracle(*sizes, features_of(problem), self.oracle))
        if problem.policies is None:
            return learner.rebuilt(policies=EveryMap(*sizes))
        return learner.rebuilt(policies=PolicyList.of(problem, type(self).__name__))


class EpochPolicy(NamedTuple):
    """Each context's distribution over the arms, for one epoch."""

    probabilities: Array
    # The estimated mean reward of the best policy.
    value: Array
    oracle_calls: Array


class Tallies(NamedTuple):
    """For each context and arm, its plays and the total of what they showed."""

    counts: Array
    sums: Array


class EpochState(NamedTuple):
    rounds: Array
    # The number of rounds after which `policy` was computed.
    planned_at: Array
    # `Tallies` and an `EpochPolicy`, unless the learner has forms of its own.
    samples: Any
    policy: Any


class EpochLearner(WithOracle, WithConstants, kw_only=True):
    """Computes a distribution for every context from all the data so far, and keeps it for an epoch."""

    constants: str = "practical"
    growth: float = real(Interval(1), default=None)
    optimism: float = real(NON_NEGATIVE, default=None, indirect=True)
    delta: float = real(Interval(0, 1, open=True), default=0.05, indirect=True)
    confidence: float = real(POSITIVE, default=None, indirect=True)
    arms: int = derived(static=True)
    overridden: ClassVar[tuple[Ignored, ...]] = (Ignored("log_size", "delta", confidence=GIVEN),)

    @property
    def signal(self) -> Signal:
        return Signal.REWARDS

    @abstractmethod
    def _observation(self, reward: Array, probability: Array) -> Array:
        """What a round adds to the sum of its context and arm."""

    @abstractmethod
    def _solve(self, samples: Any, rounds: Array, key: Array) -> Any:
        """The next epoch's policy, which has a `value` and `oracle_calls` as an `EpochPolicy` does."""

    def _record(self, samples: Any, context: Array, arm: Array, observation: Array) -> Any:
        return Tallies(
            samples.counts.at[context, arm].add(1, mode="clip"),
            samples.sums.at[context, arm].add(observation, mode="clip"),
        )

    def _probabilities(self, policy: Any, context: Array) -> Array:
        return take(policy.probabilities, context)

    def resolve(self, problem: Problem) -> Self:
        """`log_size` must be known by now."""
        confidence = self.log_size + math.log(problem.horizon) - namespace(self.delta).log(self.delta)
        return super().resolve(problem).with_defaults(confidence=confidence).rebuilt(arms=problem.actions)

    def init(self, problem: Any, key: Array) -> EpochState:
        shape = (problem.contexts, problem.actions)
        zero = jnp.int32(0)
        uniform = EpochPolicy(jnp.full(shape, 1 / problem.actions, float), jnp.ones(()), zero)
        return EpochState(zero, zero, Tallies(jnp.zeros(shape, jnp.int32), jnp.zeros(shape)), uniform)

    def act(self, state: EpochState, context: Context, key: Array) -> Decision:
        probabilities = self._probabilities(state.policy, context.number)
        info = {
            "context": context.number,
            "probabilities": probabilities,
            "planned_at": state.planned_at,
            "oracle_calls": state.policy.oracle_calls,
            "optimistic_value": self.optimistic_value(state, context),
        }
        return Decision(categorical(key, probabilities), info)

    def update(self, state: EpochState, decision: Decision, feedback: Array, key: Array) -> EpochState:
        rounds = state.rounds + 1
        observation = self._observation(feedback, take(decision.info["probabilities"], decision.action))
        samples = self._record(state.samples, decision.info["context"], decision.action, observation)

        def start_epoch(_: tuple[Array, Any]) -> tuple[Array, Any]:
            return rounds, self._solve(samples, rounds.astype(float), key)

        is_due = rounds >= self.growth * state.planned_at
        planned_at, policy = rarely(is_due, start_epoch, (state.planned_at, state.policy))
        return EpochState(rounds, planned_at, samples, policy)

    def is_healthy(self, state: EpochState) -> Array:
        return ~jnp.isnan(state.policy.value)

    def _rate(self, rounds: ArrayLike) -> Array:
        return jnp.sqrt(self.arms * self.confidence / jnp.maximum(rounds, 1))

    def optimistic_value(self, state: EpochState, context: Any) -> Array:
        """The policy's estimate of the best mean reward, over contexts, plus `optimism` times ρ."""
        bonus = self.optimism * self._rate(state.planned_at)
        return jnp.clip(state.policy.value + bonus, 0, 1)

    def regret_rate(self, problem: Problem, rounds: ArrayLike) -> Array:
        """ρ(t) = √(K · confidence / t), of a learner that has been resolved."""
        return jnp.minimum(self._rate(rounds), 1)
