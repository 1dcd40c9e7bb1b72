"""Bernoulli arms whose means change a little in every round."""

import math
from typing import ClassVar

import jax.numpy as jnp
from jax import Array

from jaxbandits.core.checks import UNIT, FieldRange, namespace, whole_number
from jaxbandits.core.errors import InputError, one_of
from jaxbandits.core.problem import Problem, Setting
from jaxbandits.core.streams import Draws
from jaxbandits.core.units import Conversion, Units
from jaxbandits.envs.bandit.computed import ComputedCoins
from jaxbandits.envs.base import RewardsOrLosses
from jaxbandits_kernels.solvers.numerics import take


class _DriftingWorld(ComputedCoins):
    knots: Array
    period: int
    easing: str

    def values(self, state: None, draws: Draws) -> Array:
        segments = len(self.knots) - 1
        position = (draws.t % self.period).astype(float) * (segments / self.period)
        segment = jnp.minimum(position.astype(jnp.int32), segments - 1)
        share = position - segment
        if self.easing == "cosine":
            share = (1 - jnp.cos(math.pi * share)) / 2
        start = take(self.knots, segment)
        end = take(self.knots, segment + 1)
        return start + share * (end - start)


class Drift(RewardsOrLosses, kw_only=True):
    """Bernoulli arms whose means glide through rows of means, given as `rewards=` or as `losses=`.

    The rows are evenly spaced, from the first round to the end of the horizon. Regret is counted on the
    means, against the best arm of each round, unless another comparator is asked for.

    Args:
        period: If given, the means keep going through the rows and back to the first, in this many rounds.
        easing: "linear", or "cosine", with which two rows and a period make a sine wave.

    Example:
        >>> env = jb.envs.Drift(rewards=[[0.2, 0.8], [0.8, 0.2]], period=2000, easing="cosine")
    """

    period: int | None = None
    easing: str = "linear"
    comparator: ClassVar[str] = "dynamic"
    smooth = ("actions",)

    def __post_init__(self) -> None:
        name = self._read_values(2)
        UNIT.check(name, self.values, "A Bernoulli mean is a probability.")
        if len(self.values) < 2:
            raise InputError(f"{name} must have two rows of means or more, but has one.")
        one_of("Drift's easing", self.easing, ("linear", "cosine"))
        if self.period is not None:
            self._set("period", whole_number("Drift's period", self.period, len(self.values)))

    @property
    def units(self) -> Units:
        return Units(self.kind, 0.0, 1.0)

    def range_of(self, name: str) -> FieldRange:
        return FieldRange(UNIT, 1.0, is_probability=True, moves_best=True)

    def problem(self, setting: Setting, horizon: int) -> Problem:
        return Problem(setting, horizon, self.values.shape[1])

    def prepare(self, problem: Problem, convert: Conversion) -> _DriftingWorld:
        knots = self.values
        if self.period:
            knots = namespace(knots).concatenate([knots, knots[:1]])
        return _DriftingWorld(self.kind, convert, knots, self.period or problem.horizon, self.easing)
