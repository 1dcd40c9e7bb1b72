"""GeometricResampling: an estimate of (γI + Σ)⁻¹ from sampled features, with no inversion."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxbandits.mdp.features import Features, for_each_step
from jaxbandits.settings.episodic import step_numbers
from jaxbandits_kernels.solvers.numerics import put, take

_STEP = 0.5


class GeometricResampling(NamedTuple):
    """Algorithm 28 of the thesis for each step of an episode, fed one trajectory at a time.

    Each run of N trajectories gives c Σₙ Πⱼ≤ₙ (I − c(γI + φⱼφⱼᵀ)), for n from 0 to N and c = 1/2, and the
    estimate is the mean over M such runs. It is not symmetric.
    """

    products: Array
    totals: Array
    seen: Array

    @classmethod
    def start(cls, features: Features, steps: int) -> "GeometricResampling":
        identities = for_each_step(features.identity(), steps)
        return cls(identities, jnp.zeros_like(identities), jnp.int32(0))

    def add(
        self, features: Features, states: Array, actions: Array, gamma: float, terms: Array
    ) -> "GeometricResampling":
        is_first = self.seen % terms == 0

        def multiply(tables: Any, visit: tuple[Array, ...]) -> tuple[Any, None]:
            step, here, action = visit
            own, (product, total) = take((features, tables), step)
            product = jnp.where(is_first, own.identity(), product)
            product = (1 - _STEP * gamma) * product - _STEP * own.times_outer(
                product, own.vector(here, action)
            )
            return put(tables, step, (product, total + product)), None

        visits = (step_numbers(len(states)), states, actions)
        products, totals = jax.lax.scan(multiply, (self.products, self.totals), visits)[0]
        return GeometricResampling(products, totals, self.seen + 1)

    def estimate(self, features: Features, repeats: Array) -> Array:
        return _STEP * (features.identity()[None] + self.totals / repeats.astype(float))
