"""A traced function as a GPU kernel with a thread per run. Needs no GPU."""

from functools import cache, lru_cache
from typing import Any, NamedTuple

import llvmlite.binding as llvm
import numpy as np

from jaxbandits_kernels.fused.ir import NotFusable
from jaxbandits_kernels.fused.tracing import Traced
from jaxbandits_kernels.fused.translate import Translation, optimised, translate

# The driver compiles PTX for the card at hand, so one target serves Turing and every later card.
OLDEST_ARCHITECTURE = "sm_75"
# Small blocks spread a small study over all the multiprocessors.
THREADS_PER_BLOCK = 64
# Parameters take up to 4 KiB, and two are not arrays of the function.
_MAX_ARRAYS = 4096 // 8 - 2


class GpuProgram(NamedTuple):
    """`kernel(runs, scratch, arguments..., tables...)`, all of whose parameters have 64 bits.

    `scratch` points to `scratch_bytes` for each tile.
    """

    ptx: str
    tables: list[np.ndarray]
    scratch_bytes: int


@lru_cache(maxsize=128)
def gpu_program(traced: Traced, width: int) -> GpuProgram:
    """For tiles of `width` runs. Raises `NotFusable`."""
    translation = translate(traced, width, on_gpu=True)
    return GpuProgram(_ptx_of(kernel_module(translation)), translation.tables, translation.scratch_bytes)


def kernel_module(translation: Translation) -> str:
    """The LLVM text of a `GpuProgram`."""
    counts = {"arguments": translation.arguments, "tables": len(translation.tables)}
    if sum(counts.values()) > _MAX_ARRAYS:
        raise NotFusable(f"a GPU kernel takes at most {_MAX_ARRAYS} arrays")
    pointers = [(array, place) for array, count in counts.items() for place in range(count)]
    parameters = "".join(f", ptr %{array}{place}" for array, place in pointers)
    stores = "\n".join(
        f"%{array}{place}.at = getelementptr ptr, ptr %{array}, i32 {place}\n"
        f"store ptr %{array}{place}, ptr %{array}{place}.at"
        for array, place in pointers
    )
    # Asking for just one resident block stops ptxas from spilling registers to fit more.
    bounds = f'"nvvm.maxntid"="{THREADS_PER_BLOCK}" "nvvm.minctasm"="1"'
    return f"""{translation.text}
declare i32 @llvm.nvvm.read.ptx.sreg.ctaid.x()
declare i32 @llvm.nvvm.read.ptx.sreg.tid.x()
define ptx_kernel void @kernel(i64 %runs, ptr %all_scratch{parameters}) {bounds} {{
%arguments = alloca [{counts["arguments"]} x ptr]
%tables = alloca [{counts["tables"]} x ptr]
{stores}
%block = call i32 @llvm.nvvm.read.ptx.sreg.ctaid.x()
%thread = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
%first = mul i32 %block, {THREADS_PER_BLOCK}
%run = add i32 %first, %thread
%count = trunc i64 %runs to i32
%is_needed = icmp slt i32 %run, %count
br i1 %is_needed, label %play, label %done
play:
%tile = udiv i32 %run, {translation.width}
%lane = urem i32 %run, {translation.width}
%wide_tile = zext i32 %tile to i64
%scratch = getelementptr [{translation.scratch_bytes} x i8], ptr %all_scratch, i64 %wide_tile
call void @tile(ptr %arguments, ptr %tables, ptr %scratch, i32 %tile, i32 %lane)
br label %done
done:
ret void
}}"""


@cache
def _target() -> Any:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    return llvm.Target.from_triple("nvptx64-nvidia-cuda")


@lru_cache(maxsize=128)
def _ptx_of(module: str) -> str:
    machine = _target().create_target_machine(OLDEST_ARCHITECTURE, opt=2, codemodel="default")
    return str(machine.emit_assembly(optimised(module, machine)))
