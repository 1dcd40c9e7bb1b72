"""Experimental designs: weights p on vectors x that keep the variances xᵀS(p)⁻¹x small, S(p) = Σ p xxᵀ."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxbandits_kernels.solvers.linalg import Cholesky, gram
from jaxbandits_kernels.solvers.numerics import at_least, put, take

_MOST_DESIGN_STEPS = 100_000
_MOST_PRICE_STEPS = 50
# A weight or a multiplier that fell to 0 could never come back.
_LEAST_SHARE = 1e-12


def whitened(vectors: Array, weights: Array) -> Array:
    """The vectors in coordinates in which S(weights) is the identity. They must span their space."""
    return Cholesky.of(gram(vectors, weights)).whiten(vectors)


class _DesignSearch(NamedTuple):
    steps: Array
    weights: Array
    # The vectors, whitened under `weights`.
    points: Array
    variances: Array


class Span(NamedTuple):
    """Vectors as combinations of a few of them. Columns of `coordinates` that are not used hold 0."""

    coordinates: Array
    is_used: Array
    is_basis: Array

    @classmethod
    def of(cls, vectors: Array) -> "Span":
        """Picks the basis greedily, each time the vector that is farthest from the span so far."""
        count, size = vectors.shape
        negligible = jnp.finfo(vectors.dtype).eps * count * (vectors**2).sum(1).max()

        def extend(column: Array, found: tuple[Array, Span]) -> tuple[Array, Span]:
            rest, span = found
            distances = (rest**2).sum(1)
            pick = jnp.argmax(distances).astype(jnp.int32)
            farthest, distance, known, was_basis = take(
                (rest, distances, span.coordinates, span.is_basis), pick
            )
            is_new = distance > negligible
            shares = rest @ jnp.where(is_new, farthest / distance, 0)
            return rest - jnp.outer(shares, farthest), Span(
                span.coordinates + jnp.outer(shares, (jnp.arange(size) == column) - known),
                put(span.is_used, column, is_new),
                put(span.is_basis, pick, is_new | was_basis),
            )

        start = Span(jnp.zeros_like(vectors), jnp.zeros(size, bool), jnp.zeros(count, bool))
        return jax.lax.fori_loop(jnp.int32(0), jnp.int32(size), extend, (vectors, start))[1]

    def optimal_design(self, slack: ArrayLike) -> Array:
        """Weights under which no variance exceeds (1 + slack) times the rank, which is the least possible.

        This is the Frank-Wolfe method on ln det S with away steps (Todd and Yıldırım, 2007). Each step
        moves weight to or from one vector, and whitens all of them again by a change of rank one.
        """
        rank = self.is_used.sum().astype(float)

        def step(search: _DesignSearch) -> _DesignSearch:
            steps, weights, points, variances = search
            supported = jnp.where(weights > 0, variances, jnp.inf)
            is_away = rank - supported.min() > variances.max() - rank
            pick = jnp.where(is_away, jnp.argmin(supported), jnp.argmax(variances)).astype(jnp.int32)
            weight, point, variance = take((weights, points, variances), pick)
            # S becomes (S + added·xxᵀ)/(1 + added). With rank 1 the best `added` is infinite.
            best = (variance - rank) / (variance * at_least(rank - 1, 1e-3))
            added = at_least(best, -weight)
            growth = 1 + added * variance
            change = jnp.outer(points @ point, point * (added / (growth + jnp.sqrt(growth))))
            points = (points - change) * jnp.sqrt(1 + added)
            weights = put(weights, pick, weight + added) / (1 + added)
            return _DesignSearch(steps + 1, weights, points, (points**2).sum(1))

        def unfinished(search: _DesignSearch) -> Array:
            return (search.variances.max() > (1 + slack) * rank) & (search.steps < _MOST_DESIGN_STEPS)

        points = self.coordinates * jnp.sqrt(rank)
        start = _DesignSearch(jnp.int32(0), self.is_basis / at_least(rank, 1), points, (points**2).sum(1))
        return jax.lax.while_loop(unfinished, step, start).weights


class Allocation(NamedTuple):
    """Weights, and the Lagrange multiplier of each vector's limit."""

    weights: Array
    multipliers: Array


class _AllocationSearch(NamedTuple):
    steps: Array
    is_solved: Array
    # The allocation of which `is_solved` speaks, and the one to try next.
    checked: Allocation
    following: Allocation


class _PriceSearch(NamedTuple):
    steps: Array
    total: Array
    price: Array


def cheapest_allocation(
    vectors: Array,
    costs: Array,
    limits: Array,
    start: Allocation,
    tolerance: ArrayLike,
    most_steps: int,
    is_distribution: bool = True,
) -> tuple[Allocation, Array]:
    """Minimise Σ p·cost over p ≥ 0 whose variances are within `limits`. Also says whether it succeeded.

    Success means that p is feasible, and that a dual bound proves its cost to be within a share `tolerance`
    of the least. Each step, at a cost of order count·d², raises the multipliers λ of the limits that are
    broken and lowers the others, and then minimises a bound on the Lagrangian that is tight at p:

        p ← p √(g / (cost + price)),    g = xᵀS⁻¹(Σ λ xxᵀ)S⁻¹x

    If `is_distribution`, one cost must be 0, and the price makes p sum to 1. Otherwise the price is 0, and
    every cost must be positive.
    """
    # Aiming just inside the limits makes the iterates feasible after finitely many steps.
    targets = limits * (1 - tolerance / 4)
    free = jnp.argmin(costs).astype(jnp.int32)
    # Where the limits cost next to nothing, the least cost is 0, and no share of it can be proved.
    negligible = 1e-9 * costs.max() if is_distribution else 0.0

    def step(search: _AllocationSearch) -> _AllocationSearch:
        weights, multipliers = search.following
        points = whitened(vectors, weights)
        variances = (points**2).sum(1)
        multipliers = _floored(multipliers * variances) / targets
        gains = at_least(((points @ gram(points, multipliers)) * points).sum(1), 0)
        cost = weights @ costs
        weighted_variance = multipliers @ variances
        weighted_limit = multipliers @ limits
        pulls = weights * jnp.sqrt(gains)
        price = _price(pulls, costs, take(pulls, free)) if is_distribution else 0.0
        # The dual point is scaled back until no vector gains more than it costs.
        bound = (2 * weighted_variance - weighted_limit) / at_least(
            (gains / (costs + price)).max(), 1
        ) - price
        is_solved = (variances <= limits).all() & (cost - at_least(bound, 0) <= tolerance * cost + negligible)
        following = _floored(pulls * jax.lax.rsqrt(costs + price))
        if is_distribution:
            following = put(following, free, take(following, free) + at_least(1 - following.sum(), 0))
            following /= following.sum()
        return _AllocationSearch(
            search.steps + 1, is_solved, Allocation(weights, multipliers), Allocation(following, multipliers)
        )

    found = jax.lax.while_loop(
        lambda search: ~search.is_solved & (search.steps < most_steps),
        step,
        _AllocationSearch(jnp.int32(0), jnp.array(False), start, start),
    )
    return found.checked, found.is_solved


def _floored(values: Array) -> Array:
    return at_least(values, _LEAST_SHARE * values.max() + jnp.finfo(values.dtype).tiny ** 0.5)


def _price(pulls: Array, costs: Array, free_pull: Array) -> Array:
    """The price at which Σ pull/√(cost + price) is 1, by Newton's method on the sum's concave power −2."""

    def refine(search: _PriceSearch) -> _PriceSearch:
        inverse = 1 / (costs + search.price)
        shares = pulls * jnp.sqrt(inverse)
        total = shares.sum()
        increase = at_least(total * (total**2 - 1) / (shares @ inverse), 0)
        return _PriceSearch(search.steps + 1, total, search.price + increase)

    def unfinished(search: _PriceSearch) -> Array:
        return (search.total > 1 + tolerance) & (search.steps < _MOST_PRICE_STEPS)

    tolerance = jnp.finfo(pulls.dtype).eps ** 0.6
    lowest = at_least(free_pull**2, _LEAST_SHARE**2)
    start = _PriceSearch(jnp.int32(0), jnp.full_like(free_pull, jnp.inf), lowest)
    return jax.lax.while_loop(unfinished, refine, start).price
