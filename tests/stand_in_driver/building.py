"""Compiles the stand-in's C, in a folder that lasts as long as the process."""

import atexit
import ctypes
import shutil
import subprocess
import tempfile
from functools import cache
from pathlib import Path

from tests.stand_in_driver.ptx_to_c import translate

SONAME = "libcuda.so.1"
_SOURCES = Path(__file__).parent
_GCC = ["gcc", "-shared", "-fPIC", "-pipe", "-ffp-contract=off", "-fwrapv", "-fno-strict-aliasing"]


@cache
def _folder():
    folder = tempfile.mkdtemp(prefix="stand_in_driver_")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)


def _build(name, *arguments):
    command = [*_GCC, "-I", _SOURCES, "-o", _folder() / name, *arguments, "-lm"]
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode:
        raise RuntimeError(f"gcc failed:\n{result.stderr[:2000]}")
    return ctypes.CDLL(str(_folder() / name))


@cache
def driver_library():
    """Once this is loaded, whatever asks for the driver by name gets it."""
    return _build(SONAME, "-O2", f"-Wl,-soname,{SONAME}", _SOURCES / "entry.c", _SOURCES / "machine.c")


@cache
def compile_ptx(ptx):
    """The module's `Kernel`, and the C function that runs one thread of it. Raises `InvalidPtx`."""
    kernel = translate(ptx)
    driver_library()
    # A new name for each build, since two threads may build the same text at once.
    with tempfile.NamedTemporaryFile("w", dir=_folder(), suffix=".c") as source:
        source.write(kernel.c_text)
        source.flush()
        # Optimising one long function takes far longer than a test spends running it.
        library = _build(f"{Path(source.name).stem}.so", "-O0", source.name, _folder() / SONAME)
    return kernel, library.run_thread
