"""What `summary` and `plot` do with stored results."""

import io
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import typer

from jaxbandits.core.errors import InputError, one_of
from jaxbandits.results.folder import cell_folder
from jaxbandits.results.grid import Grid, cell_name
from jaxbandits.results.growth import Growth
from jaxbandits.results.loading import load
from jaxbandits.results.result import Result
from jaxbandits.results.storage import write_atomically
from jaxbandits.results.tables import export
from jaxbandits.text import printable


def as_grid(stored: Result | Grid) -> Grid:
    """A single study is a grid of one cell, with no axes."""
    return stored if isinstance(stored, Grid) else Grid({}, {(): stored})


def _but_horizon(grid: Grid, key: tuple[Any, ...]) -> dict[str, Any]:
    return {name: value for name, value in grid.coordinates_of(key).items() if name != "horizon"}


def titled(coordinates: Mapping[str, Any], report: Any) -> str:
    name = printable(cell_name(coordinates))
    return f"{name}: {report}" if name else str(report)


def _joined(tables: Mapping[Any, pd.DataFrame], names: list[str], format: str) -> str:
    """One table, with a column for each of `names` in which the keys differ."""
    if len(tables) == 1:
        return export(next(iter(tables.values())), format)
    table = pd.concat(tables, names=names)
    return export(table.droplevel([name for name in names if len(table.index.unique(name)) == 1]), format)


def summary_of(grid: Grid, format: str, table: Callable[[Result], pd.DataFrame] | None = None) -> str:
    if format == "text" and table is None:
        return "\n\n".join(titled(_but_horizon(grid, key), result) for key, result in grid.cells.items())
    tables = {key: (table or Result.summary)(result) for key, result in grid.cells.items()}
    return _joined(tables, list(grid.axes), format)


def growths(grid: Grid) -> list[tuple[dict[str, Any], Growth]]:
    """For each combination of the axes other than the horizon."""
    worlds = {tuple(_but_horizon(grid, key).items()): None for key in grid.cells}
    return [
        (
            dict(world),
            Growth([result for key, result in grid.cells.items() if _but_horizon(grid, key) == dict(world)]),
        )
        for world in worlds
    ]


def _loaded(path: Path) -> Grid:
    grid = as_grid(load(path))
    if not grid.is_finished:
        typer.echo(f"{path} is unfinished. These are the runs so far.", err=True)
    return grid


def summarise(
    path: Path,
    format: str,
    quantiles: list[float] | None,
    cvar: list[float] | None,
    against: str | None,
    growth: bool,
    confidence: float,
) -> str:
    if sum([bool(quantiles or cvar), against is not None, growth]) > 1:
        raise InputError("Choose one of --against, --growth, and --quantile with --cvar.")
    grid = _loaded(path)
    if growth:
        tables = {tuple(world.values()): each.summary(confidence) for world, each in growths(grid)}
        return _joined(tables, [name for name in grid.axes if name != "horizon"], format)
    if against is not None:
        return summary_of(grid, format, partial(Result.compare, baseline=against, confidence=confidence))
    levels: dict[str, Any] = {"quantiles": quantiles or (), "cvar": cvar or ()} if quantiles or cvar else {}
    is_plain = not levels and confidence == 0.95
    return summary_of(
        grid, format, None if is_plain else partial(Result.summary, confidence=confidence, **levels)
    )


def draw_stored(path: Path, out: Path, kind: str, sweep: str | None, log: bool) -> None:
    one_of("The ending of --out", out.suffix.lower(), (".pdf", ".svg", ".png"))
    if sum([sweep is not None, kind != "curves", log]) > 1:
        raise InputError("Choose one of --log, --sweep and --kind.")
    grid = _loaded(path)
    cells = [(grid.coordinates_of(key), result) for key, result in grid.cells.items()]
    choices: list[tuple[dict[str, Any], Any]] = list(growths(grid) if kind == "horizons" else cells)
    if len(choices) > 1:
        folders = ", ".join(str(path / cell_folder(coordinates)) for coordinates, _ in choices)
        raise InputError(f"{path} holds several studies. Name one: {folders}.")
    ((_, chosen),) = choices
    if sweep is not None:
        draw(partial(chosen.plot_sweep, sweep), out)
    elif kind == "tail":
        draw(chosen.plot_tail, out)
    else:
        draw(partial(chosen.plot, log=True) if log else chosen.plot, out)


def draw(plot: Callable[[], Any], path: Path) -> None:
    import matplotlib.pyplot as plt  # slow to import

    plt.switch_backend("agg")
    plot()
    plt.savefig(content := io.BytesIO(), format=path.suffix[1:].lower(), dpi=150)
    plt.close()
    write_atomically(content.getbuffer(), path)
