"""A study's output folder: what it is a study of, its finished blocks, and its result."""

import itertools
import json
import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import filelock
import xarray as xr

from jaxbandits.core.errors import InputError
from jaxbandits.results import storage
from jaxbandits.results.archive import packed, unpacked
from jaxbandits.results.curves import Curves

BLOCKS_FORMAT = 1
HORIZONS_FILE = "horizons.json"
# Blocks are stored this often, or after this share of the time so far, so that long studies leave few files.
_LEAST_SECONDS, _SHARE_OF_TIME = 1.0, 0.02


class Folder:
    """`blocks/study.json` describes the study. `blocks/N/A-B.npz` holds runs A to B − 1 of its learner N."""

    def __init__(self, path: Path) -> None:
        self.path, self._manifest = path, path / "blocks" / "study.json"
        self._stored: dict[str, Any] = {"format_version": BLOCKS_FORMAT, "study": None, "learners": {}}
        if self._manifest.exists():
            self._stored = _read_json(path, self._manifest)
        elif (path / storage.RESULT_FILE).exists():
            raise _refusal(self.path, f"holds a {storage.RESULT_FILE} but no blocks to go on from")
        elif (path / HORIZONS_FILE).exists():
            raise _refusal(self.path, "holds a study of several horizons")
        if self._stored["format_version"] != BLOCKS_FORMAT:
            raise InputError(f"{path} was written by a newer jaxbandits. Upgrade it.")
        self._result: xr.Dataset | None = None
        # The study writes a damaged result anew, from its blocks.
        with suppress(FileNotFoundError, storage.DamagedResult):
            self._result = storage.read(path)

    @classmethod
    @contextmanager
    def locked(cls, path: str | os.PathLike[str]) -> Iterator["Folder"]:
        blocks = storage.writable_folder(storage.writable_folder(path) / "blocks")
        try:
            lock = filelock.FileLock(blocks / "lock").acquire(blocking=False)
        except filelock.Timeout:
            raise InputError(
                f"Another process is writing to {path}. Wait for it, or choose another out."
            ) from None
        with lock:
            yield cls(blocks.parent)

    @property
    def finished_runs(self) -> int:
        return 0 if self._result is None else self._result.sizes["run"]

    def recorded(self) -> dict[str, dict[str, Any]]:
        """How each learner has been run so far. One that failed, or has stored nothing, may be replaced."""
        finished = [] if self._result is None else self._result["learner"].values.tolist()
        return {
            label: facts
            for label, facts in self._stored["learners"].items()
            if not facts["failed"] and (label in finished or any(self._blocks_of(label).glob("*.npz")))
        }

    def claim(self, study: Mapping[str, Any], learners: Mapping[str, Mapping[str, Any]], runs: int) -> None:
        """Refuse unless the study is the stored one, or that with more runs or learners; then record it."""
        kept = self.recorded()
        is_taken = kept or (self.path / storage.RESULT_FILE).exists()
        if is_taken and (name := _first_difference(self._stored["study"], study)):
            raise _refusal(self.path, f"holds another study, whose {name} differs")
        for label, facts in kept.items():
            if label not in learners:
                raise _refusal(self.path, f"holds a study with the learner {label!r}, which this one lacks")
            if name := _first_difference(facts, learners[label]):
                raise _refusal(
                    self.path, f"holds another study, whose learner {label!r} differs in its {name}"
                )
        if runs < self.finished_runs:
            raise _refusal(
                self.path, f"holds {self.finished_runs:,} runs, which is more than the {runs:,} asked for"
            )
        # Only a process that was killed while it wrote can have left these.
        for leftover in self._manifest.parent.rglob(".*.partial"):
            leftover.unlink()
        # A new learner never takes over a folder, so it cannot meet another's blocks.
        taken = [int(folder.name) for folder in self._manifest.parent.glob("[0-9]*")]
        numbers = itertools.count(max(taken, default=-1) + 1)
        new = {
            label: {**facts, "folder": next(numbers), "failed": False}
            for label, facts in learners.items()
            if label not in kept
        }
        self._stored |= {"study": study, "learners": kept | new}
        self._save()

    def mark_failed(self, label: str) -> None:
        """Unless an earlier result has it, whose runs were sound."""
        if self._result is None or label not in self._result["learner"]:
            self._stored["learners"][label]["failed"] = True
            self._save()

    def _save(self) -> None:
        storage.write_atomically(json.dumps(self._stored, indent=1).encode(), self._manifest)

    def _blocks_of(self, label: str) -> Path:
        return self._manifest.parent / str(self._stored["learners"][label]["folder"])

    def stored_blocks(self, label: str, runs: int) -> Iterator[bytes]:
        """The unbroken stretch from run 0 on. A damaged file ends it, and its runs are played again."""
        spans = sorted(
            tuple(map(int, file.stem.split("-"))) for file in self._blocks_of(label).glob("[0-9]*-*[0-9].npz")
        )
        ends, reached = {first: last for first, last in spans if last <= runs}, 0
        while reached in ends:
            content = (self._blocks_of(label) / f"{reached}-{ends[reached]}.npz").read_bytes()
            try:
                is_whole = unpacked(content).keys() == set(Curves.SAVED)
            except Exception:  # One flipped bit in a zip file can raise errors of many kinds.
                is_whole = False
            if not is_whole:
                return
            yield content
            reached = ends[reached]

    @contextmanager
    def storing(self, label: str, curves: Curves) -> Iterator[Callable[[], None]]:
        """Yields a function to call after each block. The rest is stored on the way out, even by Ctrl-C."""
        began = last_time = time.monotonic()
        stored = curves.seen
        # An interrupt may come while `curves` is half updated, so each finished state is set aside.
        latest: tuple[int, Mapping[str, Any]] | None = None

        def store() -> None:
            nonlocal stored, latest, last_time
            if latest and latest[0] > stored:
                (reached, saved), latest = latest, None
                storage.write_atomically(packed(saved), self._blocks_of(label) / f"{stored}-{reached}.npz")
                stored, last_time = reached, time.monotonic()

        def after_block() -> None:
            nonlocal latest
            latest = curves.seen, curves.since(stored)
            if time.monotonic() - last_time >= max(_LEAST_SECONDS, _SHARE_OF_TIME * (last_time - began)):
                store()

        try:
            yield after_block
        finally:
            store()

    def write_result(self, data: xr.Dataset) -> None:
        """An earlier result stays if the new one lacks one of its learners, which has failed since."""
        if self._result is None or self._result["learner"].isin(data["learner"]).all():
            storage.write(data, self.path / storage.RESULT_FILE)
            self._result = data


def claim_for_horizons(folder: Path, facts: Mapping[str, Any]) -> None:
    """Refuse to put a horizon beside another study's, since an exponent would be fitted across both."""
    file = storage.writable_folder(folder) / HORIZONS_FILE
    stored = _read_json(folder, file) if file.exists() else {}
    name = _first_difference(stored, {name: facts.get(name) for name in stored})
    if (folder / storage.RESULT_FILE).exists():
        name = "list of horizons"
    if name:
        raise _refusal(folder, f"holds another study, whose {name} differs")
    storage.write_atomically(json.dumps(facts, indent=1).encode(), file)


def _refusal(folder: Path, reason: str) -> InputError:
    return InputError(f"{folder} {reason}. Choose another out, or delete that folder.")


def _read_json(folder: Path, file: Path) -> Any:
    try:
        return json.loads(file.read_bytes())
    except ValueError:
        raise _refusal(folder, f"has a damaged {file.relative_to(folder).as_posix()}") from None


def _first_difference(stored: Mapping[str, Any], new: Mapping[str, Any]) -> str | None:
    return next((name for name in new if stored.get(name) != new[name]), None)
