"""The inverse and the eigenvectors of a matrix that gains vvᵀ in each round, without factorising it anew.

The caller keeps the matrix itself too. Both are recomputed from it now and then, so that rounding errors
do not build up. They have no derivatives: those go through the matrix.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxbandits_kernels.solvers.factorisations import binary_scale
from jaxbandits_kernels.solvers.linalg import Cholesky
from jaxbandits_kernels.solvers.numerics import rarely

_REFRESH_PERIOD = 256
# Two or three are usual. Where a root meets a pole of no weight, each gains only one bit.
_MAX_ITERATIONS = 64


class Inverse(NamedTuple):
    """The inverse of a positive definite matrix. If that changes but by `add`, set `is_stale`."""

    matrix: Array
    additions: Array
    is_stale: Array

    @classmethod
    def of_identity(cls, size: int, factor: ArrayLike) -> "Inverse":
        return cls(jnp.eye(size) / jax.lax.stop_gradient(factor), jnp.int32(0), jnp.array(False))

    def refreshed(self, original: Array) -> "Inverse":
        """Recompute it from `original` if it is stale."""
        original = jax.lax.stop_gradient(original)
        matrix = rarely(self.is_stale, lambda _: Cholesky.of(original).inverse(), self.matrix)
        return Inverse(matrix, self.additions, jnp.array(False))

    def add(self, vector: Array) -> "Inverse":
        """By the formula of Sherman and Morrison."""
        vector = jax.lax.stop_gradient(vector)
        image = vector @ self.matrix
        image *= jax.lax.rsqrt(1 + vector @ image)
        additions = (self.additions + 1) % _REFRESH_PERIOD
        return Inverse(self.matrix - jnp.outer(image, image), additions, self.is_stale | (additions == 0))


class Spectrum(NamedTuple):
    """The eigenvalues of a positive definite matrix, in ascending order, and its eigenvectors as rows."""

    values: Array
    basis: Array
    additions: Array

    @classmethod
    def of_identity(cls, size: int, factor: ArrayLike) -> "Spectrum":
        return cls(jnp.full(size, jax.lax.stop_gradient(factor), float), jnp.eye(size), jnp.int32(0))

    def rescaled(self, factor: ArrayLike, shift: ArrayLike) -> "Spectrum":
        """That of factor · A + shift · I, for a positive factor."""
        return self._replace(values=jax.lax.stop_gradient(factor * self.values + shift))

    def add(self, vector: Array, total: Array, floor: ArrayLike) -> "Spectrum":
        """That of `total`, which is A + vvᵀ, and is known to have no eigenvalue below `floor`."""
        vector, total, floor = jax.lax.stop_gradient((vector, total, floor))
        values, rotation, is_accurate = _diagonal_plus_rank_one(self.values, self.basis @ vector)
        additions = (self.additions + 1) % _REFRESH_PERIOD

        def from_total(_: tuple[Array, Array]) -> tuple[Array, Array]:
            values, columns = jnp.linalg.eigh(total, symmetrize_input=False)
            return jnp.maximum(values, floor), columns.T

        values, basis = rarely((additions == 0) | ~is_accurate, from_total, (values, rotation.T @ self.basis))
        return Spectrum(values, basis, additions)


def _separated(values: Array) -> Array:
    """Positive values in ascending order, each raised until it is two floats above the one before."""
    bits = values.view(f"int{8 * values.dtype.itemsize}")
    margins = 2 * jnp.arange(len(values), dtype=bits.dtype)
    return (jax.lax.cummax(bits - margins) + margins).view(values.dtype)


def _model_root(constant: Array, near_weight: Array, far_weight: Array, far_pole: Array) -> Array:
    """The τ between 0 and `far_pole` with constant − near_weight/τ + far_weight/(far_pole − τ) = 0.

    It stops half way, since the secular equation's root lies no farther.
    """
    spread = constant * far_pole + far_weight
    root = jnp.sqrt((spread - near_weight) ** 2 + 4 * near_weight * far_weight)
    total = spread + near_weight
    is_positive = total > 0
    numerator = jnp.where(is_positive, 2 * near_weight * far_pole, total - root)
    offset = numerator / jnp.where(is_positive, total + root, 2 * constant)
    return jnp.where(abs(offset) > abs(far_pole) / 2, far_pole / 2, offset)


def _secular_roots(poles: Array, vector: Array) -> tuple[Array, Array]:
    """The root λ of 1 + Σ vᵢ²/(poleᵢ − λ) above each pole, as the nearer pole and an offset.

    That form keeps each pole − λ accurate. All roots are refined together, by Li's "middle way", as in
    LAPACK. Matrices have a row per pole and a column per root.
    """
    eps = jnp.finfo(poles.dtype).eps
    indices = jnp.arange(len(poles))
    is_last = indices == len(poles) - 1
    weights = vector**2
    # A pole of no weight closes the last root's interval, and is never the nearer one.
    next_poles = jnp.concatenate([poles[1:], poles[-1:]])
    next_weights = jnp.concatenate([weights[1:], jnp.zeros(1, poles.dtype)])
    gaps = jnp.where(is_last, 2 * weights.sum(), next_poles - poles)
    at_middle = 1 + (weights[:, None] / ((poles[:, None] - poles[None]) - gaps[None] / 2)).sum(0)
    is_from_below = is_last | (at_middle >= 0)
    origins = jnp.where(is_from_below, poles, next_poles)
    far_poles = jnp.where(is_from_below, gaps, -gaps)

    def near_and_far(below: Array, above: Array) -> tuple[Array, Array]:
        return jnp.where(is_from_below, below, above), jnp.where(is_from_below, above, below)

    def refine(search: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        iteration, offsets, _ = search
        ratios = vector[:, None] / ((poles[:, None] - origins[None]) - offsets[None])
        terms = vector[:, None] * ratios
        value = 1 + terms.sum(0)
        is_below = terms < 0
        near_slope, far_slope = near_and_far(
            jnp.where(is_below, ratios**2, 0).sum(0), jnp.where(is_below, 0, ratios**2).sum(0)
        )
        rest = far_poles - offsets
        constant = value + offsets * near_slope - rest * far_slope
        better = _model_root(constant, offsets * near_slope * offsets, rest * far_slope * rest, far_poles)
        # Convergence is quadratic, so after a step this small the error is below rounding.
        is_settled = abs(better - offsets) <= eps**0.5 / 4 * abs(offsets)
        is_settled |= abs(value) <= 4 * eps * (1 + abs(terms).sum(0))
        return iteration + 1, better, ~is_settled.all()

    # The first guess takes the other poles' terms as constant.
    constant = at_middle + 2 * (weights - next_weights) / gaps
    start = (
        jnp.int32(0),
        _model_root(constant, *near_and_far(weights, next_weights), far_poles),
        jnp.array(True),
    )
    _, offsets, _ = jax.lax.while_loop(
        lambda search: search[2] & (search[0] < _MAX_ITERATIONS), refine, start
    )
    return origins, offsets


def _diagonal_plus_rank_one(values: Array, vector: Array) -> tuple[Array, Array, Array]:
    """The eigenvalues of diag(values) + vvᵀ, its eigenvectors as columns, and whether they are accurate.

    Equal values and zero entries are moved by a rounding error, in place of deflation. The eigenvectors are
    those of the v for which the computed roots are exact, which makes them orthogonal (Gu and Eisenstat).
    """
    size = len(values)
    eps = jnp.finfo(values.dtype).eps
    scale = binary_scale(jnp.sqrt(values[-1] + vector @ vector))
    poles = _separated(values * (1 / scale**2))
    vector = jnp.copysign(jnp.maximum(abs(vector) * (1 / scale), eps * jnp.sqrt(poles)), vector)
    origins, offsets = _secular_roots(poles, vector)
    # Here a row is a root, and a column is a pole.
    excesses = (origins[:, None] - poles[None]) + offsets[:, None]
    spacings = jnp.where(jnp.eye(size, dtype=bool), 1, poles[:, None] - poles[None])
    exact = jnp.copysign(jnp.sqrt((excesses / spacings).prod(0)), vector)
    columns = exact[:, None] / ((poles[:, None] - origins[None]) - offsets[None])
    lengths = jnp.sqrt((columns**2).sum(0))
    is_accurate = ((exact - vector) ** 2).sum() <= (16 * size * eps) ** 2 * (vector @ vector)
    is_accurate &= ((lengths > 0) & (lengths < jnp.inf)).all()
    return (origins + offsets) * scale**2, columns * (1 / lengths)[None], is_accurate


@jax.custom_jvp
def square_root(matrix: Array, spectrum: Spectrum) -> Array:
    """The symmetric root of a positive definite matrix, given its spectrum."""
    return (spectrum.basis.T * jnp.sqrt(spectrum.values)[None]) @ spectrum.basis


@square_root.defjvp
def _differentiate_root(primals: Any, tangents: Any) -> tuple[Array, Array]:
    """Solves S dS + dS S = dA in the eigenbasis, which stays finite where eigenvalues repeat."""
    values, basis, _ = primals[1]
    roots = jnp.sqrt(values)
    change = (basis @ tangents[0] @ basis.T) / (roots[:, None] + roots[None])
    return square_root(*primals), basis.T @ change @ basis
