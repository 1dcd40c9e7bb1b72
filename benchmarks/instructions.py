"""The instruction set that is measured, and how to hold a processor with AVX-512 to AVX2."""

import os

import llvmlite.binding as llvm

# Widest first, each with LLVM's name for it.
INSTRUCTION_SETS = {"AVX-512": "avx512f", "AVX2": "avx2", "NEON": "neon", "SSE2": "sse2"}
_SWITCH = "JAXBANDITS_BENCHMARK_AVX2"
_WIDER_THAN_AVX2 = ("avx512", "avx10", "evex512", "amx")


def instruction_set() -> str:
    features = llvm.get_host_cpu_features()
    return next((name for name, feature in INSTRUCTION_SETS.items() if features.get(feature)), "scalar code")


def ask_for_avx2() -> None:
    """For this process, and for the workers that it starts from now on."""
    os.environ |= {
        _SWITCH: "1",
        "OPENBLAS_CORETYPE": "Haswell",
        "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512F AVX512CD AVX512_SKX AVX512_ICL AVX512_SPR",
        "XLA_FLAGS": f"{os.environ.get('XLA_FLAGS', '')} --xla_cpu_max_isa=AVX2",
    }
    hide_avx512_if_asked()


def hide_avx512_if_asked() -> None:
    """Our compiler and Numba both ask llvmlite what the processor has. Call this before either does."""
    if _SWITCH in os.environ:
        features = llvm.get_host_cpu_features()
        features.update({name: False for name in features if name.startswith(_WIDER_THAN_AVX2)})
        llvm.get_host_cpu_features = lambda: features
