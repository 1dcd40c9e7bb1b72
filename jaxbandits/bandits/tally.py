"""The record of pulls and rewards that index policies share."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxbandits_kernels.solvers.numerics import KahanSum, at_least, put, take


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
    # What the policy's `terms` made of those.
    terms: Any = None

    @property
    def log_rounds(self) -> Array:
        """ln t, taken as 0 before the first round."""
        return jnp.log(jnp.maximum(self.rounds, 1))

    @property
    def variances(self) -> Array:
        assert self.squares is not None, "an index policy that reads variances must set needs_variances"
        return at_least(self.squares - self.means**2, 0)


Terms = Callable[[Summary], Any]


class Tally(NamedTuple):
    """Pulls and total reward, for every arm or for one. A method that changes an arm renews its `terms`."""

    pulls: Array
    total: KahanSum
    squares: KahanSum | None
    terms: Any = None

    @classmethod
    def empty(cls, arms: int, terms: Terms, with_squares: bool = False) -> "Tally":
        squares = KahanSum.zeros(arms) if with_squares else None
        return cls(jnp.zeros(arms, jnp.int32), KahanSum.zeros(arms), squares)._with(terms)

    def summary(self, rounds: ArrayLike) -> Summary:
        divisor = jnp.maximum(self.pulls, 1).astype(float)
        means, squares = self.total.high / divisor, self.squares and self.squares.high / divisor
        shortfalls = (divisor - self.total.high - self.total.low) / divisor
        pulls = self.pulls.astype(float)
        return Summary(jnp.asarray(rounds, float), pulls, means, shortfalls, squares, self.terms)

    def record(self, arm: Array, reward: Array, terms: Terms) -> tuple["Tally", "Tally"]:
        """The new tally, and that of the pulled arm alone."""
        new = take(self, arm)._plus(reward, 1)._with(terms)
        return put(self, arm, new), new

    def forget(self, arm: Array, reward: Array, times: Array, terms: Terms) -> "Tally":
        """Without this reward, if `times` is 1. An arm's last takes the sums' rounding errors with it."""
        new = take(self, arm)._plus(reward, -times)
        return put(self, arm, new.cleared(new.pulls == 0, terms))

    def cleared(self, where: Array, terms: Terms) -> "Tally":
        return jax.tree.map(lambda leaf: jnp.where(where, 0, leaf), self._replace(terms=None))._with(terms)

    def _with(self, terms: Terms) -> "Tally":
        return self._replace(terms=terms(self.summary(jnp.nan)))

    def _plus(self, reward: Array, times: ArrayLike) -> "Tally":
        squares = self.squares and self.squares.plus(times * reward**2)
        return Tally(self.pulls + times, self.total.plus(times * reward), squares)


def no_terms(summary: Summary) -> None:
    return None


def mean_and_width(summary: Summary) -> tuple[Array, Array]:
    """The width is 1/√pulls, and infinite without pulls."""
    return summary.means, jax.lax.rsqrt(summary.pulls)
