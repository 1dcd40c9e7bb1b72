"""Plays one run on any back end, and keeps every round."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbandits.core.errors import InputError
from jaxbandits.core.module import Module
from jaxbandits.core.problem import Problem
from jaxbandits.core.streams import seed_key_data
from jaxbandits.engine.backends.choice import Load, Request, choose_backend
from jaxbandits.engine.backends.interface import LEGS, Form, by_run, in_float64
from jaxbandits.engine.game import Game, RunState
from jaxbandits.engine.rollout import Rollout

MAX_HISTORY_BYTES = 2**31


class _Recorded(NamedTuple):
    run: RunState
    last_round: Any


class _RecordingGame(Module):
    """A game that reports its last round along with its regret, so that either back end can play it."""

    game: Game

    @property
    def problem(self) -> Problem:
        return self.game.problem

    def _round(self, run: RunState, t: Array) -> _Recorded:
        run, decision, feedback = self.game.play(run, t)
        return _Recorded(run, jax.tree.map(_plain, (decision.action, feedback, decision.info)))

    def start(self, words: Array) -> _Recorded:
        run = self.game.start(words)
        shapes = jax.eval_shape(self._round, run, jnp.int32(0)).last_round
        return _Recorded(run, jax.tree.map(lambda leaf: jnp.zeros(leaf.shape, leaf.dtype), shapes))

    def play(self, state: _Recorded, t: Array) -> tuple[_Recorded]:
        return (self._round(state.run, t),)

    def regret(self, state: _Recorded) -> Any:
        return self.game.regret(state.run), state.last_round


def _plain(leaf: Any) -> Array:
    array = jnp.asarray(leaf)
    is_key = jnp.issubdtype(array.dtype, jax.dtypes.prng_key)
    return jax.random.key_data(array) if is_key else array.astype(array.dtype)


def recorded_run(game: Game, request: Request, precision: str, seed: int, run: int) -> Rollout:
    """The run in NumPy arrays, with its regret in float64. Call it in the game's precision."""
    horizon, words = game.problem.horizon, seed_key_data(seed)
    recording: Any = _RecordingGame(game)
    shapes = jax.eval_shape(lambda game: game.regret(game.start(jnp.asarray(words))), recording)
    size = horizon * sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(shapes))
    if size > MAX_HISTORY_BYTES:
        raise InputError(f"This run's history would take {size / 2**30:.1f} GiB. The limit is 2 GiB.")
    form, load = Form.of(recording, precision), Load(1, is_one_run=True)
    compiled = choose_backend(recording, form, request, load, "The run").compiled(run)
    recording = compiled.place(recording)
    state: Any = compiled.start((recording, words), np.full((1, compiled.width), run, np.uint32))
    history = jax.tree.map(lambda leaf: np.empty((horizon, *leaf.shape), leaf.dtype), shapes)
    for first in range(0, horizon, LEGS):
        stops = np.minimum(first + 1 + np.arange(LEGS), horizon).astype(np.int32)
        state, rounds = compiled.advance((recording, np.int32(first), stops), state)
        for whole, part in zip(*map(jax.tree.leaves, (history, rounds)), strict=True):
            whole[first : first + LEGS] = np.asarray(part)[0, : horizon - first, ..., 0]
    regret, (actions, feedback, info) = history
    final = jax.tree.map(lambda leaf: by_run(leaf)[0], state.run)
    return Rollout(in_float64(regret), actions, feedback, info, final.learner, final.failed_round)
