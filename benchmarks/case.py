"""The kinds of case. A case's name begins with its section."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import jaxbandits as jb
from benchmarks.worlds import World


@dataclass(frozen=True)
class Study:
    """One learner through `simulate`, on one core.

    Args:
        section: A group's name, "peers", or "timings/small" or "timings/large", which every learner has.
        label: The algorithm's name, with any variant in brackets.
        learner: The learner, or a function that builds it from the environment.
        runs: For each value of the sweep. By default, enough to time.
        sweep: The values of one field of the learner.
    """

    section: str
    label: str
    learner: jb.Learner | Callable[[jb.Environment], jb.Learner]
    world: World
    horizon: int
    runs: int | None = None
    sweep: Mapping[str, Sequence[float]] = field(default_factory=dict)

    @property
    def algorithm(self) -> str:
        return self.label.split("(")[0]

    @property
    def problem(self) -> str:
        sweeps = [f"{len(values)} values of {name}" for name, values in self.sweep.items()]
        return ", ".join([self.world.label, *sweeps])

    @property
    def name(self) -> str:
        runs = f", runs={self.runs}" if self.runs else ""
        return f"{self.section}/{self.label}/{self.problem}, T={self.horizon}{runs}"

    def build(self) -> tuple[list[jb.Learner], jb.Environment]:
        """The learner, or one for each value of the sweep, and the environment."""
        env = self.world.build()
        learner = self.learner if isinstance(self.learner, jb.Learner) else self.learner(env)
        return list(jb.sweep(learner, **self.sweep).values()) if self.sweep else [learner], env


@dataclass(frozen=True)
class Entry:
    """Any other measurement.

    Args:
        function: "module:name" within `benchmarks`, imported when it runs. It yields `Figure`s.
        is_alone: Whether it has the whole machine, and not one core.
    """

    label: str
    function: str
    arguments: tuple[object, ...] = ()
    is_alone: bool = False
    section = "entries"

    @property
    def name(self) -> str:
        return f"{self.section}/{self.label}"


Case = Study | Entry
