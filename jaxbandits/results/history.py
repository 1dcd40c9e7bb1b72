"""Every round of one run."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
import pandas as pd

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Diagnostics whose changes are events in a run.
_EVENTS = ("restarts", "phase", "eliminations")


@dataclass(frozen=True, eq=False, repr=False)
class History:
    """Each array has a row per round. `feedback` is in the learner's units; `info` holds diagnostics."""

    label: str
    run: int
    regret: np.ndarray
    actions: np.ndarray
    feedback: Any
    info: Any

    def _arrays(self) -> dict[str, np.ndarray]:
        parts = {"regret": self.regret, "action": self.actions, "feedback": self.feedback, "info": self.info}
        return {
            f"{part}.{jax.tree_util.keystr(path, simple=True, separator='.')}".rstrip("."): values
            for part, tree in parts.items()
            for path, values in jax.tree.leaves_with_path(tree)
        }

    def table(self) -> pd.DataFrame:
        """A row per round, from 1, and a column for each number or each entry of a vector."""
        columns = {}
        for name, values in self._arrays().items():
            if values.ndim == 1:
                columns[name] = values
            elif values.ndim == 2:
                columns |= {f"{name}[{place}]": column for place, column in enumerate(values.T)}
        return pd.DataFrame(columns, pd.RangeIndex(1, len(self.regret) + 1, name="round"))

    def events(self) -> dict[str, np.ndarray]:
        """The rounds in which a count of restarts or eliminations, or a phase, first has a new value."""
        return {
            name.removeprefix("info."): np.flatnonzero(np.diff(values)) + 2
            for name, values in self._arrays().items()
            if values.ndim == 1 and name.rsplit(".")[-1] in _EVENTS
        }

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the play over time, with a line at each of its `events`."""
        from jaxbandits.results.plots import plot_history  # matplotlib is slow to import

        return plot_history(self.actions, self.events(), f"Run {self.run} of {self.label}", ax)

    def __repr__(self) -> str:
        return f"Run {self.run} of {self.label!r}\n{self.table()}"
