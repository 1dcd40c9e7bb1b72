import io
import json
import re

import pandas as pd
import pytest
from typer.testing import CliRunner

import jaxbandits as jb
from jaxbandits.cli.catalogue import CLASSES
from jaxbandits.cli.main import DEMO_STUDY, app
from jaxbandits.cli.study_file import read_study
from tests.helpers import run_python

STUDY = """
horizon = 3
runs = 20
comparator = { switches = 1 }
[environment]
class = "Table"
path = "losses.csv"
bounds = [0, 5]
[[learners]]
class = "UCB1"
label = "[red]mine"
[[learners]]
class = "Restart"
base = { class = "Exp3" }
sweep = { base.eta = [0.1, 1], period = [2] }
"""


@pytest.fixture
def run(tmp_path):
    def run(study, command="run"):
        (tmp_path / "losses.csv").write_text("a,b\n0,5\n3,1\n2,0\n")
        (tmp_path / "study.toml").write_text(study, "utf-8-sig")
        return CliRunner().invoke(
            app, [command, str(tmp_path / "study.toml"), "--out", str(tmp_path / "out")]
        )

    return run


def test_a_study_file_gives_what_python_gives(run, tmp_path):
    done = run(STUDY)
    assert done.exit_code == 0 and "[red]mine" in done.stdout
    assert (tmp_path / "out" / "regret.png").read_bytes().startswith(b"\x89PNG")
    swept = jb.sweep(jb.reductions.Restart(jb.bandits.Exp3(), 2), base__eta=[0.1, 1])
    env = jb.envs.Table(losses=[[0, 5], [3, 1], [2, 0]], bounds=(0, 5))
    expected = jb.simulate([{"[red]mine": jb.bandits.UCB1()}, swept], env, 3, 20, comparator=jb.Switches(1))
    assert jb.load(tmp_path / "out").data.identical(expected.data)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('class = "UCB1"', 'class = "absent:Mine"', "learner 1: 'absent:Mine' cannot be imported"),
        ("horizon = 3", "horizon = [2, 4]", "the table has 3 rows"),
        ('"[red]mine"', '["a", "b"]', "label must be one text"),
        ("runs", "rnus", "Did you mean 'runs'"),
        ("horizon = 3", "", "'horizon' is missing"),
        ("horizon = 3", "horizon = 4", "the table has 3 rows"),
        ("horizon = 3", "horizon = = 3", "line 2"),
        ('"UCB1"', '"UCB"', "learner 1: class is 'UCB', which is unknown. Did you mean 'UCB"),
        ('"Exp3"', '"Exp3", rate = 1', "learner 2: base: A key is 'rate'"),
        ("losses.csv", "absent.csv", "absent.csv cannot be read"),
        ("[0.1, 1]", "[-1]", "eta is -1"),
    ],
)
def test_a_mistake_is_named_without_a_traceback(old, new, message, run, tmp_path):
    done = run(STUDY.replace(old, new))
    assert done.exit_code == 2 and message in done.stderr and not (tmp_path / "out").exists()


def test_a_failed_run_has_its_own_status_and_keeps_the_other_learners(run, tmp_path):
    done = run(STUDY.replace('class = "UCB1"', 'class = "tests.helpers:FixedArm"\narm = 2'))
    assert done.exit_code == 1 and "[red]mine failed numerically in run 0, round 1" in done.stderr
    assert "Restart" in done.stdout and len(jb.load(tmp_path / "out").summary()) == 2


def test_the_bundled_study_is_valid():
    study = read_study(DEMO_STUDY)
    assert study["runs"] == 100_000
    assert (jb.simulate(**study | {"runs": 10, "backend": "fused"}).data["backend"] == "fused").all()


TUNING = """
horizon = 100
runs = 300
[[environment]]
class = "Bernoulli"
rewards = [0.4, 0.6]
[[environment]]
class = "Bernoulli"
rewards = [0.7, 0.2]
[[learners]]
class = "UCB1"
[tune]
wrt = ["c"]
objective = { cvar = 0.8 }
over = "worst"
steps = 5
"""


def test_tune_gives_what_python_gives_and_keeps_an_earlier_tuning(run, tmp_path):
    family = [jb.envs.Bernoulli(rewards=means) for means in ([0.4, 0.6], [0.7, 0.2])]
    expected = jb.tune(
        jb.bandits.UCB1(), family, "c", horizon=100, runs=300, objective=jb.CVaR(0.8), over="worst", steps=5
    )
    for _ in range(2):
        done = run(TUNING, "tune")
        assert done.exit_code == 0 and done.stdout == f"{expected}\n"
    refused = run(TUNING.replace("steps = 5", "steps = 50"), "tune")
    assert refused.exit_code == 2 and "another tuning" in refused.stderr
    stored = json.loads((tmp_path / "out" / "tuning.json").read_text())
    assert stored["learner"]["c"] == expected.learner.c and len(stored["history"]["c"]) == 5
    assert (tmp_path / "out" / "tuning.png").exists()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("steps", "stesp", "Did you mean 'steps'"),
        ('["c"]', '["eta"]', "must be one of: c"),
        ("0.8", "80", "level must"),
        ("runs = 300", "until_stderr = 0.1", "no use for the key 'until_stderr'"),
    ],
)
def test_a_mistake_in_a_tuning_is_named(old, new, message, run):
    done = run(TUNING.replace(old, new), "tune")
    assert done.exit_code == 2 and message in done.stderr


def invoke(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


SEVERAL = """
horizon = [50, 200]
runs = 200
[[environment]]
class = "Bernoulli"
rewards = [0.2, 0.8]
label = "../wide gap"
[[environment]]
class = "Adaptive"
arms = 2
losses = { import = "my_study_parts:punish" }
[[learners]]
class = "my_study_parts:Second"
label = "=1+1"
[[learners]]
class = "Exp3"
sweep = { eta = [0.01, 0.1] }
"""
PARTS = """
from tests.helpers import FixedArm

class Second(FixedArm):
    arm: float = 1

def punish(past):
    return past.recent.mean(0)
"""


def test_several_worlds_and_horizons_with_a_users_own_code(run, tmp_path):
    (tmp_path / "my_study_parts.py").write_text(PARTS)
    done, out = run(SEVERAL), tmp_path / "out"
    assert done.exit_code == 0 and done.stdout.count("Growth exponent") == 2 and "rounds/s" not in done.stderr
    assert sorted(path.name for path in out.iterdir()) == ["Adaptive-2", "_wide_gap", "blocks"]
    assert (out / "_wide_gap" / "horizons.png").exists()

    table = pd.read_csv(io.StringIO(invoke("summary", out, "--format", "csv").stdout), index_col=[0, 1, 2])
    expected = jb.simulate(jb.bandits.Exp3(0.1), jb.envs.Bernoulli(rewards=[0.2, 0.8]), 200, 200).summary()
    assert table.loc["_wide_gap", 200, "Exp3(eta=0.1)"]["mean"] == pytest.approx(
        expected["mean"].item(), rel=1e-14
    )
    assert len(table) == 12 and "'=1+1" in table.index.unique("learner")

    one = out / "_wide_gap" / "horizon-200"
    rows = json.loads(invoke("summary", one, "--format", "json", "--against", "=1+1").stdout)
    assert rows[1]["difference"] == pytest.approx(expected["mean"].item()) and rows[1]["wins"] == 0
    assert "cvar50" in invoke("summary", one, "--cvar", 0.5).stdout
    assert "exponent" in invoke("summary", out, "--growth", "--format", "latex").stdout

    for name, start, options in (
        ("a.pdf", b"%PDF", [one, "--log"]),
        ("b.svg", b"<?xml", [one, "--kind", "tail"]),
        ("c.png", b"\x89PNG", [one, "--sweep", "eta"]),
        ("d.png", b"\x89PNG", [one.parent, "--kind", "horizons"]),
        ("e.png", b"\x89PNG", [out]),
    ):
        assert invoke("plot", *options, "--out", tmp_path / name).exit_code == 0
        assert (tmp_path / name).read_bytes().startswith(start)
    for arguments, message in (
        (["plot", out, "--col", "horizn"], "Did you mean 'horizon'"),
        (["plot", one, "--log", "--kind", "tail"], "Choose one of"),
        (["plot", one, "--sweep", "eat"], "Did you mean 'eta'"),
        (["plot", one, "--out", tmp_path / "a.doc"], ".pdf"),
        (["summary", one, "--growth"], "two or more results"),
        (["summary", tmp_path / "absent"], "no result at"),
    ):
        refused = invoke(*arguments)
        assert refused.exit_code == 2 and message in refused.stderr


def test_init_writes_a_study_that_runs_and_never_overwrites(tmp_path):
    path = tmp_path / "study.toml"
    assert invoke("init", path).exit_code == 0
    assert len(jb.simulate(**read_study(path) | {"runs": 2, "horizon": 10}).summary()) == 5
    path.write_text("mine")
    assert invoke("init", path).exit_code == 2 and path.read_text() == "mine"


def test_list_says_which_fit_which():
    assert set(CLASSES) - set(re.findall(r"\w+", invoke("list").stdout)) == {
        *jb.domains.__all__,
        "RandomActions",
    }
    fitting = re.findall(r"\w+", invoke("list", "RiverSwim").stdout)
    assert "UCBVI" in fitting and "Restart" in fitting and "Exp3" not in fitting
    fitting = re.findall(r"\w+", invoke("list", "Hedge").stdout)
    assert "Forecasts" in fitting and "RiverSwim" not in fitting


def test_describe_gives_the_rule_defaults_source_and_guarantee():
    text = invoke("describe", "MsMwC").stdout
    assert all(
        part in text
        for part in (
            "Guarantee:\n    Regret",
            "mirror steps",
            "prediction = 'none'",
            "correction=32",
            "Algorithm 10",
        )
    )
    assert all(invoke("describe", name).exit_code == 0 for name in CLASSES)
    refused = invoke("describe", "Exp33")
    assert refused.exit_code == 2 and "Did you mean 'Exp3'" in refused.stderr


def test_commands_load_only_the_libraries_that_they_need(tmp_path):
    code = f"""
import sys
from jaxbandits.cli.main import app
def call(*arguments):
    assert not app(list(arguments), standalone_mode=False)
    print("loaded", *(name for name in ("jax", "numpy", "matplotlib") if name in sys.modules))
call("--help")
call("init", {str(tmp_path / "study.toml")!r})
call("summary", "tests/data/format-1.nc")
call("plot", "tests/data/format-1.nc", "--out", {str(tmp_path / "regret.png")!r})
"""
    assert re.findall("^loaded(.*)", run_python(code), re.M) == ["", "", " numpy", " numpy matplotlib"]


def test_a_sweep_over_bases(run):
    done = run(STUDY.replace("base.eta = [0.1, 1]", 'base = [{ class = "UCB1" }, { class = "Uniform" }]'))
    assert done.exit_code == 0 and "base=Uniform()" in done.stdout
    refused = run(STUDY.replace("horizon = 3", "horizon = [2, 3]"))
    assert refused.exit_code == 2 and "another study" in refused.stderr


def test_the_version_is_shown():
    assert invoke("--version").stdout == f"jaxbandits {jb.__version__}\n"


SWEPT = """
horizon = 20
runs = 4
record = { pulls = "Pulls", share = { class = "BestActionRate", cumulative = true } }
[environment]
class = "Gaussian"
rewards = [0.4, 0.6]
sweep = { sigma = [0.1, 0.5] }
[[learners]]
class = "UCB1"
sigma = 1
"""


def test_a_study_file_records_and_sweeps_its_environment(tmp_path):
    (tmp_path / "study.toml").write_text(SWEPT)
    assert "sigma=0.5: Regret" in invoke("run", tmp_path / "study.toml", "--out", tmp_path / "out").stdout
    record = {"pulls": jb.metrics.Pulls(), "share": jb.metrics.BestActionRate(cumulative=True)}
    env = jb.envs.Gaussian(rewards=[0.4, 0.6])
    expected = jb.grid(jb.bandits.UCB1(sigma=1), env, sigma=[0.1, 0.5], horizon=20, runs=4, record=record)
    assert jb.load(tmp_path / "out").data.identical(expected.data)
    assert (tmp_path / "out" / "sigma-0.5" / "regret.png").exists()
    (tmp_path / "study.toml").write_text(SWEPT.replace("[environment]", "[[environment]]"))
    worlds = read_study(tmp_path / "study.toml")["world"]
    assert [(name, env.sigma) for name, env in worlds.items()] == [
        ("Gaussian-1-sigma-0.1", 0.1),
        ("Gaussian-1-sigma-0.5", 0.5),
    ]


@pytest.mark.parametrize(
    ("method", "edited"),
    [
        ("update", lambda self, state, *rest: state),
        ("resolve", lambda self, problem: self.with_defaults(eta=0.2)),
    ],
)
def test_a_tuning_is_not_overwritten_after_an_edit_to_the_users_code(method, edited, tmp_path, monkeypatch):
    study = 'horizon = 9\nruns = 8\n[tune]\nsteps = 1\n[environment]\nclass = "Bernoulli"\nlosses = [0, 1]\n'
    (tmp_path / "study.toml").write_text(study + '[[learners]]\nclass = "Exp3"\n')
    command = ["tune", str(tmp_path / "study.toml"), "--out", str(tmp_path)]
    assert [CliRunner().invoke(app, command).exit_code for _ in range(2)] == [0, 0]
    monkeypatch.setattr(jb.bandits.Exp3, method, edited)
    done = CliRunner().invoke(app, command)
    assert done.exit_code == 2 and "another tuning, whose code or data differs" in done.stderr
