"""Scores the defaults of the learners on convex domains, on awkward but ordinary worlds.

A world is a ball or a box, with noise from far below the losses' size to far above it. It is stationary,
since regret that can be negative has no ratio. Its rescaled twin has other units of value and of length. A
box's coordinates have unlike units, and offsets, which shift the losses and their bounds.
"""

from typing import Any

import numpy as np

import jaxbandits as jb
from benchmarks.awkward import scoring
from benchmarks.awkward.linear import HORIZON, RUNS, main
from benchmarks.awkward.scoring import Contender, Draw, Score
from jaxbandits import domains, envs, linear

SHAPES = [("ball", 2), ("box", 3), ("ball", 8)]
LEARNERS = {kind.__name__: kind for kind in (linear.SCRiBLe, linear.OptimisticSCRiBLe, linear.LiftedSCRiBLe)}


class Centre(jb.ConvexLearner):
    """Has the regret of uniform play, in a domain that is symmetric about 0."""

    def init(self, problem: Any, key: Any) -> Any:
        return np.zeros(problem.actions)

    def act(self, state: Any, context: None, key: Any) -> jb.Decision:
        return jb.Decision(state)

    def update(self, state: Any, decision: jb.Decision, feedback: Any, key: Any) -> Any:
        return state


def draw(seed: int) -> Draw:
    random, (shape, size) = np.random.default_rng(seed), SHAPES[seed % 3]
    theta, largest = random.normal(size=size), 10 ** random.uniform(-1, -0.01)
    theta *= largest / np.linalg.norm(theta, 2 if shape == "ball" else 1)
    sigma, unit = largest * 10 ** random.uniform(-2, 0.7), 10 ** random.uniform(-3, 3)

    def world(domain: Any, losses: np.ndarray, unit: float, middle: float = 0) -> jb.Environment:
        bounds = (unit * (middle - 1), unit * (middle + 1))
        return envs.Linear(
            actions=domain, losses=unit * losses, noise="uniform", sigma=unit * sigma, bounds=bounds
        )

    if shape == "ball":
        length = 10 ** random.uniform(-2, 2)
        return Draw(
            world(domains.Ball(size), theta, 1), world(domains.Ball(size, length), theta / length, unit), unit
        )
    lengths, offset = 10 ** random.uniform(-2, 2, size), 10 * random.normal(size=size)
    moved = domains.Box(low=lengths * (offset - 1), high=lengths * (offset + 1))
    rescaled = world(moved, theta / lengths, unit, offset @ theta)
    return Draw(world(domains.Box(low=[-1] * size, high=1), theta, 1), rescaled, unit)


def score(name: str, seeds: range) -> Score:
    contender = Contender(lambda env: LEARNERS[name](), {"eta": [0.003, 0.01, 0.03, 0.1, 0.3]})
    return Score.of(scoring.regrets(contender, Centre(), map(draw, seeds), HORIZON, RUNS))


if __name__ == "__main__":
    main(__doc__, LEARNERS, score)
