"""Exp4, and its optimistic form with action remapping."""

import math
from typing import Any, ClassVar, NamedTuple, Self

import jax.numpy as jnp
from jax import Array

from jaxbandits.contextual.policy_list import PolicyList
from jaxbandits.contextual.remapping import Remapping, WithRemapping
from jaxbandits.core.checks import NON_NEGATIVE, POSITIVE, UNIT, fails, namespace
from jaxbandits.core.errors import InputError
from jaxbandits.core.estimates import importance_weighted
from jaxbandits.core.ignored import GIVEN, Ignored
from jaxbandits.core.learner import Decision, WithConstants
from jaxbandits.core.module import derived, real
from jaxbandits.settings.contextual import Context, ContextualLearner
from jaxbandits_kernels.solvers.numerics import put, rarely, take
from jaxbandits_kernels.solvers.samplers import categorical


class Exp4State(NamedTuple):
    weights: Array
    # η times the estimated losses of each context and arm, from which weights that underflow are restored.
    exponents: Array
    # The sum of the weights.
    total: Array


class _ExponentialWeights(ContextualLearner, kw_only=True):
    eta: float = real(NON_NEGATIVE, default=None)
    policies: PolicyList = derived()

    @property
    def gains_from_float32(self) -> bool:
        return True

    def _with_policies(self, problem: Any) -> Self:
        return self.rebuilt(policies=PolicyList.of(problem, type(self).__name__))

    def init(self, problem: Any, key: Array) -> Exp4State:
        exponents = jnp.zeros((problem.contexts, problem.actions))
        return Exp4State(self.policies.filled(1, 0), exponents, jnp.ones(()))

    def _reweight(self, state: Exp4State, info: Any, losses: Array, only: Array | None = None) -> Exp4State:
        """Multiply each policy's weight by exp(−η · its arm's loss).

        No loss may be negative. If `only` names an arm, the others' losses are 0.
        """
        context = info["context"]
        steps = self.eta * losses
        if only is None:
            exponents = state.exponents.at[context].add(steps, mode="clip")
            factors = jnp.exp(-steps)
        else:
            step = take(steps, only)
            exponents = state.exponents.at[context, only].add(step, mode="clip")
            factors = put(jnp.ones_like(steps), only, jnp.exp(-step))
        total = (info["masses"] * factors).sum()

        def restore(_: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
            by_policy = self.policies.totals(exponents)
            weights = jnp.exp(by_policy.min() - by_policy)
            return weights, jnp.ones_like(factors), weights.sum()

        # Weights only fall, so one that underflows is negligible until the total is far below this.
        is_low = total < float(jnp.finfo(total.dtype).tiny) ** (1 / 3)
        weights, factors, total = rarely(is_low, restore, (state.weights, factors, total))
        return Exp4State(self.policies.scaled(context, weights, factors, only), exponents, total)

    def is_healthy(self, state: Exp4State) -> Array:
        return state.total > 0


class Exp4(_ExponentialWeights, kw_only=True):
    """Exponential weights over a finite class of policies, on importance-weighted losses in [0, 1].

    An arm's probability p is the total weight of the policies that play it. Those that play the drawn arm
    then have their weights multiplied by exp(−η ℓ/p). A round takes time linear in the number of
    policies, N.

    Args:
        eta: The learning rate; √(2 ln N / (K T)) by default.
        gamma: The share of uniform play.

    Example:
        >>> learner = jb.contextual.Exp4(eta=0.03)

    Guarantee:
        Expected regret at most √(2KT ln N) against N policies, for any sequence of contexts and losses.

    Departures:
        It works on losses, where the paper has rewards, and so needs no uniform mixing. The default rate is a
        later tuning than the paper's.

    Reference:
        Auer, Cesa-Bianchi, Freund and Schapire (2002), The nonstochastic multiarmed bandit problem.
    """

    gamma: float = real(UNIT, default=0.0)

    def resolve(self, problem: Any) -> Self:
        eta = math.sqrt(2 * problem.log_policies / (problem.actions * problem.horizon))
        return self._with_policies(problem).with_defaults(eta=eta)

    def act(self, state: Exp4State, context: Context, key: Array) -> Decision:
        masses = self.policies.masses(context.number, state.weights)
        probabilities = masses * ((1 - self.gamma) / masses.sum()) + self.gamma / len(masses)
        info = {"context": context.number, "masses": masses, "probabilities": probabilities}
        return Decision(categorical(key, probabilities), info)

    def update(self, state: Exp4State, decision: Decision, feedback: Array, key: Array) -> Exp4State:
        losses = importance_weighted(decision.info["probabilities"], decision.action, feedback)
        return self._reweight(state, decision.info, losses, only=decision.action)


class Exp4OAR(_ExponentialWeights, WithRemapping, WithConstants, kw_only=True):
    """Exp4.OAR: optimistic Exp4 with action remapping, on losses in [0, 1].

    Given predicted losses m, the map φ sends each arm predicted to be more than σ worse than the best to
    that best arm. A policy π is drawn with weight Q′(π) exp(−η m(φ(π(x)))) and φ(π(x)) is played, except in
    a share μ of rounds, which are uniform on the arms that φ keeps. Q′(π) is then multiplied by
    exp(−η ℓ̂(φ(π(x)))), where ℓ̂ is m, plus (ℓ − m)/p at the arm played.

    The defaults have the theorem's form, with d = K ln N. Its bound improves on Exp4's only if 𝓔 is below √T.

    Args:
        eta: The learning rate; `rate_scale` · √(μ ln N / (K² 𝓔)) by default.
        sigma: The threshold; √(𝓔 / (μT)) by default.
        mu: The share of exploration; min(`mu_scale` · d/√T, 1) by default.
        error: 𝓔 = Σₜ ‖ℓₜ − mₜ‖²∞, for losses in [0, 1]. By default the world's.
        rate_scale, mu_scale: 1 as published.
        constants: "practical" or "published".

    Example:
        >>> learner = jb.contextual.Exp4OAR(error=10)

    Guarantee:
        Expected regret O(√(d𝓔) T^¼ + d√𝓔) in any world, for d = K ln N and a known prediction error 𝓔,
        with the published constants.

    Departures:
        The default constants are calibrated. 𝓔 counts as at least 1e-6, since the tuning divides by it.

    Reference:
        Wei, Luo and Agarwal (2020), Taking a hint: how to leverage loss predictors in contextual bandits?
        Algorithm 16 and Theorem 18 of the thesis.
    """

    rate_scale: float = real(POSITIVE, default=None, indirect=True)
    mu_scale: float = real(POSITIVE, default=None, indirect=True)
    constants: str = "practical"
    overridden = (
        Ignored("error", eta=GIVEN, sigma=GIVEN),
        Ignored("rate_scale", eta=GIVEN),
        Ignored("mu_scale", mu=GIVEN),
    )
    presets: ClassVar = {
        "published": {"rate_scale": 1.0, "mu_scale": 1.0},
        "practical": {"rate_scale": 60.0, "mu_scale": 0.15},
    }

    def resolve(self, problem: Any) -> Self:
        arms = problem.actions
        horizon = problem.horizon
        error = self._total_error(problem)
        learner = super().resolve(problem)._with_policies(problem)
        mu = learner.mu_scale * arms * problem.log_policies / math.sqrt(horizon)
        learner = learner.with_defaults(error=error, mu=namespace(mu).minimum(mu, 1))
        if self.eta is not None and self.sigma is not None:
            return learner
        if fails(learner.mu == 0, learner.mu):
            raise InputError("With mu=0, Exp4OAR has no default eta or sigma. Give both.")
        return learner.with_defaults(
            eta=learner.rate_scale * (learner.mu * problem.log_policies / (arms**2 * error)) ** 0.5,
            sigma=(error / (learner.mu * horizon)) ** 0.5,
        )

    def act(self, state: Exp4State, context: Context, key: Array) -> Decision:
        remapping = Remapping.of(context.predictions, self.sigma)
        masses = self.policies.masses(context.number, state.weights)
        predicted = remapping.at_image(context.predictions)
        # Measured from the best arm that has any weight, so that a large η cannot round all weights to 0.
        behind = jnp.maximum(predicted - jnp.where(masses > 0, predicted, jnp.inf).min(), 0)
        probabilities = remapping.probabilities(masses * jnp.exp(-self.eta * behind), self.mu)
        info = {"context": context.number, "masses": masses, "probabilities": probabilities}
        return Decision(categorical(key, probabilities), info | {"remapping": remapping})

    def update(self, state: Exp4State, decision: Decision, feedback: Array, key: Array) -> Exp4State:
        info = decision.info
        losses = info["remapping"].estimates(info["probabilities"], decision.action, feedback)
        return self._reweight(state, info, losses - losses.min())
