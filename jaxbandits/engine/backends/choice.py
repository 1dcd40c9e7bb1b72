"""Chooses a game's back end and device.

The two fused kernels play the same runs, so the size of a study may choose between them. XLA rounds
otherwise, so whether it is used never depends on that size.
"""

import math
from dataclasses import replace
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from jaxbandits.core.errors import InputError, one_of
from jaxbandits.engine.backends.crossover import gpu_is_faster
from jaxbandits.engine.backends.fused import fuse_for_gpus
from jaxbandits.engine.backends.interface import Backend, CompileKey
from jaxbandits.engine.backends.self_check import COMPARED_RUNS, fault_of
from jaxbandits.engine.backends.widths import any_cpu_kernel, fastest_cpu_kernel
from jaxbandits.engine.backends.xla import compile_xla
from jaxbandits.engine.devices import local_devices, platform_of

BACKENDS = ("auto", "fused", "xla")

# What the check of each GPU kernel found; None if it passed.
_faults: WeakKeyDictionary[Backend, str | None] = WeakKeyDictionary()


class Request(NamedTuple):
    """The `backend` and `device` that a caller asked for."""

    backend: str
    device: str

    @classmethod
    def of(cls, backend: str, device: str) -> "Request":
        one_of("backend", backend, BACKENDS)
        if platform_of(device) == device == "tpu" and backend == "fused":
            raise InputError("There is no fused kernel for a TPU. Leave backend or device at 'auto'.")
        return cls(backend, device)

    def continuing(self, backend: str, device: str | None) -> "Request":
        """With "auto" narrowed to the paths that round like runs played on `backend` and `device`."""
        is_bound_to_cpu = backend == "xla" and device == "cpu" and self.device == "auto"
        return Request(
            backend if self.backend == "auto" else self.backend, "cpu" if is_bound_to_cpu else self.device
        )


class Load(NamedTuple):
    """What this host has to play, and with how many threads. It changes no result."""

    runs: int
    threads: int = 1


def choose_backend(key: CompileKey, inputs: list[Any], request: Request, load: Load, label: str) -> Backend:
    """Compile a configuration, or reuse its code. Call it in the key's precision."""
    kernel = choose_fused_kernel(key, inputs, request, load)
    if isinstance(kernel, Backend):
        return kernel
    if request.backend == "fused":
        raise InputError(f"{label} cannot run on the fused back end: {kernel}. Use backend='auto' or 'xla'.")
    platform = platform_of(request.device)
    if platform == "tpu" and key.precision == "float64":
        raise InputError(
            f"{label} needs float64 here, which a TPU lacks. Shorten the horizon, or set device='cpu'."
        )
    return replace(compile_xla(key, platform, local_devices(platform)), reason=kernel)


def choose_fused_kernel(key: CompileKey, inputs: list[Any], request: Request, load: Load) -> Backend | str:
    """The kernel of the CPU or of the GPUs, or the reason to take XLA, which is empty if it was asked."""
    if request.backend == "xla":
        return ""
    platform = platform_of(request.device)
    reason = ""
    if platform == "tpu" and key.precision == "float64" and request.device != "tpu":
        reason = "a TPU has no float64"
    elif platform == "tpu" and request.backend == "auto":
        return "there is no fused kernel for a TPU"
    elif request.device == "gpu":
        return _checked_gpu_kernel(key, inputs)
    elif platform == "gpu" and gpu_is_faster(key, load.runs, load.threads):
        on_gpus = _checked_gpu_kernel(key, inputs)
        if isinstance(on_gpus, Backend):
            return on_gpus
        reason = on_gpus
    on_cpu = fastest_cpu_kernel(key, inputs, max(1, math.ceil(load.runs / load.threads)))
    if isinstance(on_cpu, Backend):
        return replace(on_cpu, reason=reason)
    observed = key.observed()
    if observed is not None and isinstance(any_cpu_kernel(observed, 1), Backend):
        return f"in what is recorded, {on_cpu}"
    return on_cpu


def _checked_gpu_kernel(key: CompileKey, inputs: list[Any]) -> Backend | str:
    loaded = fuse_for_gpus(key, tuple(local_devices("gpu")))
    if isinstance(loaded, str):
        return loaded
    on_gpus = loaded.within_free_memory()
    if isinstance(on_gpus, str):
        return on_gpus
    if loaded not in _faults:
        on_cpu = any_cpu_kernel(key, COMPARED_RUNS)
        _faults[loaded] = on_cpu if isinstance(on_cpu, str) else fault_of(on_gpus, on_cpu, key, inputs)
    return _faults[loaded] or on_gpus
