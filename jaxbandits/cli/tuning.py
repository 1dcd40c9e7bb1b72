"""What `tune` does with a study file."""

import json
from pathlib import Path
from typing import Any

import typer

from jaxbandits.cli.reports import draw
from jaxbandits.cli.study_file import read_tuning
from jaxbandits.core.checks import whole_number
from jaxbandits.core.module import describe
from jaxbandits.engine.backends.choice import Request
from jaxbandits.engine.fingerprint import digest_of
from jaxbandits.engine.game import Game
from jaxbandits.engine.runner import Runner
from jaxbandits.gradients.search import tune
from jaxbandits.results.folder import refusal
from jaxbandits.results.storage import writable_folder, write_atomically
from jaxbandits.study.store import require_same


def _code_digests(options: dict[str, Any]) -> list[str | None]:
    """Of the learner in each environment. None where a callback hides some of the code."""
    runner = Runner()
    horizon = whole_number("horizon", options["horizon"], 1)
    digests: list[str | None] = []
    for env in options["env"]:
        game = Game.of(options["learner"], env, horizon, options.get("comparator"))
        configuration = runner.configure("", game, "float64", Request("auto", "cpu"))
        fingerprint = runner.fingerprint(configuration)
        digests.append(None if fingerprint.callbacks else digest_of(fingerprint.digest, configuration.inputs))
    return digests


def tune_study(study: Path, out: Path, progress: bool | None) -> None:
    options = read_tuning(study)
    path = writable_folder(out) / "tuning.json"
    facts = {"study": describe(options), "code or data": _code_digests(options)}
    if path.exists():
        try:
            stored = dict(json.loads(path.read_bytes()))
        except (ValueError, TypeError):
            raise refusal(out, f"has a damaged {path.name}") from None
        # Release 0.1.0 stored no digests, and tuned under other defaults.
        require_same(out, stored, json.loads(json.dumps(facts)), what="tuning")
        if None in facts["code or data"]:
            raise refusal(out, "holds a tuning whose code is behind a callback, and may have changed")
    found = tune(**options, progress=progress)
    typer.echo(found)
    # A learner's values are kept whole. The environment, which may be large, is in the study.
    report = facts | vars(found) | {"history": found.history.to_dict("list")}
    del report["env"]
    write_atomically(json.dumps(describe(report, whole=True), indent=1).encode(), path)
    draw(found.plot, path.with_suffix(".png"))
    typer.echo(f"Wrote {path} and {path.with_suffix('.png')}", err=True)
