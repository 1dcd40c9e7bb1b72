from unittest import mock

import chex
import jax
import numpy as np

from jaxbandits_kernels import fused
from jaxbandits_kernels.fused import analysis

WIDTH = 8
# XLA only gives the expected values here, so even the slow tests compile it the quickest way.
_REFERENCE_OPTIONS = {"xla_backend_optimization_level": 0}
if jax.__version_info__ < (0, 11):
    _REFERENCE_OPTIONS["xla_cpu_use_fusion_emitters"] = False


def everything_looped():
    """Makes the compiler loop over arrays that it would otherwise unroll."""
    return mock.patch.object(analysis, "UNROLL_LIMIT", 2)


def trace(function, *runs, shared=()):
    return fused.Traced(lambda shared, own: function(*shared, *own), shared, [run[0] for run in runs])


def run_traced(traced, *runs, shared=(), width=WIDTH):
    count = len(runs[0])
    tiles = -(-count // width)

    def tiled(array):
        padded = array[np.arange(tiles * width) % count]
        return np.moveaxis(padded.reshape(tiles, width, *array.shape[1:]), 1, -1)

    results = fused.CpuKernel(traced, width)(shared, [tiled(run) for run in runs])
    return jax.tree.map(
        lambda leaf: np.moveaxis(leaf, -1, 1).reshape(tiles * width, *leaf.shape[1:-1])[:count], results
    )


def run_fused(function, *runs, shared=(), width=WIDTH):
    """`function(*shared, *one_run)` for each row of `runs`, by the fused compiler."""
    return run_traced(trace(function, *runs, shared=shared), *runs, shared=shared, width=width)


def assert_like_jax(function, *runs, shared=(), ulps=0, atol=0, width=WIDTH, also_looped=False):
    one_run = jax.jit(function, compiler_options=_REFERENCE_OPTIONS)
    expected = [one_run(*shared, *run) for run in zip(*runs, strict=True)]
    expected = jax.tree.map(lambda *rows: np.stack(rows), *expected)
    traced = trace(function, *runs, shared=shared)
    actual = run_traced(traced, *runs, shared=shared, width=width)
    _assert_close(actual, expected, ulps, atol)
    # Every way to compile a program gives the same bits.
    _assert_close(run_traced(traced, *runs, shared=shared, width=1), actual, 0, 0)
    if also_looped:
        with everything_looped():
            _assert_close(run_traced(traced, *runs, shared=shared, width=width), actual, 0, 0)


def _assert_close(actual, expected, ulps, atol):
    chex.assert_trees_all_equal_shapes_and_dtypes(actual, expected)
    for ours, theirs in zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True):
        if theirs.dtype.kind == "f" and (ulps or atol):
            info = np.finfo(theirs.dtype)
            # XLA flushes subnormal numbers to zero.
            np.testing.assert_allclose(
                ours, theirs, rtol=ulps * info.eps, atol=atol * info.eps + 2 * info.tiny
            )
        else:
            np.testing.assert_array_equal(ours, theirs)
