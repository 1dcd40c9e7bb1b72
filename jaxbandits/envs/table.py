"""A fixed table of losses or rewards, replayed row by row."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from jax import Array

from jaxbandits.core.checks import is_traced
from jaxbandits.core.environment import ArmWorld
from jaxbandits.core.errors import InputError, one_of
from jaxbandits.core.module import static
from jaxbandits.core.problem import Problem, Setting
from jaxbandits.core.streams import Draws
from jaxbandits.core.units import Conversion, Units
from jaxbandits.envs.base import RewardsOrLosses
from jaxbandits.envs.files.columns import read_columns
from jaxbandits.envs.files.sheet import Source
from jaxbandits_kernels.solvers.numerics import take


class _TableWorld(ArmWorld):
    feedback: Array
    excess: Array
    least: Array

    def least_loss(self, state: None, draws: Draws) -> Array:
        return take(self.least, draws.t)

    def excesses(self, state: None, draws: Draws) -> Array:
        return take(self.excess, draws.t)

    def observe(self, state: None, arm: Array, draws: Draws) -> Array:
        return take(take(self.feedback, draws.t), arm)


class Table(RewardsOrLosses, kw_only=True):
    """An oblivious adversary. Pass a rounds × arms array or DataFrame, as `rewards=` or as `losses=`.

    Regret is counted on the entries, in their own units, against the best column so far.

    Args:
        bounds: (low, high), known before play, that hold every entry. They are never inferred from
            the table, since that would tell the learner about rounds that it has not played.

    Example:
        >>> env = jb.envs.Table(losses=[[0, 5], [3, 1], [2, 2]], bounds=(0, 5))
    """

    bounds: tuple[float, float] = static(default=(0.0, 1.0), kw_only=True)
    smooth = ("actions", "rewards", "losses")

    def __post_init__(self) -> None:
        if isinstance(self.values, pd.DataFrame):
            self._set(self.kind, read_columns(self.values, self.units).values)
        name = self._read_values(2)
        self._set("bounds", self.units[1:])
        self.units.check(name, self.values)

    @classmethod
    def read(
        cls,
        path: Source,
        kind: str = "losses",
        bounds: Any = (0.0, 1.0),
        *,
        columns: Sequence[str | int] | None = None,
        header: bool | None = None,
        decimal: str | None = None,
    ) -> "Table":
        """Read a CSV, TSV, xlsx, Parquet or .npy file, or a DataFrame: a row per round, a column per arm.

        Titles, empty rows, and index, date and label columns are left out. A file that could be read
        in two ways is refused, with the option below that settles it.

        Args:
            kind: "losses" or "rewards".
            columns: The arms, by name or by position from 0.
            header: Whether the first row names the columns.
            decimal: "." or ",". The other mark then separates thousands.
        """
        one_of("kind", kind, ("losses", "rewards"))
        values = read_columns(path, Units.within(kind, bounds), columns, header, decimal).values
        return cls(**{kind: values}, bounds=bounds)

    @property
    def units(self) -> Units:
        return Units.within(self.kind, self.bounds)

    @property
    def variation(self) -> float:
        return super().variation if is_traced(self) else float(np.ptp(self.values))

    def problem(self, setting: Setting, horizon: int) -> Problem:
        rounds, arms = self.values.shape
        if horizon > rounds:
            raise InputError(
                f"horizon is {horizon:,}, but the table has {rounds:,} rows. Use horizon={rounds} or less."
            )
        return Problem(setting, horizon, arms)

    def prepare(self, problem: Problem, convert: Conversion) -> _TableWorld:
        rows = self.values[: problem.horizon]
        return _TableWorld(convert(rows), self.units.excess(rows), self.units.least_loss(rows))
