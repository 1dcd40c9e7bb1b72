"""The forms of an array in a fused program.

A small array is a NumPy object array of values, so shape operations on it cost nothing. One that is
carried round a loop, or indexed at run time, may be a `Buffer` in memory. A large one is a `Buffer` or a
`LazyArray`.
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
    Progression,
    Value,
    Variable,
    scalar_type,
    select,
    too_large,
)
from jaxbandits_kernels.fused.loops import Index, any_index, element_indices, flat_offset, unwritten_work

# For a tile. A GPU's limit keeps its offsets within 32 bits.
_MAX_CPU_SCRATCH_BYTES = 2**26
_MAX_GPU_SCRATCH_BYTES = 2**31
ALIGNMENT = 64
_LOCAL_ALIGNMENT = 16


def _require_scratch_fits(code: Code) -> None:
    limit = _MAX_GPU_SCRATCH_BYTES if code.threads > 1 else _MAX_CPU_SCRATCH_BYTES
    if code.scratch_bytes > limit:
        raise NotFusable(
            f"{code.width * code.threads} runs need more than {limit >> 20:,} MiB of working memory"
        )


def _origin(pointer: Value) -> Value:
    """The start of the argument or the allocation into which `pointer` points."""
    while pointer.operands:
        pointer = pointer.operands[0]
    return pointer


def _blends_with_memory(value: Value) -> bool:
    return value.template.startswith("select") and any(
        each.template.startswith("load") for each in value.operands
    )


def mask_for_loop(mask: Value, dtype: np.dtype) -> Value:
    """The same mask, for a loop that blends values of `dtype`.

    LLVM would keep it narrow, and widen it in every trip. So it goes through memory as wide as those values.
    """
    code = mask.code
    if not mask.varying or code.width == 1:
        return mask
    wide = select(mask, code.constant(-1, f"i{dtype.itemsize}"), 0)
    slot = Variable(code, wide.dtype, True).slot
    code.effect(f"store {wide.type} {{0}}, ptr {slot}", wide)
    return code.read(wide.dtype, True, f"load volatile {wide.type}, ptr {slot}") < 0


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
        # A uniform array cannot be written for some runs alone.
        storage = Storage(writable=varying or code.plays_one_run)
        varying = varying and code.has_lanes
        name = code.fresh_name("%buffer")
        stride = code.width if varying else 1
        size = math.prod(shape) * dtype.itemsize * stride
        if 0 < size <= code.local_bytes:
            code.local_bytes -= size
            code.prologue.append(f"{name} = alloca [{size} x i8], align {_LOCAL_ALIGNMENT}")
        else:
            # Threads do not keep in step, so each has its own copy even of a uniform array.
            size *= code.threads
            stride *= code.threads
            code.prologue.append(f"{name}.first = getelementptr i8, ptr %scratch, i64 {code.scratch_bytes}")
            code.prologue.append(
                f"{name} = getelementptr [{dtype.itemsize} x i8], ptr {name}.first, i32 %lane"
            )
            code.scratch_bytes += size + -size % ALIGNMENT
            _require_scratch_fits(code)
        return cls(Value(code, POINTER, False, name), shape, dtype, varying, storage, stride)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_free(self) -> bool:
        """Whether it may be overwritten."""
        return self.storage.writable and not self.storage.readers

    @property
    def _stored_dtype(self) -> np.dtype:
        return np.dtype("uint8") if self.dtype == BOOL else self.dtype

    def _address(self, offset: Value | int) -> Value:
        code = self.pointer.code
        offset = offset if isinstance(offset, Value) else code.constant(offset, INT32)
        if isinstance(offset, Progression):
            offset = offset.first
        if self.stride > 1:
            offset = offset * self.stride
        if self.varying and offset.varying:
            offset = offset + code.lane_numbers()
        template = f"getelementptr {scalar_type(self._stored_dtype)}, ptr {{0}}, {offset.type} {{1}}"
        return code.pure(POINTER, offset.varying, template, self.pointer, offset)

    def _masked_access(self, name: str) -> tuple[str, Value]:
        """The name of LLVM's gather or scatter for this buffer, and the alignment to pass it."""
        code = self.pointer.code
        function = f"llvm.masked.{name}.{code.suffix(self._stored_dtype, True)}.v{code.width}p0"
        return function, code.constant(self._stored_dtype.itemsize, INT32)

    def view(self, offset: Value | int, shape: tuple[int, ...]) -> Buffer:
        """The elements from a uniform `offset` on, without a copy."""
        return replace(self, pointer=self._address(offset), shape=shape)

    def load(self, offset: Value | int) -> Value:
        code = self.pointer.code
        if isinstance(offset, Progression) and offset.step != 1:
            return code.from_lanes([self.load(code.lane(offset, lane)) for lane in range(code.width)])
        address = self._address(offset)
        stored = self._stored_dtype
        if address.varying:
            function, alignment = self._masked_access("gather")
            operands = (address, alignment, code.constant(True, BOOL, True), code.constant(0, stored, True))
            value = code.read(
                stored, True, code.call_text(code.type(stored, True), function, *operands), *operands
            )
        else:
            varying = self.varying or isinstance(offset, Progression)
            template = f"load {code.type(stored, varying)}, ptr {{0}}, align {stored.itemsize}"
            value = code.read(stored, varying, template, address)
        return convert(value, self.dtype)

    def at(self, index: Index) -> Value:
        return self.load(flat_offset(self.pointer.code, self.shape, index))

    def store(self, offset: Value | int, value: Value, mask: Value | None = None) -> None:
        code = self.pointer.code
        address = self._address(offset)
        if mask is not None and not address.varying:
            value = select(mask, value, self.load(offset))
        if isinstance(offset, Progression) and offset.step != 1:
            for lane in range(code.width):
                self.store(code.lane(offset, lane), code.lane(value, lane))
            return
        value = convert(value, self._stored_dtype)
        value = code.splat(value) if self.varying or isinstance(offset, Progression) else value
        if address.varying:
            function, alignment = self._masked_access("scatter")
            lanes = code.splat(code.constant(True, BOOL) if mask is None else mask)
            operands = (value, address, alignment, lanes)
            code.effect(code.call_text("void", function, *operands), *operands)
        else:
            # LLVM would turn a blend into a masked store, which with AVX2 is several times slower on AMD.
            opcode = "store volatile" if code.width > 1 and _blends_with_memory(value) else "store"
            code.effect(
                f"{opcode} {value.type} {{0}}, ptr {{1}}, align {self._stored_dtype.itemsize}", value, address
            )

    def is_read_elsewhere(self, element: Callable[[Index], Value]) -> bool:
        """Whether `element(index)` reads the memory that holds this buffer, other than at `index` itself."""
        code = self.pointer.code
        index = any_index(code, self.shape)
        with code.scope():
            own_address = self._address(flat_offset(code, self.shape, index))
            loads = (value for value in unwritten_work([element(index)]) if value.dtype != POINTER)
            addresses = {operand for load in loads for operand in load.operands if operand.dtype == POINTER}
        return any(_origin(address) is _origin(self.pointer) for address in addresses - {own_address})

    def assign(self, source: Operand, mask: Value | None = None) -> None:
        """Overwrite every element, in the lanes of `mask`."""
        is_short = self.size <= self.pointer.code.register_limit
        if isinstance(source, LazyArray):
            self.fill(self.shape, source.at, mask)
        elif is_short or (not isinstance(source, Buffer) and len(set(source.flat)) > 1):
            for offset, value in enumerate(elements(source).flat):
                self.store(offset, value, mask)
        elif isinstance(source, Buffer):
            self.fill((self.size,), lambda index: source.load(*index), mask)
        else:
            self.fill((self.size,), lambda _: source.flat[0], mask)

    def fill(
        self, shape: tuple[int, ...], element: Callable[[Index], Value], mask: Value | None = None
    ) -> None:
        """Store `element(index)` at each index, taking the buffer to have this shape."""
        code = self.pointer.code
        mask = mask and mask_for_loop(mask, self.dtype)
        for index in element_indices(code, shape, self.dtype, element):
            self.store(flat_offset(code, shape, index), element(index), mask)


@dataclass(frozen=True, eq=False)
class LazyArray:
    """An array whose elements are computed where they are read, so that a chain of steps is one loop.

    Element `index` is `combine(index, values)`, for the values at the (array, index) pairs `reads(index)`.
    """

    code: Code
    shape: tuple[int, ...]
    dtype: np.dtype
    varying: bool
    reads: Callable[[Index], Sequence[tuple[Indexable, Index]]]
    combine: Callable[[Index, list[Value]], Value]
    # The memory that it reads, and the part of that which an element reads at other indices than its own.
    storages: frozenset[Storage] = frozenset()
    read_elsewhere: frozenset[Storage] = frozenset()

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def at(self, index: Index) -> Value:
        memo = self.code.memo
        # A stack, since a chain such as Threefry's is deeper than Python's recursion allows.
        stack = [(self, index)]
        while stack:
            array, place = stack[-1]
            if (array, *place) in memo:
                stack.pop()
                continue
            reads = array.reads(place)
            missing = [
                (source, at)
                for source, at in reads
                if isinstance(source, LazyArray) and (source, *at) not in memo
            ]
            if missing:
                stack += missing
                continue
            values = [
                memo[source, *at] if isinstance(source, LazyArray) else source.at(at) for source, at in reads
            ]
            memo[array, *place] = array.combine(place, values)
        return memo[self, *index]


EagerArray = np.ndarray | Buffer
Operand = EagerArray | LazyArray
# The forms that can be read at an index known only at run time.
Indexable = Buffer | LazyArray


def pack(values: Iterable[Value], shape: Sequence[int]) -> np.ndarray:
    """An object array of these values, in row-major order."""
    return np.fromiter(values, object).reshape(shape)


def map_elements(function: Callable[..., Any], *arrays: np.ndarray) -> np.ndarray:
    """Apply `function` elementwise, with broadcasting."""
    if any(array.shape != arrays[0].shape for array in arrays):
        arrays = np.broadcast_arrays(*arrays)
    if arrays[0].size > MAX_INSTRUCTIONS:
        raise too_large()
    return pack(map(function, *(array.flat for array in arrays)), arrays[0].shape)


def constants(code: Code, array: np.ndarray) -> np.ndarray:
    return map_elements(lambda number: code.constant(number, array.dtype), array)


def elements(array: Operand) -> np.ndarray:
    """The array unrolled, as an object array of values."""
    if isinstance(array, np.ndarray):
        return array
    if array.size > MAX_INSTRUCTIONS:
        raise too_large()
    if isinstance(array, Buffer):
        return pack(map(array.load, range(array.size)), array.shape)
    indices = (tuple(array.code.constant(at, INT32) for at in index) for index in np.ndindex(array.shape))
    return pack(map(array.at, indices), array.shape)


def transposed(code: Code, array: Indexable, order: Sequence[int]) -> LazyArray:
    """The array whose axes are those of `array` in this order."""

    def reads(index: Index) -> list[tuple[Indexable, Index]]:
        return [(array, tuple(index[order.index(axis)] for axis in range(len(order))))]

    shape = tuple(array.shape[axis] for axis in order)
    storages = storages_of(array)
    return LazyArray(
        code, shape, array.dtype, array.varying, reads, lambda _, values: values[0], storages, storages
    )


def copy_to_memory(array: Operand, varying: bool = True) -> Buffer:
    sample = array.flat[0] if isinstance(array, np.ndarray) else array
    code = sample.pointer.code if isinstance(sample, Buffer) else sample.code
    buffer = Buffer.allocate(code, array.shape, sample.dtype, varying)
    buffer.assign(array)
    return buffer


def in_memory(array: Operand) -> Buffer:
    return array if isinstance(array, Buffer) else copy_to_memory(array, is_varying(array))


def as_indexable(array: Operand) -> Indexable:
    if not isinstance(array, np.ndarray):
        return array
    first, *others = set(array.flat)
    if others:
        return in_memory(array)
    return LazyArray(first.code, array.shape, first.dtype, first.varying, lambda _: (), lambda *_: first)


def stored_if_lazy(array: Operand) -> EagerArray:
    return in_memory(array) if isinstance(array, LazyArray) else array


def is_varying(array: Operand) -> bool:
    return any(value.varying for value in array.flat) if isinstance(array, np.ndarray) else array.varying


def storages_of(array: Operand) -> frozenset[Storage]:
    """The memory that reading `array` reads."""
    if isinstance(array, LazyArray):
        return array.storages
    return frozenset([array.storage] if isinstance(array, Buffer) else [])


def add_readers(array: Operand, count: int) -> None:
    for storage in storages_of(array):
        storage.readers += count


@contextmanager
def protected(arrays: Sequence[Operand]) -> Iterator[None]:
    """Protect these arrays from being overwritten in place."""
    for array in arrays:
        add_readers(array, 1)
    yield
    for array in arrays:
        add_readers(array, -1)
