"""The state of BOTW's two phases."""

from functools import partial
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxbandits.core.learner import Decision
from jaxbandits_kernels.solvers.catoni import Histograms, catoni_mean
from jaxbandits_kernels.solvers.designs import Allocation, cheapest_allocation, whitened
from jaxbandits_kernels.solvers.numerics import in_batch, take

_MOST_STEPS = 50_000


class Exploration(NamedTuple):
    """Phase 1: the base, and each action's total estimate less the total loss."""

    base: Any
    leads: Array

    def updated(self, learner: Any, decision: Decision, loss: Array, key: Array) -> "Exploration":
        leads = self.leads + (learner.loss_estimates(self.base, decision, loss) - loss)
        return Exploration(learner.update(self.base, decision, loss, key), leads)

    def has_leader(self, level: Array, separation: Array) -> Array:
        """(4.6) and (4.7)."""
        return (self.leads.min() <= level) & ((self.leads < separation).sum() == 1)


class Mixture(NamedTuple):
    """The solution p of OP, and the distribution p̃ that is played: half p, and half the leader."""

    allocation: Allocation
    probabilities: Array
    # The actions, whitened by S(p̃), and their variances under S(p).
    points: Array
    variances: Array

    @classmethod
    def uniform(cls, count: int, rank: int) -> "Mixture":
        even = jnp.full(count, 1 / count)
        return cls(Allocation(even, even), even, jnp.zeros((count, rank)), jnp.zeros(count))

    def solved(self, features: Array, gaps: Array, limits: Array, tolerance: ArrayLike) -> "Mixture":
        """Solves OP from this start. If that fails, the probabilities are NaN and the run fails."""
        found, is_solved = cheapest_allocation(
            features, gaps, limits, self.allocation, tolerance, _MOST_STEPS
        )
        mixed = jnp.where(is_solved, (found.weights + (gaps == 0)) / 2, jnp.nan)
        points, under_p = in_batch(partial(whitened, features), jnp.stack([mixed, found.weights]))
        return Mixture(found, mixed, points, (under_p**2).sum(1))


class Exploitation(NamedTuple):
    """Phase 2: the solution of OP that is played, and the evidence against a stochastic world."""

    # t₀, the leader x̂, and the gaps that phase 1 estimated.
    start: Array
    leader: Array
    gaps: Array
    mixture: Mixture
    # Sums over this phase: of the losses, the leader's estimates and the variances; and all the estimates.
    loss: Array
    leader_loss: Array
    variances: Array
    estimates: Histograms

    @classmethod
    def after(cls, start: Array, totals: Array, rank: int, knots: Array) -> "Exploitation":
        """The phase that follows `start` rounds in which the actions' estimates had these totals."""
        count = len(totals)
        zero = jnp.zeros(())
        leader = jnp.argmin(totals).astype(jnp.int32)
        gaps = (totals - totals.min()) / start
        mixture = Mixture.uniform(count, rank)
        histograms = Histograms.empty(count, knots)
        return cls(start, leader, gaps, mixture, zero, zero, jnp.zeros(count), histograms)

    def updated(self, action: Array, loss: Array, knots: Array) -> "Exploitation":
        """Adds the estimates (4.5)."""
        mixture = self.mixture
        leader_estimate = jnp.where(action == self.leader, loss / take(mixture.probabilities, action), 0)
        return self._replace(
            loss=self.loss + loss,
            leader_loss=self.leader_loss + leader_estimate,
            variances=self.variances + mixture.variances,
            estimates=self.estimates.add(mixture.points @ (take(mixture.points, action) * loss), knots),
        )

    def gap_ratios(self, rounds: Array, confidence: Array, knots: Array) -> Array:
        """Each gap estimate (4.12) over its value at t₀. The leader's is 1."""
        count = (rounds - self.start).astype(float)
        points, weights = self.estimates.weighted(count, knots)
        alphas = jnp.sqrt(4 * confidence / (count + 2 * self.variances))
        robust = jnp.clip(in_batch(lambda row: catoni_mean(points, *row), (alphas, weights)), -1, 1)
        gaps = (self.start * self.gaps + count * robust - self.leader_loss) / rounds
        return jnp.where(jnp.arange(len(gaps)) == self.leader, 1, gaps / self.gaps)


class BOTWState(NamedTuple):
    epoch: Array
    # The rounds played in this epoch, the least length L of its phase 1, and the next round of its grid.
    rounds: Array
    least_length: Array
    next_check: Array
    is_exploiting: Array
    exploration: Exploration
    exploitation: Exploitation
    # What each epoch's phase 1 starts from.
    fresh: Exploration

    def next_epoch(self) -> "BOTWState":
        return self._replace(
            epoch=self.epoch + 1,
            rounds=jnp.int32(0),
            least_length=2 * self.exploitation.start.astype(float),
            next_check=jnp.int32(1),
            exploration=self.fresh,
        )
