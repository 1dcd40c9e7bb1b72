"""Finds the least `optimism` that keeps FALCON's and ILTCB's value above the best reward in 95% of runs.

`benchmarks.awkward.contextual` scores the other constants.
"""

import jax
import numpy as np

import jaxbandits as jb
from benchmarks.awkward.contextual import HORIZON, draw
from benchmarks.awkward.scoring import CALIBRATION_SEEDS


def least_optimism(learner: jb.Learner, env: jb.Environment) -> float:
    horizon, learner = HORIZON, learner.replace(optimism=0)
    problem = env.problem("contextual", horizon)
    keys = jax.random.split(jax.random.key(0), 40)
    info = jax.vmap(lambda key: jb.rollout(learner, env, key, horizon).info)(keys)
    rates = learner.resolve(problem)._rate(problem.actions, info["planned_at"])
    shortfalls = (1 - env.losses.min(1).mean() - info["optimistic_value"]) / rates
    return float(np.quantile(shortfalls.max(1), 0.95))


if __name__ == "__main__":
    worlds = [
        env for seed in CALIBRATION_SEEDS if isinstance(env := draw(seed).env, jb.envs.ContextualBernoulli)
    ]
    for learner in (jb.contextual.FALCON(), jb.contextual.ILTCB()):
        print(learner, *(f"{least_optimism(learner, env):.2f}" for env in worlds), flush=True)
