"""Compares a learner's defaults with uniform play, with its own tuned constants, and across units."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import gmean

import jaxbandits as jb
from benchmarks.markdown import number, print_table

# Defaults are chosen on the first seeds, and reported on the second.
CALIBRATION_SEEDS, REPORT_SEEDS = range(100, 124), range(200, 224)


class Draw(NamedTuple):
    """A generator's world, the same world in other units, and what one unit of regret becomes there."""

    env: jb.Environment
    rescaled: jb.Environment
    unit: float


# From a draw's world to a learner for it, since some are told the noise.
Maker = Callable[[jb.Environment], jb.Learner]


class Contender(NamedTuple):
    default: Maker
    # The values that tuning may give each field, in every combination.
    grid: Mapping[str, Sequence[float]]


def regrets(
    contender: Contender, uniform: jb.Learner, draws: Iterable[Draw], horizon: int, runs: int
) -> pd.DataFrame:
    """Mean regrets, with a row for each world. The best tuning is chosen for each world, in sample."""

    def means(learners: jb.Learner | dict[str, jb.Learner], env: jb.Environment) -> np.ndarray:
        result = jb.simulate(learners, env, horizon, runs, checkpoints=[], threads=1, progress=False)
        return result.data["mean_regret"].values[:, -1]

    rows = []
    for env, rescaled, unit in draws:
        learner = contender.default(env)
        row = {"default": means(learner, env)[0], "uniform": means(uniform, env)[0]}
        row["rescaled"] = means(contender.default(rescaled), rescaled)[0] / unit
        tunings = means(jb.sweep(learner, **contender.grid), env) if contender.grid else np.empty(0)
        rows.append(row | {"tuned": min([row["default"], *tunings])})
    return pd.DataFrame(rows)


class Score(NamedTuple):
    """Ratios of regret over the worlds. The targets are 1, 2, 5 and 2."""

    worst_over_uniform: float
    mean_over_tuned: float
    worst_over_tuned: float
    worst_change_of_units: float

    @classmethod
    def of(cls, table: pd.DataFrame) -> "Score":
        over_tuned, change = table["default"] / table["tuned"], table["rescaled"] / table["default"]
        over_uniform = table["default"] / table["uniform"]
        return cls(
            over_uniform.max(), gmean(over_tuned), over_tuned.max(), max(change.max(), 1 / change.min())
        )


def print_scores(scores: Iterable[tuple[str, Score]]) -> None:
    headings = [
        "Learner",
        "Over uniform, worst",
        "Over tuned, mean",
        "Over tuned, worst",
        "Change of units, worst",
    ]
    print_table(headings, ([name, *map(number, score)] for name, score in scores))
