"""Which fused kernel plays a study sooner. Both give the same numbers, so a wrong guess costs only time.

`python -m benchmarks.gpu` prints where the two cross on the machine at hand.
"""

from functools import lru_cache

import numpy as np

from jaxbandits.engine.backends.fused import Programs, trace_programs
from jaxbandits.engine.backends.interface import CompileKey
from jaxbandits_kernels.fused import analysis, costs
from jaxbandits_kernels.fused.cpu import vector_bits

# Until a GPU is full, its time is that of one thread's run. In that time, a core plays this many vector
# registers of runs: few if the round stays in registers, and more if it loops over arrays in memory.
_REGISTERS_PER_THREAD, _REGISTERS_PER_LOOPING_THREAD = 8, 64
# Fewer scalar operations take a host a few milliseconds, and do not repay a second compilation.
_LEAST_OPERATIONS = 5 * 10**8


def gpu_is_faster(key: CompileKey, runs: int, threads: int) -> bool:
    programs = trace_programs(key)
    if isinstance(programs, str):
        return False
    operations, loops_over_memory = _round_cost(programs)
    registers = _REGISTERS_PER_LOOPING_THREAD if loops_over_memory else _REGISTERS_PER_THREAD
    lanes = vector_bits() // np.finfo(key.precision).bits
    is_large = runs * key.game.problem.horizon * operations >= _LEAST_OPERATIONS
    return is_large and runs >= threads * registers * lanes


@lru_cache(maxsize=256)
def _round_cost(programs: Programs) -> tuple[int, bool]:
    program = programs.advance.program
    largest = costs.largest_array(program)
    return costs.code_size(program) + largest, largest > analysis.UNROLL_LIMIT
