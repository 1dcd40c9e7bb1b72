"""An adversary that corrupts another world's feedback, within a budget."""

import math
from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxbandits.core.checks import NON_NEGATIVE, POSITIVE, whole_number
from jaxbandits.core.environment import Environment, Outcome, World
from jaxbandits.core.errors import InputError, one_of
from jaxbandits.core.module import real
from jaxbandits.core.problem import Problem, Setting
from jaxbandits.core.streams import Draws
from jaxbandits.core.units import Conversion
from jaxbandits.envs.base import EnvironmentWrapper
from jaxbandits_kernels.solvers.numerics import KahanSum


class _CorruptedWorld(World):
    """Its numbers are in the learner's units. Its state is that of `inner`, and the budget spent."""

    inner: World
    attack: str
    sees_action: bool
    start: int
    budget: float
    size: float
    middle: float
    worst: float

    def init(self, draws: Draws) -> tuple[Any, KahanSum]:
        return self.inner.init(draws), KahanSum.zeros()

    def context(self, state: tuple[Any, KahanSum], draws: Draws) -> Any:
        return self.inner.context(state[0], draws)

    def step(
        self, state: tuple[Any, KahanSum], context: Any, action: Array, draws: Draws
    ) -> tuple[Any, Outcome]:
        inner, spent = state
        inner, outcome = self.inner.step(inner, context, action, draws)
        honest = outcome.feedback
        if self.attack == "mirror":
            wanted = 2 * self.middle - honest
        elif self.attack == "erase":
            wanted = jnp.full_like(honest, self.worst)
        else:
            excess: Any = outcome.excess_by_action if honest.ndim else outcome.excess
            wanted = jnp.where(excess <= 0, self.worst, honest)
        left = jnp.where(draws.t >= self.start, self.budget - spent.high - spent.low, 0)
        allowance = jnp.clip(left, 0, self.size)
        shown = jnp.clip(wanted, honest - allowance, honest + allowance)
        spent = spent.plus(abs(shown - honest).max() if self.sees_action else allowance)
        return (inner, spent), outcome._replace(feedback=shown)


class Corrupted(EnvironmentWrapper):
    """Shows the learner false values until a budget is spent. Regret is counted in the uncorrupted world.

    It wraps any world of arms, experts, contexts or linear losses, and tells the learner just what that
    world would. Each corrupted round costs `size`, which bounds the change to every action's value. So
    Σₜ maxₐ |change| ≤ budget, and the first budget/size rounds from `start` are corrupted.

    Args:
        source: The honest world.
        budget: The total corruption C, in the units of `source`.
        attack: "mirror" reflects each value about the middle of the bounds, or about 0 without bounds,
            so that the best action looks worst. "demote" gives the best actions the worst value, and
            leaves the others alone. "erase" gives every action the worst value, after which an optimist
            stays with the first that it sees pay.
        size: The most that a value may change. By default the width of the bounds.
        start: The number of honest rounds that come first.
        sees_action: Whether the adversary moves after the learner, and pays only for the change that it
            makes to the value shown. It is then much stronger, and most guarantees do not cover it.

    Example:
        >>> env = jb.envs.Corrupted(jb.envs.Bernoulli(rewards=[0.4, 0.6]), budget=100)

    Reference:
        Lykouris, Mirrokni and Paes Leme (2018), Stochastic bandits robust to adversarial corruptions.
    """

    budget: float = real(NON_NEGATIVE)
    attack: str = "mirror"
    size: float | None = real(POSITIVE, default=None)
    start: int = 0
    sees_action: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.source, Environment):
            raise InputError(f"Corrupted's source must be an environment, but is {self.source!r}.")
        if self.source.supports("episodic"):
            raise InputError(
                f"Corrupted changes single values, but {type(self.source).__name__} gives episodes."
            )
        one_of("Corrupted's attack", self.attack, ("mirror", "demote", "erase"))
        self._set("start", whole_number("Corrupted's start", self.start, 0))
        if self.size is None and not self.units.is_bounded:
            raise InputError(
                f"{type(self.source).__name__} has no bounds, so Corrupted needs size=, the most that it may "
                "change a value."
            )

    @property
    def has_bounded_feedback(self) -> bool:
        return self.source.has_bounded_feedback and self.units.is_bounded

    def supports(self, setting: Setting) -> bool:
        return setting != "olo" and self.source.supports(setting)

    def problem(self, setting: Setting, horizon: int) -> Problem:
        if setting == "convex" and self.attack == "demote":
            raise InputError("On a convex set no learner plays the very best point. Use attack='mirror'.")
        return self.source.problem(setting, horizon)

    def prepare(self, problem: Problem, convert: Conversion) -> _CorruptedWorld:
        kind, low, high = self.units
        middle = (low + high) / 2 if math.isfinite(high - low) else 0.0
        size = high - low if self.size is None else self.size
        return _CorruptedWorld(
            self.source.prepare(problem, convert),
            self.attack,
            self.sees_action,
            self.start,
            self.budget / abs(convert.unit),
            size / abs(convert.unit),
            convert(middle),
            convert(high if kind == "losses" else low),
        )
