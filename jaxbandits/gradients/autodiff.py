"""Exact derivatives of each run, in float64, for play that is smooth in the parameter."""

import math
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbandits.core.checks import is_traced
from jaxbandits.core.module import Module, static
from jaxbandits.core.problem import Problem
from jaxbandits.core.streams import run_key_data, seed_key_data
from jaxbandits.engine.devices import local_devices, platform_of
from jaxbandits.engine.game import Game, RunState
from jaxbandits.engine.precision import computing_in
from jaxbandits.gradients.parameters import Match, Parameter
from jaxbandits.gradients.sampling import GradientEstimate, Pass, Sampling
from jaxbandits.results.statistics import mean_and_stderr
from jaxbandits_kernels.solvers.numerics import KahanSum

# The most runs and bytes in a batch of reverse mode.
_BATCHES = {"cpu": (64, 2**27), "gpu": (2**14, 2**31)}


def _picked(tree: Any, places: Sequence[int]) -> list[Any]:
    leaves = jax.tree.leaves(tree)
    return [leaves[place] for place in places]


def _replaced(tree: Any, places: Sequence[int], values: Sequence[Any]) -> Any:
    new = dict(zip(places, values, strict=True))
    leaves = [new.get(place, leaf) for place, leaf in enumerate(jax.tree.leaves(tree))]
    return jax.tree.unflatten(jax.tree.structure(tree), leaves)


def _real_places(tree: Any) -> list[int]:
    return [
        place for place, leaf in enumerate(jax.tree.leaves(tree)) if jnp.issubdtype(leaf.dtype, jnp.floating)
    ]


class _Dependence:
    """The leaves of a game that depend on some parameters, as a function of those."""

    def __init__(self, match: Match, parameters: Sequence[Parameter], sampling: Sampling) -> None:
        self.match = match
        self.sampling = sampling
        self.values = {each.name: each.value for each in parameters}
        # Known after the first differentiated call.
        self.places: tuple[int, ...] = ()

    def __call__(self, values: dict[str, Any]) -> list[Array]:
        game = self.sampling.game(self.match.at(values))
        self.places = tuple(place for place, leaf in enumerate(jax.tree.leaves(game)) if is_traced(leaf))
        return _picked(game, self.places)


class _TangentState(NamedTuple):
    run: RunState
    slopes: list[Array]

    @property
    def failed_round(self) -> Array:
        return self.run.failed_round


class _TangentGame(Module):
    """A game whose record is the derivative of another's regret."""

    game: Game
    direction: list[Array]
    places: tuple[int, ...] = static()

    @property
    def problem(self) -> Problem:
        return self.game.problem

    def _along(
        self, function: Callable[[Game, Any], Any], state: Any, slopes: list[Array]
    ) -> tuple[Any, Any]:
        def real_results(moving: list[Array], reals: list[Array]) -> tuple[list[Array], Any]:
            result = function(
                _replaced(self.game, self.places, moving), _replaced(state, _real_places(state), reals)
            )
            return _picked(result, _real_places(result)), result

        primals = (_picked(self.game, self.places), _picked(state, _real_places(state)))
        _, slopes, result = jax.jvp(real_results, primals, (self.direction, slopes), has_aux=True)
        return result, slopes

    def start(self, key_data: Array) -> _TangentState:
        return _TangentState(*self._along(Game.start, key_data, []))

    def next_state(self, state: _TangentState, t: Array, is_checkpoint: Array) -> _TangentState:
        return _TangentState(*self._along(lambda game, run: game.play(run, t)[0], *state))

    def records(self, state: _TangentState) -> KahanSum:
        return KahanSum(*self._along(Game.records, *state)[1])


def _exact(gradient: Any, stderr: Any, mode: str) -> GradientEstimate:
    shape = np.shape(gradient)
    return GradientEstimate(gradient, stderr, f"{mode} autodiff", np.zeros(shape), np.zeros(shape, bool))


def forward(match: Match, parameter: Parameter, sampling: Sampling, weights: np.ndarray) -> GradientEstimate:
    """A pass per entry, in memory that does not grow with the horizon."""
    dependence = _Dependence(match, [parameter], sampling)
    game = sampling.game(match)

    def pass_along(unit: np.ndarray) -> Pass:
        with computing_in("float64"):
            tangent = {parameter.name: unit.reshape(parameter.value.shape)}
            _, direction = jax.jvp(dependence, (dependence.values,), (tangent,))
        return sampling.pass_of(match, _TangentGame(game, direction, dependence.places))

    passes = map(pass_along, np.eye(parameter.value.size))
    rows = [mean_and_stderr(weights * derivatives) for derivatives in sampling.play(passes)]
    gradient, stderr = np.transpose(rows).reshape(2, *parameter.value.shape)
    return _exact(gradient, stderr, "forward")


@partial(jax.jit, static_argnames=("places", "code"))
def gradients_by_run(
    game: Game, seed: Array, runs: Array, places: tuple[int, ...], code: Hashable = None
) -> list[Array]:
    """It keeps the state at the start of √T segments, and replays each on the way back."""
    horizon = game.problem.horizon
    length = math.isqrt(horizon)

    def regret(moving: list[Array], run: Array) -> Array:
        moved = _replaced(game, places, moving)

        @jax.checkpoint
        def play(state: RunState, t: Array) -> tuple[RunState, None]:
            return moved.play(state, t)[0], None

        @partial(jax.checkpoint, static_argnums=2)
        def segment(state: RunState, first: Array, rounds: int = length) -> tuple[RunState, None]:
            return jax.lax.scan(play, state, first + jnp.arange(rounds, dtype=jnp.int32))

        firsts = jnp.arange(horizon // length, dtype=jnp.int32) * length
        state, _ = jax.lax.scan(
            lambda *step: segment(*step, length), moved.start(run_key_data(seed, run)), firsts
        )
        state, _ = segment(state, jnp.int32(horizon - horizon % length), horizon % length)
        return jnp.add(*moved.regret(state))

    return list(jax.vmap(jax.grad(regret), (None, 0))(_picked(game, places), runs))


def _reverse_platform(match: Match, sampling: Sampling) -> str:
    """A TPU has no float64, and a GPU gains nothing where one run is enough."""
    device = sampling.request.device
    if platform_of(device) != "gpu" or (device == "auto" and sampling.is_exact(match)):
        return "cpu"
    return "gpu"


def reverse(
    match: Match, parameters: Sequence[Parameter], sampling: Sampling, weights: np.ndarray
) -> list[GradientEstimate]:
    """One pass forward and one back for any number of entries, on XLA, in memory of order √T."""
    dependence = _Dependence(match, parameters, sampling)
    platform = _reverse_platform(match, sampling)
    most_runs, most_bytes = _BATCHES[platform]
    with computing_in("float64"):
        moving, pull_back = jax.vjp(dependence, dependence.values)
        configuration = sampling.configure(match, sampling.game(match), "float64")
        key = configuration.key
        game = jax.device_put(configuration.game, local_devices(platform)[0])
        run_bytes = 4 * (key.state_bytes * math.isqrt(sampling.horizon) + sum(leaf.nbytes for leaf in moving))
        size = int(np.clip(most_bytes // run_bytes, 1, min(most_runs, sampling.runs)))
        sums = {name: np.zeros((2, *value.shape)) for name, value in dependence.values.items()}
        for first in range(0, sampling.runs, size):
            runs = np.arange(first, first + size, dtype=np.uint32)
            own = weights[first : first + size]
            batch = gradients_by_run(game, seed_key_data(sampling.seed), runs, dependence.places, key.code)
            for name, by_run in jax.vmap(pull_back, axis_size=size)(jax.device_get(batch))[0].items():
                terms = np.asarray(by_run)[: len(own)].T * own
                sums[name] += terms.sum(-1).T, (terms**2).sum(-1).T
    slopes = []
    for total, squares in (sums[each.name] / sampling.runs for each in parameters):
        variance = np.maximum(squares - total**2, 0) / (sampling.runs - 1 or np.nan)
        slopes.append(_exact(total, np.sqrt(variance), "reverse"))
    return slopes
