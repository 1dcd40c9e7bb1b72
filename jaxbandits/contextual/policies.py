"""Policy classes, as learners reach them: through a list, or through an ERM oracle.

Contexts are finitely many, so a set of (context, costs) pairs matters only through its total cost for each
context and arm. Oracles take that table, and their time does not grow with the number of rounds.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbandits.core.errors import InputError
from jaxbandits.core.module import Module, static
from jaxbandits.settings.contextual import ContextualProblem
from jaxbandits_kernels.solvers.numerics import in_batch, put, stored, take
from jaxbandits_kernels.solvers.samplers import categorical_from


def indicator(arms: Array, count: int) -> Array:
    """One-hot rows. The arm −1, which marks a failed choice, gives NaN so that the run is reported."""
    return jnp.where(arms[..., None] < 0, jnp.nan, jax.nn.one_hot(arms, count, dtype=float))


def _any_least(values: Array, fraction: Array) -> Array:
    values = stored(values)
    return categorical_from(fraction, (values == values.min()).astype(float))


class Leader(NamedTuple):
    """A policy's arm in this round's context, and its number if the class is a list."""

    arm: Array
    policy: Array | None = None


class PolicyClass(Module, ABC):
    """In each method, the uniform number `fraction` breaks ties. A `tally` keeps costs between rounds."""

    contexts: int
    arms: int

    @abstractmethod
    def best(self, costs: Array, fraction: Array) -> Array:
        """The arms, one for each context, of a policy whose total of (contexts, arms) `costs` is least."""

    def empty_tally(self) -> Any:
        return jnp.zeros((self.contexts, self.arms))

    def leader(self, tally: Any, context: Array, fraction: Array) -> Leader:
        """A policy of least cost so far."""
        return Leader(take(self.best(tally, fraction), context))

    def charge(self, tally: Any, leader: Leader, context: Array, costs: Array) -> Any:
        """The tally after a round in which the arms had these costs."""
        return put(tally, context, take(tally, context) + costs)


class EveryMap(PolicyClass):
    def best(self, costs: Array, fraction: Array) -> Array:
        return in_batch(lambda row: _any_least(row, fraction), costs)

    def leader(self, tally: Array, context: Array, fraction: Array) -> Leader:
        return Leader(_any_least(take(tally, context), fraction))


class OwnOracle(PolicyClass):
    features: Array
    oracle: Callable[..., Array] = static()

    def best(self, costs: Array, fraction: Array) -> Array:
        arms = jnp.asarray(self.oracle(self.features, costs))
        if arms.shape != (self.contexts,) or not jnp.issubdtype(arms.dtype, jnp.integer):
            raise InputError(
                f"oracle(features, costs) must return an integer arm for each of {self.contexts} contexts, "
                f"but returned {arms.dtype} of shape {arms.shape}."
            )
        return jnp.where(((arms >= 0) & (arms < self.arms)).all(), arms.astype(jnp.int32), -1)


def features_of(problem: ContextualProblem) -> Any:
    """What a user's oracle gets: the world's features, or else a one-hot row for each context."""
    return np.eye(problem.contexts) if problem.features is None else problem.features
