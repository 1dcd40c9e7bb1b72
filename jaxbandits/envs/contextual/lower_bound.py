"""The instance on which no learner gains much from a predictor whose error is above √T."""

import math
from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbandits.core.checks import NON_NEGATIVE, namespace, whole_number
from jaxbandits.core.environment import Environment, Outcome, World
from jaxbandits.core.module import real
from jaxbandits.core.problem import Problem, Setting
from jaxbandits.core.streams import Draws
from jaxbandits.core.units import Conversion, Units
from jaxbandits.envs.contextual.base import arm_of, check_class_size, draw_below
from jaxbandits.settings.contextual import Context, ContextualProblem
from jaxbandits_kernels.solvers.numerics import take


class _HidingWorld(World):
    contexts: int
    arms: int
    cyclic: bool
    gap: float
    # How far the hidden arm's loss falls below its prediction.
    drop: float
    convert: Conversion

    def _predicted(self) -> Array:
        return 0.5 + self.gap * (jnp.arange(self.arms) > 0)

    def context(self, state: None, draws: Draws) -> Context:
        if self.cyclic:
            number = draws.t % self.contexts
        else:
            number = draw_below(self.contexts, draws.independent("context"))
        return Context(number, None, self.convert(self._predicted()))

    def step(self, state: None, context: Context, action: Array, draws: Draws) -> tuple[Any, Outcome]:
        # The first round's draws fix the hidden arm and context for the whole run.
        first = Draws(draws.run, jnp.int32(0))
        is_here = context.number == draw_below(self.contexts, first.independent("hidden context"))
        is_hidden = np.arange(self.arms) == 1 + draw_below(self.arms - 1, first.independent("hidden arm"))
        losses = self._predicted() - jnp.where(is_here & is_hidden, self.drop, 0)
        arm = arm_of(action, context)
        excesses = losses - losses.min()
        by_action: Any = context.number, excesses
        return state, Outcome(self.convert(take(losses, arm)), take(excesses, arm), by_action)


class ContextualLowerBound(Environment):
    """The worlds of Theorem 17, in one of which any learner has regret of order min(√𝓔 (KT)^¼, √(KT)).

    There are ⌈√(T/K)⌉ equally likely contexts. In each, the losses are predicted to be ½ for arm 0 and
    ½ + σ for the others, with σ = min(½, √𝓔 / (2 (KT)^¼)). The policies play arm 0 always, or in all
    contexts but one. The horizon thus shapes the world.

    Args:
        arms: K.
        error: The bound 𝓔 on the predictor's total error, which learners are told.
        hidden: Whether one other arm in one context, drawn for each run, has the loss ½ − σ instead.
            If not, the predictor is exact, and regret is the cost of looking for that arm.
        cyclic: Whether contexts come in turn, as in the adversarial form, rather than at random.

    Example:
        >>> env = jb.envs.ContextualLowerBound(arms=2, error=10)

    Reference:
        Wei, Luo and Agarwal (2020), Taking a hint: how to leverage loss predictors in contextual bandits?
    """

    arms: int = 2
    error: float = real(NON_NEGATIVE, default=1.0)
    hidden: bool = True
    cyclic: bool = False
    settings: ClassVar[tuple[Setting, ...]] = ("contextual",)
    stationary: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set("arms", whole_number("ContextualLowerBound's arms", self.arms, 2))

    @property
    def units(self) -> Units:
        return Units("losses", 0.0, 1.0)

    def _count_contexts(self, horizon: int) -> int:
        return math.ceil(math.sqrt(horizon / self.arms))

    def problem(self, setting: Setting, horizon: int) -> ContextualProblem:
        contexts = self._count_contexts(horizon)
        check_class_size("ContextualLowerBound", (self.arms - 1) * contexts + 1, contexts)
        deviations = [arm * np.eye(contexts, dtype=np.int32) for arm in range(1, self.arms)]
        policies = np.concatenate([np.zeros((1, contexts), np.int32), *deviations])
        return ContextualProblem(
            setting,
            horizon,
            self.arms,
            contexts=contexts,
            policies=policies,
            squared_error=self.error / horizon,
        )

    def prepare(self, problem: Problem, convert: Conversion) -> _HidingWorld:
        xp = namespace(self)
        contexts = self._count_contexts(problem.horizon)
        gap = xp.minimum(0.5, xp.sqrt(self.error) / (2 * (self.arms * problem.horizon) ** 0.25))
        drop = 2 * gap if self.hidden else 0.0
        return _HidingWorld(contexts, self.arms, self.cyclic, gap, drop, convert)
