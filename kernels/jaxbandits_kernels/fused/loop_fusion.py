"""Loop fusion: rewrites a program so that it passes over its large arrays as seldom as it can.

Most steps on large arrays are lazy, and emit no code. The loops come from reductions, and from `store`
steps, which put a lazy array in memory. Those of one shape that do not wait for each other's results
become the members of one `fused_loop` step.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from jaxbandits_kernels.fused import analysis
from jaxbandits_kernels.fused.program import Node, Program, Step, live_steps, nodes_read

# A lazy array with more operations per element than this is stored rather than computed twice.
_MOST_REPEATED_COST = 3


def fuse_loops(program: Program, carried: Mapping[int, Node]) -> Program:
    """`program` with its loops fused. `carried` maps an output's position to the input it may overwrite."""
    if not any(map(analysis.is_looped, program.steps)):
        return program
    program = _insert_stores(program)
    outputs = list(program.outputs)
    producers = {step.outputs[0]: step for step in program.steps}
    overwrites: dict[Step, Node] = {}
    for position, old in carried.items():
        producer = producers.get(outputs[position])
        if producer and producer.primitive == "store":
            producer.params.setdefault("position", position)
        elif producer and analysis.is_lazy(producer):
            store = _store(outputs[position], position=position)
            overwrites[store] = old
            outputs[position] = store.outputs[0]
    steps = _Scheduler([*program.steps, *overwrites], outputs, overwrites).schedule()
    read = nodes_read(live_steps(steps, outputs), outputs)
    steps = [
        _without_unread_members(step, read) if step.primitive == "fused_loop" else step for step in steps
    ]
    return Program(program.inputs, live_steps(steps, outputs), outputs)


def _fused_loop(members: list[Step]) -> Step:
    inputs = [node for member in members for node in member.inputs]
    return Step("fused_loop", inputs, [member.outputs[0] for member in members], {"members": members})


def _without_unread_members(loop: Step, read: set[Node]) -> Step:
    """Drop the stores whose readers have all joined the loop."""
    return _fused_loop([member for member in loop.params["members"] if member.outputs[0] in read])


def _store(node: Node, **params: int) -> Step:
    return Step("store", [node], [replace(node)], params)


def _eager_readers(steps: Sequence[Step], outputs: Sequence[Node]) -> defaultdict[Node, list[frozenset]]:
    """For each use of an array, the eager steps and output positions that it reaches through lazy steps."""
    readers: defaultdict[Node, list[frozenset]] = defaultdict(list)
    for position, node in enumerate(outputs):
        readers[node].append(frozenset([position]))
    for step in reversed(steps):
        ends = frozenset().union(*readers[step.outputs[0]]) if analysis.is_lazy(step) else frozenset([step])
        for node in step.inputs:
            readers[node].append(ends)
    return readers


def _insert_stores(program: Program) -> Program:
    """Store each lazy array that would otherwise be computed again, or that a step needs in memory."""
    readers = _eager_readers(program.steps, program.outputs)
    broadcast = {node for step in program.steps for node in analysis.broadcast_inputs(step)}
    steps: list[Step] = []
    lazy_costs: dict[Node, int] = {}
    stored: dict[Node, Node] = {}

    def add_store(node: Node) -> Node:
        steps.append(_store(node))
        return steps[-1].outputs[0]

    for step in program.steps:
        inputs = [stored.get(node, node) for node in step.inputs]
        for position in analysis.eager_inputs(step):
            if inputs[position] in lazy_costs:
                inputs[position] = add_store(inputs[position])
        steps.append(replace(step, inputs=inputs))
        is_view_of_memory = analysis.is_view(step) and inputs[0] not in lazy_costs
        if is_view_of_memory or not analysis.is_lazy(step):
            continue
        node = step.outputs[0]
        cost = analysis.cost(step) + sum(lazy_costs.get(source, 0) for source in set(inputs))
        lazy_costs[node] = cost
        is_read_twice = len(set(readers[node])) > 1
        if (is_read_twice and cost > _MOST_REPEATED_COST) or (node in broadcast and cost > 0):
            stored[node] = add_store(node)
    return Program(program.inputs, steps, [stored.get(node, node) for node in program.outputs])


class _Scheduler:
    """Orders the steps, and groups those that can share a loop.

    `overwrites` holds the stores that are worth making only in place, each with the array that it replaces.
    """

    def __init__(self, steps: list[Step], outputs: list[Node], overwrites: Mapping[Step, Node]) -> None:
        self._waiting = dict.fromkeys(steps)
        self._uncomputed = {node for step in steps for node in step.outputs}
        readers = _eager_readers(steps, outputs)
        self._readers_of_old = {store: set().union(*readers[old]) for store, old in overwrites.items()}
        # The steps and output positions that have yet to read their inputs.
        self._pending_readers = {*steps, *range(len(outputs))}
        self._scheduled: list[Step] = []

    def schedule(self) -> list[Step]:
        while self._waiting:
            first = next(iter(self._waiting))
            loop = analysis.fusable_loop(first)
            if loop is None:
                self._append(first, replacing=[first])
                continue
            members, hoisted = self._members_of(loop)
            self._drop_early_overwrites(members)
            if first not in members:
                # It stays lazy, for the caller to store once the others are done.
                del self._waiting[first]
                self._scheduled.append(replace(first, primitive="alias"))
                continue
            fused = _fused_loop(list(members.values()))
            for step in live_steps(hoisted, fused.inputs):
                self._append(step, replacing=[step])
            self._append(fused, replacing=members)
        return self._scheduled

    def _append(self, step: Step, replacing: Iterable[Step]) -> None:
        for original in replacing:
            self._waiting.pop(original, None)
            self._pending_readers.discard(original)
        self._uncomputed.difference_update(step.outputs)
        self._scheduled.append(step)

    def _members_of(self, loop: analysis.Loop) -> tuple[dict[Step, Step], list[Step]]:
        """The waiting steps that can join `loop`, and the steps that can be hoisted above it.

        Each member maps to a copy of itself with the inputs that it reads inside the loop.
        """
        shape, axes = loop
        members: dict[Step, Step] = {}
        hoisted: list[Step] = []
        hoisted_outputs: set[Node] = set()
        # Within the loop that stores an array, its elements come from its lazy form.
        lazy_forms: dict[Node, Node] = {}

        def is_ready(node: Node) -> bool:
            return node not in self._uncomputed or node in hoisted_outputs or node in lazy_forms

        for step in self._waiting:
            if not all(map(is_ready, step.inputs)):
                continue
            inputs = [lazy_forms.get(node, node) for node in step.inputs]
            reads_a_member = inputs != step.inputs
            if reads_a_member and not analysis.reads_at_loop_index(step, shape):
                continue
            own_loop = analysis.fusable_loop(step)
            if own_loop is not None:
                if own_loop.shape != shape or len({axes, own_loop.axes} - {None}) > 1:
                    continue
                members[step] = replace(step, inputs=inputs)
                if axes is None:
                    axes = own_loop.axes
                if step.primitive == "store":
                    lazy_forms[step.outputs[0]] = inputs[0]
            elif reads_a_member:
                lazy_form = replace(step.outputs[0])
                hoisted.append(replace(step, inputs=inputs, outputs=[lazy_form]))
                lazy_forms[step.outputs[0]] = lazy_form
            elif analysis.can_hoist(step):
                hoisted.append(step)
                hoisted_outputs.update(step.outputs)
        return members, hoisted

    def _drop_early_overwrites(self, members: dict[Step, Step]) -> None:
        """Remove each store that would overwrite an array which a later step still reads."""

        def is_early(step: Step) -> bool:
            pending = self._readers_of_old.get(step, set()) & self._pending_readers
            return not pending <= members.keys()

        while early := next(filter(is_early, members), None):
            del members[early]
