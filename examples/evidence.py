"""What the studies share: playing a family of worlds, a measure with its interval, a verdict, and a figure.

docs/claims.md states the method. Copy this file along with a study.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from PIL import Image
from scipy import stats

import jaxbandits as jb

FIGURES = Path("docs/figures")
RESAMPLES = 1000


class Label(NamedTuple):
    learner: str
    constants: str


Lineup = dict[Label, jb.Learner]


def both_constants(learner: jb.Learner, name: str | None = None) -> Lineup:
    name = name or type(learner).__name__
    return {Label(name, each): learner.replace(constants=each) for each in ("published", "practical")}


def published(learner: jb.Learner) -> Lineup:
    """For a study that is run with the published constants alone."""
    return {Label(type(learner).__name__, "published"): learner.replace(constants="published")}


def one_set(learner: jb.Learner, name: str | None = None) -> Lineup:
    """For a learner that has no second set of constants."""
    return {Label(name or type(learner).__name__, "one set"): learner}


def baseline(learner: jb.Learner, name: str | None = None) -> Lineup:
    """For a learner that the claim is not about. It gets no verdict."""
    return {Label(name or type(learner).__name__, "baseline"): learner}


class Regrets(NamedTuple):
    """One learner's final regrets, of shape (sizes, worlds, runs). A size is usually a horizon."""

    sizes: Sequence[float]
    values: np.ndarray

    def curve(self, quantile: float | None) -> np.ndarray:
        """At each size, the mean or quantile in the worst world, or 1 if that is more."""
        by_world = self.values.mean(2) if quantile is None else np.quantile(self.values, quantile, 2)
        return np.maximum(by_world.max(1), 1)

    def resampled_logs(self, quantile: float | None) -> np.ndarray:
        """Rows of ln `curve`. All sizes, worlds and learners share seeds, and so draw the same runs."""
        runs = self.values.shape[2]
        draws = np.random.default_rng(0).integers(runs, size=(RESAMPLES, runs))
        return np.log([self._replace(values=self.values[..., draw]).curve(quantile) for draw in draws])

    def margin(self, resampled: np.ndarray) -> np.ndarray:
        """Half the width of a 95% interval: Student's t times the bootstrap's standard error."""
        runs = self.values.shape[2]
        return stats.t.ppf(0.975, runs - 1) * resampled.std(0) * (runs / (runs - 1)) ** 0.5


def play(
    learners: Lineup | Callable[[Any], Lineup],
    worlds: Sequence[jb.Environment] | Callable[[Any], Sequence[jb.Environment]],
    sizes: Sequence[Any],
    runs: int,
    horizon: int | None = None,
    **options: Any,
) -> dict[Label, Regrets]:
    """Play each learner in each world at each size, which is the horizon unless `horizon` is given.

    `learners` and `worlds` may be functions of the size. `options` are those of `jb.simulate`.
    """
    finals: dict[Label, list[Any]] = {}
    for size in sizes:
        family = worlds(size) if callable(worlds) else worlds
        for label, learner in (learners(size) if callable(learners) else learners).items():
            results = (jb.simulate(learner, env, horizon or size, runs, **options) for env in family)
            finals.setdefault(label, []).append([each.data["final_regret"].values[0] for each in results])
    return {label: Regrets(sizes, np.array(values)) for label, values in finals.items()}


def verdict(low: float, high: float, predicted: float, rival: float) -> str:
    """Whether the interval lies on the prediction's side of the point halfway to its rival."""
    halfway = (predicted + rival) / 2
    if low <= halfway <= high:
        return "unclear"
    return "yes" if (high < halfway) == (predicted < rival) else "no"


@dataclass(frozen=True)
class Exponent:
    """The least-squares slope of ln regret in ln size. `rival` is what it would be without the claim."""

    title: str
    regrets: dict[Label, Regrets]
    predicted: float
    rival: float
    quantile: float | None = None
    size: str = "T"

    def describe(self) -> str:
        predicted, rival = (Fraction(each).limit_denominator(20) for each in (self.predicted, self.rival))
        return f"exponent in {self.size}, {predicted} against {rival}"

    def measure(self, own: Regrets) -> tuple[float, float, float]:
        centred = np.log(own.sizes) - np.log(own.sizes).mean()
        weights = centred / (centred @ centred)
        slope = np.log(own.curve(self.quantile)) @ weights
        margin = own.margin(own.resampled_logs(self.quantile) @ weights)
        return slope, slope - margin, slope + margin


@dataclass(frozen=True)
class Ratio:
    """Regret over that of the baseline `to`, at the last size. `predicted=None` gives no verdict."""

    title: str
    regrets: dict[Label, Regrets]
    to: str
    predicted: float | None = 0
    rival: float = 1
    quantile: float | None = None
    size: str = "T"

    def describe(self) -> str:
        return f"ratio to {self.to}" + ", no prediction" * (self.predicted is None)

    def measure(self, own: Regrets) -> tuple[float, float, float]:
        other, level = self.regrets[Label(self.to, "baseline")], self.quantile
        ratio = own.curve(level)[-1] / other.curve(level)[-1]
        margin = own.margin(own.resampled_logs(level)[:, -1] - other.resampled_logs(level)[:, -1])
        return ratio, ratio / np.exp(margin), ratio * np.exp(margin)


Check = Exponent | Ratio


def report(name: str, checks: Sequence[Check]) -> pd.DataFrame:
    """Print each check as a Markdown table, save the figure, and return the tables as one."""
    tables = {check.title: _table(check) for check in checks}
    for check in checks:
        print(f"\n**{check.title}**: {check.describe()}.\n", *_markdown(tables[check.title], check), sep="\n")
    _save_figure(checks, FIGURES / f"{name}.png")
    return pd.concat(tables, names=["check"]).sort_index()


def _table(check: Check) -> pd.DataFrame:
    rows = []
    for label, own in check.regrets.items():
        value, low, high = check.measure(own)
        is_judged = label.constants != "baseline" and check.predicted is not None
        visible = verdict(low, high, check.predicted, check.rival) if is_judged else ""
        rows.append((*label, own.sizes[-1], own.curve(check.quantile)[-1], value, low, high, visible))
    columns = [*Label._fields, "size", "regret", "value", "low", "high", "visible"]
    return pd.DataFrame(rows, columns=columns).set_index(list(Label._fields))


def _markdown(table: pd.DataFrame, check: Check) -> Iterable[str]:
    yield f"| Learner | Constants | Last {check.size} | {_statistic(check)} | Measured (95%) | Visible |"
    yield "|---" * 6 + "|"
    for (learner, constants), row in table.iterrows():
        measured = "{:z.2f} ({:z.2f} to {:z.2f})".format(*row[["value", "low", "high"]])
        cells = (
            learner,
            constants,
            f"{row['size']:,.10g}",
            f"{row['regret']:,.0f}",
            measured,
            row["visible"],
        )
        yield f"| {' | '.join(cells)} |"


def _statistic(check: Check) -> str:
    return "Mean regret" if check.quantile is None else f"{100 * check.quantile:g}% quantile"


def _draw(check: Check, ax: Axes) -> None:
    """Curves against the size, or with one size the tail of the first world's regret."""
    names = list(dict.fromkeys(label.learner for label in check.regrets))
    for label, own in check.regrets.items():
        style = {
            "color": f"C{names.index(label.learner)}",
            "linestyle": {"published": "--", "baseline": ":"}.get(label.constants, "-"),
            "label": ", ".join(label) if label.constants in ("published", "practical") else label.learner,
        }
        if len(own.sizes) == 1:
            ax.ecdf(own.values[0, 0], complementary=True, **style)
            ax.set(xlabel="Final regret", ylabel="Share of runs above that")
            ax.set_yscale("linear" if check.quantile is None else "log")
        else:
            curve, spread = own.curve(check.quantile), np.exp(own.margin(own.resampled_logs(check.quantile)))
            marker = "os^DvP*X"[names.index(label.learner)]
            errors = [curve - curve / spread, curve * spread - curve]
            ax.errorbar(own.sizes, curve, errors, marker=marker, markersize=4, **style)
            ax.set(xscale="log", yscale="log", xlabel=check.size, ylabel=_statistic(check))
    if len(sizes := sorted({size for own in check.regrets.values() for size in own.sizes})) > 1:
        ax.set_xticks(sizes, [f"{size:,.10g}" for size in sizes], fontsize="small")
        ax.set_xticks([], minor=True)
    if isinstance(check, Exponent):
        own = next(each for label, each in check.regrets.items() if label.constants != "published")
        guide = own.curve(check.quantile)[0] * (np.array(own.sizes) / own.sizes[0]) ** check.predicted
        ax.plot(own.sizes, guide, color="0.85", linewidth=5, zorder=0, label="the predicted slope")
    ax.set_title(check.title, fontsize="medium")
    ax.legend(loc="upper center", bbox_to_anchor=(0.5, -0.2), fontsize="small", frameon=False, handlelength=3)


def _save_figure(checks: Sequence[Check], path: Path) -> None:
    rows = -(-len(checks) // 3)
    columns, height = -(-len(checks) // rows), 2.9 + 0.17 * max(len(check.regrets) for check in checks)
    figure = plt.figure(figsize=(3.2 * columns, height * rows), layout="constrained")
    for place, check in enumerate(checks, 1):
        _draw(check, figure.add_subplot(rows, columns, place))
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=90)
    plt.close(figure)
    # A palette takes a third of the bytes.
    with Image.open(path) as image:
        image.quantize(64).save(path, optimize=True)
