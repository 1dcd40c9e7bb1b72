import importlib.util
import json
import os
import re
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import jax
import numpy as np
import pytest

import jaxbandits as jb
from jaxbandits.engine.backends import xla
from jaxbandits.engine.backends.choice import Request
from jaxbandits.engine.backends.fused import trace_programs
from jaxbandits.engine.backends.interface import Block
from jaxbandits.engine.game import Game
from jaxbandits.engine.precision import choose_precision, computing_in
from jaxbandits.engine.runner import Job, Runner
from jaxbandits.results.curves import GROUP
from jaxbandits_kernels.fused.ptx import gpu_program
from tests.engine.pretend_gpu import pretend
from tests.helpers import cpu_only, regrets, rolled_out, run_python
from tests.learners.test_contract import LEARNERS, Explorer
from tests.marks import slow_except

ARMS = jb.envs.Bernoulli(losses=np.linspace(0.3, 0.7, 10))
EVERY_LEARNER = [*LEARNERS, jb.reductions.Restart(jb.bandits.Exp3(), doubling=True), Explorer()]
EVERY_LEARNER += [jb.reductions.Master(jb.bandits.UCB1()), jb.reductions.Cobe(jb.linear.OFUL())]
EVERY_LEARNER += [jb.reductions.GCobe(jb.linear.PhasedElimination())]
# Their rounds need more than a thread's 255 registers. In bytes, about twice what they spill.
SPILL_LIMITS = dict.fromkeys(["PriorMaster", "MultiScaleMaster", "SwitchingMaster"], 400)
SPILL_LIMITS |= {"AdaGradMaster": 100, "NewtonMaster": 100, "MetaGradMaster": 100, "BOTW": 5000}
SPILL_LIMITS |= {"OREPS": 1500, "UOBREPS": 2000, "LogBarrierREPS": 3000, "PSRL": 200}
SPILL_LIMITS |= {"UnknownRangeMaster": 130, "Discounted": 230}
SPILL_LIMITS |= {"Master": 500, "Cobe": 100, "GCobe": 5000}
ONE_OF_A_KIND = ("MsMwC(", "Exp3(", "UCB1(", "LogBarrierOMD(", "Exp4(", "OFUL(", "QUCB(", "Explorer(")


def world_for(learner):
    if isinstance(learner, jb.mdp.UCBVI):
        return jb.envs.RiverSwim()
    return ARMS if learner.setting in ("experts", "bandit") else jb.testing.small_world(learner)


def configured(learner, env, precision, backend="auto"):
    return Runner().configure("", Game.of(learner, env, 200, None), precision, Request(backend, "auto"))


def key_of(learner, env, precision):
    return configured(learner, env, precision).key


def compiled_for(learner, env, backend):
    (job,) = Runner().compile([Job(configured(learner, env, "float32", backend), range(100), (200,))])
    return job.backend


@pytest.fixture(scope="module")
def ptxas():
    wheel = importlib.util.find_spec("nvidia")
    bundled = [
        path
        for folder in (wheel.submodule_search_locations if wheel else [])
        for path in Path(folder).glob("*/bin/ptxas")
    ]
    return (
        next(iter(bundled), None)
        or shutil.which("ptxas")
        or pytest.skip("ptxas exists only for Linux and Windows")
    )


@pytest.mark.parametrize("learner", slow_except(EVERY_LEARNER, *ONE_OF_A_KIND), ids=repr)
def test_ptx_assembles_within_the_registers(learner, ptxas, tmp_path):
    env = world_for(learner)
    for precision in {choose_precision("auto", learner, env, 200), "float64"}:
        with computing_in(precision):
            programs = trace_programs(key_of(learner, env, precision))
        for program in programs[:2]:
            ptx = gpu_program(program, GROUP).ptx
            # ptxas would fuse an unrounded product and sum, which spoils compensated sums.
            assert not re.search(r"\b(add|sub|mul)\.f(32|64)|\.approx|\.extern", ptx)
            (tmp_path / "kernel.ptx").write_text(ptx)
            for architecture in ("sm_75", "sm_90"):
                command = [ptxas, "-v", "-arch", architecture, "kernel.ptx", "-o", "kernel.cubin"]
                report = subprocess.run(
                    command, cwd=tmp_path, capture_output=True, text=True, check=True
                ).stderr
                registers, spilled = (
                    int(re.search(rf"(\d+) {what}", report)[1])
                    for what in ("registers", "bytes spill stores")
                )
                assert spilled <= SPILL_LIMITS.get(type(learner).__name__, 0)
                if precision == "float32" and repr(learner) in ("Exp3()", "UCB1()", "LogBarrierOMD()"):
                    assert registers <= 128, "fewer than 16 warps would fit a multiprocessor"


@cpu_only
def test_xla_plays_no_round_twice_and_few_spare_lanes(monkeypatch):
    pretend("gpu", monkeypatch)
    work, advance = [], Block.advance

    def counted(block, stops):
        work.append((stops[-1] - block.played) * block.state.failed_round.size)
        return advance(block, stops)

    monkeypatch.setattr(Block, "advance", counted)
    finals = []
    for runs, lanes in ((1, 32), (33, 32 + 512), (2000, 32 + 512 + 2 * 1024)):
        work.clear()
        finals.append(regrets(jb.bandits.Exp3(), ARMS, 100, runs, backend="xla", block_size=7))
        assert sum(work) == 100 * lanes
    for fewer in finals[:-1]:
        np.testing.assert_array_equal(fewer, finals[-1][: len(fewer)])


@cpu_only
def test_xla_on_a_gpu_resumes_examines_and_reduces_like_the_host(monkeypatch, tmp_path):
    pretend("gpu", monkeypatch)
    learner = jb.bandits.Exp3()
    jb.simulate(learner, ARMS, 100, 1100, backend="xla", out=tmp_path)
    resumed = jb.simulate(learner, ARMS, 100, 2600, out=tmp_path)
    assert resumed.data.identical(jb.simulate(learner, ARMS, 100, 2600, backend="xla").data)
    curves = jb.simulate(learner, ARMS, 100, 2600, backend="xla", keep_curves=2600).data["curves"]
    np.testing.assert_allclose(resumed.data["mean_regret"], curves.mean("kept_run"), rtol=1e-13)
    np.testing.assert_allclose(resumed.data["stderr"], curves.std("kept_run", ddof=1) / 2600**0.5, rtol=1e-11)
    assert jb.examine(resumed, learner, ARMS, 2599).regret[-1] == resumed.data["final_regret"][0, -1]


@cpu_only
def test_a_device_that_is_missing_or_unknown_is_refused_by_every_entry(tmp_path):
    learner, forecasts = jb.bandits.Exp3(), jb.envs.Forecasts([[9, 12], [14, 19]], targets=[10, 16])
    result = jb.simulate(learner, ARMS, 10, device="cpu")
    entries = [
        partial(jb.simulate, learner, ARMS, 10, out=tmp_path / "out"),
        partial(jb.growth, learner, ARMS, [10, 20], out=tmp_path / "out"),
        partial(jb.expected_regret, learner, ARMS, 10),
        partial(jb.regret_gradient, learner, ARMS, 10),
        partial(jb.tune, learner, ARMS, horizon=10),
        partial(jb.worst_case, learner, ARMS, horizon=10),
        partial(jb.examine, result, learner, ARMS),
        partial(jb.replay, jb.experts.Hedge(), forecasts),
        partial(jb.testing.check_learner, learner),
    ]
    for entry in entries:
        for device, message in (("gpu", "JAX sees no GPU"), ("tpu", "JAX sees no TPU"), ("cuda", "device")):
            with pytest.raises(jb.InputError, match=message):
                entry(device=device)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("learner", slow_except(EVERY_LEARNER, *ONE_OF_A_KIND), ids=repr)
def test_every_learner_lowers_for_cuda_and_tpu(learner):
    env, device = world_for(learner), jax.devices("cpu")[0]
    for platform, precision in (("cuda", "float64"), ("tpu", "float32")):
        with computing_in(precision):
            traced = xla.trace_tile(key_of(learner, env, precision), 1024, device)
            text = "".join(each.lower(lowering_platforms=(platform,)).as_text() for each in traced)
        assert "stablehlo.while" in text and "callback" not in text
        assert ("xf64>" in text) == (precision == "float64")


@pytest.mark.slow
@cpu_only
def test_programs_for_an_h100_stay_within_their_launches_synchronisations_and_memory():
    plugin = Path(sys.prefix) / "cuda-plugin"
    if not plugin.is_dir():
        pytest.skip("make test-slow installs JAX's CUDA plugin, on Linux")
    path = os.pathsep.join([str(plugin), *filter(None, [os.environ.get("PYTHONPATH")])])
    code = "import runpy; runpy.run_module('tests.engine.h100', run_name='__main__')"
    costs = json.loads(run_python(code, PYTHONPATH=path, JAX_PLATFORMS="cpu", XLA_FLAGS=""))
    assert costs.pop("Exp3 without options")["synchronisations"] >= 2
    # The kernels of a round, with those of its rare steps and inner loops.
    most_launches = {"Exp3": 18, "UCB1": 18, "LogBarrierOMD": 24, "UCBVI": 64, "OFUL": 40}
    for name, cost in costs.items():
        assert cost["synchronisations"] == 0 and 0 < cost["launches"] <= most_launches[name], (name, cost)
        assert cost["bytes"] <= 1.1 * 2**31, (name, cost)
    assert costs["OFUL"]["widths"][0] <= 128 and costs["OFUL"]["widths"][-1] >= 1024


@cpu_only
def test_a_tpu_never_runs_what_needs_float64(monkeypatch):
    pretend("tpu", monkeypatch)
    short, long = (jb.simulate(jb.experts.Hedge(), ARMS, horizon).data for horizon in (100, 20_000))
    assert (short["backend"], short["precision"]) == ("xla", "float32")
    assert (long["backend"], long["precision"], long["device"]) == ("fused", "float64", "cpu")
    assert "TPU" in long["backend_reason"].item()
    with pytest.raises(jb.InputError, match="a TPU lacks"):
        jb.simulate(jb.experts.Hedge(), ARMS, 20_000, backend="xla")
    with jax.enable_x64(True), pytest.raises(jb.InputError, match="TPU has no float64"):
        rolled_out(jb.experts.Hedge(), ARMS, 20_000)
