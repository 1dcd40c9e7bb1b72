"""The recorded figures as Markdown. A function that has no figures to show yields nothing."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path

from benchmarks.case import Case, Entry, Study
from benchmarks.cases import TIMINGS
from benchmarks.figures import Figures
from benchmarks.groups import GROUPS
from benchmarks.markdown import number, table
from benchmarks.ratios import Record, fastest_rival, faults, is_variant, ratio, score, speed_over

_DOCS = Path(__file__).parents[1] / "docs"


def _millions(record: Record) -> str:
    return number(record["rounds_per_second"] / 1e6)


def _entry_figures(record: Record) -> str:
    return "; ".join(f"{each['what']} {number(each['value'])} {each['unit']}" for each in record["figures"])


def progress_line(case: Case, record: Record) -> str:
    facts = list(faults(case, record))
    if "figures" in record:
        facts.append(_entry_figures(record))
    elif "error" not in record:
        timed = [rival for rival, theirs in record.get("rivals", {}).items() if "regret" in theirs]
        facts += [f"{number(speed_over(rival, record))}× {rival}" for rival in timed]
        facts.append(f"{_millions(record)} M/s, {record['backend']}, {record['precision']}")
        facts.append(f"first call {record['first_call']:.1f} s")
    return f"[{record['took']:3.0f} s] {case.name}: {'; '.join(facts)}"


def _in(section: str, cases: Sequence[Case]) -> list[Case]:
    return [case for case in cases if case.section == section]


def _measured(cases: Sequence[Case], figures: Figures) -> list[tuple[Case, Record]]:
    """Those that ran without an error, each with its record."""
    pairs = [(case, figures.cases[case.name]) for case in cases if case.name in figures.cases]
    return [(case, record) for case, record in pairs if "error" not in record]


def _fullest(cases: Sequence[Case], columns: Sequence[Figures]) -> Figures:
    """A table of times is from one machine: the one that has most of its rows."""
    return max(columns, key=lambda figures: len(_measured(cases, figures)))


def _score_cells(studies: Sequence[Study], figures: Figures) -> list[str]:
    found = score(studies, figures.cases)
    if found is None:
        return ["", ""]
    lacking = f", **lacking {found.lacking} of {len(studies)} cases**" if found.lacking else ""
    worst = f"{number(found.worst_ratio)}×: {found.worst.label}, {found.worst.problem}"
    return [f"**{number(found.mean)}×** over {found.algorithms} algorithms{lacking}", worst]


def groups(cases: Sequence[Case], columns: Sequence[Figures]) -> Iterator[str]:
    """Each group's mean and worst case, for each instruction set."""
    headings = ["Group", "Target with AVX-512"]
    for figures in columns:
        headings += [f"With {figures.instruction_set}", "Its worst case"]
    rows = [
        [group.title, f"{number(group.target)}×", *cells]
        for name, group in GROUPS.items()
        if any(cells := [cell for figures in columns for cell in _score_cells(_in(name, cases), figures)])
    ]
    if rows:
        yield from table(headings, rows)
        yield ""
        yield from (f"- {figures.origin}." for figures in columns)


def _ratio_cells(study: Study, figures: Figures) -> list[str]:
    value = ratio(study, figures.cases)
    if value is None:
        return ["", "**failed**" if study.name in figures.cases else ""]
    record = figures.cases[study.name]
    times = f"{number(value)}× {fastest_rival(record)}"
    speed = _millions(record) + ("" if record["backend"] == "fused" else " on XLA")
    return [speed, f"**{times}**" if value < 1 else times]


def group_rows(cases: Sequence[Case], columns: Sequence[Figures]) -> Iterator[str]:
    """A table for each group, with a row for each case."""
    headings = ["Learner", "Problem", "T", "Runs"]
    for figures in columns:
        headings += [f"M rounds/s, {figures.instruction_set}", "Ratio"]
    for name, group in GROUPS.items():
        rows = [
            [study.label, study.problem, f"{study.horizon:,}", f"{study.runs:,}", *cells]
            for study in _in(name, cases)
            if any(cells := [cell for figures in columns for cell in _ratio_cells(study, figures)])
        ]
        if rows:
            yield f"\n### {group.title}"
            yield from table(headings, rows)


def timings(cases: Sequence[Case], columns: Sequence[Figures]) -> Iterator[str]:
    """A table for each family, with a row for each learner and size."""

    def row(study: Study, record: Record) -> list[str]:
        engine = f"{record['backend']}, {record['precision'].removeprefix('float')}"
        costs = [_millions(record), f"{record['compile']:.1f}", f"{record['megabytes']:.0f}"]
        return [study.label, study.problem, f"{study.horizon:,}", engine, *costs]

    studies = [case for case in cases if case.section in TIMINGS]
    labels = [study.label for study in studies]
    studies.sort(key=lambda study: labels.index(study.label))
    figures = _fullest(studies, columns)
    measured = _measured(studies, figures)
    if measured:
        yield f"\nMeasured with {figures.origin}."
    headings = ["Learner", "Problem", "T", "Back end, bits", "M rounds/s", "Compile, s", "MB"]
    for family, pairs in groupby(measured, lambda pair: pair[1]["family"]):
        yield f"\n### `jb.{family}`"
        yield from table(headings, (row(*pair) for pair in pairs))


def entries(cases: Sequence[Case], columns: Sequence[Figures]) -> Iterator[str]:
    others = _in(Entry.section, cases)
    figures = _fullest(others, columns)
    if rows := [[case.label, _entry_figures(record)] for case, record in _measured(others, figures)]:
        yield f"\nMeasured with {figures.origin}."
        yield from table(["Case", "Figures"], rows)


def _peer_cell(study: Study, peer: str, record: Record) -> str:
    if "regret" not in record["rivals"].get(peer, {}):
        return ""
    if any(faults(study, record)):
        return "failed"
    return f"{number(speed_over(peer, record))}×{'†' if is_variant(study, peer) else ''}"


def peers(cases: Sequence[Case], columns: Sequence[Figures]) -> Iterator[str]:
    studies = _in("peers", cases)
    figures = _fullest(studies, columns)
    measured = _measured(studies, figures)
    if not measured:
        return
    timed = [pair for _, record in measured for pair in record["rivals"].items()]
    versions = dict(sorted((peer, theirs["version"]) for peer, theirs in timed if "version" in theirs))
    yield f"\nMeasured with {figures.origin}."
    if absent := sorted({peer for peer, theirs in timed if "absent" in theirs}):
        yield f"**Not installed, so not timed: {', '.join(absent)}.**"
    rows = [
        [study.label, study.problem, f"{study.horizon:,}", _millions(record)]
        + [_peer_cell(study, peer, record) for peer in versions]
        for study, record in measured
    ]
    yield from table(["Algorithm", "Problem", "T", "Our M rounds/s", *map(" ".join, versions.items())], rows)


def failures(cases: Sequence[Case], figures: Figures) -> Iterator[str]:
    for case in cases:
        for fault in faults(case, figures.cases.get(case.name, {})):
            yield f"- **Failed:** {case.name}: {fault}"


TABLES = (group_rows, timings, entries, peers, groups)


def _has_every_peer(cases: Sequence[Case], columns: Sequence[Figures]) -> bool:
    studies = _in("peers", cases)
    measured = _measured(studies, _fullest(studies, columns))
    is_timed = ["regret" in theirs for _, record in measured for theirs in record["rivals"].values()]
    return len(measured) == len(studies) and all(is_timed)


def write_docs(cases: Sequence[Case], columns: Sequence[Figures], folder: Path = _DOCS) -> None:
    """Rewrites what lies between `<!-- generated: NAME -->` and `<!-- end -->`, for each of the `TABLES`.

    A table with no figures stays as it is, and so does that of the peers unless all were timed.
    """
    blocks = {part.__name__: list(part(cases, columns)) for part in TABLES}
    if not _has_every_peer(cases, columns):
        blocks["peers"] = []

    def rewritten(block: re.Match[str]) -> str:
        lines = blocks[block["name"]]
        return "\n".join([block["start"], *lines, "", "<!-- end -->"]) if lines else block[0]

    pattern = re.compile(r"(?P<start><!-- generated: (?P<name>\w+) -->).*?<!-- end -->", re.DOTALL)
    for page in (folder / "performance.md", folder / "timings.md"):
        page.write_text(pattern.sub(rewritten, page.read_text()))
