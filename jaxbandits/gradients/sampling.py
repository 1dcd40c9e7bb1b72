"""Final regrets of many runs, without the rest of a result."""

from contextlib import closing
from functools import lru_cache
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.extend.core import Literal

from jaxbandits.core.checks import whole_number
from jaxbandits.core.comparators import Comparator
from jaxbandits.core.module import in_precision
from jaxbandits.core.streams import seed_key_data
from jaxbandits.engine.backends.choice import Load, Request, choose_backend
from jaxbandits.engine.backends.interface import Form
from jaxbandits.engine.game import Game
from jaxbandits.engine.precision import choose_precision, computing_in
from jaxbandits.engine.runner import Player, RunFailed, available_cores
from jaxbandits.gradients.parameters import Match
from jaxbandits.results.curves import final_regrets
from jaxbandits.study.failures import Failure, NumericalError
from jaxbandits.study.simulate import MAX_RUNS


@lru_cache(maxsize=256)
def _reads_random_numbers(form: Form) -> bool:
    def results(words: Any, game: Game, state: Any, t: Any) -> Any:
        states = game.start(words), game.play(state._replace(words=words), t)[0]
        return [each[1:] for each in states]  # all but the words

    (game, t, _), state = form.signatures()[1]
    jaxpr = jax.make_jaxpr(results)(state.words, game, state, t).jaxpr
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

    @classmethod
    def of(
        cls, match: Match, horizon: Any, runs: Any, seed: Any, comparator: Any, backend: str, device: str
    ) -> "Sampling":
        """Check the arguments, and that the learner fits the environment."""
        horizon, runs = whole_number("horizon", horizon, 1), whole_number("runs", runs, 1, MAX_RUNS)
        request = Request.of(backend, device)
        seed_key_data(seed)
        Game.of(*match, horizon, comparator)
        return cls(horizon, runs, int(seed), comparator, request)

    def fresh(self, *labels: int) -> "Sampling":
        """With a seed that is independent of this one, and of those for other labels."""
        sequence = np.random.SeedSequence(self.seed, spawn_key=labels)
        return self._replace(seed=int(sequence.generate_state(1, np.uint64)[0]))

    def game(self, match: Match) -> Game:
        return Game.of(*match, self.horizon, self.comparator)

    def is_exact(self, match: Match) -> bool:
        """Whether no run reads a random number, so that one run is enough."""
        with computing_in("float64"):
            return not _reads_random_numbers(Form.of(in_precision(self.game(match), "float64"), "float64"))

    def regrets(self, match: Match) -> np.ndarray:
        precision = choose_precision("auto", match.learner, match.env, self.horizon, self.request.device)
        return self.play(self.game(match), precision, repr(match.learner), match.env.failure_hint)

    def play(self, game: Any, precision: str, label: str, hint: str = "") -> np.ndarray:
        threads = available_cores()
        with computing_in(precision):
            game = in_precision(game, precision)
            backend = choose_backend(
                game, Form.of(game, precision), self.request, Load(self.runs, threads), label
            )
        player = Player(
            game, backend, precision, seed_key_data(self.seed), np.array([self.horizon]), lambda _: None
        )
        try:
            with closing(player.curves(range(self.runs), 0, threads, None)) as blocks:
                return np.concatenate(list(map(final_regrets, blocks)))
        except RunFailed as failed:
            raise NumericalError([Failure(label, failed.run, failed.round, hint)], None) from None
