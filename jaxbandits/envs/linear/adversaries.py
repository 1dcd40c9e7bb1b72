"""Linear worlds whose θ changes. Regret is counted on ⟨action, θ⟩ for each round's θ, without the noise."""

import math
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbandits.core.checks import NON_NEGATIVE, UNIT, FieldRange, is_traced, whole_number
from jaxbandits.core.errors import InputError
from jaxbandits.core.module import real
from jaxbandits.core.problem import Problem, Setting
from jaxbandits.core.streams import Draws
from jaxbandits.envs.linear.base import LinearEnvironment
from jaxbandits.envs.linear.worlds import ParameterPath
from jaxbandits.envs.stochastic import Coins
from jaxbandits_kernels.solvers.numerics import take


class _TabulatedParameter(ParameterPath):
    rows: Array

    def at(self, state: None, draws: Draws) -> Array:
        return take(self.rows, draws.t)


class LinearTable(LinearEnvironment, kw_only=True):
    """An oblivious adversary. Pass a rounds × dimension array of θ, as `rewards=` or as `losses=`.

    The other fields are those of `Linear`, but by default there is no noise.

    Example:
        >>> env = jb.envs.LinearTable(actions=jb.domains.Ball(2), losses=[[0.6, 0.8], [-1, 0], [0, 0.5]])
    """

    noise: str = "none"
    parameter_axes: ClassVar[int] = 2

    def problem(self, setting: Setting, horizon: int) -> Problem:
        if horizon > len(self.values):
            raise InputError(f"horizon is {horizon:,}, but LinearTable has only {len(self.values):,} rounds.")
        return super().problem(setting, horizon)

    def path(self, horizon: int) -> ParameterPath:
        return _TabulatedParameter(self.values[:horizon])


class _DriftingParameter(ParameterPath):
    waypoints: Array
    period: Any

    def at(self, state: None, draws: Draws) -> Array:
        segment = draws.t // self.period
        count = len(self.waypoints)
        share = (draws.t - segment * self.period).astype(float) / self.period.astype(float)
        before, after = (take(self.waypoints, place % count) for place in (segment, segment + 1))
        return (1 - share) * before + share * after


class LinearDrift(LinearEnvironment, kw_only=True):
    """θ glides in straight lines through the rows of `rewards=` or `losses=`, and then back to the first.

    Regret is counted against the best action of each round. The other fields are those of `Linear`.

    Args:
        period: The rounds from one row to the next. By default it reaches the last row at the horizon.

    Example:
        >>> env = jb.envs.LinearDrift(actions=[[1, 0], [0, 1]], losses=[[-0.3, 0.3], [0.3, -0.3]], period=500)
    """

    period: int | None = None
    comparator = "dynamic"
    parameter_axes: ClassVar[int] = 2

    def _check(self) -> None:
        super()._check()
        if self.period is not None:
            self._set("period", whole_number("LinearDrift's period", self.period, 1))

    def path(self, horizon: int) -> ParameterPath:
        segments = max(len(self.values) - 1, 1)
        period = self.period or math.ceil(horizon / segments)
        return _DriftingParameter(self.values, np.array(period, np.int32))


class _AdaptiveParameter(ParameterPath):
    parameter: Array
    push: float
    discount: float
    centre: Array

    def init(self, draws: Draws) -> Array:
        return jnp.zeros_like(self.parameter)

    def at(self, state: Array, draws: Draws) -> Array:
        squared = state @ state
        return self.parameter + state * jnp.where(squared > 0, self.push * jax.lax.rsqrt(squared), 0)

    def react(self, state: Array, played: Array) -> Array:
        return self.discount * state + (played - self.centre)


class LinearAdversary(LinearEnvironment, kw_only=True):
    """An adaptive adversary, which adds to θ a loss in the direction that the learner has favoured.

    That direction is the discounted sum of the earlier plays, each less the centre of the action set. Regret
    is against the best fixed action in hindsight of that run. The other fields are those of `Linear`, but by
    default there is no noise.

    Args:
        strength: The length of the added vector. The default is the room that θ leaves within the bounds,
            over a bound on the length of an action.
        discount: 0 punishes the last play, and 1 the mean of all plays.

    Example:
        >>> env = jb.envs.LinearAdversary(actions=jb.domains.Ball(2), losses=[0.2, 0], discount=0.99)
    """

    noise: str = "none"
    strength: float | None = real(NON_NEGATIVE, default=None)
    discount: float = real(UNIT, default=0.9)

    def _check(self) -> None:
        super()._check()
        if self.strength is not None:
            self._check_means(self.values, self.strength * self.action_set.longest, " at that strength")
        elif is_traced(self.values):
            raise InputError("When θ is traced, LinearAdversary needs strength=.")

    def path(self, horizon: int) -> ParameterPath:
        strength = self.strength
        if strength is None:
            room = max(self._half_width - abs(self._furthest_mean(self.values)), 0)
            strength = room / self.action_set.longest
        return _AdaptiveParameter(
            self.values, self.units.as_losses(strength), self.discount, self.action_set.centre
        )


class _BernoulliParameter(ParameterPath):
    coins: Coins

    def at(self, state: None, draws: Draws) -> Array:
        bits = draws.independent("parameter").bits(np.arange(len(self.coins.high)))
        return self.coins.toss(bits).astype(float)


class LinearSmallLoss(LinearEnvironment, kw_only=True):
    """Each coordinate of θ is 1 with its probability in `losses=`, and otherwise 0. No loss is negative.

    The actions must have no negative coordinate. On a simplex the best total loss L* is about T times the
    least probability. The other fields are those of `Linear`, but by default there is no further noise.

    Example:
        >>> env = jb.envs.LinearSmallLoss(actions=jb.domains.Simplex(3), losses=[0.001, 0.2, 0.3])
    """

    noise: str = "none"

    def _check(self) -> None:
        if self.kind != "losses":
            raise InputError("LinearSmallLoss takes losses=, the probability of a loss in each coordinate.")
        UNIT.check("LinearSmallLoss's losses", self.values, "Each is a probability.")
        if self.action_set.extremes(np.eye(self.action_set.size)).min() < -1e-9 * self.action_set.longest:
            raise InputError(
                "LinearSmallLoss's actions must have no negative coordinate, as those of a Simplex."
            )
        self._check_shift()
        for value in (0, 1):
            self._check_means(np.full(self.action_set.size, value, float), cause=f" when all of θ is {value}")

    def range_of(self, name: str) -> FieldRange | None:
        if name == "losses":
            return FieldRange(UNIT, 1.0, is_probability=True, moves_best=True)
        return super().range_of(name)

    def path(self, horizon: int) -> ParameterPath:
        return _BernoulliParameter(Coins.of(self.values))
