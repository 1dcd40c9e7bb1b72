"""The contract that every learner must keep, as a check that users can run on their own."""

import math
from typing import Any

import jax
import numpy as np

from jaxbandits import domains, envs
from jaxbandits.core.environment import Environment
from jaxbandits.core.errors import InputError
from jaxbandits.core.learner import Learner, Optimistic
from jaxbandits.core.module import in_precision
from jaxbandits.core.streams import Draws, seed_key_data
from jaxbandits.engine.backends.choice import Load, Request, choose_backend
from jaxbandits.engine.backends.interface import LEGS, Compiled, Form, by_run
from jaxbandits.engine.backends.xla import compile_xla
from jaxbandits.engine.devices import local_devices
from jaxbandits.engine.fingerprint import round_digest, traced_round
from jaxbandits.engine.game import Game
from jaxbandits.engine.precision import choose_precision, computing_in
from jaxbandits.study.failures import NumericalError
from jaxbandits.study.simulate import simulate

_RUNS = 512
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
        game = Game.of(learner, env, horizon, None)
        _check_purity(learner, game)
        _check_whole_runs(learner, env, horizon, request)
        for precision in sorted({choose_precision("auto", learner, env, horizon, device), "float64"}):
            with computing_in(precision):
                _check_each_round(in_precision(game, precision), precision, request)
    except (InputError, NumericalError) as error:
        raise AssertionError(str(error)) from error


def _require(condition: Any, learner: Learner, failure: str) -> None:
    if not condition:
        raise AssertionError(f"{type(learner).__name__} {failure}")


def small_world(learner: Learner) -> Environment:
    """A stochastic world of the learner's setting, with a few actions."""
    setting, means = getattr(learner, "setting", None), [-0.4, 0.1, 0.3]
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
    transitions, rewards = random.dirichlet(np.ones(3), (3, 2)), random.random((3, 2))
    return envs.TabularMDP(transitions=transitions, rewards=rewards, steps=3, start=[0.5, 0.3, 0.2])


def _check_purity(learner: Learner, game: Game) -> None:
    _require(
        vars(jax.tree.map(lambda leaf: leaf, learner)).keys() == vars(learner).keys(),
        learner,
        "has attributes that are not fields, and compiled code would lose them. Annotate each one.",
    )
    with computing_in("float32"):
        game = in_precision(game, "float32")
        _require(
            round_digest(game) == round_digest(game),
            learner,
            "computes something else each time it is traced. Draw from `key`, and keep all state in `state`.",
        )


def _check_whole_runs(learner: Learner, env: Environment, horizon: int, request: Request) -> None:
    def regrets(backend: str, runs: int = _RUNS, **options: Any) -> np.ndarray:
        result = simulate(
            learner, env, horizon, runs, backend=backend, device=request.device, progress=False, **options
        )
        return result.data["final_regret"].values[0]

    chosen, reference = regrets(request.backend), regrets("xla", seed=1)
    alone = regrets(request.backend, runs=3, block_size=1)
    _require((alone == chosen[:3]).all(), learner, "gives runs that depend on which others are played.")
    stderr = math.sqrt((chosen.var() + reference.var()) / _RUNS)
    _require(
        abs(chosen.mean() - reference.mean()) <= 5 * stderr + 1e-4 * abs(reference.mean()),
        learner,
        f"has mean regret {chosen.mean():g} on one back end, but {reference.mean():g} on the other.",
    )


def _in_tiles(runs: np.ndarray, compiled: Compiled) -> np.ndarray:
    """The runs in whole tiles, repeated to fill the last."""
    tiles = math.ceil(len(runs) / compiled.width)
    padded = runs[np.arange(tiles * compiled.width) % len(runs)]
    return np.moveaxis(padded.reshape(tiles, compiled.width, *runs.shape[1:]), 1, -1)


def _check_each_round(game: Game, precision: str, request: Request) -> None:
    learner, horizon, form = game.learner, game.problem.horizon, Form.of(game, precision)
    reference = compile_xla(form, "cpu", local_devices("cpu")).compiled(0)
    backend = choose_backend(game, form, request, Load(reference.width), repr(learner))
    # The fused back end draws Gamma variates of the same law by another method.
    is_comparable = backend.name == "fused" and "random_gamma" not in str(traced_round(game))
    other, numbers = backend.compiled(0), np.arange(reference.width, dtype=np.uint32)[None]
    state = reference.start((game, seed_key_data(0)), numbers)
    tolerance, disagreements = 1e-4 if precision == "float32" else 1e-9, 0
    for t in range(horizon):
        shared = (game, np.int32(t), np.full(LEGS, t + 1, np.int32))
        before, (state, _) = state, reference.advance(shared, state)
        _require(
            not np.any(state.failed_round), learner, f"failed numerically in round {t + 1}, in {precision}."
        )
        if is_comparable:
            tiled = jax.tree.map(lambda leaf: _in_tiles(by_run(leaf), other), before)
            agrees = np.ones(numbers.size, bool)
            for ours, theirs in zip(
                *map(jax.tree.leaves, (state, other.advance(shared, tiled)[0])), strict=True
            ):
                close = np.isclose(by_run(ours), by_run(theirs)[: numbers.size], tolerance, tolerance)
                agrees &= close.reshape(numbers.size, -1).all(1)
            disagreements += int((~agrees).sum())
    share = disagreements / (horizon * numbers.size)
    _require(share <= _NEAR_TIES, learner, f"differs between back ends in {share:.0%} of {precision} rounds.")
    if isinstance(learner, Optimistic) and learner.signal.needs_bounds:
        _check_optimism(game, jax.tree.map(lambda leaf: leaf[0, ..., 0], state))


def _check_optimism(game: Game, state: Any) -> None:
    learner: Any = game.learner
    context = game.world.context(state.world, Draws(state.words, jax.numpy.int32(0)))
    value = jax.jit(type(learner).optimistic_value)(learner, state.learner, context)
    _require(0 <= value <= 1, learner, f"has the optimistic value {value}, outside [0, 1].")
    rates = np.array([learner.regret_rate(game.problem, 10.0**power) for power in range(10)])
    _require(
        (rates > 0).all() and (rates <= 1).all() and (np.diff(rates) <= 0).all(),
        learner,
        "has a regret_rate that leaves (0, 1], or that rises.",
    )
