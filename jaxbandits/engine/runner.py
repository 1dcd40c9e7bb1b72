"""The runner: it casts games, compiles them, and plays their runs on all the cores or devices of this host.

A configuration is a game with a seed. A job is some runs of one configuration. Every entry of the package
but `rollout`, which is a pure function, plays through a `Runner` of its own.
"""

import math
import os
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Generator, Hashable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxbandits.core.module import in_precision, shapes_of
from jaxbandits.core.streams import seed_key_data
from jaxbandits.engine import lanes
from jaxbandits.engine.backends.choice import Load, Request, choose_backend, choose_fused_kernel
from jaxbandits.engine.backends.interface import SEGMENTS, Backend, Block, Compiled, CompileKey, round_up
from jaxbandits.engine.devices import platform_of
from jaxbandits.engine.fingerprint import Fingerprint, has_users_code
from jaxbandits.engine.game import Playable
from jaxbandits.engine.lanes import Span
from jaxbandits.engine.precision import computing_in
from jaxbandits.engine.recorder import Recorder
from jaxbandits.results.curves import Records

# Calls are this short so that progress is reported and Ctrl-C gets through.
_SECONDS_PER_CALL = 0.1
_MOST_GROWTH = 16
# For each worker, the most blocks that may be in play or waiting for an earlier one.
_BLOCKS_PER_WORKER = 4
# Jobs that take longer are played first, so that the user learns of them early.
SLOW_SECONDS = 60


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Configuration(NamedTuple):
    """A game in its precision, with a seed. Make it with `Runner.configure`."""

    # Names it in messages.
    label: str
    game: Any
    key: CompileKey
    inputs: list[Any]
    request: Request


@dataclass(frozen=True, eq=False)
class LaneGroup:
    """Compiled code. The jobs that hold the very same `LaneGroup` share its lanes."""

    backend: Backend
    key: CompileKey


class Job(NamedTuple):
    configuration: Configuration
    runs: range
    # The rounds after which records are taken, the last of which is the horizon.
    checkpoints: tuple[int, ...]
    # Runs below this number keep their whole curves.
    kept: int = 0
    # Set by `Runner.compile`. Such a job may be played with any other runs.
    group: LaneGroup | None = None

    @property
    def lane_group(self) -> LaneGroup:
        assert self.group is not None
        return self.group

    @property
    def backend(self) -> Backend:
        return self.lane_group.backend


class FailedRun(NamedTuple):
    """A run that failed numerically. `run` counts from 0, and `round` from 1."""

    run: int
    round: int


# The index of a job, with the records of its next runs, or with the failure that ends it.
Report = tuple[int, Records | FailedRun]
# It is told of the rounds that a group has played since it was last told. Any thread may call it.
Progress = Callable[[LaneGroup, int], None]


class _Task(NamedTuple):
    """A block to play."""

    group: LaneGroup
    compiled: Compiled
    # The inputs that all lanes share, on the device.
    shared: list[Any]
    spans: list[Span]


class Runner:
    """It takes a user's code to stay the same while it lives, and so traces that code once."""

    def __init__(self, threads: int | None = None, block_size: int | None = None) -> None:
        self.threads = threads or available_cores()
        self.block_size = block_size
        self._fingerprints: dict[CompileKey, Fingerprint] = {}
        # The rounds that a call should play, by compile key and size of block.
        self._paces: dict[Hashable, int] = {}

    def configure(
        self, label: str, game: Playable, precision: str, request: Request, seed: int = 0
    ) -> Configuration:
        with computing_in(precision):
            game = in_precision(game, precision)
        seeded = game, seed_key_data(seed)
        key = CompileKey(*shapes_of(seeded), precision)
        configuration = Configuration(label, game, key, jax.tree.leaves(seeded), request)
        if has_users_code(game):
            return configuration._replace(key=key._replace(code=self.fingerprint(configuration)))
        return configuration

    def fingerprint(self, configuration: Configuration) -> Fingerprint:
        key = configuration.key._replace(code=None)
        if key not in self._fingerprints:
            with computing_in(key.precision):
                self._fingerprints[key] = Fingerprint.of(configuration.game)
        return self._fingerprints[key]

    def compile(self, jobs: Sequence[Job], hosts: int = 1) -> list[Job]:
        """The same jobs with their code, for runs shared by `hosts`."""
        groups: dict[int, LaneGroup] = {}
        for numbers in _candidates_for_sharing(jobs):
            group = self._compile_together([jobs[number] for number in numbers], hosts)
            if group is not None:
                groups |= dict.fromkeys(numbers, group)
        for number, job in enumerate(jobs):
            if number not in groups:
                label, _, key, inputs, request = job.configuration
                load = self._load(len(job.runs) // hosts)
                with computing_in(key.precision):
                    backend = choose_backend(key, inputs, request, load, label)
                groups[number] = LaneGroup(backend, key)
        return [job._replace(group=groups[number]) for number, job in enumerate(jobs)]

    def _load(self, runs: int) -> Load:
        return Load(min(runs, self.threads * (self.block_size or runs)), self.threads)

    def _compile_together(self, jobs: Sequence[Job], hosts: int) -> LaneGroup | None:
        """Only a fused kernel plays a run the same way whichever inputs vary between its lanes."""
        _, _, key, inputs, request = jobs[0].configuration
        key = key._replace(varying=lanes.varying_positions([job.configuration.inputs for job in jobs]))
        load = self._load(sum(len(job.runs) for job in jobs) // hosts)
        with computing_in(key.precision):
            kernel = choose_fused_kernel(key, inputs, request, load)
        return LaneGroup(kernel, key) if isinstance(kernel, Backend) else None

    def start(self, job: Job) -> Block:
        """A compiled job's few runs, for a caller that steps through them. Call it in their precision."""
        compiled = job.backend.compiled(job.runs.start)
        return Block.of_one_configuration(
            compiled, job.lane_group.key, job.configuration.inputs, np.array(job.runs)
        )

    def play(
        self, jobs: Sequence[Job], report: Progress = lambda group, rounds: None
    ) -> Generator[Report, None, None]:
        """The records of compiled jobs, each job's in run order."""
        backends = {id(job.backend): job.backend for job in jobs}.values()
        workers = max((backend.workers(self.threads) for backend in backends), default=1)
        # The jobs whose blocks need not go on.
        ended: set[int] = set()
        tasks = self._tasks(jobs, ended)
        pending: dict[Future[list[Report]], LaneGroup] = {}
        pool = ThreadPoolExecutor(workers)
        # A GPU has memory for the blocks of its own workers alone.
        turns = {backend.platform: threading.Semaphore(backend.device_count) for backend in backends}
        turns["cpu"] = threading.Semaphore(workers)

        def play_in_turn(task: _Task) -> list[Report]:
            with turns[task.group.backend.platform]:
                return self._play_block(jobs, task, ended, report)

        try:
            while True:
                running = [future for future in pending if not future.done()]
                has_room = len(running) <= workers and len(pending) < _BLOCKS_PER_WORKER * workers
                task = next(tasks, None) if has_room else None
                if task is not None:
                    pending[pool.submit(play_in_turn, task)] = task.group
                    continue
                if not pending:
                    return
                finished = _take_finished(pending)
                if not finished:
                    wait(running, return_when=FIRST_COMPLETED)
                for job, outcome in finished:
                    if job not in ended:
                        if isinstance(outcome, FailedRun):
                            ended.add(job)
                        yield job, outcome
        finally:
            ended.update(range(len(jobs)))
            pool.shutdown(cancel_futures=True)
            for backend in backends:
                backend.release()

    def _tasks(self, jobs: Sequence[Job], ended: set[int]) -> Iterator[_Task]:
        def is_slow(item: tuple[LaneGroup, list[Span]]) -> bool:
            group, spans = item
            runs = sum(len(span.runs) for span in spans) / self.threads
            return group.backend.expected_seconds(runs, jobs[spans[0].job].checkpoints[-1]) > SLOW_SECONDS

        blocks = 0
        for group, spans in sorted(spans_by_group(jobs).items(), key=is_slow, reverse=True):
            backend = group.backend
            shared, _ = group.key.split(jobs[spans[0].job].configuration.inputs)
            placed: dict[int, list[Any]] = {}
            all_lanes = range(spans[0].first_lane, spans[-1].lanes.stop)
            for block in backend.blocks(all_lanes, self.threads, self.block_size):
                parts = [span.within(block) for span in spans if span.job not in ended]
                parts = [part for part in parts if part.runs]
                if not parts:
                    continue
                device = blocks % backend.device_count
                blocks += 1
                compiled = backend.compiled(block.start, device)
                if device not in placed:
                    with computing_in(group.key.precision):
                        placed[device] = compiled.place(shared)
                yield _Task(group, compiled, placed[device], parts)

    def _play_block(
        self, jobs: Sequence[Job], task: _Task, ended: set[int], report: Progress
    ) -> list[Report]:
        key = task.group.key
        compiled = task.compiled
        origin = task.spans[0].first_lane - task.spans[0].first_lane % compiled.width
        spans = [span._replace(first_lane=span.first_lane - origin) for span in task.spans]
        owners, runs = lanes.lane_contents(spans, range(round_up(spans[-1].lanes.stop, compiled.width)))
        inputs = [jobs[span.job].configuration.inputs for span in spans]
        varying = [np.array([own[position] for own in inputs])[owners] for position in key.varying]
        checkpoints = np.array(jobs[spans[0].job].checkpoints)
        recorder = Recorder(compiled, spans, len(checkpoints), jobs[spans[0].job].kept)
        pace_key = key, task.group.backend.platform, len(runs).bit_length()
        failures: dict[int, FailedRun] = {}
        reached = 0
        # A user's record may be infinite, and its moments are then NaN.
        with computing_in(key.precision), np.errstate(invalid="ignore", over="ignore"):
            block = Block(compiled, task.shared, varying, runs)
            while reached < len(checkpoints):
                if all(span.job in ended or span.job in failures for span in spans):
                    return list(failures.items())
                ahead = checkpoints[reached : reached + SEGMENTS]
                end = min(block.played + self._paces.get(pace_key, 1), int(ahead[-1]))
                count = int(np.searchsorted(ahead, end, side="right"))
                rounds = end - block.played
                began = time.perf_counter()
                records = block.advance(np.minimum(ahead, end))
                failed_rounds = np.asarray(block.state.failed_round).ravel()
                self._pace(pace_key, rounds, time.perf_counter() - began)
                if failed_rounds.any():
                    failures = _failures_of(spans, failed_rounds) | failures
                if count:
                    recorder.record(records, count)
                report(task.group, rounds * sum(len(span.runs) for span in spans))
                reached += count
            return [*failures.items(), *recorder.results()]

    def _pace(self, pace_key: Hashable, rounds: int, seconds: float) -> None:
        """Where a call ends changes no result, so it may follow the clock."""
        if rounds >= self._paces.get(pace_key, 1) or seconds > _SECONDS_PER_CALL:
            growth = min(_MOST_GROWTH, _SECONDS_PER_CALL / max(seconds, 1e-9))
            self._paces[pace_key] = math.ceil(rounds * growth)


def spans_by_group(jobs: Sequence[Job]) -> dict[LaneGroup, list[Span]]:
    """The lanes in which the runs of compiled jobs are played."""
    runs: dict[LaneGroup, dict[int, range]] = defaultdict(dict)
    for number, job in enumerate(jobs):
        if job.runs:
            runs[job.lane_group][number] = job.runs
    return {group: list(lanes.lay_out(runs_by_job)) for group, runs_by_job in runs.items()}


def _candidates_for_sharing(jobs: Sequence[Job]) -> Iterator[list[int]]:
    """Sets of jobs, by their indices, that would gain from sharing lanes."""
    alike: dict[Hashable, list[int]] = defaultdict(list)
    for number, job in enumerate(jobs):
        _, _, key, _, request = job.configuration
        if lanes.has_few_runs(len(job.runs), platform_of(request.device), key.precision):
            alike[key, request, job.checkpoints, job.kept].append(number)
    for numbers in alike.values():
        first = jobs[numbers[0]]
        if not lanes.is_worth_sharing(len(numbers), first.checkpoints[-1]):
            continue
        with computing_in(first.configuration.key.precision):
            state_bytes = first.configuration.key.state_bytes
        inputs = [jobs[number].configuration.inputs for number in numbers]
        for members in lanes.with_equal_large_arrays(inputs, state_bytes):
            if len(members) > 1:
                yield [numbers[member] for member in members]


def _take_finished(pending: dict[Future[list[Report]], LaneGroup]) -> list[Report]:
    """Removes the blocks that are done, and that wait for no earlier block of their group."""
    reports: list[Report] = []
    unfinished = set()
    for future, group in list(pending.items()):
        if future.done() and group not in unfinished:
            del pending[future]
            reports += future.result()
        else:
            unfinished.add(group)
    return reports


def _failures_of(spans: Sequence[Span], failed_rounds: np.ndarray) -> dict[int, FailedRun]:
    """For each job that has one, the run that failed earliest."""
    failures = {}
    for span in spans:
        own = failed_rounds[span.first_lane : span.lanes.stop]
        if own.any():
            earliest = own[own > 0].min()
            failures[span.job] = FailedRun(span.runs[int(np.argmax(own == earliest))], int(earliest))
    return failures
