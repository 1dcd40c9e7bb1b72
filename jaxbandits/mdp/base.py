"""What the MDP learners share, and the baseline that learns nothing."""

import math
from typing import Any, ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array

from jaxbandits.core.checks import NON_NEGATIVE, POSITIVE, POSITIVE_PROBABILITY, namespace
from jaxbandits.core.ignored import GIVEN, Ignored
from jaxbandits.core.learner import Decision, EpisodicLearner, WithConstants
from jaxbandits.core.module import real, static
from jaxbandits.core.problem import Episode, Problem
from jaxbandits.core.units import Signal
from jaxbandits_kernels.solvers.numerics import at_least


class PolicyLearner(EpisodicLearner):
    """A learner whose whole state bears on its policy, which the engine checks in every episode.

    A search of its large tables for NaN would find nothing more, and cost as much as the episode.
    """

    def is_healthy(self, state: Any) -> Array:
        return jnp.array(True)


class OptimisticLearner(WithConstants, PolicyLearner, kw_only=True):
    """Adds a bonus to its Q: Bernstein's by default, and Hoeffding's if that is given or published."""

    bernstein: float = real(NON_NEGATIVE, default=None)
    constants: str = static(default="practical", kw_only=True)
    overridden: ClassVar[tuple[Ignored, ...]] = (
        Ignored("bernstein", bonus=GIVEN),
        Ignored("bernstein", constants="published"),
    )

    @property
    def signal(self) -> Signal:
        return Signal.REWARDS

    def resolve(self, problem: Problem) -> Self:
        if self.constants == "practical" and self.has_hoeffding_bonus:
            # The practical constants are those of Bernstein's bonus.
            return self
        return super().resolve(problem)

    @property
    def has_hoeffding_bonus(self) -> bool:
        return "bernstein" in self.ignored_fields()


class TabularOptimisticLearner(OptimisticLearner):
    """Its bonus falls with the visits to each state and action."""

    bonus: float = real(NON_NEGATIVE, default=None)
    delta: float = real(POSITIVE_PROBABILITY, default=0.05, indirect=True)
    log_factor: float = real(POSITIVE, default=None)
    overridden = (*OptimisticLearner.overridden, Ignored("delta", log_factor=GIVEN))

    @property
    def gains_from_float32(self) -> bool:
        return True


def _rough_log(x: Array) -> Array:
    """ln x at powers of 2 and linear between them, so up to 0.06 too low. It is read off a float32's bits.

    With the true logarithm, an episode of LSVI-UCB takes up to half as long again.
    """
    bits = jax.lax.bitcast_convert_type(x.astype(jnp.float32), jnp.int32)
    return (bits - (127 << 23)).astype(x.dtype) * (math.log(2) / 2**23)


class Bernstein(NamedTuple):
    """A lower confidence bound on the mean of n shortfalls, each measured from the best possible outcome.

    It adds m samples of no shortfall, for outcomes not yet seen, and subtracts √(2 m variance/n). Neither
    term depends on the worst possible outcome, so a large penalty elsewhere does not widen the bound.
    """

    shrinkage: Array
    width: Array

    @classmethod
    def of(cls, most: Any, share: Array, actions: int) -> "Bernstein":
        """`share` is 1/n. As in MOSS, m falls with ln(A n), but to no less than a tenth of `most`."""
        m = at_least(most + _rough_log(jnp.where(share < 1, share, 1) * (1 / actions)), most / 10)
        return cls(1 / (1 + m * share), 2 * m * share)

    def bound(self, mean: Array, variance: Array) -> Array:
        return self.shrinkage * mean - jnp.sqrt(self.width * at_least(variance, 0))


def log_union_bound(events: Any, delta: Any) -> Any:
    """ln(events/δ), where δ may be traced."""
    return math.log(events) - namespace(delta).log(delta)


class UniformPolicy(EpisodicLearner):
    """Takes every action with equal probability, and learns nothing, so its regret is linear.

    Example:
        >>> learner = jb.mdp.UniformPolicy()

    Guarantee:
        None.

    Departures:
        None.

    Reference:
        None: it is the baseline that learners are measured against.
    """

    def init(self, problem: Problem, key: Array) -> Array:
        return jnp.full(problem.mix_shape, 1 / problem.actions)

    def act(self, state: Array, context: Array, key: Array) -> Decision:
        return Decision(state)

    def update(self, state: Array, decision: Decision, feedback: Episode, key: Array) -> Array:
        return state
