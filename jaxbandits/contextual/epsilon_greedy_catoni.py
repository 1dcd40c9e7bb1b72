"""ε-Greedy.ARC."""

import math
from typing import Any, NamedTuple, Self

import jax.numpy as jnp
from jax import Array

from jaxbandits.contextual.catoni_search import EstimateCounts, least_catoni_mean
from jaxbandits.contextual.epsilon_greedy import RemappedGreedy, tie_breaker
from jaxbandits.contextual.policies import Leader
from jaxbandits.core.checks import POSITIVE, Interval, namespace, whole_number
from jaxbandits.core.ignored import GIVEN, Ignored
from jaxbandits.core.learner import Decision
from jaxbandits.core.module import real
from jaxbandits.settings.contextual import Context
from jaxbandits_kernels.solvers.catoni import influence
from jaxbandits_kernels.solvers.numerics import take

_FEW_SLOTS = 1000


class CatoniState(NamedTuple):
    rounds: Array
    samples: EstimateCounts
    # Where the next search starts.
    guess: Array


class EpsilonGreedyARC(RemappedGreedy, kw_only=True):
    """ε-Greedy.ARC: `EpsilonGreedyAR` with Catoni's mean.

    It follows the policy whose estimates ℓ̂ₛ(φₛ(π(xₛ))) − minₐ mₛ(a) have the least Catoni mean, with
    α = √(2 ln(TN) / (σ² t + K𝓔/μ)). A search finds it to within 1/T, in one or two oracle calls in most
    rounds, and at most about log₂(4KT/μ) + 8.

    α changes every round, so the learner rereads its history. Equal estimates are kept once, with a count.
    Time per round and memory are therefore constant where losses and predictions take few values, and
    grow with the horizon where they do not.

    The defaults are the theorem's, with d = K ln N.

    Args:
        sigma: The threshold; √𝓔 (dT)^(−¼) by default.
        mu: The share of exploration; min(√(d/T), 1) by default.
        error: 𝓔, as in `Exp4OAR`.
        confidence: The ln(TN) in α.
        tolerance: How near the least Catoni mean must be; 1/T by default.
        slots: The most distinct estimates kept for each context and arm. The default suits the world. A run
            that needs more is reported as failed.
        oracle, log_size: As in `ContextualEpsilonGreedy`.

    Example:
        >>> learner = jb.contextual.EpsilonGreedyARC(error=10)

    Guarantee:
        Regret Õ(√𝓔 (dT)^¼ + √(d𝓔)) in a stochastic world, for d = K ln N and a known prediction error 𝓔.

    Departures:
        The search's bracket is ±(2K/μ + 2), twice the printed one. It starts with secant steps from the last
        round's answer, and ends at the policy that the printed bisection finds. 𝓔 counts as at least 1e-6.
        Ties are broken at random.

    Reference:
        Wei, Luo and Agarwal (2020), Taking a hint: how to leverage loss predictors in contextual bandits?
        Algorithm 17, Option II, Algorithm 18 and Theorem 20 of the thesis.
    """

    mu: float = real(Interval(1e-12, 1), default=None)
    error: float = real(POSITIVE, default=None)
    confidence: float = real(POSITIVE, default=None)
    tolerance: float = real(Interval(1e-12), default=None, indirect=True)
    slots: int = None  # type: ignore[assignment]
    overridden = (Ignored("log_size", mu=GIVEN, sigma=GIVEN, confidence=GIVEN),)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.slots is not None:
            self._set("slots", whole_number("EpsilonGreedyARC's slots", self.slots, 1, 10**7))

    def resolve(self, problem: Any) -> Self:
        learner = self._with_policies(problem)
        error = self._total_error(problem)
        horizon = problem.horizon
        d = problem.actions * learner.log_size
        return learner.with_defaults(
            error=error,
            mu=namespace(d).minimum((d / horizon) ** 0.5, 1),
            sigma=error**0.5 / (d * horizon) ** 0.25,
            confidence=math.log(horizon) + learner.log_size,
            tolerance=1 / horizon,
            # Each prediction and loss gives three estimates: if unplayed, and if played as the leader or
            # not. Corruption may give each loss a second value, and a few more as its budget ends.
            slots=min(6 * problem.variety + 4, max(3 * problem.variety, _FEW_SLOTS)),
        )

    def init(self, problem: Any, key: Array) -> CatoniState:
        shape = (self.slots, problem.contexts, problem.actions)
        return CatoniState(jnp.int32(0), EstimateCounts.empty(shape), jnp.zeros(()))

    def act(self, state: CatoniState, context: Context, key: Array) -> Decision:
        largest_estimate = self.policies.arms / self.mu
        alpha = jnp.sqrt(
            2 * self.confidence / (self.sigma**2 * (state.rounds + 1) + largest_estimate * self.error)
        )
        arms, mean, calls = least_catoni_mean(
            self.policies,
            state.samples,
            alpha,
            radius=2 * largest_estimate + 2,
            tolerance=self.tolerance,
            fraction=tie_breaker(key),
            guess=state.guess,
            rounds=state.rounds,
        )
        leader = Leader(take(arms, context.number))
        return self._decide(leader, context, key, alpha=alpha, catoni_mean=mean, oracle_calls=calls)

    def update(self, state: CatoniState, decision: Decision, feedback: Array, key: Array) -> CatoniState:
        info = decision.info
        estimates = self._estimates(decision, feedback)
        rounds = state.rounds + 1
        alpha = info["alpha"]
        mean = jnp.where(state.rounds > 0, info["catoni_mean"], 0)
        # One Newton step takes the new estimate into the Catoni mean.
        correction = influence(alpha * (take(estimates, info["leader"].arm) - mean)) / (alpha * rounds)
        return CatoniState(rounds, state.samples.record(info["context"], estimates), mean + correction)

    def is_healthy(self, state: CatoniState) -> Array:
        return state.samples.slots_used >= 0
