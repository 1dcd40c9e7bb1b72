"""The bases of the worlds that play one stationary MDP or another in each episode."""

from abc import abstractmethod
from typing import Any, ClassVar

import jax
from jax import Array

from jaxbandits.core.checks import namespace
from jaxbandits.core.environment import Environment, Outcome, World
from jaxbandits.core.errors import InputError
from jaxbandits.core.problem import Problem, Setting
from jaxbandits.core.streams import Draws
from jaxbandits.core.units import Conversion, Units
from jaxbandits.envs.episodic.generated import check_stationary
from jaxbandits.envs.episodic.model import MDPWorld, StationaryMDP


class MixedMDP(Environment):
    """A world made of stationary MDPs of one size."""

    settings: ClassVar[tuple[Setting, ...]] = ("episodic",)

    @property
    @abstractmethod
    def parts(self) -> dict[str, StationaryMDP]:
        """The MDPs, by their names in messages."""

    def __post_init__(self) -> None:
        super().__post_init__()
        (first_name, first), owner = next(iter(self.parts.items())), type(self).__name__
        for name, part in self.parts.items():
            check_stationary(f"{owner}'s {name}", part)
            forms = [
                (each.units.kind, each.model.noise, type(each.model.transitions)) for each in (first, part)
            ]
            if forms[0] != forms[1] or not first.problem("episodic", 1).shared_with(
                part.problem("episodic", 1)
            ):
                raise InputError(
                    f"{owner}'s {name} is {part!r}, unlike its {first_name}, {first!r}. They must have the "
                    "same sizes, features and noise, and all give rewards or all losses."
                )

    @property
    def units(self) -> Units:
        kinds, lows, highs = zip(*(part.units for part in self.parts.values()), strict=True)
        return Units(kinds[0], min(lows), max(highs))

    def problem(self, setting: Setting, horizon: int) -> Any:
        shared: Any = None
        for part in self.parts.values():
            own = part.problem(setting, horizon)
            shared = own if shared is None else shared.shared_with(own)
        return shared

    def stacked(self, problem: Problem, convert: Conversion) -> MDPWorld:
        worlds = [part.prepare(problem, convert) for part in self.parts.values()]
        return jax.tree.map(lambda *leaves: namespace(leaves).stack(leaves), *worlds)


class ChosenWorld(World):
    """Plays one stationary world or another in each episode."""

    @abstractmethod
    def current(self, state: Any, draws: Draws) -> MDPWorld: ...

    def context(self, state: Any, draws: Draws) -> Array:
        return self.current(state, draws).context(None, draws)

    def step(self, state: Any, context: Array, action: Array, draws: Draws) -> tuple[Any, Outcome]:
        return self.current(state, draws).step(state, context, action, draws)
