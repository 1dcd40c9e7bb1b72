"""The contract that every learner must keep, as a check that users can run on their own."""

import math
from typing import Any

import jax
import numpy as np

from jaxbandits import domains, envs
from jaxbandits.core.checks import whole_number
from jaxbandits.core.environment import Environment
from jaxbandits.core.errors import InputError
from jaxbandits.core.learner import Learner, Optimistic
from jaxbandits.core.streams import Draws
from jaxbandits.engine.backends.choice import Request
from jaxbandits.engine.backends.interface import by_run, in_tiles, round_up
from jaxbandits.engine.fingerprint import Fingerprint, traced_round
from jaxbandits.engine.game import Game
from jaxbandits.engine.precision import choose_precision, computing_in
from jaxbandits.engine.runner import Configuration, FailedRun, Job, Runner
from jaxbandits.results.curves import final_regrets
from jaxbandits.study.failures import Failure, NumericalError

_RUNS = 512
# The runs that are compared round by round.
_STEPPED_RUNS = 128
# Rounding may decide a near tie otherwise on each back end, in about this share of rounds at most.
_NEAR_TIES = 0.02


def check_learner(
    learner: Learner,
    env: Environment | None = None,
    horizon: int = 60,
    backend: str = "auto",
    device: str = "auto",
) -> None:
    """Raise `AssertionError`, with the reason, unless `learner` keeps the contract.

    - Its methods are pure, and it survives flattening as a pytree.
    - Its actions are valid, and its state keeps its shape and stays healthy, in float32 and float64.
    - A run does not depend on the other runs.
    - If it can be fused, the back ends agree round by round from the same state, and in mean regret.
    - If it is `Optimistic`, its value and rate lie in their ranges.

    Args:
        env: Where to try it. By default, a small stochastic world of the learner's setting.
        backend: What to compare with XLA. "fused" also requires that the learner can be fused.
        device: Where to play it. With "gpu" and "fused", the GPU kernel must pass its own check.

    Example:
        >>> jb.testing.check_learner(jb.bandits.Uniform())
    """
    request = Request.of(backend, device)
    try:
        env = env or small_world(learner)
        game = Game.of(learner, env, whole_number("horizon", horizon, 1), None)
        runner = Runner()
        label = repr(learner).removesuffix("()")
        _check_purity(learner, runner, runner.configure(label, game, "float32", request))
        usual = choose_precision("auto", learner, env, horizon, device)
        configurations = {
            precision: runner.configure(label, game, precision, request)
            for precision in sorted({usual, "float64"})
        }
        _check_whole_runs(runner, configurations[usual], env)
        for precision, configuration in configurations.items():
            with computing_in(precision):
                _check_each_round(runner, configuration)
    except (InputError, NumericalError) as error:
        raise AssertionError(str(error)) from error


def _require(condition: Any, learner: Learner, failure: str) -> None:
    if not condition:
        raise AssertionError(f"{type(learner).__name__} {failure}")


def small_world(learner: Learner) -> Environment:
    """A stochastic world of the learner's setting, with a few actions."""
    setting = getattr(learner, "setting", None)
    means = [-0.4, 0.1, 0.3]
    if setting == "olo":
        return envs.OnDomain(envs.Gaussian(losses=means, sigma=0.3, bounds=(-1, 1)), domains.Ball(3))
    if setting == "contextual":
        return envs.ContextualBernoulli()
    if setting == "linear":
        return envs.Linear(actions=[[1, 0, 0], [0, 1, 0], [0, 0, 1], [0.6, 0.6, 0]], losses=means)
    if setting == "convex":
        return envs.Linear(actions=domains.Ball(3), losses=means)
    if setting != "episodic":
        return envs.Bernoulli(rewards=[0.3, 0.7, 0.5])
    random = np.random.default_rng(0)
    transitions = random.dirichlet(np.ones(3), (3, 2))
    rewards = random.random((3, 2))
    return envs.TabularMDP(transitions=transitions, rewards=rewards, steps=3, start=[0.5, 0.3, 0.2])


def _check_purity(learner: Learner, runner: Runner, configuration: Configuration) -> None:
    _require(
        vars(jax.tree.map(lambda leaf: leaf, learner)).keys() == vars(learner).keys(),
        learner,
        "has attributes that are not fields, and compiled code would lose them. Annotate each one.",
    )
    with computing_in(configuration.key.precision):
        _require(
            runner.fingerprint(configuration).digest == Fingerprint.of(configuration.game).digest,
            learner,
            "computes something else each time it is traced. Draw from `key`, and keep all state in `state`.",
        )


def _check_whole_runs(runner: Runner, configuration: Configuration, env: Environment) -> None:
    label, game, key, _, request = configuration
    learner = game.learner

    def regrets(configuration: Configuration, runs: range) -> np.ndarray:
        finals = []
        for _, records in runner.play(runner.compile([Job(configuration, runs, (game.problem.horizon,))])):
            if isinstance(records, FailedRun):
                raise NumericalError([Failure(label, *records, env.failure_hint)], None)
            finals.append(final_regrets(records))
        return np.concatenate(finals)

    chosen = regrets(configuration, range(_RUNS))
    on_xla = runner.configure(label, game, key.precision, request._replace(backend="xla"), seed=1)
    reference = regrets(on_xla, range(_RUNS))
    alone = np.concatenate([regrets(configuration, range(run, run + 1)) for run in range(3)])
    _require((alone == chosen[:3]).all(), learner, "gives runs that depend on which others are played.")
    stderr = math.sqrt((chosen.var() + reference.var()) / _RUNS)
    _require(
        abs(chosen.mean() - reference.mean()) <= 5 * stderr + 1e-4 * abs(reference.mean()),
        learner,
        f"has mean regret {chosen.mean():g} on one back end, but {reference.mean():g} on the other.",
    )


def _check_each_round(runner: Runner, configuration: Configuration) -> None:
    game = configuration.game
    precision = configuration.key.precision
    learner = game.learner
    horizon = game.problem.horizon
    on_xla = configuration._replace(request=Request("xla", "cpu"))
    (reference_job, chosen_job) = runner.compile(
        [Job(each, range(_STEPPED_RUNS), (horizon,)) for each in (on_xla, configuration)]
    )
    # One tile of XLA's.
    runs = range(reference_job.backend.width)
    reference = runner.start(reference_job._replace(runs=runs))
    other = runner.start(chosen_job._replace(runs=runs))
    # The fused back end draws Gamma variates of the same law by another method.
    is_comparable = chosen_job.backend.name == "fused" and "random_gamma" not in str(traced_round(game))
    tolerance = 1e-4 if precision == "float32" else 1e-9
    disagreements = 0
    for t in range(1, horizon + 1):
        if is_comparable:
            other.state = jax.tree.map(lambda leaf: _in_lanes_of(chosen_job, leaf), reference.state)
            other.advance([t])
        reference.advance([t])
        _require(
            not np.any(reference.state.failed_round),
            learner,
            f"failed numerically in round {t}, in {precision}.",
        )
        if is_comparable:
            disagreements += _differing_runs(reference.state, other.state, len(runs), tolerance)
    share = disagreements / (horizon * len(runs))
    _require(share <= _NEAR_TIES, learner, f"differs between back ends in {share:.0%} of {precision} rounds.")
    if learner.signal.needs_bounds and isinstance(learner, Optimistic):
        _check_optimism(game, jax.tree.map(lambda leaf: leaf[0, ..., 0], reference.state))


def _in_lanes_of(job: Job, tiles: Any) -> np.ndarray:
    """The same runs in tiles of the job's width, repeated to fill the last."""
    rows = by_run(tiles)
    width = job.backend.compiled(0).width
    return in_tiles(rows[np.arange(round_up(len(rows), width)) % len(rows)], width)


def _differing_runs(first: Any, second: Any, runs: int, tolerance: float) -> int:
    agrees = np.ones(runs, bool)
    for ours, theirs in zip(jax.tree.leaves(first), jax.tree.leaves(second), strict=True):
        is_close = np.isclose(by_run(ours), by_run(theirs)[:runs], tolerance, tolerance)
        agrees &= is_close.reshape(runs, -1).all(1)
    return int((~agrees).sum())


def _check_optimism(game: Game, state: Any) -> None:
    learner: Any = game.learner
    context = game.world.context(state.world, Draws(state.key_data, jax.numpy.int32(0)))
    value = jax.jit(type(learner).optimistic_value)(learner, state.learner, context)
    _require(0 <= value <= 1, learner, f"has the optimistic value {value}, outside [0, 1].")
    rates = np.array([learner.regret_rate(game.problem, 10.0**power) for power in range(10)])
    _require(
        (rates > 0).all() and (rates <= 1).all() and (np.diff(rates) <= 0).all(),
        learner,
        "has a regret_rate that leaves (0, 1], or that rises.",
    )
