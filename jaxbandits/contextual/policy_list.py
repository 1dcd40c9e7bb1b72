"""A finite class of policies, packed so that a pass over it is fast."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbandits.contextual.policies import Leader, PolicyClass
from jaxbandits.core.checks import namespace
from jaxbandits.settings.contextual import ContextualProblem, cell
from jaxbandits_kernels.solvers.numerics import in_batch, rarely, stored, take
from jaxbandits_kernels.solvers.row_passes import aligned_length
from jaxbandits_kernels.solvers.samplers import categorical_from
from jaxbandits_kernels.solvers.weighted_sampler import WeightedSampler

_MOST_PER_WORD = 16
# Up to this many arms, comparing with each is faster than indexing.
_FEW_ARMS = 12


class _Totals(NamedTuple):
    by_policy: Array
    least: Array
    leader: Any


class PolicyList(PolicyClass):
    """A finite class. Each uint32 of `packed`, (contexts, words), holds the arms of `per_word` policies.

    Runs see different contexts, so each must fetch its own advice, and one load fetches a whole word's.
    Arrays with a value for each policy have shape (per_word, words).
    """

    packed: Array
    size: int
    per_word: int

    @classmethod
    def of(cls, problem: ContextualProblem, user: str) -> "PolicyList":
        """The problem's policies. `user` names what needs them, in the error if they are too many to list."""
        policies = problem.listed_policies(user)
        bits = _bits_per_arm(problem.actions)
        words = math.ceil(len(policies) / min(32 // bits, _MOST_PER_WORD))
        per_word = math.ceil(len(policies) / words)
        words = aligned_length(words)
        padded = namespace(policies).pad(policies, ((0, words * per_word - len(policies)), (0, 0)))
        shifts = bits * np.arange(per_word, dtype=np.uint32)[:, None]
        packed = (padded.astype(np.uint32).reshape(words, per_word, -1) << shifts).sum(1, dtype=np.uint32)
        return cls(problem.contexts, problem.actions, packed.T.copy(), len(policies), per_word)

    def _shifts(self) -> np.ndarray:
        return _bits_per_arm(self.arms) * np.arange(self.per_word, dtype=np.uint32)

    def _unpack(self, packed: Array, shifts: Any) -> Array:
        return ((packed >> shifts) & np.uint32(2 ** _bits_per_arm(self.arms) - 1)).astype(jnp.int32)

    def _place_and_word(self, policy: Array) -> tuple[Array, Array]:
        return jax.lax.rem(policy, np.int32(self.per_word)), jax.lax.div(policy, np.int32(self.per_word))

    def _arms_of(self, policy: Array, bits_of: Callable[[Array], Array]) -> Array:
        place, word = self._place_and_word(policy)
        shift = (_bits_per_arm(self.arms) * place).astype(jnp.uint32)
        return jnp.where(policy < 0, -1, self._unpack(bits_of(word), shift))

    def filled(self, value: float, padding: float) -> Array:
        """`value` for each policy, and `padding` in the unused places of the last words."""
        policies = jnp.arange(self.packed.shape[1])[None] * self.per_word + jnp.arange(self.per_word)[:, None]
        return jnp.where(policies < self.size, value, padding).astype(float)

    def _advice(self, context: Array) -> Array:
        """The words of one context, as a row."""
        return jnp.take(self.packed, context, axis=0, mode="clip")[None]

    def _at_arms(self, advice: Array, by_arm: Array) -> Array:
        """The entry of `by_arm` at each policy's arm."""
        shifts = self._shifts()[:, None]
        if self.arms > _FEW_ARMS:
            return jnp.take(by_arm, self._unpack(advice, shifts), mode="clip")
        # Each bit of the arm's number halves the candidates.
        values = list(by_arm)
        for bit in range(_bits_per_arm(self.arms)):
            is_set = (advice & (np.uint32(1 << bit) << shifts)) != 0
            pairs = (values[first : first + 2] for first in range(0, len(values), 2))
            values = [jnp.where(is_set, pair[-1], pair[0]) for pair in pairs]
        return values[0]

    def _plays(self, advice: Array, arm: Array | int) -> Array:
        """Which policies play `arm`."""
        shifts = self._shifts()[:, None]
        field = np.uint32(2 ** _bits_per_arm(self.arms) - 1)
        everywhere = jnp.uint32(arm) * (1 << shifts).sum(dtype=np.uint32)
        return (advice ^ everywhere) & (field << shifts) == 0

    def masses(self, context: Array, weights: Array) -> Array:
        """For each arm, the total weight of the policies that play it."""
        advice = self._advice(context)
        if self.arms > _FEW_ARMS:

            def add_word(masses: Array, word: tuple[Array, Array]) -> tuple[Array, None]:
                bits, own_weights = word
                return masses.at[self._unpack(bits, self._shifts())].add(own_weights, mode="clip"), None

            return jax.lax.scan(add_word, jnp.zeros(self.arms), (advice[0], weights.T))[0]
        return jnp.stack([self.mass(context, weights, arm) for arm in range(self.arms)])

    def mass(self, context: Array, weights: Array, arm: Array | int) -> Array:
        """The total weight of the policies that play this arm."""
        return jnp.where(self._plays(self._advice(context), arm), weights, 0).sum(0).sum()

    def draw(self, context: Array, weights: Array, fractions: tuple[Array, Array]) -> tuple[Array, Array]:
        """The arm of a policy that is drawn by its weight, or −1 if one is NaN, and the total weight."""
        words = WeightedSampler.of(weights.sum(0))
        word = words.index_at(fractions[0])
        place = categorical_from(fractions[1], jnp.take(weights, word, axis=1, mode="clip"))
        shift = (_bits_per_arm(self.arms) * place).astype(jnp.uint32)
        return jnp.where(word < 0, -1, self._unpack(cell(self.packed, context, word), shift)), words.total

    def scaled(self, context: Array, weights: Array, factors: Array) -> Array:
        """Each policy's weight times its arm's factor."""
        return weights * self._at_arms(self._advice(context), factors)

    def scaled_at(self, context: Array, arm: Array, weights: Array, factor: Array) -> Array:
        """`scaled`, where every other arm's factor is 1."""
        return weights * jnp.where(self._plays(self._advice(context), arm), factor, 1)

    def totals(self, costs: Array) -> Array:
        """Each policy's total of (contexts, arms) `costs`."""

        def of_word(word: tuple[Array, Array]) -> Array:
            def add_context(totals: Array, context: tuple[Array, Array]) -> tuple[Array, None]:
                bits, by_arm = context
                return totals + jnp.take(by_arm, self._unpack(bits, self._shifts()), mode="clip"), None

            packed, start = word
            return jax.lax.scan(add_context, start, (packed, costs))[0]

        return in_batch(of_word, (self.packed.T, self.filled(0, np.inf).T)).T

    def _random_leader(self, totals: Array, least: Array, fraction: Array) -> Array:
        """A policy whose total is `least`, or −1 if that is NaN. Finding its word first saves passes."""
        ties = (totals == least).sum(0, dtype=jnp.int32)
        running = jnp.cumsum(ties)
        rank = jnp.minimum((fraction * running[-1]).astype(jnp.int32), running[-1] - 1)
        word = (running <= rank).sum(dtype=jnp.int32)
        is_least = jnp.take(totals, word, axis=1, mode="clip") == least
        within = take(running - ties, word) + jnp.cumsum(is_least, dtype=jnp.int32)
        return jnp.where(rank < 0, -1, word * self.per_word + (within <= rank).sum(dtype=jnp.int32))

    def best(self, costs: Array, fraction: Array) -> Array:
        totals = self.totals(costs)
        policy = self._random_leader(totals, totals.min(), fraction)
        return self._arms_of(policy, lambda word: jnp.take(self.packed, word, axis=1, mode="clip"))

    def zero_totals(self) -> _Totals:
        return _Totals(self.filled(0, np.inf), jnp.zeros(()), jnp.int32(-1))

    def leader(self, totals: _Totals, context: Array, fraction: Array) -> Leader:
        """The last round's leader stays until another policy passes it."""
        by_policy, least, policy = totals
        stays = (policy >= 0) & (cell(by_policy, *self._place_and_word(policy)) <= least)
        policy = rarely(~stays, lambda _: self._random_leader(by_policy, least, fraction), policy)
        return Leader(self._arms_of(policy, lambda word: cell(self.packed, context, word)), policy)

    def add_costs(self, totals: _Totals, leader: Leader, context: Array, costs: Array) -> _Totals:
        by_policy = stored(totals.by_policy + self._at_arms(self._advice(context), costs))
        return _Totals(by_policy, by_policy.min(), leader.policy)


def _bits_per_arm(arms: int) -> int:
    return max(1, (arms - 1).bit_length())
