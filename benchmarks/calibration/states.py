"""Learners' states in many long runs, which `simulate` does not keep and `rollout` is too slow for."""

from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np

import jaxbandits as jb
from jaxbandits.core.module import in_precision
from jaxbandits.core.streams import seed_key_data
from jaxbandits.engine.backends.choice import Load, Request, choose_backend
from jaxbandits.engine.backends.interface import LEGS, Form
from jaxbandits.engine.game import Game
from jaxbandits.engine.precision import choose_precision, computing_in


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
    with computing_in(precision):
        game = in_precision(game, precision)
        form, request = Form.of(game, precision), Request("fused", "cpu")
        kernel = choose_backend(game, form, request, Load(runs), repr(learner)).compiled(0)
    numbers = np.arange(-(-runs // kernel.width) * kernel.width, dtype=np.uint32)
    state = kernel.start((game, seed_key_data(seed)), numbers.reshape(-1, kernel.width))

    def by_run(tiles: np.ndarray) -> np.ndarray:
        return np.moveaxis(tiles, -1, 1).reshape(len(numbers), *tiles.shape[1:-1])[
            : None if fill_lanes else runs
        ]

    for start, end in zip([0, *rounds], rounds, strict=False):
        state, regrets = kernel.advance((game, np.int32(start), np.full(LEGS, end, np.int32)), state)
        if state.failed_round.any():
            raise ArithmeticError(f"{learner!r} failed numerically by round {end}")
        yield jax.tree.map(by_run, state.learner), sum(by_run(part)[:, -1] for part in regrets)
