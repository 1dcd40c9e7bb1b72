"""What the learners on convex domains share: mirror descent on a barrier, and play on its Dikin ellipsoid."""

import math
from typing import Any, ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxbandits.core.checks import NON_NEGATIVE, POSITIVE, namespace
from jaxbandits.core.errors import InputError, one_of
from jaxbandits.core.ignored import GIVEN, Ignored
from jaxbandits.core.learner import Decision
from jaxbandits.core.module import Module, real
from jaxbandits.linear.barriers import CentredBarrier, Place
from jaxbandits.linear.centring import Barrier, barrier_for
from jaxbandits.linear.predictions import PREDICTIONS, Predictor
from jaxbandits.settings.linear import ConvexLearner, TakesCentredLosses, check_left_out
from jaxbandits_kernels.solvers.samplers import normal, uniform


class Geometry(Module):
    barrier: CentredBarrier
    predictor: Predictor | None
    # ν ln T / 2, for a rate that adapts.
    balance: Any = None


class MirrorState(NamedTuple):
    """Play is around `centre`. With predictions, that is `anchor` after a step on the next prediction."""

    anchor: Place | None
    centre: Place
    axes: Any
    # The predictor's weights.
    prediction: Array | None

    def shrunk(self, factor: Array) -> "MirrorState":
        """As if the rate had been `factor` times as large all along. The next step finds the new point."""
        place = self.anchor or self.centre
        place = place._replace(dual=factor * place.dual)
        return self._replace(centre=place) if self.anchor is None else self._replace(anchor=place)

    def is_finite(self) -> Array:
        """A failed step, or a loss that is NaN, spoils every coordinate."""
        return jnp.isfinite(self.centre.point[0])


class BarrierLearner(TakesCentredLosses, ConvexLearner, kw_only=True):
    """`resolve` fills in `geometry`."""

    eta: float = real(NON_NEGATIVE, default=None)
    variation: float | None = real(POSITIVE, default=None, indirect=True)
    cap: float = real(POSITIVE, default=0.25, indirect=True)
    sampling: str = "axes"
    barrier: Barrier | None = None
    geometry: Any = None
    overridden: ClassVar[tuple[Ignored, ...]] = (Ignored("variation", "cap", eta=GIVEN),)

    def __post_init__(self) -> None:
        super().__post_init__()
        check_left_out(self, "geometry", Geometry)
        name = type(self).__name__
        one_of(f"{name}'s sampling", self.sampling, ("axes", "sphere"))
        if not isinstance(self.barrier, Barrier | None):
            raise InputError(
                f"{name}'s barrier must be jb.linear.Barrier(function, nu), but is {self.barrier!r}."
            )

    def resolve(self, problem: Any) -> Self:
        barrier = barrier_for(problem.domain, self.barrier)
        return super().resolve(problem).replace(geometry=Geometry(barrier, None))

    def _balance(self, problem: Any, nu: Any) -> Any:
        return nu * math.log(max(problem.horizon, 2)) / 2

    def _tuned(self, problem: Any, nu: Any) -> Self:
        """The η that minimises ν ln T/η + 2ηd²·variation, within the cap."""
        size, xp = self.geometry.barrier.size, namespace(self)
        variation = problem.horizon if self.variation is None else self.variation
        best = xp.sqrt(self._balance(problem, nu) / variation)
        return self.with_defaults(eta=xp.minimum(best, self.cap) / size)

    def _start(self) -> MirrorState:
        barrier, predictor = self.geometry.barrier, self.geometry.predictor
        centre = Place(jnp.zeros(barrier.size), jnp.zeros(barrier.size))
        axes = barrier.axes(centre) if self.sampling == "axes" else None
        return MirrorState(
            predictor and centre, centre, axes, predictor and jnp.zeros_like(predictor.constant, float)
        )

    def _explore(self, state: MirrorState, key: Array, factor: ArrayLike = 1.0) -> Decision:
        """Plays on the Dikin ellipsoid of factor·ψ. The estimate is (loss − predicted loss)·estimator + m."""
        barrier, size = self.geometry.barrier, self.geometry.barrier.size
        root = jnp.sqrt(factor)
        if self.sampling == "axes":
            end = (uniform(key) * (2 * size)).astype(jnp.int32)
            curvature, axis = barrier.axis(state.centre, state.axes, end >> 1)
            reach = jax.lax.rsqrt(curvature) * (1 - 2 * (end & 1).astype(float))
            step, pull = (reach * (1 / root)) * axis, (reach * curvature * (size * root)) * axis
        else:
            direction = normal(key, (size,))
            step, pull = barrier.probe(state.centre, direction * jax.lax.rsqrt(direction @ direction))
            step, pull = step * (1 / root), pull * (size * root)
        centre = barrier.centre + barrier.outward(state.centre.point)
        guess = None if state.prediction is None else self.geometry.predictor.slope(state.prediction)
        info = {"centre": centre, "estimator": barrier.outward(pull), "prediction": guess}
        return Decision(centre + barrier.outward(step), info)

    def _descend(
        self,
        state: MirrorState,
        decision: Decision,
        loss: Array,
        rate: ArrayLike,
        step: float | None = None,
        margin: ArrayLike | None = None,
    ) -> MirrorState:
        barrier, predictor, weights = self.geometry.barrier, self.geometry.predictor, state.prediction
        anchor, estimator = state.anchor or state.centre, decision.info["estimator"]

        def descended(place: Place, change: Array) -> Place:
            return barrier.mirror(place.dual - barrier.inward(change), place.point, margin)

        if weights is None:
            centre = descended(anchor, (rate * loss) * estimator)
            return MirrorState(None, centre, state.axes and barrier.axes(centre, state.axes), None)
        features = predictor.features(decision.action)
        error = loss - features @ weights
        anchor = descended(anchor, (rate * error) * estimator + rate * predictor.slope(weights))
        weights = predictor.following(weights, features, loss, step)
        centre = descended(anchor, rate * predictor.slope(weights))
        return MirrorState(anchor, centre, state.axes and barrier.axes(centre, state.axes), weights)


class PredictingLearner(BarrierLearner, kw_only=True):
    """May predict each loss vector."""

    prediction: str | None = None
    step: float = real(NON_NEGATIVE, default=None)
    centred: bool = True
    overridden: ClassVar[tuple[Ignored, ...]] = (
        *BarrierLearner.overridden,
        Ignored("centred", prediction=None),
        Ignored(
            "step", when=lambda learner: learner.prediction != "gradient", cause="prediction={prediction!r}"
        ),
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.prediction is not None:
            one_of(f"{type(self).__name__}'s prediction", self.prediction, PREDICTIONS)

    def resolve(self, problem: Any) -> Self:
        learner = super().resolve(problem)
        if self.prediction is None:
            return learner
        predictor = Predictor.on(problem.domain, learner.geometry.barrier, self.prediction, self.centred)
        return learner.with_defaults(step=0.25).replace(geometry__predictor=predictor)
