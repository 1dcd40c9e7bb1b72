"""Sliding windows and discounts, for any index policy."""

import math
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array

from jaxbandits.bandits.index import ArmStatistics, IndexPolicy, Summary
from jaxbandits.bandits.kl_ucb import KLUCB
from jaxbandits.bandits.rates import log_horizon
from jaxbandits.core.checks import POSITIVE, Interval, is_traced, namespace, whole_number
from jaxbandits.core.errors import InputError
from jaxbandits.core.ignored import GIVEN, Ignored
from jaxbandits.core.learner import BanditLearner, Decision
from jaxbandits.core.module import real
from jaxbandits.core.problem import Problem
from jaxbandits.core.wrapper import Wrapper
from jaxbandits_kernels.solvers.numerics import KahanSum, put, take

# Below this an arm counts as never pulled, long before its index could overflow.
_LEAST_PULLS = 1e-12
# A mean this close to 1 counts as 1, so that a loss is forgotten at the same time in both precisions.
_LEAST_SHORTFALL = 1e-12


class Forgetful(Wrapper, BanditLearner):
    """Lets an index policy choose from part of the past."""

    base: IndexPolicy = KLUCB()

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.base, IndexPolicy):
            raise InputError(
                f"{type(self).__name__}'s base must be an index policy, such as jb.bandits.UCB1(), but is "
                f"{self.base!r}. To make any other learner forget, use jb.reductions.Restart."
            )
        for method in ("init", "act", "update"):
            if not self.base._inherits(IndexPolicy, method):
                raise InputError(
                    f"{type(self).__name__} keeps the record for its base, so it would ignore "
                    f"{type(self.base).__name__}.{method}. Override index, choose or counted instead, or use "
                    "jb.reductions.Restart."
                )

    def is_healthy(self, state: Any) -> Array:
        """As for the base: an index that is NaN gives no valid arm."""
        return jnp.array(True)

    def _with_base_tuned_to(self, rounds: float, problem: Problem) -> Self:
        """A copy whose base is resolved for a horizon of `rounds`, or the problem's if that is shorter."""
        horizon = round(min(rounds, problem.horizon))
        return self.replace(base=self.base.resolve(problem.replace(horizon=horizon)))


class WindowState(NamedTuple):
    rounds: Array
    statistics: ArmStatistics
    # The arms and rewards of the last rounds, in a ring buffer.
    arms: Array
    rewards: Array

    @property
    def remembered_rounds(self) -> Array:
        return jnp.minimum(self.rounds, len(self.arms))


class SlidingWindow(Forgetful):
    """An index policy that remembers only the last `window` rounds, and counts t up to that many.

    An arm not pulled within the window counts as never pulled. The state holds the window, so its size
    depends on the horizon only through the default.

    Args:
        base: Any index policy, with its horizon taken to be the window. `UCB1(c=ξ)` is the paper's SW-UCB.
        window: In rounds. The default is the paper's, 2 √(T ln T / changes), and at least 2K.
        changes: The number of changes that the default window is tuned to.

    Example:
        >>> learner = jb.bandits.SlidingWindow(jb.bandits.KLUCB(), window=200)

    Guarantee:
        Over `UCB1`, expected regret O(√(changes · T ln T)) against each round's best arm, for fixed arms and
        gaps.

    Departures:
        The default base is `KLUCB`, which the paper does not cover. The default window is at least 2K.

    Reference:
        Garivier and Moulines (2011), On upper-confidence bound policies for switching bandit problems.
    """

    window: int | None = None
    changes: int = 1
    overridden = (Ignored("changes", window=GIVEN),)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set("changes", whole_number("SlidingWindow's changes", self.changes, 1))
        if self.window is not None:
            self._set("window", whole_number("SlidingWindow's window", self.window, 1, 10**6))

    def resolve(self, problem: Problem) -> Self:
        tuned = round(2 * math.sqrt(problem.horizon * log_horizon(problem) / self.changes))
        window = self.window or max(tuned, 2 * problem.actions)
        return self.with_defaults(window=window)._with_base_tuned_to(window, problem)

    def init(self, problem: Problem, key: Array) -> WindowState:
        assert self.window is not None
        return WindowState(
            rounds=jnp.int32(0),
            statistics=self.base.empty_statistics(problem),
            arms=jnp.zeros(self.window, jnp.int32),
            rewards=jnp.zeros(self.window),
        )

    def act(self, state: WindowState, context: None, key: Array) -> Decision:
        summary = state.statistics.summary(state.remembered_rounds)
        arm, info = self.base.choose(summary, key)
        return Decision(arm, info | {"pulls": summary.pulls})

    def update(self, state: WindowState, decision: Decision, feedback: Array, key: Array) -> WindowState:
        arm = decision.action
        reward = self.base.counted(feedback, key)
        slot = jax.lax.rem(state.rounds, jnp.int32(len(state.arms)))
        is_full = state.rounds >= len(state.arms)
        oldest_arm, oldest_reward = take((state.arms, state.rewards), slot)
        terms = self.base.terms_after(state.remembered_rounds)
        statistics = state.statistics.forget(oldest_arm, oldest_reward, is_full.astype(jnp.int32), terms)
        statistics, _ = statistics.record(arm, reward, terms)
        after = WindowState(
            state.rounds + 1, statistics, put(state.arms, slot, arm), put(state.rewards, slot, reward)
        )
        statistics = self.base.aged(statistics, state.remembered_rounds, after.remembered_rounds)
        return after._replace(statistics=statistics)


class DiscountState(NamedTuple):
    pulls: Array
    # Discounting leaves an arm's means as they are. A plain running mean would stall on small steps.
    means: KahanSum
    squares: KahanSum | None


class Discounted(Forgetful):
    """An index policy in which a round played s rounds ago has weight γˢ, and t is the sum of the weights.

    Every arm is discounted in every round.

    Args:
        base: Any index policy, with its horizon taken to be 1/(1 − γ). `UCB1(c=4ξ)` is the paper's D-UCB.
        gamma: The default is the paper's, 1 − √(changes/T)/4.
        changes: The number of changes that the default discount is tuned to.

    Example:
        >>> learner = jb.bandits.Discounted(jb.bandits.Thompson(), gamma=0.99)

    Guarantee:
        Over `UCB1` with c > 2, expected regret O(√(changes · T) ln T) against each round's best arm, for
        fixed arms and gaps.

    Departures:
        The default base is `KLUCB`, which the paper does not cover. An arm whose pulls fall below 10⁻¹²
        counts as never pulled, and a mean within 10⁻¹² of 1 counts as 1.

    Reference:
        Garivier and Moulines (2011), On upper-confidence bound policies for switching bandit problems.
    """

    gamma: float = real(Interval(0, 1, open=True), default=None)
    changes: float = real(POSITIVE, default=1.0, indirect=True)
    overridden = (Ignored("changes", gamma=GIVEN),)

    def resolve(self, problem: Problem) -> Self:
        share = namespace(self.changes).minimum(self.changes / problem.horizon, 1)
        learner = self.with_defaults(gamma=1 - share**0.5 / 4)
        if not is_traced(learner.gamma):
            return learner._with_base_tuned_to(1 / max(1 - learner.gamma, 1 / problem.horizon), problem)
        if len(jax.tree.leaves(self.base.resolve(problem))) > len(jax.tree.leaves(self.base)):
            raise InputError(
                f"Discounted's gamma is traced, so {self.base!r} cannot be tuned to it. Set its fields."
            )
        return learner._with_base_tuned_to(problem.horizon, problem)

    def init(self, problem: Problem, key: Array) -> DiscountState:
        zeros = KahanSum.zeros(problem.actions)
        return DiscountState(jnp.zeros(problem.actions), zeros, zeros if self.base.needs_variances else None)

    def act(self, state: DiscountState, context: None, key: Array) -> Decision:
        pulls, means, squares = state
        shortfalls = 1 - means.high - means.low
        shortfalls = jnp.where(abs(shortfalls) < _LEAST_SHORTFALL, 0, shortfalls)
        summary = Summary(
            pulls.sum(), pulls, means.high, shortfalls, None if squares is None else squares.high
        )
        arm, info = self.base.choose(summary._replace(terms=self.base.terms(summary)), key)
        return Decision(arm, info | {"pulls": state.pulls})

    def update(self, state: DiscountState, decision: Decision, feedback: Array, key: Array) -> DiscountState:
        arm = decision.action
        reward = self.base.counted(feedback, key)
        state = state._replace(pulls=jnp.where(state.pulls < _LEAST_PULLS, 0, self.gamma * state.pulls))
        old = take(state, arm)
        pulls = old.pulls + 1

        def moved(mean: KahanSum, value: Array) -> KahanSum:
            # Measured from the new value, so that a mean with no weight left leaves no rounding error.
            return KahanSum(value, jnp.zeros(())).minus((value - mean.high - mean.low) * (old.pulls / pulls))

        squares = None if old.squares is None else moved(old.squares, reward**2)
        return put(state, arm, DiscountState(pulls, moved(old.means, reward), squares))
