"""Plays one run of a finished study again, on the back end that played it, and keeps every round."""

import json
from typing import Any

import numpy as np

from jaxbandits.core.checks import whole_number
from jaxbandits.core.comparators import comparator_named
from jaxbandits.core.environment import Environment
from jaxbandits.core.errors import InputError
from jaxbandits.core.learner import Learner
from jaxbandits.core.module import describe
from jaxbandits.engine.backends.choice import Request
from jaxbandits.engine.game import Game
from jaxbandits.engine.history import recorded_run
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
    if not _has_fields(study["environment"], describe(env)):
        raise InputError(f"The study was not run on {env!r}. Its environment is in result.data.attrs.")
    horizon = int(study["horizon"])
    game = Game.of(learner, env, horizon, comparator_named(study["comparator"]))
    fields = describe(game.learner, whole=True)
    matches = np.array([_has_fields(stored, fields) for stored in result.data["hyperparameters"].values])
    if not matches.any():
        raise InputError(
            f"{learner!r} is not among the study's learners: {', '.join(result.hyperparameters)}."
        )
    row = result.data.isel(learner=matches.argmax())
    label = row["learner"].item()
    precision = row["precision"].item()
    final = result.final_regrets()[label]
    run = int(final.argmax()) if run is None else whole_number("run", run, 0, len(final) - 1)
    request = Request.of("auto", device).continuing(row["backend"].item(), row["device"].item())
    played = recorded_run(game, request, precision, int(study["seed"]), run)
    regret = np.asarray(played.regret)
    if not np.isclose(regret[-1], final[run], rtol=1e-6, atol=1e-9 * abs(regret).max()):
        raise InputError(
            f"Run {run} of {label} now ends with regret {regret[-1]:.9g}, not {final[run]:.9g}. "
            f"The code, the processor or a library has changed. The study used {study['versions']}."
        )
    return History(label, run, regret, np.asarray(played.actions), played.feedback, played.info)


def _has_fields(stored: str, fields: Any) -> bool:
    """Whether a description in JSON has these fields. One from release 0.1.0 holds derived data too."""

    def has(stored: Any, fields: Any) -> bool:
        if isinstance(fields, dict) and isinstance(stored, dict):
            return all(name in stored and has(stored[name], field) for name, field in fields.items())
        if isinstance(fields, list) and isinstance(stored, list) and len(fields) == len(stored):
            return stored == fields or all(map(has, stored, fields))
        return json.dumps(stored) == json.dumps(fields)

    return has(json.loads(stored), fields)
