"""The base of the linear environments."""

import math
from abc import abstractmethod
from typing import Any, ClassVar

from jaxbandits.core.checks import FINITE, NON_NEGATIVE, FieldRange, fails, namespace
from jaxbandits.core.environment import World
from jaxbandits.core.errors import InputError, one_of
from jaxbandits.core.module import real, static
from jaxbandits.core.problem import Problem, Setting
from jaxbandits.core.units import Conversion, Units
from jaxbandits.envs.base import RewardsOrLosses
from jaxbandits.envs.linear.action_sets import as_action_set, checked_actions
from jaxbandits.envs.linear.worlds import (
    NOISES,
    ConvexWorld,
    FixedMeansWorld,
    FixedParameter,
    LinearWorld,
    Noise,
    ParameterPath,
    StationaryDomainProblem,
)

# Unit vectors that were rounded to six digits still fit unit bounds.
_ROUNDING = 1e-5
# Bounds further than this many half widths from zero would cost float32 too many digits of the means.
_MOST_OFFSET = 30


class LinearEnvironment(RewardsOrLosses, kw_only=True):
    """`rewards` or `losses` holds θ, or a row for each of several. `Linear` describes the other fields."""

    actions: Any = None
    noise: str = "binary"
    sigma: float | None = real(NON_NEGATIVE, default=None)
    bounds: tuple[float, float] = static(default=(-1.0, 1.0), kw_only=True)
    parameter_axes: ClassVar[int] = 1
    # Those that some choice of `actions` gives.
    possible_settings: ClassVar[tuple[Setting, ...]] = ("linear", "bandit", "experts", "convex")

    def __post_init__(self) -> None:
        super().__post_init__()
        name = type(self).__name__
        values = self._read_values(self.parameter_axes)
        FINITE.check(values, self.values)
        self._set("actions", checked_actions(f"{name}'s actions", self.actions))
        if self.values.shape[-1] != self.action_set.size:
            raise InputError(
                f"{values} must hold θ, a number for each of the actions' {self.action_set.size} "
                f"coordinates, but has shape {self.values.shape}."
            )
        one_of(f"{name}'s noise", self.noise, NOISES)
        if (self.sigma is None) == (self.noise in ("uniform", "gaussian")):
            raise InputError(
                f"{name} takes sigma= if and only if noise is 'uniform' or 'gaussian', but has "
                f"noise={self.noise!r} and sigma={self.sigma}."
            )
        self._set("bounds", Units.within(self.kind, self.bounds)[1:])
        self._check()

    def _check(self) -> None:
        self._check_shift()
        self._check_means(self.values)

    def _check_shift(self) -> None:
        if self._middle and not self.action_set.allows_shift:
            raise InputError(
                f"{type(self).__name__}'s bounds are {self.bounds}, and learners measure from their middle. "
                "To keep the values linear, give every action a coordinate of 1, or declare bounds=(-b, b)."
            )

    @property
    def _middle(self) -> float:
        return (self.bounds[0] + self.bounds[1]) / 2

    @property
    def _half_width(self) -> float:
        return (self.bounds[1] - self.bounds[0]) / 2

    def _furthest_mean(self, parameters: Any) -> Any:
        """How far the furthest mean is from the middle of the bounds, with its sign."""
        means = self.action_set.extremes(namespace(parameters).atleast_2d(parameters)) - self._middle
        return namespace(means).where(means.max() >= -means.min(), means.max(), means.min())

    def _check_means(self, parameters: Any, extra: Any = 0.0, cause: str = "") -> None:
        if self.noise == "gaussian":
            return
        furthest = self._furthest_mean(parameters)
        if fails(abs(furthest) + extra > self._half_width * (1 + _ROUNDING), (self, parameters, extra)):
            reached = self._middle + furthest + math.copysign(extra, furthest)
            raise InputError(
                f"In {type(self).__name__}, ⟨action, θ⟩ reaches {reached:.6g}{cause}, beyond the bounds "
                f"{self.bounds}. Scale θ down, or declare the narrowest bounds=(low, high) that hold it."
            )

    @property
    def action_set(self) -> Any:
        return as_action_set(self.actions)

    @property
    def gains_from_float32(self) -> bool:
        return self.action_set.suits_float32 and abs(self._middle) < _MOST_OFFSET * self._half_width

    @property
    def settings(self) -> tuple[Setting, ...]:  # type: ignore[override]
        return self.action_set.settings

    @property
    def comparator(self) -> str:  # type: ignore[override]
        return "static" if self.action_set.is_fixed else "dynamic"

    @property
    def units(self) -> Units:
        return Units(self.kind) if self.noise == "gaussian" else Units(self.kind, *self.bounds)

    def range_of(self, name: str) -> FieldRange | None:
        if name == self.kind:
            return FieldRange(FINITE, self._half_width / self.action_set.longest, moves_best=True)
        return super().range_of(name)

    def problem(self, setting: Setting, horizon: int) -> Problem:
        problem = self.action_set.problem(setting, horizon)
        if setting == "linear":
            return problem.replace(
                middle_loss=self.units.as_losses(self._middle), half_width=self._half_width
            )
        if setting == "convex" and self.stationary:
            return StationaryDomainProblem(**vars(problem))
        return problem

    @abstractmethod
    def path(self, horizon: int) -> ParameterPath:
        """How θ moves."""

    @property
    def mean_function(self) -> Any:
        """What turns ⟨action, θ⟩ into the mean. None is the identity."""
        return None

    def prepare(self, problem: Problem, convert: Conversion) -> World:
        action_set = self.action_set
        path = self.path(problem.horizon)
        link = self.mean_function
        noise = Noise(self.noise, 0.0 if self.sigma is None else self.sigma, *self.bounds, *convert)
        sign = self.units.as_losses(1.0)
        is_shown = problem.setting == "linear"
        if problem.setting == "convex":
            return ConvexWorld(
                path, noise, sign, action_set.least(sign * self.values) if self.stationary else None
            )
        world = LinearWorld(action_set, path, noise, sign, link, is_shown)
        if type(path) is not FixedParameter or not action_set.is_fixed:
            return world
        means = world.means(action_set.vectors, self.values)
        shown = action_set.vectors if is_shown else None
        return FixedMeansWorld(self.units.excess(means), (sign * means).min(), shown, means, noise)
