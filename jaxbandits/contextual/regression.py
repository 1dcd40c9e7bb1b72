"""Regression oracles, which predict each arm's loss in [0, 1] from the context."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbandits.core.checks import namespace
from jaxbandits.core.contextual import ContextualProblem
from jaxbandits.core.errors import InputError
from jaxbandits.core.module import Module, static
from jaxbandits_kernels.solvers.linalg import Cholesky
from jaxbandits_kernels.solvers.numerics import in_batch, rarely, take


class Regression(Module, ABC):
    """`fit` is least squares on a batch. The other methods learn online, and keep their own `memory`."""

    contexts: int
    arms: int

    @abstractmethod
    def log_size(self, horizon: int) -> float:
        """ln of the number of functions, or ln T for each real parameter."""

    @abstractmethod
    def fit(self, counts: Array, sums: Array) -> Array:
        """Predictions for each context and arm, from its number of plays and its total loss."""

    @abstractmethod
    def start(self) -> Any: ...

    @abstractmethod
    def predict(self, memory: Any, context: Array) -> Array: ...

    @abstractmethod
    def learn(self, memory: Any, context: Array, arm: Array, loss: Array) -> Any: ...


class _Means(Regression):
    """A mean for each context and arm, as if each had had `ridge` losses of ½ beforehand."""

    ridge: float

    def log_size(self, horizon: int) -> float:
        return self.contexts * self.arms * math.log(horizon + 1)

    def fit(self, counts: Array, sums: Array) -> Array:
        return (sums + self.ridge / 2) / (counts + self.ridge)

    def start(self) -> tuple[Array, Array]:
        return jnp.zeros((self.contexts, self.arms), jnp.int32), jnp.zeros((self.contexts, self.arms))

    def predict(self, memory: tuple[Array, Array], context: Array) -> Array:
        return self.fit(*take(memory, context))

    def learn(self, memory: Any, context: Array, arm: Array, loss: Array) -> tuple[Array, Array]:
        counts, sums = memory
        return counts.at[context, arm].add(1, mode="clip"), sums.at[context, arm].add(loss, mode="clip")


class _Ridge(Regression):
    """For each arm, ½ plus a linear function of the features, clipped to [0, 1]."""

    ridge: float
    features: Array

    def log_size(self, horizon: int) -> float:
        return self.features.shape[1] * self.arms * math.log(horizon + 1)

    def fit(self, counts: Array, sums: Array) -> Array:
        def of_arm(column: tuple[Array, Array]) -> Array:
            penalty = self.ridge * jnp.eye(self.features.shape[1])
            gram = (self.features.T * column[0][None]) @ self.features + penalty
            return self.features @ Cholesky.of(gram).solve(column[1] @ self.features)

        return jnp.clip(0.5 + in_batch(of_arm, (counts.T, (sums - counts / 2).T)).T, 0, 1)

    def start(self) -> tuple[Array, Array]:
        """Each arm's coefficients, and a square root of its inverse Gram matrix."""
        size = self.features.shape[1]
        root = jnp.eye(size) / jnp.sqrt(self.ridge)
        return jnp.zeros((self.arms, size)), jnp.broadcast_to(root, (self.arms, size, size))

    def predict(self, memory: tuple[Array, Array], context: Array) -> Array:
        return jnp.clip(0.5 + memory[0] @ take(self.features, context), 0, 1)

    def learn(self, memory: Any, context: Array, arm: Array, loss: Array) -> tuple[Array, Array]:
        """Potter's update of the root, which cannot lose definiteness as an update of the inverse can."""
        coefficients, roots = memory
        row, is_played = take(self.features, context), (np.arange(self.arms, dtype=np.int32) == arm)[:, None]
        whitened = jnp.where(is_played, (roots * row[None, :, None]).sum(1), 0)
        spread = 1 + (whitened**2).sum()
        gain = (roots * whitened[:, None]).sum(2)
        residual = loss - 0.5 - take(coefficients @ row, arm)
        shrink = gain / (spread + jnp.sqrt(spread))
        return coefficients + gain * (residual / spread), roots - shrink[:, :, None] * whitened[:, None]


class FiniteClass(Regression):
    """Online, it averages the functions with weights exp(−`rate` · squared error)."""

    # None if it only fits batches.
    rate: Any
    # (contexts · arms, functions)
    tables: Array

    def log_size(self, horizon: int) -> float:
        return math.log(max(self.tables.shape[1], 2))

    def fit(self, counts: Array, sums: Array) -> Array:
        errors = (self.tables * (counts.reshape(-1, 1) * self.tables - 2 * sums.reshape(-1, 1))).sum(0)
        is_best = errors == errors.min()
        ties = is_best.sum(dtype=float)
        first = jnp.take(self.tables, errors.argmin(), axis=1, mode="clip")
        # Functions that agree on the data so far are averaged, so that their order favours no arm.
        return rarely(ties != 1, lambda _: self.tables @ is_best.astype(float) / ties, first).reshape(
            counts.shape
        )

    def _values(self, context: Array, arm: Array | int) -> Array:
        return jnp.take(self.tables, context * self.arms + arm, axis=0, mode="clip")

    def start(self) -> tuple[Array, Array]:
        """Each function's squared error, less a constant, and the least of them."""
        return jnp.zeros(self.tables.shape[1]), jnp.zeros(())

    def predict(self, memory: tuple[Array, Array], context: Array) -> Array:
        weights = jnp.exp(self.rate * (memory[1] - memory[0]))
        return self._values(context, jnp.arange(self.arms, dtype=jnp.int32)) @ weights / weights.sum()

    def learn(self, memory: Any, context: Array, arm: Array, loss: Array) -> tuple[Array, Array]:
        errors = memory[0] - memory[1] + (self._values(context, arm) - loss) ** 2
        return errors, errors.min()


class OwnRegression(Module):
    """A user's function in place of `Regression.fit`."""

    features: Array
    oracle: Callable[..., Array] = static()

    def fit(self, counts: Array, sums: Array) -> Array:
        losses = jnp.asarray(self.oracle(self.features, counts, sums), float)
        if losses.shape != sums.shape:
            raise InputError(
                f"oracle(features, counts, sums) must return a loss for each context and arm, {sums.shape}, "
                f"but returned shape {losses.shape}."
            )
        return losses


def regression_for(problem: ContextualProblem, ridge: float, rate: float | None = None) -> Regression:
    """Over the world's regressors if it has any, else its features and a constant, else its contexts."""
    sizes = problem.contexts, problem.actions
    if problem.regressors is not None:
        return FiniteClass(*sizes, rate, problem.regressors.reshape(len(problem.regressors), -1).T)
    if problem.features is not None:
        features = namespace(problem.features).pad(problem.features, ((0, 0), (0, 1)), constant_values=1)
        return _Ridge(*sizes, ridge, features)
    return _Means(*sizes, ridge)
