"""Finds, among a result's learners, those that differ in some of their fields."""

import math
import numbers
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from jaxbandits.core.errors import InputError

# By the learners' labels.
Hyperparameters = Mapping[str, Mapping[str, Any]]


def is_number(value: Any) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool)


def field_path(name: str) -> str:
    """A keyword has `base__eta` for "base.eta"."""
    return name.replace("__", ".")


def _flat(fields: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested fields get names such as "base.eta". Arrays are left out."""
    flat: dict[str, Any] = {}
    for name, value in fields.items():
        if isinstance(value, dict):
            flat |= _flat(value, f"{prefix}{name}.")
        elif not isinstance(value, list):
            flat[prefix + name] = value
    return flat


def _by_class(hyperparameters: Hyperparameters) -> dict[str, dict[str, dict[str, Any]]]:
    """The learners' flat fields, in groups such as "Restart of Exp3"."""
    groups: dict[str, dict[str, dict[str, Any]]] = defaultdict(dict)
    for label, nested in hyperparameters.items():
        fields = _flat(nested)
        classes = [value for name, value in fields.items() if name.rsplit(".")[-1] == "class"]
        groups[" of ".join(classes)][label] = fields
    return groups


def numeric_fields(hyperparameters: Hyperparameters) -> list[str]:
    learners = map(_flat, hyperparameters.values())
    return [name for fields in learners for name, value in fields.items() if is_number(value)]


def sweep_coordinates(hyperparameters: Hyperparameters, swept: Sequence[str]) -> dict[str, dict[str, Any]]:
    """For each learner that has the `swept` fields, their values, and under "learner" its family's name.

    Learners are of one family if they are of one class, and agree in the other fields that their labels name.
    """
    paths = list(map(field_path, swept))
    coordinates: dict[str, dict[str, Any]] = {}
    for class_name, learners in _by_class(hyperparameters).items():
        points = {label: tuple(map(fields.get, paths)) for label, fields in learners.items()}
        points = {label: point for label, point in points.items() if all(map(is_number, point))}
        others = []
        for name in dict.fromkeys(name for label in points for name in learners[label]):
            # A field that follows from the swept ones, as a default may, does not part a family.
            extended = {(point, learners[label].get(name)) for label, point in points.items()}
            is_named = any(re.search(rf"\b{re.escape(name.rsplit('.')[-1])}=", label) for label in points)
            if is_named and len(extended) > len(set(points.values())):
                others.append(name)
        for label, point in points.items():
            family = ", ".join([class_name, *(f"{name}={learners[label].get(name)}" for name in others)])
            own = {"learner": family, **dict(zip(swept, point, strict=True))}
            if own in coordinates.values():
                raise InputError(
                    f"{label!r} repeats another learner's {' and '.join(swept)}. Make them with jb.sweep."
                )
            coordinates[label] = own
    return coordinates


def swept_fields(cells: Sequence[Hyperparameters], labels: Sequence[str]) -> dict[str, list[Any]]:
    """Each field in which two learners of one class differ, with its value for each of `labels`.

    The value is NaN if the learner has no such field, or if it changes from cell to cell, as a default may.
    """
    seen: dict[str, dict[str, set[Any]]] = defaultdict(lambda: defaultdict(set))
    class_of = {}
    for hyperparameters in cells:
        for class_name, learners in _by_class(hyperparameters).items():
            for label, fields in learners.items():
                class_of[label] = class_name
                for name, value in fields.items():
                    seen[name][label].add(value)
    swept = {}
    for name, by_label in seen.items():
        fixed = {label: values.pop() for label, values in by_label.items() if len(values) == 1}
        distinct = {(class_of[label], value) for label, value in fixed.items()}
        if len(distinct) > len({class_of[label] for label in fixed}):
            swept[name] = [math.nan if fixed.get(label) is None else fixed[label] for label in labels]
    return swept
