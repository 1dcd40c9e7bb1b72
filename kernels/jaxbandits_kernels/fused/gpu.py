"""Calls a traced function on a GPU, with a thread for each run."""

import math
from typing import Any

import jax
import numpy as np

from jaxbandits_kernels.fused.driver import DeviceArray, Gpu, Launcher
from jaxbandits_kernels.fused.program import host_array
from jaxbandits_kernels.fused.ptx import THREADS_PER_BLOCK, gpu_program
from jaxbandits_kernels.fused.tracing import Traced


def on_gpu(gpu: Gpu, tree: Any) -> Any:
    """`tree` with all its arrays in the GPU's memory."""
    leaves, structure = jax.tree.flatten(tree)
    on_host = [host_array(leaf) for leaf in leaves if not isinstance(leaf, DeviceArray)]
    uploaded = iter(gpu.upload(on_host) if on_host else ())
    return jax.tree.unflatten(
        structure, [leaf if isinstance(leaf, DeviceArray) else next(uploaded) for leaf in leaves]
    )


class GpuKernel:
    """Like `CpuKernel`, with results that stay on the GPU. Raises `NotFusable` or `DriverError`."""

    def __init__(self, traced: Traced, width: int, gpu: Gpu) -> None:
        program = gpu_program(traced, width)
        self._traced, self._width, self._gpu = traced, width, gpu
        self._launch, self._tables = Launcher(gpu, program.ptx), on_gpu(gpu, program.tables)
        self._scratch_bytes = program.scratch_bytes

    @property
    def tile_bytes(self) -> int:
        """The memory that a call allocates for each tile."""
        outputs = self._traced.program.outputs
        return self._scratch_bytes + self._width * sum(
            math.prod(node.shape) * node.dtype.itemsize for node in outputs
        )

    def __call__(self, shared: Any, own: Any) -> Any:
        traced, gpu, width = self._traced, self._gpu, self._width
        inputs = on_gpu(gpu, jax.tree.leaves((shared, own)))
        tiles = len(inputs[traced.shared_inputs])
        traced.check_inputs(inputs, tiles, width)
        outputs = gpu.empty([((tiles, *node.shape, width), node.dtype) for node in traced.program.outputs])
        scratch = gpu.empty([((tiles, self._scratch_bytes), np.dtype("uint8"))])
        pointers = [array.pointer for array in (*scratch, *inputs, *outputs, *self._tables)]
        threads = tiles * width
        self._launch(math.ceil(threads / THREADS_PER_BLOCK), THREADS_PER_BLOCK, [threads, *pointers])
        return traced.output_tree.unflatten(outputs)
