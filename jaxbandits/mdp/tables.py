"""The tables that MDP learners keep. Their first axis has a stage for each step, or one for all."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbandits.settings.episodic import int32_range
from jaxbandits_kernels.solvers.numerics import in_batch, stored, take

# Rewriting a stage of this many entries under a mask is faster than scattering into it.
_MOST_MASKED = 40
_MOST_AT_ONCE = 32
_FEW_ACTIONS = 4


def greedy(values: Array) -> Array:
    """The policy that mixes uniformly over the largest values along the last axis. All 0 if one is NaN."""
    values = stored(values)
    is_best = values == values.max(-1, keepdims=True)
    actions = values.shape[-1]
    ties = jnp.where(is_best, jnp.ones((), values.dtype), 0).sum(-1)
    if actions > _FEW_ACTIONS:
        return jnp.where(is_best, (1 / ties)[..., None], 0)
    # A few comparisons are quicker than a division.
    share = jnp.ones_like(ties)
    for count in range(2, actions + 1):
        share = jnp.where(ties == count, 1 / count, share)
    return jnp.where(is_best, share[..., None], 0)


def greedy_policy_and_values(q: Array, cap: Array) -> tuple[Array, Array]:
    """For a (states, actions) table, the greedy policy, and each state's largest value up to `cap`."""

    def choose(rows: Array) -> tuple[Array, Array]:
        best = rows.max(-1)
        return greedy(rows), jnp.where(best > cap, cap, best)

    # State by state, a large table is read once rather than for each of these steps.
    return in_batch(choose, q) if q.size > _MOST_AT_ONCE else choose(q)


def steps_left(steps: int, step: Array) -> Array:
    return (steps - step).astype(float)


def update_entry(
    table: Array, step: Array, place: Array, change: Callable[[Array], Array], may_mask: bool = True
) -> Array:
    """`table` with `change` applied to its entry or row [step, place]. A mask applies it to every place."""
    if table[0].size > _MOST_MASKED or not may_mask:
        corner = (step, place, *[jnp.int32(0)] * (table.ndim - 2))
        old = jax.lax.dynamic_slice(table, corner, (1, 1, *table.shape[2:]), allow_negative_indices=False)
        return jax.lax.dynamic_update_slice(
            table, change(old[0, 0])[None, None], corner, allow_negative_indices=False
        )
    rows = [jnp.where(place == index, change(row), row) for index, row in enumerate(take(table, step))]
    return jax.lax.dynamic_update_index_in_dim(table, jnp.stack(rows), step, 0, allow_negative_indices=False)


def add_along_episode(
    table: Array, places: tuple[Array, ...], amounts: Any = 1, plus: Callable = jnp.add
) -> Array:
    """`table` after each step h has added amounts[h], by `plus`, to the entry or row that `places` give."""
    steps = int32_range(len(places[0]))
    sides = table.shape[1 : len(places) + 1]
    flat = sum(place * int(np.prod(sides[axis + 1 :])) for axis, place in enumerate(places))

    def add(rows: Array, visit: Any) -> tuple[Array, None]:
        step, place, amount = visit
        rows = update_entry(rows, step, place, lambda entry: plus(entry, amount), may_mask=plus is jnp.add)
        return rows, None

    visits = (steps, flat, jnp.broadcast_to(jnp.asarray(amounts, table.dtype), steps.shape))
    rows = table.reshape(len(table), -1, *table.shape[len(places) + 1 :])
    return jax.lax.scan(add, rows, visits)[0].reshape(table.shape)


def at_visits(table: Array, states: Array, actions: Array) -> Array:
    """The entries of a (steps, states, actions) table along an episode."""
    return jax.lax.map(lambda visit: take(take(visit[0], visit[1]), visit[2]), (table, states, actions))
