"""What a back end is: `start` and `advance`, written here for one run, compiled for many.

Every per-run array has shape (tiles, ..., width), with a run in each lane of each tile.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from jaxbandits.core.module import shapes_of
from jaxbandits.core.streams import run_key_data
from jaxbandits.engine.fingerprint import cache_key
from jaxbandits.engine.game import Game, RunState
from jaxbandits.results.curves import GroupSums
from jaxbandits_kernels.fused.program import host_array
from jaxbandits_kernels.solvers.numerics import KahanSum

# One call of `advance` plays up to this many legs, and reports the regret at the end of each.
LEGS = 32


def _for_one_run(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return function


def start(shared: tuple[Game, Array], run: Array, lift: Callable[..., Any] = _for_one_run) -> RunState:
    """`lift` turns a function of one run's arrays into a function of a tile's."""
    game, seed = shared
    return lift(lambda run: game.start(run_key_data(seed, run)))(run)


def advance(
    shared: tuple[Game, Array, Array],
    state: RunState,
    lift: Callable[..., Any] = _for_one_run,
) -> tuple[RunState, KahanSum]:
    game, first_round, stops = shared

    def play(t: Array, state: RunState) -> RunState:
        return lift(lambda state: game.play(state, t)[0])(state)

    def leg(carry: tuple[Array, RunState], stop: Array) -> tuple[tuple[Array, RunState], KahanSum]:
        state = jax.lax.fori_loop(carry[0], stop, play, carry[1])
        return (stop, state), lift(game.regret)(state)

    (_, state), regrets = jax.lax.scan(leg, (first_round, state), stops)
    return state, regrets


def by_run(tiles: Any) -> np.ndarray:
    """An array of shape (tiles, ..., width), on the host and with a row for each run."""
    array = np.moveaxis(host_array(tiles), -1, 1)
    return array.reshape(array.shape[0] * array.shape[1], *array.shape[2:])


def in_float64(regrets: KahanSum) -> Any:
    return regrets.high.astype(np.float64) + regrets.low.astype(np.float64)


def round_up(number: float, multiple: int) -> int:
    return multiple * math.ceil(number / multiple)


class Form(NamedTuple):
    """A game without its numbers. Games of one form share their compiled code."""

    tree: Any
    leaves: tuple[jax.ShapeDtypeStruct, ...]
    precision: str
    code: Hashable

    @classmethod
    def of(cls, game: Game, precision: str) -> "Form":
        return cls(*shapes_of(game), precision, cache_key(game))

    @property
    def game(self) -> Game:
        """With shapes in place of its numbers."""
        return self.tree.unflatten(self.leaves)

    @property
    def state_bytes(self) -> int:
        return _state_bytes(self)

    def signatures(self) -> tuple[tuple[Any, Any], tuple[Any, Any], int]:
        """The (shared, own) inputs of `start` and of `advance`, and the bytes in one run's state."""
        game, struct = self.game, jax.ShapeDtypeStruct
        for_start = ((game, struct((2,), np.uint32)), struct((), np.uint32))
        state = jax.eval_shape(lambda *inputs: start(*inputs), *for_start)
        for_advance = ((game, struct((), np.int32), struct((LEGS,), np.int32)), state)
        return for_start, for_advance, sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(state))


@lru_cache(maxsize=256)
def _state_bytes(form: Form) -> int:
    return form.signatures()[2]


class Reduction(NamedTuple):
    """A call's regrets in groups of runs, still on the device."""

    # (groups, legs, runs)
    regrets: KahanSum
    # (groups, legs)
    sums: GroupSums
    # (groups, runs), at the last leg
    final: Any


class Compiled(NamedTuple):
    """`start` and `advance` on one device, for tiles of `width` runs."""

    start: Callable[[Any, Any], RunState]
    advance: Callable[[Any, RunState], tuple[RunState, KahanSum]]
    # Puts the game where `start` and `advance` can read it without a copy.
    place: Callable[[Any], Any]
    width: int
    # Lets few numbers reach the host. None where the host reduces the curves itself.
    reduce: Callable[[KahanSum], Reduction] | None = None


@dataclass(frozen=True)
class Backend(ABC):
    """A compiled form, on the devices of one kind. A block is the tiles that one call plays."""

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

    @abstractmethod
    def compiled(self, run: int, place: int = 0) -> Compiled:
        """The code that plays the block that starts at `run`, on the device in that `place`."""

    def release(self) -> None:  # noqa: B027
        """Give back the memory that a study has left unused."""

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
            size = min(size, max(self.least_block, round_up((runs.stop - origin) / count, self.width)))
        for first in range(origin, runs.stop, size):
            yield range(max(first, runs.start), min(first + size, runs.stop))
