"""Tries the GPU kernel against the CPU's before it is trusted. The two must agree to the bit."""

import time
from typing import Any

import jax
import numpy as np

from jaxbandits.engine.backends.interface import (
    SEGMENTS,
    Backend,
    Block,
    Compiled,
    CompileKey,
    by_run,
    in_float64,
    round_up,
)
from jaxbandits.results.curves import GroupSums
from jaxbandits_kernels import fused
from jaxbandits_kernels.solvers.numerics import KahanSum

# The runs are compared after each of these rounds, until that has taken this long.
_ROUNDS, _SECONDS = (4, 16, 64, 256, 1024), 0.05
COMPARED_RUNS = 8


def fault_of(on_gpus: Backend, on_cpu: Backend, key: CompileKey, inputs: list[Any]) -> str | None:
    """Why the GPU kernel cannot be used for this configuration, or None if every GPU plays the CPU's runs."""
    try:
        faults = (
            _difference(on_gpus, place, on_cpu.compiled(0), key, inputs)
            for place in range(on_gpus.device_count)
        )
        return next(filter(None, faults), None)
    except fused.DriverError as error:
        return str(error)


def _difference(
    on_gpus: Backend, place: int, cpu: Compiled, key: CompileKey, inputs: list[Any]
) -> str | None:
    gpu = on_gpus.compiled(0, place)
    runs = np.arange(min(2 * gpu.width, on_gpus.largest_block), dtype=np.uint32)
    # The CPU plays runs from all over the GPU's tiles.
    compared = np.linspace(0, runs[-1], round_up(COMPARED_RUNS, cpu.width)).astype(np.uint32)
    gpu_block = Block.of_one_configuration(gpu, key, inputs, runs)
    cpu_block = Block.of_one_configuration(cpu, key, inputs, compared)
    began = time.monotonic()
    for end in np.unique(np.minimum(_ROUNDS, key.game.problem.horizon)):
        stops = np.linspace(gpu_block.played, end, SEGMENTS)
        gpu_records = gpu_block.advance(stops)
        cpu_records = cpu_block.advance(stops)
        actual = jax.tree.map(lambda leaf: by_run(leaf)[compared], (gpu_block.state, gpu_records))
        if not _are_equal(actual, jax.tree.map(by_run, (cpu_block.state, cpu_records))):
            return f"the GPU kernel's runs differed from the CPU kernel's by round {end}"
        if time.monotonic() - began > _SECONDS:
            break
    if not _reduces_rightly(gpu, key.precision):
        return "the GPU's sums over runs differed from the CPU's"
    return None


def _reduces_rightly(gpu: Compiled, precision: str) -> bool:
    assert gpu.reduce is not None
    regrets = KahanSum(
        *np.random.default_rng(0).normal(size=(2, 3, SEGMENTS, 1, gpu.width)).astype(precision)
    )
    _, sums, final = gpu.reduce(gpu.place(regrets))
    curves = in_float64(regrets)
    return _are_equal((sums, final), (GroupSums.of(curves), curves[:, -1, -1]))


def _are_equal(first: Any, second: Any) -> bool:
    pairs = zip(jax.tree.leaves(first), jax.tree.leaves(second), strict=True)
    return all(np.array_equal(one, other, equal_nan=True) for one, other in pairs)
