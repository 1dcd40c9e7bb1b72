"""Plays one run on any back end, and keeps every round."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbandits.core.errors import InputError
from jaxbandits.engine.backends.choice import Request
from jaxbandits.engine.backends.interface import SEGMENTS, by_run, in_float64
from jaxbandits.engine.game import Game, Observer, RunState
from jaxbandits.engine.precision import computing_in
from jaxbandits.engine.rollout import Rollout
from jaxbandits.engine.runner import Job, Runner

MAX_HISTORY_BYTES = 2**31


class _HistoryState(NamedTuple):
    run: RunState
    last_round: Any


class _HistoryGame(Observer):
    """A game whose records are its regret and its last round."""

    def _round(self, run: RunState, t: Array) -> _HistoryState:
        run, (_, decision, outcome) = self.game.play(run, t)
        return _HistoryState(run, jax.tree.map(_plain, (decision.action, outcome.feedback, decision.info)))

    def start(self, key_data: Array) -> _HistoryState:
        run = self.game.start(key_data)
        shapes = jax.eval_shape(self._round, run, jnp.int32(0)).last_round
        return _HistoryState(run, jax.tree.map(lambda leaf: jnp.zeros(leaf.shape, leaf.dtype), shapes))

    def next_state(self, state: _HistoryState, t: Array, is_checkpoint: Array) -> _HistoryState:
        return self._round(state.run, t)

    def records(self, state: _HistoryState) -> Any:
        return self.game.regret(state.run), state.last_round


def _plain(leaf: Any) -> Array:
    array = jnp.asarray(leaf)
    is_key = jnp.issubdtype(array.dtype, jax.dtypes.prng_key)
    return jax.random.key_data(array) if is_key else array.astype(array.dtype)


def recorded_run(game: Game, request: Request, precision: str, seed: int, run: int) -> Rollout:
    """The run in NumPy arrays, with its regret in float64."""
    horizon = game.problem.horizon
    runner = Runner()
    configuration = runner.configure("The run", _HistoryGame(game), precision, request, seed)
    with computing_in(precision):
        shapes = jax.eval_shape(_HistoryGame.records, configuration.game, configuration.key.state)
        size = horizon * sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(shapes))
        if size > MAX_HISTORY_BYTES:
            raise InputError(f"This run's history would take {size / 2**30:.1f} GiB. The limit is 2 GiB.")
        history = jax.tree.map(lambda leaf: np.empty((horizon, *leaf.shape), leaf.dtype), shapes)
        (job,) = runner.compile([Job(configuration, range(run, run + 1), (horizon,))])
        block = runner.start(job)
        for first in range(0, horizon, SEGMENTS):
            stop = min(first + SEGMENTS, horizon)
            rounds = block.advance(np.arange(first, stop) + 1)
            for whole, part in zip(jax.tree.leaves(history), jax.tree.leaves(rounds), strict=True):
                whole[first:stop] = np.asarray(part)[0, : stop - first, ..., 0]
    regret, (actions, feedback, info) = history
    final = jax.tree.map(lambda leaf: by_run(leaf)[0], block.state.run)
    return Rollout(in_float64(regret), actions, feedback, info, final.learner, final.failed_round)
