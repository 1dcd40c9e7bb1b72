"""Turns a traced function of one run into optimised LLVM code for one tile of runs, on any processor."""

from dataclasses import dataclass, replace
from typing import Any

import llvmlite.binding as llvm
import numpy as np

import jaxbandits_kernels.fused.rules  # noqa: F401
from jaxbandits_kernels.fused.arrays import Buffer, EagerArray, Storage, elements
from jaxbandits_kernels.fused.interpreter import Interpreter
from jaxbandits_kernels.fused.ir import INT32, LOW_REGISTER_LIMIT, Code, Value
from jaxbandits_kernels.fused.program import Node
from jaxbandits_kernels.fused.tracing import Traced

PARAMETERS = "ptr noalias %arguments, ptr noalias %tables, ptr noalias %scratch"
# A GPU thread keeps this much in local memory, which the driver sets aside for every thread that the card
# can hold, some 270,000 on an H100. The rest is scratch, which only the runs in play need.
LOCAL_BYTES = 2**12
# Half of a thread's registers. A larger state would be spilled, so it stays in memory and is looped over.
_GPU_STATE_BYTES = 512

# LLVM 22 looks for checksums in loops along every path of their code, which for Threefry never ends.
llvm.set_option("", "-disable-loop-idiom-hashrecognize")


@dataclass(frozen=True)
class Translation:
    """The text of `void @tile(ptr arguments, ptr tables, ptr scratch, i32 tile, i32 lane)`, and its needs.

    `arguments` points to each input and then each output. A shared input is a plain array; the others
    have shape (tiles, ..., width). `tables` points to the arrays listed here, and `scratch` to
    `scratch_bytes` of memory that no other tile uses. On a CPU one call plays the whole tile, and `lane`
    is 0. On a GPU it plays that lane alone.
    """

    text: str
    arguments: int
    tables: list[np.ndarray]
    scratch_bytes: int
    width: int


def translate(traced: Traced, width: int, on_gpu: bool = False, register_bits: int = 128) -> Translation:
    """On a CPU, a tile of one run fills its registers, of `register_bits`, with the elements of arrays."""
    if on_gpu:
        code = Code(1, threads=width, local_bytes=LOCAL_BYTES)
        own_inputs = traced.program.inputs[traced.shared_inputs :]
        small_arrays = [node for node in own_inputs if node.size <= code.register_limit]
        if sum(node.size * node.dtype.itemsize for node in small_arrays) > _GPU_STATE_BYTES:
            code.register_limit = LOW_REGISTER_LIMIT
    else:
        code = Code(width, register_bits=register_bits if width == 1 else 0)
    program = traced.looped_program if code.register_limit == LOW_REGISTER_LIMIT else traced.program
    interpreter = Interpreter(code)
    tile = Value(code, INT32, False, "%tile")
    lane = Value(code, INT32, False, "%lane")

    def argument(position: int, node: Node) -> Buffer:
        pointer = interpreter.argument("%arguments", position)
        buffer = Buffer(pointer, node.shape, node.dtype, False, Storage(writable=False))
        if position < traced.shared_inputs:
            return buffer
        first = tile * (node.size * width) + lane
        return replace(buffer.view(first, node.shape), varying=code.has_lanes, stride=width)

    def load_if_small(buffer: Buffer) -> EagerArray:
        # A GPU thread can leave in memory an array that it only reads, which frees its registers.
        is_table = on_gpu and buffer.size > 1
        return buffer if is_table or buffer.size > code.register_limit else elements(buffer)

    buffers = [argument(*pair) for pair in enumerate([*program.inputs, *program.outputs])]
    inputs = list(map(load_if_small, buffers[: len(program.inputs)]))
    for buffer, result in zip(buffers[len(inputs) :], interpreter.run(program, inputs), strict=True):
        buffer.assign(result)

    header = f"define internal void @tile({PARAMETERS}, i32 %tile, i32 %lane) alwaysinline nounwind {{"
    text = "\n".join([*code.declarations.values(), header, code.text(), "ret void", "}"])
    tables = [np.ascontiguousarray(node.constant) for node in interpreter.tables]
    return Translation(text, len(buffers), tables, code.scratch_bytes, width)


def optimised(text: str, machine: Any) -> Any:
    """The module in `text`, after LLVM's passes for `machine`."""
    # A context of its own frees the module's types and constants with it.
    module = llvm.parse_assembly(text, llvm.create_context())
    module.triple = machine.triple
    module.data_layout = str(machine.target_data)
    module.verify()
    # Higher levels take longer and gain nothing.
    tuning = llvm.create_pipeline_tuning_options(speed_level=1)
    tuning.loop_unrolling = False
    tuning.loop_vectorization = False
    tuning.slp_vectorization = False
    passes = llvm.create_pass_builder(machine, tuning)
    passes.getModulePassManager().run(module, passes)
    return module
