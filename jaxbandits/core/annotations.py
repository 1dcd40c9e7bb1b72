"""What a field's annotation allows, however it is spelt."""

import builtins
import enum
import inspect
import numbers
import types
import typing
from collections import ChainMap
from collections.abc import Mapping, Sequence
from typing import Any, get_args, get_origin

import numpy as np

_DISCRETE = (numbers.Integral, np.bool_, str, enum.Enum)
_SEQUENCES = (tuple, list, Sequence)


class _Names(ChainMap[str, Any]):
    def __missing__(self, name: str) -> Any:
        # Such as a class that is defined further down, or imported only for type checkers.
        return getattr(typing, name, object)


def defining_scope() -> Mapping[str, Any]:
    """The names that the class statement being run can see. Call it from `__init_subclass__`."""
    frame: Any = inspect.currentframe()
    while frame.f_code.co_name in ("defining_scope", "__init_subclass__", "__new__"):
        frame = frame.f_back
    return _Names(frame.f_locals, frame.f_globals, vars(builtins))


def types_of(annotation: Any, scope: Mapping[str, Any]) -> list[Any]:
    """The types that it allows, without quotes, aliases and qualifiers."""
    annotation = getattr(annotation, "__forward_arg__", annotation)
    if isinstance(annotation, str):
        try:
            return types_of(eval(annotation, {}, scope), scope)
        except (AttributeError, TypeError, SyntaxError, RecursionError):
            return [object]
    origin = get_origin(annotation)
    arguments = get_args(annotation)
    inner: list[Any]
    if origin is typing.Literal:
        inner = [type(value) for value in arguments]
    elif origin in (typing.Union, types.UnionType):
        inner = list(arguments)
    elif origin in (typing.Annotated, typing.Final):
        inner = [arguments[0]]
    elif isinstance(annotation, typing.NewType):
        inner = [annotation.__supertype__]
    elif type(annotation).__name__ == "TypeAliasType":
        inner = [annotation.__value__]
    else:
        return [types.NoneType if annotation is None else annotation]
    return [each for part in inner for each in types_of(part, scope)]


def is_discrete(annotation: Any, scope: Mapping[str, Any]) -> bool:
    """Whether it allows only integers, flags, strings, enumerations, or sequences of those."""

    def holds(kind: Any) -> bool:
        if get_origin(kind) in _SEQUENCES:
            items = [item for item in get_args(kind) if item is not Ellipsis]
            return bool(items) and all(is_discrete(item, scope) for item in items)
        return isinstance(kind, type) and issubclass(kind, _DISCRETE)

    kinds = [kind for kind in types_of(annotation, scope) if kind is not types.NoneType]
    return bool(kinds) and all(map(holds, kinds))
