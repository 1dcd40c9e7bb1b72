"""The classes of policies and regressors, and the features, that a user gives a contextual world."""

from typing import Any, ClassVar

import numpy as np

from jaxbandits.core.checks import FINITE, Interval, fails, float_array, whole_number
from jaxbandits.core.environment import Environment
from jaxbandits.core.errors import InputError
from jaxbandits.core.problem import Setting
from jaxbandits.core.units import Signal
from jaxbandits.settings.contextual import ContextualProblem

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
