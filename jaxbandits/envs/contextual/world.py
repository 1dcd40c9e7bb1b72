"""The round that contextual worlds share."""

from abc import abstractmethod
from typing import Any

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxbandits.core.environment import Outcome, World
from jaxbandits.core.streams import Draws
from jaxbandits.settings.contextual import Context, cell
from jaxbandits_kernels.solvers.numerics import take
from jaxbandits_kernels.solvers.samplers import uniform_from


def draw_below(size: ArrayLike, draws: Draws) -> Array:
    """One of the first `size` whole numbers, uniformly."""
    return jnp.minimum((uniform_from(draws.bits(0)) * size).astype(jnp.int32), size - 1)


def arm_of(action: Array, context: Context) -> Array:
    """A learner plays an arm, but the comparator `Fixed` a whole policy."""
    return take(action, context.number).astype(jnp.int32) if action.ndim else action


class ContextualWorld(World):
    """Row `row(...)` of `excess` holds the round's excesses."""

    features: Array | None
    excess: Array

    @abstractmethod
    def observe(self, context: Context, arm: Array, draws: Draws) -> Array:
        """One arm's realised value, in the learner's units."""

    def row(self, context: Context, draws: Draws) -> Array:
        return context.number

    def show(self, number: Array, predictions: ArrayLike) -> Context:
        return Context(
            number, take(self.features, number), jnp.broadcast_to(predictions, self.excess.shape[1:])
        )

    def step(self, state: Any, context: Context, action: Array, draws: Draws) -> tuple[Any, Outcome]:
        arm, row = arm_of(action, context), self.row(context, draws)
        by_action: Any = context.number, take(self.excess, row)
        return state, Outcome(self.observe(context, arm, draws), cell(self.excess, row, arm), by_action)
