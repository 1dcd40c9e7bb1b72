"""Arms with fixed distributions. Regret is pseudo-regret: it is counted on the means."""

import math
from typing import Any, ClassVar, NamedTuple

import jax.numpy as jnp
import jax.scipy.special
import numpy as np
import scipy.special
from jax import Array

from jaxbandits.core.checks import FINITE, NON_NEGATIVE, UNIT, FieldRange, is_traced, namespace
from jaxbandits.core.environment import ArmWorld
from jaxbandits.core.errors import InputError
from jaxbandits.core.module import real, static
from jaxbandits.core.problem import Problem, Setting
from jaxbandits.core.streams import Draws
from jaxbandits.core.units import Conversion, Units
from jaxbandits.envs.base import RewardsOrLosses
from jaxbandits_kernels.solvers.numerics import take
from jaxbandits_kernels.solvers.samplers import Bits, normal_pair_from


class Coins(NamedTuple):
    """Bernoulli draws that are the same in float32 and float64, and exact to 2⁻⁶².

    Each probability is kept as an integer threshold, in two parts of 31 bits.
    """

    high: Array
    low: Array

    @classmethod
    def of(cls, probabilities: Any) -> "Coins":
        scaled = probabilities.clip(0, 1) * 2.0**31
        high = namespace(scaled).floor(scaled)
        return cls(high.astype(np.uint32), ((scaled - high) * 2.0**31).astype(np.uint32))

    def toss(self, bits: Bits) -> Array:
        high = bits[0] >> 1
        low = bits[1] >> 1
        return (high < self.high) | ((high == self.high) & (low < self.low))


class FixedMeans(ArmWorld):
    """A world whose arms have the same excesses, `gaps`, in every round."""

    gaps: Array
    least: Array

    def excesses(self, state: None, draws: Draws) -> Array:
        return self.gaps

    def least_loss(self, state: None, draws: Draws) -> Array:
        return self.least


class _StochasticArms(RewardsOrLosses):
    stationary: ClassVar[bool] = True

    def problem(self, setting: Setting, horizon: int) -> Problem:
        return Problem(setting, horizon, len(self.values))


class _BernoulliWorld(FixedMeans):
    coins: Coins
    if_zero: float
    if_one: float

    def observe(self, state: None, arm: Array, draws: Draws) -> Array:
        return jnp.where(take(self.coins, arm).toss(draws.bits(arm)), self.if_one, self.if_zero)


class Bernoulli(_StochasticArms):
    """Arms that give 0 or 1. Pass one mean per arm, as `rewards=` or as `losses=`.

    Example:
        >>> env = jb.envs.Bernoulli(rewards=[0.5, 0.5, 0.6])
    """

    smooth = ("actions",)

    def __post_init__(self) -> None:
        UNIT.check(self._read_values(1), self.values, "A Bernoulli mean is a probability.")

    @property
    def units(self) -> Units:
        return Units(self.kind, 0.0, 1.0)

    def range_of(self, name: str) -> FieldRange:
        return FieldRange(UNIT, 1.0, is_probability=True, moves_best=True)

    def prepare(self, problem: Problem, convert: Conversion) -> _BernoulliWorld:
        gaps = self.units.excess(self.values)
        least = self.units.least_loss(self.values)
        return _BernoulliWorld(gaps, least, Coins.of(self.values), convert(0.0), convert(1.0))


class _GaussianWorld(FixedMeans):
    means: Array
    deviations: Array
    limits: tuple[float, ...]

    def observe(self, state: None, arm: Array, draws: Draws) -> Array:
        mean, deviation = take((self.means, self.deviations), arm)
        return jnp.clip(mean + deviation * normal_pair_from(draws.bits(arm))[0], *self.limits)


class Gaussian(_StochasticArms, kw_only=True):
    """Arms with normal noise. Pass one mean per arm, as `rewards=` or as `losses=`.

    Args:
        sigma: The standard deviation, for all arms or for each.
        bounds: If given, draws are clipped to (low, high), and regret is counted on the exact means
            of the clipped draws. Without it, learners that need bounded feedback are refused.

    Example:
        >>> env = jb.envs.Gaussian(rewards=[0.4, 0.6], sigma=0.1, bounds=(0, 1))
    """

    sigma: Any = real(NON_NEGATIVE, default=1.0, vector=True)
    bounds: tuple[float, float] | None = static(default=None, kw_only=True)
    smooth = ("actions", "rewards", "losses", "sigma")

    def __post_init__(self) -> None:
        super().__post_init__()
        name = self._read_values(1)
        if np.shape(self.sigma) not in ((), self.values.shape):
            raise InputError(
                f"Gaussian's sigma must be one number or one per arm, but has shape {self.sigma.shape}."
            )
        if self.bounds is None:
            FINITE.check(name, self.values)
        else:
            self._set("bounds", self.units[1:])
            self.units.check(name, self.values)

    @property
    def units(self) -> Units:
        return Units(self.kind) if self.bounds is None else Units.within(self.kind, self.bounds)

    @property
    def variation(self) -> float:
        if is_traced(self):
            return super().variation
        return float(max(2 * np.max(self.sigma), np.ptp(self.values)))

    @property
    def spread(self) -> float:
        return min(super().spread, self.variation or 1.0)

    def prepare(self, problem: Problem, convert: Conversion) -> _GaussianWorld:
        units = self.units
        means = self.values
        sigmas = self.sigma + np.zeros(means.shape)
        if units.is_bounded:
            clipped_up = _mean_overshoot(means - units.low, sigmas)
            clipped_down = _mean_overshoot(units.high - means, sigmas)
            means = means + clipped_up - clipped_down
        limits = tuple(sorted((convert(units.low), convert(units.high))))
        gaps = units.excess(means)
        least = units.least_loss(means)
        return _GaussianWorld(gaps, least, convert(self.values), sigmas / convert.unit, limits)


def _mean_overshoot(distance: Any, sigma: Any) -> Any:
    """E max(σZ − distance, 0), for a standard normal Z."""
    xp = namespace(distance, sigma)
    special = jax.scipy.special if is_traced((distance, sigma)) else scipy.special
    z = distance / xp.where(sigma > 0, sigma, 1)
    return sigma * (xp.exp(-z * z / 2) / math.sqrt(2 * math.pi) - z * special.ndtr(-z))
