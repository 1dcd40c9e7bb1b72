"""Uniform play, ε-greedy and explore-then-commit, whose exploration ignores the rewards."""

import math
from typing import NamedTuple, Self

import jax.numpy as jnp
from jax import Array

from jaxbandits.bandits.index import IndexPolicy, Summary, infinite_if_new
from jaxbandits.bandits.lead import best_arm
from jaxbandits.bandits.rates import log_horizon
from jaxbandits.core.checks import NON_NEGATIVE, UNIT, FieldRange, Interval, is_traced
from jaxbandits.core.learner import BanditLearner, Decision
from jaxbandits.core.module import real
from jaxbandits.core.problem import Problem
from jaxbandits.core.units import Signal
from jaxbandits_kernels.solvers.numerics import KahanSum, either, put, rarely, take
from jaxbandits_kernels.solvers.samplers import random_argmax, uniform
from jaxbandits_kernels.solvers.subsets import Subset
from jaxbandits_kernels.solvers.weighted_sampler import any_at


class Uniform(BanditLearner):
    """Plays an arm uniformly at random and learns nothing: the baseline that any learner should beat.

    Example:
        >>> learner = jb.bandits.Uniform()

    Guarantee:
        None.

    Departures:
        None.

    Reference:
        None.
    """

    @property
    def signal(self) -> Signal:
        return Signal.RAW_LOSSES

    @property
    def float32_horizon(self) -> int:
        return 100_000

    def init(self, problem: Problem, key: Array) -> Array:
        return jnp.ones(problem.actions)

    def act(self, state: Array, context: None, key: Array) -> Decision:
        return Decision(any_at(uniform(key), len(state)))

    def update(self, state: Array, decision: Decision, feedback: Array, key: Array) -> Array:
        return state


class EpsilonGreedy(IndexPolicy):
    """In round t, plays uniformly with probability min(1, ε/t^decay), and else the arm of best mean reward.

    Arms not yet pulled count as best, and ties are broken uniformly at random. It needs no bounds.

    Args:
        epsilon: With no decay, the probability of exploring.
        decay: With 1, and epsilon = c K/gap², it is the paper's εₙ-greedy.

    Example:
        >>> constant, decaying = jb.bandits.EpsilonGreedy(0.05), jb.bandits.EpsilonGreedy(50, decay=1)

    Guarantee:
        With `decay=1` and epsilon = c K/gap² for c > 5, expected regret O(K ln T/gap²) on stochastic rewards
        in [0, 1].

    Departures:
        The default is a constant ε, whose regret is linear in T.

    Reference:
        Auer, Cesa-Bianchi and Fischer (2002), Finite-time analysis of the multiarmed bandit problem.
    """

    epsilon: float = real(NON_NEGATIVE, default=0.1)
    decay: float | None = real(NON_NEGATIVE, default=None)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not is_traced(self.decay) and not self.decay:
            UNIT.check("EpsilonGreedy's epsilon", self.epsilon, "Only with decay= may it be larger.")

    def range_of(self, name: str) -> FieldRange | None:
        return FieldRange(UNIT) if name == "epsilon" and self.decay is None else super().range_of(name)

    @property
    def signal(self) -> Signal:
        return Signal.RAW_REWARDS

    def terms(self, summary: Summary) -> Array:
        return infinite_if_new(summary, summary.means)

    def index(self, summary: Summary, key: Array) -> Array:
        return summary.terms

    @property
    def _is_infinite_without_pulls(self) -> bool:
        return self._inherits(EpsilonGreedy, "terms", "index")

    @property
    def _terms_are_indices(self) -> bool:
        return self._inherits_all(EpsilonGreedy)

    def choose(self, summary: Summary, key: Array) -> Decision:
        means = self.indices(summary, key)
        share = jnp.asarray(self.epsilon)
        if self.decay is not None:
            share = jnp.minimum(share * jnp.exp(-self.decay * jnp.log1p(summary.rounds.max())), 1)
        arms = len(means)
        is_best = (means == means.max()).astype(float)
        probabilities = share / arms + (1 - share) / is_best.sum() * is_best
        # One draw decides whether to explore. Rescaled to [0, 1), it then chooses the arm.
        draw = uniform(key)

        def tie_break() -> Array:
            return jnp.clip((draw - share) / (1 - share), 0, 1 - jnp.finfo(draw.dtype).epsneg)

        arm = jnp.where(draw < share, any_at(draw / share, arms), best_arm(tie_break, means, summary.lead))
        return Decision(arm, {"probabilities": probabilities})


class CommitState(NamedTuple):
    totals: KahanSum
    # The passes over the arms that are complete, and the arms that the next has yet to pull.
    passes: Array
    waiting: Subset
    # The arm committed to; −1 until then.
    arm: Array


class ExploreThenCommit(BanditLearner):
    """Pulls every arm `pulls` times, and then for good the one of best mean reward. It needs no bounds.

    Each pass over the arms is in a random order, and a tie for the best is broken at random, once.

    Args:
        pulls: Rounded up. By default (T/K)^(2/3) (ln T)^(1/3).

    Example:
        >>> learner = jb.bandits.ExploreThenCommit(pulls=100)

    Guarantee:
        Expected regret Õ(K^(1/3) T^(2/3)) on stochastic rewards in [0, 1].

    Departures:
        None.

    Reference:
        Slivkins (2019), Introduction to multi-armed bandits, section 1.2.
    """

    pulls: float = real(Interval(1), default=None)

    @property
    def signal(self) -> Signal:
        return Signal.RAW_REWARDS

    def resolve(self, problem: Problem) -> Self:
        cubed = (problem.horizon / problem.actions) ** 2 * log_horizon(problem)
        return self.with_defaults(pulls=math.ceil(cubed ** (1 / 3)))

    def init(self, problem: Problem, key: Array) -> CommitState:
        arms = problem.actions
        return CommitState(KahanSum.zeros(arms), jnp.zeros(()), Subset.all_below(arms), jnp.int32(-1))

    def act(self, state: CommitState, context: None, key: Array) -> Decision:
        is_done = state.passes >= self.pulls
        arm = rarely(~is_done, lambda _: state.waiting.index_at(uniform(key)), state.arm)
        # All arms have equal pulls by then, so totals rank them as means would.
        arm = rarely(is_done & (arm < 0), lambda _: random_argmax(key, state.totals.high), arm)
        return Decision(arm, {"committed": is_done})

    def update(self, state: CommitState, decision: Decision, feedback: Array, key: Array) -> CommitState:
        arm = decision.action

        def recorded(old: CommitState) -> CommitState:
            waiting = old.waiting.without(arm)
            return old._replace(
                totals=put(old.totals, arm, take(old.totals, arm).plus(feedback)),
                passes=jnp.where(waiting.is_empty, old.passes + 1, old.passes),
                waiting=either(waiting.is_empty, Subset.all_below(len(old.totals.high)), waiting),
            )

        is_committed = decision.info["committed"]
        return rarely(~is_committed, recorded, state._replace(arm=jnp.where(is_committed, arm, -1)))

    def is_healthy(self, state: CommitState) -> Array:
        """A total that is NaN gives no valid arm, which the engine reports."""
        return jnp.array(True)
