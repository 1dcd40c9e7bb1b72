"""One run as a pure function, for the caller's own `jit`, `vmap` or `pmap`."""

from collections.abc import Hashable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxbandits.core.checks import is_traced, traced_checks, whole_number
from jaxbandits.core.comparators import Comparator
from jaxbandits.core.environment import Environment
from jaxbandits.core.errors import InputError
from jaxbandits.core.learner import Learner
from jaxbandits.core.module import in_precision, traced_faults
from jaxbandits.core.streams import run_key_data
from jaxbandits.engine.fingerprint import Fingerprint, has_users_code
from jaxbandits.engine.game import Game, RunState
from jaxbandits.engine.precision import require_float32_suffices


class Rollout(NamedTuple):
    """The first four fields have a row per round."""

    # Cumulative, in the environment's units. NaN from a failed round on.
    regret: Array
    actions: Array
    # As the learner saw it, in its own units.
    feedback: Any
    info: Any
    final_state: Any
    # The first round, from 1, that failed numerically; 0 if none did.
    failed_round: Array


def rollout(
    learner: Learner,
    env: Environment,
    key: Array,
    horizon: int,
    *,
    comparator: Comparator | None = None,
    run: ArrayLike = 0,
) -> Rollout:
    """Play one run and return its whole history.

    It computes in the caller's precision, and refuses a horizon that float32 would get wrong. With
    `key=jax.random.key(seed)` it meets the same random draws as run number `run` of `simulate`.

    A traced value cannot raise an error. If one is out of range, `failed_round` is 1 and the regret is NaN.

    Differentiating it raises an error: the derivative of a sampled path is not the derivative of
    expected regret, and can be wrong by many orders of magnitude. Use `expected_regret`.

    Example:
        >>> env = jb.envs.Bernoulli(rewards=[0.4, 0.6])
        >>> keys = jax.random.split(jax.random.key(0), 8)
        >>> jax.vmap(lambda key: jb.rollout(jb.bandits.UCB1(), env, key, 100))(keys).regret.shape
        (8, 100)
    """
    horizon = whole_number("horizon", horizon, 1)
    with traced_checks() as faults:
        game = Game.of(learner, env, horizon, comparator)
        dtype = jnp.result_type(float)
    faults += traced_faults((learner, env, comparator))
    if dtype == jnp.float32:
        remedy = "Use jb.simulate, or call jax.config.update('jax_enable_x64', True) first."
        require_float32_suffices(learner, env, horizon, remedy)
    elif jax.default_backend() == "tpu":
        require_float32_suffices(learner, env, horizon, "A TPU has no float64. Use jb.simulate.")
    if not hasattr(key, "dtype") or jnp.shape(key) not in ((), (2,)) or _key_data(key).shape != (2,):
        raise InputError(
            f"key must be one key from jax.random.key(seed), but is {key!r}. For many, use jax.vmap."
        )
    if is_traced(run):
        faults.append(jnp.asarray((run < 0) | (run % 1 != 0)))  # type: ignore[operator]
    else:
        run = whole_number("run", run, 0)
    game = in_precision(game, dtype)
    return _play(game, _key_data(key), run, faults, Fingerprint.of(game) if has_users_code(game) else None)


def _key_data(key: Array) -> Array:
    return jax.random.key_data(key) if jnp.issubdtype(key.dtype, jax.dtypes.prng_key) else key


@jax.custom_jvp
def _not_differentiable(game: Game) -> Game:
    return game


@partial(_not_differentiable.defjvp, symbolic_zeros=True)
def _refuse(primals: Any, tangents: Any) -> Any:
    raise InputError(
        "rollout cannot be differentiated: the derivative of a sampled path is not that of expected regret. "
        "Differentiate jb.expected_regret instead."
    )


@partial(jax.jit, static_argnames="code")
def _play(game: Game, seed: Array, run: ArrayLike, faults: list[Array], code: Hashable) -> Rollout:
    game = _not_differentiable(game)

    def one_round(state: RunState, t: Array) -> tuple[RunState, tuple[Any, ...]]:
        state, (_, decision, outcome) = game.play(state, t)
        high, low = game.regret(state)
        return state, (
            jnp.where(state.failed_round > 0, jnp.nan, high + low),
            decision.action,
            outcome.feedback,
            decision.info,
        )

    with jax.default_matmul_precision("highest"):
        rounds = jnp.arange(game.problem.horizon, dtype=jnp.int32)
        final, (regret, actions, feedback, info) = jax.lax.scan(
            one_round, game.start(run_key_data(seed, run)).failed_if(faults), rounds
        )
    return Rollout(regret, actions, feedback, info, final.learner, final.failed_round)
