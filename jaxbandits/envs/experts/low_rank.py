"""Loss vectors that lie in a subspace."""

import math
from typing import ClassVar

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbandits.core.checks import UNIT, whole_number
from jaxbandits.core.environment import Environment
from jaxbandits.core.ignored import Ignored
from jaxbandits.core.module import real
from jaxbandits.core.problem import Problem, Setting
from jaxbandits.core.streams import Draws
from jaxbandits.core.units import Conversion, Units
from jaxbandits.envs.stochastic import FixedMeans
from jaxbandits_kernels.solvers.numerics import take


class _LowRankWorld(FixedMeans):
    means: Array
    loadings: Array

    def observe(self, state: None, arm: Array, draws: Draws) -> Array:
        signs = jnp.where(draws.bits(np.arange(self.loadings.shape[1]))[0] >> 31 == 1, 1.0, -1.0)
        mean, loadings = take((self.means, self.loadings), arm)
        return mean + loadings @ signs


class LowRank(Environment):
    """Loss vectors B z of length at most 1, where B has `rank` orthonormal columns.

    Each zⱼ is (bias ± (1 − bias))/√rank, with a fair sign, so the mean loss has length `bias`.

    Args:
        dimension: The number of experts, or of coordinates on a domain.
        rotated: Whether B is drawn at random, once, from `seed`. If not, it holds the first axes.

    Example:
        >>> env = jb.envs.LowRank(dimension=20, rank=2, bias=0.05)
    """

    dimension: int = 10
    rank: int = 2
    bias: float = real(UNIT, default=0.1)
    rotated: bool = True
    seed: int = 0
    overridden = (Ignored("seed", rotated=False),)
    stationary: ClassVar[bool] = True
    largest_norm: ClassVar[float] = 1.0
    smooth = ("actions", "bias")

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set("dimension", whole_number("LowRank's dimension", self.dimension, 1))
        self._set("rank", whole_number("LowRank's rank", self.rank, 1, self.dimension))
        self._set("seed", whole_number("LowRank's seed", self.seed, 0))

    @property
    def basis(self) -> np.ndarray:
        if not self.rotated:
            return np.eye(self.dimension, self.rank)
        # NumPy keeps the stream of this older generator fixed across versions.
        return np.linalg.qr(np.random.RandomState(self.seed).normal(size=(self.dimension, self.rank)))[0]

    @property
    def units(self) -> Units:
        return Units("losses", -1.0, 1.0)

    def problem(self, setting: Setting, horizon: int) -> Problem:
        return Problem(setting, horizon, self.dimension)

    def prepare(self, problem: Problem, convert: Conversion) -> _LowRankWorld:
        factors = self.basis / math.sqrt(self.rank)
        means = self.bias * factors.sum(1)
        loadings = (1 - self.bias) * factors / convert.unit
        return _LowRankWorld(self.units.excess(means), means.min(), convert(means), loadings)
