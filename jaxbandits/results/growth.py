"""Regret against the horizon."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from jaxbandits.core.errors import InputError
from jaxbandits.results import statistics, tables
from jaxbandits.results.grid import Grid
from jaxbandits.results.result import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from jaxbandits.results.plots import References


@dataclass(frozen=True, eq=False, repr=False)
class Growth:
    """Studies of the same learners in one environment, in order of their horizons."""

    results: Sequence[Result]
    # Whether the environment is a function of the horizon, as that of a grid may be.
    world_may_vary: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "results", sorted(self.results, key=lambda each: each.data.attrs["horizon"]))
        if len(set(self.horizons)) < max(2, len(self.results)):
            raise InputError(
                f"Growth needs two or more results with different horizons, but has {self.horizons}."
            )
        studies = [each.data.attrs | {"learner": tuple(each.data["learner"].values)} for each in self.results]
        shared = (
            ["comparator", "learner"] if self.world_may_vary else ["environment", "comparator", "learner"]
        )
        for name in shared:
            if len({study[name] for study in studies}) > 1:
                raise InputError(f"The results must differ only in their horizons, but their {name}s differ.")

    @property
    def horizons(self) -> list[int]:
        return [int(each.data.attrs["horizon"]) for each in self.results]

    def summary(self, confidence: float = 0.95) -> pd.DataFrame:
        """Each learner's `exponent`, the least-squares slope of ln mean regret in ln T, with an interval.

        The interval covers the noise of the runs, not a bend in the curve. All three are NaN unless mean
        regret is well above zero at every horizon.
        """
        statistics.check_levels("confidence", [confidence])
        by_horizon = [each.final_regrets() for each in self.results]
        rows = []
        for label in by_horizon[0]:
            runs = min(len(each[label]) for each in by_horizon)
            regrets = np.stack([each[label][:runs] for each in by_horizon])
            rows.append(statistics.exponent_with_interval(self.horizons, regrets, confidence))
        return pd.DataFrame(rows, self.results[0].data.get_index("learner"), ["exponent", "low", "high"])

    def plot(self, ax: Axes | None = None, references: References | None = None, **options: Any) -> Axes:
        """Draw final mean regret against the horizon, on log axes. See `Grid.plot` for options."""
        cells = {(horizon,): result for horizon, result in zip(self.horizons, self.results, strict=True)}
        options.setdefault("x", "horizon")
        options.setdefault("log", True)
        return Grid.of(["horizon"], cells).plot(ax, references=references, **options)

    def _heading(self) -> str:
        return f"Growth exponent of regret over horizons {', '.join(map('{:,}'.format, self.horizons))}"

    def __repr__(self) -> str:
        return f"{self._heading()}\n{tables.export(self.summary())}"

    def _repr_html_(self) -> str:
        return tables.html_with_heading(self._heading(), self.summary())
