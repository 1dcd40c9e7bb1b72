"""Says early which learner will make a study slow, and how long it will take."""

import math
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import jax
from tqdm import tqdm

from jaxbandits.engine.runner import SLOW_SECONDS, Job, LaneGroup
from jaxbandits.text import printable

# In seconds, how long a learner is watched for one reading of its pace.
WATCHED = 2


@dataclass
class _Pace:
    """Of the jobs of one group."""

    labels: list[str] = field(default_factory=list)
    rounds_left: int = 0
    # When the current reading began, and the rounds that were then left.
    mark: tuple[float, int] | None = None
    # By the last reading.
    rounds_per_second: float = 0


class Forecast:
    """A further message needs twice the longest time announced, so that a grid prints few."""

    def __init__(self, jobs: Sequence[Job], is_silent: bool) -> None:
        self._threshold = math.inf if is_silent else SLOW_SECONDS
        self._lock = threading.Lock()
        self._paces: dict[LaneGroup, _Pace] = defaultdict(_Pace)
        for job in jobs:
            pace = self._paces[job.lane_group]
            pace.labels.append(job.configuration.label)
            pace.rounds_left += len(job.runs) * job.checkpoints[-1]

    def add(self, group: LaneGroup, rounds: int) -> None:
        """Count rounds that have just been played."""
        with self._lock:
            pace = self._paces[group]
            pace.rounds_left -= rounds
            now = time.monotonic()
            pace.mark = pace.mark or (now, pace.rounds_left)
            began, left_then = pace.mark
            if now - began <= WATCHED:
                return
            before = pace.rounds_per_second
            pace.rounds_per_second = jax.process_count() * (left_then - pace.rounds_left) / (now - began)
            pace.mark = now, pace.rounds_left
            # Some learners do most of their work in their first rounds, so a rising pace is not trusted.
            if 0 < pace.rounds_per_second < 1.5 * before:
                self._announce(group, pace.rounds_left / pace.rounds_per_second)

    def _announce(self, group: LaneGroup, seconds: float) -> None:
        if seconds <= self._threshold:
            return
        self._threshold = 2 * seconds
        first, *others = dict.fromkeys(self._paces[group].labels)
        names = printable(first) + (f" and {len(others):,} more" if others else "")
        backend = group.backend
        cause = (
            f" It runs on the {backend.name} back end ({backend.device}): {backend.reason}."
            if backend.reason
            else ""
        )
        tqdm.write(f"{names} will take about {_duration(seconds)}.{cause}", file=sys.stderr)


def _duration(seconds: float) -> str:
    for unit, length in (("days", 86_400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:,.0f} {unit}"
    return f"{seconds:.0f} seconds"
