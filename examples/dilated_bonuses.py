"""Policy optimisation with dilated bonuses has sublinear regret in adversarial MDPs (Theorems 26, 27).

From the repository's root: python -m examples.dilated_bonuses
"""

from collections.abc import Sequence

import pandas as pd

import jaxbandits as jb
from examples.evidence import Exponent, Label, Ratio, baseline, play, report
from jaxbandits import envs, mdp

PHASES = [envs.LowRankMDP(states=8, dimension=3, actions=2, value_seed=seed) for seed in (1, 1, 2)]
SWITCHING = envs.SwitchingMDP(PHASES, period=50)
UNIFORM = baseline(mdp.UniformPolicy())
RATES, BONUSES = (1, 3, 10), (0.03, 0.1, 0.3, 1, 3, 10)
# The theorems are about the papers' estimator, which has no baseline. These scales suit it.
LINEAR_Q = mdp.DilatedLinearQ(eta_scale=3, baseline=False, whiten=False)
LINEAR_MDP = mdp.DilatedLinearMDP(
    eta_scale=30, gamma_scale=1, baseline=False, cover=mdp.PolicyCover(whiten=False)
)


def with_simulator(horizons: Sequence[int], runs: int) -> Exponent:
    """The published constants can be run only with the exact inverse in place of the simulator."""
    learners = {
        Label("DilatedLinearQ", "published"): mdp.DilatedLinearQ(constants="published", exact=True),
        Label("DilatedLinearQ", "practical"): LINEAR_Q.replace(beta_scale=0.3),
    }
    learners |= baseline(LINEAR_Q.replace(beta=0), "no bonus") | UNIFORM
    return Exponent("With a simulator", play(learners, [SWITCHING], horizons, runs), 2 / 3, 1)


def without_simulator(horizons: Sequence[int], runs: int) -> Exponent:
    """The published constants are refused at any horizon that one can simulate."""
    learners = {Label("DilatedLinearMDP", "practical"): LINEAR_MDP.replace(beta_scale=0.3)}
    learners |= baseline(LINEAR_MDP.replace(beta=0), "no bonus") | UNIFORM
    return Exponent("Without a simulator", play(learners, [SWITCHING], horizons, runs), 14 / 15, 1)


def lock(horizon: int, runs: int, steps: int) -> list[Ratio]:
    """Each kind of bonus gets its best η and β of a grid, on seeds of their own."""
    env, learner = envs.CombinationLock(steps), LINEAR_Q.replace(exact=True, beta_scale=0.3)

    def tuned(bonuses: Sequence[float], **fields: float) -> jb.Learner:
        grid = [
            learner.replace(eta_scale=eta, beta_scale=beta, **fields) for eta in RATES for beta in bonuses
        ]
        best = grid[jb.simulate(grid, env, horizon, 8, seed=1).summary()["mean"].argmin()]
        print(f"The best of its grid on {steps} steps: {best!r}")
        return best

    dilated = {Label("dilated", "tuned"): tuned(BONUSES)}
    plain, none = baseline(tuned(BONUSES, dilation=0), "plain bonuses"), baseline(tuned([0]), "no bonus")
    presets = {
        Label("DilatedLinearQ", "published"): mdp.DilatedLinearQ(constants="published", exact=True),
        Label("DilatedLinearQ", "practical"): learner,
    }
    regrets = play(presets | dilated | plain | none, [env], [horizon], runs)
    with_bonus = {label: regrets[label] for label in dilated | plain}
    return [
        Ratio(f"A lock of {steps} steps", regrets, "no bonus"),
        Ratio(f"Dilation alone, {steps} steps", with_bonus, "plain bonuses"),
    ]


def main(
    horizons: Sequence[int] = (300, 1000, 3000, 10_000), runs: int = 16, locks: Sequence[int] = (5, 10)
) -> pd.DataFrame:
    checks = [
        with_simulator(horizons, runs),
        without_simulator([100 * horizon for horizon in horizons], runs),
        *(check for steps in locks for check in lock(horizons[-1], 2 * runs, steps)),
    ]
    return report("dilated_bonuses", checks)


if __name__ == "__main__":
    main()
