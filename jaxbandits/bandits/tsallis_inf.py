"""Tsallis-INF."""

from typing import NamedTuple, Self

import jax.numpy as jnp
from jax import Array

from jaxbandits.core.checks import POSITIVE
from jaxbandits.core.errors import one_of
from jaxbandits.core.estimates import as_drawn, importance_weighted
from jaxbandits.core.learner import BanditLearner, Decision
from jaxbandits.core.module import real
from jaxbandits.core.problem import Problem
from jaxbandits_kernels.solvers.numerics import take
from jaxbandits_kernels.solvers.samplers import categorical
from jaxbandits_kernels.solvers.simplex import TSALLIS, Point

_SCALES = {"importance_weighted": 2.0, "reduced_variance": 4.0}


class TsallisINFState(NamedTuple):
    rounds: Array
    # Its dual values are ηₜ (L̂ − x)/2, so they hold the estimated losses, recentred.
    point: Point


class TsallisINF(BanditLearner):
    """Near-optimal regret in stochastic and adversarial worlds alike, on losses in [0, 1].

    In round t it draws arm i with probability 4 (ηₜ (L̂ᵢ − x))⁻², where x normalises, ηₜ = scale/√t, and L̂
    sums the estimates ℓ̂ᵢ = (ℓ − Bᵢ) 1[i played]/pᵢ + Bᵢ.

    Args:
        scale: The rate's numerator. By default the paper's: 2, or 4 with reduced variance.
        estimator: "importance_weighted", where B = 0, or "reduced_variance", where Bᵢ = 1/2 if pᵢ ≥ ηₜ²
            and otherwise 0.

    Example:
        >>> learner = jb.bandits.TsallisINF()

    Guarantee:
        Expected regret at most 4 √(K T) + 1, and O(Σ ln T/Δᵢ) in a stochastic world with one best arm and
        gaps Δ.

    Departures:
        None.

    Reference:
        Zimmert and Seldin (2021), Tsallis-INF: an optimal algorithm for stochastic and adversarial bandits.
    """

    scale: float = real(POSITIVE, default=None)
    estimator: str = "importance_weighted"

    def __post_init__(self) -> None:
        super().__post_init__()
        one_of("TsallisINF's estimator", self.estimator, _SCALES)

    def resolve(self, problem: Problem) -> Self:
        return self.with_defaults(scale=_SCALES[self.estimator])

    def init(self, problem: Problem, key: Array) -> TsallisINFState:
        return TsallisINFState(jnp.int32(0), TSALLIS.uniform(problem.actions))

    def act(self, state: TsallisINFState, context: None, key: Array) -> Decision:
        return Decision(categorical(key, state.point.weights), {"probabilities": state.point.weights})

    def update(
        self, state: TsallisINFState, decision: Decision, feedback: Array, key: Array
    ) -> TsallisINFState:
        arm = decision.action
        weights, dual = state.point
        probabilities = as_drawn(decision, weights)
        t = (state.rounds + 1).astype(float)
        # The dual values move from round t's rate to the next, ηₜ₊₁/2.
        rate = self.scale / (2 * jnp.sqrt(t + 1))
        # 1 − ηₜ₊₁/ηₜ, in a form that keeps its digits when t is large.
        shrinkage = 1 / (t + 1 + jnp.sqrt(t * (t + 1)))
        shrunk_dual = dual - shrinkage * dual
        if self.estimator == "reduced_variance":
            baseline = jnp.where(probabilities * t >= self.scale**2, 0.5, 0.0)
            estimate = importance_weighted(probabilities, arm, feedback - take(baseline, arm)) + baseline
            point = TSALLIS.step(state.point, rate * estimate + (shrunk_dual - dual), 1.0)
        else:
            shrunk = Point(weights * ((t + 1) / t), shrunk_dual)
            point = TSALLIS.step_at(shrunk, arm, rate * feedback / take(probabilities, arm), 1.0)
        return TsallisINFState(state.rounds + 1, point)

    def scale_learning_rate(self, factor: Array) -> Self:
        return self.replace(scale=factor * self.scale)

    def is_healthy(self, state: TsallisINFState) -> Array:
        return state.point.is_found
