"""Predictions of each round's values, shown before the learner acts."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbandits.core.checks import NON_NEGATIVE, float_array
from jaxbandits.core.environment import Outcome, World
from jaxbandits.core.errors import InputError
from jaxbandits.core.module import real
from jaxbandits.core.problem import Problem, Setting
from jaxbandits.core.streams import Draws
from jaxbandits.core.units import Conversion, Units
from jaxbandits.envs.base import ArmsWrapper
from jaxbandits_kernels.solvers.numerics import take
from jaxbandits_kernels.solvers.samplers import uniform_from


class _HintedWorld(World):
    source: World
    arms: int
    error: Any
    hints: Array | None
    limits: tuple[float, ...]

    def init(self, draws: Draws) -> Any:
        return self.source.init(draws)

    def context(self, state: Any, draws: Draws) -> Array:
        if self.hints is None:
            hints = self.source.step(state, None, jnp.full(self.arms, 1 / self.arms), draws)[1].feedback
        else:
            hints = take(self.hints, draws.t)
        if self.error is not None:
            noise = uniform_from(draws.independent("hints").bits(np.arange(self.arms)))
            hints += self.error * (2 * noise - 1)
        return jnp.clip(hints, *self.limits)

    def step(self, state: Any, context: Array, action: Array, draws: Draws) -> tuple[Any, Outcome]:
        return self.source.step(state, None, action, draws)


class Hinted(ArmsWrapper):
    """A world of arms that predicts each round's values. Learners use them with `prediction="hint"`.

    Hints are clipped to the source's bounds, and converted as its values are.

    Args:
        error: Each hint is the realised value plus noise, uniform within ± this, for all arms or for each.
        hints: Your own predictions, a rounds × arms array. If `error` is given too, it is added to them.

    Example:
        >>> env = jb.envs.Hinted(jb.envs.Bernoulli(losses=[0.4, 0.6]), error=0.1)
    """

    error: Any = real(NON_NEGATIVE, default=None, vector=True)
    hints: Any = None
    smooth = ("error", "hints")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.error is None and self.hints is None:
            raise InputError("Hinted needs error= for the size of its mistakes, or hints= for your own.")
        if self.hints is not None:
            self._set("hints", float_array("Hinted's hints", self.hints, 2))
            Units("losses").check("Hinted's hints", self.hints)

    @property
    def largest_norm(self) -> float | None:
        return getattr(self.source, "largest_norm", None)

    def problem(self, setting: Setting, horizon: int) -> Problem:
        problem = self.source.problem(setting, horizon)
        if np.shape(self.error) not in ((), (problem.actions,)):
            raise InputError(f"Hinted's error must be one number, or one for each of {problem.actions} arms.")
        if self.hints is not None and (len(self.hints) < horizon or self.hints.shape[1] != problem.actions):
            raise InputError(
                f"Hinted's hints have shape {self.hints.shape}, but need {horizon:,} rows or more, and "
                f"{problem.actions} columns."
            )
        return problem.replace(hints=True)

    def prepare(self, problem: Problem, convert: Conversion) -> _HintedWorld:
        return _HintedWorld(
            self.source.prepare(problem, convert),
            problem.actions,
            None if self.error is None else self.error / convert.unit,
            None if self.hints is None else convert(self.hints[: problem.horizon]),
            tuple(sorted(convert(bound) for bound in self.units[1:])),
        )
