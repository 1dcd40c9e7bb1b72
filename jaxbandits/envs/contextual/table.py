"""An oblivious contextual adversary, replayed row by row."""

from typing import Any

import numpy as np
from jax import Array

from jaxbandits.core.checks import float_array, is_traced
from jaxbandits.core.errors import InputError
from jaxbandits.core.module import static
from jaxbandits.core.problem import Problem, Setting
from jaxbandits.core.streams import Draws
from jaxbandits.core.units import Conversion, Units
from jaxbandits.envs.base import RewardsOrLosses
from jaxbandits.envs.contextual.base import ContextualWorld, WithClasses, whole_numbers
from jaxbandits.envs.table import Table
from jaxbandits.settings.contextual import Context, ContextualProblem, cell
from jaxbandits_kernels.solvers.numerics import take

_MOST_CONTEXTS = 10**7


class _ReplayedWorld(ContextualWorld):
    numbers: Array
    feedback: Array
    predictions: Array

    def context(self, state: None, draws: Draws) -> Context:
        return self.context_of(*take((self.numbers, self.predictions), draws.t))

    def row(self, context: Context, draws: Draws) -> Array:
        return draws.t

    def observe(self, context: Context, arm: Array, draws: Draws) -> Array:
        return cell(self.feedback, draws.t, arm)


class ContextualTable(WithClasses, RewardsOrLosses, kw_only=True):
    """A `Table` whose rounds have contexts and predictions. Pass `rewards=` or `losses=`, rounds × arms.

    Regret is counted on the entries, against the best policy so far. Learners are told the predictions'
    total error over the horizon, as the theory assumes. `ContextualBernoulli` describes `policies`,
    `features` and `regressors`.

    Args:
        contexts: Each round's context, numbered from 0. By default each round has its own, and
            `policies` is then a table of experts' advice.
        predictions: An array like the values. By default, the middle of the bounds.
        bounds: (low, high), known before play, that hold every value and prediction.

    Example:
        >>> env = jb.envs.ContextualTable(losses=[[0, 1], [1, 0], [0, 1]], contexts=[0, 1, 0])
    """

    contexts: Any = None
    predictions: Any = None
    bounds: tuple[float, float] = static(default=(0.0, 1.0), kw_only=True)

    def __post_init__(self) -> None:
        name = self._read_values(2)
        self._set("bounds", self.units[1:])
        self.units.check(name, self.values)
        shape = self.values.shape
        contexts = np.arange(shape[0]) if self.contexts is None else self.contexts
        self._set("contexts", whole_numbers("ContextualTable's contexts", contexts, 1, _MOST_CONTEXTS))
        if self.predictions is not None:
            self._set("predictions", float_array("ContextualTable's predictions", self.predictions, 2))
            self.units.check("ContextualTable's predictions", self.predictions)
        for field, wanted in (("contexts", shape[:1]), ("predictions", shape)):
            array = getattr(self, field)
            if array is not None and array.shape != wanted:
                raise InputError(
                    f"ContextualTable's {field} must have shape {wanted}, to match its {self.kind}, but has "
                    f"shape {array.shape}."
                )
        self._read_classes(self._count_contexts(), shape[1])

    def _count_contexts(self) -> int:
        """The classes may cover contexts that no round shows."""
        sizes = []
        for field, axis in {"policies": 1, "features": 0, "regressors": 1}.items():
            if np.iterable(getattr(self, field)):
                shape = float_array(f"ContextualTable's {field}", getattr(self, field)).shape
                if len(shape) > 1:
                    sizes.append(shape[axis])
        if is_traced(self.contexts):
            return max(sizes, default=len(self.contexts))
        return max([*sizes, int(self.contexts.max()) + 1])

    @property
    def units(self) -> Units:
        return Units.within(self.kind, self.bounds)

    @property
    def variation(self) -> float:
        return super().variation if is_traced(self) else float(np.ptp(self.values))

    def _predicted(self, horizon: int) -> Any:
        if self.predictions is None:
            return np.full(self.values[:horizon].shape, sum(self.bounds) / 2)
        return self.predictions[:horizon]

    def problem(self, setting: Setting, horizon: int) -> ContextualProblem:
        arms = Table(**{self.kind: self.values}, bounds=self.bounds).problem("bandit", horizon).actions
        values = self.values[:horizon]
        predicted = self._predicted(horizon)
        error = ((values - predicted) ** 2).max(1).mean() / self.spread**2
        variety = horizon
        if not is_traced(self):
            rows = np.ascontiguousarray(np.column_stack([self.contexts[:horizon], values, predicted]))
            # As bytes, rows sort many times faster than with `axis=0`.
            _, distinct = np.unique(rows.view(f"V{rows[0].nbytes}"), return_index=True)
            variety = int(np.unique_counts(rows[distinct, 0]).counts.max())
        return self._problem(horizon, self._count_contexts(), arms, squared_error=error, variety=variety)

    def prepare(self, problem: Problem, convert: Conversion) -> _ReplayedWorld:
        rows = self.values[: problem.horizon]
        numbers = self.contexts[: problem.horizon]
        predictions = convert(self._predicted(problem.horizon))
        return _ReplayedWorld(self.features, self.units.excess(rows), numbers, convert(rows), predictions)
