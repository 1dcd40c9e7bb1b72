"""The round of a linear world: from θ and an action to the feedback and the regret."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxbandits.core.comparators import Tracker
from jaxbandits.core.environment import Outcome, World
from jaxbandits.core.module import Module
from jaxbandits.core.streams import Draws
from jaxbandits.envs.stochastic import FixedMeans
from jaxbandits.settings.domains import ConvexSet
from jaxbandits.settings.olo import DomainProblem
from jaxbandits_kernels.solvers.numerics import KahanSum, take
from jaxbandits_kernels.solvers.samplers import Bits, normal_pair_from, uniform_from

NOISES = ("binary", "uniform", "gaussian", "none")


class Noise(Module):
    """Draws a value of a given mean, between `low` and `high` unless it is normal, in the learner's units."""

    law: str
    sigma: float
    low: float
    high: float
    origin: float
    unit: float

    def __call__(self, mean: Array, bits: Bits) -> Array:
        if self.law == "gaussian":
            return (mean + self.sigma * normal_pair_from(bits)[0] - self.origin) / self.unit
        low, high = ((end - self.origin) / self.unit for end in (self.low, self.high))
        if self.law == "binary":
            return jnp.where(self.low + uniform_from(bits) * (self.high - self.low) < mean, high, low)
        if self.law == "uniform":
            room = jnp.minimum(3**0.5 * self.sigma, jnp.minimum(mean - self.low, self.high - mean))
            mean += room * (2 * uniform_from(bits) - 1)
        return (jnp.clip(mean, self.low, self.high) - self.origin) / self.unit


class ParameterPath(Module):
    """How θ moves, in the environment's units."""

    def init(self, draws: Draws) -> Any:
        return None

    @abstractmethod
    def at(self, state: Any, draws: Draws) -> Array:
        """This round's θ."""

    def react(self, state: Any, played: Array) -> Any:
        return state


class FixedParameter(ParameterPath):
    parameter: Array

    def at(self, state: None, draws: Draws) -> Array:
        return self.parameter


class LinearWorld(World):
    """`sign` turns values into losses. `link`, if any, turns ⟨action, θ⟩ into the mean."""

    actions: Any
    path: ParameterPath
    noise: Noise
    sign: float
    link: Any
    shows_actions: bool

    def init(self, draws: Draws) -> Any:
        return self.path.init(draws)

    def context(self, state: Any, draws: Draws) -> Array | None:
        return self.actions.at(draws) if self.shows_actions else None

    def means(self, vectors: Array, parameter: Array) -> Array:
        return vectors @ parameter if self.link is None else self.link(vectors @ parameter)

    def step(self, state: Any, context: Any, action: Array, draws: Draws) -> tuple[Any, Outcome]:
        vectors = context if self.shows_actions else self.actions.at(draws)
        means = self.means(vectors, self.path.at(state, draws))
        least = (self.sign * means).min()
        excesses = self.sign * means - least
        if action.ndim == 0:
            played, mean, excess = take((vectors, means, excesses), action)
            feedback = self.noise(mean, draws.bits(action))
            return self.path.react(state, played), Outcome(feedback, excess, excesses)
        feedback = self.noise(means, draws.bits(jnp.arange(len(means))))
        return self.path.react(state, action @ vectors), Outcome(feedback, action @ excesses, excesses, least)


class FixedMeansWorld(FixedMeans):
    """A fixed list of actions under a fixed θ, whose means are computed once."""

    shown: Array | None
    means: Array
    noise: Noise

    def context(self, state: None, draws: Draws) -> Array | None:
        return self.shown

    def observe(self, state: None, arm: Array, draws: Draws) -> Array:
        return self.noise(take(self.means, arm), draws.bits(arm))


class ConvexWorld(World):
    """`least`, in a stationary world, is the best point's loss."""

    path: ParameterPath
    noise: Noise
    sign: float
    least: Any

    def init(self, draws: Draws) -> Any:
        return self.path.init(draws)

    def step(self, state: Any, context: None, action: Array, draws: Draws) -> tuple[Any, Outcome]:
        parameter = self.path.at(state, draws)
        value = action @ parameter
        loss = self.sign * parameter
        feedback = self.noise(value, draws.bits(0))
        if self.least is None:
            return self.path.react(state, action), Outcome(feedback, self.sign * value, loss)
        return state, Outcome(feedback, self.sign * value - self.least, jnp.append(loss, self.least))


class _BestPointOverPieces(Tracker):
    """Its totals are those of the loss vectors, and then of each round's least loss."""

    domain: ConvexSet

    def init(self) -> KahanSum:
        return KahanSum.zeros(self.domain.size + 1)

    def update(self, totals: KahanSum, by_action: Array, excess_of: Callable[[Array], Array]) -> KahanSum:
        return totals.plus(by_action)

    def total(self, totals: KahanSum) -> KahanSum:
        best = jnp.append(self.domain.linear_minimiser(jax.lax.stop_gradient(totals.high[:-1])), -1)
        return KahanSum(best @ totals.high, best @ totals.low)


class StationaryDomainProblem(DomainProblem, kw_only=True):
    """For worlds whose excess is over the round's best point, alone or as the pieces of a `Piecewise`."""

    def tracker(self, switches: int | None) -> Any:
        super().tracker(switches)  # refuses switches
        return None if switches is None else _BestPointOverPieces(self.domain)
