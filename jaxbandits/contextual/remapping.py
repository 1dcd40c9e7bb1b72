"""Action remapping (3.14 of the thesis), which keeps play among the arms predicted to be nearly best."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbandits.core.checks import NON_NEGATIVE, UNIT, namespace
from jaxbandits.core.estimates import importance_weighted
from jaxbandits.core.module import real
from jaxbandits.settings.contextual import ContextualLearner, ContextualProblem
from jaxbandits_kernels.solvers.numerics import take

# The tunings divide by the predictor's error.
_LEAST_ERROR = 1e-6


class Remapping(NamedTuple):
    """φ keeps each arm in `kept`, and sends the others to `best_arm`, the first of least predicted loss."""

    predictions: Array
    best_arm: Array
    kept: Array

    @classmethod
    def of(cls, predictions: Array, sigma: float) -> "Remapping":
        return cls(
            predictions, predictions.argmin().astype(jnp.int32), predictions <= predictions.min() + sigma
        )

    def at_image(self, values: Array) -> Array:
        """values(φ(a)), for each arm a."""
        return jnp.where(self.kept, values, take(values, self.best_arm))

    def probabilities(self, weights: Array, mu: float) -> Array:
        """The law of φ(a) for a ∝ `weights`, mixed with a share `mu` of uniform play on the kept arms."""
        moved = jnp.where(self.kept, 0, weights).sum()
        is_best_arm = np.arange(len(weights), dtype=np.int32) == self.best_arm
        image = weights + jnp.where(is_best_arm, moved, 0)
        return jnp.where(self.kept, image * ((1 - mu) / weights.sum()) + mu / self.kept.sum(dtype=float), 0)

    def estimates(self, probabilities: Array, arm: Array, loss: Array) -> Array:
        """ℓ̃(φ(a)) for each arm a: the variance-reduced estimate, less the least prediction."""
        prediction_error = importance_weighted(probabilities, arm, loss - take(self.predictions, arm))
        return self.at_image(prediction_error + (self.predictions - self.predictions.min()))


class WithRemapping(ContextualLearner, kw_only=True):
    """The hyperparameters of a learner that remaps its actions."""

    sigma: float = real(NON_NEGATIVE, default=None)
    mu: float = real(UNIT, default=None)
    error: float = real(NON_NEGATIVE, default=None, indirect=True)

    def _total_error(self, problem: ContextualProblem) -> Any:
        error = problem.squared_error * problem.horizon if self.error is None else self.error
        return namespace(error).maximum(error, _LEAST_ERROR)
