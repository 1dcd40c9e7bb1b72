"""Collects the records of one block of runs, call by call."""

import itertools
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from jaxbandits.engine.backends.interface import SEGMENTS, Compiled, in_float64, round_up
from jaxbandits.engine.lanes import Span
from jaxbandits.results.curves import GROUP, GroupSums, Records, Reduced, pairwise_sum
from jaxbandits_kernels import fused
from jaxbandits_kernels.solvers.numerics import KahanSum

# The kernel that adds a group of narrower tiles would take seconds to compile.
_LEAST_WIDTH = 8


class _Piece(NamedTuple):
    """Part of a span. A reduced one is made of whole groups, none of whose curves are kept."""

    span: Span
    is_reduced: bool


def _pieces(span: Span, kept: int, may_reduce: bool) -> Iterator[_Piece]:
    first = round_up(max(span.runs.start, kept), GROUP)
    stop = span.runs.stop - span.runs.stop % GROUP
    if first >= stop or not may_reduce:
        yield _Piece(span, False)
        return
    shift = span.first_lane - span.runs.start
    edges = (span.runs.start, first, stop, span.runs.stop)
    for (low, high), is_reduced in zip(itertools.pairwise(edges), (False, True, False), strict=True):
        if low < high:
            yield _Piece(Span(span.job, range(low, high), low + shift), is_reduced)


def _on_host(records: KahanSum, lanes: range, segments: int) -> np.ndarray:
    """From tiles of shape (segments, records, width) to (segments, records, lanes), in float64."""
    _, _, size, width = records.high.shape
    tiles = slice(lanes.start // width, round_up(lanes.stop, width) // width)
    high, low = (np.moveaxis(np.asarray(part[tiles])[:, :segments], 0, 2) for part in records)
    values = np.add(high, low, out=np.empty(high.shape), dtype=float).reshape(segments, size, -1)
    return values[..., lanes.start % width :][..., : len(lanes)]


@lru_cache(maxsize=64)
def _tile_adder(width: int, rows: int, precision: str) -> fused.CpuKernel:
    """Takes the sums of `GroupSums` over a group's tiles, lane by lane. NumPy is ten times slower at it."""

    def sums(_: Any, own: tuple[KahanSum, Array]) -> tuple[Array, Array]:
        records, first = own

        def of_row(row: Array) -> tuple[Array, Array]:
            deviations = in_float64(KahanSum(*(part[:, row] for part in records))) - first[row]
            return pairwise_sum(deviations, 0), pairwise_sum(deviations * deviations, 0)

        # A loop over the rows, since unrolling them would take seconds to compile.
        return jax.lax.map(of_row, np.arange(rows, dtype=np.uint32))

    part: Any = jax.ShapeDtypeStruct((GROUP // width, rows), precision)
    with jax.enable_x64(True):
        traced = fused.Traced(sums, (), (KahanSum(part, part), jax.ShapeDtypeStruct((rows,), np.float64)))
    return fused.CpuKernel(traced, width)


def _reduce_on_host(records: KahanSum, lanes: range, segments: int) -> tuple[np.ndarray, np.ndarray]:
    """The `GroupSums` of whole groups, as (3, groups, segments, records), and their last regrets."""
    _, _, size, width = records.high.shape
    groups = len(lanes) // GROUP
    rows = SEGMENTS * size
    tiles = KahanSum(*(part[lanes.start // width : lanes.stop // width] for part in records))
    by_group = KahanSum(*(part.reshape(groups, -1, rows, width) for part in tiles))
    first = in_float64(KahanSum(*(part[:, 0, :, :1] for part in by_group)))
    by_lane = _tile_adder(width, rows, records.high.dtype.name)((), (by_group, first.repeat(width, -1)))
    used = segments * size
    sums = np.array([first[:, :used, 0], *(pairwise_sum(part[:, :used]) for part in by_lane)])
    final = in_float64(KahanSum(*(part[:, -1, -1] for part in tiles)))
    return sums.reshape(-1, groups, segments, size), final.ravel()


class Recorder:
    """Keeps only the moments and final regrets of whole groups, and the whole curves of all other runs.

    The spans' lanes count from the block's first.
    """

    def __init__(self, compiled: Compiled, spans: Sequence[Span], checkpoints: int, kept: int) -> None:
        self._checkpoints = checkpoints
        pieces: list[_Piece] = []
        for span in spans:
            # A device sums groups of lanes, and the host sums groups of tiles.
            unit = GROUP if compiled.reduce else compiled.width
            is_aligned = (span.first_lane - span.runs.start) % unit == 0
            pieces += _pieces(span, kept, may_reduce=is_aligned and _LEAST_WIDTH <= unit <= GROUP)
        # A wide tile is worth cutting into groups even to copy some of them.
        is_worth_it = compiled.width > GROUP or any(piece.is_reduced for piece in pieces)
        self._reduce = compiled.reduce if is_worth_it else None
        # Neighbours that keep their curves are copied to the host together.
        self._stretches: list[list[_Piece]] = []
        for previous, piece in zip([None, *pieces], pieces, strict=False):
            if previous is None or previous.is_reduced or piece.is_reduced:
                self._stretches.append([])
            self._stretches[-1].append(piece)
        # For each stretch, what each call has given: curves, or sums over groups.
        self._calls: list[list[np.ndarray]] = [[] for _ in self._stretches]
        self._finals: dict[int, np.ndarray] = {}
        self._reached = 0

    def record(self, records: KahanSum, count: int) -> None:
        """The first `count` segments of `records` end at the next checkpoints."""
        self._reached += count
        is_last = self._reached == self._checkpoints
        if self._reduce:
            records, sums, final = self._reduce(records)
            device_sums = np.array([np.asarray(part)[:, :count] for part in sums])
            # The segments after the last checkpoint are empty, so the last one holds the final regret.
            device_final = np.asarray(final).ravel() if is_last else np.empty(0)
        elif isinstance(records.high, jax.Array):
            records = jax.tree.map(np.asarray, records)
        for number, stretch in enumerate(self._stretches):
            lanes = range(stretch[0].span.first_lane, stretch[-1].span.lanes.stop)
            if not stretch[0].is_reduced:
                self._calls[number].append(_on_host(records, lanes, count))
            elif self._reduce:
                self._calls[number].append(device_sums[:, lanes.start // GROUP : lanes.stop // GROUP])
                self._finals[number] = device_final[lanes.start : lanes.stop]
            else:
                host_sums, self._finals[number] = _reduce_on_host(records, lanes, count)
                self._calls[number].append(host_sums)

    def results(self) -> Iterator[tuple[int, Records]]:
        """Each piece's job and records, in the order of the lanes."""
        for number, (stretch, calls) in enumerate(zip(self._stretches, self._calls, strict=True)):
            first = stretch[0].span
            if stretch[0].is_reduced:
                sums = np.concatenate(calls, axis=2)
                moments = GroupSums(*sums.reshape(*sums.shape[:2], -1)).moments(GROUP)
                yield first.job, Reduced(self._finals[number], *moments)
                continue
            curves = np.concatenate(calls)
            curves = curves.reshape(-1, curves.shape[-1])
            for span, _ in stretch:
                yield span.job, curves[:, span.first_lane - first.first_lane :][:, : len(span.runs)]
