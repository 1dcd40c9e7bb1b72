"""What the learners for stochastic linear worlds share: their rewards, and their choice of action."""

from typing import Any, ClassVar, NamedTuple

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxbandits.core.checks import POSITIVE
from jaxbandits.core.ignored import GIVEN, Ignored
from jaxbandits.core.module import real
from jaxbandits.core.units import Signal
from jaxbandits.settings.linear import LinearLearner, TakesCentredLosses
from jaxbandits_kernels.solvers.numerics import rarely, stored
from jaxbandits_kernels.solvers.samplers import random_argmax


def flat_precision() -> Any:
    """For actions of length 1, a λ as small as leaves the first updates about half of their digits."""
    return jnp.finfo(jnp.result_type(float)).eps ** 1.25


class Residuals(NamedTuple):
    """A running regression's residual sum of squares, and its degrees of freedom."""

    squares: Array
    freedom: Array
    # The number of the next round.
    round: Array

    def add(self, residual: Array, leverage: Array) -> "Residuals":
        weight = 1 / (1 + leverage)
        return Residuals(self.squares + weight * residual**2, self.freedom + weight, self.round + 1)


class LargestResidual(NamedTuple):
    """The largest residual so far. A flat prior must stay wider than that, however small the noise is."""

    size: Array

    def add(self, residual: Array, leverage: Array) -> "LargestResidual":
        return LargestResidual(jnp.maximum(self.size, abs(residual)))


class CentredRewards(TakesCentredLosses, LinearLearner, kw_only=True):
    """Works on rewards that are linear in the action: scaled to [−1, 1], or raw if `sigma` is given."""

    sigma: float | None = real(POSITIVE, default=None)
    caution: float | None = real(POSITIVE, default=None)
    overridden: ClassVar[tuple[Ignored, ...]] = (Ignored("caution", sigma=GIVEN),)

    @property
    def signal(self) -> Signal:
        return Signal.REWARDS if self.sigma is None else Signal.RAW_REWARDS

    @property
    def largest_noise(self) -> float:
        return 1.0 if self.sigma is None else self.sigma

    @property
    def estimates_noise(self) -> bool:
        return self.sigma is None and self.caution is not None

    def estimated_noise(self, squares: Array, freedom: Array, boost: ArrayLike = 1) -> Array:
        """At most the 1 that the bounds allow. `caution` stands for rare values that have not been seen."""
        assert self.caution is not None
        total = squares + self.caution * jnp.asarray(boost, float)
        return jnp.sqrt(total / jnp.maximum(freedom, total))

    def initial_residuals(self, has_flat_prior: bool) -> Residuals | LargestResidual | None:
        if self.estimates_noise:
            return Residuals(jnp.zeros(()), jnp.zeros(()), jnp.int32(1))
        return LargestResidual(jnp.zeros(())) if has_flat_prior and self.sigma is not None else None

    def noise_scale(self, residuals: Residuals | LargestResidual | None) -> ArrayLike:
        if residuals is None:
            return self.largest_noise
        if isinstance(residuals, LargestResidual):
            # A flat prior's deviation is the noise over a tiny √λ, and must still exceed the means.
            return jnp.maximum(self.largest_noise, 10 * flat_precision() ** 0.5 * residuals.size)
        # The estimate is that of the actions played most. Ever rarer rounds allow for the largest noise, so
        # that a noisier action is tried again after a bad start.
        squares, freedom, number = residuals
        largest_power_of_two = number & -number
        return self.estimated_noise(squares, freedom, largest_power_of_two)

    def centred(self, feedback: Array) -> Array:
        return 2 * feedback - 1 if self.sigma is None else feedback

    def centred_size(self, change: Any) -> Any:
        """The size of a change in the feedback, in the units of `centred`."""
        return 2 * change if self.sigma is None else change


def argmax_of_rare_ties(key: Array, indices: Array) -> Array:
    """`random_argmax` for indices that seldom tie, which draws its random number only when they do."""
    indices = stored(indices)
    is_best = indices == indices.max()
    place = jnp.where(is_best, jnp.arange(len(indices), dtype=jnp.int32), 0).sum(dtype=jnp.int32)
    return rarely(is_best.sum(dtype=jnp.int32) != 1, lambda _: random_argmax(key, indices), place)
