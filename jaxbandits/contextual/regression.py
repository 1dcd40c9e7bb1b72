"""Regression oracles, which predict each arm's loss in [0, 1] from the context."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbandits.contextual.arm_ridge import ArmRidge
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

    @property
    def divisor(self) -> Array:
        return jnp.where(self.unit > 0, self.unit, jnp.inf)

    def __call__(self, features: Array) -> Array:
        return (features - self.origin) / self.divisor


class _RidgeState(NamedTuple):
    # In scaled features.
    ridges: ArmRidge
    scaling: _Scaling


class RidgeMoments(NamedTuple):
    """All that a batch fit needs of the samples. Their features x are measured from `origin`."""

    # For each context.
    visits: Array
    origin: Array
    # The range of each feature.
    least: Array
    largest: Array
    # For each arm, Σ xxᵀ and Σ (loss − ½) x.
    grams: Array
    targets: Array


class RidgeFit(NamedTuple):
    """A column of coefficients for each arm, on features measured from `origin` in their own units."""

    coefficients: Array
    origin: Array

    def losses(self, features: Array) -> Array:
        return jnp.clip(0.5 + (features - self.origin) @ self.coefficients, 0, 1)


class RidgeRegression(RegressionOracle):
    """For each arm, ½ plus a linear function of the features, clipped to [0, 1].

    With `normalise`, the penalty falls on the value at a context that has been seen, and on each slope times
    the distance that its feature has moved from there. No feature's unit or offset then matters, and no
    context counts before it has been seen.

    Where contexts are many, `RidgeMoments` take the place of the tables that `fit` reads.
    """

    ridge: float
    # The last column is the constant.
    features: Array
    normalise: bool

    @property
    def size(self) -> int:
        return self.features.shape[1]

    def log_size(self, horizon: int) -> float:
        return self.size * self.arms * math.log(horizon + 1)

    def _origin_at(self, context: Array) -> Array:
        return take(self.features, context).at[-1].set(0)

    def _solve(self, gram: Array, target: Array) -> Array:
        return Cholesky.of(gram + self.ridge * jnp.eye(self.size)).solve(target)

    def fit(self, counts: Array, sums: Array) -> Array:
        rows = self.features
        visits = counts.sum(1)
        if self.normalise:
            origin = self._origin_at(visits.argmax())
            rows = _Scaling(origin, jnp.where(visits[:, None] > 0, abs(rows - origin), 0).max(0))(rows)

        def of_arm(column: tuple[Array, Array]) -> Array:
            plays, centred_sums = column
            return rows @ self._solve((rows.T * plays[None]) @ rows, centred_sums @ rows)

        return jnp.clip(0.5 + in_batch(of_arm, (counts.T, (sums - counts / 2).T)).T, 0, 1)

    def empty_moments(self) -> RidgeMoments:
        return RidgeMoments(
            visits=jnp.zeros(self.contexts, jnp.int32),
            origin=jnp.zeros(self.size),
            least=jnp.full(self.size, jnp.inf, float),
            largest=jnp.full(self.size, -jnp.inf, float),
            grams=jnp.zeros((self.arms, self.size, self.size)),
            targets=jnp.zeros((self.arms, self.size)),
        )

    def add_to_moments(self, moments: RidgeMoments, context: Array, arm: Array, loss: Array) -> RidgeMoments:
        origin = moments.origin
        if self.normalise:
            # From the first context, so that no digits are lost when a fit moves the origin to another.
            origin = rarely(moments.largest[-1] < 0, lambda _: self._origin_at(context), origin)
        row = take(self.features, context) - origin
        return RidgeMoments(
            visits=moments.visits.at[context].add(1, mode="clip"),
            origin=origin,
            least=jnp.minimum(moments.least, row),
            largest=jnp.maximum(moments.largest, row),
            grams=moments.grams.at[arm].add(jnp.outer(row, row), mode="clip"),
            targets=moments.targets.at[arm].add((loss - 0.5) * row, mode="clip"),
        )

    def fit_moments(self, moments: RidgeMoments) -> RidgeFit:
        """The regression of `fit`, in a time that hardly depends on the number of contexts."""
        if not self.normalise:
            coefficients = in_batch(lambda arm: self._solve(*arm), (moments.grams, moments.targets))
            return RidgeFit(coefficients.T, moments.origin)
        origin = self._origin_at(moments.visits.argmax())
        shift = origin - moments.origin
        scale = 1 / _Scaling(shift, jnp.maximum(moments.largest - shift, shift - moments.least)).divisor

        def of_arm(arm: tuple[Array, Array]) -> Array:
            gram, target = arm
            # The constant feature's row and column hold the plain sums.
            gram -= jnp.outer(shift, gram[-1])
            gram -= jnp.outer(gram[:, -1], shift)
            return scale * self._solve(gram * jnp.outer(scale, scale), scale * (target - shift * target[-1]))

        return RidgeFit(in_batch(of_arm, (moments.grams, moments.targets)).T, origin)

    def total_least_loss(self, fit: RidgeFit, visits: Array) -> Array:
        """The sum over the contexts seen of the least predicted loss, each as often as it came."""

        def of_context(context: tuple[Array, Array]) -> Array:
            features, count = context
            return rarely(count > 0, lambda _: count * fit.losses(features).min(), jnp.zeros(()))

        return in_batch(of_context, (self.features, visits)).sum()

    def start(self) -> _RidgeState:
        scaling = _Scaling(jnp.zeros(self.size), jnp.full(self.size, 0 if self.normalise else 1, float))
        return _RidgeState(ArmRidge.start(self.arms, self.size, self.ridge), scaling)

    def predict(self, state: _RidgeState, context: Array) -> Array:
        return jnp.clip(0.5 + state.ridges.coefficients @ state.scaling(take(self.features, context)), 0, 1)

    def learn(self, state: _RidgeState, context: Array, arm: Array, loss: Array) -> _RidgeState:
        ridges, scaling = self._rescaled_for(state, context) if self.normalise else state
        return _RidgeState(ridges.add(arm, scaling(take(self.features, context)), loss - 0.5), scaling)

    def _rescaled_for(self, state: _RidgeState, context: Array) -> _RidgeState:
        """The fit in units that are large enough for this context. The first context is the origin."""
        features = take(self.features, context)

        def is_outside(scaling: _Scaling) -> Array:
            return abs(features - scaling.origin) > _MOST_UNITS * scaling.unit

        def widened(state: _RidgeState) -> _RidgeState:
            origin, unit = state.scaling
            # Only in the first round has the constant no unit.
            origin = jnp.where(unit[-1] > 0, origin, self._origin_at(context))
            distances = abs(features - origin)
            # A feature that has been 0 so far has left no mark on the fit.
            unit = jnp.where(unit > 0, unit, distances)
            is_too_small = is_outside(_Scaling(origin, unit))
            column = is_too_small.argmax()
            ratio = take(unit, column) / take(distances, column)
            ridges = rarely(
                is_too_small.any(), lambda old: old.in_larger_unit(column, ratio, self.ridge), state.ridges
            )
            unit = jnp.where(is_too_small & (np.arange(self.size) == column), distances, unit)
            return _RidgeState(ridges, _Scaling(origin, unit))

        return jax.lax.while_loop(lambda state: is_outside(state.scaling).any(), widened, state)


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
