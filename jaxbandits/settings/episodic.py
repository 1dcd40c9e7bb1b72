"""What an episodic MDP tells its learners, exact planning in it, and the best fixed policy in hindsight."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbandits.core.checks import is_traced
from jaxbandits.core.comparators import Tracker
from jaxbandits.core.errors import InputError
from jaxbandits.core.module import static
from jaxbandits.core.problem import SUM_TOLERANCE, Problem
from jaxbandits.settings.supports import EveryState, Successors, Support, quickest_support
from jaxbandits.settings.transitions import Transitions
from jaxbandits_kernels.solvers.numerics import KahanSum, take

# Each copy of an MDP divides its rows by their sums again, which moves their last digits.
_ROUNDING = 1e-12


def int32_range(count: int) -> Array:
    """`jnp.arange` in int32, which stays the type of indices in either precision."""
    return jnp.arange(count, dtype=jnp.int32)


def expected_costs(transitions: Transitions, costs: Array, policy: Array) -> Array:
    """The sum of `costs` that `policy` expects along its way, from each first state."""

    def back_up(next_values: Array, step: Array) -> tuple[Array, None]:
        stage, cost, probabilities = take((transitions, costs, policy), step)
        return stage.expect_under(probabilities, cost, next_values), None

    last_costs = (policy[-1] * costs[-1]).sum(-1)
    return jax.lax.scan(back_up, last_costs, int32_range(len(policy) - 1), reverse=True)[0]


def occupancies(transitions: Transitions, start: Array, policy: Array) -> Array:
    """The probability of each step, state and action under `policy`."""
    if isinstance(transitions.quickest_support(), Successors):
        # Following the lists backwards would be a scatter, which takes one entry at a time.
        transitions = transitions.stored_for(EveryState())

    def advance(state_probabilities: Array, step: Array) -> tuple[Array, Array]:
        pairs = state_probabilities[:, None] * take(policy, step)
        return jax.linear_transpose(take(transitions, step).expect, state_probabilities)(pairs)[0], pairs

    return jax.lax.scan(advance, jnp.asarray(start), int32_range(len(policy)))[1]


def optimal_q(transitions: Transitions, costs: Array, steps: int) -> Array:
    """The optimal Q table, (steps, states, actions), for costs with one stage per step or one for all."""
    if not is_traced((transitions, costs)):
        tables = [np.zeros(costs.shape[1:])]
        for step in reversed(range(steps)):
            stage, cost = jax.tree.map(
                lambda stages, step=step: stages[step % len(stages)], (transitions, costs)
            )
            tables.append(cost + stage.expect(tables[-1].min(-1)))
        return np.stack(tables[:0:-1])  # type: ignore[return-value]

    def back_up(next_values: Array, step: Array) -> tuple[Array, Array]:
        stage, cost = take((transitions, costs), step)
        table = cost + stage.expect(next_values)
        return table.min(-1), table

    return jax.lax.scan(back_up, jnp.zeros(costs.shape[1]), int32_range(steps), reverse=True)[1]


def optimality_gaps(transitions: Transitions, losses: Array, steps: int) -> Array:
    """Q*(s, a) − V*(s) at each step. A policy's regret is the expected sum of these along its way."""
    table = optimal_q(transitions, losses, steps)
    return table - table.min(-1, keepdims=True)


class EpisodeGaps(NamedTuple):
    """An episode's `excess_by_action`."""

    first_state: Array
    gaps: Array


class BestPolicy(Tracker):
    """Sums the gaps of the episodes that began in each first state, and plans against those sums."""

    transitions: Transitions
    starts: tuple[int, ...] = static()
    shape: tuple[int, ...] = static()

    def init(self) -> KahanSum:
        return KahanSum.zeros((len(self.starts), *self.shape))

    def update(
        self, totals: KahanSum, by_action: EpisodeGaps, excess_of: Callable[[Array], Array]
    ) -> KahanSum:
        is_start = jnp.array(self.starts, jnp.int32) == by_action.first_state
        return totals.plus(jnp.where(is_start[:, None, None, None], by_action.gaps[None], 0))

    def total(self, totals: KahanSum) -> KahanSum:
        def least(start: tuple[Array, Array]) -> Array:
            first_state, gaps = start
            return take(optimal_q(self.transitions, gaps, self.shape[0])[0], first_state).min()

        best = jax.lax.map(least, (jnp.array(self.starts, jnp.int32), totals.high + totals.low)).sum()
        return KahanSum(best, jnp.zeros_like(best))


class EpisodicProblem(Problem, kw_only=True):
    """An MDP whose states at each step form a layer. Learners read only what their papers grant them.

    Attributes:
        start: The distribution of the first state.
        members: Which states belong to each step's layer, (steps, states).
        starts: The states of the first layer.
        features: (stages, states, actions, d), in which every policy's Q is linear. None means one-hot.
        linear_transitions: Whether the transitions are linear in the features too.
        transitions: The true ones, for a simulator or a baseline that knows them. None if they change.
        support: The transitions that can occur. It saves work on a table of counts, and changes no play.
    """

    start: Any
    members: Any
    starts: tuple[int, ...] = static(kw_only=True)
    features: Any = None
    linear_transitions: bool = True
    transitions: Transitions | None = None
    support: Support = static(default=EveryState(), kw_only=True)

    @property
    def dimension(self) -> int:
        return self.states * self.actions if self.features is None else self.features.shape[-1]

    @property
    def layered_states(self) -> Any:
        """|X| in the papers on layered MDPs: the states of all layers, with the terminal one."""
        return self.members.sum() + 1

    def admits(self, play: Array) -> Array:
        return ((play >= 0).all(-1) & (abs(play.sum(-1) - 1) < SUM_TOLERANCE)).all()

    def known_transitions(self, user: str) -> Transitions:
        if self.transitions is None:
            raise InputError(f"{user} needs transitions and a start that never change, but this MDP's do.")
        return self.transitions

    def check_linear_transitions(self, user: str) -> None:
        if not self.linear_transitions:
            raise InputError(
                f"{user} needs a linear MDP, but these transitions are not linear in the features. "
                "Leave the features out for one-hot ones, or use DilatedLinearQ, which needs only a linear Q."
            )

    def tracker(self, switches: int | None) -> Tracker | None:
        if switches is None:
            return None
        if switches:
            raise InputError("In an MDP, comparator must be 'static', 'dynamic' or jb.Fixed(policy).")
        user = "The comparator 'static', unlike 'dynamic',"
        return BestPolicy(self.known_transitions(user), self.starts, self.mix_shape)

    def shared_with(self, other: Problem) -> Problem | None:
        if not isinstance(other, EpisodicProblem) or self.mix_shape != other.mix_shape:
            return None
        if not _are_equal(self.features, other.features):
            return None
        support = self.support
        if support != other.support:
            sizes = (self.states, self.actions)
            support = quickest_support(support.mask(*sizes) | other.support.mask(*sizes))
        is_alike = support == self.support == other.support
        is_fixed = is_alike and _are_equal((self.transitions, self.start), (other.transitions, other.start))
        return self.replace(
            homogeneous=self.homogeneous and other.homogeneous,
            start=self.start if _are_equal(self.start, other.start) else (self.start + other.start) / 2,
            members=self.members | other.members,
            starts=tuple(sorted({*self.starts, *other.starts})),
            linear_transitions=self.linear_transitions and other.linear_transitions,
            transitions=self.transitions if is_fixed else None,
            support=support,
        )


def _are_equal(first: Any, second: Any) -> bool:
    """Whether two trees of arrays are known to be equal but for rounding. One stage stands for all stages."""
    ours, our_form = jax.tree.flatten(first)
    theirs, their_form = jax.tree.flatten(second)
    return str(our_form) == str(their_form) and all(
        one is other
        or (
            not is_traced((one, other))
            and one.shape[1:] == other.shape[1:]
            and abs(one - other).max() <= _ROUNDING
        )
        for one, other in zip(ours, theirs, strict=True)
    )
