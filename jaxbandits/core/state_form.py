"""The rule that a learner's state keeps its shapes and types, whoever plays the learner."""

from typing import Any

import chex
import jax
import jax.numpy as jnp
from jax import Array

from jaxbandits.core.errors import InputError
from jaxbandits.core.learner import Learner


def shaped_as(learner: Learner, old: Any, new: Any) -> Any:
    """The state `new` that `learner.update` made of `old`, with its integers as wide as before."""
    prefix = f"{type(learner).__name__}.update must return a state like that of init, but"
    try:
        chex.assert_trees_all_equal_structs(old, new)
    except AssertionError:
        raise InputError(
            f"{prefix} turned {jax.tree.structure(old)} into {jax.tree.structure(new)}."
        ) from None

    def conform(path: Any, before: Array, after: Any) -> Array:
        after = jnp.asarray(after)
        if all(jnp.issubdtype(array.dtype, jnp.integer) for array in (before, after)):
            after = after.astype(before.dtype)
        try:
            chex.assert_trees_all_equal_shapes_and_dtypes(before, after)
        except AssertionError:
            raise InputError(
                f"{prefix} turned state{jax.tree_util.keystr(path)} from "
                f"{before.dtype}{list(before.shape)} into {after.dtype}{list(after.shape)}. "
                "Start real values as the default float, as jnp.zeros does."
            ) from None
        return after

    return jax.tree.map_with_path(conform, old, new)
