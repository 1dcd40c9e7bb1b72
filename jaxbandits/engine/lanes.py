"""Which jobs share the lanes of one kernel, and which lane plays which run.

A few runs leave most lanes of a tile idle. So jobs that differ only in small arrays, such as the rates of a
sweep, are laid end to end, and each lane gets its own copy of those arrays.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxbandits.engine.backends.interface import round_up
from jaxbandits.engine.fingerprint import digest_of
from jaxbandits.results.curves import GROUP
from jaxbandits_kernels.fused.cpu import vector_bits

# A job of more runs than this, or on a CPU of this many vector registers of runs, fills its own tiles well.
_MOST_GPU_RUNS = 2**17
_MOST_REGISTERS = 32
# Sharing may cost a compilation. Each job's own calls repay that if there are many, and idle lanes if long.
_MANY_JOBS = 8
_LONG_HORIZON = 10**5
# An array may differ between lanes if it is no larger than this, or than a run's state.
_SMALL_BYTES = 2**10


def has_few_runs(runs: int, platform: str, precision: str) -> bool:
    if platform == "gpu":
        return runs < _MOST_GPU_RUNS
    return runs < _MOST_REGISTERS * vector_bits() // np.finfo(precision).bits


def is_worth_sharing(jobs: int, horizon: int) -> bool:
    return jobs >= _MANY_JOBS or (jobs > 1 and horizon >= _LONG_HORIZON)


def with_equal_large_arrays(inputs: Sequence[list[Any]], state_bytes: int) -> list[list[int]]:
    """Sorts configurations of one compile key, given by their inputs, into sets that could share lanes."""
    limit = max(_SMALL_BYTES, state_bytes)
    large = [
        position
        for position, array in enumerate(inputs[0])
        if not isinstance(array, np.ndarray) or array.nbytes > limit
    ]
    arrays = {id(own[position]): own[position] for own in inputs for position in large}
    digests = {identity: digest_of("", [array]) for identity, array in arrays.items()}
    sets: dict[Hashable, list[int]] = defaultdict(list)
    for number, own in enumerate(inputs):
        sets[tuple(digests[id(own[position])] for position in large)].append(number)
    return list(sets.values())


def varying_positions(inputs: Sequence[list[Any]]) -> tuple[int, ...]:
    """Of the inputs that differ, if only in the sign of a zero, within one of those sets."""

    def differs(first: Any, *others: Any) -> bool:
        if not isinstance(first, np.ndarray):
            return False
        return any(other is not first and other.tobytes() != first.tobytes() for other in others)

    return tuple(position for position, column in enumerate(zip(*inputs, strict=True)) if differs(*column))


class Span(NamedTuple):
    """Consecutive runs of one job, in consecutive lanes."""

    job: int
    runs: range
    first_lane: int

    @property
    def lanes(self) -> range:
        return range(self.first_lane, self.first_lane + len(self.runs))

    def within(self, lanes: range) -> "Span":
        first = max(lanes.start, self.lanes.start)
        stop = max(first, min(lanes.stop, self.lanes.stop))
        return Span(self.job, self.runs[first - self.first_lane : stop - self.first_lane], first)


def lay_out(runs_by_job: dict[int, range]) -> Iterator[Span]:
    """The first job plays run r in lane r, since XLA may round a run otherwise in another lane."""
    lane = next(iter(runs_by_job.values())).start
    for job, runs in runs_by_job.items():
        if len(runs) >= 8 * GROUP:
            # A device can sum a group of runs only if it fills a group of lanes.
            lane = round_up(lane - runs.start, GROUP) + runs.start
        yield Span(job, runs, lane)
        lane += len(runs)


def lane_contents(spans: Sequence[Span], lanes: range) -> tuple[np.ndarray, np.ndarray]:
    """For each lane, the index of its span and the number of its run. Spare lanes play neighbouring runs."""
    owners = np.zeros(len(lanes), np.intp)
    shift = spans[0].runs.start - spans[0].first_lane
    runs = np.arange(lanes.start + shift, lanes.stop + shift)
    for index, span in enumerate(spans[1:], 1):
        rest = slice(span.first_lane - lanes.start, span.lanes.stop - lanes.start)
        owners[rest] = index
        runs[rest] = np.arange(span.runs.start, span.runs.stop)
    return owners, np.maximum(runs, 0)
