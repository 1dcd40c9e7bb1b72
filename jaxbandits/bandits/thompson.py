"""Thompson sampling."""

import jax
from jax import Array

from jaxbandits.bandits.index import IndexPolicy, Summary
from jaxbandits.core.checks import NON_NEGATIVE, POSITIVE
from jaxbandits.core.learner import Decision
from jaxbandits.core.module import real
from jaxbandits.core.units import Signal
from jaxbandits_kernels.solvers.laws import BetaOdds
from jaxbandits_kernels.solvers.numerics import at_least
from jaxbandits_kernels.solvers.samplers import draw, normal, random_argmax, uniform


class Thompson(IndexPolicy):
    """Plays the arm with the largest draw from Beta(1 + successes, 1 + failures), on rewards in [0, 1].

    A reward r between 0 and 1 counts as a success with probability r, as in the paper's Algorithm 2. An
    arm's index is the odds x/(1 − x) of its draw x, which do not round to ties near 1.

    Example:
        >>> learner = jb.bandits.Thompson()

    Guarantee:
        Expected regret O(ln T) in a stochastic world, and asymptotically optimal for Bernoulli arms.

    Departures:
        None in the algorithm. Its Beta draws are by rejection, with a bound that is checked numerically.

    Reference:
        Agrawal and Goyal (2012), Analysis of Thompson sampling for the multi-armed bandit problem.
    """

    def terms(self, summary: Summary) -> BetaOdds:
        """The constants of each arm's posterior sampler. To change the indices, override `index`."""
        failures = at_least(summary.pulls * summary.shortfalls, 0)
        return BetaOdds.of(1 + summary.pulls * summary.means, 1 + failures)

    def index(self, summary: Summary, key: Array) -> Array:
        return draw(key, summary.terms)

    def indices(self, summary: Summary, key: Array) -> Array:
        """An arm not yet pulled has the prior, and does not come first."""
        return self.index(summary, key)

    def choose(self, summary: Summary, key: Array) -> Decision:
        odds = self.indices(summary, key)
        # The draws never read this block of the key.
        return Decision(random_argmax(jax.random.fold_in(key, 2**31 - 1), odds), {"odds": odds})

    def counted(self, reward: Array, key: Array) -> Array:
        return (uniform(key) < reward).astype(float)


class GaussianThompson(IndexPolicy):
    """Plays the arm with the largest draw from a normal posterior of its mean reward.

    On rewards in [0, 1], an arm with total reward S from n pulls draws from N(S/(n + 1), 1/(n + 1)), as in
    the paper's Algorithm 2.

    Args:
        scale: Multiplies the posterior's standard deviation.
        sigma: For unbounded rewards, the noise's standard deviation. Rewards then stay in the
            environment's units, and the prior is flat: each arm is pulled once, then draws from N(S/n, σ²/n).

    Example:
        >>> learner = jb.bandits.GaussianThompson(sigma=1)

    Guarantee:
        Expected regret O(√(K T ln K)) in any stochastic world with rewards in [0, 1].

    Departures:
        None.

    Reference:
        Agrawal and Goyal (2013), Further optimal regret bounds for Thompson sampling.
    """

    scale: float = real(NON_NEGATIVE, default=1.0)
    sigma: float | None = real(POSITIVE, default=None)

    @property
    def signal(self) -> Signal:
        return Signal.REWARDS if self.sigma is None else Signal.RAW_REWARDS

    def terms(self, summary: Summary) -> tuple[Array, Array]:
        """The posterior's mean and standard deviation."""
        if self.sigma is not None:
            return summary.means, self.sigma * jax.lax.rsqrt(summary.pulls)
        return summary.means * summary.pulls / (summary.pulls + 1), jax.lax.rsqrt(summary.pulls + 1)

    def index(self, summary: Summary, key: Array) -> Array:
        means, deviations = summary.terms
        return means + self.scale * normal(key, means.shape) * deviations

    def indices(self, summary: Summary, key: Array) -> Array:
        return self.index(summary, key) if self.sigma is None else super().indices(summary, key)
