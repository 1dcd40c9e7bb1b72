"""Two real processes, whose coordinator listens on loopback."""

import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager

import jax
import numpy as np
import pytest
from typer.testing import CliRunner

import jaxbandits as jb
from jaxbandits.cli.main import app
from jaxbandits.cli.study_file import read_study
from jaxbandits.engine.backends.fused import Kernels
from jaxbandits.results.curves import Curves, compressed
from jaxbandits.study.hosts import shares_of
from tests.engine.test_resume import wait_for_blocks
from tests.helpers import ROOT, cpu_only, run_python

pytestmark = cpu_only

STUDY = """
horizon = 40
runs = {runs}
{more}
[environment]
class = "Bernoulli"
rewards = [0.4, 0.6]
[[learners]]
class = "Exp3"
"""
# It reports how many runs it played.
COMMAND = """
import atexit, sys, time
from jaxbandits.cli.main import app
from jaxbandits.engine.runner import Runner
play, sizes, pause = Runner._play_block, [], float(sys.argv.pop(1))
def counted(self, jobs, task, *rest):
    sizes.extend(len(span.runs) for span in task.spans)
    time.sleep(pause)
    return play(self, jobs, task, *rest)
Runner._play_block = counted
atexit.register(lambda: print("played", sum(sizes)))
app()
"""


@contextmanager
def two_processes(command):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    with ExitStack() as stack:
        processes = []
        for number in range(2):
            arguments = [sys.executable, "-c", *map(str, command(address, number))]
            options = {"cwd": ROOT, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
            processes.append(stack.enter_context(subprocess.Popen(arguments, **options)))
            stack.callback(processes[-1].kill)
        yield processes


def command_line(folder, pause=0, patience=60):
    def command(address, number):
        joining = ["--coordinator", address, "--processes", 2, "--process", number, "--patience", patience]
        return [COMMAND, pause, "run", folder / "study.toml", "--out", folder / "out", *joining]

    return command


def alone(folder):
    return jb.simulate(**read_study(folder / "study.toml")).data


@pytest.mark.slow
def test_a_lost_worker_ends_the_study_and_two_new_ones_finish_it(tmp_path):
    (tmp_path / "study.toml").write_text(STUDY.format(runs=200_001, more="block_size = 1000"))
    with two_processes(command_line(tmp_path, pause=0.3, patience=10)) as (leader, worker):
        wait_for_blocks(tmp_path / "out", leader)
        worker.kill()
        error = leader.communicate(timeout=120)[1]
    assert leader.returncode != 0 and "heartbeat" in error and not (tmp_path / "out" / "result.nc").exists()

    with two_processes(command_line(tmp_path)) as processes:
        outputs = [process.communicate(timeout=300) for process in processes]
    assert [process.returncode for process in processes] == [0, 0], outputs
    first, second = (int(output.split()[-1]) for output, _ in outputs)
    assert first + second < 200_001 and abs(first - second) <= 2048
    assert ["Regret after" in output for output, _ in outputs] == [True, False]
    assert jb.load(tmp_path / "out").data.identical(alone(tmp_path))


@pytest.mark.slow
def test_sigterm_stops_a_joined_process(tmp_path):
    (tmp_path / "study.toml").write_text(STUDY.format(runs=10**6, more="block_size = 1000"))
    with two_processes(command_line(tmp_path, pause=0.3)) as (leader, worker):
        wait_for_blocks(tmp_path / "out", leader)
        for process in (worker, leader):
            process.terminate()
            assert process.wait(timeout=20) == -signal.SIGTERM


SCRIPT = """
import sys, jax, pytest
address, number, out = sys.argv[1], int(sys.argv[2]), sys.argv[3]
jax.config.update("jax_cpu_collectives_implementation", None)
jax.distributed.initialize(address, 2, number, coordinator_bind_address=address,
                           cluster_detection_method="deactivate")
import jaxbandits as jb
from tests.helpers import FixedArm
env, learner = jb.envs.Bernoulli(rewards=[0.4, 0.6]), jb.bandits.Exp3()
jb.simulate(learner, env, 40, 7, out=out)
jb.simulate(learner, env, 40, 3000, out=out).save(f"{out}/{number}.nc")
jb.simulate(learner, env, 40, 200, backend="xla").save(f"{out}/xla-{number}.nc")
# Each share has many parts.
assert jb.simulate(learner, env, 40, 30_000, keep_curves=30_000).data["curves"][0, :, -1].values.tolist() == (
    jb.simulate(learner, env, 40, 30_000).data["final_regret"][0].values.tolist()
)
sweep = jb.sweep(learner, eta=[0.01 * k for k in range(1, 10)])
options = {"horizon": 40, "runs": 30, "record": {"pulls": jb.metrics.Pulls()}}
jb.grid(sweep, env, rewards={"a": [0.4, 0.6], "b": [0.9, 0.1]}, out=f"{out}/grid", **options)
with pytest.raises(jb.InputError, match="Processes 0 and 1 .* seed differs"):
    jb.simulate(learner, env, 40, seed=number)
with pytest.raises(jb.InputError, match="horizon differs"):
    jb.simulate(learner, env, 41, 3000, out=out)
with pytest.raises(jb.NumericalError, match="run 0, round 1"):
    jb.simulate(FixedArm(5), env, 40, 10)
"""


def test_from_python_every_process_has_the_result_or_the_error(tmp_path):
    with two_processes(lambda address, number: [SCRIPT, address, number, tmp_path]) as processes:
        errors = [process.communicate(timeout=300)[1] for process in processes]
    assert [process.returncode for process in processes] == [0, 0], errors
    study = (jb.bandits.Exp3(), jb.envs.Bernoulli(rewards=[0.4, 0.6]), 40)
    sweep = jb.sweep(study[0], eta=[0.01 * k for k in range(1, 10)])
    options = {"horizon": 40, "runs": 30, "record": {"pulls": jb.metrics.Pulls()}}
    grid = jb.grid(sweep, study[1], rewards={"a": [0.4, 0.6], "b": [0.9, 0.1]}, **options)
    assert jb.load(tmp_path / "grid").data.identical(grid.data)
    for number in range(2):
        assert jb.load(tmp_path / f"{number}.nc").data.identical(jb.simulate(*study, 3000).data)
        assert jb.load(tmp_path / f"xla-{number}.nc").data.identical(
            jb.simulate(*study, 200, backend="xla").data
        )


@pytest.mark.parametrize("first", [0, 7, 512, 1000])
def test_compressed_blocks_give_the_same_moments(first):
    regrets = np.random.default_rng(0).normal(size=(5, 2500))
    plain, shared = Curves(5, 2500, 600), Curves(5, 2500, 600)
    plain.add(regrets)
    for block in [regrets[:, :first]] * bool(first) + list(
        compressed(np.array_split(regrets[:, first:], 9, 1), first, 600)
    ):
        shared.add(block)
    np.testing.assert_array_equal(shared.mean_and_stderr(), plain.mean_and_stderr())
    for name in ("final", "kept"):
        np.testing.assert_array_equal(getattr(shared, name), getattr(plain, name))


def test_with_no_coordinator_jax_is_left_to_find_the_cluster(monkeypatch):
    def initialize(**options):
        assert set(options) == {"heartbeat_timeout_seconds", "shutdown_timeout_seconds"}
        raise ValueError("coordinator_address should be defined.")

    monkeypatch.setattr(jax.distributed, "initialize", initialize)
    monkeypatch.setattr(jax.config, "update", lambda *setting: None)
    for options, message in ((["--distributed"], "No cluster was found"), (["--processes", "2"], "together")):
        done = CliRunner().invoke(app, ["run", "--demo", *options])
        assert done.exit_code == 2 and message in done.stderr


JOINING = """
import jax
from jax._src import distributed
from jaxbandits.cli.cluster import join_hosts
def unreachable(*arguments, **options):
    raise ConnectionError
distributed._jax.get_distributed_runtime_client = unreachable
try:
    join_hosts(None, None, None, 60)
except ConnectionError:
    print(jax.config.values["jax_cuda_visible_devices"])
"""


@pytest.mark.parametrize(("tasks", "local_number", "visible"), [(8, 0, "all"), (64, 3, "3")])
def test_under_slurm_a_process_has_its_share_of_the_nodes_gpus(tasks, local_number, visible):
    job = {"JOB_ID": 1, "STEP_NODELIST": "localhost", "STEP_NUM_NODES": 8, "PROCID": 3}
    job |= {"NTASKS": tasks, "LOCALID": local_number}
    assert (
        run_python(JOINING, **{f"SLURM_{name}": str(value) for name, value in job.items()}).strip() == visible
    )


@pytest.mark.parametrize("runs", [range(10**7), range(10**8), range(777, 10**9)], ids=str)
def test_eight_hosts_of_eight_gpus_each_play_an_eighth_of_the_blocks(runs):
    gpus = Kernels("fused", "gpu", "H100", 8, 512, 2**14, 2**20, ())
    alone = len(list(gpus.blocks(runs, 1, None)))
    shares = shares_of(runs, 8, gpus.capacity(1, None), gpus.width)
    for host in range(8):
        blocks = [block for share in shares[host::8] for block in gpus.blocks(share, 1, None)]
        # Each GPU plays as many, so the count is rounded up to a multiple of eight.
        assert len(blocks) < alone / 8 + 8
        assert sum(map(len, blocks)) == pytest.approx(len(runs) / 8, rel=0.01)


def test_shares_and_blocks_cover_the_runs_and_split_no_tile():
    random = np.random.default_rng(0)
    for _ in range(300):
        first, count = (int(10 ** random.uniform(0, 5)) for _ in range(2))
        runs, width = range(first - 1, first + count), 2 ** int(random.integers(3, 12))
        processes, threads, tiles = random.integers(1, 9, 3).tolist()
        backend = Kernels("fused", "cpu", "cpu", 1, width, width, tiles * width, ())
        shares = shares_of(runs, processes, backend.capacity(threads, None), width)
        blocks = [block for share in shares for block in backend.blocks(share, threads, None)]
        assert [runs.start, *(block.stop for block in blocks)] == [
            *(block.start for block in blocks),
            runs.stop,
        ]
        assert all(0 < len(block) <= tiles * width for block in blocks)
        assert all(block.start % width == 0 for block in blocks[1:])
