"""What a back end is: `start` and `advance`, written here for one run, compiled for many.

Every per-run array has shape (tiles, ..., width), with a run in each lane of each tile.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from jaxbandits.core.module import shapes_of
from jaxbandits.core.streams import run_key_data
from jaxbandits.engine.game import Observer, Playable
from jaxbandits.results.curves import GROUP, GroupSums
from jaxbandits_kernels.fused.program import host_array
from jaxbandits_kernels.solvers.numerics import KahanSum

# One call of `advance` plays up to this many segments of rounds, and returns the records after each.
SEGMENTS = 32


def by_run(tiles: Any) -> np.ndarray:
    """An array of shape (tiles, ..., width), on the host and with a row for each run."""
    array = np.moveaxis(host_array(tiles), -1, 1)
    return array.reshape(array.shape[0] * array.shape[1], *array.shape[2:])


def in_tiles(rows: np.ndarray, width: int) -> np.ndarray:
    """The inverse of `by_run`."""
    return np.ascontiguousarray(np.moveaxis(rows.reshape(len(rows) // width, width, *rows.shape[1:]), 1, -1))


def in_float64(sums: KahanSum) -> Any:
    return sums.high.astype(np.float64) + sums.low.astype(np.float64)


def round_up(number: float, multiple: int) -> int:
    return multiple * math.ceil(number / multiple)


def _for_one_run(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return function


class CompileKey(NamedTuple):
    """The structure and shapes of a game and its seed. Configurations of one key share compiled code.

    A configuration's inputs are the leaves of that pair, as a flat list.
    """

    tree: Any
    # The shape and type of each input.
    types: tuple[tuple[tuple[int, ...], Any], ...]
    precision: str
    # The fingerprint of a user's code, if there is any.
    code: Hashable = None
    # The positions of the inputs that each lane has for itself. The others are the same in all lanes.
    varying: tuple[int, ...] = ()

    @property
    def _structs(self) -> list[jax.ShapeDtypeStruct]:
        return [jax.ShapeDtypeStruct(shape, dtype) for shape, dtype in self.types]

    @property
    def game(self) -> Playable:
        """With shapes in place of its arrays."""
        return self.tree.unflatten(self._structs)[0]

    @property
    def state_bytes(self) -> int:
        """Of one run."""
        return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(self.state))

    @property
    def state(self) -> Any:
        """The shapes of one run's state."""
        return _state_of(self._replace(varying=()))

    def observed(self) -> "CompileKey | None":
        """For an `Observer`, the key of the game within it."""
        game, seed = self.tree.unflatten(self._structs)
        if not isinstance(game, Observer):
            return None
        return CompileKey(*shapes_of((game.game, seed)), self.precision, self.code)

    def split(self, inputs: Sequence[Any]) -> tuple[list[Any], list[Any]]:
        """The inputs that all lanes share, and the varying ones."""
        shared = [value for position, value in enumerate(inputs) if position not in self.varying]
        return shared, [inputs[position] for position in self.varying]

    def _joined(self, shared: list[Array], varying: list[Array]) -> tuple[Playable, Array]:
        inputs = list(shared)
        for position, value in zip(self.varying, varying, strict=True):
            inputs.insert(position, value)
        return self.tree.unflatten(inputs)

    def signatures(self) -> tuple[tuple[Any, Any], tuple[Any, Any]]:
        """The shapes of the arguments (shared, own) of `start`, and of `advance`."""
        struct = jax.ShapeDtypeStruct
        shared, varying = self.split(self._structs)
        rounds = struct((), np.int32), struct((SEGMENTS,), np.int32)
        return (shared, (varying, struct((), np.uint32))), ((shared, *rounds), (varying, self.state))

    def start(self, shared: list[Array], own: tuple[list[Array], Array], lift: Any = _for_one_run) -> Any:
        """`lift` turns a function of one run's arrays into a function of a tile's."""
        varying, run = own
        game, seed = self._joined(shared, varying)
        return lift(lambda run: game.start(run_key_data(seed, run)))(run)

    def advance(
        self, shared: tuple[list[Array], Array, Array], own: tuple[list[Array], Any], lift: Any = _for_one_run
    ) -> tuple[Any, Any]:
        """Play from a first round to each stop in turn. Returns the state, and the records at each stop."""
        uniform, first_round, stops = shared
        varying, state = own
        game, _ = self._joined(uniform, varying)

        def segment(carry: tuple[Array, Any], stop: Array) -> tuple[tuple[Array, Any], Any]:
            def play(t: Array, state: Any) -> Any:
                return lift(lambda state: game.next_state(state, t, t + 1 == stop))(state)

            played, state = carry
            state = jax.lax.fori_loop(played, stop, play, state)
            return (stop, state), lift(game.records)(state)

        (_, state), records = jax.lax.scan(segment, (first_round, state), stops)
        return state, records


@lru_cache(maxsize=256)
def _state_of(key: CompileKey) -> Any:
    run = jax.ShapeDtypeStruct((), np.uint32)
    return jax.eval_shape(lambda inputs, run: key.start(inputs, ([], run)), key._structs, run)


class Reduction(NamedTuple):
    """A call's records in groups of runs, still on the device."""

    # (groups, segments, records, runs)
    records: KahanSum
    # (groups, segments, records)
    sums: GroupSums
    # (groups, runs): the last record, which is the regret, after the last segment
    final: Any


class Compiled(NamedTuple):
    """`start` and `advance` on one device, for tiles of `width` runs."""

    start: Callable[[Any, Any], Any]
    advance: Callable[[Any, Any], tuple[Any, Any]]
    # Puts arrays where `start` and `advance` can read them without a copy.
    place: Callable[[Any], Any]
    width: int
    # Lets few numbers reach the host. None where the host reduces the records itself.
    reduce: Callable[[KahanSum], Reduction] | None = None


class Block:
    """Tiles of runs in play on one device. Use it in the precision that they were compiled in."""

    def __init__(
        self, compiled: Compiled, shared: list[Any], varying: list[np.ndarray], runs: np.ndarray
    ) -> None:
        """`shared` is already on the device. `runs` and the arrays of `varying` have a row for each lane."""
        self._compiled = compiled
        self._shared = shared
        self._varying = compiled.place([in_tiles(rows, compiled.width) for rows in varying])
        self.state = compiled.start(
            shared, (self._varying, runs.astype(np.uint32).reshape(-1, compiled.width))
        )
        self.played = 0

    @classmethod
    def of_one_configuration(
        cls, compiled: Compiled, key: CompileKey, inputs: list[Any], runs: np.ndarray
    ) -> "Block":
        """The runs are repeated to fill the last tile."""
        runs = np.resize(runs, round_up(len(runs), compiled.width))
        shared, varying = key.split(inputs)
        rows = [np.broadcast_to(value, (len(runs), *value.shape)) for value in varying]
        return cls(compiled, compiled.place(shared), rows, runs)

    def advance(self, stops: Sequence[int] | np.ndarray) -> Any:
        """Play to each of up to `SEGMENTS` stops. The records have shape (tiles, SEGMENTS, ..., width)."""
        padded = np.full(SEGMENTS, stops[-1], np.int32)
        padded[: len(stops)] = stops
        shared = (self._shared, np.int32(self.played), padded)
        self.state, records = self._compiled.advance(shared, (self._varying, self.state))
        self.played = int(padded[-1])
        return records


@dataclass(frozen=True)
class Backend(ABC):
    """Compiled code on the devices of one kind. A block is the tiles that one call plays."""

    name: str
    platform: str
    # The kind, such as "NVIDIA H100".
    device: str
    device_count: int
    # Of the widest tile.
    width: int
    least_block: int
    largest_block: int
    # Why `auto` did not make its usual choice.
    reason: str = field(default="", kw_only=True)
    # What a tile took for a round in a trial, or 0 if there was none.
    seconds_per_round: float = field(default=0, kw_only=True)

    @abstractmethod
    def compiled(self, run: int, place: int = 0) -> Compiled:
        """The code that plays the block that starts at `run`, on the device in that `place`."""

    def release(self) -> None:  # noqa: B027
        """Give back the memory that a study has left unused."""

    def expected_seconds(self, runs: float, horizon: int) -> float:
        """What one worker would take for this many runs, at the pace of the trial."""
        return self.seconds_per_round * math.ceil(runs / self.width) * horizon

    def workers(self, threads: int) -> int:
        return threads if self.platform == "cpu" and self.device_count == 1 else self.device_count

    def _block_limit(self, most: int | None) -> int:
        """A GPU's tile is not worth splitting."""
        most = most or self.largest_block
        return min(self.largest_block, most if self.platform == "cpu" else round_up(most, self.width))

    def capacity(self, threads: int, most: int | None) -> int:
        """The runs that give every worker one full block, of at most `most` runs."""
        return self.workers(threads) * self._block_limit(most)

    def blocks(self, runs: range, threads: int, most: int | None) -> Iterator[range]:
        size = self._block_limit(most)
        origin = runs.start - runs.start % math.gcd(size, self.width)
        if most is None:
            # Equal blocks, as many for each worker.
            count = self.workers(threads) * math.ceil((runs.stop - origin) / self.capacity(threads, most))
            even = (runs.stop - origin) / count
            # Whole groups are summed fastest, and among many blocks a short last one costs little.
            unit = max(self.width, GROUP) if count >= 4 * self.workers(threads) else self.width
            size = min(size, max(self.least_block, round_up(even, unit)))
        for first in range(origin, runs.stop, size):
            yield range(max(first, runs.start), min(first + size, runs.stop))
