"""The pairings of Table 4.1, each with a family of small worlds and an attack on them.

Calibration uses the worlds of seeds 1 and up. Seed 0 is left for the tests, the examples and the timings.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import jaxbandits as jb
from benchmarks.calibration.states import states_at
from jaxbandits.reductions.cobe import first_level


class Pairing(NamedTuple):
    base: jb.Learner
    honest: jb.Environment
    # The world whose first so many rounds are corrupted.
    attacked: Callable[[int], jb.Environment]


def theta_of(seed: int) -> np.ndarray:
    random = np.random.default_rng(seed)
    return random.permutation(np.array([0.8, 0, -0.2]) + random.uniform(-0.1, 0.1, 3))


def linear(make: Callable[[Any], jb.Learner], attack: str, seed: int) -> Pairing:
    """Three orthogonal actions. A finite class has θ, its rotations, and θ as "demote" shows it."""
    theta = theta_of(seed)
    candidates = [np.roll(theta, shift) for shift in range(3)] + [np.where(theta == theta.max(), -1, theta)]
    honest = jb.envs.Linear(actions=np.eye(3), rewards=theta)
    return Pairing(make(candidates), honest, lambda rounds: jb.envs.Corrupted(honest, 2 * rounds, attack))


def forks(seed: int) -> dict[str, jb.Environment]:
    """An MDP of two steps in which every state is often reached, and what each attack shows in its place."""
    random = np.random.default_rng(seed)
    probabilities = random.uniform(0.45, 0.55, (1, 2))
    first, second = (
        random.permuted(np.array([[0.93, 0.13]]) + random.uniform(-0.05, 0.05, (size, 2)), axis=1)
        for size in (1, 2)
    )
    rewards = {
        "honest": [first, second],
        "demote": [np.where(first == first.max(), 0, first), second],
        "mirror": [1 - first, 1 - second],
        "erase": [0 * first, 0 * second],
    }
    transitions = [np.stack([probabilities, 1 - probabilities], -1)]
    return {
        name: jb.envs.LayeredMDP(transitions=transitions, rewards=layers, noise="bernoulli")
        for name, layers in rewards.items()
    }


def episodic(make: Callable[[Any], jb.Learner], attack: str, seed: int) -> Pairing:
    mdps = forks(seed)
    base = make(jb.mdp.bellman_class([mdps["honest"], mdps["demote"], mdps["mirror"]]))
    return Pairing(base, mdps["honest"], partial(jb.envs.CorruptedMDP, mdps["honest"], mdps[attack]))


PAIRINGS: dict[str, Callable[[int], Pairing]] = {
    "PhasedElimination": partial(linear, lambda _: jb.linear.PhasedElimination(), "mirror"),
    "UCBVI": partial(episodic, lambda _: jb.mdp.UCBVI(), "erase"),
    "OFUL": partial(linear, lambda _: jb.linear.OFUL(), "erase"),
    "LSVIUCB": partial(episodic, lambda _: jb.mdp.LSVIUCB(), "erase"),
    "VOFUL": partial(linear, lambda candidates: jb.linear.VOFUL(rewards=candidates), "demote"),
    "VARLin": partial(episodic, jb.mdp.VARLin, "demote"),
    "GOLF": partial(episodic, jb.mdp.GOLF, "demote"),
}
WITH_GAP = list(PAIRINGS)[:2]


class Outcome(NamedTuple):
    """A row for each run."""

    regret: np.ndarray
    # The regret of a round, on average over the last tenth of them.
    late_regret: np.ndarray
    final_state: Any


def eliminations(
    learner: jb.reductions.Cobe, env: jb.Environment, horizon: int, outcome: Outcome
) -> np.ndarray:
    resolved = learner.resolve(env.problem(learner.setting, horizon))
    return outcome.final_state.inputs.level - int(first_level(resolved, np.float32(horizon)))


def settled(env: jb.Environment, outcome: Outcome) -> tuple[float, float]:
    """The shares of G-COBE's runs that end in Phase 2 with the best policy, and past an epoch with another.

    In these worlds no action changes what can follow much, so the best policy takes the largest rewards.
    """
    state, is_linear = outcome.final_state, isinstance(env, jb.envs.Linear)
    best, policies = (env.rewards if is_linear else env.model.values).argmax(-1), state.basic.inputs.excluded
    is_best = ((policies == best[None]) | (policies < 0)).reshape(len(policies), -1).all(1)
    is_second = state.phase == 2
    return (is_second & is_best).mean(), (is_second & ~is_best & (state.epoch.number > 1)).mean()


def play(learner: jb.Learner, env: jb.Environment, horizon: int, runs: int) -> Outcome:
    """The runs of `jb.simulate` with seed 0, with each learner's last state, which it does not keep."""
    tenth = horizon // 10
    (_, early), (state, final) = states_at(learner, env, [horizon - tenth, horizon], runs, precision="auto")
    return Outcome(final, (final - early) / tenth, state)
