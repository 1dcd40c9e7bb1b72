"""Turns a function into a program: calls inlined, composite primitives expanded, dead steps dropped.

What differs between JAX versions is read here and in `expansions/`, and nowhere else.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, cached_property
from typing import Any

import chex
import jax
from jax.extend.core import Literal

from jaxbandits_kernels.fused.expansions import expansion
from jaxbandits_kernels.fused.ir import LOW_REGISTER_LIMIT, NotFusable
from jaxbandits_kernels.fused.program import INNER_PROGRAMS, Node, Program, Step, live_steps, working_arrays
from jaxbandits_kernels.solvers.numerics import runs_are_lanes

_IDENTITIES = {"copy", "stop_gradient", "optimization_barrier", "random_clone", "name", "device_put"}
# These may be loops, so a repeat of one would not be shared later, as scalar work is.
_COSTLY = {"reduce_sum", "dot_general", "lu", "cholesky", "eigh", "sort"}
_LONG_VECTOR = 16
_LONG_SIDE = 32


def _marked(program: Program, prefers_loop: Callable[[Node], bool], favours_loops: bool = False) -> Program:
    """A copy of the program, with the arrays marked that are better looped over than unrolled."""

    @cache
    def copy(node: Node) -> Node:
        return replace(node, prefers_loop=prefers_loop(node))

    def copy_step(step: Step) -> Step:
        inner = {name: step.params[name] for name in INNER_PROGRAMS.get(step.primitive, ())}
        params = step.params | jax.tree.map(lambda each: _marked(each, prefers_loop, favours_loops), inner)
        return Step(
            step.primitive,
            list(map(copy, step.inputs)),
            list(map(copy, step.outputs)),
            params,
            favours_loops,
        )

    steps = list(map(copy_step, program.steps))
    return Program(list(map(copy, program.inputs)), steps, list(map(copy, program.outputs)))


def _for_many_runs(program: Program) -> Program:
    """Unrolled vectors suit a matrix that is cut into rows.

    So in a program with matrices, the only short vectors looped over are as long as a long side of one.
    """
    shapes = {node.shape for node in working_arrays(program)}
    sides = {side for shape in shapes if math.prod(shape) > max(shape, default=1) for side in shape}
    if sides:
        return _marked(program, lambda node: node.size in sides and node.size > _LONG_SIDE)
    return _marked(program, lambda node: node.size > _LONG_VECTOR)


class Traced:
    """The program of `function(shared, own)`, which is written for one run.

    `shared` is the same for all runs, and each run has its `own`. Both are pytrees of anything with a shape
    and a type. Raises `NotFusable`.
    """

    def __init__(self, function: Callable[[Any, Any], Any], shared: Any, own: Any) -> None:
        with runs_are_lanes(True):
            # A new function each time, since JAX would reuse its trace of the old one.
            jaxpr, outputs = jax.make_jaxpr(lambda *inputs: function(*inputs), return_shape=True)(shared, own)
        self.program = _for_many_runs(flatten(jaxpr))
        self.output_tree: Any = jax.tree.structure(outputs)
        self.shared_inputs = len(jax.tree.leaves(shared))

    @cached_property
    def looped_program(self) -> Program:
        """With few steps unrolled: for one run, whose lanes only loops use, or to spare registers."""
        return _marked(self.program, lambda node: node.size > LOW_REGISTER_LIMIT, favours_loops=True)

    def most_tiles(self, width: int) -> int:
        """The most tiles that one call can play, since offsets have 32 bits."""
        per_run = [*self.program.inputs[self.shared_inputs :], *self.program.outputs]
        return (2**31 - 1) // (width * max(node.size for node in per_run))

    def check_inputs(self, arrays: Sequence[Any], tiles: int, width: int) -> None:
        """Check the arrays' shapes and types, or a kernel could read past the end of one."""
        if not 0 < tiles <= self.most_tiles(width):
            raise ValueError(f"{tiles} tiles are none, or too many for 32-bit offsets")
        shared = self.program.inputs[: self.shared_inputs]
        own = self.program.inputs[self.shared_inputs :]
        shapes = [node.shape for node in shared] + [(tiles, *node.shape, width) for node in own]
        dtypes = [node.dtype for node in self.program.inputs]
        # chex takes longer than a short call does, so it is left to explain a mismatch.
        if [array.shape for array in arrays] != shapes or [array.dtype for array in arrays] != dtypes:
            chex.assert_shape(arrays, shapes)
            chex.assert_type(arrays, dtypes)


def flatten(closed_jaxpr: Any) -> Program:
    inputs = [Node.like(aval) for aval in closed_jaxpr.in_avals]
    steps: list[Step] = []
    outputs = _inline(closed_jaxpr, inputs, steps, {})
    return Program(inputs, live_steps(steps, outputs), outputs)


def _inline(
    closed_jaxpr: Any, inputs: Sequence[Node], steps: list[Step], known: dict[Any, list[Node]]
) -> list[Node]:
    """Append the jaxpr's steps to `steps`, and return its outputs. `known` has the costly results so far."""
    jaxpr = getattr(closed_jaxpr, "jaxpr", closed_jaxpr)
    nodes = dict(zip(jaxpr.invars, inputs, strict=True))
    for var, value in zip(jaxpr.constvars, getattr(closed_jaxpr, "consts", ()), strict=True):
        nodes[var] = Node.of_constant(value, var.aval)

    def node_of(atom: Any) -> Node:
        return Node.of_constant(atom.val, atom.aval) if isinstance(atom, Literal) else nodes[atom]

    for equation in jaxpr.eqns:
        if _is_integer_tangent(equation):
            continue
        name = equation.primitive.name
        operands = [node_of(atom) for atom in equation.invars]
        key = (name, *operands, *equation.params.items()) if name in _COSTLY else None
        if key in known:
            results = known[key]
        elif (body := expansion(equation)) is not None:
            results = _inline(body, operands, steps, known)
        elif _changes_nothing(equation):
            results = operands
        else:
            results = [Node.like(var.aval) for var in equation.outvars]
            steps.append(Step(name, operands, results, _parameters(equation)))
        if key is not None:
            known[key] = results
        nodes.update(zip(equation.outvars, results, strict=True))
    return [node_of(atom) for atom in jaxpr.outvars]


def _is_integer_tangent(equation: Any) -> bool:
    """JAX makes these in forward mode. They hold nothing, and nothing reads them."""
    return (
        equation.primitive.name == "broadcast_in_dim" and equation.outvars[0].aval.dtype == jax.dtypes.float0
    )


def _changes_nothing(equation: Any) -> bool:
    if equation.primitive.name == "convert_element_type":
        return bool(equation.invars[0].aval.dtype == equation.outvars[0].aval.dtype)
    return equation.primitive.name in _IDENTITIES


def _parameters(equation: Any) -> dict[str, Any]:
    """The equation's parameters, with its inner jaxprs as programs."""
    name = equation.primitive.name
    params = dict(equation.params)
    if name == "cond":
        params["branches"] = [flatten(branch) for branch in params["branches"]]
    elif name == "while":
        params["cond"] = flatten(params["cond_jaxpr"])
        params["body"] = flatten(params["body_jaxpr"])
    elif name == "scan":
        params["body"] = flatten(params["jaxpr"])
        if "ft_in" in params:
            params["num_consts"], params["num_carry"], _ = map(len, params["ft_in"].unpack())
    elif equation.effects:
        raise NotFusable(f"the primitive {name!r} has a side effect")
    return params
