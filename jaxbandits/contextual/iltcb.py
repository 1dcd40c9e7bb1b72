"""ILTCB, short for ILOVETOCONBANDITS."""

from typing import Any, ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array

from jaxbandits.contextual.base import EpochLearner, EpochPolicy, Tallies, WithPolicyOracle
from jaxbandits.contextual.policies import one_hot
from jaxbandits.core.checks import POSITIVE
from jaxbandits.core.module import real
from jaxbandits_kernels.solvers.samplers import uniform


class _Weights(NamedTuple):
    """Weights Q on policies, as Q(a|x), with Σ Q(π) and Σ Q(π)(2K + b(π))."""

    by_arm: Array
    mass: Array
    budget_used: Array


class ILTCB(EpochLearner, WithPolicyOracle, kw_only=True):
    """Mixes policies of low estimated regret so that every good policy's estimate has low variance.

    After t rounds, let μ = min(`exploration` · √(ln(NT/δ)/(Kt)), 1/(2K)), and let b(π) be π's
    importance-weighted average regret over ψμ. The paper's coordinate descent, from a cold start, finds Q
    with Σ Q(π) b(π) ≤ 2K and, for each π, an average 1/p(π(x)|x) of at most 2K + b(π). Until the next
    epoch it plays p(a|x) = (1 − Kμ) Q(a|x) + μ, with Q's remaining mass on the leading policy.

    Args:
        psi: ψ; 100 as published.
        exploration: A factor for μ; 1 as published.
        growth: An epoch ends when the rounds played have grown by this factor; 2 as published. With 1, it
            plans after every round.
        optimism: The factor of ρ(t) in the optimistic value, which the papers leave open; 1 as "published".
        delta, confidence: δ, and the logarithm ln(NT/δ) that it sets.
        oracle, log_size: As in `ContextualEpsilonGreedy`.

    Example:
        >>> learner = jb.contextual.ILTCB(constants="published")

    Guarantee:
        Regret O(√(KT ln(NT/δ)) + K ln(NT/δ)) with probability 1 − δ in a stochastic world, with the
        published constants.

    Departures:
        The default constants are calibrated. The logarithm in μ is that of Wei and Luo (2021); the paper's is
        ln(16 t² N/δ). The first round is uniform, and ties are broken at random.

    Reference:
        Agarwal, Hsu, Kale, Langford, Li and Schapire (2014), Taming the monster: a fast and simple algorithm
        for contextual bandits.
    """

    psi: float = real(POSITIVE, default=None)
    exploration: float = real(POSITIVE, default=None)
    presets: ClassVar = {
        "published": {"psi": 100.0, "exploration": 1.0, "growth": 2.0, "optimism": 1.0},
        "practical": {"psi": 3.0, "exploration": 0.03, "growth": 1.25, "optimism": 0.6},
    }

    def resolve(self, problem: Any) -> Self:
        return EpochLearner.resolve(self._with_policies(problem), problem)

    def _observation(self, reward: Array, probability: Array) -> Array:
        return reward / probability

    def _solve(self, samples: Tallies, rounds: Array, key: Array) -> EpochPolicy:
        arms = self.arms
        fraction = uniform(key)
        mu = jnp.minimum(self.exploration * self._rate(rounds), 0.5) / arms
        context_shares = samples.counts.sum(1, keepdims=True, dtype=float) / rounds
        rewards = samples.sums / rounds
        greedy_share = 1 - arms * mu
        leader = one_hot(self.policies.best(-rewards, fraction), arms)
        value = (leader * rewards).sum()

        def descend(search: tuple[Array, Array, _Weights]) -> tuple[Array, Array, _Weights]:
            """A step of coordinate descent, on the policy whose variance most exceeds what is allowed."""
            calls, _, weights = search
            inverse = 1 / (greedy_share * weights.by_arm + mu)
            worst = self.policies.best(-context_shares * inverse - rewards / (self.psi * mu), fraction)
            policy = one_hot(worst, arms)
            variance = (policy * context_shares * inverse).sum()
            square = (policy * context_shares * inverse**2).sum()
            allowed = 2 * arms + (value - (policy * rewards).sum()) / (self.psi * mu)
            step = jnp.where(variance <= allowed, 0, (2 * variance - allowed) / (2 * greedy_share * square))
            grown = _Weights(
                weights.by_arm + step * policy, weights.mass + step, weights.budget_used + step * allowed
            )
            # The mass is at most budget_used/2K, unless an inexact oracle missed the leader.
            scale = 1 / jnp.maximum(1, jnp.maximum(grown.budget_used / (2 * arms), grown.mass))
            return calls + 1, variance > allowed, _Weights(*(part * scale for part in grown))

        # The paper's bound on the steps, which only an inexact oracle can reach.
        most_calls = 4 * jnp.log(1 / (arms * mu)) / mu + 2
        start = (
            jnp.int32(1),
            jnp.ones((), bool),
            _Weights(jnp.zeros_like(rewards), jnp.zeros(()), jnp.zeros(())),
        )
        calls, _, weights = jax.lax.while_loop(
            lambda search: search[1] & (search[0] < most_calls), descend, start
        )
        mixture = weights.by_arm + jnp.maximum(1 - weights.mass, 0) * leader
        return EpochPolicy(greedy_share * mixture + mu, value, calls)
