"""A study whose learners are checked and ready for the runner, with the facts that identify it."""

import hashlib
import json
import platform
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax
import jaxlib
import llvmlite
import numpy as np
import xarray as xr

from jaxbandits.core.errors import InputError
from jaxbandits.core.module import describe
from jaxbandits.engine.fingerprint import digest_of
from jaxbandits.engine.game import Game, Games
from jaxbandits.engine.precision import choose_precision, computing_in
from jaxbandits.engine.recording import RecordingGame, quantity_shapes
from jaxbandits.engine.runner import Configuration, Job, Runner
from jaxbandits.results.layout import LearnerFacts, Quantity, records_per_checkpoint
from jaxbandits.study.arguments import Options, Study, require_distinct_names
from jaxbandits.version import __version__


def library_versions() -> dict[str, str]:
    libraries = {library.__name__: library.__version__ for library in (jax, jaxlib, llvmlite, np, xr)}
    return {"jaxbandits": __version__, "python": platform.python_version()} | libraries


def provenance() -> dict[str, str]:
    """The attributes of a result that say where it was made."""
    return {"machine": platform.machine(), "versions": json.dumps(library_versions())}


@dataclass(frozen=True)
class PreparedLearner:
    configuration: Configuration
    # As JSON, with defaults resolved.
    hyperparameters: str
    horizon_tuned: bool

    @property
    def game(self) -> Game:
        game = self.configuration.game
        return game.game if isinstance(game, RecordingGame) else game

    def variables(self, job: Job) -> LearnerFacts:
        backend = job.backend
        precision = self.configuration.key.precision
        return LearnerFacts(
            self.hyperparameters, self.horizon_tuned, backend.name, backend.reason, backend.device, precision
        )


class PreparedStudy:
    """Making it raises `InputError` for a learner that cannot play here, before anything is stored or run."""

    def __init__(self, study: Study, options: Options, runner: Runner) -> None:
        self.study = study
        self._options = options
        self._runner = runner
        games = Games(study.env, study.horizon, options.comparator)
        self.learners = {label: self._prepared(label, games) for label in study.learners}
        self.quantities = self._quantities() if options.record else []
        require_distinct_names(self.quantities, study.coordinates)
        # Of a run's curve.
        self.rows = len(study.checkpoints) * records_per_checkpoint(self.quantities)

    def _prepared(self, label: str, games: Games) -> PreparedLearner:
        options = self._options
        env = self.study.env
        learner = self.study.learners[label]
        game = games.of(learner)
        precision = choose_precision(options.precision, learner, env, self.study.horizon, options.device)
        playable = RecordingGame.of(game, env, options.record) if options.record else game
        configuration = self._runner.configure(label, playable, precision, options.request, options.seed)
        with computing_in(precision):
            is_tuned = learner.is_tuned_to_horizon(game.problem)
        return PreparedLearner(configuration, json.dumps(describe(game.learner, whole=True)), is_tuned)

    def _quantities(self) -> list[Quantity]:
        shapes = {label: quantity_shapes(each.configuration.key) for label, each in self.learners.items()}
        first = next(iter(shapes))
        quantities = []
        for position, (name, metric) in enumerate(self._options.record.items()):
            shape = shapes[first][position]
            for label, own in shapes.items():
                if own[position] != shape:
                    raise InputError(
                        f"{name!r} has shape {shape} for {first}, but {own[position]} for {label}. "
                        "Record it in a study for each."
                    )
            dims = metric.dims or tuple(f"{name}_{axis}" for axis in range(len(shape)))
            quantities.append(Quantity(name, shape, dims))
        return quantities

    @cached_property
    def attributes(self) -> dict[str, Any]:
        return self.study.attributes(self._options)

    def facts(self) -> dict[str, Any]:
        """With those of its learners, they tell whether two studies would give the same runs."""
        versions = library_versions()
        facts = {f"version of {name}": versions[name] for name in ("jaxbandits", "jax", "llvmlite")}
        facts |= {name: str(value) for name, value in self.attributes.items()}
        return facts | {
            "set of checkpoints": str(list(self.study.checkpoints)),
            "keep_curves": str(self._options.keep_curves),
            "list of recorded quantities": json.dumps(self.quantities),
        }

    def learner_facts(self, label: str, job: Job | None = None) -> dict[str, Any]:
        """With a compiled `job`, also how it rounds. The fused kernels play the same runs on every device."""
        learner = self.learners[label]
        configuration = learner.configuration
        facts = {
            "hyperparameters": hashlib.sha256(learner.hyperparameters.encode()).hexdigest(),
            "precision": configuration.key.precision,
            "code or data": digest_of(self._runner.fingerprint(configuration).digest, configuration.inputs),
        }
        if job is not None:
            facts["back end"] = job.backend.name
            if job.backend.name != "fused":
                facts["device"] = job.backend.device
        return facts

    def has_hidden_code(self, label: str) -> bool:
        """Whether the learner's play depends on code that its facts do not cover, such as a callback."""
        return bool(self._runner.fingerprint(self.learners[label].configuration).callbacks)
