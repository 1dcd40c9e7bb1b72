"""Projected gradient descent, and the mirror descent that it shares with the Newton learners."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import jax.numpy as jnp
from jax import Array

from jaxbandits.core.checks import POSITIVE, namespace
from jaxbandits.core.learner import Decision
from jaxbandits.core.module import real, static
from jaxbandits.core.problem import Problem
from jaxbandits.settings.olo import OLOLearner
from jaxbandits.settings.predictions import Predicting


class DescentState(NamedTuple):
    point: Array
    memory: Any


class FromOrigin(Predicting, OLOLearner, kw_only=True):
    """Starts and measures from an origin: the domain's middle if `centred`, or its point nearest to 0."""

    centred: bool | None = None

    @property
    def has_radius(self) -> bool:
        """Whether the user has confined play to a ball around the origin."""
        return False

    @property
    def is_centred_by_default(self) -> bool:
        return not self.has_radius

    @property
    def is_centred(self) -> bool:
        return self.is_centred_by_default if self.centred is None else self.centred

    def as_measured(self, problem: Any) -> Any:
        """`problem`, with the domain as the learner measures it."""
        return problem.replace(domain=problem.domain.centred()) if self.is_centred else problem

    def resolve(self, problem: Any) -> Self:
        return super().resolve(self.as_measured(problem))


class WithinRadius(FromOrigin, kw_only=True):
    """A learner that stays within `radius` of its origin, if that is given."""

    radius: float = real(POSITIVE, default=None)

    @property
    def has_radius(self) -> bool:
        return self.radius is not None

    @property
    def reach(self) -> Any:
        """D, a bound on its distance from the origin."""
        if self.radius is None:
            return self.domain.reach
        return namespace(self).minimum(self.radius, self.domain.reach)

    def _optimistic_decision(
        self, state: Any, context: Array | None, descend: Callable[[Any, Array], Array]
    ) -> Decision:
        """Play one step ahead of the state's point, on the prediction."""
        prediction = self.predict(state.memory, context)
        play = state.point if prediction is None else descend(state, prediction)
        return Decision(play, {"prediction": prediction})

    def with_sums_scaled(self, state: Any, factor: Array) -> Any:
        """As in `Rescaling`, whose masters call it. A learner that keeps no sums has nothing to change."""
        return state

    def is_healthy(self, state: Any) -> Array:
        return ~jnp.isnan(state[0].sum())


class GradientDescent(WithinRadius):
    """Steps by −ηℓ, and projects back onto the domain.

    Args:
        eta: The learning rate; by default D/√T, for a domain of reach D and horizon T.
        radius: Keeps play within this distance of the origin.
        centred: Whether the origin, where play starts and from which D is measured, is the domain's middle.
            If not, it is the point nearest to 0. True by default, unless `radius` is given.

    Example:
        >>> learner = jb.olo.GradientDescent(eta=0.01)

    Guarantee:
        Regret at most D²/(2η) + η Σₜ ‖ℓₜ‖²/2 on a domain of reach D, which is D √T by default.

    Departures:
        The rate is constant, where the paper's falls as 1/√t.

    Reference:
        Zinkevich (2003), Online convex programming and generalized infinitesimal gradient ascent.
    """

    eta: float = real(POSITIVE, default=None)
    smooth = ("feedback", "eta", "radius")

    def resolve(self, problem: Problem) -> Self:
        learner = super().resolve(problem)
        return learner.with_defaults(eta=learner.reach / problem.horizon**0.5)

    def init(self, problem: Problem, key: Array) -> DescentState:
        return DescentState(jnp.asarray(self.domain.origin, float), self.empty_memory(problem.actions))

    def _descend(self, state: DescentState, gradient: Array) -> Array:
        return self.domain.step(state.point, gradient, 1 / self.eta, self.radius)

    def act(self, state: DescentState, context: Array | None, key: Array) -> Decision:
        return self._optimistic_decision(state, context, self._descend)

    def update(self, state: DescentState, decision: Decision, feedback: Array, key: Array) -> DescentState:
        return DescentState(self._descend(state, feedback), self.remember(state.memory, feedback))


class OptimisticGradientDescent(GradientDescent):
    """Gradient descent that plays one more projected step ahead, on the prediction m.

    The default rate is that of `GradientDescent`; raise it when predictions are good.

    Args:
        prediction: "last", "mean" or "hint".

    Example:
        >>> learner = jb.olo.OptimisticGradientDescent(eta=0.1)

    Guarantee:
        Regret at most ‖u‖²/η + η Σₜ ‖ℓₜ − mₜ‖² against every u.

    Departures:
        None.

    Reference:
        Rakhlin and Sridharan (2013), Online learning with predictable sequences.
    """

    prediction: str = static(default="last", kw_only=True)
    smooth = GradientDescent.smooth
