"""Builds the learner, environment or domain that a TOML table describes."""

import difflib
import inspect
import pkgutil
import re
import sys
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from jaxbandits.cli.catalogue import CLASSES
from jaxbandits.core.errors import InputError, one_of


@contextmanager
def at(place: object) -> Iterator[None]:
    """Say where in the file a mistake lies."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


def check_keys(table: dict[str, Any], allowed: Collection[str], required: Collection[str]) -> None:
    for key in table:
        one_of("A key", key, allowed)
    for key in required:
        if key not in table:
            raise InputError(f"The key {key!r} is missing.")


def _listed(name: Any, classes: Mapping[str, Any]) -> Any:
    if classes is not CLASSES:
        one_of("class", name, classes)
        return classes[name]
    if not isinstance(name, str) or name not in CLASSES:
        by_case = {each.casefold(): each for each in CLASSES}
        nearest = difflib.get_close_matches(str(name).casefold(), by_case, 3)
        hint = f" Did you mean {' or '.join(repr(by_case[each]) for each in nearest)}?" if nearest else ""
        raise InputError(f"class is {name!r}, which is unknown.{hint} See them all with: jaxbandits list")
    return CLASSES[name]


def _imported(name: Any, folder: Path) -> Any:
    """The Python object at "module:name". The module may lie beside the study file."""
    place = str(folder.resolve())
    if place not in sys.path:
        sys.path.append(place)
    try:
        return pkgutil.resolve_name(str(name))
    except (ImportError, AttributeError, ValueError, SyntaxError) as error:
        raise InputError(f'{name!r} cannot be imported: {error}. Write it as "module:Name".') from None


def build(table: Any, folder: Path, classes: Mapping[str, Any] = CLASSES) -> Any:
    """What a table describes. Its class is one of `classes`, or is imported."""
    if isinstance(table, dict) and table.keys() == {"import"}:
        return _imported(table["import"], folder)
    if not isinstance(table, dict) or "class" not in table:
        raise InputError('It must be a table with a class, such as class = "Exp3" or class = "Bernoulli".')
    fields = dict(table)
    name = fields.pop("class")
    make = _imported(name, folder) if re.search("[:.]", str(name)) else _listed(name, classes)
    if not callable(make):
        raise InputError(f"class is {name!r}, which is no class or function. Write import = {name!r} alone.")
    if "path" in fields and hasattr(make, "read"):
        make = make.read
        fields |= {key: folder / str(value) for key, value in fields.items() if key.endswith("path")}
    parameters = inspect.signature(make.__init__ if isinstance(make, type) else make).parameters  # type: ignore[misc]
    named = {
        key: each for key, each in parameters.items() if key != "self" and each.kind is not each.VAR_KEYWORD
    }
    takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    required = [
        key
        for key, each in named.items()
        if each.default is each.empty and each.kind is not each.VAR_POSITIONAL
    ]
    check_keys(fields, fields if takes_any else named, required)
    for key, value in fields.items():
        with at(key):
            fields[key] = value_of(value, folder)
    return make(**fields)


def value_of(value: Any, folder: Path) -> Any:
    if isinstance(value, list) and any(isinstance(item, dict) for item in value):
        return [build(item, folder) for item in value]
    return build(value, folder) if isinstance(value, dict) else value
