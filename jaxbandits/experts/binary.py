"""Exponential factors for a round in which every loss is 0 or 1, when one exponential serves all experts."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike


def are_binary(losses: Array) -> Array:
    return abs(losses * (1 - losses)).sum() == 0


@jax.custom_jvp
def binary_factors(rate: ArrayLike, losses: Array) -> Array:
    """exp(−rate · losses), with its derivatives, for losses of 0 or 1."""
    return jnp.where(losses == 0, 1, jnp.exp(-jnp.asarray(rate, float)))


@binary_factors.defjvp
def _differentiate_as_an_exponential(
    primals: tuple[Array, Array], tangents: tuple[Array, Array]
) -> tuple[Array, Array]:
    rate, losses = primals
    d_rate, d_losses = tangents
    factors = binary_factors(rate, losses)
    return factors, -factors * (d_rate * losses + rate * d_losses)
