"""Which next states a table of transitions has entries for.

A table's last axes are (states, actions, slots). Its support says which state each slot stands for, in
increasing order. A support is part of the compiled code, and all steps share it.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbandits.core.checks import namespace
from jaxbandits.settings.rows import FEW_ROWS, select_entry, select_row

_MOST_MOVES = 16
# Reading a listed state's value costs about as much as this many entries of a full table.
_COST_OF_A_LISTED_STATE = 8


class Support(ABC):
    @abstractmethod
    def targets(self, states: int, actions: int) -> np.ndarray:
        """The state of each slot, as (states, actions, slots), or −1 where a slot is never used."""

    @abstractmethod
    def expect(self, table: Array, values: Array) -> Array:
        """For each state and action, the sum over its slots of the table's entry times that state's value."""

    @abstractmethod
    def state_in(self, state: Array, action: Array, slot: Array) -> Array:
        """The next state that a slot stands for."""

    @abstractmethod
    def slot_of(self, state: Array, action: Array, next_state: Array) -> Array:
        """The inverse of `state_in`."""

    def mask(self, states: int, actions: int) -> np.ndarray:
        """Whether each (state, action, next state) has a slot."""
        padded = np.zeros((states, actions, states + 1), bool)
        np.put_along_axis(padded, self.targets(states, actions), True, -1)
        return padded[..., :-1]


@dataclass(frozen=True)
class EveryState(Support):
    """Slot k is state k."""

    def targets(self, states: int, actions: int) -> np.ndarray:
        return np.broadcast_to(np.arange(states), (states, actions, states))

    def expect(self, table: Array, values: Array) -> Array:
        return (table * values[None, None]).sum(-1)

    def state_in(self, state: Array, action: Array, slot: Array) -> Array:
        return slot

    def slot_of(self, state: Array, action: Array, next_state: Array) -> Array:
        return next_state


@dataclass(frozen=True)
class Moves(Support):
    """Slot k of state s is state s + offsets[k], as along a chain or on a grid."""

    offsets: tuple[int, ...]

    def targets(self, states: int, actions: int) -> np.ndarray:
        targets = np.arange(states)[:, None, None] + np.tile(self.offsets, (1, actions, 1))
        return np.where((targets >= 0) & (targets < states), targets, -1)

    def expect(self, table: Array, values: Array) -> Array:
        before = max(0, -self.offsets[0])
        after = max(0, self.offsets[-1])
        xp = namespace(values)
        padded = xp.concatenate([xp.zeros(before, values.dtype), values, xp.zeros(after, values.dtype)])
        first, *others = (
            table[..., slot] * padded[before + offset :][: len(values), None]
            for slot, offset in enumerate(self.offsets)
        )
        return sum(others, first)

    def state_in(self, state: Array, action: Array, slot: Array) -> Array:
        return state + select_row(jnp.array(self.offsets, jnp.int32), slot)

    def slot_of(self, state: Array, action: Array, next_state: Array) -> Array:
        return sum((next_state - state > offset for offset in self.offsets[:-1]), jnp.zeros_like(state))


@dataclass(frozen=True)
class Successors(Support):
    """Each state and action has a short list of its own. Spare slots repeat the last state of the list."""

    shape: tuple[int, ...]
    # The lists as bytes, which can be hashed.
    data: bytes = field(repr=False)

    @classmethod
    def of(cls, mask: np.ndarray) -> "Successors":
        lengths = mask.sum(-1, keepdims=True)
        slots = np.minimum(np.arange(lengths.max()), lengths - 1)
        lists = np.take_along_axis(np.argsort(~mask, kind="stable"), slots, -1)
        return cls(lists.shape, lists.astype(np.int32).tobytes())

    @property
    def _lists(self) -> np.ndarray:
        return np.frombuffer(self.data, np.int32).reshape(self.shape)

    def targets(self, states: int, actions: int) -> np.ndarray:
        return np.where(np.diff(self._lists, prepend=-1) > 0, self._lists, -1)

    def expect(self, table: Array, values: Array) -> Array:
        return (table * namespace(values).take(values, self._lists, mode="clip")).sum(-1)

    def state_in(self, state: Array, action: Array, slot: Array) -> Array:
        return select_row(select_entry(jnp.asarray(self._lists), state, action), slot)

    def slot_of(self, state: Array, action: Array, next_state: Array) -> Array:
        return (select_entry(jnp.asarray(self._lists), state, action) < next_state).sum(dtype=jnp.int32)


def quickest_support(mask: Any) -> Support:
    """A support that has a slot for each (state, action, next state) of `mask`."""
    size = len(mask)
    states, next_states = np.nonzero(mask.any(1))
    offsets = np.unique(next_states - states)
    if len(offsets) <= min(_MOST_MOVES, size / 2):
        return Moves(tuple(offsets.tolist()))
    if size > FEW_ROWS and mask.sum(-1).max() * _COST_OF_A_LISTED_STATE <= size:
        return Successors.of(mask)
    return EveryState()
