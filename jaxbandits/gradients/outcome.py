"""What a search found, and how much it gained."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from jaxbandits.core.learner import Learner

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_RESAMPLES = 400
_LEAST_GROUPS = 5000


def compare(
    score: Callable[[Any], float], before: np.ndarray, after: np.ndarray, direction: int
) -> dict[str, Any]:
    """The scores of paired runs, (environments, runs), and a 95% bootstrap interval of the gain."""

    def gain(before: np.ndarray, after: np.ndarray) -> float:
        return direction * (score(before) - score(after))

    # Many runs are resampled in small groups, which are independent too, and much faster to copy.
    worlds, runs = before.shape
    size = max(1, runs // _LEAST_GROUPS)
    count = runs // size
    random = np.random.default_rng(0)
    groups = np.stack([before, after])[..., : count * size].reshape(2, worlds, count, size).copy()
    gains = [
        gain(*groups.take(random.integers(count, size=count), 2).reshape(2, worlds, -1))
        for _ in range(_RESAMPLES)
    ]
    return {
        "before": score(before),
        "after": score(after),
        "gain": gain(before, after),
        "interval": tuple(np.quantile(gains, [0.025, 0.975]).tolist()),
    }


@dataclass(frozen=True, eq=False, repr=False)
class Search:
    """The outcome of `tune` or `worst_case`.

    `before` and `after` give the objective on seeds that the search never saw. `gain` is its fall for
    `tune` and its rise for `worst_case`, within the 95% `interval`. `history` has a row per step.
    """

    learner: Learner
    env: Any
    values: dict[str, Any]
    objective: str
    history: pd.DataFrame
    before: float
    after: float
    gain: float
    interval: tuple[float, float]
    # Whether no run is random. The gain then holds for this very environment, and says nothing of others.
    is_exact: bool

    def plot(self, figure: Figure | None = None) -> Figure:
        """Draw the objective and each parameter against the step, on `figure` or on a new one."""
        import matplotlib.pyplot as plt  # slow to import

        figure = figure or plt.figure(layout="constrained")
        for axes, (name, column) in zip(
            figure.subplots(self.history.shape[1], sharex=True), self.history.items(), strict=True
        ):
            # A table has too many entries to draw them all.
            rows = np.array([np.ravel(entry)[:100] for entry in column])
            axes.plot(rows)
            axes.set_ylabel(self.objective if name == "objective" else name, parse_math=False)
            if name != "objective" and rows.min() > 0 and rows.max() > 10 * rows.min():
                axes.set_yscale("log")
        axes.set_xlabel("Step")
        return figure

    def __repr__(self) -> str:
        values = [
            f"{name} = {np.array2string(np.asarray(value), precision=6, threshold=20)}"
            for name, value in self.values.items()
        ]
        low, high = self.interval
        change = f"the {self.objective} went from {self.before:.6g} to {self.after:.6g}."
        if self.is_exact:
            return "\n".join([*values, f"No run is random, so this is in sample: {change}"])
        gain = f"The gain is {self.gain:.4g}, with a 95% interval from {low:.4g} to {high:.4g}."
        return "\n".join([*values, f"On fresh seeds, {change}", gain])
