"""Tries the GPU kernel against the CPU's before it is trusted. The two must agree to the bit."""

import time
from typing import Any

import jax
import numpy as np

from jaxbandits.core.streams import seed_key_data
from jaxbandits.engine.backends.interface import LEGS, Backend, Compiled, by_run, in_float64
from jaxbandits.engine.game import Game
from jaxbandits.results.curves import GroupSums
from jaxbandits_kernels import fused
from jaxbandits_kernels.solvers.numerics import KahanSum

# The runs are compared after each of these rounds, until that has taken this long.
_ROUNDS, _SECONDS = (4, 16, 64, 256, 1024), 0.05


def fault_of(on_gpus: Backend, on_cpu: Backend, game: Game, precision: str) -> str | None:
    """Why the GPU kernel cannot be used for `game`, or None if every GPU plays the CPU's runs."""
    try:
        faults = (
            _difference(on_gpus, place, on_cpu.compiled(0), game, precision)
            for place in range(on_gpus.device_count)
        )
        return next(filter(None, faults), None)
    except fused.DriverError as error:
        return str(error)


def _difference(on_gpus: Backend, place: int, cpu: Compiled, game: Game, precision: str) -> str | None:
    gpu, seed = on_gpus.compiled(0, place), seed_key_data(0)
    runs = np.arange(min(2 * gpu.width, on_gpus.largest_block), dtype=np.uint32)
    # One tile of the CPU plays runs from all over the GPU's tiles.
    compared = np.linspace(0, runs[-1], cpu.width).astype(np.uint32)
    placed = gpu.place(game)
    gpu_state = gpu.start((placed, seed), runs.reshape(-1, gpu.width))
    cpu_state = cpu.start((game, seed), compared[None])
    began, played = time.monotonic(), 0
    for end in np.unique(np.minimum(_ROUNDS, game.problem.horizon)):
        stops = np.linspace(played, end, LEGS).astype(np.int32)
        gpu_state, gpu_regrets = gpu.advance((placed, np.int32(played), stops), gpu_state)
        cpu_state, cpu_regrets = cpu.advance((game, np.int32(played), stops), cpu_state)
        actual = jax.tree.map(lambda leaf: by_run(leaf)[compared], (gpu_state, gpu_regrets))
        if not _are_equal(actual, jax.tree.map(by_run, (cpu_state, cpu_regrets))):
            return f"the GPU kernel's runs differed from the CPU kernel's by round {end}"
        played = end
        if time.monotonic() - began > _SECONDS:
            break
    return None if _reduces_rightly(gpu, precision) else "the GPU's sums over runs differed from the CPU's"


def _reduces_rightly(gpu: Compiled, precision: str) -> bool:
    assert gpu.reduce is not None
    regrets = KahanSum(*np.random.default_rng(0).normal(size=(2, 3, LEGS, gpu.width)).astype(precision))
    _, sums, final = gpu.reduce(gpu.place(regrets))
    curves = in_float64(regrets)
    return _are_equal((sums, final), (GroupSums.of(curves), curves[:, -1]))


def _are_equal(first: Any, second: Any) -> bool:
    pairs = zip(jax.tree.leaves(first), jax.tree.leaves(second), strict=True)
    return all(np.array_equal(one, other, equal_nan=True) for one, other in pairs)
