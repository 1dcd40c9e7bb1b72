"""GLR-klUCB."""

from typing import NamedTuple, Self

import jax.numpy as jnp
from jax import Array

from jaxbandits.bandits.change_detector import Hulls
from jaxbandits.bandits.forgetting import Forgetful
from jaxbandits.bandits.index import ArmStatistics
from jaxbandits.bandits.rates import capped, log_horizon
from jaxbandits.core.checks import UNIT, Interval, whole_number
from jaxbandits.core.errors import InputError, one_of
from jaxbandits.core.ignored import GIVEN, Ignored
from jaxbandits.core.learner import Decision
from jaxbandits.core.module import real
from jaxbandits.core.problem import Problem
from jaxbandits.core.units import Signal
from jaxbandits_kernels.solvers.numerics import rarely, take


class GLRState(NamedTuple):
    # The place in the cycle of forced exploration.
    phase: Array
    # For each arm, the rounds since it restarted.
    rounds: Array
    statistics: ArmStatistics
    hulls: Hulls
    restarts: Array


class GLRKLUCB(Forgetful):
    """kl-UCB that forgets an arm when a test finds that its mean has changed, on rewards in [0, 1].

    It opens every cycle of ⌊K/exploration⌋ rounds by pulling each arm in turn, and otherwise follows
    `base`, for which t counts the rounds since each arm restarted. An arm with n rewards since then restarts
    if some split of them has s kl(mean before, mean) + (n − s) kl(mean after, mean) ≥ ln(3 n^1.5 / δ).

    Only splits on the convex hull of the partial sums can have the largest statistic, so only those are
    kept, and the state does not grow.

    Args:
        base: Any index policy on rewards in [0, 1]. The default's threshold is ln t. That of Besson's thesis
            is `KLUCB(log_log=3)`, and that of its code, which gives its figures, is `KLUCB(scale=3)`.
        delta: By default 1/√(R T), where R is K · changes for local restarts, and changes for global.
        exploration: The share of forced rounds; by default 0.05 √(R ln T / T).
        changes: The number of changes that these defaults are tuned to.
        restart: "local" forgets the arm that changed, and "global" all arms.
        every: Both n and s are multiples of this. 1 is the full test, and 10 the paper's in experiments.

    Example:
        >>> learner = jb.bandits.GLRKLUCB(changes=4)

    Guarantee:
        None.

    Departures:
        The test's threshold is the one that the paper recommends in practice; its regret of O(K √(R T ln T))
        needs a larger one. The index has no ln ln t term. A side of the hull keeps only its newest 32
        vertices.

    Reference:
        Besson, Kaufmann, Maillard and Seznec (2022), Efficient change-point detection for tackling
        piecewise-stationary bandits. The other defaults are those of Besson's thesis (2019).
    """

    delta: float = real(Interval(0, 1, open=True), default=None)
    exploration: float = real(UNIT, default=None)
    changes: float = real(Interval(1), default=1.0, indirect=True)
    restart: str = "local"
    every: int = 10
    overridden = (Ignored("changes", delta=GIVEN, exploration=GIVEN),)

    def __post_init__(self) -> None:
        super().__post_init__()
        one_of("GLRKLUCB's restart", self.restart, ("local", "global"))
        self._set("every", whole_number("GLRKLUCB's every", self.every, 1))
        if self.signal is not Signal.REWARDS:
            raise InputError(
                f"GLRKLUCB tests rewards in [0, 1], but {self.base!r} takes {self.signal.value}."
            )

    def resolve(self, problem: Problem) -> Self:
        restarts = self.changes * (problem.actions if self.restart == "local" else 1)
        return self._with_base_tuned_to(problem.horizon, problem).with_defaults(
            delta=(restarts * problem.horizon) ** -0.5,
            exploration=capped(0.05 * (restarts * log_horizon(problem) / problem.horizon) ** 0.5, 1),
        )

    def init(self, problem: Problem, key: Array) -> GLRState:
        return GLRState(
            phase=jnp.int32(0),
            rounds=jnp.zeros(problem.actions, jnp.int32),
            statistics=self.base.empty_statistics(problem),
            hulls=Hulls.empty(problem.actions),
            restarts=jnp.int32(0),
        )

    def act(self, state: GLRState, context: None, key: Array) -> Decision:
        arm, info = self.base.choose(state.statistics.summary(state.rounds), key)
        is_forced = (state.phase < len(state.rounds)) & (self.exploration > 0)
        own_info = {"pulls": state.statistics.pulls, "forced": is_forced, "restarts": state.restarts}
        return Decision(jnp.where(is_forced, state.phase, arm), info | own_info)

    def update(self, state: GLRState, decision: Decision, feedback: Array, key: Array) -> GLRState:
        arm = decision.action
        arms = len(state.rounds)
        terms = self.base.terms_after(take(state.rounds, arm))
        statistics, pulled = state.statistics.record(arm, self.base.counted(feedback, key), terms)
        statistics = self.base.aged(statistics, state.rounds, state.rounds + 1)
        threshold = jnp.log(3 / self.delta) + 1.5 * jnp.log(pulled.pulls.astype(float))
        is_due = pulled.pulls % self.every == 0
        hulls, has_changed = state.hulls.tested(arm, pulled.pulls, pulled.total.high, threshold, is_due)

        def restarted(state: GLRState) -> GLRState:
            forgotten = (jnp.arange(arms, dtype=jnp.int32) == arm) | (self.restart == "global")
            rounds = jnp.where(forgotten, 0, state.rounds)
            return state._replace(
                rounds=rounds,
                statistics=state.statistics.cleared(forgotten, self.base.terms_after(rounds)),
                hulls=state.hulls.cleared(forgotten),
                restarts=state.restarts + 1,
            )

        has_cycled = (state.phase + 2).astype(float) > arms / self.exploration
        phase = jnp.where(has_cycled, 0, state.phase + 1)
        state = GLRState(phase, state.rounds + 1, statistics, hulls, state.restarts)
        return rarely(has_changed, restarted, state)
