"""Chooses the practical constants of BOTW and LiftedSCRiBLe, on instances that no test or page shows.

Name one of botw and lifted to run it alone. `benchmarks.awkward.linear` does the others.
"""

import sys

import numpy as np
import pandas as pd

import jaxbandits as jb
from benchmarks.calibration.states import states_at

RANDOM = np.random.default_rng(77)


def on_sphere(*shape: int) -> np.ndarray:
    vectors = RANDOM.normal(size=shape)
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def least_worst(title: str, figures: dict[str, pd.Series]) -> None:
    table = pd.DataFrame({name: row / row.min() for name, row in figures.items()}).T
    print(f"\n{title}, over the best of its row:", table.round(2).to_string(), sep="\n")
    print(f"The least worst ratio is {table.max().min():.2f}, at {table.max().idxmin()}")


def regrets(lineup: dict[str, jb.Learner], env: jb.Environment, horizon: int, runs: int) -> pd.DataFrame:
    return jb.simulate(lineup, env, horizon, runs, seed=77, threads=1).data["final_regret"].to_pandas().T


def botw() -> None:
    """The least regret among the settings that raise a false alarm in at most 1% of the runs of any world."""
    rows = []
    for count, size, least_gap in [(2, 2, 0.8), (3, 2, 0.3), (5, 3, 0.5), (8, 4, 0.35)]:
        gap = 0.0
        while not least_gap < gap < 1.1 * least_gap:
            actions, losses = on_sphere(count, size), 0.7 * on_sphere(size)
            gap = np.diff(np.sort(actions @ losses))[0]
        env = jb.envs.Linear(actions=actions, losses=losses)
        for c1 in (0.001, 0.002, 0.004):
            for beta in (2, 4, 8):
                state, regret = next(states_at(jb.linear.BOTW(c1=c1, beta=beta), env, [100_000], 256, 77))
                rows.append((f"{count}×{size}", c1, beta, (state.epoch > 0).mean(), regret.mean()))
    table = pd.DataFrame(rows, columns=["world", "c1", "beta", "alarms", "regret"])
    table["regret"] /= table.groupby("world")["regret"].transform("min")
    table = table.groupby(["c1", "beta"]).agg({"alarms": "max", "regret": "mean"})
    print(
        "\nBOTW's worst share of runs with a false alarm, and its regret over the best:",
        table.round(3),
        sep="\n",
    )
    print("The choice of (c1, beta) is", table[table["alarms"] <= 0.01]["regret"].idxmin())


def lifted() -> None:
    lineup, tails = (
        {str(each): jb.linear.LiftedSCRiBLe(patience=each) for each in (0.1, 0.2, 0.3, 0.5, 1, 3, 100)},
        {},
    )
    for size in (2, 4):
        for domain in (jb.domains.Ball(size), jb.domains.Box(low=[-(size**-0.5)] * size, high=size**-0.5)):
            first, second = 0.6 * on_sphere(2, size)
            turning = np.where(np.arange(20_000)[:, None] < 5000, -first / 2, first)
            worlds = {
                "still": jb.envs.Linear(actions=domain, losses=first),
                "turning": jb.envs.LinearTable(actions=domain, losses=turning, noise="binary"),
                "adaptive": jb.envs.LinearAdversary(actions=domain, losses=second / 2, discount=0.995),
            }
            for name, env in worlds.items():
                tails[f"{type(domain).__name__} {size}, {name}"] = regrets(lineup, env, 20_000, 256).quantile(
                    0.98
                )
    least_worst("The 98% quantile of LiftedSCRiBLe's regret by patience", tails)


if __name__ == "__main__":
    for seed, part in {0: botw, 3: lifted}.items():
        if part.__name__ in (sys.argv[1:] or [part.__name__]):
            RANDOM = np.random.default_rng([77, seed])
            part()
