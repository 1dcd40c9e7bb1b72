"""Importance-weighted estimates from bandit feedback, which may arrive after the state has moved on."""

from collections.abc import Mapping

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxbandits.core.learner import Decision
from jaxbandits_kernels.solvers.numerics import take


def as_drawn(decision: Decision, present: Array, name: str = "probabilities") -> Array:
    """The entry `name` of the decision's info, or its `present` value if the decision has none."""
    return decision.info.get(name, present) if isinstance(decision.info, Mapping) else present


def only_at(arm: Array, value: Array, arms: int) -> Array:
    """The vector that is `value` at this arm, and zero elsewhere."""
    return jnp.where(jnp.arange(arms, dtype=jnp.int32) == arm, value, 0)


def importance_weighted(probabilities: Array, arm: Array, value: Array) -> Array:
    """The unbiased estimate that is value/probability at the arm played, and zero elsewhere."""
    return only_at(arm, value / take(probabilities, arm), len(probabilities))


def mixed_with_uniform(probabilities: Array, share: ArrayLike) -> Array:
    """`probabilities` with this share moved to the uniform distribution, which bounds the estimates."""
    return (1 - share) * probabilities + share / len(probabilities)
