"""Times our learners beside Numba, NumPy and other simulators, and times every other entry.

Prints Markdown tables. The exit status is 1 if a case failed. Run it on Linux, with nothing else going.
"""

import argparse
import re
import sys
from pathlib import Path

from benchmarks import report, runner
from benchmarks.case import Case
from benchmarks.cases import CASES
from benchmarks.figures import Figures, MixedMachinesError, publish, published
from benchmarks.instructions import ask_for_avx2
from benchmarks.peers.catalogue import PEERS, install, installed
from benchmarks.ratios import faults


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("-k", action="append", metavar="REGEX", help="only cases with such a name, as in -k ^few -k /Exp3/")
    add("--list", action="store_true", help="print the names of the cases")
    add("--out", type=Path, default=Path("cpu-figures.json"), help="the JSON file (default: %(default)s)")
    add("--resume", action="store_true", help="skip the cases that the JSON file has without a fault")
    add("--report", action="store_true", help="measure nothing, and print the JSON file's figures")
    add(
        "--docs", action="store_true", help="publish the JSON file's figures, and rewrite the tables in docs/"
    )
    add("--jobs", type=int, default=2, help="how many one-core cases run at once (default: %(default)s)")
    add(
        "--limit", type=int, default=300, metavar="SECONDS", help="a longer case fails (default: %(default)s)"
    )
    add("--avx2", action="store_true", help="keep us and the rivals from using AVX-512")
    add("--peers", type=Path, default=Path(".venv-peers"), metavar="DIR", help="holds a venv for each peer")
    add("--install-peers", action="store_true", help="first make those venvs, with pip")
    add("--peer", action="append", default=[], metavar="NAME=PYTHON", help="a Python that has this peer")
    return parser


def _measure(cases: list[Case], options: argparse.Namespace, pythons: dict[str, str]) -> Figures:
    """Adds each case to the JSON file as soon as it is measured."""
    figures = Figures.continuing(options.out)

    def is_done(case: Case) -> bool:
        return case.name in figures.cases and not any(faults(case, figures.cases[case.name]))

    due = [case for case in cases if not (options.resume and is_done(case))]
    for case, record in runner.measured(due, options.jobs, pythons, options.limit):
        print(report.progress_line(case, record), file=sys.stderr)
        figures.cases[case.name] = record
        figures.write(options.out)
    return figures


def main(arguments: list[str] | None = None) -> None:
    parser = _parser()
    options = parser.parse_args(arguments)
    try:
        patterns = [re.compile(pattern, re.IGNORECASE) for pattern in options.k or [""]]
    except re.error as error:
        parser.error(f"-k takes a regular expression: {error}")
    cases = [case for name, case in CASES.items() if any(pattern.search(name) for pattern in patterns)]
    named = dict(pair.partition("=")[::2] for pair in options.peer)
    if not cases:
        parser.error("no case has such a name. --list prints them all")
    if min(options.jobs, options.limit) < 1:
        parser.error("--jobs and --limit must be at least 1")
    if not named.keys() <= PEERS.keys() or not all(named.values()):
        parser.error(f"--peer takes NAME=PYTHON, where NAME is one of {', '.join(PEERS)}")
    if options.report and not options.out.exists():
        parser.error(f"there is no {options.out} to report")
    if options.list:
        return print(*(case.name for case in cases), sep="\n")
    if options.install_peers:
        install(options.peers)
    if options.avx2:
        ask_for_avx2()
    try:
        if options.report:
            figures = Figures.read(options.out)
        else:
            figures = _measure(cases, options, installed(options.peers) | named)
        if options.docs:
            publish(figures)
            report.write_docs(list(CASES.values()), published())
    except MixedMachinesError as error:
        sys.exit(str(error))
    failures = list(report.failures(cases, figures))
    print(*(line for part in report.TABLES for line in part(cases, [figures])), *failures, sep="\n")
    if failures:
        sys.exit(1)


if __name__ == "__main__":
    main()
