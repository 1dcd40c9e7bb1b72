"""MASTER's two tests (Algorithm 33), and the optimistic value that they read.

Each test gives its evidence: the largest factor ρ̂/ρ at which it would fail.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbandits.core.errors import InputError
from jaxbandits.core.problem import Problem
from jaxbandits.settings.episodic import EpisodicProblem
from jaxbandits.settings.linear import LinearProblem
from jaxbandits_kernels.solvers.numerics import KahanSum, either

# ρ, as a function of the number of rounds.
Rate = Callable[[Array], Array]


class BlockStatistics(NamedTuple):
    """What the tests remember of a block."""

    # U, the least optimistic value.
    bound: Array
    # Σ (optimistic value − reward).
    shortfall: KahanSum
    total_reward: KahanSum
    # For each order, the total reward when its instance started.
    reward_at_start: Array

    @classmethod
    def empty(cls, orders: int) -> "BlockStatistics":
        return cls(jnp.ones(()), KahanSum.zeros(), KahanSum.zeros(), jnp.zeros(orders))

    @property
    def _lengths(self) -> np.ndarray:
        return 2 ** np.arange(len(self.reward_at_start), dtype=np.int32)

    def after_round(self, value: Array, reward: Array) -> "BlockStatistics":
        return self._replace(
            bound=jnp.minimum(self.bound, value),
            shortfall=self.shortfall.plus(value - reward),
            total_reward=self.total_reward.plus(reward),
        )

    def after_handover(self, is_new_block: Array, starting: Array) -> "BlockStatistics":
        """The statistics once the set of instances `starting` has started, maybe in a new block."""
        empty = BlockStatistics.empty(0)
        bound, shortfall, total_reward = either(
            is_new_block,
            (empty.bound, empty.shortfall, empty.total_reward),
            (self.bound, self.shortfall, self.total_reward),
        )
        reward_at_start = jnp.where((starting & self._lengths) != 0, total_reward.high, self.reward_at_start)
        return BlockStatistics(bound, shortfall, total_reward, reward_at_start)

    def evidence_of_rise(self, ending: Array, rate: Rate) -> Array:
        """Test 1: the mean reward over the span of an instance that ends now, paused or not, exceeds U."""
        lengths = self._lengths.astype(float)
        means = (self.total_reward.high - self.reward_at_start) * (1 / lengths)
        evidence = (means - self.bound) * (1 / (9 * jax.vmap(rate)(jnp.asarray(lengths))))
        return jnp.where((ending & self._lengths) != 0, evidence, -jnp.inf).max()

    def evidence_of_fall(self, rounds: Array, rate: Rate) -> Array:
        """Test 2: over the block so far, the rewards fall short of the optimistic values."""
        return self.shortfall.high / (3 * rounds.astype(float) * rate(rounds))


def check_testable(problem: Problem) -> None:
    if isinstance(problem, LinearProblem) and problem.vectors is None:
        raise InputError(
            "Master needs one fixed set of actions. Where they change from round to round, so does the best "
            "reward, and its tests would take that for a change in the world."
        )


def optimistic_value(base: Any, problem: Problem, state: Any, context: Any) -> Array:
    """The base's value. In an MDP it is the mean over first states, so that a poor start cannot lower U."""
    if isinstance(problem, EpisodicProblem) and len(problem.starts) > 1:
        starts = np.array(problem.starts, np.int32)
        value = jax.vmap(lambda start: base.optimistic_value(state, start))(starts) @ problem.start[starts]
    else:
        value = base.optimistic_value(state, context)
    if jnp.shape(value):
        raise InputError(
            f"{type(base).__name__}.optimistic_value must return one number, not shape {jnp.shape(value)}."
        )
    return jnp.asarray(value, float)
