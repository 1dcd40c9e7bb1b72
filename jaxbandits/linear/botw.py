"""Best of three worlds."""

import math
from dataclasses import field
from functools import partial
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxbandits.core.checks import NON_NEGATIVE, POSITIVE, UNIT, Interval, namespace, whole_number
from jaxbandits.core.errors import InputError
from jaxbandits.core.learner import Decision, Learner, WithConstants
from jaxbandits.core.module import derived, real
from jaxbandits.core.units import Signal
from jaxbandits.linear.botw_phases import BOTWState, Exploitation, Exploration
from jaxbandits.linear.geometric_hedge import GeometricHedgeP
from jaxbandits.linear.span import FixedActionSet, OnFixedSet, span_coordinates
from jaxbandits.settings.linear import EstimatesLosses
from jaxbandits_kernels.solvers.numerics import rarely
from jaxbandits_kernels.solvers.samplers import categorical

# With less exploration than the practical one's, phase 1 misjudges the gaps and false alarms follow.
_BASES = {
    "published": GeometricHedgeP(constants="published", anytime=True),
    "practical": GeometricHedgeP(gamma_scale=1, bonus_scale=0.3),
}


class BOTW(OnFixedSet, WithConstants, kw_only=True):
    """Nearly optimal regret in stochastic, corrupted and adversarial worlds, on a fixed set of actions.

    Phase 1 of an epoch runs `base`, for at least L rounds. With u(t) = √(C₁ t ln T), it ends once a leader's
    total estimate is at most `level`·u above the learner's loss, and every other's at least `separation`·u.
    Phase 2 plays that leader half the time. Otherwise it draws from the p that solves OP: the least
    Σ p·gap under which every xᵀS(p)⁻¹x ≤ t·gap²/βₜ + `allowance`·d. A new epoch starts, with L twice the
    length t₀ of phase 1, when a gap's robust estimate leaves [`lowest`, `highest`] times its value at t₀, or
    the regret to the leader in phase 2 reaches `tolerated`·u(t₀).

    A solution of OP stays feasible until the next. The stochastic bound holds as T grows. It and the
    corrupted one need one best action: while that has a copy, phase 1 does not end.

    Args:
        base: A linear learner on signed losses that has `loss_estimates`, and is tuned to every horizon. By
            default it is `GeometricHedgeP`: with the published constants and `anytime`, or in practice with
            `gamma_scale=1, bonus_scale=0.3`.
        c1: C₁ = c1·d·ln(T K/δ), for K actions of rank d.
        beta: βₜ = beta·ln(t K/δ). The published c1 and beta are 2¹⁵, under which phase 1 lasts for billions
            of rounds.
        warm_up: The first L. The default is d ln²(T K log₂T / δ), which is the thesis's up to its constant.
        growth: The ratio of the grid. With 1 it holds every round, as in the thesis.
        tolerance: The share by which the cost of p may exceed the least.
        knots: The number of the histograms' points on each side of 0. They are spaced geometrically,
            and the default keeps Catoni's estimate within a percent or two of the exact one.

    Example:
        >>> learner = jb.linear.BOTW(jb.linear.GeometricHedgeP(anytime=True, delta=0.01))

    Guarantee:
        With the published constants and high probability, regret O(c(K, θ) ln²T) if stochastic,
        O(d ln²T/gap + C) under corruption C, and Õ(√(dT)) against an adversary.

    Departures:
        A practical `c1`, `beta` and base by default. To keep time and memory in bounds, OP is solved, and the
        gaps are tested, on a geometric grid of rounds, and Catoni's estimator reads a histogram of each
        action's estimates, not their history. Each epoch's base starts from the state that the first began
        with.

    Reference:
        Lee, Luo, Wei, Zhang and Zhang (2021), Achieving near instance-optimality and minimax-optimality in
        stochastic and adversarial linear bandits simultaneously; Chen-Yu Wei (2022), Robust and Adaptive
        Online Decision Making, Algorithms 20 and 21, Theorems 22 and 23.
    """

    presets: ClassVar = {
        "published": {"c1": 2.0**15, "beta": 2.0**15},
        "practical": {"c1": 0.004, "beta": 4.0},
    }
    base: Any = field(default=None, kw_only=False)
    constants: str = "practical"
    c1: float = real(POSITIVE, default=None)
    beta: float = real(POSITIVE, default=None)
    delta: float = real(Interval(0, 0.5, open=True), default=0.05)
    warm_up: float = real(NON_NEGATIVE, default=None)
    level: float = real(NON_NEGATIVE, default=5.0)
    separation: float = real(POSITIVE, default=25.0)
    tolerated: float = real(POSITIVE, default=20.0)
    lowest: float = real(UNIT, default=0.39)
    highest: float = real(Interval(1), default=1.81)
    allowance: float = real(Interval(1.1), default=4.0)
    growth: float = real(Interval(1, 2), default=1.05)
    tolerance: float = real(Interval(1e-4, 0.1), default=0.01)
    knots: int = 24
    # Where the histograms' points above 0 lie, and the horizon T.
    knot_values: Array = derived()
    horizon: float = derived()

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set("knots", whole_number("BOTW's knots", self.knots, 2, 10_000))
        base = self._base
        is_linear = isinstance(base, Learner) and base.setting == self.setting
        is_signed = is_linear and base.signal in (self.signal, Signal.SIGNED_LOSSES)
        if not (is_signed and isinstance(base, EstimatesLosses)):
            raise InputError(
                "BOTW's base must be a linear learner on signed losses that has the method loss_estimates, "
                f"such as jb.linear.GeometricHedgeP(anytime=True), but is {base!r}."
            )
        POSITIVE.check("BOTW's (separation − level)", self.separation - self.level)

    @property
    def _base(self) -> Any:
        return _BASES[self.constants] if self.base is None else self.base

    @property
    def float32_horizon(self) -> int:
        return min(super().float32_horizon, self._base.float32_horizon)

    def resolve(self, problem: Any) -> Self:
        learner = super().resolve(problem)
        features = span_coordinates(problem.fixed_vectors(self))
        count, rank = features.shape
        horizon = max(problem.horizon, 2)
        xp = namespace(self)
        confidence = xp.log(horizon * count / learner.delta)
        # No estimate exceeds twice the largest limit of OP, which this is for estimated gaps of up to 4.
        largest = 2 * (16 * horizon / (learner.beta * confidence) + learner.allowance * rank)
        knots = 0.5 * (2 * largest) ** np.linspace(0, 1, self.knots)
        learner = learner.rebuilt(
            base=self._base.resolve(problem),
            action_set=FixedActionSet(features),
            knot_values=knots,
            horizon=float(horizon),
        )
        return learner.with_defaults(warm_up=rank * (confidence + math.log(math.log2(horizon))) ** 2)

    def init(self, problem: Any, key: Array) -> BOTWState:
        fresh = Exploration(self.base.init(problem, key), jnp.zeros(problem.actions))
        return BOTWState(
            epoch=jnp.int32(0),
            rounds=jnp.int32(0),
            least_length=jnp.asarray(self.warm_up, float),
            next_check=jnp.int32(1),
            is_exploiting=jnp.array(False),
            exploration=fresh,
            exploitation=self._exploit(jnp.int32(1), fresh),
            fresh=fresh,
        )

    def _exploit(self, rounds: Array, exploration: Exploration) -> Exploitation:
        return Exploitation.after(rounds, exploration.leads, self.action_set.rank, self.knot_values)

    def _confidence(self, rounds: ArrayLike) -> Array:
        return jnp.log(rounds * (self.action_set.count / self.delta))

    def _regret_scale(self, rounds: Array) -> Array:
        """u(t)."""
        confidence = self._confidence(self.horizon)
        return jnp.sqrt(jnp.log(self.horizon) * self.c1 * self.action_set.rank * confidence * rounds)

    def act(self, state: BOTWState, context: Array, key: Array) -> Decision:
        def ask_base(_: Any) -> Decision:
            return jax.tree.map(jnp.asarray, self.base.act(state.exploration.base, context, key))

        idle = jax.tree.map(jnp.zeros_like, jax.eval_shape(ask_base, None))
        base_decision = rarely(~state.is_exploiting, ask_base, idle)
        mixture = state.exploitation.mixture
        action = jnp.where(state.is_exploiting, categorical(key, mixture.probabilities), base_decision.action)
        phase = jnp.where(state.is_exploiting, jnp.int32(2), jnp.int32(1))
        return Decision(
            action,
            {"epoch": state.epoch, "phase": phase, "plan": mixture.probabilities, "base": base_decision.info},
        )

    def update(self, state: BOTWState, decision: Decision, feedback: Array, key: Array) -> BOTWState:
        rounds = state.rounds + 1
        was_exploiting = state.is_exploiting
        knots = self.knot_values
        base_decision = Decision(decision.action, decision.info["base"])
        exploration = rarely(
            ~was_exploiting,
            lambda old: old.updated(self.base, base_decision, feedback, key),
            state.exploration,
        )
        exploitation = rarely(
            was_exploiting, lambda old: old.updated(decision.action, feedback, knots), state.exploitation
        )
        scale = self._regret_scale(rounds)
        has_leader = exploration.has_leader(self.level * scale, self.separation * scale)
        enters = ~was_exploiting & (rounds >= state.least_length) & has_leader
        # The grid runs from the epoch's start, so that runs which are played side by side stop together.
        is_due = rounds >= state.next_check
        next_check = jnp.minimum(jnp.ceil(self.growth * rounds), 2.0**31 - 128).astype(jnp.int32)
        regret_to_leader = exploitation.loss - exploitation.leader_loss
        has_high_regret = regret_to_leader >= self.tolerated * self._regret_scale(exploitation.start)
        state = state._replace(
            rounds=rounds,
            next_check=jnp.where(is_due, next_check, state.next_check),
            exploration=exploration,
            exploitation=exploitation,
        )
        needs_review = enters | (was_exploiting & (is_due | has_high_regret))
        return rarely(needs_review, partial(self._review, has_high_regret), state)

    def _review(self, has_high_regret: Array, state: BOTWState) -> BOTWState:
        """Enter phase 2, or else test (4.8); then solve OP for the next rounds, or start a new epoch."""
        rounds = state.rounds
        exploitation = rarely(
            ~state.is_exploiting, lambda _: self._exploit(rounds, state.exploration), state.exploitation
        )
        ratios = exploitation.gap_ratios(rounds, self._confidence(rounds), self.knot_values)
        a_gap_has_moved = ((ratios < self.lowest) | (ratios > self.highest)).any()
        ends = state.is_exploiting & (has_high_regret | a_gap_has_moved)
        precision = (rounds + 1) / (self.beta * self._confidence(rounds + 1))
        limits = precision * exploitation.gaps**2 + self.allowance * self.action_set.rank
        mixture = rarely(
            ~ends,
            lambda old: old.solved(self.action_set.features, exploitation.gaps, limits, self.tolerance),
            exploitation.mixture,
        )
        state = state._replace(is_exploiting=~ends, exploitation=exploitation._replace(mixture=mixture))
        return rarely(ends, BOTWState.next_epoch, state)

    def is_healthy(self, state: BOTWState) -> Array:
        return self.base.is_healthy(state.exploration.base) & jnp.isfinite(state.exploration.leads.sum())
