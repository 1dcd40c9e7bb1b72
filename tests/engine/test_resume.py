import functools
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxbandits as jb
from jaxbandits.core.module import describe
from jaxbandits.engine.runner import Runner
from jaxbandits.results.curves import Curves
from jaxbandits.results.folder import unpacked
from jaxbandits.study import store
from tests.helpers import ROOT, FixedArm

ARMS = jb.envs.Bernoulli(rewards=[0.4, 0.6])
LINEUP = {"a/b": jb.bandits.Exp3(), "UCB1": jb.bandits.UCB1()}


@pytest.fixture
def played(monkeypatch):
    """The number of runs in each block that is played."""
    sizes, play = [], Runner._play_block

    def counted(self, jobs, task, *rest):
        sizes.append(sum(len(span.runs) for span in task.spans))
        return play(self, jobs, task, *rest)

    monkeypatch.setattr(Runner, "_play_block", counted)
    return sizes


def contents(path):
    return {file: file.read_bytes() for file in path.rglob("*") if file.is_file() and file.name != "lock"}


def test_more_runs_and_more_learners_cost_only_what_is_new(tmp_path, played):
    for lineup, runs, new in (
        ({"UCB1": LINEUP["UCB1"]}, 30, 30),
        (LINEUP, 700, 1370),
        (LINEUP, 1500, 1600),
        (LINEUP, 1500, 0),
    ):
        played.clear()
        result = jb.simulate(lineup, ARMS, 50, runs, out=tmp_path)
        assert sum(played) == new
        assert result.data.identical(jb.simulate(lineup, ARMS, 50, runs).data)
        assert jb.load(tmp_path).data.identical(result.data)


def test_auto_goes_on_with_the_recorded_back_end(tmp_path):
    jb.simulate(LINEUP["UCB1"], ARMS, 20, 10, backend="xla", out=tmp_path)
    resumed = jb.simulate(LINEUP["UCB1"], ARMS, 20, 30, out=tmp_path)
    assert resumed.data.identical(jb.simulate(LINEUP["UCB1"], ARMS, 20, 30, backend="xla").data)


def test_a_full_disk_and_a_damaged_block_lose_nothing_else(tmp_path, played, monkeypatch):
    calls = iter(range(4))

    def sync(descriptor):
        if next(calls, None) is None:
            raise OSError(28, "No space left on device")

    study = (LINEUP["UCB1"], ARMS, 20, 1000)
    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(os, "fsync", sync)
        patch.setattr(store, "_LEAST_SECONDS", 0)
        patch.setattr(store, "_SHARE_OF_TIME", 0)
        jb.simulate(*study, block_size=100, out=tmp_path)
    assert sorted(file.name for file in (tmp_path / "blocks" / "0").iterdir()) == [
        "0-100.npz",
        "100-200.npz",
        "200-300.npz",
    ]
    damaged = tmp_path / "blocks" / "0" / "200-300.npz"
    damaged.write_bytes(damaged.read_bytes()[:500] + b"\xff" * 8 + damaged.read_bytes()[508:])
    played.clear()
    resumed = jb.simulate(*study, out=tmp_path)
    assert sum(played) == 800 and resumed.data.identical(jb.simulate(*study).data)


def test_ctrl_c_keeps_every_finished_block(tmp_path, played, monkeypatch):
    add = Curves.add

    def interrupted(self, block):
        add(self, block)
        if self.seen == 600:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Curves, "add", interrupted)
        jb.simulate(LINEUP["UCB1"], ARMS, 20, 1000, block_size=100, out=tmp_path)
    played.clear()
    resumed = jb.simulate(LINEUP["UCB1"], ARMS, 20, 1000, out=tmp_path)
    assert sum(played) == 500 and resumed.data.identical(jb.simulate(LINEUP["UCB1"], ARMS, 20, 1000).data)


SLOWED = """
import sys, time
import jaxbandits as jb
from jaxbandits.engine.runner import Runner
play = Runner._play_block
Runner._play_block = lambda *arguments: time.sleep(0.3) or play(*arguments)
env = jb.envs.Bernoulli(rewards=[0.4, 0.6])
jb.simulate({"a/b": jb.bandits.Exp3()}, env, 50, 50_000, threads=1, block_size=70, out=sys.argv[1])
"""


def wait_for_blocks(path, process):
    while not list(path.glob("blocks/0/*.npz")):
        assert process.poll() is None
        time.sleep(0.05)


def test_a_killed_study_holds_its_folder_until_then_and_resumes(tmp_path, played):
    study = (LINEUP, ARMS, 50, 50_000)
    with subprocess.Popen([sys.executable, "-c", SLOWED, tmp_path], cwd=ROOT) as process:
        try:
            wait_for_blocks(tmp_path, process)
            with pytest.raises(jb.InputError, match="Another process is writing"):
                jb.simulate(*study, out=tmp_path)
        finally:
            process.send_signal(signal.SIGKILL)
    resumed = jb.simulate(*study, out=tmp_path)
    assert 50_000 < sum(played) < 100_000 and resumed.data.identical(jb.simulate(*study).data)


class Edited(jb.bandits.UCB1):
    gains_from_float32 = True

    def update(self, state, decision, feedback, key):
        return super().update(state, decision, feedback / 2, key)


Edited.__name__ = "UCB1"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"seed": 1}, "whose seed differs"),
        ({"horizon": 11}, "whose horizon differs"),
        ({"env": jb.envs.Bernoulli(rewards=[0.4, 0.7])}, "whose environment differs"),
        ({"checkpoints": [3]}, "set of checkpoints differs"),
        ({"keep_curves": 1}, "keep_curves differs"),
        ({"runs": 4}, "holds 5 runs"),
        ({"backend": "xla"}, "differs in its back end"),
        ({"learners": {"a/b": LINEUP["a/b"]}}, "learner 'UCB1', which this one lacks"),
        ({"learners": LINEUP | {"UCB1": jb.bandits.UCB1(c=1)}}, "'UCB1' differs in its hyperparameters"),
        ({"learners": LINEUP | {"UCB1": Edited()}}, "'UCB1' differs in its code"),
    ],
)
def test_another_study_is_refused_and_nothing_changes(change, message, tmp_path):
    study = {"learners": LINEUP, "env": ARMS, "horizon": 10, "runs": 5, "backend": "fused", "out": tmp_path}
    jb.simulate(**study)
    before = contents(tmp_path)
    with pytest.raises(jb.InputError, match=message):
        jb.simulate(**study | change)
    assert contents(tmp_path) == before


def test_a_result_from_elsewhere_is_never_replaced(tmp_path):
    jb.simulate(LINEUP, ARMS, 10).save(tmp_path / "result.nc")
    with pytest.raises(jb.InputError, match="no blocks to go on from"):
        jb.simulate(LINEUP, ARMS, 10, out=tmp_path)
    with pytest.raises(jb.InputError, match="out must be a folder"):
        jb.simulate(LINEUP, ARMS, 10, out=tmp_path / "result.nc")


def test_an_unfinished_folder_of_format_1_loads():
    result = jb.load(Path(__file__).parents[1] / "data" / "blocks-1")
    assert not result.is_finished and "unfinished" in repr(result) and "first arm 4" in repr(result)
    np.testing.assert_allclose(result.data["mean_regret"], [0.25 * np.arange(1, 11)])
    np.testing.assert_allclose(result.data["final_regret"], [[2.5] * 4])


class Hoarder(FixedArm):
    def init(self, problem, key):
        return jnp.zeros((2**20, 2**20))

    def update(self, state, decision, feedback, key):
        return state


def test_what_cannot_fit_is_refused_with_its_size():
    with pytest.raises(jb.InputError, match=r"1,000,000,000 runs of 5,000 learners would take [\d,.]+ GiB"):
        jb.simulate([jb.bandits.UCB1()] * 5000, ARMS, 10, 10**9)
    with pytest.raises(jb.InputError, match=r"Hoarder keeps [\d,]+ MiB in each run"):
        jb.simulate(Hoarder(), ARMS, 10)


@pytest.mark.parametrize("backend", ["fused", "xla"])
def test_a_changed_global_is_noticed_by_the_cache_and_by_the_folder(backend, tmp_path):
    losses = np.array([0, 1.0])

    def adversary(past):
        return jax.jit(lambda t: jnp.array(losses.copy()) * (t >= 0))(past.t)

    def regret(**options):
        env = jb.envs.Adaptive(losses=adversary, arms=2)
        return (
            jb.simulate(jb.experts.Hedge(0), env, 20, backend=backend, **options).data["final_regret"].item()
        )

    assert regret(out=tmp_path) == regret(out=tmp_path) == 10
    losses[1] = 0.1
    assert regret() == pytest.approx(1)
    with pytest.raises(jb.InputError, match="differs in its code or data"):
        regret(out=tmp_path)


def test_a_function_is_described_without_its_address():
    assert "0x" not in describe(functools.partial(contents, 1))


def test_a_failed_learner_can_be_replaced(tmp_path, played):
    with pytest.raises(jb.NumericalError):
        jb.simulate({"mine": FixedArm(5)} | LINEUP, ARMS, 10, 5, out=tmp_path)
    played.clear()
    mended = jb.simulate({"mine": FixedArm(1)} | LINEUP, ARMS, 10, 5, out=tmp_path)
    assert sum(played) == 5 and mended.data.identical(
        jb.simulate({"mine": FixedArm(1)} | LINEUP, ARMS, 10, 5).data
    )


def test_horizons_of_different_studies_never_share_a_folder(tmp_path):
    jb.growth({"mine": jb.bandits.Exp3(0.1)}, ARMS, [5, 10], 5, out=tmp_path)
    with pytest.raises(jb.InputError, match="learner 'mine' differs"):
        jb.growth({"mine": jb.bandits.Exp3(1)}, ARMS, [20, 40], 5, out=tmp_path)
    with pytest.raises(jb.InputError, match="several horizons"):
        jb.simulate(LINEUP, ARMS, 10, out=tmp_path)
    with pytest.raises(jb.InputError, match="list of horizons or other axes differs"):
        jb.growth({"mine": jb.bandits.Exp3(0.1)}, ARMS, [5, 10], 5, out=tmp_path / "horizon-5")


def test_a_result_whose_blocks_are_gone_is_still_guarded(tmp_path):
    study = {"learners": LINEUP, "env": ARMS, "horizon": 10, "runs": 5, "out": tmp_path}
    result = jb.simulate(**study)
    for block in tmp_path.rglob("*.npz"):
        block.unlink()
    for change in ({"seed": 7}, {"learners": LINEUP | {"UCB1": jb.bandits.UCB1(c=1)}}):
        with pytest.raises(jb.InputError, match="holds another study"):
            jb.simulate(**study | change)
    assert jb.load(tmp_path).data.identical(result.data) and jb.simulate(**study).data.identical(result.data)


def test_a_damaged_result_is_refused_and_rebuilt_from_the_blocks(tmp_path, played):
    study, file = (LINEUP["UCB1"], ARMS, 20, 30_000), tmp_path / "result.nc"
    result, whole = jb.simulate(*study, out=tmp_path), file.read_bytes()
    middle = len(whole) // 2
    for damaged in (whole[:1000], whole[:middle] + bytes(4096) + whole[middle + 4096 :]):
        file.write_bytes(damaged)
        with pytest.raises(jb.InputError, match="damaged"):
            jb.load(file)
        assert jb.load(tmp_path).data.identical(result.data)
        played.clear()
        jb.simulate(*study, out=tmp_path)
        assert not played and jb.load(tmp_path).data.identical(result.data)


def test_no_flipped_bit_in_a_block_crashes_or_changes_a_resume(tmp_path):
    jb.simulate(LINEUP["UCB1"], ARMS, 3, 2, out=tmp_path)
    (file,), stored = tmp_path.rglob("*.npz"), store.StudyFolder(tmp_path)
    whole = file.read_bytes()
    expected = unpacked(whole)
    for bit in np.random.default_rng(0).choice(8 * len(whole), 1000, replace=False):
        damaged = bytearray(whole)
        damaged[bit // 8] ^= 1 << bit % 8
        file.write_bytes(damaged)
        for content in stored.stored_blocks("UCB1", 2):
            np.testing.assert_equal(unpacked(content), expected)


def test_another_function_behind_a_callback_is_not_taken_for_the_old_one():
    def playing(arm):
        return lambda: np.int32(arm)

    class Calling(FixedArm):
        def act(self, state, context, key):
            return jb.Decision(jax.pure_callback(choose, jax.ShapeDtypeStruct((), jnp.int32)))

    for arm, expected in ((0, 2), (1, 0)):
        choose = playing(arm)
        assert jb.simulate(Calling(), ARMS, 10).data["final_regret"].item() == pytest.approx(expected)
