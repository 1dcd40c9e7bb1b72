"""The protocols that environments follow.

An `Environment` is what the user describes, in the user's units. Its `World` is what a round
computes with: tables prepared once, in float64, for one learner's units.
"""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxbandits.core.module import Module
from jaxbandits.core.problem import Problem, Setting
from jaxbandits.core.streams import Draws
from jaxbandits.core.units import Conversion, Signal, Units
from jaxbandits_kernels.solvers.numerics import take


class Outcome(NamedTuple):
    """What a round gives. Excesses are losses above the round's best, in the user's units."""

    feedback: Any
    excess: Array
    excess_by_action: Array | None
    # The round's best loss itself, from worlds whose losses can serve as vectors on a domain.
    least_loss: Array | None = None
    # The reward or loss of the play, in the user's units, where the feedback does not tell it.
    value: Array | None = None


class World(Module, ABC):
    """The pure, per-run dynamics of an environment."""

    def init(self, draws: Draws) -> Any:
        """The state before the first round. Draw it from a `stream` of its own."""
        return None

    def context(self, state: Any, draws: Draws) -> Any:
        """What the learner sees before it acts."""
        return None

    @abstractmethod
    def step(self, state: Any, context: Any, action: Array, draws: Draws) -> tuple[Any, Outcome]:
        """Play `action`, and return the next state with the outcome."""


class ArmWorld(World):
    """A world of finitely many arms, which serves bandit learners and expert learners alike."""

    @abstractmethod
    def excesses(self, state: Any, draws: Draws) -> Array:
        """Each arm's excess in this round: of its mean in a stochastic world, otherwise as realised."""

    @abstractmethod
    def observe(self, state: Any, arm: Array, draws: Draws) -> Array:
        """One arm's realised value, in the learner's units."""

    def least_loss(self, state: Any, draws: Draws) -> Array | None:
        """The loss that the excesses lie above; None if the world reacts to play."""
        return None

    def react(self, state: Any, play: Array) -> Any:
        """The next state, given the share of this round's play that went to each arm."""
        return state

    def step(self, state: Any, context: Any, action: Array, draws: Draws) -> tuple[Any, Outcome]:
        excesses = self.excesses(state, draws)
        arms = jnp.arange(len(excesses), dtype=jnp.int32)
        if action.ndim == 0:
            outcome = Outcome(self.observe(state, action, draws), take(excesses, action), excesses)
            return self.react(state, (arms == action).astype(float)), outcome
        feedback = jax.vmap(lambda arm: self.observe(state, arm, draws))(arms)
        outcome = Outcome(feedback, (action * excesses).sum(), excesses, self.least_loss(state, draws))
        return self.react(state, action), outcome


class Environment(Module, ABC):
    """A description of what learners face."""

    settings: ClassVar[tuple[Setting, ...]] = ("bandit", "experts")
    # The comparator of this environment's literature.
    comparator: ClassVar[str] = "static"
    # True if every round has the same means. Then all comparators agree, and none is tracked.
    stationary: ClassVar[bool] = False
    # A sentence on how the environment itself can make a run fail.
    failure_hint: ClassVar[str] = ""

    @property
    @abstractmethod
    def units(self) -> Units:
        """Whether it gives rewards or losses, and their declared bounds."""

    @abstractmethod
    def problem(self, setting: Setting, horizon: int) -> Problem:
        """What a learner may know. Raises `InputError` if the environment cannot last that long."""

    @abstractmethod
    def prepare(self, problem: Problem, convert: Conversion) -> World:
        """The world for a learner whose units `convert` gives."""

    def world_for(self, problem: Problem, signal: Signal) -> World:
        return self.prepare(problem, self.units.conversion(signal))

    @property
    def has_bounded_feedback(self) -> bool:
        return self.units.is_bounded

    @property
    def variation(self) -> float:
        """Roughly how much the values that learners see differ. No learner is told."""
        return self.units.high - self.units.low

    def supports(self, setting: Setting) -> bool:
        return setting in self.settings
