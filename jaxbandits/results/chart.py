"""Panels with one legend. A line has its own marker and dashes as well as a colour, to survive greyscale."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colorbar import Colorbar
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import FuncFormatter

from jaxbandits.core.errors import InputError
from jaxbandits.results import fitting
from jaxbandits.results.fitting import PLAIN, Entry, Font
from jaxbandits.results.sweeps import is_number

DASHES: Any = ("-", "--", "-.", ":")
MARKERS = "os^Dv*PX<>hd+"
_PAPER_POINTS = 8
_MOST_NUMBERED_TICKS = 20
# These are in inches.
_PAGE_WIDTH = 6.75
_WIDTHS = (2, 50)
_LEAST_PANEL_WIDTH = 0.75
_PANEL_HEIGHTS = (0.9, 2.6)
# Many rows share this height, so that the figure fits a sheet of paper.
_ALL_ROWS_HEIGHT = 4.0
_LOWEST_PANEL = 0.65
# Marks the legend that is below a figure, and the keys in a legend that explain a band.
_SHARED_LEGEND = "shared legend"
_BAND_KEY = "_band"


class Chart:
    """Panels, whose labels and legend are fitted once their lines are in.

    With a width or with several panels, the figure is a page: it has a paper's type size and a legend below,
    and is as tall as it needs to be.
    """

    def __init__(
        self,
        ax: Axes | None,
        titles: Sequence[str] = ("",),
        row_titles: Sequence[str] = (),
        width: float | None = None,
        sharex: bool = True,
        sharey: bool = True,
        panel_width: float = 1.0,
    ) -> None:
        """With `row_titles`, each row has a panel under each of `titles`.

        Otherwise each title has one panel, and a row holds as many as can each have `panel_width` inches.
        """
        self._titles = titles
        self._row_titles = row_titles
        self._count = len(titles) * max(1, len(row_titles))
        self._sharex = sharex
        self._sharey = sharey
        self._columns = 1
        self._own_figure: Figure | None = None
        self._page: Figure | None = None
        self._entries: list[Entry] = []
        if ax is not None:
            self._join(ax, width)
        elif width is None and self._count == 1:
            self._own_figure, ax = plt.subplots(layout="constrained")
        self.panels = [ax] if ax is not None else self._new_page(width, panel_width)
        self.font = Font(self.panels[0].figure, float(self.panels[0].xaxis.label.get_fontsize()))
        # Counting the lines that are there already keeps two results apart on the same axes.
        self._earlier_lines = sum(line.get_marker() != "None" for line in self.panels[0].lines)
        self._ticks: dict[str, tuple[Mapping[float, str], bool]] = {}
        self._colour_bar: tuple[Colorbar, str] | None = None

    def _join(self, ax: Axes, width: float | None) -> None:
        """Takes over the legend that the caller's axes have."""
        if not isinstance(ax, Axes):
            raise InputError(f"ax must be one matplotlib Axes, but is {ax!r}. Give other options by name.")
        if width is not None:
            raise InputError("width sets the size of a new figure, so leave out either it or ax.")
        if self._count > 1:
            raise InputError(f"This figure has {self._count} panels, but ax holds one. Leave it out.")
        legend = ax.get_legend()
        if isinstance(ax.figure, Figure) and len(ax.figure.axes) == 1:
            for shared in [each for each in ax.figure.legends if each.get_label() == _SHARED_LEGEND]:
                self._page = ax.figure
                legend = shared
                shared.remove()
        if legend is not None:
            self._entries = fitting.entries_of(legend)

    def _new_page(self, width: float | None, panel_width: float) -> list[Axes]:
        count = self._count
        columns = len(self._titles)
        if width is None:
            width = max(_PAGE_WIDTH, panel_width * columns) if self._row_titles else _PAGE_WIDTH
        elif not is_number(width) or not _WIDTHS[0] <= width <= _WIDTHS[1]:
            raise InputError(f"width is in inches, from {_WIDTHS[0]} to {_WIDTHS[1]}, but is {width!r}.")
        if not self._row_titles:
            rows = math.ceil(count / max(1, int(width / panel_width)))
            columns = math.ceil(count / rows)
        if width / columns < _LEAST_PANEL_WIDTH:
            raise InputError(
                f"{columns} columns of panels need a width of {columns * _LEAST_PANEL_WIDTH:g} inches, "
                f"but it is {width:g}."
            )
        self._columns = columns
        layout = ConstrainedLayoutEngine(hspace=0, wspace=0, w_pad=0.04, h_pad=0.04)
        self._page = plt.figure(figsize=(width, width), layout=layout)
        points = min(_PAPER_POINTS, plt.rcParams["font.size"])
        cells = self._page.add_gridspec(self._rows, columns)
        panels: list[Axes] = []
        for place in range(count):
            first = panels[0] if panels else None
            ax = self._page.add_subplot(
                cells[place], sharex=first if self._sharex else None, sharey=first if self._sharey else None
            )
            ax.tick_params(
                which="both",
                labelsize=points - 1,
                pad=2,
                labelbottom=self._is_lowest(place) or not self._sharex,
                labelleft=place % columns == 0 or not self._sharey,
            )
            for axis in (ax.xaxis, ax.yaxis):
                axis.label.set_fontsize(points)
                axis.offsetText.set_fontsize(points - 1)
            panels.append(ax)
        return panels

    @property
    def _rows(self) -> int:
        return math.ceil(self._count / self._columns)

    def _is_lowest(self, place: int) -> bool:
        return place + self._columns >= self._count

    def line(self, ax: Axes, place: int, label: str, x: Any, y: Any, **style: Any) -> Line2D:
        """Lines with the same `place` look alike in every panel."""
        place += self._earlier_lines
        # Markers are staggered, and further apart in small panels.
        spacing = 0.13 if self._columns == 1 else 0.3
        defaults = {
            "linestyle": DASHES[place % len(DASHES)],
            "marker": MARKERS[place % len(MARKERS)],
            "markevery": (spacing * (0.15 + 0.85 * (place * 0.382 % 1)), spacing) if len(x) > 20 else None,
            "markersize": 5,
        }
        if self._page is not None:
            defaults |= {"markersize": 3.2, "linewidth": 1.1}
        if len(self.panels) > 1:
            defaults["color"] = f"C{place}"
        (line,) = ax.plot(x, y, label=label.replace("$", r"\$"), **(defaults | style))
        return line

    def band(self, ax: Axes, line: Line2D, limits: np.ndarray, is_bar: bool) -> None:
        if is_bar:
            ax.vlines(line.get_xdata(), *limits, color=line.get_color(), linewidth=0.9)
            # Caps show where each of several bars at one x ends.
            caps = np.tile(line.get_xdata(), 2), limits.ravel()
            ax.scatter(*caps, s=line.get_markersize() ** 2, color=line.get_color(), marker="_", linewidth=0.9)
        else:
            ax.fill_between(line.get_xdata(), *limits, color=line.get_color(), alpha=0.2, linewidth=0)

    def add_entry(self, handle: Any, label: str) -> None:
        self._entries.append(Entry(handle, label))

    def explain_band(self, description: str, is_bar: bool) -> None:
        key: Any = Patch(color="grey", alpha=0.2, linewidth=0, label=_BAND_KEY)
        if is_bar:
            key = Line2D([], [], color="grey", marker="|", markersize=8, linestyle="", label=_BAND_KEY)
        if all(entry.label != description for entry in self._entries):
            self.add_entry(key, description)

    def set_ticks(self, axis: str, labels: Mapping[float, str], are_numbers: bool) -> None:
        """Where they are crowded, numbers are thinned, and names are wrapped or turned."""
        step = math.ceil(len(labels) / _MOST_NUMBERED_TICKS) if are_numbers else 1
        self._ticks[axis] = dict(list(labels.items())[::step]), are_numbers

    def colour_bar(self, image: Any, label: str) -> None:
        aspect = 20 * math.sqrt(self._rows)
        bar = self.panels[0].figure.colorbar(image, ax=self.panels, pad=0.02, aspect=aspect)
        if self._page is not None:
            bar.ax.tick_params(which="both", labelsize=self.font.points - 1)
            bar.ax.yaxis.offsetText.set_fontsize(self.font.points - 1)
        self._colour_bar = bar, label

    def finish(self, x_label: str, y_label: str, title: str) -> Axes:
        # What stands beside the panels comes first, since it settles their width.
        height = self._label_y(y_label)
        self._lay_out(self._rows * (height + 0.5))
        self._label_x(x_label)
        self._set_titles(title)
        entries = sorted(self._entries, key=lambda entry: entry.handle.get_label() == _BAND_KEY)
        if self._page is not None:
            self._fit_page(self._page, entries, height)
        elif entries:
            fitting.legend_on_axes(self.panels[0], entries, self._own_figure)
        if self._page is not None or self._ticks:
            for ax in self.panels:
                fitting.thin_ticks(ax.xaxis)
                fitting.thin_ticks(ax.yaxis)
        return self.panels[0]

    def panel_size(self) -> np.ndarray:
        """In inches."""
        return np.divide(self.panels[0].bbox.size, self.panels[0].figure.dpi)

    def _lay_out(self, height: float) -> None:
        if self._page is not None:
            self._page.set_figheight(height)
        figure = self._page or (self._own_figure if self._ticks else None)
        if figure is not None:
            figure.get_layout_engine().execute(figure)  # type: ignore[union-attr]

    def _tick_font(self) -> Font:
        tick = self.panels[0].xaxis.get_major_ticks(1)[0]
        return Font(self.panels[0].figure, float(tick.label1.get_fontsize()))

    def _put_ticks(self, axis: str, texts: Sequence[str], rotation: float = 0) -> None:
        # Escapes, unlike `PLAIN`, reach the ticks that matplotlib makes later.
        by_position = {
            position: text.replace("$", r"\$")
            for position, text in zip(self._ticks[axis][0], texts, strict=True)
        }
        for ax in self.panels:
            own = ax.xaxis if axis == "x" else ax.yaxis
            own.set_ticks(list(by_position))
            own.set_ticks([], minor=True)
            own.set_major_formatter(FuncFormatter(lambda position, _: by_position.get(position, "")))
            for tick in own.get_major_ticks():
                tick.label1.set(rotation=rotation, usetex=False)

    def _label_y(self, label: str) -> float:
        """Returns the height that a panel should have."""
        width, height = self.panel_size()
        if self._page is not None:
            width = self._page.get_figwidth()
            height = float(np.clip(0.6 * width / self._columns, *_PANEL_HEIGHTS))
            height = min(height, max(_ALL_ROWS_HEIGHT / self._rows, _LOWEST_PANEL))
        if "y" in self._ticks:
            font = self._tick_font()
            labels, are_numbers = self._ticks["y"]
            texts = [font.wrapped(text, 0.36 * width) for text in labels.values()]
            self._put_ticks("y", texts)
            if self._page is not None and not are_numbers:
                height = max(height, len(texts) * (fitting.count_lines(texts) + 0.3) * font.line_height)
        for ax in self.panels[:: self._columns]:
            ax.set_ylabel(self.font.wrapped(label, height), **PLAIN)
        for ax, words in zip(self.panels[self._columns - 1 :: self._columns], self._row_titles, strict=False):
            ax.annotate(
                self.font.wrapped(words, height),
                (1, 0.5),
                (4, 0),
                xycoords="axes fraction",
                textcoords="offset points",
                rotation=-90,
                verticalalignment="center",
                multialignment="center",
                fontsize=self.font.points,
                **PLAIN,
            )
        if self._colour_bar is not None:
            bar, words = self._colour_bar
            bar.set_label(self.font.wrapped(words, self._rows * height), fontsize=self.font.points, **PLAIN)
        return height

    def _label_x(self, label: str) -> None:
        width = self.panel_size()[0]
        if "x" in self._ticks:
            labels, are_numbers = self._ticks["x"]
            font = self._tick_font()
            names = list(labels.values())
            # A heat map's numbers are turned, as names are, if each can then keep its label.
            if are_numbers and not (self._colour_bar and len(names) * font.line_height <= width):
                self._put_ticks("x", names)
            else:
                self._put_ticks("x", *fitting.fitted_names(font, names, width / len(names)))
        for place, ax in enumerate(self.panels):
            if self._is_lowest(place):
                ax.set_xlabel(self.font.wrapped(label, width), **PLAIN)

    def _set_titles(self, title: str) -> None:
        width = self.panel_size()[0]
        if self._page is None:
            title = ": ".join(filter(None, [*self._titles, title]))
            self.panels[0].set_title(self.font.wrapped(title, width), fontsize=self.font.points, **PLAIN)
            return
        if title:
            self._page.suptitle(
                self.font.wrapped(title, self._page.get_figwidth() - 0.1), fontsize=self.font.points, **PLAIN
            )
        font = self.font if self.font.widest_word(self._titles) <= width else self._tick_font()
        for ax, words in zip(self.panels, self._titles, strict=False):
            ax.set_title(font.wrapped(words, width), fontsize=font.points, pad=4, **PLAIN)

    def _fit_page(self, page: Figure, entries: Sequence[Entry], panel_height: float) -> None:
        """Adds the legend, and sets the height at which each panel has `panel_height`."""
        around = max(ax.get_tightbbox().height - ax.bbox.height for ax in self.panels) / page.dpi  # type: ignore[union-attr]
        height = self._rows * (panel_height + around) + 0.5
        if entries:
            legend = fitting.legend_below(page, entries, self._tick_font())
            legend.set_label(_SHARED_LEGEND)
            height += legend.get_window_extent().height / page.dpi
        self._lay_out(height)
        self._lay_out(height + self._rows * (panel_height - self.panel_size()[1]))
