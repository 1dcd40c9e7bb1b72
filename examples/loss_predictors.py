"""A predictor of total error 𝓔 helps a contextual bandit only while 𝓔 is below √T (Theorems 17 to 20).

From the repository's root: python -m examples.loss_predictors
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

import jaxbandits as jb
from examples.evidence import Exponent, Ratio, baseline, both_constants, one_set, play, report
from jaxbandits import contextual, envs

# Gaps of every scale, so that the predictor is misleading somewhere, however small its error.
GAPS = 0.5 * 0.4 ** np.arange(6)
LOSSES = 0.5 + np.outer(GAPS * (-1) ** np.arange(6), [-0.5, 0.5])
EXP4, OAR = baseline(contextual.Exp4()), both_constants(contextual.Exp4OAR())
AR, ARC = one_set(contextual.EpsilonGreedyAR()), one_set(contextual.EpsilonGreedyARC())
GREEDY = baseline(contextual.ContextualEpsilonGreedy(), "ε-greedy")
PREDICTOR = baseline(contextual.EpsilonGreedyAR(sigma=0, mu=0), "the predictor alone")


def predicted(error: float) -> list[jb.Environment]:
    return [envs.ContextualPredicted(losses=LOSSES, error=error)]


def main(horizons: Sequence[int] = (1000, 10_000, 100_000), runs: int = 32) -> pd.DataFrame:
    # Catoni's mean is far slower, so that learner plays a tenth of the rounds.
    optimal = play(ARC, predicted(1), [t // 10 for t in horizons], runs)
    optimal |= play(OAR | EXP4, predicted(1), horizons, runs)
    greedy = play(AR | GREEDY | PREDICTOR, predicted(1), horizons, runs)
    hard = [envs.ContextualLowerBound(error=1, hidden=hidden) for hidden in (False, True)]
    lower = play(OAR | AR | PREDICTOR, hard, horizons, runs)
    horizon = horizons[-1]
    by_error = play(
        OAR | AR | EXP4 | PREDICTOR,
        lambda share: predicted(share * horizon**0.5),
        [0.01, 0.1, 1, 10],
        runs,
        horizon,
    )
    checks = [
        Exponent("An error of 1", optimal, 1 / 4, 1 / 2),
        Exponent("The same, with the plain mean", greedy, 1 / 3, 1 / 2),
        Exponent("The lower bound's worlds", lower, 1 / 4, 0),
        Ratio("A growing error", by_error, "Exp4", predicted=None, size="E/√T"),
    ]
    return report("loss_predictors", checks)


if __name__ == "__main__":
    main()
