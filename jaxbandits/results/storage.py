"""Results on disk: NetCDF 4, written atomically."""

import os
import tempfile
import uuid
import zlib
from pathlib import Path

import h5netcdf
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


def write(data: xr.Dataset, path: str | os.PathLike[str]) -> None:
    if Path(path).is_dir():
        raise InputError(f"{path} is a folder. Name a file, such as {Path(path) / RESULT_FILE}.")
    # In a group of their own, the checksums are not among the data that plain xarray opens.
    checksums = xr.Dataset(attrs={name: _checksum(variable) for name, variable in data.variables.items()})
    tree = xr.DataTree.from_dict({"/": data, _CHECKSUMS: checksums})
    # Serialising in memory leaves a full disk to Python's file errors; HDF5 can crash on one.
    write_atomically(tree.to_netcdf(engine="h5netcdf"), path)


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


def read(path: str | os.PathLike[str]) -> xr.Dataset:
    file = Path(path) / RESULT_FILE if Path(path).is_dir() else Path(path)
    if not file.exists():
        raise FileNotFoundError(f"There is no result at {file}.")
    try:
        data = xr.load_dataset(file, engine="h5netcdf")
        with h5netcdf.File(file) as stored:
            checksums = dict(stored[_CHECKSUMS].attrs) if _CHECKSUMS in stored.groups else {}
    except PermissionError:
        raise
    except (OSError, ValueError, KeyError, RuntimeError) as error:
        raise DamagedResult(f"{file} is not a jaxbandits result, or is damaged: {error}") from None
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
