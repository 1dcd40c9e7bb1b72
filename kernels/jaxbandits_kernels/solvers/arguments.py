"""Checks of the arguments of the functions that `jb.ops` publishes. They add nothing to compiled code."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

Shape = tuple[int, ...]


def is_known(value: Any) -> bool:
    """Whether `value` can be read now, which it cannot if it is traced."""
    return not any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(value))


def _refuse_shape(name: str, wanted: str, shape: Shape, most_axes: int) -> None:
    remedy = " For a batch, use jax.vmap." if len(shape) > most_axes else ""
    raise ValueError(f"{name} must {wanted}, but has shape {shape}.{remedy}")


def check_shape(name: str, values: Any, *shapes: Shape) -> None:
    """Refuse `values` unless it has one of these shapes."""
    shape = jnp.asarray(values).shape
    if shape not in shapes:
        wanted = " or ".join(f"have shape {each}" if each else "be a scalar" for each in shapes)
        _refuse_shape(name, wanted, shape, max(map(len, shapes)))


def as_floats(name: str, values: Any, *shapes: Shape) -> Array:
    """`values` in the default float type. They must have one of these shapes."""
    array = jnp.asarray(values, float)
    check_shape(name, array, *shapes)
    return array


def as_vector(name: str, values: Any) -> Array:
    """`values` in the default float type. They must have one axis, of any length but 0."""
    array = jnp.asarray(values, float)
    if array.ndim != 1 or not array.size:
        _refuse_shape(name, "be a non-empty vector", array.shape, 1)
    return array


def check_values(name: str, values: Any, holds: Callable[[np.ndarray], Any], requirement: str) -> None:
    """Refuse `values` unless `holds` is true of them all. Traced values pass."""
    if is_known(values) and not np.all(holds(np.asarray(values))):
        raise ValueError(f"{name} must {requirement}, but got {np.asarray(values)}.")


def check_size(size: Any) -> None:
    if not isinstance(size, int | np.integer) or size < 1:
        raise ValueError(f"size must be a positive integer that is not traced, but is {size!r}.")
