"""The real parameters of a learner and an environment, by name: `eta`, `base.eta`, `env.pieces.0.rewards`."""

import operator
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxbandits.core.checks import FieldRange
from jaxbandits.core.environment import Environment
from jaxbandits.core.errors import InputError, one_of
from jaxbandits.core.ignored import Ignored
from jaxbandits.core.learner import Learner
from jaxbandits.core.module import Module, describe, map_modules

ENV = "env."


class Parameter(NamedTuple):
    name: str
    value: np.ndarray
    # None if the field declares no range.
    range: FieldRange | None
    is_smooth: bool


def _name(path: Any) -> str:
    side, *rest = path
    name = jax.tree_util.keystr(tuple(rest), simple=True, separator=".")
    return ENV + name if side.name == "env" else name


class Match(NamedTuple):
    """A learner, and the environment that it plays."""

    learner: Learner
    env: Environment

    def leaves(self) -> dict[str, Any]:
        """Every real field, including those left as None."""
        pairs = jax.tree.leaves_with_path(self, is_leaf=lambda node: node is None)
        return {_name(path): leaf for path, leaf in pairs}

    def at(self, values: Mapping[str, Any], check: bool = True) -> "Match":
        changed = jax.tree.map_with_path(
            lambda path, leaf: values.get(_name(path), leaf), self, is_leaf=lambda node: node is None
        )
        sides = {name.startswith(ENV) for name in values} if check else set()
        return Match(
            *(
                map_modules(Module.rebuilt, side) if place in sides else side
                for place, side in enumerate(changed)
            )
        )

    def _fields_along(self, name: str) -> Iterator[tuple[Module, str]]:
        node: Any = self.env if name.startswith(ENV) else self.learner
        for part in name.removeprefix(ENV).split("."):
            if isinstance(node, Module) and part in node.__dataclass_fields__:
                yield node, part
                node = getattr(node, part)
            elif isinstance(node, tuple | list) and part.isdecimal() and int(part) < len(node):
                node = node[int(part)]
            else:
                return

    def _field(self, name: str) -> tuple[Module, str]:
        *_, last = self._fields_along(name)
        return last

    def _is_derived(self, name: str) -> bool:
        return any(not owner.__dataclass_fields__[field].init for owner, field in self._fields_along(name))

    def _range(self, name: str) -> FieldRange | None:
        owner, field = self._field(name)
        return owner.range_of(field)

    def _rule_against(self, name: str) -> Ignored | None:
        """What leaves this parameter without effect, if anything does."""
        owner, field = self._field(name)
        return owner.ignored_fields(is_wrapped=owner is not self.learner).get(field)

    def _resolved(self, horizon: int) -> "Match":
        return self._replace(learner=self.learner.resolve(self.env.problem(self.learner.setting, horizon)))

    def _keeping_flags(self, values: Mapping[str, Any], horizon: int) -> "Match":
        """With these values and the same flags, though a flag's default may depend on what is given."""
        fixed = self.at(values)
        before = self._resolved(horizon)
        after = fixed._resolved(horizon)
        for name in (name for name in values if self.leaves()[name] is None):
            owner, old, new = (match._field(name)[0] for match in (fixed, before, after))
            flags = {key: flag for key, flag in vars(old).items() if flag is not vars(new).get(key)}
            flags = {key: flag for key, flag in flags.items() if isinstance(flag, bool)}
            nodes, structure = jax.tree.flatten(fixed, partial(operator.is_, owner))
            nodes = [owner.rebuilt(**flags) if node is owner else node for node in nodes]
            fixed = jax.tree.unflatten(structure, nodes)
        return fixed

    def _fixing(self, values: Mapping[str, Any], horizon: int) -> "Match":
        """With these values, and with the fields that they override back at their defaults."""
        fixed = self._keeping_flags(values, horizon)
        dropped = {
            name: Module.default_of(*self._field(name))
            for name in self.leaves()
            if name not in values and fixed._rule_against(name) and not self._rule_against(name)
        }
        if not dropped:
            return fixed
        # A wrapper may choose its constants by which of its base's fields are set. Then they must stay.
        bare = fixed.at(dropped)
        kept, left = (
            describe(
                {name: leaf for name, leaf in resolved.leaves().items() if not resolved._rule_against(name)}
            )
            for resolved in (fixed._resolved(horizon), bare._resolved(horizon))
        )
        return bare if kept == left else fixed

    def parameter(self, name: str) -> Parameter:
        learner = self.learner.smooth_in()
        env = self.env.smooth_in()
        # A change must pass smoothly round the whole loop, from play to feedback and back.
        is_declared = name.removeprefix(ENV) in (env if name.startswith(ENV) else learner)
        is_smooth = is_declared and "feedback" in learner and "actions" in env
        return Parameter(name, np.asarray(self.leaves()[name], float), self._range(name), is_smooth)

    def select(
        self, wrt: str | Sequence[str] | None, horizon: int, prefix: str = ""
    ) -> tuple["Match", list[str]]:
        """The names in `wrt`, and a match in which those that were left to their defaults have values.

        None names the learner's fields, or with `prefix=ENV` the environment's values and transitions.
        """
        known = self._resolved(horizon).leaves()
        values = {name: known.get(name) if leaf is None else leaf for name, leaf in self.leaves().items()}
        values = {name: value for name, value in values.items() if not self._is_derived(name)}
        if wrt is None:
            ranges = {name: self._range(name) for name, value in values.items() if value is not None}
            wrt = [
                name
                for name, allowed in ranges.items()
                if name.startswith(ENV) == bool(prefix) and not (allowed and allowed.is_indirect)
            ]
            fixed = self.at({name: values[name] for name in wrt}, check=False)
            wrt = [name for name in wrt if not fixed._rule_against(name)]
            wrt = [name for name in wrt if getattr(ranges[name], "moves_best", False)] or wrt
        elif isinstance(wrt, str) or not np.iterable(wrt):
            wrt = [wrt]
        names = list(
            dict.fromkeys(prefix + str(name).replace("__", ".").removeprefix(prefix) for name in wrt)
        )
        if not names:
            raise InputError(
                f"There is no real parameter of {(self.env if prefix else self.learner)!r} to move. "
                + (
                    "Give a value to a field that is None, or use arrays, as RiverSwim.tabular() does."
                    if prefix
                    else "Name one in wrt."
                )
            )
        for name in names:
            for owner, field in self._fields_along(name):
                if field not in owner.leaf_fields():
                    raise InputError(
                        f"wrt names {name!r}, an integer or structural field, which has no derivative. "
                        "Compare its values with jb.sweep."
                    )
            one_of("A name in wrt", name, values)
            if rule := self._rule_against(name):
                raise rule.refusal(*self._field(name))
            if values[name] is None:
                raise InputError(f"wrt names {name!r}, which has no single default here. Give it a value.")
        return self._fixing({name: values[name] for name in names}, horizon), names
