"""Chooses the width of the CPU's fused kernel. It changes no result, so it may follow the clock.

An estimate picks the first kernel. Others are compiled and timed once studies are long enough to repay it.
"""

import math
import threading
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from jaxbandits.engine.backends.fused import Programs, fuse_for_cpu, trace_programs
from jaxbandits.engine.backends.interface import Backend, CompileKey
from jaxbandits.engine.backends.trial import play_trial
from jaxbandits_kernels import fused

# For each kernel tried so far, the studies must take this many times as long as a compilation.
_STUDY_PER_COMPILATION = 4
# A kernel is not tried if it is estimated to take this many times as long as the favourite.
_HOPELESS = 3
# The trials that compare kernels may each take this share of the studies' time, and this many seconds.
_TRIAL_SHARE = 0.03
_LONGEST_TRIAL = 0.5


class CpuKernels:
    """The kernels of one compile key, and what is known of their speed."""

    def __init__(self, key: CompileKey, programs: Programs) -> None:
        self._key = key
        self._horizon = key.game.problem.horizon
        self._programs = programs
        self._tile_costs = fused.tile_costs(programs.advance, np.finfo(key.precision).bits)
        self._lock = threading.Lock()
        # By width: the kernel, or why there is none.
        self._compiled: dict[int, Backend | str] = {}
        self._compile_seconds = 0.0
        self._timed: dict[int, Backend] = {}
        self._trial_rounds: int | None = None
        # What the studies so far were expected to take.
        self._study_seconds = 0.0

    def _at(self, width: int) -> Backend | str:
        if width not in self._compiled:
            began = time.thread_time()
            self._compiled[width] = fuse_for_cpu(self._programs, width)
            self._compile_seconds = time.thread_time() - began
        return self._compiled[width]

    def _by_estimate(self, runs: int) -> dict[int, float]:
        """The widths, the most promising first, each with its cost for this many runs."""
        costs = {width: math.ceil(runs / width) * cost for width, cost in self._tile_costs.items()}
        return dict(sorted(costs.items(), key=lambda item: item[1]))

    def most_promising(self, runs: int) -> Backend | str:
        """Of the kernels that compile. Whether one does never depends on `runs`."""
        for width in self._by_estimate(runs):
            kernel = self._at(width)
            if isinstance(kernel, Backend):
                return kernel
        return self._at(1)

    def fastest(self, inputs: list[Any], runs: int) -> Backend | str:
        """For a thread that has this many runs to play."""
        with self._lock:
            if not self._timed:
                first = self.most_promising(runs)
                if isinstance(first, str):
                    return first
                self._time(first, inputs, runs)
            self._study_seconds += self._best(runs).expected_seconds(runs, self._horizon)
            for width in self._worth_trying(runs):
                kernel = self._at(width)
                if isinstance(kernel, Backend):
                    self._lengthen_trials(inputs, runs)
                    self._time(kernel, inputs, runs)
            return self._best(runs)

    def _worth_trying(self, runs: int) -> Iterator[int]:
        estimates = self._by_estimate(runs)
        favourite = next(iter(estimates))
        # The estimate for width 1 is the least sure, since it cannot see how much the runs' loops differ.
        for width in dict.fromkeys([favourite, 1, *estimates]):
            compilations = 1 if width == favourite else _STUDY_PER_COMPILATION * len(self._timed)
            is_repaid = self._study_seconds > compilations * self._compile_seconds
            if width not in self._timed and is_repaid and estimates[width] < _HOPELESS * estimates[favourite]:
                yield width

    def _lengthen_trials(self, inputs: list[Any], runs: int) -> None:
        """Later rounds say more about a whole run, and a long study can afford them."""
        seconds = self._best(runs).expected_seconds(self._trial_runs(runs), self._horizon)
        affordable = min(_TRIAL_SHARE * self._study_seconds, _LONGEST_TRIAL)
        rounds = int(self._horizon * min(1, affordable / seconds))
        if rounds > 2 * (self._trial_rounds or 0):
            self._trial_rounds = rounds
            for kernel in list(self._timed.values()):
                self._time(kernel, inputs, runs)

    def _trial_runs(self, runs: int) -> int:
        return min(runs, max(self._tile_costs))

    def _time(self, kernel: Backend, inputs: list[Any], runs: int) -> None:
        """Every kernel plays the same rounds, since a round's cost may change as a run goes on."""
        trial = play_trial(kernel, self._key, inputs, self._trial_runs(runs), self._trial_rounds)
        self._trial_rounds = trial.rounds
        self._timed[kernel.width] = replace(kernel, seconds_per_round=trial.seconds_per_round)

    def _best(self, runs: int) -> Backend:
        return min(self._timed.values(), key=lambda kernel: kernel.expected_seconds(runs, self._horizon))


@lru_cache(maxsize=256)
def cpu_kernels(key: CompileKey) -> CpuKernels | str:
    programs = trace_programs(key)
    return programs if isinstance(programs, str) else CpuKernels(key, programs)


def fastest_cpu_kernel(key: CompileKey, inputs: list[Any], runs_per_thread: int) -> Backend | str:
    kernels = cpu_kernels(key)
    return kernels if isinstance(kernels, str) else kernels.fastest(inputs, runs_per_thread)


def any_cpu_kernel(key: CompileKey, runs: int) -> Backend | str:
    kernels = cpu_kernels(key)
    return kernels if isinstance(kernels, str) else kernels.most_promising(runs)
