"""Compiles a JAX function written for one run into one program with a SIMD lane or a GPU thread per run."""

from jaxbandits_kernels.fused.costs import tile_costs
from jaxbandits_kernels.fused.cpu import CpuKernel
from jaxbandits_kernels.fused.driver import DriverError, Gpu, open_gpu
from jaxbandits_kernels.fused.gpu import GpuKernel, on_gpu
from jaxbandits_kernels.fused.ir import NotFusable
from jaxbandits_kernels.fused.tracing import Traced

__all__ = [
    "CpuKernel",
    "DriverError",
    "Gpu",
    "GpuKernel",
    "NotFusable",
    "Traced",
    "on_gpu",
    "open_gpu",
    "tile_costs",
]
