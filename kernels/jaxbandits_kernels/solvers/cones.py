"""Bregman projections onto the cone of flows q = mass × shares, whose shares lie between bounds.

The flows out of one state and action of an MDP lie in such a cone when its transition probabilities
lie in a confidence set. An entry whose upper bound is 0 is closed, and its dual value is ignored.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxbandits_kernels.solvers.numerics import at_least
from jaxbandits_kernels.solvers.simplex import ENTROPY, LOG_BARRIER, Regulariser

_MAX_ITERATIONS = 100


class Flows(NamedTuple):
    """A projection. Its derivative in the dual values is −gain · uuᵀ − diag(slack) + slack slackᵀ/Σ slack."""

    shares: Array
    mass: Array
    mass_dual: Array
    # The vector u: how the flows change with the mass.
    direction: Array
    gain: Array
    # The regulariser's steepness at the entries that no bound holds, and 0 at the others.
    slack: Array


class _ScaleSearch(NamedTuple):
    passes: Array
    below: Array
    above: Array
    scale: Array
    # The sum of the shares at `scale`.
    total: Array


class _ShiftSearch(NamedTuple):
    iteration: Array
    below: Array
    above: Array
    shift: Array
    shares: Array
    error: Array


def _clip(values: Array, lower: Array, upper: Array) -> Array:
    return at_least(jnp.where(values > upper, upper, values), lower)


def scale_into(weights: Array, lower: Array, upper: Array) -> Array:
    """The distribution clip(t · weights, lower, upper), by variable fixing (Bitran and Hax 1981).

    Each pass narrows a bracket on t and fixes at least one entry at its bound, so the result is exact.
    """
    size = len(weights)
    precision = jnp.finfo(weights.dtype)

    def narrow(search: _ScaleSearch) -> _ScaleSearch:
        below = jnp.where(search.total < 1, search.scale, search.below)
        above = jnp.where(search.total < 1, search.above, search.scale)
        is_full = below * weights >= upper
        is_empty = above * weights <= lower
        fixed = jnp.where(is_full, upper, jnp.where(is_empty, lower, 0)).sum()
        free = jnp.where(is_full | is_empty, 0, weights).sum()
        scale = _clip((1 - fixed) / at_least(free, precision.tiny), below, above)
        return _ScaleSearch(search.passes + 1, below, above, scale, shares_at(scale).sum())

    def shares_at(scale: Array) -> Array:
        return _clip(scale * weights, lower, upper)

    def unfinished(search: _ScaleSearch) -> Array:
        return (abs(search.total - 1) > (2 + size**0.5) * precision.eps) & (search.passes <= size)

    scale = 1 / weights.sum()
    start = _ScaleSearch(jnp.int32(0), 0 * scale, scale + jnp.inf, scale, shares_at(scale).sum())
    return shares_at(jax.lax.while_loop(unfinished, narrow, start).scale)


class Geometry(ABC):
    """A regulariser, with its projection onto such a cone."""

    regulariser: Regulariser

    @abstractmethod
    def project(self, dual: Array, lower: Array, upper: Array) -> Flows:
        """The flows nearest to those with these dual values. NaN if there are none."""

    @abstractmethod
    def dual_of(self, mass_dual: Array, shares: Array) -> Array:
        """The dual values of mass × shares, which stay accurate where the mass underflows."""

    @abstractmethod
    def normalised(self, duals: Array) -> Array:
        """The distributions, along the last axis, in proportion to the weights at these dual values."""


class _Entropic(Geometry):
    """The best shares do not depend on the mass, which then has a closed form."""

    regulariser = ENTROPY

    def project(self, dual: Array, lower: Array, upper: Array) -> Flows:
        is_open = upper > 0
        # Some weight is left on every open entry, since the bounds may force mass onto it.
        least_exponent = 0.8 * jnp.finfo(dual.dtype).minexp * 0.693
        weights = jnp.exp(at_least(jnp.where(is_open, dual, jnp.inf).min() - dual, least_exponent))
        shares = scale_into(jnp.where(is_open, weights, 0), lower, upper)
        mass_dual = (shares * (dual + jnp.log(at_least(shares, jnp.finfo(dual.dtype).tiny)))).sum()
        mass = jnp.exp(-mass_dual)
        slack = jnp.where((lower < shares) & (shares < upper), mass * shares, 0)
        return Flows(shares, mass, mass_dual, shares, mass, slack)

    def dual_of(self, mass_dual: Array, shares: Array) -> Array:
        return mass_dual - jnp.log(at_least(shares, jnp.finfo(shares.dtype).tiny))

    def normalised(self, duals: Array) -> Array:
        return jax.nn.softmax(-duals)


class _Barrier(Geometry):
    """Shares are clip(t/(x + μ)) at dual values x, and t = 1/mass must equal ⟨x, shares⟩ per open entry.

    That condition falls with μ, and a bracketed Newton search finds its root.
    """

    regulariser = LOG_BARRIER

    def project(self, dual: Array, lower: Array, upper: Array) -> Flows:
        is_open = upper > 0
        count = is_open.sum(dtype=dual.dtype)
        eps = jnp.finfo(dual.dtype).eps
        tolerance = max(1e-13, 16 * eps)

        def improve(search: _ShiftSearch) -> _ShiftSearch:
            iteration, below, above, shift, *_ = search
            shifted = dual + shift
            weights = jnp.where(is_open, 1 / at_least(shifted, eps**2), 0)
            shares = scale_into(weights, lower, upper)
            wanted = (dual * shares).sum() / count
            scales = shares * shifted
            # Where bounds hold every entry, a whole range of t gives these shares.
            least = jnp.where(shares > lower + 4 * eps * upper, scales, -jnp.inf).max()
            most = jnp.where(shares < upper - 4 * eps * upper, scales, jnp.inf).min()
            scale = _clip(wanted, least, most)
            is_free = is_open & (abs(scales - scale) <= eps**0.5 * abs(scale))
            free = jnp.where(is_free, shares, 0)
            held = count - is_free.sum(dtype=dual.dtype)
            slope = free.sum() + held * (free**2).sum() / at_least(free.sum(), eps**2)
            excess = wanted - scale
            below = jnp.where(excess > 0, shift, below)
            above = jnp.where(excess > 0, above, shift)
            newton = shift + count * excess / at_least(slope, eps)
            # Newton's method can circle between two kinks, so later passes take turns with bisection.
            trusts = (iteration < 8) | (iteration % 2 == 0) | (above - below == jnp.inf)
            shift = jnp.where(trusts & (below < newton) & (newton < above), newton, (below + above) / 2)
            error = abs(excess) / (abs(dual) * shares).sum()
            goes_on = (error > tolerance) & (wanted > 0) & (below < shift) & (shift < above)
            iteration = jnp.where(goes_on, iteration + 1, _MAX_ITERATIONS)
            return _ShiftSearch(iteration, below, above, shift, shares, error)

        zero = jnp.zeros((), dual.dtype)
        start = _ShiftSearch(jnp.int32(0), zero - jnp.inf, zero + jnp.inf, zero, jnp.zeros_like(dual), zero)
        *_, shares, error = jax.lax.while_loop(
            lambda search: search.iteration < _MAX_ITERATIONS, improve, start
        )
        mass_dual = (dual * shares).sum() / count
        mass_dual = jnp.where((mass_dual > 0) & (error < eps**0.5), mass_dual, jnp.nan)
        is_free = (lower < shares) & (shares < upper)
        free = jnp.where(is_free, shares, 0)
        spread = free.sum() / at_least((free**2).sum(), jnp.finfo(dual.dtype).tiny)
        stiffness = count - is_free.sum(dtype=dual.dtype) + free.sum() * spread
        mass = 1 / mass_dual
        direction = jnp.where(is_free, spread * free**2, shares)
        return Flows(shares, mass, mass_dual, direction, mass**2 / stiffness, (mass * free) ** 2)

    def dual_of(self, mass_dual: Array, shares: Array) -> Array:
        return mass_dual / jnp.where(shares > 0, shares, 1)

    def normalised(self, duals: Array) -> Array:
        return 1 / duals / (1 / duals).sum(-1, keepdims=True)


ENTROPIC: Geometry = _Entropic()
"""The unnormalised relative entropy."""
BARRIER: Geometry = _Barrier()
"""The divergence of the log barrier, −Σ ln q."""
