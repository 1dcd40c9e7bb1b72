"""Shares a study among the processes of `jax.distributed`, through its coordinator's key-value store.

Every process makes the same calls in the same order, and ends with the same result. Unlike a collective,
the store lets one wait hours for a slower peer. JAX ends them all if one stops sending heartbeats.
"""

import itertools
import json
import math
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from typing import Any, NamedTuple

import jax
from jax._src.distributed import global_state

from jaxbandits.core.errors import InputError
from jaxbandits.engine.runner import RunFailed
from jaxbandits.results.archive import packed, unpacked
from jaxbandits.results.curves import GROUP, Block, Reduced, compressed

# In each turn, every process plays one share. A study aims at this many turns, and at shares within these
# sizes. A share is larger if it takes more runs to fill a host.
_LARGEST_SHARE, _LEAST_SHARE, _TURNS = 2**18, 2**14, 50
# Python sees Ctrl-C only between waits.
_WAIT_MILLISECONDS = 500
# A wait that runs out starts its transfer again, so a message travels in parts that arrive in time.
_PART_BYTES = 2**20
_exchanges = itertools.count()


def is_leader() -> bool:
    """Process 0 alone writes files and draws progress."""
    return jax.process_index() == 0


def _store() -> Any:
    """JAX has no public name for it."""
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
    kind, content = (message := _get(key))[:1], message[1:]
    if kind == b"E":
        raise InputError(content.decode())
    return content if kind == b"B" else json.loads(content)


def each_from_leader(make: Callable[[], Iterable[bytes]]) -> Iterator[bytes]:
    items = iter(make() if is_leader() else ())
    return iter(lambda: from_leader(lambda: next(items, None)), None)


def require_agreement(facts: dict[str, Any]) -> None:
    """Refuse, on every process, unless all are about to run the same study."""
    if jax.process_count() == 1:
        return
    key = next(_exchanges)
    _put(f"{key}/{jax.process_index()}", json.dumps(facts).encode())
    first, *others = (json.loads(_get(f"{key}/{process}")) for process in range(jax.process_count()))
    for process, theirs in enumerate(others, 1):
        for name in first | theirs:
            if first.get(name) != theirs.get(name):
                raise InputError(f"Processes 0 and {process} were given different studies: {name} differs.")


class Sharing(NamedTuple):
    # The runs that give each of a host's workers one full block, and the runs in a tile.
    capacity: int
    width: int
    # Runs below this keep their curves.
    kept: int


def shares_of(runs: range, processes: int, capacity: int, width: int) -> list[range]:
    """Nearly equal shares, as many for each process, that split no tile and add few blocks."""
    loads = math.ceil(len(runs) / (processes * capacity))
    loads_per_share = max(math.ceil(loads / _TURNS), _LEAST_SHARE // capacity)
    loads_per_share = max(1, min(loads_per_share, _LARGEST_SHARE // capacity))
    count = processes * math.ceil(loads / loads_per_share)
    # Whole groups travel as their moments.
    unit = max(width, GROUP) if len(runs) > count * GROUP else width
    first, units = runs.start // unit, math.ceil(runs.stop / unit) - runs.start // unit
    inner = {unit * (first + math.ceil(units * share / count)) for share in range(1, count)}
    edges = [runs.start, *sorted(edge for edge in inner if edge < runs.stop), runs.stop]
    return list(itertools.starmap(range, itertools.pairwise(edges)))


def shared_out(
    play: Callable[[range], Generator[Block, None, None]],
    runs: range,
    sharing: Sharing,
    report: Callable[[int], None],
) -> Generator[Block, None, None]:
    """The blocks of `runs` in order, whoever played them. `report` is told of runs played elsewhere."""
    if not runs:
        return
    if jax.process_count() == 1:
        yield from play(runs)
        return
    key, processes, own = next(_exchanges), jax.process_count(), jax.process_index()
    # Hosts may differ in their cores and free memory, but must cut the runs alike.
    capacity, width, kept = from_leader(lambda: sharing)
    shares = shares_of(runs, processes, capacity, width)
    for place, share in enumerate(shares):
        if place % processes == 0 and (mine := place + own) < len(shares):
            _put(f"{key}/{mine}", _played(play, shares[mine], kept))
            # Every process has read a turn's shares before it can add to the next.
            if mine >= 2 * processes:
                _store().key_value_delete(f"jaxbandits/{key}/{mine - 2 * processes}")
        arrays = unpacked(_get(f"{key}/{place}"))
        if "failure" in arrays:
            raise RunFailed(*arrays["failure"].tolist())
        report(len(share) * (place % processes != own))
        for _, names in itertools.groupby(arrays, lambda name: name.split()[0]):
            parts = [arrays[name] for name in names]
            yield Reduced(*parts) if len(parts) > 1 else parts[0]


def _played(play: Callable[[range], Generator[Block, None, None]], share: range, kept: int) -> bytes:
    try:
        with closing(play(share)) as blocks:
            pieces = enumerate(map(jax.tree.leaves, compressed(blocks, share.start, kept)))
            return packed(
                {f"{number} {place}": part for number, parts in pieces for place, part in enumerate(parts)}
            )
    except RunFailed as failed:
        return packed({"failure": [failed.run, failed.round]})
