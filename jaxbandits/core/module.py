"""Frozen dataclasses that are pytrees: the common form of learners and environments."""

import dataclasses
import functools
import hashlib
import numbers
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from types import MappingProxyType, NoneType
from typing import Any, ClassVar, Literal, Self, dataclass_transform

import jax
import numpy as np

from jaxbandits.core.annotations import defining_scope, is_discrete, types_of
from jaxbandits.core.checks import (
    FieldRange,
    Interval,
    check_flag,
    float_array,
    is_traced,
    refuse_traced,
    traced_checks,
)
from jaxbandits.core.errors import InputError, one_of
from jaxbandits.core.ignored import Ignored

_FAULTS = "_traced_faults"
_LARGEST_DESCRIBED_ARRAY = 10_000


def static(*, default: Any = dataclasses.MISSING, kw_only: bool = False) -> Any:
    """A hashable field that shapes the computation, so that each value compiles anew.

    Fields whose type holds only integers, flags, strings or enumerations are static without it.
    """
    return dataclasses.field(default=default, kw_only=kw_only, metadata={"static": True})


def real(
    interval: Interval, *, default: Any = dataclasses.MISSING, vector: bool = False, indirect: bool = False
) -> Any:
    """A real hyperparameter, checked against `interval` unless it is None.

    Args:
        vector: Whether it may be a list of numbers.
        indirect: Whether all it does is to set another field's default. Gradients then skip it unless asked.
    """
    return dataclasses.field(
        default=default, metadata={"range": FieldRange(interval, is_indirect=indirect), "vector": vector}
    )


def derived(*, static: bool = False, init: Literal[False] = False) -> Any:
    """Data that the module computes from its other fields or from the problem, and sets with `rebuilt`.

    It is None until then. It is no argument of the constructor, and no hyperparameter.
    """
    return dataclasses.field(default_factory=NoneType, init=init, metadata={"static": static})


def _is_static(field: dataclasses.Field[Any]) -> bool:
    return field.metadata.get("static", False)


def _classify_fields(cls: Any, scope: Mapping[str, Any]) -> None:
    """Note what the type of each new field implies. Subclasses share the `Field`."""
    for field in dataclasses.fields(cls):
        if "flag" not in field.metadata:
            found = {"static": True, "discrete": True} if is_discrete(field.type, scope) else {}
            kinds = types_of(field.type, scope)
            found["flag"] = all(kind in (bool, NoneType) for kind in kinds)
            found["optional"] = NoneType in kinds
            field.metadata = MappingProxyType(found | dict(field.metadata))
        elif field.name in vars(cls):
            raise InputError(
                f"{cls.__name__}'s {field.name} has no annotation, so the inherited default would be used. "
                f"Write {field.name}: TYPE = {vars(cls)[field.name]!r}."
            )


@contextmanager
def _keeping_faults(module: "Module") -> Iterator[None]:
    """Checks of traced values cannot always be repeated, since `__post_init__` may normalise them."""
    with traced_checks() as faults:
        yield
    if faults:
        vars(module)[_FAULTS] = faults


def _checked(init: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(init)
    def __init__(self: "Module", *arguments: Any, **fields: Any) -> None:
        with _keeping_faults(self):
            init(self, *arguments, **fields)
        self.refuse_ignored()

    return __init__


def _hashable(value: Any) -> Any:
    value = value.tolist() if isinstance(value, np.ndarray | jax.Array) else value
    return tuple(map(_hashable, value)) if type(value) in (list, tuple) else value


@dataclass_transform(frozen_default=True, eq_default=False, field_specifiers=(static, real, derived))
class Module:
    """Subclasses are frozen dataclasses, and pytrees whose leaves are their fields that are not static."""

    __dataclass_fields__: ClassVar[dict[str, dataclasses.Field[Any]]]
    # The fields that others may leave without effect. Setting one in that case is refused.
    overridden: ClassVar[tuple[Ignored, ...]] = ()

    def __init_subclass__(cls, kw_only: bool = False) -> None:
        dataclasses.dataclass(cls, frozen=True, eq=False, repr=False, kw_only=kw_only)
        _classify_fields(cls, defining_scope())
        cls.__init__ = _checked(cls.__init__)  # type: ignore[method-assign]
        fixed = [field.name for field in dataclasses.fields(cls) if _is_static(field)]
        leaves = cls.leaf_fields()

        def flatten(module: Module) -> tuple[list[Any], tuple[Any, ...]]:
            children = [(jax.tree_util.GetAttrKey(name), getattr(module, name)) for name in leaves]
            return children, tuple(getattr(module, name) for name in fixed)

        def unflatten(static_values: tuple[Any, ...], children: Any) -> Module:
            # JAX rebuilds pytrees from placeholders, which must skip the checks.
            module = object.__new__(cls)
            module.__dict__.update(zip(fixed + leaves, (*static_values, *children), strict=True))
            return module

        # With register_dataclass, JAX 0.10.2 lets classes with equal fields share compiled code.
        jax.tree_util.register_pytree_with_keys(cls, flatten, unflatten)

    def __post_init__(self) -> None:
        for field in self.constructor_fields():
            value = getattr(self, field.name)
            name = f"{type(self).__name__}'s {field.name}"
            if _is_static(field):
                refuse_traced(name, value)
                if field.metadata.get("discrete"):
                    value = _hashable(value)
                    self._set(field.name, value)
                if field.metadata.get("flag") and not (value is None and field.metadata["optional"]):
                    check_flag(name, value)
                if "range" in field.metadata and value is not None:
                    field.metadata["range"].interval.check(name, float_array(name, value))
            elif "range" in field.metadata and not (value is None and field.default is None):
                if isinstance(value, bool):
                    raise InputError(f"{name} must be a number, but is {value}.")
                array = float_array(name, value)
                if array.ndim > (1 if field.metadata["vector"] else 0):
                    allowed = "one number or a list" if field.metadata["vector"] else "one number"
                    raise InputError(
                        f"{name} must be {allowed}, but has shape {array.shape}. "
                        "To try several values, use jb.sweep."
                    )
                field.metadata["range"].interval.check(name, array)
                self._set(field.name, array if array.ndim or is_traced(array) else float(array))

    @classmethod
    def leaf_fields(cls) -> list[str]:
        return [field.name for field in dataclasses.fields(cls) if not _is_static(field)]

    @classmethod
    def constructor_fields(cls) -> list[dataclasses.Field[Any]]:
        """All but the derived ones."""
        return [field for field in dataclasses.fields(cls) if field.init]

    def range_of(self, name: str) -> FieldRange | None:
        """Where gradients and searches may move this field; None if it declares no range."""
        return self.__dataclass_fields__[name].metadata.get("range")

    def smooth_in(self) -> frozenset[str]:
        """What each run's play is continuous and almost everywhere differentiable in.

        A class lists these in its attribute `smooth`: real fields, and "feedback" for a learner or
        "actions" for an environment. A subclass may play otherwise, so it does not inherit the list.
        """
        return frozenset(vars(type(self)).get("smooth", ()))

    def _set(self, name: str, value: Any) -> None:
        """Normalise a field in `__post_init__`."""
        object.__setattr__(self, name, value)

    def replace(self, **changes: Any) -> Self:
        """A copy with these fields changed. `base__eta` or `base.eta` names a field of a field."""
        direct: dict[str, Any] = {}
        for path, value in changes.items():
            name, *rest = re.split(r"\.|__", path, maxsplit=1)
            one_of(
                f"A field of {type(self).__name__}", name, (field.name for field in self.constructor_fields())
            )
            if rest:
                inner = direct.get(name, getattr(self, name))
                if not isinstance(inner, Module):
                    raise InputError(f"{path} names nothing: {type(self).__name__}'s {name} has no fields.")
                value = inner.replace(**{rest[0]: value})
            direct[name] = value
        copy = self.rebuilt(**direct)
        # What `resolve` filled in is already without effect, and is kept as a record.
        copy.refuse_ignored(but=self.ignored_fields().keys() - direct.keys())
        return copy

    def with_defaults(self, **defaults: Any) -> Self:
        """A copy in which those of these fields that are None take the given values.

        Fields that the chosen variant does not use stay None.
        """
        unused = {
            name for rule in self.overridden if rule.is_choice and rule.holds(self) for name in rule.names
        }
        missing = (name for name in defaults if getattr(self, name) is None and name not in unused)
        changes = {name: defaults[name] for name in missing}
        return self.rebuilt(**changes) if changes else self

    def rebuilt(self, **changes: Any) -> Self:
        """A copy with these fields changed. Their values are checked, but not whether they have an effect."""
        copy = object.__new__(type(self))
        vars(copy).update(
            {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}, **changes
        )
        with _keeping_faults(copy):
            copy.__post_init__()
        return copy

    def ignored_fields(self, is_wrapped: bool = True) -> dict[str, Ignored]:
        """The fields that have no effect, each with the first rule that says so."""
        rules = (rule for rule in reversed(self.overridden) if not (is_wrapped and rule.unless_wrapped))
        return {name: rule for rule in rules if rule.holds(self) for name in rule.names}

    def refuse_ignored(self, but: Collection[str] = (), is_wrapped: bool = True) -> None:
        """Raise `InputError` if a field that has no effect is not at its default."""
        for name, rule in self.ignored_fields(is_wrapped).items():
            if name not in but and not _is_default(getattr(self, name), self.default_of(name)):
                raise rule.refusal(self, name)

    def default_of(self, name: str) -> Any:
        return self.__dataclass_fields__[name].default

    def __repr__(self) -> str:
        changed = [
            f"{field.name}={brief(getattr(self, field.name))}"
            for field in self.constructor_fields()
            if not _is_default(getattr(self, field.name), field.default)
        ]
        return f"{type(self).__name__}({', '.join(changed)})"


def map_modules(function: Callable[[Any], Any], tree: Any) -> Any:
    """`tree` with each module replaced by `function` of it, the innermost first."""

    def mapped(node: Any) -> Any:
        if not isinstance(node, Module):
            return node
        children, structure = jax.tree.flatten(node, lambda child: child is not node)
        return function(jax.tree.unflatten(structure, map_modules(function, children)))

    return jax.tree.map(mapped, tree, is_leaf=lambda node: isinstance(node, Module))


def traced_faults(tree: Any) -> list[Any]:
    """The flags of `traced_checks` for every module in `tree` that holds traced values."""
    faults = []
    for module in jax.tree.leaves(tree, lambda node: isinstance(node, Module)):
        if isinstance(module, Module) and is_traced(module):
            faults += traced_faults([getattr(module, name) for name in module.leaf_fields()])
            # JAX skips the checks when it rebuilds a module, and those of some cannot take tracers.
            with traced_checks() as own, suppress(InputError, TypeError):
                if _FAULTS not in vars(module):
                    module.rebuilt()
            faults += vars(module).get(_FAULTS, own)
    return faults


def _is_default(value: Any, default: Any) -> bool:
    return value is default or (isinstance(value, numbers.Real | str | tuple) and value == default)


def _without_address(value: Any) -> str:
    """Labels and descriptions must be the same in another process."""
    return re.sub(r" at 0x[0-9a-f]+", "", repr(value))


def brief(value: Any) -> str:
    """`value` as it appears in a label."""
    if is_traced(value) or not isinstance(value, np.ndarray | jax.Array):
        return f"{value:.6g}" if isinstance(value, float) else _without_address(value)
    return str(value.tolist()) if value.size <= 12 else f"<array of shape {value.shape}>"


def describe(value: Any, whole: bool = False) -> Any:
    """`value` as plain data for JSON, with the constructor's fields of every module in it.

    Unless `whole`, a large array is named by its shape and digest.
    """
    if isinstance(value, Module):
        fields = {
            field.name: describe(getattr(value, field.name), whole) for field in value.constructor_fields()
        }
        return {"class": type(value).__name__} | fields
    if isinstance(value, np.ndarray | np.generic | jax.Array):
        array = np.asarray(value, order="C")
        if array.size > _LARGEST_DESCRIBED_ARRAY and not whole:
            return {
                "shape": list(array.shape),
                "dtype": str(array.dtype),
                "sha256": hashlib.sha256(array.data).hexdigest(),
            }
        return array.tolist()
    if isinstance(value, dict):
        return {str(key): describe(item, whole) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return [describe(item, whole) for item in value]
    if value is None or isinstance(value, bool | int | float | str):
        return value
    return getattr(value, "__qualname__", None) or _without_address(value)


def in_precision(tree: Any, dtype: Any) -> Any:
    """`tree` with its real leaves as arrays of `dtype`, so that 1, 1.0 and float32(1) compile alike."""

    def cast(path: Any, leaf: Any) -> Any:
        if isinstance(leaf, float) or (type(leaf) is np.ndarray and leaf.dtype.kind == "f"):
            return np.asarray(leaf, dtype)
        if not isinstance(leaf, numbers.Real | np.generic | np.ndarray | jax.Array):
            raise InputError(
                f"The field {jax.tree_util.keystr(path, simple=True, separator='.')} holds {leaf!r}, "
                "which is not a number or an array. Declare it with jb.static()."
            )
        make: Callable[..., Any] = jax.numpy.asarray if is_traced(leaf) else np.asarray
        if isinstance(leaf, numbers.Real) or jax.numpy.issubdtype(leaf.dtype, np.floating):
            return make(leaf, dtype)
        return make(leaf, jax.dtypes.canonicalize_dtype(leaf.dtype)) if leaf.dtype.kind in "iub" else leaf

    return jax.tree.map_with_path(cast, tree)


def shapes_of(tree: Any) -> tuple[Any, tuple[tuple[tuple[int, ...], Any], ...]]:
    """The structure of a tree of arrays, and the shape and type of each, as a key for caches."""
    leaves, structure = jax.tree.flatten(tree)
    return structure, tuple((leaf.shape, leaf.dtype) for leaf in leaves)
