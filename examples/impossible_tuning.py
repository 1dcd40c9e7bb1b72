"""MsMwC's regret follows the best expert's own squared losses, or its own path length (Theorem 1).

From the repository's root: python -m examples.impossible_tuning
"""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
import pandas as pd

import jaxbandits as jb
from examples.evidence import Exponent, baseline, play, published, report
from jaxbandits import envs, experts

EXPERTS = 10


def gaps(horizon: int) -> list[float]:
    return [0.2, *(np.array([1, 4]) * (np.log(EXPERTS) / horizon) ** 0.5)]


def quiet_best(horizon: int) -> list[jb.Environment]:
    """The best expert's squared losses add up to 100, and each other's to T."""
    return [envs.ImpossibleTuning(EXPERTS, 10 / horizon**0.5, gap) for gap in gaps(horizon)]


def noisy_best(horizon: int) -> list[jb.Environment]:
    """The best expert loses ±1, and the other always 0."""
    return [envs.ScaledExperts(scales=[1, 0], biases=[-gap, 0]) for gap in gaps(horizon)]


def smooth_best(horizon: int) -> list[jb.Environment]:
    """All experts ride one slow wave. All but the first add ±1/2, with a mean that is too small to see."""
    is_other, gap = np.arange(EXPERTS) > 0, gaps(horizon)[1]

    def losses(past: Any) -> jax.Array:
        signs = 2 * jax.random.bernoulli(past.key, (1 + gap) / 2, (EXPERTS,)) - 1
        return (jax.numpy.sin(60 * past.t / horizon) + is_other * signs) / 2

    return [envs.Adaptive(losses=losses, arms=EXPERTS, bounds=(-1, 1))]


def print_interval_regret(horizon: int, runs: int) -> None:
    """Theorem 29: a learner that trusts the noisy expert pays in the T^0.3 rounds after it turns bad."""
    turn, length = horizon // 2, round(horizon**0.3)
    learners = [experts.MsMwC(constants="published"), experts.FixedShare()]
    result = jb.simulate(learners, envs.IntervalTrap(turn), horizon, runs, checkpoints=[turn, turn + length])
    print(f"Mean regret in IntervalTrap's first {turn:,} rounds, and in the {length} after them:")
    for label, (before, after, _) in result.data["mean_regret"].to_pandas().iterrows():
        print(f"  {label}: {before:,.0f} and {after - before:.1f}")


def main(horizons: Sequence[int] = (10**4, 10**5, 10**6), runs: int = 32) -> pd.DataFrame:
    print_interval_regret(horizons[-2], runs)
    plain = published(experts.MsMwC()) | baseline(experts.Hedge()) | baseline(experts.Prod())
    predicting = published(experts.MsMwC(prediction="last")) | baseline(experts.OptimisticHedge())
    first = jb.Fixed(np.eye(EXPERTS)[0])
    smooth = play(predicting, smooth_best, horizons, runs, comparator=first)
    checks = [
        Exponent("A quiet best expert", play(plain, quiet_best, horizons, runs), 0, 1 / 2),
        Exponent("A smooth best expert", smooth, 0, 1 / 2),
        Exponent("A noisy best expert", play(plain, noisy_best, horizons, runs), 1 / 2, 1),
    ]
    return report("impossible_tuning", checks)


if __name__ == "__main__":
    main()
