"""Plays one study or a grid's many through one runner, on every host, and keeps their folders up to date."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax

from jaxbandits.core.errors import InputError
from jaxbandits.engine.precision import computing_in
from jaxbandits.engine.runner import FailedRun, Job, LaneGroup, Runner
from jaxbandits.results.curves import Curves
from jaxbandits.results.folder import refusal, unpacked
from jaxbandits.results.layout import assemble
from jaxbandits.results.result import Result
from jaxbandits.study import hosts, memory, stopping
from jaxbandits.study.arguments import Options, Study
from jaxbandits.study.failures import Failure, refuse_drawn_instance
from jaxbandits.study.forecast import Forecast
from jaxbandits.study.prepared import PreparedStudy, provenance
from jaxbandits.study.progress import progress_bar
from jaxbandits.study.store import StudyFolder


class Outcome(NamedTuple):
    """`result` holds the learners that had no failure, or is None."""

    result: Result | None
    failures: list[Failure]


@dataclass
class _Progress:
    """How far one study has come."""

    prepared: PreparedStudy
    runs: int
    # Only process 0 has it.
    folder: StudyFolder | None = None
    jobs: dict[str, Job] = field(default_factory=dict)
    curves: dict[str, Curves] = field(default_factory=dict)
    failures: dict[str, Failure] = field(default_factory=dict)

    def ask_folder(self, question: Callable[[StudyFolder], Any], default: Any = None) -> Any:
        """The answer, or the refusal, reaches every process."""
        if self.prepared.study.out is None:
            return default
        return hosts.from_leader(lambda: question(self.folder) if self.folder else default)


@contextmanager
def naming_cell(cell: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        if not cell:
            raise
        raise InputError(f"At {cell}: {error}") from error


class StudyRunner:
    """Making it checks every learner of every study. The caller locks the folders before `play`."""

    def __init__(self, studies: Sequence[Study], options: Options) -> None:
        self._options = options
        self._runner = Runner(options.threads, options.block_size)
        # A first estimate, so that a study far too large is refused before its learners are prepared.
        kept = min(options.runs, options.keep_curves)
        needs = [
            memory.Need(len(study.learners), options.runs, kept, len(study.checkpoints)) for study in studies
        ]
        memory.require_results_fit(needs, self._runner.threads)
        self._studies = [_Progress(self.prepare(study), options.runs) for study in studies]

    def prepare(self, study: Study) -> PreparedStudy:
        with naming_cell(study.cell):
            return PreparedStudy(study, self._options, self._runner)

    def play(self, before_writing: Callable[[], None] = lambda: None) -> list[Outcome]:
        """`before_writing` is called once every folder has accepted its study."""
        options = self._options
        for study in self._studies:
            hosts.from_leader(lambda study=study: _open_folder(study))  # type: ignore[misc]
            if options.until_stderr is not None:
                finished = study.ask_folder(lambda folder: folder.finished_runs, 0)
                study.runs = stopping.first_runs(max(options.runs, finished), options.max_runs)
        outcomes: dict[int, Outcome] = {}
        unfinished = dict(enumerate(self._studies))
        while unfinished:
            studies = list(unfinished.values())
            self._compile(studies)
            self._resume(studies, before_writing)
            self._play(studies)
            outcomes |= {number: self._finish(study) for number, study in unfinished.items()}
            unfinished = {
                number: study
                for number, study in unfinished.items()
                if self._add_runs(study, outcomes[number])
            }
        return list(outcomes.values())

    def _add_runs(self, study: _Progress, outcome: Outcome) -> bool:
        """Whether `until_stderr` asks for more runs, which the study then has."""
        target = self._options.until_stderr
        if target is None or outcome.result is None or outcome.failures:
            return False
        stderr = float(outcome.result.data["stderr"][:, -1].max())
        if stderr <= target:
            return False
        with naming_cell(study.prepared.study.cell):
            study.runs = stopping.more_runs(study.runs, stderr, target, self._options.max_runs)
        return True

    def _compile(self, studies: Sequence[_Progress]) -> None:
        """A study that resumes keeps to the back ends that it began with."""
        jobs = {}
        needs = []
        for number, study in enumerate(studies):
            prepared = study.prepared
            recorded = study.ask_folder(_back_ends, {})
            kept = min(study.runs, self._options.keep_curves)
            needs.append(
                memory.Need(len(prepared.learners), study.runs, kept, prepared.rows, prepared.quantities)
            )
            for label, learner in prepared.learners.items():
                configuration = learner.configuration
                if label in recorded:
                    configuration = configuration._replace(
                        request=configuration.request.continuing(*recorded[label])
                    )
                with computing_in(configuration.key.precision):
                    state_bytes = configuration.key.state_bytes
                memory.require_state_fits(label, state_bytes, min(self._runner.threads, study.runs))
                jobs[number, label] = Job(configuration, range(study.runs), prepared.study.checkpoints, kept)
        memory.require_results_fit(needs, self._runner.threads)
        compiled = self._runner.compile(list(jobs.values()), jax.process_count())
        for (number, label), job in zip(jobs, compiled, strict=True):
            studies[number].jobs[label] = job

    def _resume(self, studies: Sequence[_Progress], before_writing: Callable[[], None]) -> None:
        """Check every host and folder, take up the runs that are there, and only then write."""
        hosts.require_agreement(lambda: self._facts_for_hosts(studies))
        for study in studies:
            study.ask_folder(lambda folder, study=study: _require_study(folder, study))  # type: ignore[misc]
        for study in studies:
            for label, job in study.jobs.items():
                curves = Curves(study.prepared.rows, study.runs, job.kept)
                if label in study.curves:
                    curves.restore(study.curves[label].since(0))
                elif study.prepared.study.out is not None:
                    self._restore(study, label, curves)
                study.curves[label] = curves
        before_writing()
        for study in studies:
            study.ask_folder(lambda folder, study=study: _claim(folder, study))  # type: ignore[misc]

    def _facts_for_hosts(self, studies: Sequence[_Progress]) -> dict[str, Any]:
        facts: dict[str, Any] = {"the number of cells": len(studies), "block_size": self._options.block_size}
        for study in studies:
            prepared = study.prepared
            own = prepared.facts() | {"runs": study.runs, "the list of learners": list(study.jobs)}
            for label, job in study.jobs.items():
                learner = prepared.learner_facts(label, job)
                own |= {f"the {name} of {label!r}": fact for name, fact in learner.items()}
            where = f" at {prepared.study.cell}" if prepared.study.cell else ""
            facts |= {name + where: fact for name, fact in own.items()}
        return facts

    def _restore(self, study: _Progress, label: str, curves: Curves) -> None:
        folder = study.folder
        if study.prepared.has_hidden_code(label):
            self._replay(study, label, curves)
            return
        for content in hosts.each_from_leader(
            lambda: folder.stored_blocks(label, study.runs) if folder else ()
        ):
            curves.restore(unpacked(content))

    def _replay(self, study: _Progress, label: str, curves: Curves) -> None:
        """Code that cannot be fingerprinted is tested instead: it must play the stored runs again."""
        runs = study.ask_folder(lambda folder: folder.stored_runs(label, study.runs))
        if not runs:
            return
        job = study.jobs[label]._replace(runs=range(runs))
        has_failed = False
        with closing(hosts.shared_out(self._runner, [job], lambda group, rounds: None)) as reports:
            for _, records in reports:
                if isinstance(records, FailedRun):
                    has_failed = True
                else:
                    curves.add(records)

        def compare(folder: StudyFolder) -> None:
            if has_failed or not folder.holds_runs(label, curves):
                raise refusal(
                    folder.path,
                    f"holds another study, whose learner {label!r} differs in what its callback does",
                )

        study.ask_folder(compare)

    def _play(self, studies: Sequence[_Progress]) -> None:
        entries = [(study, label) for study in studies for label in study.jobs]
        jobs = [
            study.jobs[label]._replace(runs=range(study.curves[label].seen, study.runs))
            for study, label in entries
        ]
        rounds = sum(len(job.runs) * job.checkpoints[-1] for job in jobs)
        wanted = self._options.progress if rounds and hosts.is_leader() else False
        with ExitStack() as stack:
            writers = {}
            for number, (study, label) in enumerate(entries):
                if study.folder:
                    writers[number] = study.folder.writer(label, study.curves[label])
                    stack.callback(writers[number].flush)
            advance_bar = stack.enter_context(progress_bar(_title(studies), rounds, wanted, "rounds"))
            forecast = Forecast(jobs, is_silent=wanted is False)

            def report(group: LaneGroup, played: int) -> None:
                advance_bar(played)
                forecast.add(group, played)

            for number, records in stack.enter_context(closing(hosts.shared_out(self._runner, jobs, report))):
                study, label = entries[number]
                if isinstance(records, FailedRun):
                    self._fail(study, label, records)
                    continue
                study.curves[label].add(records)
                if number in writers:
                    writers[number].after_block()

    def _fail(self, study: _Progress, label: str, failed: FailedRun) -> None:
        prepared = study.prepared
        study.failures[label] = Failure(label, *failed, prepared.study.env.failure_hint, prepared.study.cell)
        if study.folder:
            study.folder.mark_failed(label)
        if failed.round == 1:
            learner = prepared.learners[label]
            with computing_in(learner.configuration.key.precision), naming_cell(prepared.study.cell):
                refuse_drawn_instance(learner.game, self._options.seed, failed.run)

    def _finish(self, study: _Progress) -> Outcome:
        prepared = study.prepared
        failures = [study.failures[label] for label in study.jobs if label in study.failures]
        finished = {
            label: (prepared.learners[label].variables(job), study.curves[label])
            for label, job in study.jobs.items()
            if label not in study.failures
        }
        if not finished:
            return Outcome(None, failures)
        messages = [str(failure._replace(cell="")) for failure in failures]
        attributes = (
            prepared.attributes | {"runs": study.runs, "failures": json.dumps(messages)} | provenance()
        )
        data = assemble(attributes, prepared.study.checkpoints, prepared.quantities, finished)
        if study.folder:
            study.folder.write_result(data)
        return Outcome(Result(data), failures)


def _open_folder(study: _Progress) -> None:
    out = study.prepared.study.out
    study.folder = None if out is None else StudyFolder(out)


def _back_ends(folder: StudyFolder) -> dict[str, Any]:
    return {label: [facts["back end"], facts.get("device")] for label, facts in folder.recorded().items()}


def _require_study(folder: StudyFolder, study: _Progress) -> None:
    prepared = study.prepared
    folder.require_study(
        prepared.facts(), {label: prepared.learner_facts(label, job) for label, job in study.jobs.items()}
    )
    folder.require_runs(study.runs)


def _claim(folder: StudyFolder, study: _Progress) -> None:
    """The manifest also gets what `load` needs to make a result of the blocks."""
    prepared = study.prepared
    learners = {
        label: prepared.learner_facts(label, job)
        | {"variables": prepared.learners[label].variables(job)._asdict()}
        for label, job in study.jobs.items()
    }
    folder.claim({"study": prepared.facts(), "runs": study.runs, "provenance": provenance()}, learners)


def _title(studies: Sequence[_Progress]) -> str:
    if len(studies) > 1:
        return f"{len(studies):,} cells"
    labels = list(studies[0].jobs)
    return labels[0] if len(labels) == 1 else f"{len(labels):,} learners"
