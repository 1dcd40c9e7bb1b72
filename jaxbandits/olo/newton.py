"""Online Newton Step with predictions, and MetaGrad's base learner."""

import math
from typing import Any, ClassVar, NamedTuple, Self

import jax.numpy as jnp
from jax import Array

from jaxbandits.core.checks import NON_NEGATIVE, POSITIVE
from jaxbandits.core.learner import Decision
from jaxbandits.core.module import real
from jaxbandits.core.problem import Problem
from jaxbandits.experts.msmwc import Presets
from jaxbandits.olo.descent import WithinRadius
from jaxbandits.olo.rescaling import Rescaling
from jaxbandits.settings.domains import Ball
from jaxbandits.settings.predictions import prediction_error
from jaxbandits_kernels.solvers.ball import step_by_inverse
from jaxbandits_kernels.solvers.linalg import MOST_UNROLLED
from jaxbandits_kernels.solvers.rank_one import Inverse

# A smaller one lengthens the first steps, but would be lost to rounding in float32.
RANGE_HINTS = {"published": 1, "practical": 1 / 4}


class NewtonState(NamedTuple):
    point: Array
    # The regulariser is ½ wᵀAw, for this A.
    curvature: Array
    # Kept only where it saves time: on a ball of many dimensions.
    inverse: Inverse | None
    memory: Any


class SecondOrder(Rescaling, WithinRadius, kw_only=True):
    """A learner that follows the gradient of ⟨w, ℓ⟩ + (correction/2) · rate · ⟨w − anchor, ℓ − m⟩²."""

    correction: float = real(NON_NEGATIVE, default=None)

    def _gradient(self, decision: Decision, losses: Array, rate: float, anchor: Array) -> tuple[Array, Array]:
        """∇, and ∇ − m."""
        errors = prediction_error(losses, decision.info["prediction"])
        extra = self.correction * rate * ((self.in_own_units(decision.action) - anchor) @ errors)
        return losses + extra * errors, (1 + extra) * errors


class OnlineNewtonStep(SecondOrder):
    """Optimistic Online Newton Step, with a correction term.

    It is optimistic mirror descent in the norm of Aₜ = η (8z²I + Σₛ (∇ₛ − mₛ)(∇ₛ − mₛ)ᵀ), on the gradients ∇
    = ℓ + 32η ⟨w, ℓ − m⟩ (ℓ − m). The range hint z is constant, as in Theorem 6.

    Args:
        eta: The rate. The default is min(1/64, √(d ln T / (16T)))/(Dz), for a domain of reach D, or 8
            times that with the practical constants.
        range_hint: z; published, a bound on ‖ℓ − m‖, which is 1; practical, 1/4. A prediction doubles it.
        correction: Published, 32; practical, 1/4.
        rescales: Whether losses are measured against the longest so far (practical), or the world's bound.
            Unless `radius` is given, it also measures a centred box or polytope in units of its sides.
        constants: "practical" or "published".
        radius, centred: As in `GradientDescent`. The published constants are not centred by default.
        prediction: "none", "hint", "last" or "mean".

    Example:
        >>> learner = jb.olo.OnlineNewtonStep(prediction="mean")

    Guarantee:
        Regret Õ(r/η + η Σₜ ⟨u, ℓₜ − mₜ⟩²) against every u, where r is the rank of the errors ℓₜ − mₜ, with
        the published constants.

    Departures:
        The default constants are practical ones, with rescaled losses. The published ones are those of the
        appendix, which the proofs use, not of section 2.5. Points are measured from the domain's middle,
        or its point nearest to 0.

    Reference:
        Chen-Yu Wei (2022), Robust and Adaptive Online Decision Making, Algorithm 34 and Lemma 21.
    """

    eta: float = real(POSITIVE, default=None)
    range_hint: float = real(POSITIVE, default=None)
    presets: ClassVar[Presets] = {
        "published": {"correction": 32, "rescales": False},
        "practical": {"correction": 0.25, "rescales": True},
    }
    smooth = ("feedback", "eta", "range_hint", "correction", "radius")

    def resolve(self, problem: Problem) -> Self:
        hint = RANGE_HINTS[self.constants] * self.error_bound
        learner = super().resolve(problem).with_defaults(range_hint=hint)
        factor = 1 if self.constants == "published" else 8
        balanced = math.sqrt(problem.actions * math.log(max(problem.horizon, 2)) / (16 * problem.horizon))
        return learner.with_defaults(
            eta=factor * min(1 / 64, balanced) / (learner.reach * learner.range_hint)
        )

    def init(self, problem: Problem, key: Array) -> NewtonState:
        size = problem.actions
        keeps_inverse = isinstance(self.domain, Ball) and size > MOST_UNROLLED
        return NewtonState(
            point=jnp.asarray(self.domain.origin, float),
            curvature=self._first_curvature * jnp.eye(size),
            inverse=Inverse.of_identity(size, self._first_curvature) if keeps_inverse else None,
            memory=self.empty_memory(size),
        )

    @property
    def _first_curvature(self) -> float:
        return 8 * self.eta * self.range_hint**2

    def with_sums_scaled(self, state: NewtonState, factor: Array) -> NewtonState:
        """The same round's update computes the inverse anew."""
        shift = (1 - factor**2) * self._first_curvature
        return state._replace(
            curvature=factor**2 * state.curvature + shift * jnp.eye(self.domain.size),
            inverse=None if state.inverse is None else state.inverse._replace(is_stale=jnp.array(True)),
        )

    def _descend(self, state: NewtonState, gradient: Array) -> Array:
        if state.inverse is None:
            return self.domain.step(state.point, gradient, state.curvature, self.radius)
        reach = jnp.asarray(self.reach, float)
        return step_by_inverse(state.curvature, state.inverse.matrix, state.point, gradient, reach)

    def act(self, state: NewtonState, context: Array | None, key: Array) -> Decision:
        return self.in_world_units(self._optimistic_decision(state, context, self._descend))

    def update(self, state: NewtonState, decision: Decision, feedback: Array, key: Array) -> NewtonState:
        return self._step(state, decision, feedback, self.domain.origin)

    def _step(self, state: NewtonState, decision: Decision, losses: Array, anchor: Array) -> NewtonState:
        state = self.with_scale_of(state, losses)
        gradient, surprise = self._gradient(decision, self.rescaled(state.memory, losses), self.eta, anchor)
        if state.inverse is not None:
            state = state._replace(inverse=state.inverse.refreshed(state.curvature))
        addition = self.eta**0.5 * surprise
        return NewtonState(
            point=self._descend(state, gradient),
            curvature=state.curvature + jnp.outer(addition, addition),
            inverse=None if state.inverse is None else state.inverse.add(addition),
            memory=self.remember(state.memory, losses),
        )


class MetaGradBase(OnlineNewtonStep):
    """`OnlineNewtonStep` on ∇ = ℓ + 32η ⟨w − w̄, ℓ − m⟩ (ℓ − m), where w̄ is its master's play.

    Alone, w̄ is its own play, and so ∇ = ℓ.

    Example:
        >>> learner = jb.olo.MetaGradBase(eta=0.01)

    Guarantee:
        Regret Õ(r/η + η Σₜ ⟨u − w̄ₜ, ℓₜ − mₜ⟩²) against every u, for errors of rank r and the master's plays
        w̄, with the published constants.

    Departures:
        Those of `OnlineNewtonStep`.

    Reference:
        Chen-Yu Wei (2022), Robust and Adaptive Online Decision Making, Algorithm 36 and Lemma 23.
    """

    smooth = OnlineNewtonStep.smooth

    def update(self, state: NewtonState, decision: Decision, feedback: Array, key: Array) -> NewtonState:
        return self._step(state, decision, feedback, self.in_own_units(decision.action))

    def update_around(
        self, state: NewtonState, decision: Decision, feedback: Array, anchor: Array
    ) -> NewtonState:
        return self._step(state, decision, feedback, self.in_own_units(anchor))
