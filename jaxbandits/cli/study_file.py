"""Turns a TOML study into the arguments of `simulate` or `tune`. `docs/study-files.md` gives the format."""

import inspect
import re
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from jaxbandits.cli.objects import at, build, check_keys, value_of
from jaxbandits.core.checks import whole_number
from jaxbandits.core.comparators import Fixed, Switches
from jaxbandits.core.errors import InputError
from jaxbandits.gradients.objectives import CVaR, Quantile
from jaxbandits.gradients.search import tune
from jaxbandits.study.growth import folder_for
from jaxbandits.study.learners import labelled, sweep
from jaxbandits.study.simulate import simulate

_NOT_OPTIONS = ("learner", "learners", "env", "optimizer", "out", "progress")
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
        for place, entry in enumerate(study["learners"]):
            with at(f"learner {place + 1}"):
                study["learners"][place] = _learners(entry, path.parent)
        _read_choice(study, "comparator", {"switches": Switches, "fixed": Fixed})
    return study


def _read_choice(table: dict[str, Any], key: str, kinds: dict[str, Callable[[Any], Any]]) -> None:
    """Turn a value such as `{ switches = 2 }` into `Switches(2)`."""
    if isinstance(choice := table.get(key), dict) and len(choice) == 1:
        with at(key):
            check_keys(choice, kinds, ())
            table[key] = kinds[next(iter(choice))](*choice.values())


def _environments(tables: Any, folder: Path) -> dict[str, Any]:
    """The environments, each by the name of its output folder; a lone one has none."""
    if not isinstance(tables, list):
        with at("environment"):
            return {"": build(tables, folder)}
    worlds: dict[str, Any] = {}
    for place, table in enumerate(tables, 1):
        with at(f"environment {place}"):
            label = table.pop("label", None) if isinstance(table, dict) else None
            env = build(table, folder)
            name = re.sub(r"[^\w-]+", "_", str(label or f"{type(env).__name__}-{place}"))[:100]
            if name.casefold() in map(str.casefold, worlds) or name.startswith("horizon-"):
                raise InputError(f"Its label gives the folder {name!r}, which is taken. Choose another.")
            worlds[name] = env
    if not worlds:
        raise InputError("There is no environment.")
    return worlds


def read_studies(path: Path) -> dict[Path, dict[str, Any]]:
    """Keyword arguments for `simulate`, by where each study goes within the output folder."""
    study = _read(path)
    study.pop("tune", None)
    if not isinstance(horizons := study["horizon"], list):
        return {Path(name): study | {"env": env} for name, env in study["env"].items()}
    with at(path):
        horizons = sorted({whole_number("Each horizon", each, 1) for each in horizons})
        if len(horizons) < 2:
            raise InputError("A list of horizons needs two or more. For one, leave out the brackets.")
    return {
        folder_for(name, horizon): study | {"env": env, "horizon": horizon}
        for name, env in study["env"].items()
        for horizon in horizons
    }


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
    return shared | options | {"learner": learners[0], "env": list(study["env"].values())}


def _learners(entry: Any, folder: Path) -> Any:
    label, axes = (entry.pop(key, None) if isinstance(entry, dict) else None for key in ("label", "sweep"))
    if isinstance(label, list | dict):
        raise InputError(f"label must be one text, but is {label!r}. A sweep adds each value to it.")
    if axes is None:
        learners = build(entry, folder)
    elif isinstance(axes, dict):
        # A field that has no default may be given by the sweep alone.
        firsts = {
            key: values[0]
            for key, values in axes.items()
            if isinstance(values, list) and values and "." not in key
        }
        first = build(firsts | entry, folder)
        learners = sweep(first, **{key: value_of(values, folder) for key, values in _dotted(axes).items()})
    else:
        raise InputError(f"sweep must be a table such as {{ eta = [0.01, 0.1] }}, but is {axes!r}.")
    return learners if label is None else {label: learners}


def _dotted(table: dict[str, Any]) -> dict[str, Any]:
    """TOML reads `base.eta` as a table in a table."""
    flat: dict[str, Any] = {}
    for key, value in table.items():
        inner = _dotted(value) if isinstance(value, dict) else {"": value}
        flat |= {f"{key}.{rest}".rstrip("."): item for rest, item in inner.items()}
    return flat
