"""Gives each Numba loop the problem and the constants that our learner has."""

import itertools
import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import jaxbandits as jb
from benchmarks import worlds
from benchmarks.baselines import bandits, barriers, cobe, contextual, experts, linear, master, mdp
from jaxbandits.settings.episodic import optimality_gaps

# Plays a run, and returns its regret.
Run = Callable[[], float]


def _shuffling(loop: Callable[..., float], env: Any, *arguments: Any) -> Run:
    """The loops give ties to the first arm, so each run meets the arms in another order."""
    orders = itertools.cycle(np.random.default_rng(0).permuted(np.tile(env.losses, (256, 1)), axis=1))
    return lambda: loop(next(orders), *arguments)


def _on_arms(loop: Callable[..., float], fields: str, own: Any, env: Any, problem: Any) -> Run:
    # Without doubling there is no restart level.
    return _shuffling(loop, env, problem.horizon, *(getattr(own, name) or 1e30 for name in fields.split()))


def _thompson(own: Any, env: Any, problem: Any) -> Run:
    return _shuffling(bandits.thompson, env, problem.horizon, 1.0)


def _master(own: Any, env: Any, problem: Any) -> Run:
    orders = tuple(math.ceil(math.log2(length)) for length in (own.shortest, own.first_block))
    constants = (own.base.c, own.pace, own.frequency, orders, (own.factor1, own.factor2))
    return _shuffling(master.master_ucb1, env, problem.horizon, *constants)


def _on_policies(loop: Callable[..., float], fields: str, own: Any, env: Any, problem: Any) -> Run:
    prepared = env.world_for(problem, own.signal)
    arguments = [env.losses, prepared.excess, np.ascontiguousarray(env.policies.T, np.int8), problem.horizon]
    arguments += [prepared.mistaken] if "sigma" in fields else []
    return partial(loop, *arguments, *(getattr(own, name) for name in fields.split()))


def _oful_arguments(own: Any, env: Any, problem: Any) -> tuple[Any, ...]:
    actions = np.ascontiguousarray(own.action_set.vectors / own.action_set.regulariser**0.5)
    constants = (own.scale, 2 / own.action_set.rank, -2 * math.log(own.delta), own.caution)
    return actions, env.actions @ env.rewards, problem.horizon, constants


def _oful(own: Any, env: Any, problem: Any) -> Run:
    return partial(linear.oful(own.action_set.size), *_oful_arguments(own, env, problem))


def _scrible(own: Any, env: Any, problem: Any) -> Run:
    size = len(env.losses)
    if isinstance(env.actions, jb.domains.Ball):
        return partial(linear.scrible_on_ball(size), env.losses, problem.horizon, own.eta)
    loop, least = linear.scrible_on_polytope(size), float(env.action_set.least(env.losses))
    return partial(loop, worlds.faces(size), env.losses, least, problem.horizon, own.eta)


def _cobe(own: Any, env: Any, problem: Any) -> Run:
    fields = "log_factor test_factor level_factor level_spread level_offset beta1 beta2 beta3"
    constants = tuple(getattr(own, name) for name in fields.split())
    return partial(cobe.cobe_oful, *_oful_arguments(own.base, env, problem), constants)


def _on_river(loop: Callable[..., float], own: Any, env: Any, problem: Any) -> Run:
    assert problem.support.offsets == (-1, 0, 1)
    gaps = optimality_gaps(problem.transitions, -env.rewards[None], env.steps)
    tables = (np.array(table, order="C") for table in (problem.transitions.table[0], env.rewards, gaps))
    return partial(
        loop, *tables, np.count_nonzero(env.start), problem.horizon, own.bernstein * own.log_factor
    )


_LOOPS: dict[str, Callable[[Any, Any, Any], Run]] = {
    "Exp3": partial(_on_arms, bandits.exp3, "eta"),
    "UCB1": partial(_on_arms, bandits.ucb1, "c"),
    "LogBarrierOMD": partial(_on_arms, bandits.log_barrier, "eta"),
    "KLUCB": partial(_on_arms, bandits.kl_ucb, "scale"),
    "Thompson": _thompson,
    "BroadOMD": partial(_on_arms, barriers.broad_omd, "eta restart_level"),
    "BroadOMDPlus": partial(_on_arms, barriers.broad_omd_plus, "eta growth mixing correction"),
    "RecencyOMD": partial(_on_arms, barriers.recency, "eta"),
    "BestOfBothOMD": partial(_on_arms, barriers.best_of_both, "eta restart_level"),
    "IncreasingRateOMD": partial(_on_arms, barriers.increasing_rates, "eta growth floor"),
    "Exp3IX": partial(_on_arms, barriers.exp3_ix, "eta gamma"),
    "MsMwC": partial(_on_arms, experts.msmwc, ""),
    "Exp4": partial(_on_policies, contextual.exp4, "eta"),
    "Exp4OAR": partial(_on_policies, contextual.exp4_oar, "sigma mu eta"),
    "EpsilonGreedyAR": partial(_on_policies, contextual.greedy_ar, "sigma mu"),
    "OFUL": _oful,
    "SCRiBLe": _scrible,
    "UCBVI": partial(_on_river, mdp.ucbvi),
    "QUCB": partial(_on_river, mdp.q_ucb),
    "Master": _master,
    "Cobe": _cobe,
}


@bandits.compiled
def _seed() -> None:
    np.random.seed(0)


def player(learner: jb.Learner, env: jb.Environment, horizon: int) -> Callable[[int], list[float]]:
    """A compiled function from a number of runs to their regrets."""
    problem = env.problem(learner.setting, horizon)
    run = _LOOPS[type(learner).__name__](learner.resolve(problem), env, problem)
    _seed()
    run()
    return lambda runs: [run() for _ in range(runs)]
