"""What the MDP learners share, and the baseline that learns nothing."""

import math
from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxbandits.core.checks import NON_NEGATIVE, POSITIVE, Interval, namespace
from jaxbandits.core.ignored import GIVEN, Ignored
from jaxbandits.core.learner import Decision, EpisodicLearner, WithConstants
from jaxbandits.core.module import real, static
from jaxbandits.core.problem import Episode, Problem
from jaxbandits.core.units import Signal

CONFIDENCE = Interval(0, 1, open=True)
# The least default bonus, in units of √(L/n). From `benchmarks/calibration/mdp.py`.
_LEAST_WIDTH = 0.3


class PolicyLearner(EpisodicLearner):
    """A learner whose whole state bears on its policy, which the engine checks in every episode.

    A search of its large tables for NaN would find nothing more, and cost as much as the episode.
    """

    def is_healthy(self, state: Any) -> Array:
        return jnp.array(True)


class TabularOptimist(WithConstants, PolicyLearner):
    """Adds a bonus that falls with the visits to each state and action."""

    bonus: float = real(NON_NEGATIVE, default=None)
    delta: float = real(CONFIDENCE, default=0.05, indirect=True)
    log_factor: float = real(POSITIVE, default=None)
    constants: str = static(default="practical", kw_only=True)
    overridden = (Ignored("delta", log_factor=GIVEN),)

    @property
    def signal(self) -> Signal:
        return Signal.REWARDS

    @property
    def gains_from_float32(self) -> bool:
        return True


def union_log(events: Any, delta: Any) -> Any:
    """ln(events/δ), where δ may be traced."""
    return math.log(events) - namespace(delta).log(delta)


def with_default_bonus(learner: Any, unit: Any) -> Any:
    """The preset's `bonus`, raised where bonus · unit · √(L/n) would not cover the noise of one reward.

    In short episodes a smaller one often settles on a wrong action for good.
    """
    preset = learner.presets[learner.constants]["bonus"]
    return learner.with_defaults(bonus=namespace(unit).maximum(preset, _LEAST_WIDTH / unit))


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
