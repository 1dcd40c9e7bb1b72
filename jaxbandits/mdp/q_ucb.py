"""Q-UCB: Q-learning with upper confidence bounds."""

from collections.abc import Mapping
from typing import ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxbandits.core.learner import Decision
from jaxbandits.core.problem import Episode, Problem
from jaxbandits.mdp.base import Bernstein, TabularOptimisticLearner, log_union_bound
from jaxbandits.mdp.tables import greedy, steps_left, update_entry
from jaxbandits.settings.episodic import int32_range
from jaxbandits.settings.rows import select_row
from jaxbandits_kernels.solvers.numerics import take


class QUCBState(NamedTuple):
    """Each has an entry for every step, state and action. Some have the last two on one axis."""

    q: Array
    visits: Array
    policy: Array
    # For Bernstein's bonus: the mean shortfall of the targets from the steps left, and their variance.
    shortfalls: Array
    variances: Array


class QUCB(TabularOptimisticLearner):
    """Acts greedily on a Q table that it updates along each episode, with no model, on rewards in [0, 1].

    On the n-th visit to (h, s, a), a mean moves by a share (H + 1)/(H + n) towards the target r + V(s′),
    where V = min(steps left, max Q). Q is that mean plus one of two bonuses, with L = ln(S A T H/δ):

    - Bernstein's, √(2 m σ²/n) + u m/(n + m), with m as in `UCBVI`. σ²/n estimates the variance of the mean
      from the targets' past prediction errors, and u is the steps left less the mean.
    - Hoeffding's, if `bonus` is given or the constants are the published ones. Each target gains
      bonus · √(H³ L/n).

    Args:
        bernstein: By default 0.4. It is more than `UCBVI`'s, since the mean forgets.
        bonus: The paper leaves it open, and "published" takes 1, which keeps every value at its cap for H L
            visits or more.
        delta: The confidence level δ.
        log_factor: L, in place of the value above.
        constants: "practical" or "published".

    Example:
        >>> learner = jb.mdp.QUCB()

    Guarantee:
        Regret Õ(√(H⁵ S A T)) over T episodes of a fixed MDP, with high probability, for a large enough
        `bonus`.

    Departures:
        The default bonus has the variance term of the paper's UCB-Bernstein with m for its logarithm, and u
        in place of its other terms. Q starts at, and V is capped by, the steps left rather than H. The policy
        mixes uniformly over exact ties.

    Reference:
        Jin, Allen-Zhu, Bubeck and Jordan (2018), Is Q-learning provably efficient? The published constants
        are their UCB-Hoeffding's.
    """

    presets: ClassVar[Mapping[str, Mapping[str, float]]] = {
        "practical": {"bernstein": 0.4},
        "published": {"bonus": 1},
    }

    def resolve(self, problem: Problem) -> Self:
        events = problem.states * problem.actions * problem.horizon * problem.steps
        return super().resolve(problem).with_defaults(log_factor=log_union_bound(events, self.delta))

    def init(self, problem: Problem, key: Array) -> QUCBState:
        caps = steps_left(problem.steps, int32_range(problem.steps))[:, None, None]
        q = jnp.broadcast_to(caps, problem.mix_shape)
        visits = jnp.zeros((problem.steps, problem.states * problem.actions), jnp.int32)
        return QUCBState(
            q,
            visits,
            jnp.full(q.shape, 1 / problem.actions),
            jnp.zeros(visits.shape),
            jnp.zeros(visits.shape),
        )

    def act(self, state: QUCBState, context: Array, key: Array) -> Decision:
        return Decision(state.policy, {"q": state.q})

    def update(self, state: QUCBState, decision: Decision, feedback: Episode, key: Array) -> QUCBState:
        def learn(carry: tuple[QUCBState, Array], visit: tuple[Array, Episode]) -> tuple[tuple, None]:
            return self._after_visit(*carry, *visit), None

        visits = (int32_range(len(state.q)), feedback)
        (state, _), _ = jax.lax.scan(learn, (state, jnp.zeros(())), visits, reverse=True)
        return state

    def _after_visit(
        self, state: QUCBState, next_value: Array, step: Array, visit: Episode
    ) -> tuple[QUCBState, Array]:
        """The state after one step's visit, and the visited state's V from before it."""
        steps, _, actions = state.q.shape
        visited, action, reward, _ = visit
        pair = visited * actions + action
        q = select_row(take(state.q, step), visited)
        count = select_row(take(state.visits, step), pair) + 1
        share = 1 / count.astype(float)
        cap = steps_left(steps, step)
        rate = (steps + 1) / (steps + count.astype(float))
        if self.has_hoeffding_bonus:
            target = reward + next_value + self.bonus * jnp.sqrt(steps**3 * self.log_factor * share)
            new_q = (1 - rate) * select_row(q, action) + rate * target
        else:
            mean = select_row(take(state.shortfalls, step), pair)
            variance = select_row(take(state.variances, step), pair)
            prediction_error = (1 - reward) + (cap - 1 - next_value) - mean
            mean += rate * prediction_error
            variance += share * (jnp.where(count > 1, prediction_error**2, 0) - variance)
            # The mean favours recent targets, so it varies this much more than their plain mean.
            inflation = rate * count.astype(float) * (steps + 1) / (2 * steps + 1)
            bernstein = Bernstein.of(self.bernstein * self.log_factor, share, actions)
            new_q = cap - bernstein.bound(mean, inflation * variance)
            state = state._replace(
                shortfalls=update_entry(state.shortfalls, step, pair, lambda _: mean),
                variances=update_entry(state.variances, step, pair, lambda _: variance),
            )
        probabilities = greedy(jnp.where(int32_range(actions) == action, new_q, q))
        state = state._replace(
            q=update_entry(state.q.reshape(steps, -1), step, pair, lambda _: new_q).reshape(state.q.shape),
            visits=update_entry(state.visits, step, pair, lambda _: count),
            policy=update_entry(state.policy, step, visited, lambda _: probabilities),
        )
        return state, jnp.minimum(q.max(), cap)

    def optimistic_value(self, state: QUCBState, context: Array) -> Array:
        return jnp.minimum(take(state.q[0], context).max() / len(state.q), 1)

    def regret_rate(self, problem: Problem, rounds: ArrayLike) -> Array:
        share = float(problem.steps**2 * problem.states * problem.actions) / rounds
        return jnp.minimum(jnp.sqrt(problem.steps * share * self.log_factor) + share, 1)
