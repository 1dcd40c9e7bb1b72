"""Primitives that have no rule of their own, written in terms of those that have."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import jaxpr_as_fun

from jaxbandits_kernels.fused.expansions import convolution, iterated, linalg, sorting
from jaxbandits_kernels.fused.ir import NotFusable
from jaxbandits_kernels.solvers.numerics import runs_are_lanes
from jaxbandits_kernels.solvers.samplers import log_gamma

_CALLS = {"jit", "closed_call", "custom_jvp_call", "custom_vjp_call", "remat2"}


def _random_gamma(keys: jax.Array, shapes: jax.Array, *, log_space: bool, **_: Any) -> jax.Array:
    # JAX keeps its own sampler private. This one has the same law, but draws other values.
    logs = jax.vmap(log_gamma)(keys.ravel(), shapes.reshape(keys.size, -1))
    logs = logs.reshape(shapes.shape).astype(shapes.dtype)
    return logs if log_space else jnp.exp(logs)


def _portable_branch(_: jax.Array, *operands: jax.Array, branches: Any, branches_platforms: Any) -> Any:
    """The default branch of `lax.platform_dependent`, or else the CPU's, so that all kernels agree."""
    for branch, platforms in reversed(list(zip(branches, branches_platforms, strict=True))):
        if platforms is None or "cpu" in platforms:
            return jaxpr_as_fun(branch)(*operands)
    raise NotFusable("a platform-dependent function has neither a default branch nor one for the CPU")


_EXPANDERS: dict[str, Callable[..., Any]] = {
    "random_gamma": _random_gamma,
    "conv_general_dilated": convolution.convolve,
    **linalg.EXPANDERS,
    **iterated.EXPANDERS,
}


def _expander(equation: Any) -> Callable[..., Any] | None:
    name = equation.primitive.name
    if name == "call_hi_primitive":
        return equation.primitive.to_lojax
    if name == "cond" and equation.params.get("branches_platforms"):
        return _portable_branch
    if name == "rem" and equation.outvars[0].aval.dtype.kind == "f":
        return iterated.float_remainder
    if name in sorting.EXPANDERS and equation.invars[0].aval.size > sorting.MOST_UNROLLED:
        return sorting.EXPANDERS[name]
    if name in linalg.EXPANDERS and linalg.is_unrolled(name, equation.invars[0].aval.shape):
        return None
    return _EXPANDERS.get(name)


def expansion(equation: Any) -> Any:
    """The jaxpr that this equation stands for, or None if it is a primitive step."""
    params = equation.params
    if equation.primitive.name in _CALLS:
        return params.get("jaxpr", params.get("call_jaxpr"))
    expander = _expander(equation)
    if expander is None:
        return None
    shapes = [jax.ShapeDtypeStruct(atom.aval.shape, atom.aval.dtype) for atom in equation.invars]
    with runs_are_lanes(True):
        return jax.make_jaxpr(lambda *operands: expander(*operands, **params))(*shapes)
