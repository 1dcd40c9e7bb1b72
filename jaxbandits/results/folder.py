"""The files of an output folder, and how to read them. `study/store.py` decides what may be written."""

import io
import json
import re
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from jaxbandits.core.errors import InputError
from jaxbandits.results import storage
from jaxbandits.results.curves import Curves

BLOCKS_FORMAT = 1
STUDY_FILE = Path("blocks", "study.json")
GRID_FILE = Path("blocks", "grid.json")
# It marks the folder of several horizons that release 0.1.0 wrote.
HORIZONS_FILE = Path("horizons.json")


def packed(arrays: Mapping[str, Any]) -> bytes:
    """Named arrays as bytes, each with a CRC-32, and with no pickle."""
    content = io.BytesIO()
    np.savez(content, allow_pickle=False, **arrays)
    return content.getvalue()


def unpacked(content: bytes) -> dict[str, np.ndarray]:
    return dict(np.load(io.BytesIO(content), allow_pickle=False))


def refusal(folder: Path, reason: str) -> InputError:
    return InputError(f"{folder} {reason}. Choose another out, or delete that folder.")


def _checksum(manifest: Mapping[str, Any]) -> str:
    return f"{zlib.crc32(json.dumps(manifest).encode()):08x}"


def read_manifest(folder: Path, name: Path) -> dict[str, Any] | None:
    if not (folder / name).exists():
        return None
    damaged = refusal(folder, f"has a damaged {name.as_posix()}")
    try:
        manifest = dict(json.loads((folder / name).read_bytes()))
    except (ValueError, TypeError):
        raise damaged from None
    checksum = manifest.pop("checksum", None)
    if checksum not in (None, _checksum(manifest)) or "format_version" not in manifest:
        raise damaged
    if manifest["format_version"] != BLOCKS_FORMAT:
        raise InputError(f"{folder} was written by a newer jaxbandits. Upgrade it.")
    return manifest


def write_manifest(folder: Path, name: Path, fields: Mapping[str, Any]) -> None:
    manifest = {"format_version": BLOCKS_FORMAT, **fields}
    content = json.dumps(manifest | {"checksum": _checksum(manifest)}, indent=1)
    storage.write_atomically(content.encode(), folder / name)


def blocks_folder(folder: Path, learner: Mapping[str, Any]) -> Path:
    """Where the blocks of a learner of the manifest lie. `A-B.npz` holds runs A to B − 1."""
    return folder / STUDY_FILE.parent / str(learner["folder"])


def block_spans(blocks: Path) -> list[tuple[int, int]]:
    names = (re.fullmatch(r"(\d+)-(\d+)", file.stem) for file in blocks.glob("*.npz"))
    return sorted((int(name[1]), int(name[2])) for name in names if name)


def whole_blocks(blocks: Path, runs: int) -> Iterator[bytes]:
    """The unbroken stretch from run 0 on, within `runs`. A damaged file ends it."""
    ends = {first: last for first, last in block_spans(blocks) if first < last <= runs}
    reached = 0
    while reached in ends:
        content = (blocks / f"{reached}-{ends[reached]}.npz").read_bytes()
        try:
            is_whole = unpacked(content).keys() == set(Curves.SAVED)
        except Exception:  # One flipped bit in a zip file can raise errors of many kinds.
            is_whole = False
        if not is_whole:
            return
        yield content
        reached = ends[reached]


def cell_folder(coordinates: Mapping[str, Any]) -> Path:
    """Where a grid keeps a cell, such as `arms-2/horizon-100`. An environment's label stands alone."""
    parts = []
    for name in sorted(coordinates, key=lambda name: (name != "environment", name == "horizon", name)):
        value = coordinates[name]
        if isinstance(value, int | float) and value % 1 == 0:
            # Equal numbers, such as 1 and 1.0, are one cell.
            value = int(value)
        text = str(value) if name == "environment" else f"{name}-{value}"
        safe = re.sub(r"[^\w.-]+|^\.|\.$|^$", "_", text)[:100]
        # Labels that differ only in what was replaced must not share a folder.
        parts.append(text if safe == text else f"{safe}-{zlib.crc32(text.encode()):08x}")
    return Path(*parts)
