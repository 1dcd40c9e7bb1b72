"""Chooses the rows of `MASTER_CONSTANTS`, on worlds that no test or page shows. Name bases to do only those.

1. The base's bonus is the least with which Test 1 finds little evidence in any stationary run.
2. The schedule is that of least regret on staircases, as a share of the bare base's.
3. Each factor clears the greatest evidence of all stationary runs, at every horizon, by a margin. The
   longest horizon gets every other world.
"""

import itertools
import sys

import numpy as np

import jaxbandits as jb
from benchmarks.calibration.master_worlds import PAIRINGS, Maker, endings, staircase
from jaxbandits.reductions import calibration

HORIZON, SEED, SIZES = 100_000, 100, (2, 6)
RUNS = {10_000: 128, 100_000: 32, 1_000_000: 16}
# Their rounds cost ten times as much, and they get half of the runs.
SLOW = ("GLMUCB", "LSVIUCB")
BONUSES = {
    "ILTCB": ("optimism", [0.6, 0.9, 1.3, 2.0]),
    "FALCON": ("optimism", [0.4, 0.6, 0.9, 1.3]),
    "OFUL": ("scale", [1.5, 2.0]),
    "GLMUCB": ("scale", [0.35, 0.5, 0.7, 1.0]),
    "QUCB": ("bernstein", [0.9, 1.2, 1.6]),
    "LSVIUCB": ("bernstein", [1.6, 2.0]),
    "UCBVI": ("bernstein", [1.6, 2.0]),
}
# An estimate of the noise would let the optimistic value dip below the truth, so OFUL assumes the largest.
FIXED = {"OFUL": {"caution": 1e9}}
# UCBVI pools its counts over the steps, so with one state an episode averages no noise at all.
_ONE_STATE = {"transitions": np.ones((1, 2, 1)), "steps": 3, "noise": "bernoulli"}
EXTRA = {"UCBVI": [jb.envs.TabularMDP(rewards=[row], **_ONE_STATE) for row in ([0.75, 0.5], [0.65, 0.45])]}
FREQUENCIES, SHORTEST = (0.25, 0.4, 0.6), (1024, 2048)
LITTLE_EVIDENCE, MARGIN1, MARGIN2, NEVER = 0.25, 0.1, 1.25, 1e9


def stationary(make: Maker) -> list[jb.Environment]:
    """Equal arms, low means, high means, one good arm, one better arm, and a spread."""
    pairs = [(0.5, 0.5), (0.12, 0.04), (0.95, 0.8), (0.9, 0.1), (0.7, 0.45)]
    rows = [np.r_[best, np.full(size - 1, rest)] for size in SIZES for best, rest in pairs]
    return [make(row, SEED) for row in [*rows, np.linspace(0.25, 0.65, SIZES[-1])]]


def staircases(make: Maker) -> list[jb.Environment]:
    return [
        staircase(make, 3, 0.1, [0.4, 0.65, 0.9], [20_000, 72_000], SEED),
        staircase(make, 6, 0.06, [0.28, 0.48, 0.68, 0.88], [25_000, 40_000, 55_000], SEED),
    ]


def wrapped(base: jb.Learner, chosen: dict[str, float], env: jb.Environment, horizon: int) -> jb.Learner:
    problem = env.problem(base.setting, horizon)
    pace = calibration.natural_pace(base.resolve(problem), problem)
    return jb.reductions.Master(base, **calibration.practical_constants(chosen, problem, pace))


def calibrate(name: str) -> dict[str, float]:
    (bare, make), share = PAIRINGS[name], 2 if name in SLOW else 1
    chosen, fields = calibration.CAUTIOUS | {"factor1": NEVER, "factor2": NEVER}, {}
    fixed = FIXED.get(name, {})

    def greatest_evidence(horizon: int, enough: float = NEVER) -> np.ndarray:
        greatest = np.full(2, -np.inf)
        for env in [*stationary(make), *EXTRA.get(name, [])][:: -2 if horizon > HORIZON else -1]:
            master = wrapped(bare.replace(**fields), chosen, env, horizon)
            evidence = endings(master, env, horizon, RUNS[horizon] // share, SEED).evidence
            greatest = np.maximum(greatest, evidence.max(0) / [1, master.pace**0.5])
            if greatest[0] > enough:
                break
        print(f"  {fields}, T = {horizon:,}: evidence {greatest.round(3)}", flush=True)
        return greatest

    field, bonuses = BONUSES.get(name, ("", []))
    for bonus in bonuses:
        fields = {field: bonus} | fixed
        if greatest_evidence(HORIZON, LITTLE_EVIDENCE)[0] <= LITTLE_EVIDENCE:
            break

    base, worlds, shares = bare.replace(**fields), staircases(make), {}
    alone = [jb.simulate(bare, env, HORIZON, 16, SEED, progress=False).data["final_regret"] for env in worlds]
    pace = wrapped(base, chosen, worlds[-1], HORIZON).pace
    for frequency, length in itertools.product(FREQUENCIES, SHORTEST):
        shortest = float(f"{0.9 * length / pace:.2g}")
        trial = chosen | {"frequency": frequency, "shortest": shortest, "factor1": LITTLE_EVIDENCE}
        runs = (
            endings(wrapped(base, trial, env, HORIZON), env, HORIZON, 32 // share, SEED) for env in worlds
        )
        ratios = [ours.regret.mean() / float(own.mean()) for ours, own in zip(runs, alone, strict=True)]
        shares[frequency, shortest] = np.mean(ratios)
    print(
        "  Regret over the bare base's:", {key: f"{value:.3f}" for key, value in shares.items()}, flush=True
    )
    chosen["frequency"], chosen["shortest"] = min(shares, key=shares.__getitem__)

    first, second = np.max([greatest_evidence(horizon) for horizon in RUNS], 0)
    factors = {"factor1": max(first, 0) + MARGIN1, "factor2": MARGIN2 * second}
    fields |= {"steps": worlds[0].problem("episodic", 1).steps} if base.setting == "episodic" else {}
    return chosen | {key: float(f"{value:.2g}") for key, value in factors.items()} | fields


if __name__ == "__main__":
    for name in sys.argv[1:] or PAIRINGS:
        print(name, calibrate(name), flush=True)
