"""Prod, and its relatives that keep a rate for each expert."""

import math
from typing import NamedTuple, Self

import jax.numpy as jnp
from jax import Array

from jaxbandits.core.checks import Interval
from jaxbandits.core.learner import Decision, ExpertLearner
from jaxbandits.core.module import real
from jaxbandits.core.problem import Problem
from jaxbandits.core.units import Signal
from jaxbandits.experts.hedge import RENEWAL_PERIOD, behind_leader, normalised
from jaxbandits_kernels.solvers.numerics import at_least, rarely


class ProdState(NamedTuple):
    rounds: Array
    # The weights of a recent round, and minus their logarithms, so that none underflows for good.
    behind: Array
    weights: Array
    # The product of each expert's factors since that round.
    growth: Array


class Prod(ExpertLearner):
    """Multiplies each weight by 1 − ηℓᵢ, on losses in [−1, 1]. No one rate suits every expert.

    Args:
        eta: The learning rate, at most 1/2; by default √(ln K / T), for K experts and horizon T.

    Example:
        >>> learner = jb.experts.Prod(eta=0.1)

    Guarantee:
        Regret at most ln K/η + η Σₜ ℓ²ₜ,ᵢ against each expert i.

    Departures:
        None.

    Reference:
        Cesa-Bianchi, Mansour and Stoltz (2007), Improved second-order bounds for prediction with expert
        advice.
    """

    eta: float = real(Interval(0, 0.5), default=None)
    smooth = ("feedback", "eta")

    @property
    def signal(self) -> Signal:
        return Signal.SIGNED_LOSSES

    def resolve(self, problem: Problem) -> Self:
        return self.with_defaults(eta=min(0.5, math.sqrt(math.log(problem.actions) / problem.horizon)))

    def init(self, problem: Problem, key: Array) -> ProdState:
        ones = jnp.ones(problem.actions)
        return ProdState(jnp.int32(0), jnp.zeros(problem.actions), ones, ones)

    def act(self, state: ProdState, context: Array | None, key: Array) -> Decision:
        return Decision(normalised(state.weights * state.growth))

    def update(self, state: ProdState, decision: Decision, feedback: Array, key: Array) -> ProdState:
        def renewed(old: ProdState) -> ProdState:
            behind = behind_leader(old.behind - jnp.log(old.growth))
            return ProdState(old.rounds, behind, jnp.exp(-behind), jnp.ones_like(behind))

        state = state._replace(rounds=state.rounds + 1, growth=state.growth * (1 - self.eta * feedback))
        return rarely(state.rounds % RENEWAL_PERIOD == 0, renewed, state)

    def is_healthy(self, state: ProdState) -> Array:
        """A weight that is NaN gives no valid play, which the engine reports."""
        return jnp.array(True)


class AdaptMLProdState(NamedTuple):
    # ln wᵢ / ηᵢ, which the change of rate leaves as it is.
    scores: Array
    squared_regrets: Array


class AdaptMLProd(ExpertLearner):
    """Prod with a rate for each expert, on the regrets rᵢ = ⟨p, ℓ⟩ − ℓᵢ, on losses in [0, 1].

    It plays pᵢ ∝ ηᵢwᵢ, with ηᵢ = min(1/2, √(ln K / (1 + Σ rᵢ²))). Then wᵢ, which starts at 1/K, becomes
    (wᵢ (1 + ηᵢrᵢ)) to the power new ηᵢ / old ηᵢ.

    Args:
        max_rate: The cap on the rates; the paper's is 1/2.

    Example:
        >>> learner = jb.experts.AdaptMLProd()

    Guarantee:
        Regret Õ(√(ln K · Σₜ r²ₜ,ᵢ) + ln K) against each expert i, where rₜ,ᵢ is round t's regret to it.

    Departures:
        None.

    Reference:
        Gaillard, Stoltz and van Erven (2014), A second-order bound with excess losses, Corollary 4.
    """

    max_rate: float = real(Interval(0, 0.5, open=True), default=0.5)
    smooth = ("feedback", "max_rate")

    def _rates(self, squares: Array) -> Array:
        return jnp.minimum(self.max_rate, jnp.sqrt(math.log(max(len(squares), 2)) / (1 + squares)))

    def init(self, problem: Problem, key: Array) -> AdaptMLProdState:
        squares = jnp.zeros(problem.actions)
        return AdaptMLProdState(-math.log(problem.actions) / self._rates(squares), squares)

    def act(self, state: AdaptMLProdState, context: Array | None, key: Array) -> Decision:
        rates = self._rates(state.squared_regrets)
        weights = jnp.exp(-behind_leader(-rates * state.scores))
        return Decision(normalised(rates * weights), {"rates": rates})

    def update(
        self, state: AdaptMLProdState, decision: Decision, feedback: Array, key: Array
    ) -> AdaptMLProdState:
        regrets = decision.action @ feedback - feedback
        rates = decision.info["rates"]
        return AdaptMLProdState(
            state.scores + jnp.log1p(rates * regrets) / rates, state.squared_regrets + regrets**2
        )


class MLpolState(NamedTuple):
    regrets: Array
    squared_regrets: Array
    largest_square: Array


class MLpol(ExpertLearner):
    """Polynomial weights: pᵢ ∝ max(Σ rᵢ, 0) / (B + Σ rᵢ²), where rᵢ = ⟨p, ℓ⟩ − ℓᵢ. It has no parameter.

    With no positive regret it plays uniformly.

    Example:
        >>> learner = jb.experts.MLpol()

    Guarantee:
        Regret O(√(K ln T · (1 + Σₜ r²ₜ,ᵢ))) against each expert i, with the paper's B = 1.

    Departures:
        B is the largest rᵢ² so far, as in the opera package, so that losses may have any range.

    Reference:
        Gaillard, Stoltz and van Erven (2014), A second-order bound with excess losses, Algorithm 3.
    """

    @property
    def signal(self) -> Signal:
        return Signal.RAW_LOSSES

    def init(self, problem: Problem, key: Array) -> MLpolState:
        return MLpolState(jnp.zeros(problem.actions), jnp.zeros(problem.actions), jnp.zeros(()))

    def act(self, state: MLpolState, context: Array | None, key: Array) -> Decision:
        weights = at_least(state.regrets, 0) / (state.largest_square + state.squared_regrets)
        return Decision(normalised(jnp.where(state.regrets.max() > 0, weights, 1)))

    def update(self, state: MLpolState, decision: Decision, feedback: Array, key: Array) -> MLpolState:
        losses = behind_leader(feedback)
        regrets = decision.action @ losses - losses
        largest = jnp.maximum(state.largest_square, (regrets**2).max())
        return MLpolState(state.regrets + regrets, state.squared_regrets + regrets**2, largest)
