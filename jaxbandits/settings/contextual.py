"""Contextual bandits: what a learner knows and sees, and the best policy in hindsight."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbandits.core.checks import namespace
from jaxbandits.core.comparators import BestSequence, Tracker
from jaxbandits.core.errors import InputError
from jaxbandits.core.learner import Learner
from jaxbandits.core.problem import Problem, Setting
from jaxbandits_kernels.solvers.numerics import KahanSum, put, take

_MOST_MAPS_TO_LIST = 2**16


class Context(NamedTuple):
    """What a learner sees before it acts."""

    number: Array
    # This context's row of the world's features, if it has any.
    features: Array | None
    # Each arm's predicted value, in the learner's units. Without a predictor, the middle of the bounds.
    predictions: Array


class ContextualLearner(Learner):
    """Sees a `Context`, plays one arm and sees its value alone."""

    @property
    def setting(self) -> Setting:
        return "contextual"


class ContextualProblem(Problem, kw_only=True):
    """A problem whose contexts are numbered from 0 to `contexts` − 1.

    Attributes:
        policies: Each policy's arm in each context, (policies, contexts). None stands for every such map.
        features: A row for each context, or None.
        regressors: Candidate tables of mean losses in [0, 1], (regressors, contexts, arms), or None.
        squared_error: A bound on the mean over rounds of ‖losses − predictions‖²∞, for losses in [0, 1].
        variety: The most distinct pairs of a prediction vector and a loss that one arm has in one context.
    """

    contexts: int
    policies: Any = None
    features: Any = None
    regressors: Any = None
    squared_error: float = 0.25
    variety: int = 1

    @property
    def log_policies(self) -> float:
        """ln N, taken as at least ln 2 so that tunings may divide by it."""
        if self.policies is None:
            return self.contexts * math.log(max(self.actions, 2))
        return math.log(max(len(self.policies), 2))

    def listed_policies(self, user: str) -> Any:
        """The class as an array. `user` names what needs it, in the error if it is too large."""
        if self.policies is not None:
            return self.policies
        if self.contexts * math.log2(self.actions) > math.log2(_MOST_MAPS_TO_LIST):
            raise InputError(
                f"{user} needs a list of policies, but the world has all {self.actions}^{self.contexts} "
                "maps from contexts to arms. Give the world policies=, as an array or a number to draw."
            )
        places = self.actions ** np.arange(self.contexts)
        return (np.arange(self.actions**self.contexts)[:, None] // places % self.actions).astype(np.int32)

    def shared_with(self, other: Any) -> Problem | None:
        """The worlds must have the same classes, but their predictors may differ."""
        error = namespace(self.squared_error, other.squared_error).maximum(
            self.squared_error, other.squared_error
        )
        facts = {"squared_error": error, "variety": self.variety + other.variety}
        return Problem.shared_with(self.replace(**facts), other.replace(**facts))

    def check_fixed(self, play: np.ndarray) -> None:
        if play.shape != (self.contexts,) or not np.isin(play, np.arange(self.actions)).all():
            raise InputError(
                f"The comparator jb.Fixed needs a policy: an arm from 0 to {self.actions - 1} for each of "
                f"the {self.contexts} contexts. It has {np.array2string(play, threshold=12)}."
            )

    def tracker(self, switches: int | None) -> Tracker | None:
        if switches is None:
            return None
        if switches == 0 and self.policies is None:
            return _BestMap(self.contexts, self.actions)
        policies = self.listed_policies("The comparator jb.Switches")
        return _BestPolicies(switches, len(policies), policies)


def cell(table: Array, row: Array, column: Array) -> Array:
    """One entry of a table, as `take` gives one row."""
    return jax.lax.dynamic_slice(table, (row, column), (1, 1), allow_negative_indices=False)[0, 0]


class _BestPolicies(BestSequence):
    """Tracks the best sequence of listed policies."""

    policies: Array

    def update(self, totals: KahanSum, by_action: Any, excess_of: Callable[[Array], Array]) -> KahanSum:
        context, excesses = by_action
        return super().update(totals, excesses[jnp.take(self.policies, context, axis=1)], excess_of)


class _BestMap(Tracker):
    """Tracks the best of all maps, which plays each context's best arm."""

    contexts: int
    actions: int

    def init(self) -> KahanSum:
        return KahanSum.zeros((self.contexts, self.actions))

    def update(self, totals: KahanSum, by_action: Any, excess_of: Callable[[Array], Array]) -> KahanSum:
        context, excesses = by_action
        return put(totals, context, take(totals, context).plus(excesses))

    def total(self, totals: KahanSum) -> KahanSum:
        best = totals.minimum()
        return KahanSum(best.high.sum(), best.low.sum())
