"""What may be written to an output folder. One guard, `require_same`, keeps two studies from mixing.

It compares facts: plain values, by the names that a refusal uses.
"""

import itertools
import os
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import filelock
import numpy as np
import xarray as xr

from jaxbandits.core.errors import InputError
from jaxbandits.results import storage
from jaxbandits.results.curves import Curves
from jaxbandits.results.folder import (
    GRID_FILE,
    HORIZONS_FILE,
    STUDY_FILE,
    block_spans,
    blocks_folder,
    packed,
    read_manifest,
    refusal,
    unpacked,
    whole_blocks,
    write_manifest,
)
from jaxbandits.results.storage import RESULT_FILE

Facts = Mapping[str, Any]

# Blocks are stored this often, or after this share of the time so far, so that long studies leave few files.
_LEAST_SECONDS = 1.0
_SHARE_OF_TIME = 0.02


def require_same(
    folder: Path, stored: Facts, facts: Facts, learner: str | None = None, what: str = "study"
) -> None:
    """Refuse unless each of `facts`, which may be one learner's, is as stored."""
    for name, fact in facts.items():
        if stored.get(name) != fact:
            difference = (
                f"{name} differs" if learner is None else f"learner {learner!r} differs in its {name}"
            )
            raise refusal(folder, f"holds another {what}, whose {difference}")


@contextmanager
def locked(out: str | os.PathLike[str]) -> Iterator[None]:
    """Makes the folder, and keeps other processes from writing to it."""
    blocks = storage.writable_folder(storage.writable_folder(out) / STUDY_FILE.parent)
    try:
        lock = filelock.FileLock(blocks / "lock").acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(
            f"Another process is writing to {out}. Wait for it, or choose another out."
        ) from None
    with lock:
        yield


class StudyFolder:
    """The manifest, blocks and result of one study. Nothing is written before `claim`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        if (path / GRID_FILE).exists() or (path / HORIZONS_FILE).exists():
            raise refusal(path, "holds a grid, or a study of several horizons or environments")
        manifest = read_manifest(path, STUDY_FILE)
        if manifest is None and (path / RESULT_FILE).exists():
            raise refusal(path, f"holds a {RESULT_FILE} but no blocks to go on from")
        self._manifest = manifest or {"study": {}, "learners": {}}
        self._result_learners: list[str] = []
        self.finished_runs = 0
        # The study writes a damaged result anew, from its blocks.
        with suppress(FileNotFoundError, storage.DamagedResult):
            self._note_result(storage.read(path / RESULT_FILE))

    def _note_result(self, data: xr.Dataset) -> None:
        self._result_learners = data["learner"].values.tolist()
        self.finished_runs = data.sizes["run"]

    def _blocks(self, label: str) -> Path:
        return blocks_folder(self.path, self._manifest["learners"][label])

    def recorded(self) -> dict[str, dict[str, Any]]:
        """How each learner has been run so far. One that failed, or has stored nothing, may be replaced."""
        return {
            label: facts
            for label, facts in self._manifest["learners"].items()
            if not facts["failed"] and (label in self._result_learners or block_spans(self._blocks(label)))
        }

    def require_study(self, study: Facts, learners: Mapping[str, Facts]) -> None:
        """Refuse unless the folder holds nothing, this study, or this study with fewer learners."""
        recorded = self.recorded()
        if recorded or (self.path / RESULT_FILE).exists():
            require_same(self.path, self._manifest["study"], study)
        for label, stored in recorded.items():
            if label not in learners:
                raise refusal(self.path, f"holds a study with the learner {label!r}, which this one lacks")
            require_same(self.path, stored, learners[label], label)

    def require_runs(self, runs: int) -> None:
        if runs < self.finished_runs:
            raise refusal(
                self.path, f"holds {self.finished_runs:,} runs, which is more than the {runs:,} asked for"
            )

    def claim(self, description: Mapping[str, Any], learners: Mapping[str, Facts]) -> None:
        """Record a study that has passed `require_study`."""
        blocks = self.path / STUDY_FILE.parent
        # Only a process that was killed while it wrote can have left these.
        for leftover in blocks.rglob(".*.partial"):
            leftover.unlink()
        # A new learner never takes over a folder, so it cannot meet another's blocks.
        recorded = self.recorded()
        taken = [int(folder.name) for folder in blocks.glob("[0-9]*") if folder.name.isdecimal()]
        taken += [facts["folder"] for facts in recorded.values()]
        numbers = itertools.count(max(taken, default=-1) + 1)
        entries = {
            label: recorded.get(label) or {**facts, "folder": next(numbers), "failed": False}
            for label, facts in learners.items()
        }
        self._manifest = {**description, "learners": entries}
        write_manifest(self.path, STUDY_FILE, self._manifest)

    def mark_failed(self, label: str) -> None:
        """Unless an earlier result has it, whose runs were sound."""
        if label not in self._result_learners:
            self._manifest["learners"][label]["failed"] = True
            write_manifest(self.path, STUDY_FILE, self._manifest)

    def stored_blocks(self, label: str, runs: int) -> Iterator[bytes]:
        """From run 0 on. The runs from a damaged block on are played again."""
        learner = self._manifest["learners"].get(label)
        if learner is None or learner["failed"]:
            return iter(())
        return whole_blocks(self._blocks(label), runs)

    def stored_runs(self, label: str, runs: int) -> int:
        """The most of them that the blocks or the result hold."""
        in_blocks = sum(len(unpacked(content)["final"]) for content in self.stored_blocks(label, runs))
        return max(in_blocks, self.finished_runs if label in self._result_learners else 0)

    def holds_runs(self, label: str, curves: Curves) -> bool:
        """Whether what the blocks and the result hold is as in `curves`."""
        stored = Curves(curves.kept.shape[1], curves.seen, len(curves.kept[: curves.seen]))
        for content in self.stored_blocks(label, curves.seen):
            stored.restore(unpacked(content))
        pairs = [(stored.final[: stored.seen], curves.final), (stored.kept[: stored.seen], curves.kept)]
        if stored.seen == curves.seen:
            pairs += zip(stored.mean_and_stderr(), curves.mean_and_stderr(), strict=True)
        if label in self._result_learners:
            finals = storage.read(self.path / RESULT_FILE)["final_regret"]
            pairs.append((finals.sel(learner=label).values, curves.final))
        return all(np.array_equal(old, new[: len(old)], equal_nan=True) for old, new in pairs)

    def writer(self, label: str, curves: Curves) -> "BlockWriter":
        return BlockWriter(self._blocks(label), curves)

    def write_result(self, data: xr.Dataset) -> None:
        """An earlier result stays if the new one lacks one of its learners, which has failed since."""
        if set(self._result_learners) <= set(data["learner"].values.tolist()):
            storage.write(data, self.path / RESULT_FILE)
            self._note_result(data)


class BlockWriter:
    """Stores one learner's runs as they are added to `curves`."""

    def __init__(self, blocks: Path, curves: Curves) -> None:
        self._blocks = blocks
        self._curves = curves
        self._stored = curves.seen
        self._began = self._last_time = time.monotonic()
        # An interrupt may come while `curves` is half updated, so each finished state is set aside.
        self._latest: tuple[int, Mapping[str, Any]] | None = None

    def after_block(self) -> None:
        curves = self._curves
        self._latest = curves.seen, curves.since(self._stored)
        pause = max(_LEAST_SECONDS, _SHARE_OF_TIME * (self._last_time - self._began))
        if curves.seen == len(curves.final) or time.monotonic() - self._last_time >= pause:
            self.flush()

    def flush(self) -> None:
        """Call it on the way out too, even by Ctrl-C."""
        if self._latest is None:
            return
        reached, saved = self._latest
        storage.write_atomically(packed(saved), self._blocks / f"{self._stored}-{reached}.npz")
        self._latest = None
        self._stored = reached
        self._last_time = time.monotonic()


class GridFolder:
    """The list of a grid's cells. Each has a `StudyFolder` of its own."""

    def __init__(self, path: Path, axes: Mapping[str, bool]) -> None:
        """`axes` says of each whether its coordinates are labels, rather than the values themselves."""
        self.path = path
        self._axes: dict[str, Any] = {
            "axes": list(axes),
            "labelled": sorted(name for name in axes if axes[name]),
        }
        if (path / STUDY_FILE).exists() or (path / RESULT_FILE).exists():
            raise refusal(path, "holds another study, whose list of horizons or other axes differs")
        if (path / HORIZONS_FILE).exists():
            raise refusal(path, "holds another study, whose version of jaxbandits differs")
        manifest = read_manifest(path, GRID_FILE) or self._axes | {"cells": []}
        require_same(path, {"list of axes": sorted(manifest["axes"])}, {"list of axes": sorted(axes)})
        kinds = "kind of axes, of numbers, of texts or of other values,"
        require_same(path, {kinds: manifest["labelled"]}, {kinds: self._axes["labelled"]})
        stored = [dict(zip(manifest["axes"], key, strict=True)) for key in manifest["cells"]]
        self.cells = [{name: cell[name] for name in axes} for cell in stored]

    def claim(self, cells: Sequence[Mapping[str, Any]]) -> None:
        keys = dict.fromkeys(tuple(cell.values()) for cell in cells)
        write_manifest(self.path, GRID_FILE, self._axes | {"cells": list(keys)})
