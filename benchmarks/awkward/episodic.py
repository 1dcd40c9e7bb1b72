"""Awkward but ordinary MDPs: `python -m benchmarks.awkward.episodic [--calibrate] [NAME ...]`.

The seed chooses a kind of MDP, its size, how far apart its values are, and whether they lie near a bound or
beside a large penalty. Each MDP comes again with its values, and any features, in other units.
"""

import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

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
from jaxbandits import mdp


class Tables(NamedTuple):
    """The last state is a pit that leads back to the first. Only a penalty makes it reachable."""

    transitions: np.ndarray
    rewards: np.ndarray
    steps: int
    features: np.ndarray | None = None


def _with_pit(transitions: np.ndarray, rewards: np.ndarray, steps: int) -> Tables:
    transitions = np.pad(transitions, [(0, 1), (0, 0), (0, 1)])
    transitions[-1, :, 0] = 1
    return Tables(transitions, np.pad(rewards, [(0, 1), (0, 0)]), steps)


def dense(random: np.random.Generator) -> Tables:
    states, actions, steps = [(4, 2, 8), (2, 50, 2)][random.integers(2)]
    transitions = random.dirichlet(np.full(states, 0.3), (states, actions))
    return _with_pit(transitions, random.random((states, actions)), steps)


def chain(random: np.random.Generator) -> Tables:
    """One action moves on, if it succeeds, towards a prize. The other leads back to a small reward."""
    success, transitions, rewards = random.uniform(0.5, 1), np.zeros((4, 2, 4)), np.zeros((4, 2))
    transitions[:, :, 0] = 1, 1 - success
    transitions[range(4), 1, [1, 2, 3, 3]] = success
    rewards[0, 0], rewards[-1, 1] = 0.01, 1
    return _with_pit(transitions, rewards, 8)


def gamble(random: np.random.Generator) -> Tables:
    """A steady action, and a better one that leads to a state that pays 1 or to one that pays 0."""
    chance, transitions = random.uniform(0.2, 0.8), np.zeros((4, 2, 4))
    # Either the choice comes again, or it is made once an episode.
    transitions[[1, 2, 3], :, random.integers(2) * np.arange(1, 4)] = 1
    transitions[0] = [0, 1, 0, 0], [0, 0, chance, 1 - chance]
    steady = chance - random.uniform(0.05, 0.2)
    return _with_pit(transitions, np.outer([0, steady, 1, 0], [1, 1]), 8)


def low_rank(random: np.random.Generator) -> Tables:
    """The last feature is the chance of the pit."""
    features = np.pad(random.dirichlet(np.full(3, 0.3), (6, 3)), [(0, 0), (0, 0), (0, 1)])
    measures = np.pad(random.dirichlet(np.full(6, 0.3), 3), [(0, 1), (0, 0)])
    return Tables(features @ measures, features @ np.r_[random.permutation(3) / 2, 0], 3, features)


def _with_penalty(tables: Tables, random: np.random.Generator) -> Tables:
    """Two pairs risk a loss of 10 to 1,000 times the range of the other values."""
    transitions, rewards, steps, features = tables
    size, chance = 10 ** random.uniform(1, 3), random.choice([0.02, 1])
    rewards, states = 1 - (1 - rewards) / size, len(rewards)
    risks = np.zeros((*rewards.shape, 1))
    risks[random.choice(states - 1, 2, replace=False), 0] = chance
    if features is None:
        rewards[-1] = 0
        return Tables((1 - risks) * transitions + risks * np.eye(states)[-1], rewards, steps)
    return Tables(
        (1 - risks) * transitions + risks * np.eye(states)[0],
        (1 - risks[..., 0]) * rewards,
        steps,
        (1 - risks) * features + risks * np.eye(4)[-1],
    )


def _in_unlike_units(features: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """These features sum to 1, so an offset is a linear map. An MDP takes norms of at most 1."""
    shifted = (features + np.array([random.uniform(0, 30), 0, 0, 0])) * 10 ** random.uniform(-1, 1, 4)
    return shifted / np.linalg.norm(shifted, axis=-1).max()


def draw(seed: int) -> Draw:
    random = np.random.default_rng(seed)
    tables, variant = (dense, chain, gamble, low_rank)[seed % 4](random), seed // 4 % 3
    noise = random.choice(["none", "bernoulli"]).item()
    if variant == 1:
        spread = 10 ** random.uniform(-1.5, -0.5)
        low = (1 - spread) * random.choice([0, 0.5, 1])
        tables = tables._replace(rewards=low + spread * tables.rewards)
    elif variant == 2:
        tables, noise = _with_penalty(tables, random), "none"
    rewards, unit = tables.rewards.clip(0, 1), 10 ** random.uniform(-2, 3)
    env = jb.envs.TabularMDP(**tables._replace(rewards=rewards)._asdict(), noise=noise)
    low = unit * random.uniform(-100, 100)
    changes: dict[str, Any] = {"losses": low + unit * (1 - rewards), "bounds": (low, low + unit)}
    if tables.features is not None:
        changes["features"] = _in_unlike_units(tables.features, random)
    return Draw(env, env.replace(rewards=None, **changes), unit)


class Entry(NamedTuple):
    learner: jb.Learner
    grid: dict[str, Sequence[float]]
    horizon: int = 5000
    runs: int = 8
    worlds: int = 24


_BERNSTEIN: dict[str, Sequence[float]] = {"bernstein": [0.03, 0.1, 0.2, 0.6]}
ENTRIES = {
    "UCBVI": Entry(mdp.UCBVI(), _BERNSTEIN, runs=64),
    "QUCB": Entry(mdp.QUCB(), _BERNSTEIN, runs=64),
    "LSVIUCB": Entry(mdp.LSVIUCB(), _BERNSTEIN, runs=16),
    "PSRL": Entry(mdp.PSRL(), {"prior_variance": [1e-8, 1], "prior_count": [0.3, 3]}),
    "OREPS": Entry(mdp.OREPS(), {"eta": [0.03, 0.3, 3]}, 2000, worlds=12),
    "UOBREPS": Entry(mdp.UOBREPS(), {"eta_scale": [1, 10, 100]}, 2000, worlds=12),
    "LogBarrierREPS": Entry(mdp.LogBarrierREPS(), {"eta": [0.1, 1, 10]}, 2000, worlds=12),
    # The exact inverse stands in for the simulator, which costs hundreds of trajectories an episode.
    "DilatedLinearQ": Entry(
        mdp.DilatedLinearQ(exact=True), {"eta_scale": [10, 100, 1000], "beta_scale": [0.002, 0.02]}
    ),
    "DilatedLinearMDP": Entry(
        mdp.DilatedLinearMDP(), {"eta_scale": [100, 1000], "beta_scale": [0.001, 0.01]}, 30_000, worlds=12
    ),
}


def score(name: str, seeds: Sequence[int]) -> Score:
    learner, grid, horizon, runs, worlds = ENTRIES[name]
    draws = map(draw, seeds[:worlds])
    return Score.of(regrets(Contender(lambda _: learner, grid), mdp.UniformPolicy(), draws, horizon, runs))


if __name__ == "__main__":
    seeds = CALIBRATION_SEEDS if "--calibrate" in sys.argv else REPORT_SEEDS
    names = [name for name in sys.argv[1:] if name != "--calibrate"] or list(ENTRIES)
    print_scores((name, score(name, seeds)) for name in names)
