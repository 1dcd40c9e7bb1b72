"""Loops and branches. Where lanes disagree, code runs while any lane needs it, under a mask."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxbandits_kernels.fused import analysis
from jaxbandits_kernels.fused.arrays import (
    Buffer,
    EagerArray,
    LazyArray,
    Operand,
    copy_to_memory,
    elements,
    in_memory,
    is_varying,
    map_elements,
    pack,
    protected,
    storages_of,
    stored_if_lazy,
)
from jaxbandits_kernels.fused.interpreter import Interpreter, looped_rule, rule
from jaxbandits_kernels.fused.ir import INT32, Code, Value, Variable, select
from jaxbandits_kernels.fused.program import Node, Program, Step


def _lives_in_memory(code: Code, array: Node | EagerArray) -> bool:
    return array.size > code.register_limit


def _reusable_buffers(nodes: Sequence[Node], spare: Sequence[EagerArray]) -> dict[int, Buffer]:
    """By position in `nodes`, the free buffers of `spare` that those arrays can take over."""
    free = {
        position: array for position, array in enumerate(spare) if isinstance(array, Buffer) and array.is_free
    }
    taken: dict[int, Buffer] = {}
    # The buffer in an array's own position comes first, since it may hold that array already.
    pairs = sorted(itertools.product(range(len(nodes)), free), key=lambda pair: pair[0] != pair[1])
    for position, candidate in pairs:
        node = nodes[position]
        buffer = free[candidate]
        is_taken = position in taken or any(buffer.storage is other.storage for other in taken.values())
        if not is_taken and (buffer.shape, buffer.dtype) == (node.shape, node.dtype):
            taken[position] = buffer
    return taken


def _assign_buffers(moves: dict[Buffer, Operand], mask: Value | None) -> None:
    """Assign each source to its buffer, in an order in which none is overwritten before it is read."""

    def is_still_read(buffer: Buffer) -> bool:
        for target, source in moves.items():
            # A lazy array may overwrite what it reads, if each element reads its own index alone.
            if target is buffer and isinstance(source, LazyArray):
                read = source.read_elsewhere
            else:
                read = storages_of(source)
            if buffer.storage in read:
                return True
        return False

    while moves:
        ready = next((buffer for buffer in moves if not is_still_read(buffer)), None)
        if ready is not None:
            ready.assign(moves.pop(ready), mask)
            continue
        # The moves form a cycle, which a copy breaks.
        written = {buffer.storage for buffer in moves}
        blocked = next(buffer for buffer, source in moves.items() if storages_of(source) & written)
        moves[blocked] = copy_to_memory(moves[blocked])


class _Slots:
    """The variables and buffers that hold a loop's carry or a branch's results.

    Large arrays take over a buffer from `spare` where they can, and are then updated in place.
    """

    def __init__(
        self, code: Code, nodes: Sequence[Node], varying: Sequence[bool], spare: Sequence[EagerArray]
    ) -> None:
        self.slots: list[EagerArray] = []
        reused = _reusable_buffers(nodes, spare)
        for position, (node, varies) in enumerate(zip(nodes, varying, strict=True)):
            if _lives_in_memory(code, node):
                self.slots.append(reused.get(position) or Buffer.allocate(code, node.shape, node.dtype))
            else:
                variables = (Variable(code, node.dtype, varies) for _ in range(node.size))
                self.slots.append(np.fromiter(variables, object).reshape(node.shape))

    def get(self) -> list[EagerArray]:
        return [slot if isinstance(slot, Buffer) else map_elements(Variable.get, slot) for slot in self.slots]

    def set(self, sources: Sequence[Operand], buffer_mask: Value | None, register_mask: Value | None) -> None:
        """Assign all the slots at once, so that no source is overwritten before it is read."""
        pairs = list(zip(self.slots, sources, strict=True))
        in_registers = [(slot, elements(source)) for slot, source in pairs if not isinstance(slot, Buffer)]
        for slot, values in in_registers:
            for variable, value in zip(slot.flat, values.flat, strict=True):
                variable.set(value if register_mask is None else select(register_mask, value, variable.get()))
        moves = {
            slot: source
            for slot, source in pairs
            if isinstance(slot, Buffer) and getattr(source, "pointer", None) is not slot.pointer
        }
        _assign_buffers(moves, buffer_mask)


def _may_vary(program: Program, varying_inputs: Sequence[bool]) -> list[bool]:
    """Which outputs may differ between lanes."""
    varying = {node for node, varies in zip(program.inputs, varying_inputs, strict=True) if varies}
    for step in program.steps:
        # What is updated in place may be varying even when all its operands are uniform.
        if analysis.may_write_in_place(step) or not varying.isdisjoint(step.inputs):
            varying.update(step.outputs)
    return [node in varying for node in program.outputs]


def _varying_carry(
    code: Code,
    body: Program,
    fixed: Sequence[EagerArray],
    carry: Sequence[EagerArray],
    sequences: Sequence[EagerArray],
) -> list[bool]:
    """Which carried arrays ever differ between lanes. A loop counter does not, and stays a scalar."""
    flags = [_lives_in_memory(code, array) or is_varying(array) for array in carry]
    while True:
        outputs = _may_vary(body, [*map(is_varying, fixed), *flags, *map(is_varying, sequences)])
        grown = [old or new for old, new in zip(flags, outputs, strict=False)]
        if grown == flags:
            return flags
        flags = grown


def _loop_constants(code: Code, arrays: Sequence[EagerArray]) -> list[EagerArray]:
    """Put the large arrays in memory once, before the loop, rather than each time it indexes them."""
    return [in_memory(array) if _lives_in_memory(code, array) else array for array in arrays]


@rule("while", takes_buffers=True)
@looped_rule("while")
def _while(interpreter: Interpreter, step: Step, *operands: Any) -> list[EagerArray]:
    code = interpreter.code
    test = step.params["cond"]
    body = step.params["body"]
    test_count = step.params["cond_nconsts"]
    count = test_count + step.params["body_nconsts"]
    # A rare step's constants go to memory only when it runs.
    fixed = operands[:count] if analysis.is_rare(step) else _loop_constants(code, operands[:count])
    for_test = fixed[:test_count]
    for_body = fixed[test_count:]
    start = list(map(stored_if_lazy, operands[count:]))
    varying = _varying_carry(code, body, for_body, start, [])
    (diverges,) = _may_vary(test, [*map(is_varying, for_test), *varying])
    with protected(fixed):
        carry = _Slots(code, step.outputs, [varies or diverges for varies in varying], start)
        carry.set(start, code.mask, None)
        head = code.loop_head()
        if code.width == 1 and not code.plays_one_run:
            # Or LLVM would load whole tables before the loop, into registers that a GPU thread then lacks.
            code.effect('call void asm sideeffect "", "~{{memory}}"()')
        current = carry.get()
        with protected(current):
            running = elements(interpreter.run(test, [*for_test, *current])[0]).item()
        with code.branch(running, then_jump_to=head):
            results = interpreter.run(body, [*_loop_constants(code, for_body), *current], current)
            carry.set(results, code.mask, running if running.varying else None)
    return carry.get()


def _unrolled_scan(
    interpreter: Interpreter,
    body: Program,
    fixed: Sequence[EagerArray],
    carry: Sequence[Operand],
    sequences: Sequence[EagerArray],
    order: range,
) -> list[Any]:
    inputs = list(map(elements, sequences))
    rows = {}
    with protected(fixed):
        for index in order:
            results = interpreter.run(body, [*fixed, *carry, *(xs[index, ...] for xs in inputs)])
            rows[index] = list(map(elements, results[len(carry) :]))
            carry = results[: len(carry)]
    return [*carry, *map(np.stack, zip(*(rows[index] for index in sorted(rows)), strict=True))]


@rule("scan", takes_buffers=True)
def _scan(interpreter: Interpreter, step: Step, *operands: EagerArray) -> list[EagerArray]:
    code = interpreter.code
    body = step.params["body"]
    length = step.params["length"]
    count = step.params["num_consts"]
    carried = step.params["num_carry"]
    start = operands[count : count + carried]
    sequences = operands[count + carried :]
    if length == 0:
        return [*start, *(pack([], node.shape) for node in step.outputs[carried:])]
    if length <= (step.params["unroll"] or length):
        order = -1 if step.params["reverse"] else 1
        return _unrolled_scan(interpreter, body, operands[:count], start, sequences, range(length)[::order])
    fixed = _loop_constants(code, operands[:count])
    inputs = [in_memory(xs) if xs.size else xs for xs in sequences]
    outputs = [Buffer.allocate(code, node.shape, node.dtype) for node in step.outputs[carried:]]

    def row(sequence: EagerArray, index: Value) -> EagerArray:
        shape = sequence.shape[1:]
        if isinstance(sequence, Buffer):
            return sequence.view(index * math.prod(shape), shape)
        return pack([], shape)

    with protected([*fixed, *inputs]):
        carry = _Slots(code, step.outputs[:carried], _varying_carry(code, body, fixed, start, inputs), start)
        carry.set(start, code.mask, None)
        with code.counted_loop(code.constant(length, INT32)) as trip:
            index = length - 1 - trip if step.params["reverse"] else trip
            current = carry.get()
            results = interpreter.run(body, [*fixed, *current, *(row(xs, index) for xs in inputs)], current)
            for ys, result in zip(outputs, results[carried:], strict=True):
                ys.view(index * math.prod(result.shape), result.shape).assign(result)
            carry.set(results[:carried], code.mask, None)
    return [*carry.get(), *outputs]


@rule("cond", takes_buffers=True)
def _cond(interpreter: Interpreter, step: Step, index: EagerArray, *operands: EagerArray) -> list[EagerArray]:
    code = interpreter.code
    branches = step.params["branches"]
    choice = elements(index).item()
    results = _Slots(code, step.outputs, [True] * len(step.outputs), operands)
    # As in XLA, an index out of range takes the last branch.
    choice = select((choice >= 0) & (choice < len(branches)), choice, len(branches) - 1)
    for node, slot in zip(step.outputs, results.slots, strict=True):
        if not isinstance(slot, Buffer):
            for variable in slot.flat:
                variable.set(code.constant(0, node.dtype))
    for case, branch in enumerate(branches):
        chosen = choice.equals(case)
        with code.branch(chosen):
            results.set(interpreter.run(branch, operands), code.mask, chosen if chosen.varying else None)
    return results.get()
