"""The transition probabilities of an MDP, in the forms that are quickest to compute with.

Their arrays have a first axis of one stage per step, or of one stage for all steps. The methods `expect` and
`sample` work on one step's, which `take(transitions, step)` gives.
"""

from abc import ABC, abstractmethod
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbandits.core.checks import is_traced, namespace
from jaxbandits.core.module import Module, static
from jaxbandits.settings.rows import select_entry
from jaxbandits.settings.supports import EveryState, Support, quickest_support
from jaxbandits_kernels.solvers.numerics import in_batch, rarely, take
from jaxbandits_kernels.solvers.row_passes import is_worth_skipping


def quantile(weights: Array, fraction: Array) -> Array:
    """`categorical_from` for weights that are known to be valid, in a third of its steps."""
    cumulative = jnp.cumsum(weights)
    return (cumulative[:-1] <= fraction * cumulative[-1]).sum(dtype=jnp.int32)


class Transitions(Module, ABC):
    """P(s′ | s, a)."""

    @abstractmethod
    def expect(self, values: Array) -> Array:
        """The mean of the next state's value, for each state and action."""

    @abstractmethod
    def sample(self, state: Array, action: Array, fraction: Array) -> Array:
        """The next state at this quantile."""

    @abstractmethod
    def dense(self) -> Array:
        """The probabilities as a table whose last axes are (states, actions, states)."""

    @property
    def has_long_rows(self) -> bool:
        """Whether a fused kernel is tracing a table whose time goes into reading its rows."""
        return False

    def expect_under(self, probabilities: Array, costs: Array, values: Array) -> Array:
        """For each state, the mean of cost plus next value, if its actions have these probabilities."""
        return (probabilities * (costs + self.expect(values))).sum(-1)

    def quickest_support(self) -> Support:
        """One that holds every transition which has some probability."""
        return EveryState()

    def stored_for(self, support: Support) -> "Transitions":
        """The same transitions in their quickest form, given that they stay within `support`."""
        return self


class TransitionTable(Transitions):
    """Entry (s, a, k) is the weight of the state that slot k of `support` stands for."""

    table: Any
    support: Support = static(default=EveryState())

    def expect(self, values: Array) -> Array:
        return self.support.expect(self.table, values)

    @property
    def has_long_rows(self) -> bool:
        return self.support == EveryState() and is_worth_skipping(self.table.shape[-1])

    def expect_where(self, is_needed: Array, *values: Array) -> tuple[Array, ...]:
        """`expect` of each of `values`, given that the pairs which are not needed have rows of 0."""
        if not self.has_long_rows:
            return tuple(map(self.expect, values))

        def of_pair(pair: tuple[Array, Array]) -> tuple[Array, ...]:
            is_needed, row = pair
            zeros = tuple(jnp.zeros((), each.dtype) for each in values)
            return rarely(is_needed, lambda _: tuple(row.astype(float) @ each for each in values), zeros)

        sums = in_batch(of_pair, (is_needed.ravel(), self.table.reshape(is_needed.size, -1)))
        return tuple(each.reshape(is_needed.shape) for each in sums)

    def expect_under(self, probabilities: Array, costs: Array, values: Array) -> Array:
        if self.has_long_rows:
            return _expect_by_state(self.table, probabilities, costs, values)
        return super().expect_under(probabilities, costs, values)

    def sample(self, state: Array, action: Array, fraction: Array) -> Array:
        slot = quantile(select_entry(self.table, state, action), fraction)
        return self.support.state_in(state, action, slot)

    def dense(self) -> Array:
        if self.support == EveryState():
            return self.table
        xp = namespace(self)
        states, actions, slots = self.table.shape[-3:]
        targets = self.support.targets(states, actions).astype(np.int32)
        dense = xp.zeros((*self.table.shape[:-1], states), self.table.dtype)
        for slot in range(slots):
            is_target = xp.equal(targets[..., slot, None], xp.arange(states)[None, None])
            dense += xp.where(xp.broadcast_to(is_target, dense.shape), self.table[..., slot, None], 0)
        return dense

    def quickest_support(self) -> Support:
        if self.support != EveryState() or is_traced(self):
            return self.support
        return quickest_support(self.table.any(0))

    def stored_for(self, support: Support) -> Transitions:
        if support == self.support:
            return self
        table = self.dense()
        if support == EveryState():
            return TransitionTable(table)
        targets = support.targets(*table.shape[1:3])[None]
        entries = namespace(table).take_along_axis(table, targets.clip(0), -1)
        return TransitionTable(entries * (targets >= 0), support)


def _mean_over_actions(table: Array, probabilities: Array, costs: Array, values: Array) -> Array:
    return (probabilities * (costs + table @ values)).sum(-1)


@jax.custom_jvp
def _expect_by_state(table: Array, probabilities: Array, costs: Array, values: Array) -> Array:
    """`expect_under` for a full table. Where a state has one action, it reads only that action's row."""

    def of_state(state: tuple[Array, Array, Array]) -> Array:
        rows, probabilities, costs = state
        row, probability, cost = take(state, probabilities.argmax().astype(jnp.int32))
        is_mixed = (probabilities != 0).sum(dtype=jnp.int32) > 1
        alone = probability * (cost + row @ values)
        return rarely(is_mixed, lambda _: _mean_over_actions(rows, probabilities, costs, values), alone)

    return in_batch(of_state, (table, probabilities, costs))


@_expect_by_state.defjvp
def _differentiate_every_action(primals: Any, tangents: Any) -> Any:
    """A probability of 0 may still have a derivative."""
    return jax.jvp(_mean_over_actions, primals, tangents)


class FactoredTransitions(Transitions):
    """P(s′ | s, a) = ⟨features[s, a], measures[:, s′]⟩, which is never multiplied out."""

    features: Array
    measures: Array
    # The measures' running sums over the states, (states, d).
    cumulative: Array

    @classmethod
    def of(cls, features: Array, measures: Array) -> "FactoredTransitions":
        return cls(features, measures, measures.cumsum(-1).swapaxes(-1, -2))

    def expect(self, values: Array) -> Array:
        return self.features @ (self.measures @ values)

    def sample(self, state: Array, action: Array, fraction: Array) -> Array:
        vector = select_entry(self.features, state, action)
        last = len(self.cumulative) - 1
        level = fraction * (self.cumulative[last] @ vector)

        def bisect(found: Array, stride: Array) -> tuple[Array, None]:
            is_beyond = take(self.cumulative, found + stride - 1) @ vector <= level
            return jnp.where(is_beyond, found + stride, found), None

        strides = jnp.array([2**power for power in reversed(range(last.bit_length()))], jnp.int32)
        return jnp.minimum(jax.lax.scan(bisect, jnp.int32(0), strides)[0], last)

    def dense(self) -> Array:
        return self.features @ self.measures[..., None, :, :]
