"""Tells one traced round from another, so that an edit to a user's code or globals is never missed."""

import hashlib
import re
from collections.abc import Hashable, Iterable, Iterator
from typing import Any

import jax
import numpy as np
from jax.extend.core import Literal, jaxprs_in_params

from jaxbandits.core.streams import seed_key_data
from jaxbandits.engine.parts import is_built_in, parts_of
from jaxbandits_kernels.fused.program import host_array


def _constants(closed: Any) -> Iterator[Any]:
    """Those of nested programs too, which a jaxpr's text leaves out."""
    jaxpr = getattr(closed, "jaxpr", closed)
    yield from getattr(closed, "consts", ())
    for equation in jaxpr.eqns:
        yield from (atom.val for atom in equation.invars if isinstance(atom, Literal))
        for value in jax.tree.leaves(list(equation.params.values())):
            if hasattr(value, "eqns"):
                yield from _constants(value)


def traced_round(game: Any) -> Any:
    """The jaxpr of a run's start, first round and regret. Call it in the game's precision."""

    def first_round(game: Any, words: Any) -> Any:
        state = game.play(game.start(words), words[0].astype(np.int32))[0]
        return state, game.regret(state)

    return jax.make_jaxpr(first_round)(game, seed_key_data(0))


def all_equations(jaxpr: Any) -> Iterator[Any]:
    """Those of nested programs too."""
    for equation in jaxpr.eqns:
        yield equation
        for inner in jaxprs_in_params(equation.params):
            yield from all_equations(inner)


def _digest(traced: Any, data: Iterable[Any] = ()) -> str:
    digest = hashlib.sha256(re.sub(r"0x[0-9a-f]+| at \S+:\d+", "", str(traced)).encode())
    for array in (*_constants(traced), *data):
        if not isinstance(array, jax.core.Tracer):
            digest.update(np.ascontiguousarray(host_array(array)).data)
    return digest.hexdigest()


def round_digest(game: Any, data: Iterable[Any] = ()) -> str:
    """Of the game's code and of `data`. Call it in the game's precision."""
    return _digest(traced_round(game), data)


def cache_key(game: Any) -> Hashable:
    """What must match, beside a game's structure, for compiled code to be reused."""
    if all(map(is_built_in, parts_of(game))):
        return ""
    traced = traced_round(game)
    # A callback's code is not in the trace, so it must be the very same function.
    callbacks = [each.params["callback"] for each in all_equations(traced.jaxpr) if "callback" in each.params]
    return _digest(traced), *callbacks
