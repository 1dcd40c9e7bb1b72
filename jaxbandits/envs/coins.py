"""Bernoulli draws that are the same in float32 and float64, and exact to 2⁻⁶²."""

from typing import Any, NamedTuple

import numpy as np
from jax import Array

from jaxbandits.core.checks import namespace
from jaxbandits_kernels.solvers.samplers import Bits


class Coins(NamedTuple):
    """Probabilities as integer thresholds, in two parts of 31 bits."""

    high: Array
    low: Array

    @classmethod
    def of(cls, probabilities: Any) -> "Coins":
        scaled = probabilities.clip(0, 1) * 2.0**31
        high = namespace(scaled).floor(scaled)
        return cls(high.astype(np.uint32), ((scaled - high) * 2.0**31).astype(np.uint32))

    def toss(self, words: Bits) -> Array:
        high, low = words[0] >> 1, words[1] >> 1
        return (high < self.high) | ((high == self.high) & (low < self.low))
