"""The figures: a mean against time or a dimension, a heat map, the tail of regret, and one run."""

import itertools
import textwrap
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize, SymLogNorm
from matplotlib.ticker import MaxNLocator

from jaxbandits.core.errors import InputError
from jaxbandits.results.bands import Band, count_of_runs
from jaxbandits.results.chart import DASHES, MARKERS, Chart
from jaxbandits.results.fitting import Font
from jaxbandits.results.selection import Selection, Series
from jaxbandits.results.sweeps import field_path

References = Mapping[str, Callable[[np.ndarray], Any]]

_MOST_POINTS = 400
_MOST_PANELS = 48
# A line with more points has a band in place of error bars.
_MOST_BARS = 20
# An axis with up to this many numbers has a tick at each.
_MOST_TICKS = 6


class Page(NamedTuple):
    """The options that the figures share. `Reportable.plot` describes them."""

    ax: Axes | None
    col: str | None
    row: str | None
    width: float | None
    title: str | None
    xlabel: str | None = None
    ylabel: str | None = None
    sharey: bool = True


class _Panels:
    """A chart with a panel for each coordinate of the dimensions that a panel does not `hold`."""

    def __init__(
        self,
        selection: Selection,
        page: Page,
        holds: Sequence[str],
        sharex: bool = True,
        panel_width: float = 1,
    ) -> None:
        self._selection = selection
        self._page = page
        left_over = selection.left_over(*holds, page.col, page.row)
        col = page.col or (left_over.pop(0) if left_over else None)
        row = page.row or (left_over.pop(0) if left_over else None)
        if left_over:
            raise InputError(
                f"The columns show {col} and the rows {row}, which leaves over {' and '.join(left_over)}. "
                f"Choose one value, as in {_choice(selection, left_over[0])}."
            )
        dims = [dim for dim in (row, col) if dim is not None]
        self._shown = [*holds, *dims]
        keys = list(itertools.product(*(selection.values[dim] for dim in dims)))
        if len(keys) > _MOST_PANELS:
            raise InputError(
                f"{' and '.join(dims)} would make {len(keys):,} panels, but a figure holds {_MOST_PANELS}. "
                f"Choose one value, as in {_choice(selection, dims[-1])}, or a list of them."
            )
        titles = [selection.name([col], [value]) for value in selection.values[col]] if col else [""]
        row_titles = [selection.name([row], [value]) for value in selection.values[row]] if row else []
        panel_width = panel_width if page.sharey else panel_width + 0.5
        self.chart = Chart(page.ax, titles, row_titles, page.width, sharex, page.sharey, panel_width)
        groups = selection.groups(dims)
        self.contents = [(ax, groups.get(key, [])) for ax, key in zip(self.chart.panels, keys, strict=True)]

    def finish(self, x_label: str, y_label: str, names_horizon: bool = True) -> Axes:
        page = self._page
        title = self._title(names_horizon) if page.title is None else page.title
        if not self._selection.is_finished:
            title = f"Unfinished: {title}" if title else "Unfinished"
        return self.chart.finish(
            x_label if page.xlabel is None else page.xlabel,
            y_label if page.ylabel is None else page.ylabel,
            title,
        )

    def _title(self, names_horizon: bool) -> str:
        """The runs, and what is the same throughout the figure."""
        selection = self._selection
        title = count_of_runs(each.runs for each in selection.series)
        horizons = {each.study["horizon"] for each in selection.series}
        if names_horizon and len(horizons) == 1:
            title += f" of {horizons.pop():,} rounds"
        fixed = [dim for dim in selection.values if dim not in (*self._shown, "horizon")]
        if fixed:
            title += ", " + selection.name(fixed, [selection.values[dim][0] for dim in fixed])
        if selection.quantity is None:
            comparators = " or ".join(dict.fromkeys(each.study["comparator"] for each in selection.series))
            title += f" (comparator: {textwrap.shorten(comparators, 30, placeholder='…')})"
        return title


def _choice(selection: Selection, dim: str) -> str:
    return f"{dim}={selection.values[dim][-1]!r}"


def _dimension_label(dim: str) -> str:
    return {"t": "Round", "horizon": "Horizon", "learner": "", "environment": ""}.get(dim, field_path(dim))


def _quantity_label(selection: Selection, is_final: bool) -> str:
    if selection.quantity is not None:
        return selection.quantity
    name = "final regret" if is_final else "regret"
    return f"Mean {name}" if any(each.runs > 1 for each in selection.series) else name.capitalize()


def _line_dimensions(selection: Selection, *taken: str | None) -> list[str]:
    """The dimension that has a line for each coordinate, if there is one."""
    left_over = selection.left_over(*taken)
    if "learner" in left_over or (not left_over and "learner" not in taken):
        return ["learner"]
    return left_over[-1:]


def _default_x(selection: Selection, *taken: str | None) -> str | None:
    axes = [dim for dim in selection.left_over(*taken) if dim in selection.axes and selection.is_numeric(dim)]
    if "horizon" in axes:
        return "horizon"
    return axes[-1] if axes else None


def _linear_threshold(values: np.ndarray) -> float | None:
    """For a symmetric log scale, where a plain one would silently hide zero and negative values."""
    values = values[np.isfinite(values)]
    if len(values) and (values > 0).all():
        return None
    return 1e-3 * abs(values).max(initial=0) or 1


def _set_log_scale(set_scale: Callable[..., None], values: np.ndarray) -> None:
    threshold = _linear_threshold(values)
    if threshold is None:
        set_scale("log")
    else:
        set_scale("symlog", linthresh=threshold)


class _XAxis:
    """Where a series lies along x: at its checkpoints, or with its final value at one coordinate."""

    def __init__(self, selection: Selection, dim: str, log: Any) -> None:
        if log not in (None, True, False, "x", "y"):
            raise InputError(f'log must be True, False, "x" or "y", but is {log!r}.')
        self.dim = dim
        self.is_time = dim == "t"
        self.is_numeric = self.is_time or selection.is_numeric(dim)
        if log == "x" and not self.is_numeric:
            raise InputError(f"x cannot be logarithmic, since {dim} is not an axis of numbers.")
        self._labels = {} if self.is_time else selection.labels[dim]
        self._positions = {
            value: value if self.is_numeric else place for place, value in enumerate(self._labels)
        }
        self.points = np.unique(np.concatenate([self.positions(each) for each in selection.series]))
        self.is_log = self._spans_a_decade() if log is None else self.is_numeric and log in (True, "x")

    def _spans_a_decade(self) -> bool:
        steps = np.diff(self.points)
        is_even = len(steps) > 1 and np.allclose(steps, steps[0], atol=0)
        return not self.is_time and not is_even and 0 < 10 * self.points[0] <= self.points[-1]

    def positions(self, series: Series) -> np.ndarray:
        return series.t if self.is_time else np.array([self._positions[series.coordinates[self.dim]]])

    def means(self, series: Series) -> np.ndarray:
        return series.mean if self.is_time else series.mean[-1:]

    def reference_points(self, series: Sequence[Series]) -> np.ndarray:
        if not self.is_numeric:
            raise InputError(f"references are functions of x, but {self.dim} is not an axis of numbers.")
        points = np.unique(np.concatenate([self.positions(each) for each in series])).astype(float)
        if self.is_time:
            return points
        return (np.geomspace if self.is_log and points[0] > 0 else np.linspace)(points[0], points[-1])

    def set_up(self, chart: Chart, has_own_ticks: bool) -> None:
        for ax in chart.panels:
            if self.is_log:
                _set_log_scale(ax.set_xscale, self.points)
            elif not self.is_numeric:
                ax.set_xlim(-0.5, len(self.points) - 0.5)
            elif all(isinstance(value, int) for value in self._labels) and not self.is_time:
                ax.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True))
        if not self.is_numeric or (has_own_ticks and 0 < len(self._labels) <= _MOST_TICKS):
            ticks = {self._positions[value]: label for value, label in self._labels.items()}
            chart.set_ticks("x", ticks, self.is_numeric)


def plot_means(
    selection: Selection, page: Page, x: str | None, band: Any, log: Any, references: References | None
) -> Axes:
    axis = _XAxis(selection, x or _default_x(selection, page.col, page.row) or "t", log)
    line_dims = _line_dimensions(selection, axis.dim, page.col, page.row)
    spread = None if band is None else Band.of(band, axis.is_time)
    limits = {each: spread.limits(each) for each in selection.series} if spread else {}
    is_bar = not axis.is_time and (len(axis.points) <= _MOST_BARS or not axis.is_numeric)
    sharex = not axis.is_time or len({each.t[-1] for each in selection.series}) == 1
    panels = _Panels(selection, page, [axis.dim, *line_dims], sharex)
    chart = panels.chart

    lines = selection.groups(line_dims)
    for place, (key, everywhere) in enumerate(lines.items()):
        label = selection.name(line_dims, key)
        if axis.is_time and line_dims == ["learner"] and any(each.horizon_tuned for each in everywhere):
            label += " (tuned to the horizon)"
        # Points at a name stand side by side, and no line joins them.
        shift = 0 if axis.is_numeric else 0.7 * ((place + 0.5) / len(lines) - 0.5)
        style = {} if axis.is_numeric else {"linestyle": "none"}
        for ax, in_panel in panels.contents:
            series = sorted(set(in_panel) & set(everywhere), key=lambda each: axis.positions(each)[0])
            if not series:
                continue
            positions = np.concatenate([axis.positions(each) for each in series]) + shift
            means = np.concatenate([axis.means(each) for each in series])
            line = chart.line(ax, place, label, positions, means, **style)
            if limits and any(each.runs > 1 for each in series):
                chart.band(ax, line, np.hstack([limits[each] for each in series]), is_bar)
        if label:
            chart.add_entry(line, label)
    if spread and any(each.runs > 1 for each in selection.series):
        chart.explain_band(spread.description(selection.series, is_bar), is_bar)
    _draw_references(panels, axis, references or {})

    # The caller's axes may hold other lines, whose ticks must stay.
    axis.set_up(chart, has_own_ticks=page.ax is None)
    if log in (True, "y"):
        means = np.concatenate([axis.means(each) for each in selection.series])
        for ax in chart.panels:
            _set_log_scale(ax.set_yscale, means)
    y_label = _quantity_label(selection, is_final=axis.dim == "horizon")
    return panels.finish(_dimension_label(axis.dim), y_label, names_horizon=not axis.is_time)


def _draw_references(panels: _Panels, axis: _XAxis, references: References) -> None:
    for (label, function), dashes in zip(references.items(), itertools.cycle(DASHES)):
        style = {"color": "black", "linestyle": dashes, "marker": "None", "linewidth": 0.8}
        for ax, series in panels.contents:
            if series:
                points = axis.reference_points(series)
                values = np.broadcast_to(function(points), points.shape)
                line = panels.chart.line(ax, 0, label, points, values, **style)
        panels.chart.add_entry(line, label)


def plot_tail(selection: Selection, page: Page) -> Axes:
    line_dims = _line_dimensions(selection, page.col, page.row)
    horizons = {each.study["horizon"] for each in selection.series}
    panels = _Panels(selection, page, line_dims, sharex=len(horizons) == 1)
    for place, (key, everywhere) in enumerate(selection.groups(line_dims).items()):
        label = selection.name(line_dims, key)
        for ax, in_panel in panels.contents:
            for series in set(in_panel) & set(everywhere):
                line = panels.chart.line(ax, place, label, *_survival(series.finals), drawstyle="steps-pre")
        if label:
            panels.chart.add_entry(line, label)
    for ax in panels.chart.panels:
        ax.set_yscale("log")
    x_label = f"Regret after {min(horizons):,} rounds" if len(horizons) == 1 else "Final regret"
    return panels.finish(x_label, "Share of runs with at least that", names_horizon=False)


def _survival(samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Some of the samples, most of them in the tail, and the share of all that are at least each."""
    ordered = np.sort(samples)
    counts = np.geomspace(1, len(ordered), _MOST_POINTS).round().astype(int)
    values = np.unique(ordered[len(ordered) - counts])
    return values, 1 - np.searchsorted(ordered, values) / len(ordered)


def _heatmap_dimensions(selection: Selection, page: Page, x: str | None, y: str | None) -> tuple[str, str]:
    """Those that are not given are the worlds' dimensions, and failing those the learners."""
    x = x or _default_x(selection, y, page.col, page.row)
    left_over = sorted(selection.left_over(x, y, page.col, page.row), key=lambda dim: dim == "learner")
    if "learner" not in (*left_over, x, y, page.col, page.row):
        left_over.append("learner")
    if len(left_over) < [x, y].count(None):
        raise InputError("A heat map needs two dimensions. Name x and y: axes, swept fields or 'learner'.")
    return x or left_over.pop(0), y or left_over.pop(0)


def plot_heatmap(selection: Selection, page: Page, x: str | None, y: str | None, log: bool) -> Axes:
    x, y = _heatmap_dimensions(selection, page, x, y)
    every = np.array([each.mean[-1] for each in selection.series])
    norm = Normalize()
    if log:
        threshold = _linear_threshold(every)
        norm = LogNorm() if threshold is None else SymLogNorm(threshold)
    norm.autoscale(np.ma.masked_invalid(every))

    panels = _Panels(selection, page, [x, y], panel_width=1.6 if selection.is_numeric(y) else 2.2)
    columns, rows = selection.values[x], selection.values[y]
    images = []
    for ax, series in panels.contents:
        means = np.full((len(rows), len(columns)), np.nan)
        for each in series:
            means[rows.index(each.coordinates[y]), columns.index(each.coordinates[x])] = each.mean[-1]
        images.append(
            ax.pcolormesh(np.arange(len(columns) + 1) - 0.5, np.arange(len(rows) + 1) - 0.5, means, norm=norm)
        )
        # Names read from the top down, and numbers grow upwards.
        ax.yaxis.set_inverted(not selection.is_numeric(y))
    for axis, dim in (("x", x), ("y", y)):
        panels.chart.set_ticks(
            axis, dict(enumerate(selection.labels[dim].values())), selection.is_numeric(dim)
        )
    panels.chart.colour_bar(images[0], _quantity_label(selection, is_final=True))
    first = panels.finish(_dimension_label(x), _dimension_label(y))
    _write_values(panels.chart, images)
    return first


def _write_values(chart: Chart, images: Sequence[Any]) -> None:
    """Each in its cell of a heat map, if all of them fit."""
    font = Font(chart.panels[0].figure, chart.font.points - 2)
    cell_width, cell_height = chart.panel_size() / images[0].get_array().shape[::-1]
    if font.line_height > cell_height:
        return
    cells = [
        (
            image,
            row,
            column,
            mean,
            f"{mean:.0f}" if 100 <= abs(mean) < 1e6 else f"{mean:.{2 if abs(mean) < 1 else 3}g}",
        )
        for image in images
        for (row, column), mean in np.ma.ndenumerate(image.get_array())
    ]
    if any(font.width(text) + font.line_height / 3 > cell_width for *_, text in cells):
        return
    for image, row, column, mean, text in cells:
        brightness = np.dot(image.cmap(image.norm(mean))[:3], (0.3, 0.59, 0.11))
        colour = "black" if brightness > 0.5 else "white"
        image.axes.text(
            column, row, text, color=colour, fontsize=font.points, ha="center", va="center", in_layout=False
        )


def plot_history(actions: np.ndarray, events: Mapping[str, np.ndarray], title: str, ax: Axes | None) -> Axes:
    horizon = len(actions)
    # Rounds are averaged in bins, since a dot for each would hide how often an arm is played.
    edges = np.unique(np.linspace(0, horizon, _MOST_POINTS + 1).astype(int))
    chart = Chart(ax)
    (ax,) = chart.panels
    y_label = "Action"
    if actions.ndim == 2 and actions.shape[1] <= len(MARKERS):
        means = np.add.reduceat(actions, edges[:-1]) / np.diff(edges)[:, None]
        for place, column in enumerate(means.T):
            label = f"Entry {place}"
            chart.add_entry(chart.line(ax, place, label, edges[1:], column), label)
    else:
        if actions.ndim == 1:
            shares = np.histogram2d(np.arange(horizon), actions, [edges, np.arange(actions.max() + 2)])[0]
        else:
            shares = np.add.reduceat(actions.reshape(horizon, -1), edges[:-1])
            y_label = "Entry of the action"
        shares = shares.T / np.diff(edges)
        image = ax.pcolormesh(
            edges + 0.5, np.arange(len(shares) + 1) - 0.5, shares, cmap="Blues", rasterized=True
        )
        chart.colour_bar(image, "Share of play" if actions.ndim == 1 else "Mean value")
        ax.yaxis.set_major_locator(MaxNLocator(integer=True))
    for (name, rounds), dashes in zip(events.items(), itertools.cycle(DASHES[1:])):
        if len(rounds):
            lines = ax.vlines(rounds, 0, 1, "tab:orange", dashes, transform=ax.get_xaxis_transform())
            chart.add_entry(lines, name)
    return chart.finish("Round", y_label, title)
