"""UCBVI: value iteration with upper confidence bounds."""

from collections.abc import Callable, Mapping
from typing import Any, ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxbandits.core.checks import NON_NEGATIVE, float_array, namespace
from jaxbandits.core.corruption import RegretBound, check_excluded
from jaxbandits.core.learner import Decision
from jaxbandits.core.module import real
from jaxbandits.core.problem import Episode, Problem
from jaxbandits.mdp.base import Bernstein, TabularOptimisticLearner, log_union_bound
from jaxbandits.mdp.tables import add_along_episode, greedy_policy_and_values
from jaxbandits.settings.episodic import EpisodicProblem, int32_range
from jaxbandits.settings.transitions import TransitionTable
from jaxbandits_kernels.solvers.numerics import KahanSum, in_batch, rarely, take
from jaxbandits_kernels.solvers.samplers import random_argmax

# A product with rows of this length costs much more than a test of whether it is needed.
_FEWEST_SLOTS_TO_SKIP = 16


class UCBVIState(NamedTuple):
    """Counts and totals have one stage per step, or one for all steps if the MDP is homogeneous."""

    transitions: TransitionTable
    # For each pair, both parts of a compensated Σ r, and Σ r (1 − r). A variance follows from that
    # accurately near either bound. As one table they stay out of a GPU thread's registers.
    totals: Array
    steps_left: Array


def _with_reward(totals: Array, reward: Array) -> Array:
    # Beside a large penalty, the other rewards differ by less than a plain total's rounding.
    high, low, products = totals
    return jnp.stack([*KahanSum(high, low).plus(reward), products + reward * (1 - reward)])


class UCBVI(TabularOptimisticLearner):
    """Plans optimistically in the empirical MDP before each episode, on rewards in [0, 1].

    Backwards over the H steps, V(s) = min(steps left, max Q). Q(s, a) is infinite before the first visit to
    (s, a). After n visits, with L = ln(5 S A T H/δ), it is r̂ + P̂ V plus one of two bonuses:

    - Bernstein's, √(2 m σ²/n) + u m/(n + m). σ² is the empirical variance of r plus that of V(s′), and
      u = 1 + max V − r̂ − P̂ V is the most that an unseen outcome could add. The confidence level is
      m = max(m₀ − ln(A n), m₀/10), with m₀ = bernstein · L, and ln taken as linear between powers of 2.
    - Hoeffding's, bonus · H L/√n, if `bonus` is given or the constants are the published ones.

    Counts are pooled over the steps, as in the paper, when the MDP is the same at each. Otherwise the S of
    the guarantee counts the states of all steps.

    Args:
        bernstein: By default 0.35, which leaves a wrong action for good in about 1% of runs on two coins.
            A world without noise needs none.
        bonus: Published, 7, which keeps every value at its cap for (7 H L)² visits.
        delta: The confidence level δ.
        log_factor: L, in place of the value above.
        corruption: θ, the sum of the episodes' corruptions to withstand, on returns scaled to [0, 1]. It adds
            Hθ/n to Q. Within it, regret is of order √(S A t) + S² A + S A θ, up to powers of H. The
            published bonus is then 2 H √(2 L/n), with L = ln(64 S A H T²/δ).
        excluded: A policy never to play, as a (steps, states) table of actions, with −1 for states not to
            count. It then plans once for each other state, in the leave-one-policy-out MDP of the thesis.
        constants: "practical" or "published".

    Example:
        >>> learner = jb.mdp.UCBVI()

    Guarantee:
        Regret Õ(√(H³ S A T) + H² S² A) over T episodes of a fixed MDP, with high probability, with the
        published bonus.

    Departures:
        The default bonus has the variance term of the paper's UCBVI-BF with m for its logarithm, and u in
        place of its terms in H/n. Rewards are estimated rather than known. Values are capped by the steps
        left rather than by H, and neither Q nor its bonus has a cap of its own. The policy is greedy for that
        Q, mixing uniformly over exact ties.

    Reference:
        Azar, Osband and Munos (2017), Minimax regret bounds for reinforcement learning; the published
        constants are their UCBVI-CH's.
        `corruption` and `excluded` are after Wei, Dann and Zimmert (2022), A model selection approach for
        corruption robust reinforcement learning.
    """

    corruption: float | None = real(NON_NEGATIVE, default=None)
    excluded: Any = None
    presets: ClassVar[Mapping[str, Mapping[str, float]]] = {
        "practical": {"bernstein": 0.35},
        "published": {"bonus": 7},
    }

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.excluded is not None:
            self._set("excluded", float_array("UCBVI's excluded", self.excluded, 2))

    def resolve(self, problem: Problem) -> Self:
        check_excluded(self, problem)
        events = problem.states * problem.actions * problem.horizon * problem.steps
        learner = self
        if self.constants == "published" and self.corruption is not None:
            learner = self.with_defaults(
                log_factor=log_union_bound(64 * events * problem.horizon, self.delta)
            )
            learner = learner.with_defaults(bonus=(8 / learner.log_factor) ** 0.5)
        learner = super(UCBVI, learner).resolve(problem)
        return learner.with_defaults(log_factor=log_union_bound(5 * events, self.delta))

    def init(self, problem: Problem, key: Array) -> UCBVIState:
        assert isinstance(problem, EpisodicProblem)
        pairs = (1 if problem.homogeneous else problem.steps, problem.states, problem.actions)
        slots = problem.support.targets(problem.states, problem.actions).shape[-1]
        counts = jnp.zeros((*pairs, slots), int)
        steps_left = jnp.arange(problem.steps, 0, -1.0)
        return UCBVIState(TransitionTable(counts, problem.support), jnp.zeros((*pairs, 3)), steps_left)

    def _backup(self, state: UCBVIState, stage: ArrayLike) -> Callable[[Array], Array]:
        """The function from the next step's V to Q, by the counts of one stage."""
        steps = len(state.steps_left)
        stages, _, actions, _ = state.totals.shape
        counts, totals = take(state[:2], stage)
        high, low, products = jnp.moveaxis(totals, -1, 0)
        visits = counts.table.sum(-1).astype(float)
        share = 1 / jnp.maximum(visits, 1)
        means = (high + low) * share
        bonuses = jnp.where(visits > 0, 0, jnp.inf)
        if self.corruption is not None:
            bonuses += steps * self.corruption * share
        # Probabilities are worth storing only if every step reads them, and they stay in the cache.
        is_stored = stages == 1 and not counts.has_long_rows
        if not counts.has_long_rows:
            table = counts.table.astype(float) * (share[..., None] if is_stored else 1)
            counts = TransitionTable(table, counts.support)

        def expect(*values: Array) -> list[Array]:
            return [sums if is_stored else share * sums for sums in counts.expect_where(visits > 0, *values)]

        if self.has_hoeffding_bonus:
            rewards = means + bonuses + self.bonus * steps * self.log_factor * jnp.sqrt(share)
            return lambda next_values: rewards + expect(next_values)[0]

        bernstein = Bernstein.of(self.bernstein * self.log_factor, share, actions)
        # 1 − means, with the digits that a mean near 1 has lost.
        losses = (jnp.maximum(visits, 1) - high - low) * share
        noise = means * losses - products * share
        # The bound is linear in the mean, so this step's share of it is taken once.
        most = 1 + bonuses - bernstein.shrinkage * losses

        def moments(shortfalls: Array) -> list[Array]:
            if counts.table.shape[-1] < _FEWEST_SLOTS_TO_SKIP:
                return expect(shortfalls, shortfalls**2)
            # No state falls short after the last step, or while all are at the cap.
            zeros = [jnp.zeros_like(share)] * 2
            return rarely((shortfalls != 0).any(), lambda _: expect(shortfalls, shortfalls**2), zeros)

        def optimistic(next_values: Array) -> Array:
            best_value = next_values.max()
            shortfall, squares = moments(best_value - next_values)
            return most + best_value - bernstein.bound(shortfall, noise + squares - shortfall**2)

        return optimistic

    def plan(self, state: UCBVIState, is_forbidden: Array | None = None) -> tuple[Array, Array]:
        """The policy, (steps, states, actions), and its optimistic values, (steps, states)."""
        steps = len(state.steps_left)
        stages, states = state.totals.shape[:2]
        pooled = self._backup(state, 0) if stages == 1 else None

        def back_up(next_values: Array, step: Array) -> tuple[Array, tuple[Array, Array]]:
            q = (pooled or self._backup(state, step))(next_values)
            if is_forbidden is not None:
                q = jnp.where(take(is_forbidden, step), -jnp.inf, q)
            policy, values = greedy_policy_and_values(q, take(state.steps_left, step))
            return values, (policy, values)

        return jax.lax.scan(back_up, jnp.zeros(states), int32_range(steps), reverse=True)[1]

    def act(self, state: UCBVIState, context: Array, key: Array) -> Decision:
        def value_without(is_forbidden: Array) -> Array:
            return take(self.plan(state, is_forbidden)[1][0], context)

        is_forbidden = None
        if self.excluded is not None:
            is_forbidden = _best_to_forbid(value_without, self.excluded, state.totals.shape[2], key)
        policy, values = self.plan(state, is_forbidden)
        return Decision(policy, {"values": values})

    def update(self, state: UCBVIState, decision: Decision, feedback: Episode, key: Array) -> UCBVIState:
        counts = state.transitions
        pairs = (feedback.states, feedback.actions)
        slots = jax.vmap(counts.support.slot_of)(*pairs, feedback.next_states)
        return state._replace(
            transitions=TransitionTable(add_along_episode(counts.table, (*pairs, slots)), counts.support),
            totals=add_along_episode(state.totals, pairs, feedback.values, _with_reward),
        )

    def optimistic_value(self, state: UCBVIState, context: Array) -> Array:
        return take(self.plan(state)[1][0], context) / len(state.steps_left)

    def regret_rate(self, problem: Problem, rounds: ArrayLike) -> Array:
        share = _pairs(problem) * self.log_factor / rounds
        return jnp.minimum(jnp.sqrt(problem.steps * share) + problem.steps * problem.states * share, 1)

    def regret_bound(self, problem: Problem) -> RegretBound:
        # Without Hoeffding's bonus, the noise of the returns is still there.
        width = namespace(self).maximum(self.bonus * self.log_factor, 1) if self.has_hoeffding_bonus else 1
        pairs = _pairs(problem)
        return RegretBound("a", 4 * pairs * width**2, pairs, problem.states * pairs)


def _pairs(problem: Problem) -> int:
    """The number of state-action pairs that have counts of their own."""
    return problem.states * problem.actions * (1 if problem.homogeneous else problem.steps)


def _best_to_forbid(
    value_without: Callable[[Array], Array], excluded: Array, actions: int, key: Array
) -> Array:
    """A (steps, states, actions) mask of the one action of `excluded` whose loss costs the least value.

    The leave-one-policy-out MDP (Appendix C.3.5 of the thesis) begins by choosing one copy of the MDP for
    each step and state, in which that policy's action there is forbidden. The copies share their samples, so
    to plan in it is to plan in each copy and take the best. States where `excluded` is −1 have no copy, and
    without any nothing is forbidden.
    """
    places = int32_range(excluded.size)
    flat = excluded.ravel().astype(jnp.int32)
    entries = int32_range(excluded.size * actions).reshape(*excluded.shape, actions)

    def entry_of(place: Array) -> Array:
        return place * actions + take(flat, place)

    def choose(_: Array) -> Array:
        values = in_batch(lambda place: value_without(entries == entry_of(place)), places)
        return entry_of(random_argmax(key, jnp.where(flat >= 0, values, -jnp.inf)))

    return entries == rarely((flat >= 0).any(), choose, jnp.int32(-1))
