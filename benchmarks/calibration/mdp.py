"""Chooses constants of the REPS learners and the cover: `python -m benchmarks.calibration.mdp [NAME ...]`.

The winner is the candidate whose regret is never far above the best candidate's, on any instance.
Tests and docs use other instances.
"""

import itertools
import sys

import jax
import numpy as np
import pandas as pd

import jaxbandits as jb


def random_mdp(states: int, actions: int, steps: int, seed: int) -> jb.Environment:
    random = np.random.default_rng(seed)
    transitions = random.dirichlet(np.full(states, 0.3), (states, actions))
    rewards = random.beta(0.5, 1, (states, actions))
    return jb.envs.TabularMDP(transitions=transitions, rewards=rewards, steps=steps, noise="bernoulli")


def slippery_lock(states: int, success: float) -> jb.Environment:
    """Action 1 moves on with probability `success`. Anything else leads back to a small, safe reward."""
    transitions, rewards = np.zeros((states, 2, states)), np.zeros((states, 2))
    transitions[:, :, 0] = 1, 1 - success
    transitions[np.arange(states), 1, np.minimum(np.arange(1, states + 1), states - 1)] = success
    rewards[0, 0], rewards[-1, 1] = 0.02, 0.9
    return jb.envs.TabularMDP(transitions=transitions, rewards=rewards, steps=3 * states, noise="bernoulli")


SMALL = {
    "random 3": random_mdp(3, 2, 3, seed=11),
    "random 4": random_mdp(4, 3, 4, seed=12),
    "lock 3": slippery_lock(3, 0.6),
}
LARGE = {"random 5": random_mdp(5, 2, 10, seed=13), "lock 5": slippery_lock(5, 0.7)}
SWITCHING = {
    "switching": jb.envs.SwitchingMDP(
        [jb.envs.RandomMDP(3, 2, 3, seed=15, value_seed=seed) for seed in (16, 16, 17)], period=300
    )
}

# The learner, its instances, the horizon and the candidates.
CASES = {
    "UOBREPS": (
        jb.mdp.UOBREPS(),
        SMALL | SWITCHING,
        5000,
        {"eta_scale": [1, 3, 9], "gamma_scale": [0.03, 0.1, 0.3, 1], "width": [0.01, 0.1]},
    ),
    "LogBarrierREPS": (
        jb.mdp.LogBarrierREPS(),
        SMALL | SWITCHING,
        5000,
        {"eta_scale": [3, 10, 30], "width": [0.01, 0.1]},
    ),
}


def calibrate(name: str) -> None:
    learner, worlds, horizon, grid = CASES[name]
    candidates = [dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values())]
    lineup = {str(each): learner.replace(**each) for each in candidates}
    table = pd.DataFrame(
        {
            world: jb.simulate(lineup, env, horizon, 16, progress=False)
            .data["final_regret"]
            .mean("run")
            .to_pandas()
            for world, env in worlds.items()
        }
    )
    table["score"] = (table / table.min()).max(axis=1)
    print(
        f"{name}: mean regret at T = {horizon:,}",
        table.sort_values("score").head(8).round(3).to_string(),
        sep="\n",
    )


def calibrate_cover() -> None:
    rows = {}
    for name, env in (SMALL | LARGE).items():
        rows[name] = {}
        for xi in (0.1, 0.3, 1, 3):
            cover = jb.mdp.PolicyCover(xi=xi, episodes=20).resolve(env.problem("episodic", 1000))
            widths = jb.rollout(cover, env, jax.random.key(0), 1000).final_state.squared_widths()
            rows[name][xi] = float((widths <= cover.alpha).mean())
    table = pd.DataFrame(rows)
    table["worst ratio"] = (table.max() / table).max(axis=1)
    print("PolicyCover: the share of steps, states and actions known", table.round(2).to_string(), sep="\n")


if __name__ == "__main__":
    for name in sys.argv[1:] or [*CASES, "PolicyCover"]:
        if name == "PolicyCover":
            calibrate_cover()
        else:
            calibrate(name)
