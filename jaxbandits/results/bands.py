"""The band or the error bar around a mean."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import stdtrit

from jaxbandits.core.errors import InputError, one_of
from jaxbandits.results.selection import Series
from jaxbandits.results.statistics import check_levels


def count_of_runs(counts: Iterable[int]) -> str:
    """Such as "1 run" or "40 to 100 runs"."""
    ordered = sorted(set(counts))
    if len(ordered) > 1:
        return f"{ordered[0]:,} to {ordered[-1]:,} runs"
    return "1 run" if ordered == [1] else f"{ordered[0]:,} runs"


@dataclass(frozen=True)
class Band:
    kind: str
    levels: Sequence[float]
    # Whether it is drawn at every checkpoint, or at the last alone.
    is_over_time: bool

    @classmethod
    def of(cls, band: Any, is_over_time: bool) -> "Band":
        if isinstance(band, str):
            one_of("band", band, ("interval", "std", "quantiles"))
            return cls(band, (0.1, 0.9), is_over_time)
        levels = sorted(check_levels("The levels of band", band))
        if len(levels) != 2:
            raise InputError(f"band must be a name, or two levels such as (0.1, 0.9), but is {band!r}.")
        return cls("quantiles", levels, is_over_time)

    def _samples(self, series: Series) -> np.ndarray:
        return series.curves if self.is_over_time else series.finals[:, None]

    def limits(self, series: Series) -> np.ndarray:
        """The lower and the upper, as rows. They are NaN for one run."""
        if self.kind == "quantiles" and series.runs > 1:
            samples = self._samples(series)
            if len(samples) < 2:
                raise InputError("These quantiles need the runs' own curves. Simulate with more keep_curves.")
            return np.quantile(samples, self.levels, axis=0, method="inverted_cdf")
        factor = series.runs**0.5 if self.kind == "std" else stdtrit(series.runs - 1, 0.975)
        limits = np.array([series.mean - factor * series.stderr, series.mean + factor * series.stderr])
        return limits if self.is_over_time else limits[:, -1:]

    def description(self, series: Sequence[Series], is_bar: bool) -> str:
        if self.kind == "interval":
            return f"95% confidence {'interval' if is_bar else 'band'} of the mean"
        if self.kind == "std":
            return "± one standard deviation"
        counts = [len(self._samples(each)) for each in series]
        has_all = counts == [each.runs for each in series]
        source = "all runs" if has_all else f"the first {count_of_runs(counts)}"
        low, high = (f"{100 * level:.10g}%" for level in self.levels)
        return f"{low} to {high} quantiles of {source}"
