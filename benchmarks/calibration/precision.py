"""Measures the bias of float32 against float64, for every learner that computes in float32 by default.

Both precisions play the same runs, for the longest horizon that float32 is allowed, in worlds with means near
0 and 1, tiny gaps and outliers.
"""

import argparse
import time
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

import jaxbandits as jb
from jaxbandits import bandits, envs, linear, reductions
from jaxbandits.core.streams import Draws
from jaxbandits.core.units import Conversion
from jaxbandits.engine.precision import choose_precision
from jaxbandits.envs.stochastic import Coins, FixedMeans
from jaxbandits_kernels.solvers.numerics import take

# The share of the regret by which float32 may be off.
ALLOWED = 0.02
# Three arms' mean rewards.
MEANS = {
    "one perfect": [0.999, 0.9999, 1],
    "near 1": [0.99, 0.998, 0.999],
    "nearer 1": [0.9999, 0.99997, 0.99999],
    "near 0": [0, 0.0001, 0.001],
    "tiny gaps": [0.499, 0.4999, 0.5],
    "far apart": [0.001, 0.5, 0.999],
}
WRAPPERS = [
    *(
        wrapper(base)
        for wrapper in (bandits.Discounted, bandits.SlidingWindow)
        for base in (bandits.Thompson(), bandits.IMED(), bandits.UCBV())
    ),
    bandits.Discounted(gamma=0.99),
    bandits.GLRKLUCB(bandits.Thompson()),
    bandits.Corral([bandits.KLUCB(), bandits.UCB1()], feedback="played"),
    reductions.Restart(bandits.KLUCB(), doubling=True),
    reductions.Master(bandits.UCB1()),
    reductions.Master(linear.OFUL()),
    reductions.Master(jb.mdp.QUCB()),
    reductions.Cobe(linear.OFUL()),
    reductions.Cobe(jb.mdp.UCBVI()),
]


class Bias(NamedTuple):
    """The mean regret in float64, and by what share of it float32's is larger, with a standard error."""

    regret: float
    share: float
    stderr: float

    @property
    def is_too_large(self) -> bool:
        return abs(self.share) > ALLOWED + 3 * self.stderr

    @property
    def is_small(self) -> bool:
        return abs(self.share) < ALLOWED - 2 * self.stderr

    def __str__(self) -> str:
        verdict = "" if self.is_small else " BIASED" if self.is_too_large else " undecided"
        return f"{self.share:+.2%} ± {self.stderr:.2%} of {self.regret:.4g}{verdict}"


class _OutlierWorld(FixedMeans):
    coins: Coins
    usual: Array
    outlier: float

    def observe(self, state: None, arm: Array, draws: Draws) -> Array:
        coin, usual = take((self.coins, self.usual), arm)
        return jnp.where(coin.toss(draws.bits(arm)), self.outlier, usual)


class Outliers(envs.Bernoulli, kw_only=True):
    """Each arm gives its usual reward, or the outlier with its chance. Unlike a table, it varies by run."""

    probabilities: np.ndarray
    outlier: float

    def prepare(self, problem: jb.Problem, convert: Conversion) -> _OutlierWorld:  # type: ignore[override]
        means = self.rewards + self.probabilities * (self.outlier - self.rewards)
        gaps, least = self.units.excess(means), self.units.least_loss(means)
        usual, outlier = convert(self.rewards), convert(self.outlier)
        return _OutlierWorld(gaps, least, Coins.of(self.probabilities), usual, outlier)


def learners() -> list[jb.Learner]:
    families = (jb.experts, jb.olo, bandits, jb.contextual, linear, jb.mdp)
    bare = [getattr(family, name)() for family in families for name in family.__all__]
    return [
        learner
        for learner in bare + WRAPPERS
        if choose_precision("auto", learner, jb.testing.small_world(learner), 1, "cpu") == "float32"
    ]


def _world(setting: str, means: np.ndarray, is_noisy: bool = True) -> jb.Environment:
    """A world of this setting whose actions have these mean rewards, as shares of the bounds."""
    if setting == "bandit":
        if is_noisy:
            return envs.Bernoulli(rewards=means)
        return envs.Gaussian(rewards=means, sigma=1e-5, bounds=(0, 1))
    if setting == "linear":
        actions = [[1, 0, 0], [0, 1, 0], [0, 0, 1], [0.5, 0.5, 0], [0.999, 0, 0.001]]
        noise = {"noise": "binary"} if is_noisy else {"noise": "uniform", "sigma": 1e-5}
        return envs.Linear(actions=actions, rewards=2 * means - 1, **noise)
    table = np.array([np.roll(means, shift) for shift in range(3)])
    if setting == "contextual":
        return envs.ContextualBernoulli(rewards=table, probabilities=[0.7, 0.299, 0.001])
    transitions = np.random.default_rng(0).dirichlet(np.full(3, 0.3), (3, 3))
    noise = {"noise": "bernoulli" if is_noisy else "none"}
    return envs.TabularMDP(transitions=transitions, rewards=table, steps=3, **noise)


def worlds(setting: str, horizon: int) -> dict[str, jb.Environment]:
    found = {name: _world(setting, np.array(means)) for name, means in MEANS.items()}
    if setting != "contextual":
        found["steady"] = _world(setting, np.array([0.998, 0.9998, 0.9999]), is_noisy=False)
    # Outliers set the bounds, and leave the other values a ten-thousandth of them.
    usual, probabilities = 1 - np.array([5e-5, 3e-5, 2e-5]), np.array([30, 20, 10]) / horizon
    if setting == "bandit":
        found["outliers"] = Outliers(rewards=usual, probabilities=probabilities, outlier=0.0)
        found["jackpots"] = Outliers(rewards=1 - usual, probabilities=probabilities, outlier=1.0)
        found["many arms"] = envs.Bernoulli(rewards=1 - np.geomspace(1e-5, 0.1, 12))
        stages = [envs.Bernoulli(rewards=means) for means in ([0.99, 0.999, 1], [1, 0.999, 0.99])]
        found["a change"] = envs.Piecewise(stages, [horizon // 2])
    elif setting == "linear":
        actions = np.c_[np.full(5, 0.99), 0.1 + 1e-3 * np.random.default_rng(0).random((5, 2))]
        found["collinear"] = envs.Linear(
            actions=actions, rewards=[0.9, 0.4, -0.1], noise="uniform", sigma=1e-3
        )
    elif setting == "contextual":
        rewards = usual * (np.random.default_rng(0).random((horizon, 3)) > probabilities)
        found["outliers"] = envs.ContextualTable(rewards=rewards, contexts=np.arange(horizon) % 3)
    return found


def bias(learner: jb.Learner, env: jb.Environment, horizon: int, runs: int) -> Bias:
    narrow, wide = (
        jb.simulate(learner, env, horizon, runs, precision=precision, threads=1, progress=False)
        .data["final_regret"]
        .values[0]
        for precision in ("float32", "float64")
    )
    shares = (narrow - wide) / (abs(wide.mean()) or 1)
    return Bias(wide.mean(), shares.mean(), shares.std(ddof=1) / runs**0.5)


def settled_bias(learner: jb.Learner, env: jb.Environment, seconds: float) -> Bias:
    """With four times the runs, until the verdict is clear or one comparison has taken this long."""
    runs = 64
    while True:
        start = time.process_time()
        found = bias(learner, env, learner.float32_horizon, runs)
        if found.is_small or found.is_too_large or time.process_time() - start > seconds:
            return found
        runs *= 4


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("learners", nargs="*", help="class names, or reprs; by default all")
    parser.add_argument("--worlds", nargs="*", help="by default all")
    parser.add_argument("--seconds", type=float, default=10, help="the patience for an undecided case")
    asked = parser.parse_args()
    for learner in learners():
        if asked.learners and not {type(learner).__name__, repr(learner)} & set(asked.learners):
            continue
        for name, env in worlds(learner.setting, learner.float32_horizon).items():
            if not asked.worlds or name in asked.worlds:
                print(f"{learner!r:48} {name:12} {settled_bias(learner, env, asked.seconds)}", flush=True)
