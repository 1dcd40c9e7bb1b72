"""MOSS and UCB-V: upper confidence bounds that are tighter than UCB1's."""

from typing import Self

import jax.numpy as jnp
from jax import Array

from jaxbandits.bandits.index import IndexPolicy
from jaxbandits.bandits.tally import Summary
from jaxbandits.core.checks import NON_NEGATIVE, POSITIVE
from jaxbandits.core.ignored import Ignored
from jaxbandits.core.module import real
from jaxbandits.core.problem import Problem
from jaxbandits_kernels.solvers.numerics import at_least


class MOSS(IndexPolicy):
    """Plays the arm of largest mean reward + √(c max(0, ln(T/(K n))) / n), on rewards in [0, 1].

    Here n counts the arm's pulls.

    Args:
        c: The exploration constant; the paper's is 1.
        fair_share: The pulls after which an arm has no bonus; by default T/K.
        anytime: Whether the rounds played so far stand in for T.

    Example:
        >>> learner = jb.bandits.MOSS()

    Guarantee:
        Expected regret O(√(K T)) in any stochastic world.

    Departures:
        None.

    Reference:
        Audibert and Bubeck (2009), Minimax policies for adversarial and stochastic bandits.
    """

    c: float = real(NON_NEGATIVE, default=1.0)
    fair_share: float = real(POSITIVE, default=None)
    anytime: bool = False
    overridden = (Ignored("fair_share", anytime=True),)

    def resolve(self, problem: Problem) -> Self:
        return self.with_defaults(fair_share=problem.horizon / problem.actions)

    def terms(self, summary: Summary) -> Array | None:
        return None if self.anytime else self._bounds(summary, self.fair_share)

    def index(self, summary: Summary, key: Array) -> Array:
        return self._bounds(summary, summary.rounds / len(summary.pulls)) if self.anytime else summary.terms

    def _bounds(self, summary: Summary, share: Array | float) -> Array:
        inverse = 1 / summary.pulls
        return summary.means + jnp.sqrt(self.c * jnp.log(at_least(share * inverse, 1)) * inverse)


class UCBV(IndexPolicy):
    """Plays the arm of largest mean reward + √(2 V ζ ln t / n) + 3 c ζ ln t / n, on rewards in [0, 1].

    Here V is the variance of the arm's n rewards, and t counts completed rounds.

    Args:
        zeta: The exploration constant; the paper's is 1.2.
        c: The weight of the range term; the paper's is 1.

    Example:
        >>> learner = jb.bandits.UCBV()

    Guarantee:
        Expected regret O(Σ (σᵢ²/Δᵢ + 1) ln T) in a stochastic world, over the worse arms' variances σ² and
        gaps Δ.

    Departures:
        None.

    Reference:
        Audibert, Munos and Szepesvári (2009), Exploration-exploitation tradeoff using variance estimates
        in multi-armed bandits.
    """

    zeta: float = real(NON_NEGATIVE, default=1.2)
    c: float = real(NON_NEGATIVE, default=1.0)
    needs_variances = True

    def terms(self, summary: Summary) -> tuple[Array, Array, Array]:
        inverse = 1 / jnp.where(summary.pulls > 0, summary.pulls, 1)
        return summary.means, jnp.sqrt(2 * summary.variances * inverse), inverse

    def index(self, summary: Summary, key: Array) -> Array:
        (means, spreads, inverse), budget = summary.terms, self.zeta * summary.log_rounds
        return means + jnp.sqrt(budget) * spreads + 3 * self.c * budget * inverse
