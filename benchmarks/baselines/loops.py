"""Gives each rival the problem and the constants that our learner has."""

import itertools
import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import jaxbandits as jb
from benchmarks.baselines import (
    bandits,
    barriers,
    chains,
    cobe,
    contextual,
    dense_mdps,
    experts,
    indices,
    linear,
    master,
    olo,
    plain,
    regression,
)
from benchmarks.baselines.compiling import compiled
from jaxbandits.settings.episodic import optimality_gaps

# Plays a run, and returns its regret.
Run = Callable[[], float]
# Takes the resolved learner, the environment and the problem.
Rival = Callable[[Any, Any, Any], Run]
Loop = Callable[..., float]

_LEAST_ARMS_FOR_TREE = 30
_LEAST_EXPERTS_FOR_NUMPY = 1000


def _constants(own: Any, fields: str) -> list[Any]:
    """The values of these fields of our learner. The name "random" stands for a generator."""
    return [np.random.default_rng(0) if name == "random" else getattr(own, name) for name in fields.split()]


def _shuffling(loop: Callable[..., float], env: Any, *arguments: Any) -> Run:
    """The loops give ties to the first arm, so each run meets the arms in another order."""
    orders = itertools.cycle(np.random.default_rng(0).permuted(np.tile(env.losses, (256, 1)), axis=1))
    return lambda: loop(next(orders), *arguments)


def _on_arms(loop: Loop, fields: str, own: Any, env: Any, problem: Any) -> Run:
    # Without doubling there is no restart level.
    constants = [1e30 if value is None else value for value in _constants(own, fields)]
    return _shuffling(loop, env, problem.horizon, *constants)


def _on_arms_in_order(loop: Loop, fields: str, own: Any, env: Any, problem: Any) -> Run:
    """For the learners that give ties to the first arm themselves, or have none."""
    return partial(loop, np.array(env.losses), problem.horizon, *_constants(own, fields))


def _exp3(own: Any, env: Any, problem: Any) -> Run:
    loop = bandits.exp3_on_tree if problem.actions >= _LEAST_ARMS_FOR_TREE else bandits.exp3
    gamma = own.gamma if isinstance(own, jb.bandits.Exp3IX) else 0.0
    return _shuffling(loop, env, problem.horizon, own.eta, gamma)


def _hedge(loop: Loop, own: Any, env: Any, problem: Any) -> Run:
    return partial(loop, np.array(env.losses), problem.horizon, own.eta, 0.0, np.random.default_rng(0))


def _master(own: Any, env: Any, problem: Any) -> Run:
    orders = tuple(math.ceil(math.log2(length)) for length in (own.shortest, own.first_block))
    constants = (own.base.c, own.pace, own.frequency, orders, (own.factor1, own.factor2))
    return _shuffling(master.master_ucb1, env, problem.horizon, *constants)


def _low_rank_arguments(env: Any, problem: Any) -> tuple[Any, ...]:
    source = env.source
    factors = np.ascontiguousarray(source.basis) / math.sqrt(source.rank)
    return source.bias * factors.sum(1), (1 - source.bias) * factors, problem.horizon


def _on_low_rank(loop_for: Callable[[int], Loop], fields: str, own: Any, env: Any, problem: Any) -> Run:
    constants = map(float, _constants(own, fields))
    return partial(loop_for(problem.actions), *_low_rank_arguments(env, problem), *constants)


def _adagrad_master(own: Any, env: Any, problem: Any) -> Run:
    _, rates, varied = own.grid(problem)
    constants = (rates, varied["eta"], varied["inner_rate"], own.correction)
    return partial(olo.adagrad_master(problem.actions), *_low_rank_arguments(env, problem), *constants)


def _on_policies(loop: Loop, fields: str, own: Any, env: Any, problem: Any) -> Run:
    prepared = env.world_for(problem, own.signal)
    arguments = [env.losses, prepared.excess, np.ascontiguousarray(env.policies.T, np.int8), problem.horizon]
    arguments += [prepared.mistaken] if "sigma" in fields else []
    return partial(loop, *arguments, *_constants(own, fields))


def _on_table(loop_for: Callable[[int], Loop], fields: str, own: Any, env: Any, problem: Any) -> Run:
    rows = np.pad(env.features, ((0, 0), (0, 1)), constant_values=1)
    arguments = (rows, env.labels, problem.actions, problem.horizon)
    return partial(loop_for(rows.shape[1]), *arguments, *_constants(own, fields))


def _ridge_arguments(own: Any, env: Any, problem: Any) -> tuple[Any, ...]:
    actions = np.ascontiguousarray(own.action_set.vectors / own.action_set.regulariser**0.5)
    return actions, env.actions @ env.rewards, problem.horizon


def _oful_arguments(own: Any, env: Any, problem: Any) -> tuple[Any, ...]:
    constants = (own.scale, 2 / own.action_set.rank, -2 * math.log(own.delta), own.caution)
    return *_ridge_arguments(own, env, problem), constants


def _oful(own: Any, env: Any, problem: Any) -> Run:
    return partial(linear.oful(own.action_set.size), *_oful_arguments(own, env, problem))


def _linear_thompson(own: Any, env: Any, problem: Any) -> Run:
    loop = linear.linear_thompson(own.action_set.size)
    return partial(loop, *_ridge_arguments(own, env, problem), *_constants(own, "inflation caution random"))


def _on_vectors(loop_for: Callable[[int], Loop], fields: str, own: Any, env: Any, problem: Any) -> Run:
    arguments = (np.array(env.actions), env.actions @ env.rewards, problem.horizon)
    return partial(loop_for(problem.dimension), *arguments, *_constants(own, fields))


def _on_ball(loop_for: Callable[[int], Loop], fields: str, own: Any, env: Any, problem: Any) -> Run:
    return partial(loop_for(len(env.losses)), env.losses, problem.horizon, *_constants(own, fields))


def _cobe(own: Any, env: Any, problem: Any) -> Run:
    fields = "log_factor test_factor level_factor level_spread level_offset beta1 beta2 beta3"
    constants = tuple(getattr(own, name) for name in fields.split())
    return partial(cobe.cobe_oful, *_oful_arguments(own.base, env, problem), constants)


def _on_river(loop: Loop, own: Any, env: Any, problem: Any) -> Run:
    assert problem.support.offsets == (-1, 0, 1)
    gaps = optimality_gaps(problem.transitions, -env.rewards[None], env.steps)
    tables = (np.array(table, order="C") for table in (problem.transitions.table[0], env.rewards, gaps))
    return partial(
        loop, *tables, np.count_nonzero(env.start), problem.horizon, own.bernstein * own.log_factor
    )


def _dense_arguments(env: Any, problem: Any) -> tuple[Any, ...]:
    assert problem.homogeneous and problem.starts == (0,)
    table = env.tabular()
    rewards = np.array(table.rewards) if table.losses is None else 1 - table.losses
    gaps = np.array(optimality_gaps(problem.transitions, -rewards[None], problem.steps), order="C")
    return np.array(table.transitions, order="C"), rewards, table.noise == "bernoulli", gaps, problem.horizon


def _ucbvi(own: Any, env: Any, problem: Any) -> Run:
    if not isinstance(env, jb.envs.RandomMDP):
        return _on_river(chains.ucbvi, own, env, problem)
    loop = dense_mdps.ucbvi(problem.states, problem.actions)
    return partial(loop, *_dense_arguments(env, problem), own.bernstein * own.log_factor)


def _psrl(own: Any, env: Any, problem: Any) -> Run:
    constants = _constants(own, "concentration prior_mean prior_variance prior_count random")
    return partial(
        dense_mdps.psrl(problem.states, problem.actions), *_dense_arguments(env, problem), *constants
    )


_IN_NUMBA: dict[str, Rival] = {
    "Exp3": _exp3,
    "Exp3IX": _exp3,
    "TsallisINF": partial(_on_arms, bandits.tsallis_inf, "scale"),
    "UCB1": partial(_on_arms, indices.ucb1, "c"),
    "UCBV": partial(_on_arms, indices.ucb_v, "zeta c"),
    "MOSS": partial(_on_arms, indices.moss, "c fair_share"),
    "EpsilonGreedy": partial(_on_arms, indices.epsilon_greedy, "epsilon"),
    "ExploreThenCommit": partial(_on_arms, indices.explore_then_commit, "pulls"),
    "KLUCB": partial(_on_arms, indices.kl_ucb, "scale"),
    "Thompson": partial(_on_arms, indices.thompson, "random"),
    "GaussianThompson": partial(_on_arms, indices.gaussian_thompson, "scale random"),
    "LogBarrierOMD": partial(_on_arms, barriers.log_barrier, "eta"),
    "BroadOMD": partial(_on_arms, barriers.broad_omd, "eta restart_level"),
    "BroadOMDPlus": partial(_on_arms, barriers.broad_omd_plus, "eta growth mixing correction"),
    "RecencyOMD": partial(_on_arms, barriers.recency, "eta"),
    "BestOfBothOMD": partial(_on_arms, barriers.best_of_both, "eta restart_level"),
    "IncreasingRateOMD": partial(_on_arms, barriers.increasing_rates, "eta growth floor"),
    "Hedge": partial(_hedge, experts.fixed_share),
    "FixedShare": partial(_on_arms_in_order, experts.fixed_share, "eta share random"),
    "AdaHedge": partial(_on_arms_in_order, experts.ada_hedge, "random"),
    "MsMwC": partial(_on_arms_in_order, experts.msmwc, "correction log_factor floor random"),
    "GradientDescent": partial(_on_low_rank, olo.gradient_descent, "eta"),
    "OnlineNewtonStep": partial(_on_low_rank, olo.online_newton_step, "eta range_hint correction"),
    "AdaGrad": partial(_on_low_rank, olo.adagrad, "eta inner_rate correction ridge damping"),
    "AdaGradMaster": _adagrad_master,
    "Exp4": partial(_on_policies, contextual.exp4, "eta"),
    "Exp4OAR": partial(_on_policies, contextual.exp4_oar, "sigma mu eta"),
    "EpsilonGreedyAR": partial(_on_policies, contextual.greedy_ar, "sigma mu"),
    "EpsilonGreedyARC": partial(
        _on_policies, contextual.greedy_arc, "sigma mu error confidence tolerance slots"
    ),
    "SquareCB": partial(_on_table, regression.square_cb, "gamma ridge"),
    "FALCON": partial(_on_table, regression.falcon, "scale confidence growth ridge"),
    "OFUL": _oful,
    "LinearThompson": _linear_thompson,
    "SCRiBLe": partial(_on_ball, linear.scrible_on_ball, "eta"),
    "LiftedSCRiBLe": partial(_on_ball, linear.lifted_scrible_on_ball, "eta kappa margin random"),
    "UCBVI": _ucbvi,
    "QUCB": partial(_on_river, chains.q_ucb),
    "PSRL": _psrl,
    "Master": _master,
    "Cobe": _cobe,
    "LinUCB": partial(_on_vectors, plain.lin_ucb, "alpha"),
    "LinUCBByInverse": partial(_on_vectors, plain.lin_ucb, "alpha"),
    "LinTS": partial(_on_vectors, plain.lin_ts, "scale random"),
    "FTPL": partial(_on_arms_in_order, plain.ftpl, "eta most_draws random"),
    "BayesUCB": partial(_on_arms_in_order, plain.bayes_ucb, ""),
    "ProjectedGradient": partial(_on_arms_in_order, plain.projected_gradient, "eta random"),
    "GradientBandit": partial(_on_arms_in_order, plain.gradient_bandit, "step"),
}
# On large matrices the Numba loops call BLAS and LAPACK themselves, so only long vectors need NumPy's turn.
_IN_NUMPY: dict[str, Rival] = {
    "Hedge": partial(_hedge, experts.fixed_share_in_numpy),
    "FixedShare": partial(_on_arms_in_order, experts.fixed_share_in_numpy, "eta share random"),
    "MsMwC": partial(_on_arms_in_order, experts.msmwc_in_numpy, "correction log_factor floor random"),
}


@compiled
def _seed() -> None:
    np.random.seed(0)


def rivals(learner: jb.Learner, env: jb.Environment, horizon: int) -> dict[str, Run]:
    """Each rival's function that plays a run, by the rival's name."""
    problem = env.problem(learner.setting, horizon)
    own = learner.resolve(problem)
    name = type(learner).__name__
    runs = {"Numba": _IN_NUMBA[name](own, env, problem)}
    if name in _IN_NUMPY and problem.actions >= _LEAST_EXPERTS_FOR_NUMPY:
        runs["NumPy"] = _IN_NUMPY[name](own, env, problem)
    _seed()
    return runs
