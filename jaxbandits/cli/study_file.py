"""Turns a TOML study, as in `docs/study-files.md`, into the arguments of `simulate`, `grid` or `tune`."""

import copy
import inspect
import itertools
import re
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from jaxbandits import metrics
from jaxbandits.cli.objects import at, build, check_keys, value_of
from jaxbandits.core.checks import whole_number
from jaxbandits.core.comparators import Fixed, Switches
from jaxbandits.core.errors import InputError
from jaxbandits.gradients.objectives import CVaR, Quantile
from jaxbandits.gradients.search import tune
from jaxbandits.study.learners import labelled, sweep
from jaxbandits.study.simulate import simulate

_NOT_OPTIONS = ("learner", "learners", "env", "optimizer", "out", "progress")
METRICS = {name: getattr(metrics, name) for name in metrics.__all__ if name != "Step"}
_REQUIRED = ("horizon", "environment", "learners")


def _options(function: Callable[..., Any]) -> list[str]:
    return [name for name in inspect.signature(function).parameters if name not in _NOT_OPTIONS]


def _read(path: Path) -> dict[str, Any]:
    try:
        study = tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None
    except ValueError as error:
        raise InputError(f"{path} is not valid TOML in UTF-8: {error}.") from None
    with at(path):
        check_keys(study, [*_options(simulate), *_REQUIRED[1:], "tune"], _REQUIRED)
        if not isinstance(study["learners"], list):
            raise InputError("Start each learner with [[learners]], in double brackets.")
        study["env"] = _environments(study.pop("environment"), path.parent)
        if "record" in study:
            study["record"] = _record(study["record"], path.parent)
        for place, entry in enumerate(study["learners"]):
            with at(f"learner {place + 1}"):
                study["learners"][place] = _learners(entry, path.parent)
        _read_choice(study, "comparator", {"switches": Switches, "fixed": Fixed})
    return study


def _read_choice(table: dict[str, Any], key: str, kinds: dict[str, Callable[[Any], Any]]) -> None:
    """Turn a value such as `{ switches = 2 }` into `Switches(2)`."""
    choice = table.get(key)
    if isinstance(choice, dict) and len(choice) == 1:
        with at(key):
            check_keys(choice, kinds, ())
            table[key] = kinds[next(iter(choice))](*choice.values())


def _record(table: Any, folder: Path) -> dict[str, Any]:
    if not isinstance(table, dict):
        raise InputError(f'record must be a table such as {{ pulls = "Pulls" }}, but is {table!r}.')
    quantities = {}
    for name, entry in table.items():
        with at(f"record.{name}"):
            quantities[name] = build({"class": entry} if isinstance(entry, str) else entry, folder, METRICS)
    return quantities


class _SweptEnvironment:
    """An environment's table with its `sweep`, as the world of a grid."""

    def __init__(self, table: Any, folder: Path) -> None:
        self._table = table
        self._folder = folder
        swept = table.pop("sweep", {}) if isinstance(table, dict) else {}
        self.axes = _sweep_values(swept) if swept != {} else {}

    def __call__(self, **coordinates: Any) -> Any:
        table = copy.deepcopy(self._table)
        for name in self.axes:
            *parents, field = name.split(".")
            inner = table
            for parent in parents:
                inner = inner.get(parent)
                if not isinstance(inner, dict):
                    raise InputError(f"sweep names {name}, but {parent} is no table with a class.")
            inner[field] = coordinates[name]
        return build(table, self._folder)

    def by_label(self, label: str) -> dict[str, Any]:
        """Every combination, for a list of environments that cannot share the sweep's axes."""
        cells = [
            dict(zip(self.axes, values, strict=True)) for values in itertools.product(*self.axes.values())
        ]
        return {
            "-".join([label, *(f"{name}-{value}" for name, value in cell.items())]): self(**cell)
            for cell in cells
        }


def _environments(tables: Any, folder: Path) -> Any:
    """One environment, one that is swept, or several by the names of their output folders."""
    if not isinstance(tables, list):
        with at("environment"):
            swept = _SweptEnvironment(tables, folder)
            return swept if swept.axes else swept()
    worlds: dict[str, Any] = {}
    for place, table in enumerate(tables, 1):
        with at(f"environment {place}"):
            label = table.pop("label", None) if isinstance(table, dict) else None
            name = _folder_name(str(label)) if label else ""
            for suffix, env in _SweptEnvironment(table, folder).by_label("").items():
                own = (name or f"{type(env).__name__}-{place}") + suffix
                if own.casefold() in map(str.casefold, worlds) or own.startswith("horizon-"):
                    raise InputError(f"Its label gives the folder {own!r}, which is taken. Choose another.")
                worlds[own] = env
    if not worlds:
        raise InputError("There is no environment.")
    return worlds


def _folder_name(label: str) -> str:
    return re.sub(r"[^\w-]+", "_", label)[:100]


def read_study(path: Path) -> dict[str, Any]:
    """Keyword arguments for `simulate`, or with `world` in place of `env` for `grid`."""
    study = _read(path)
    study.pop("tune", None)
    has_horizons = isinstance(study["horizon"], list)
    if has_horizons:
        with at(path):
            study["horizon"] = sorted({whole_number("Each horizon", each, 1) for each in study["horizon"]})
            if len(study["horizon"]) < 2:
                raise InputError("A list of horizons needs two or more. For one, leave out the brackets.")
    if not has_horizons and not isinstance(study["env"], dict | _SweptEnvironment):
        return study
    world = study.pop("env")
    axes = world.axes if isinstance(world, _SweptEnvironment) else {}
    for name in axes:
        if name in _options(simulate):
            # An environment's own seed, say, is not the study's.
            raise InputError(
                f"{path}: {name} is also a key of the study. Sweep it in an [[environment]] table."
            )
    return {"world": world, **axes, **study}


def read_tuning(path: Path) -> dict[str, Any]:
    """Keyword arguments for `tune`: the study's own, overridden by those under [tune]."""
    study = _read(path)
    options = study.pop("tune", {})
    with at(path):
        shared = {key: value for key, value in study.items() if key not in ("learners", "env")}
        if unused := [key for key in shared if key not in _options(tune)]:
            raise InputError(f"tune has no use for the key {unused[0]!r}, which is for run. Leave it out.")
        learners = list(labelled(study["learners"]).values())
        if len(learners) != 1:
            raise InputError(f"tune takes one learner, but the file has {len(learners)}.")
        with at("tune"):
            if not isinstance(options, dict):
                raise InputError("It must be a table that starts with [tune].")
            check_keys(options, _options(tune), ())
            _read_choice(options, "objective", {"quantile": Quantile, "cvar": CVaR})
        worlds = study["env"]
        if isinstance(worlds, _SweptEnvironment):
            worlds = worlds.by_label("")
    envs = list(worlds.values()) if isinstance(worlds, dict) else [worlds]
    return shared | options | {"learner": learners[0], "env": envs}


def _learners(entry: Any, folder: Path) -> Any:
    label, axes = (entry.pop(key, None) if isinstance(entry, dict) else None for key in ("label", "sweep"))
    if isinstance(label, list | dict):
        raise InputError(f"label must be one text, but is {label!r}. A sweep adds each value to it.")
    if axes is None:
        learners = build(entry, folder)
    else:
        axes = _sweep_values(axes)
        # A field that has no default may be given by the sweep alone.
        firsts = {key: values[0] for key, values in axes.items() if "." not in key}
        first = build(firsts | entry, folder)
        learners = sweep(first, **{key: value_of(values, folder) for key, values in axes.items()})
    return learners if label is None else {label: learners}


def _sweep_values(table: Any) -> dict[str, list[Any]]:
    if not isinstance(table, dict):
        raise InputError(f"sweep must be a table such as {{ eta = [0.01, 0.1] }}, but is {table!r}.")
    axes = _dotted(table)
    for name, values in axes.items():
        if not isinstance(values, list) or not values:
            raise InputError(f"sweep's {name} must be a non-empty list of values, but is {values!r}.")
    return axes


def _dotted(table: dict[str, Any]) -> dict[str, Any]:
    """TOML reads `base.eta` as a table in a table."""
    flat: dict[str, Any] = {}
    for key, value in table.items():
        inner = _dotted(value) if isinstance(value, dict) else {"": value}
        flat |= {f"{key}.{rest}".rstrip("."): item for rest, item in inner.items()}
    return flat
