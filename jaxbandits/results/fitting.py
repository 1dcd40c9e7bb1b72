"""Fits text into a figure: wraps labels, thins ticks, and places a legend where it covers nothing."""

import itertools
import math
import re
import textwrap
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.legend import Legend
from matplotlib.text import Text
from matplotlib.ticker import NullFormatter

from jaxbandits.text import printable

# Keeps a label from being typeset as mathematics, or run by TeX.
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}
# Text is a little wider in some formats than in others.
_SLACK = 0.94
# Where a line may end: after a space, or else after punctuation, or else anywhere.
_BREAKS = (r"(?<= )", r"(?<=[=(_/-])", r"(?! )")
_MOST_INSIDE = 6
_MOST_IN_ONE_COLUMN = 20
_MOST_CHARACTERS = 44
# The inches above and below the axes, where a legend beside them sets the figure's height.
_MARGINS = 1
# Of a legend's column, what its key and the gaps take, in font sizes.
_KEY_WIDTH = 3.9
_LONGEST_UPRIGHT_NAME = 1.3


class Font:
    """Measures text of one size, in inches."""

    def __init__(self, figure: Any, points: float) -> None:
        self.points = points
        self.line_height = 1.25 * points / 72
        self._dpi = figure.dpi
        self._probe = Text(fontsize=points, **PLAIN)
        self._probe.set_figure(figure)
        self._widths: dict[str, float] = {}

    def width(self, text: str) -> float:
        if text not in self._widths:
            self._probe.set_text(text.rstrip())
            self._widths[text] = self._probe.get_window_extent().width / self._dpi / _SLACK
        return self._widths[text]

    def widest_word(self, texts: Sequence[str]) -> float:
        return max((self.width(word) for text in texts for word in printable(text).split()), default=0)

    def wrapped(self, text: str, inches: float) -> str:
        text = printable(text)
        if self.width(text) <= inches:
            return text
        lines = [""]
        for piece in self._pieces(text, inches, _BREAKS):
            if lines[-1] and self.width(lines[-1] + piece) > inches:
                lines.append("")
            lines[-1] += piece
        return "\n".join(line.rstrip() for line in lines)

    def _pieces(self, text: str, inches: float, breaks: Sequence[str]) -> list[str]:
        """Each is cut at the first kind of break that makes it fit."""
        if not breaks or self.width(text) <= inches:
            return [text]
        parts = filter(None, re.split(breaks[0], text))
        return [piece for part in parts for piece in self._pieces(part, inches, breaks[1:])]


def count_lines(texts: Sequence[str]) -> int:
    """Of the tallest."""
    return 1 + max((text.count("\n") for text in texts), default=0)


def fitted_names(font: Font, names: Sequence[str], spacing: float) -> tuple[list[str], float]:
    """Names for ticks on an x axis that are `spacing` inches apart, and their rotation."""
    room = spacing - font.line_height / 2
    if font.widest_word(names) <= room:
        return [font.wrapped(name, room) for name in names], 0
    length = _LONGEST_UPRIGHT_NAME
    while True:
        wrapped = [font.wrapped(name, length) for name in names]
        if count_lines(wrapped) <= max(1, spacing / font.line_height):
            return wrapped, 90
        length *= 1.25


def thin_ticks(axis: Axis) -> None:
    """If the labels of an axis touch, keeps every second, or every third, and so on."""
    along = 0 if axis.axis_name == "x" else 1  # type: ignore[attr-defined]
    low, high = sorted(axis.get_view_interval())
    labels = [
        label for label in axis.get_ticklabels(which="both") if low <= label.get_position()[along] <= high
    ]
    labels = sorted(filter(Text.get_text, labels), key=lambda label: label.get_position()[along])
    if len(labels) < 2:
        return
    spans = [label.get_window_extent().get_points()[:, along] for label in labels]
    gap = 0.0
    if along == 0 and not labels[0].get_rotation():
        # Numbers side by side need a space to be read apart.
        gap = 0.4 * float(labels[0].get_fontsize()) * axis.axes.figure.dpi / 72

    def are_apart(step: int) -> bool:
        pairs = itertools.pairwise(spans[::step])
        return all(max(one[0] - other[1], other[0] - one[1]) >= gap for one, other in pairs)

    step = next(step for step in itertools.count(1) if are_apart(step))
    if step > 1:
        axis.set_ticks([label.get_position()[along] for label in labels[::step]])
        axis.set_minor_formatter(NullFormatter())


class Entry(NamedTuple):
    handle: Any
    label: str


def entries_of(legend: Legend) -> list[Entry]:
    labels = [str(text.get_label() or text.get_text()) for text in legend.get_texts()]
    return list(map(Entry, legend.legend_handles, labels))


def _legend(parent: Axes | Figure, entries: Sequence[Entry], texts: Sequence[str], **options: Any) -> Legend:
    legend = parent.legend([entry.handle for entry in entries], ["."] * len(entries), **options)
    # Texts are set afterwards, since matplotlib would hide "_x" and typeset "$x$".
    for text, entry, wrapped in zip(legend.get_texts(), entries, texts, strict=True):
        text.set(text=wrapped, label=entry.label, **PLAIN)
    return legend


def legend_below(figure: Figure, entries: Sequence[Entry], font: Font) -> Legend:
    """In the number of columns that makes it least tall."""
    labels = [entry.label for entry in entries]
    widest_word = font.widest_word(labels)
    layouts: list[tuple[float, int, list[str]]] = []
    for columns in range(1, len(entries) + 1):
        room = (figure.get_figwidth() - 0.1) / columns - _KEY_WIDTH * font.points / 72
        if layouts and room < widest_word:
            break
        texts = [font.wrapped(label, room) for label in labels]
        heights = np.array([count_lines([text]) + 0.3 for text in texts])
        tallest = max(column.sum() for column in np.array_split(heights, columns))
        layouts.append((round(tallest, 1), columns, texts))
    _, columns, texts = min(layouts)
    spacing = {
        "handlelength": 2.4,
        "handletextpad": 0.5,
        "columnspacing": 1,
        "labelspacing": 0.35,
        "borderpad": 0,
    }
    return _legend(
        figure,
        entries,
        texts,
        loc="outside lower center",
        ncols=columns,
        fontsize=font.points,
        frameon=False,
        **spacing,
    )


def legend_on_axes(ax: Axes, entries: Sequence[Entry], own_figure: Figure | None) -> None:
    """Inside the axes if it is short, and otherwise beside them. A figure of our own grows to hold it."""
    texts = [textwrap.fill(printable(entry.label), _MOST_CHARACTERS) for entry in entries]
    style = {"handlelength": 3, "fontsize": "small"}
    if len(entries) <= _MOST_INSIDE:
        legend = _legend(ax, entries, texts, **style)
        if own_figure is None or not _covers_a_line(legend, ax):
            return
    columns = math.ceil(math.sqrt(len(entries) / _MOST_IN_ONE_COLUMN))
    legend = _legend(
        ax, entries, texts, loc="upper left", bbox_to_anchor=(1, 1), frameon=False, ncols=columns, **style
    )
    if own_figure is not None:
        width, height = np.divide(legend.get_window_extent().size, own_figure.dpi)
        own_figure.set_figwidth(own_figure.get_figwidth() + width)
        own_figure.set_figheight(max(own_figure.get_figheight(), height + _MARGINS))


def _covers_a_line(legend: Legend, ax: Axes) -> bool:
    ax.autoscale_view()
    box = legend.get_window_extent()
    paths = (line.get_transform().transform_path(line.get_path()) for line in ax.lines)
    return any(path.intersects_bbox(box, filled=False) for path in paths)
