"""The two tests of Algorithm 33. Each gives its evidence: the largest factor ρ̂/ρ at which it would fail."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbandits_kernels.solvers.numerics import KahanSum

Rate = Callable[[Array], Array]


class Record(NamedTuple):
    """What the tests remember of a block."""

    # U, the least optimistic value.
    bound: Array
    # Σ (optimistic value − reward), and Σ reward.
    shortfall: KahanSum
    earned: KahanSum
    # For each order, `earned` when its instance started.
    earned_before: Array

    @classmethod
    def empty(cls, orders: int) -> "Record":
        return cls(jnp.ones(()), KahanSum.zeros(), KahanSum.zeros(), jnp.zeros(orders))

    @property
    def _lengths(self) -> np.ndarray:
        return 2 ** np.arange(len(self.earned_before), dtype=np.int32)

    def after_round(self, value: Array, reward: Array) -> "Record":
        sums = self.shortfall.plus(value - reward), self.earned.plus(reward)
        return Record(jnp.minimum(self.bound, value), *sums, self.earned_before)

    def rise(self, ending: Array, rate: Rate) -> Array:
        """Test 1: the mean reward over the span of an instance that ends now, paused or not, exceeds U."""
        lengths = self._lengths.astype(float)
        means = (self.earned.high - self.earned_before) * (1 / lengths)
        evidence = (means - self.bound) * (1 / (9 * jax.vmap(rate)(jnp.asarray(lengths))))
        return jnp.where((ending & self._lengths) != 0, evidence, -jnp.inf).max()

    def fall(self, rounds: Array, rate: Rate) -> Array:
        """Test 2: over the block so far, the rewards fall short of the optimistic values."""
        return self.shortfall.high / (3 * rounds.astype(float) * rate(rounds))

    def opened(self, is_new_block: Array, starting: Array) -> "Record":
        bound, shortfall, earned = jax.tree.map(
            lambda empty, old: jnp.where(is_new_block, empty, old), Record.empty(0)[:3], self[:3]
        )
        before = jnp.where((starting & self._lengths) != 0, earned.high, self.earned_before)
        return Record(bound, shortfall, earned, before)
