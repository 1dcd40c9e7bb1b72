"""Worlds for every base of MASTER, each built from a list of mean rewards, and a way to count restarts."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import scipy.special

import jaxbandits as jb
from benchmarks.calibration.states import states_at

Maker = Callable[[np.ndarray, int], jb.Environment]


def _rolled(rows: np.ndarray, times: int) -> np.ndarray:
    """So that each context or state has another best action."""
    return np.stack([np.roll(rows, shift, 0) for shift in range(times)])


def _vectors(size: int, seed: int) -> np.ndarray:
    """The axes, and two points between them."""
    return np.concatenate([np.eye(size), np.random.default_rng(seed).dirichlet(np.full(size, 3), 2)])


def arms(means: np.ndarray, seed: int) -> jb.Environment:
    return jb.envs.Bernoulli(rewards=means)


def contexts(means: np.ndarray, seed: int) -> jb.Environment:
    probabilities = np.random.default_rng(seed).dirichlet(np.full(3, 5))
    return jb.envs.ContextualBernoulli(rewards=_rolled(means, 3), probabilities=probabilities)


def linear(means: np.ndarray, seed: int) -> jb.Environment:
    return jb.envs.Linear(actions=_vectors(len(means), seed), rewards=2 * means - 1)


def logistic(means: np.ndarray, seed: int) -> jb.Environment:
    actions, norm = _vectors(len(means), seed), 3.5 * len(means) ** 0.5
    return jb.envs.GeneralisedLinear(actions=actions, rewards=scipy.special.logit(means), norm=norm)


def tabular(means: np.ndarray, seed: int) -> jb.Environment:
    moves = np.random.default_rng(seed).dirichlet(np.ones(3), (3, len(means)))
    return jb.envs.TabularMDP(transitions=moves, rewards=_rolled(means, 3), steps=3, noise="bernoulli")


def linear_mdp(means: np.ndarray, seed: int) -> jb.Environment:
    features = _rolled(0.9 * np.eye(len(means)) + 0.1 / len(means), 3)
    measures = np.random.default_rng(seed).dirichlet(np.ones(3), len(means))
    return jb.envs.LinearMDP(features=features, measures=measures, rewards=means, steps=2, noise="bernoulli")


# The rows of Table 6.1, and one more optimistic learner.
PAIRINGS: dict[str, tuple[jb.Learner, Maker]] = {
    "UCB1": (jb.bandits.UCB1(), arms),
    "ILTCB": (jb.contextual.ILTCB(), contexts),
    "FALCON": (jb.contextual.FALCON(), contexts),
    "OFUL": (jb.linear.OFUL(), linear),
    "GLMUCB": (jb.linear.GLMUCB(), logistic),
    "QUCB": (jb.mdp.QUCB(), tabular),
    "LSVIUCB": (jb.mdp.LSVIUCB(), linear_mdp),
    "UCBVI": (jb.mdp.UCBVI(), tabular),
}


def staircase(
    make: Maker, size: int, low: float, levels: Sequence[float], changes: Sequence[int], seed: int
) -> jb.Environment:
    """At each change one more neglected action rises above all the others."""
    rows = [np.r_[levels[:risen], np.full(size - risen, low)] for risen in range(1, len(levels) + 1)]
    return jb.envs.Piecewise([make(row, seed) for row in rows], changes)


class Endings(NamedTuple):
    """A row for each run."""

    regret: np.ndarray
    alarms: np.ndarray
    evidence: np.ndarray


def endings(master: jb.Learner, env: jb.Environment, horizon: int, runs: int, seed: int = 0) -> Endings:
    """The runs of `simulate`. `runs` is rounded up to fill the processor's lanes."""
    [(state, regret)] = states_at(master, env, [horizon], runs, seed, "auto", fill_lanes=True)
    return Endings(regret, state.alarms, state.evidence)
