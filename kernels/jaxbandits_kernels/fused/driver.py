"""The calls into NVIDIA's driver: the only code that cannot run without a GPU.

Kernels have their own stream and memory, so they start no JAX program and may run inside a JAX callback.
"""

from __future__ import annotations

import math
import weakref
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

_ALIGNMENT = 256
_LOG_BYTES = 2**14
# Freed memory is kept for the next call, since mapping it again is slow. `Gpu.trim` leaves this much.
_KEPT_BYTES = 2**28


class DriverError(OSError):
    """NVIDIA's driver is missing, or refused a call."""


@cache
def _bindings() -> Any:
    try:
        from cuda.bindings import driver
    except ImportError:
        raise DriverError("NVIDIA's bindings are missing; the cuda extra installs them") from None
    return driver


def _call(function: str, *arguments: Any) -> Any:
    driver = _bindings()
    try:
        status, *results = getattr(driver, function)(*arguments)
    except RuntimeError as error:
        raise DriverError(f"{function} could not be called: {error}") from None
    if status != driver.CUresult.CUDA_SUCCESS:
        raise DriverError(f"{function} failed with {status.name}")
    return results[0] if len(results) == 1 else results


class _Resource:
    """A handle that the driver's function `release` gives back once nothing refers to this."""

    def __init__(self, gpu: Gpu, release: str, handle: Any, *arguments: Any) -> None:
        self.gpu, self.handle = gpu, handle
        weakref.finalize(self, _release, gpu, release, handle, *arguments).atexit = False


def _release(gpu: Gpu, function: str, *arguments: Any) -> None:
    # After a kernel has faulted every call fails, and that fault has been reported.
    with suppress(DriverError):
        gpu.call(function, *arguments)


@dataclass(frozen=True, eq=False)
class DeviceArray:
    """A row-major array in a GPU's memory. `np.asarray` copies it to the host."""

    memory: _Resource
    pointer: int
    shape: tuple[int, ...]
    dtype: np.dtype

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice) -> DeviceArray:
        first, stop, step = rows.indices(len(self))
        if step != 1 or stop < first:
            raise IndexError(f"{rows} is not a stretch of rows")
        row_bytes = math.prod(self.shape[1:]) * self.dtype.itemsize
        return replace(self, pointer=self.pointer + first * row_bytes, shape=(stop - first, *self.shape[1:]))

    def reshape(self, *shape: int) -> DeviceArray:
        if math.prod(shape) != math.prod(self.shape):
            raise ValueError(f"an array of shape {self.shape} cannot take the shape {shape}")
        return replace(self, shape=shape)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        gpu, array = self.memory.gpu, np.empty(self.shape, self.dtype)
        if array.size:
            gpu.call("cuMemcpyDtoHAsync", array.ctypes.data, self.pointer, array.nbytes, gpu.stream)
            gpu.call("cuStreamSynchronize", gpu.stream)
        return array


class Gpu:
    """One card, in its primary context, which JAX uses too. Get it from `open_gpu`."""

    def __init__(self, ordinal: int) -> None:
        driver = _bindings()
        _call("cuInit", 0)
        device = _call("cuDeviceGet", ordinal)
        self._context = _call("cuDevicePrimaryCtxRetain", device)
        self.multiprocessors: int = _call(
            "cuDeviceGetAttribute", driver.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, device
        )
        self.stream = self.call("cuStreamCreate", driver.CUstream_flags.CU_STREAM_NON_BLOCKING)
        properties = driver.CUmemPoolProps()
        properties.allocType = driver.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
        properties.location.type = driver.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE
        properties.location.id = ordinal
        self._pool = self.call("cuMemPoolCreate", properties)
        threshold = driver.CUmemPool_attribute.CU_MEMPOOL_ATTR_RELEASE_THRESHOLD
        self.call("cuMemPoolSetAttribute", self._pool, threshold, driver.cuuint64_t(2**64 - 1))

    def call(self, function: str, *arguments: Any) -> Any:
        """Call the driver in this card's context, and leave the thread's own context as it was."""
        _call("cuCtxPushCurrent", self._context)
        try:
            return _call(function, *arguments)
        finally:
            _call("cuCtxPopCurrent")

    def free_bytes(self) -> int:
        """What could be allocated now."""
        attributes = _bindings().CUmemPool_attribute
        reserved, used = (
            int(self.call("cuMemPoolGetAttribute", self._pool, attribute))
            for attribute in (
                attributes.CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT,
                attributes.CU_MEMPOOL_ATTR_USED_MEM_CURRENT,
            )
        )
        return int(self.call("cuMemGetInfo")[0]) + reserved - used

    def trim(self) -> None:
        """Give freed memory back, for JAX and other processes."""
        _release(self, "cuStreamSynchronize", self.stream)
        _release(self, "cuMemPoolTrimTo", self._pool, _KEPT_BYTES)

    def empty(self, layouts: Sequence[tuple[tuple[int, ...], np.dtype]]) -> list[DeviceArray]:
        """Arrays of these shapes and types, in one allocation."""
        offsets = [0]
        for shape, dtype in layouts:
            size = math.prod(shape) * dtype.itemsize
            offsets.append(offsets[-1] + size + -size % _ALIGNMENT)
        base = self.call("cuMemAllocFromPoolAsync", max(offsets[-1], _ALIGNMENT), self._pool, self.stream)
        memory = _Resource(self, "cuMemFreeAsync", base, self.stream)
        return [
            DeviceArray(memory, int(base) + offset, shape, dtype)
            for offset, (shape, dtype) in zip(offsets, layouts, strict=False)
        ]

    def upload(self, arrays: Sequence[np.ndarray]) -> list[DeviceArray]:
        targets = self.empty([(array.shape, array.dtype) for array in arrays])
        for target, array in zip(targets, arrays, strict=True):
            if array.size:
                # The driver has read pageable memory by the time that it returns.
                source = np.ascontiguousarray(array)
                self.call("cuMemcpyHtoDAsync", target.pointer, source.ctypes.data, source.nbytes, self.stream)
        return targets


@cache
def open_gpu(ordinal: int) -> Gpu:
    return Gpu(ordinal)


class Launcher:
    """The entry `kernel` of a PTX module, compiled by the driver for one card."""

    def __init__(self, gpu: Gpu, ptx: str) -> None:
        jit = _bindings().CUjit_option
        image, log = np.frombuffer(ptx.encode() + b"\0", np.uint8), bytearray(_LOG_BYTES)
        options = [jit.CU_JIT_ERROR_LOG_BUFFER, jit.CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES]
        try:
            module = gpu.call("cuModuleLoadDataEx", image.ctypes.data, len(options), options, [log, len(log)])
        except DriverError as error:
            text = log.partition(b"\0")[0].decode(errors="replace").strip()
            raise DriverError(f"{error}; the JIT log says: {text or 'nothing'}") from None
        self._gpu, self._module = gpu, _Resource(gpu, "cuModuleUnload", module)
        self._function = gpu.call("cuModuleGetFunction", module, b"kernel")

    def __call__(self, blocks: int, threads: int, pointers: Sequence[int]) -> None:
        """Run the kernel to its end."""
        gpu, values = self._gpu, np.array(pointers, np.uint64)
        addresses = values.ctypes.data + values.itemsize * np.arange(len(values), dtype=np.uint64)
        shape = (blocks, 1, 1, threads, 1, 1)
        gpu.call("cuLaunchKernel", self._function, *shape, 0, gpu.stream, addresses.ctypes.data, 0)
        gpu.call("cuStreamSynchronize", gpu.stream)
