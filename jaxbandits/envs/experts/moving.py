"""Experts whose losses drift, or whose leader changes."""

from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbandits.core.checks import UNIT, Interval, namespace, whole_number
from jaxbandits.core.environment import ArmWorld, Environment, Outcome
from jaxbandits.core.errors import InputError
from jaxbandits.core.module import real
from jaxbandits.core.problem import Problem, Setting
from jaxbandits.core.streams import Draws
from jaxbandits.core.units import Conversion, Units
from jaxbandits.envs.base import BuiltForHorizon
from jaxbandits.envs.piecewise import Piecewise
from jaxbandits.envs.stochastic import Bernoulli
from jaxbandits_kernels.solvers.numerics import take
from jaxbandits_kernels.solvers.samplers import uniform_from


class _WalkWorld(ArmWorld):
    experts: int
    steps: Any
    low: Any
    high: Any
    convert: Conversion

    def _uniforms(self, draws: Draws) -> Array:
        return uniform_from(draws.bits(np.arange(self.experts)))

    def init(self, draws: Draws) -> Array:
        return self.low + (self.high - self.low) * self._uniforms(draws.independent("start"))

    def excesses(self, state: Array, draws: Draws) -> Array:
        return state - state.min()

    def least_loss(self, state: Array, draws: Draws) -> Array:
        return state.min()

    def observe(self, state: Array, arm: Array, draws: Draws) -> Array:
        return self.convert(take(state, arm))

    def step(self, state: Array, context: None, action: Array, draws: Draws) -> tuple[Array, Outcome]:
        moved = state + self.steps * (2 * self._uniforms(draws) - 1)
        reflected = 2 * jnp.clip(moved, self.low, self.high) - moved
        return jnp.clip(reflected, self.low, self.high), super().step(state, context, action, draws)[1]


class RandomWalk(Environment):
    """Each expert's loss starts at random between `low` and `high`, and drifts, bouncing off those limits.

    Regret is counted on the realised losses. Each argument but the first is one number, or one per expert.

    Args:
        step: Each round a loss moves by an amount that is uniform within ± this.

    Example:
        >>> env = jb.envs.RandomWalk(experts=5, step=0.001)
    """

    experts: int = 10
    step: Any = real(UNIT, default=0.01, vector=True)
    low: Any = real(UNIT, default=0.0, vector=True)
    high: Any = real(UNIT, default=1.0, vector=True)
    smooth = ("actions",)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set("experts", whole_number("RandomWalk's experts", self.experts, 1))
        for name in self.leaf_fields():
            if np.shape(getattr(self, name)) not in ((), (self.experts,)):
                raise InputError(f"RandomWalk's {name} must be one number, or a list of {self.experts}.")
        UNIT.check("RandomWalk's (high − low)", self.high - self.low)

    @property
    def units(self) -> Units:
        return Units("losses", 0.0, 1.0)

    def problem(self, setting: Setting, horizon: int) -> Problem:
        return Problem(setting, horizon, self.experts)

    def prepare(self, problem: Problem, convert: Conversion) -> _WalkWorld:
        return _WalkWorld(self.experts, self.step, self.low, self.high, convert)


class SwitchingBest(BuiltForHorizon):
    """Bernoulli losses of mean (1 + gap)/2, but (1 − gap)/2 for a leader that changes at even intervals.

    The experts lead in turn. Regret is counted on the means, against each round's leader.

    Example:
        >>> env = jb.envs.SwitchingBest(experts=10, switches=4, gap=0.2)
    """

    experts: int = 10
    switches: int = 4
    gap: float = real(Interval(0, 1), default=0.2)
    comparator: ClassVar[str] = "dynamic"
    smooth = ("actions",)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set("experts", whole_number("SwitchingBest's experts", self.experts, 2))
        self._set("switches", whole_number("SwitchingBest's switches", self.switches, 1, 10_000))

    def build(self, horizon: int) -> Piecewise:
        count = self.switches + 1
        leads = np.arange(count)[:, None] % self.experts == np.arange(self.experts)
        means = namespace(self.gap).where(leads, 1 - self.gap, 1 + self.gap) / 2
        changes = np.arange(1, count) * max(horizon, count) // count
        return Piecewise([Bernoulli(losses=row) for row in means], changes.tolist())

    @property
    def units(self) -> Units:
        return Units("losses", 0.0, 1.0)
