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
from jaxbandits.reductions.corruption.balancing import Balancing
from jaxbandits.reductions.shelf import Shelf
from jaxbandits_kernels.solvers.numerics import KahanSum, in_batch, put, take
from jaxbandits_kernels.solvers.samplers import random_bits, uniform_from

# The base gets each key too, and no sampler reads this row of it.
_OWN_ROW = np.uint32(2**31 + 22)
INSTANCE, EXPLORATION = 0, 1


def own_uniform(key: Array, purpose: int) -> Array:
    return uniform_from(random_bits(key, _OWN_ROW, purpose))


def powers_of_two(learner: Balancing) -> Array:
    return jnp.asarray(2.0 ** np.arange(learner.levels), float)


def level_of(learner: Balancing, amount: ArrayLike) -> Array:
    """⌈log₂ amount⌉, exactly, kept between 0 and the number of levels."""
    return (powers_of_two(learner) < jnp.asarray(amount)[..., None]).sum(-1, jnp.int32)


def last_level(learner: Balancing, length: ArrayLike) -> Array:
    """k_max."""
    return jnp.minimum(level_of(learner, learner.c_max * length), learner.levels - 1)


class Plan(NamedTuple):
    """BASIC's inputs k, L and α, and the policy that its instances leave out, if they can."""

    level: Array
    length: Array
    chances: Array
    excluded: Any

    @classmethod
    def of(cls, learner: Balancing, level: Array, length: Array, higher: Array, excluded: Any) -> "Plan":
        """`higher` has each slot's chance. Those past k_max are dropped, and the first takes what is left."""
        slots = jnp.arange(learner.slots, dtype=jnp.int32)
        higher = jnp.where((slots > 0) & (level + slots <= last_level(learner, length)), higher, 0)
        return cls(level, length, jnp.where(slots == 0, 1 - higher.sum(), higher), excluded)


class Record(NamedTuple):
    """An instance's own state, and its N and R."""

    state: Any
    plays: Array
    rewards: KahanSum


class Basic(NamedTuple):
    plan: Plan
    thetas: Array
    # For each slot, the chance of a later one.
    tails: Array
    # For each slot, the left side of (4.15).
    ceilings: Array
    rounds: Array
    slot: Array
    active: Record
    waiting: Shelf
    is_healthy: Array


def _draw(tails: Array, key: Array) -> Array:
    return (own_uniform(key, INSTANCE) < tails).sum(dtype=jnp.int32)


def _thetas(learner: Balancing, plan: Plan) -> Array:
    """(4.14)."""
    powers = powers_of_two(learner)
    margin: Any = learner.level_offset * learner.log_factor
    if learner.kind == "r":
        margin += learner.level_spread * jnp.sqrt(plan.chances * plan.length * learner.log_factor)
    guesses = powers[: learner.slots] * take(powers, plan.level)
    return learner.level_factor * plan.chances * guesses + learner.c_max * margin


def begin(learner: Balancing, plan: Plan, key: Array) -> Basic:
    def fresh(theta: Array, number: Array) -> Record:
        state = learner.instance(theta, plan.excluded).init(learner.problem, jax.random.fold_in(key, number))
        return Record(jax.tree.map(jnp.asarray, state), jnp.int32(0), KahanSum.zeros())

    thetas = _thetas(learner, plan)
    numbers = jnp.arange(1, learner.slots + 1, dtype=jnp.uint32)
    waiting = in_batch(lambda own: Shelf.rows_of(fresh(*own)), (thetas, numbers))
    tails = jnp.append(jnp.cumsum(plan.chances[::-1])[-2::-1], 0) if learner.slots > 1 else jnp.zeros(1)
    ceilings = learner.regret_within(0.0, thetas) / jnp.where(plan.chances > 0, plan.chances, 1)
    slot = _draw(tails, key)
    blank = jax.tree.map(jnp.zeros_like, jax.eval_shape(fresh, thetas[0], numbers[0]))
    active = waiting.fetch(slot, blank, when=jnp.array(True))
    return Basic(plan, thetas, tails, ceilings, jnp.int32(0), slot, active, waiting, jnp.array(True))


def act(learner: Balancing, basic: Basic, context: Any, key: Array) -> Decision:
    theta, level = take(basic.thetas, basic.slot), basic.plan.level
    action, info = learner.instance(theta, basic.plan.excluded).act(basic.active.state, context, key)
    return Decision(action, {"level": level, "instance": level + basic.slot, "theta": theta, "base": info})


def update(
    learner: Balancing, basic: Basic, decision: Decision, feedback: Any, key: Array
) -> tuple[Basic, Array]:
    """The next state, and whether the check (4.15) has fired."""
    theta, chance = take((basic.thetas, basic.plan.chances), basic.slot)
    instance, (state, plays, rewards) = learner.instance(theta, basic.plan.excluded), basic.active
    state = instance.update(state, Decision(decision.action, decision.info["base"]), feedback, key)
    state = shaped_as(instance, basic.active.state, state)
    record = Record(state, plays + 1, rewards.plus(learner.reward_of(decision.action, feedback)))
    rounds = basic.rounds + 1

    # No left side ever falls, and only this instance's right side can have risen. So it alone can be j.
    total, log, weight = record.rewards.high, learner.log_factor, 1 / chance
    noise = jnp.sqrt(rounds.astype(float) * log * weight) + (log + theta) * weight
    is_lower = jnp.arange(learner.slots, dtype=jnp.int32) < basic.slot
    has_fired = (is_lower & (basic.ceilings < total * weight - learner.test_factor * noise)).any()
    ceiling = (total + learner.regret_within(record.plays.astype(float), theta)) * weight

    slot = _draw(basic.tails, key)
    waiting = basic.waiting.store(basic.slot, record, when=slot != basic.slot)
    is_healthy = basic.is_healthy & instance.is_healthy(state)
    return basic._replace(
        ceilings=put(basic.ceilings, basic.slot, ceiling),
        rounds=rounds,
        slot=slot,
        active=waiting.fetch(slot, record, when=slot != basic.slot),
        waiting=waiting,
        is_healthy=is_healthy,
    ), has_fired & is_healthy
