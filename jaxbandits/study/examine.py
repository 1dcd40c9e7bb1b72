"""Plays one run of a finished study again, on the back end that played it, and keeps every round."""

import json

import numpy as np

from jaxbandits.core.checks import whole_number
from jaxbandits.core.comparators import comparator_named
from jaxbandits.core.environment import Environment
from jaxbandits.core.errors import InputError
from jaxbandits.core.learner import Learner
from jaxbandits.core.module import describe, in_precision
from jaxbandits.engine.backends.choice import Request
from jaxbandits.engine.game import Game
from jaxbandits.engine.precision import computing_in
from jaxbandits.engine.recording import recorded_run
from jaxbandits.results.history import History
from jaxbandits.results.result import Result


def examine(
    result: Result, learner: Learner, env: Environment, run: int | None = None, *, device: str = "auto"
) -> History:
    """Every round of one run of a study: by default, of this learner's worst.

    `result` gives the seed, horizon, comparator, precision and back end, and may come from `jb.load`.
    By default a fused run is played on the CPU, and one from XLA on the kind of device that played it.
    Raises `InputError` unless the run ends with the regret that the study recorded.

    Example:
        >>> learner, env = jb.bandits.Exp3(), jb.envs.Bernoulli(rewards=[0.4, 0.6])
        >>> result = jb.simulate(learner, env, horizon=100, runs=1000)
        >>> jb.examine(result, learner, env).info["probabilities"].shape
        (100, 2)
    """
    study = result.data.attrs
    if json.dumps(describe(env)) != study["environment"]:
        raise InputError(f"The study was not run on {env!r}. Its environment is in result.data.attrs.")
    horizon = int(study["horizon"])
    game = Game.of(learner, env, horizon, comparator_named(study["comparator"]))
    matches = result.data["hyperparameters"].values == json.dumps(describe(game.learner, whole=True))
    if not matches.any():
        raise InputError(
            f"{learner!r} is not among the study's learners: {', '.join(result.hyperparameters)}."
        )
    row = result.data.isel(learner=matches.argmax())
    label, final, precision = row["learner"].item(), row["final_regret"].values, row["precision"].item()
    run = int(final.argmax()) if run is None else whole_number("run", run, 0, len(final) - 1)
    request = Request.of("auto", device).continuing(row["backend"].item(), row["device"].item())
    with computing_in(precision):
        played = recorded_run(in_precision(game, precision), request, precision, int(study["seed"]), run)
    regret = np.asarray(played.regret)
    if not np.isclose(regret[-1], final[run], rtol=1e-6, atol=1e-9 * abs(regret).max()):
        raise InputError(
            f"Run {run} of {label} now ends with regret {regret[-1]:.9g}, not {final[run]:.9g}. "
            f"The code, the processor or a library has changed. The study used {study['versions']}."
        )
    return History(label, run, regret, np.asarray(played.actions), played.feedback, played.info)
