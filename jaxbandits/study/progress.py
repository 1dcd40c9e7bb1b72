"""The progress bar, drawn on standard error between calls of compiled code."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm import tqdm

from jaxbandits.text import printable


@contextmanager
def progress_bar(label: str, total: int, wanted: bool | None, unit: str) -> Iterator[Callable[[int], None]]:
    """Yields a function that any thread may call with the work it has added.

    `wanted=None` draws it on a terminal and in a notebook.
    """
    if not (sys.stderr.isatty() or "ipykernel" in sys.modules if wanted is None else wanted):
        yield lambda work: None
        return
    with tqdm(desc=printable(label)[:40], total=total, unit=f" {unit}", unit_scale=total > 999) as bar:

        def report(work: int) -> None:
            with bar.get_lock():
                bar.update(work)

        yield report
