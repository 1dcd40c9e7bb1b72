"""Regression oracles, which predict each arm's loss in [0, 1] from the context."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbandits.core.checks import namespace
from jaxbandits.core.errors import InputError
from jaxbandits.core.module import Module, static
from jaxbandits.settings.contextual import ContextualProblem
from jaxbandits_kernels.solvers.linalg import Cholesky
from jaxbandits_kernels.solvers.numerics import in_batch, rarely, stored, take

# A unit grows once its feature is this many from the origin. At 2, rounding would decide for whole numbers.
_REACH = math.pi / 2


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


class _Frame(NamedTuple):
    """An origin and a unit for each feature. The unit is 0 while the feature has not left its origin."""

    origin: Array
    unit: Array

    def __call__(self, features: Array) -> Array:
        return (features - self.origin) / jnp.where(self.unit > 0, self.unit, jnp.inf)


class _RidgeMemory(NamedTuple):
    # For each arm, in the frame's units, with a square root of its inverse Gram matrix.
    coefficients: Array
    roots: Array
    frame: _Frame


class Ridge(Regression):
    """For each arm, ½ plus a linear function of the features, clipped to [0, 1].

    With `normalise`, the penalty falls on the value at a context that has been seen, and on each slope times
    the distance that its feature has moved from there. No feature's unit or offset then matters, and no
    context counts before it has been seen.
    """

    ridge: float
    # The last column is the constant.
    features: Array
    normalise: bool

    def log_size(self, horizon: int) -> float:
        return self.features.shape[1] * self.arms * math.log(horizon + 1)

    def _origin_at(self, context: Array) -> Array:
        return take(self.features, context).at[-1].set(0)

    def fit(self, counts: Array, sums: Array) -> Array:
        rows, visits = self.features, counts.sum(1)
        if self.normalise:
            origin = self._origin_at(visits.argmax())
            rows = _Frame(origin, jnp.where(visits[:, None] > 0, abs(rows - origin), 0).max(0))(rows)

        def of_arm(column: tuple[Array, Array]) -> Array:
            gram = (rows.T * column[0][None]) @ rows + self.ridge * jnp.eye(rows.shape[1])
            return rows @ Cholesky.of(gram).solve(column[1] @ rows)

        return jnp.clip(0.5 + in_batch(of_arm, (counts.T, (sums - counts / 2).T)).T, 0, 1)

    def start(self) -> _RidgeMemory:
        size = self.features.shape[1]
        roots = jnp.broadcast_to(jnp.eye(size) / jnp.sqrt(self.ridge), (self.arms, size, size))
        frame = _Frame(jnp.zeros(size), jnp.full(size, 0 if self.normalise else 1, float))
        return _RidgeMemory(jnp.zeros((self.arms, size)), roots, frame)

    def predict(self, memory: _RidgeMemory, context: Array) -> Array:
        return jnp.clip(0.5 + memory.coefficients @ memory.frame(take(self.features, context)), 0, 1)

    def learn(self, memory: _RidgeMemory, context: Array, arm: Array, loss: Array) -> _RidgeMemory:
        """Potter's update of the root, which cannot lose definiteness as an update of the inverse can."""
        coefficients, roots, frame = self._covering(memory, context) if self.normalise else memory
        row = frame(take(self.features, context))
        is_played = (np.arange(self.arms, dtype=np.int32) == arm)[:, None]
        whitened = jnp.where(is_played, (roots * row[None, :, None]).sum(1), 0)
        spread = 1 + (whitened**2).sum()
        gain = (roots * whitened[:, None]).sum(2)
        residual = loss - 0.5 - take(coefficients @ row, arm)
        shrink = gain / (spread + jnp.sqrt(spread))
        roots -= shrink[:, :, None] * whitened[:, None]
        return _RidgeMemory(coefficients + gain * (residual / spread), roots, frame)

    def _covering(self, memory: _RidgeMemory, context: Array) -> _RidgeMemory:
        """The fit in a frame that reaches this context. The first context is the origin."""
        features = take(self.features, context)

        def is_outside(frame: _Frame) -> Array:
            return abs(features - frame.origin) > _REACH * frame.unit

        def widened(memory: _RidgeMemory) -> _RidgeMemory:
            origin, unit = memory.frame
            # Only in the first round has the constant no unit.
            origin = jnp.where(unit[-1] > 0, origin, self._origin_at(context))
            frame = _Frame(origin, unit)
            column = is_outside(frame).argmax()
            return self._with_unit(memory._replace(frame=frame), column, take(abs(features - origin), column))

        return jax.lax.while_loop(lambda memory: is_outside(memory.frame).any(), widened, memory)

    def _with_unit(self, memory: _RidgeMemory, column: Array, unit: Array) -> _RidgeMemory:
        """The exact fit with a larger unit for one feature.

        Its larger penalty is one more observation, of a slope of 0. That is Potter's update again, arranged
        so that nothing cancels, however small the old unit was.
        """
        coefficients, roots, frame = memory
        ratio = take(frame.unit, column) / unit
        is_own = np.arange(len(frame.unit), dtype=np.int32) == column
        slopes, own = jnp.where(is_own, coefficients, 0).sum(1), jnp.where(is_own[:, None], roots, 0).sum(1)
        weight = self.ridge * (1 - ratio**2)
        spread = (ratio**2 + weight * (own**2).sum(1))[:, None]
        gain = weight * (roots * own[:, None]).sum(2)
        coefficients = jnp.where(is_own, 0, coefficients) + jnp.where(is_own, ratio, -gain) * (
            slopes[:, None] / spread
        )
        factors = jnp.where(is_own, 1 / jnp.sqrt(spread), -gain / (spread + ratio * jnp.sqrt(spread)))
        roots = jnp.where(is_own[:, None], 0, roots) + factors[:, :, None] * own[:, None]
        return _RidgeMemory(coefficients, roots, frame._replace(unit=jnp.where(is_own, unit, frame.unit)))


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
        errors = stored(errors)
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


def regression_for(
    problem: ContextualProblem, ridge: float, normalise: bool, rate: float | None = None
) -> Regression:
    """Over the world's regressors if it has any, else its features and a constant, else its contexts."""
    sizes = problem.contexts, problem.actions
    if problem.regressors is not None:
        return FiniteClass(*sizes, rate, problem.regressors.reshape(len(problem.regressors), -1).T)
    if problem.features is not None:
        # The shift changes no prediction, but keeps the digits that float32 would lose beside an offset.
        features = problem.features - problem.features[0] if normalise else problem.features
        features = namespace(features).pad(features, ((0, 0), (0, 1)), constant_values=1)
        return Ridge(*sizes, ridge, features, normalise)
    return _Means(*sizes, ridge)
