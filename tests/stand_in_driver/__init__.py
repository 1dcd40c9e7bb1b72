"""A stand-in for NVIDIA's driver, which runs real PTX on the CPU behind NVIDIA's real Python bindings.

It is strict where a card might be forgiving. It says nothing of speed, or of what ptxas makes of the PTX.
"""

import ctypes
import importlib.util
import os
import shutil
import sys
from functools import cache

import jax
import pytest

from tests.stand_in_driver.building import SONAME
from tests.stand_in_driver.driver import StandIn

__all__ = ["StandIn", "install", "needs_stand_in"]


def _is_real_driver_loaded():
    try:
        ctypes.CDLL(SONAME, os.RTLD_NOLOAD)
    except OSError:
        return False
    return True


def _obstacle():
    if sys.platform != "linux" or not shutil.which("gcc"):
        return "the stand-in driver needs Linux and gcc"
    if not (importlib.util.find_spec("cuda") and importlib.util.find_spec("cuda.bindings")):
        return "the stand-in driver needs cuda-bindings"
    if jax.default_backend() == "gpu" or _is_real_driver_loaded():
        return "the stand-in cannot replace a real driver"
    return ""


_OBSTACLE = _obstacle()
needs_stand_in = pytest.mark.skipif(bool(_OBSTACLE), reason=_OBSTACLE)


@cache
def install():
    """Make the stand-in this process's driver. It stays so, since the bindings look for a driver once."""
    if _OBSTACLE:
        raise RuntimeError(_OBSTACLE)
    return StandIn()
