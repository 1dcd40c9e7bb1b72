"""Fast samplers. Each consumes its key, as those of `jax.random` do, and draws in the default float type."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxbandits_kernels.solvers.arguments import as_vector, check_shape
from jaxbandits_kernels.solvers.laws import BetaOdds, Gamma
from jaxbandits_kernels.solvers.numerics import put, take
from jaxbandits_kernels.solvers.subsets import largest_at
from jaxbandits_kernels.solvers.weighted_sampler import WeightedSampler
from jaxbandits_kernels.threefry import threefry

Bits = tuple[Array, Array]

# One pass of the rejection loop retries one entry of each group.
_RETRY_GROUP = 32

_jitted_threefry = jax.jit(threefry)


def random_bits(key: Array, row: ArrayLike = 0, column: ArrayLike = 0) -> Bits:
    """The 64 random bits that `key` holds at address (row, column), as two uint32 arrays."""
    key0, key1 = jax.random.key_data(key)
    row, column = jnp.broadcast_arrays(jnp.asarray(row, jnp.uint32), jnp.asarray(column, jnp.uint32))
    return _jitted_threefry(key0, key1, row, column)


def _top_bits(bits: Array, count: int) -> Array:
    """The integer in the top `count` of 32 bits, as a float."""
    # Signed integers convert to floats in one instruction on every processor.
    return (bits >> (32 - count)).astype(jnp.int32).astype(float)


def uniform_from(bits: Bits) -> Array:
    """A uniform on [0, 1) with 48 random bits in float32 and 53 in float64, so small values are resolved."""
    precision = jnp.finfo(jnp.result_type(float))
    high, low = (24, 24) if precision.bits == 32 else (27, 26)
    value = _top_bits(bits[0], high) * 2.0**-high + _top_bits(bits[1], low) * 2.0 ** -(high + low)
    return jnp.minimum(value, 1 - float(precision.epsneg))


def uniform(key: Array) -> Array:
    """One uniform on [0, 1)."""
    return uniform_from(random_bits(key))


def categorical_from(fraction: ArrayLike, weights: Array) -> Array:
    """Invert the distribution function of unnormalised `weights` at `fraction`."""
    return WeightedSampler.of(weights).index_at(fraction)


def categorical(key: Array, weights: Array) -> Array:
    """Draw an index with probability proportional to `weights`; -1 if one is negative or not finite."""
    return categorical_from(uniform(key), as_vector("weights", weights))


def random_argmax(key: Array, values: Array) -> Array:
    """The index of the largest value, uniformly at random among ties; -1 if a value is NaN."""
    values = jnp.asarray(values)
    check_shape("values", values, values.shape[-1:] or (1,))
    return largest_at(lambda: uniform(key), values)


def _sine_and_cosine(angle: Array) -> tuple[Array, Array]:
    """Taylor series, accurate to rounding for |angle| ≤ π/4."""
    terms = 5 if angle.dtype == jnp.float32 else 9
    sine = jnp.zeros_like(angle)
    cosine = jnp.zeros_like(angle)
    for power in reversed(range(terms)):
        sine = sine * angle**2 + (-1) ** power / math.factorial(2 * power + 1)
        cosine = cosine * angle**2 + (-1) ** power / math.factorial(2 * power)
    return sine * angle, cosine


def normal_pair_from(bits: Bits) -> tuple[Array, Array]:
    """Two independent standard normals by the Box-Muller transform.

    The radius takes 40 bits, which reaches 7.5 standard deviations, and the angle 24. Both float
    types read the same bits, so they draw the same values up to rounding.
    """
    first, second = bits
    tail = _top_bits(first, 24) * 2.0**-24 + (_top_bits((first << 24) | (second >> 8), 16) + 0.5) * 2.0**-40
    radius = jnp.sqrt(-2 * jnp.log(tail))
    sine, cosine = _sine_and_cosine(((_top_bits(second << 8, 22) + 0.5) * 2.0**-22 - 0.5) * (math.pi / 2))
    # The last two bits carry the arc to one of the circle's four quarters.
    swap = (second & 1) == 1
    radius = jnp.where((second & 2) == 2, -radius, radius)
    return radius * jnp.where(swap, sine, cosine), radius * jnp.where(swap, cosine, sine)


def normal(key: Array, shape: Sequence[int] = ()) -> Array:
    """Standard normals."""
    size = math.prod(shape)
    pairs = normal_pair_from(random_bits(key, 0, np.arange((size + 1) // 2)))
    return jnp.concatenate(pairs)[:size].reshape(shape)


def draw(key: Array, laws: Gamma | BetaOdds) -> Array:
    """One variate of each of an array of laws."""
    shape = laws[0].shape
    size = math.prod(shape)
    groups = math.ceil(size / _RETRY_GROUP)
    width = 2 * math.ceil(size / (2 * groups))

    def in_groups(values: Array) -> Array:
        return jnp.pad(values.ravel(), (0, groups * width - size)).reshape(groups, width)

    rows = (jnp.arange(groups, dtype=jnp.uint32), jax.tree.map(in_groups, laws))
    return jax.lax.map(lambda row: _draw_group(key, *row), rows).ravel()[:size].reshape(shape)


class _Candidates(NamedTuple):
    # The next column of random bits that no draw has used.
    column: Array
    normals: Array
    # The length of each candidate's interval, which is 0 once it is accepted.
    lengths: Array
    arrival: Array


def _draw_group(key: Array, row: Array, laws: Gamma | BetaOdds) -> Array:
    """Variates of an even number of laws, from this row of the key's bits.

    Each candidate has an interval as long as the bound on its hazard h, and these are laid end to end. One
    exponential variate then serves all: it rejects a candidate if it arrives in the first h of its interval.
    It nearly always passes every interval. If not, a loop decides that candidate and starts again from it.
    """

    def exponential(column: ArrayLike) -> Array:
        return -jnp.log1p(-uniform_from(random_bits(key, row, column)))

    def decide_one(candidates: _Candidates) -> _Candidates:
        column, normals, lengths, arrival = candidates
        is_passed = jnp.cumsum(lengths) <= arrival
        entry = is_passed.sum(dtype=jnp.int32)
        law, old = take((laws, normals), entry)
        is_accepted = arrival - jnp.where(is_passed, lengths, 0).sum() >= law.hazard(old)
        new = normal_pair_from(random_bits(key, row, column))[0]
        normals = put(normals, entry, jnp.where(is_accepted, old, new))
        length = jnp.where(is_accepted, 0, law.hazard_bound(new))
        lengths = put(jnp.where(is_passed, 0, lengths), entry, length)
        return _Candidates(column + 2, normals, lengths, exponential(column + 1))

    pairs = len(laws[0]) // 2
    normals = jnp.concatenate(normal_pair_from(random_bits(key, row, np.arange(pairs))))
    start = _Candidates(jnp.uint32(pairs + 1), normals, laws.hazard_bound(normals), exponential(pairs))
    accepted = jax.lax.while_loop(lambda each: each.arrival < each.lengths.sum(), decide_one, start)
    return laws.value(accepted.normals)


def log_gamma(key: Array, shapes: Array) -> Array:
    """Logarithms of Gamma variates of any positive shapes, which would underflow for small ones."""
    small = shapes < 1
    # Gamma(a) has the law of Gamma(a + 1) U^(1/a). No group of the sampler reads this row.
    bits = random_bits(key, np.uint32(2**32 - 1), np.arange(shapes.size).reshape(shapes.shape))
    shrinkage = jnp.where(small, jnp.log1p(-uniform_from(bits)) / shapes, 0)
    return jnp.log(draw(key, Gamma.of(jnp.where(small, shapes + 1, shapes)))) + shrinkage


def beta(key: Array, a: ArrayLike, b: ArrayLike) -> Array:
    """Beta(a, b) variates, for any positive a and b."""
    first, second = log_gamma(key, jnp.stack(jnp.broadcast_arrays(a, b)).astype(float))
    return jax.nn.sigmoid(first - second)
