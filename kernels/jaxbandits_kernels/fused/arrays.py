"""The forms of an array in a fused program.

A small array is a NumPy object array of values, so shape operations on it cost nothing. One that is
carried round a loop, or indexed at run time, may be a `Buffer`. A large one is that, or a `Stream`.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from jaxbandits_kernels.fused.arithmetic import convert
from jaxbandits_kernels.fused.ir import (
    BOOL,
    INT32,
    MAX_INSTRUCTIONS,
    POINTER,
    Code,
    NotFusable,
    Value,
    scalar_type,
    select,
    too_large,
)
from jaxbandits_kernels.fused.streams import Index, Stream, every_index, flat_offset

# Arrays with more elements than this cross loop boundaries in memory, not in registers.
REGISTER_LIMIT = 16
# For a tile. A GPU's limit keeps its offsets within 32 bits.
_MAX_CPU_SCRATCH_BYTES, _MAX_GPU_SCRATCH_BYTES = 2**26, 2**31
ALIGNMENT, _LOCAL_ALIGNMENT = 64, 16


def _require_scratch_fits(code: Code) -> None:
    limit = _MAX_GPU_SCRATCH_BYTES if code.threads > 1 else _MAX_CPU_SCRATCH_BYTES
    if code.scratch_bytes > limit:
        raise NotFusable(
            f"{code.width * code.threads} runs need more than {limit >> 20:,} MiB of working memory"
        )


@dataclass(eq=False)
class Storage:
    """A region of memory. It may be overwritten in place once nothing reads it."""

    writable: bool
    readers: int = 0


@dataclass(frozen=True, eq=False)
class Buffer:
    """A row-major array in memory, with `stride` places from one element to the next.

    Those places hold the element's lanes side by side, so that one access reads them all.
    """

    pointer: Value
    shape: tuple[int, ...]
    dtype: np.dtype
    varying: bool
    storage: Storage
    stride: int = 1

    @classmethod
    def allocate(cls, code: Code, shape: tuple[int, ...], dtype: np.dtype, varying: bool = True) -> Buffer:
        name, stride = code.fresh_name("%buffer"), code.width if varying else 1
        size = math.prod(shape) * dtype.itemsize * stride
        if 0 < size <= code.local_bytes:
            code.local_bytes -= size
            code.prologue.append(f"{name} = alloca [{size} x i8], align {_LOCAL_ALIGNMENT}")
        else:
            # Threads do not keep in step, so each has its own copy even of a uniform array.
            size, stride = size * code.threads, stride * code.threads
            code.prologue.append(f"{name}.first = getelementptr i8, ptr %scratch, i64 {code.scratch_bytes}")
            code.prologue.append(
                f"{name} = getelementptr [{dtype.itemsize} x i8], ptr {name}.first, i32 %lane"
            )
            code.scratch_bytes += size + -size % ALIGNMENT
            _require_scratch_fits(code)
        return cls(
            Value(code, POINTER, False, name), shape, dtype, varying, Storage(writable=varying), stride
        )

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_free(self) -> bool:
        return self.storage.writable and not self.storage.readers

    @property
    def _stored(self) -> np.dtype:
        return np.dtype("uint8") if self.dtype == BOOL else self.dtype

    def _address(self, offset: Value | int) -> Value:
        code = self.pointer.code
        offset = offset if isinstance(offset, Value) else code.constant(offset, INT32)
        if self.stride > 1:
            offset = offset * self.stride
        if self.varying and offset.varying:
            offset = offset + code.lane_numbers()
        template = f"getelementptr {scalar_type(self._stored)}, ptr {{0}}, {offset.type} {{1}}"
        return code.pure(POINTER, offset.varying, template, self.pointer, offset)

    def _masked_access(self, name: str) -> tuple[str, Value]:
        code = self.pointer.code
        function = f"llvm.masked.{name}.{code.suffix(self._stored, True)}.v{code.width}p0"
        return function, code.constant(self._stored.itemsize, INT32)

    def view(self, offset: Value | int, shape: tuple[int, ...]) -> Buffer:
        """The elements from a uniform `offset` on, without a copy."""
        return replace(self, pointer=self._address(offset), shape=shape)

    def load(self, offset: Value | int) -> Value:
        code, address, stored = self.pointer.code, self._address(offset), self._stored
        if address.varying:
            function, alignment = self._masked_access("gather")
            operands = (address, alignment, code.constant(True, BOOL, True), code.constant(0, stored, True))
            value = code.read(
                stored, True, code.call_text(code.type(stored, True), function, *operands), *operands
            )
        else:
            template = f"load {code.type(stored, self.varying)}, ptr {{0}}, align {stored.itemsize}"
            value = code.read(stored, self.varying, template, address)
        return convert(value, self.dtype)

    def at(self, index: Index) -> Value:
        return self.load(flat_offset(self.pointer.code, self.shape, index))

    def store(self, offset: Value | int, value: Value, mask: Value | None = None) -> None:
        code, address = self.pointer.code, self._address(offset)
        if mask is not None and not address.varying:
            value = select(mask, value, self.load(offset))
        value = convert(value, self._stored)
        value = code.splat(value) if self.varying else value
        if address.varying:
            function, alignment = self._masked_access("scatter")
            lanes = code.splat(code.constant(True, BOOL) if mask is None else mask)
            operands = (value, address, alignment, lanes)
            code.effect(code.call_text("void", function, *operands), *operands)
        else:
            code.effect(f"store {value.type} {{0}}, ptr {{1}}, align {self._stored.itemsize}", value, address)

    def assign(self, source: Tensor | Stream, mask: Value | None = None) -> None:
        """Overwrite every element, in the lanes of `mask`."""
        code = self.pointer.code
        if isinstance(source, Stream):
            with every_index(code, self.shape) as place:
                self.store(flat_offset(code, self.shape, place), source.at(place), mask)
            return
        if self.size < REGISTER_LIMIT or (not isinstance(source, Buffer) and len(set(source.flat)) > 1):
            for offset, value in enumerate(elements(source).flat):
                self.store(offset, value, mask)
            return
        with code.counted_loop(code.constant(self.size, INT32)) as index:
            self.store(index, source.load(index) if isinstance(source, Buffer) else source.flat[0], mask)


Tensor = np.ndarray | Buffer


def pack(values: Iterable[Value], shape: Sequence[int]) -> np.ndarray:
    return np.fromiter(values, object).reshape(shape)


def each(function: Callable[..., Any], *arrays: np.ndarray) -> np.ndarray:
    """Apply `function` elementwise, with broadcasting."""
    arrays = np.broadcast_arrays(*arrays)
    if arrays[0].size > MAX_INSTRUCTIONS:
        raise too_large()
    return pack(map(function, *(array.flat for array in arrays)), arrays[0].shape)


def constants(code: Code, array: np.ndarray) -> np.ndarray:
    return each(lambda number: code.constant(number, array.dtype), array)


def elements(tensor: Tensor | Stream) -> np.ndarray:
    if isinstance(tensor, np.ndarray):
        return tensor
    if tensor.size > MAX_INSTRUCTIONS:
        raise too_large()
    if isinstance(tensor, Buffer):
        return pack(map(tensor.load, range(tensor.size)), tensor.shape)
    indices = (tuple(tensor.code.constant(at, INT32) for at in index) for index in np.ndindex(tensor.shape))
    return pack(map(tensor.at, indices), tensor.shape)


def copy_to_memory(tensor: Tensor | Stream, varying: bool = True) -> Buffer:
    sample = tensor.flat[0] if isinstance(tensor, np.ndarray) else tensor
    code = sample.pointer.code if isinstance(sample, Buffer) else sample.code
    buffer = Buffer.allocate(code, tensor.shape, sample.dtype, varying)
    buffer.assign(tensor)
    return buffer


def in_memory(tensor: Tensor | Stream) -> Buffer:
    return tensor if isinstance(tensor, Buffer) else copy_to_memory(tensor, is_varying(tensor))


def is_varying(tensor: Tensor | Stream) -> bool:
    return any(value.varying for value in tensor.flat) if isinstance(tensor, np.ndarray) else tensor.varying


def storages_of(tensor: Tensor | Stream) -> frozenset[Storage]:
    """The memory that reading `tensor` reads."""
    if isinstance(tensor, Stream):
        return tensor.storages
    return frozenset([tensor.storage] if isinstance(tensor, Buffer) else [])


def add_readers(tensor: Tensor | Stream, count: int) -> None:
    for storage in storages_of(tensor):
        storage.readers += count


@contextmanager
def held(tensors: Sequence[Tensor | Stream]) -> Iterator[None]:
    """Protect these arrays from being overwritten in place."""
    for tensor in tensors:
        add_readers(tensor, 1)
    yield
    for tensor in tensors:
        add_readers(tensor, -1)
