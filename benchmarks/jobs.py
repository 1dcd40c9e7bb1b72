"""The measurements that worker processes make. Each takes the name of a case."""

import math
import time
from collections.abc import Callable, Sequence
from functools import partial
from importlib import import_module
from statistics import fmean
from typing import Any

import jaxbandits as jb
from benchmarks.cases import CASES
from benchmarks.measure import SECONDS, Figure, Timing, clocked, peak_megabytes, simulated, sized
from benchmarks.peers.client import peer_regrets

Record = dict[str, Any]
# An example's runs. They fill a whole number of fused tiles.
EXAMPLE_RUNS = 64
_TURNS = 3
# Our call is not repeated once its repeats have taken this long.
_ENOUGH_SECONDS = 1.5
# With fewer runs in a turn, a rival's regrets would give no usable standard error.
_LEAST_RIVAL_RUNS = 2
# Our regret is compared over this many runs, even if fewer are timed.
_LEAST_COMPARED_RUNS = 8


def _choices(result: jb.Result) -> Record:
    return {fact: str(result.data[fact].values.flat[0]) for fact in ("backend", "precision")}


class _Rival:
    """Plays a few runs in each turn, and keeps all their regrets and its best speed.

    In a sweep, a run is one run for each value, and its regret is their mean.
    """

    def __init__(self, loops: Sequence[Callable[[], float]]) -> None:
        self._loops = loops
        self._regrets: list[float] = []
        self._seconds_per_run = math.inf
        # This compiles the loop, or loads it.
        loops[0]()

    def take_turn(self) -> None:
        runs = 0
        batch = _LEAST_RIVAL_RUNS
        began = time.process_time()
        while batch:
            by_value = [[loop() for _ in range(batch)] for loop in self._loops]
            runs += batch
            seconds = time.process_time() - began
            self._regrets += map(fmean, zip(*by_value, strict=True))
            batch = runs if seconds < SECONDS / 3 else 0
        self._seconds_per_run = min(self._seconds_per_run, seconds / runs)

    def timing(self, rounds_per_run: int) -> Timing:
        return Timing.of(self._regrets, rounds_per_run, self._seconds_per_run * len(self._regrets))


def beside_rivals(name: str) -> Record:
    """Our whole warm call and the rivals take turns, so that a drift in the machine's speed falls on all."""
    # Imported late, to keep Numba out of the memory that other jobs measure.
    from benchmarks.baselines.loops import rivals

    study = CASES[name]
    learners, env = study.build()
    by_value = [rivals(learner, env, study.horizon) for learner in learners]
    theirs = {rival: _Rival([loops[rival] for loops in by_value]) for rival in by_value[0]}
    call = partial(jb.simulate, learners, env, study.horizon, study.runs, threads=1, progress=False)
    first_call, result = clocked(call, time.process_time)
    seconds: list[float] = []
    for turn in range(_TURNS):
        # Any one call may compile and try a kernel of another width, so there are at least two.
        if turn < 2 or sum(seconds) < _ENOUGH_SECONDS:
            seconds.append(clocked(call, time.process_time)[0])
        for rival in theirs.values():
            rival.take_turn()
    rounds_per_run = study.horizon * len(learners)
    ours = Timing.of(result.data["final_regret"].values.mean(0), rounds_per_run, min(seconds))
    if study.runs < _LEAST_COMPARED_RUNS:
        more = jb.simulate(learners, env, study.horizon, _LEAST_COMPARED_RUNS, progress=False)
        regrets = more.data["final_regret"].values.mean(0)
        ours = Timing.of(regrets, rounds_per_run, min(seconds) * len(regrets) / study.runs)
    timings = {label: rival.timing(rounds_per_run)._asdict() for label, rival in theirs.items()}
    return ours._asdict() | _choices(result) | {"first_call": first_call, "rivals": timings}


def ours(name: str) -> Record:
    study = CASES[name]
    (learner,), env = study.build()
    call = partial(jb.simulate, learner, env, study.horizon, EXAMPLE_RUNS, progress=False)
    first_call, result = clocked(call, time.process_time)
    timing, again = sized(partial(simulated, learner, env, study.horizon), study.horizon, EXAMPLE_RUNS)
    costs = {"first_call": first_call, "compile": first_call - again, "megabytes": peak_megabytes()}
    family = type(learner).__module__.split(".")[1]
    return timing._asdict() | _choices(result) | costs | {"family": family}


def peer(name: str, peer: str, python: str) -> Record:
    study = CASES[name]
    env = study.world.build()
    world = {"rewards": env.rewards.tolist()}
    if isinstance(env, jb.envs.TabularMDP):
        world |= {"transitions": env.transitions.tolist(), "steps": env.steps}
    reply = peer_regrets(peer, python, study.label, world, study.horizon)
    timing = Timing.of(reply["regrets"], study.horizon, reply["seconds"])
    return timing._asdict() | {"version": reply["version"]}


def entry(name: str) -> Record:
    module, function = CASES[name].function.split(":")
    figures: list[Figure] = list(
        getattr(import_module(f"benchmarks.{module}"), function)(*CASES[name].arguments)
    )
    return {"figures": [figure._asdict() for figure in figures]}
