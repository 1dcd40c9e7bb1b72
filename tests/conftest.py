import gc
import os
import sys
from pathlib import Path

import jax
import matplotlib
import pytest

import jaxbandits as jb
from jaxbandits.engine.backends.xla import compile_tile

matplotlib.use("Agg")
os.environ.pop("FORCE_COLOR", None)
# Several test processes share one GPU.
os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
# Most tests spend longer compiling for XLA than running. The Makefile drops these flags for `default_xla`.
QUICK_XLA_FLAGS = "--xla_backend_optimization_level=0 --xla_cpu_parallel_codegen_split_count=1"
if jax.__version_info__ < (0, 11):
    # The older emitters compile three times as fast. Later versions of XLA abort on this flag.
    QUICK_XLA_FLAGS += " --xla_cpu_use_fusion_emitters=false"
os.environ.setdefault("XLA_FLAGS", QUICK_XLA_FLAGS)
# Lowering would copy pytest's deep stack into each operation.
jax.config.update("jax_traceback_in_locations_limit", 0)

MEMORY_MAP = Path("/proc/self/maps")
OUTSIDE_DATA = Path(__file__).parents[2] / "shared" / "data"


@pytest.fixture
def float64():
    with jax.enable_x64(True):
        yield


@pytest.fixture(params=["float32", "float64"])
def precision(request):
    with jax.enable_x64(request.param == "float64"):
        yield request.param


@pytest.fixture
def outside_data():
    if not OUTSIDE_DATA.is_dir():
        pytest.skip("the public data sets are not beside this checkout")
    return OUTSIDE_DATA


@pytest.fixture
def arms():
    return jb.envs.Bernoulli(rewards=[0.3, 0.7, 0.5])


@pytest.fixture
def besson():
    """Problem 1 of the chapter on non-stationary bandits in Lilian Besson's thesis."""
    means = [(0.3, 0.5, 0.9), (0.3, 0.2, 0.9), (0.3, 0.2, 0.1), (0.7, 0.2, 0.1), (0.7, 0.5, 0.1)]
    return jb.envs.Piecewise([jb.envs.Bernoulli(rewards=row) for row in means], [1000, 2000, 3000, 4000])


@pytest.fixture(autouse=True)
def close_figures():
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")


@pytest.fixture(autouse=True)
def free_compiled_code():
    """Each XLA program maps many regions of memory, and a process that passes Linux's 65,530 crashes."""
    yield
    if MEMORY_MAP.exists() and MEMORY_MAP.read_bytes().count(b"\n") > 30_000:
        compile_tile.cache_clear()
        jax.clear_caches()
        gc.collect()


def pytest_collection_finish():
    # Or each full collection walks all the imported modules again.
    gc.freeze()
    # Tracing makes millions of objects that live on, so frequent collections free little.
    gc.set_threshold(100_000, 20, 20)
