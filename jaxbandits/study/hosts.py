"""Shares a study among the processes of `jax.distributed`, through its coordinator's key-value store.

Every process makes the same calls in the same order, and ends with the same result. Unlike a collective,
the store lets one wait hours for a slower peer. JAX ends them all if one stops sending heartbeats.
"""

import itertools
import json
import math
from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from typing import Any

import jax

from jaxbandits.core.errors import InputError
from jaxbandits.engine.runner import FailedRun, Job, Progress, Report, Runner, spans_by_group
from jaxbandits.results.curves import GROUP, Records, Reduced, compressed
from jaxbandits.results.folder import packed, unpacked

# In each turn, every process plays one share. A study aims at this many turns, and at shares within these
# sizes. A share is larger if it takes more runs to fill a host.
_LARGEST_SHARE = 2**18
_LEAST_SHARE = 2**14
_TURNS = 50
# Python sees Ctrl-C only between waits.
_WAIT_MILLISECONDS = 500
# A wait that runs out starts its transfer again, so a message travels in parts that arrive in time.
_PART_BYTES = 2**20
_exchanges = itertools.count()


def is_leader() -> bool:
    """Process 0 alone writes files and draws progress."""
    return jax.process_index() == 0


def _store() -> Any:
    """JAX has no public name for it, so a process that runs alone never imports it."""
    from jax._src.distributed import global_state

    return global_state.client


def _put(key: str, content: bytes) -> None:
    starts = range(0, len(content), _PART_BYTES)
    for part, start in enumerate(starts):
        _store().key_value_set_bytes(f"jaxbandits/{key}/part-{part}", content[start : start + _PART_BYTES])
    _store().key_value_set_bytes(f"jaxbandits/{key}/parts", str(len(starts)).encode())


def _get(key: str) -> bytes:
    return b"".join(_wait_for(f"{key}/part-{part}") for part in range(int(_wait_for(f"{key}/parts"))))


def _wait_for(key: str) -> bytes:
    while True:
        try:
            return _store().blocking_key_value_get_bytes(f"jaxbandits/{key}", _WAIT_MILLISECONDS)
        except jax.errors.JaxRuntimeError as error:
            if "DEADLINE_EXCEEDED" not in str(error):
                raise ConnectionError(f"The coordinator, process 0, was lost: {error}") from None


def from_leader(make: Callable[[], Any]) -> Any:
    """What `make` returns on process 0, as bytes or as plain data. Its `InputError` is raised on all."""
    if jax.process_count() == 1:
        return make()
    key = str(next(_exchanges))
    if is_leader():
        try:
            made = make()
        except (InputError, OSError) as error:
            _put(key, b"E" + str(error).encode())
            raise
        _put(key, b"B" + made if isinstance(made, bytes) else b"J" + json.dumps(made).encode())
        return made
    message = _get(key)
    kind = message[:1]
    content = message[1:]
    if kind == b"E":
        raise InputError(content.decode())
    return content if kind == b"B" else json.loads(content)


def each_from_leader(make: Callable[[], Iterable[bytes]]) -> Iterator[bytes]:
    items = iter(make() if is_leader() else ())
    return iter(lambda: from_leader(lambda: next(items, None)), None)


def require_agreement(describe: Callable[[], dict[str, Any]]) -> None:
    """Refuse, on every process, unless all are about to run the same study."""
    if jax.process_count() == 1:
        return
    key = next(_exchanges)
    _put(f"{key}/{jax.process_index()}", json.dumps(describe()).encode())
    first, *others = (json.loads(_get(f"{key}/{process}")) for process in range(jax.process_count()))
    for process, theirs in enumerate(others, 1):
        for name in first | theirs:
            if first.get(name) != theirs.get(name):
                raise InputError(f"Processes 0 and {process} were given different studies: {name} differs.")


def shares_of(runs: range, processes: int, capacity: int, width: int) -> list[range]:
    """Nearly equal shares, as many for each process, that split no tile and add few blocks."""
    loads = math.ceil(len(runs) / (processes * capacity))
    loads_per_share = max(math.ceil(loads / _TURNS), _LEAST_SHARE // capacity)
    loads_per_share = max(1, min(loads_per_share, _LARGEST_SHARE // capacity))
    count = processes * math.ceil(loads / loads_per_share)
    # Whole groups travel as their moments.
    unit = max(width, GROUP) if len(runs) > count * GROUP else width
    first = runs.start // unit
    units = math.ceil(runs.stop / unit) - runs.start // unit
    inner = {unit * (first + math.ceil(units * share / count)) for share in range(1, count)}
    edges = [runs.start, *sorted(edge for edge in inner if edge < runs.stop), runs.stop]
    return list(itertools.starmap(range, itertools.pairwise(edges)))


def _plan_shares(runner: Runner, jobs: Sequence[Job]) -> list[list[tuple[int, int, int]]]:
    """Each share lists jobs, with the first run and the end of their parts."""
    shares = []
    for group, spans in spans_by_group(jobs).items():
        lanes = range(spans[0].first_lane, spans[-1].lanes.stop)
        capacity = group.backend.capacity(runner.threads, runner.block_size)
        for share in shares_of(lanes, jax.process_count(), capacity, group.backend.width):
            parts = [span.within(share) for span in spans]
            shares.append([(part.job, part.runs.start, part.runs.stop) for part in parts if part.runs])
    return shares


def shared_out(runner: Runner, jobs: Sequence[Job], report: Progress) -> Generator[Report, None, None]:
    """What `runner.play` gives, whichever process played the runs."""
    processes = jax.process_count()
    own = jax.process_index()
    if processes == 1:
        yield from runner.play(jobs, report)
        return
    key = next(_exchanges)
    # Hosts may differ in their cores and free memory, but must cut the runs alike.
    shares = from_leader(lambda: _plan_shares(runner, jobs))
    failed: set[int] = set()
    for number, share in enumerate(shares):
        mine = number + own
        if number % processes == 0 and mine < len(shares):
            parts = {
                job: jobs[job]._replace(runs=range(*ends)) for job, *ends in shares[mine] if job not in failed
            }
            _put(f"{key}/{mine}", _played(runner, parts, report))
            # Every process has read a turn's shares before it can add to the next.
            if mine >= 2 * processes:
                _store().key_value_delete(f"jaxbandits/{key}/{mine - 2 * processes}")
        for job, records in _reports_in(_get(f"{key}/{number}")):
            if job not in failed:
                if isinstance(records, FailedRun):
                    failed.add(job)
                yield job, records
        if number % processes != own:
            for job, first, stop in share:
                report(jobs[job].lane_group, (stop - first) * jobs[job].checkpoints[-1])


def _played(runner: Runner, jobs: dict[int, Job], report: Progress) -> bytes:
    """Each array is named by its job, its piece of that job's runs, and its place in the piece."""
    numbers = list(jobs)
    records: dict[int, list[Records]] = defaultdict(list)
    arrays: dict[str, Any] = {}
    with closing(runner.play(list(jobs.values()), report)) as reports:
        for index, outcome in reports:
            if isinstance(outcome, FailedRun):
                arrays[f"{numbers[index]} failure 0"] = outcome
            else:
                records[numbers[index]].append(outcome)
    for number, job in jobs.items():
        for piece, parts in enumerate(compressed(records[number], job.runs.start, job.kept)):
            arrays |= {f"{number} {piece} {place}": part for place, part in enumerate(jax.tree.leaves(parts))}
    return packed(arrays)


def _reports_in(content: bytes) -> Iterator[Report]:
    arrays = unpacked(content)
    for (job, piece), names in itertools.groupby(arrays, lambda name: name.split()[:2]):
        parts = [arrays[name] for name in names]
        if piece == "failure":
            yield int(job), FailedRun(*parts[0].tolist())
        else:
            yield int(job), Reduced(*parts) if len(parts) > 1 else parts[0]
