"""What contextual worlds share: the classes and features that a user gives them, and their round."""

from abc import abstractmethod
from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxbandits.core.checks import FINITE, Interval, fails, float_array, whole_number
from jaxbandits.core.environment import Environment, Outcome, World
from jaxbandits.core.errors import InputError
from jaxbandits.core.problem import Setting
from jaxbandits.core.streams import Draws
from jaxbandits.core.units import Signal
from jaxbandits.settings.contextual import Context, ContextualProblem, cell
from jaxbandits_kernels.solvers.numerics import take
from jaxbandits_kernels.solvers.samplers import uniform_from

_MOST_POLICY_ENTRIES = 10**8


def check_class_size(name: str, policies: int, contexts: int) -> None:
    if policies * contexts > _MOST_POLICY_ENTRIES:
        raise InputError(
            f"{name} would list {policies:,} policies on {contexts:,} contexts, but their product may be at "
            f"most {_MOST_POLICY_ENTRIES:,}."
        )


def whole_numbers(name: str, values: Any, rank: int, below: int) -> Any:
    """`values` as an int32 array, with entries from 0 up to `below`."""
    array = float_array(name, values, rank)
    Interval(0, below - 1).check(name, array, "They are numbered from 0.")
    if fails(array != array.round(), array):
        raise InputError(f"{name} must be whole numbers, but one is {array[array % 1 > 0][0]:g}.")
    return array.astype(np.int32)


class WithClasses(Environment, kw_only=True):
    """A contextual world to which the user may give policies, features and regressors."""

    policies: Any = None
    features: Any = None
    regressors: Any = None
    settings: ClassVar[tuple[Setting, ...]] = ("contextual",)

    def _draw_policies(self, count: int, contexts: int, arms: int) -> np.ndarray:
        return np.random.default_rng(0).integers(arms, size=(count, contexts))

    def _read_classes(self, contexts: int, arms: int) -> None:
        def name(field: str) -> str:
            return f"{type(self).__name__}'s {field}"

        def store(field: str, array: Any, fits: bool, wanted: str) -> None:
            if not fits:
                raise InputError(f"{name(field)} must have shape {wanted}, but has shape {array.shape}.")
            self._set(field, array)

        if self.features is not None:
            features = float_array(name("features"), self.features, 2)
            FINITE.check(name("features"), features)
            store("features", features, len(features) == contexts, f"({contexts} contexts, any)")
        if self.regressors is not None:
            tables = float_array(name("regressors"), self.regressors, 3)
            self.units.check(name("regressors"), tables)
            fits = tables.shape[1:] == (contexts, arms)
            store("regressors", tables, fits, f"(any, {contexts} contexts, {arms} arms)")
        if self.policies is not None:
            policies = self.policies
            if np.isscalar(policies):
                count = whole_number(name("policies"), policies, 1)
                check_class_size(type(self).__name__, count, contexts)
                policies = self._draw_policies(count, contexts, arms)
            policies = whole_numbers(name("policies"), policies, 2, arms)
            store("policies", policies, policies.shape[1] == contexts, f"(any, {contexts} contexts)")

    def _problem(self, horizon: int, contexts: int, arms: int, **facts: Any) -> ContextualProblem:
        as_losses = self.units.conversion(Signal.LOSSES)
        return ContextualProblem(
            "contextual",
            horizon,
            arms,
            contexts=contexts,
            policies=self.policies,
            features=self.features,
            regressors=None if self.regressors is None else as_losses(self.regressors),
            **facts,
        )


def draw_below(size: ArrayLike, draws: Draws) -> Array:
    """One of the first `size` whole numbers, uniformly."""
    return jnp.minimum((uniform_from(draws.bits(0)) * size).astype(jnp.int32), size - 1)


def arm_of(action: Array, context: Context) -> Array:
    """A learner plays an arm, but the comparator `Fixed` a whole policy."""
    return take(action, context.number).astype(jnp.int32) if action.ndim else action


class ContextualWorld(World):
    """A world whose excesses are rows of the table `excess`."""

    features: Array | None
    excess: Array

    @abstractmethod
    def observe(self, context: Context, arm: Array, draws: Draws) -> Array:
        """One arm's realised value, in the learner's units."""

    def row(self, context: Context, draws: Draws) -> Array:
        """Which row of `excess` holds this round's excesses."""
        return context.number

    def context_of(self, number: Array, predictions: ArrayLike) -> Context:
        """What the learner sees of the context with this number."""
        return Context(
            number, take(self.features, number), jnp.broadcast_to(predictions, self.excess.shape[1:])
        )

    def step(self, state: Any, context: Context, action: Array, draws: Draws) -> tuple[Any, Outcome]:
        arm = arm_of(action, context)
        row = self.row(context, draws)
        by_action: Any = context.number, take(self.excess, row)
        return state, Outcome(self.observe(context, arm, draws), cell(self.excess, row, arm), by_action)
