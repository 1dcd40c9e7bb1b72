"""Runs cases in worker processes, so that each can fail alone."""

import multiprocessing
import os
import queue
import signal
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor, as_completed
from contextlib import ExitStack, closing

from benchmarks import jobs
from benchmarks.case import Case, Entry
from benchmarks.groups import GROUPS
from benchmarks.instructions import hide_avx512_if_asked
from benchmarks.jobs import Record
from benchmarks.peers.catalogue import PEERS

ENVIRONMENT = {"JAX_PLATFORMS": "cpu", "OPENBLAS_NUM_THREADS": "1", "MPLBACKEND": "Agg"}
# Workers are forked from a process that has imported the package, and has not started JAX.
_FORKS = multiprocessing.get_context("forkserver")


def _prepare(cores: Sequence[int]) -> None:
    os.sched_setaffinity(0, cores)
    hide_avx512_if_asked()


def _within(seconds: int, job: Callable[..., Record], *arguments: str) -> Record:
    """The alarm ends the process. RLIMIT_CPU would coarsen the clock."""
    signal.alarm(seconds)
    try:
        return job(*arguments)
    finally:
        signal.alarm(0)


class _Worker:
    """A process on some cores, which starts with its first job and is replaced after a failure."""

    def __init__(self, cores: Sequence[int], limit: int) -> None:
        self.cores = cores
        self.limit = limit
        self._pool: ProcessPoolExecutor | None = None

    def run(self, job: Callable[..., Record], *arguments: str) -> Record:
        self._pool = self._pool or ProcessPoolExecutor(1, _FORKS, _prepare, (self.cores,))
        began = time.perf_counter()
        try:
            return self._pool.submit(_within, self.limit, job, *arguments).result()
        except Exception as error:  # One fault should not cost the other figures.
            self.close()
            if time.perf_counter() - began >= self.limit:
                return {"error": f"It took more than the limit of {self.limit} s"}
            return {"error": f"{type(error).__name__}: {error}"}

    def run_afresh(self, job: Callable[..., Record], *arguments: str) -> Record:
        """In another process on the same cores, with nothing compiled."""
        with closing(_Worker(self.cores, self.limit)) as fresh:
            return fresh.run(job, *arguments)

    def close(self) -> None:
        if self._pool:
            self._pool.shutdown()
        self._pool = None


def _record(case: Case, worker: _Worker, pythons: Mapping[str, str]) -> Record:
    """Numba and the peers stay in the worker's own process, which spares them a start for each case."""
    if isinstance(case, Entry):
        return worker.run_afresh(jobs.entry, case.name)
    if case.section in GROUPS:
        return worker.run(jobs.beside_rivals, case.name)
    record = worker.run_afresh(jobs.ours, case.name)
    if case.section == "peers" and "error" not in record:
        record["rivals"] = {
            name: worker.run(jobs.peer, case.name, name, pythons[name])
            if name in pythons
            else {"absent": True}
            for name, peer in PEERS.items()
            if case.label in peer.algorithms
        }
    return record


def measured(
    cases: Sequence[Case], workers: int, pythons: Mapping[str, str], limit: int
) -> Iterator[tuple[Case, Record]]:
    """One-core cases run `workers` at a time, each on a core of its own. Then the others run one by one.

    A job fails after `limit` seconds.
    """
    os.environ |= ENVIRONMENT
    _FORKS.set_forkserver_preload(["benchmarks.runner"])
    cores = sorted(os.sched_getaffinity(0))
    free: queue.SimpleQueue[_Worker] = queue.SimpleQueue()
    alone = {case.name: case for case in cases if isinstance(case, Entry) and case.is_alone}

    def timed(case: Case, worker: _Worker) -> tuple[Case, Record]:
        began = time.perf_counter()
        return case, _record(case, worker, pythons) | {"took": time.perf_counter() - began}

    def on_a_free_core(case: Case) -> tuple[Case, Record]:
        worker = free.get()
        try:
            return timed(case, worker)
        finally:
            free.put(worker)

    with ExitStack() as stack:
        for core in cores[:workers]:
            free.put(stack.enter_context(closing(_Worker([core], limit))))
        threads = ThreadPoolExecutor(free.qsize())
        stack.callback(threads.shutdown, cancel_futures=True)
        futures = [threads.submit(on_a_free_core, case) for case in cases if case.name not in alone]
        for done in as_completed(futures):
            yield done.result()
    for case in alone.values():
        yield timed(case, _Worker(cores, limit))
