"""Plays a checked study learner by learner, on every host, and keeps its folder up to date."""

from contextlib import closing, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax

from jaxbandits.core.comparators import Comparator
from jaxbandits.core.environment import Environment
from jaxbandits.core.learner import Learner
from jaxbandits.core.module import describe, in_precision
from jaxbandits.core.streams import seed_key_data
from jaxbandits.engine.backends.choice import Load, Request, choose_backend
from jaxbandits.engine.backends.interface import Backend, Form
from jaxbandits.engine.game import Game
from jaxbandits.engine.precision import choose_precision, computing_in
from jaxbandits.engine.runner import Player, RunFailed
from jaxbandits.results.archive import unpacked
from jaxbandits.results.curves import Curves
from jaxbandits.results.folder import Folder
from jaxbandits.results.layout import Entry, Study, assemble
from jaxbandits.results.result import Result
from jaxbandits.study import hosts, identity, memory
from jaxbandits.study.failures import Failure, NumericalError, refuse_drawn_instance
from jaxbandits.study.progress import progress_bar


class _Plan(NamedTuple):
    """How a learner will be played. It holds no tables, so a study's memory holds one set at a time."""

    backend: Backend
    entry: Entry


@dataclass
class Conductor:
    """The fields are those of `simulate`. Only process 0 has the `folder`, once it is locked."""

    lineup: dict[str, Learner]
    env: Environment
    comparator: Comparator | None
    request: Request
    precision: str
    keep_curves: int
    threads: int
    block_size: int | None
    progress: bool | None
    is_stored: bool
    folder: Folder | None = None
    _last_game: tuple[str, Game] | None = None

    def _game(self, label: str, horizon: int) -> Game:
        if self._last_game is None or self._last_game[0] != label:
            self._last_game = None
            self._last_game = label, Game.of(self.lineup[label], self.env, horizon, self.comparator)
        return self._last_game[1]

    def _load(self, study: Study) -> Load:
        """The runs that this host plays at once."""
        runs = study.runs // jax.process_count()
        return Load(min(runs, self.threads * (self.block_size or runs)), self.threads)

    def _plan(self, label: str, study: Study, recorded: dict[str, Any]) -> _Plan:
        """A study that resumes keeps to the numbers that it began with."""
        learner, game = self.lineup[label], self._game(label, study.horizon)
        request = (
            self.request.continuing(recorded["back end"], recorded.get("device"))
            if recorded
            else self.request
        )
        precision = choose_precision(self.precision, learner, self.env, study.horizon, self.request.device)
        with computing_in(precision):
            cast = in_precision(game, precision)
            form = Form.of(cast, precision)
            memory.require_state_fits(label, form.state_bytes, min(self.threads, study.runs))
            is_tuned = learner.is_tuned_to_horizon(game.problem)
            backend = choose_backend(cast, form, request, self._load(study), label)
        how = backend.name, backend.reason, backend.device, precision
        return _Plan(backend, Entry(label, describe(game.learner, whole=True), is_tuned, *how))

    def _check(self, study: Study) -> dict[str, _Plan]:
        """Every learner is checked before any runs."""
        kept = min(study.runs, self.keep_curves)
        memory.require_results_fit(len(self.lineup), study.runs, kept, len(study.checkpoints))
        recorded = hosts.from_leader(lambda: self.folder.recorded() if self.folder else {})
        plans, facts = {}, {}
        for label in self.lineup:
            plan = plans[label] = self._plan(label, study, recorded.get(label, {}))
            if self.is_stored or jax.process_count() > 1:
                with computing_in(plan.entry.precision):
                    game = in_precision(self._game(label, study.horizon), plan.entry.precision)
                    facts[label] = identity.learner_facts(plan.entry, game)
        shared = identity.study_facts(study, self.keep_curves)
        own: dict[str, Any] = {
            "runs": study.runs,
            "block_size": self.block_size,
            "the list of learners": list(facts),
        }
        own |= {f"the {name} of {label!r}": fact for label in facts for name, fact in facts[label].items()}
        hosts.require_agreement(shared | own)
        hosts.from_leader(lambda: self.folder.claim(shared, facts, study.runs) if self.folder else None)
        return plans

    def play(self, study: Study) -> Result:
        finished, failures = [], []
        for label, (backend, entry) in self._check(study).items():
            with computing_in(entry.precision):
                game = in_precision(self._game(label, study.horizon), entry.precision)
            try:
                finished.append((entry, self._curves(game, backend, entry, study)))
            except RunFailed as failed:
                failures.append(Failure(label, failed.run, failed.round, self.env.failure_hint))
                if self.folder:
                    self.folder.mark_failed(label)
                if failed.round == 1:
                    with computing_in(entry.precision):
                        refuse_drawn_instance(game, study.seed, failed.run)
        result = Result(assemble(study, finished, list(map(str, failures)))) if finished else None
        if result and self.folder:
            self.folder.write_result(result.data)
        if failures or result is None:
            raise NumericalError(failures, result)
        return result

    def _curves(self, game: Game, backend: Backend, entry: Entry, study: Study) -> Curves:
        folder, label, kept = self.folder, entry.label, min(study.runs, self.keep_curves)
        curves = Curves(len(study.checkpoints), study.runs, kept)
        for saved in hosts.each_from_leader(
            lambda: folder.stored_blocks(label, study.runs) if folder else ()
        ):
            curves.restore(unpacked(saved))
        runs = range(curves.seen, study.runs)
        wanted = self.progress if runs and hosts.is_leader() else False
        with (
            progress_bar(label, len(runs) * study.horizon, wanted, "rounds") as report,
            folder.storing(label, curves) if folder else nullcontext(lambda: None) as after_block,
        ):
            player = Player(
                game, backend, entry.precision, seed_key_data(study.seed), study.checkpoints, report
            )
            play = partial(player.curves, kept=kept, threads=self.threads, block_size=self.block_size)
            sharing = hosts.Sharing(backend.capacity(self.threads, self.block_size), backend.width, kept)
            shared = hosts.shared_out(play, runs, sharing, lambda runs: report(runs * study.horizon))
            with closing(shared) as blocks:
                for block in blocks:
                    curves.add(block)
                    after_block()
        return curves
