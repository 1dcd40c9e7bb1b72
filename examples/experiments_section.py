"""A paper's experiments section for your own algorithm: four figures and a table.

From the repository's root: python -m examples.experiments_section
"""

from pathlib import Path

import jax.numpy as jnp
import numpy as np
from jax import Array

import jaxbandits as jb


class PerturbedLeader(jb.BanditLearner):
    """Plays the arm whose mean loss is least, after noise that shrinks as the arm is pulled."""

    scale: float = 0.4

    def init(self, problem: jb.Problem, key: Array) -> tuple:
        return jnp.ones(problem.actions), jnp.zeros(problem.actions)

    def act(self, state: tuple, context: None, key: Array) -> jb.Decision:
        counts, losses = state
        noise = self.scale * jb.samplers.normal(key, counts.shape) / jnp.sqrt(counts)
        return jb.Decision(jnp.argmin(losses / counts + noise))

    def update(self, state: tuple, decision: jb.Decision, feedback: Array, key: Array) -> tuple:
        counts, losses = state
        return counts.at[decision.action].add(1), losses.at[decision.action].add(feedback)


def world(arms: int, horizon: int) -> jb.Environment:
    """The first arm is better by the minimax gap."""
    return jb.envs.Bernoulli(losses=0.5 - np.eye(arms)[0] * (arms / horizon) ** 0.5)


def main(horizons: tuple[int, ...] = (1000, 3000, 10_000), runs: int = 500) -> jb.Grid:
    learners = {"Ours": PerturbedLeader(), "UCB1": jb.bandits.UCB1(), "Tsallis-INF": jb.bandits.TsallisINF()}
    record = {"Share of best pulls": jb.metrics.BestActionRate(cumulative=True)}
    grid = jb.grid(learners, world, arms=[2, 4, 8], horizon=list(horizons), runs=runs, record=record)
    scales = jb.sweep(PerturbedLeader(), scale=[0.1, 0.2, 0.4, 0.8, 1.6])
    ablation = jb.grid(scales, world, arms=[2, 4, 8], horizon=horizons[-1], runs=runs)

    out = Path("experiments-output")
    out.mkdir(exist_ok=True)
    hardest = grid.sel(arms=8, horizon=horizons[-1])
    hardest.plot(band="quantiles", width=3.25).figure.savefig(out / "regret.pdf")
    hardest.plot(of="Share of best pulls", width=3.25).figure.savefig(out / "best.pdf")
    grid.plot(x="horizon", col="arms", log=True, width=6.75).figure.savefig(out / "growth.pdf")
    ablation.heatmap(x="scale", y="arms", width=3.25).figure.savefig(out / "scale.pdf")
    (out / "table.tex").write_text(grid.table(columns="arms", format="latex", horizon=horizons[-1]))
    print(grid.table(columns="arms"))
    return grid


if __name__ == "__main__":
    main()
