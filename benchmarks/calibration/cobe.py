"""Chooses the practical constants of COBE, G-COBE and the finite-class learners, and checks the choice.

Name the steps to run: classes, test_factor, scales, phases, check_cobe, check_g_cobe. Each uses the constants
that the package has now, so adopt one step's choice before running the next. The checks use a world that no
other step does.
"""

import itertools
import sys

import jax
import numpy as np

import jaxbandits as jb
from benchmarks.calibration.cobe_pairings import PAIRINGS, WITH_GAP, eliminations, play, settled
from benchmarks.markdown import print_table
from jaxbandits.reductions import Cobe, GCobe

RUNS = 32
# The seed of a world, and its horizon.
TRIALS = [(1, 10_000), (2, 10_000), (1, 100_000)]
SCALES = [0.005, 0.01, 0.02, 0.05, 0.1]
CHECKED_HORIZONS = [10_000, 100_000, 1_000_000]


def classes() -> None:
    """The least c with which under 5% of runs ever drop the truth, among near rivals in the most noise."""
    rivals = np.array([[0, 0], [0.3, 0], [0, 0.15], [-0.2, 0.2], [0.1, -0.1]])
    arms = [
        jb.envs.LayeredMDP(transitions=[], rewards=[[0.5 + row / 2]], noise="bernoulli") for row in rivals
    ]
    cases = [
        (jb.linear.VOFUL(rewards=rivals), jb.envs.Linear(actions=np.eye(2), rewards=rivals[0])),
        (jb.mdp.VARLin(jb.mdp.bellman_class(arms)), arms[0]),
        (jb.mdp.GOLF(jb.mdp.bellman_class(arms)), arms[0]),
    ]
    keys, grid = jax.random.split(jax.random.key(1), 256), [0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5]
    for learner, env in cases:

        def drops(
            c: float, key: jax.Array, learner: jb.Learner = learner, env: jb.Environment = env
        ) -> jax.Array:
            return ~jb.rollout(learner.replace(c=c), env, key, 5000).info["survivors"][:, 0].all()

        share = jax.jit(lambda c, drops=drops: jax.vmap(drops, (None, 0))(c, keys).mean())
        shares = {c: round(float(share(c)), 3) for c in grid}
        print(type(learner).__name__, shares, "c =", min(c for c in grid if shares[c] < 0.05), flush=True)


def test_factor() -> None:
    """The least that eliminates in under 1% of honest runs where sampling is noisiest: all rewards near 1."""
    env, horizon = jb.envs.Linear(actions=np.eye(3), rewards=[0.98] * 3), 100_000
    shares = {}
    for factor in (0.6, 0.8, 1.0, 1.2, 1.5):
        learner = Cobe(jb.linear.OFUL(), scale=min(SCALES), test_factor=factor)
        shares[factor] = float(
            (eliminations(learner, env, horizon, play(learner, env, horizon, 256)) > 0).mean()
        )
    print(shares, "test_factor =", min(factor for factor, share in shares.items() if share < 0.01))


def scales() -> None:
    """For each base, the mean regret of a round with 0, 1/30 and 1/10 of the rounds corrupted.

    It takes the largest scale within 10% of the best, as a margin for attacks that are not tried here.
    A scale that eliminates in 5% of the honest runs is out.
    """

    def score(name: str, scale: float) -> float:
        regrets, alarms = [], []
        for (seed, horizon), share in itertools.product(TRIALS, (0, 1 / 30, 1 / 10)):
            base, honest, attacked = PAIRINGS[name](seed)
            learner = Cobe(base, scale=scale)
            outcome = play(learner, attacked(int(share * horizon)), horizon, RUNS)
            regrets.append(outcome.regret.mean() / horizon)
            alarms += [] if share else [eliminations(learner, honest, horizon, outcome) > 0]
        return np.mean(regrets) if np.mean(alarms) < 0.05 else np.inf

    def row(name: str) -> list[str]:
        scores = [score(name, scale) for scale in SCALES]
        chosen = max(np.array(SCALES)[np.array(scores) <= 1.1 * min(scores)])
        return [name, *(f"{each:.4f}" for each in scores), str(chosen)]

    print_table(["Base", *map(str, SCALES), "cobe_scale"], map(row, PAIRINGS))


def phases() -> None:
    """The least mean regret among the settings with which no run stays with a wrong candidate.

    The trap has a close second action and a very poor third, so the second looks good beside the rest.
    """
    horizon, trap = 100_000, jb.envs.Linear(actions=np.eye(3), rewards=[0.5, 0.8, -0.8])
    cases = [(PAIRINGS[name](1), rounds) for name in WITH_GAP for rounds in (0, 3000)]
    worlds = [(each.base, each.honest, each.attacked(rounds)) for each, rounds in cases]
    worlds.append((worlds[0][0], trap, jb.envs.Corrupted(trap, 0)))
    scores = {}
    for setting in itertools.product((0.3, 1, 2), (1, 1.5, 2), (1.5, 3)):
        fields = dict(zip(("beta4_factor", "lower_factor", "gap_multiple"), setting, strict=True))
        outcomes = [play(GCobe(base, **fields), env, horizon, RUNS) for base, _, env in worlds]
        wrong = max(settled(world[1], outcome)[1] for world, outcome in zip(worlds, outcomes, strict=True))
        regret = np.mean([outcome.regret for outcome in outcomes])
        scores[setting] = np.inf if wrong else regret
        print(fields, f"regret {regret:.0f}, stays wrong in up to {wrong:.0%}", flush=True)
    print("The best is", min(scores, key=scores.__getitem__))


def check_cobe() -> None:
    """With T/20 rounds corrupted: the regret, and in brackets that of a round in the last tenth."""

    def row(case: tuple[str, int]) -> list[str]:
        (base, honest, attacked), horizon = PAIRINGS[case[0]](0), case[1]
        learner, cells = Cobe(base), [case[0], f"{horizon:,}"]
        bare, wrapped = (play(each, attacked(horizon // 20), horizon, RUNS) for each in (base, learner))
        cells += [f"{each.regret.mean():,.0f} ({each.late_regret.mean():.3f})" for each in (bare, wrapped)]
        calm = play(learner, attacked(0), horizon, RUNS)
        counts = [(eliminations(learner, honest, horizon, each) > 0).sum() for each in (wrapped, calm)]
        return [*cells, str(counts[0]), f"{calm.regret.mean():,.0f}", str(counts[1])]

    headings = ["Base", "T", "Bare, attacked", "COBE, attacked", "Runs that eliminate", "COBE, honest"]
    print_table([*headings, "False alarms"], map(row, itertools.product(PAIRINGS, CHECKED_HORIZONS)))


def check_g_cobe() -> None:
    def row(case: tuple[str, int]) -> list[str]:
        (base, honest, attacked), horizon = PAIRINGS[case[0]](0), case[1]
        cells = [case[0], f"{horizon:,}"]
        for rounds in (0, horizon // 100):
            outcome = play(GCobe(base), attacked(rounds), horizon, RUNS)
            right, wrong = (round(RUNS * share) for share in settled(honest, outcome))
            cells += [f"{outcome.regret.mean():,.0f}", f"{right} / {wrong}"]
        return cells

    headings = ["Base", "T", "Honest", "Right / wrong", "T/100 corrupted", "Right / wrong"]
    print_table(headings, map(row, itertools.product(WITH_GAP, CHECKED_HORIZONS)))


if __name__ == "__main__":
    steps = {step.__name__: step for step in (classes, test_factor, scales, phases, check_cobe, check_g_cobe)}
    for name in sys.argv[1:] or steps:
        steps[name]()
