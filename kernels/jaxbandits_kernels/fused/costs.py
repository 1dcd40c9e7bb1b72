"""Estimates of a whole program's cost, and of the kernel widths that suit it. They change no result."""

import math
from collections.abc import Iterator

from jaxbandits_kernels.fused import analysis
from jaxbandits_kernels.fused.cpu import vector_bits
from jaxbandits_kernels.fused.program import Program, Step, all_steps, inner_programs, working_arrays
from jaxbandits_kernels.fused.tracing import Traced

# In scalar operations.
_SHORT_ROUND = 1600
_LONG_ROUND = 10_000
# A round's several arrays of this size should still fit a core's first-level cache, and then its second.
_FIRST_CACHE_BYTES = 2**14
_SECOND_CACHE_BYTES = 2**17
# Guesses at how often a loop's body runs.
_TRIPS = 3
_RARE_TRIPS = 0.05


def largest_array(program: Program) -> int:
    return max((node.size for node in working_arrays(program)), default=0)


def code_size(program: Program) -> int:
    """Roughly how many scalar operations the program's code has."""
    steps = all_steps(program)
    return sum(1 if analysis.is_looped(step) else node.size for step in steps for node in step.outputs)


def _longest_swapped_row(program: Program) -> int:
    """The size of the longest row that a rare step stores in a table which it then returns."""
    longest = 0
    for rare in filter(analysis.is_rare, all_steps(program)):
        body = rare.params["body"]
        for step in body.steps:
            if step.primitive == "dynamic_update_slice" and step.outputs[0] in body.outputs:
                longest = max(longest, step.inputs[1].size)
    return longest


def _most_registers(program: Program) -> int:
    """How many vector registers of runs are worth playing side by side.

    A round is one long chain of dependent steps, and several registers of runs fill the waits in it.
    A long round has enough independent work of its own, and each register adds to its compile time.
    """
    size = code_size(program)
    if size > _LONG_ROUND or _longest_swapped_row(program) >= analysis.SHORTEST_ROW:
        return 1
    registers = 2 if size > _SHORT_ROUND else 4
    register_bytes = largest_array(program) * vector_bits() // 8
    while registers > 1 and registers * register_bytes > _FIRST_CACHE_BYTES:
        registers //= 2
    return registers


def _steps_with_trips(program: Program, trips: float = 1) -> Iterator[tuple[Step, float]]:
    """The steps that compute, each with a guess at how often it runs."""
    for step in program.steps:
        inner = inner_programs(step)
        if not inner:
            yield step, trips
        factor = _RARE_TRIPS if analysis.is_rare(step) else _TRIPS if step.primitive == "while" else 1
        for each in inner:
            yield from _steps_with_trips(each, trips * step.params.get("length", factor))


def _elements_computed(step: Step) -> int:
    return analysis.updates_of(step).size if analysis.writes_window(step) else analysis.term_count(step)


def _operations(traced: Traced) -> tuple[float, float]:
    """Those that a kernel for one run does one at a time, and those that it does in vectors."""
    scalar = vector = 0.0
    for step, trips in _steps_with_trips(traced.looped_program):
        elements = _elements_computed(step)
        if elements > 1 and analysis.is_looped(step):
            vector += trips * elements * analysis.cost(step)
        else:
            scalar += trips * elements * analysis.cost(step)
    return scalar, vector


def tile_costs(traced: Traced, lane_bits: int) -> dict[int, float]:
    """The widths worth trying, each with the time of a tile, in arbitrary units."""
    program = traced.program
    lanes = vector_bits() // lane_bits
    scalar, vector = _operations(traced)
    # One run loses some of its lanes at the ends of rows.
    costs = {1: scalar + 1.5 * vector / lanes + 1}
    if _longest_swapped_row(program) > analysis.UNROLL_LIMIT:
        # All lanes wait for the copy that any one needs, so few lanes are best.
        lanes = min(vector_bits(), 256) // lane_bits
    register_bytes = largest_array(program) * lanes * lane_bits // 8
    slowdown = 1 + (register_bytes > _FIRST_CACHE_BYTES) + (register_bytes > _SECOND_CACHE_BYTES)
    for doublings in range(int(math.log2(_most_registers(program))) + 1):
        registers = 2**doublings
        costs[registers * lanes] = (0.7 + 0.6 * registers) * (scalar + 1) + registers * slowdown * vector
    return costs
