"""GLM-UCB."""

from typing import Any, ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxbandits.core.checks import NON_NEGATIVE, POSITIVE, namespace, whole_number
from jaxbandits.core.errors import InputError
from jaxbandits.core.ignored import GIVEN, Ignored
from jaxbandits.core.learner import Decision
from jaxbandits.core.module import real
from jaxbandits.core.units import Signal
from jaxbandits.linear.regression import MOST_LEVERAGE, DesignMatrix, RidgeLearner
from jaxbandits.linear.stochastic import argmax_of_rare_ties
from jaxbandits_kernels.solvers import quadratic
from jaxbandits_kernels.solvers.linalg import Cholesky, gram
from jaxbandits_kernels.solvers.numerics import put, rarely, take

_LEAST_SLOPE = 1e-5
_MOST_STEPS = 100
_MOST_REMEMBERED = 500_000
_PRACTICAL_SCALE = 0.36
# How many rewards of 1/2 the practical fit adds to an action's first play.
_SHRINKAGE = 0.25


class GLMUCBState(NamedTuple):
    rounds: Array
    design: DesignMatrix
    estimate: Array
    # Σ reward·x.
    total: Array
    # How often each fixed action, or each row of `history`, was played.
    counts: Array
    history: Array | None


class _Search(NamedTuple):
    """A Gauss-Newton search, with the point of least squared error so far and the next to try."""

    steps: Array
    step_length: Array
    least_error: Array
    best: Array
    trial: Array


class GLMUCB(RidgeLearner, kw_only=True):
    """Optimism for rewards in [0, 1] of mean μ(⟨x, θ⟩), where the environment names the link μ.

    Let the slope of μ lie between c and k, Λ = λI + Σ xxᵀ and g(w) = λcw + Σ μ(⟨x, w⟩) x. The estimate θ̂ is
    the w of length at most `norm` that minimises ‖g(w) − Σ reward·x‖. It plays the action of largest
    μ(⟨x, θ̂⟩) + radius·‖x‖. Both norms are that of Λ⁻¹, and ties are broken at random.

    That form needs `norm` and λ in the actions' own units. So with the practical constants and neither of
    them given, a fixed set is whitened, per-round sets have λ near 0, and θ̂ is not confined. To keep it
    finite, each play x also counts u/(4 + 4u) times with the reward 1/2, where u = ‖x‖², and c is taken to be
    k/4.

    The fit is a Gauss-Newton search from the last estimate. With per-round sets every fit rereads all the
    actions played, so memory grows with the horizon and time with its square; horizon × dimension may be up
    to 500,000.

    Args:
        radius: By default, scale·(k/c)^power·(√(d ln(c T L²/(λδ))) + c √λ·norm), for actions of rank d and
            length up to L. The published `scale` is 8 and `power` 1, which exceed the rewards' range for
            thousands of rounds. The practical ones are 0.36/√d and 0. Where θ̂ is not confined, the last term
            is left out and L²/λ is 1.
        norm: A bound on the length of θ. The default is the environment's, or else on a fixed set one
            that the bounds on the means imply, or else √d / L.
        regulariser: λ, which must be positive. The default is L².
        period: The number of rounds from one fit to the next. The paper fits in every round.

    Example:
        >>> learner = jb.linear.GLMUCB(period=10)

    Guarantee:
        Regret Õ((k/c) d √T) in a stochastic world with probability 1 − δ, with the published constants.

    Departures:
        By default, a practical radius, and shrinkage in place of the bound on θ. The fit finds a local
        minimum, since the problem is not convex on the sphere of length `norm`. c is at least 10⁻⁵, below
        which the fit is singular.

    Reference:
        Filippi, Cappé, Garivier and Szepesvári (2010), Parametric bandits: the generalized linear case, in
        the form of Wei and Luo (2021), Non-stationary reinforcement learning without prior knowledge.
    """

    presets: ClassVar = {
        "published": {"scale": 8.0, "power": 1.0},
        "practical": {"power": 0.0},
    }
    radius: float = real(NON_NEGATIVE, default=None)
    scale: float = real(NON_NEGATIVE, default=None, indirect=True)
    power: float = real(NON_NEGATIVE, default=None, indirect=True)
    norm: float = real(POSITIVE, default=None)
    period: int = 1
    overridden = (
        Ignored("scale", "power", radius=GIVEN),
        Ignored("delta", radius=GIVEN, unless_wrapped=True),
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set("period", whole_number("GLMUCB's period", self.period, 1))

    @property
    def signal(self) -> Signal:
        return Signal.REWARDS

    @property
    def has_published_prior(self) -> bool:
        return super().has_published_prior or self.norm is not None or self.regulariser is not None

    @property
    def prior_weight(self) -> float:
        return 1.0

    def resolve(self, problem: Any) -> Self:
        if problem.vectors is None and problem.horizon * problem.dimension > _MOST_REMEMBERED:
            raise InputError(
                f"With per-round actions GLMUCB keeps every one that it played, so horizon × dimension must "
                f"be at most {_MOST_REMEMBERED:,}, but is {problem.horizon * problem.dimension:,}."
            )
        learner = super().resolve(problem)
        learner = learner.with_defaults(scale=_PRACTICAL_SCALE / learner.action_set.rank**0.5)
        if learner.has_published_prior:
            learner = learner.with_defaults(norm=problem.norm or learner._safe_norm(problem))
        least = learner._least_slope
        most = problem.link.slope(0.0)
        xp = namespace(learner)
        growth = least * problem.horizon
        bias = 0.0
        if learner.has_published_prior:
            growth = growth * problem.longest**2 / learner.regulariser
            bias = least * learner.regulariser**0.5 * learner.norm
        width = xp.sqrt(learner.action_set.rank * xp.log(xp.maximum(growth / learner.delta, xp.e))) + bias
        return learner.with_defaults(radius=learner.scale * (most / least) ** learner.power * width)

    def _safe_norm(self, problem: Any) -> float:
        """On a fixed set, a bound on the length of every θ in its span whose means lie in [−1, 1]."""
        if problem.vectors is None:
            return self.usual_norm(problem)
        return (
            problem.actions**0.5 / np.linalg.svd(problem.vectors, compute_uv=False)[self.action_set.rank - 1]
        )

    @property
    def _least_slope(self) -> Any:
        if self.norm is None:
            return self.action_set.link.slope(0.0) / 4
        slope = self.action_set.link.slope(self.norm * self.action_set.longest)
        return namespace(slope).maximum(slope, _LEAST_SLOPE)

    def is_tuned_to_horizon(self, problem: Any) -> bool:
        # With per-round sets, `history` has a row for each round.
        return self.radius is None or problem.vectors is None

    def init(self, problem: Any, key: Array) -> GLMUCBState:
        size = self.action_set.size
        is_fixed = problem.vectors is not None
        return GLMUCBState(
            jnp.int32(0),
            DesignMatrix.start(self.action_set),
            jnp.zeros(size),
            jnp.zeros(size),
            jnp.zeros(problem.actions if is_fixed else problem.horizon),
            None if is_fixed else jnp.zeros((problem.horizon, size)),
        )

    def indices(self, state: GLMUCBState, context: Array) -> Array:
        widths = jnp.sqrt(state.design.squared_widths(context))
        return self.action_set.link(self.action_set.points(context) @ state.estimate) + self.radius * widths

    def act(self, state: GLMUCBState, context: Array, key: Array) -> Decision:
        indices = self.indices(state, context)
        action = argmax_of_rare_ties(key, indices)
        vector = take(self.action_set.points(context), action)
        return Decision(action, {"indices": indices, "vector": vector, "estimate": state.estimate})

    def update(self, state: GLMUCBState, decision: Decision, feedback: Array, key: Array) -> GLMUCBState:
        vector = decision.info["vector"]
        row = decision.action if state.history is None else state.rounds
        design, added, _ = state.design.add(self.action_set, vector)
        estimate = state.estimate
        extra = jnp.zeros(())
        if not self.has_published_prior:
            extra = _SHRINKAGE * added.leverage / (1 + added.leverage)
            # In a new direction the estimate is arbitrary, and Newton's method could not return from it.
            estimate = jnp.where(added.leverage > MOST_LEVERAGE, 0, estimate)
        state = GLMUCBState(
            state.rounds + 1,
            design,
            estimate,
            state.total + (feedback + extra / 2) * vector,
            put(state.counts, row, take(state.counts, row) + 1 + extra),
            None if state.history is None else put(state.history, row, vector),
        )
        is_due = state.rounds % self.period == 0
        return state._replace(estimate=rarely(is_due, lambda start: self._fit(state, start), state.estimate))

    def _fit(self, state: GLMUCBState, start: Array) -> Array:
        """θ̂, by a search from `start`."""
        points = self.action_set.vectors if state.history is None else state.history
        link = self.action_set.link
        root = state.design.ridge.root
        penalty = self.action_set.precision * self._least_slope
        tolerance = jnp.finfo(start.dtype).eps ** 0.25

        def newton_step(weights: Array, gradient: Array, error: Array) -> Array:
            if state.history is None:
                return Cholesky.of(gram(points, weights) + penalty * jnp.eye(len(root))).solve(gradient)
            # Per-round sets are not whitened. Where Λ = I, their units cannot spoil the step.
            curvature = gram(points @ root.T, weights) + penalty * gram(root.T)
            return Cholesky.of(curvature).solve(error) @ root

        def propose(trial: Array, scores: Array, gradient: Array, error: Array) -> tuple[Array, Array]:
            """The length of the step from `trial`, and its end."""
            weights = state.counts * link.slope(scores)
            if self.norm is None:
                weights = jnp.maximum(weights, _LEAST_SLOPE * state.counts)
                return jnp.sqrt(error @ error), trial - newton_step(weights, gradient, error)
            jacobian = penalty * root + root @ gram(points, weights)
            linear = (jacobian @ trial - error) @ jacobian
            proposal = quadratic.minimise(None, None, gram(jacobian), linear, jnp.asarray(self.norm))
            return jnp.sqrt(((jacobian @ (proposal - trial)) ** 2).sum()), proposal

        def refine(search: _Search) -> _Search:
            steps, step_length, least_error, best, trial = search
            scores = points @ trial
            gradient = penalty * trial + (state.counts * link(scores)) @ points - state.total
            error = root @ gradient
            squared_error = error @ error
            # A step that made things worse is halved. An error as small as the last step leaves needs none.
            is_better = squared_error <= least_error
            is_exact = squared_error <= tolerance**4
            no_step = (jnp.zeros_like(step_length), trial)
            length, proposal = rarely(
                is_better & ~is_exact, lambda _: propose(trial, scores, gradient, error), no_step
            )
            return _Search(
                steps + 1,
                jnp.where(is_better, length, step_length / 2),
                jnp.where(is_better, squared_error, least_error),
                jnp.where(is_better, trial, best),
                jnp.where(is_better, proposal, (best + trial) / 2),
            )

        def is_moving(search: _Search) -> Array:
            return (search.step_length > tolerance) & (search.steps < _MOST_STEPS)

        infinity = jnp.array(jnp.inf, start.dtype)
        first = _Search(jnp.int32(0), infinity, infinity, start, start)
        return jax.lax.while_loop(is_moving, refine, first).trial

    def is_healthy(self, state: GLMUCBState) -> Array:
        return jnp.isfinite(state.estimate.sum() + state.total.sum())

    def optimistic_value(self, state: GLMUCBState, context: Array) -> Array:
        return jnp.clip(self.indices(state, context).max(), 0, 1)

    def regret_rate(self, problem: Any, rounds: ArrayLike) -> Array:
        return self.regret_rate_for(self.radius, problem, rounds)
