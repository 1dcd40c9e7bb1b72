"""The command line, from the start of its process to the end."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.measure import Figure, clocked

_TUNING = """
horizon = 1000
environment = { class = "Bernoulli", rewards = [0.5, 0.5, 0.6] }
learners = [{ class = "Exp3" }]
tune = { runs = 1001 }
"""
# `run` plays the study that `init` writes.
_COMMANDS = (
    "--help",
    "list",
    "init",
    "run study.toml",
    "summary study-output",
    "plot study-output --out figure.pdf",
    "tune tuning.toml",
)


def commands() -> Iterator[Figure]:
    program = Path(sys.executable).with_name("jaxbandits")
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "tuning.toml").write_text(_TUNING)
        for command in _COMMANDS:
            words = command.split()
            run = partial(
                subprocess.run, [program, *words], cwd=folder, stdout=subprocess.DEVNULL, check=True
            )
            yield Figure(f"`{words[0]}`", clocked(run)[0])
