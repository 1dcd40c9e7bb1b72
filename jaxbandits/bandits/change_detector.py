"""The Bernoulli generalised likelihood ratio test for a change of mean, in logarithmic time and memory.

The statistic of a split after s of n samples is convex in the point (s, sum of the first s). So its
largest value is at a vertex of the points' convex hull, and a random walk's hull has about 2 ln n vertices
(Romano, Eckley, Fearnhead and Rigaill 2023, Fast online changepoint detection via functional pruning CUSUM
statistics).
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxbandits_kernels.solvers.kl import bernoulli_kl
from jaxbandits_kernels.solvers.numerics import put, rarely, take

# Each side of a hull keeps its newest vertices. A billion independent samples give it 21 ± 4.
VERTICES = 32


class Hulls(NamedTuple):
    """For each arm, a stack of vertices for the upper side of its hull, then one for the lower."""

    counts: Array
    sums: Array
    # Vertices are numbered as they stack up, and stored in a ring. Those from `bottom` up to `top` are kept.
    bottom: Array
    top: Array

    @classmethod
    def empty(cls, arms: int) -> "Hulls":
        ends = jnp.zeros(2 * arms, jnp.int32)
        return cls(jnp.zeros(2 * arms * VERTICES, jnp.int32), jnp.zeros(2 * arms * VERTICES), ends, ends)

    def cleared(self, arms: Array) -> "Hulls":
        """With no vertex left for the arms that are true."""
        return self._replace(top=jnp.where(jnp.repeat(arms, 2), self.bottom, self.top))

    def tested(
        self, arm: Array, count: Array, total: Array, threshold: Array, is_due: Array
    ) -> tuple["Hulls", Array]:
        """If `is_due`, test the arm's splits so far against `threshold`, and add this point to them."""
        hulls = self
        has_changed = jnp.array(False)
        for side, sign in enumerate((1, -1)):
            stack = _Stack(hulls, 2 * arm + side)
            has_changed |= stack.has_split_above(threshold, count, total, is_due)
            hulls = stack.pushed(count, total, sign, is_due)
        return hulls, has_changed


class _Stack(NamedTuple):
    """One side of one arm's hull."""

    hulls: Hulls
    number: Array

    @property
    def ends(self) -> tuple[Array, Array]:
        return take((self.hulls.bottom, self.hulls.top), self.number)

    def _slot(self, place: Array) -> Array:
        return self.number * VERTICES + (place & (VERTICES - 1))

    def _vertex(self, place: Array) -> tuple[Array, Array]:
        return take((self.hulls.counts, self.hulls.sums), self._slot(place))

    def has_split_above(self, threshold: Array, count: Array, total: Array, is_due: Array) -> Array:
        bottom, top = self.ends
        samples = count.astype(float)
        # A mean that had rounded to 1 would be infinitely far from that of any part below 1.
        mean = jnp.minimum(total / samples, 1 - float(jnp.finfo(total.dtype).epsneg))

        def examine(search: tuple[Array, Array]) -> tuple[Array, Array]:
            place, _ = search
            first, first_sum = self._vertex(place)
            before = first.astype(float)
            after = (count - first).astype(float)

            def exceeds(_: Array) -> Array:
                earlier = before * bernoulli_kl(first_sum / before, mean)
                return earlier + after * bernoulli_kl((total - first_sum) / after, mean) >= threshold

            # The χ² statistic is at least as large, and takes no logarithm.
            surplus = first_sum - before * mean
            may_exceed = surplus**2 * samples > threshold * before * after * mean * (1 - mean)
            return place + 1, rarely(may_exceed, exceeds, jnp.array(False))

        def is_unfinished(search: tuple[Array, Array]) -> Array:
            place, is_found = search
            return (place < top) & ~is_found

        start = (jnp.where(is_due, bottom, top), jnp.array(False))
        _, is_found = jax.lax.while_loop(is_unfinished, examine, start)
        return is_found

    def pushed(self, count: Array, total: Array, sign: int, is_due: Array) -> Hulls:
        """If `is_due`, the hulls with this point on top, and without the vertices that it hides."""
        bottom, top = self.ends

        def pop_if_hidden(search: tuple[Array, Array]) -> tuple[Array, Array]:
            top, _ = search
            last, last_sum = self._vertex(top - 1)
            # Below the stack lies the origin.
            prior, prior_sum = (jnp.where(top - 1 > bottom, each, 0) for each in self._vertex(top - 2))
            rise = (last_sum - prior_sum) * (count - last).astype(float)
            is_hidden = sign * rise <= sign * (total - last_sum) * (last - prior).astype(float)
            return jnp.where(is_hidden, top - 1, top), is_hidden & (top - 1 > bottom)

        top, _ = jax.lax.while_loop(lambda search: search[1], pop_if_hidden, (top, is_due & (top > bottom)))
        old_count, old_sum = self._vertex(top)
        new_top = jnp.where(is_due, top + 1, top)
        return Hulls(
            counts=put(self.hulls.counts, self._slot(top), jnp.where(is_due, count, old_count)),
            sums=put(self.hulls.sums, self._slot(top), jnp.where(is_due, total, old_sum)),
            bottom=put(self.hulls.bottom, self.number, jnp.maximum(bottom, new_top - VERTICES)),
            top=put(self.hulls.top, self.number, new_top),
        )
