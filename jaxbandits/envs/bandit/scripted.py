"""An adaptive adversary that the user writes."""

from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxbandits.core.checks import UNIT, whole_number
from jaxbandits.core.environment import Environment
from jaxbandits.core.errors import InputError
from jaxbandits.core.module import real, static
from jaxbandits.core.problem import Problem, Setting
from jaxbandits.core.streams import ACT, Draws
from jaxbandits.core.units import Conversion, Units
from jaxbandits.envs.bandit.computed import ComputedWorld


class Past(NamedTuple):
    """What an adversary knows before a round. Against an expert learner, weight counts as play."""

    # The rounds played so far.
    t: Array
    # How often each arm was played.
    counts: Array
    # The last plays, newest first: (memory, arms), with a 1 at the arm played, and zeros before the first.
    recent: Array
    # Fresh in every round, and the same for all learners.
    key: Array


class _ScriptedWorld(ComputedWorld):
    script: Callable[[Past], Any] = static()
    bounds: tuple[float, float] = static()
    shape: tuple[int, int] = static()
    discount: float

    def init(self, draws: Draws) -> tuple[Array, Array]:
        return jnp.zeros(self.shape[1]), jnp.zeros(self.shape)

    def values(self, state: tuple[Array, Array], draws: Draws) -> Array:
        past = Past(draws.t, *state, draws.independent("adversary").learner_key(ACT))
        values = jnp.asarray(self.script(past), float)
        low, high = self.bounds
        # Rounding is forgiven. Beyond it, NaN has the run reported.
        slack = 1e-6 * (high - low)
        is_inside = (values >= low - slack) & (values <= high + slack)
        return jnp.where(is_inside, jnp.clip(values, low, high), jnp.nan)

    def least_loss(self, state: Any, draws: Draws) -> None:
        return None

    def react(self, state: tuple[Array, Array], play: Array) -> tuple[Array, Array]:
        counts, recent = state
        return self.discount * counts + play, jnp.concatenate([play[None], recent[:-1]])


class Adaptive(Environment, kw_only=True):
    """An adversary whose values are your function of past play. Pass it as `losses=` or as `rewards=`.

    The function is written in JAX, and returns one value per arm. Its argument has `t`, the rounds played;
    `counts`, each arm's pulls; `recent`, the last `memory` plays as rows of 0 and 1, newest first; and a
    random `key`. It never sees the current play. Regret is counted on the realised values, against the best
    fixed arm in hindsight of that run. A value outside `bounds` is reported as that run's failure.

    Args:
        arms: The number of arms.
        bounds: (low, high), known before play.
        memory: How many plays `recent` holds.
        discount: `counts` are multiplied by this each round.

    Example:
        >>> env = jb.envs.Adaptive(losses=lambda past: past.recent.mean(0), arms=3, memory=5)
    """

    arms: int
    losses: Callable[[Past], Any] | None = static(default=None, kw_only=True)
    rewards: Callable[[Past], Any] | None = static(default=None, kw_only=True)
    bounds: tuple[float, float] = static(default=(0.0, 1.0), kw_only=True)
    memory: int = 1
    discount: float = real(UNIT, default=1.0)
    failure_hint: ClassVar[str] = "Adaptive's function may have returned NaN, or a value outside its bounds."

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.losses is None) == (self.rewards is None) or not callable(self._script):
            raise InputError("Adaptive needs exactly one of losses= and rewards=, a function of past play.")
        self._set("arms", whole_number("Adaptive's arms", self.arms, 1, 10**6))
        self._set("memory", whole_number("Adaptive's memory", self.memory, 1, 10**6 // self.arms))
        self._set("bounds", self.units[1:])
        name = f"Adaptive's {self.units.kind}"
        start = Past(
            jnp.int32(0), jnp.zeros(self.arms), jnp.zeros((self.memory, self.arms)), jax.random.key(0)
        )
        try:
            first = jax.jit(lambda past: jnp.asarray(self._script(past), float))(start)
        except jax.errors.JAXTypeError as error:
            raise InputError(
                f"{name} must be written in JAX, with jnp.where in place of if: {error}"
            ) from None
        if first.shape != (self.arms,):
            raise InputError(f"{name} must return {self.arms} values, but returned shape {first.shape}.")
        self.units.check(f"In the first round, {name}", first)

    @property
    def _script(self) -> Any:
        return self.rewards if self.losses is None else self.losses

    @property
    def units(self) -> Units:
        return Units.within("rewards" if self.losses is None else "losses", self.bounds)

    def problem(self, setting: Setting, horizon: int) -> Problem:
        return Problem(setting, horizon, self.arms)

    def prepare(self, problem: Problem, convert: Conversion) -> _ScriptedWorld:
        shape = (self.memory, self.arms)
        return _ScriptedWorld(self.units.kind, convert, self._script, self.bounds, shape, self.discount)
