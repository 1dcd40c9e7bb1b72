"""A study at every combination of some parameters' values."""

import inspect
import itertools
import math
import os
import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxbandits.core.checks import whole_number
from jaxbandits.core.environment import Environment
from jaxbandits.core.errors import InputError, one_of
from jaxbandits.core.learner import Learner
from jaxbandits.core.module import brief
from jaxbandits.results.folder import cell_folder, refusal
from jaxbandits.results.grid import Grid, cell_name
from jaxbandits.results.growth import Growth
from jaxbandits.study import hosts
from jaxbandits.study.arguments import Options, Study
from jaxbandits.study.failures import NumericalError
from jaxbandits.study.learners import Learners, labelled_by_class
from jaxbandits.study.runner import StudyRunner, naming_cell
from jaxbandits.study.simulate import simulate
from jaxbandits.study.store import GridFolder, StudyFolder, locked

MAX_CELLS = 10_000
_OPTIONS = [field.name for field in fields(Options)]


class _Axis(NamedTuple):
    """`values` gives the value at each coordinate. Numbers and texts are their own coordinates."""

    values: dict[Any, Any]
    is_labelled: bool

    @classmethod
    def of(cls, name: str, given: Any) -> "_Axis":
        if isinstance(given, Mapping):
            coordinates = list(map(str, given))
            values = list(given.values())
        else:
            values = [each.item() if _is_scalar_array(each) else each for each in given]
            coordinates = values if _are_coordinates(values) else list(map(brief, values))
        if name == "horizon":
            coordinates = values = [whole_number("Each horizon", each, 1) for each in values]
        if not values:
            raise InputError(f"The axis {name} is empty.")
        coordinate, count = Counter(coordinates).most_common(1)[0]
        if count > 1:
            raise InputError(
                f"The axis {name} has {coordinate!r} twice. "
                "Remove one, or give a dictionary from labels to values."
            )
        return cls(dict(zip(coordinates, values, strict=True)), coordinates is not values)


def _is_scalar_array(value: Any) -> bool:
    return isinstance(value, np.generic | np.ndarray | jax.Array) and value.ndim == 0


def _are_coordinates(values: Sequence[Any]) -> bool:
    are_numbers = all(isinstance(each, int | float) and not math.isnan(each) for each in values)
    return are_numbers or all(isinstance(each, str) for each in values)


def _is_axis(name: str, value: Any) -> bool:
    """A tuple is one value, as `bounds` are, but a horizon is never a tuple."""
    if isinstance(value, tuple):
        return name == "horizon"
    return isinstance(value, list | range | Mapping) or np.ndim(value) > 0


class _Cells:
    """Makes the study of each cell from the caller's learners and world."""

    def __init__(
        self, learners: Any, world: Any, parameters: dict[str, Any], given_options: Collection[str]
    ) -> None:
        if isinstance(world, Mapping | list):
            if "environment" in parameters:
                raise InputError(
                    "Several worlds make the axis 'environment', so give the other axis another name."
                )
            parameters = {"environment": world} | parameters
            world = None
        if "horizon" not in parameters:
            raise InputError("grid needs horizon=, as a number or as a list.")
        self._learners = learners
        self._world = world
        self._given_options = given_options
        self.axes = {
            name: _Axis.of(name, given) for name, given in parameters.items() if _is_axis(name, given)
        }
        self._constants = {name: given for name, given in parameters.items() if name not in self.axes}
        if not self.axes:
            raise InputError(
                "grid needs an axis: a list of values, as in horizon=[100, 1000]. For none, use simulate."
            )
        count = math.prod(len(axis.values) for axis in self.axes.values())
        if count > MAX_CELLS:
            raise InputError(f"The grid has {count:,} cells, but may have at most {MAX_CELLS:,}.")
        keys = itertools.product(*(axis.values for axis in self.axes.values()))
        self.coordinates = [dict(zip(self.axes, key, strict=True)) for key in keys]

    def can_make(self, cell: Mapping[str, Any]) -> bool:
        """A label that is no longer on its axis stands for an unknown value."""
        return all(not axis.is_labelled or cell[name] in axis.values for name, axis in self.axes.items())

    def study(self, cell: Mapping[str, Any], checkpoints: Any, out: Path | None) -> Study:
        values = {
            name: self.axes[name].values.get(value, value) for name, value in cell.items()
        } | self._constants
        unused = set(values) - {"horizon"}
        world = self._world
        learners = self._learners
        if world is None:
            world = values["environment"]
            unused.remove("environment")
        with naming_cell(cell_name(cell)):
            if callable(learners) and not isinstance(learners, type | Learner):
                learners = labelled_by_class(_called(learners, values, unused, self._given_options))
            if isinstance(world, Environment):
                world = _with_fields(world, values, unused)
            elif callable(world):
                world = _called(world, values, unused, self._given_options)
            if unused:
                raise InputError(
                    f"Neither the world nor the learners take {min(unused)}, and it is no option."
                )
            folder = None if out is None else out / cell_folder(cell)
            study = Study.of(learners, world, values["horizon"], checkpoints, folder)
        return replace(study, coordinates=cell)


def _called(
    function: Callable[..., Any], values: Mapping[str, Any], unused: set[str], given_options: Collection[str]
) -> Any:
    """`function` of the values that it names, which are then taken out of `unused`."""
    parameters = inspect.signature(function).parameters.values()
    takes_all = any(each.kind is each.VAR_KEYWORD for each in parameters)
    named = [each for each in parameters if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL)]
    for each in named:
        name = getattr(function, "__name__", "The function")
        is_missing = each.name not in values and each.default is each.empty
        if each.name in given_options or (is_missing and each.name in _OPTIONS):
            raise InputError(
                f"{name} takes {each.name}, which is an option of simulate and is not passed on. "
                f"Give that parameter another name, such as world_{each.name}."
            )
        if is_missing:
            raise InputError(
                f"{name} takes {each.name}, but the grid has no such axis. Pass {each.name}=[...]."
            )
    names = list(values) if takes_all else [each.name for each in named if each.name in values]
    unused.difference_update(names)
    return function(**{name: values[name] for name in names})


def _with_fields(env: Environment, values: Mapping[str, Any], unused: set[str]) -> Environment:
    """With the values that name its fields. Those that nothing else has taken must do so."""
    own = {field.name for field in env.constructor_fields()}
    changes = {}
    for name, value in values.items():
        field = re.split(r"\.|__", name)[0]
        if name in unused:
            try:
                one_of(f"A field of {type(env).__name__}", field, sorted(own))
            except InputError as error:
                raise InputError(f"{error} For a learner's field, use jb.sweep.") from None
        if field in own and name != "horizon":
            changes[name] = value
    unused.clear()
    return env.replace(**changes) if changes else env


def grid(
    learners: Learners | Callable[..., Learners],
    world: Any,
    *,
    out: str | os.PathLike[str] | None = None,
    **keywords: Any,
) -> Grid:
    """`simulate` at every combination of some values. The cells share lanes and cores.

    Args:
        learners: As for `simulate`, or a function of the axes that it names.
        world: A function from the axes that it names, `horizon` included, to an environment. Or an
            environment, whose fields are the axes. Or a dictionary of those, which is the axis `environment`.
        out: A folder that gets a folder for each cell. A value added to an axis plays only its own cells.
        keywords: `horizon`, the other options of `simulate`, and the axes. A list or an array is an axis, and
            so is a dictionary from labels to values. Any other value is the same in every cell.

    Example:
        >>> def world(gap):
        ...     return jb.envs.Bernoulli(rewards=[0.5, 0.5 + gap])
        >>> grid = jb.grid(jb.bandits.UCB1(), world, gap=[0.1, 0.2], horizon=[100, 300], runs=10)
        >>> grid.data["final_regret"].dims
        ('learner', 'gap', 'horizon', 'run')
    """
    defaults = inspect.signature(simulate).parameters
    given = {name: keywords.pop(name) for name in _OPTIONS if name in keywords}
    options = Options(**{name: defaults[name].default for name in _OPTIONS} | given)
    cells = _Cells(learners, world, keywords, given)
    out = None if out is None else Path(out)
    if out is not None:
        _require_distinct_folders(cells.coordinates)
    runner = StudyRunner([cells.study(cell, options.checkpoints, out) for cell in cells.coordinates], options)
    with ExitStack() as stack:
        outcomes = runner.play() if out is None else runner.play(_opened(out, cells, runner, stack))
    results = {
        tuple(cell.values()): outcome.result
        for cell, outcome in zip(cells.coordinates, outcomes, strict=True)
        if outcome.result is not None
    }
    failed = [cell_name(cell) for cell in cells.coordinates if tuple(cell.values()) not in results]
    found = Grid({name: list(axis.values) for name, axis in cells.axes.items()}, results, failed=failed)
    failures = [failure for outcome in outcomes for failure in outcome.failures]
    if failures:
        raise NumericalError(failures, found if results else None)
    return found


def _require_distinct_folders(cells: Sequence[Mapping[str, Any]]) -> None:
    name, count = Counter(cell_folder(cell).as_posix().casefold() for cell in cells).most_common(1)[0]
    if count > 1:
        raise InputError(
            f"Two cells would share the folder {name!r}, since their labels differ only in case."
        )


def _opened(out: Path, cells: _Cells, runner: StudyRunner, stack: ExitStack) -> Callable[[], None]:
    """Locks and checks a grid's folder. Returns what writes its list of cells."""
    are_labelled = {name: axis.is_labelled for name, axis in cells.axes.items()}

    def check() -> list[dict[str, Any]]:
        stack.enter_context(locked(out))
        listed = GridFolder(out, are_labelled).cells
        stored = [cell for cell in listed if StudyFolder(out / cell_folder(cell)).recorded()]
        _require_same_elsewhere(out, stored, cells, runner)
        return stored

    stored = hosts.from_leader(check)

    def write_list() -> None:
        hosts.from_leader(lambda: GridFolder(out, are_labelled).claim([*stored, *cells.coordinates]))

    return write_list


def _require_same_elsewhere(
    out: Path, stored: Sequence[dict[str, Any]], cells: _Cells, runner: StudyRunner
) -> None:
    """The stored cells that this call leaves out must be of this study too, or `load` would mix two."""
    known = [cell for cell in stored if cells.can_make(cell)]
    if stored and not known:
        raise refusal(out, "holds another study, which has no cell in common with this one")
    for cell in known:
        if cell in cells.coordinates:
            continue
        study = cells.study(cell, None, out)
        prepared = runner.prepare(study)
        if any(map(prepared.has_hidden_code, study.learners)):
            raise refusal(
                out, f"holds the cell {study.cell}, whose callback can be checked only if the grid has it"
            )
        facts = prepared.facts()
        del facts["set of checkpoints"]
        learners = {label: prepared.learner_facts(label) for label in study.learners}
        StudyFolder(out / cell_folder(cell)).require_study(facts, learners)


def growth(
    learners: Learners,
    env: Environment,
    horizons: Sequence[int],
    runs: int = 1000,
    seed: int = 0,
    *,
    out: str | os.PathLike[str] | None = None,
    **options: Any,
) -> Growth:
    """How regret grows with the horizon. Each horizon has its own study, so defaults are tuned to each.

    Args:
        out: A folder that gets a folder for each horizon.
        options: Those of `simulate`.

    Example:
        >>> env = jb.envs.Bernoulli(rewards=[0.4, 0.6])
        >>> jb.growth(jb.bandits.Uniform(), env, [100, 400]).summary()["exponent"].round(1).tolist()
        [1.0]
    """
    horizons = sorted({whole_number("Each of horizons", each, 1) for each in np.ravel(horizons).tolist()})
    if len(horizons) < 2:
        raise InputError(f"horizons must hold two or more different numbers, but is {horizons}.")
    for name in options:
        one_of("An option", name, _OPTIONS)
    played = grid(learners, env, horizon=horizons, runs=runs, seed=seed, out=out, **options)
    return Growth(list(played.cells.values()))
