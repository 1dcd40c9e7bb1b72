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
from jaxbandits_kernels.solvers.numerics import in_batch, put, rarely, runs_are_lanes, take

_MOST_PER_WORD = 16
# Up to this many arms, comparing with each is faster than indexing.
_FEW_ARMS = 12


class _Totals(NamedTuple):
    by_policy: Array
    least: Array
    leader: Any


class PolicyList(PolicyClass):
    """A finite class. Each word of `words`, (blocks, contexts), holds the arms of a block of policies.

    Runs see different contexts, so each must fetch its own advice, and one word fetches a whole block's.
    Arrays with a value for each policy have shape (blocks, block).
    """

    words: Array
    size: int
    block: int

    @classmethod
    def of(cls, problem: ContextualProblem, user: str) -> "PolicyList":
        policies, bits = problem.listed_policies(user), _bits(problem.actions)
        blocks = math.ceil(len(policies) / min(32 // bits, _MOST_PER_WORD))
        block = math.ceil(len(policies) / blocks)
        padded = namespace(policies).pad(policies, ((0, blocks * block - len(policies)), (0, 0)))
        shifts = bits * np.arange(block, dtype=np.uint32)[:, None]
        words = (padded.astype(np.uint32).reshape(blocks, block, -1) << shifts).sum(1, dtype=np.uint32)
        return cls(problem.contexts, problem.actions, words, len(policies), block)

    def _shifts(self) -> np.ndarray:
        return _bits(self.arms) * np.arange(self.block, dtype=np.uint32)

    def _unpack(self, words: Array, shifts: Any) -> Array:
        return ((words >> shifts) & np.uint32(2 ** _bits(self.arms) - 1)).astype(jnp.int32)

    def _place(self, policy: Array) -> tuple[Array, Array]:
        return jax.lax.div(policy, np.int32(self.block)), jax.lax.rem(policy, np.int32(self.block))

    def _arms_of(self, policy: Array, words_of: Callable[[Array], Array]) -> Array:
        block, place = self._place(policy)
        shift = (_bits(self.arms) * place).astype(jnp.uint32)
        return jnp.where(policy < 0, -1, self._unpack(words_of(block), shift))

    def for_each(self, value: float, padding: float) -> Array:
        """`value` for each policy, and `padding` in the unused places of the last block."""
        places = jnp.arange(len(self.words))[:, None] * self.block + jnp.arange(self.block)[None]
        return jnp.where(places < self.size, value, padding).astype(float)

    def _at_arms(self, word: Array, by_arm: Array) -> Array:
        """The entry of `by_arm` at the arm of each policy in a block."""
        shifts = self._shifts()
        if self.arms > _FEW_ARMS:
            return jnp.take(by_arm, self._unpack(word, shifts), mode="clip")
        # Each bit of the arm's number halves the candidates.
        values = list(by_arm)
        for bit in range(_bits(self.arms)):
            is_set = (word & (np.uint32(1 << bit) << shifts)) != 0
            pairs = (values[first : first + 2] for first in range(0, len(values), 2))
            values = [jnp.where(is_set, pair[-1], pair[0]) for pair in pairs]
        return values[0]

    def _plays(self, word: Array, arm: Array | int) -> Array:
        """Which policies of a block play `arm`."""
        shifts, field = self._shifts(), np.uint32(2 ** _bits(self.arms) - 1)
        everywhere = jnp.uint32(arm) * (1 << shifts).sum(dtype=np.uint32)
        return (word ^ everywhere) & (field << shifts) == 0

    def masses(self, context: Array, weights: Array) -> Array:
        """For each arm, the total weight of the policies that play it."""

        def of_block(words: Array, weights: Array) -> tuple[None, Array]:
            word = take(words, context)
            if self.arms > _FEW_ARMS:
                arms = self._unpack(word, self._shifts())
                return None, jnp.zeros(self.arms).at[arms].add(weights, mode="clip")
            # Adding −0, unlike 0, compiles to a masked addition.
            sums = [jnp.where(self._plays(word, arm), weights, -0.0).sum() for arm in range(self.arms)]
            return None, jnp.stack(sums)

        return self._sweep(of_block, weights, jnp.add, jnp.zeros(self.arms))[1]

    def scaled(self, context: Array, weights: Array, factors: Array, only: Array | None = None) -> Array:
        """Each policy's weight times its arm's factor. It is faster to name the `only` arm whose is not 1."""

        def of_block(words: Array, weights: Array) -> tuple[Array, Array]:
            word = take(words, context)
            if only is None:
                return weights * self._at_arms(word, factors), jnp.zeros(())
            return jnp.where(self._plays(word, only), weights * take(factors, only), weights), jnp.zeros(())

        return self._sweep(of_block, weights, jnp.add, jnp.zeros(()))[0]

    def _sweep(self, visit: Callable[..., Any], values: Array, combine: Any, start: Array) -> Any:
        """`visit(words, values)` gives a block's new values, or None, and a summary for the ufunc `combine`.

        A fused kernel makes one pass, and changes the values in place.
        """
        if not runs_are_lanes.value:
            new, summaries = jax.vmap(visit)(self.words, values)
            return new, combine.reduce(summaries, 0)

        def step(block: Array, carry: tuple[Array | None, Array]) -> tuple[Array | None, Array]:
            new, summary = visit(*take((self.words, values if carry[0] is None else carry[0]), block))
            return put(carry[0], block, new), combine(carry[1], summary)

        changes = jax.eval_shape(visit, *take((self.words, values), 0))[0] is not None
        blocks = np.int32(0), np.int32(len(self.words))
        return jax.lax.fori_loop(*blocks, step, (values if changes else None, start))

    def totals(self, costs: Array) -> Array:
        """Each policy's total of (contexts, arms) `costs`."""

        def of_block(block: tuple[Array, Array]) -> Array:
            def add(totals: Array, context: tuple[Array, Array]) -> tuple[Array, None]:
                return totals + jnp.take(
                    context[1], self._unpack(context[0], self._shifts()), mode="clip"
                ), None

            return jax.lax.scan(add, block[1], (block[0], costs))[0]

        return in_batch(of_block, (self.words, self.for_each(0, np.inf)))

    def _any_least(self, totals: Array, least: Array, fraction: Array) -> Array:
        """A policy whose total is `least`, or −1 if that is NaN. Finding its block first saves passes."""
        ties = (totals == least).sum(1, dtype=jnp.int32)
        running = jnp.cumsum(ties)
        rank = jnp.minimum((fraction * running[-1]).astype(jnp.int32), running[-1] - 1)
        block = (running <= rank).sum(dtype=jnp.int32)
        within = take(running - ties, block) + jnp.cumsum(take(totals, block) == least, dtype=jnp.int32)
        return jnp.where(rank < 0, -1, block * self.block + (within <= rank).sum(dtype=jnp.int32))

    def best(self, costs: Array, fraction: Array) -> Array:
        totals = self.totals(costs)
        policy = self._any_least(totals, totals.min(), fraction)
        return self._arms_of(policy, lambda block: jnp.take(self.words, block, axis=0, mode="clip"))

    def empty_tally(self) -> _Totals:
        return _Totals(self.for_each(0, np.inf), jnp.zeros(()), jnp.int32(-1))

    def leader(self, tally: _Totals, context: Array, fraction: Array) -> Leader:
        """The last round's leader stays until another policy passes it."""
        totals, least, policy = tally
        stays = (policy >= 0) & (cell(totals, *self._place(policy)) <= least)
        policy = rarely(~stays, lambda _: self._any_least(totals, least, fraction), policy)
        return Leader(self._arms_of(policy, lambda block: cell(self.words, block, context)), policy)

    def charge(self, tally: _Totals, leader: Leader, context: Array, costs: Array) -> _Totals:
        def of_block(words: Array, totals: Array) -> tuple[Array, Array]:
            totals += self._at_arms(take(words, context), costs)
            return totals, totals.min()

        totals, least = self._sweep(of_block, tally.by_policy, jnp.minimum, jnp.array(jnp.inf, float))
        return _Totals(totals, least, leader.policy)


def _bits(arms: int) -> int:
    return max(1, (arms - 1).bit_length())
