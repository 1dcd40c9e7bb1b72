"""Predictions of the next loss vector, for optimistic learners."""

from typing import Any, NamedTuple, Protocol, Self, runtime_checkable

import jax.numpy as jnp
from jax import Array

from jaxbandits.core.errors import InputError, one_of
from jaxbandits.core.learner import Decision, Learner
from jaxbandits.core.problem import Problem

PREDICTIONS = ("none", "hint", "last", "mean")


class PastLosses(NamedTuple):
    rounds: Array
    # The last losses, or the mean of all.
    prediction: Array


class Predicting(Learner, kw_only=True):
    """A learner with a prediction m of each round's losses.

    `prediction` is "none" (m = 0), "hint" (the environment's), "last" (the last losses) or "mean" (their
    running mean). The last two start at 0.
    """

    prediction: str = "none"

    def __post_init__(self) -> None:
        super().__post_init__()
        one_of(f"{type(self).__name__}'s prediction", self.prediction, PREDICTIONS)

    def resolve(self, problem: Problem) -> Self:
        if self.prediction == "hint" and not problem.hints:
            raise InputError(f"{self!r} needs a world that gives hints. Wrap it in jb.envs.Hinted.")
        return super().resolve(problem)

    @property
    def predicts(self) -> bool:
        return self.prediction != "none"

    @property
    def error_bound(self) -> int:
        """A bound on the size of ℓ − m, where ℓ and m have a size of at most 1."""
        return 2 if self.predicts else 1

    def empty_memory(self, size: int) -> Any:
        """The part of the state that `predict` reads and `remember` renews. None if it needs none."""
        return PastLosses(jnp.int32(0), jnp.zeros(size)) if self.prediction in ("last", "mean") else None

    def predict(self, memory: Any, context: Any) -> Array | None:
        """This round's m. None stands for m = 0, which needs no work."""
        if self.prediction == "hint":
            return context
        return None if memory is None else memory.prediction

    def remember(self, memory: Any, losses: Array) -> Any:
        """The memory after a round with these losses."""
        if memory is None:
            return None
        rounds = memory.rounds + 1
        if self.prediction == "last":
            return PastLosses(rounds, losses)
        mean = memory.prediction
        return PastLosses(rounds, mean + (losses - mean) / rounds.astype(float))


def prediction_error(losses: Array, prediction: Array | None) -> Array:
    """ℓ − m."""
    return losses if prediction is None else losses - prediction


@runtime_checkable
class Anchored(Protocol):
    """A learner whose update depends on what its master played, as Algorithm 36 of the thesis does."""

    def update_around(self, state: Any, decision: Decision, feedback: Array, anchor: Array) -> Any:
        """`update`, given the master's play. Alone, the anchor is the learner's own."""
