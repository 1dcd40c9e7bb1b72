"""Real PTX, run through the real driver calls and NVIDIA's bindings, on the stand-in for the driver."""

import gc
import re
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxbandits_kernels.fused import CpuKernel, DriverError, GpuKernel, Traced, on_gpu, open_gpu
from jaxbandits_kernels.fused.driver import Launcher
from jaxbandits_kernels.fused.ptx import THREADS_PER_BLOCK, gpu_program
from jaxbandits_kernels.fused.translate import LOCAL_BYTES
from tests.stand_in_driver import install, needs_stand_in

pytestmark = needs_stand_in
slow = pytest.mark.slow

CPU_WIDTH = 4
VALUES = np.arange(15, dtype=np.float32).reshape(3, 5)


@pytest.fixture(autouse=True)
def stand_in():
    stand_in = install()
    stand_in.reset()
    yield stand_in
    stand_in.reset()


@cache
def doubling():
    return Traced(lambda _, value: 2 * value, (), np.float32(0))


def doubled(ordinal=0):
    return GpuKernel(doubling(), VALUES.shape[1], open_gpu(ordinal))((), VALUES)


def trace(function, runs, shared=()):
    return Traced(lambda shared, own: function(*shared, *own), shared, [run[0] for run in runs])


def play(kernel, width, runs, shared):
    """A row of each result for each row of `runs`. The last tile is filled with repeats."""
    count = len(runs[0])
    rows = np.arange(count + -count % width) % count
    tiled = [np.moveaxis(run[rows].reshape(-1, width, *run.shape[1:]), 1, -1) for run in runs]
    results = [np.moveaxis(np.asarray(leaf), -1, 1) for leaf in jax.tree.leaves(kernel(shared, tiled))]
    return [result.reshape(len(rows), *result.shape[2:])[:count] for result in results]


def assert_like_cpu(traced, width, runs, shared=()):
    actual = play(GpuKernel(traced, width, open_gpu(0)), width, runs, shared)
    expected = play(CpuKernel(traced, CPU_WIDTH), CPU_WIDTH, runs, shared)
    for ours, theirs in zip(actual, expected, strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)
        if ours.dtype.kind == "f":
            # Zeros keep their signs. NaNs need not.
            assert (np.signbit(ours) == np.signbit(theirs))[~np.isnan(ours)].all()


def softmax_draw(rate, losses, seed):
    weights = jax.nn.softmax(-rate * losses)
    noise = jax.random.uniform(jax.random.key(seed), losses.shape, losses.dtype)
    return weights, jnp.argmax(jnp.log(weights) + noise), losses > 0


@pytest.mark.parametrize("width", [5, *(pytest.param(width, marks=slow) for width in (1, 64, 512))])
def test_the_driver_runs_a_kernel_that_equals_the_cpus(width, precision, stand_in):
    runs = [np.random.default_rng(0).normal(size=(70, 3)).astype(precision), np.arange(70, dtype=np.uint32)]
    shared = (np.array(0.7, precision),)
    assert_like_cpu(trace(softmax_draw, runs, shared), width, runs, shared)
    assert (stand_in.launches, stand_in.loads) == ([0], 1)


def every_pair(values):
    return [each.ravel() for each in np.meshgrid(values, values)]


@slow
def test_driver_and_cpu_agree_on_extreme_floats(precision):
    def function(x, y):
        arithmetic = [x + y, x * y, x / y, jnp.sqrt(x), jnp.minimum(x, y), jnp.maximum(x, y), jnp.abs(x)]
        rounded = [jnp.floor(x), jnp.ceil(x), jnp.round(x), jnp.sign(x), jnp.copysign(y, jnp.nan_to_num(x))]
        converted = [x.astype(dtype) for dtype in (int, jnp.int32, jnp.uint32, jnp.int8, jnp.float32, bool)]
        return arithmetic, rounded, converted, [x < y, x != y, ~(x >= y), jnp.exp(x), jnp.log(x)]

    info = np.finfo(precision)
    sizes = np.array(
        [0, info.smallest_subnormal, 0.5, 1, 2.5, 300, 2**31, 2**63, info.max, np.inf], precision
    )
    runs = every_pair(np.concatenate([sizes, -sizes, np.array([np.nan], precision)]))
    assert_like_cpu(trace(function, runs), 7, runs)


@slow
@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "int32", "uint32", "int64", "uint64"])
def test_driver_and_cpu_agree_on_extreme_integers(dtype, float64):
    def function(x, y):
        arithmetic = [x + y, x * y, x // y, x % y, x // 7, x % 10, jnp.minimum(x, y), jnp.abs(x), x < y]
        count = y if x.itemsize < 8 else y & 0xFFFFFFFF
        bits = [x << count, x >> count, x >> 3 & 7, x ^ ~y, jax.lax.clz(x), jax.lax.population_count(x)]
        return arithmetic, bits, [x.astype(each) for each in ("float32", "float64", "int8", "int64")]

    info = np.iinfo(dtype)
    small = np.array([0, 1, -1, 3, -7, 31, 32, 63, 64, 100]).astype(dtype)
    runs = every_pair(np.concatenate([small, np.array([info.min, info.max], dtype)]))
    assert_like_cpu(trace(function, runs), 7, runs)


@slow
@pytest.mark.parametrize("shift", [jax.lax.shift_left, jax.lax.shift_right_logical])
def test_driver_and_cpu_agree_on_huge_shift_counts(shift, float64):
    runs = every_pair(np.array([1, 100, 2**32, 2**32 + 1, 2**63], np.uint64))
    assert_like_cpu(trace(shift, runs), 5, runs)


@slow
@pytest.mark.parametrize("width", [1, 5, 512])
@pytest.mark.parametrize("dtype", ["float32", "float64", "bool"])
@pytest.mark.parametrize("is_large", [False, True], ids=["local", "scratch"])
def test_the_driver_gives_each_run_its_own_working_memory(is_large, dtype, width, float64):
    size = LOCAL_BYTES // np.dtype(dtype).itemsize + 3 if is_large else 100

    def function(places, first):
        def visit(step, carry):
            table, total = carry
            value = table[places[step]]
            table = table.at[places[step + 1]].set(~value if dtype == "bool" else value + step)
            return table, total + table[places[step] // 2]

        table, total = jax.lax.fori_loop(0, 19, visit, (jnp.full(size, first), 0.0))
        return total, table[places], table[-1]

    generator = np.random.default_rng(1)
    runs = [generator.choice([0, 1, 2, size // 2, size - 1], (70, 20)), generator.integers(3, size=70)]
    runs[1] = runs[1].astype(dtype)
    traced = trace(function, runs)
    assert (gpu_program(traced, width).scratch_bytes > 0) == is_large
    assert_like_cpu(traced, width, runs)


@slow
@pytest.mark.parametrize("width", [1, 5, 512])
def test_the_driver_gives_each_run_its_own_copy_of_a_uniform_array(width):
    def function(steps, place):
        _, totals = jax.lax.scan(lambda total, step: (total + step, total), np.float32(0), steps)
        return totals[place]

    size = LOCAL_BYTES // 4 + 3
    runs, shared = (
        [np.linspace(0, size - 1, 70).astype(np.int32)],
        (np.linspace(0, 1, size, dtype=np.float32),),
    )
    traced = trace(function, runs, shared)
    assert gpu_program(traced, width).scratch_bytes >= width * size * 4
    assert_like_cpu(traced, width, runs, shared)


@slow
@pytest.mark.parametrize("width", [1, 5])
def test_the_driver_passes_constant_tables(width, precision):
    reals = np.random.default_rng(2).random((300, 3)).astype(precision)
    flags = reals[:, 0] > 0.5
    runs = [np.arange(300, dtype=np.int32)]
    traced = trace(lambda place: (jnp.asarray(reals)[place], jnp.asarray(flags)[place]), runs)
    assert len(gpu_program(traced, width).tables) == 2
    assert_like_cpu(traced, width, runs)


@slow
def test_the_driver_runs_branches_and_loops_that_differ_between_runs():
    def function(choice, value):
        branches = [lambda x, power=power: jnp.exp(x / power) ** power for power in range(1, 8)]
        start = jax.lax.switch(choice, branches, value)
        return jax.lax.while_loop(lambda x: x < 100, lambda x: 1.5 * x + 1, start)

    runs = [np.arange(70, dtype=np.int32) % 9 - 1, np.linspace(-3, 5, 70, dtype=np.float32)]
    assert_like_cpu(trace(function, runs), 5, runs)


@slow
@pytest.mark.parametrize("count", [1, THREADS_PER_BLOCK - 1, THREADS_PER_BLOCK, THREADS_PER_BLOCK + 1])
def test_the_driver_leaves_the_spare_threads_of_a_block_idle(count):
    # Rows of 256 bytes leave no padding in which a spare thread could write unseen.
    runs = [np.arange(count * 64, dtype=np.float32).reshape(count, 64)]
    assert_like_cpu(trace(lambda row: row + 1, runs), 1, runs)


@slow
def test_the_driver_takes_its_own_results_and_their_rows_as_inputs():
    kernel = GpuKernel(doubling(), 5, open_gpu(0))
    np.testing.assert_array_equal(kernel((), kernel((), VALUES)[1:]), 4 * VALUES[1:])


def test_a_module_that_the_driver_refuses_raises_with_the_jit_log(stand_in):
    stand_in.rewrite_ptx = lambda ptx: ptx.replace("ret;", "frobnicate.b32;")
    with pytest.raises(DriverError, match=r"INVALID_PTX; the JIT log says: line \d+: .*frobnicate"):
        doubled()
    assert stand_in.loads == 0


@slow
def test_the_driver_reports_a_lack_of_memory_and_recovers(stand_in):
    gpu = open_gpu(0)
    stand_in.total_bytes = 2**20
    with pytest.raises(DriverError, match="OUT_OF_MEMORY"):
        on_gpu(gpu, np.zeros(2**20 + 1, np.uint8))
    stand_in.reset()
    np.testing.assert_array_equal(doubled(), 2 * VALUES)


@slow
def test_the_driver_gets_memory_back_when_the_last_view_of_it_dies(stand_in):
    gpu = open_gpu(0)
    gc.collect()
    allocated, free = stand_in.allocated_bytes, gpu.free_bytes()
    result = doubled()
    rows, held = result[1:], stand_in.allocated_bytes - allocated
    assert VALUES.nbytes <= held == free - gpu.free_bytes()
    del result
    np.testing.assert_array_equal(rows, 2 * VALUES[1:])
    del rows
    assert (stand_in.allocated_bytes, gpu.free_bytes()) == (allocated, free)


@slow
def test_the_driver_serves_other_threads_and_devices(stand_in):
    kernels = [GpuKernel(doubling(), 5, open_gpu(ordinal)) for ordinal in (0, 1)]
    with ThreadPoolExecutor(4) as pool:
        for result in pool.map(lambda kernel: kernel((), VALUES), kernels * 10):
            np.testing.assert_array_equal(result, 2 * VALUES)
    assert sorted(stand_in.launches) == [0] * 10 + [1] * 10


@slow
def test_the_driver_is_left_with_no_current_context_even_by_a_failed_call():
    from cuda.bindings import driver

    doubled()
    with pytest.raises(DriverError, match="INVALID_HANDLE"):
        open_gpu(0).call("cuStreamSynchronize", open_gpu(1).stream)
    assert driver.cuMemGetInfo()[0] == driver.CUresult.CUDA_ERROR_INVALID_CONTEXT


@slow
def test_a_device_that_the_driver_lacks_raises():
    with pytest.raises(DriverError, match="INVALID_DEVICE"):
        open_gpu(8)


@slow
def test_the_stand_in_driver_catches_an_array_of_another_device():
    with pytest.raises(DriverError, match="ILLEGAL_ADDRESS"):
        GpuKernel(doubling(), 5, open_gpu(1))((), doubled(0))


@slow
@pytest.mark.parametrize(
    ("offset", "status"), [(256, "ILLEGAL_ADDRESS"), (-4, "ILLEGAL_ADDRESS"), (2, "MISALIGNED_ADDRESS")]
)
@pytest.mark.parametrize("access", ["ld", "st"])
def test_the_stand_in_driver_catches_a_planted_stray_access(access, offset, status, stand_in):
    stand_in.rewrite_ptx = lambda ptx: re.sub(rf"({access}\.global.*\[%rd\d+)\]", rf"\1+{offset}]", ptx)
    with pytest.raises(DriverError, match=status):
        doubled()
    assert "in thread 0" in stand_in.faults[0]
    with pytest.raises(DriverError, match=status):
        open_gpu(0).free_bytes()


def run_ptx(body, threads=1):
    """The word that `body` leaves at %rd0. It has 16 bytes of local memory at %rd1."""
    ptx = f""".version 6.3 .target sm_75 .address_size 64
    .visible .entry kernel(.param .u64 result) .maxntid 2 {{
    .local .align 4 .b8 frame[16]; .reg .pred %p<1>; .reg .b32 %r<1>; .reg .b64 %rd<2>;
    ld.param.b64 %rd0, [result]; mov.b64 %rd1, frame; {body} ret; }}"""
    gpu = open_gpu(0)
    (result,) = gpu.empty([((), np.dtype("uint32"))])
    Launcher(gpu, ptx)(1, threads, [result.pointer])
    return int(np.asarray(result))


@slow
@pytest.mark.parametrize(
    ("body", "threads", "message"),
    [
        ("st.local.b32 [%rd1+16], 0;", 1, "ILLEGAL_ADDRESS"),
        ("st.local.b64 [%rd1], 0;", 1, "MISALIGNED_ADDRESS"),
        ("st.global.b32 [%rd1], 0;", 1, "ILLEGAL_ADDRESS"),
        ("st.global.b32 [%rd0], 0;", 2, "LAUNCH_FAILED"),
        ("", 3, "cuLaunchKernel failed"),
        ("add.s32 %r0, %rd0, 1;", 1, "does not hold type s32"),
        ("add.f32 %r0, %r0, %r0;", 1, "add.f32 is unknown"),
        ("bra nowhere;", 1, "no label nowhere"),
    ],
)
def test_the_stand_in_driver_is_strict(body, threads, message):
    with pytest.raises(DriverError, match=message):
        run_ptx(body, threads)


@slow
@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("ld.global.b32 %r0, [%rd0];", 0xFFFFFFFF),
        ("ld.local.b32 %r0, [%rd1];", 0xFFFFFFFF),
        ("st.local.b8 [%rd1], 128; cvta.local.u64 %rd1, %rd1; ld.s8 %r0, [%rd1];", 0xFFFFFF80),
        ("mov.b32 %r0, 7; table: .branchtargets a, b; brx.idx 1, table; a: mov.b32 %r0, 8; b:", 7),
        ("shl.b32 %r0, 1, 32;", 0),
        ("shr.s32 %r0, -8, 65;", 0xFFFFFFFF),
        ("bfe.s32 %r0, 0xA0, 4, 4;", 0xFFFFFFFA),
        ("prmt.b32 %r0, 0x03020180, 0x07060504, 0x7180U;", 0x0701FF80),
        ("cvt.rzi.s32.f32 %r0, 0f7F800000;", 0x7FFFFFFF),
        ("cvt.rzi.u32.f32 %r0, 0fBF800000;", 0),
        ("min.f32 %r0, 0f7FC00000, 0f3F800000;", 0x3F800000),
        ("min.f32 %r0, 0f00000000, 0f80000000;", 0x80000000),
        ("fma.rn.f32 %r0, 0f3F800001, 0f3F800001, 0fBF800002;", 0x28800000),
        ("setp.ne.f32 %p0, 0f7FC00000, 0f00000000; selp.b32 %r0, 1, 0, %p0;", 0),
        ("setp.ltu.f32 %p0, 0f7FC00000, 0f00000000; selp.b32 %r0, 1, 0, %p0;", 1),
    ],
)
def test_the_stand_in_driver_poisons_memory_and_follows_ptx_where_c_differs(body, expected):
    assert run_ptx(f"{body} st.global.b32 [%rd0], %r0;") == expected


@pytest.mark.parametrize("exponent", [0.5, -0.5])
def test_the_driver_takes_a_float64_square_root_written_as_a_power(exponent, float64):
    values = np.array([0.0, -0.0, 2, 1e300, -1, np.inf, -np.inf, np.nan])
    runs = values.reshape(1, -1)
    traced = Traced(lambda _, x: x**exponent, (), values[0])
    expected = [0, 0, 2**0.5, 1e150, np.nan, np.inf, np.inf, np.nan]
    with np.errstate(divide="ignore"):
        expected = np.array(expected) ** (2 * exponent)
    for kernel in (CpuKernel(traced, len(values)), GpuKernel(traced, len(values), open_gpu(0))):
        np.testing.assert_allclose(np.asarray(kernel((), runs))[0], expected, rtol=1e-15)
