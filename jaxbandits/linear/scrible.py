"""SCRiBLe, and its optimistic form."""

from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array

from jaxbandits.core.checks import POSITIVE
from jaxbandits.core.learner import Decision
from jaxbandits.core.module import derived, real
from jaxbandits.linear.mirror import BarrierLearner, MirrorState, PredictingLearner
from jaxbandits.settings.linear import LEAST_ERROR


class AdaptiveState(NamedTuple):
    mirror: MirrorState
    # 1/η, which is 0 until the first loss is seen.
    inverse_rate: Array
    # The sum and the largest of the squared errors of prediction.
    squares: Array
    largest: Array


class SCRiBLe(BarrierLearner, kw_only=True):
    """Mirror descent on a self-concordant barrier ψ of a convex domain, against losses in [−1, 1].

    From its point x, where the Hessian of ψ has eigenpairs (λ, v), it plays x ± v/√λ for a random one and a
    random sign, and sees the loss y. It steps to the minimiser of η⟨x', ±d y √λ v⟩ + D_ψ(x', x). On a
    simplex, d is one less than the number of coordinates.

    Args:
        eta: The learning rate. The default is min(√(ν ln T / (2·variation)), cap) / d.
        variation: A bound on the sum of the squared losses. The default is the horizon T.
        sampling: "axes" as above, or "sphere" for a uniform point of the Dikin ellipsoid's surface. That is
            unbiased too, and on a polytope much faster, since it needs no eigenvectors.
        barrier: A `jb.linear.Barrier`, in place of the domain's logarithmic one.

    Example:
        >>> learner = jb.linear.SCRiBLe(eta=0.01)

    Guarantee:
        Expected regret O(d √(ν T ln T)) against an oblivious adversary, for a barrier of parameter ν.

    Departures:
        The default η minimises ν ln T/η + 2ηd²T within the cap, so its constant is not the paper's.

    Reference:
        Abernethy, Hazan and Rakhlin (2008), Competing in the dark: an efficient algorithm for bandit linear
        optimization.
    """

    def resolve(self, problem: Any) -> Self:
        learner = super().resolve(problem)
        return learner._with_default_eta(problem, learner.centred_barrier.nu)

    def init(self, problem: Any, key: Array) -> MirrorState:
        return self._start()

    def act(self, state: MirrorState, context: None, key: Array) -> Decision:
        return self._explore(state, key)

    def update(self, state: MirrorState, decision: Decision, feedback: Array, key: Array) -> MirrorState:
        return self._descend(state, decision, feedback, self.eta)

    def is_healthy(self, state: MirrorState) -> Array:
        return state.is_finite()


class OptimisticSCRiBLe(PredictingLearner, SCRiBLe, kw_only=True):
    """SCRiBLe with a prediction m of the loss vector, for regret that follows the losses' path length.

    The estimate becomes ±d (y − ⟨w, m⟩) √λ v + m, for the point w played. One point takes the steps on the
    estimates, and play is centred on that point after a further step on the next m. With any predictions,
    expected regret is O(ν ln T/η + η d² Σ (y − ⟨w, m⟩)²).

    Args:
        prediction: "gradient" moves m by step·(y − ⟨w, m⟩) w. "chasing" moves it to the nearest vector with
            ⟨w, m⟩ = y, which suits only feedback without noise. Both keep it within a ball.
        step: For "gradient"; by default 1/4.
        variation: A bound on Σ (y − ⟨w, m⟩)², which is of the order of the path length. It sets `eta` as in
            `SCRiBLe`. If neither is given, the sum so far takes its place, `cap` is divided by the largest
            error so far, and each new rate applies to all the earlier estimates, as in FTRL.
        centred: On a box or a polytope, whether the prediction has an intercept and measures each coordinate
            from the domain's centre, in units of its extent. If not, it is ⟨w, m⟩, as on other domains.

    Example:
        >>> learner = jb.linear.OptimisticSCRiBLe(prediction="chasing", variation=20)

    Guarantee:
        Expected regret Õ(d √(ν V)) against an oblivious adversary of Euclidean path length V ≥ 1, with
        gradient predictions, no noise and η tuned to V.

    Departures:
        By default the rate adapts, where the source's is tuned to V. The source's domain and loss vectors lie
        in unit balls. Elsewhere, the prediction is `centred`, `step` is divided by the squared length of the
        longest point, and m is kept in a ball that holds every admissible loss vector. The chasing
        prediction is not checked against the paper.

    Reference:
        Bubeck, Li, Luo and Wei (2019), Improved path-length regret bounds for bandits; Chen-Yu Wei (2022),
        Robust and Adaptive Online Decision Making, Algorithm 15 and Corollary 16.
    """

    prediction: str | None = "gradient"
    cap: float = real(POSITIVE, default=0.125, indirect=True)
    # Kept only for the rate that adapts.
    regulariser_range: float = derived()

    def _with_default_eta(self, problem: Any, nu: Any) -> Self:
        if self.eta is not None or self.variation is not None or self.prediction is None:
            return super()._with_default_eta(problem, nu)
        return self.rebuilt(regulariser_range=self._regulariser_range(problem, nu))

    def init(self, problem: Any, key: Array) -> Any:
        if self.eta is not None:
            return self._start()
        least = jnp.asarray(LEAST_ERROR**2, float)
        return AdaptiveState(self._start(), jnp.zeros(()), least, least)

    def act(self, state: Any, context: None, key: Array) -> Decision:
        return self._explore(state.mirror if self.eta is None else state, key)

    def update(self, state: Any, decision: Decision, feedback: Array, key: Array) -> Any:
        if self.eta is not None:
            return self._descend(state, decision, feedback, self.eta, self.step)
        mirror = state.mirror
        predictor = self.predictor
        is_first = state.inverse_rate == 0
        # Otherwise an offset of the losses would count as the largest error for good.
        weights = jnp.where(is_first, feedback * predictor.constant, mirror.prediction)
        square = (feedback - predictor.features(decision.action) @ weights) ** 2
        squares = state.squares + square
        largest = jnp.maximum(state.largest, square)
        # 1/η², so that a round needs one root and no division.
        inverse_square = jnp.maximum(squares * (1 / self.regulariser_range), largest * self.cap**-2)
        inverse_square *= self.centred_barrier.size**2
        eta = jax.lax.rsqrt(inverse_square)
        mirror = mirror._replace(prediction=weights).shrunk(eta * state.inverse_rate)
        mirror = self._descend(mirror, decision, feedback, eta, self.step)
        return AdaptiveState(mirror, inverse_square * eta, squares, largest)

    def is_healthy(self, state: Any) -> Array:
        return (state.mirror if self.eta is None else state).is_finite()
