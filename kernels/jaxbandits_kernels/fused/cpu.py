"""Compiles a translation for this processor, and calls it without holding Python's lock."""

import ctypes
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from typing import Any

import jax
import llvmlite.binding as llvm
import numpy as np

from jaxbandits_kernels.fused.arrays import ALIGNMENT
from jaxbandits_kernels.fused.program import host_array
from jaxbandits_kernels.fused.tracing import Traced
from jaxbandits_kernels.fused.translate import PARAMETERS, optimised, translate

_SIGNATURE = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int32)
_EACH_TILE = f"""define void @kernel({PARAMETERS}, i32 %tiles) #0 {{
entry:
br label %loop
loop:
%tile = phi i32 [0, %entry], [%next, %loop]
call void @tile(ptr %arguments, ptr %tables, ptr %scratch, i32 %tile, i32 0)
%next = add i32 %tile, 1
%is_more = icmp slt i32 %next, %tiles
br i1 %is_more, label %loop, label %done
done:
ret void
}}"""


@cache
def _processor() -> tuple[str, str]:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()


def vector_bits() -> int:
    features = _processor()[1].split(",")
    return 512 if "+avx512f" in features else 256 if "+avx2" in features else 128


@lru_cache(maxsize=512)
def _machine_code(text: str, processor: tuple[str, str]) -> tuple[Any, Callable[..., None]]:
    """The compiled function, with the engine that owns its memory. Equal texts share them."""
    target = llvm.Target.from_triple(llvm.get_process_triple())
    machine = target.create_target_machine(*processor, opt=2, jit=True)
    bits = vector_bits()
    # Spilled vectors that straddle cache lines cost a tenth of the speed, so the stack is aligned.
    attributes = f'nounwind alignstack={ALIGNMENT} "stackrealign" "min-legal-vector-width"="{bits}"'
    module = optimised(f"{text}\n{_EACH_TILE}\nattributes #0 = {{ {attributes} }}", machine)
    engine = llvm.create_mcjit_compiler(module, machine)
    engine.finalize_object()
    return engine, _SIGNATURE(engine.get_function_address("kernel"))


def _addresses(arrays: Sequence[np.ndarray]) -> Any:
    return (ctypes.c_void_p * len(arrays))(*(array.ctypes.data for array in arrays))


class CpuKernel:
    """A traced function for many runs. Each array of `own` and of the result is (tiles, ..., width).

    Results do not depend on `width`: no operation is reordered or contracted. At width 1 the vector lanes
    take the elements of large arrays.
    Raises `NotFusable` if the function cannot be translated.
    """

    def __init__(self, traced: Traced, width: int) -> None:
        self._traced = traced
        self._translation = translate(traced, width, register_bits=vector_bits())
        self._engine, self._function = _machine_code(self._translation.text, _processor())

    def __call__(self, shared: Any, own: Any) -> Any:
        traced = self._traced
        translation = self._translation
        arrays = [np.asarray(host_array(leaf), order="C") for leaf in jax.tree.leaves((shared, own))]
        tiles = len(arrays[traced.shared_inputs])
        traced.check_inputs(arrays, tiles, translation.width)
        outputs = [
            np.empty((tiles, *node.shape, translation.width), node.dtype) for node in traced.program.outputs
        ]
        scratch = np.empty(translation.scratch_bytes + ALIGNMENT, np.uint8)
        aligned = scratch.ctypes.data + -scratch.ctypes.data % ALIGNMENT
        self._function(_addresses(arrays + outputs), _addresses(translation.tables), aligned, tiles)
        return traced.output_tree.unflatten(outputs)
