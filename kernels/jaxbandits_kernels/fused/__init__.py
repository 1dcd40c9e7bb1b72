"""Compiles a JAX function written for one run into one program with a SIMD lane or a GPU thread per run."""

from jaxbandits_kernels.fused.cpu import CpuKernel, best_width
from jaxbandits_kernels.fused.driver import DriverError, Gpu, open_gpu
from jaxbandits_kernels.fused.gpu import GpuKernel, on_gpu
from jaxbandits_kernels.fused.ir import NotFusable
from jaxbandits_kernels.fused.program import Traced

__all__ = [
    "CpuKernel",
    "DriverError",
    "Gpu",
    "GpuKernel",
    "NotFusable",
    "Traced",
    "best_width",
    "on_gpu",
    "open_gpu",
]
