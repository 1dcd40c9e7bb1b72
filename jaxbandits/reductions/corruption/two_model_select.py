"""TwoModelSelect (Algorithm 25): a candidate policy against B, a learner of all the other policies."""

import math
from typing import TYPE_CHECKING, NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxbandits_kernels.solvers.numerics import KahanSum

if TYPE_CHECKING:
    from jaxbandits.reductions.corruption.g_cobe import GCobe


class Selection(NamedTuple):
    """Epoch j. `raises` is how often Δ̂ has risen less how often it has fallen, which no rounding can blur."""

    phase_length: Array
    epoch: Array
    raises: Array
    gap: Array
    longest: Array
    chance: Array
    rounds: Array
    # R̂₀ − R̂₁.
    lead: KahanSum

    @classmethod
    def first(cls, learner: "GCobe", length: Array) -> "Selection":
        gap = jnp.minimum(jnp.sqrt(learner.beta4 / length), 1)
        return _epoch(learner, length, jnp.int32(1), jnp.int32(0), gap, jnp.maximum(length, learner.beta4))

    def after(self, reward: Array, has_explored: Array) -> "Selection":
        term = reward / jnp.where(has_explored, -self.chance, 1 - self.chance)
        return self._replace(rounds=self.rounds + 1, lead=self.lead.plus(term))

    def verdict(self, learner: "GCobe") -> Array:
        """−1 if (4.22) finds the gap smaller than Δ̂, 1 if (4.23) finds it larger, and otherwise 0."""
        rounds, chance, lead = self.rounds.astype(float), self.chance, self.lead.high
        spread = jnp.sqrt(learner.beta1 * self.phase_length)
        slack = learner.regret_within(chance * rounds, chance * spread / learner.beta2) / chance
        is_smaller = lead <= rounds * self.gap / 2 - learner.lower_factor * slack
        is_larger = lead >= learner.gap_multiple * self.longest * self.gap + learner.upper_factor * spread
        return jnp.where(is_smaller, -1, is_larger.astype(jnp.int32))

    def following(self, learner: "GCobe", verdict: Array) -> "Selection":
        """(4.24)."""
        step = learner.gap_step
        gap = jnp.where(verdict < 0, self.gap / step, jnp.where(verdict > 0, self.gap * step, self.gap))
        longest = 2 * self.rounds.astype(float) + learner.beta4 / gap**2
        return _epoch(learner, self.phase_length, self.epoch + 1, self.raises + verdict, gap, longest)

    def has_ended(self, horizon: int) -> Array:
        return (self.raises < 0) | (self.epoch > 3 * math.log2(horizon) ** 2)


def _epoch(
    learner: "GCobe", length: Array, epoch: Array, raises: Array, gap: Array, longest: Array
) -> Selection:
    longest = jnp.ceil(longest)
    chance = learner.beta4 / (2 * longest * gap**2)
    return Selection(length, epoch, raises, gap, longest, chance, jnp.int32(0), KahanSum.zeros())
