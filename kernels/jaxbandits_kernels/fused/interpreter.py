"""Walks a program and hands each step to the rule for its primitive."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from jaxbandits_kernels.fused import analysis
from jaxbandits_kernels.fused.arrays import (
    Buffer,
    EagerArray,
    Operand,
    Storage,
    add_readers,
    constants,
    copy_to_memory,
    elements,
    storages_of,
    stored_if_lazy,
)
from jaxbandits_kernels.fused.ir import POINTER, Code, NotFusable, Value
from jaxbandits_kernels.fused.loop_fusion import fuse_loops
from jaxbandits_kernels.fused.program import Node, Program, Step

Rule = Callable[..., Any]

_RULES: dict[str, Rule] = {}
_RULES_ON_BUFFERS: set[str] = set()
_LOOPED_RULES: dict[str, Rule] = {}
_LAZY_RULES: dict[str, Rule] = {}


def rule(*primitives: str, takes_buffers: bool = False) -> Callable[[Rule], Rule]:
    """Register `function(interpreter, step, *operands)`, which returns one array or a list of them.

    Operands arrive as object arrays, unless the rule takes buffers too.
    """
    if takes_buffers:
        _RULES_ON_BUFFERS.update(primitives)
    return _registering(_RULES, primitives)


def _registering(rules: dict[str, Rule], primitives: Sequence[str]) -> Callable[[Rule], Rule]:
    def register(function: Rule) -> Rule:
        rules.update(dict.fromkeys(primitives, function))
        return function

    return register


def looped_rule(*primitives: str) -> Callable[[Rule], Rule]:
    """Register a rule for large arrays, which takes them in any form, or returns None to decline."""
    return _registering(_LOOPED_RULES, primitives)


def lazy_rule(*primitives: str) -> Callable[[Rule], Rule]:
    """Register the rule for those steps that `analysis.is_lazy` picks. It emits no code."""
    return _registering(_LAZY_RULES, primitives)


def _copy_small_readers(live: dict[Node, Operand], written: Node, finished: set[Node]) -> None:
    """Copy the rows of a table that are still needed, so that the table itself can be updated in place.

    The `finished` arrays are read for the last time by the step that writes.
    """
    table = live[written]
    if not isinstance(table, Buffer) or not table.storage.writable:
        return
    readers = [node for node in live if node is not written and table.storage in storages_of(live[node])]
    lasting = [node for node in readers if node not in finished]
    if len(readers) + 1 == table.storage.readers and 2 * sum(node.size for node in lasting) <= table.size:
        for node in lasting:
            add_readers(live[node], -1)
            live[node] = copy_to_memory(live[node])
            add_readers(live[node], 1)


class Interpreter:
    def __init__(self, code: Code) -> None:
        self.code = code
        # Large constants, which the caller passes in the array `%tables`.
        self.tables: list[Node] = []
        # Where the outputs of the program being run will go, by position.
        self.targets: Mapping[int, Buffer] = {}

    def _constant(self, node: Node) -> EagerArray:
        assert node.constant is not None
        if node.constant.size <= self.code.register_limit:
            return constants(self.code, node.constant)
        self.tables.append(node)
        pointer = self.argument("%tables", len(self.tables) - 1)
        return Buffer(pointer, node.shape, node.dtype, False, Storage(writable=False))

    def argument(self, array: str, position: int) -> Value:
        """Load entry `position` of one of the function's arrays of pointers."""
        name = self.code.fresh_name("%argument")
        self.code.prologue.append(f"{name}.at = getelementptr ptr, ptr {array}, i32 {position}")
        self.code.prologue.append(f"{name} = load ptr, ptr {name}.at")
        return Value(self.code, POINTER, False, name)

    def apply(self, step: Step, operands: Sequence[Operand]) -> Any:
        """Emit the step by its unrolled rule."""
        if step.primitive not in _RULES:
            raise NotFusable(f"the primitive {step.primitive!r} is not supported")
        if step.primitive not in _RULES_ON_BUFFERS:
            return _RULES[step.primitive](self, step, *map(elements, operands))
        return _RULES[step.primitive](self, step, *map(stored_if_lazy, operands))

    def _emit(self, step: Step, operands: Sequence[Operand]) -> Any:
        if analysis.is_lazy(step):
            return _LAZY_RULES[step.primitive](self, step, *operands)
        if step.primitive in _LOOPED_RULES and analysis.is_looped(step):
            results = _LOOPED_RULES[step.primitive](self, step, *operands)
            if results is not None:
                return results
        return self.apply(step, operands)

    def run(
        self, program: Program, inputs: Sequence[Operand], carry: Sequence[EagerArray] = ()
    ) -> list[Operand]:
        """Emit `program`, counting each buffer's readers so that its last may overwrite it.

        `carry` lists the inputs that the first outputs are to replace.
        """
        nodes = {id(array): node for node, array in zip(program.inputs, inputs, strict=True)}
        targets = {position: slot for position, slot in enumerate(carry) if isinstance(slot, Buffer)}
        program = fuse_loops(program, {position: nodes[id(slot)] for position, slot in targets.items()})
        last_use: dict[Node, Step | None] = {node: step for step in program.steps for node in step.inputs}
        last_use.update(dict.fromkeys(program.outputs))
        live: dict[Node, Operand] = {}

        def bind(nodes: Sequence[Node], arrays: Sequence[Operand]) -> None:
            for node, array in zip(nodes, arrays, strict=True):
                if node in last_use:
                    live[node] = array
                    add_readers(array, 1)

        def look_up(nodes: Sequence[Node], step: Step | None) -> list[Operand]:
            arrays = [live[node] if node.constant is None else self._constant(node) for node in nodes]
            for node in nodes:
                if node in live and last_use[node] is step:
                    add_readers(live.pop(node), -1)
            return arrays

        bind(program.inputs, list(map(stored_if_lazy, inputs)))
        for step in program.steps:
            self.targets = targets
            for node in analysis.overwritten_inputs(step):
                if last_use[node] is step and node in live:
                    # A loop goes on reading its constants while it writes.
                    read_once = step.inputs if analysis.writes_window(step) else []
                    _copy_small_readers(live, node, {each for each in read_once if last_use[each] is step})
            results = self._emit(step, look_up(step.inputs, step))
            bind(step.outputs, results if isinstance(results, list) else [results])
        return look_up(program.outputs, None)
