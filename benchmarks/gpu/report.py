"""Turns the rows of the GPU benchmark into tables, thresholds and verdicts."""

import itertools
import math
from collections.abc import Iterator
from typing import Any

from benchmarks.markdown import number, table

Row = dict[str, Any]
# By number of runs, and then by path.
Sizes = dict[int, dict[str, Row]]

_PATHS = ("cpu", "kernel", "auto", "xla", "textbook")
_HEADLINE = "Exp3, 10 arms, T = 10,000"


def faults(rows: list[Row]) -> list[str]:
    errors = [f"{row['part']}: {row['error']}" for row in rows if "error" in row]
    return errors + [f"{row['check']}: differs from the CPU" for row in rows if row.get("agrees") is False]


def _by_case(rows: list[Row]) -> dict[str, Sizes]:
    cases: dict[str, Sizes] = {}
    for row in rows:
        if "case" in row:
            cases.setdefault(row["case"], {}).setdefault(row["runs"], {})[row["path"]] = row
    return {case: dict(sorted(sizes.items())) for case, sizes in cases.items()}


def crossover(sizes: Sizes) -> float | None:
    """The runs from which the kernel stays ahead of the CPU, interpolated on log scales."""
    leads = [
        (math.log(runs), math.log(paths["cpu"]["seconds"] / paths["kernel"]["seconds"]))
        for runs, paths in sizes.items()
        if {"cpu", "kernel"} <= paths.keys()
    ]
    if not leads or leads[-1][1] <= 0:
        return None
    for (more, ahead), (fewer, behind) in itertools.pairwise(reversed(leads)):
        if behind <= 0:
            return math.exp(fewer + (more - fewer) * behind / (behind - ahead))
    return math.exp(leads[0][0])


def _auto_over_best(sizes: Sizes) -> float | None:
    """At the size where it is worst."""
    ratios = [
        paths["auto"]["seconds"]
        / min(row["seconds"] for path, row in paths.items() if path not in ("auto", "textbook"))
        for paths in sizes.values()
        if {"auto", "kernel"} <= paths.keys()
    ]
    return max(ratios, default=None)


def _cell(value: float | None) -> str:
    return "" if value is None else number(value)


def _speed_row(case: str, runs: int, paths: dict[str, Row]) -> list[str]:
    return [
        case,
        f"{runs:,}",
        *(_cell(1000 * paths[path]["seconds"]) if path in paths else "" for path in _PATHS),
    ]


def _threshold_row(case: str, sizes: Sizes, cores: int) -> list[str]:
    runs = crossover(sizes)
    on_gpu = (runs for runs, paths in sizes.items() if "auto" in paths and paths["auto"]["device"] != "cpu")
    return [case, *map(_cell, (runs, runs and runs / cores, next(on_gpu, None), _auto_over_best(sizes)))]


def _targets(sizes: Sizes) -> Iterator[list[str]]:
    rates = [
        runs * paths["auto"]["horizon"] / paths["auto"]["seconds"]
        for runs, paths in sizes.items()
        if "auto" in paths
    ]
    usual = sizes.get(10**4, {})
    ratio = (
        usual["textbook"]["seconds"] / usual["auto"]["seconds"]
        if {"auto", "textbook"} <= usual.keys()
        else None
    )
    yield ["Rounds per second", f"{max(rates):.3g}" if rates else "", "at least 3e10"]
    yield ["Times textbook JAX at 10,000 runs", _cell(ratio), "at least 10"]
    yield ["auto's time over the best path's, at worst", _cell(_auto_over_best(sizes)), "at most 1.2"]


def lines(rows: list[Row]) -> Iterator[str]:
    """The first row describes the machine. What was not measured is left empty."""
    machine, cases, checks = rows[0], _by_case(rows), [row["agrees"] for row in rows if "agrees" in row]
    yield f"{', '.join(machine['gpus'])}; {machine['cores']} cores of {machine['machine']}"
    yield f"{sum(checks)} of {len(checks)} checks agree with the CPU."
    yield from table(
        ["Milliseconds for a call", "Runs", *_PATHS],
        (_speed_row(case, runs, paths) for case, sizes in cases.items() for runs, paths in sizes.items()),
    )
    yield from table(
        ["Thresholds", "The kernel wins from runs", "Per core", "auto took it from", "auto over the best"],
        (_threshold_row(case, sizes, machine["cores"]) for case, sizes in cases.items()),
    )
    yield from table([_HEADLINE, "Measured", "Target on an H100"], _targets(cases.get(_HEADLINE, {})))
