"""Phased elimination."""

import math
from typing import Any, ClassVar, NamedTuple, Self

import jax.numpy as jnp
from jax import Array

from jaxbandits.core.checks import NON_NEGATIVE, POSITIVE, POSITIVE_PROBABILITY, Interval, namespace
from jaxbandits.core.corruption import RegretBound, check_excluded
from jaxbandits.core.ignored import GIVEN, Ignored
from jaxbandits.core.learner import Decision, WithConstants
from jaxbandits.core.module import real
from jaxbandits.linear.span import FixedActionSet, OnFixedSet, span_coordinates
from jaxbandits.linear.stochastic import CentredRewards
from jaxbandits_kernels.solvers.designs import Span
from jaxbandits_kernels.solvers.linalg import Cholesky, gram
from jaxbandits_kernels.solvers.numerics import put, rarely, take
from jaxbandits_kernels.solvers.samplers import random_argmax


class Phase(NamedTuple):
    # The nominal length m.
    length: Array
    is_alive: Array
    span: Span
    pulls: Array
    is_waiting: Array
    totals: Array


class PhasedEliminationState(NamedTuple):
    """Each action's pulls in a phase come in one streak."""

    phase: Phase
    action: Array
    rounds_left: Array
    streak_total: Array
    # The sum of this phase's squared rewards.
    squares: Array


class PhasedElimination(CentredRewards, OnFixedSet, WithConstants, kw_only=True):
    """Explores the surviving actions by a G-optimal design, in phases of doubling length m.

    A phase finds weights p on the survivors under which no variance xᵀ(Σ p xxᵀ)⁻¹x, in their span, is far
    above its dimension. It plays each action ⌈m p⌉ times, in random order of actions, and fits least squares
    to that phase alone. Actions that trail the best by more than 2R √(threshold / m) are dropped. Rewards are
    scaled to [−1, 1], where the noise's scale R is at most 1. The set of actions must be fixed.

    With `constants="published"` and a `corruption`, as in COBE, it is the robust form of Wei, Dann and
    Zimmert. For m₀ = 4d(ln ln d + 18), the first m is m₀/2, and each action with p > 0 is played at least
    m/m₀ times. On rewards in [0, 1] the margin is 4d √(ln(T/δ)/m) + 4 √(2d) m₀θ/m, so c is 16 and multiplies
    d² ln(T/δ).

    Args:
        threshold: By default c·d·ln(K T/δ), for K actions of rank d.
        c: 4 as published, and 0.2 in practice.
        delta: The probability of dropping the best action is of this order. The paper has no δ, which is
            δ = 1. The robust form takes 0.05.
        first: The first m. The default is the paper's 4d ln ln d + 16, with ln ln d at least 0.
        slack: The design's variances are at most 1 + slack times the least possible. The paper allows 1.
        sigma: The noise's sub-Gaussian scale R. Rewards then stay in the environment's units, and may be
            unbounded.
        caution: Without `sigma`, R² is the phase's residual sum of squares plus this, over its degrees of
            freedom. The practical default is 0.5. Published, R is 1.
        corruption: θ, the sum of the rounds' corruptions to withstand, as shares of the bounds' width (with
            `sigma`, in the environment's units). It moves an estimate by at most (1 + slack) dθ/m, so twice
            that is added to the margin. Within it, regret is of order min(d √t, d²/gap) + d^1.5 θ.
        excluded: The number of an action never to play.

    Example:
        >>> learner = jb.linear.PhasedElimination()

    Guarantee:
        Expected regret O(√(d T ln(K T))) in a stochastic world, with the published constants.

    Departures:
        By default, a practical c, an estimate of R and a smaller corruption term. The design's variances are
        within 5% of the least, where the papers allow twice it, and its support is not bounded.

    Reference:
        Lattimore, Szepesvári and Weisz (2020), Learning with good feature representations in bandits and in
        RL with a generative model. `corruption` and `excluded` are after Wei, Dann and Zimmert (2022), A
        model selection approach for corruption robust reinforcement learning.
    """

    presets: ClassVar = {
        "published": {"c": 4.0, "delta": 1.0},
        "practical": {"c": 0.2, "delta": 1.0, "caution": 0.5},
    }
    constants: str = "practical"
    threshold: float = real(NON_NEGATIVE, default=None)
    c: float = real(NON_NEGATIVE, default=None, indirect=True)
    delta: float = real(POSITIVE_PROBABILITY, default=None, indirect=True)
    first: float = real(POSITIVE, default=None)
    slack: float = real(Interval(1e-3, 1), default=0.05)
    corruption: float | None = real(NON_NEGATIVE, default=None)
    excluded: Any = None
    overridden = (*CentredRewards.overridden, Ignored("c", "delta", threshold=GIVEN))

    @property
    def _is_robust_form(self) -> bool:
        return self.constants == "published" and self.corruption is not None

    def _support(self, offset: float) -> float:
        """4d ln ln d + offset, the papers' bounds on the size of a design's support."""
        rank = self.action_set.rank
        return 4 * rank * math.log(max(math.log(rank), 1)) + offset

    @property
    def _m0(self) -> float:
        return self._support(72 * self.action_set.rank)

    def resolve(self, problem: Any) -> Self:
        check_excluded(self, problem)
        action_set = FixedActionSet(span_coordinates(problem.fixed_vectors(self)))
        xp = namespace(self)
        if self._is_robust_form:
            learner = self.rebuilt(action_set=action_set).with_defaults(c=16.0, delta=0.05)
            threshold = learner.c * action_set.rank**2 * xp.log(problem.horizon / learner.delta)
            return learner.with_defaults(threshold=threshold, first=learner._m0 / 2)
        learner = super().resolve(problem).rebuilt(action_set=action_set)
        threshold = learner.c * action_set.rank * xp.log(action_set.count * problem.horizon / learner.delta)
        return learner.with_defaults(threshold=threshold, first=learner._support(16))

    def _new_phase(self, length: Array, is_alive: Array) -> Phase:
        span = Span.of(jnp.where(is_alive[:, None], self.action_set.features, 0))
        # If only zero vectors survive there is no design, and any of them will do.
        weights = jnp.where(span.is_used.any(), span.optimal_design(self.slack), is_alive / is_alive.sum())
        if self._is_robust_form:
            weights = jnp.where(weights > 0, jnp.maximum(weights, 1 / self._m0), 0)
        pulls = jnp.ceil(length * weights)
        return Phase(length, is_alive, span, pulls, pulls > 0, jnp.zeros_like(pulls))

    def _next_phase(self, phase: Phase, squares: Array) -> Phase:
        points = phase.span.coordinates
        unused = jnp.diag((~phase.span.is_used).astype(float))
        means = points @ Cholesky.of(gram(points, phase.pulls) + unused).solve(phase.totals @ points)
        best = jnp.where(phase.is_alive, means, -jnp.inf).max()
        noise: Any = self.largest_noise
        if self.estimates_noise:
            unexplained = jnp.maximum(squares - phase.totals @ means, 0)
            noise = self.estimated_noise(unexplained, phase.pulls.sum() - phase.span.is_used.sum(dtype=float))
        error = noise * jnp.sqrt(self.threshold / phase.length)
        rank = self.action_set.rank
        if self.corruption is not None:
            sensitivity = (8 * rank) ** 0.5 * self._m0 if self._is_robust_form else (1 + self.slack) * rank
            error += sensitivity * self.centred_size(self.corruption) / phase.length
        return self._new_phase(2 * phase.length, phase.is_alive & (best - means <= 2 * error))

    def _next_streak(self, phase: Phase, squares: Array, key: Array) -> PhasedEliminationState:
        action = random_argmax(key, phase.is_waiting.astype(float))
        rounds = jnp.minimum(take(phase.pulls, action), 2.0**31 - 128).astype(jnp.int32)
        phase = phase._replace(is_waiting=put(phase.is_waiting, action, jnp.array(False)))
        return PhasedEliminationState(phase, action, rounds, jnp.zeros(()), squares)

    def init(self, problem: Any, key: Array) -> PhasedEliminationState:
        is_alive = jnp.arange(problem.actions) != (-1 if self.excluded is None else self.excluded)
        return self._next_streak(
            self._new_phase(jnp.asarray(self.first, float), is_alive), jnp.zeros(()), key
        )

    def act(self, state: PhasedEliminationState, context: Array, key: Array) -> Decision:
        return Decision(state.action, {"survivors": state.phase.is_alive, "length": state.phase.length})

    def update(
        self, state: PhasedEliminationState, decision: Decision, feedback: Array, key: Array
    ) -> PhasedEliminationState:
        def end_streak(state: PhasedEliminationState) -> PhasedEliminationState:
            phase = state.phase._replace(totals=put(state.phase.totals, state.action, state.streak_total))
            is_over = ~phase.is_waiting.any()
            phase = rarely(is_over, lambda ended: self._next_phase(ended, state.squares), phase)
            return self._next_streak(phase, jnp.where(is_over, 0, state.squares), key)

        reward = self.centred(feedback)
        state = state._replace(
            rounds_left=state.rounds_left - 1,
            streak_total=state.streak_total + reward,
            squares=state.squares + reward**2,
        )
        return rarely(state.rounds_left == 0, end_streak, state)

    def is_healthy(self, state: PhasedEliminationState) -> Array:
        return (state.rounds_left > 0) & jnp.isfinite(state.streak_total)

    def regret_bound(self, problem: Any) -> RegretBound:
        return RegretBound("a", 4 * self.threshold, 4 * self.action_set.rank**1.5, self.first)
