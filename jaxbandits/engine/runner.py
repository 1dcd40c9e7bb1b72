"""Plays blocks of runs on worker threads, in calls short enough to report progress and to stop."""

import math
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Generator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field

import numpy as np

from jaxbandits.engine.backends.interface import LEGS, Backend, Compiled, round_up
from jaxbandits.engine.game import Game
from jaxbandits.engine.precision import computing_in
from jaxbandits.engine.recorder import Recorder
from jaxbandits.results.curves import Block

_SECONDS_PER_CALL = 0.1
_MOST_GROWTH = 16


class RunFailed(Exception):
    """A run failed numerically. `round` counts from 1, and `run` from 0."""

    def __init__(self, run: int, round: int) -> None:
        self.run, self.round = run, round


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@dataclass
class Player:
    """Plays the runs of one game. `report` is told how many rounds each call has added."""

    game: Game
    backend: Backend
    precision: str
    seed: np.ndarray
    checkpoints: np.ndarray
    report: Callable[[int], None]
    _rounds_per_call: int = 1
    _stopped: threading.Event = field(default_factory=threading.Event)

    def curves(
        self, runs: range, kept: int, threads: int, block_size: int | None
    ) -> Generator[Block, None, None]:
        """Each block's regret, in run order. Runs below `kept` keep their curves. Raises `RunFailed`."""
        backend, workers = self.backend, self.backend.workers(threads)
        games: dict[int, Game] = {}
        pending: deque[Future[list[Block]]] = deque()
        pool = ThreadPoolExecutor(workers)
        self._stopped.clear()
        try:
            for number, block in enumerate(backend.blocks(runs, threads, block_size)):
                place = number % backend.device_count
                compiled = backend.compiled(block.start, place)
                if place not in games:
                    with computing_in(self.precision):
                        games[place] = compiled.place(self.game)
                pending.append(pool.submit(self._play_block, compiled, games[place], block, kept))
                if len(pending) > 2 * workers:
                    yield from pending.popleft().result()
            while pending:
                yield from pending.popleft().result()
        finally:
            self._stopped.set()
            pool.shutdown(cancel_futures=True)
            backend.release()

    def _play_block(self, compiled: Compiled, game: Game, runs: range, kept: int) -> list[Block]:
        checkpoints, width = self.checkpoints, compiled.width
        # Spare lanes play the runs before and after, and are ignored.
        first_lane = runs.start - runs.start % width
        numbers = np.arange(first_lane, round_up(runs.stop, width), dtype=np.uint32).reshape(-1, width)
        own_lanes = slice(runs.start - first_lane, runs.stop - first_lane)
        recorder = Recorder(compiled, len(checkpoints), runs, first_lane, kept)
        played = reached = 0
        with computing_in(self.precision):
            state = compiled.start((game, self.seed), numbers)
            while reached < len(checkpoints) and not self._stopped.is_set():
                ahead = checkpoints[reached : reached + LEGS]
                end = min(played + self._rounds_per_call, int(ahead[-1]))
                count = int(np.searchsorted(ahead, end, side="right"))
                stops = np.full(LEGS, end, np.int32)
                stops[:count] = ahead[:count]
                began = time.perf_counter()
                state, regrets = compiled.advance((game, np.int32(played), stops), state)
                _raise_failure(np.asarray(state.failed_round).ravel()[own_lanes], runs.start)
                self._pace(end - played, time.perf_counter() - began)
                if count:
                    recorder.record(slice(reached, reached + count), regrets)
                self.report((end - played) * len(runs))
                played, reached = end, reached + count
        return recorder.blocks() if reached == len(checkpoints) else []

    def _pace(self, rounds: int, seconds: float) -> None:
        """Where a call ends changes no result, so it may follow the clock."""
        if rounds >= self._rounds_per_call or seconds > _SECONDS_PER_CALL:
            self._rounds_per_call = math.ceil(
                rounds * min(_MOST_GROWTH, _SECONDS_PER_CALL / max(seconds, 1e-9))
            )


def _raise_failure(failed_rounds: np.ndarray, first_run: int) -> None:
    if failed_rounds.any():
        earliest = failed_rounds[failed_rounds > 0].min()
        raise RunFailed(first_run + int(np.argmax(failed_rounds == earliest)), int(earliest))
