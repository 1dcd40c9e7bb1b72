"""Experts whose losses differ in size."""

import math
from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbandits.core.checks import NON_NEGATIVE, UNIT, Interval, float_array, namespace, whole_number
from jaxbandits.core.environment import Environment
from jaxbandits.core.errors import InputError
from jaxbandits.core.module import real, static
from jaxbandits.core.problem import Problem, Setting
from jaxbandits.core.streams import Draws
from jaxbandits.core.units import Conversion, Units
from jaxbandits.envs.base import BuiltForHorizon
from jaxbandits.envs.piecewise import Piecewise
from jaxbandits.envs.stochastic import Coins, FixedMeans
from jaxbandits_kernels.solvers.numerics import take


class _SignsWorld(FixedMeans):
    coins: Coins
    if_down: Array
    if_up: Array

    def observe(self, state: None, arm: Array, draws: Draws) -> Array:
        coin, down, up = take((self.coins, self.if_down, self.if_up), arm)
        return jnp.where(coin.toss(draws.bits(arm)), up, down)


class ScaledExperts(Environment, kw_only=True):
    """Expert i loses +cᵢ or −cᵢ, with mean cᵢ · biasᵢ. Learners are told the scales c.

    Args:
        biases: Each expert's mean loss as a share of its scale, in [−1, 1].

    Example:
        >>> env = jb.envs.ScaledExperts(scales=[1, 10, 100], biases=[-0.2, 0, 0.01])
    """

    scales: Any = static()
    biases: Any = real(Interval(-1, 1), vector=True)
    stationary: ClassVar[bool] = True
    smooth = ("actions",)

    def __post_init__(self) -> None:
        super().__post_init__()
        scales = float_array("ScaledExperts' scales", self.scales, 1)
        NON_NEGATIVE.check("ScaledExperts' scales", scales)
        if np.shape(self.biases) != scales.shape or not scales.any():
            raise InputError("ScaledExperts needs a bias for each scale, and some scale above 0.")
        self._set("scales", tuple(scales.tolist()))

    def range_of(self, name: str) -> Any:
        return super().range_of(name)._replace(spread=2.0, moves_best=True)  # type: ignore[union-attr]

    @property
    def units(self) -> Units:
        return Units("losses", -max(self.scales), max(self.scales))

    def problem(self, setting: Setting, horizon: int) -> Problem:
        return Problem(setting, horizon, len(self.scales), scales=np.array(self.scales))

    def prepare(self, problem: Problem, convert: Conversion) -> _SignsWorld:
        scales = np.array(self.scales)
        means = scales * self.biases
        coins = Coins.of((1 + self.biases) / 2)
        return _SignsWorld(self.units.excess(means), means.min(), coins, convert(-scales), convert(scales))


class ImpossibleTuning(BuiltForHorizon):
    """The first expert is best, and its losses are ±`scale`; the others' are ±1, with mean `gap`.

    A rate that suits the others costs regret of order √T, though the best expert's squared losses sum
    to only scale² T. Learners are not told which expert is the small one.

    Args:
        gap: By default √(ln K / T), for K experts and horizon T, which is hardest for a common rate.

    Example:
        >>> env = jb.envs.ImpossibleTuning(experts=10, scale=0.01)
    """

    experts: int = 10
    scale: float = static(default=0.01)
    gap: float | None = real(UNIT, default=None)
    stationary: ClassVar[bool] = True
    smooth = ("actions",)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set("experts", whole_number("ImpossibleTuning's experts", self.experts, 2))
        UNIT.check("ImpossibleTuning's scale", self.scale)

    def build(self, horizon: int) -> ScaledExperts:
        gap = min(1, math.sqrt(math.log(self.experts) / horizon)) if self.gap is None else self.gap
        is_other = np.arange(self.experts) > 0
        return ScaledExperts(
            scales=np.where(is_other, 1, self.scale), biases=namespace(gap).where(is_other, gap, 0)
        )

    def problem(self, setting: Setting, horizon: int) -> Problem:
        return Problem(setting, horizon, self.experts)


class IntervalTrap(BuiltForHorizon):
    """The two worlds that rule out regret of order √(Σ|ℓₜ,ᵢ|) on every interval at once.

    The first expert always loses 0. The second loses ±1, with mean −2ε until round `turn` and +2ε after
    it, where ε = min(1/4, T^(−1/5)). A learner with small regret has too little weight left on the first
    expert in the T^(3/10) rounds after the turn. The comparator is dynamic, so the regret between two
    checkpoints is that of the interval.

    Args:
        turn: The number of rounds before the change. None gives the world that never changes.

    Example:
        >>> env = jb.envs.IntervalTrap(turn=50_000)

    Reference:
        Chen-Yu Wei (2022), Robust and Adaptive Online Decision Making, Theorem 29.
    """

    turn: int | None = None
    comparator: ClassVar[str] = "dynamic"
    smooth = ("actions",)

    def __post_init__(self) -> None:
        if self.turn is not None:
            self._set("turn", whole_number("IntervalTrap's turn", self.turn, 1))

    def build(self, horizon: int) -> Environment:
        bias = 2 * min(0.25, horizon**-0.2)
        before, after = (ScaledExperts(scales=[0, 1], biases=[0, sign * bias]) for sign in (-1, 1))
        return before if self.turn is None else Piecewise([before, after], [self.turn])
