"""Multi-armed regret follows the path lengths V₁, V* and V∞ (Corollary 11, Theorems 14 and 15).

From the repository's root: python -m examples.bandit_path_lengths
"""

from collections.abc import Mapping, Sequence

import pandas as pd

import jaxbandits as jb
from examples.evidence import Exponent, Lineup, baseline, both_constants, play, report
from jaxbandits import bandits, envs

ARMS, SHORT = 10, 30
# Lower than the defaults, so that the path length sets the rate at these horizons.
BROAD, DOUBLING = {"max_rate": 1 / 4, "rate_scale": 8}, {"max_rate": 1 / 4}
RECENCY, PLUS = {"max_rate": 1 / 8, "rate_scale": 8}, {"max_rate": 1 / 16, "rate_scale": 16, "correction": 6}


def pinned(learner: jb.Learner, constants: Mapping[str, float], name: str | None = None) -> Lineup:
    """The learner with its published constants, and with these as the practical ones."""
    return {
        label: each.replace(**constants) if label.constants == "practical" else each
        for label, each in both_constants(learner, name).items()
    }


def learners(best: float, largest: float) -> Lineup:
    """Each is told its own path length, except the one that doubles."""
    return (
        pinned(bandits.BroadOMD(path_length=best + (ARMS - 1) * largest), BROAD)
        | pinned(bandits.BroadOMD(doubling=True), DOUBLING, "BroadOMD, doubling")
        | pinned(bandits.RecencyOMD(path_length=largest), RECENCY)
        | pinned(bandits.BroadOMDPlus(path_length=best), PLUS)
        | baseline(bandits.Exp3())
    )


def worlds(best: float, largest: float, horizon: int) -> list[jb.Environment]:
    return [envs.PathLength(ARMS, largest, best, gap=gap) for gap in (0.2, min((100 / horizon) ** 0.5, 0.3))]


def main(horizons: Sequence[int] = (10**4, 10**5, 10**6), runs: int = 64) -> pd.DataFrame:
    following_best = pinned(bandits.BroadOMDPlus(path_length=SHORT), PLUS)
    following_best |= baseline(bandits.BroadOMD(doubling=True, **DOUBLING), "BroadOMD, doubling")
    following_best |= baseline(bandits.Exp3())
    still = play(learners(SHORT, SHORT), lambda t: worlds(SHORT, SHORT, t), horizons, runs)
    best_still = play(following_best, lambda t: worlds(SHORT, t / 4, t), horizons, runs)
    moving = play(lambda t: learners(t / 4, t / 4), lambda t: worlds(t / 4, t / 4, t), horizons, runs)
    checks = [
        Exponent("Every arm moves little", still, 0, 1 / 2),
        Exponent("Only the best moves little", best_still, 0, 1 / 2),
        Exponent("Every arm keeps moving", moving, 1 / 2, 1),
    ]
    return report("bandit_path_lengths", checks)


if __name__ == "__main__":
    main()
