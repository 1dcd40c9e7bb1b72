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


def one_hot(arms: Array, count: int) -> Array:
    """One-hot rows. The arm −1, which marks a failed choice, gives NaN so that the run is reported."""
    return jnp.where(arms[..., None] < 0, jnp.nan, jax.nn.one_hot(arms, count, dtype=float))


def _random_argmin(values: Array, fraction: Array) -> Array:
    values = stored(values)
    return categorical_from(fraction, (values == values.min()).astype(float))


class Leader(NamedTuple):
    """A policy's arm in this round's context, and its number if the class is a list."""

    arm: Array
    policy: Array | None = None


class PolicyClass(Module, ABC):
    """A class of policies, with a search for the one of least cost.

    In each method the uniform number `fraction` breaks ties. `totals` are the costs so far, in whatever form
    makes the class's search fast.
    """

    contexts: int
    arms: int

    @abstractmethod
    def best(self, costs: Array, fraction: Array) -> Array:
        """The arms, one for each context, of a policy whose total of (contexts, arms) `costs` is least."""

    def zero_totals(self) -> Any:
        """The totals before the first round."""
        return jnp.zeros((self.contexts, self.arms))

    def leader(self, totals: Any, context: Array, fraction: Array) -> Leader:
        """A policy of least cost so far."""
        return Leader(take(self.best(totals, fraction), context))

    def add_costs(self, totals: Any, leader: Leader, context: Array, costs: Array) -> Any:
        """The totals after a round in which the arms had these costs."""
        return put(totals, context, take(totals, context) + costs)


class EveryMap(PolicyClass):
    """All maps from contexts to arms, so that each context's best arm is found on its own."""

    def best(self, costs: Array, fraction: Array) -> Array:
        return in_batch(lambda row: _random_argmin(row, fraction), costs)

    def leader(self, totals: Array, context: Array, fraction: Array) -> Leader:
        return Leader(_random_argmin(take(totals, context), fraction))


class UserOracle(PolicyClass):
    """The class that a user's `oracle(features, costs)` searches."""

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
