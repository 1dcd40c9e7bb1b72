"""Awkward but ordinary worlds of experts, and the scores of the learners' defaults on them.

From the repository's root: python -m benchmarks.awkward.experts [--calibration] [--worlds N] [LEARNER ...]
"""

import argparse
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

import jaxbandits as jb
from benchmarks.awkward.scoring import (
    CALIBRATION_SEEDS,
    REPORT_SEEDS,
    Contender,
    Draw,
    Score,
    print_scores,
    regrets,
)
from jaxbandits import envs, experts

HORIZON, RUNS = 5000, 8
KINDS = ("even noise", "noisy best", "steady best", "unlike noise", "near 0 or 1", "rare penalty")
SIZES = (2, 10, 50, 10)
UNIFORM = experts.Hedge(eta=0)


def draw(seed: int) -> Draw:
    """The kind and the size go round with the seed. The values are losses in [0, 1]."""
    random, kind = np.random.default_rng(seed), KINDS[seed % len(KINDS)]
    size = SIZES[seed // len(KINDS) % len(SIZES)] if kind in KINDS[:4] else 10
    gap, unit = 10 ** random.uniform(-2.5, -1), 10 ** random.uniform(-3, 3)
    gaps = gap * np.append(0, random.uniform(1, 3, size - 1))
    # The other units have zero between the bounds, or far from them.
    offset = unit * random.choice([-0.5, -0.1, 3, -100])
    bounds = (offset, offset + unit)
    if kind == "near 0 or 1":
        means = 0.002 + gaps if random.random() < 0.5 else 0.998 - gaps.max() + gaps
        signs = envs.ScaledExperts(scales=[unit / 2] * size, biases=2 * means - 1)
        return Draw(envs.Bernoulli(losses=means), signs, unit)
    if kind == "rare penalty":
        # The expert that is usually best pays 1 so often that it is worse than the second.
        table = (np.roll(gaps, 1) + gap * random.uniform(1, 3, (HORIZON, size))) / 10
        table[:, 0] = np.where(random.random(HORIZON) < gap / 2 + 0.002, 1, table[:, 1] / 2)
        return Draw(envs.Table(losses=table), envs.Table(losses=offset + unit * table, bounds=bounds), unit)
    noise, is_best = min(gap * 10 ** random.uniform(-1, 1.3), 0.3), gaps == 0
    shares = {
        "noisy best": is_best,
        "steady best": ~is_best,
        "unlike noise": 10 ** random.uniform(-2, 0, size),
    }
    sigma = noise * shares.get(kind, np.ones(size))
    margin = min(2 * noise, 0.35)
    means = random.uniform(margin, 1 - margin - gaps.max()) + gaps
    return Draw(
        envs.Gaussian(losses=means, sigma=sigma, bounds=(0, 1)),
        envs.Gaussian(losses=offset + unit * means, sigma=unit * sigma, bounds=bounds),
        unit,
    )


def contender(learner: jb.Learner, **grid: Sequence[float]) -> Contender:
    return Contender(lambda env: learner, grid)


def around(value: float) -> list[float]:
    return [value / 8, value, value * 8]


def over_grid(master: Any) -> Contender:
    practical = master.presets["practical"]
    return contender(master, **{name: around(practical[name]) for name in ("rate_scale", "correction")})


RATES = [0.03, 0.3, 3, 30, 300]
CONTENDERS = {
    "MsMwC": contender(experts.MsMwC(), correction=around(0.15), log_factor=[1, 3, 10, 30, 100]),
    "PriorMaster": over_grid(experts.PriorMaster()),
    "MultiScaleMaster": over_grid(experts.MultiScaleMaster()),
    "SwitchingMaster": over_grid(experts.SwitchingMaster()),
    "UnknownRangeMaster": over_grid(experts.UnknownRangeMaster()),
    "MsMwCMaster": contender(experts.MsMwCMaster(), rates=[1, 30, 1000], correction=[1 / 256, 1 / 32]),
    "FollowTheLeader": contender(experts.FollowTheLeader()),
    "AdaHedge": contender(experts.AdaHedge()),
    "MLpol": contender(experts.MLpol()),
    "Squint": contender(experts.Squint()),
    "AdaptMLProd": contender(experts.AdaptMLProd(), max_rate=[0.03, 0.125]),
    "Hedge": contender(experts.Hedge(), eta=RATES),
    "OptimisticHedge": contender(experts.OptimisticHedge(), eta=RATES),
    "Prod": contender(experts.Prod(), eta=[0.03, 0.125, 0.5]),
    "FixedShare": contender(experts.FixedShare(), eta=RATES),
}


def main(
    contenders: Mapping[str, Contender],
    uniform: jb.Learner,
    draw: Callable[[int], Draw],
    horizon: int,
    runs: int,
) -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("learners", nargs="*", help="by default, all")
    parser.add_argument("--calibration", action="store_true", help="use the calibration seeds")
    parser.add_argument("--worlds", type=int, help="use only the first seeds")
    options = parser.parse_args()
    draws = [
        draw(seed) for seed in (CALIBRATION_SEEDS if options.calibration else REPORT_SEEDS)[: options.worlds]
    ]
    print_scores(
        (name, Score.of(regrets(contenders[name], uniform, draws, horizon, runs)))
        for name in options.learners or contenders
    )


if __name__ == "__main__":
    main(CONTENDERS, UNIFORM, draw, HORIZON, RUNS)
