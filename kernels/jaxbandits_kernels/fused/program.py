"""A jaxpr as a flat list of steps: calls inlined, composite primitives expanded, dead steps dropped.

What differs between JAX versions is read here and nowhere else.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Literal

from jaxbandits_kernels.fused.ir import UINT64, NotFusable, scalar_type
from jaxbandits_kernels.solvers.numerics import runs_are_lanes
from jaxbandits_kernels.solvers.samplers import log_gamma

_CALLS = {"jit", "closed_call", "custom_jvp_call", "custom_vjp_call", "remat2"}
_IDENTITIES = {"copy", "stop_gradient", "optimization_barrier", "random_clone", "name", "device_put"}
_LONG_VECTOR, _LONG_SIDE = 16, 32


def is_key(dtype: Any) -> bool:
    return jax.dtypes.issubdtype(dtype, jax.dtypes.prng_key)


@dataclass(eq=False)
class Node:
    """An array that a program names. A random key is one uint64, with its first word on top."""

    shape: tuple[int, ...]
    dtype: np.dtype
    constant: np.ndarray | None = None
    # Whether a loop over it pays even if it is small enough to unroll.
    loops_early: bool = False

    @classmethod
    def like(cls, aval: Any) -> Node:
        if not hasattr(aval, "dtype"):
            raise NotFusable(f"values of type {aval} are not supported")
        if is_key(aval.dtype) and (aval.dtype.name != "key<fry>" or not jax.threefry_partitionable.value):
            raise NotFusable("only JAX's default random keys (partitionable threefry2x32) are supported")
        dtype = UINT64 if is_key(aval.dtype) else np.dtype(aval.dtype)
        scalar_type(dtype)
        return cls(tuple(aval.shape), dtype)

    @classmethod
    def holding(cls, value: Any, aval: Any) -> Node:
        node = cls.like(aval)
        node.constant = host_array(value).astype(node.dtype)
        return node


def host_array(value: Any) -> np.ndarray:
    """`value` as NumPy, with random keys packed as a `Node` holds them."""
    if not (isinstance(value, jax.Array) and is_key(value.dtype)):
        return np.asarray(value)
    words = np.asarray(jax.random.key_data(value), UINT64)
    return np.asarray(words[..., 0] << 32 | words[..., 1])


@dataclass(eq=False)
class Step:
    primitive: str
    inputs: list[Node]
    outputs: list[Node]
    params: dict[str, Any]


@dataclass(eq=False)
class Program:
    inputs: list[Node]
    steps: list[Step]
    outputs: list[Node]


def all_steps(program: Program) -> Iterator[Step]:
    """Those inside its loops and branches too."""
    for step in program.steps:
        yield step
        for value in jax.tree.leaves(list(step.params.values())):
            if isinstance(value, Program):
                yield from all_steps(value)


def _mark_early_loops(program: Program) -> None:
    """A vector gains from loops where no matrix is cut into rows, or where it meets a long side of one."""
    steps = list(all_steps(program))
    shapes = {node.shape for step in steps for node in step.outputs}
    sides = {side for shape in shapes if math.prod(shape) > max(shape, default=1) for side in shape}
    for node in (node for step in steps for node in (*step.inputs, *step.outputs)):
        size = math.prod(node.shape)
        node.loops_early = (size in sides and size > _LONG_SIDE) if sides else size > _LONG_VECTOR


class Traced:
    """`function(shared, own)`, written for one run. `shared` is the same for all runs.

    The arguments are pytrees of anything with a shape and a type. Raises `NotFusable`.
    """

    def __init__(self, function: Callable[[Any, Any], Any], shared: Any, own: Any) -> None:
        with runs_are_lanes(True):
            # A new function each time, since JAX would reuse its trace of the old one.
            jaxpr, outputs = jax.make_jaxpr(lambda *inputs: function(*inputs), return_shape=True)(shared, own)
        self.program = flatten(jaxpr)
        _mark_early_loops(self.program)
        self.output_tree: Any = jax.tree.structure(outputs)
        self.shared_inputs = len(jax.tree.leaves(shared))

    def most_tiles(self, width: int) -> int:
        """In one call, since offsets have 32 bits."""
        per_run = [*self.program.inputs[self.shared_inputs :], *self.program.outputs]
        return (2**31 - 1) // (width * max(math.prod(node.shape) for node in per_run))

    def check_inputs(self, arrays: Sequence[Any], tiles: int, width: int) -> None:
        """A kernel would read past the end of an array of another shape."""
        if not 0 < tiles <= self.most_tiles(width):
            raise ValueError(f"{tiles} tiles are none, or too many for 32-bit offsets")
        shared = self.program.inputs[: self.shared_inputs]
        own = self.program.inputs[self.shared_inputs :]
        shapes = [node.shape for node in shared] + [(tiles, *node.shape, width) for node in own]
        chex.assert_shape(arrays, shapes)
        chex.assert_type(arrays, [node.dtype for node in self.program.inputs])


def flatten(closed_jaxpr: Any) -> Program:
    inputs = [Node.like(aval) for aval in closed_jaxpr.in_avals]
    steps: list[Step] = []
    outputs = _inline(closed_jaxpr, inputs, steps, {})
    return Program(inputs, live_steps(steps, outputs), outputs)


def live_steps(steps: Sequence[Step], outputs: Sequence[Node]) -> list[Step]:
    """The steps on which `outputs` depend."""
    needed, live = set(outputs), []
    for step in reversed(steps):
        if needed.intersection(step.outputs):
            needed.update(step.inputs)
            live.append(_without_unread_rows(step, needed) if step.primitive == "scan" else step)
    return live[::-1]


def _without_unread_rows(scan: Step, needed: set[Node]) -> Step:
    body, carried = scan.params["body"], scan.params["num_carry"]
    is_read = [place < carried or node in needed for place, node in enumerate(scan.outputs)]
    if all(is_read):
        return scan
    outputs, results = (list(itertools.compress(nodes, is_read)) for nodes in (scan.outputs, body.outputs))
    body = Program(body.inputs, live_steps(body.steps, results), results)
    return Step("scan", scan.inputs, outputs, scan.params | {"body": body})


def _inline(
    closed_jaxpr: Any, inputs: Sequence[Node], steps: list[Step], sums: dict[Any, list[Node]]
) -> list[Node]:
    jaxpr = getattr(closed_jaxpr, "jaxpr", closed_jaxpr)
    nodes = dict(zip(jaxpr.invars, inputs, strict=True))
    for var, value in zip(jaxpr.constvars, getattr(closed_jaxpr, "consts", ()), strict=True):
        nodes[var] = Node.holding(value, var.aval)

    def node_of(atom: Any) -> Node:
        return Node.holding(atom.val, atom.aval) if isinstance(atom, Literal) else nodes[atom]

    for equation in jaxpr.eqns:
        operands = [node_of(atom) for atom in equation.invars]
        # A large sum is a loop, so a repeat of it would not be shared later, as scalar work is.
        key = (*operands, equation.params["axes"]) if equation.primitive.name == "reduce_sum" else None
        if (body := _expansion(equation)) is not None:
            results = _inline(body, operands, steps, sums)
        elif _changes_nothing(equation):
            results = operands
        elif key in sums:
            results = sums[key]
        else:
            results = [Node.like(var.aval) for var in equation.outvars]
            steps.append(Step(equation.primitive.name, operands, results, _parameters(equation)))
            sums |= {key: results} if key else {}
        nodes.update(zip(equation.outvars, results, strict=True))
    return [node_of(atom) for atom in jaxpr.outvars]


def _changes_nothing(equation: Any) -> bool:
    if equation.primitive.name == "convert_element_type":
        return bool(equation.invars[0].aval.dtype == equation.outvars[0].aval.dtype)
    return equation.primitive.name in _IDENTITIES


def _random_gamma(keys: jax.Array, shapes: jax.Array, *, log_space: bool, **_: Any) -> jax.Array:
    # JAX keeps its own sampler private. This one has the same law, but draws other values.
    logs = jax.vmap(log_gamma)(keys.ravel(), shapes.reshape(keys.size, -1))
    logs = logs.reshape(shapes.shape).astype(shapes.dtype)
    return logs if log_space else jnp.exp(logs)


def _expansion(equation: Any) -> Any:
    """The jaxpr that this equation stands for, or None if it is a primitive step."""
    name, params = equation.primitive.name, equation.params
    if name in _CALLS:
        return params.get("jaxpr", params.get("call_jaxpr"))
    expanders: dict[str, Callable[..., Any]] = {"random_gamma": _random_gamma}
    if name == "call_hi_primitive":
        expanders[name] = equation.primitive.to_lojax
    if name not in expanders:
        return None
    shapes = [jax.ShapeDtypeStruct(atom.aval.shape, atom.aval.dtype) for atom in equation.invars]
    return jax.make_jaxpr(lambda *operands: expanders[name](*operands, **params))(*shapes)


def _parameters(equation: Any) -> dict[str, Any]:
    name, params = equation.primitive.name, dict(equation.params)
    if name == "cond":
        params["branches"] = [flatten(branch) for branch in params["branches"]]
    elif name == "while":
        params["cond"], params["body"] = flatten(params["cond_jaxpr"]), flatten(params["body_jaxpr"])
    elif name == "scan":
        params["body"] = flatten(params["jaxpr"])
        if "ft_in" in params:
            params["num_consts"], params["num_carry"], _ = map(len, params["ft_in"].unpack())
    elif equation.effects:
        raise NotFusable(f"the primitive {name!r} has a side effect")
    return params
