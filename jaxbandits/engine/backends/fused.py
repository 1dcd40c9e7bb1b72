"""The fused back end, on CPU cores or on GPUs. Each function returns the back end, or why there is none."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any, NamedTuple

import jax

from jaxbandits.engine.backends.interface import (
    SEGMENTS,
    Backend,
    Compiled,
    CompileKey,
    Reduction,
    in_float64,
)
from jaxbandits.results.curves import GROUP, GroupSums
from jaxbandits_kernels import fused
from jaxbandits_kernels.solvers.numerics import KahanSum

# The most runs, and bytes of their state, in a block on a CPU.
_CPU_BLOCK_RUNS = 4096
_CPU_BLOCK_BYTES = 2**24
# A smaller block leaves most of a large GPU idle, and so takes no less time.
_LEAST_GPU_BLOCK = 2**14
_LARGEST_GPU_BLOCK = 2**20
# A block holds the results of two calls, and the next block may start before it is freed.
_RESULTS_ALIVE = 4


class Programs(NamedTuple):
    start: fused.Traced
    advance: fused.Traced
    # Those of a run's state, and of the records that a call returns for it.
    run_bytes: int


@dataclass(frozen=True)
class Kernels(Backend):
    """The same kernels for every block, loaded on each device."""

    loaded: tuple[Compiled, ...]

    def compiled(self, run: int, place: int = 0) -> Compiled:
        return self.loaded[place]


@dataclass(frozen=True)
class GpuKernels(Kernels):
    gpus: tuple[fused.Gpu, ...]
    # What each tile of a block needs.
    tile_bytes: int

    def within_free_memory(self) -> "GpuKernels | str":
        """With blocks that fit now. Their size changes no result."""
        try:
            free_bytes = min(gpu.free_bytes() for gpu in self.gpus)
        except fused.DriverError as error:
            return str(error)
        if self.tile_bytes > free_bytes:
            return (
                f"the GPU kernel needs {self.tile_bytes >> 20:,} MiB, but {free_bytes >> 20:,} MiB are free"
            )
        return replace(
            self, largest_block=min(self.largest_block, self.width * (free_bytes // self.tile_bytes))
        )

    def release(self) -> None:
        for gpu in self.gpus:
            gpu.trim()


@lru_cache(maxsize=256)
def trace_programs(key: CompileKey) -> Programs | str:
    for_start, for_advance = key.signatures()
    try:
        starting = fused.Traced(key.start, *for_start)
        advancing = fused.Traced(key.advance, *for_advance)
    except fused.NotFusable as reason:
        return str(reason)
    outputs = advancing.program.outputs
    return Programs(starting, advancing, sum(math.prod(node.shape) * node.dtype.itemsize for node in outputs))


def fuse_for_cpu(programs: Programs, width: int) -> Backend | str:
    try:
        advancing, starting = (fused.CpuKernel(each, width) for each in (programs.advance, programs.start))
    except fused.NotFusable as reason:
        return str(reason)
    runs = min(_CPU_BLOCK_RUNS, _CPU_BLOCK_BYTES // programs.run_bytes)
    return Kernels(
        name="fused",
        platform="cpu",
        device="cpu",
        device_count=1,
        width=width,
        least_block=width,
        largest_block=width * max(1, runs // width),
        loaded=(Compiled(starting, advancing, lambda arrays: arrays, width),),
    )


@lru_cache(maxsize=256)
def fuse_for_gpus(key: CompileKey, devices: tuple[Any, ...]) -> GpuKernels | str:
    """A tile is a group of runs, so that its moments can be taken on the GPU."""
    programs = trace_programs(key)
    loaded = []
    if isinstance(programs, str):
        return programs
    try:
        gpus = tuple(fused.open_gpu(device.local_hardware_id) for device in devices)
        for gpu in gpus:
            advancing, starting = (
                fused.GpuKernel(each, GROUP, gpu) for each in (programs.advance, programs.start)
            )
            reduce = partial(_reduce, gpu)
            loaded.append(Compiled(starting, advancing, partial(fused.on_gpu, gpu), GROUP, reduce))
    except (fused.NotFusable, fused.DriverError) as reason:
        return str(reason)
    return GpuKernels(
        name="fused",
        platform="gpu",
        device=devices[0].device_kind,
        device_count=len(devices),
        width=GROUP,
        least_block=_LEAST_GPU_BLOCK,
        largest_block=min(_LARGEST_GPU_BLOCK, GROUP * programs.advance.most_tiles(GROUP)),
        loaded=tuple(loaded),
        gpus=gpus,
        tile_bytes=_RESULTS_ALIVE * max(advancing.tile_bytes, starting.tile_bytes),
    )


def _reduce(gpu: fused.Gpu, records: KahanSum) -> Reduction:
    groups, _, size, _ = records.high.shape
    take_sums, take_final = _reducers(gpu, records.high.dtype.name, size)
    sums = take_sums((), KahanSum(*(part.reshape(groups * SEGMENTS * size, GROUP, 1) for part in records)))
    final = take_final((), KahanSum(*(part.reshape(groups, SEGMENTS * size, GROUP) for part in records)))
    return Reduction(records, GroupSums(*(part.reshape(groups, SEGMENTS, size) for part in sums)), final)


@lru_cache(maxsize=64)
def _reducers(gpu: fused.Gpu, precision: str, size: int) -> tuple[fused.GpuKernel, fused.GpuKernel]:
    """In the first, a thread sums one record over one group, in the order in which the host would."""

    def kernel(function: Callable[[KahanSum], Any], length: int, width: int) -> fused.GpuKernel:
        part: Any = jax.ShapeDtypeStruct((length,), precision)
        with jax.enable_x64(True):
            traced = fused.Traced(lambda _, records: function(in_float64(records)), (), KahanSum(part, part))
        return fused.GpuKernel(traced, width, gpu)

    return kernel(GroupSums.of, GROUP, 1), kernel(lambda records: records[-1], SEGMENTS * size, GROUP)
