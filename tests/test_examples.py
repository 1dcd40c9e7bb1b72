"""Every script in `examples/` at a tiny size, and the statistics that they share."""

import importlib
import re

import numpy as np
import pytest
from PIL import Image

import jaxbandits as jb
from examples import evidence, experiments_section, olo_masters
from examples.baselines import (
    botw_phases,
    changing_arms,
    corruption_budgets,
    end_of_optimism,
    heavy_tails,
    labelled_file,
    master_changes,
    mdp_learners,
    mdp_river_swim,
)
from examples.evidence import Exponent, Label, Ratio, Regrets
from tests.helpers import ROOT

pytestmark = pytest.mark.slow

# For each study: its tiny size, a check, a row of it, and a row that has over twice that regret.
STUDIES = {
    "impossible_tuning": ({}, "A quiet best expert", ("MsMwC", "published"), ("Prod", "baseline")),
    "expert_masters": (
        {"horizons": (1000, 2000)},
        "Others of scale c",
        ("MultiScaleMaster", "published"),
        ("MsMwC", "baseline"),
    ),
    "olo_masters": (
        {"horizons": (100, 200), "dimension": 2, "masters": olo_masters.MASTERS[-1:]},
        "Rank 1 in 2 dimensions",
        ("NewtonMaster", "practical"),
        ("NewtonMaster", "published"),
    ),
    "bandit_path_lengths": (
        {},
        "Every arm moves little",
        ("BroadOMD", "practical"),
        ("Exp3", "baseline"),
    ),
    "linear_path_lengths": (
        {},
        "A fixed path length",
        ("Optimistic, chasing", "one set"),
        ("SCRiBLe", "baseline"),
    ),
    "loss_predictors": (
        {"horizons": (500, 2000)},
        "An error of 1",
        ("Exp4OAR", "practical"),
        ("Exp4", "baseline"),
    ),
    "best_of_both_worlds": ({}, "Stochastic", ("BestOfBothOMD", "practical"), ("BestOfBothOMD", "published")),
    "best_of_three_worlds": ({}, "Stochastic", ("BOTW", "practical"), ("BOTW", "published")),
    "unknown_corruption": ({}, "Elimination, C = 3√T", ("Cobe", "practical"), ("bare", "baseline")),
    "dilated_bonuses": (
        {"horizons": (500, 1000), "locks": [3]},
        "Without a simulator",
        ("DilatedLinearMDP", "practical"),
        ("UniformPolicy", "baseline"),
    ),
    "dynamic_regret": ({}, "UCB1, three changes", ("Master", "practical"), ("bare", "baseline")),
    "bandit_small_loss": (
        {"runs": 200},
        "Exp3's trap",
        ("IncreasingRateOMD", "practical"),
        ("Exp3", "baseline"),
    ),
    "linear_small_loss": ({}, "L* = √T", ("LiftedSCRiBLe", "practical"), ("SCRiBLe", "baseline")),
    "mdp_small_loss": (
        {"horizons": (1000, 100_000)},
        "L* = √T",
        ("LogBarrierREPS", "practical"),
        ("LogBarrierREPS", "published"),
    ),
}
CLAIMS = (ROOT / "docs" / "claims.md").read_text("utf-8")


def test_every_script_is_tested_and_every_study_is_on_the_page():
    def scripts(folder):
        return {path.stem for path in (ROOT / folder).glob("*.py")}

    assert scripts("examples") == {"evidence", "experiments_section", *STUDIES}
    assert scripts("examples/baselines") <= set(globals())
    assert set(re.findall(r"python -m examples\.(\w+)`", CLAIMS)) - {"NAME"} == set(STUDIES)
    assert {path.stem for path in (ROOT / "docs" / "figures").glob("*.png")} >= set(STUDIES)


@pytest.mark.parametrize("name", STUDIES)
def test_a_study_prints_its_tables_and_saves_its_figure(name, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    size, check, better, worse = STUDIES[name]
    table = importlib.import_module(f"examples.{name}").main(**{"horizons": (3000, 30_000), "runs": 8} | size)
    assert 2 * table.loc[(check, *better), "regret"] < table.loc[(check, *worse), "regret"]
    assert (table["low"] <= table["value"]).all() and (table["value"] <= table["high"]).all()
    assert set(table["visible"]) & {"yes", "no", "unclear"}
    printed = capsys.readouterr().out
    assert len(re.findall(r"\| -?[\d.]+ \(-?[\d.]+ to -?[\d.]+\) \|", printed)) == len(table)
    with Image.open(tmp_path / "docs" / "figures" / f"{name}.png") as figure:
        assert len(figure.getcolors()) > 20


def test_an_experiments_section_takes_under_sixty_lines(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    regret = experiments_section.main(horizons=(300, 1000), runs=100).summary()["mean"][8, 1000]
    assert regret["Ours"] < 0.9 * regret["UCB1"]
    out = tmp_path / "experiments-output"
    assert [path.read_bytes()[:4] for path in out.glob("*.pdf")] == [b"%PDF"] * 4
    assert (out / "table.tex").read_text().count(r"\pm") == 9
    assert len((ROOT / "examples" / "experiments_section.py").read_text("utf-8").splitlines()) < 60


def test_an_exponent_and_its_interval_are_those_of_growth(arms):
    learner, horizons = jb.bandits.Exp3(), [100, 300, 1000]
    (regrets,) = evidence.play(evidence.one_set(learner), [arms], horizons, 400).values()
    value, low, high = Exponent("", {}, 0, 1).measure(regrets)
    expected = jb.growth(learner, arms, horizons, 400).summary().iloc[0]
    assert value == pytest.approx(expected["exponent"])
    assert high - low == pytest.approx(expected["high"] - expected["low"], rel=0.1)


@pytest.mark.parametrize(("runs", "quantile"), [(8, None), (128, 0.95)])
def test_intervals_cover_the_truth(runs, quantile, monkeypatch):
    monkeypatch.setattr(evidence, "RESAMPLES", 100)
    random, sizes, trials = np.random.default_rng(0), np.array([1e2, 1e4]), 200
    covered = np.zeros(2)
    for _ in range(trials):
        # The second world is the worse one.
        scales = sizes[:, None, None] ** 0.5 * np.array([1, 3])[:, None]
        own, other = (Regrets(sizes, size * scales * random.gamma(8, size=(2, 2, runs))) for size in (1, 4))
        ratio = Ratio("", {Label("other", "baseline"): other}, "other", quantile=quantile)
        for place, (check, truth) in enumerate([(Exponent("", {}, 0, 1, quantile), 0.5), (ratio, 0.25)]):
            _, low, high = check.measure(own)
            covered[place] += low <= truth <= high
    assert (covered / trials > 0.95 - 3 * (0.95 * 0.05 / trials) ** 0.5).all() and (covered < trials).all()


@pytest.mark.parametrize(
    ("low", "high", "predicted", "rival", "expected"),
    [
        (0.1, 0.24, 0, 0.5, "yes"),
        (0.2, 0.3, 0, 0.5, "unclear"),
        (0.26, 0.3, 0, 0.5, "no"),
        (0.2, 0.3, 0.25, 0, "yes"),
        (0, 0.1, 0.25, 0, "no"),
    ],
)
def test_the_verdict(low, high, predicted, rival, expected):
    assert evidence.verdict(low, high, predicted, rival) == expected


def test_forgetting_pays_only_where_arms_change():
    plain, window = changing_arms.main(changing_arms.LEARNERS[0:4:3], runs=64).T.values.T
    assert window[0] < 0.8 * plain[0] and window[2] > 5 * plain[2]


def test_optimism_pays_more_as_epsilon_falls():
    table = end_of_optimism.main(horizon=100_000, runs=16)
    assert table["OFUL's second half"][0.1] > 1.3 * table["OFUL's second half"][0.2]
    assert np.ptp(table["c ln T"]) < 1


def test_a_labelled_file_is_learnt(tmp_path, capsys):
    rows = (f"{size},{'fern' if size < 2 else 'moss'}" for size in np.linspace(0, 4, 20).round(2) % 3.9)
    (tmp_path / "plants.csv").write_text("\n".join(["size,kind", *rows]))
    labelled_file.main(str(tmp_path / "plants.csv"), "kind")
    mistakes = re.findall(r"^\w+\(?\)? +([\d.]+) +[\d.]+$", capsys.readouterr().out, re.MULTILINE)
    assert len(mistakes) == 5 and max(map(float, mistakes)) < labelled_file.HORIZON / 5


def test_master_follows_a_climb_that_ucb1_misses():
    (row,) = (row for _, row in master_changes.main([(3, 0.2)], horizon=30_000).iterrows())
    assert row["MASTER"] < row["UCB1"] / 2


def test_mdp_learners_gain_on_uniform_play():
    short, long = mdp_learners.main(["QUCB"]).values
    assert (long < short / 2).all() and (short < 0.5).all()
    assert mdp_river_swim.main(["UCBVI"], runs_of_psrl=8).loc["UCBVI", "in the last tenth"] < 0.01


def test_botw_stays_in_phase_2_until_the_world_turns():
    table, waits = botw_phases.main(horizon=30_000, runs=16, change=15_000)
    assert table["runs in phase 2"].iloc[0] == len(waits) == 16
    assert not table["runs with a false alarm"].any()


def test_a_budget_hurts_the_bare_learners_most():
    honest, attacked = corruption_budgets.main((0, 1000), horizon=50_000, runs=8).T.iloc
    for base in ("Elimination", "OFUL"):
        assert honest[base] < honest[f"{base} in COBE"] and 2 * attacked[f"{base} in COBE"] < attacked[base]


def test_only_exp3_has_a_heavy_tail():
    tails = heavy_tails.main(runs=2000)[0.99]
    assert tails["Exp3"] > 5 * tails.drop("Exp3").max()
