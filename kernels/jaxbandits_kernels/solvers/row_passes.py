"""Passes over the rows of an array, each in the form that is fastest on the back end that traces it."""

import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbandits_kernels.solvers.linalg import gram
from jaxbandits_kernels.solvers.numerics import put, runs_are_lanes, take

_MOST_UNROLLED_COORDINATES = 8
_MOST_UNROLLED_PRODUCTS = 1500


def map_and_reduce(
    function: Callable[..., tuple[Array | None, Array]],
    table: Array,
    values: Array,
    combine: Any,
    identity: Array,
) -> tuple[Any, Array]:
    """Maps `function` over the rows of `table` and `values`, and reduces its summaries with `combine`.

    `function` returns a row's new values, or None, and its summary. `combine` is a ufunc, and `identity`
    its neutral element. A fused kernel makes one pass, and changes the values in place.
    """
    if not runs_are_lanes.value:
        new_values, summaries = jax.vmap(function)(table, values)
        return new_values, combine.reduce(summaries, 0)

    changes_values = jax.eval_shape(function, *take((table, values), 0))[0] is not None

    def step(row: Array, carry: tuple[Array | None, Array]) -> tuple[Array | None, Array]:
        new_values, total = carry
        new_row, summary = function(*take((table, new_values if changes_values else values), row))
        return put(new_values, row, new_row), combine(total, summary)

    start = (values if changes_values else None, identity)
    return jax.lax.fori_loop(np.int32(0), np.int32(len(table)), step, start)


def log_barrier_derivatives(faces: Array, point: Array) -> tuple[Array, Array]:
    """The gradient and the Hessian of −Σ ln(1 − ⟨a, point⟩), over the rows a of `faces`."""
    is_small = len(point) <= _MOST_UNROLLED_COORDINATES and faces.size * len(point) <= _MOST_UNROLLED_PRODUCTS
    if runs_are_lanes.value and is_small:
        # Face by face the sums stay in registers, and half of the symmetric matrix is never computed.
        rows = [face * (1 / (1 - face @ point)) for face in faces]
        return reduce(operator.add, rows), reduce(operator.add, map(jnp.outer, rows, rows))
    scaled = faces * (1 / (1 - faces @ point))[:, None]
    return scaled.sum(0), gram(scaled)
