"""What `run` does with a study file."""

from pathlib import Path

import typer

from jaxbandits.cli.reports import draw, summary_of
from jaxbandits.cli.study_file import read_studies
from jaxbandits.core.errors import InputError
from jaxbandits.results.growth import Growth
from jaxbandits.results.result import Result
from jaxbandits.results.storage import RESULT_FILE
from jaxbandits.study.failures import NumericalError
from jaxbandits.study.growth import claim_family
from jaxbandits.study.hosts import from_leader, is_leader
from jaxbandits.study.learners import require_fit
from jaxbandits.study.simulate import simulate


def _check_layout(out: Path, is_single: bool) -> None:
    if any(out.glob(f"*/{RESULT_FILE}")) if is_single else (out / RESULT_FILE).exists():
        raise InputError(
            f"{out} holds another study, with other environments or horizons. Choose another --out."
        )


def run_study(path: Path, out: Path, progress: bool | None, format: str) -> None:
    studies = read_studies(path)
    if len(studies) > 1:
        # A mistake in the last study should not wait for the first to finish.
        for study in studies.values():
            require_fit(study["learners"], study["env"], study["horizon"], study.get("comparator"))
    from_leader(lambda: _check_layout(out, is_single=Path() in studies))
    families = {
        folder.parent: study for folder, study in studies.items() if folder.name.startswith("horizon-")
    }
    for parent, study in families.items():
        claim_family(out / parent, study["learners"], study["env"], study.get("comparator"))
    results: dict[Path, Result] = {}
    failures: list[NumericalError] = []
    for folder, study in studies.items():
        try:
            results[folder] = simulate(**study, out=out / folder, progress=progress)
        except NumericalError as error:
            failures.append(error)
            results |= {folder: error.result} if error.result else {}
        if folder in results and is_leader():
            draw(results[folder].plot, out / folder / "regret.png")
            typer.echo(f"Wrote {out / folder / RESULT_FILE} and {out / folder / 'regret.png'}", err=True)
    if results and is_leader():
        typer.echo(summary_of(results, format))
    if failures:
        raise failures[0]
    for parent in families if is_leader() else ():
        growth = Growth([result for folder, result in results.items() if folder.parent == parent])
        draw(growth.plot, out / parent / "horizons.png")
        if format == "text":
            typer.echo(f"\n{f'{parent}: ' * bool(parent.name)}{growth}")
