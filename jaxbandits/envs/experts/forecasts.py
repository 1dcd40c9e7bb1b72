"""A user's forecasts and targets, replayed row by row."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array

from jaxbandits.core.checks import FINITE, float_array, is_traced, whole_number
from jaxbandits.core.environment import Environment, Outcome, World
from jaxbandits.core.errors import InputError, one_of
from jaxbandits.core.module import static
from jaxbandits.core.problem import Problem, Setting
from jaxbandits.core.streams import Draws
from jaxbandits.core.units import Conversion, Signal, Units
from jaxbandits.envs.files.columns import read_columns
from jaxbandits.envs.files.sheet import Source
from jaxbandits_kernels.solvers.numerics import take

LOSSES: dict[str, Callable[[Any], Any]] = {"squared": lambda errors: errors**2, "absolute": abs}


class _ForecastWorld(World):
    errors: Array
    loss: str
    gradient: bool
    convert: Conversion
    rescales: bool

    def init(self, draws: Draws) -> Array:
        """The state is the largest feedback so far."""
        return jnp.zeros(())

    def step(self, state: Array, context: None, action: Array, draws: Draws) -> tuple[Array, Outcome]:
        errors = take(self.errors, draws.t)
        error = action @ errors
        feedback = losses = LOSSES[self.loss](errors)
        if self.gradient:
            feedback = (2 * error if self.loss == "squared" else jnp.sign(error)) * (errors - error)
            # Forecasts that agree differ from their mix by rounding alone, which rescaling would blow up.
            feedback = jnp.where(errors.min() < errors.max(), feedback, 0)
        if self.rescales:
            state = jnp.maximum(state, abs(feedback).max())
            feedback /= jnp.where(state > 0, state, 1)
        least = losses.min()
        loss = LOSSES[self.loss](error)
        return state, Outcome(self.convert(feedback), loss - least, losses - least, value=loss)


class Forecasts(Environment):
    """Each round the learner predicts with its weighted mix of the experts' forecasts.

    Regret is the mix's total loss less the best expert's, in the data's own units, and may be negative.
    A learner that needs bounds gets its feedback divided by the largest seen so far, which uses no later
    row. `jb.replay` returns the weights and predictions over time.

    Args:
        forecasts: A rounds × experts array or DataFrame.
        targets: The value that came true in each round.
        loss: "squared" or "absolute".
        gradient: Whether an expert's feedback is the loss's slope at the mix, times its forecast's
            distance from the mix. The learner then competes with the best fixed mix. If not, the
            feedback is the expert's own loss.
        names: The experts' names; by default a DataFrame's columns.

    Example:
        >>> env = jb.envs.Forecasts([[9, 12], [14, 19], [11, 11]], targets=[10, 16, 12])
    """

    forecasts: Any
    targets: Any
    loss: str = "squared"
    gradient: bool = True
    names: Sequence[str] | None = static(default=None)
    settings: ClassVar[tuple[Setting, ...]] = ("experts",)

    def __post_init__(self) -> None:
        super().__post_init__()
        one_of("Forecasts' loss", self.loss, LOSSES)
        names = self.names
        indices = [
            each.index
            for each in (self.forecasts, self.targets)
            if isinstance(each, pd.DataFrame | pd.Series)
        ]
        if isinstance(self.forecasts, pd.DataFrame):
            table = read_columns(self.forecasts, Units("losses"))
            names = table.names if names is None else names
            self._set("forecasts", table.values)
        for name, ranks in (("forecasts", [2]), ("targets", [1, 2])):
            self._set(name, float_array(name, getattr(self, name), *ranks))
            FINITE.check(name, getattr(self, name), "Fill it in, or delete the row.")
        rounds, experts = self.forecasts.shape
        if self.targets.shape not in ((rounds,), (rounds, 1)):
            raise InputError(
                f"There are {rounds:,} rows of forecasts, so targets must hold as many numbers, but has "
                f"shape {self.targets.shape}."
            )
        if len(indices) == 2 and not indices[0].equals(indices[1]):
            raise InputError("forecasts and targets have different indices. Align them, or pass arrays.")
        self._set("targets", self.targets.reshape(rounds))
        self._set("names", None if names is None else tuple(map(str, names)))
        if self.names is not None and len(self.names) != experts:
            raise InputError(f"There are {experts} experts, but {len(self.names)} names.")

    @classmethod
    def read(
        cls,
        path: Source,
        target: str | int | None = None,
        *,
        targets_path: Source | None = None,
        loss: str = "squared",
        gradient: bool = True,
        columns: Sequence[str | int] | None = None,
        header: bool | None = None,
        decimal: str | None = None,
    ) -> "Forecasts":
        """Read a file with a column per expert, as `Table.read` does.

        Args:
            target: The column of targets, by name or by position from 0.
            targets_path: The file that holds the targets, if another does.
        """
        if target is None and targets_path is None:
            raise InputError("Name the column of targets with target=, or their file with targets_path=.")
        if targets_path is None:
            table = read_columns(path, Units("losses"), columns, header, decimal, also=target)
            names = table.names[:-1]
            forecasts = table.values[:, :-1]
            targets = table.values[:, -1]
        else:
            names, forecasts = read_columns(path, Units("losses"), columns, header, decimal)
            chosen = None if target is None else [target]
            targets = read_columns(targets_path, Units("losses"), chosen, header, decimal).values
            if targets.shape[1] > 1:
                raise InputError(
                    "The table of targets has several columns of numbers. Name one with target=."
                )
        return cls(forecasts, targets, loss, gradient, names)

    def smooth_in(self) -> frozenset[str]:
        jumps = self.gradient and self.loss == "absolute"
        return frozenset(() if jumps else ("actions", "forecasts", "targets"))

    @property
    def errors(self) -> Any:
        return self.forecasts - self.targets[:, None]

    def best_mix(self, horizon: int | None = None) -> np.ndarray:
        """The fixed weights with the least total loss, in hindsight. Pass them to `jb.Fixed`."""
        from scipy import optimize, sparse  # slow to import

        errors = self.errors[: None if horizon is None else whole_number("horizon", horizon, 1)]
        rounds, experts = errors.shape
        errors = errors / (abs(errors).max() or 1)
        if self.loss == "squared":
            # Among x ≥ 0, ‖Ex‖² + (Σx − 1)² is least at a multiple of the best mix.
            weights = optimize.nnls(np.vstack([errors, np.ones(experts)]), np.append(np.zeros(rounds), 1))[0]
        else:
            # The dual has one constraint per expert, whose multipliers are the weights.
            limits = sparse.csr_array(np.column_stack([-errors.T, np.ones(experts)]))
            bounds = [(-1, 1)] * rounds + [(None, None)]
            found = optimize.linprog(
                np.append(np.zeros(rounds), -1), limits, np.zeros(experts), bounds=bounds
            )
            weights = abs(found.ineqlin.marginals)
        return weights / weights.sum()

    @property
    def units(self) -> Units:
        return Units("losses")

    @property
    def variation(self) -> float:
        return 1.0 if is_traced(self) else float(LOSSES[self.loss](self.errors).max())

    @property
    def has_bounded_feedback(self) -> bool:
        return True

    def problem(self, setting: Setting, horizon: int) -> Problem:
        rounds, experts = self.forecasts.shape
        if horizon > rounds:
            raise InputError(f"horizon is {horizon:,}, but there are {rounds:,} rows of forecasts.")
        return Problem(setting, horizon, experts)

    def prepare(self, problem: Problem, convert: Conversion) -> _ForecastWorld:
        return _ForecastWorld(self.errors[: problem.horizon], self.loss, self.gradient, convert, False)

    def world_for(self, problem: Problem, signal: Signal) -> _ForecastWorld:
        convert = Units("losses", -1.0 if self.gradient else 0.0, 1.0).conversion(signal)
        return self.prepare(problem, convert).replace(rescales=signal.needs_bounds)
