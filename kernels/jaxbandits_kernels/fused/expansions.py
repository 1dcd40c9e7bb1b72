"""Primitives that have no rule of their own, written in terms of those that have."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from jaxbandits_kernels.solvers.samplers import log_gamma

_CALLS = {"jit", "closed_call", "custom_jvp_call", "custom_vjp_call", "remat2"}


def _random_gamma(keys: jax.Array, shapes: jax.Array, *, log_space: bool, **_: Any) -> jax.Array:
    # JAX keeps its own sampler private. This one has the same law, but draws other values.
    logs = jax.vmap(log_gamma)(keys.ravel(), shapes.reshape(keys.size, -1))
    logs = logs.reshape(shapes.shape).astype(shapes.dtype)
    return logs if log_space else jnp.exp(logs)


def expansion(equation: Any) -> Any:
    """The jaxpr that this equation stands for, or None if it is a primitive step."""
    name = equation.primitive.name
    params = equation.params
    if name in _CALLS:
        return params.get("jaxpr", params.get("call_jaxpr"))
    expanders: dict[str, Callable[..., Any]] = {"random_gamma": _random_gamma}
    if name == "call_hi_primitive":
        expanders[name] = equation.primitive.to_lojax
    if name not in expanders:
        return None
    shapes = [jax.ShapeDtypeStruct(atom.aval.shape, atom.aval.dtype) for atom in equation.invars]
    return jax.make_jaxpr(lambda *operands: expanders[name](*operands, **params))(*shapes)
