"""The worlds behind environments that compute each round's values, or their means, as they go."""

from abc import abstractmethod
from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxbandits.core.checks import whole_number
from jaxbandits.core.environment import ArmWorld, Environment
from jaxbandits.core.problem import Problem, Setting
from jaxbandits.core.streams import Draws
from jaxbandits.core.units import Conversion, Units
from jaxbandits.envs.stochastic import Coins
from jaxbandits_kernels.solvers.numerics import take


class ComputedWorld(ArmWorld):
    """Regret is counted on `values`, and the learner sees them."""

    kind: str
    convert: Conversion

    @abstractmethod
    def values(self, state: Any, draws: Draws) -> Array:
        """Each arm's reward or loss in this round, in the user's units."""

    def excesses(self, state: Any, draws: Draws) -> Array:
        losses = Units(self.kind).as_losses(self.values(state, draws))
        return losses - losses.min()

    def least_loss(self, state: Any, draws: Draws) -> Array | None:
        return Units(self.kind).least_loss(self.values(state, draws))

    def observe(self, state: Any, arm: Array, draws: Draws) -> Array:
        return self.convert(take(self.values(state, draws), arm))


class ComputedCoins(ComputedWorld):
    """Regret is counted on `values`, and the learner sees Bernoulli draws of those means."""

    def observe(self, state: Any, arm: Array, draws: Draws) -> Array:
        is_one = Coins.of(take(self.values(state, draws), arm)).toss(draws.bits(arm))
        return jnp.where(is_one, self.convert(1.0), self.convert(0.0))


class UnitLosses(Environment):
    """Two arms or more, with losses in [0, 1]."""

    arms: int = 10

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set("arms", whole_number(f"{type(self).__name__}'s arms", self.arms, 2, 10**6))

    @property
    def units(self) -> Units:
        return Units("losses", 0.0, 1.0)

    def problem(self, setting: Setting, horizon: int) -> Problem:
        return Problem(setting, horizon, self.arms)


def first_and_others(arms: int, first: Any, others: Any) -> Array:
    """A value for each arm: `first` for arm 0, and `others` for the rest."""
    return jnp.where(jnp.arange(arms) == 0, first, others)
