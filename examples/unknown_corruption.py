"""COBE and G-COBE pay for corruption C only once, without being told it (Theorems 24 and 25).

From the repository's root: python -m examples.unknown_corruption
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

import jaxbandits as jb
from examples.evidence import Exponent, Label, Lineup, Ratio, baseline, play, report
from jaxbandits import envs, linear, mdp, reductions

HONEST = envs.Linear(actions=np.eye(3), rewards=[0.1, 0.7, -0.3])
ELIMINATION = {each: linear.PhasedElimination(constants=each) for each in ("published", "practical")}
BARE = baseline(ELIMINATION["practical"], "bare")


def wrapped(wrapper: type, bases: dict[str, jb.Learner]) -> Lineup:
    return {Label(wrapper.__name__, each): wrapper(base, constants=each) for each, base in bases.items()}


def attacked(rounds: float, attack: str) -> list[jb.Environment]:
    """The first `rounds` are corrupted. The bounds are 2 apart, which is what a round costs."""
    return [envs.Corrupted(HONEST, budget=2 * rounds, attack=attack)]


def growing(horizon: int) -> int:
    return round(3 * horizon**0.5)


def elimination(horizons: Sequence[int], runs: int) -> Exponent:
    def learners(horizon: int) -> Lineup:
        told = ELIMINATION["practical"].replace(corruption=growing(horizon))
        return wrapped(reductions.Cobe, ELIMINATION) | BARE | baseline(told, "told C")

    regrets = play(learners, lambda t: attacked(growing(t), "mirror"), horizons, runs)
    return Exponent("Elimination, C = 3√T", regrets, 1 / 2, 1)


def optimism(horizons: Sequence[int], runs: int) -> Exponent:
    """OFUL is of kind r, so the theorem charges it √(CT) for C corrupted rounds."""
    bases = {each: linear.OFUL(constants=each) for each in ("published", "practical")}
    learners = wrapped(reductions.Cobe, bases) | baseline(linear.OFUL(), "bare")
    regrets = play(learners, lambda t: attacked(growing(t), "erase"), horizons, runs)
    return Exponent("OFUL, C = 3√T", regrets, 3 / 4, 1)


def episodes(horizons: Sequence[int], runs: int) -> Exponent:
    """A corrupted episode has the worst loss at every step."""
    honest = envs.RandomMDP(states=2, actions=2, steps=2).tabular()
    erased = honest.replace(losses=np.ones_like(honest.losses))
    bases = {each: mdp.UCBVI(constants=each) for each in ("published", "practical")}
    learners = wrapped(reductions.Cobe, bases) | baseline(mdp.UCBVI(), "bare")
    regrets = play(learners, lambda t: [envs.CorruptedMDP(honest, erased, growing(t))], horizons, runs)
    return Exponent("UCBVI, C = 3√T", regrets, 1 / 2, 1)


def gap_dependent(horizons: Sequence[int], runs: int) -> Exponent:
    learners = wrapped(reductions.GCobe, ELIMINATION) | BARE
    learners |= baseline(reductions.Cobe(ELIMINATION["practical"]))
    regrets = play(learners, attacked(300, "mirror"), horizons, runs)
    return Exponent("Elimination, C = 300", regrets, 0, 1 / 2)


def honest_cost(horizons: Sequence[int], runs: int) -> Ratio:
    base = ELIMINATION["practical"]
    learners = wrapped(reductions.Cobe, {"practical": base}) | wrapped(reductions.GCobe, {"practical": base})
    regrets = play(learners | BARE, attacked(0, "mirror"), horizons[-1:], runs)
    return Ratio("Elimination, C = 0", regrets, "bare", predicted=None)


def main(horizons: Sequence[int] = (10**4, 10**5, 10**6), runs: int = 16) -> pd.DataFrame:
    checks = [
        check(horizons, runs) for check in (elimination, optimism, episodes, gap_dependent, honest_cost)
    ]
    return report("unknown_corruption", checks)


if __name__ == "__main__":
    main()
