"""Losses whose three path lengths are set apart."""

import math

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbandits.core.checks import NON_NEGATIVE, Interval, float_array
from jaxbandits.core.errors import InputError
from jaxbandits.core.module import static
from jaxbandits.core.problem import Problem
from jaxbandits.core.streams import Draws
from jaxbandits.core.units import Conversion
from jaxbandits.envs.bandit.computed import ComputedWorld, UnitLosses


class _PulsingWorld(ComputedWorld):
    rest: np.ndarray
    heights: np.ndarray
    # Arrays, so that path lengths share one compilation.
    cycles: np.ndarray
    quarter: np.ndarray

    def values(self, state: None, draws: Draws) -> Array:
        """In the four quarters of a cycle, the arms are at rest, out one way, at rest, and out the other."""
        arms = len(self.rest)
        quarters = draws.t // self.quarter
        cycle = quarters >> 2
        # One random bit for each arm gives its direction in this cycle.
        packed = Draws(draws.run, cycle).bits(np.arange(math.ceil(arms / 32)))[0]
        bits = ((packed[:, None] >> np.arange(32, dtype=np.uint32)[None]) & 1).ravel()[:arms]
        is_out = ((quarters & 1) == 1) & (cycle < self.cycles)
        sign = jnp.where(is_out, 2 - (quarters & 3), 0).astype(float)
        return jnp.clip(self.rest + jnp.where(bits == 1, sign, -sign) * self.heights, 0, 1)


class PathLength(UnitLosses):
    """Losses with exactly the path lengths that you set, whatever the horizon. The first arm is best.

    The first arm rests at (1 − gap)/2, and the others at (1 + gap)/2. In each of several equal cycles, every
    arm leaves its rest in a random direction, returns, leaves the other way, and returns. So the total
    losses are those at rest. The second arm moves by `largest`, and the later ones share what is left of
    `total`. Lengths are counted from the first round's losses, not from zero.

    Args:
        largest: V∞ = Σₜ maxᵢ |ℓₜ,ᵢ − ℓₜ₋₁,ᵢ|, at most about T (1 − gap)/2.
        best: V*, the first arm's own path length. By default `largest`.
        total: V₁, the sum of all arms' path lengths. By default every other arm moves by `largest`.
        gap: By how much the first arm is best, on average.

    Example:
        >>> env = jb.envs.PathLength(arms=10, largest=100, best=5, total=400)
    """

    largest: float = static(default=10.0)
    best: float | None = static(default=None)
    total: float | None = static(default=None)
    gap: float = static(default=0.2)

    def __post_init__(self) -> None:
        super().__post_init__()
        for field in ("largest", "best", "total", "gap"):
            value = getattr(self, field)
            name = f"PathLength's {field}"
            if value is not None or field in ("largest", "gap"):
                self._set(field, float(float_array(name, [value], 1)[0]))
                allowed = Interval(0, 0.99, open=True) if field == "gap" else NON_NEGATIVE
                allowed.check(name, getattr(self, field))
        self.lengths()

    def lengths(self) -> np.ndarray:
        """Each arm's path length."""
        best = self.largest if self.best is None else self.best
        others = self.arms - 1
        Interval(0, self.largest).check("PathLength's best", best, "No arm moves by more than largest.")
        leaders = [best] if best == self.largest else [best, self.largest]
        most = best + others * self.largest
        total = most if self.total is None else self.total
        Interval(sum(leaders) * (1 - 1e-12), most * (1 + 1e-12)).check(
            "PathLength's total", total, "Change it, or largest, best or arms."
        )
        followers = self.arms - len(leaders)
        return np.append(leaders, np.full(followers, max(total - sum(leaders), 0) / max(followers, 1)))

    def prepare(self, problem: Problem, convert: Conversion) -> _PulsingWorld:
        room = (1 - self.gap) / 2
        cycles = max(math.ceil(self.largest / (4 * room) - 1e-9), 1)
        quarter = (problem.horizon - 1) // (4 * cycles)
        if not quarter and self.largest:
            raise InputError(
                f"PathLength's largest is {self.largest:g}, which needs a horizon of {4 * cycles + 1:,} or "
                f"more, but horizon is {problem.horizon:,}."
            )
        rest = np.where(np.arange(self.arms) == 0, room, 1 - room)
        timing = np.array(cycles, np.int32), np.array(max(quarter, 1), np.int32)
        return _PulsingWorld("losses", convert, rest, self.lengths() / (4 * cycles), *timing)
