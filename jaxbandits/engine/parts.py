"""The modules and functions that a learner or a world is made of, and which of them are a user's."""

from collections.abc import Iterator
from typing import Any

from jaxbandits.core.module import Module


def parts_of(value: Any) -> Iterator[Any]:
    """Every module and function in `value`, at any depth."""
    if isinstance(value, Module) or callable(value):
        yield value
    if isinstance(value, Module):
        value = vars(value)
    if isinstance(value, tuple | list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from parts_of(item)


def is_built_in(part: Any) -> bool:
    """Whether this is one of the package's own module classes, or an instance. No function is."""
    kind = part if isinstance(part, type) else type(part)
    return kind.__module__.startswith("jaxbandits.")
