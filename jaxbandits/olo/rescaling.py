"""Losses measured against the longest seen so far, since a world's bound may be far too wide."""

from abc import abstractmethod
from typing import Any, Self

import jax
import jax.numpy as jnp
from jax import Array

from jaxbandits.core.checks import POSITIVE
from jaxbandits.core.learner import Decision
from jaxbandits.core.module import real
from jaxbandits.olo.descent import FromOrigin
from jaxbandits.settings.domains import Movable, Simplex
from jaxbandits_kernels.solvers.numerics import rarely

# A shorter vector may be no more than rounding error.
_SHORTEST = 1e-6


class Rescaling(FromOrigin, kw_only=True):
    """With `rescales`, ℓ and m are divided by the greatest length of ℓ so far, or their own if that is more.

    On a simplex their mean is taken away first, since it changes no regret. The memory holds the squared
    length.

    If it is also centred and has no `radius`, it measures each coordinate of a box or a polytope in `units`
    that make the bounding box a cube. `domain`, and all but the action, are then in those units.
    """

    rescales: bool | None = None
    units: Any = real(POSITIVE, default=None, vector=True, indirect=True)

    def _units_of(self, domain: Any) -> Any:
        rescales = getattr(self, "constants", None) == "practical" if self.rescales is None else self.rescales
        is_free = rescales and self.is_centred and getattr(self, "radius", None) is None
        if not (is_free and isinstance(domain, Movable)):
            return None
        low, high = domain.corners
        return (high - low) / ((high - low) ** 2).mean() ** 0.5

    def as_measured(self, problem: Any) -> Any:
        if (units := self._units_of(problem.domain)) is not None:
            problem = problem.replace(domain=problem.domain.in_units(units))
        return super().as_measured(problem)

    def resolve(self, problem: Any) -> Self:
        learner = self
        if self.units is None and self.domain is not None:
            # A domain that the user gave is checked against the world's, so both must be in one unit.
            learner = self.replace(domain=self.as_measured(problem.replace(domain=self.domain)).domain)
        return super(Rescaling, learner).resolve(problem).replace(units=self._units_of(problem.domain))

    def outward(self, decision: Decision) -> Decision:
        return decision if self.units is None else decision._replace(action=decision.action * self.units)

    def inward(self, point: Array) -> Array:
        return point if self.units is None else point / self.units

    def empty_memory(self, size: int) -> Any:
        memory = super().empty_memory(size)
        return (memory, jnp.asarray(_SHORTEST**2, float)) if self.rescales else memory

    def predict(self, memory: Any, context: Any) -> Array | None:
        prediction = super().predict(memory[0] if self.rescales else memory, context)
        return None if prediction is None else self.rescaled(memory, prediction)

    def remember(self, memory: Any, losses: Array) -> Any:
        if not self.rescales:
            return super().remember(memory, losses)
        return super().remember(memory[0], losses), self._measure(memory, losses)[1]

    def rescaled(self, memory: Any, losses: Array) -> Array:
        if not self.rescales:
            return losses
        centred, square = self._measure(memory, losses)
        return centred * jax.lax.rsqrt(square)

    def in_present_units(self, state: Any, losses: Array) -> Any:
        """If `losses` are the longest yet, what was learnt from earlier ones shrinks to match."""
        if not self.rescales:
            return state
        ratio = state.memory[1] / self._measure(state.memory, losses)[1]
        return rarely(ratio < 1, lambda own: self.shrunk(own, jnp.sqrt(ratio)), state)

    @abstractmethod
    def shrunk(self, state: Any, factor: Array) -> Any:
        """`state`, with its sums taken over losses `factor` times as long."""

    def _measure(self, memory: Any, losses: Array) -> tuple[Array, Array]:
        centred = losses - losses.mean() if isinstance(self.domain, Simplex) else losses
        if self.units is not None:
            centred = centred * (self.units / self.units.min())
        return centred, jnp.maximum(memory[1], centred @ centred)
