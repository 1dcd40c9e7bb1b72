"""Summaries of final regret. Each is a weighted mean of the runs, with weights that depend on their ranks."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxbandits.core.errors import InputError
from jaxbandits.results.statistics import cvar_terms, quantile


@dataclass(frozen=True)
class Objective:
    """Mean regret."""

    def __str__(self) -> str:
        return "mean regret"

    def ranks(self, runs: int) -> tuple[float, float]:
        """The range of ranks that count, as fractions of the runs."""
        return 0, 1

    def weights(self, regrets: np.ndarray) -> np.ndarray:
        """A weight per run. They average to one."""
        runs = len(regrets)
        (low, high) = self.ranks(len(regrets))
        weights = np.ones(runs)
        if high - low < 1:
            shares = np.diff(np.clip(np.arange(runs + 1), low * runs, high * runs))
            weights[regrets.argsort()] = shares / (high - low)
        return weights

    def terms(self, regrets: np.ndarray) -> np.ndarray:
        return self.weights(regrets) * regrets

    def __call__(self, regrets: np.ndarray) -> float:
        return float(regrets.mean())


@dataclass(frozen=True)
class _Tail(Objective):
    level: float

    def __post_init__(self) -> None:
        if not isinstance(self.level, float | np.floating) or not 0 < self.level < 1:
            raise InputError(
                f"{type(self).__name__}'s level must lie between 0 and 1, but is {self.level!r}."
            )


class CVaR(_Tail):
    """The mean regret of the runs above the quantile at `level`: at 0.9, of the worst tenth."""

    def __str__(self) -> str:
        return f"CVaR of regret at {self.level:g}"

    def ranks(self, runs: int) -> tuple[float, float]:
        return self.level, 1

    def __call__(self, regrets: np.ndarray) -> float:
        return float(cvar_terms(regrets, self.level).mean())


class Quantile(_Tail):
    """The regret that a share `level` of the runs stay below. Its gradient is averaged over nearby ranks."""

    def __str__(self) -> str:
        return f"quantile of regret at {self.level:g}"

    def ranks(self, runs: int) -> tuple[float, float]:
        tail = min(self.level, 1 - self.level)
        margin = tail * min(1, (tail * runs) ** -0.25)
        return self.level - margin, self.level + margin

    def __call__(self, regrets: np.ndarray) -> float:
        return quantile(regrets, self.level)


MEAN = Objective()


def objective_of(objective: Any) -> Objective:
    if not isinstance(objective, Objective) and objective != "mean":
        raise InputError(
            f"objective must be 'mean', jb.Quantile(level) or jb.CVaR(level), but is {objective!r}."
        )
    return MEAN if objective == "mean" else objective
