"""The outcome of a study."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from jaxbandits.core.errors import InputError, one_of
from jaxbandits.results import layout, statistics, storage, tables
from jaxbandits.results.reportable import Reportable
from jaxbandits.results.selection import Cells
from jaxbandits.text import printable


@dataclass(frozen=True, eq=False, repr=False)
class Result(Reportable):
    """Regret, in the environment's own units, with all that is needed to reproduce it.

    `data` holds `final_regret` (learner, run), `mean_regret` and `stderr` (learner, t), and more.
    """

    data: xr.Dataset

    @property
    def is_finished(self) -> bool:
        """False for the runs so far of a study that was stopped. Its learners may have unequal numbers."""
        return "unfinished" not in self.data.attrs

    def final_regrets(self) -> dict[str, np.ndarray]:
        """Each learner's, in its finished runs."""
        return layout.final_regrets(self.data)

    def summary(
        self,
        quantiles: Sequence[float] = (0.5, 0.9, 0.99, 0.999),
        confidence: float = 0.95,
        *,
        cvar: Sequence[float] = (),
    ) -> pd.DataFrame:
        """Final regret, a row per learner: `mean`, `stderr`, and `q90`, `q90_low`, `q90_high` and so on.

        `cvar=[0.99]` adds `cvar99`, the mean of the worst 1% of runs. A quantile or CVaR is NaN where the
        runs are too few to give it an interval.
        """
        statistics.check_levels("confidence", [confidence])
        last = self.data.isel(t=-1)
        table = {"mean": last["mean_regret"].values, "stderr": last["stderr"].values}
        ordered = [np.sort(runs) for runs in self.final_regrets().values()]
        if not self.is_finished:
            table["finished_runs"] = np.array(list(map(len, ordered)))
        for name, levels, estimate in (
            ("q", statistics.check_levels("quantiles", quantiles), statistics.quantile_with_interval),
            ("cvar", statistics.check_levels("cvar", cvar), statistics.cvar_with_interval),
        ):
            for level in levels:
                columns = np.transpose([estimate(runs, level, confidence) for runs in ordered])
                names = (f"{name}{100 * level:.10g}{end}" for end in ("", "_low", "_high"))
                table |= dict(zip(names, columns, strict=True))
        return pd.DataFrame(table, self.data.get_index("learner"))

    def compare(self, baseline: str, confidence: float = 0.95) -> pd.DataFrame:
        """Each other learner's final regret less that of the one labelled `baseline`, paired run by run.

        The columns are the mean `difference`, its `stderr` and interval, and `wins`, the share of runs in
        which the learner has less regret. Each interval holds on its own, not jointly with the others.
        """
        statistics.check_levels("confidence", [confidence])
        one_of("The baseline", baseline, self.hyperparameters)
        others = self.final_regrets()
        reference = others.pop(baseline)
        if not others:
            raise InputError(f"There is no other learner to compare with {baseline!r}.")
        rows = []
        for own in others.values():
            differences = own[: len(reference)] - reference[: len(own)]
            rows.append((*statistics.mean_with_interval(differences, confidence), (differences < 0).mean()))
        columns = ["difference", "stderr", "low", "high", "wins"]
        return pd.DataFrame(rows, pd.Index(others, name="learner"), columns)

    @property
    def hyperparameters(self) -> dict[str, dict[str, Any]]:
        """Each learner's fields as they were run, with defaults resolved."""
        return layout.hyperparameters(self.data)

    def _axes_and_cells(self) -> tuple[Mapping[str, Sequence[Any]], Cells]:
        return {}, [({}, self.data)]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a NetCDF file, atomically. `jb.load` and plain xarray both open it."""
        storage.write(self.data, path)

    def _overview(self) -> tuple[str, pd.DataFrame, list[str]]:
        study = self.data.attrs
        runs = f"{study['runs']:,} run{'s' * (int(study['runs']) > 1)}"
        heading = f"Regret after {study['horizon']:,} rounds, over {runs} (comparator: {study['comparator']})"
        table = self.summary()[["mean", "stderr", "q50", "q90", "q99", "q99.9"]].dropna(axis=1)
        return heading, table, self.notes()

    def notes(self) -> list[str]:
        """What is printed under the table: unfinished runs, failures and fall-backs."""
        study = self.data.attrs
        unfinished = [] if self.is_finished else [study["unfinished"]]
        return [*unfinished, *json.loads(study["failures"]), *self._fallbacks()]

    def _fallbacks(self) -> list[str]:
        """A line for each reason why learners left the fastest path."""
        rows = self.data[["backend", "device", "backend_reason"]].to_dataframe()
        groups = rows[rows["backend_reason"] != ""].groupby(list(rows.columns), sort=False)
        return [
            f"{', '.join(group.index)} ran on the {backend} back end ({device}): {reason}."
            for (backend, device, reason), group in groups
        ]

    def __repr__(self) -> str:
        heading, table, notes = self._overview()
        return "\n".join([heading, tables.export(table), *map(printable, notes)])

    def _repr_html_(self) -> str:
        heading, table, notes = self._overview()
        return tables.html_with_heading(heading, table, *notes)
