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
from jaxbandits_kernels.solvers.numerics import in_batch, rarely, take
from jaxbandits_kernels.solvers.row_passes import map_and_reduce

_MOST_PER_BLOCK = 16
# Up to this many arms, comparing with each is faster than indexing.
_FEW_ARMS = 12


class _Totals(NamedTuple):
    by_policy: Array
    least: Array
    leader: Any


class PolicyList(PolicyClass):
    """A finite class. Each uint32 of `packed`, (blocks, contexts), holds the arms of one block of policies.

    Runs see different contexts, so each must fetch its own advice, and one load fetches a whole block's.
    Arrays with a value for each policy have shape (blocks, block).
    """

    packed: Array
    size: int
    block: int

    @classmethod
    def of(cls, problem: ContextualProblem, user: str) -> "PolicyList":
        """The problem's policies. `user` names what needs them, in the error if they are too many to list."""
        policies = problem.listed_policies(user)
        bits = _bits_per_arm(problem.actions)
        blocks = math.ceil(len(policies) / min(32 // bits, _MOST_PER_BLOCK))
        block = math.ceil(len(policies) / blocks)
        padded = namespace(policies).pad(policies, ((0, blocks * block - len(policies)), (0, 0)))
        shifts = bits * np.arange(block, dtype=np.uint32)[:, None]
        packed = (padded.astype(np.uint32).reshape(blocks, block, -1) << shifts).sum(1, dtype=np.uint32)
        return cls(problem.contexts, problem.actions, packed, len(policies), block)

    def _shifts(self) -> np.ndarray:
        return _bits_per_arm(self.arms) * np.arange(self.block, dtype=np.uint32)

    def _unpack(self, packed: Array, shifts: Any) -> Array:
        return ((packed >> shifts) & np.uint32(2 ** _bits_per_arm(self.arms) - 1)).astype(jnp.int32)

    def _block_and_place(self, policy: Array) -> tuple[Array, Array]:
        return jax.lax.div(policy, np.int32(self.block)), jax.lax.rem(policy, np.int32(self.block))

    def _arms_of(self, policy: Array, bits_of: Callable[[Array], Array]) -> Array:
        block, place = self._block_and_place(policy)
        shift = (_bits_per_arm(self.arms) * place).astype(jnp.uint32)
        return jnp.where(policy < 0, -1, self._unpack(bits_of(block), shift))

    def filled(self, value: float, padding: float) -> Array:
        """`value` for each policy, and `padding` in the unused places of the last block."""
        places = jnp.arange(len(self.packed))[:, None] * self.block + jnp.arange(self.block)[None]
        return jnp.where(places < self.size, value, padding).astype(float)

    def _at_arms(self, bits: Array, by_arm: Array) -> Array:
        """The entry of `by_arm` at the arm of each policy in a block."""
        shifts = self._shifts()
        if self.arms > _FEW_ARMS:
            return jnp.take(by_arm, self._unpack(bits, shifts), mode="clip")
        # Each bit of the arm's number halves the candidates.
        values = list(by_arm)
        for bit in range(_bits_per_arm(self.arms)):
            is_set = (bits & (np.uint32(1 << bit) << shifts)) != 0
            pairs = (values[first : first + 2] for first in range(0, len(values), 2))
            values = [jnp.where(is_set, pair[-1], pair[0]) for pair in pairs]
        return values[0]

    def _plays(self, bits: Array, arm: Array | int) -> Array:
        """Which policies of a block play `arm`."""
        shifts = self._shifts()
        field = np.uint32(2 ** _bits_per_arm(self.arms) - 1)
        everywhere = jnp.uint32(arm) * (1 << shifts).sum(dtype=np.uint32)
        return (bits ^ everywhere) & (field << shifts) == 0

    def masses(self, context: Array, weights: Array) -> Array:
        """For each arm, the total weight of the policies that play it."""

        def of_block(packed: Array, weights: Array) -> tuple[None, Array]:
            bits = take(packed, context)
            if self.arms > _FEW_ARMS:
                arms = self._unpack(bits, self._shifts())
                return None, jnp.zeros(self.arms).at[arms].add(weights, mode="clip")
            # Adding −0, unlike 0, compiles to a masked addition.
            sums = [jnp.where(self._plays(bits, arm), weights, -0.0).sum() for arm in range(self.arms)]
            return None, jnp.stack(sums)

        return map_and_reduce(of_block, self.packed, weights, jnp.add, jnp.zeros(self.arms))[1]

    def scaled(self, context: Array, weights: Array, factors: Array, only: Array | None = None) -> Array:
        """Each policy's weight times its arm's factor. If `only` names an arm, the other factors are 1."""

        def of_block(packed: Array, weights: Array) -> tuple[Array, Array]:
            bits = take(packed, context)
            if only is None:
                return weights * self._at_arms(bits, factors), jnp.zeros(())
            return jnp.where(self._plays(bits, only), weights * take(factors, only), weights), jnp.zeros(())

        return map_and_reduce(of_block, self.packed, weights, jnp.add, jnp.zeros(()))[0]

    def totals(self, costs: Array) -> Array:
        """Each policy's total of (contexts, arms) `costs`."""

        def of_block(block: tuple[Array, Array]) -> Array:
            def add_context(totals: Array, context: tuple[Array, Array]) -> tuple[Array, None]:
                bits, by_arm = context
                return totals + jnp.take(by_arm, self._unpack(bits, self._shifts()), mode="clip"), None

            packed, start = block
            return jax.lax.scan(add_context, start, (packed, costs))[0]

        return in_batch(of_block, (self.packed, self.filled(0, np.inf)))

    def _random_leader(self, totals: Array, least: Array, fraction: Array) -> Array:
        """A policy whose total is `least`, or −1 if that is NaN. Finding its block first saves passes."""
        ties = (totals == least).sum(1, dtype=jnp.int32)
        running = jnp.cumsum(ties)
        rank = jnp.minimum((fraction * running[-1]).astype(jnp.int32), running[-1] - 1)
        block = (running <= rank).sum(dtype=jnp.int32)
        within = take(running - ties, block) + jnp.cumsum(take(totals, block) == least, dtype=jnp.int32)
        return jnp.where(rank < 0, -1, block * self.block + (within <= rank).sum(dtype=jnp.int32))

    def best(self, costs: Array, fraction: Array) -> Array:
        totals = self.totals(costs)
        policy = self._random_leader(totals, totals.min(), fraction)
        return self._arms_of(policy, lambda block: jnp.take(self.packed, block, axis=0, mode="clip"))

    def zero_totals(self) -> _Totals:
        return _Totals(self.filled(0, np.inf), jnp.zeros(()), jnp.int32(-1))

    def leader(self, totals: _Totals, context: Array, fraction: Array) -> Leader:
        """The last round's leader stays until another policy passes it."""
        by_policy, least, policy = totals
        stays = (policy >= 0) & (cell(by_policy, *self._block_and_place(policy)) <= least)
        policy = rarely(~stays, lambda _: self._random_leader(by_policy, least, fraction), policy)
        return Leader(self._arms_of(policy, lambda block: cell(self.packed, block, context)), policy)

    def add_costs(self, totals: _Totals, leader: Leader, context: Array, costs: Array) -> _Totals:
        def of_block(packed: Array, by_policy: Array) -> tuple[Array, Array]:
            by_policy += self._at_arms(take(packed, context), costs)
            return by_policy, by_policy.min()

        infinity = jnp.array(jnp.inf, float)
        by_policy, least = map_and_reduce(of_block, self.packed, totals.by_policy, jnp.minimum, infinity)
        return _Totals(by_policy, least, leader.policy)


def _bits_per_arm(arms: int) -> int:
    return max(1, (arms - 1).bit_length())
