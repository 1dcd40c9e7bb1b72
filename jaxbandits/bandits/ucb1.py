"""UCB1."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxbandits.bandits.index import IndexPolicy, IndexState
from jaxbandits.bandits.tally import Summary, mean_and_width
from jaxbandits.core.checks import NON_NEGATIVE, POSITIVE
from jaxbandits.core.module import real
from jaxbandits.core.problem import Problem
from jaxbandits.core.units import Signal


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
        """An arm not yet pulled has an infinite mean, so that a round need not read the pulls."""
        (means, widths), is_new = mean_and_width(summary), summary.pulls == 0
        return jnp.where(is_new, jnp.inf, means), jnp.where(is_new, 0, widths)

    def index(self, summary: Summary, key: Array) -> Array:
        (means, widths), scale = summary.terms, 1 if self.sigma is None else 2 * self.sigma
        return means + scale * jnp.sqrt(self.c * summary.log_rounds) * widths

    def indices(self, summary: Summary, key: Array) -> Array:
        if self._inherits(UCB1, "terms", "index"):
            return self.index(summary, key)
        return super().indices(summary, key)

    def optimistic_value(self, state: IndexState, context: None) -> Array:
        """With `sigma` it is in the environment's units, and not capped."""
        best = self.indices(state.tally.summary(state.rounds), jax.random.key(0)).max()
        return jnp.minimum(best, 1) if self.sigma is None else best

    def regret_rate(self, problem: Problem, rounds: ArrayLike) -> Array:
        """The thesis's ρ, with ln T in place of ln(T/δ), since this learner has no δ. It grows with c > 2."""
        share = jnp.maximum(self.c / 2, 1) * problem.actions * jnp.log(max(problem.horizon, 2.0)) / rounds
        return jnp.minimum(jnp.sqrt(share) + share, 1)
