"""A game that records a user's quantities beside its regret."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxbandits.core.environment import Environment
from jaxbandits.core.errors import InputError
from jaxbandits.core.module import static
from jaxbandits.core.problem import Episode
from jaxbandits.core.units import Conversion
from jaxbandits.engine.backends.interface import CompileKey
from jaxbandits.engine.game import Game, Observer, RunState
from jaxbandits.engine.precision import computing_in
from jaxbandits.metrics import Metric, Step
from jaxbandits_kernels.solvers.numerics import KahanSum


class RecordingState(NamedTuple):
    run: RunState
    metrics: tuple[Any, ...]

    @property
    def failed_round(self) -> Array:
        return self.run.failed_round


class RecordingGame(Observer):
    """Its records are the entries of each quantity in turn, and last the regret."""

    metrics: tuple[Metric, ...]
    # What made the learner's feedback of the environment's values.
    conversion: Conversion
    names: tuple[str, ...] = static()
    is_stationary: bool = static()

    @classmethod
    def of(cls, game: Game, env: Environment, record: Mapping[str, Metric]) -> "RecordingGame":
        conversion = env.units.conversion(game.learner.signal)
        recording = cls(game, tuple(record.values()), conversion, tuple(record), env.stationary)
        for name, metric in record.items():
            with recording._naming(name):
                metric.check(game.problem, env)
        return recording

    @contextmanager
    def _naming(self, name: str) -> Iterator[None]:
        """A function that suits one learner often fails on another, so the error says which."""
        try:
            yield
        except (ValueError, TypeError, LookupError, AttributeError) as error:
            cause = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
            learner = type(self.game.learner).__name__
            raise InputError(f"{name!r} cannot be recorded for {learner}: {cause.rstrip('.')}.") from error

    def _play(self, run: RunState, t: Array) -> tuple[RunState, Step]:
        run, (context, decision, outcome) = self.game.play(run, t)
        setting = self.problem.setting
        action = jnp.asarray(decision.action)
        feedback = outcome.feedback
        value = self._value_of(action, feedback) if outcome.value is None else outcome.value
        gap: Array | None = outcome.excess
        gaps: Any = outcome.excess_by_action
        if setting == "contextual":
            _, gaps = gaps
        elif setting in ("episodic", "olo", "convex"):
            gaps = None
        if setting in ("olo", "convex") and not self.is_stationary:
            gap = None
        return run, Step(t + 1, context, action, feedback, decision.info, run.learner, value, gap, gaps)

    def _value_of(self, action: Array, feedback: Any) -> Array:
        values = self.conversion.inverse(feedback.values if isinstance(feedback, Episode) else feedback)
        return action @ values if self.problem.setting == "experts" else values.sum()

    def start(self, key_data: Array) -> RecordingState:
        run = self.game.start(key_data)
        _, shapes = jax.eval_shape(self._play, run, jnp.int32(0))
        step = jax.tree.map(lambda leaf: jnp.zeros(leaf.shape, leaf.dtype), shapes)
        states = []
        for name, metric in zip(self.names, self.metrics, strict=True):
            with self._naming(name):
                states.append(metric.init(self.problem, step))
        return RecordingState(run, tuple(states))

    def next_state(self, state: RecordingState, t: Array, is_checkpoint: Array) -> RecordingState:
        run, step = self._play(state.run, t)
        states = []
        for name, metric, own in zip(self.names, self.metrics, state.metrics, strict=True):
            with self._naming(name):
                states.append(metric.update(own, step, is_checkpoint))
        return RecordingState(run, tuple(states))

    def quantities(self, state: RecordingState) -> list[KahanSum]:
        values = [metric.read(own) for metric, own in zip(self.metrics, state.metrics, strict=True)]
        return [
            each if isinstance(each, KahanSum) else KahanSum(each, jnp.zeros_like(each)) for each in values
        ]

    def records(self, state: RecordingState) -> KahanSum:
        parts = [*self.quantities(state), self.game.regret(state.run)]
        return jax.tree.map(lambda *arrays: jnp.concatenate([array.ravel() for array in arrays]), *parts)


@lru_cache(maxsize=256)
def quantity_shapes(key: CompileKey) -> list[tuple[int, ...]]:
    """For the compile key of a `RecordingGame`."""
    with computing_in(key.precision):
        quantities = jax.eval_shape(RecordingGame.quantities, key.game, key.state)
    return [quantity.high.shape for quantity in quantities]
