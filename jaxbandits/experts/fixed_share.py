"""Fixed Share."""

import math
from typing import Self

import jax.numpy as jnp
from jax import Array

from jaxbandits.core.checks import NON_NEGATIVE, POSITIVE, Interval, namespace
from jaxbandits.core.ignored import GIVEN, Ignored
from jaxbandits.core.learner import Decision, ExpertLearner
from jaxbandits.core.module import real
from jaxbandits.core.problem import Problem
from jaxbandits.experts.hedge import behind_leader, normalised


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
        xp, horizon = namespace(self.switches), problem.horizon
        switches = xp.minimum(self.switches, horizon)
        cost = (switches + 1) * math.log(problem.actions) + switches * (1 + xp.log(horizon / switches))
        return self.with_defaults(eta=xp.sqrt(8 * cost / horizon), share=switches / horizon)

    def init(self, problem: Problem, key: Array) -> Array:
        return jnp.full(problem.actions, 1 / problem.actions)

    def act(self, state: Array, context: Array | None, key: Array) -> Decision:
        return Decision(state)

    def update(self, state: Array, decision: Decision, feedback: Array, key: Array) -> Array:
        weights = normalised(state * jnp.exp(-self.eta * behind_leader(feedback)))
        return (1 - self.share) * weights + self.share / len(state)
