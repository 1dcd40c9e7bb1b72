"""The learners of a study, and their labels."""

import itertools
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from jaxbandits.core.errors import InputError
from jaxbandits.core.learner import Learner

Learners = Learner | Sequence["Learners"] | Mapping[str, "Learners"]


def sweep(learner: Learner, **axes: Iterable[Any]) -> dict[str, Learner]:
    """Labelled copies of `learner`, one for every combination of these field values.

    Copies that differ only in real hyperparameters share one compilation. `base__eta` names the field
    `eta` of a wrapper's `base`.

    Example:
        >>> list(jb.sweep(jb.bandits.Exp3(), eta=[0.01, 0.1]))
        ['Exp3(eta=0.01)', 'Exp3(eta=0.1)']
    """
    if not isinstance(learner, Learner) or not axes:
        raise InputError(
            "sweep takes a learner and lists of values, as in sweep(jb.bandits.Exp3(), eta=[0.01, 0.1])."
        )
    grids = {}
    for name, values in axes.items():
        grids[name] = list(values) if np.iterable(values) and not isinstance(values, str) else []
        if not grids[name]:
            raise InputError(f"sweep's {name} must be a non-empty list of values, but is {values!r}.")
    combinations = itertools.product(*grids.values())
    return labelled([learner.replace(**dict(zip(grids, values, strict=True))) for values in combinations])


def labelled(learners: Learners) -> dict[str, Learner]:
    """One learner, or any nesting of lists and dictionaries of them, as a dictionary with distinct labels."""
    by_label: dict[str, Learner] = {}
    repeats: Counter[str] = Counter()
    for label, learner in _pairs(learners):
        unique = label
        while unique in by_label:
            repeats[label] += 1
            unique = f"{label} #{repeats[label] + 1}"
        by_label[unique] = learner
    if not by_label:
        raise InputError("learners is empty. Pass at least one, such as jb.bandits.Exp3().")
    return by_label


def labelled_by_class(learners: Learners) -> dict[str, Learner]:
    """Like `labelled`, but a learner that has no label gets its class's name, the same in every cell."""

    def named(entry: Any) -> Any:
        if isinstance(entry, Learner):
            return {type(entry).__name__: entry}
        return list(map(named, entry)) if isinstance(entry, list | tuple) else entry

    return labelled(named(learners))


def _pairs(learners: Any) -> list[tuple[str, Learner]]:
    if isinstance(learners, Learner):
        return [(repr(learners).removesuffix("()"), learners)]
    if isinstance(learners, Mapping):
        return [
            (str(label) if isinstance(entry, Learner) else f"{label}: {inner}", learner)
            for label, entry in learners.items()
            for inner, learner in _pairs(entry)
        ]
    if isinstance(learners, list | tuple):
        return [pair for entry in learners for pair in _pairs(entry)]
    hint = f" Did you mean {learners.__name__}()?" if isinstance(learners, type) else ""
    raise InputError(
        f"learners must be a learner, or a list or dictionary of them, but holds {learners!r}.{hint}"
    )
