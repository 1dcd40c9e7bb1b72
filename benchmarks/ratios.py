"""Our speed over the rivals', for a case and for a group, from the records."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from statistics import geometric_mean
from typing import Any, NamedTuple

from benchmarks.case import Case, Study
from benchmarks.measure import Timing
from benchmarks.peers.catalogue import PEERS

Record = Mapping[str, Any]
Records = Mapping[str, Record]


def _agree(ours: Record, theirs: Record) -> bool:
    first, second = (Timing(*(record[field] for field in Timing._fields)) for record in (ours, theirs))
    return first.agrees_with(second)


def is_variant(case: Case, rival: str) -> bool:
    """Whether the rival is a peer that defines the algorithm otherwise, so that its regret may differ."""
    return rival in PEERS and case.label in PEERS[rival].variants


def faults(case: Case, record: Record) -> Iterator[str]:
    """Each error, and each rival that got another regret."""
    if "error" in record:
        yield record["error"]
    for rival, theirs in record.get("rivals", {}).items():
        if "error" in theirs:
            yield f"{rival}: {theirs['error']}"
        elif "regret" in theirs and not is_variant(case, rival) and not _agree(record, theirs):
            yield f"{rival} has regret {theirs['regret']:.4g}, and we have {record['regret']:.4g}"


def speed_over(rival: str, record: Record) -> float:
    return record["rounds_per_second"] / record["rivals"][rival]["rounds_per_second"]


def fastest_rival(record: Record) -> str:
    return max(record["rivals"], key=lambda rival: record["rivals"][rival]["rounds_per_second"])


def ratio(study: Study, records: Records) -> float | None:
    """Our speed over the fastest rival's, or None if the case did not run or has a fault."""
    record = records.get(study.name)
    if record is None or any(faults(study, record)):
        return None
    return speed_over(fastest_rival(record), record)


class Score(NamedTuple):
    # The geometric mean over the algorithms, of each one's geometric mean over its cases.
    mean: float
    algorithms: int
    worst: Study
    worst_ratio: float
    # How many cases have no ratio.
    lacking: int


def score(studies: Sequence[Study], records: Records) -> Score | None:
    """Of a group's cases, or None if none has a ratio."""
    known = [(value, study) for study in studies if (value := ratio(study, records)) is not None]
    if not known:
        return None
    by_algorithm = defaultdict(list)
    for value, study in known:
        by_algorithm[study.algorithm].append(value)
    mean = geometric_mean(map(geometric_mean, by_algorithm.values()))
    worst_ratio, worst = min(known, key=lambda pair: pair[0])
    return Score(mean, len(by_algorithm), worst, worst_ratio, len(studies) - len(known))
