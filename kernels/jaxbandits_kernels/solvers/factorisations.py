"""LU and QR factorisations in plain array operations, with LAPACK's pivots and signs."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxbandits_kernels.solvers.linalg import LARGEST_BLOCK, index_range, put_column, take_column
from jaxbandits_kernels.solvers.numerics import put, rarely, take


def swap_rows(array: Array, first: Array, second: Array) -> Array:
    rows = jnp.stack([take(array, first), take(array, second)])
    return put(put(array, second, rows[0]), first, rows[1])


class LU(NamedTuple):
    """A[permutation] = LU. `factors` holds U, and below it L without its diagonal of ones.

    Step k exchanged row k with row `pivots[k]`.
    """

    factors: Array
    pivots: Array
    permutation: Array

    @classmethod
    def of(cls, matrix: Array) -> "LU":
        steps = min(matrix.shape)
        if steps <= LARGEST_BLOCK:
            return _eliminate(matrix, steps)
        half = steps // 2
        first = _eliminate(matrix, half)
        rest = cls.of(first.factors[half:, half:])
        below = jnp.concatenate([first.factors[half:, :half][rest.permutation], rest.factors], 1)
        return cls(
            jnp.concatenate([first.factors[:half], below]),
            jnp.concatenate([first.pivots, rest.pivots + half]),
            jnp.concatenate([first.permutation[:half], first.permutation[half:][rest.permutation]]),
        )


def _eliminate(matrix: Array, steps: int) -> LU:
    """The first `steps` steps of Gaussian elimination with partial pivoting."""
    rows, columns = map(index_range, matrix.shape)

    def step(carry: tuple[Array, Array], index: Array) -> tuple[tuple[Array, Array], Array]:
        sizes = jnp.where(rows >= index, abs(take_column(carry[0], index)), -1)
        pivot = jax.lax.argmax(sizes, 0, jnp.int32)

        def swap(arrays: tuple[Array, Array]) -> tuple[Array, Array]:
            return swap_rows(arrays[0], index, pivot), swap_rows(arrays[1], index, pivot)

        factors, permutation = rarely(pivot != index, swap, carry)
        column = take_column(factors, index)
        leading = take(column, index)
        # As in LAPACK, a singular matrix has finite factors.
        column = jnp.where(rows > index, column / jnp.where(leading == 0, 1, leading), column)
        multipliers = jnp.where(rows > index, column, 0)
        # Written first, so that the update below can be in place.
        factors = put_column(factors, index, column)
        reduced = factors - jnp.outer(multipliers, jnp.where(columns > index, take(factors, index), 0))
        return (reduced, permutation), pivot

    start = matrix, jnp.asarray(rows)
    (factors, permutation), pivots = jax.lax.scan(step, start, index_range(steps))
    return LU(factors, pivots, permutation)


def binary_scale(matrix: Array) -> Array:
    """A power of two near the largest entry. Dividing by it is exact, and keeps squares in range."""
    info = jnp.finfo(matrix.dtype)
    largest = jnp.clip(abs(matrix).max(), info.tiny, 1 / info.tiny)
    bits = largest.view(f"int{info.bits}")
    return (bits >> info.nmant << info.nmant).view(matrix.dtype)


class Reflection(NamedTuple):
    """Householder's reflection I − weight · normal normalᵀ."""

    normal: Array
    weight: Array

    @classmethod
    def onto_axis(cls, vector: Array, axis: Array) -> tuple["Reflection", Array]:
        """The reflection that clears the entries of `vector` after `axis`, and its new entry there.

        The vector comes from a matrix that was divided by its `binary_scale`.
        """
        indices = index_range(len(vector))
        info = jnp.finfo(vector.dtype)
        head = take(vector, axis)
        tail_square = jnp.where(indices > axis, vector**2, -0.0).sum()
        # Smaller squares have lost digits, so the reflection would not be orthogonal.
        is_clear = tail_square < info.tiny / info.eps
        image = -jnp.copysign(jnp.sqrt(head**2 + tail_square), head)
        scale = jnp.where(is_clear, 0, 1 / (head - image))
        normal = jnp.where(indices > axis, vector * scale, indices == axis)
        return cls(normal, jnp.where(is_clear, 0, (image - head) / image)), jnp.where(is_clear, head, image)

    def apply(self, matrix: Array) -> Array:
        """The reflection times `matrix`."""
        return matrix - jnp.outer(self.weight * self.normal, self.normal @ matrix)


def apply_reflections(reflections: Reflection, matrix: Array, reverse: bool = False) -> Array:
    """Apply each of the stacked `reflections` to `matrix` in turn."""
    return jax.lax.scan(lambda old, each: (each.apply(old), None), matrix, reflections, reverse=reverse)[0]


def qr(matrix: Array, columns: int) -> tuple[Array, Array]:
    """The first `columns` columns of an orthogonal Q, and as many rows of the triangular Qᵀ matrix."""

    def clear_column(rest: Array, index: Array) -> tuple[Array, Reflection]:
        reflection, _ = Reflection.onto_axis(take_column(rest, index), index)
        return reflection.apply(rest), reflection

    scale = binary_scale(matrix)
    upper, reflections = jax.lax.scan(clear_column, matrix / scale, index_range(min(matrix.shape)))
    identity = jnp.eye(len(matrix), columns, dtype=matrix.dtype)
    return apply_reflections(reflections, identity, reverse=True), jnp.triu(upper[:columns]) * scale
