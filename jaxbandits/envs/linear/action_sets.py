"""The actions of a linear world: a fixed list, a list for each round, or a convex domain."""

import math
from abc import ABC, abstractmethod
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbandits.core.checks import is_traced, namespace, whole_number
from jaxbandits.core.errors import InputError
from jaxbandits.core.module import Module
from jaxbandits.core.problem import Problem, Setting
from jaxbandits.core.streams import Draws
from jaxbandits.settings.domains import Box, ConvexSet
from jaxbandits.settings.linear import (
    RANK_TOLERANCE,
    LinearProblem,
    action_vectors,
    evaluate_eagerly,
    longest_point,
)
from jaxbandits.settings.olo import DomainProblem
from jaxbandits_kernels.solvers.numerics import in_batch, take
from jaxbandits_kernels.solvers.samplers import normal_pair_from

_ROWS_AT_ONCE = 10_000
# The most that float32 allows the actions to be longer than they are thick.
_MOST_ELONGATION = 30


class ActionSet(Module, ABC):
    @property
    def settings(self) -> tuple[Setting, ...]:
        return ("linear",)

    @property
    def is_fixed(self) -> bool:
        return self.settings != ("linear",)

    @property
    def suits_float32(self) -> bool:
        return True

    @property
    def allows_shift(self) -> bool:
        """Whether learners can play values that are linear in the action plus a constant."""
        return False

    @property
    @abstractmethod
    def size(self) -> int:
        """The number of coordinates."""

    @property
    @abstractmethod
    def longest(self) -> Any:
        """A bound on the length of an action."""

    @abstractmethod
    def extremes(self, parameters: np.ndarray) -> np.ndarray:
        """For each row θ, the least and the largest ⟨action, θ⟩."""

    @abstractmethod
    def problem(self, setting: Setting, horizon: int) -> Problem:
        """What a learner knows of the set."""


class FiniteActionSet(ActionSet):
    """One list of actions, or a stack of lists that the rounds take in turn."""

    vectors: Any

    @property
    def settings(self) -> tuple[Setting, ...]:
        return ("linear", "bandit", "experts") if self.vectors.ndim == 2 else ("linear",)

    @property
    def suits_float32(self) -> bool:
        """Learners whiten a fixed list beforehand, but must regress on changing ones as they come."""
        if self.is_fixed or is_traced(self):
            return True
        rows = self.vectors.reshape(-1, self.size)
        return bool(np.linalg.eigvalsh(rows.T @ rows / len(rows))[0] > (self.longest / _MOST_ELONGATION) ** 2)

    @property
    def allows_shift(self) -> bool:
        """Whether some θ gives every action the value 1, so that a constant is part of θ."""
        rows = self.vectors.reshape(-1, self.size)
        sizes = np.linalg.norm(rows, axis=0)
        rows = rows / np.where(sizes > 0, sizes, 1)
        return bool(
            abs(rows @ np.linalg.lstsq(rows, np.ones(len(rows)), RANK_TOLERANCE)[0] - 1).max()
            < RANK_TOLERANCE
        )

    @property
    def size(self) -> int:
        return self.vectors.shape[-1]

    @property
    def longest(self) -> Any:
        return (self.vectors**2).sum(-1).max() ** 0.5

    @property
    def centre(self) -> Any:
        return self.vectors.reshape(-1, self.size).mean(0)

    def extremes(self, parameters: np.ndarray) -> np.ndarray:
        xp = namespace(self, parameters)
        blocks = xp.array_split(parameters, math.ceil(len(parameters) / _ROWS_AT_ONCE))
        products = (block @ self.vectors.reshape(-1, self.size).T for block in blocks)
        return xp.concatenate([xp.column_stack([each.min(1), each.max(1)]) for each in products])

    def problem(self, setting: Setting, horizon: int) -> Problem:
        count = self.vectors.shape[-2]
        fixed = self.vectors if self.is_fixed else None
        if setting != "linear":
            return Problem(setting, horizon, count)
        return LinearProblem(
            setting, horizon, count, dimension=self.size, longest=self.longest, vectors=fixed
        )

    def at(self, draws: Draws) -> Array:
        return self.vectors if self.is_fixed else take(self.vectors, draws.t % len(self.vectors))


class RandomActions(ActionSet):
    """In each round, `count` fresh actions, drawn uniformly from the unit sphere in `dimension` coordinates.

    Example:
        >>> env = jb.envs.Linear(actions=jb.envs.RandomActions(10, 2), rewards=[0.3, 0.6])
    """

    count: int
    dimension: int

    def __post_init__(self) -> None:
        for name in ("count", "dimension"):
            self._set(name, whole_number(f"RandomActions' {name}", getattr(self, name), 1))

    @property
    def size(self) -> int:
        return self.dimension

    @property
    def longest(self) -> float:
        return 1.0

    @property
    def centre(self) -> np.ndarray:
        return np.zeros(self.dimension)

    def extremes(self, parameters: np.ndarray) -> np.ndarray:
        return ((parameters**2).sum(1, keepdims=True)) ** 0.5 * np.array([-1, 1])

    def problem(self, setting: Setting, horizon: int) -> Problem:
        return LinearProblem(setting, horizon, self.count, dimension=self.dimension, longest=1.0)

    def at(self, draws: Draws) -> Array:
        def draw_two(number: Array) -> Array:
            slots = number * self.dimension + np.arange(self.dimension, dtype=np.int32)
            normals = normal_pair_from(draws.independent("actions").bits(slots))
            return jnp.stack([row * jax.lax.rsqrt((row**2).sum()) for row in normals])

        pairs = in_batch(draw_two, jnp.arange((self.count + 1) // 2, dtype=jnp.int32))
        return jnp.concatenate([pairs[:, 0], pairs[: self.count // 2, 1]])


class ConvexActionSet(ActionSet):
    """Every point of `domain`."""

    domain: ConvexSet

    @property
    def settings(self) -> tuple[Setting, ...]:
        return ("convex",)

    @property
    def allows_shift(self) -> bool:
        """Play is symmetric about a point, so a constant biases no estimate."""
        return True

    @property
    def size(self) -> int:
        return self.domain.size

    @property
    def longest(self) -> Any:
        return longest_point(self.domain)

    @property
    def centre(self) -> Any:
        if isinstance(self.domain, Box):
            return self.domain.middle
        return getattr(self.domain, "centre", self.domain.origin)

    def least(self, loss: Any) -> Any:
        """The loss of the best point."""
        if is_traced((self, loss)):
            return _least(self.domain, loss)
        return evaluate_eagerly(_least, self.domain, loss)

    def extremes(self, parameters: np.ndarray) -> np.ndarray:
        return namespace(self, parameters).column_stack([self.least(parameters), -self.least(-parameters)])

    def problem(self, setting: Setting, horizon: int) -> Problem:
        return DomainProblem(setting, horizon, self.size, domain=self.domain)


@jax.jit
def _least(domain: ConvexSet, losses: Array) -> Array:
    def least(loss: Array) -> Array:
        return domain.linear_minimiser(jax.lax.stop_gradient(loss)) @ loss

    return least(losses) if losses.ndim == 1 else jax.lax.map(least, losses)


def checked_actions(name: str, actions: Any) -> Any:
    if actions is None:
        raise InputError(
            f"{name} are missing. Pass an actions × dimension array, or a domain such as a Ball."
        )
    return actions if isinstance(actions, ConvexSet | RandomActions) else action_vectors(name, actions, 2, 3)


def as_action_set(actions: Any) -> Any:
    """The `ActionSet` for a linear environment's checked `actions`."""
    if isinstance(actions, ConvexSet):
        return ConvexActionSet(actions)
    return actions if isinstance(actions, RandomActions) else FiniteActionSet(actions)
