"""The figures and the table that a result and a grid both have."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from jaxbandits.core.errors import one_of
from jaxbandits.results import statistics, tables
from jaxbandits.results.ranking import ranked_table
from jaxbandits.results.selection import Cells, Selection

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from jaxbandits.results.plots import References


class Reportable(ABC):
    """Draws and tabulates a quantity along its dimensions.

    A dimension is an axis of a grid, "learner", a learner's field such as "eta" or "base.c", or a dimension
    of a recorded array such as "arm". Other keywords choose coordinates, as in `arm=0` or
    `learner=["UCB1", "Exp3"]`. A figure returns its first panel, whose `figure` can be saved.
    """

    @property
    @abstractmethod
    def is_finished(self) -> bool: ...

    @abstractmethod
    def _axes_and_cells(self) -> tuple[Mapping[str, Sequence[Any]], Cells]: ...

    def _select(self, of: str, roles: Sequence[tuple[str, str | None]], at: Mapping[str, Any]) -> Selection:
        return Selection.of(*self._axes_and_cells(), self.is_finished, of, roles, at)

    def plot(
        self,
        ax: Axes | None = None,
        *,
        of: str = "regret",
        x: str | None = None,
        col: str | None = None,
        row: str | None = None,
        band: str | tuple[float, float] | None = "interval",
        log: bool | str | None = None,
        references: References | None = None,
        width: float | None = None,
        sharey: bool = True,
        title: str | None = None,
        xlabel: str | None = None,
        ylabel: str | None = None,
        **at: Any,
    ) -> Axes:
        """Draw a mean over time, or its final value against a dimension, with a line for each learner.

        If there is one learner, or the learners are panels, the last dimension left over makes the lines.
        Any others make panels.

        Args:
            ax: Axes to draw one panel on; by default a new figure.
            of: "regret", or the name of a recorded quantity.
            x: "t" or a dimension. By default it is a grid's horizon, or its last axis of numbers, or "t".
            col: The dimension with a column of panels for each coordinate.
            row: The same, with a row.
            band: "interval" (the mean's, at 95%), "std", "quantiles" (10% to 90%), two levels, or None.
            log: True for both axes, "x" or "y" for one, or False. By default x is logarithmic if it is not
                "t", and its values span a decade unevenly.
            references: Labels and functions of x, such as those of `jb.bounds`.
            width: The figure's, in inches. It is then set in a paper's type size, with the legend below.
            sharey: Whether the panels have the same range of y.
            title: In place of the runs and the comparator; "" for none.
            xlabel: In place of the dimension's name.
            ylabel: In place of the quantity's name.
            at: The coordinates to keep, as in `arm=0`.
        """
        from jaxbandits.results import plots  # matplotlib is slow to import

        selection = self._select(of, [("x", None if x == "t" else x), ("col", col), ("row", row)], at)
        page = plots.Page(ax, col, row, width, title, xlabel, ylabel, sharey)
        return plots.plot_means(selection, page, x, band, log, references)

    def plot_sweep(self, parameter: str, ax: Axes | None = None, **options: Any) -> Axes:
        """Draw final mean regret against a swept field, such as "eta" or "base.c". See `plot` for options."""
        return self.plot(ax, x=parameter, **options)

    def plot_tail(
        self,
        ax: Axes | None = None,
        *,
        col: str | None = None,
        row: str | None = None,
        width: float | None = None,
        title: str | None = None,
        **at: Any,
    ) -> Axes:
        """Draw the share of runs whose final regret is at least x, on a log scale. See `plot` for options."""
        from jaxbandits.results import plots

        selection = self._select("regret", [("col", col), ("row", row)], at)
        return plots.plot_tail(selection, plots.Page(ax, col, row, width, title))

    def heatmap(
        self,
        ax: Axes | None = None,
        *,
        of: str = "regret",
        x: str | None = None,
        y: str | None = None,
        col: str | None = None,
        row: str | None = None,
        log: bool = False,
        width: float | None = None,
        title: str | None = None,
        xlabel: str | None = None,
        ylabel: str | None = None,
        **at: Any,
    ) -> Axes:
        """Draw a final mean as colours over two dimensions. The others, such as the learners, make panels.

        `log` makes the colours' scale logarithmic. See `plot` for the other options.
        """
        from jaxbandits.results import plots

        selection = self._select(of, [("x", x), ("y", y), ("col", col), ("row", row)], at)
        return plots.plot_heatmap(
            selection, plots.Page(ax, col, row, width, title, xlabel, ylabel), x, y, log
        )

    def table(
        self,
        columns: str | Sequence[str] | None = None,
        format: str = "text",
        *,
        of: str = "regret",
        best: str | None = "auto",
        confidence: float = 0.95,
        **at: Any,
    ) -> str:
        """Final means with their standard errors, as "292 ± 5", with a row for each learner.

        In each world the best is in bold, and so is each learner that a paired t-test cannot tell from it.
        Text and CSV have an asterisk for bold.

        Args:
            columns: One dimension or several; by default the first axis. Any others group the rows.
            format: One of those of `jb.export`.
            of: "regret", or the name of a recorded quantity.
            best: "lowest", "highest", or None for no bold. By default the lowest regret is best, and other
                quantities have no bold.
            confidence: That of each test, on its own.
            at: The coordinates to keep, as in `horizon=1000`.
        """
        statistics.check_levels("confidence", [confidence])
        named: list[Any] = list(columns) if isinstance(columns, list | tuple) else [columns]
        selection = self._select(of, [("columns", dim) for dim in named], at)
        if columns is None:
            named = selection.left_over("learner", *selection.swept)[:1]
        if best == "auto":
            best = None if selection.quantity else "lowest"
        if best is not None:
            one_of("best", best, ("lowest", "highest"))
        return tables.export(ranked_table(selection, named, best, confidence), format)
