"""Results on disk: NetCDF 4, written atomically."""

import json
import os
import tempfile
import uuid
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from jaxbandits.core.errors import InputError

FORMAT_VERSION = 1
RESULT_FILE = "result.nc"
_CHECKSUMS = "checksums"


class DamagedResult(InputError):
    """The file cannot be read, or does not hold what was written to it."""


def _checksum(variable: xr.Variable) -> str:
    values = variable.values
    is_text = values.dtype.kind in "OU"
    content = str(values.tolist()).encode() if is_text else np.ascontiguousarray(values).data
    return f"{zlib.crc32(content):08x}"


def _groups(data: xr.Dataset, group: str) -> dict[str, xr.Dataset]:
    """In a group of their own, the checksums are not among the data that plain xarray opens."""
    checksums = xr.Dataset(attrs={name: _checksum(variable) for name, variable in data.variables.items()})
    return {group: data, group + _CHECKSUMS: checksums}


def _write_groups(groups: Mapping[str, xr.Dataset], path: str | os.PathLike[str]) -> None:
    if Path(path).is_dir():
        raise InputError(f"{path} is a folder. Name a file, such as {Path(path) / RESULT_FILE}.")
    # Serialising in memory leaves a full disk to Python's file errors; HDF5 can crash on one.
    write_atomically(xr.DataTree.from_dict(groups).to_netcdf(engine="h5netcdf"), path)


def write(data: xr.Dataset, path: str | os.PathLike[str]) -> None:
    _write_groups(_groups(data, "/"), path)


def write_grid(
    description: Mapping[str, Any], cells: Sequence[xr.Dataset], path: str | os.PathLike[str]
) -> None:
    groups = {"/": xr.Dataset(attrs={"grid": json.dumps(description)})}
    for number, data in enumerate(cells):
        groups |= _groups(data, f"/cell-{number}/")
    _write_groups(groups, path)


def write_atomically(content: bytes | memoryview, path: str | os.PathLike[str]) -> None:
    """A reader, or a crash, finds either the old file or the whole new one."""
    target = Path(path).resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def _reading(file: Path) -> Iterator[Any]:
    # A study that stores nothing runs without it, as the GPU benchmark does from a bare clone.
    import h5netcdf

    if not file.exists():
        raise FileNotFoundError(f"There is no result at {file}.")
    try:
        with h5netcdf.File(file) as stored:
            yield stored
    except PermissionError:
        raise
    except (OSError, ValueError, KeyError, RuntimeError) as error:
        raise DamagedResult(f"{file} is not a jaxbandits result, or is damaged: {error}") from None


def read_grid(file: Path) -> tuple[dict[str, Any], list[xr.Dataset]] | None:
    """What `write_grid` was given, or None if the file holds no grid."""
    with _reading(file) as stored:
        if "grid" not in stored.attrs:
            return None
        description = json.loads(stored.attrs["grid"])
    return description, [read(file, f"cell-{number}") for number in range(len(description["cells"]))]


def read(file: Path, group: str | None = None) -> xr.Dataset:
    with _reading(file) as stored:
        data = xr.load_dataset(file, engine="h5netcdf", group=group)
        groups = (stored[group] if group else stored).groups
        checksums = dict(groups[_CHECKSUMS].attrs) if _CHECKSUMS in groups else {}
    version = data.attrs.get("format_version")
    if version is None or "final_regret" not in data:
        raise InputError(f"{file} is NetCDF, but not a jaxbandits result.")
    if version != FORMAT_VERSION:
        raise InputError(
            f"{file} has format {version}, and this jaxbandits reads up to {FORMAT_VERSION}. Upgrade it."
        )
    for name, checksum in checksums.items():
        if name not in data.variables or _checksum(data.variables[name]) != checksum:
            raise DamagedResult(f"{file} is damaged: {name} does not match its checksum.")
    return data


def writable_folder(folder: str | os.PathLike[str]) -> Path:
    try:
        Path(folder).mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(f"out must be a folder that can be written, but {folder} is not: {error}") from None
    return Path(folder)
