"""Named instances in which one arm, the first, stands apart."""

import math
from typing import ClassVar

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbandits.core.checks import NON_NEGATIVE, UNIT, Interval, fails, float_array, namespace, rounding
from jaxbandits.core.environment import World
from jaxbandits.core.errors import InputError
from jaxbandits.core.module import real, static
from jaxbandits.core.problem import Problem
from jaxbandits.core.streams import Draws
from jaxbandits.core.units import Conversion
from jaxbandits.envs.bandit.computed import ComputedCoins, ComputedWorld, UnitLosses, first_and_others
from jaxbandits.envs.stochastic import Bernoulli


class SmallLoss(UnitLosses):
    """Bernoulli arms, of which the first has a small total loss, however long the horizon.

    Args:
        best_loss: L*, the first arm's expected loss over the horizon.
        others: The mean loss of each other arm.

    Example:
        >>> env = jb.envs.SmallLoss(arms=10, best_loss=100)
    """

    best_loss: float = real(NON_NEGATIVE, default=10.0)
    others: float = real(UNIT, default=0.5)
    stationary: ClassVar[bool] = True

    def prepare(self, problem: Problem, convert: Conversion) -> World:
        best = self.best_loss / problem.horizon
        if fails(best > self.others * (1 + rounding(self)), self):
            raise InputError(
                f"SmallLoss's best_loss is {self.best_loss:g}, more than the "
                f"{self.others * problem.horizon:g} that the other arms lose in {problem.horizon:,} rounds."
            )
        means = namespace(self).where(np.arange(self.arms) == 0, best, self.others)
        return Bernoulli(losses=means).prepare(problem, convert)


class _AlternatingWorld(ComputedCoins):
    arms: int
    gap: float
    changes: np.ndarray

    def values(self, state: None, draws: Draws) -> Array:
        phase = jnp.searchsorted(self.changes, draws.t, side="right", method="scan_unrolled")
        return jnp.where(phase % 2 == 0, 0, 1 - self.gap) + self.excesses(state, draws)

    def excesses(self, state: None, draws: Draws) -> Array:
        return first_and_others(self.arms, 0, self.gap)


class StochasticallyConstrained(UnitLosses):
    """Bernoulli arms whose means jump together, so that the first is always best by `gap`.

    The mean losses of (the first arm, the others) alternate between (0, gap) and (1 − gap, 1). Phase k,
    from 0, lasts ⌈growthᵏ⌉ rounds. Learners that average each arm's past compare different phases.

    Example:
        >>> env = jb.envs.StochasticallyConstrained(arms=8, gap=0.125)

    Reference:
        Zimmert and Seldin (2021), Tsallis-INF: an optimal algorithm for stochastic and adversarial bandits.
    """

    gap: float = real(UNIT, default=0.125)
    growth: float = static(default=1.6)
    stationary: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        name = "StochasticallyConstrained's growth"
        Interval(1.01, 1e6).check(name, float_array(name, [self.growth], 1)[0])

    def prepare(self, problem: Problem, convert: Conversion) -> World:
        phases = 1 + math.ceil(math.log(problem.horizon, self.growth))
        changes = np.ceil(float(self.growth) ** np.arange(phases)).cumsum().clip(max=2**31 - 1)
        return _AlternatingWorld("losses", convert, self.arms, self.gap, changes.astype(np.int32))


class _TrapWorld(ComputedWorld):
    arms: int
    gap: float
    change: int

    def values(self, state: None, draws: Draws) -> Array:
        is_late = draws.t >= self.change
        return first_and_others(self.arms, is_late.astype(float), jnp.where(is_late, 0, self.gap))


class Exp3Trap(UnitLosses):
    """Fixed losses on which Exp3's regret is small on average, but in a few runs grows linearly with T.

    In the first half the first arm loses 0 and the others `gap`. In the second it loses 1, and they 0.
    A rare pull in the first half can inflate an arm's estimated loss so much that Exp3 never returns to it.

    Example:
        >>> env = jb.envs.Exp3Trap(gap=0.3)

    Reference:
        Lattimore and Szepesvári (2020), Bandit Algorithms, the exercises of chapter 11.
    """

    arms: int = 2
    gap: float = real(UNIT, default=0.3)

    def prepare(self, problem: Problem, convert: Conversion) -> World:
        return _TrapWorld("losses", convert, self.arms, self.gap, problem.horizon // 2)
