"""Plays one run of a finished study again, on the back end that played it, and keeps every round."""

import json
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbandits.core.checks import whole_number
from jaxbandits.core.comparators import comparator_named
from jaxbandits.core.environment import Environment
from jaxbandits.core.errors import InputError
from jaxbandits.core.learner import Learner
from jaxbandits.core.module import Module, describe, in_precision
from jaxbandits.core.problem import Problem
from jaxbandits.core.streams import seed_words
from jaxbandits.engine.backend import LEGS, Form
from jaxbandits.engine.dispatch import Load, Request, choose_backend
from jaxbandits.engine.game import Game, RunState
from jaxbandits.engine.precision import computing_in
from jaxbandits.results.history import History
from jaxbandits.results.result import Result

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


def examine(
    result: Result, learner: Learner, env: Environment, run: int | None = None, *, device: str = "auto"
) -> History:
    """Every round of one run of a study: by default, of this learner's worst.

    `result` gives the seed, horizon, comparator, precision and back end, and may come from `jb.load`.
    By default a fused run is played on the CPU, and one from XLA on the kind of device that played it.
    Raises `InputError` unless the run ends with the regret that the study recorded.

    Example:
        >>> learner, env = jb.bandits.Exp3(), jb.envs.Bernoulli(rewards=[0.4, 0.6])
        >>> result = jb.simulate(learner, env, horizon=100, runs=1000)
        >>> jb.examine(result, learner, env).info["probabilities"].shape
        (100, 2)
    """
    study = result.data.attrs
    if json.dumps(describe(env)) != study["environment"]:
        raise InputError(f"The study was not run on {env!r}. Its environment is in result.data.attrs.")
    horizon = int(study["horizon"])
    game = Game.of(learner, env, horizon, comparator_named(study["comparator"]))
    matches = result.data["hyperparameters"].values == json.dumps(describe(game.learner, whole=True))
    if not matches.any():
        raise InputError(
            f"{learner!r} is not among the study's learners: {', '.join(result.hyperparameters)}."
        )
    row = result.data.isel(learner=matches.argmax())
    label, final, precision = row["learner"].item(), row["final_regret"].values, row["precision"].item()
    run = int(final.argmax()) if run is None else whole_number("run", run, 0, len(final) - 1)
    request = Request.of("auto", device).continuing(row["backend"].item(), row["device"].item())
    with computing_in(precision):
        recording = _RecordingGame(in_precision(game, precision))
        (high, low), (actions, feedback, info) = _play(recording, request, precision, study["seed"], run)
    regret = np.add(high, low, dtype=float)
    if not np.isclose(regret[-1], final[run], rtol=1e-6, atol=1e-9 * abs(regret).max()):
        raise InputError(
            f"Run {run} of {label} now ends with regret {regret[-1]:.9g}, not {final[run]:.9g}. "
            f"The code, the processor or a library has changed. The study used {study['versions']}."
        )
    return History(label, run, regret, actions, feedback, info)


def _play(game: Any, request: Request, precision: str, seed: Any, run: int) -> Any:
    horizon, words = game.problem.horizon, seed_words(int(seed))
    shapes = jax.eval_shape(lambda game: game.regret(game.start(jnp.asarray(words))), game)
    size = horizon * sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(shapes))
    if size > MAX_HISTORY_BYTES:
        raise InputError(f"This run's history would take {size / 2**30:.1f} GiB. The limit is 2 GiB.")
    compiled = choose_backend(game, Form.of(game, precision), request, Load(1), "The run").compiled(run)
    game = compiled.place(game)
    state = compiled.start((game, words), np.full((1, compiled.width), run, np.uint32))
    history = jax.tree.map(lambda leaf: np.empty((horizon, *leaf.shape), leaf.dtype), shapes)
    for first in range(0, horizon, LEGS):
        stops = np.minimum(first + 1 + np.arange(LEGS), horizon).astype(np.int32)
        state, rounds = compiled.advance((game, np.int32(first), stops), state)
        for whole, part in zip(*map(jax.tree.leaves, (history, rounds)), strict=True):
            whole[first : first + LEGS] = np.asarray(part)[0, : horizon - first, ..., 0]
    return history
