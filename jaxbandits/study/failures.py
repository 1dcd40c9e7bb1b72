"""How a run that failed numerically is reported."""

from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp

from jaxbandits.core.errors import InputError
from jaxbandits.core.streams import Draws, run_key_data, seed_key_data
from jaxbandits.engine.devices import on_host
from jaxbandits.engine.game import Game
from jaxbandits.results.grid import Grid
from jaxbandits.results.result import Result


class Failure(NamedTuple):
    """`run` counts from 0, as in results, and `round` from 1."""

    learner: str
    run: int
    round: int
    # What the environment may have done to cause it.
    hint: str = ""
    # Its coordinates, in a grid.
    cell: str = ""

    def __str__(self) -> str:
        where = f", at {self.cell}" if self.cell else ""
        return f"{self.learner} failed numerically in run {self.run}, round {self.round}{where}"


def refuse_drawn_instance(game: Game, seed: int, run: int) -> None:
    """Start a failed run's world again without tracing, so that a check that it failed can say why."""
    try:
        with on_host():
            game.world.init(Draws(run_key_data(seed_key_data(seed), run), jnp.int32(0)))
    except InputError as error:
        raise InputError(f"The instance drawn for run {run} is not valid. {error}") from None


class NumericalError(ArithmeticError):
    """Some run went wrong. `result` holds the learners that had no failure, or is None."""

    def __init__(self, failures: Sequence[Failure], result: Result | Grid | None) -> None:
        super().__init__(failures, result)
        self.failures = failures
        self.result = result

    def __str__(self) -> str:
        return (
            f"{'; '.join(map(str, self.failures))}. Its state held NaN, or its action was not a valid arm or "
            "distribution. Check its hyperparameters, or replay the run with jb.rollout(..., run=). "
            + self.failures[0].hint
        ).strip()
