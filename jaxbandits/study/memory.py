"""Refuses a study that cannot fit, before anything is compiled or allocated."""

import math
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import psutil

from jaxbandits.core.errors import InputError
from jaxbandits.results.curves import GROUP
from jaxbandits.results.layout import Quantity

# A call holds a block's state before and after, its working copies, and the block that waits its turn.
_COPIES_OF_STATE = 4
# In groups of runs: a block's first and last, and a copy of each.
_CURVES_PER_WORKER = 4


@cache
def _total_memory() -> int:
    return psutil.virtual_memory().total


def _require(size: int, what: str, remedy: str) -> None:
    memory = _total_memory()
    if size > memory:
        raise InputError(
            f"{what} would take {size / 2**30:,.1f} GiB, but this machine has "
            f"{memory / 2**30:,.1f} GiB. {remedy}"
        )


class Need(NamedTuple):
    """What sets the size of one study's result."""

    learners: int
    runs: int
    kept: int
    # Of a run's curve: the checkpoints, times the records at each.
    rows: int
    quantities: Sequence[Quantity] = ()


def require_results_fit(needs: Sequence[Need], workers: int) -> None:
    """Each figure is held once as it arrives, once in the result, and once more while that is saved.

    Beside those, a learner and each worker hold the whole curves of a group of runs that is not yet summed.
    """
    figures = sum(3 * need.learners * (need.runs + (need.kept + 2) * need.rows) for need in needs)
    groups = [min(need.runs, GROUP) * need.rows for need in needs]
    figures += sum(need.learners * group for need, group in zip(needs, groups, strict=True))
    figures += _CURVES_PER_WORKER * workers * max(groups)
    runs = max(need.runs for need in needs)
    learners = sum(need.learners for need in needs)
    what = f"The results of {runs:,} runs of {learners:,} learner{'s' if learners > 1 else ''}"
    remedy = "Lower runs or keep_curves, or run fewer learners at once."
    quantities = [quantity for need in needs for quantity in need.quantities]
    if quantities:
        name, shape, _ = max(quantities, key=lambda quantity: math.prod(quantity.shape))
        what += f", with {name!r} of shape {tuple(shape)} at each checkpoint,"
        remedy = "Record less, or lower keep_curves or the number of checkpoints."
    _require(8 * figures, what, remedy)


def require_state_fits(label: str, state_bytes: int, workers: int) -> None:
    _require(
        _COPIES_OF_STATE * state_bytes * workers,
        f"{label} keeps {state_bytes / 2**20:,.0f} MiB in each run, so playing {workers} at once",
        "Make the problem smaller, or lower threads.",
    )
