"""Phased elimination."""

import math
from typing import Any, ClassVar, NamedTuple, Self

import jax.numpy as jnp
from jax import Array

from jaxbandits.core.checks import NON_NEGATIVE, POSITIVE, Interval, namespace
from jaxbandits.core.corruption import RegretBound, check_excluded
from jaxbandits.core.ignored import GIVEN, Ignored
from jaxbandits.core.learner import Decision
from jaxbandits.core.module import real
from jaxbandits.linear.span import Actions, OnFixedSet, span_coordinates
from jaxbandits.linear.stochastic import CHANCE, CentredRewards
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


class PhasedElimination(CentredRewards, OnFixedSet, kw_only=True):
    """Explores the surviving actions by a G-optimal design, in phases of doubling length m.

    A phase finds weights p on the survivors under which no variance xᵀ(Σ p xxᵀ)⁻¹x, in their span, is far
    above its dimension. It plays each action ⌈m p⌉ times, in random order of actions, and fits least squares
    to that phase alone. Actions that trail the best by more than 2R √(threshold / m) are dropped. Rewards are
    scaled to [−1, 1], where the noise has scale R = 1. The set of actions must be fixed.

    Args:
        threshold: By default c·d·ln(K T/δ), for K actions of rank d.
        c: The paper's is 4.
        delta: The chance of dropping the best action is of this order. The paper has no δ, which is δ = 1.
        first: The first m. The default is the paper's 4d ln ln d + 16, with ln ln d at least 0.
        slack: The design's variances are at most 1 + slack times the least possible. The paper allows 1.
        sigma: The noise's sub-Gaussian scale R. Rewards then stay in the environment's units, and may be
            unbounded.
        corruption: θ, the sum of the rounds' corruptions to withstand, as shares of the bounds' width (with
            `sigma`, in the environment's units). It moves an estimate by at most (1 + slack) dθ/m, so twice
            that is added to the margin. Within it, regret is of order min(d √t, d²/gap) + d^1.5 θ.
        excluded: The number of an action never to play.

    Example:
        >>> learner = jb.linear.PhasedElimination()

    Guarantee:
        Expected regret O(√(d T ln(K T))) in a stochastic world.

    Departures:
        The design's variances are within 5% of the least, where the paper allows twice it, and its support is
        not bounded.

    Reference:
        Lattimore, Szepesvári and Weisz (2020), Learning with good feature representations in bandits and in
        RL with a generative model. `corruption` and `excluded` are after Wei, Dann and Zimmert (2022), A
        model selection approach for corruption robust reinforcement learning.
    """

    threshold: float = real(NON_NEGATIVE, default=None)
    c: float = real(NON_NEGATIVE, default=4.0, indirect=True)
    delta: float = real(CHANCE, default=1.0, indirect=True)
    first: float = real(POSITIVE, default=None)
    slack: float = real(Interval(1e-3, 1), default=0.05)
    corruption: float | None = real(NON_NEGATIVE, default=None)
    excluded: Any = None
    overridden = (Ignored("c", "delta", threshold=GIVEN),)
    cobe_scale: ClassVar[float] = 0.02

    def resolve(self, problem: Any) -> Self:
        check_excluded(self, problem)
        actions, xp = Actions(span_coordinates(problem.fixed_vectors(self))), namespace(self)
        return self.replace(actions=actions).with_defaults(
            threshold=self.c * actions.rank * xp.log(actions.count * problem.horizon / self.delta),
            first=4 * actions.rank * math.log(max(math.log(actions.rank), 1)) + 16,
        )

    def _begin(self, length: Array, is_alive: Array) -> Phase:
        span = Span.of(jnp.where(is_alive[:, None], self.actions.features, 0))
        # If only zero vectors survive there is no design, and any of them will do.
        weights = jnp.where(span.is_used.any(), span.optimal_design(self.slack), is_alive / is_alive.sum())
        pulls = jnp.ceil(length * weights)
        return Phase(length, is_alive, span, pulls, pulls > 0, jnp.zeros_like(pulls))

    def _following(self, phase: Phase) -> Phase:
        points, unused = phase.span.coordinates, jnp.diag((~phase.span.is_used).astype(float))
        means = points @ Cholesky.of(gram(points, phase.pulls) + unused).solve(phase.totals @ points)
        best = jnp.where(phase.is_alive, means, -jnp.inf).max()
        error = self.noise_scale * jnp.sqrt(self.threshold / phase.length)
        if self.corruption is not None:
            error += (1 + self.slack) * self.actions.rank * self.centred_size(self.corruption) / phase.length
        return self._begin(2 * phase.length, phase.is_alive & (best - means <= 2 * error))

    def _next_streak(self, phase: Phase, key: Array) -> PhasedEliminationState:
        action = random_argmax(key, phase.is_waiting.astype(float))
        rounds = jnp.minimum(take(phase.pulls, action), 2.0**31 - 128).astype(jnp.int32)
        phase = phase._replace(is_waiting=put(phase.is_waiting, action, jnp.array(False)))
        return PhasedEliminationState(phase, action, rounds, jnp.zeros(()))

    def init(self, problem: Any, key: Array) -> PhasedEliminationState:
        is_alive = jnp.arange(problem.actions) != (-1 if self.excluded is None else self.excluded)
        return self._next_streak(self._begin(jnp.asarray(self.first, float), is_alive), key)

    def act(self, state: PhasedEliminationState, context: Array, key: Array) -> Decision:
        return Decision(state.action, {"survivors": state.phase.is_alive, "length": state.phase.length})

    def update(
        self, state: PhasedEliminationState, decision: Decision, feedback: Array, key: Array
    ) -> PhasedEliminationState:
        def move_on(state: PhasedEliminationState) -> PhasedEliminationState:
            phase = state.phase._replace(totals=put(state.phase.totals, state.action, state.streak_total))
            return self._next_streak(rarely(~phase.is_waiting.any(), self._following, phase), key)

        total = state.streak_total + self.centred(feedback)
        state = state._replace(rounds_left=state.rounds_left - 1, streak_total=total)
        return rarely(state.rounds_left == 0, move_on, state)

    def is_healthy(self, state: PhasedEliminationState) -> Array:
        return (state.rounds_left > 0) & jnp.isfinite(state.streak_total)

    def regret_bound(self, problem: Any) -> RegretBound:
        return RegretBound("a", 4 * self.threshold, 4 * self.actions.rank**1.5, self.first)
