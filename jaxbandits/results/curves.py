"""Reduces the runs' records to what a result keeps.

A run's curve is a column, with a row for each record of each checkpoint. Its last row is the final regret.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

# Moments are merged in groups of this many runs, however the runs arrive, so that they round alike.
GROUP = 512
# The sums of this many rows of a group stay in the cache.
_CACHED_ROWS = 128
# A user's record may be infinite, and its moments are then NaN.
_allowing_infinities = np.errstate(invalid="ignore", over="ignore")


def pairwise_sum(terms: Any, axis: int = -1) -> Any:
    """Over the first or last axis, whose length is a power of two, in one order on every device.

    It adds the second half to the first, again and again. So whole tiles are added first, at any width.
    """
    while terms.shape[axis] > 1:
        half = terms.shape[axis] // 2
        terms = terms[:half] + terms[half:] if axis == 0 else terms[..., :half] + terms[..., half:]
    return terms[0] if axis == 0 else terms[..., 0]


class GroupSums(NamedTuple):
    """Deviations are taken from a group's first run, so identical runs have no spread at all."""

    first: Any
    deviations: Any
    squared_deviations: Any

    @classmethod
    def of(cls, groups: Any, stored: Callable[[Any], Any] = lambda squares: squares) -> "GroupSums":
        """The last axis holds a power of two runs. Their squares pass through `stored` to be added."""
        deviations = groups - groups[..., :1]
        return cls(groups[..., 0], pairwise_sum(deviations), pairwise_sum(stored(deviations * deviations)))

    def moments(self, size: int) -> tuple[np.ndarray, np.ndarray]:
        """The mean, and the sum of squared deviations from it."""
        squares = self.squared_deviations - self.deviations**2 / size
        return self.first + self.deviations / size, np.maximum(squares, 0)


@_allowing_infinities
def _group_moments(curves: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of up to a group of runs, given as (rows, runs)."""
    size = curves.shape[1]
    if missing := 2 ** (size - 1).bit_length() - size:
        # Copies of the first run add nothing to the sums.
        curves = np.hstack([curves, np.repeat(curves[:, :1], missing, 1)])
    parts = [
        GroupSums.of(curves[first : first + _CACHED_ROWS]) for first in range(0, len(curves), _CACHED_ROWS)
    ]
    return GroupSums(*np.hstack(parts)).moments(size)


class Reduced(NamedTuple):
    """Whole groups of runs whose curves are not kept. The moments are (groups, rows)."""

    final: np.ndarray
    means: np.ndarray
    squares: np.ndarray


# Consecutive runs: their curves, as (rows, runs), or what is needed of them.
Records = np.ndarray | Reduced


def final_regrets(block: Records) -> np.ndarray:
    return block.final if isinstance(block, Reduced) else block[-1]


def compressed(blocks: Iterable[Records], first: int, kept: int) -> Iterator[Records]:
    """The same runs, which start at run `first`, with each whole group after run `kept` reduced."""
    waiting: np.ndarray | None = None
    for block in blocks:
        if isinstance(block, Reduced):
            first += len(block.final)
            yield block
            continue
        waiting = block if waiting is None else np.hstack([waiting, block])
        while waiting.shape[1] >= (size := GROUP - first % GROUP):
            group = waiting[:, :size]
            waiting = waiting[:, size:]
            if size == GROUP and first >= kept:
                mean, squares = _group_moments(group)
                yield Reduced(group[-1].copy(), mean[None], squares[None])
            else:
                yield group
            first += size
    if waiting is not None and waiting.size:
        yield waiting


class _Moments(NamedTuple):
    size: int
    mean: np.ndarray
    squares: np.ndarray

    def joined(self, other: "_Moments") -> "_Moments":
        """Chan, Golub and LeVeque's update of a mean and a sum of squared deviations."""
        shift = other.mean - self.mean
        share = other.size / (self.size + other.size)
        squares = self.squares + (other.squares + shift**2 * (self.size * share))
        return _Moments(self.size + other.size, self.mean + shift * share, squares)


class Curves:
    """Every run's final regret, the first `kept` whole curves, and the moments of all."""

    # The arrays of `since`.
    SAVED = ("final", "kept", "mean", "squares", "unmerged")

    def __init__(self, rows: int, runs: int, kept: int) -> None:
        self.final = np.empty(runs)
        self.kept = np.empty((kept, rows))
        self.seen = 0
        self._merged = _Moments(0, np.zeros(rows), np.zeros(rows))
        # The runs of a group that is not yet whole.
        self._unmerged = np.empty((rows, 0))

    @_allowing_infinities
    def add(self, records: Records) -> None:
        """Take the next runs."""
        final = final_regrets(records)
        first = self.seen
        last = self.seen + len(final)
        self.final[first:last] = final
        if isinstance(records, Reduced):
            for mean, squares in zip(records.means, records.squares, strict=True):
                self._merged = self._merged.joined(_Moments(GROUP, mean, squares))
        else:
            self.kept[first:last] = records[:, : len(self.kept[first:last])].T
            waiting = np.hstack([self._unmerged, records]) if self._unmerged.size else records
            while waiting.shape[1] >= GROUP:
                self._merged = self._merged.joined(_Moments(GROUP, *_group_moments(waiting[:, :GROUP])))
                waiting = waiting[:, GROUP:]
            self._unmerged = waiting.copy()
        self.seen = last

    def since(self, first: int) -> dict[str, np.ndarray]:
        """What `restore` needs to come here from `first` runs."""
        _, mean, squares = self._merged
        arrays = (self.final[first : self.seen], self.kept[first : self.seen], mean, squares, self._unmerged)
        return dict(zip(self.SAVED, arrays, strict=True))

    def restore(self, saved: Mapping[str, np.ndarray]) -> None:
        first = self.seen
        last = self.seen + len(saved["final"])
        self.final[first:last] = saved["final"]
        self.kept[first:last] = saved["kept"]
        self._unmerged = saved["unmerged"]
        self._merged = _Moments(last - self._unmerged.shape[1], saved["mean"], saved["squares"])
        self.seen = last

    @_allowing_infinities
    def mean_and_stderr(self) -> tuple[np.ndarray, np.ndarray]:
        """Of each row, over the runs so far. The standard error of a single run is NaN."""
        moments = self._merged
        if self._unmerged.size:
            moments = moments.joined(_Moments(self._unmerged.shape[1], *_group_moments(self._unmerged)))
        runs, mean, squares = moments
        if runs == 1:
            return mean, np.full_like(mean, np.nan)
        return mean, np.sqrt(squares / (runs * (runs - 1)))
