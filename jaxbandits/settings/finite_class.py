"""What VOFUL, VARLin and GOLF share: they test every member of a finite class that holds the truth."""

import math
from typing import Any, Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbandits.core.checks import (
    NON_NEGATIVE,
    POSITIVE,
    POSITIVE_PROBABILITY,
    is_traced,
    namespace,
    whole_number,
)
from jaxbandits.core.corruption import RegretBound
from jaxbandits.core.errors import InputError
from jaxbandits.core.ignored import GIVEN, Ignored
from jaxbandits.core.learner import WithConstants
from jaxbandits.core.module import real

MOST_ENTRIES = 10**7
# Smaller differences between candidates are rounding.
_DIGITS = 12


class OverFiniteClass(WithConstants, kw_only=True):
    """The constants of a learner that keeps the candidates which pass a test."""

    c: float = real(NON_NEGATIVE, default=None)
    corruption: float = real(NON_NEGATIVE, default=0.0)
    delta: float = real(POSITIVE_PROBABILITY, default=0.05, indirect=True)
    log_factor: float = real(POSITIVE, default=None)
    constants: str = "practical"
    overridden = (Ignored("delta", log_factor=GIVEN),)

    @property
    def corruption_weight(self) -> Any:
        """A practical c shrinks the allowance for noise, but corruption moves the statistics no less."""
        return namespace(self.c).maximum(self.c, 1)

    def with_log_factor(self, events: float) -> Self:
        return self.with_defaults(log_factor=math.log(2 * events) - namespace(self.delta).log(self.delta))

    def check_size(self, entries: float) -> None:
        if entries > MOST_ENTRIES:
            raise InputError(
                f"{type(self).__name__} would compute {entries:,.0f} numbers a round, but the limit is "
                f"{MOST_ENTRIES:,}. Give it fewer candidates."
            )


class ClippedTests(OverFiniteClass, kw_only=True):
    """Keeps a candidate if every |Σ clip(2^k ⟨x, ξ⟩) residual| is small, with clip to [−1, 1]."""

    levels: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.levels is not None:
            self._set("levels", whole_number(f"{type(self).__name__}'s levels", self.levels, 0, 60))

    def with_levels(self, horizon: int) -> Self:
        return self.with_defaults(levels=math.ceil(math.log2(horizon)))

    def threshold(self, rounds: Array) -> Array:
        return (
            self.c * jnp.sqrt(rounds.astype(float) * self.log_factor)
            + self.corruption_weight * self.corruption
        )

    def clipped_bound(self, dimension: int) -> RegretBound:
        """Published, the order d^4.5 √t + d⁴θ. Small classes show nothing like d⁴, so practically it is d."""
        size = dimension ** (4 if self.constants == "published" else 1)
        return RegretBound("a", size**2 * dimension * self.c**2 * self.log_factor, size, size)

    def directions(self, candidates: np.ndarray) -> np.ndarray:
        """Each 2^k ξ, for ξ the difference of two rows. A lone candidate gets a test that always passes."""
        assert self.levels is not None
        if is_traced(candidates):
            raise InputError(
                f"{type(self).__name__}'s candidates cannot be traced. Make them outside jit and grad."
            )
        count, size = candidates.shape
        self.check_size(count * (count - 1) // 2 * (self.levels + 1) * max(count, size))
        first, second = np.triu_indices(count, 1 if count > 1 else 0)
        differences = (candidates[first] - candidates[second]).round(_DIGITS)
        return np.kron(2.0 ** np.arange(self.levels + 1)[:, None], differences)


def distinct_rows(rows: np.ndarray) -> np.ndarray:
    """The places of the rows that repeat no earlier one, up to sign. Repeating a test changes nothing."""
    rows = rows.round(_DIGITS)
    leading = np.take_along_axis(rows, (rows != 0).argmax(1)[:, None], 1)
    return np.sort(np.unique(rows * np.sign(leading) + 0.0, axis=0, return_index=True)[1])
