"""Scores the linear learners' defaults on awkward but ordinary worlds.

A world has 2 to 50 actions, fixed or changing, whose first coordinate is 1. Its means lie about 0, near a
bound or, under normal noise, far from 0. The noise is from far below the gaps to far above them. Binary noise
near a bound makes a rare large penalty, or a noisy best action beside steady ones. Its rescaled twin has
other units and offsets in the coordinates, and in the values and their bounds.
"""

import argparse
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import jax
import numpy as np

import jaxbandits as jb
from benchmarks.awkward import scoring
from benchmarks.awkward.scoring import Contender, Draw, Score
from jaxbandits import envs, linear, reductions

HORIZON, RUNS = 10_000, 32
SHAPES = [(2, 2), (8, 4), (50, 10), (40, 6, 3)]
NOISES = ["gaussian", "binary", "uniform"]


class UniformAction(jb.LinearLearner):
    @property
    def signal(self) -> jb.Signal:
        return jb.Signal.RAW_LOSSES

    def init(self, problem: Any, key: Any) -> None:
        return None

    def act(self, state: None, context: Any, key: Any) -> jb.Decision:
        return jb.Decision(jax.random.randint(key, (), 0, len(context)))

    def update(self, state: None, decision: jb.Decision, feedback: Any, key: Any) -> None:
        return None


def draw(seed: int) -> Draw:
    random, shape, noise = np.random.default_rng(seed), SHAPES[seed % 4], NOISES[seed % 3]
    actions, theta = random.normal(size=shape), random.normal(size=shape[-1])
    actions[..., 0], theta[0] = 1, 0
    spread = 10 ** random.uniform(-1, 0.2)
    theta *= spread / np.ptp(actions @ theta)
    room = 0.995 - spread / 2
    theta[0] = random.choice([-room, 0, room]) - ((actions @ theta).max() - spread / 2)
    sigma = None if noise == "binary" else spread * 10 ** random.uniform(-2, 0.7)

    change = np.diag(10 ** random.uniform(-2, 2, shape[-1]))
    change[0, 1:] = random.choice([0, 10, 2000], shape[-1] - 1) * change.diagonal()[1:]
    unit, moved = 10 ** random.uniform(-3, 3), theta.copy()
    offset = random.choice([-1, 1]) * 10 ** random.uniform(1, 3)
    moved[0] += offset
    rescaled = envs.Linear(
        actions=actions @ change,
        rewards=unit * np.linalg.solve(change, moved),
        noise=noise,
        sigma=sigma and unit * sigma,
        bounds=(unit * (offset - 1), unit * (offset + 1)),
    )
    return Draw(envs.Linear(actions=actions, rewards=theta, noise=noise, sigma=sigma), rescaled, unit)


def logistic(worlds: Draw) -> Draw:
    """The same actions, with scores from −3 to 3 in place of the means."""

    def curved(env: Any) -> jb.Environment:
        low, high = env.bounds
        # The first coordinate is constant.
        middle = np.eye(len(env.rewards))[0] * (low + high) / (2 * env.actions[0, 0])
        theta = 6 * (env.rewards - middle) / (high - low)
        return envs.GeneralisedLinear(actions=env.actions, rewards=theta, norm=1.5 * np.linalg.norm(theta))

    return Draw(curved(worlds.env), curved(worlds.rescaled), 1)


def attacked(worlds: Draw) -> Draw:
    """The first twentieth of the rounds are mirrored."""

    def corrupted(env: Any) -> jb.Environment:
        return envs.Corrupted(env, budget=np.ptp(env.bounds) * HORIZON / 20)

    return Draw(corrupted(worlds.env), corrupted(worlds.rescaled), worlds.unit)


def told(kind: type) -> Callable[[Any], jb.Learner]:
    """Normal noise has no bounds, so its deviation is given. Any other is not."""
    return lambda env: kind(sigma=env.sigma if env.noise == "gaussian" else None)


def voful(env: Any) -> jb.Learner:
    """Its class holds θ and five rivals. They fit the means negated or shuffled, and promise more."""
    rows, random = env.actions.reshape(-1, len(env.rewards)), np.random.default_rng(0)
    means, sizes = rows @ env.rewards, np.linalg.norm(rows, axis=0)
    shuffled = [-means, *(random.permutation(means) for _ in range(4))]
    rivals = np.linalg.lstsq(rows / sizes, np.transpose(shuffled))[0].T / sizes
    promises = means.max() + np.ptp(means) * np.linspace(0.3, 0.2, len(rivals))
    rivals[:, 0] += (promises - (rows @ rivals.T).max(0)) / rows[0, 0]
    return linear.VOFUL(rewards=np.vstack([env.rewards, rivals]))


def draws(seeds: range, fixed: bool = False, bounded: bool = False) -> list[Draw]:
    found: list[Any] = [draw(seed) for seed in seeds]
    found = [each for each in found if each.env.action_set.is_fixed or not fixed]
    return [each for each in found if each.env.units.is_bounded or not bounded]


def _fixed_and_bounded(seeds: range) -> list[Draw]:
    return draws(seeds, fixed=True, bounded=True)


_COBE = Contender(
    lambda env: reductions.Cobe(linear.PhasedElimination()),
    {"scale": [0.0025, 0.01, 0.04], "base__c": [0.05, 0.2, 0.8]},
)
_BASES: list[Any] = [linear.GeometricHedgeP(gamma_scale=1, bonus_scale=0.3), linear.GeometricHedgeP()]
CONTENDERS: Mapping[str, tuple[Contender, Callable[[range], list[Draw]]]] = {
    "LinearThompson": (
        Contender(told(linear.LinearThompson), {"inflation": [0.1, 0.25, 0.5, 0.75, 1.5, 2]}),
        draws,
    ),
    "OFUL": (Contender(told(linear.OFUL), {"scale": [0.1, 0.2, 0.35, 0.5, 1, 1.5]}), draws),
    "PhasedElimination": (
        Contender(told(linear.PhasedElimination), {"c": [0.025, 0.05, 0.1, 0.4, 0.8, 4]}),
        lambda seeds: draws(seeds, fixed=True),
    ),
    "Cobe": (_COBE, _fixed_and_bounded),
    "Cobe, attacked": (_COBE, lambda seeds: list(map(attacked, _fixed_and_bounded(seeds)))),
    "GLMUCB": (
        Contender(lambda env: linear.GLMUCB(period=25), {"scale": [0.02, 0.04, 0.08, 0.15, 0.3]}),
        lambda seeds: list(map(logistic, _fixed_and_bounded(seeds))),
    ),
    "GeometricHedgeP": (
        Contender(
            lambda env: linear.GeometricHedgeP(),
            {"gamma_scale": [0.1, 0.2, 1], "eta_scale": [0.3, 1, 3], "bonus_scale": [0.01, 0.1]},
        ),
        _fixed_and_bounded,
    ),
    "VOFUL": (
        Contender(voful, {"c": [0.025, 0.05, 0.1, 0.2, 0.8]}),
        lambda seeds: draws(seeds, bounded=True),
    ),
    "BOTW": (
        Contender(
            lambda env: linear.BOTW(),
            {"c1": [0.0005, 0.004], "base": _BASES},
        ),
        _fixed_and_bounded,
    ),
}


def score(name: str, seeds: range, runs: int = RUNS) -> Score:
    contender, worlds = CONTENDERS[name]
    return Score.of(scoring.regrets(contender, UniformAction(), worlds(seeds), HORIZON, runs))


def main(description: str, names: Iterable[str], score: Callable[[str, range], Score]) -> None:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("learners", nargs="*", default=list(names), help="by default all")
    parser.add_argument("--calibrate", action="store_true", help="use the calibration's seeds")
    asked = parser.parse_args()
    seeds = scoring.CALIBRATION_SEEDS if asked.calibrate else scoring.REPORT_SEEDS
    scoring.print_scores((name, score(name, seeds)) for name in asked.learners)


if __name__ == "__main__":
    main(__doc__, CONTENDERS, score)
