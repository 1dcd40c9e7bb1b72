"""The clocks, and what they measure."""

import math
import platform
import resource
import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import llvmlite.binding as llvm
import numpy as np

import jaxbandits as jb

Clock = Callable[[], float]
# A timed call should last about this long.
SECONDS = 0.2


class Timing(NamedTuple):
    rounds_per_second: float
    runs: int
    # The mean and the standard deviation over the runs.
    regret: float
    spread: float

    @classmethod
    def of(cls, regrets: Any, horizon: int, seconds: float) -> "Timing":
        regrets = np.asarray(regrets, float)
        return cls(
            regrets.size * horizon / seconds, regrets.size, float(regrets.mean()), float(regrets.std())
        )

    def agrees_with(self, other: "Timing") -> bool:
        """Within five standard errors. A ratio means nothing unless both sides ran the same algorithm."""
        error = max(self.spread, other.spread) * math.sqrt(1 / self.runs + 1 / other.runs)
        return abs(self.regret - other.regret) <= 5 * error + 1e-6 * abs(self.regret)


class Figure(NamedTuple):
    what: str
    value: float
    unit: str = "s"


def clocked(work: Callable[[], Any], clock: Clock = time.perf_counter) -> tuple[float, Any]:
    """The seconds that `work` takes, and its result."""
    began = clock()
    result = jax.block_until_ready(work())
    return clock() - began, result


def fastest(work: Callable[[], Any], clock: Clock = time.perf_counter) -> tuple[float, Any]:
    """The best of up to five calls: as many as start within `SECONDS` and a half."""
    calls = [clocked(work, clock)]
    while len(calls) < 5 and sum(seconds for seconds, _ in calls) < 1.5 * SECONDS:
        calls.append(clocked(work, clock))
    return min(calls, key=lambda call: call[0])


def sized(play: Callable[[int], Any], horizon: int, step: int) -> tuple[Timing, float]:
    """In processor time, with the multiple of `step` runs that lasts about `SECONDS`. Compile `play` first.

    Also returns the seconds that `step` runs take.
    """
    runs, (seconds, regrets) = step, clocked(lambda: play(step), time.process_time)
    for_one_step = seconds
    while seconds < SECONDS / 2:
        runs = step * math.ceil(runs / step * SECONDS / max(seconds, SECONDS / 1000))
        seconds, regrets = clocked(partial(play, runs), time.process_time)
    if seconds < 2 * SECONDS:
        seconds = min(seconds, clocked(partial(play, runs), time.process_time)[0])
    return Timing.of(regrets, horizon, seconds), for_one_step


def simulated(
    learner: jb.Learner, env: jb.Environment, horizon: int, runs: int, **options: Any
) -> np.ndarray:
    """Each run's regret."""
    return jb.simulate(learner, env, horizon, runs, progress=False, **options).data["final_regret"].values[0]


def peak_megabytes() -> float:
    """Of this process, on Linux."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6


def machine() -> str:
    processor = f"{llvm.get_host_cpu_name()} ({platform.machine()})"
    return f"{processor}, Python {platform.python_version()}, JAX {jax.__version__}"
