"""One machine's figures as a JSON file, and the published files, of which each instruction set has one."""

import json
import os
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

import jaxbandits as jb
from benchmarks.groups import group_cases
from benchmarks.instructions import INSTRUCTION_SETS, instruction_set
from benchmarks.measure import machine

PUBLISHED = Path(__file__).parent / "published"


class MixedMachinesError(Exception):
    """Figures from two machines would have gone into one file."""


@dataclass
class Figures:
    machine: str
    instruction_set: str
    # A record for each case, by name.
    cases: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def read(cls, path: Path) -> Self:
        return cls(**json.loads(path.read_text()))

    @classmethod
    def continuing(cls, path: Path) -> Self:
        """This machine's figures, with those that the file already has."""
        here = cls(f"{os.cpu_count()} cores of {machine()}, jaxbandits {jb.__version__}", instruction_set())
        if not path.exists():
            return here
        earlier = cls.read(path)
        if earlier.origin != here.origin:
            raise MixedMachinesError(
                f"{path} was measured with {earlier.origin}. Name another file with --out."
            )
        return earlier

    @property
    def origin(self) -> str:
        return f"{self.instruction_set} on {self.machine}"

    def write(self, path: Path) -> None:
        """An interruption leaves the old file whole."""
        draft = path.with_name(f"{path.name}.part")
        draft.write_text(json.dumps(asdict(self), indent=1) + "\n")
        draft.replace(path)


def publish(figures: Figures, folder: Path = PUBLISHED) -> None:
    """Adds to the same machine's published figures. It replaces another's only if it has every group."""
    path = folder / f"{figures.instruction_set}.json"
    earlier = Figures.read(path) if path.exists() else figures
    if earlier.origin == figures.origin:
        figures = Figures(figures.machine, figures.instruction_set, earlier.cases | figures.cases)
    elif any(case.name not in figures.cases for case in group_cases()):
        raise MixedMachinesError(f"{path} is from {earlier.machine}. To replace it, measure all four groups.")
    folder.mkdir(exist_ok=True)
    figures.write(path)


def published(folder: Path = PUBLISHED) -> list[Figures]:
    """The widest instruction set first."""
    return [Figures.read(path) for name in INSTRUCTION_SETS if (path := folder / f"{name}.json").exists()]
