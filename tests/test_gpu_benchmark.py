import pytest

from benchmarks.gpu import __main__ as command
from benchmarks.gpu import cases, parts, report
from tests.engine.test_gpu_studies import gpu  # noqa: F401
from tests.helpers import cpu_only, run_python
from tests.stand_in_driver import needs_stand_in


@cpu_only
def test_without_a_gpu_nothing_is_written(tmp_path):
    with pytest.raises(SystemExit, match="nothing was measured"):
        command.main(["--out", str(tmp_path / "figures.json")])
    assert not list(tmp_path.iterdir())


def test_a_first_part_that_fails_is_not_taken_for_a_missing_gpu(monkeypatch, tmp_path):
    monkeypatch.setitem(command.STAGES, "machine", (0, ["machine"]))
    with pytest.raises(SystemExit, match="nothing was measured: it was stopped after 0 s"):
        command.main(["--out", str(tmp_path / "figures.json")])


def test_the_benchmark_needs_none_of_the_packages_that_read_and_write_files():
    code = """
import sys
sys.modules.update(h5netcdf=None, h5py=None, openpyxl=None)
from benchmarks.gpu import cases, parts
cases.TIMED, cases.RUN_COUNTS = cases.TIMED[1:2], (1,)
print(len(list(parts.speeds("cpu"))))
"""
    assert run_python(code).strip() == "1"


def test_the_limits_add_up_to_under_eight_minutes():
    assert sum(seconds for seconds, _ in command.STAGES.values()) < 480


def test_a_part_that_overruns_or_crashes_is_a_fault():
    assert report.faults(command.run_stage(["machine"], 0)) == ["machine: it was stopped after 0 s"]
    assert report.faults(command.run_stage(["unknown"], 120)) == ["unknown: it ended with status 1"]


@pytest.mark.parametrize(
    ("kernel", "expected"), [((40, 40, 40), 400), ((0.5, 1, 2), 10), ((0.5, 20, 2000), None)]
)
def test_the_threshold_is_where_the_kernel_takes_the_lead_for_good(kernel, expected):
    sizes = {
        runs: {"cpu": {"seconds": runs / 10}, "kernel": {"seconds": seconds}}
        for runs, seconds in zip((10, 100, 1000), kernel, strict=True)
    }
    assert report.crossover(sizes) == (expected and pytest.approx(expected))


@needs_stand_in
@pytest.mark.slow
def test_a_dry_run_on_the_stand_in_driver_checks_and_times_every_path(gpu, monkeypatch):  # noqa: F811
    monkeypatch.setattr(cases, "TIMED", cases.TIMED[1:2])
    monkeypatch.setattr(cases, "RUN_COUNTS", (1,))
    monkeypatch.setattr(cases, "GRADIENT_SIZE", (100, 1000))
    rows = [*parts.describe_machine(), *parts.agreement("0", "100"), *parts.gradients()]
    timings = [row for path in (*parts.PATHS, "textbook") for row in parts.speeds(path)]
    text = "\n".join(report.lines(rows + timings))
    assert "5 of 5 checks agree" in text and not report.faults(rows) and gpu.launches
    assert len(timings) == 5 and "Exp3, 10 arms, T = 100 | 1 |" in text
    assert report.faults([{"check": "Exp3, xla", "agrees": False}]) == ["Exp3, xla: differs from the CPU"]
