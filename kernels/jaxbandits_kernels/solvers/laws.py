"""Laws whose variates are functions of one standard normal z, which is accepted with probability exp(−h(z)).

The hazard h is tiny unless a shape is small. Each law has a bound on it that takes no logarithm.
`samplers.draw` does the sampling.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array


class Gamma(NamedTuple):
    """Gamma laws of unit scale, by Marsaglia and Tsang's method (2000): d (1 + c z)³."""

    # shape − 1/3.
    d: Array
    # 1/√(9d).
    c: Array

    @classmethod
    def of(cls, shapes: Array) -> "Gamma":
        """The shapes must be at least 1."""
        d = shapes.astype(float) - 1 / 3
        return cls(d, jax.lax.rsqrt(9 * d))

    def value(self, z: Array) -> Array:
        return self.d * (1 + self.c * z) ** 3

    def hazard(self, z: Array) -> Array:
        """NaN where z gives no value."""
        y = self.c * z
        return -3 * self.d * (jnp.log1p(y) - y + y**2 / 2 - y**3 / 3)

    def hazard_bound(self, z: Array) -> Array:
        y = self.c * z
        return jnp.where(y > -1, 0.75 * self.d * y**4 / jnp.where(y < 0, 1 + y, 1), jnp.inf)


class BetaOdds(NamedTuple):
    """The laws of x/(1 − x) for Beta variates x, which are those of a ratio of two Gamma variates.

    By `Gamma`, that ratio is about w³ d₁/d₂, for w = (1 + c₁ z₁)/(1 + c₂ z₂). Such a ratio of normals is a
    function of the one normal z = (w − 1)/√(c₁² + c₂² w²), so a draw costs half as much.
    """

    c1: Array
    c2: Array
    # d₁/d₂.
    centre: Array
    # The coefficients of z² and z⁴ in the bound on the hazard.
    quadratic: Array
    quartic: Array

    @classmethod
    def of(cls, a: Array, b: Array) -> "BetaOdds":
        """Both parameters must be at least 1."""
        first = Gamma.of(a)
        second = Gamma.of(b)
        per_total = 1 / (first.d + second.d)
        # Near zero the hazard is z²/(18(d₁ + d₂)) + z⁴ (c₁⁶ + c₂⁶)/(12 (c₁² + c₂²)²). Both get a margin.
        share = first.d * per_total
        quartic = ((first.c * (1 - share)) ** 2 + (second.c * share) ** 2) / 8
        return cls(first.c, second.c, first.d / second.d, per_total / 16, quartic)

    def value(self, z: Array) -> Array:
        return self.centre * self._root(z) ** 3

    def hazard(self, z: Array) -> Array:
        """NaN where z gives no value."""
        # The law of 1/w has the parameters swapped. With the smaller first, large terms do not cancel.
        root = self._root(z)
        w = jnp.where(self.c1 > self.c2, root, 1 / root)
        smaller = 1 / (9 * jnp.maximum(self.c1, self.c2) ** 2)
        total = 1 / (16 * self.quadratic)

        def log_moment(power: int) -> Array:
            return jnp.log1p(smaller / total * (w**power - 1))

        log_density = 3 * smaller * jnp.log(w) - (total + 2 / 3) * log_moment(3)
        hazard = log_moment(1) - 1.5 * log_moment(2) - z**2 / 2 - log_density
        return jnp.where(self._reach(z) < 1, hazard, jnp.nan)

    def hazard_bound(self, z: Array) -> Array:
        """It is checked numerically, over all parameters and z, and not proved."""
        room = 1 - self._reach(z)
        return jnp.where(room > 0, z**2 * (self.quadratic + self.quartic * z**2) / room, jnp.inf)

    def _reach(self, z: Array) -> Array:
        """How far z is on its way from 0 to an end of its range, which is from −1/c₁ to 1/c₂."""
        return z * jnp.where(z > 0, self.c2, -self.c1)

    def _root(self, z: Array) -> Array:
        """w."""
        far = 1 + abs(z) * jnp.sqrt(self.c1**2 + self.c2**2 - (z * self.c1 * self.c2) ** 2)
        near = 1 - self._reach(z) ** 2
        return jnp.where(z > 0, far, near) / jnp.where(z > 0, near, far)
