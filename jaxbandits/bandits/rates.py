"""Default learning rates, and the schedules that change a rate during a run."""

import math
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxbandits.core.checks import namespace
from jaxbandits.core.ignored import GIVEN, Ignored
from jaxbandits.core.problem import Problem
from jaxbandits_kernels.solvers.numerics import rarely

# The fields that only set the default of `eta`.
RATE_TUNING = Ignored("max_rate", "path_length", "rate_scale", eta=GIVEN)


def log_horizon(problem: Problem) -> float:
    """ln T, taken as ln 3 for shorter horizons, which the theorems leave out."""
    return math.log(max(problem.horizon, 3))


def capped(rate: Any, cap: Any) -> Any:
    """The smaller of the two, either of which may be traced."""
    return namespace(rate, cap).minimum(rate, cap)


class Doubling(NamedTuple):
    """A rate η that halves, with a restart, once the epoch's variance reaches level/η²."""

    rate: Array
    variance: Array
    restarts: Array

    @classmethod
    def start(cls, rate: ArrayLike) -> "Doubling":
        return cls(jnp.asarray(rate, float), jnp.zeros(()), jnp.int32(0))

    @staticmethod
    def level(problem: Problem, scale: Any) -> Any:
        """The default level, scale² K ln T / 3."""
        return scale**2 * problem.actions * log_horizon(problem) / 3

    def after(self, variance: Array, level: ArrayLike) -> tuple["Doubling", Array]:
        """The schedule after a round, and whether to restart."""
        total = self.variance + variance
        is_due = total * self.rate**2 >= level
        schedule = Doubling(
            rate=jnp.where(is_due, self.rate / 2, self.rate),
            variance=jnp.where(is_due, 0, total),
            restarts=jnp.where(is_due, self.restarts + 1, self.restarts),
        )
        return schedule, is_due


class RisingRates(NamedTuple):
    """A rate per arm, which grows whenever the arm's probability falls below its trigger, 1/ρ."""

    rates: Array
    triggers: Array

    @classmethod
    def start(cls, arms: int, rate: ArrayLike) -> "RisingRates":
        return cls(jnp.full(arms, rate, float), jnp.full(arms, 1 / (2 * arms), float))

    def is_due(self, probabilities: Array) -> Array:
        return probabilities < self.triggers

    def after(self, probabilities: Array, growth: ArrayLike) -> "RisingRates":
        """The schedule after a round with these probabilities."""

        def raised(old: RisingRates) -> RisingRates:
            is_due = old.is_due(probabilities)
            return RisingRates(
                jnp.where(is_due, growth * old.rates, old.rates),
                jnp.where(is_due, probabilities / 2, old.triggers),
            )

        return rarely(self.is_due(probabilities).any(), raised, self)


def rate_growth(problem: Problem) -> float:
    """κ = exp(1/ln T), so that log₂ T increases multiply a rate by less than 5."""
    return math.exp(1 / log_horizon(problem))
