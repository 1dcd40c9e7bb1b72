"""BASIC (Algorithm 22): instances at the levels k, …, k_max, drawn at random and checked against each other.

Slot s holds the instance of level k + s. The one that plays next is kept apart from the others.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxbandits.core.learner import Decision
from jaxbandits.core.state_form import shaped_as
from jaxbandits.reductions.balancing import Balancing
from jaxbandits.reductions.stacked_states import StackedStates
from jaxbandits_kernels.solvers.numerics import KahanSum, in_batch, put, take
from jaxbandits_kernels.solvers.samplers import random_bits, uniform_from

# The row of a key's random bits that the wrappers read. The base gets the same key, and never reads this row.
_WRAPPER_ROW = np.uint32(2**31 + 22)
# What a draw is for, as its place in that row.
INSTANCE, EXPLORATION = 0, 1


def wrapper_uniform(key: Array, purpose: int) -> Array:
    """A uniform number that is independent of the base's draws from `key`."""
    return uniform_from(random_bits(key, _WRAPPER_ROW, purpose))


def powers_of_two(learner: Balancing) -> Array:
    """2^k for every level k."""
    return jnp.asarray(2.0 ** np.arange(learner.levels), float)


def level_of(learner: Balancing, amount: ArrayLike) -> Array:
    """⌈log₂ amount⌉, exactly, kept between 0 and the number of levels."""
    return (powers_of_two(learner) < jnp.asarray(amount)[..., None]).sum(-1, jnp.int32)


def last_level(learner: Balancing, length: ArrayLike) -> Array:
    """k_max, for a horizon of `length`."""
    return jnp.minimum(level_of(learner, learner.c_max * length), learner.levels - 1)


class BasicInputs(NamedTuple):
    """BASIC's inputs k, L and α, and the policy that its instances leave out, if they can."""

    level: Array
    length: Array
    probabilities: Array
    excluded: Any

    @classmethod
    def of(
        cls, learner: Balancing, level: Array, length: Array, probabilities: Array, excluded: Any
    ) -> "BasicInputs":
        """Slots past k_max get no probability, and the first gets all that the others leave."""
        slots = jnp.arange(learner.slots, dtype=jnp.int32)
        higher = jnp.where((slots > 0) & (level + slots <= last_level(learner, length)), probabilities, 0)
        return cls(level, length, jnp.where(slots == 0, 1 - higher.sum(), higher), excluded)


class Instance(NamedTuple):
    """The base's state in one instance, and that instance's N and R."""

    state: Any
    plays: Array
    rewards: KahanSum


class BasicState(NamedTuple):
    inputs: BasicInputs
    # For each slot, the corruption θ that its instance withstands.
    thetas: Array
    # For each slot, the probability of drawing a later one.
    tails: Array
    # For each slot, the left side of the check (4.15).
    upper_bounds: Array
    rounds: Array
    # The instance that plays next, and its slot.
    active: Instance
    slot: Array
    waiting: StackedStates
    is_healthy: Array


def init(learner: Balancing, inputs: BasicInputs, key: Array) -> BasicState:
    """BASIC before its first round, with a new instance in every slot."""

    def new_instance(theta: Array, number: Array) -> Instance:
        state = learner.instance(theta, inputs.excluded).init(
            learner.problem, jax.random.fold_in(key, number)
        )
        return Instance(jax.tree.map(jnp.asarray, state), jnp.int32(0), KahanSum.zeros())

    thetas = _thetas(learner, inputs)
    numbers = jnp.arange(1, learner.slots + 1, dtype=jnp.uint32)
    waiting = in_batch(lambda row: StackedStates.rows_of(new_instance(*row)), (thetas, numbers))
    probabilities = inputs.probabilities
    tails = jnp.append(jnp.cumsum(probabilities[::-1])[-2::-1], 0) if learner.slots > 1 else jnp.zeros(1)
    slot = _draw_slot(tails, key)
    blank = jax.tree.map(jnp.zeros_like, jax.eval_shape(new_instance, thetas[0], numbers[0]))
    return BasicState(
        inputs=inputs,
        thetas=thetas,
        tails=tails,
        upper_bounds=learner.regret_within(0.0, thetas) / jnp.where(probabilities > 0, probabilities, 1),
        rounds=jnp.int32(0),
        active=waiting.fetch(slot, blank, when=jnp.array(True)),
        slot=slot,
        waiting=waiting,
        is_healthy=jnp.array(True),
    )


def act(learner: Balancing, state: BasicState, context: Any, key: Array) -> Decision:
    theta = take(state.thetas, state.slot)
    level = state.inputs.level
    action, info = learner.instance(theta, state.inputs.excluded).act(state.active.state, context, key)
    return Decision(action, {"level": level, "instance": level + state.slot, "theta": theta, "base": info})


def update(
    learner: Balancing, state: BasicState, decision: Decision, feedback: Any, key: Array
) -> tuple[BasicState, Array]:
    """The next state, and whether the check (4.15) has fired."""
    theta, probability = take((state.thetas, state.inputs.probabilities), state.slot)
    base = learner.instance(theta, state.inputs.excluded)
    old = state.active
    updated = base.update(old.state, Decision(decision.action, decision.info["base"]), feedback, key)
    played = Instance(
        state=shaped_as(base, old.state, updated),
        plays=old.plays + 1,
        rewards=old.rewards.plus(learner.reward_of(decision.action, feedback)),
    )
    rounds = state.rounds + 1

    # No left side ever falls, and only this instance's right side can have risen. So it alone can be j.
    total = played.rewards.high
    weight = 1 / probability
    log = learner.log_factor
    noise = jnp.sqrt(rounds.astype(float) * log * weight) + (log + theta) * weight
    lower_bound = total * weight - learner.test_factor * noise
    is_lower_level = jnp.arange(learner.slots, dtype=jnp.int32) < state.slot
    has_fired = (is_lower_level & (state.upper_bounds < lower_bound)).any()
    upper_bound = (total + learner.regret_within(played.plays.astype(float), theta)) * weight

    slot = _draw_slot(state.tails, key)
    is_another = slot != state.slot
    waiting = state.waiting.store(state.slot, played, when=is_another)
    is_healthy = state.is_healthy & base.is_healthy(played.state)
    state = state._replace(
        upper_bounds=put(state.upper_bounds, state.slot, upper_bound),
        rounds=rounds,
        active=waiting.fetch(slot, played, when=is_another),
        slot=slot,
        waiting=waiting,
        is_healthy=is_healthy,
    )
    return state, has_fired & is_healthy


def _draw_slot(tails: Array, key: Array) -> Array:
    return (wrapper_uniform(key, INSTANCE) < tails).sum(dtype=jnp.int32)


def _thetas(learner: Balancing, inputs: BasicInputs) -> Array:
    """The corruption that each slot's instance must withstand, as in (4.14)."""
    powers = powers_of_two(learner)
    margin: Any = learner.level_offset * learner.log_factor
    if learner.kind == "r":
        margin += learner.level_spread * jnp.sqrt(inputs.probabilities * inputs.length * learner.log_factor)
    guesses = powers[: learner.slots] * take(powers, inputs.level)
    return learner.level_factor * inputs.probabilities * guesses + learner.c_max * margin
