"""Tools for giving a `custom_jvp` to a function that takes another function."""

from collections.abc import Callable
from typing import Any

import jax
from jax import Array

from jaxbandits_kernels.solvers.arguments import is_known


def with_explicit_inputs(
    function: Callable[[Any], Any], argument: Any
) -> tuple[Callable[..., Any], list[Array]]:
    """`function` as one of its argument and of the traced arrays that it reads, and those arrays.

    `jax.closure_convert` leaves integers and keys in the closure, where a later derivative cannot read them.
    """
    traced, shapes = jax.make_jaxpr(function, return_shape=True)(argument)
    known = [value if is_known(value) else None for value in traced.consts]

    def explicit(argument: Any, *captured: Array) -> Any:
        remaining = iter(captured)
        constants = [next(remaining) if value is None else value for value in known]
        results = jax.core.eval_jaxpr(traced.jaxpr, constants, *jax.tree.leaves(argument))
        return jax.tree.unflatten(jax.tree.structure(shapes), results)

    return explicit, [value for value in traced.consts if not is_known(value)]


def jvp_of_perturbed(function: Callable[..., Any], primals: Any, tangents: Any) -> Any:
    """`jax.jvp`, which spends no work on the leaves whose tangents are symbolic zeros."""
    leaves, structure = jax.tree.flatten(primals)
    perturbed = {
        place: tangent
        for place, tangent in enumerate(jax.tree.leaves(tangents))
        if not isinstance(tangent, jax.custom_derivatives.SymbolicZero)
    }

    def of_perturbed(values: dict[int, Array]) -> Any:
        merged = [values.get(place, leaf) for place, leaf in enumerate(leaves)]
        return function(*jax.tree.unflatten(structure, merged))

    return jax.jvp(of_perturbed, [{place: leaves[place] for place in perturbed}], [perturbed])
