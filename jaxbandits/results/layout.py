"""The variables and attributes of a result. `docs/results.md` describes them for readers."""

import json
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from jaxbandits.results.curves import Curves
from jaxbandits.results.storage import FORMAT_VERSION

DIMENSIONS = ("learner", "run", "kept_run", "t")
REGRET_VARIABLES = ("final_regret", "mean_regret", "stderr", "curves")


class Quantity(NamedTuple):
    """What is recorded beside regret."""

    name: str
    shape: Sequence[int]
    dims: Sequence[str]


def quantity_variables(name: str) -> tuple[str, str, str]:
    """The names of a quantity's mean, its standard error, and its kept curves."""
    return name, f"{name}_stderr", f"{name}_curves"


def recorded_names(data: xr.Dataset) -> list[str]:
    return [name for name in map(str, data) if all(each in data for each in quantity_variables(name))]


def final_regrets(data: xr.Dataset) -> dict[str, np.ndarray]:
    """Each learner's, without the NaN that pads those of an unfinished study."""
    rows = zip(data["learner"].values.tolist(), data["final_regret"].values, strict=True)
    return {label: row[~np.isnan(row)] if "unfinished" in data.attrs else row for label, row in rows}


def hyperparameters(data: xr.Dataset) -> dict[str, dict[str, Any]]:
    fields = map(json.loads, data["hyperparameters"].values)
    return dict(zip(data["learner"].values.tolist(), fields, strict=True))


def records_per_checkpoint(quantities: Sequence[Quantity]) -> int:
    return 1 + sum(math.prod(quantity.shape) for quantity in quantities)


class LearnerFacts(NamedTuple):
    """How one learner was run. Each field is a variable of the result."""

    # As JSON.
    hyperparameters: str
    horizon_tuned: bool
    backend: str
    backend_reason: str
    device: str
    precision: str


def _stacked(arrays: Sequence[np.ndarray]) -> np.ndarray:
    """Those of a learner with fewer runs than another end in NaN."""
    stacked = np.full((len(arrays), max(map(len, arrays)), *arrays[0].shape[1:]), np.nan)
    for row, array in zip(stacked, arrays, strict=True):
        row[: len(array)] = array
    return stacked


def assemble(
    attributes: Mapping[str, Any],
    checkpoints: Sequence[int],
    quantities: Sequence[Quantity],
    learners: Mapping[str, tuple[LearnerFacts, Curves]],
) -> xr.Dataset:
    facts, curves = zip(*learners.values(), strict=True)
    moments = np.array([each.mean_and_stderr() for each in curves])
    kept = _stacked([each.kept[: each.seen] for each in curves])
    # The last axis of each holds a checkpoint's records: the quantities' entries, and then the regret.
    by_record = [
        array.reshape(*array.shape[:-1], len(checkpoints), records_per_checkpoint(quantities))
        for array in (moments[:, 0], moments[:, 1], kept)
    ]
    leading_dims = [("learner", "t"), ("learner", "t"), ("learner", "kept_run", "t")]
    variables: dict[str, Any] = {
        "final_regret": (("learner", "run"), _stacked([each.final[: each.seen] for each in curves]))
    }
    for name, dims, array in zip(REGRET_VARIABLES[1:], leading_dims, by_record, strict=True):
        variables[name] = dims, np.ascontiguousarray(array[..., -1])
    for name, column in zip(LearnerFacts._fields, zip(*facts, strict=True), strict=True):
        variables[name] = ("learner",), np.array(column)
    coordinates: dict[str, Any] = {"learner": list(learners), "t": np.array(checkpoints, np.int64)}
    first = 0
    for quantity in quantities:
        stop = first + math.prod(quantity.shape)
        for name, dims, array in zip(quantity_variables(quantity.name), leading_dims, by_record, strict=True):
            variables[name] = (
                (*dims, *quantity.dims),
                array[..., first:stop].reshape(*array.shape[:-1], *quantity.shape),
            )
        coordinates |= {dim: np.arange(size) for dim, size in zip(quantity.dims, quantity.shape, strict=True)}
        first = stop
    return xr.Dataset(variables, coordinates, {"format_version": FORMAT_VERSION, **attributes})
