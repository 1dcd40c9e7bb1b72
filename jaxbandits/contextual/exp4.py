"""Exp4, and its optimistic form with action remapping."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, NamedTuple, Self

import jax.numpy as jnp
from jax import Array

from jaxbandits.contextual.policy_list import PolicyList
from jaxbandits.contextual.remapping import Remapping, WithRemapping
from jaxbandits.core.checks import NON_NEGATIVE, POSITIVE, UNIT, fails, namespace
from jaxbandits.core.errors import InputError
from jaxbandits.core.ignored import GIVEN, Ignored
from jaxbandits.core.learner import Decision, WithConstants
from jaxbandits.core.module import derived, real
from jaxbandits.settings.contextual import Context, ContextualLearner
from jaxbandits_kernels.solvers.numerics import at_least, rarely
from jaxbandits_kernels.solvers.samplers import categorical, random_bits, uniform_from
from jaxbandits_kernels.solvers.weighted_sampler import any_at


class Exp4State(NamedTuple):
    weights: Array
    # η times the estimated losses of each context and arm, from which weights that underflow are restored.
    exponents: Array
    # The sum of the weights, or a lower bound on it.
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

    def _reweighted(
        self, state: Exp4State, factors: Array, scale: Callable[[Array, Array], Array]
    ) -> Exp4State:
        """`state`, whose exponents and total are already new, with the weights `scale(weights, factors)`.

        If they have fallen far, they are computed afresh from the exponents instead.
        """

        def restore(_: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
            by_policy = self.policies.totals(state.exponents)
            weights = jnp.exp(by_policy.min() - by_policy)
            return weights, jnp.ones_like(factors), weights.sum()

        # Weights only fall, so one that underflows is negligible until the total is far below this.
        is_low = state.total < float(jnp.finfo(state.total.dtype).tiny) ** (1 / 3)
        weights, factors, total = rarely(is_low, restore, (state.weights, factors, state.total))
        return Exp4State(scale(weights, factors), state.exponents, total)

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
        """It draws a policy, so only the played arm's probability is computed, unless all are recorded."""
        arms = self.policies.arms
        fraction, for_place = (uniform_from(random_bits(key, 0, column)) for column in range(2))
        explores = fraction < self.gamma
        # Within either case the fraction is uniform again.
        share = jnp.where(explores, self.gamma, 1 - self.gamma)
        fraction = jnp.where(explores, fraction, fraction - self.gamma) / share
        advised, total = self.policies.draw(context.number, state.weights, (fraction, for_place))
        arm = jnp.where(explores, any_at(fraction, arms), advised)
        mass = self.policies.mass(context.number, state.weights, arm)

        def probability(mass: Array) -> Array:
            return mass * ((1 - self.gamma) / total) + self.gamma / arms

        info = {
            "context": context.number,
            "total": total,
            "mass": mass,
            "probability": probability(mass),
            "probabilities": probability(self.policies.masses(context.number, state.weights)),
        }
        return Decision(arm, info)

    def update(self, state: Exp4State, decision: Decision, feedback: Array, key: Array) -> Exp4State:
        arm, info = decision
        step = self.eta * (feedback / info["probability"])
        factor = jnp.exp(-step)
        exponents = state.exponents.at[info["context"], arm].add(step, mode="clip")
        # With half of the total left out, no rounding can take this above the weights' sum.
        total = at_least(info["total"] / 2 - info["mass"], 0) + info["mass"] * factor
        scale = partial(self.policies.scaled_at, info["context"], arm)
        return self._reweighted(Exp4State(state.weights, exponents, total), factor, scale)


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
        steps = self.eta * (losses - losses.min())
        factors = jnp.exp(-steps)
        exponents = state.exponents.at[info["context"]].add(steps, mode="clip")
        total = (info["masses"] * factors).sum()
        scale = partial(self.policies.scaled, info["context"])
        return self._reweighted(Exp4State(state.weights, exponents, total), factors, scale)
