"""Refuses a study that cannot fit, before anything is compiled or allocated."""

import psutil

from jaxbandits.core.errors import InputError

# A call holds a block's state before and after, its working copies, and the block that waits its turn.
_COPIES_OF_STATE = 4


def _require(size: int, what: str, remedy: str) -> None:
    if size > (memory := psutil.virtual_memory().total):
        raise InputError(
            f"{what} would take {size / 2**30:,.1f} GiB, but this machine has "
            f"{memory / 2**30:,.1f} GiB. {remedy}"
        )


def require_results_fit(learners: int, runs: int, kept: int, checkpoints: int) -> None:
    """Each figure is held once as it arrives, once in the result, and once more while that is saved."""
    _require(
        3 * 8 * learners * (runs + kept * checkpoints),
        f"The results of {runs:,} runs of {learners:,} learner{'s' * (learners > 1)}",
        "Lower runs or keep_curves, or run fewer learners at once.",
    )


def require_state_fits(label: str, state_bytes: int, workers: int) -> None:
    _require(
        _COPIES_OF_STATE * state_bytes * workers,
        f"{label} keeps {state_bytes / 2**20:,.0f} MiB in each run, so playing {workers} at once",
        "Make the problem smaller, or lower threads.",
    )
