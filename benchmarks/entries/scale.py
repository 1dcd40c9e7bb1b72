"""Cores, memory, storage and interruption, on 10 arms."""

import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial

import jaxbandits as jb
from benchmarks import worlds
from benchmarks.measure import Figure, clocked, peak_megabytes, simulated

HORIZON = 10_000
_ENDLESS = """
import signal, sys
import jaxbandits as jb
signal.signal(signal.SIGINT, signal.default_int_handler)
learner, env = jb.bandits.Exp3(), jb.envs.Bernoulli(losses=[0.5] * 10)
jb.simulate(learner, env, 10, backend=sys.argv[1], precision="float64")
print(flush=True)
jb.simulate(learner, env, 10**8, 10**5, backend=sys.argv[1])
"""


def _in_turn(learner: jb.Learner, runs: int, ways: list[dict[str, object]]) -> tuple[float, float]:
    """The best time of two ways that alternate, so that a drift in the machine's speed falls on both."""
    play = partial(simulated, learner, worlds.arms(10).build(), HORIZON)
    play(64)
    seconds = [clocked(partial(play, runs, **options))[0] for options in ways]
    return min(seconds[::2]), min(seconds[1::2])


def cores(learner: str, runs: int) -> Iterator[Figure]:
    one, two = _in_turn(getattr(jb.bandits, learner)(), runs, [{"threads": 1}, {"threads": 2}] * 2)
    yield Figure("two cores", one / two, "× one core")


def extreme(runs: int, horizon: int) -> Iterator[Figure]:
    seconds, _ = clocked(partial(simulated, jb.bandits.Exp3(), worlds.arms(10).build(), horizon, runs))
    yield Figure("Exp3", seconds)
    yield Figure("memory", peak_megabytes(), "MB")


def storing() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        ways = [{"out": out} for turn in "ab" for out in (None, f"{folder}/{turn}")]
        plain, stored = _in_turn(jb.bandits.Exp3(), 10_000, ways)
    yield Figure("10,000 runs of Exp3", plain)
    yield Figure("with `out=`", stored)


def interruption() -> Iterator[Figure]:
    """From the signal to the end of the process."""
    for backend in ("fused", "xla"):
        command = [sys.executable, "-c", _ENDLESS, backend]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
            process.stdout.readline()
            time.sleep(1.5)
            process.send_signal(signal.SIGINT)
            seconds, status = clocked(process.wait)
        if status != -signal.SIGINT:
            raise RuntimeError(f"The study ended with status {status}, and not by the signal")
        yield Figure(backend, seconds, "s to stop")
