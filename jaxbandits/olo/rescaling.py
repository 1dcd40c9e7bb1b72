"""Losses measured against the longest seen so far, since a world's bound may be far too wide."""

from abc import abstractmethod
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array

from jaxbandits.core.learner import Decision, WithConstants
from jaxbandits.core.module import derived
from jaxbandits.olo.descent import FromOrigin
from jaxbandits.settings.domains import Movable, Simplex
from jaxbandits_kernels.solvers.numerics import rarely

# A shorter vector may be no more than rounding error.
_SHORTEST = 1e-6


class RescalingMemory(NamedTuple):
    # The memory that predictions are made from.
    past: Any
    # The greatest squared length of the losses so far.
    squared_length: Array


class Rescaling(FromOrigin, WithConstants, kw_only=True):
    """With `rescales`, ℓ and m are divided by the greatest length of ℓ so far, or their own if that is more.

    On a simplex their mean is taken away first, since it changes no regret.

    If it is also centred and has no `radius`, it measures each coordinate of a box or a polytope in `units`
    that make the bounding box a cube. `domain`, and all but the action, are then in those units.
    """

    constants: str = "practical"
    rescales: bool | None = None
    units: Any = derived()

    @property
    def is_centred_by_default(self) -> bool:
        return super().is_centred_by_default and self.constants != "published"

    def _units_of(self, domain: Any) -> Any:
        rescales = self.presets[self.constants]["rescales"] if self.rescales is None else self.rescales
        if not rescales or not self.is_centred or self.has_radius or not isinstance(domain, Movable):
            return None
        low, high = domain.corners
        return (high - low) / ((high - low) ** 2).mean() ** 0.5

    def as_measured(self, problem: Any) -> Any:
        units = self._units_of(problem.domain)
        if units is not None:
            problem = problem.replace(domain=problem.domain.in_units(units))
        return super().as_measured(problem)

    def resolve(self, problem: Any) -> Self:
        return super().resolve(problem).rebuilt(units=self._units_of(problem.domain))

    def in_world_units(self, decision: Decision) -> Decision:
        return decision if self.units is None else decision._replace(action=decision.action * self.units)

    def in_own_units(self, point: Array) -> Array:
        return point if self.units is None else point / self.units

    def empty_memory(self, size: int) -> Any:
        past = super().empty_memory(size)
        return RescalingMemory(past, jnp.asarray(_SHORTEST**2, float)) if self.rescales else past

    def predict(self, memory: Any, context: Any) -> Array | None:
        prediction = super().predict(memory.past if self.rescales else memory, context)
        return None if prediction is None else self.rescaled(memory, prediction)

    def remember(self, memory: Any, losses: Array) -> Any:
        if not self.rescales:
            return super().remember(memory, losses)
        return RescalingMemory(super().remember(memory.past, losses), self._squared_length(memory, losses))

    def rescaled(self, memory: Any, losses: Array) -> Array:
        """Losses or a prediction, as the learner uses them."""
        if not self.rescales:
            return losses
        return self._measured(losses) * jax.lax.rsqrt(self._squared_length(memory, losses))

    def with_scale_of(self, state: Any, losses: Array) -> Any:
        """`state`, with what it has learnt scaled down to match `losses` if they are the longest yet."""
        if not self.rescales:
            return state
        ratio = state.memory.squared_length / self._squared_length(state.memory, losses)
        return rarely(ratio < 1, lambda old: self.with_sums_scaled(old, jnp.sqrt(ratio)), state)

    @abstractmethod
    def with_sums_scaled(self, state: Any, factor: Array) -> Any:
        """`state`, with its sums taken over losses `factor` times as long."""

    def _measured(self, losses: Array) -> Array:
        """The losses in the learner's units, and on a simplex without their mean."""
        if isinstance(self.domain, Simplex):
            losses = losses - losses.mean()
        return losses if self.units is None else losses * (self.units / self.units.min())

    def _squared_length(self, memory: RescalingMemory, losses: Array) -> Array:
        """The greatest so far, these losses included."""
        measured = self._measured(losses)
        return jnp.maximum(memory.squared_length, measured @ measured)
