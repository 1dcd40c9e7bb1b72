"""Mirror-descent steps on the simplex, with a rate and an optional floor for each coordinate.

For each regulariser here the step has the form

    wᵢ = max(floorᵢ, link(xᵢ + ηᵢ (gᵢ + λ))),

where x is the dual image of the previous weights, g the loss, and λ makes the weights sum to one.
One safeguarded Newton search for λ serves them all.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxbandits_kernels.solvers.arguments import as_floats, as_vector, check_size, check_values
from jaxbandits_kernels.solvers.numerics import at_least, put, rarely, take

# Each far-from-the-root iteration divides some weight by at least e, so this covers float64's range.
_MAX_ITERATIONS = 2000
# Halley's step may overshoot to where every weight is floored, and so cycle. Newton's then takes over.
_MOST_HALLEY_STEPS = 8
# An error in λ does not build up over rounds, since the next step finds λ anew.
_LEAST_TOLERANCE = 1e-12
# How far a dual value may lie below that of the weight 1. Every link is finite there, and above 1.5.
_SLACK = 0.5
# How far the floors' sum may exceed one by rounding.
_FLOOR_ROUNDING = 1e-6

NO_WEIGHT = 1e30
"""The dual value of a weight that is zero for good. Unlike infinity, it has derivatives."""


class Point(NamedTuple):
    """A distribution, as the regulariser that made it represents it. Use it with that regulariser alone.

    Attributes:
        weights: The probabilities w, of shape (K,).
        dual: −ψ′(w), of shape (K,), which stays accurate where a weight underflows.
    """

    weights: Array
    dual: Array

    @property
    def is_found(self) -> Array:
        """False if the search failed, which makes every weight NaN."""
        return ~jnp.isnan(self.weights[..., 0])


def _checked_point(point: Point) -> Point:
    if not isinstance(point, Point):
        raise ValueError(
            f"point must be a Point, but is a {type(point).__name__}. Make one with the regulariser's "
            "uniform(size) or point(weights)."
        )
    weights = as_vector("point.weights", point.weights)
    return Point(weights, as_floats("point.dual", point.dual, weights.shape))


def _checked_rates(rates: ArrayLike, size: int) -> Array:
    check_values("rates", rates, lambda values: values >= 0, "be at least 0")
    return as_floats("rates", rates, (), (size,))


def _checked_floor(floor: ArrayLike | None, size: int) -> Array | None:
    if floor is None:
        return None

    def is_feasible(values: np.ndarray) -> bool:
        return values.min() >= 0 and size * values.mean(dtype=float) <= 1 + _FLOOR_ROUNDING

    array = as_floats("floor", floor, (), (size,))
    check_values("floor", floor, is_feasible, f"be at least 0, and sum to at most 1 over {size} weights")
    return array


class Regulariser(ABC):
    """A separable regulariser Σ ψ(wᵢ)/ηᵢ, given by the decreasing convex map from −ψ′(w) to w.

    Its methods take one point of K weights. `rates` η and `floor` are scalars, or have shape (K,).
    """

    @abstractmethod
    def link(self, dual: Array) -> Array:
        """The weights at these dual values."""

    @abstractmethod
    def dual_of(self, weights: ArrayLike) -> Array:
        """The dual values −ψ′(w) of these weights, elementwise. It is the inverse of `link`."""

    @abstractmethod
    def steepness(self, point: Point) -> Array:
        """Minus the derivative of `link`."""

    @abstractmethod
    def excess(self, total: Array) -> Array:
        """Replaces `total − 1` in Newton's step, so that it runs on `dual_of(total)`.

        That function of λ is increasing, concave and nearly linear.
        """

    @abstractmethod
    def _halley_term(self, point: Point, steepness: Array, rates: Array, total: Array, scale: Array) -> Array:
        """The h for which Halley's step on `dual_of(total)` is Newton's over 1 − h.

        `scale` is Newton's step over the rate at which the total falls with λ.
        """

    def link_near(self, known: Point, dual: Array) -> Array:
        """`link` of the bounded `dual`, given its value at dual values that are usually close."""
        return self.link(self._bounded(dual))

    def uniform(self, size: int) -> Point:
        """The point whose `size` weights are equal."""
        check_size(size)
        weights = jnp.full(size, 1 / size, float)
        return Point(weights, self.dual_of(weights))

    def point(self, weights: ArrayLike) -> Point:
        """The point in proportion to `weights`, of shape (K,). Only a floor lifts a weight of zero."""
        array = as_vector("weights", weights)
        check_values(
            "weights", weights, lambda values: (values >= 0) & values.any(), "be at least 0, and not all 0"
        )
        # NaN stands in for a negative weight, so that a traced one is not taken for zero.
        shares = array / jnp.where(array < 0, jnp.nan, array).sum()
        is_zero = shares == 0
        return Point(shares, jnp.where(is_zero, NO_WEIGHT, self.dual_of(jnp.where(is_zero, 1, shares))))

    def step(
        self,
        point: Point,
        loss: ArrayLike,
        rates: ArrayLike,
        floor: ArrayLike | None = None,
        *,
        surplus: ArrayLike = 0.0,
    ) -> Point:
        """The mirror step: argmin ⟨w, loss⟩ + Σ D(wᵢ, pointᵢ)/ηᵢ over the simplex with every wᵢ ≥ floorᵢ.

        D is the Bregman divergence of ψ, and `loss` is finite, of shape (K,). If the point's weights sum to
        1 + `surplus`, saying so shortens the search.
        """
        point = _checked_point(point)
        loss = as_floats("loss", loss, point.dual.shape)
        rates = _checked_rates(rates, len(loss))
        sensitivity = self.steepness(point) * rates
        # The λ that is right to first order saves an iteration when the step is small.
        slope = at_least(sensitivity.sum(), jnp.finfo(loss.dtype).tiny)
        first_order = jax.lax.stop_gradient(((sensitivity * loss).sum() - surplus) / slope)
        return self.project(point.dual + rates * (loss - first_order), rates, floor)

    def with_loss_at(
        self, point: Point, index: ArrayLike, loss: ArrayLike, rates: ArrayLike
    ) -> tuple[Point, Array]:
        """`point` after a loss on one coordinate, not yet normalised, and the weight that it has gained."""
        point = _checked_point(point)
        loss = as_floats("loss", loss, ())
        rates = _checked_rates(rates, len(point.dual))
        old = take(point, index)
        dual = old.dual + loss * (take(rates, index) if rates.ndim else rates)
        weight = self.link(self._bounded(dual))
        return put(point, index, Point(weight, dual)), weight - old.weights

    def step_at(
        self,
        point: Point,
        index: ArrayLike,
        loss: ArrayLike,
        rates: ArrayLike,
        floor: ArrayLike | None = None,
    ) -> Point:
        """`step`, for a scalar `loss` on the coordinate `index` alone, as a bandit's estimate is."""
        moved, _ = self.with_loss_at(point, index, loss, rates)
        return self.normalised(moved, rates, floor)

    def project(self, dual: ArrayLike, rates: ArrayLike = 1.0, floor: ArrayLike | None = None) -> Point:
        """argmin Σ (wᵢ dualᵢ + ψ(wᵢ))/ηᵢ over the simplex with every wᵢ ≥ floorᵢ, for `dual` of shape (K,).

        With `dual_of(v)` it is the Bregman projection of the positive vector v. With η L it is the
        regularised leader on the cumulative losses L.

        The weights are NaN if the search fails, as it does on NaN input. The search moves the dual values
        themselves rather than λ, so its resolution improves as it closes in, however large the loss or
        unequal the rates. Derivatives come from the optimality conditions, not from the search.
        """
        dual = as_vector("dual", dual)
        return self.normalised(Point(self.link(self._bounded(dual)), dual), rates, floor)

    def normalised(self, point: Point, rates: ArrayLike, floor: ArrayLike | None = None) -> Point:
        """`project(point.dual)`, from a point whose weights are known."""
        size = len(point.dual)
        rates = _checked_rates(rates, size)
        if not rates.ndim:
            # One rate for all only rescales λ. Leaving it out saves work, and lets it be 0.
            rates = jnp.ones_like(rates)
        weights = jax.lax.stop_gradient(point.weights)
        return _project(self, weights, point.dual, rates, _checked_floor(floor, size))

    def _bounded(self, dual: Array) -> Array:
        return at_least(dual, self.dual_of(jnp.ones((), dual.dtype)) - _SLACK)

    def _search(self, start: Point, rates: Array, floor: Array | None) -> Point:
        """Newton's search for λ, from `start` at λ = 0. Halley's correction often saves an iteration."""
        size = start.dual.size
        dtype = start.dual.dtype
        tolerance = max(_LEAST_TOLERANCE, jnp.finfo(dtype).eps * (4 + size**0.5))
        # The worst rounding error of the sum. Within it, a further step may not come any closer.
        noise = tolerance + jnp.finfo(dtype).eps * size
        dual_of_one = self.dual_of(jnp.ones((), dtype))
        ceiling = jnp.inf if floor is None else self.dual_of(floor)

        def floored(weights: Array) -> Array:
            return weights if floor is None else at_least(weights, floor)

        def unfinished(search: tuple[Array, Point, Array]) -> Array:
            iteration, _, total = search
            return ~(abs(total - 1) <= tolerance) & (iteration < _MAX_ITERATIONS)

        def safeguarded(amount: Array, dual: Array, total: Array) -> Array:
            """`amount`, limited so that no weight far exceeds one. From there Newton's method converges."""
            if jnp.ndim(rates):
                is_safe = (dual + rates * amount > dual_of_one - _SLACK).all()
            else:
                is_safe = amount * rates > -_SLACK

            def limited(amount: Array) -> Array:
                room = dual_of_one - dual
                least = (room / rates).max() if jnp.ndim(rates) else room.max() / rates
                return jnp.where(amount > least, amount, least)

            return rarely(~(is_safe & (total < 1.5)), limited, amount)

        def iterate(search: tuple[Array, Point, Array]) -> tuple[Array, Point, Array]:
            iteration, (weights, dual), total = search
            known = Point(weights, self._bounded(dual))
            steepness = self.steepness(known)
            share = jnp.ones((), dtype)
            if floor is not None:
                # The floored weights do not move, so the others aim for what those leave.
                steepness = jnp.where(dual < ceiling, steepness, 0)
                share = 1 - jnp.where(dual < ceiling, 0, floor).sum()
            free = total if floor is None else 1 + (total - 1) / share
            # The change of λ that takes the moving weights from a sum of `free` · `share` to `share`.
            inverse_slope = 1 / _sum_times_rates(steepness, rates)
            newton = share * self.excess(free) * inverse_slope
            halley_term = self._halley_term(known, steepness, rates, free, newton * inverse_slope)
            is_trusted = (abs(halley_term) < 0.5) & (iteration < _MOST_HALLEY_STEPS)
            amount = safeguarded(newton / jnp.where(is_trusted, 1 - halley_term, 1), dual, total)
            is_last = ~(abs(total - 1) > noise)
            has_failed = jnp.isnan(total) | (iteration == _MAX_ITERATIONS - 1)
            dual += rates * jnp.where(has_failed, jnp.nan, amount)
            weights = self.link_near(known, dual)
            return (
                jnp.where(is_last, _MAX_ITERATIONS, iteration + 1),
                Point(weights, dual),
                floored(weights).sum(),
            )

        _, point, _ = jax.lax.while_loop(
            unfinished, iterate, (jnp.int32(0), start, floored(start.weights).sum())
        )
        return point if floor is None else Point(floored(point.weights), jnp.minimum(point.dual, ceiling))


def _sum_times_rates(terms: Array, rates: ArrayLike) -> Array:
    return (terms * rates).sum() if jnp.ndim(rates) else terms.sum() * rates


# Jitted, or each eager call would compile the search again.
@partial(jax.custom_jvp, nondiff_argnums=(0,))
@partial(jax.jit, static_argnums=0)
def _project(
    regulariser: Regulariser, weights: Array, dual: Array, rates: Array, floor: Array | None
) -> Point:
    return regulariser._search(Point(weights, dual), rates, floor)


@_project.defjvp
def _differentiate_projection(regulariser: Regulariser, primals: Any, tangents: Any) -> tuple[Point, Point]:
    """Floored weights follow the floor, and λ moves so that the others keep the sum at one."""
    _, dual, rates, floor = primals
    _, d_dual, d_rates, d_floor = tangents
    point = _project(regulariser, *primals)
    is_free = jnp.ones(dual.shape, bool) if floor is None else (point.weights > floor) | (floor <= 0)
    d_floor = 0.0 if floor is None else d_floor
    steepness = regulariser.steepness(point)
    free = jnp.where(is_free, steepness, 0)
    slope = (free * rates).sum()
    inverse_slope = 1 / jnp.where(slope > 0, slope, jnp.inf)
    push = d_dual + d_rates * ((free * (point.dual - dual)).sum() * inverse_slope)
    d_multiplier = (jnp.where(is_free, 0, d_floor) - free * push).sum() * inverse_slope
    d_free = push + rates * d_multiplier
    d_floored = d_floor * (-1 / jnp.where(is_free, jnp.inf, steepness))
    return point, Point(jnp.where(is_free, -free * d_free, d_floor), jnp.where(is_free, d_free, d_floored))


class _Entropy(Regulariser):
    """ψ(w) = w ln w − w. Dual values are −ln w."""

    def step_at(
        self,
        point: Point,
        index: ArrayLike,
        loss: ArrayLike,
        rates: ArrayLike,
        floor: ArrayLike | None = None,
    ) -> Point:
        moved, _ = self.with_loss_at(point, index, loss, rates)
        # `link_near` multiplies the old weights, so one that had underflowed would never come back.
        return self.project(moved.dual, rates, floor)

    def link(self, dual: Array) -> Array:
        return jnp.exp(-dual)

    def link_near(self, known: Point, dual: Array) -> Array:
        """A Taylor series of the exponential, unless some dual value has moved far."""
        x = known.dual - dual
        precision = jnp.finfo(x.dtype)
        degree = 3 if precision.bits == 32 else 7
        series = jnp.zeros_like(x)
        for power in range(degree, 0, -1):
            series = x * (series + 1 / math.factorial(power))
        # Within this reach, the first term that is left out is below half a rounding error.
        reach = (precision.eps / 2 * math.factorial(degree + 1)) ** (1 / (degree + 1))
        is_far = ~(abs(x) < reach).all()
        return rarely(is_far, lambda _: self.link(self._bounded(dual)), known.weights * (1 + series))

    def dual_of(self, weights: ArrayLike) -> Array:
        return -jnp.log(jnp.asarray(weights, float))

    def steepness(self, point: Point) -> Array:
        return point.weights

    def excess(self, total: Array) -> Array:
        return total * jnp.log(total)

    def _halley_term(self, point: Point, steepness: Array, rates: Array, total: Array, scale: Array) -> Array:
        if not rates.ndim:
            # With one rate, Newton's step is exact.
            return jnp.zeros_like(total)
        return (scale * (steepness * rates * rates).sum() - jnp.log(total)) / 2


@dataclass(frozen=True)
class _Power(Regulariser):
    """The regulariser whose weights are 1/xᵢ (`squared` false) or 1/xᵢ² at dual values x."""

    squared: bool

    @property
    def _power(self) -> int:
        return 2 if self.squared else 1

    def _root(self, weights: ArrayLike) -> Array:
        return jnp.sqrt(weights) if self.squared else jnp.asarray(weights)

    def link(self, dual: Array) -> Array:
        return (1 / dual) ** self._power

    def dual_of(self, weights: ArrayLike) -> Array:
        return 1 / self._root(jnp.asarray(weights, float))

    def steepness(self, point: Point) -> Array:
        return 2 * point.weights**2 * point.dual if self.squared else point.weights**2

    def excess(self, total: Array) -> Array:
        return self._power * total * (self._root(total) - 1)

    def _halley_term(self, point: Point, steepness: Array, rates: Array, total: Array, scale: Array) -> Array:
        roots = point.weights * point.dual if self.squared else point.weights
        curvature = _sum_times_rates(steepness * roots, rates**2)
        return (self._power + 1) / 2 * (scale * curvature - (self._root(total) - 1))


ENTROPY: Regulariser = _Entropy()
"""The negative entropy, ψ(w) = w ln w − w."""
LOG_BARRIER: Regulariser = _Power(squared=False)
"""The log barrier, ψ(w) = −ln w."""
TSALLIS: Regulariser = _Power(squared=True)
"""The negative Tsallis entropy of order 1/2, ψ(w) = −2 √w."""
