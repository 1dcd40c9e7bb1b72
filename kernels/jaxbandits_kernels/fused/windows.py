"""Windows: blocks of fixed shape in an array, at a start known only at run time.

A window with few possible starts is chosen by a chain of selects; otherwise the array goes through memory.
A whole row of a run's own table is copied once for each start that some lane has, which beats gathers and
scatters.
"""

import itertools
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from jaxbandits_kernels.fused import analysis, arithmetic
from jaxbandits_kernels.fused.arrays import (
    Buffer,
    EagerArray,
    copy_to_memory,
    mask_for_loop,
    pack,
)
from jaxbandits_kernels.fused.ir import (
    BOOL,
    INT32,
    MAX_INSTRUCTIONS,
    Code,
    NotFusable,
    Value,
    Variable,
    select,
    too_large,
)
from jaxbandits_kernels.fused.loops import Index, element_indices, flat_offset

Combine = Callable[[Value, Value], Value]

# A gather costs about as much as this many plain loads.
_MOST_ROWS_COPIED = 32
# Among so few rows, the lanes ask for most, and one pass reads them all.
_MOST_ROWS_BLENDED = 8


class Window:
    """A block of `sizes` in an array of `shape`, at `starts` (by axis) clamped to fit."""

    def __init__(
        self, code: Code, shape: Sequence[int], sizes: Sequence[int], starts: dict[int, Value]
    ) -> None:
        if math.prod(shape) * code.width >= 2**31:
            raise NotFusable("an indexed array is too large for 32-bit offsets")
        self.shape = tuple(shape)
        self.sizes = tuple(sizes)
        self.strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
        self.offset = code.constant(0, INT32)
        # Whether no start had to be clamped.
        self.fits = code.constant(True, BOOL)
        self.starts: dict[int, Value] = {}
        self._offsets_by_axis: list[Sequence[int]] = []
        for axis, start in starts.items():
            last = min(shape[axis] - sizes[axis], np.iinfo(start.dtype).max)
            clamped = arithmetic.clamp(start, 0, last) if last else start.like(0)
            self.fits &= clamped.equals(start)
            self.starts[axis] = arithmetic.convert(clamped, INT32)
            self.offset += self.starts[axis] * self.strides[axis]
            stride = self.strides[axis]
            if clamped.constant is None:
                self._offsets_by_axis.append(range(0, last * stride + 1, stride or 1))
            else:
                self._offsets_by_axis.append([int(clamped.constant) * stride])
        self._start_count = math.prod(map(len, self._offsets_by_axis))
        self.has_few_starts = self._start_count <= code.register_limit
        spans = sum((size - 1) * stride for size, stride in zip(sizes, self.strides, strict=True))
        self.is_contiguous = spans + 1 == math.prod(sizes)

    def possible_offsets(self) -> list[int]:
        """Every value that `offset` can take."""
        return [sum(parts) for parts in itertools.product(*self._offsets_by_axis)]

    def inner_offsets(self) -> list[int]:
        """The offsets of the window's elements from its start."""
        if math.prod(self.sizes) > MAX_INSTRUCTIONS:
            raise too_large()
        return [sum(map(operator.mul, index, self.strides)) for index in np.ndindex(self.sizes)]

    def offset_of(self, index: Index) -> Value:
        """Where the window's element `index` lies in the array."""
        return self.offset + flat_offset(self.offset.code, self.shape, index)

    def is_row_of(self, table: EagerArray) -> bool:
        """Whether the window is a row of `table` that is better copied whole than gathered."""
        code = self.offset.code
        size = math.prod(self.sizes)
        # A short row gains only under a mask, where few lanes may be running.
        is_sparse = code.mask is not None and code.width > 1
        return (
            isinstance(table, Buffer)
            and table.varying
            and self.offset.varying
            and self.is_contiguous
            and self._start_count <= _MOST_ROWS_COPIED
            and (size > analysis.UNROLL_LIMIT or (is_sparse and size >= analysis.SHORTEST_ROW))
        )

    @contextmanager
    def each_row(self, table: Buffer) -> Iterator[tuple[Buffer, Value | None]]:
        """A loop over the rows that the running lanes ask for, each with the lanes that do."""
        code = self.offset.code
        pending = Variable(code, BOOL, True)
        pending.set(code.constant(True, BOOL) if code.mask is None else code.mask)
        head = code.loop_head()
        waiting = pending.get()
        with code.branch(waiting, then_jump_to=head):
            offsets = select(waiting, self.offset, 0)
            largest = code.call_text("i32", f"llvm.vector.reduce.smax.{code.suffix(INT32, True)}", offsets)
            offset = code.pure(INT32, False, largest, offsets)
            lanes = waiting & self.offset.equals(offset)
            pending.set(waiting & ~lanes)
            yield table.view(offset, self.sizes), lanes

    def _read_row(self, table: Buffer) -> Buffer:
        code = self.offset.code
        if code.mask is not None or self._start_count > _MOST_ROWS_BLENDED or code.width == 1:
            # Lanes that are not running get the first row, rather than whatever the memory held.
            result = copy_to_memory(table.view(0, self.sizes))
            with self.each_row(table) as (row, lanes):
                result.assign(row, lanes)
            return result
        first, *others = self.possible_offsets()
        masks = {offset: mask_for_loop(self.offset.equals(offset), table.dtype) for offset in others}

        def choose(index: Index) -> Value:
            chosen = table.load(index[0] + first)
            for offset, mask in masks.items():
                chosen = select(mask, table.load(index[0] + offset), chosen)
            return chosen

        result = Buffer.allocate(code, self.sizes, table.dtype)
        result.fill((result.size,), choose)
        return result

    def read(self, source: EagerArray) -> EagerArray:
        if isinstance(source, Buffer) and self.is_row_of(source):
            return self._read_row(source)
        if isinstance(source, Buffer) and not self.offset.varying and self.is_contiguous:
            return source.view(self.offset, self.sizes)
        if isinstance(source, Buffer) and math.prod(self.sizes) > analysis.UNROLL_LIMIT:
            result = Buffer.allocate(
                self.offset.code, self.sizes, source.dtype, source.varying or self.offset.varying
            )
            result.fill(self.sizes, lambda index: source.load(self.offset_of(index)))
            return result
        # Selecting among a few scalars beats the processor's gather; loading whole vectors does not.
        needs_gather = self.offset.varying and self.offset.code.width > 1
        if isinstance(source, Buffer) and (source.varying or not needs_gather or not self.has_few_starts):
            return pack((source.load(self.offset + inner) for inner in self.inner_offsets()), self.sizes)
        element = source.load if isinstance(source, Buffer) else source.flat.__getitem__
        first, *others = self.possible_offsets()

        def choose(inner: int) -> Value:
            chosen = element(first + inner)
            for offset in others:
                chosen = select(self.offset.equals(offset), element(offset + inner), chosen)
            return chosen

        return pack(map(choose, self.inner_offsets()), self.sizes)

    def write(self, target: EagerArray, updates: np.ndarray, combine: Combine, only_if_fits: bool) -> None:
        pairs = zip(self.inner_offsets(), updates.flat, strict=True)
        if isinstance(target, Buffer):
            mask = self.offset.code.mask
            if only_if_fits:
                mask = self.fits if mask is None else mask & self.fits
            for inner, update in pairs:
                target.store(self.offset + inner, combine(target.load(self.offset + inner), update), mask)
            return
        for inner, update in pairs:
            for offset in self.possible_offsets():
                is_here = self.offset.equals(offset)
                if only_if_fits:
                    is_here &= self.fits
                old = target.flat[offset + inner]
                target.flat[offset + inner] = select(is_here, combine(old, update), old)

    def write_in_loop(self, table: Buffer, update: Callable[[Index], Value], combine: Combine) -> None:
        """`update` may read the table. It may read the window itself without a copy, each element its own."""
        code = self.offset.code
        is_view = self.is_contiguous and not self.offset.varying
        # No array is a view from −1, so then every read of the table counts.
        if table.view(self.offset if is_view else -1, self.sizes).is_read_elsewhere(update):
            copy = Buffer.allocate(code, self.sizes, table.dtype)
            copy.fill(self.sizes, update)
            update = copy.at
        if self.is_row_of(table):
            with self.each_row(table) as (row, lanes):
                row.fill(self.sizes, lambda index: combine(row.at(index), update(index)), lanes)
            return
        for index in element_indices(code, self.sizes, table.dtype, update):
            offset = self.offset_of(index)
            table.store(offset, combine(table.load(offset), update(index)), code.mask)
