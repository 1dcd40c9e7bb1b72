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
from jaxbandits.envs.linear.action_sets import action_set, checked_actions
from jaxbandits.envs.linear.worlds import (
    NOISES,
    ConvexWorld,
    FixedMeansWorld,
    LinearWorld,
    Noise,
    Path,
    StationaryDomainProblem,
    Still,
)
from jaxbandits.envs.valued import Valued

# Unit vectors that were rounded to six digits still fit unit bounds.
_ROUNDING = 1e-5
# Bounds further than this many half widths from zero would cost float32 too many digits of the means.
_MOST_OFFSET = 30


class LinearEnvironment(Valued, kw_only=True):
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
        name, values = type(self).__name__, self._read_values(self.parameter_axes)
        FINITE.check(values, self.values)
        self._set("actions", checked_actions(f"{name}'s actions", self.actions))
        if self.values.shape[-1] != self.offer.size:
            raise InputError(
                f"{values} must hold θ, a number for each of the actions' {self.offer.size} coordinates, "
                f"but has shape {self.values.shape}."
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
        if self._middle and not self.offer.allows_shift:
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
        """From the middle of the bounds, with its sign."""
        means = self.offer.extremes(namespace(parameters).atleast_2d(parameters)) - self._middle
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
    def offer(self) -> Any:
        return action_set(self.actions)

    @property
    def gains_from_float32(self) -> bool:
        return self.offer.suits_float32 and abs(self._middle) < _MOST_OFFSET * self._half_width

    @property
    def settings(self) -> tuple[Setting, ...]:  # type: ignore[override]
        return self.offer.settings

    @property
    def comparator(self) -> str:  # type: ignore[override]
        return "static" if self.offer.is_fixed else "dynamic"

    @property
    def units(self) -> Units:
        return Units(self.kind) if self.noise == "gaussian" else Units(self.kind, *self.bounds)

    def range_of(self, name: str) -> FieldRange | None:
        if name == self.kind:
            return FieldRange(FINITE, self._half_width / self.offer.longest, moves_best=True)
        return super().range_of(name)

    def problem(self, setting: Setting, horizon: int) -> Problem:
        problem = self.offer.problem(setting, horizon)
        if setting == "linear":
            return problem.replace(
                middle_loss=self.units.as_losses(self._middle), half_width=self._half_width
            )
        return (
            StationaryDomainProblem(**vars(problem)) if setting == "convex" and self.stationary else problem
        )

    @abstractmethod
    def path(self, horizon: int) -> Path:
        """How θ moves."""

    @property
    def mean_function(self) -> Any:
        return None

    def prepare(self, problem: Problem, convert: Conversion) -> World:
        offer, path, link = self.offer, self.path(problem.horizon), self.mean_function
        noise = Noise(self.noise, 0.0 if self.sigma is None else self.sigma, *self.bounds, *convert)
        sign, is_shown = self.units.as_losses(1.0), problem.setting == "linear"
        if problem.setting == "convex":
            return ConvexWorld(
                path, noise, sign, offer.least(sign * self.values) if self.stationary else None
            )
        world = LinearWorld(offer, path, noise, sign, link, is_shown)
        if type(path) is not Still or not offer.is_fixed:
            return world
        means = world.means(offer.vectors, self.values)
        shown = offer.vectors if is_shown else None
        return FixedMeansWorld(shown, means, self.units.excess(means), (sign * means).min(), noise)
