"""The gradient of mean regret, with its standard errors and methods."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from jaxbandits.core.comparators import Comparator
from jaxbandits.core.environment import Environment
from jaxbandits.core.errors import one_of
from jaxbandits.core.learner import Learner
from jaxbandits.gradients.methods import METHODS, estimate_gradients
from jaxbandits.gradients.parameters import Match
from jaxbandits.gradients.sampling import GradientEstimate, Sampling
from jaxbandits.results.statistics import mean_and_stderr


@dataclass(frozen=True, repr=False)
class Gradient:
    """Mean regret and its derivatives. Each dictionary is keyed by parameter, with that parameter's shape."""

    value: float
    value_stderr: float
    gradient: dict[str, Any]
    stderr: dict[str, Any]
    method: dict[str, str]
    # The step of a difference; zero for autodiff.
    step: dict[str, Any]
    # True where the slope changes within the step, so that the gradient is an average of unlike slopes.
    kink: dict[str, Any]

    def summary(self) -> pd.DataFrame:
        """A row for each entry of each parameter."""
        frames = []
        for name, gradient in self.gradient.items():
            labels = [f"{name}{list(index) or ''}" for index in np.ndindex(np.shape(gradient))]
            columns = {
                field: np.ravel(getattr(self, field)[name])
                for field in ("gradient", "stderr", "step", "kink")
            }
            frames.append(pd.DataFrame(columns | {"method": self.method[name]}, labels))
        return pd.concat(frames)

    def __repr__(self) -> str:
        return (
            f"Mean regret {self.value:.6g} ± {self.value_stderr:.2g}\n{self.summary().to_string(max_rows=40)}"
        )


def regret_gradient(
    learner: Learner,
    env: Environment,
    horizon: int,
    runs: int = 10_000,
    seed: int = 0,
    *,
    wrt: str | Sequence[str] | None = None,
    method: str = "auto",
    comparator: Comparator | None = None,
    backend: str = "auto",
    device: str = "auto",
) -> Gradient:
    """Mean regret and its gradient, with standard errors and the method used.

    Args:
        wrt: Real parameters, such as "eta", "base.eta" or "env.rewards". By default, all the learner's.
        method: "auto", "differences" or "autodiff", which is refused where it would be wrong.

    Example:
        >>> env = jb.envs.Bernoulli(rewards=[0.4, 0.6])
        >>> jb.regret_gradient(jb.bandits.Exp3(eta=0.01), env, horizon=100, wrt="eta").method
        {'eta': 'paired differences'}
    """
    one_of("method", method, METHODS)
    sampling = Sampling.of(Match(learner, env), horizon, runs, seed, comparator, backend, device)
    match, names = Match(learner, env).select(wrt, sampling.horizon)
    is_exact = sampling.is_exact(match)
    if is_exact:
        sampling = sampling._replace(runs=1)
    regrets = sampling.regrets(match)
    slopes = estimate_gradients(match, names, sampling, regrets, method, find_kinks=True)
    value, value_stderr = mean_and_stderr(regrets)
    if is_exact:
        value_stderr = 0.0
        slopes = {name: slope._replace(stderr=np.nan_to_num(slope.stderr)) for name, slope in slopes.items()}

    def column(field: str) -> dict[str, Any]:
        entries = {name: getattr(slope, field) for name, slope in slopes.items()}
        return {
            name: entry if np.ndim(entry) else np.asarray(entry).item() for name, entry in entries.items()
        }

    return Gradient(value, value_stderr, *map(column, GradientEstimate._fields))
