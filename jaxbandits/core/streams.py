"""Random numbers addressed by (seed, run, round, slot), so that nothing depends on execution order."""

import zlib
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxbandits.core.checks import whole_number
from jaxbandits_kernels.solvers.samplers import Bits, random_bits

# Each purpose has its own key. The environment's is the run's key itself.
INIT = 1
ACT = 2
UPDATE = 3


def _as_key(words: ArrayLike) -> Array:
    return jax.random.wrap_key_data(jnp.asarray(words), impl="threefry2x32")


def seed_key_data(seed: int) -> np.ndarray:
    """All 64 bits of a seed; `jax.random.key` would drop half of them in 32-bit mode."""
    return np.array(divmod(whole_number("seed", seed, 0, 2**64 - 1), 2**32), np.uint32)


def run_key_data(seed: ArrayLike, run: ArrayLike) -> Array:
    """The key of one run, as two words. Runs of one seed never share a key."""
    return jnp.stack(random_bits(_as_key(seed), 0, run))


class Draws(NamedTuple):
    """The randomness of round `t` (from 0) of one run."""

    run: Array
    t: Array

    def bits(self, slot: ArrayLike) -> Bits:
        """The environment's 64 bits for `slot`, such as an arm. Every learner meets the same ones."""
        return random_bits(_as_key(self.run), self.t, slot)

    def independent(self, purpose: str) -> "Draws":
        """Independent draws for another part of a world, such as a wrapper or a run's own instance."""
        offset = np.array([0, zlib.crc32(purpose.encode())], np.uint32)
        return Draws(self.run + offset, self.t)

    def learner_key(self, purpose: int) -> Array:
        """A JAX key for this round.

        Threefry gives independent streams for any distinct keys, even consecutive ones, so the key
        is an offset from the run's and costs nothing until it is used.
        """
        return _as_key(self.run + jnp.stack([self.t.astype(jnp.uint32), jnp.uint32(purpose)]))
