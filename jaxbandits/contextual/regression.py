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
_MOST_UNITS = math.pi / 2


class RegressionOracle(Module, ABC):
    """`fit` is least squares on a batch. The other methods learn online, and keep a `state` of their own."""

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
    def predict(self, state: Any, context: Array) -> Array: ...

    @abstractmethod
    def learn(self, state: Any, context: Array, arm: Array, loss: Array) -> Any: ...


class TabularRegression(RegressionOracle):
    """A mean for each context and arm, as if each had had `ridge` losses of ½ beforehand."""

    ridge: float

    def log_size(self, horizon: int) -> float:
        return self.contexts * self.arms * math.log(horizon + 1)

    def fit(self, counts: Array, sums: Array) -> Array:
        return (sums + self.ridge / 2) / (counts + self.ridge)

    def start(self) -> tuple[Array, Array]:
        return jnp.zeros((self.contexts, self.arms), jnp.int32), jnp.zeros((self.contexts, self.arms))

    def predict(self, state: tuple[Array, Array], context: Array) -> Array:
        return self.fit(*take(state, context))

    def learn(self, state: Any, context: Array, arm: Array, loss: Array) -> tuple[Array, Array]:
        counts, sums = state
        return counts.at[context, arm].add(1, mode="clip"), sums.at[context, arm].add(loss, mode="clip")


class _Scaling(NamedTuple):
    """An origin and a unit for each feature. The unit is 0 while the feature has not left its origin."""

    origin: Array
    unit: Array

    def __call__(self, features: Array) -> Array:
        return (features - self.origin) / jnp.where(self.unit > 0, self.unit, jnp.inf)


class _RidgeState(NamedTuple):
    # For each arm, in scaled features, with a square root of its inverse Gram matrix.
    coefficients: Array
    roots: Array
    scaling: _Scaling


class RidgeRegression(RegressionOracle):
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
        rows = self.features
        visits = counts.sum(1)
        if self.normalise:
            origin = self._origin_at(visits.argmax())
            rows = _Scaling(origin, jnp.where(visits[:, None] > 0, abs(rows - origin), 0).max(0))(rows)

        def of_arm(column: tuple[Array, Array]) -> Array:
            plays, centred_sums = column
            gram = (rows.T * plays[None]) @ rows + self.ridge * jnp.eye(rows.shape[1])
            return rows @ Cholesky.of(gram).solve(centred_sums @ rows)

        return jnp.clip(0.5 + in_batch(of_arm, (counts.T, (sums - counts / 2).T)).T, 0, 1)

    def start(self) -> _RidgeState:
        size = self.features.shape[1]
        roots = jnp.broadcast_to(jnp.eye(size) / jnp.sqrt(self.ridge), (self.arms, size, size))
        scaling = _Scaling(jnp.zeros(size), jnp.full(size, 0 if self.normalise else 1, float))
        return _RidgeState(jnp.zeros((self.arms, size)), roots, scaling)

    def predict(self, state: _RidgeState, context: Array) -> Array:
        return jnp.clip(0.5 + state.coefficients @ state.scaling(take(self.features, context)), 0, 1)

    def learn(self, state: _RidgeState, context: Array, arm: Array, loss: Array) -> _RidgeState:
        """Potter's update of the root, which cannot lose definiteness as an update of the inverse can."""
        coefficients, roots, scaling = self._rescaled_for(state, context) if self.normalise else state
        row = scaling(take(self.features, context))
        is_played = (np.arange(self.arms, dtype=np.int32) == arm)[:, None]
        whitened = jnp.where(is_played, (roots * row[None, :, None]).sum(1), 0)
        spread = 1 + (whitened**2).sum()
        gain = (roots * whitened[:, None]).sum(2)
        residual = loss - 0.5 - take(coefficients @ row, arm)
        shrink = gain / (spread + jnp.sqrt(spread))
        roots -= shrink[:, :, None] * whitened[:, None]
        return _RidgeState(coefficients + gain * (residual / spread), roots, scaling)

    def _rescaled_for(self, state: _RidgeState, context: Array) -> _RidgeState:
        """The fit in units that are large enough for this context. The first context is the origin."""
        features = take(self.features, context)

        def is_outside(scaling: _Scaling) -> Array:
            return abs(features - scaling.origin) > _MOST_UNITS * scaling.unit

        def widened(state: _RidgeState) -> _RidgeState:
            origin, unit = state.scaling
            # Only in the first round has the constant no unit.
            origin = jnp.where(unit[-1] > 0, origin, self._origin_at(context))
            scaling = _Scaling(origin, unit)
            column = is_outside(scaling).argmax()
            return self._with_unit(
                state._replace(scaling=scaling), column, take(abs(features - origin), column)
            )

        return jax.lax.while_loop(lambda state: is_outside(state.scaling).any(), widened, state)

    def _with_unit(self, state: _RidgeState, column: Array, unit: Array) -> _RidgeState:
        """The exact fit with a larger unit for one feature.

        Its larger penalty is one more observation, of a slope of 0. That is Potter's update again, arranged
        so that nothing cancels, however small the old unit was.
        """
        coefficients, roots, scaling = state
        ratio = take(scaling.unit, column) / unit
        is_changed = np.arange(len(scaling.unit), dtype=np.int32) == column
        slopes = jnp.where(is_changed, coefficients, 0).sum(1)
        root_rows = jnp.where(is_changed[:, None], roots, 0).sum(1)
        weight = self.ridge * (1 - ratio**2)
        spread = (ratio**2 + weight * (root_rows**2).sum(1))[:, None]
        gain = weight * (roots * root_rows[:, None]).sum(2)
        changes = jnp.where(is_changed, ratio, -gain) * (slopes[:, None] / spread)
        coefficients = jnp.where(is_changed, 0, coefficients) + changes
        factors = jnp.where(is_changed, 1 / jnp.sqrt(spread), -gain / (spread + ratio * jnp.sqrt(spread)))
        roots = jnp.where(is_changed[:, None], 0, roots) + factors[:, :, None] * root_rows[:, None]
        return _RidgeState(
            coefficients, roots, scaling._replace(unit=jnp.where(is_changed, unit, scaling.unit))
        )


class FiniteClassRegression(RegressionOracle):
    """Finitely many functions. Online, it averages them with weights exp(−`rate` · squared error)."""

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
        predictions = rarely(ties != 1, lambda _: self.tables @ is_best.astype(float) / ties, first)
        return predictions.reshape(counts.shape)

    def _values(self, context: Array, arm: Array | int) -> Array:
        return jnp.take(self.tables, context * self.arms + arm, axis=0, mode="clip")

    def start(self) -> tuple[Array, Array]:
        """Each function's squared error, less a constant, and the least of them."""
        return jnp.zeros(self.tables.shape[1]), jnp.zeros(())

    def predict(self, state: tuple[Array, Array], context: Array) -> Array:
        errors, least = state
        weights = jnp.exp(self.rate * (least - errors))
        return self._values(context, jnp.arange(self.arms, dtype=jnp.int32)) @ weights / weights.sum()

    def learn(self, state: Any, context: Array, arm: Array, loss: Array) -> tuple[Array, Array]:
        errors, least = state
        errors = errors - least + (self._values(context, arm) - loss) ** 2
        return errors, errors.min()


class UserRegression(Module):
    """A user's function in place of `RegressionOracle.fit`."""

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
) -> RegressionOracle:
    """Over the world's regressors if it has any, else its features and a constant, else its contexts."""
    sizes = problem.contexts, problem.actions
    if problem.regressors is not None:
        return FiniteClassRegression(*sizes, rate, problem.regressors.reshape(len(problem.regressors), -1).T)
    if problem.features is not None:
        # The shift changes no prediction, but keeps the digits that float32 would lose beside an offset.
        features = problem.features - problem.features[0] if normalise else problem.features
        features = namespace(features).pad(features, ((0, 0), (0, 1)), constant_values=1)
        return RidgeRegression(*sizes, ridge, features, normalise)
    return TabularRegression(*sizes, ridge)
