"""Reduces a stream of regret curves to what a result keeps."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

# Moments are merged in groups of this many runs, however the runs arrive, so that they round alike.
GROUP = 512


def _pairwise_sum(terms: Any) -> Any:
    """Over the last axis, in an order that is the same in NumPy and on every device."""
    while terms.shape[-1] > 1:
        terms = terms[..., ::2] + terms[..., 1::2]
    return terms[..., 0]


class GroupSums(NamedTuple):
    """Deviations are taken from a group's first run, so identical runs have no spread at all."""

    first: Any
    deviations: Any
    squared_deviations: Any

    @classmethod
    def of(cls, groups: Any, stored: Callable[[Any], Any] = lambda squares: squares) -> "GroupSums":
        """The last axis holds a power of two runs. Their squares pass through `stored` to be added."""
        deviations = groups - groups[..., :1]
        return cls(groups[..., 0], _pairwise_sum(deviations), _pairwise_sum(stored(deviations * deviations)))

    def moments(self, size: int) -> tuple[np.ndarray, np.ndarray]:
        """The mean, and the sum of squared deviations from it."""
        squares = self.squared_deviations - self.deviations**2 / size
        return self.first + self.deviations / size, np.maximum(squares, 0)


def _group_moments(curves: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of up to a group of runs, given as (checkpoints, runs)."""
    size = curves.shape[1]
    if missing := 2 ** (size - 1).bit_length() - size:
        # Copies of the first run add nothing to the sums.
        curves = np.hstack([curves, np.repeat(curves[:, :1], missing, 1)])
    return GroupSums.of(curves).moments(size)


class Reduced(NamedTuple):
    """Whole groups of runs whose curves are not kept. The moments are (groups, checkpoints)."""

    final: np.ndarray
    means: np.ndarray
    squares: np.ndarray


# Consecutive runs: their curves, as (checkpoints, runs), or what is needed of them.
Block = np.ndarray | Reduced


def final_regrets(block: Block) -> np.ndarray:
    return block.final if isinstance(block, Reduced) else block[-1]


def compressed(blocks: Iterable[Block], first: int, kept: int) -> Iterator[Block]:
    """The same runs, which start at run `first`, with each whole group after run `kept` reduced."""
    waiting: np.ndarray | None = None
    for block in blocks:
        if isinstance(block, Reduced):
            first += len(block.final)
            yield block
            continue
        waiting = block if waiting is None else np.hstack([waiting, block])
        while waiting.shape[1] >= (size := GROUP - first % GROUP):
            group, waiting = waiting[:, :size], waiting[:, size:]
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
        shift, share = other.mean - self.mean, other.size / (self.size + other.size)
        squares = self.squares + (other.squares + shift**2 * (self.size * share))
        return _Moments(self.size + other.size, self.mean + shift * share, squares)


class Curves:
    """Every run's final regret, the first `kept` whole curves, and the moments of all."""

    # The arrays of `since`.
    SAVED = ("final", "kept", "mean", "squares", "unmerged")

    def __init__(self, checkpoints: int, runs: int, kept: int) -> None:
        self.final, self.kept = np.empty(runs), np.empty((kept, checkpoints))
        self.seen = 0
        self._merged, self._group = _Moments(0, *np.zeros((2, checkpoints))), np.empty((checkpoints, GROUP))

    def add(self, block: Block) -> None:
        """Take the next runs."""
        final = final_regrets(block)
        first, last = self.seen, self.seen + len(final)
        self.final[first:last] = final
        if isinstance(block, Reduced):
            for mean, squares in zip(block.means, block.squares, strict=True):
                self._merged = self._merged.joined(_Moments(GROUP, mean, squares))
            self.seen = last
            return
        self.kept[first:last] = block[:, : len(self.kept[first:last])].T
        while self.seen < last:
            filled = self.seen - self._merged.size
            part = block[:, self.seen - first :][:, : GROUP - filled]
            self.seen += part.shape[1]
            if part.shape[1] < GROUP:
                self._group[:, filled : filled + part.shape[1]] = part
                part = self._group
            if self.seen == self._merged.size + GROUP:
                self._merged = self._merged.joined(_Moments(GROUP, *_group_moments(part)))

    def since(self, first: int) -> dict[str, np.ndarray]:
        """What `restore` needs to come here from `first` runs."""
        last, (_, mean, squares) = self.seen, self._merged
        unmerged = self._group[:, : last - self._merged.size].copy()
        arrays = (self.final[first:last], self.kept[first:last], mean, squares, unmerged)
        return dict(zip(self.SAVED, arrays, strict=True))

    def restore(self, saved: Mapping[str, np.ndarray]) -> None:
        first, last, unmerged = self.seen, self.seen + len(saved["final"]), saved["unmerged"]
        self.final[first:last], self.kept[first:last] = saved["final"], saved["kept"]
        self._group[:, : unmerged.shape[1]] = unmerged
        self.seen, self._merged = last, _Moments(last - unmerged.shape[1], saved["mean"], saved["squares"])

    def _moments(self) -> _Moments:
        if not (size := self.seen - self._merged.size):
            return self._merged
        return self._merged.joined(_Moments(size, *_group_moments(self._group[:, :size])))

    @property
    def mean(self) -> np.ndarray:
        return self._moments().mean

    @property
    def stderr(self) -> np.ndarray:
        """The standard error of the mean; NaN for a single run."""
        runs, _, squares = self._moments()
        return np.sqrt(squares / (runs * (runs - 1))) if runs > 1 else np.full_like(squares, np.nan)
