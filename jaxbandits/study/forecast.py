"""Says early which learner will make a study slow, and how long it will take."""

import math
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Sequence

import jax
from tqdm import tqdm

from jaxbandits.engine.runner import Job, LaneGroup
from jaxbandits.text import printable

# In seconds: what is worth a message, and how long a learner is watched before its pace is trusted.
SLOW = 60
WATCHED = 3


class Forecast:
    """A CPU kernel's trial gives an estimate before anything is played. Every learner's pace gives another.

    A further message needs twice the longest time announced, so that a grid prints few.
    """

    def __init__(self, jobs: Sequence[Job], threads: int, is_silent: bool) -> None:
        self._threshold = math.inf if is_silent else SLOW
        self._lock = threading.Lock()
        self._jobs: dict[LaneGroup, list[Job]] = defaultdict(list)
        self._rounds_left: dict[LaneGroup, float] = defaultdict(float)
        for job in jobs:
            self._jobs[job.lane_group].append(job)
            self._rounds_left[job.lane_group] += len(job.runs) * job.checkpoints[-1]
        # When each group first reported, and the rounds that it then had left.
        self._watched: dict[LaneGroup, tuple[float, float]] = {}
        estimates = {group: self._seconds_by_trial(group, threads) for group in self._jobs}
        for group in sorted(estimates, key=estimates.__getitem__, reverse=True):
            self._announce(group, estimates[group])

    def _seconds_by_trial(self, group: LaneGroup, threads: int) -> float:
        jobs = self._jobs[group]
        lanes = group.backend.width * threads * jax.process_count()
        tiles_in_turn = math.ceil(sum(len(job.runs) for job in jobs) / lanes)
        return tiles_in_turn * jobs[0].checkpoints[-1] * group.backend.seconds_per_round

    def add(self, group: LaneGroup, rounds: int) -> None:
        """Count rounds that have just been played."""
        with self._lock:
            self._rounds_left[group] -= rounds
            left = self._rounds_left[group]
            now = time.monotonic()
            began, left_then = self._watched.setdefault(group, (now, left))
            # A host's own pace says little until the other hosts have reported theirs.
            if now - began > WATCHED and left < left_then and jax.process_count() == 1:
                self._announce(group, left * (now - began) / (left_then - left))

    def _announce(self, group: LaneGroup, seconds: float) -> None:
        if seconds <= self._threshold:
            return
        self._threshold = 2 * seconds
        first, *others = dict.fromkeys(job.configuration.label for job in self._jobs[group])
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
