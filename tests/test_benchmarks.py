import json

import pytest

import jaxbandits as jb
from benchmarks import report, runner
from benchmarks.__main__ import main
from benchmarks.case import Study
from benchmarks.cases import CASES, TIMINGS
from benchmarks.figures import Figures, MixedMachinesError, publish, published
from benchmarks.groups import GROUPS, group_cases
from benchmarks.peers.catalogue import PEERS
from benchmarks.ratios import faults, ratio, score
from benchmarks.worlds import arms
from tests.helpers import cpu_only

FAMILIES = (jb.experts, jb.olo, jb.bandits, jb.contextual, jb.linear, jb.mdp, jb.reductions)


def classes_in(*sections):
    return {
        type(case.learner if isinstance(case.learner, jb.Learner) else case.build()[0][0])
        for case in CASES.values()
        if case.section in sections
    }


@pytest.mark.parametrize("section", TIMINGS)
def test_every_public_learner_has_a_case_of_each_size(section):
    public = {each for family in FAMILIES for each in vars(family).values() if isinstance(each, type)}
    assert classes_in(section) == {each for each in public if issubclass(each, jb.Learner)}


def test_every_family_meets_a_rival():
    raced = classes_in(*GROUPS)
    assert all(any(each.__name__ in family.__all__ for each in raced) for family in FAMILIES)


def test_the_groups_have_the_sizes_that_their_titles_state():
    for case in group_cases():
        if case.section == "many":
            assert case.runs >= 1000
        elif case.section == "large":
            assert 1 <= case.runs <= 8
        elif case.sweep:
            assert 10 <= case.runs <= 20
        elif case.section == "few":
            assert 20 <= case.runs <= 100 and 10**5 <= case.horizon <= 10**6
    assert len({case.algorithm for case in group_cases() if case.section == "plain"}) == 6


def test_every_shared_algorithm_meets_its_peers():
    met = {case.label for case in CASES.values() if case.section == "peers"}
    assert met == {algorithm for peer in PEERS.values() for algorithm in peer.algorithms}


def timing(speed, regret=100.0):
    return {"rounds_per_second": speed, "runs": 200, "regret": regret, "spread": 10.0}


def recorded(**rivals):
    return timing(1.0) | {"backend": "fused", "precision": "float32", "rivals": rivals}


def study(label="UCB1", size=2, section="many"):
    return Study(section, label, jb.bandits.UCB1(), arms(size), 100, 1000)


def beside(times, label="UCB1", size=2, regret=100.0):
    return study(label, size), recorded(Numba=timing(1 / times, regret))


def scored(*pairs):
    return score([case for case, _ in pairs], {case.name: record for case, record in pairs if record})


def test_the_mean_is_geometric_and_hides_no_slow_case():
    found = scored(beside(18), beside(0.5, size=3))
    assert (found.mean, found.worst_ratio) == pytest.approx((3, 0.5))
    assert found.worst.problem == "3 arms"


def test_many_cases_of_one_algorithm_do_not_carry_the_mean():
    found = scored(*(beside(9, f"UCB1({variant})") for variant in "abcde"), beside(1, "Exp3"))
    assert (found.mean, found.algorithms) == pytest.approx((3, 2))


def test_the_faster_rival_decides():
    assert ratio(study(), {study().name: recorded(Numba=timing(0.1), NumPy=timing(0.5))}) == 2


@pytest.mark.parametrize(("regret", "mean", "lacking"), [(104.9, 10, 0), (105.1, 2, 1)])
def test_a_ratio_counts_only_if_the_regrets_agree(regret, mean, lacking):
    found = scored(beside(50, regret=regret), beside(2, size=3))
    assert (found.mean, found.lacking) == pytest.approx((mean, lacking))


@pytest.mark.parametrize("record", [{"error": "ValueError"}, None])
def test_a_case_that_failed_or_never_ran_is_lacking(record):
    assert scored(beside(5), (study("Exp3"), record)).lacking == 1


def test_only_a_declared_variant_may_have_another_regret():
    record = recorded(SMPyBandits=timing(0.1, regret=200))
    assert not any(faults(study("IMED", section="peers"), record))
    assert any(faults(study("UCB1", section="peers"), record))


def test_a_file_is_continued_only_on_its_own_machine(tmp_path):
    path = tmp_path / "figures.json"
    figures = Figures.continuing(path)
    figures.cases["a"] = {}
    figures.write(path)
    assert Figures.continuing(path) == figures
    Figures("another", figures.instruction_set).write(path)
    with pytest.raises(MixedMachinesError, match="another"):
        Figures.continuing(path)


def test_publishing_part_of_a_run_loses_nothing_and_mixes_no_machines(tmp_path):
    publish(Figures("old", "AVX2", {"a": 1, "b": 1}), tmp_path)
    publish(Figures("old", "AVX2", {"b": 2}), tmp_path)
    publish(Figures("wide", "AVX-512", {"a": 3}), tmp_path)
    with pytest.raises(MixedMachinesError, match="all four groups"):
        publish(Figures("new", "AVX2", {"a": 4}), tmp_path)
    assert [figures.cases for figures in published(tmp_path)] == [{"a": 3}, {"a": 1, "b": 2}]
    whole = Figures("new", "AVX2", {case.name: 5 for case in group_cases()})
    publish(whole, tmp_path)
    assert published(tmp_path)[1] == whole


def test_the_pages_keep_their_prose_and_the_tables_that_were_not_measured(tmp_path):
    def block(name, text):
        return f"<!-- generated: {name} -->\n{text}\n<!-- end -->\n"

    (tmp_path / "performance.md").write_text(
        f"Method.\n{block('groups', 'stale')}More.\n{block('peers', 'kept')}"
    )
    (tmp_path / "timings.md").write_text(block("group_rows", "stale"))
    case, record = beside(7)
    columns = [Figures("A", "AVX-512", {case.name: record}), Figures("B", "AVX2", {case.name: beside(3)[1]})]
    report.write_docs([case, study("Exp3"), study(section="peers")], columns, tmp_path)
    summary, timings = ((tmp_path / page).read_text() for page in ("performance.md", "timings.md"))
    assert "stale" not in summary + timings
    assert all(text in summary for text in ("Method.", "More.", "kept", "**7×**", "**3×**", "lacking 1 of 2"))
    assert "7× Numba" in timings and "3× Numba" in timings


@cpu_only
@pytest.mark.slow
def test_a_rerun_is_merged_and_a_broken_peer_stops_nothing(tmp_path, capsys, monkeypatch):
    for name, value in runner.ENVIRONMENT.items():
        monkeypatch.setenv(name, value)
    out = tmp_path / "figures.json"
    options = ["--out", str(out), "--peers", str(tmp_path), "--jobs", "1"]
    with pytest.raises(SystemExit, match="1"):
        main([*options, "-k", "peers/Uniform", "-k", "entries/results", "--peer", f"river={tmp_path}/none"])
    printed = capsys.readouterr().out
    assert "not timed: SMPyBandits, pymab." in printed and "river: FileNotFoundError" in printed
    main([*options, "--resume", "-k", "small/Uniform/", "-k", "entries/results"])
    assert "entries/results" not in capsys.readouterr().err
    cases = json.loads(out.read_text())["cases"]
    assert [name.split("/")[0] for name in cases] == ["peers", "entries", "timings"]
    assert cases["timings/small/Uniform/10 arms, T=10000"]["regret"] == pytest.approx(0.14 * 10_000, rel=0.01)
