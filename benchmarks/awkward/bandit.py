"""Scores the multi-armed learners' defaults on awkward but ordinary worlds.

From the repository's root: python -m benchmarks.awkward.bandit [--calibration] [LEARNER ...]
"""

import argparse
from collections.abc import Callable, Mapping, Sequence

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
from jaxbandits import bandits, envs

HORIZON, RUNS = 10_000, 32
ARMS = (2, 5, 15, 50)
KINDS = ("coins", "near 0", "near 1", "gaussian", "noisy best", "rare penalty")


def log_uniform(random: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(random.uniform(np.log(low), np.log(high))))


def mean_losses(kind: str, arms: int, random: np.random.Generator) -> tuple[float, np.ndarray]:
    """The gap, and means in [0, 1] that trail the best by one to three gaps."""
    behind = random.permutation(np.r_[0, 1, random.uniform(1, 3, arms - 2)])
    if kind in ("near 0", "near 1"):
        gap = log_uniform(random, 0.005, 0.03)
        losses = gap * (behind + random.uniform(0.1, 1))
        return gap, losses if kind == "near 0" else 1 - losses.max() - losses.min() + losses
    gap = log_uniform(random, 0.1 if kind == "rare penalty" else 0.02, 0.2)
    return gap, random.uniform(0.15, 0.85 - 3 * gap) + gap * behind


def even_fractions(rounds: int, shape: tuple[int, ...], random: np.random.Generator) -> np.ndarray:
    """Columns that cover [0, 1] evenly in a random order, so that luck does not change which arm is best."""
    return (random.random((rounds, *shape)).argsort(0) + 0.5) / rounds


def uneven_losses(kind: str, means: np.ndarray, fractions: np.ndarray) -> np.ndarray:
    """A table in which only some arms are noisy."""
    if kind == "noisy best":
        return np.where(means == means.min(-1, keepdims=True), fractions < means, means)
    # Every other arm looks twice as good as it is, until it pays a penalty of ten times the usual range.
    usual = means / np.where(np.arange(means.shape[-1]) % 2, 20, 10)
    return np.where(fractions < (means / 10 - usual) / (1 - usual), 1, usual)


def draw(seed: int) -> Draw:
    """Any 24 seeds in a row give each kind of world with each number of arms."""
    random = np.random.default_rng(seed)
    kind, arms = KINDS[seed % 6], ARMS[(seed + seed // 12) % 4]
    gap, means = mean_losses(kind, arms, random)
    unit = log_uniform(random, 1e-3, 1e3)
    # Bounds on both sides of zero take another path to the learners of signed losses.
    top = unit * random.choice([random.uniform(0.1, 0.9), log_uniform(random, 2, 1000)])
    bounds = (top - unit, top)
    if kind == "gaussian":
        sigma = min(gap * log_uniform(random, 0.03, 30), 0.5)
        env = envs.Gaussian(losses=means, sigma=sigma, bounds=(0, 1))
        return Draw(
            env, envs.Gaussian(rewards=top - unit * env.losses, sigma=unit * sigma, bounds=bounds), unit
        )
    if kind in ("coins", "near 0", "near 1"):
        return Draw(envs.Bernoulli(losses=means), envs.Bernoulli(rewards=1 - means), 1)
    env = envs.Table(losses=uneven_losses(kind, means, even_fractions(HORIZON, means.shape, random)))
    return Draw(env, envs.Table(rewards=top - unit * env.losses, bounds=bounds), unit)


def contender(learner: jb.Learner, **grid: Sequence[float]) -> Contender:
    return Contender(lambda _: learner, grid)


RATES = (1 / 32, 1 / 16, 1 / 8, 1 / 4, 1 / 2, 1, 2)
CONTENDERS = {
    "BroadOMD": contender(bandits.BroadOMD(), eta=RATES),
    "doubling": contender(bandits.BroadOMD(doubling=True), eta=RATES[2:], restart_scale=(1, 2, 8)),
    "BroadOMDPlus": contender(bandits.BroadOMDPlus(), eta=RATES[:6], correction=(0.02, 0.3, 6)),
    "RecencyOMD": contender(bandits.RecencyOMD(), eta=RATES, bias=(1, 8)),
    "BestOfBothOMD": contender(bandits.BestOfBothOMD(), eta=(1 / 4, 1, 4), restart_scale=(1, 2, 4, 16)),
    "IncreasingRateOMD": contender(bandits.IncreasingRateOMD(), eta=RATES),
    "Exp3PlusPlus": contender(bandits.Exp3PlusPlus(), alpha=(0.03, 3), beta=(0.003, 0.3, 256)),
}


def main(contenders: Mapping[str, Contender], uniform: jb.Learner, world: Callable[[str, int], Draw]) -> None:
    """`world` makes the draw of a seed for the contender of that name."""
    parser = argparse.ArgumentParser()
    parser.add_argument("--calibration", action="store_true", help="use the calibration seeds")
    parser.add_argument("learners", nargs="*", help=", ".join(contenders))
    arguments = parser.parse_args()
    seeds = CALIBRATION_SEEDS if arguments.calibration else REPORT_SEEDS

    def score(name: str) -> Score:
        return Score.of(
            regrets(contenders[name], uniform, (world(name, seed) for seed in seeds), HORIZON, RUNS)
        )

    print_scores((name, score(name)) for name in arguments.learners or contenders)


if __name__ == "__main__":
    main(CONTENDERS, bandits.Uniform(), lambda _, seed: draw(seed))
