"""Planning over all the policies of an MDP but one (Appendix C.3.5 of the thesis)."""

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array

from jaxbandits.settings.episodic import step_numbers
from jaxbandits_kernels.solvers.numerics import in_batch, rarely, take
from jaxbandits_kernels.solvers.samplers import random_argmax


def best_to_forbid(
    value_without: Callable[[Array], Array], excluded: Array, actions: int, key: Array
) -> Array:
    """A (steps, states, actions) mask of the one action of `excluded` whose loss costs the least value.

    The leave-one-policy-out MDP begins by choosing one copy of the MDP for each step and state, in which that
    policy's action there is forbidden. The copies share their samples, so to plan in it is to plan in each
    copy and take the best. States where `excluded` is −1 have no copy, and without any nothing is forbidden.
    """
    places, flat = step_numbers(excluded.size), excluded.ravel().astype(jnp.int32)
    entries = step_numbers(excluded.size * actions).reshape(*excluded.shape, actions)

    def entry_of(place: Array) -> Array:
        return place * actions + take(flat, place)

    def choose(_: Array) -> Array:
        values = in_batch(lambda place: value_without(entries == entry_of(place)), places)
        return entry_of(random_argmax(key, jnp.where(flat >= 0, values, -jnp.inf)))

    return entries == rarely((flat >= 0).any(), choose, jnp.int32(-1))
