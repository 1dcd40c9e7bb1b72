"""ε-greedy over a policy class, without and with a loss predictor."""

from typing import Any, Self

import jax.numpy as jnp
from jax import Array

from jaxbandits.contextual.base import WithPolicyOracle
from jaxbandits.contextual.policies import Leader, one_hot
from jaxbandits.contextual.remapping import Remapping, WithRemapping
from jaxbandits.core.checks import UNIT, namespace
from jaxbandits.core.estimates import importance_weighted
from jaxbandits.core.ignored import GIVEN, Ignored
from jaxbandits.core.learner import Decision
from jaxbandits.core.module import real
from jaxbandits.settings.contextual import Context
from jaxbandits_kernels.solvers.samplers import categorical, random_bits, uniform_from


def tie_breaker(key: Array) -> Array:
    """A uniform number that is independent of the one with which `categorical` draws from this key."""
    return uniform_from(random_bits(key, 1))


class _FollowsLeader(WithPolicyOracle):
    """Its state is the policy class's totals of the estimated losses."""

    def init(self, problem: Any, key: Array) -> Any:
        return self.policies.zero_totals()

    def is_healthy(self, state: Any) -> Array:
        """A NaN cost leaves no leader, and so shows as an invalid arm."""
        return jnp.ones((), bool)


class ContextualEpsilonGreedy(_FollowsLeader, kw_only=True):
    """Follows the policy of least importance-weighted loss, but plays uniformly in a share ε of rounds.

    Args:
        epsilon: By default min((K ln N / T)^⅓, 1).
        oracle: `oracle(features, costs)`, in JAX, to search a class of your own in place of the world's.
            `costs` has a row for each context and a column for each arm. It returns the arms, one for each
            context, of a policy of least total cost.
        log_size: ln N; by default that of the world's class.

    Example:
        >>> learner = jb.contextual.ContextualEpsilonGreedy(epsilon=0.05)

    Guarantee:
        Regret Õ(T^⅔ (K ln N)^⅓) against N policies, in a stochastic world.

    Departures:
        It explores at random times with a fixed ε, and learns from every round. Epoch-Greedy explores once an
        epoch, and learns from those rounds alone. Ties are broken at random.

    Reference:
        Langford and Zhang (2008), The epoch-greedy algorithm for contextual multi-armed bandits.
    """

    epsilon: float = real(UNIT, default=None)
    overridden = (Ignored("log_size", epsilon=GIVEN),)

    def resolve(self, problem: Any) -> Self:
        learner = self._with_policies(problem)
        epsilon = (problem.actions * learner.log_size / problem.horizon) ** (1 / 3)
        return learner.with_defaults(epsilon=namespace(epsilon).minimum(epsilon, 1))

    def act(self, state: Any, context: Context, key: Array) -> Decision:
        leader = self.policies.leader(state, context.number, tie_breaker(key))
        arms = self.policies.arms
        probabilities = (1 - self.epsilon) * one_hot(leader.arm, arms) + self.epsilon / arms
        info = {"context": context.number, "leader": leader, "probabilities": probabilities}
        return Decision(categorical(key, probabilities), info)

    def update(self, state: Any, decision: Decision, feedback: Array, key: Array) -> Any:
        losses = importance_weighted(decision.info["probabilities"], decision.action, feedback)
        return self.policies.add_costs(state, decision.info["leader"], decision.info["context"], losses)


class RemappedGreedy(WithPolicyOracle, WithRemapping):
    """Plays the remapped arm of a leading policy: what the two options of Algorithm 17 share."""

    def _decide(self, leader: Leader, context: Context, key: Array, **info: Array) -> Decision:
        remapping = Remapping.of(context.predictions, self.sigma)
        probabilities = remapping.probabilities(one_hot(leader.arm, self.policies.arms), self.mu)
        shown = {"context": context.number, "leader": leader, "probabilities": probabilities}
        return Decision(categorical(key, probabilities), shown | info | {"remapping": remapping})

    def _estimates(self, decision: Decision, loss: Array) -> Array:
        return decision.info["remapping"].estimates(decision.info["probabilities"], decision.action, loss)


class EpsilonGreedyAR(_FollowsLeader, RemappedGreedy):
    """ε-Greedy.AR: ε-greedy with action remapping.

    With the map φ and estimate ℓ̂ of `Exp4OAR`, it follows φ(π(x)) for the policy π of least
    Σₛ ℓ̂ₛ(φₛ(π(xₛ))), and in a share μ of rounds plays uniformly on the arms that φ keeps.

    The defaults are the theorem's, with d = K ln N. With `sigma=0, mu=0` it plays the arm predicted best.

    Args:
        sigma: The threshold; 𝓔^⅔ (dT)^(−⅓) by default.
        mu: The share of exploration; min(d^⅔ (𝓔T)^(−⅓), 1) by default.
        error: 𝓔, as in `Exp4OAR`.
        oracle, log_size: As in `ContextualEpsilonGreedy`. The oracle is called once a round.

    Example:
        >>> learner = jb.contextual.EpsilonGreedyAR(oracle=lambda features, costs: costs.argmin(1))

    Guarantee:
        Regret Õ((d𝓔T)^⅓ + √(d𝓔) + d) in a stochastic world, for d = K ln N and a known prediction
        error 𝓔 ≤ √T.

    Departures:
        The printed algorithm leaves φₛ out of the sum, but its proof has it. 𝓔 counts as at least 1e-6. Ties
        are broken at random.

    Reference:
        Wei, Luo and Agarwal (2020), Taking a hint: how to leverage loss predictors in contextual bandits?
        Algorithm 17, Option I, and Theorem 19 of the thesis.
    """

    overridden = (Ignored("log_size", "error", mu=GIVEN, sigma=GIVEN),)

    def resolve(self, problem: Any) -> Self:
        learner = self._with_policies(problem)
        error = self._total_error(problem)
        horizon = problem.horizon
        d = problem.actions * learner.log_size
        mu = (d**2 / (error * horizon)) ** (1 / 3)
        sigma = (error**2 / (d * horizon)) ** (1 / 3)
        return learner.with_defaults(error=error, mu=namespace(mu).minimum(mu, 1), sigma=sigma)

    def act(self, state: Any, context: Context, key: Array) -> Decision:
        return self._decide(self.policies.leader(state, context.number, tie_breaker(key)), context, key)

    def update(self, state: Any, decision: Decision, feedback: Array, key: Array) -> Any:
        losses = self._estimates(decision, feedback)
        return self.policies.add_costs(state, decision.info["leader"], decision.info["context"], losses)
