"""Uniform play."""

import jax.numpy as jnp
from jax import Array

from jaxbandits.core.learner import BanditLearner, Decision
from jaxbandits.core.problem import Problem
from jaxbandits.core.units import Signal
from jaxbandits_kernels.solvers.samplers import uniform
from jaxbandits_kernels.solvers.weighted_sampler import any_at


class Uniform(BanditLearner):
    """Plays an arm uniformly at random and learns nothing: the baseline that any learner should beat.

    Example:
        >>> learner = jb.bandits.Uniform()

    Guarantee:
        None.

    Departures:
        None.

    Reference:
        None.
    """

    @property
    def signal(self) -> Signal:
        return Signal.RAW_LOSSES

    @property
    def float32_horizon(self) -> int:
        return 100_000

    def init(self, problem: Problem, key: Array) -> Array:
        return jnp.ones(problem.actions)

    def act(self, state: Array, context: None, key: Array) -> Decision:
        return Decision(any_at(uniform(key), len(state)))

    def update(self, state: Array, decision: Decision, feedback: Array, key: Array) -> Array:
        return state
