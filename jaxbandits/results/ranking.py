"""The table of learners against worlds, in which the best are marked."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from jaxbandits.results.selection import Selection, Series
from jaxbandits.results.tables import Estimate


def ranked_table(
    selection: Selection, columns: Sequence[str], best: str | None, confidence: float
) -> pd.DataFrame:
    """A table of `Estimate`s. The dimensions that are not `columns` make the rows."""
    of_learners = ["learner", *selection.swept]
    of_worlds = [dim for dim in selection.values if dim not in of_learners]
    winners: set[Series] = set()
    if best is not None:
        for rivals in selection.groups(of_worlds).values():
            winners.update(_best_of(rivals, best, confidence))

    rows = [dim for dim in of_worlds if dim in selection.left_over(*columns)]
    rows += [dim for dim in of_learners if dim not in columns]
    headings = {
        key: selection.name(columns, key) if columns else selection.quantity or "regret"
        for key in selection.groups(columns)
    }
    index = []
    cells = []
    for key, series in selection.groups(rows).items():
        index.append([selection.labels[dim][value] for dim, value in zip(rows, key, strict=True)])
        estimates = {
            column: _estimate(only, only in winners)
            for column, (only,) in selection.groups(columns, series).items()
        }
        cells.append([estimates.get(column) for column in headings])
    labels = (
        pd.DataFrame(index, columns=rows) if rows else pd.DataFrame({"": [selection.quantity or "regret"]})
    )
    return pd.DataFrame(cells, labels.set_index(list(labels.columns)).index, list(headings.values()), object)


def _estimate(series: Series, is_best: bool) -> Estimate:
    unfinished_runs = series.runs if "unfinished" in series.study else None
    return Estimate(float(series.mean[-1]), float(series.stderr[-1]), is_best, unfinished_runs)


def _best_of(rivals: Sequence[Series], best: str, confidence: float) -> list[Series]:
    """The one with the best mean, and those that cannot be told from it."""
    rivals = [each for each in rivals if np.isfinite(each.mean[-1])]
    if not rivals:
        return []
    leader = (min if best == "lowest" else max)(rivals, key=lambda each: each.mean[-1])
    return [
        each for each in rivals if abs(each.mean[-1] - leader.mean[-1]) <= _margin(each, leader, confidence)
    ]


def _margin(first: Series, second: Series, confidence: float) -> float:
    """The greatest difference of two means that a paired t-test lets pass. One run allows no test.

    The runs that both have stored give the correlation. If those are all the runs, this is the usual test.
    """
    fewer, more = sorted([first.runs, second.runs])
    if fewer == 1:
        return 0
    pairs = min(len(first.finals), len(second.finals))
    samples = np.array([first.finals[:pairs], second.finals[:pairs]])
    correlation = 0.0
    degrees_of_freedom = fewer - 1
    # Kept runs that never differ say nothing of how rarely the others do.
    is_telling = pairs > 1 and (pairs == fewer or np.ptp(samples[0] - samples[1]) > 0)
    if is_telling and np.ptp(samples, axis=1).all():
        correlation = np.corrcoef(samples)[0, 1] * math.sqrt(fewer / more)
        degrees_of_freedom = pairs - 1
    one, other = first.stderr[-1], second.stderr[-1]
    variance = max(one**2 + other**2 - 2 * correlation * one * other, 0)
    return stdtrit(degrees_of_freedom, (1 + confidence) / 2) * math.sqrt(variance)
