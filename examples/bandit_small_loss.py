"""With high probability, unbiased estimates and increasing rates give multi-armed regret √L*.

From the repository's root: python -m examples.bandit_small_loss
"""

from collections.abc import Sequence

import pandas as pd

import jaxbandits as jb
from examples.evidence import Exponent, Lineup, Ratio, baseline, both_constants, play, report
from jaxbandits import bandits, envs

ARMS = 4


def small_loss(horizons: Sequence[int], runs: int) -> Exponent:
    """The best arm loses √T in all. The others lose half the time, or twice as much as it."""

    def learners(horizon: int) -> Lineup:
        return both_constants(bandits.IncreasingRateOMD(best_loss=horizon**0.5)) | baseline(bandits.Exp3IX())

    def worlds(horizon: int) -> list[jb.Environment]:
        return [envs.SmallLoss(ARMS, horizon**0.5, others) for others in (0.5, 2 / horizon**0.5)]

    return Exponent("L* = √T", play(learners, worlds, horizons, runs), 1 / 4, 1 / 2, quantile=0.95)


def tail(horizon: int, runs: int) -> Ratio:
    learners = both_constants(bandits.IncreasingRateOMD()) | baseline(
        bandits.IncreasingRateOMD(growth=1), "fixed rates"
    )
    learners |= baseline(bandits.Exp3IX()) | baseline(bandits.Exp3())
    return Ratio("Exp3's trap", play(learners, [envs.Exp3Trap()], [horizon], runs), "Exp3", quantile=0.999)


def main(horizons: Sequence[int] = (3000, 30_000, 300_000), runs: int = 400) -> pd.DataFrame:
    return report("bandit_small_loss", [small_loss(horizons, runs), tail(horizons[0], 50 * runs)])


if __name__ == "__main__":
    main()
