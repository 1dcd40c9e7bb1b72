"""Checks the multi-armed learners' practical constants on worlds that change, where a high rate can do harm.

The worlds are a best arm that starts out worst, and random walks. `benchmarks.awkward.bandit` has the
stationary ones. Name learners on the command line for fewer.
"""

import math
import sys
from collections.abc import Iterator

import numpy as np

import jaxbandits as jb
from benchmarks.awkward.bandit import CONTENDERS
from benchmarks.markdown import number, print_table
from jaxbandits import envs

# Which of a table's path lengths each learner is told.
TOLD = {"BroadOMD": "total", "BroadOMDPlus": "best", "RecencyOMD": "largest"}


def worlds(arms: int, horizon: int) -> Iterator[envs.Table]:
    random, first = np.random.default_rng(arms), np.arange(arms) == 0
    early, late = np.where(first, 0.65, 0.25), np.where(first, 0.1, 0.8)
    means = np.where(np.arange(horizon)[:, None] < 0.4 * horizon, early, late)
    yield envs.Table(losses=means)
    yield envs.Table(losses=random.random(means.shape) < means)
    steps = random.normal(0, 1 / math.sqrt(horizon), (horizon, arms))
    yield envs.Table(losses=0.55 - 0.1 * first + 0.4 * np.sin(5 * steps.cumsum(0)))


def told(learner: jb.Learner, env: envs.Table, length: str | None) -> jb.Learner:
    """A table that changes slowly reveals its path length."""
    if length is None:
        return learner
    moves = abs(np.diff(env.losses, axis=0, prepend=0))
    lengths = {"total": moves, "largest": moves.max(1), "best": moves[:, env.losses.sum(0).argmin()]}
    total = lengths[length].sum()
    return learner.replace(path_length=total) if total < len(moves) / 4 else learner


def worst_ratio(name: str) -> float:
    """The most by which the default's regret exceeds that of the best constants for a world."""
    (make, grid), ratios = CONTENDERS[name], []
    for arms, horizon in [(5, 3000), (15, 30_000)]:
        for env in worlds(arms, horizon):
            learner = make(env)
            lineup = [told(learner, env, TOLD.get(name)), jb.sweep(learner, **grid)]
            final = jb.simulate(lineup, env, horizon, 32, progress=False).data["final_regret"].values
            # A regret can be negative, and one below √(K T) is not worth telling apart.
            padded = np.maximum(final, 0).mean(1) + math.sqrt(arms * horizon)
            ratios.append(padded[0] / padded.min())
    return max(ratios)


if __name__ == "__main__":
    rows = ([name, number(worst_ratio(name))] for name in sys.argv[1:] or CONTENDERS)
    print_table(["Learner", "Worst ratio"], rows)
