"""What `summary` and `plot` do with stored results."""

import inspect
import io
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import typer

from jaxbandits.core.errors import InputError, one_of
from jaxbandits.results.grid import Grid, cell_name
from jaxbandits.results.growth import Growth
from jaxbandits.results.loading import load
from jaxbandits.results.result import Result
from jaxbandits.results.storage import write_atomically
from jaxbandits.results.tables import export
from jaxbandits.text import printable

_COMMON_OPTIONS = ("col", "row", "select", "width", "title")
_CURVE_OPTIONS = (*_COMMON_OPTIONS, "of", "band", "log", "log_x", "log_y")
# For each `--kind`: what draws it, the options that it takes, and their defaults.
_KINDS: dict[str, tuple[Callable[..., Any], tuple[str, ...], dict[str, Any]]] = {
    "curves": (Grid.plot, (*_CURVE_OPTIONS, "x"), {"x": "t"}),
    "horizons": (Grid.plot, _CURVE_OPTIONS, {"x": "horizon", "log": True}),
    "tail": (Grid.plot_tail, _COMMON_OPTIONS, {}),
    "heatmap": (Grid.heatmap, (*_COMMON_OPTIONS, "of", "x", "y", "log"), {}),
}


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
            Growth(
                [result for key, result in grid.cells.items() if _but_horizon(grid, key) == dict(world)],
                world_may_vary=True,
            ),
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
    table_options: Mapping[str, Any] | None,
) -> str:
    if sum([bool(quantiles or cvar), against is not None, growth, table_options is not None]) > 1:
        raise InputError("Choose one of --against, --growth, --table, and --quantile with --cvar.")
    grid = _loaded(path)
    if table_options is not None:
        return grid.table(format=format, confidence=confidence, **_keywords(Grid.table, table_options))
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


def _keywords(method: Callable[..., Any], options: Mapping[str, Any]) -> dict[str, Any]:
    """The options, with each `--select NAME=VALUE` as a keyword."""
    keywords = dict(options)
    chosen: dict[str, list[str]] = {}
    for choice in keywords.pop("select", ()):
        name, equals, value = choice.partition("=")
        if not equals:
            raise InputError(f"--select takes NAME=VALUE, as in arms=8, but got {choice!r}.")
        if name in inspect.signature(method).parameters:
            raise InputError(
                f"--select cannot choose {name}, which is an option's name. Open a cell's folder."
            )
        chosen.setdefault(name, []).append(value)
    return keywords | chosen


def _band(text: str) -> Any:
    try:
        return tuple(map(float, text.split(",")))
    except ValueError:
        return None if text == "none" else text


def draw_stored(path: Path, out: Path, kind: str, options: Mapping[str, Any]) -> None:
    """`options` holds those that were given."""
    one_of("The ending of --out", out.suffix.lower(), (".pdf", ".svg", ".png"))
    method, taken, defaults = _KINDS[kind]
    for name in options:
        if name not in taken:
            raise InputError(f"Choose one of --kind {kind} and --{name.replace('_', '-')}.")
    keywords = _keywords(method, options)
    log_axes = [axis for axis in "xy" if keywords.pop(f"log_{axis}", False)]
    if log_axes:
        keywords.setdefault("log", log_axes[0] if len(log_axes) == 1 else True)
    if "band" in keywords:
        keywords["band"] = _band(keywords["band"])
    grid = _loaded(path)
    if kind == "horizons" and "horizon" not in grid.axes:
        raise InputError(f"--kind horizons needs two or more horizons, but {path} has one.")
    draw(partial(method, grid, **(defaults | keywords)), out)


def draw(plot: Callable[[], Any], path: Path) -> None:
    import matplotlib.pyplot as plt  # slow to import

    plt.switch_backend("agg")
    plot()
    plt.savefig(content := io.BytesIO(), format=path.suffix[1:].lower(), dpi=150)
    plt.close()
    write_atomically(content.getbuffer(), path)
