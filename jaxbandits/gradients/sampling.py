"""Final regrets of many runs, without the rest of a result."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from functools import lru_cache
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.extend.core import Literal

from jaxbandits.core.checks import whole_number
from jaxbandits.core.comparators import Comparator
from jaxbandits.core.streams import seed_key_data
from jaxbandits.engine.backends.choice import Request
from jaxbandits.engine.backends.interface import CompileKey
from jaxbandits.engine.game import Game, Playable
from jaxbandits.engine.precision import choose_precision, computing_in
from jaxbandits.engine.runner import Configuration, FailedRun, Job, Runner
from jaxbandits.gradients.parameters import Match
from jaxbandits.results.curves import final_regrets
from jaxbandits.study.arguments import MAX_RUNS
from jaxbandits.study.failures import Failure, NumericalError

# Passes are played together until they hold this many, or their tables and results this many bytes.
_BATCH_PASSES = 512
_BATCH_BYTES = 2**26


class GradientEstimate(NamedTuple):
    """The derivative in one parameter. The arrays have its shape."""

    gradient: Any
    stderr: Any
    method: str
    # Zero for exact derivatives.
    step: Any
    kink: Any


class Pass(NamedTuple):
    """All the runs of one match."""

    job: Job
    failure_hint: str


@lru_cache(maxsize=256)
def _reads_random_numbers(key: CompileKey) -> bool:
    def results(key_data: Any, game: Game, state: Any, t: Any) -> Any:
        states: Any = game.start(key_data), game.play(state._replace(key_data=key_data), t)[0]
        return [each._replace(key_data=None) for each in states]

    jaxpr = jax.make_jaxpr(results)(key.state.key_data, key.game, key.state, np.int32(0)).jaxpr
    random = {jaxpr.invars[0]}
    for equation in jaxpr.eqns:
        if any(not isinstance(atom, Literal) and atom in random for atom in equation.invars):
            random.update(equation.outvars)
    return any(not isinstance(atom, Literal) and atom in random for atom in jaxpr.outvars)


class Sampling(NamedTuple):
    """How regret is estimated. Two matches under one sampling meet the same random numbers."""

    horizon: int
    runs: int
    seed: int
    comparator: Comparator | None
    request: Request
    runner: Runner

    @classmethod
    def of(
        cls, match: Match, horizon: Any, runs: Any, seed: Any, comparator: Any, backend: str, device: str
    ) -> "Sampling":
        """Check the arguments, and that the learner fits the environment."""
        horizon = whole_number("horizon", horizon, 1)
        runs = whole_number("runs", runs, 1, MAX_RUNS)
        request = Request.of(backend, device)
        seed_key_data(seed)
        Game.of(*match, horizon, comparator)
        return cls(horizon, runs, int(seed), comparator, request, Runner())

    def fresh(self, *labels: int) -> "Sampling":
        """With a seed that is independent of this one, and of those for other labels."""
        sequence = np.random.SeedSequence(self.seed, spawn_key=labels)
        return self._replace(seed=int(sequence.generate_state(1, np.uint64)[0]))

    def game(self, match: Match) -> Game:
        return Game.of(*match, self.horizon, self.comparator)

    def configure(self, match: Match, game: Playable, precision: str) -> Configuration:
        return self.runner.configure(repr(match.learner), game, precision, self.request, self.seed)

    def is_exact(self, match: Match) -> bool:
        """Whether no run reads a random number, so that one run is enough."""
        key = self.pass_of(match).job.configuration.key
        with computing_in(key.precision):
            return not _reads_random_numbers(key)

    def pass_of(self, match: Match, in_float64: Playable | None = None) -> Pass:
        """It plays the match as `simulate` would, or else the game `in_float64` that was made from it."""
        if in_float64 is None:
            precision = choose_precision("auto", match.learner, match.env, self.horizon, self.request.device)
            configuration = self.configure(match, self.game(match), precision)
        else:
            configuration = self.configure(match, in_float64, "float64")
        return Pass(Job(configuration, range(self.runs), (self.horizon,)), match.env.failure_hint)

    def regrets(self, match: Match) -> np.ndarray:
        return self.regrets_of([match])[0]

    def regrets_of(self, matches: Iterable[Match]) -> list[np.ndarray]:
        return list(self.play(map(self.pass_of, matches)))

    def play(self, passes: Iterable[Pass]) -> Iterator[np.ndarray]:
        """The final regrets of each pass. Passes are taken as needed, and share lanes and cores."""
        batch: list[Pass] = []
        size = 0
        for each in passes:
            batch.append(each)
            size += 8 * len(each.job.runs) + sum(array.nbytes for array in each.job.configuration.inputs)
            if len(batch) == _BATCH_PASSES or size >= _BATCH_BYTES:
                yield from self._play_batch(batch)
                batch = []
                size = 0
        yield from self._play_batch(batch)

    def _play_batch(self, passes: list[Pass]) -> list[np.ndarray]:
        finals: list[list[np.ndarray]] = [[] for _ in passes]
        jobs = self.runner.compile([each.job for each in passes])
        with closing(self.runner.play(jobs)) as reports:
            for number, records in reports:
                if isinstance(records, FailedRun):
                    label = jobs[number].configuration.label
                    raise NumericalError([Failure(label, *records, passes[number].failure_hint)], None)
                finals[number].append(final_regrets(records))
        return [np.concatenate(blocks) for blocks in finals]
