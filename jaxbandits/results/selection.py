"""One quantity of a result or a grid, as the series that a figure or a table arranges."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from jaxbandits.core.errors import InputError, one_of
from jaxbandits.results import layout, sweeps

# The coordinates of each cell, with its result's data. A single result is one cell, with no coordinates.
Cells = Sequence[tuple[Mapping[str, Any], xr.Dataset]]


@dataclass(frozen=True, eq=False)
class Series:
    """One entry of a quantity, for one learner in one cell, at each checkpoint."""

    coordinates: Mapping[str, Any]
    # The attributes of the cell's result.
    study: Mapping[str, Any]
    horizon_tuned: bool
    # How many of this learner's have finished.
    runs: int
    t: np.ndarray
    mean: np.ndarray
    stderr: np.ndarray
    # A row for each kept run.
    curves: np.ndarray
    # The last value of every run for regret, and of the kept runs for any other quantity.
    finals: np.ndarray


@dataclass(frozen=True, eq=False)
class Selection:
    """Its dimensions are a grid's axes, `learner`, any swept fields that were named, and an array's own."""

    # None stands for regret.
    quantity: str | None
    series: Sequence[Series]
    axes: Mapping[str, Sequence[Any]]
    swept: Sequence[str]
    is_finished: bool

    @classmethod
    def of(
        cls,
        axes: Mapping[str, Sequence[Any]],
        cells: Cells,
        is_finished: bool,
        quantity: str,
        roles: Sequence[tuple[str, str | None]],
        chosen: Mapping[str, Any],
    ) -> "Selection":
        """`roles` pairs arguments, such as "col", with the dimensions that they name."""
        first = cells[0][1]
        recorded = layout.recorded_names(first)
        one_of("of", quantity, ["regret", *recorded])
        name = None if quantity == "regret" else quantity
        dims = [*axes, "learner", *(map(str, first[name].dims[2:]) if name else ())]
        named = [(role, dim) for role, dim in roles if dim is not None] + [
            ("A keyword", dim) for dim in chosen
        ]
        swept = _swept_fields(cells, dims, named)
        series = [each for cell, data in cells for each in _series_of(cell, data, name, swept)]
        if not series:
            raise InputError(f"No learner has all of {', '.join(swept)}.")
        selection = cls(name, series, axes, swept, is_finished)
        for dim, wanted in chosen.items():
            selection = selection._at(dim, wanted)
        return selection

    @cached_property
    def values(self) -> dict[str, list[Any]]:
        """Each dimension's coordinates that have a series."""
        values = {}
        for dim in self.series[0].coordinates:
            present = dict.fromkeys(each.coordinates[dim] for each in self.series)
            order = sorted(present) if dim in self.swept else self.axes.get(dim, present)
            values[dim] = [value for value in order if value in present]
        return values

    @cached_property
    def labels(self) -> dict[str, dict[Any, str]]:
        return {dim: _labels(values) for dim, values in self.values.items()}

    def _at(self, dim: str, wanted: Any) -> "Selection":
        several = wanted if isinstance(wanted, list | tuple | range | np.ndarray) else [wanted]
        kept = [matching_coordinate(dim, one, self.values[dim]) for one in several]
        if not kept:
            raise InputError(f"{dim} is empty, but must hold some of {self.values[dim]}.")
        return replace(self, series=[each for each in self.series if each.coordinates[dim] in kept])

    def is_numeric(self, dim: str) -> bool:
        return all(sweeps.is_number(value) and math.isfinite(value) for value in self.values[dim])

    def left_over(self, *taken: str | None) -> list[str]:
        """The other dimensions that have more than one coordinate."""
        return [dim for dim, values in self.values.items() if len(values) > 1 and dim not in taken]

    def groups(
        self, dims: Sequence[str], series: Sequence[Series] | None = None
    ) -> dict[tuple[Any, ...], list[Series]]:
        """`series`, or all, by their coordinates along `dims`, in order."""
        groups = defaultdict(list)
        for each in self.series if series is None else series:
            groups[tuple(each.coordinates[dim] for dim in dims)].append(each)

        def position(key: tuple[Any, ...]) -> list[int]:
            return [self.values[dim].index(value) for dim, value in zip(dims, key, strict=True)]

        return {key: groups[key] for key in sorted(groups, key=position)}

    def name(self, dims: Sequence[str], key: Sequence[Any]) -> str:
        """Such as "UCB1, arms=8"."""
        parts = []
        for dim, value in zip(dims, key, strict=True):
            label = self.labels[dim][value]
            parts.append(label if dim in ("learner", "environment") else f"{dim}={label}")
        return ", ".join(parts)


def matching_coordinate(dim: str, wanted: Any, values: Sequence[Any]) -> Any:
    """It may be given as text, as on a command line, or as 0.3 for the 0.30000000000000004 of `linspace`."""
    matches = [value for value in values if wanted == value or str(wanted) == str(value)]
    if not matches and sweeps.is_number(wanted):
        matches = [value for value in values if sweeps.is_number(value) and math.isclose(wanted, value)]
    if not matches:
        raise InputError(f"{dim} is {wanted!r}, but must be one of {list(values)}.")
    return matches[0]


def _labels(values: Sequence[Any]) -> dict[Any, str]:
    """Real numbers get three digits, or as many as tell them apart."""

    def label(value: Any, digits: int) -> str:
        if not sweeps.is_number(value):
            return str(value)
        is_whole = float(value).is_integer() and abs(value) < 1e15
        return f"{int(value):,}" if is_whole else f"{value:.{digits}g}"

    for digits in range(3, 18):
        labels = {value: label(value, digits) for value in values}
        if len(set(labels.values())) == len(values):
            break
    return labels


def _swept_fields(cells: Cells, dims: Sequence[str], named: Sequence[tuple[str, str]]) -> list[str]:
    """Checks the names, and returns those that are the learners' fields."""
    roles: dict[str, str] = {}
    for role, dim in named:
        if dim not in dims:
            fields = [
                name for _, data in cells for name in sweeps.numeric_fields(layout.hyperparameters(data))
            ]
            one_of(role, sweeps.field_path(dim), dict.fromkeys([*dims, *fields]))
        if dim in roles and role != "A keyword":
            raise InputError(f"{roles[dim]} and {role} both name {dim}. Give it to one of them.")
        roles[dim] = role
    return [dim for dim in roles if dim not in dims]


def _series_of(
    cell: Mapping[str, Any], data: xr.Dataset, quantity: str | None, swept: Sequence[str]
) -> Iterator[Series]:
    names = layout.quantity_variables(quantity) if quantity else layout.REGRET_VARIABLES[1:]
    mean, stderr, curves = (data[name].values for name in names)
    entry_dims = list(map(str, data[names[0]].dims[2:]))
    final_regrets = layout.final_regrets(data)
    if swept:
        learners = sweeps.sweep_coordinates(layout.hyperparameters(data), swept)
    else:
        learners = {label: {"learner": label} for label in final_regrets}
    t = data["t"].values
    tuned = data["horizon_tuned"].values.tolist()
    for row, (label, regrets) in enumerate(final_regrets.items()):
        if label not in learners:
            continue
        for entry in np.ndindex(mean.shape[2:]):
            kept = curves[row, : len(regrets)][..., *entry]
            yield Series(
                coordinates={**cell, **learners[label], **dict(zip(entry_dims, entry, strict=True))},
                study=data.attrs,
                horizon_tuned=tuned[row],
                runs=len(regrets),
                t=t,
                mean=mean[row][..., *entry],
                stderr=stderr[row][..., *entry],
                curves=kept,
                finals=kept[:, -1] if quantity else regrets,
            )
