"""The XLA back end: `vmap` over a tile of runs, and a tile at a time on each device.

XLA may round otherwise at another width, so the width that plays a run depends on that run's number alone.
An accelerator plays the first runs in a narrow tile, and later ones in wider tiles.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxbandits.engine.backends.interface import Backend, Compiled, CompileKey, Reduction, in_float64
from jaxbandits.engine.fingerprint import all_equations, traced_round
from jaxbandits.engine.precision import computing_in
from jaxbandits.results.curves import GROUP, GroupSums
from jaxbandits_kernels.solvers.numerics import KahanSum, stored


class Tuning(NamedTuple):
    """The most runs and bytes in the first tile and in the widest, and XLA's options."""

    first_runs: int
    first_bytes: int
    widest_runs: int
    widest_bytes: int = 2**31
    options: tuple[tuple[str, Any], ...] = ()
    has_float64: bool = True


_GPU_OPTIONS = {
    # With loops and branches in a CUDA graph, the GPU need not ask the host whether to go on.
    "xla_gpu_enable_command_buffer": "FUSION,CUBLAS,CUBLASLT,CUSTOM_CALL,WHILE,CONDITIONAL",
    "xla_gpu_graph_min_graph_size": 1,
    # This pass has the host compute a slice's offset in each trip, which keeps its loop out of the graph.
    "xla_disable_hlo_passes": "dynamic-slice-annotator",
    # Kernels chosen by timing could round otherwise in the next process, and Triton's need that choice.
    "xla_gpu_autotune_level": 0,
    "xla_gpu_enable_triton_gemm": False,
}
# A CPU's tile should fit a core's cache. An accelerator's first tile should take no longer than one run
# would, and its widest should fill it. The TPU's row is not measured.
TUNINGS = {
    "cpu": Tuning(first_runs=128, first_bytes=2**20, widest_runs=128),
    "gpu": Tuning(
        first_runs=2**14, first_bytes=2**24, widest_runs=2**18, options=tuple(_GPU_OPTIONS.items())
    ),
    "tpu": Tuning(first_runs=2**12, first_bytes=2**24, widest_runs=2**16, has_float64=False),
}
# Each width costs a compilation, and plays again the runs of the width before it.
_GROWTH = 16


def power_of_two_within(limit: int) -> int:
    return 1 << max(0, limit.bit_length() - 1)


@dataclass(frozen=True)
class Tiles(Backend):
    """A block is a tile. That of `widths[i]` starts at run 0, and serves the runs from `widths[i - 1]` on."""

    key: CompileKey
    tuning: Tuning
    devices: tuple[Any, ...]
    widths: tuple[int, ...]

    def _width_at(self, run: int) -> int:
        return next((width for width in self.widths if run < width), self.width)

    def blocks(self, runs: range, threads: int, most: int | None) -> Iterator[range]:
        first = runs.start
        while first < runs.stop:
            width = self._width_at(first)
            stop = min(first - first % width + width, runs.stop)
            yield range(first, stop)
            first = stop

    def capacity(self, threads: int, most: int | None) -> int:
        return self.workers(threads) * self.width

    def compiled(self, run: int, place: int = 0) -> Compiled:
        return compile_tile(self.key, self.tuning, self._width_at(run), self.devices[place])


def compile_xla(key: CompileKey, platform: str, devices: list[Any]) -> Backend:
    """Compiles the first tile. The others are compiled when a study reaches them."""
    tuning = TUNINGS.get(platform, TUNINGS["gpu"])
    widths = tile_widths(key, tuning, devices[0])
    return Tiles(
        name="xla",
        platform=platform,
        device=devices[0].device_kind,
        device_count=len(devices),
        width=widths[-1],
        least_block=widths[-1],
        largest_block=widths[-1],
        key=key,
        tuning=tuning,
        devices=tuple(devices),
        widths=widths,
    )


def tile_widths(key: CompileKey, tuning: Tuning, device: Any) -> tuple[int, ...]:
    """They depend on no reading of free memory, so that a study repeats exactly."""
    grows = tuning.widest_runs > tuning.first_runs
    run_bytes = key.state_bytes + (_largest_array_bytes(key) if grows else 0)
    first = min(tuning.first_runs, power_of_two_within(tuning.first_bytes // run_bytes))
    advancing = compile_tile(key, tuning, first, device).advance
    if not grows:
        return (first,)
    widest = min(tuning.widest_runs, power_of_two_within(first * tuning.widest_bytes // memory_of(advancing)))
    widths = [min(first, widest)]
    while widths[-1] < widest:
        widths.append(min(_GROWTH * widths[-1], widest))
    return tuple(widths)


@lru_cache(maxsize=256)
def _largest_array_bytes(key: CompileKey) -> int:
    """Of those that a round computes: a first guess at the memory that XLA will ask for."""
    equations = all_equations(traced_round(key.game).jaxpr)
    arrays = (var.aval for equation in equations for var in equation.outvars if hasattr(var.aval, "dtype"))
    return max(math.prod(array.shape) * array.dtype.itemsize for array in arrays)


def memory_of(program: Any) -> int:
    """The bytes that a call of a compiled program takes, beside its arguments. Its state is there twice."""
    analysis = program.memory_analysis()
    return int(analysis.temp_size_in_bytes + 2 * analysis.output_size_in_bytes)


def trace_tile(key: CompileKey, width: int, device: Any) -> tuple[Any, Any]:
    """`start` and `advance` for one tile on `device`, traced and ready to lower."""
    for_start, for_advance = key.signatures()
    sharding = NamedSharding(Mesh([device], ("device",)), PartitionSpec())

    def trace(function: Callable[..., Any], shared: Any, own: Any) -> Any:
        def on_tile(shared: Any, tile: Any) -> Any:
            # Around the loop, vmap would move the runs to the first axis, where they vectorise badly.
            lift = partial(jax.vmap, in_axes=-1, out_axes=-1)
            results = function(shared, jax.tree.map(lambda leaf: leaf[0], tile), lift)
            return jax.tree.map(lambda leaf: leaf[None], results)

        tile = jax.tree.map(lambda leaf: jax.ShapeDtypeStruct((1, *leaf.shape, width), leaf.dtype), own)
        return jax.jit(on_tile, in_shardings=sharding, out_shardings=sharding).trace(shared, tile)

    return trace(key.start, *for_start), trace(key.advance, *for_advance)


# Each program maps up to hundreds of regions of memory, and a process that passes Linux's 65,530 crashes.
@lru_cache(maxsize=32)
def compile_tile(key: CompileKey, tuning: Tuning, width: int, device: Any) -> Compiled:
    with computing_in(key.precision):
        programs = trace_tile(key, width, device)
        # A recorded function may hold 64-bit steps, and JAX traces some steps again as it lowers them.
        has_wide_records = tuning.has_float64 and key.observed() is not None
        with jax.enable_x64(key.precision == "float64" or has_wide_records):
            starting, advancing = (traced.lower().compile(dict(tuning.options)) for traced in programs)
    reduce = _reduce if tuning.has_float64 and width >= GROUP else None
    return Compiled(starting, advancing, partial(jax.device_put, device=device), width, reduce)


def _reduce(records: KahanSum) -> Reduction:
    with jax.enable_x64(True):
        return _reduce_in_float64(records)


@jax.jit
def _reduce_in_float64(records: KahanSum) -> Reduction:
    groups = KahanSum(*(jnp.moveaxis(part.reshape(*part.shape[1:3], -1, GROUP), 2, 0) for part in records))
    curves = in_float64(groups)
    # Unless they are stored, XLA would fuse the squares with their sum, and round otherwise than the host.
    return Reduction(groups, GroupSums.of(curves, stored), curves[:, -1, -1])
