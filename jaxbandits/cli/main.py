"""The commands' options. Each imports its work when it is called, so that help is quick.

Exit status 2 means bad input, and 1 a run that failed.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from jaxbandits.core.errors import InputError
from jaxbandits.text import printable
from jaxbandits.version import __version__

DEMO_STUDY = Path(__file__).with_name("demo.toml")
TEMPLATE = Path(__file__).with_name("template.toml")


class Format(StrEnum):
    text = "text"
    csv = "csv"
    json = "json"
    latex = "latex"


class Kind(StrEnum):
    curves = "curves"
    tail = "tail"
    horizons = "horizons"
    heatmap = "heatmap"


Out = Annotated[Path | None, typer.Option(help="The output folder; by default STUDY-output.")]
Progress = Annotated[bool | None, typer.Option(help="Draw a progress bar; by default on a terminal.")]
AsFormat = Annotated[Format, typer.Option("--format", help="How to print the table.")]
Stored = Annotated[Path, typer.Argument(help="A result file, or a study's output folder.")]
Of = Annotated[str | None, typer.Option(help="A recorded quantity, in place of regret.")]
Select = Annotated[
    list[str] | None, typer.Option(help="Keep one coordinate, as in arms=8 or arm=0; may be repeated.")
]

app = typer.Typer(
    help="Estimate the regret of online learners from many independent runs.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"jaxbandits {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    pass


@app.command()
def init(study: Annotated[Path, typer.Argument(help="The file to create.")] = Path("study.toml")) -> None:
    """Write a commented study file to start from."""
    if study.exists():
        _fail(f"{study} exists already. Name another file.", 2)
    with _errors_as_messages(), study.open("xb") as file:
        file.write(TEMPLATE.read_bytes())
    typer.echo(f"Wrote {study}. Edit it, and pass it to jaxbandits run.", err=True)


@app.command()
def run(
    study: Annotated[Path | None, typer.Argument(help="A TOML study file.")] = None,
    out: Out = None,
    demo: Annotated[bool, typer.Option("--demo", help="Run the bundled study.")] = False,
    progress: Progress = None,
    format: AsFormat = Format.text,
    distributed: Annotated[
        bool, typer.Option("--distributed", help="Share the runs among the hosts of a Slurm job or TPU pod.")
    ] = False,
    coordinator: Annotated[
        str | None, typer.Option(help="Elsewhere: HOST:PORT, on which process 0 listens.")
    ] = None,
    processes: Annotated[
        int | None, typer.Option(min=1, help="With --coordinator: how many there are.")
    ] = None,
    process: Annotated[
        int | None, typer.Option(min=0, help="With --coordinator: this one's number, from 0.")
    ] = None,
    patience: Annotated[
        int, typer.Option(min=1, help="The seconds after which a silent host counts as lost.")
    ] = 60,
) -> None:
    """Run or resume a study, print its summary, and write result.nc and regret.png."""
    if demo == (study is not None):
        _fail("Name a study file, or pass --demo to run the bundled one.", 2)
    from jaxbandits.cli.cluster import join_hosts
    from jaxbandits.cli.running import run_study

    study = study or DEMO_STUDY
    with _errors_as_messages():
        if distributed or (coordinator, processes, process) != (None, None, None):
            join_hosts(coordinator, processes, process, patience)
        run_study(study, out or Path(f"{study.stem}-output"), progress, format)


@app.command()
def tune(
    study: Annotated[Path, typer.Argument(help="A TOML study file with one learner.")],
    out: Out = None,
    progress: Progress = None,
) -> None:
    """Tune a study's learner, print the gain, and write tuning.json and tuning.png."""
    from jaxbandits.cli.tuning import tune_study

    with _errors_as_messages():
        tune_study(study, out or Path(f"{study.stem}-output"), progress)


@app.command("list")
def list_(
    fits: Annotated[
        str | None, typer.Argument(help="A learner or environment: list only what fits it.")
    ] = None,
) -> None:
    """List the learners and environments, by the setting in which they meet."""
    from jaxbandits.cli.catalogue import listing

    with _errors_as_messages():
        typer.echo(listing(fits))


@app.command()
def describe(name: Annotated[str, typer.Argument(help="A learner, an environment or a domain.")]) -> None:
    """Show an update rule, its guarantee, its defaults and its source."""
    from jaxbandits.cli.catalogue import description

    with _errors_as_messages():
        typer.echo(description(name))


@app.command()
def summary(
    result: Stored,
    format: AsFormat = Format.text,
    quantile: Annotated[list[float] | None, typer.Option(help="A quantile's level; may be repeated.")] = None,
    cvar: Annotated[list[float] | None, typer.Option(help="A CVaR's level; may be repeated.")] = None,
    against: Annotated[
        str | None, typer.Option(help="Compare each learner with this one, run by run.")
    ] = None,
    growth: Annotated[bool, typer.Option("--growth", help="Fit an exponent across the horizons.")] = False,
    confidence: Annotated[float, typer.Option(help="The intervals' confidence.")] = 0.95,
    table: Annotated[
        bool, typer.Option("--table", help="Set learners against worlds. The options below imply it.")
    ] = False,
    columns: Annotated[list[str] | None, typer.Option(help="The columns' axis; may be repeated.")] = None,
    of: Of = None,
    best: Annotated[str | None, typer.Option(help="Which mean is best: lowest or highest.")] = None,
    select: Select = None,
) -> None:
    """Print the figures of a stored result."""
    from jaxbandits.cli.reports import summarise

    options = _given(columns=columns, of=of, best=best, select=select)
    with _errors_as_messages():
        table_options = options if table or options else None
        typer.echo(summarise(result, format, quantile, cvar, against, growth, confidence, table_options))


@app.command()
def plot(
    result: Stored,
    out: Annotated[Path, typer.Option(help="The figure: a .pdf, .svg or .png file.")] = Path("regret.pdf"),
    kind: Annotated[
        Kind, typer.Option(help="Curves, the tail of regret, its growth with the horizon, or a heat map.")
    ] = Kind.curves,
    of: Of = None,
    x: Annotated[
        str | None,
        typer.Option("--x", "--sweep", help="An axis of the grid, or a swept field; by default the round."),
    ] = None,
    y: Annotated[str | None, typer.Option("--y", help="A heat map's other axis.")] = None,
    col: Annotated[str | None, typer.Option(help="The axis whose values are columns of panels.")] = None,
    row: Annotated[str | None, typer.Option(help="The axis whose values are rows of panels.")] = None,
    select: Select = None,
    band: Annotated[
        str | None, typer.Option(help="interval, std, quantiles, two levels such as 0.25,0.75, or none.")
    ] = None,
    log: Annotated[bool, typer.Option("--log", help="Use log axes, or in a heat map log colours.")] = False,
    log_x: Annotated[bool, typer.Option("--log-x", help="Make x alone logarithmic.")] = False,
    log_y: Annotated[bool, typer.Option("--log-y", help="Make y alone logarithmic.")] = False,
    width: Annotated[float | None, typer.Option(help="In inches, such as 3.25 for a column.")] = None,
    title: Annotated[str | None, typer.Option(help="In place of the runs and the comparator.")] = None,
) -> None:
    """Draw a stored result."""
    from jaxbandits.cli.reports import draw_stored

    options = _given(of=of, x=x, y=y, col=col, row=row, select=select, band=band, width=width, title=title)
    with _errors_as_messages():
        draw_stored(result, out, kind, options | _given(log=log, log_x=log_x, log_y=log_y))
    typer.echo(f"Wrote {out}", err=True)


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None and value is not False}


def _fail(message: str, status: int) -> None:
    typer.echo("Error: " + "\n".join(map(printable, message.split("\n"))), err=True)
    raise typer.Exit(status)


@contextmanager
def _errors_as_messages() -> Iterator[None]:
    try:
        yield
    except (InputError, ArithmeticError, OSError) as error:
        _fail(str(error), 2 if isinstance(error, InputError | FileNotFoundError) else 1)
