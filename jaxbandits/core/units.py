"""The one place where an environment's rewards or losses become what a learner expects."""

import math
from enum import Enum
from typing import Any, NamedTuple

import numpy as np

from jaxbandits.core.checks import FINITE, Interval, float_array, namespace
from jaxbandits.core.errors import InputError


class Signal(Enum):
    """What a learner wants to observe."""

    LOSSES = "losses in [0, 1]"
    REWARDS = "rewards in [0, 1]"
    SIGNED_LOSSES = "losses in [-1, 1]"
    SCALED_LOSSES = "losses in [-1, 1] that are scaled but never shifted"
    CENTRED_LOSSES = "losses in [-1, 1], with the middle of the bounds at 0"
    RAW_LOSSES = "losses in the environment's units"
    RAW_REWARDS = "rewards in the environment's units"

    @property
    def needs_bounds(self) -> bool:
        return self not in (Signal.RAW_LOSSES, Signal.RAW_REWARDS)


class Conversion(NamedTuple):
    """The map from a value to (value − origin) / unit. A division keeps the bounds exact."""

    origin: float
    unit: float

    def __call__(self, values: Any) -> Any:
        return (values - self.origin) / self.unit

    def inverse(self, converted: Any) -> Any:
        return converted * self.unit + self.origin


class Units(NamedTuple):
    """What an environment emits: `kind` is "rewards" or "losses", within declared bounds."""

    kind: str
    low: float = -math.inf
    high: float = math.inf

    @classmethod
    def within(cls, kind: str, bounds: Any) -> "Units":
        pair = float_array("bounds", bounds)
        if pair.shape != (2,) or not pair[0] < pair[1]:
            raise InputError(f"bounds must be a pair (low, high) with low < high, but is {bounds!r}.")
        FINITE.check("bounds", pair)
        return cls(kind, float(pair[0]), float(pair[1]))

    @property
    def is_bounded(self) -> bool:
        return math.isfinite(self.low) and math.isfinite(self.high)

    def snapped(self, values: Any) -> Any:
        """A float32 value at a bound may have rounded to just beyond it."""
        with np.errstate(over="ignore"):
            low, high = (np.float32(bound).item() for bound in (self.low, self.high))
        xp = namespace(values)
        return xp.where(values == low, self.low, xp.where(values == high, self.high, values))

    def check(self, name: str, values: Any) -> None:
        Interval(self.low, self.high).check(
            name, self.snapped(values), "Correct it, or declare bounds=(low, high) that hold it."
        )

    def as_losses(self, values: Any) -> Any:
        return values if self.kind == "losses" else -values

    def least_loss(self, values: Any) -> Any:
        return self.as_losses(values).min(-1)

    def excess(self, values: Any) -> Any:
        """How far each entry falls short of the best along the last axis."""
        losses = self.as_losses(values)
        return losses - losses.min(-1, keepdims=True)

    def conversion(self, signal: Signal) -> Conversion:
        same_kind = self.kind.upper() in signal.name
        if not signal.needs_bounds:
            return Conversion(0.0, 1.0 if same_kind else -1.0)
        if signal is Signal.CENTRED_LOSSES:
            return Conversion((self.low + self.high) / 2, (self.high - self.low) / (2 if same_kind else -2))
        # A learner that takes signed losses adapts to their size, so a zero between the bounds stays zero.
        if signal is Signal.SCALED_LOSSES or (signal is Signal.SIGNED_LOSSES and self.low < 0 < self.high):
            return Conversion(0.0, max(self.high, -self.low) * (1 if same_kind else -1))
        return (
            Conversion(self.low, self.high - self.low)
            if same_kind
            else Conversion(self.high, self.low - self.high)
        )
