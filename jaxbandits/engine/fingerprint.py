"""Finds a user's code in a game, and tells one version of it from another by its trace."""

import hashlib
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.extend.core import Literal, jaxprs_in_params

from jaxbandits.core.module import Module
from jaxbandits.core.streams import seed_key_data
from jaxbandits_kernels.fused.program import host_array


def parts_of(value: Any) -> Iterator[Any]:
    """Every module and function in `value`, at any depth."""
    if value is None or isinstance(value, int | float | str | np.ndarray):
        return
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


def has_users_code(game: Any) -> bool:
    return not all(map(is_built_in, parts_of(game)))


def traced_round(game: Any) -> Any:
    """The jaxpr of a run's start, first round and records. Call it in the game's precision."""

    def first_round(game: Any, key_data: Any) -> Any:
        t = key_data[0].astype(np.int32)
        state = game.next_state(game.start(key_data), t, t == 0)
        return state, game.records(state)

    return jax.make_jaxpr(first_round)(game, seed_key_data(0))


def all_equations(jaxpr: Any) -> Iterator[Any]:
    """Those of nested programs too."""
    for equation in jaxpr.eqns:
        yield equation
        for inner in jaxprs_in_params(equation.params):
            yield from all_equations(inner)


def _constants(closed: Any) -> Iterator[Any]:
    """Those of nested programs too, which a jaxpr's text leaves out."""
    jaxpr = getattr(closed, "jaxpr", closed)
    yield from getattr(closed, "consts", ())
    for equation in jaxpr.eqns:
        yield from (atom.val for atom in equation.invars if isinstance(atom, Literal))
        for value in jax.tree.leaves(list(equation.params.values())):
            if hasattr(value, "eqns"):
                yield from _constants(value)


def digest_of(text: str, arrays: Iterable[Any]) -> str:
    digest = hashlib.sha256(text.encode())
    for array in arrays:
        if not isinstance(array, jax.core.Tracer):
            digest.update(np.ascontiguousarray(host_array(array)).data)
    return digest.hexdigest()


class Fingerprint(NamedTuple):
    """What identifies a game's code, globals included, whatever the values of its fields."""

    digest: str
    # What the trace calls but does not show. Only the very same function in this process compares equal.
    callbacks: tuple[Any, ...]

    @classmethod
    def of(cls, game: Any) -> "Fingerprint":
        """Call it in the game's precision."""
        traced = traced_round(game)
        text = re.sub(r"0x[0-9a-f]+| at \S+:\d+", "", str(traced))
        callbacks = tuple(
            equation.params[name]
            for equation in all_equations(traced.jaxpr)
            for name in ("callback", "target_name")
            if name in equation.params
        )
        return cls(digest_of(text, _constants(traced)), callbacks)
