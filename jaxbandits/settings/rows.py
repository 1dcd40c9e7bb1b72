"""Reading a row of a table, where each run has its own index."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxbandits_kernels.solvers.numerics import take

# A row is chosen among this many faster than a processor gathers it.
FEW_ROWS = 16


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
