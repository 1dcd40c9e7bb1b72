"""Collects the regrets of one block of runs, call by call."""

import jax
import numpy as np

from jaxbandits.engine.backends.interface import Compiled
from jaxbandits.results.curves import GROUP, Block, GroupSums, Reduced
from jaxbandits_kernels.solvers.numerics import KahanSum


class _WholeCurves:
    """Those of some lanes, which are copied to the host in whole tiles."""

    def __init__(self, checkpoints: int, lanes: range, width: int) -> None:
        self._tiles = slice(lanes.start // width, -(-lanes.stop // width))
        self._by_tile = np.empty((checkpoints, self._tiles.stop - self._tiles.start, width))
        self.curves = self._by_tile.reshape(checkpoints, -1)[:, lanes.start % width :][:, : len(lanes)]

    def record(self, rows: slice, regrets: KahanSum) -> None:
        target = self._by_tile[rows]
        high, low = (np.asarray(part[self._tiles])[:, : len(target)].swapaxes(0, 1) for part in regrets)
        np.add(high, low, out=target, dtype=float)


class Recorder:
    """Where the device can reduce them, only moments and final regrets of whole groups reach the host.

    The runs before and after those groups, and all runs below `kept`, come as whole curves.
    """

    def __init__(self, compiled: Compiled, checkpoints: int, runs: range, first_lane: int, kept: int) -> None:
        groups = range(-(-max(runs.start, kept) // GROUP), runs.stop // GROUP)
        self._reduce = compiled.reduce if groups or compiled.width > GROUP else None
        first, stop = runs.stop, runs.stop
        if self._reduce and groups:
            first, stop = groups.start * GROUP, groups.stop * GROUP

        def whole_curves(first: int, stop: int) -> list[_WholeCurves]:
            lanes = range(first - first_lane, stop - first_lane)
            return (
                [_WholeCurves(checkpoints, lanes, GROUP if self._reduce else compiled.width)] if lanes else []
            )

        self._head, self._tail = whole_curves(runs.start, first), whole_curves(stop, runs.stop)
        self._groups = slice((first - first_lane) // GROUP, (stop - first_lane) // GROUP)
        self._sums = np.empty((len(GroupSums._fields), (stop - first) // GROUP, checkpoints))
        self._checkpoints, self._final = checkpoints, np.empty(0)

    def record(self, rows: slice, regrets: KahanSum) -> None:
        """`regrets` has shape (tiles, legs, width), and its first legs are the checkpoints in `rows`."""
        if self._reduce:
            regrets, sums, final = self._reduce(regrets)
            for target, part in zip(self._sums, sums, strict=True):
                target[:, rows] = np.asarray(part)[self._groups, : rows.stop - rows.start]
            # The legs after the last checkpoint are empty, so the last leg holds the final regret.
            if rows.stop == self._checkpoints:
                self._final = np.asarray(final)[self._groups].ravel()
        else:
            regrets = jax.tree.map(np.asarray, regrets)
        for each in (*self._head, *self._tail):
            each.record(rows, regrets)

    def blocks(self) -> list[Block]:
        """In run order."""
        reduced = [Reduced(self._final, *GroupSums(*self._sums).moments(GROUP))] if self._final.size else []
        return [*(each.curves for each in self._head), *reduced, *(each.curves for each in self._tail)]
