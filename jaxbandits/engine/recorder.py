"""Collects the regrets of one block of runs, call by call."""

import numpy as np

from jaxbandits.engine.backend import Compiled
from jaxbandits.results.curves import GROUP, Block, GroupSums, Reduced
from jaxbandits_kernels.solvers.numerics import Wide


class Recorder:
    """Where the device can reduce them, only moments and final regrets of whole groups reach the host.

    The runs before and after those groups, and all runs below `kept`, come as whole curves.
    """

    def __init__(self, compiled: Compiled, checkpoints: int, runs: range, first_lane: int, kept: int) -> None:
        groups = range(-(-max(runs.start, kept) // GROUP), runs.stop // GROUP)
        self._reduce, self._first_lane = compiled.reduce if groups else None, first_lane
        first, stop = (groups.start * GROUP, groups.stop * GROUP) if self._reduce else (runs.stop, runs.stop)
        self._groups = slice((first - first_lane) // GROUP, (stop - first_lane) // GROUP)
        self._head, self._tail = range(runs.start, first), range(stop, runs.stop)
        self._head_curves = np.empty((checkpoints, len(self._head)))
        self._tail_curves = np.empty((checkpoints, len(self._tail)))
        self._sums = np.empty((len(GroupSums._fields), (stop - first) // GROUP, checkpoints))
        self._final = np.empty(0)

    def record(self, rows: slice, regrets: Wide) -> None:
        """`regrets` has shape (tiles, legs, width), and its first legs are the checkpoints in `rows`."""
        if self._reduce:
            regrets, sums, final = self._reduce(regrets)
            for target, part in zip(self._sums, sums, strict=True):
                target[:, rows] = np.asarray(part)[self._groups, : rows.stop - rows.start]
            # The legs after the last checkpoint are empty, so the last leg holds the final regret.
            if rows.stop == len(self._head_curves):
                self._final = np.asarray(final)[self._groups].ravel()
        for runs, curves in ((self._head, self._head_curves), (self._tail, self._tail_curves)):
            if runs:
                self._copy(regrets, runs, curves[rows])

    def _copy(self, regrets: Wide, runs: range, target: np.ndarray) -> None:
        width = regrets.high.shape[-1]
        first_tile, skipped = divmod(runs.start - self._first_lane, width)
        tiles = slice(first_tile, -(-(runs.stop - self._first_lane) // width))
        high, low = (np.asarray(part[tiles])[:, : len(target)].swapaxes(0, 1) for part in regrets)
        target[...] = np.add(high, low, dtype=float).reshape(len(target), -1)[
            :, skipped : skipped + len(runs)
        ]

    def blocks(self) -> list[Block]:
        """In run order."""
        reduced = [Reduced(self._final, *GroupSums(*self._sums).moments(GROUP))] if self._reduce else []
        head, tail = ([curves] if curves.size else [] for curves in (self._head_curves, self._tail_curves))
        return [*head, *reduced, *tail]
