"""kl-UCB and IMED: index policies built on the Bernoulli divergence."""

from functools import partial
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxbandits.bandits.index import ArmStatistics, IndexPolicy, Summary, Terms, infinite_if_new
from jaxbandits.core.checks import NON_NEGATIVE
from jaxbandits.core.learner import Decision
from jaxbandits.core.module import real
from jaxbandits_kernels.solvers.kl import Cubic, bernoulli_kl, kl_upper_exponent, kl_upper_series
from jaxbandits_kernels.solvers.numerics import at_least, rarely
from jaxbandits_kernels.solvers.samplers import random_argmax

# By precision, the leading bits of t on which a cubic may be centred and still be right to rounding at t.
_SIGNIFICANT_BITS = {32: 4, 64: 8}
# A threshold of zero must not be divided by.
_LEAST_THRESHOLD = 1e-11


class KLUCB(IndexPolicy):
    """Plays the arm with the largest q such that n · kl(mean reward, q) ≤ ln t, on rewards in [0, 1].

    Here kl is the Bernoulli divergence, t counts completed rounds and n the arm's pulls. Arms not yet pulled
    come first, and ties are broken uniformly at random.

    A round solves only for the arm pulled. The others keep their bounds as Taylor series in the threshold,
    which are renewed before their error exceeds that of rounding.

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
        if isinstance(summary.terms, Cubic):
            exponents = summary.terms.at(self._threshold(summary))
        else:
            exponents = infinite_if_new(summary, self._exponents(summary))
        return decision._replace(action=random_argmax(key, exponents))

    def terms_after(self, rounds: ArrayLike) -> Terms:
        # A subclass could ask for the bounds of another record, or at another time.
        return partial(self._series, _rounded(rounds)) if self._inherits_all(KLUCB) else self.terms

    def aged(self, statistics: ArmStatistics, before: Array, after: Array) -> ArmStatistics:
        if not self._inherits_all(KLUCB):
            return statistics
        is_due = (_rounded(before) != _rounded(after)).any()
        return rarely(is_due, lambda old: old.with_terms(self.terms_after(after)), statistics)

    def _threshold(self, summary: Summary) -> Array:
        threshold = self.scale * summary.log_rounds
        if self.log_log is not None:
            threshold += self.log_log * jnp.log(jnp.maximum(summary.log_rounds, 1))
        return threshold

    def _exponents(self, summary: Summary) -> Array:
        """−ln(1 − index)."""
        return kl_upper_exponent(summary.means, summary.shortfalls, self._threshold(summary) / summary.pulls)

    def _series(self, rounds: Array, summary: Summary) -> Cubic:
        """The exponents as cubics in the threshold, for counts of rounds near this one."""
        threshold = self._threshold(summary._replace(rounds=rounds))
        budget = threshold / at_least(summary.pulls, 1)
        series = kl_upper_series(summary.means, summary.shortfalls, budget)
        series = series.about(-1).stretched(at_least(threshold, _LEAST_THRESHOLD))
        return series._replace(constant=infinite_if_new(summary, series.constant))


def _rounded(rounds: ArrayLike) -> Array:
    """A count of rounds, rounded to a few significant bits, so that it seldom changes."""
    rounds = jnp.asarray(rounds, float)
    precision = jnp.finfo(rounds.dtype)
    dropped = precision.nmant + 1 - _SIGNIFICANT_BITS[precision.bits]
    bits = rounds.view(f"int{precision.bits}") + (1 << (dropped - 1))
    return (bits & -(1 << dropped)).view(rounds.dtype)


class _IMEDTerms(NamedTuple):
    means: Array
    shortfalls: Array
    log_pulls: Array
    successes: Array
    failures: Array
    # The logarithm of the record's likelihood under the arm's own mean.
    likelihood: Array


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

    def terms(self, summary: Summary) -> _IMEDTerms:
        successes = summary.pulls * summary.means
        failures = summary.pulls * summary.shortfalls
        log_pulls = jnp.log(summary.pulls)
        likelihood = _log_likelihood(successes, failures, summary.means, summary.shortfalls)
        return _IMEDTerms(summary.means, summary.shortfalls, log_pulls, successes, failures, likelihood)

    def index(self, summary: Summary, key: Array) -> Array:
        terms = summary.terms
        best = terms.means.max()
        least = terms.shortfalls.min()
        if best.dtype == jnp.float32:
            divergences = summary.pulls * bernoulli_kl(terms.means, best, (terms.shortfalls, least))
        else:
            # This takes no logarithm for each arm, but cancels too many digits for float32.
            divergences = terms.likelihood - _log_likelihood(terms.successes, terms.failures, best, least)
        return -divergences - terms.log_pulls


def _log_likelihood(successes: Array, failures: Array, mean: Array, shortfall: Array) -> Array:
    def term(count: Array, probability: Array) -> Array:
        return jnp.where(count > 0, count * jnp.log(at_least(probability, 0)), 0)

    return term(successes, mean) + term(failures, shortfall)
