"""Whole studies on the GPU kernel: its real PTX, through NVIDIA's bindings, on the stand-in driver."""

import gc
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from typer.testing import CliRunner

import jaxbandits as jb
from jaxbandits.cli.main import app
from jaxbandits.engine.backends import fused as fusing
from jaxbandits_kernels.fused import driver
from tests.engine.pretend_gpu import pretend
from tests.engine.test_accelerators import ARMS, EVERY_LEARNER, world_for
from tests.engine.test_resume import played  # noqa: F401
from tests.helpers import run_python
from tests.marks import slow_except
from tests.stand_in_driver import install, needs_stand_in

pytestmark = needs_stand_in

EXP3 = jb.bandits.Exp3()
# Large enough for `auto` to take the GPU beside one thread.
LARGE = {"horizon": 300, "runs": 5000, "threads": 1}


@pytest.fixture
def gpu(monkeypatch):
    stand_in = install()
    pretend("gpu", monkeypatch)
    stand_in.reset()
    yield stand_in
    stand_in.reset()
    fusing.fuse_for_gpus.cache_clear()
    fusing._reducers.cache_clear()


@pytest.fixture
def narrow_tiles(monkeypatch):
    """The stand-in plays spare lanes one after another, so a long study is given few."""
    monkeypatch.setattr(fusing, "GROUP", 8)


def assert_same_numbers(actual, expected):
    numbers = ["final_regret", "curves", "mean_regret", "stderr"]
    assert actual.data[numbers].equals(expected.data[numbers])


def assert_gpu_plays_like_cpu(gpu, *study, **options):
    expected = jb.simulate(*study, backend="fused", device="cpu", **options)
    assert not gpu.launches
    assert_same_numbers(jb.simulate(*study, backend="fused", device="gpu", **options), expected)
    assert gpu.launches


@pytest.mark.parametrize("learner", slow_except(EVERY_LEARNER, "Exp3(", "OFUL(", "QUCB("), ids=repr)
def test_the_driver_plays_the_runs_of_the_cpu(learner, gpu, narrow_tiles):
    assert_gpu_plays_like_cpu(gpu, learner, world_for(learner), 200, 70, checkpoints=[7])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("learner", "env", "horizon"),
    [
        (jb.bandits.UCB1(), jb.envs.Bernoulli(losses=np.linspace(0.3, 0.7, 1000)), 1020),
        (jb.experts.Hedge(), jb.envs.Bernoulli(losses=np.linspace(0.3, 0.7, 1000)), 8),
        (jb.mdp.UCBVI(), jb.envs.RandomMDP(100, 2, 2), 3),
    ],
    ids=["UCB1", "Hedge", "UCBVI"],
)
def test_the_driver_keeps_large_states_in_global_memory(learner, env, horizon, gpu, narrow_tiles):
    assert_gpu_plays_like_cpu(gpu, learner, env, horizon, 9, checkpoints=[2])


@pytest.mark.parametrize("precision", ["float32", "float64"])
def test_the_driver_reduces_curves_to_the_moments_of_the_host(precision, gpu):
    table = jb.envs.Table(losses=np.random.default_rng(0).random((70, 3)))
    assert_gpu_plays_like_cpu(gpu, EXP3, table, 70, 2700, keep_curves=600, precision=precision)


@pytest.mark.parametrize("runs", [70, pytest.param(4200, marks=pytest.mark.slow)])
def test_the_driver_plays_a_sweep_in_shared_lanes_and_records(runs, gpu, played):  # noqa: F811
    learners = jb.sweep(EXP3, eta=np.geomspace(0.01, 1, 8))
    options = {"record": {"pulls": jb.metrics.Pulls()}, "backend": "fused"}
    on_gpu = jb.simulate(learners, ARMS, 5, runs, device="gpu", **options).data
    assert played == [8 * runs] and gpu.launches
    on_cpu = jb.simulate(learners, ARMS, 5, runs, device="cpu", **options).data
    assert on_gpu.drop_vars("device").equals(on_cpu.drop_vars("device"))


def test_auto_calls_the_driver_for_large_studies_alone(gpu):
    small = jb.simulate(EXP3, ARMS, 300, 10)
    assert not gpu.loads and small.data["backend"] == "fused"
    large = jb.simulate(EXP3, ARMS, **LARGE)
    assert gpu.launches and (large.data["backend"], large.data["backend_reason"]) == ("fused", "")
    np.testing.assert_array_equal(small.data["curves"], large.data["curves"][:, :10])
    loads = gpu.loads
    jb.simulate(EXP3.replace(eta=0.1), ARMS, **LARGE)
    assert gpu.loads == loads


def wrong_sums(gpu):
    gpu.rewrite_ptx = lambda ptx: ptx.replace("sub.rn.f32", "add.rn.f32")


def unwritten_blocks(gpu):
    gpu.rewrite_ptx = lambda ptx: re.sub(
        r"mov.u32\s+(%r\d+), %ctaid.x;", r"\g<0>\n\tsetp.gt.u32 %p1, \1, 7;\n\t@%p1 ret;", ptx
    )


def stray_writes(gpu):
    gpu.rewrite_ptx = lambda ptx: re.sub(r"(st\.global\S+\s+\[%rd\d+)\]", r"\1+2000000000]", ptx)


def invalid_text(gpu):
    gpu.rewrite_ptx = lambda ptx: ptx.replace("ret;", "no.such.instruction;")


def full_memory(gpu):
    gpu.total_bytes = gpu.allocated_bytes + 2**16


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (wrong_sums, "differed from the CPU kernel's"),
        (unwritten_blocks, "differed from the CPU kernel's"),
        (stray_writes, "failed with CUDA_ERROR_ILLEGAL_ADDRESS"),
        (invalid_text, "JIT log says: .*no.such.instruction"),
        (full_memory, "MiB are free"),
    ],
)
def test_a_driver_that_fails_changes_no_number_and_is_named(spoil, reason, gpu):
    expected = jb.simulate(EXP3, ARMS, **LARGE, device="cpu")
    spoil(gpu)
    result = jb.simulate(EXP3, ARMS, **LARGE)
    assert_same_numbers(result, expected)
    assert re.search(f"Exp3 ran on the fused back end .*{reason}", repr(result))
    forced = jb.simulate(EXP3, ARMS, 300, device="gpu").data
    assert forced["backend"] == "xla" and forced["backend_reason"].str.contains(reason).item()
    with pytest.raises(jb.InputError, match=reason):
        jb.simulate(EXP3, ARMS, 300, backend="fused", device="gpu")


def test_wrong_moments_from_the_driver_are_caught(gpu):
    gpu.rewrite_ptx = lambda ptx: ptx.replace("mul.rn.f64", "add.rn.f64")
    with pytest.raises(jb.InputError, match="sums over runs differed"):
        jb.simulate(EXP3, ARMS, 300, backend="fused", device="gpu")


def test_without_the_drivers_bindings_the_cpu_plays(gpu, monkeypatch):
    def missing():
        raise driver.DriverError("NVIDIA's bindings are missing")

    monkeypatch.setattr(driver, "_bindings", missing)
    data = jb.simulate(EXP3, ARMS, **LARGE).data
    assert data["backend"] == "fused" and "bindings are missing" in data["backend_reason"].item()


class Sine(jb.bandits.Uniform):
    def update(self, state, decision, feedback, key):
        return jnp.sin(state)


class Fourier(jb.bandits.Uniform):
    def update(self, state, decision, feedback, key):
        return state + 0 * jnp.fft.fft(jnp.ones(4) * feedback).real[0]


@pytest.mark.parametrize(
    ("learner", "backend", "reason"),
    [(Sine(), "fused", "takes at most"), (Fourier(), "xla", "not supported")],
    ids=repr,
)
@pytest.mark.slow
def test_what_the_driver_cannot_play_takes_one_path_at_every_size(learner, backend, reason, gpu, monkeypatch):
    monkeypatch.setattr("jaxbandits_kernels.fused.ptx._MAX_ARRAYS", 1)
    small, large = (jb.simulate(learner, ARMS, 2000, runs, threads=1).data for runs in (1, 5000))
    assert small["backend"] == large["backend"] == backend
    assert reason in large["backend_reason"].item() and not gpu.launches


def test_a_study_moves_between_the_cpu_and_the_driver_as_it_resumes(gpu, played, tmp_path):  # noqa: F811
    for device, runs in (("cpu", 700), ("gpu", 2300), ("cpu", 2400)):
        resumed = jb.simulate(EXP3, ARMS, 20, runs, device=device, out=tmp_path)
    assert sum(played) == 2400 and gpu.launches
    assert_same_numbers(resumed, jb.simulate(EXP3, ARMS, 20, 2400, device="cpu"))
    on_cpu, on_gpu = (jb.examine(resumed, EXP3, ARMS, 2000, device=device) for device in ("auto", "gpu"))
    np.testing.assert_array_equal(on_cpu.info["probabilities"], on_gpu.info["probabilities"])


def test_a_failed_run_on_the_driver_is_named_as_on_the_cpu(gpu):
    class Unlucky(jb.bandits.Uniform):
        def act(self, state, context, key):
            return jb.Decision(jnp.where(jax.random.uniform(key) < 1e-3, -1, 0))

    failures = []
    for device in ("cpu", "gpu"):
        with pytest.raises(jb.NumericalError) as raised:
            jb.simulate(Unlucky(), ARMS, 5, 2000, backend="fused", device=device, threads=1)
        failures.append(raised.value.failures)
    assert failures[0] == failures[1]


@pytest.mark.slow
def test_gradients_and_tuning_use_the_driver(gpu):
    def results(device):
        options = {"horizon": 30, "runs": 600, "device": device}
        slope = jax.jit(jax.grad(lambda eta: jb.expected_regret(EXP3.replace(eta=eta), ARMS, **options)))
        yield slope(0.05)
        yield jb.regret_gradient(jb.experts.Hedge(0.1), ARMS, **options).gradient["eta"]
        yield jb.tune(EXP3, ARMS, steps=2, **options).values["eta"]

    for expected, actual in zip(list(results("cpu")), results("gpu"), strict=True):
        assert actual == expected and gpu.launches
        gpu.launches.clear()


def test_a_study_file_asks_for_the_driver(gpu, tmp_path):
    study = 'horizon = 9\ndevice = "gpu"\n[environment]\nclass = "Bernoulli"\nrewards = [0.4, 0.6]\n'
    (tmp_path / "study.toml").write_text(study + '[[learners]]\nclass = "Exp3"\n')
    done = CliRunner().invoke(app, ["run", str(tmp_path / "study.toml"), "--out", str(tmp_path / "out")])
    assert done.exit_code == 0 and gpu.launches


def test_the_drivers_memory_sizes_the_blocks_and_is_given_back(gpu, played):  # noqa: F811
    gc.collect()
    before = gpu.allocated_bytes
    gpu.total_bytes = before + 2**21
    assert_gpu_plays_like_cpu(gpu, EXP3, ARMS, 20, 20_000)
    assert played[-2] <= 2048
    fusing.fuse_for_gpus.cache_clear()
    gc.collect()
    assert gpu.allocated_bytes == before


@pytest.mark.slow
def test_the_driver_shares_blocks_among_several_gpus():
    code = """
from tests.engine.test_gpu_studies import *
gpu = install()
pretend("gpu")
assert_gpu_plays_like_cpu(gpu, EXP3, ARMS, 20, 2100, block_size=1)
gpu.launches.clear()
jb.simulate(EXP3, ARMS, 20, 50_000, device="gpu")
assert set(gpu.launches) == {0, 1, 2}
on_xla = jb.simulate(EXP3, ARMS, 20, 3100, backend="xla")
jax.local_devices = lambda backend=None: jax.devices()[:1]
assert_same_numbers(jb.simulate(EXP3, ARMS, 20, 3100, backend="xla"), on_xla)
"""
    run_python(code, JAX_NUM_CPU_DEVICES="3")
