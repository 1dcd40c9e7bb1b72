"""SCRiBLe lifted to a cone, with an increasing learning rate."""

from typing import Any, ClassVar, NamedTuple, Self

import jax.numpy as jnp
from jax import Array

from jaxbandits.core.checks import POSITIVE, Interval, namespace
from jaxbandits.core.errors import one_of
from jaxbandits.core.ignored import GIVEN, Ignored
from jaxbandits.core.learner import Decision, WithConstants
from jaxbandits.core.module import real
from jaxbandits.linear.mirror import MirrorState, PredictingLearner
from jaxbandits.settings.linear import LEAST_ERROR
from jaxbandits_kernels.solvers.linalg import Cholesky
from jaxbandits_kernels.solvers.newton import stiffened
from jaxbandits_kernels.solvers.numerics import rarely

_LIFTINGS = {"published": "general", "practical": "natural"}


class LiftedState(NamedTuple):
    mirror: MirrorState
    eta: Array
    increases: Array
    # The sum of the cone's Hessians at the start and at each increase, without `factor`.
    hessians: Array
    # The least and the largest loss so far, if it `standardises`.
    loss_range: tuple[Array, Array] | None


class LiftedSCRiBLe(PredictingLearner, WithConstants, kw_only=True):
    """Unbiased mirror descent on a convex domain whose regret is small with high probability.

    A point w is lifted to (w, 1), on a slice of the cone with the normal barrier Ψ = factor·(ψ(w/b) − θ ln b)
    and Hessian H. It plays (w, 1) + H^(−1/2) s, for a uniform unit vector s that keeps it on the slice, and
    steps on the estimate d y H^(1/2) s. Whenever the new H exceeds, in some direction, the sum of those at
    the start and at the earlier increases, η is multiplied by κ.

    Play and estimate are computed on the slice itself, where they have the same distribution. With a
    `prediction` it is the optimistic variant, whose steps are those of `OptimisticSCRiBLe`.

    Args:
        lifting: "general" has θ = 2ν and the published factor 400, which shortens exploration 20-fold.
            "natural" takes the cone's own barrier, with factor 1: θ is 2 for a ball, 2d for a box, and the
            number of faces for a polytope. It is the default unless `constants="published"`.
        eta: The first learning rate. The default is min(√(factor·θ ln T / (2·variation)), cap) / d.
        variation: A bound on the sum of the squared losses, or of the squared errors of prediction. For
            losses that are never negative, the best point's total loss L*. The default is the horizon T.
        kappa: By default exp(1 / (patience·d·ln(νT))). Under the published `patience`, 100, the rate rises by
            about 1% at most.
        margin: The share by which the domain is shrunk for the steps. The default is 1/T.
        standardises: Whether the range of the losses so far is mapped to [−1, 1], in place of the world's
            bounds. When it widens, what was learnt shrinks to match. It is the practical default unless
            `eta`, `variation` or `prediction` is given.

    Example:
        >>> learner = jb.linear.LiftedSCRiBLe(prediction="gradient")

    Guarantee:
        With high probability, regret Õ(d²ν√T) against an oblivious adversary and √d times that against an
        adaptive one; L* replaces T if no loss is negative.

    Departures:
        By default, the natural lifting, a practical `patience`, and `standardises`. The default η, in both
        presets, is tuned as SCRiBLe's is, and is not the rate of the proof. The source's slides give no
        estimate, κ or margin, and ours are not checked against the paper.

    Reference:
        Lee, Luo, Wei and Zhang (2020), Bias no more: high-probability data-dependent regret bounds for
        adversarial bandits and MDPs.
    """

    presets: ClassVar = {"published": {"patience": 100.0}, "practical": {"patience": 1.0}}
    constants: str = "practical"
    lifting: str | None = None
    factor: float = real(Interval(1), default=None)
    kappa: float = real(Interval(1), default=None)
    patience: float = real(POSITIVE, default=None, indirect=True)
    margin: float = real(Interval(1e-12, 0.5), default=None)
    cap: float = real(POSITIVE, default=1 / 16, indirect=True)
    sampling: str = "sphere"
    standardises: bool | None = None
    overridden = (
        *PredictingLearner.overridden,
        Ignored("patience", kappa=GIVEN),
        Ignored("standardises", when=lambda learner: learner.prediction is not None, cause="a prediction"),
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        one_of("LiftedSCRiBLe's lifting", self.lifting or "natural", _LIFTINGS.values())

    def resolve(self, problem: Any) -> Self:
        learner = super().resolve(problem).with_defaults(lifting=_LIFTINGS[self.constants])
        barrier = learner.centred_barrier
        xp = namespace(learner)
        horizon = max(problem.horizon, 3)
        learner = learner.with_defaults(
            factor=400.0 if learner.lifting == "general" else 1.0,
            kappa=xp.exp(1 / (learner.patience * barrier.size * xp.log(barrier.nu * horizon))),
            margin=1 / horizon,
            standardises=learner.constants == "practical"
            and learner.eta is None
            and learner.variation is None,
        )
        return learner._with_default_eta(problem, learner.factor * learner._degree)

    @property
    def _degree(self) -> Any:
        barrier = self.centred_barrier
        return 2 * barrier.nu if self.lifting == "general" else barrier.degree

    def init(self, problem: Any, key: Array) -> LiftedState:
        mirror = self._start()
        hessian = self.centred_barrier.cone_hessian(mirror.centre.point, self._degree)
        loss_range = (jnp.ones(()), -jnp.ones(())) if self.standardises else None
        return LiftedState(mirror, jnp.asarray(self.eta, float), jnp.int32(0), hessian, loss_range)

    def act(self, state: LiftedState, context: None, key: Array) -> Decision:
        action, info = self._explore(state.mirror, key, self.factor)
        return Decision(action, info | {"eta": state.eta, "increases": state.increases})

    def update(self, state: LiftedState, decision: Decision, feedback: Array, key: Array) -> LiftedState:
        mirror = state.mirror
        loss_range = state.loss_range
        if loss_range is not None:
            low, high = loss_range
            # The middle leaves this loss out, so that the estimate stays unbiased.
            middle = jnp.where(low > high, feedback, (low + high) / 2)
            loss_range = jnp.minimum(low, feedback), jnp.maximum(high, feedback)
            old_width = jnp.maximum(high - low, LEAST_ERROR)
            width = jnp.maximum(loss_range[1] - loss_range[0], LEAST_ERROR)
            mirror = mirror.shrunk(old_width / width)
            feedback = 2 * (feedback - middle) / width
        mirror = self._descend(mirror, decision, feedback, state.eta / self.factor, self.step, self.margin)
        hessian = self.centred_barrier.cone_hessian(mirror.centre.point, self._degree)
        # A positive eigenvalue of H − ΣH is a pivot that is not positive in the Cholesky factor of ΣH − H.
        rises = ~jnp.isfinite(Cholesky.of(stiffened(state.hessians) - hessian).inverse_diagonal[-1])
        return LiftedState(
            mirror,
            jnp.where(rises, state.eta * self.kappa, state.eta),
            state.increases + rises,
            rarely(rises, lambda total: total + hessian, state.hessians),
            loss_range,
        )

    def is_healthy(self, state: LiftedState) -> Array:
        return state.mirror.is_finite()
