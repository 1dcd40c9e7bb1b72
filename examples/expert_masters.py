"""MsMwC-Master adapts to a prior, to scales, to switches and to an unknown range (Theorems 3 to 5).

From the repository's root: python -m examples.expert_masters
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

import jaxbandits as jb
from examples.evidence import Exponent, Ratio, baseline, play, published, report
from jaxbandits import envs, experts


def prior(horizon: int, runs: int) -> Ratio:
    """Half of the prior is on the best of 64 experts."""
    is_best = np.arange(64) == 0
    learners = published(experts.PriorMaster(prior=np.where(is_best, 63, 1)))
    learners |= baseline(experts.PriorMaster(constants="published"), "a uniform prior")
    env = envs.Bernoulli(losses=np.where(is_best, 0.3, 0.7))
    return Ratio("A good prior", play(learners, [env], [horizon], runs), "a uniform prior")


def scales(horizon: int, runs: int) -> Exponent:
    """The best expert's losses are ±1, and nine worse ones' are ±c."""

    def worlds(scale: float) -> list[jb.Environment]:
        return [envs.ScaledExperts(scales=[1] + [scale] * 9, biases=[0] + [0.2] * 9)]

    learners = published(experts.MultiScaleMaster()) | baseline(experts.MsMwC(constants="published"))
    return Exponent("Others of scale c", play(learners, worlds, [1, 30, 1000], runs, horizon), 0, 1, size="c")


def switches(horizons: Sequence[int], runs: int) -> Exponent:
    """The leader among four experts changes three times."""

    def worlds(horizon: int) -> list[jb.Environment]:
        return [envs.SwitchingBest(4, 3, gap) for gap in (0.4, min(10 / horizon**0.5, 1))]

    learners = published(experts.SwitchingMaster()) | baseline(experts.PriorMaster(constants="published"))
    learners |= baseline(experts.FixedShare(switches=3))
    return Exponent("Three switches", play(learners, worlds, horizons, runs), 1 / 2, 1)


def unknown_range(horizons: Sequence[int], runs: int) -> Exponent:
    """Normal losses of deviation 100, which no learner is told."""

    def worlds(horizon: int) -> list[jb.Environment]:
        return [envs.Gaussian(losses=[0, gap, gap], sigma=100) for gap in (50, 1000 / horizon**0.5)]

    learners = published(experts.UnknownRangeMaster()) | baseline(experts.AdaHedge())
    return Exponent("An unknown range", play(learners, worlds, horizons, runs), 1 / 2, 1)


def main(horizons: Sequence[int] = (3000, 30_000, 300_000), runs: int = 16) -> pd.DataFrame:
    middle = horizons[-2]
    checks = [
        prior(middle, runs),
        scales(middle, runs),
        switches(horizons, runs),
        unknown_range(horizons, runs),
    ]
    return report("expert_masters", checks)


if __name__ == "__main__":
    main()
