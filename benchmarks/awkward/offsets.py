"""The linear learners' regret when the means are far from 0, in bounds that are narrow or wide."""

from typing import Any

import numpy as np

import jaxbandits as jb
from benchmarks.awkward.linear import HORIZON, RUNS
from benchmarks.markdown import number, print_table
from jaxbandits import linear

LEARNERS = [
    linear.OFUL(),
    linear.LinearThompson(),
    linear.PhasedElimination(),
    linear.GLMUCB(),
    linear.GeometricHedgeP(),
    linear.BOTW(),
    jb.reductions.Cobe(linear.PhasedElimination()),
    linear.SCRiBLe(),
    linear.OptimisticSCRiBLe(),
    linear.LiftedSCRiBLe(),
]
CASES = [(0, (-1, 1)), (10.25, (9.25, 11.25)), (10.25, (-11.25, 11.25))]


def world(learner: jb.Learner, offset: float, bounds: tuple[float, float]) -> jb.Environment:
    actions: Any = np.eye(3) if learner.setting == "linear" else jb.domains.Simplex(3)
    means = offset + np.array([-0.25, 0, 0.25])
    return jb.envs.Linear(actions=actions, rewards=means, noise="uniform", sigma=0.2, bounds=bounds)


def regret(learner: jb.Learner, offset: float, bounds: tuple[float, float]) -> float:
    result = jb.simulate(learner, world(learner, offset, bounds), HORIZON, RUNS, threads=1, progress=False)
    return float(result.data["final_regret"].mean())


if __name__ == "__main__":
    print_table(
        ["Learner", *(f"About {offset}, in {bounds}" for offset, bounds in CASES)],
        ([repr(learner), *(number(regret(learner, *case)) for case in CASES)] for learner in LEARNERS),
    )
