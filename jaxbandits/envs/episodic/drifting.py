"""An MDP whose values and transitions change gradually."""

from typing import Any, ClassVar

import jax
import jax.numpy as jnp

from jaxbandits.core.checks import whole_number
from jaxbandits.core.environment import World
from jaxbandits.core.module import static
from jaxbandits.core.problem import Problem
from jaxbandits.core.streams import Draws
from jaxbandits.core.units import Conversion, Units
from jaxbandits.envs.episodic.mixed import ChosenWorld, MixedMDP
from jaxbandits.envs.episodic.model import MDPWorld, Model, StationaryMDP
from jaxbandits.settings.episodic import EpisodicProblem


class _DriftingWorld(ChosenWorld):
    ends: tuple[Any, Any]
    problem: EpisodicProblem
    convert: Conversion
    units: Units = static()
    noise: str
    duration: int

    def current(self, state: None, draws: Draws) -> MDPWorld:
        turn = draws.t.astype(float) / self.duration % 2
        share = jnp.minimum(turn, 2 - turn)
        start, transitions, values = jax.tree.map(
            lambda first, last: first + share * (last - first), *self.ends
        )
        model = Model(start, transitions, values, self.problem.steps, self.noise)
        return model.world(self.problem, self.units, self.convert)


class DriftingMDP(MixedMDP):
    """Moves its values and transitions in a straight line from `first` to `last`, then back, and so on.

    Regret is counted against the best policy of each episode.

    Args:
        duration: The episodes that one way takes. By default the last episode of the study reaches `last`.

    Example:
        >>> env = jb.envs.DriftingMDP(jb.envs.RandomMDP(seed=1), jb.envs.RandomMDP(seed=2))
    """

    first: StationaryMDP
    last: StationaryMDP
    duration: int | None = None
    comparator: ClassVar[str] = "dynamic"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.duration is not None:
            self._set("duration", whole_number("DriftingMDP's duration", self.duration, 1))

    @property
    def parts(self) -> dict[str, StationaryMDP]:
        return {"first": self.first, "last": self.last}

    def prepare(self, problem: Problem, convert: Conversion) -> World:
        assert isinstance(problem, EpisodicProblem)
        first, last = ((mdp.model.start, *mdp.model.tables(problem)) for mdp in (self.first, self.last))
        duration = self.duration or max(1, problem.horizon - 1)
        return _DriftingWorld((first, last), problem, convert, self.units, self.first.model.noise, duration)
