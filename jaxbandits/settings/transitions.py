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
from jaxbandits_kernels.solvers.numerics import take

# A row is chosen among this many faster than a processor gathers it.
FEW_ROWS = 16
_MOST_MOVES = 16

Moves = tuple[int, ...] | None
"""Every difference, next state − state, that can occur. None if a full table is as small."""


def select_row(table: Array, index: Array) -> Array:
    """Row `index` of `table`, where each run has its own index."""
    if len(table) > FEW_ROWS:
        return take(table, index)
    row = table[0]
    for place in range(1, len(table)):
        row = jnp.where(index == place, table[place], row)
    return row


def take_by_mask(tree: Any, index: Array) -> Any:
    """`take` of a large row among few, as one pass over them all rather than a gather of each entry."""

    def choose(rows: Array) -> Array:
        is_chosen = jnp.expand_dims(jnp.arange(len(rows)) == index, range(1, rows.ndim))
        return jnp.where(is_chosen, rows, 0).sum(0, rows.dtype)

    return jax.tree.map(choose, tree)


def select_entry(table: Array, state: Array, action: Array) -> Array:
    """`table[state, action]`, where each run has its own pair."""
    if len(table) > FEW_ROWS:
        return take(table.reshape(-1, *table.shape[2:]), state * table.shape[1] + action)
    return select_row(select_row(table, state), action)


def quantile(weights: Array, fraction: Array) -> Array:
    """`categorical_from` for weights that are known to be valid, in a third of its steps."""
    cumulative = jnp.cumsum(weights)
    return (cumulative[:-1] <= fraction * cumulative[-1]).sum(dtype=jnp.int32)


def moves_if_few(moves: Any, states: int) -> Moves:
    """The distinct `moves`, or None if they are too many to make a table smaller."""
    distinct = tuple(np.unique(moves).tolist())
    return distinct if len(distinct) <= min(_MOST_MOVES, states / 2) else None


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

    def moves(self) -> Moves:
        """The moves that have some probability, if they are known and few."""
        return None

    def stored_for(self, moves: Moves) -> "Transitions":
        """The same transitions in their quickest form, given that they make no other moves."""
        return self


class TransitionTable(Transitions):
    """Entry (s, a, k) is the weight of state s + offsets[k], or of state k if there are no offsets."""

    table: Any
    offsets: Moves = static(default=None)

    def expect(self, values: Array) -> Array:
        if self.offsets is None:
            return (self.table * values[None, None]).sum(-1)
        before = max(0, -self.offsets[0])
        after = max(0, self.offsets[-1])
        xp = namespace(values)
        padded = xp.concatenate([xp.zeros(before, values.dtype), values, xp.zeros(after, values.dtype)])
        first, *others = (
            self.table[..., slot] * padded[before + offset :][: len(values), None]
            for slot, offset in enumerate(self.offsets)
        )
        return sum(others, first)

    def sample(self, state: Array, action: Array, fraction: Array) -> Array:
        slot = quantile(select_entry(self.table, state, action), fraction)
        return slot if self.offsets is None else state + select_row(jnp.array(self.offsets, jnp.int32), slot)

    def slot_of(self, state: Array, next_state: Array) -> Array:
        """The k at which the table holds this transition."""
        if self.offsets is None:
            return next_state
        return sum((next_state - state > offset for offset in self.offsets[:-1]), jnp.zeros_like(state))

    def dense(self) -> Array:
        if self.offsets is None:
            return self.table
        bands = np.stack([np.eye(self.table.shape[-3], k=offset) for offset in self.offsets], 1)
        return namespace(self).einsum("...sak,skn->...san", self.table, bands.astype(self.table.dtype))

    def moves(self) -> Moves:
        if self.offsets is not None or is_traced(self):
            return self.offsets
        states, next_states = np.nonzero(self.table.any((0, 2)))
        return moves_if_few(next_states - states, self.table.shape[1])

    def stored_for(self, moves: Moves) -> Transitions:
        if moves == self.offsets:
            return self
        table = self.dense()
        if moves is None:
            return TransitionTable(table)
        states = np.arange(table.shape[1])
        targets = (states[:, None] + np.array(moves)[None])[None, :, None]
        inside = targets.clip(0, states[-1])
        return TransitionTable(
            namespace(table).take_along_axis(table, inside, -1) * (inside == targets), moves
        )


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
