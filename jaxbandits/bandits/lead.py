"""The leading arm of a policy whose indices change only with a pull, so that few rounds search all arms."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxbandits_kernels.solvers.numerics import rarely, shortcut_if, take
from jaxbandits_kernels.solvers.subsets import largest_at


class Lead(NamedTuple):
    """An arm, its index, and a bound on the indices of all the others."""

    arm: Array
    value: Array
    runner_up: Array

    @classmethod
    def of(cls, arm: ArrayLike, indices: Array) -> "Lead":
        arm = jnp.asarray(arm, jnp.int32)
        others = jnp.where(jnp.arange(len(indices), dtype=jnp.int32) == arm, -jnp.inf, indices)
        return cls(arm, take(indices, arm), others.max())

    @property
    def is_clear(self) -> Array:
        return self.value > self.runner_up

    def after(self, pulled: Array, value: Array, indices: Array) -> "Lead":
        """The lead once an arm's index has become `value`. If it was not clear, that arm takes it over."""
        is_leader = pulled == self.arm
        moved = Lead(
            arm=self.arm,
            value=jnp.where(is_leader, value, self.value),
            runner_up=jnp.where(is_leader, self.runner_up, jnp.maximum(self.runner_up, value)),
        )
        return rarely(~self.is_clear, lambda _: Lead.of(pulled, indices), moved)


def best_arm(fraction: Callable[[], ArrayLike], indices: Array, lead: Lead | None) -> Array:
    """`largest_at`, with no search while there is a clear lead."""
    if lead is None:
        return largest_at(fraction, indices)
    return shortcut_if(lead.is_clear, lead.arm, lambda _: largest_at(fraction, indices))
