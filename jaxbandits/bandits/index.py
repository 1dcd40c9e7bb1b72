"""The base of learners that choose from each arm's pulls and mean reward."""

from abc import abstractmethod
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxbandits.bandits.tally import Summary, Tally
from jaxbandits.core.learner import BanditLearner, Decision
from jaxbandits.core.problem import Problem
from jaxbandits.core.units import Signal
from jaxbandits_kernels.solvers.samplers import random_argmax


class IndexState(NamedTuple):
    rounds: Array
    tally: Tally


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

    def indices(self, summary: Summary, key: Array) -> Array:
        return jnp.where(summary.pulls == 0, jnp.inf, self.index(summary, key))

    def choose(self, summary: Summary, key: Array) -> Decision:
        # An index that draws nothing never computes its key. The tie-break reads block 0 of `key`.
        indices = self.indices(summary, jax.random.fold_in(key, 1))
        return Decision(random_argmax(key, indices), {"indices": indices})

    def _inherits(self, owner: type, *methods: str) -> bool:
        """Whether these methods are still those of `owner`, so that a shortcut may rely on what they do."""
        return all(getattr(type(self), name) is getattr(owner, name) for name in methods)

    def counted(self, reward: Array, key: Array) -> Array:
        """What is remembered of a reward."""
        return reward

    def empty_tally(self, problem: Problem) -> Tally:
        return Tally.empty(problem.actions, self.terms, self.needs_variances)

    def init(self, problem: Problem, key: Array) -> Any:
        return IndexState(jnp.int32(0), self.empty_tally(problem))

    def act(self, state: Any, context: None, key: Array) -> Decision:
        return self.choose(state.tally.summary(state.rounds), key)

    def update(self, state: Any, decision: Decision, feedback: Array, key: Array) -> Any:
        tally, _ = state.tally.record(decision.action, self.counted(feedback, key), self.terms)
        return IndexState(state.rounds + 1, tally)

    def is_healthy(self, state: Any) -> Array:
        """An index that is NaN gives no valid arm, which the engine reports."""
        return jnp.array(True)
