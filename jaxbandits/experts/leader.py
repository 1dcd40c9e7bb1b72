"""Follow the Leader, and AdaHedge, which starts as it and slows down as far as the losses require."""

import math
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxbandits.core.learner import Decision, ExpertLearner
from jaxbandits.core.problem import Problem
from jaxbandits.core.units import Signal
from jaxbandits.experts.binary import are_binary
from jaxbandits.experts.hedge import behind_leader, normalised
from jaxbandits_kernels.solvers.numerics import shortcut_if

# What is left of the weight after a larger drop has lost digits.
_LARGEST_DROP = 0.9


class FollowTheLeader(ExpertLearner):
    """Splits its weight evenly among the experts of least cumulative loss. Losses may have any range.

    Example:
        >>> learner = jb.experts.FollowTheLeader()

    Guarantee:
        Constant expected regret in a stochastic world with a gap, but linear regret against an adversary.

    Departures:
        None.

    Reference:
        de Rooij, van Erven, Grünwald and Koolen (2014), Follow the leader if you can, hedge if you must.
    """

    @property
    def signal(self) -> Signal:
        return Signal.RAW_LOSSES

    def init(self, problem: Problem, key: Array) -> Array:
        return jnp.zeros(problem.actions)

    def act(self, state: Array, context: Array | None, key: Array) -> Decision:
        return Decision(normalised((state == 0).astype(float)))

    def update(self, state: Array, decision: Decision, feedback: Array, key: Array) -> Array:
        return behind_leader(state + feedback)


class AdaHedgeState(NamedTuple):
    # Each expert's cumulative loss above the leader's.
    behind: Array
    # Δ, the sum of the mixability gaps.
    gap: Array


class AdaHedge(ExpertLearner):
    """Hedge with the rate ln K / Δ, on losses of any range. It has no parameter.

    Δ sums the mixability gaps ⟨w, ℓ⟩ + ln⟨w, exp(−ηℓ)⟩/η of earlier rounds. While it is zero, the learner
    follows the leader.

    Example:
        >>> learner = jb.experts.AdaHedge()

    Guarantee:
        Regret O(√(T ln K) + ln K), times the losses' range.

    Departures:
        None.

    Reference:
        de Rooij, van Erven, Grünwald and Koolen (2014), Follow the leader if you can, hedge if you must.
    """

    @property
    def signal(self) -> Signal:
        return Signal.RAW_LOSSES

    def init(self, problem: Problem, key: Array) -> AdaHedgeState:
        return AdaHedgeState(jnp.zeros(problem.actions), jnp.zeros(()))

    def act(self, state: AdaHedgeState, context: Array | None, key: Array) -> Decision:
        temperature = state.gap / math.log(max(len(state.behind), 2))
        weights = _unnormalised(state.behind, temperature)
        return Decision(normalised(weights), {"temperature": temperature, "total": weights.sum()})

    def update(self, state: AdaHedgeState, decision: Decision, feedback: Array, key: Array) -> AdaHedgeState:
        # A common offset changes no gap, and without it equal losses give a gap of exactly zero.
        losses = behind_leader(feedback)
        temperature = decision.info["temperature"]
        totals = state.behind + losses
        behind = behind_leader(totals)
        loss = decision.action @ losses

        def change_of_potential(_: Array) -> Array:
            """It equals the mix loss, even where a weight has underflowed."""
            growth = _unnormalised(behind, temperature).sum() / decision.info["total"]
            return totals.min() - temperature * jnp.log(growth)

        # The share of the weight that losses of 0 or 1 take away.
        drop = -loss * jnp.expm1(-1 / temperature)
        is_accurate = are_binary(losses) & (drop < _LARGEST_DROP)
        mix_loss = shortcut_if(is_accurate, -temperature * jnp.log1p(-drop), change_of_potential)
        return AdaHedgeState(behind, state.gap + jnp.maximum(loss - mix_loss, 0))

    def is_healthy(self, state: AdaHedgeState) -> Array:
        """A loss that is NaN reaches the gap."""
        return ~jnp.isnan(state.gap)


def _unnormalised(behind: Array, temperature: Array) -> Array:
    return jnp.where(behind > 0, jnp.exp(behind * (-1 / temperature)), 1)
