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
from jaxbandits.core.module import derived, real
from jaxbandits.linear.barriers import CentredBarrier, PrimalDual
from jaxbandits.linear.centring import Barrier, barrier_for
from jaxbandits.linear.predictions import PREDICTIONS, Predictor
from jaxbandits.settings.linear import ConvexLearner, TakesCentredLosses
from jaxbandits_kernels.solvers.samplers import normal, uniform


class MirrorState(NamedTuple):
    """Play is around `centre`. With predictions, that is `anchor` after a step on the next prediction."""

    anchor: PrimalDual | None
    centre: PrimalDual
    axes: Any
    # The predictor's weights.
    prediction: Array | None

    def shrunk(self, factor: Array) -> "MirrorState":
        """As if the rate had been `factor` times as large all along. The next step finds the new point."""
        if self.anchor is None:
            return self._replace(centre=self.centre._replace(dual=factor * self.centre.dual))
        return self._replace(anchor=self.anchor._replace(dual=factor * self.anchor.dual))

    def is_finite(self) -> Array:
        """A failed step, or a loss that is NaN, spoils every coordinate."""
        return jnp.isfinite(self.centre.point[0])


class BarrierLearner(TakesCentredLosses, ConvexLearner, kw_only=True):
    """Mirror descent on a barrier of the domain. Without predictions, `predictor` stays None."""

    eta: float = real(NON_NEGATIVE, default=None)
    variation: float | None = real(POSITIVE, default=None, indirect=True)
    cap: float = real(POSITIVE, default=0.25, indirect=True)
    sampling: str = "axes"
    barrier: Barrier | None = None
    centred_barrier: CentredBarrier = derived()
    predictor: Predictor = derived()
    overridden: ClassVar[tuple[Ignored, ...]] = (Ignored("variation", "cap", eta=GIVEN),)

    def __post_init__(self) -> None:
        super().__post_init__()
        name = type(self).__name__
        one_of(f"{name}'s sampling", self.sampling, ("axes", "sphere"))
        if not isinstance(self.barrier, Barrier | None):
            raise InputError(
                f"{name}'s barrier must be jb.linear.Barrier(function, nu), but is {self.barrier!r}."
            )

    def resolve(self, problem: Any) -> Self:
        barrier = barrier_for(problem.domain, self.barrier)
        return super().resolve(problem).rebuilt(centred_barrier=barrier, predictor=None)

    def _regulariser_range(self, problem: Any, nu: Any) -> Any:
        """ν ln T / 2, the term of the regret bound that the rate balances against the losses."""
        return nu * math.log(max(problem.horizon, 2)) / 2

    def _with_default_eta(self, problem: Any, nu: Any) -> Self:
        """The η that minimises ν ln T/η + 2ηd²·variation, within the cap."""
        size = self.centred_barrier.size
        xp = namespace(self)
        variation = problem.horizon if self.variation is None else self.variation
        best = xp.sqrt(self._regulariser_range(problem, nu) / variation)
        return self.with_defaults(eta=xp.minimum(best, self.cap) / size)

    def _start(self) -> MirrorState:
        barrier = self.centred_barrier
        centre = PrimalDual(jnp.zeros(barrier.size), jnp.zeros(barrier.size))
        axes = barrier.axes(centre) if self.sampling == "axes" else None
        if self.predictor is None:
            return MirrorState(None, centre, axes, None)
        return MirrorState(centre, centre, axes, jnp.zeros_like(self.predictor.constant, float))

    def _explore(self, state: MirrorState, key: Array, factor: ArrayLike = 1.0) -> Decision:
        """Plays on the Dikin ellipsoid of factor·ψ. The estimate is (loss − predicted loss)·estimator + m."""
        barrier = self.centred_barrier
        root = jnp.sqrt(factor)
        if self.sampling == "axes":
            # One of the 2d ends of the ellipsoid's axes. Its lowest bit gives the sign.
            end = (uniform(key) * (2 * barrier.size)).astype(jnp.int32)
            curvature, axis = barrier.axis(state.centre, state.axes, end >> 1)
            length = jax.lax.rsqrt(curvature) * (1 - 2 * (end & 1).astype(float))
            step = (length * (1 / root)) * axis
            estimator = (length * curvature * (barrier.size * root)) * axis
        else:
            direction = normal(key, (barrier.size,))
            direction *= jax.lax.rsqrt(direction @ direction)
            step, estimator = barrier.dikin_step(state.centre, direction)
            step *= 1 / root
            estimator *= barrier.size * root
        centre = barrier.centre + barrier.to_domain(state.centre.point)
        predicted = None if state.prediction is None else self.predictor.slope(state.prediction)
        info = {"centre": centre, "estimator": barrier.to_domain(estimator), "prediction": predicted}
        return Decision(centre + barrier.to_domain(step), info)

    def _descend(
        self,
        state: MirrorState,
        decision: Decision,
        loss: Array,
        rate: Array | float,
        step: float = 0.0,
        margin: ArrayLike | None = None,
    ) -> MirrorState:
        """The mirror step on this round's estimate, and then any step on the next prediction."""
        barrier = self.centred_barrier
        estimator = decision.info["estimator"]

        def descended(iterate: PrimalDual, change: Array) -> PrimalDual:
            return barrier.mirror(iterate.dual - barrier.from_domain(change), iterate.point, margin)

        anchor = state.anchor
        weights = state.prediction
        if anchor is None or weights is None:
            centre = descended(state.centre, (rate * loss) * estimator)
        else:
            features = self.predictor.features(decision.action)
            error = loss - features @ weights
            anchor = descended(anchor, (rate * error) * estimator + rate * self.predictor.slope(weights))
            weights = self.predictor.updated(weights, features, loss, step)
            centre = descended(anchor, rate * self.predictor.slope(weights))
        axes = None if state.axes is None else barrier.axes(centre, state.axes)
        return MirrorState(anchor, centre, axes, weights)


class PredictingLearner(BarrierLearner, kw_only=True):
    """A barrier learner that may predict each loss vector, and step on the prediction before it plays."""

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
        predictor = Predictor.on(problem.domain, learner.centred_barrier, self.prediction, self.centred)
        return learner.with_defaults(step=0.25).rebuilt(predictor=predictor)
