"""The bases that environments of several settings share."""

from abc import abstractmethod
from typing import Any, Self

from jaxbandits.core.checks import FieldRange, Interval, float_array
from jaxbandits.core.environment import Environment, World
from jaxbandits.core.errors import InputError
from jaxbandits.core.problem import Problem, Setting
from jaxbandits.core.units import Conversion, Units


class RewardsOrLosses(Environment, kw_only=True):
    """An environment that is given either `rewards=` or `losses=`."""

    rewards: Any = None
    losses: Any = None

    def __new__(cls, *bare: Any, **named: Any) -> Self:
        if bare:
            raise InputError(
                f"Say whether the numbers are rewards or losses: {cls.__name__}(rewards=...) or "
                f"{cls.__name__}(losses=...). It takes no unnamed argument."
            )
        return super().__new__(cls)

    @property
    def kind(self) -> str:
        return "losses" if self.rewards is None else "rewards"

    @property
    def values(self) -> Any:
        return getattr(self, self.kind)

    @property
    def spread(self) -> float:
        """The scale of the values."""
        return self.units.high - self.units.low

    def range_of(self, name: str) -> FieldRange | None:
        if name == self.kind:
            return FieldRange(Interval(self.units.low, self.units.high), self.spread, moves_best=True)
        return super().range_of(name)

    def _read_values(self, *ranks: int) -> str:
        """Store the values as an array with one of these ranks, and return their name for messages."""
        if (self.rewards is None) == (self.losses is None):
            raise InputError(f"{type(self).__name__} needs exactly one of rewards= and losses=.")
        name = f"{type(self).__name__}'s {self.kind}"
        self._set(self.kind, float_array(name, self.values, *ranks))
        return name


class BuiltForHorizon(Environment):
    """A named instance, which is built from other environments once the horizon is known."""

    @abstractmethod
    def build(self, horizon: int) -> Environment:
        """The environment for a study of this length. Its units must not depend on it."""

    @property
    def units(self) -> Units:
        return self.build(1).units

    def problem(self, setting: Setting, horizon: int) -> Problem:
        return self.build(horizon).problem(setting, horizon)

    def prepare(self, problem: Problem, convert: Conversion) -> World:
        return self.build(problem.horizon).prepare(problem, convert)


class DelegatingEnvironment(Environment):
    """An environment that takes its units, its comparator and the like from `original`."""

    @property
    @abstractmethod
    def original(self) -> Environment: ...

    @property
    def comparator(self) -> str:  # type: ignore[override]
        return self.original.comparator

    @property
    def stationary(self) -> bool:  # type: ignore[override]
        return self.original.stationary

    @property
    def failure_hint(self) -> str:  # type: ignore[override]
        return self.original.failure_hint

    @property
    def units(self) -> Units:
        return self.original.units

    @property
    def has_bounded_feedback(self) -> bool:
        return self.original.has_bounded_feedback

    @property
    def variation(self) -> float:
        return self.original.variation


class EnvironmentWrapper(DelegatingEnvironment):
    """Changes or adds something in the play of `source`."""

    source: Environment

    @property
    def original(self) -> Environment:
        return self.source


class ArmsWrapper(EnvironmentWrapper):
    """A wrapper whose source is a world of arms."""

    def __post_init__(self) -> None:
        super().__post_init__()
        is_environment = isinstance(self.source, Environment)
        if not (is_environment and all(map(self.source.supports, Environment.settings))):
            raise InputError(
                f"{type(self).__name__}'s source must be a world of arms, such as jb.envs.Bernoulli or "
                f"jb.envs.Table, but is {self.source!r}."
            )

    def smooth_in(self) -> frozenset[str]:
        inner = (name if name == "actions" else f"source.{name}" for name in self.source.smooth_in())
        return super().smooth_in().union(inner)
