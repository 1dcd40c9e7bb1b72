"""What `run` does with a study file."""

from pathlib import Path

import typer

from jaxbandits.cli.reports import as_grid, draw, growths, summary_of, titled
from jaxbandits.cli.study_file import read_study
from jaxbandits.results.folder import cell_folder
from jaxbandits.results.grid import Grid
from jaxbandits.results.storage import RESULT_FILE
from jaxbandits.study.failures import NumericalError
from jaxbandits.study.grid import grid
from jaxbandits.study.hosts import is_leader
from jaxbandits.study.simulate import simulate


def run_study(path: Path, out: Path, progress: bool | None, format: str) -> None:
    study = read_study(path)
    try:
        played = as_grid((grid if "world" in study else simulate)(**study, out=out, progress=progress))
    except NumericalError as error:
        if error.result is not None and is_leader():
            _report_cells(as_grid(error.result), out, format)
        raise
    if not is_leader():
        return
    _report_cells(played, out, format)
    for world, growth in growths(played) if "horizon" in played.axes else ():
        draw(growth.plot, out / cell_folder(world) / "horizons.png")
        if format == "text":
            typer.echo("\n" + titled(world, growth))


def _report_cells(played: Grid, out: Path, format: str) -> None:
    for key, result in played.cells.items():
        folder = out / cell_folder(played.coordinates_of(key))
        draw(result.plot, folder / "regret.png")
        typer.echo(f"Wrote {folder / RESULT_FILE} and {folder / 'regret.png'}", err=True)
    typer.echo(summary_of(played, format))
