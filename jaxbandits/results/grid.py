"""The results of a study at every combination of some parameters' values."""

from __future__ import annotations

import numbers
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from jaxbandits.core.errors import InputError, one_of
from jaxbandits.results import storage, tables
from jaxbandits.results.reportable import Reportable
from jaxbandits.results.result import Result
from jaxbandits.results.selection import Cells, matching_coordinate
from jaxbandits.results.sweeps import is_number, swept_fields
from jaxbandits.text import printable

# The attributes of a result that may differ from cell to cell. A grid has them as variables.
VARIABLES_BY_CELL = {"environment": "environment_fields", "comparator": "comparator", "runs": "runs"}


def cell_name(coordinates: Mapping[str, Any]) -> str:
    return ", ".join(
        str(value) if name == "environment" else f"{name}={value}" for name, value in coordinates.items()
    )


@dataclass(frozen=True, eq=False, repr=False)
class Grid(Reportable):
    """A `Result` for each cell of a grid. `data` holds them all, with a dimension for each axis."""

    # Each axis's coordinates.
    axes: Mapping[str, Sequence[Any]]
    # By their coordinates, in the order of the axes. A cell in which every learner failed has none.
    cells: Mapping[tuple[Any, ...], Result]
    # How many cells of a stored grid have no finished run.
    missing: int = 0
    # The names of the cells in which every learner failed.
    failed: Sequence[str] = ()

    @classmethod
    def of(
        cls,
        names: Sequence[str],
        cells: Mapping[tuple[Any, ...], Result],
        missing: int = 0,
        failed: Sequence[str] = (),
    ) -> Grid:
        """With the coordinates that the cells have: numbers in order, and labels as they come."""
        axes = {}
        for position, name in enumerate(names):
            values = list(dict.fromkeys(key[position] for key in cells))
            axes[name] = sorted(values) if all(isinstance(each, numbers.Real) for each in values) else values
        in_order = sorted(
            cells,
            key=lambda key: [values.index(each) for values, each in zip(axes.values(), key, strict=True)],
        )
        return cls(axes, {key: cells[key] for key in in_order}, missing, failed)

    @cached_property
    def data(self) -> xr.Dataset:
        """A result's variables, with the axes after `learner`. What a cell lacks, as a later t, is NaN.

        Each field that the learners sweep is a coordinate along `learner`. If its name is taken, it starts
        with "learner_".
        """
        data = _combined(self.axes, {key: result.data for key, result in self.cells.items()})
        hyperparameters = [result.hyperparameters for result in self.cells.values()]
        for name, values in swept_fields(hyperparameters, data["learner"].values.tolist()).items():
            is_taken = name in data.variables or name in data.dims
            column = np.array(values, None if all(map(is_number, values)) else object)
            data.coords[f"learner_{name}" if is_taken else name] = "learner", column
        return data

    @property
    def is_finished(self) -> bool:
        return not self.missing and all(result.is_finished for result in self.cells.values())

    def coordinates_of(self, key: tuple[Any, ...]) -> dict[str, Any]:
        return dict(zip(self.axes, key, strict=True))

    def _axes_and_cells(self) -> tuple[Mapping[str, Sequence[Any]], Cells]:
        return self.axes, [(self.coordinates_of(key), result.data) for key, result in self.cells.items()]

    def sel(self, **coordinates: Any) -> Any:
        """The cells with these coordinates: a `Result` if every axis is named, and otherwise a `Grid`."""
        for name in coordinates:
            one_of("An axis", name, self.axes)
            coordinates[name] = matching_coordinate(name, coordinates[name], self.axes[name])
        rest = {name: values for name, values in self.axes.items() if name not in coordinates}
        cells = {}
        for key, result in self.cells.items():
            own = self.coordinates_of(key)
            if all(own[name] == value for name, value in coordinates.items()):
                cells[tuple(own[name] for name in rest)] = result
        if not cells:
            raise InputError(f"The grid has no result at {cell_name(coordinates)}.")
        return Grid(rest, cells) if rest else cells[()]

    def summary(self, *arguments: Any, **options: Any) -> pd.DataFrame:
        """`Result.summary` of each cell, with the axes in the index."""
        summaries = {key: result.summary(*arguments, **options) for key, result in self.cells.items()}
        return pd.concat(summaries, names=list(self.axes))

    def compare(self, baseline: str, confidence: float = 0.95) -> pd.DataFrame:
        """`Result.compare` of each cell, with the axes in the index."""
        comparisons = {key: result.compare(baseline, confidence) for key, result in self.cells.items()}
        return pd.concat(comparisons, names=list(self.axes))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a NetCDF file with a group for each cell, atomically. `jb.load` opens it."""
        description = {
            "axes": self.axes,
            "cells": list(self.cells),
            "missing": self.missing,
            "failed": self.failed,
        }
        storage.write_grid(description, [result.data for result in self.cells.values()], path)

    def notes(self) -> list[str]:
        """Each cell's failures, fall-backs and unfinished runs."""
        notes = [f"This grid is unfinished. Cells with no run yet: {self.missing:,}."] if self.missing else []
        notes += [f"{name}: every learner failed numerically" for name in self.failed]
        for key, result in self.cells.items():
            notes += [f"{cell_name(self.coordinates_of(key))}: {note}" for note in result.notes()]
        return notes

    def _overview(self) -> tuple[str, pd.DataFrame]:
        return f"Final regret by {', '.join(self.axes)}", self.summary(quantiles=())

    def __repr__(self) -> str:
        heading, table = self._overview()
        return "\n".join([heading, tables.export(table), *map(printable, self.notes())])

    def _repr_html_(self) -> str:
        return tables.html_with_heading(*self._overview(), *self.notes())


def _combined(axes: Mapping[str, Sequence[Any]], cells: Mapping[tuple[Any, ...], xr.Dataset]) -> xr.Dataset:
    datasets = list(cells.values())
    indexes: dict[Any, pd.Index] = {}
    for data in datasets:
        for dim in data.dims:
            own = data.get_index(dim)
            indexes[dim] = indexes[dim].union(own, sort=dim != "learner") if dim in indexes else own
    grid_shape = tuple(map(len, axes.values()))
    variables: dict[str, Any] = {}
    for key, data in cells.items():
        cell = tuple(list(values).index(value) for values, value in zip(axes.values(), key, strict=True))
        places = {dim: indexes[dim].get_indexer(data.get_index(dim)) for dim in data.dims}
        for name, variable in data.data_vars.variables.items():
            if name not in variables:
                learners, *rest = (len(indexes[dim]) for dim in variable.dims)
                dims = ("learner", *axes, *variable.dims[1:])
                variables[str(name)] = dims, _blank((learners, *grid_shape, *rest), variable.dtype)
            target = variables[str(name)][1][(slice(None), *cell)]
            target[np.ix_(*(places[dim] for dim in variable.dims))] = variable.values
        for attribute, name in VARIABLES_BY_CELL.items():
            value = np.asarray(data.attrs[attribute])
            variables.setdefault(name, (tuple(axes), _blank(grid_shape, value.dtype)))[1][cell] = value.item()
    shared = {
        name: value
        for name, value in datasets[0].attrs.items()
        if name not in VARIABLES_BY_CELL and all(data.attrs.get(name) == value for data in datasets)
    }
    coordinates = {dim: index.to_numpy() for dim, index in indexes.items() if dim in datasets[0].coords}
    return xr.Dataset(variables, coordinates | {name: list(values) for name, values in axes.items()}, shared)


def _blank(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    if dtype.kind in "OU":
        return np.full(shape, "", object)
    return np.full(shape, np.nan) if dtype.kind == "f" else np.zeros(shape, dtype)
