"""The devices of this host, as JAX sees them."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import jax

from jaxbandits.core.errors import InputError, one_of

DEVICES = ("auto", "cpu", "gpu", "tpu")


def platform_of(device: str) -> str:
    """The platform that `device` asks for. "auto" stands for JAX's default one."""
    one_of("device", device, DEVICES)
    default = jax.default_backend()
    if device not in ("auto", "cpu", default):
        remedy = "Install the cuda extra on a machine with one, or leave" if device == "gpu" else "Leave"
        raise InputError(f"device is {device!r}, but JAX sees no {device.upper()}. {remedy} it at 'auto'.")
    return default if device == "auto" else device


def local_devices(platform: str) -> list[Any]:
    if platform == jax.default_backend():
        return list(jax.local_devices())
    try:
        return list(jax.local_devices(backend=platform))
    except RuntimeError:
        raise InputError(
            f"XLA cannot use the {platform.upper()}, since JAX_PLATFORMS leaves it out."
        ) from None


def on_host() -> AbstractContextManager[Any]:
    """Keep small JAX operations on the CPU. An accelerator compiles each slowly, and rounds it otherwise."""
    try:
        return jax.default_device(local_devices("cpu")[0])
    except InputError:
        return nullcontext()
