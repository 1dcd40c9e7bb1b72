"""Applies a function of one matrix, row or number along the leading axes of arrays."""

import math
from collections.abc import Callable
from typing import Any

import jax
from jax import Array


def map_leading_axes(function: Callable[..., Any], core_rank: int, *arrays: Array) -> Any:
    """A loop of `function` over all but the last `core_rank` axes, so that its code is emitted once."""
    batch_shape = arrays[0].shape[: arrays[0].ndim - core_rank]
    count = math.prod(batch_shape)
    core_shapes = [array.shape[len(batch_shape) :] for array in arrays]
    if count == 1:
        results = function(*map(jax.lax.reshape, arrays, core_shapes))
        return jax.tree.map(lambda result: result.reshape(batch_shape + result.shape), results)
    members = [array.reshape(count, *shape) for array, shape in zip(arrays, core_shapes, strict=True)]
    results = jax.lax.map(lambda member: function(*member), members)
    return jax.tree.map(lambda result: result.reshape(batch_shape + result.shape[1:]), results)
