"""Hedge, its optimistic form and Fixed Share, with the helpers that all expert learners use."""

import math
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbandits.core.checks import NON_NEGATIVE, POSITIVE, Interval, is_traced, namespace
from jaxbandits.core.errors import InputError
from jaxbandits.core.ignored import GIVEN, Ignored
from jaxbandits.core.learner import Decision, ExpertLearner
from jaxbandits.core.module import real, static
from jaxbandits.core.problem import Problem
from jaxbandits.experts.binary import are_binary, binary_factors
from jaxbandits.settings.predictions import Predicting
from jaxbandits_kernels.solvers.numerics import rarely, shortcut_if, take

# Weights that are kept up by products are computed afresh this often, so rounding errors stay small.
RENEWAL_PERIOD = 32
# Also when their total falls below this, long before any that matters could underflow.
_LEAST_TOTAL = 1e-6
# Up to this rate, the factor of a loss of 1 is far from underflow.
_LARGEST_SAFE_RATE = 10


class HedgeState(NamedTuple):
    rounds: Array
    # Each expert's cumulative loss above the leader's, which stays small where it matters.
    behind: Array
    memory: Any


class ProductState(NamedTuple):
    """The state of Hedge at one rate with no prediction, in which a round multiplies the weights."""

    rounds: Array
    # Each expert's cumulative loss above that of a recent leader.
    behind: Array
    weights: Array
    total: Array


class Hedge(Predicting, ExpertLearner):
    """Exponential weights: wᵢ ∝ exp(−η · cumulative loss of expert i), on losses in [0, 1].

    With no schedule or prediction, a round whose losses are all 0 or 1 takes one exponential for all experts.

    Args:
        eta: The learning rate; by default √(8 ln K / T), for K experts and horizon T.
        prior: A positive factor for each expert's weight.
        schedule: A factor for η in each round. The last holds for all later rounds.

    Example:
        >>> learner = jb.experts.Hedge(eta=0.1)

    Guarantee:
        Regret at most √(T ln K / 2).

    Departures:
        The default rate is a later tuning than the paper's.

    Reference:
        Freund and Schapire (1997), A decision-theoretic generalization of on-line learning.
    """

    eta: float = real(NON_NEGATIVE, default=None)
    prior: Any = real(POSITIVE, default=None, vector=True)
    schedule: Any = real(NON_NEGATIVE, default=None, vector=True)
    smooth = ("feedback", "eta", "prior", "schedule")

    def resolve(self, problem: Problem) -> Self:
        check_prior("Hedge's prior", self.prior, problem)
        eta = math.sqrt(8 * math.log(problem.actions) / problem.horizon)
        return super().resolve(problem).with_defaults(eta=eta)

    def init(self, problem: Problem, key: Array) -> HedgeState | ProductState:
        behind = jnp.zeros(problem.actions)
        # A subclass's own `act` or `update` expects the losses alone.
        is_inherited = type(self).act is Hedge.act and type(self).update is Hedge.update
        if is_inherited and self.schedule is None and not self.predicts:
            return ProductState(jnp.int32(0), behind, *self._weights_and_total(behind))
        return HedgeState(jnp.int32(0), behind, self.empty_memory(problem.actions))

    def act(self, state: HedgeState | ProductState, context: Array | None, key: Array) -> Decision:
        if isinstance(state, ProductState):
            return Decision(state.weights * (1 / state.total))
        rate = self.eta if self.schedule is None else self.eta * take(jnp.ravel(self.schedule), state.rounds)
        prediction = self.predict(state.memory, context)
        behind = state.behind if prediction is None else behind_leader(state.behind + prediction)
        return Decision(normalised(self._weights(rate, behind)))

    def update(
        self, state: HedgeState | ProductState, decision: Decision, feedback: Array, key: Array
    ) -> HedgeState | ProductState:
        rounds = state.rounds + 1
        behind = state.behind + feedback
        if isinstance(state, HedgeState):
            return HedgeState(rounds, behind_leader(behind), self.remember(state.memory, feedback))
        # A loss between 0 and 1 counts as 1 here, so the total is never too large.
        products = state.weights * binary_factors(self.eta, feedback)
        total = products.sum()
        is_due = (rounds % RENEWAL_PERIOD == 0) | (total < _LEAST_TOTAL)
        is_product = are_binary(feedback) & ~is_due
        behind = rarely(~is_product, behind_leader, behind)
        weights, total = shortcut_if(is_product, (products, total), lambda _: self._weights_and_total(behind))
        return ProductState(rounds, behind, weights, total)

    def is_healthy(self, state: HedgeState | ProductState) -> Array:
        return state.total > 0 if isinstance(state, ProductState) else super().is_healthy(state)

    def _weights(self, rate: Array | float, behind: Array) -> Array:
        weights = jnp.exp(-rate * behind)
        return weights if self.prior is None else self.prior * weights

    def _weights_and_total(self, behind: Array) -> tuple[Array, Array]:
        weights = self._weights(self.eta, behind)
        return weights, weights.sum()


class OptimisticHedge(Hedge):
    """Hedge that counts the prediction as one more round: wᵢ ∝ exp(−η (cumulative loss + mᵢ)).

    It pays for the worst-predicted expert. The default rate is Hedge's; raise it when predictions are good.

    Args:
        prediction: "last", "mean" or "hint".

    Example:
        >>> learner = jb.experts.OptimisticHedge(eta=0.5)

    Guarantee:
        Regret at most ln K/η + η Σₜ ‖ℓₜ − mₜ‖²∞ / 2.

    Departures:
        None.

    Reference:
        Rakhlin and Sridharan (2013), Online learning with predictable sequences.
    """

    prediction: str = static(default="last", kw_only=True)
    smooth = Hedge.smooth


class FixedShare(ExpertLearner):
    """Tracks a best expert that changes, on losses in [0, 1].

    Each round it multiplies the weights by exp(−ηℓ), normalises, and spreads a share α evenly over all K
    experts.

    Args:
        eta: The learning rate; by default √(8 ((S + 1) ln K + S ln(eT/S)) / T), for horizon T.
        share: α; by default S/T.
        switches: S, the number of switches that the defaults are tuned to; by default 1.

    Example:
        >>> learner = jb.experts.FixedShare(switches=4)

    Guarantee:
        Regret O(√(S T ln(KT/S))) against any sequence of experts with S = `switches` switches.

    Departures:
        The paper spreads the share over the other K − 1 experts, which is the same with its α = (1 − 1/K)
        ours.

    Reference:
        Herbster and Warmuth (1998), Tracking the best expert.
    """

    eta: float = real(NON_NEGATIVE, default=None)
    share: float = real(Interval(0, 1, open=True), default=None)
    switches: float = real(POSITIVE, default=1.0, indirect=True)
    overridden = (Ignored("switches", eta=GIVEN, share=GIVEN),)
    smooth = ("feedback", "eta", "share", "switches")

    def resolve(self, problem: Problem) -> Self:
        xp = namespace(self.switches)
        horizon = problem.horizon
        switches = xp.minimum(self.switches, horizon)
        cost = (switches + 1) * math.log(problem.actions) + switches * (1 + xp.log(horizon / switches))
        return self.with_defaults(eta=xp.sqrt(8 * cost / horizon), share=switches / horizon)

    def init(self, problem: Problem, key: Array) -> Array:
        return jnp.full(problem.actions, 1 / problem.actions)

    def act(self, state: Array, context: Array | None, key: Array) -> Decision:
        return Decision(state)

    def update(self, state: Array, decision: Decision, feedback: Array, key: Array) -> Array:
        factors = shortcut_if(
            are_binary(feedback) & (self.eta < _LARGEST_SAFE_RATE),
            binary_factors(self.eta, feedback),
            lambda _: jnp.exp(-self.eta * behind_leader(feedback)),
        )
        weights = normalised(state * factors)
        return (1 - self.share) * weights + self.share / len(state)

    def is_healthy(self, state: Array) -> Array:
        """Normalising spreads a NaN to every weight."""
        return ~jnp.isnan(state[0])


def behind_leader(losses: Array) -> Array:
    """Each loss less the least."""
    return losses - jax.lax.stop_gradient(losses.min())


def normalised(weights: Array) -> Array:
    return weights * (1 / weights.sum())


def check_prior(name: str, weights: Any, problem: Problem) -> None:
    """Refuse weights that are not one for each expert, or are all zero."""
    if weights is None:
        return
    if np.shape(weights) != (problem.actions,):
        raise InputError(f"{name} must have a weight for each of the {problem.actions} experts.")
    if not is_traced(weights) and not np.any(weights):
        raise InputError(f"{name} is all zeros. Give some expert a positive weight.")
