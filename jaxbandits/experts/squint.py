"""Squint."""

from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbandits.core.checks import POSITIVE
from jaxbandits.core.learner import Decision, ExpertLearner
from jaxbandits.core.module import real
from jaxbandits.core.problem import Problem
from jaxbandits.experts.hedge import behind_leader, check_prior, normalised

# The integrand is followed down to exp(−_DEPTH) of its peak. The relative error is then about 1e-10.
_DEPTH = 23
# As lists, since JAX 0.10.2 cannot lower one NumPy constant in both precisions.
_NODES, _WEIGHTS = np.array(np.polynomial.legendre.leggauss(24)).tolist()


class SquintState(NamedTuple):
    regrets: Array
    squared_regrets: Array


class Squint(ExpertLearner):
    """Plays pᵢ ∝ πᵢ ∫ exp(ηRᵢ − η²Vᵢ) dη over 0 ≤ η ≤ 1/2, on losses in [0, 1].

    Rᵢ and Vᵢ sum rᵢ = ⟨p, ℓ⟩ − ℓᵢ and its square. This is the paper's improper prior on η.

    Args:
        prior: π, a positive factor for each expert's weight.

    Example:
        >>> learner = jb.experts.Squint()

    Guarantee:
        Regret O(√(Vᵢ ln(ln T / πᵢ)) + ln(ln T / πᵢ)) against each expert i, where Vᵢ sums the squared regrets
        to it.

    Departures:
        The integral is taken by Gauss-Legendre quadrature around its peak, since the closed form cancels and
        overflows.

    Reference:
        Koolen and van Erven (2015), Second-order quantile methods for experts and combinatorial games.
    """

    prior: Any = real(POSITIVE, default=None, vector=True)
    smooth = ("feedback", "prior")

    def resolve(self, problem: Problem) -> Self:
        check_prior("Squint's prior", self.prior, problem)
        return self

    def init(self, problem: Problem, key: Array) -> SquintState:
        return SquintState(jnp.zeros(problem.actions), jnp.zeros(problem.actions))

    def act(self, state: SquintState, context: Array | None, key: Array) -> Decision:
        peaks, areas = jax.vmap(peak_and_area)(*state)
        weights = jnp.exp(-behind_leader(-peaks)) * areas
        return Decision(normalised(weights if self.prior is None else self.prior * weights))

    def update(self, state: SquintState, decision: Decision, feedback: Array, key: Array) -> SquintState:
        regrets = decision.action @ feedback - feedback
        return SquintState(state.regrets + regrets, state.squared_regrets + regrets**2)


def peak_and_area(regret: Array, variance: Array) -> tuple[Array, Array]:
    """One expert's integral over η, as exp(peak) · area."""
    # Where the window lies does not change the integral, so it needs no derivative.
    fixed_regret, fixed_variance = jax.lax.stop_gradient((regret, variance))
    best = jnp.where(fixed_regret > 0, jnp.minimum(fixed_regret / (2 * fixed_variance), 0.5), 0)
    steepness = abs(fixed_regret - 2 * fixed_variance * best)
    reach = 2 * _DEPTH / (steepness + jnp.sqrt(steepness**2 + 4 * _DEPTH * fixed_variance))
    low = jnp.maximum(-best, -reach)
    high = jnp.minimum(0.5 - best, reach)
    offsets = (high + low) / 2 + (high - low) / 2 * jnp.array(_NODES)
    heights = jnp.exp(offsets * (regret - 2 * variance * best - variance * offsets))
    return best * (regret - variance * best), (high - low) / 2 * (heights * jnp.array(_WEIGHTS)).sum()
