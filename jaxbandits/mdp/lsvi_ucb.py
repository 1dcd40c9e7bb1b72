"""LSVI-UCB: optimistic least-squares value iteration for linear MDPs."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxbandits.core.checks import NON_NEGATIVE, POSITIVE, namespace
from jaxbandits.core.corruption import RegretBound
from jaxbandits.core.episodic import EpisodicProblem
from jaxbandits.core.ignored import GIVEN, Ignored
from jaxbandits.core.learner import Decision, WithConstants
from jaxbandits.core.module import real, static
from jaxbandits.core.problem import Episode, Problem
from jaxbandits.core.units import Signal
from jaxbandits.mdp.base import CONFIDENCE, PolicyLearner, union_log, with_default_bonus
from jaxbandits.mdp.regression import Regression
from jaxbandits_kernels.solvers.numerics import take


class LSVIUCB(WithConstants, PolicyLearner):
    """Fits each step's Q by ridge regression, and acts greedily on it plus a bonus, on rewards in [0, 1].

    Backwards over the H steps, w regresses r + V(s′) on φ over all past episodes, with design
    Λ = λI + Σ φφᵀ, and Q = ⟨φ, w⟩ + β ‖φ‖ under Λ⁻¹. A world without features gets one-hot ones.

    Args:
        beta: β. Published, it is bonus · d H √L, with L = ln(2 d T H/δ). The practical one is bonus · √(H L).
        bonus: The factor in β. The paper leaves it open, and "published" takes 1, which keeps every value
            at its cap for d² L visits or more. The practical one is the larger of 0.2 and 0.3/√H, from
            `benchmarks/calibration/mdp.py`.
        regulariser: λ; published, 1.
        delta: The confidence level δ.
        corruption: θ, the √(t Σ c²) of the episodes' corruptions c to withstand, on returns scaled to [0, 1].
            It adds Hθ/√t to β. Within it, regret is of order √(d³ t) + dθ, up to powers of H.
        constants: "practical" or "published".

    Example:
        >>> learner = jb.mdp.LSVIUCB()

    Guarantee:
        Regret Õ(√(d³ H⁴ T)) over T episodes of a fixed linear MDP, with high probability, for the published β
        with a large enough `bonus`.

    Departures:
        A practical β and λ by default. V = max Q is clipped to [0, steps left] rather than capped by H, and
        the policy is greedy for the unclipped Q, mixing uniformly over exact ties.

    Reference:
        Jin, Yang, Wang and Jordan (2020), Provably efficient reinforcement learning with linear function
        approximation. `corruption` is after Wei, Dann and Zimmert (2022), A model selection approach for
        corruption robust reinforcement learning.
    """

    beta: float = real(NON_NEGATIVE, default=None)
    bonus: float = real(NON_NEGATIVE, default=None, indirect=True)
    regulariser: float = real(POSITIVE, default=None)
    delta: float = real(CONFIDENCE, default=0.05, indirect=True)
    corruption: float | None = real(NON_NEGATIVE, default=None)
    constants: str = static(default="practical", kw_only=True)
    overridden = (Ignored("bonus", beta=GIVEN), Ignored("delta", beta=GIVEN, unless_wrapped=True))
    cobe_scale: ClassVar[float] = 0.01
    presets: ClassVar[Mapping[str, Mapping[str, float]]] = {
        "practical": {"bonus": 0.2, "regulariser": 0.1},
        "published": {"bonus": 1, "regulariser": 1},
    }
    master_constants: ClassVar = {
        "frequency": 0.6,
        "shortest": 2.8,
        "factor1": 0.31,
        "factor2": 1.2,
        "bonus": 0.3,
        "steps": 2,
    }

    @property
    def signal(self) -> Signal:
        return Signal.REWARDS

    def _log_factor(self, problem: EpisodicProblem) -> float:
        return union_log(2 * problem.dimension * problem.horizon * problem.steps, self.delta)

    def resolve(self, problem: Problem) -> Self:
        assert isinstance(problem, EpisodicProblem)
        problem.check_linear_transitions("LSVIUCB")
        size = problem.dimension * problem.steps if self.constants == "published" else problem.steps**0.5
        learner = with_default_bonus(self, size).with_defaults(**self.presets[self.constants])
        return learner.with_defaults(beta=learner.bonus * size * self._log_factor(problem) ** 0.5)

    def init(self, problem: Problem, key: Array) -> Regression:
        assert isinstance(problem, EpisodicProblem)
        return Regression.start(problem, self.regulariser)

    def plan(self, state: Regression) -> tuple[Array, Array]:
        """The policy, (steps, states, actions), and its optimistic values, (steps, states)."""
        beta: Any = self.beta
        if self.corruption is not None:
            beta += (
                len(state.rewards) * self.corruption / jnp.sqrt(jnp.maximum(state.episodes, 1).astype(float))
            )
        return state.plan(lambda squared_widths: beta * jnp.sqrt(squared_widths))

    def act(self, state: Regression, context: Array, key: Array) -> Decision:
        policy, values = self.plan(state)
        return Decision(policy, {"values": values})

    def update(self, state: Regression, decision: Decision, feedback: Episode, key: Array) -> Regression:
        return state.add(feedback)

    def optimistic_value(self, state: Regression, context: Array) -> Array:
        return take(self.plan(state)[1][0], context) / len(state.rewards)

    def regret_rate(self, problem: Problem, rounds: ArrayLike) -> Array:
        assert isinstance(problem, EpisodicProblem)
        # Without a bonus, the noise of the returns is still there.
        return jnp.minimum(
            jnp.maximum(self.beta, 1) * jnp.sqrt(problem.dimension * self._log_factor(problem) / rounds), 1
        )

    def regret_bound(self, problem: Any) -> RegretBound:
        width, size = namespace(self).maximum(self.beta, 1), problem.dimension
        return RegretBound("r", size * width**2 * self._log_factor(problem), size, size)
