"""The width of the CPU's kernel, which changes no result, and the forecast that its trial gives."""

import itertools
import re
from types import SimpleNamespace

import chex
import jax
import numpy as np
import pytest

import jaxbandits as jb
from jaxbandits.engine.backends import widths
from jaxbandits.engine.backends.choice import Request
from jaxbandits.engine.backends.fused import fuse_for_cpu, trace_programs
from jaxbandits.engine.backends.interface import Block, by_run
from jaxbandits.engine.backends.trial import Trial
from jaxbandits.engine.game import Game
from jaxbandits.engine.precision import choose_precision, computing_in
from jaxbandits.engine.runner import Job, LaneGroup, Runner
from jaxbandits.study import forecast
from jaxbandits_kernels.fused import arrays
from tests.engine.test_accelerators import EVERY_LEARNER, world_for
from tests.marks import slow_except


@pytest.fixture(autouse=True)
def no_timings_so_far():
    widths.cpu_kernels.cache_clear()
    yield
    widths.cpu_kernels.cache_clear()


def world(arms):
    return jb.envs.Bernoulli(losses=np.linspace(0.3, 0.7, arms))


def chosen(learner, env, horizon, runs):
    runner = Runner(threads=1)
    game = Game.of(learner, env, horizon, None)
    configuration = runner.configure("", game, "float32", Request("auto", "cpu"))
    return runner.compile([Job(configuration, range(runs), (horizon,))])[0].backend


def pretend_timings(monkeypatch, seconds_by_width):
    tried = []

    def trial(kernel, *_):
        tried.append(kernel.width)
        return Trial(1, seconds_by_width(kernel.width))

    monkeypatch.setattr(widths, "play_trial", trial)
    return tried


@pytest.mark.parametrize("learner", slow_except(EVERY_LEARNER, "Exp3(", "Hedge(", "OFUL("), ids=repr)
def test_a_run_is_the_same_alone_and_in_a_wide_tile(learner):
    env = world_for(learner)
    precision = choose_precision("auto", learner, env, 200)
    game = Game.of(learner, env, 200, None)
    _, _, key, inputs, _ = Runner().configure("", game, precision, Request("fused", "cpu"))
    outcomes = []
    with computing_in(precision):
        for width in (1, 4):
            kernel = fuse_for_cpu(trace_programs(key), width)
            block = Block.of_one_configuration(kernel.compiled(0), key, inputs, np.arange(8))
            records = block.advance([7, 200])
            outcomes.append(jax.tree.map(by_run, (records, block.state)))
    chex.assert_trees_all_equal(*outcomes)


def test_one_run_gets_a_kernel_of_its_own():
    assert chosen(jb.experts.Hedge(), world(21), 500, 1).width == 1
    widths.cpu_kernels.cache_clear()
    assert chosen(jb.experts.Hedge(), world(21), 500, 256).width > 1


def test_a_short_study_compiles_one_kernel_and_a_long_one_takes_the_fastest(monkeypatch):
    tried = pretend_timings(monkeypatch, lambda width: 1e-12)
    assert chosen(jb.bandits.UCB1(), world(3), 1000, 8).width == tried[0] > 1
    assert len(tried) == 1
    widths.cpu_kernels.cache_clear()
    pretend_timings(monkeypatch, lambda width: 1.0 if width == 1 else 100.0)
    assert chosen(jb.bandits.UCB1(), world(3), 1000, 3).width == 1


def test_a_state_too_large_for_a_wide_tile_is_fused_for_any_number_of_runs(monkeypatch):
    monkeypatch.setattr(arrays, "_MAX_CPU_SCRATCH_BYTES", 15_000)
    backend = chosen(jb.bandits.UCB1(), world(300), 77, 4096)
    assert (backend.name, backend.width) == ("fused", 1)


def test_a_learner_whose_trial_was_slow_plays_first(monkeypatch):
    runner = Runner(threads=1)
    jobs = []
    for learner, seconds in ((jb.bandits.UCB1(), 1e-9), (jb.bandits.Exp3(), 30.0)):
        pretend_timings(monkeypatch, lambda width, seconds=seconds: seconds)
        game = Game.of(learner, world(3), 1000, None)
        jobs += runner.compile(
            [Job(runner.configure("", game, "float32", Request("auto", "cpu")), range(1), (1000,))]
        )
    assert [job for job, _ in runner.play(jobs)] == [1, 0]


@pytest.mark.parametrize(
    ("rounds_by_second", "message"),
    [
        ([1] * 9, "mine will take about 3 hours.\n"),
        ([2**second for second in range(13)], ""),
        ([200] * 9, ""),
    ],
)
def test_only_a_slow_and_steady_pace_is_announced(rounds_by_second, message, monkeypatch, capsys):
    configuration = SimpleNamespace(label="mine")
    job = Job(configuration, range(10), (1000,), group=LaneGroup(SimpleNamespace(reason=""), None))
    monkeypatch.setattr(forecast, "time", SimpleNamespace(monotonic=itertools.count().__next__))
    watcher = forecast.Forecast([job], is_silent=False)
    for rounds in rounds_by_second:
        watcher.add(job.group, rounds)
    assert capsys.readouterr().err == message


def test_a_slow_learner_on_xla_is_named_with_the_reason(monkeypatch, capsys):
    class Outside(jb.bandits.Uniform):
        def act(self, state, context, key):
            return jb.Decision(jax.pure_callback(lambda: np.int32(0), jax.ShapeDtypeStruct((), np.int32)))

    # Each call of the compiled code seems to take a minute, and plays one round.
    monkeypatch.setattr(forecast, "time", SimpleNamespace(monotonic=itertools.count(0, 60).__next__))
    monkeypatch.setattr(Runner, "_pace", lambda *_: None)
    jb.simulate(Outside(), world(3), 20, 1, progress=False)
    assert not capsys.readouterr().err
    jb.simulate(Outside(), world(3), 20, 1)
    assert re.fullmatch(
        r"Outside will take about 17 minutes. It runs on the xla .*callback.*\n", capsys.readouterr().err
    )
