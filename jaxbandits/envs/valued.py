"""The base of environments that are given either `rewards=` or `losses=`."""

from typing import Any, Self

from jaxbandits.core.checks import FieldRange, Interval, float_array
from jaxbandits.core.environment import Environment
from jaxbandits.core.errors import InputError


class Valued(Environment, kw_only=True):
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
        return (
            FieldRange(Interval(*self.units[1:]), self.spread, moves_best=True)
            if name == self.kind
            else super().range_of(name)
        )

    def _read_values(self, *ranks: int) -> str:
        """Store the values as an array with one of these ranks, and return their name for messages."""
        if (self.rewards is None) == (self.losses is None):
            raise InputError(f"{type(self).__name__} needs exactly one of rewards= and losses=.")
        name = f"{type(self).__name__}'s {self.kind}"
        self._set(self.kind, float_array(name, self.values, *ranks))
        return name
