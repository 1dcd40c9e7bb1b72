"""Catoni's robust mean (2012), and summaries of a fixed size from which it can be computed later."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxbandits_kernels.solvers.numerics import at_least

_MAX_STEPS = 100


def influence(y: Array) -> Array:
    """ψ(y) = ±ln(1 + |y| + y²/2), with the sign of y."""
    size = jnp.log1p(abs(y) * (1 + abs(y) / 2))
    return jnp.where(y < 0, -size, size)


def _slope(y: Array) -> Array:
    return (1 + abs(y)) / (1 + abs(y) * (1 + abs(y) / 2))


class _RootSearch(NamedTuple):
    steps: Array
    last_move: Array
    root: Array
    low: Array
    high: Array


def catoni_mean(samples: Array, alpha: ArrayLike, weights: Array | None = None) -> Array:
    """The root z of Σ wᵢ ψ(α (xᵢ − z)), for a vector of samples. It is 0 if there are none.

    Newton's method starts from the plain mean, and bisects whenever a step would leave the bracket.

    Args:
        alpha: At least 0. As it falls to 0, the root becomes the plain mean.
        weights: How often each sample counts, or a mask. A sample of weight 0 may hold anything.
    """
    counts = jnp.ones_like(samples) if weights is None else weights.astype(samples.dtype)
    counted = counts > 0
    total = counts.sum()
    samples = jnp.where(counted, samples, 0)
    total = jnp.where(total > 0, total, 1)
    mean = (counts * samples).sum() / total
    tolerance = 16 * jnp.finfo(samples.dtype).eps * (counts * abs(samples)).sum() / total

    def refine(search: _RootSearch) -> _RootSearch:
        z = search.root
        y = (samples - z) * alpha
        value = (counts * influence(y)).sum()
        low = jnp.where(value > 0, z, search.low)
        high = jnp.where(value < 0, z, search.high)
        newton = z + value / jnp.where(value == 0, 1, alpha * (counts * _slope(y)).sum())
        overshoots = ((newton <= low) | (newton >= high)) & (abs(newton - z) > tolerance)
        new = jnp.where(overshoots, (low + high) / 2, newton)
        return _RootSearch(search.steps + 1, abs(new - z), new, low, high)

    def unfinished(search: _RootSearch) -> Array:
        return (search.last_move > tolerance) & (search.steps < _MAX_STEPS)

    low = jnp.where(counted, samples, jnp.inf).min()
    high = jnp.where(counted, samples, -jnp.inf).max()
    start = _RootSearch(jnp.int32(0), jnp.full_like(mean, jnp.inf), mean, low, high)
    return jax.lax.while_loop(unfinished, refine, start).root


class Histograms(NamedTuple):
    """A histogram for each of several series, on the points 0 and ±knots, where `knots` rise from above 0.

    A number between two points is shared between them so as to keep its mean. A sum of any function
    over the histogram is therefore the exact sum of that function's piecewise linear interpolant.
    Numbers beyond the last knot count as that knot.
    """

    # For each sign, series and gap between points: the total length of it that lay between 0 and a number.
    covered: Array

    @classmethod
    def empty(cls, series: int, knots: Array) -> "Histograms":
        return cls(jnp.zeros((2, series, len(knots))))

    def add(self, values: Array, knots: Array) -> "Histograms":
        inner, widths = _gaps(knots)
        beyond = at_least(jnp.stack([values, -values])[:, :, None] - inner[None, None], 0)
        return Histograms(self.covered + jnp.where(beyond > widths[None, None], widths[None, None], beyond))

    def weighted(self, count: Array, knots: Array) -> tuple[Array, Array]:
        """The points, and a row of weights for each series, after `count` calls of `add`."""
        reached = self.covered / _gaps(knots)[1][None, None]
        stopped = reached - jnp.pad(reached[:, :, 1:], ((0, 0), (0, 0), (0, 1)))
        at_zero = count - reached[:, :, :1].sum(0)
        return jnp.concatenate([jnp.zeros(1), knots, -knots]), jnp.concatenate([at_zero, *stopped], axis=1)


def _gaps(knots: Array) -> tuple[Array, Array]:
    """The inner end and the width of each gap between points."""
    inner = jnp.pad(knots[:-1], (1, 0))
    return inner, knots - inner
