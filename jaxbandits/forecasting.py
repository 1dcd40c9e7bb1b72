"""One learner's weights and predictions on a table of forecasts."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from jaxbandits.core.checks import whole_number
from jaxbandits.core.errors import InputError
from jaxbandits.core.learner import Learner
from jaxbandits.engine.backends.choice import Request
from jaxbandits.engine.game import Game
from jaxbandits.engine.history import recorded_run
from jaxbandits.envs import Forecasts
from jaxbandits.study.failures import Failure, NumericalError


@dataclass(frozen=True, eq=False, repr=False)
class Replay:
    """A row per round, from 1. A round's weights and prediction use only earlier targets."""

    env: Forecasts
    weights: pd.DataFrame
    predictions: pd.Series
    # Cumulative, against the best expert so far.
    regret: pd.Series

    def summary(self) -> pd.DataFrame:
        """The root mean squared and mean absolute errors of the learner, of two mixes and of each expert."""
        rounds = len(self.predictions)
        errors = self.env.errors[:rounds]
        mixes = (
            self.predictions - self.env.targets[:rounds],
            errors @ self.env.best_mix(rounds),
            errors.mean(1),
        )
        errors = np.column_stack([*mixes, errors])
        return pd.DataFrame(
            {"rmse": np.sqrt((errors**2).mean(0)), "mae": abs(errors).mean(0)},
            [self.predictions.name, "best fixed mix", "uniform mix", *self.weights.columns],
        )

    def __repr__(self) -> str:
        return self.summary().to_string(float_format="{:.6g}".format, max_rows=40)


def replay(
    learner: Learner, env: Forecasts, horizon: int | None = None, seed: int = 0, *, device: str = "auto"
) -> Replay:
    """Play `learner` on the first `horizon` rows of `env`, or on all, in float64.

    One run is fastest on the CPU, so it is played there unless `device` names another.

    Example:
        >>> env = jb.envs.Forecasts([[9, 12], [14, 19], [11, 11]], targets=[10, 16, 12])
        >>> jb.replay(jb.experts.MLpol(), env).predictions.tolist()
        [10.5, 14.0, 11.0]
    """
    if not isinstance(env, Forecasts):
        raise InputError(
            f"replay needs jb.envs.Forecasts, but env is {env!r}. For other worlds, use jb.rollout."
        )
    request = Request.of("auto", "cpu" if device == "auto" else device)
    game = Game.of(
        learner, env, whole_number("horizon", len(env.targets) if horizon is None else horizon, 1), None
    )
    regret, weights, *_, failed_round = recorded_run(game, request, "float64", seed, 0)
    label = repr(learner).removesuffix("()")
    if failed_round:
        raise NumericalError([Failure(label, 0, int(failed_round))], None)
    rounds = pd.RangeIndex(1, len(weights) + 1, name="round")
    predictions = (weights * env.forecasts[: len(weights)]).sum(1)
    return Replay(
        env,
        pd.DataFrame(weights, rounds, env.names),
        pd.Series(predictions, rounds, name=label),
        pd.Series(regret, rounds, name="regret"),
    )
