"""Passes over the rows of an array, each in the form that is fastest on the back end that traces it."""

import operator
from functools import reduce

import jax.numpy as jnp
from jax import Array

from jaxbandits_kernels.solvers.linalg import gram
from jaxbandits_kernels.solvers.numerics import runs_are_lanes

_MOST_UNROLLED_COORDINATES = 8
_MOST_UNROLLED_PRODUCTS = 1500
_SHORTEST_PADDED_ROW = 48
_SHORTEST_SKIPPED_ROW = 64
_VECTOR_LENGTH = 8


def aligned_length(length: int) -> int:
    """The length to pad a row to. Long rows are quicker if each starts and ends with a whole vector."""
    return length if length < _SHORTEST_PADDED_ROW else length + -length % _VECTOR_LENGTH


def is_worth_skipping(length: int) -> bool:
    """Whether it pays to decide, for each row of this length, whether to read it. On XLA it never does."""
    return runs_are_lanes.value and length >= _SHORTEST_SKIPPED_ROW


def log_barrier_derivatives(faces: Array, point: Array) -> tuple[Array, Array]:
    """The gradient and the Hessian of −Σ ln(1 − ⟨a, point⟩), over the rows a of `faces`."""
    is_small = len(point) <= _MOST_UNROLLED_COORDINATES and faces.size * len(point) <= _MOST_UNROLLED_PRODUCTS
    if runs_are_lanes.value and is_small:
        # Face by face the sums stay in registers, and half of the symmetric matrix is never computed.
        rows = [face * (1 / (1 - face @ point)) for face in faces]
        return reduce(operator.add, rows), reduce(operator.add, map(jnp.outer, rows, rows))
    scaled = faces * (1 / (1 - faces @ point))[:, None]
    return scaled.sum(0), gram(scaled)
