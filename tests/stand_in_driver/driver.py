"""The driver's functions that `jaxbandits_kernels.fused.driver` calls, and no others."""

import ctypes
import itertools
import threading
import traceback
from ctypes import POINTER, c_char_p, c_int, c_size_t, c_uint, c_uint64, c_void_p
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

import numpy as np

from tests.stand_in_driver.building import compile_ptx, driver_library
from tests.stand_in_driver.ptx_to_c import InvalidPtx

DEVICES, MULTIPROCESSORS, TOTAL_BYTES = 8, 132, 8 * 2**30
# Addresses are never reused, and lie this far apart, so that a stale or stray one meets nothing.
_FIRST_ADDRESS, _GAP = 2**48, 2**36
_POISON, _REASON_BYTES = 0xFF, 256
# As numbered in cuda.h.
_MULTIPROCESSOR_COUNT = 16
_PINNED, _ON_DEVICE = 1, 1
_RELEASE_THRESHOLD, _RESERVED_NOW, _USED_NOW = 4, 5, 7
_ERROR_LOG, _ERROR_LOG_BYTES = 5, 6

Handle = Address = c_uint64
_SIGNATURES = {}


class Status(IntEnum):
    SUCCESS = 0
    INVALID_VALUE = 1
    OUT_OF_MEMORY = 2
    NOT_INITIALIZED = 3
    INVALID_DEVICE = 101
    INVALID_CONTEXT = 201
    INVALID_PTX = 218
    INVALID_HANDLE = 400
    NOT_FOUND = 500
    NOT_SUPPORTED = 801
    UNKNOWN = 999


class _Refusal(Exception):
    def __init__(self, status):
        self.status = status


def _require(condition, status=Status.INVALID_VALUE):
    if not condition:
        raise _Refusal(status)


def _served(*argument_types):
    def register(method):
        _SIGNATURES[method.__name__] = ctypes.CFUNCTYPE(c_int, *argument_types)
        return method

    return register


@dataclass(eq=False)
class _Device:
    ordinal: int
    # By handle, each a (kind, object) pair.
    objects: dict = field(default_factory=dict)
    allocations: dict = field(default_factory=dict)
    # As on a card, a kernel's fault makes all later work in its context fail.
    fault: int = Status.SUCCESS

    def live(self):
        # A copy, since a finaliser may free memory at any moment.
        return self.allocations.copy().values()

    def used_bytes(self, pool=None):
        return sum(each.memory.size for each in self.live() if pool in (None, each.pool))

    def pools(self):
        return [pool for kind, pool in self.objects.copy().values() if kind == "pool"]

    def find(self, kind, handle):
        found_kind, found = self.objects.get(handle, (None, None))
        _require(found_kind == kind, Status.INVALID_HANDLE)
        return found

    def host_address(self, address, size):
        allocation = self.allocations.get(address - address % _GAP)
        _require(allocation and address % _GAP + size <= allocation.memory.size)
        return allocation.memory.ctypes.data + address % _GAP


@dataclass(eq=False)
class _Pool:
    threshold: int = 0
    reserved: int = 0


@dataclass(eq=False)
class _Allocation:
    address: int
    memory: np.ndarray
    pool: _Pool


@dataclass(eq=False)
class _Module:
    kernel: Any
    run_thread: Any
    is_loaded: bool = True


class _ContextStack(threading.local):
    def __init__(self):
        self.devices = []


class StandIn:
    """Get it from `install`.

    `launches` has the device of each launch, `loads` counts the modules loaded, and `faults` explains each
    fault of a kernel. `total_bytes` is the memory of each device. `rewrite_ptx` edits a module as it loads.
    """

    def __init__(self):
        self._devices = [_Device(ordinal) for ordinal in range(DEVICES)]
        self._contexts, self._stack, self._is_initialised = {}, _ContextStack(), False
        self._handles, self._addresses = itertools.count(0x1000, 0x10), itertools.count(_FIRST_ADDRESS, _GAP)
        self.reset()
        # The library keeps bare pointers to these callbacks, so they must live as long as the process.
        self._callbacks = {name: signature(self._guarded(name)) for name, signature in _SIGNATURES.items()}
        self._finder = ctypes.CFUNCTYPE(c_void_p, c_char_p)(self._find_function)
        self._library = driver_library()
        self._library.run_grid.argtypes = [c_void_p, c_uint, c_uint, *[c_void_p] * 3, c_uint, c_char_p]
        self._library.set_function_finder(self._finder)

    def reset(self):
        """Restore the settings, empty the logs and forget any fault. Handles and memory stay valid."""
        self.launches, self.loads, self.faults = [], 0, []
        self.total_bytes, self.rewrite_ptx = TOTAL_BYTES, lambda ptx: ptx
        for device in self._devices:
            device.fault = Status.SUCCESS

    @property
    def allocated_bytes(self):
        """On all the devices together."""
        return sum(device.used_bytes() for device in self._devices)

    def _find_function(self, name):
        return ctypes.cast(self._callbacks.get(name.decode()), c_void_p).value

    def _guarded(self, name):
        def call(*arguments):
            try:
                _require(self._is_initialised or name == "cuInit", Status.NOT_INITIALIZED)
                getattr(self, name)(*arguments)
            except _Refusal as refusal:
                return refusal.status
            except BaseException:
                # An exception cannot cross C, and ctypes would return a status at random.
                traceback.print_exc()
                return Status.UNKNOWN
            return Status.SUCCESS

        return call

    def _current(self, despite_fault=False):
        _require(self._stack.devices, Status.INVALID_CONTEXT)
        device = self._stack.devices[-1]
        _require(despite_fault or not device.fault, device.fault)
        return device

    def _device_of(self, stream, despite_fault=False):
        device = self._current(despite_fault)
        device.find("stream", stream)
        return device

    def _numbered(self, ordinal):
        _require(0 <= ordinal < DEVICES, Status.INVALID_DEVICE)
        return self._devices[ordinal]

    def _new_handle(self, kind, value=None):
        handle = next(self._handles)
        self._current().objects[handle] = (kind, value)
        return handle

    def _reserved_bytes(self, device, pool):
        # `total_bytes` may have been lowered since the pool grew.
        return max(device.used_bytes(pool), min(pool.reserved, self.total_bytes))

    @_served(c_uint)
    def cuInit(self, flags):
        _require(flags == 0)
        self._is_initialised = True

    @_served(POINTER(c_int), c_int)
    def cuDeviceGet(self, device, ordinal):
        device[0] = self._numbered(ordinal).ordinal

    @_served(POINTER(c_int), c_int, c_int)
    def cuDeviceGetAttribute(self, value, attribute, ordinal):
        self._numbered(ordinal)
        _require(attribute == _MULTIPROCESSOR_COUNT, Status.NOT_SUPPORTED)
        value[0] = MULTIPROCESSORS

    @_served(POINTER(Handle), c_int)
    def cuDevicePrimaryCtxRetain(self, context, ordinal):
        context[0] = id(self._numbered(ordinal))
        self._contexts[context[0]] = self._devices[ordinal]

    @_served(Handle)
    def cuCtxPushCurrent(self, context):
        _require(context in self._contexts, Status.INVALID_CONTEXT)
        self._stack.devices.append(self._contexts[context])

    @_served(POINTER(Handle))
    def cuCtxPopCurrent(self, context):
        _require(self._stack.devices, Status.INVALID_CONTEXT)
        context[0] = id(self._stack.devices.pop())

    @_served(POINTER(Handle), c_uint)
    def cuStreamCreate(self, stream, flags):
        _require(flags in (0, 1))
        stream[0] = self._new_handle("stream")

    @_served(Handle)
    def cuStreamSynchronize(self, stream):
        device = self._device_of(stream)
        for pool in device.pools():
            pool.reserved = min(pool.reserved, pool.threshold)

    @_served(POINTER(c_size_t), POINTER(c_size_t))
    def cuMemGetInfo(self, free, total):
        device = self._current()
        reserved = sum(self._reserved_bytes(device, pool) for pool in device.pools())
        free[0], total[0] = max(0, self.total_bytes - reserved), self.total_bytes

    @_served(POINTER(Handle), POINTER(c_int))
    def cuMemPoolCreate(self, pool, properties):
        allocation_type, handle_types, location_type, ordinal = properties[:4]
        _require((allocation_type, handle_types, location_type) == (_PINNED, 0, _ON_DEVICE))
        _require(ordinal == self._current().ordinal, Status.INVALID_DEVICE)
        pool[0] = self._new_handle("pool", _Pool())

    @_served(Handle, c_int, POINTER(c_uint64))
    def cuMemPoolSetAttribute(self, pool, attribute, value):
        _require(attribute == _RELEASE_THRESHOLD, Status.NOT_SUPPORTED)
        self._current().find("pool", pool).threshold = value[0]

    @_served(Handle, c_int, POINTER(c_uint64))
    def cuMemPoolGetAttribute(self, handle, attribute, value):
        device = self._current()
        pool = device.find("pool", handle)
        _require(attribute in (_RESERVED_NOW, _USED_NOW), Status.NOT_SUPPORTED)
        value[0] = device.used_bytes(pool) if attribute == _USED_NOW else self._reserved_bytes(device, pool)

    @_served(Handle, c_size_t)
    def cuMemPoolTrimTo(self, handle, kept):
        pool = self._current().find("pool", handle)
        pool.reserved = min(pool.reserved, kept)

    @_served(POINTER(Address), c_size_t, Handle, Handle)
    def cuMemAllocFromPoolAsync(self, result, size, handle, stream):
        device = self._device_of(stream)
        pool = device.find("pool", handle)
        _require(size > 0)
        _require(device.used_bytes() + size <= self.total_bytes and size < _GAP, Status.OUT_OF_MEMORY)
        result[0] = address = next(self._addresses)
        device.allocations[address] = _Allocation(address, np.full(size, _POISON, np.uint8), pool)
        pool.reserved = max(pool.reserved, device.used_bytes(pool))

    @_served(Address, Handle)
    def cuMemFreeAsync(self, address, stream):
        # Even after a fault, or one test's fault would show as a leak in the next.
        device = self._device_of(stream, despite_fault=True)
        _require(device.allocations.pop(address, None))
        _require(not device.fault, device.fault)

    @_served(Address, c_void_p, c_size_t, Handle)
    def cuMemcpyHtoDAsync(self, target, source, size, stream):
        _require(source)
        ctypes.memmove(self._device_of(stream).host_address(target, size), source, size)

    @_served(c_void_p, Address, c_size_t, Handle)
    def cuMemcpyDtoHAsync(self, target, source, size, stream):
        _require(target)
        ctypes.memmove(target, self._device_of(stream).host_address(source, size), size)

    @_served(POINTER(Handle), c_char_p, c_uint, POINTER(c_int), POINTER(c_uint64))
    def cuModuleLoadDataEx(self, module, image, count, names, values):
        self._current()
        options = {names[place]: values[place] for place in range(count)}
        _require(options.keys() <= {_ERROR_LOG, _ERROR_LOG_BYTES}, Status.NOT_SUPPORTED)
        try:
            compiled = compile_ptx(self.rewrite_ptx(image.decode()))
        except InvalidPtx as error:
            if options.get(_ERROR_LOG) and (room := options.get(_ERROR_LOG_BYTES, 0) % 2**32):
                log = str(error).encode()[: room - 1] + b"\0"
                ctypes.memmove(options[_ERROR_LOG], log, len(log))
            raise _Refusal(Status.INVALID_PTX) from None
        module[0] = self._new_handle("module", _Module(*compiled))
        self.loads += 1

    @_served(Handle)
    def cuModuleUnload(self, handle):
        device = self._current()
        device.find("module", handle).is_loaded = False
        del device.objects[handle]

    @_served(POINTER(Handle), Handle, c_char_p)
    def cuModuleGetFunction(self, function, handle, name):
        module = self._current().find("module", handle)
        _require(name.decode() == module.kernel.name, Status.NOT_FOUND)
        function[0] = self._new_handle("function", module)

    @_served(Handle, *[c_uint] * 7, Handle, POINTER(POINTER(c_uint64)), c_void_p)
    def cuLaunchKernel(self, function, *arguments):
        blocks, grid_y, grid_z, threads, block_y, block_z, shared_bytes, stream, pointers, extra = arguments
        device = self._device_of(stream)
        module = device.find("function", function)
        kernel = module.kernel
        _require(module.is_loaded, Status.INVALID_HANDLE)
        _require(0 < blocks < 2**31 and 0 < threads * block_y * block_z <= kernel.max_threads)
        _require(grid_y == grid_z == block_y == block_z == 1, Status.NOT_SUPPORTED)
        _require(not shared_bytes and not extra, Status.NOT_SUPPORTED)
        parameters = np.array([pointers[place][0] for place in range(kernel.parameter_count)], np.uint64)
        self.launches.append(device.ordinal)
        self._run(device, module, blocks, threads, parameters)

    def _run(self, device, module, blocks, threads, parameters):
        """The launch succeeds even if the kernel faults, and the next call reports that, as on a card."""
        frame = _Allocation(module.kernel.frame_address, np.empty(module.kernel.frame_bytes, np.uint8), None)
        allocations = [frame, *sorted(device.live(), key=lambda each: each.address)]
        rows = [(each.address, each.memory.size, each.memory.ctypes.data) for each in allocations]
        regions, reason = np.array(rows, np.uint64), ctypes.create_string_buffer(_REASON_BYTES)
        memory = (parameters.ctypes.data, regions.ctypes.data, regions[1:].ctypes.data, len(regions) - 1)
        if status := self._library.run_grid(module.run_thread, blocks, threads, *memory, reason):
            device.fault = status
            self.faults.append(reason.value.decode())
