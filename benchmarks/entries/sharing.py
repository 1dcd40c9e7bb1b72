"""What a sweep, a grid and a recorded quantity cost beside a plain study of as many runs, on 10 arms."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import jaxbandits as jb
from benchmarks import worlds
from benchmarks.measure import Figure, clocked

_TURNS = 3


def _ratio(work: Callable[[], Any], plain: Callable[[], Any]) -> float:
    """Of the best times. The two alternate, so that a drift in the machine's speed falls on both."""
    seconds = np.array([[clocked(each)[0] for each in (work, plain)] for _ in range(1 + _TURNS)])
    best, best_plain = seconds[1:].min(0)
    return best / best_plain


def sharing(name: str, field: str, horizon: int) -> Iterator[Figure]:
    """A sweep and a grid have 100 values by 20 runs."""
    learner = getattr(jb.bandits, name)()
    env = worlds.arms(10).build()
    values = np.linspace(0.01, 0.5, 100)
    study = partial(jb.simulate, env=env, horizon=horizon, progress=False)
    plain = partial(study, learner, runs=2000, threads=1)
    swept = partial(study, jb.sweep(learner, **{field: values}), runs=20)

    def world(gap: float) -> jb.Environment:
        return jb.envs.Bernoulli(losses=0.5 - gap * np.eye(10)[0])

    grid = partial(jb.grid, learner, world, gap=values, horizon=horizon, runs=20, threads=1, progress=False)
    unit = "× one study"
    yield Figure("a sweep", _ratio(partial(swept, threads=1), plain), unit)
    yield Figure("a grid", _ratio(grid, plain), unit)
    yield Figure("pulls", _ratio(partial(plain, record={"pulls": jb.metrics.Pulls()}), plain), unit)
    two_cores = _ratio(partial(swept, threads=1), partial(swept, threads=2))
    yield Figure("a sweep on two cores", two_cores, "× one core")
