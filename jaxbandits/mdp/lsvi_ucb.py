"""LSVI-UCB: optimistic least-squares value iteration for linear MDPs."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxbandits.core.checks import NON_NEGATIVE, POSITIVE, POSITIVE_PROBABILITY, namespace
from jaxbandits.core.corruption import RegretBound
from jaxbandits.core.ignored import GIVEN, Ignored
from jaxbandits.core.learner import Decision
from jaxbandits.core.module import derived, real
from jaxbandits.core.problem import Episode, Problem
from jaxbandits.mdp.base import Bernstein, OptimisticLearner, log_union_bound
from jaxbandits.mdp.features import whitened
from jaxbandits.mdp.lsvi import LSVIState, StepRegression
from jaxbandits.settings.episodic import EpisodicProblem
from jaxbandits_kernels.solvers.numerics import take

_HOEFFDING_REGULARISER = 0.1


class LSVIUCB(OptimisticLearner):
    """Fits each step's Q by ridge regression, and acts greedily on it plus a bonus, on rewards in [0, 1].

    Backwards over the H steps, w regresses r + V(s′) on φ over all past episodes, with design
    Λ = λI + Σ φφᵀ. A world without features gets one-hot ones. Q is ⟨φ, w⟩ plus one of two bonuses, with
    L = ln(2 d T H/δ) and ‖φ‖ under Λ⁻¹:

    - `UCBVI`'s Bernstein bonus, with ‖φ‖² for 1/n, and a variance from regressing the squares. The features
      are whitened, and the ridge shrinks towards the best outcome, so no choice of units matters.
    - β ‖φ‖, if `beta` or `bonus` is given or the constants are the published ones.

    Args:
        bernstein: By default 0.35, as in `UCBVI`.
        beta: β. Published, it is bonus · d H √L, and otherwise bonus · √(H L).
        bonus: The paper leaves it open, and "published" takes 1, which keeps every value at its cap for
            d² L visits or more.
        regulariser: λ. Published, 1; otherwise 0.01 with Bernstein's bonus, and 0.1 with β.
        delta: The confidence level δ.
        corruption: θ, the √(t Σ c²) of the episodes' corruptions c to withstand, on returns scaled to [0, 1].
            It adds θ √(d H/t) ‖φ‖ to Q. Within it, regret is of order √(d³ t) + dθ, up to powers of H. The
            published β is then 4 bonus · d H √L, or 4 bonus · √(d L) if H = 1, with L = ln(d T H/δ).
        log_factor: L, in place of the value that δ gives.
        constants: "practical" or "published".

    Example:
        >>> learner = jb.mdp.LSVIUCB()

    Guarantee:
        Regret Õ(√(d³ H⁴ T)) over T episodes of a fixed linear MDP, with high probability, for the published β
        with a large enough `bonus`.

    Departures:
        The default bonus is not the paper's. V = max Q is clipped to [0, steps left] rather than capped by H,
        and the policy is greedy for the unclipped Q, mixing uniformly over exact ties. With `corruption`,
        each step keeps a design of its own, where that paper pools them.

    Reference:
        Jin, Yang, Wang and Jordan (2020), Provably efficient reinforcement learning with linear function
        approximation. `corruption` is after Wei, Dann and Zimmert (2022), A model selection approach for
        corruption robust reinforcement learning.
    """

    beta: float = real(NON_NEGATIVE, default=None)
    bonus: float = real(NON_NEGATIVE, default=None, indirect=True)
    regulariser: float = real(POSITIVE, default=None)
    delta: float = real(POSITIVE_PROBABILITY, default=0.05, indirect=True)
    corruption: float | None = real(NON_NEGATIVE, default=None)
    log_factor: float = real(POSITIVE, default=None)
    # The whitened features, which only Bernstein's bonus has.
    features: Any = derived()
    overridden = (
        *OptimisticLearner.overridden,
        Ignored("bonus", "bernstein", beta=GIVEN),
        Ignored("delta", log_factor=GIVEN),
        Ignored("delta", "log_factor", beta=GIVEN, unless_wrapped=True),
    )
    presets: ClassVar[Mapping[str, Mapping[str, float]]] = {
        "practical": {"bernstein": 0.35, "regulariser": 0.01},
        "published": {"bonus": 1, "regulariser": 1},
    }

    def resolve(self, problem: Problem) -> Self:
        assert isinstance(problem, EpisodicProblem)
        problem.check_linear_transitions("LSVIUCB")
        events = problem.dimension * problem.horizon * problem.steps
        is_published = self.constants == "published"
        is_robust = is_published and self.corruption is not None
        learner = super().resolve(problem).with_defaults(regulariser=_HOEFFDING_REGULARISER)
        learner = learner.with_defaults(
            log_factor=log_union_bound(events if is_robust else 2 * events, self.delta)
        )
        if not self.has_hoeffding_bonus:
            return learner.rebuilt(features=whitened(problem))
        if self.beta is not None:
            return learner
        size = problem.dimension * problem.steps if is_published else problem.steps**0.5
        if is_robust:
            size = 4 * (size if problem.steps > 1 else size**0.5)
        return learner.with_defaults(beta=learner.bonus * size * learner.log_factor**0.5)

    def init(self, problem: Problem, key: Array) -> LSVIState:
        assert isinstance(problem, EpisodicProblem)
        return LSVIState.start(problem, self.regulariser, self.features)

    def plan(self, state: LSVIState) -> tuple[Array, Array]:
        """The policy, (steps, states, actions), and its optimistic values, (steps, states)."""
        steps, dimension = state.rewards.shape
        allowance: Any = 0
        if self.corruption is not None:
            allowance = self.corruption * jnp.sqrt(
                dimension * steps / jnp.maximum(state.episodes, 1).astype(float)
            )

        def hoeffding(fit: StepRegression, next_values: Array) -> Array:
            return fit.backup(next_values) + (self.beta + allowance) * jnp.sqrt(fit.squared_widths())

        def bernstein(fit: StepRegression, next_values: Array) -> Array:
            best_value = next_values.max()
            actions = jax.eval_shape(fit.squared_widths).shape[-1]

            def optimistic(
                squared_width: Array, reward_shortfall: Array, value_shortfall: Array, squares: Array
            ) -> Array:
                confidence = Bernstein.of(self.bernstein * self.log_factor, squared_width, actions)
                variance = squares - reward_shortfall**2 - value_shortfall**2
                q = 1 + best_value - confidence.bound(reward_shortfall + value_shortfall, variance)
                return q if self.corruption is None else q + allowance * jnp.sqrt(squared_width)

            shortfalls = best_value - next_values
            totals = (fit.rewards, shortfalls @ fit.arrivals, fit.squares + shortfalls**2 @ fit.arrivals)
            return fit.features.tabulate(optimistic, fit.design, *map(fit.design.solve, totals))

        return state.plan(hoeffding if self.has_hoeffding_bonus else bernstein)

    def act(self, state: LSVIState, context: Array, key: Array) -> Decision:
        policy, values = self.plan(state)
        return Decision(policy, {"values": values})

    def update(self, state: LSVIState, decision: Decision, feedback: Episode, key: Array) -> LSVIState:
        if self.has_hoeffding_bonus:
            return state.add(feedback)
        # Regressing 1 − r makes the ridge shrink towards the best reward rather than the worst.
        return state.add(feedback._replace(values=1 - feedback.values))

    def optimistic_value(self, state: LSVIState, context: Array) -> Array:
        return take(self.plan(state)[1][0], context) / len(state.rewards)

    def _width(self) -> Any:
        """β, or what Bernstein's bonus makes it at a variance of 1/4. The returns' noise keeps it above 1."""
        beta = self.beta if self.has_hoeffding_bonus else (self.bernstein * self.log_factor / 2) ** 0.5
        return namespace(self).maximum(beta, 1)

    def regret_rate(self, problem: Problem, rounds: ArrayLike) -> Array:
        assert isinstance(problem, EpisodicProblem)
        return jnp.minimum(self._width() * jnp.sqrt(problem.dimension * self.log_factor / rounds), 1)

    def regret_bound(self, problem: Any) -> RegretBound:
        size = problem.dimension
        return RegretBound("r", size * self._width() ** 2 * self.log_factor, size, size)
