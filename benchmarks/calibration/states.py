"""Learners' states in many long runs, which `simulate` does not keep and `rollout` is too slow for."""

from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np

import jaxbandits as jb
from jaxbandits.engine.backends.choice import Request
from jaxbandits.engine.backends.interface import by_run, round_up
from jaxbandits.engine.game import Game
from jaxbandits.engine.precision import choose_precision, computing_in
from jaxbandits.engine.runner import Job, Runner


def states_at(
    learner: jb.Learner,
    env: jb.Environment,
    rounds: Sequence[int],
    runs: int,
    seed: int = 0,
    precision: str = "float64",
    fill_lanes: bool = False,
) -> Iterator[tuple[Any, np.ndarray]]:
    """After each of `rounds`, the last of which is the horizon: the state and regret, with a row per run.

    The runs are those of `simulate`. With `fill_lanes`, their number is rounded up to fill the processor.
    """
    game = Game.of(learner, env, rounds[-1], None)
    precision = choose_precision(precision, learner, env, rounds[-1])
    runner = Runner(threads=1)
    configuration = runner.configure(repr(learner), game, precision, Request("fused", "cpu"), seed)
    (job,) = runner.compile([Job(configuration, range(runs), tuple(rounds))])
    if fill_lanes:
        runs = round_up(runs, job.backend.width)
    with computing_in(precision):
        block = runner.start(job._replace(runs=range(runs)))
    for end in rounds:
        records = block.advance([end])
        if block.state.failed_round.any():
            raise ArithmeticError(f"{learner!r} failed numerically by round {end}")
        regrets = sum(by_run(part)[:runs, -1, -1] for part in records)
        yield jax.tree.map(lambda tiles: by_run(tiles)[:runs], block.state.learner), regrets
