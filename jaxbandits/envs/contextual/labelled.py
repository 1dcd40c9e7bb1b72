"""A classification data set, replayed as a contextual bandit."""

from collections.abc import Sequence
from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array

from jaxbandits.core.checks import float_array
from jaxbandits.core.environment import Outcome, World
from jaxbandits.core.errors import InputError, one_of
from jaxbandits.core.module import static
from jaxbandits.core.problem import Problem, Setting
from jaxbandits.core.streams import Draws
from jaxbandits.core.units import Conversion, Units
from jaxbandits.envs.contextual.base import WithClasses, arm_of, draw_below
from jaxbandits.envs.contextual.labelled_file import read_labelled
from jaxbandits.envs.files.sheet import Source
from jaxbandits.settings.contextual import Context, ContextualProblem
from jaxbandits_kernels.solvers.numerics import put, take

_ORDERS = ("sampled", "shuffled", "given")
_MOST_CLASSES = 1000


class _LabelledWorld(World):
    """When it shuffles, its state lists the rows, and those played in this pass come first."""

    features: Array
    labels: Array
    arms: int
    order: str
    convert: Conversion

    def init(self, draws: Draws) -> Array | None:
        return jnp.arange(len(self.labels), dtype=jnp.int32) if self.order == "shuffled" else None

    def _place(self, draws: Draws) -> Array:
        """Where this round's row is: in the table, or in the state's list if it shuffles."""
        rows = len(self.labels)
        if self.order == "sampled":
            return draw_below(rows, draws.independent("context"))
        played = draws.t % rows
        if self.order == "given":
            return played
        return played + draw_below(rows - played, draws.independent("context"))

    def context(self, state: Array | None, draws: Draws) -> Context:
        place = self._place(draws)
        number = place if state is None else take(state, place)
        return Context(number, take(self.features, number), jnp.broadcast_to(self.convert(0.5), self.arms))

    def step(self, state: Any, context: Context, action: Array, draws: Draws) -> tuple[Any, Outcome]:
        if state is not None:
            played = draws.t % len(state)
            state = put(put(state, self._place(draws), take(state, played)), played, context.number)
        label = take(self.labels, context.number)
        mistake = (arm_of(action, context) != label).astype(float)
        by_action: Any = context.number, (np.arange(self.arms, dtype=np.int32) != label).astype(float)
        return state, Outcome(self.convert(mistake), mistake, by_action)


class LabelledTable(WithClasses, kw_only=True):
    """Each row is a context, and each class an arm. Playing any arm but the row's label has a loss of 1.

    Regret is the number of mistakes. With `comparator="static"`, those of the best policy are subtracted.

    Args:
        features: A rows × columns array. Each column is scaled to mean 0 and variance 1 over all rows,
            and NaN takes its column's mean. No label is used for this.
        labels: Each row's class, as text or numbers. Arms follow their sorted order, listed in `classes`.
        order: "sampled" draws rows with replacement. "shuffled" plays every row once in each pass, in an
            order of the run's own. "given" keeps the table's order, which is often sorted by class.
        policies: An array as in `ContextualBernoulli`, or a number of nearest-prototype rules to draw from
            a fixed seed. Each takes a random row as each class's prototype, without reading its label.
            None stands for every map from rows to classes.

    Example:
        >>> env = jb.envs.LabelledTable(features=[[1, 200], [2, 180], [9, 30]], labels=["cat", "cat", "dog"])
        >>> env.classes
        ('cat', 'dog')
    """

    labels: Any = None
    order: str = "sampled"
    policies: Any = 1000
    classes: tuple[Any, ...] = static(default=(), kw_only=True)
    comparator: ClassVar[str] = "dynamic"

    def __post_init__(self) -> None:
        one_of("LabelledTable's order", self.order, _ORDERS)
        if self.features is None or self.labels is None:
            raise InputError("LabelledTable needs features= and labels=. For a file, use LabelledTable.read.")
        self._set("features", _standardised(float_array("LabelledTable's features", self.features, 2)))
        labels = np.asarray(self.labels, object)
        rows = len(self.features)
        if labels.shape != (rows,):
            raise InputError(
                f"LabelledTable needs {rows:,} labels, one for each row, but they have shape {labels.shape}."
            )
        arms, classes = pd.factorize(labels, sort=True)
        if (arms < 0).any():
            raise InputError(f"LabelledTable's labels[{arms.argmin()}] is missing. Leave that row out.")
        if not 2 <= len(classes) <= _MOST_CLASSES:
            raise InputError(
                f"LabelledTable needs from 2 to {_MOST_CLASSES:,} classes, but has {len(classes):,}."
            )
        # A copy made by `replace` has the arms as its labels, and the names already.
        if len(self.classes) != len(classes) or classes.tolist() != list(range(len(classes))):
            self._set("classes", tuple(classes.tolist()))
        self._set("classes", tuple(self.classes))
        self._set("labels", arms.astype(np.int32))
        self._read_classes(rows, len(classes))

    @classmethod
    def read(
        cls,
        path: Source,
        label: str | int | None = None,
        *,
        columns: Sequence[str | int] | None = None,
        order: str = "sampled",
        policies: Any = 1000,
        header: bool | None = None,
        decimal: str | None = None,
    ) -> "LabelledTable":
        """Read a CSV, TSV, xlsx, Parquet or .npy file, or a DataFrame, with a row per example.

        A column of text gives a feature for each of its values. Missing features take their column's mean.
        Row numbers, names and dates are left out, since in a sorted file they would give the class away.

        Args:
            label: The column of classes, by name or by position from 0.
            columns: The features, likewise. By default, all other columns.
            header: Whether the first row names the columns.
            decimal: "." or ",". The other mark then separates thousands.
        """
        features, labels = read_labelled(path, label, columns, header, decimal)
        return cls(features=features, labels=labels, order=order, policies=policies)

    def _draw_policies(self, count: int, contexts: int, arms: int) -> np.ndarray:
        def rule(rows: np.ndarray) -> np.ndarray:
            prototypes = self.features[rows]
            return ((prototypes**2).sum(1) - 2 * self.features @ prototypes.T).argmin(1)

        random = np.random.default_rng(0)
        return np.array([rule(random.choice(contexts, arms, replace=False)) for _ in range(count)])

    @property
    def units(self) -> Units:
        return Units("losses", 0.0, 1.0)

    def problem(self, setting: Setting, horizon: int) -> ContextualProblem:
        return self._problem(horizon, len(self.labels), len(self.classes))

    def prepare(self, problem: Problem, convert: Conversion) -> _LabelledWorld:
        return _LabelledWorld(self.features, self.labels, problem.actions, self.order, convert)


def _standardised(features: np.ndarray) -> np.ndarray:
    if np.isinf(features).any():
        row, column = np.argwhere(np.isinf(features))[0]
        raise InputError(
            f"LabelledTable's features[{row}, {column}] is infinite. Use NaN for a missing value."
        )
    known = np.ma.masked_invalid(features)
    centred = np.where((known.max(0) > known.min(0)).filled(False), (known - known.mean(0)).filled(0), 0)
    return centred / np.where(centred.any(0), centred.std(0), 1)
