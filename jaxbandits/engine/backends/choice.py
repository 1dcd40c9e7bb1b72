"""Chooses a game's back end and device.

The two fused kernels play the same runs, so the size of a study may choose between them. XLA rounds
otherwise, so whether it is used never depends on that size.
"""

from dataclasses import replace
from typing import NamedTuple
from weakref import WeakKeyDictionary

from jaxbandits.core.errors import InputError, one_of
from jaxbandits.engine.backends.crossover import gpu_is_faster
from jaxbandits.engine.backends.fused import fuse_for_cpu, fuse_for_gpus
from jaxbandits.engine.backends.interface import Backend, Form
from jaxbandits.engine.backends.self_check import fault_of
from jaxbandits.engine.backends.xla import compile_xla
from jaxbandits.engine.devices import local_devices, platform_of
from jaxbandits.engine.game import Game

BACKENDS = ("auto", "fused", "xla")

_FEW_RUNS, _LONG_HORIZON = 16, 10**6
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
    # Whether no later study could share the code, as for a run that is played again in full.
    is_one_run: bool = False


def choose_backend(game: Game, form: Form, request: Request, load: Load, label: str) -> Backend:
    """Compile `game`, whose form is `form`, or reuse its code. Call it in the form's precision."""
    platform = platform_of(request.device)
    lacks_precision = form.precision == "float64" and platform == "tpu"
    if request.backend == "xla":
        reason = ""
    elif platform == "tpu" and request.backend == "auto" and (request.device == "tpu" or not lacks_precision):
        reason = "there is no fused kernel for a TPU"
    else:
        kernel = _fused(game, form, platform, request.device == "gpu", load)
        if isinstance(kernel, Backend):
            return replace(kernel, reason="a TPU has no float64") if lacks_precision else kernel
        if request.backend == "fused":
            raise InputError(
                f"{label} cannot run on the fused back end: {kernel}. Use backend='auto' or 'xla'."
            )
        reason = kernel
    if lacks_precision:
        raise InputError(
            f"{label} needs float64 here, which a TPU lacks. Shorten the horizon, or set device='cpu'."
        )
    return replace(compile_xla(form, platform, local_devices(platform)), reason=reason)


def _fused(game: Game, form: Form, platform: str, needs_gpu: bool, load: Load) -> Backend | str:
    # A narrower kernel is worth its compilation only if idle lanes would cost more.
    has_few_runs = load.runs // load.threads <= _FEW_RUNS and game.problem.horizon >= _LONG_HORIZON
    reason = ""
    if needs_gpu or (platform == "gpu" and gpu_is_faster(form, load.runs, load.threads)):
        on_gpus = _checked_gpu_kernel(game, form)
        if needs_gpu or isinstance(on_gpus, Backend):
            return on_gpus
        reason = on_gpus
    on_cpu = fuse_for_cpu(form, has_few_runs or load.is_one_run)
    return replace(on_cpu, reason=reason) if isinstance(on_cpu, Backend) else on_cpu


def _checked_gpu_kernel(game: Game, form: Form) -> Backend | str:
    loaded = fuse_for_gpus(form, tuple(local_devices("gpu")))
    if isinstance(loaded, str):
        return loaded
    on_gpus = loaded.within_free_memory()
    if isinstance(on_gpus, str):
        return on_gpus
    if loaded not in _faults:
        # The narrow kernel compiles soonest.
        on_cpu = fuse_for_cpu(form, True)
        _faults[loaded] = (
            on_cpu if isinstance(on_cpu, str) else fault_of(on_gpus, on_cpu, game, form.precision)
        )
    return _faults[loaded] or on_gpus
