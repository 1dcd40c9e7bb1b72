"""Hedge, and its optimistic form."""

import math
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array

from jaxbandits.core.checks import NON_NEGATIVE, POSITIVE
from jaxbandits.core.learner import Decision, ExpertLearner
from jaxbandits.core.module import real, static
from jaxbandits.core.problem import Problem
from jaxbandits.experts.priors import check_prior
from jaxbandits.settings.predictions import Predicting
from jaxbandits_kernels.solvers.numerics import take


class HedgeState(NamedTuple):
    rounds: Array
    # Each expert's cumulative loss above the leader's, which stays small where it matters.
    behind: Array
    memory: Any


def behind_leader(losses: Array) -> Array:
    return losses - jax.lax.stop_gradient(losses.min())


def normalised(weights: Array) -> Array:
    return weights * (1 / weights.sum())


class Hedge(Predicting, ExpertLearner):
    """Exponential weights: wᵢ ∝ exp(−η · cumulative loss of expert i), on losses in [0, 1].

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

    def init(self, problem: Problem, key: Array) -> HedgeState:
        return HedgeState(jnp.int32(0), jnp.zeros(problem.actions), self.empty_memory(problem.actions))

    def act(self, state: HedgeState, context: Array | None, key: Array) -> Decision:
        rate = self.eta if self.schedule is None else self.eta * take(jnp.ravel(self.schedule), state.rounds)
        prediction = self.predict(state.memory, context)
        behind = state.behind if prediction is None else behind_leader(state.behind + prediction)
        weights = jnp.exp(-rate * behind)
        return Decision(normalised(weights if self.prior is None else self.prior * weights))

    def update(self, state: HedgeState, decision: Decision, feedback: Array, key: Array) -> HedgeState:
        behind = behind_leader(state.behind + feedback)
        return HedgeState(state.rounds + 1, behind, self.remember(state.memory, feedback))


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
