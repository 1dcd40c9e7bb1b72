"""A program as a flat list of steps, and the walks over it."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

import jax
import numpy as np

from jaxbandits_kernels.fused.ir import UINT64, NotFusable, scalar_type

INNER_PROGRAMS = {"cond": ("branches",), "while": ("cond", "body"), "scan": ("body",)}


@cache
def is_key(dtype: Any) -> bool:
    return jax.dtypes.issubdtype(dtype, jax.dtypes.prng_key)


@dataclass(eq=False)
class Node:
    """An array in a program. A random key is one uint64, with the first half of its data in the high bits."""

    shape: tuple[int, ...]
    dtype: np.dtype
    constant: np.ndarray | None = None
    # Whether a loop over it pays even if it is small enough to unroll.
    prefers_loop: bool = False

    @cached_property
    def size(self) -> int:
        return math.prod(self.shape)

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
    def of_constant(cls, value: Any, aval: Any) -> Node:
        node = cls.like(aval)
        node.constant = host_array(value).astype(node.dtype)
        return node


def host_array(value: Any) -> np.ndarray:
    """`value` as NumPy, with random keys packed as a `Node` holds them."""
    if not (isinstance(value, jax.Array) and is_key(value.dtype)):
        return np.asarray(value)
    key_data = np.asarray(jax.random.key_data(value), UINT64)
    return np.asarray(key_data[..., 0] << 32 | key_data[..., 1])


@dataclass(eq=False)
class Step:
    primitive: str
    inputs: list[Node]
    outputs: list[Node]
    params: dict[str, Any]
    # Whether it belongs to `Traced.looped_program`.
    favours_loops: bool = False


@dataclass(eq=False)
class Program:
    inputs: list[Node]
    steps: list[Step]
    outputs: list[Node]


def inner_programs(step: Step) -> list[Program]:
    """The bodies and tests of a loop, or the cases of a branch."""
    return jax.tree.leaves([step.params[name] for name in INNER_PROGRAMS.get(step.primitive, ())])


def all_steps(program: Program) -> Iterator[Step]:
    """The program's steps, with those inside its loops and branches."""
    for step in program.steps:
        yield step
        for inner in inner_programs(step):
            yield from all_steps(inner)


def working_arrays(program: Program) -> Iterator[Node]:
    """The results of all steps, without what an outermost scan stacks up, which no inner loop touches."""
    stacked = {
        node
        for step in program.steps
        if step.primitive == "scan"
        for node in step.outputs[step.params["num_carry"] :]
    }
    return (node for step in all_steps(program) for node in step.outputs if node not in stacked)


def live_steps(steps: Sequence[Step], outputs: Sequence[Node]) -> list[Step]:
    """The steps on which `outputs` depend."""
    needed = set(outputs)
    live = []
    for step in reversed(steps):
        if needed.intersection(step.outputs):
            if step.primitive in ("scan", "while") and not needed.issuperset(step.outputs):
                step = _without_unread_outputs(step, [node in needed for node in step.outputs])
            needed.update(step.inputs)
            live.append(step)
    return live[::-1]


def _without_unread_outputs(loop: Step, is_read: list[bool]) -> Step:
    """`loop` without the carries and stacked outputs on which nothing depends."""
    params = dict(loop.params)
    body = params["body"]
    is_scan = loop.primitive == "scan"
    first = params["num_consts" if is_scan else "body_nconsts"]
    carries = body.inputs[first:][: params["num_carry"] if is_scan else None]
    if not is_scan:
        test = params["cond"]
        tested = nodes_read(test.steps, test.outputs)
        is_read = [
            read or node in tested for read, node in zip(is_read, test.inputs[-len(carries) :], strict=True)
        ]
    while True:
        results = list(itertools.compress(body.outputs, is_read))
        steps = live_steps(body.steps, results)
        read = nodes_read(steps, results)
        missing = [
            position for position, node in enumerate(carries) if node in read and not is_read[position]
        ]
        if not missing:
            break
        for position in missing:
            is_read[position] = True
    keeps_carry = is_read[: len(carries)]

    def without_carries(inputs: list[Node], start: int) -> list[Node]:
        stop = start + len(carries)
        return [*inputs[:start], *itertools.compress(inputs[start:stop], keeps_carry), *inputs[stop:]]

    params["body"] = Program(without_carries(body.inputs, first), steps, results)
    if is_scan:
        params["num_carry"] = sum(keeps_carry)
    else:
        params["cond"] = replace(test, inputs=without_carries(test.inputs, params["cond_nconsts"]))
    inputs = without_carries(loop.inputs, first + params.get("cond_nconsts", 0))
    return replace(
        loop, inputs=inputs, outputs=list(itertools.compress(loop.outputs, is_read)), params=params
    )


def nodes_read(steps: Sequence[Step], outputs: Sequence[Node]) -> set[Node]:
    return {*outputs, *(node for step in steps for node in step.inputs)}
