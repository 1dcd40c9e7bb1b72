"""The base of learners that choose from each arm's pulls and mean reward, and the statistics they keep."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxbandits.bandits.lead import Lead, best_arm
from jaxbandits.core.learner import BanditLearner, Decision
from jaxbandits.core.problem import Problem
from jaxbandits.core.units import Signal
from jaxbandits_kernels.solvers.numerics import KahanSum, at_least, put, take
from jaxbandits_kernels.solvers.samplers import uniform


class Summary(NamedTuple):
    """What an index policy remembers. Under a window or a discount, that is only part of the past."""

    # The rounds remembered: one number, or one for each arm.
    rounds: Array
    # Each arm's pulls, as real numbers, and its mean reward, which is 0 without pulls.
    pulls: Array
    means: Array
    # 1 − means, with the digits that a mean near 1 has lost.
    shortfalls: Array
    # The means of the squared rewards, for a policy that asks for them.
    squares: Array | None
    # What the policy's method `terms` computed from the fields above.
    terms: Any = None
    lead: Lead | None = None

    @property
    def log_rounds(self) -> Array:
        """ln t, taken as 0 before the first round."""
        return jnp.log(jnp.maximum(self.rounds, 1))

    @property
    def variances(self) -> Array:
        assert self.squares is not None, "an index policy that reads variances must set needs_variances"
        return at_least(self.squares - self.means**2, 0)


Terms = Callable[[Summary], Any]


class ArmStatistics(NamedTuple):
    """Pulls and total reward, for every arm or for one. A method that changes an arm renews its `terms`."""

    pulls: Array
    total: KahanSum
    squares: KahanSum | None
    terms: Any = None

    @classmethod
    def empty(cls, arms: int, terms: Terms, with_squares: bool = False) -> "ArmStatistics":
        squares = KahanSum.zeros(arms) if with_squares else None
        return cls(jnp.zeros(arms, jnp.int32), KahanSum.zeros(arms), squares).with_terms(terms)

    def summary(self, rounds: ArrayLike) -> Summary:
        divisor = jnp.maximum(self.pulls, 1).astype(float)
        return Summary(
            rounds=jnp.asarray(rounds, float),
            pulls=self.pulls.astype(float),
            means=self.total.high / divisor,
            shortfalls=(divisor - self.total.high - self.total.low) / divisor,
            squares=None if self.squares is None else self.squares.high / divisor,
            terms=self.terms,
        )

    def record(self, arm: Array, reward: Array, terms: Terms) -> tuple["ArmStatistics", "ArmStatistics"]:
        """The statistics of all arms after this pull, and those of the pulled arm alone."""
        pulled = take(self, arm)._plus(reward, 1).with_terms(terms)
        return put(self, arm, pulled), pulled

    def forget(self, arm: Array, reward: Array, times: Array, terms: Terms) -> "ArmStatistics":
        """The statistics without this pull if `times` is 1, and unchanged if it is 0."""
        remaining = take(self, arm)._plus(reward, -times)
        # Rounding errors would otherwise stay in the sums of an arm that has no pulls left.
        return put(self, arm, remaining.cleared(remaining.pulls == 0, terms))

    def cleared(self, where: Array, terms: Terms) -> "ArmStatistics":
        """The statistics with nothing recorded for the arms at which `where` is true."""
        zeroed = jax.tree.map(lambda leaf: jnp.where(where, 0, leaf), self._replace(terms=None))
        return zeroed.with_terms(terms)

    def with_terms(self, terms: Terms) -> "ArmStatistics":
        # Terms must not depend on the round, and any that do become NaN.
        return self._replace(terms=terms(self.summary(jnp.nan)))

    def _plus(self, reward: Array, times: ArrayLike) -> "ArmStatistics":
        squares = None if self.squares is None else self.squares.plus(times * reward**2)
        return ArmStatistics(self.pulls + times, self.total.plus(times * reward), squares)


def mean_and_width(summary: Summary) -> tuple[Array, Array]:
    """The width is 1/√pulls, and infinite without pulls."""
    return summary.means, jax.lax.rsqrt(summary.pulls)


def infinite_if_new(summary: Summary, values: Array) -> Array:
    """`values`, but infinite for the arms not yet pulled."""
    return jnp.where(summary.pulls == 0, jnp.inf, values)


class IndexState(NamedTuple):
    rounds: Array
    # Users' subclasses read it by this name.
    tally: ArmStatistics
    # Only for a policy whose terms are its indices.
    lead: Lead | None = None


class IndexPolicy(BanditLearner):
    """Plays the arm of largest index. Arms not yet pulled come first, and ties are broken at random.

    A subclass writes `index` alone, and then also works inside `SlidingWindow`, `Discounted` and `GLRKLUCB`.

    Example:
        >>> class Greedy(jb.IndexPolicy):
        ...     def index(self, summary, key):
        ...         return summary.means
    """

    needs_variances: ClassVar[bool] = False

    @property
    def signal(self) -> Signal:
        return Signal.REWARDS

    @abstractmethod
    def index(self, summary: Summary, key: Array) -> Array:
        """Every arm's index, from `summary.pulls`, `.means`, `.variances`, `.rounds` and `.log_rounds`.

        `summary.shortfalls` is 1 − means, and stays accurate near 0.
        """

    def terms(self, summary: Summary) -> Any:
        """Optionally, arrays that `index` needs and that depend on each arm's own record alone, not on t.

        They reach it as `summary.terms`, and are computed anew only for an arm whose record has changed.
        """
        return None

    @property
    def _terms_are_indices(self) -> bool:
        """If so, no index changes without a pull, and the state keeps track of the lead."""
        return False

    def terms_after(self, rounds: ArrayLike) -> Terms:
        """What computes the terms that are to be kept after this many rounds."""
        return self.terms

    def aged(self, statistics: ArmStatistics, before: Array, after: Array) -> ArmStatistics:
        """The statistics once the count of rounds has gone from `before` to `after`.

        A policy whose `terms_after` reads that count renews here the terms that no longer hold.
        """
        return statistics

    def indices(self, summary: Summary, key: Array) -> Array:
        """`index`, but infinite for the arms not yet pulled."""
        indices = self.index(summary, key)
        return indices if self._is_infinite_without_pulls else infinite_if_new(summary, indices)

    @property
    def _is_infinite_without_pulls(self) -> bool:
        """Whether `terms` see to it that `index` is, so that a round need not read the pulls."""
        return False

    def choose(self, summary: Summary, key: Array) -> Decision:
        # An index that draws nothing never computes its key. The tie-break reads block 0 of `key`.
        indices = self.indices(summary, jax.random.fold_in(key, 1))
        return Decision(best_arm(lambda: uniform(key), indices, summary.lead), {"indices": indices})

    def _inherits(self, owner: type, *methods: str) -> bool:
        """Whether these methods are still those of `owner`, so that a shortcut may rely on what they do."""
        return all(getattr(type(self), name) is getattr(owner, name) for name in methods)

    def _inherits_all(self, owner: type) -> bool:
        """Whether nothing but `owner`'s own methods keep the record and choose from it."""
        return self._inherits(owner, "terms", "index", "indices", "choose", "init", "act", "update")

    def counted(self, reward: Array, key: Array) -> Array:
        """The value that the statistics record for this reward."""
        return reward

    def empty_statistics(self, problem: Problem) -> ArmStatistics:
        return ArmStatistics.empty(problem.actions, self.terms_after(0), self.needs_variances)

    def init(self, problem: Problem, key: Array) -> Any:
        statistics = self.empty_statistics(problem)
        lead = Lead.of(0, statistics.terms) if self._terms_are_indices else None
        return IndexState(jnp.int32(0), statistics, lead)

    def act(self, state: Any, context: None, key: Array) -> Decision:
        return self.choose(state.tally.summary(state.rounds)._replace(lead=state.lead), key)

    def update(self, state: Any, decision: Decision, feedback: Array, key: Array) -> Any:
        reward = self.counted(feedback, key)
        statistics, pulled = state.tally.record(decision.action, reward, self.terms_after(state.rounds))
        lead = (
            None if state.lead is None else state.lead.after(decision.action, pulled.terms, statistics.terms)
        )
        rounds = state.rounds + 1
        return IndexState(rounds, self.aged(statistics, state.rounds, rounds), lead)

    def is_healthy(self, state: Any) -> Array:
        """An index that is NaN gives no valid arm, which the engine reports."""
        return jnp.array(True)
