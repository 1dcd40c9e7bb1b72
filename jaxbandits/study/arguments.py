"""The checked arguments of a study."""

import json
from collections import Counter
from collections.abc import Collection, Mapping, Sequence, Sized
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from jaxbandits.core.checks import POSITIVE, float_array, whole_number
from jaxbandits.core.comparators import Comparator
from jaxbandits.core.environment import Environment
from jaxbandits.core.errors import InputError, one_of
from jaxbandits.core.learner import Learner
from jaxbandits.core.module import describe
from jaxbandits.core.streams import seed_key_data
from jaxbandits.engine.backends.choice import Request
from jaxbandits.engine.precision import PRECISIONS
from jaxbandits.metrics import Metric, Value
from jaxbandits.results.grid import VARIABLES_BY_CELL, cell_name
from jaxbandits.results.layout import DIMENSIONS, REGRET_VARIABLES, LearnerFacts, Quantity, quantity_variables
from jaxbandits.study.learners import Learners, labelled

MAX_RUNS = 10**9
MAX_CHECKPOINTS = 10_000
_NETCDF_NAMES = ("CLASS", "NAME", "DIMENSION_LIST", "REFERENCE_LIST")
_TAKEN_NAMES = (
    *DIMENSIONS,
    *REGRET_VARIABLES,
    *LearnerFacts._fields,
    *VARIABLES_BY_CELL.values(),
    "regret",
    "checksums",
)


@dataclass
class Options:
    """The arguments of `simulate` that all the cells of a grid share."""

    runs: int
    seed: int
    backend: str
    device: str
    comparator: Comparator | None
    checkpoints: Sequence[int] | None
    record: Any
    keep_curves: int
    precision: str
    progress: bool | None
    threads: int | None
    block_size: int | None
    until_stderr: float | None
    max_runs: int

    def __post_init__(self) -> None:
        self.runs = whole_number("runs", self.runs, 1, MAX_RUNS)
        seed_key_data(self.seed)
        self.seed = int(self.seed)
        self.request = Request.of(self.backend, self.device)
        self.record = _metrics(self.record)
        self.keep_curves = whole_number("keep_curves", self.keep_curves, 0)
        one_of("precision", self.precision, PRECISIONS)
        if self.threads is not None:
            self.threads = whole_number("threads", self.threads, 1, 4096)
        if self.block_size is not None:
            self.block_size = whole_number("block_size", self.block_size, 1)
        if self.until_stderr is not None:
            POSITIVE.check("until_stderr", float_array("until_stderr", self.until_stderr, 0))
            self.max_runs = whole_number("max_runs", self.max_runs, 1, MAX_RUNS)


def require_distinct_names(quantities: Sequence[Quantity], axes: Collection[str]) -> None:
    """The variables and dimensions of a result share one set of names."""
    dims = {dim for quantity in quantities for dim in quantity.dims}
    variables = [name for quantity in quantities for name in quantity_variables(quantity.name)]
    name, count = Counter([*_TAKEN_NAMES, *dims, *variables, *axes]).most_common(1)[0]
    if count > 1:
        raise InputError(
            f"The result has another use for the name {name!r}, as a variable or a dimension. "
            "Rename that axis or recorded quantity."
        )


def _metrics(record: Any) -> dict[str, Metric]:
    if record is None:
        return {}
    if not isinstance(record, Mapping):
        raise InputError(
            f"record must be a dictionary, such as {{'pulls': jb.metrics.Pulls()}}, but is {record!r}."
        )
    metrics = {}
    for name, quantity in record.items():
        if not isinstance(name, str) or not name.strip() or "/" in name or not name.isprintable():
            raise InputError(f"A name in record must be printable text without a '/', but is {name!r}.")
        if name.startswith("_") or name in _NETCDF_NAMES:
            raise InputError(f"A result's file cannot hold the name {name!r} in record. Choose another.")
        if isinstance(quantity, type) or not (isinstance(quantity, Metric) or callable(quantity)):
            hint = f" Did you mean {quantity.__name__}()?" if isinstance(quantity, type) else ""
            raise InputError(
                f"record[{name!r}] must be a function of a step or one of jb.metrics, "
                f"but is {quantity!r}.{hint}"
            )
        metrics[name] = quantity if isinstance(quantity, Metric) else Value(quantity)
    return metrics


@dataclass(frozen=True)
class Study:
    """Some learners in one environment, at one horizon."""

    learners: dict[str, Learner]
    env: Environment
    horizon: int
    checkpoints: tuple[int, ...]
    out: Path | None
    # Where it lies, if it is a cell of a grid.
    coordinates: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, learners: Learners, env: Environment, horizon: Any, checkpoints: Any, out: Any) -> "Study":
        horizon = whole_number("horizon", horizon, 1)
        rounds = tuple(_checkpoints(checkpoints, horizon).tolist())
        return cls(labelled(learners), env, horizon, rounds, None if out is None else Path(out))

    @property
    def cell(self) -> str:
        """Its coordinates, for messages."""
        return cell_name(self.coordinates)

    def attributes(self, options: Options) -> dict[str, Any]:
        """Those of its result that say what it is a study of."""
        return {
            "environment": json.dumps(describe(self.env)),
            "values": self.env.units.kind,
            "comparator": str(options.comparator or self.env.comparator),
            "horizon": self.horizon,
            "seed": np.uint64(options.seed),
        }


def _checkpoints(asked: Sequence[int] | None, horizon: int) -> np.ndarray:
    if asked is None:
        even = np.ceil(np.arange(1, 101) * horizon / 100)
        return np.union1d(even, np.round(10 ** np.arange(0, np.log10(even[0]), 0.2))).astype(np.int64)
    if not isinstance(asked, Sized) or len(asked) > MAX_CHECKPOINTS:
        raise InputError(
            f"checkpoints must be a list of at most {MAX_CHECKPOINTS:,} rounds, such as [10, 100]."
        )
    return np.unique([horizon, *(whole_number("Each of checkpoints", t, 1, horizon) for t in asked)])
