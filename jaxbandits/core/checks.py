"""The checks of a user's input."""

import math
import numbers
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.extend.core
import jax.numpy as jnp
import numpy as np

from jaxbandits.core.errors import InputError
from jaxbandits_kernels.solvers.arguments import is_known

# What a traced check allows for rounding, as a share. It may run in float32, where others run in float64.
_TRACED_ROUNDING = 4e-6
_COLLECTING: ContextVar[tuple[Any, list[Any]] | None] = ContextVar("collecting", default=None)


def is_traced(value: Any) -> bool:
    """Whether `value` belongs to a caller's `jit` or `vmap`, so that its numbers are not known."""
    if isinstance(value, float | np.ndarray):
        return False
    return not is_known(value)


def refuse_traced(name: str, value: Any) -> None:
    if is_traced(value):
        raise InputError(
            f"{name} is an integer or structural field, so it cannot be traced or differentiated. "
            "Compare its values with jb.sweep, or in a Python loop."
        )


def namespace(*arrays: Any) -> Any:
    """NumPy, which computes in float64 without compiling, unless the arrays are traced."""
    return jnp if is_traced(arrays) else np


@contextmanager
def traced_checks() -> Iterator[list[Any]]:
    """Collects the checks that cannot raise, since their values are traced, as flags that mean failure.

    An enclosing collector gets them too.
    """
    faults: list[Any] = []
    token = _COLLECTING.set((jax.extend.core.get_opaque_trace_state(), faults))
    try:
        yield faults
    finally:
        _COLLECTING.reset(token)
        _report(faults)


def _report(faults: list[Any]) -> None:
    collecting = _COLLECTING.get()
    # A flag must not escape from an inner `jit` or loop.
    if collecting and collecting[0] == jax.extend.core.get_opaque_trace_state():
        collecting[1].extend(faults)


def fails(is_wrong: Any, values: Any) -> bool:
    """Whether any of `is_wrong` holds. If `values` are traced it is False, and `traced_checks` is told."""
    if not is_traced(values):
        return bool(np.any(is_wrong))
    _report([jnp.any(is_wrong)])
    return False


def rounding(values: Any) -> float:
    """The share by which a check of `values` should widen its limits."""
    return _TRACED_ROUNDING if is_traced(values) else 0.0


@dataclass(frozen=True)
class Interval:
    """The finite numbers from `low` to `high`, without `low` itself if `open`."""

    low: float = -math.inf
    high: float = math.inf
    open: bool = False

    def __str__(self) -> str:
        if self.high < math.inf:
            return f"in {'(' if self.open else '['}{self.low:.15g}, {self.high:.15g}]"
        if self.low > -math.inf:
            return f"finite and {'greater than' if self.open else 'at least'} {self.low:.15g}"
        return "finite"

    def _plainly_holds(self, value: Any) -> bool:
        """A quick answer for one number strictly inside. A sweep checks hundreds of them."""
        is_number = isinstance(value, float) or (isinstance(value, np.ndarray) and not value.ndim)
        has_plain_ends = isinstance(self.low, int | float) and isinstance(self.high, int | float)
        return is_number and has_plain_ends and self.low < float(value) < self.high

    def check(self, name: str, values: Any, remedy: str = "") -> None:
        low = self.low
        high = self.high
        if self._plainly_holds(values):
            return
        xp = namespace(values, low, high)
        values = xp.asarray(values)
        if share := rounding((values, low, high)):
            low = low - share * abs(low)
            high = high + share * abs(high)
        inside = xp.isfinite(values) & (values > self.low if self.open else values >= low) & (values <= high)
        if fails(~inside, (values, low, high)):
            place = np.unravel_index(np.argmin(inside), values.shape)
            index = f"[{', '.join(map(str, place))}]" if place else ""
            raise InputError(f"{name}{index} is {values[place]:.15g}, but must be {self}. {remedy}".strip())


FINITE = Interval()
NON_NEGATIVE = Interval(0)
POSITIVE = Interval(0, open=True)
UNIT = Interval(0, 1)
POSITIVE_PROBABILITY = Interval(0, 1, open=True)


class FieldRange(NamedTuple):
    """Where a real parameter may move: by shares of `spread` if it has one, else by shares of itself."""

    interval: Interval
    spread: float | None = None
    # Whether its last axis holds a distribution.
    is_simplex: bool = False
    # Whether it gives the chances of an environment's events.
    is_probability: bool = False
    # Whether it decides which action is best.
    moves_best: bool = False
    # Whether all it does is to set another field's default.
    is_indirect: bool = False

    def project(self, values: np.ndarray) -> np.ndarray:
        low = self.interval.low
        high = self.interval.high
        values = np.clip(values, np.nextafter(low, high) if self.interval.open else low, high)
        if self.is_simplex:
            values = np.where(values.any(-1, keepdims=True), values, 1)
            return values / values.sum(-1, keepdims=True)
        return values


def whole_number(name: str, value: Any, least: int, most: int = 2**31 - 1) -> int:
    """`value` as an int. Whole floats pass, since people write 1e6."""
    refuse_traced(name, value)
    if isinstance(value, np.ndarray | jax.Array) and not value.shape and isinstance(value.dtype, np.dtype):
        value = value.item()
    number: Any = value if isinstance(value, numbers.Real) and not isinstance(value, bool) else math.nan
    if not least <= number <= most or number % 1:
        raise InputError(f"{name} must be a whole number from {least:,} to {most:,}, but is {value!r}.")
    return int(number)


def float_array(name: str, values: Any, *ranks: int) -> Any:
    """A read-only float64 copy of `values`, which must have one of these numbers of axes and not be empty."""
    try:
        values = (
            np.ma.filled(values.astype(float), np.nan) if isinstance(values, np.ma.MaskedArray) else values
        )
        array = namespace(values).array(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold numbers only, in rows of equal length: {error}") from None
    if ranks and (array.ndim not in ranks or not array.size):
        wanted = " or ".join(map(str, ranks))
        raise InputError(f"{name} must be a non-empty array with {wanted} axes, but has shape {array.shape}.")
    if isinstance(array, np.ndarray):
        array.flags.writeable = False
    return array


def check_flag(name: str, value: Any) -> None:
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"{name} must be true or false, without quotes, but is {value!r}.")
