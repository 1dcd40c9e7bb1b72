"""UCB1, and MOSS and UCB-V, whose upper confidence bounds are tighter."""

from typing import Self

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxbandits.bandits.index import IndexPolicy, IndexState, Summary, infinite_if_new, mean_and_width
from jaxbandits.core.checks import NON_NEGATIVE, POSITIVE
from jaxbandits.core.ignored import Ignored
from jaxbandits.core.module import real
from jaxbandits.core.problem import Problem
from jaxbandits.core.units import Signal
from jaxbandits_kernels.solvers.numerics import at_least


class UCB1(IndexPolicy):
    """Plays the arm of largest mean reward + √(c ln t / n), on rewards in [0, 1].

    Here t counts completed rounds and n the arm's pulls. Arms not yet pulled come first, and ties are broken
    uniformly at random.

    Args:
        c: The exploration constant; the paper's is 2.
        sigma: For unbounded rewards, their sub-Gaussian scale. Rewards then stay in the environment's
            units and the bonus is multiplied by 2σ, since rewards in [0, 1] have scale 1/2.

    Example:
        >>> learner = jb.bandits.UCB1(c=2)

    Guarantee:
        Expected regret at most Σ (8 ln T/Δᵢ + (1 + π²/3) Δᵢ) in a stochastic world, over the worse arms' gaps
        Δ.

    Departures:
        None.

    Reference:
        Auer, Cesa-Bianchi and Fischer (2002), Finite-time analysis of the multiarmed bandit problem.
    """

    c: float = real(NON_NEGATIVE, default=2.0)
    sigma: float | None = real(POSITIVE, default=None)

    @property
    def signal(self) -> Signal:
        return Signal.REWARDS if self.sigma is None else Signal.RAW_REWARDS

    def terms(self, summary: Summary) -> tuple[Array, Array]:
        means, widths = mean_and_width(summary)
        return infinite_if_new(summary, means), jnp.where(summary.pulls == 0, 0, widths)

    def index(self, summary: Summary, key: Array) -> Array:
        means, widths = summary.terms
        scale = 1 if self.sigma is None else 2 * self.sigma
        return means + scale * jnp.sqrt(self.c * summary.log_rounds) * widths

    @property
    def _is_infinite_without_pulls(self) -> bool:
        return self._inherits(UCB1, "terms", "index")

    def optimistic_value(self, state: IndexState, context: None) -> Array:
        """With `sigma` it is in the environment's units, and not capped."""
        best = self.indices(state.tally.summary(state.rounds), jax.random.key(0)).max()
        return jnp.minimum(best, 1) if self.sigma is None else best

    def regret_rate(self, problem: Problem, rounds: ArrayLike) -> Array:
        """The thesis's ρ, with ln T in place of ln(T/δ), since this learner has no δ. It grows with c > 2."""
        share = jnp.maximum(self.c / 2, 1) * problem.actions * jnp.log(max(problem.horizon, 2.0)) / rounds
        return jnp.minimum(jnp.sqrt(share) + share, 1)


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
        return None if self.anytime else infinite_if_new(summary, self._bounds(summary, self.fair_share))

    def index(self, summary: Summary, key: Array) -> Array:
        return self._bounds(summary, summary.rounds / len(summary.pulls)) if self.anytime else summary.terms

    @property
    def _is_infinite_without_pulls(self) -> bool:
        return not self.anytime and self._inherits(MOSS, "terms", "index")

    @property
    def _terms_are_indices(self) -> bool:
        return not self.anytime and self._inherits_all(MOSS)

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
        return infinite_if_new(summary, summary.means), jnp.sqrt(2 * summary.variances * inverse), inverse

    def index(self, summary: Summary, key: Array) -> Array:
        means, spreads, inverse = summary.terms
        budget = self.zeta * summary.log_rounds
        return means + jnp.sqrt(budget) * spreads + 3 * self.c * budget * inverse

    @property
    def _is_infinite_without_pulls(self) -> bool:
        return self._inherits(UCBV, "terms", "index")
