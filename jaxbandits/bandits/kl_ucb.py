"""kl-UCB and IMED: index policies built on the Bernoulli divergence."""

import jax.numpy as jnp
from jax import Array

from jaxbandits.bandits.index import IndexPolicy, Summary
from jaxbandits.core.checks import NON_NEGATIVE
from jaxbandits.core.learner import Decision
from jaxbandits.core.module import real
from jaxbandits_kernels.solvers.kl import bernoulli_kl, kl_upper_exponent
from jaxbandits_kernels.solvers.samplers import random_argmax


class KLUCB(IndexPolicy):
    """Plays the arm with the largest q such that n · kl(mean reward, q) ≤ ln t, on rewards in [0, 1].

    Here kl is the Bernoulli divergence, t counts completed rounds and n the arm's pulls. Arms not yet pulled
    come first, and ties are broken uniformly at random.

    Args:
        scale: Multiplies ln t in the threshold.
        log_log: Adds this multiple of ln ln t to the threshold, where that is positive.

    Example:
        >>> learner = jb.bandits.KLUCB()

    Guarantee:
        With `log_log=3`, expected regret (1 + o(1)) Σ Δᵢ ln T/kl(μᵢ, μ*) in a stochastic world, which is
        optimal for Bernoulli arms.

    Departures:
        By default the threshold has no ln ln t term, as the paper recommends in practice.

    Reference:
        Garivier and Cappé (2011), The KL-UCB algorithm for bounded stochastic bandits and beyond.
    """

    scale: float = real(NON_NEGATIVE, default=1.0)
    log_log: float | None = real(NON_NEGATIVE, default=None)

    def index(self, summary: Summary, key: Array) -> Array:
        return -jnp.expm1(-self._exponents(summary))

    def choose(self, summary: Summary, key: Array) -> Decision:
        decision = super().choose(summary, key)
        if not self._inherits(KLUCB, "index", "indices"):
            return decision
        # Indices near 1 round to ties, even in float64. Their exponents are in the same order, and do not.
        exponents = jnp.where(summary.pulls == 0, jnp.inf, self._exponents(summary))
        return decision._replace(action=random_argmax(key, exponents))

    def _exponents(self, summary: Summary) -> Array:
        """−ln(1 − index)."""
        threshold = self.scale * summary.log_rounds
        if self.log_log is not None:
            threshold += self.log_log * jnp.log(jnp.maximum(summary.log_rounds, 1))
        return kl_upper_exponent(summary.means, summary.shortfalls, threshold / summary.pulls)


class IMED(IndexPolicy):
    """Plays the arm of least n · kl(mean reward, best mean reward) + ln n, on rewards in [0, 1].

    Here n counts the arm's pulls, and `info["indices"]` holds minus these values.

    Example:
        >>> learner = jb.bandits.IMED()

    Guarantee:
        Expected regret (1 + o(1)) Σ Δᵢ ln T/kl(μᵢ, μ*) on Bernoulli arms with means μ and gaps Δ, which is
        optimal.

    Departures:
        The paper's divergence reads the whole empirical distribution. The Bernoulli one equals it for rewards
        of 0 or 1, and is smaller, so explores more, for others.

    Reference:
        Honda and Takemura (2015), Non-asymptotic analysis of a new bandit algorithm for semi-bounded rewards.
    """

    def terms(self, summary: Summary) -> tuple[Array, Array, Array]:
        return summary.means, summary.shortfalls, jnp.log(summary.pulls)

    def index(self, summary: Summary, key: Array) -> Array:
        means, shortfalls, log_pulls = summary.terms
        return -summary.pulls * bernoulli_kl(means, means.max(), (shortfalls, shortfalls.min())) - log_pulls
