"""An online ridge regression for each arm, on features that the arms share."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxbandits_kernels.solvers.numerics import put, take
from jaxbandits_kernels.solvers.ridge import Ridge


class ArmRidge(NamedTuple):
    """Each arm's estimate and design matrix, along a first axis of arms."""

    coefficients: Array
    designs: Ridge

    @classmethod
    def start(cls, arms: int, size: int, regulariser: ArrayLike) -> "ArmRidge":
        roots = jnp.broadcast_to(Ridge.start(size, regulariser).root, (arms, size, size))
        return cls(jnp.zeros((arms, size)), Ridge(roots))

    def add(self, arm: Array, features: Array, target: Array) -> "ArmRidge":
        """Fits one more sample of one arm, in order d² steps however many arms there are."""
        coefficients, design = take(self, arm)
        residual = target - coefficients @ features
        design, added = design.add(features)
        return put(self, arm, ArmRidge(coefficients + residual * added.gain, design))

    def in_larger_unit(self, column: Array, ratio: Array, regulariser: ArrayLike) -> "ArmRidge":
        """The exact fit if one feature had always been multiplied by `ratio`, which is at most 1.

        Its larger penalty is one more observation, of a slope of 0. That is Potter's update, arranged so
        that nothing cancels, however small the ratio is.
        """
        roots = self.designs.root
        is_changed = np.arange(roots.shape[-1], dtype=np.int32) == column
        slopes = jnp.take(self.coefficients, column, axis=1, mode="clip")[:, None]
        whitened = jnp.take(roots, column, axis=2, mode="clip")
        weight = regulariser * (1 - ratio**2)
        spread = ratio**2 + weight * (whitened**2).sum(1, keepdims=True)
        gain = weight * (roots * whitened[:, :, None]).sum(1)
        changes = jnp.where(is_changed, ratio, -gain) * (slopes / spread)
        factors = jnp.where(is_changed, 1 / jnp.sqrt(spread), -gain / (spread + ratio * jnp.sqrt(spread)))
        return ArmRidge(
            jnp.where(is_changed, 0, self.coefficients) + changes,
            Ridge(jnp.where(is_changed, 0, roots) + whitened[:, :, None] * factors[:, None]),
        )
