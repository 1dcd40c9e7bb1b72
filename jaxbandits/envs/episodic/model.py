"""What every MDP is reduced to. A round is an episode, and its regret comes from exact policy evaluation."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbandits.core.checks import is_traced, namespace
from jaxbandits.core.environment import Outcome, World
from jaxbandits.core.module import static
from jaxbandits.core.problem import Episode
from jaxbandits.core.streams import Draws
from jaxbandits.core.units import Conversion, Units
from jaxbandits.envs.stochastic import Coins
from jaxbandits.settings.episodic import (
    EpisodeGaps,
    EpisodicProblem,
    expected_costs,
    int32_range,
    optimality_gaps,
)
from jaxbandits.settings.rows import select_entry, select_row
from jaxbandits.settings.transitions import Transitions, quantile
from jaxbandits_kernels.solvers.numerics import shortcut_if, take
from jaxbandits_kernels.solvers.samplers import uniform_from

# Slot 0 draws the first state. Each step then has these three.
_ACTION = 1
_TRANSITION = 2
_VALUE = 3


def _draw_action(probabilities: Array, draws: Draws, slot: Array) -> Array:
    # A greedy policy seldom has a choice, and without one any fraction gives its action.
    has_no_choice = (probabilities != 0).sum(dtype=jnp.int32) <= 1
    fraction = shortcut_if(has_no_choice, jnp.full((), 0.5, float), lambda _: uniform_from(draws.bits(slot)))
    return quantile(probabilities, fraction)


class MDPWorld(World):
    """The tables have a first axis of one stage per step, or of one stage for all steps."""

    start: Array
    starts: tuple[int, ...] = static()
    transitions: Transitions
    values: Array
    coins: Coins | None
    limits: tuple[float, float]
    gaps: Array

    def context(self, state: None, draws: Draws) -> Array:
        if len(self.starts) == 1:
            return jnp.int32(self.starts[0])
        return quantile(self.start, uniform_from(draws.bits(0)))

    def episode(self, first: Array, policy: Array, draws: Draws) -> Episode:
        def walk(state: Array, step: Array) -> tuple[Array, Episode]:
            transitions, probabilities, outcomes = take(
                (self.transitions, policy, (self.values, self.coins)), step
            )
            action = _draw_action(select_row(probabilities, state), draws, 3 * step + _ACTION)
            next_state = transitions.sample(state, action, uniform_from(draws.bits(3 * step + _TRANSITION)))
            value, coin = jax.tree.map(lambda table: select_entry(table, state, action), outcomes)
            if coin is not None:
                value = jnp.where(coin.toss(draws.bits(3 * step + _VALUE)), self.limits[1], self.limits[0])
            return next_state, Episode(state, action, value, next_state)

        return jax.lax.scan(walk, first, int32_range(len(policy)))[1]

    def excess(self, first: Array, policy: Array) -> Array:
        return take(expected_costs(self.transitions, self.gaps, policy), first)

    def step(self, state: Any, context: Array, action: Array, draws: Draws) -> tuple[Any, Outcome]:
        gaps: Any = EpisodeGaps(context, self.gaps)
        return state, Outcome(self.episode(context, action, draws), self.excess(context, action), gaps)


class Model(NamedTuple):
    """An MDP's checked arrays, in the user's units, with a first axis of stages."""

    start: Any
    transitions: Transitions
    values: Any
    steps: int
    noise: str = "none"
    features: Any = None
    linear_transitions: bool = True
    # How many of the states each step's layer holds; by default all.
    layer_sizes: Any = None

    def problem(self, horizon: int) -> EpisodicProblem:
        states, actions = self.values.shape[1:]
        sizes = np.full(self.steps, states) if self.layer_sizes is None else np.array(self.layer_sizes)
        members = np.arange(states) < sizes[:, None]
        if not is_traced(self.start):
            members[0] &= self.start > 0
        support = self.transitions.quickest_support()
        return EpisodicProblem(
            "episodic",
            horizon,
            actions,
            states,
            self.steps,
            homogeneous=all(len(table) == 1 for table in jax.tree.leaves((self.transitions, self.values))),
            start=self.start,
            members=members,
            starts=tuple(np.flatnonzero(members[0]).tolist()),
            features=self.features,
            linear_transitions=self.linear_transitions,
            transitions=self.transitions.stored_for(support),
            support=support,
        )

    def tables(self, problem: EpisodicProblem) -> tuple[Transitions, Any]:
        """The transitions and the values, in the form that every model of this problem shares."""
        stages = 1 if problem.homogeneous else self.steps
        return jax.tree.map(
            lambda table: namespace(table).broadcast_to(table, (stages, *table.shape[1:])),
            (self.transitions.stored_for(problem.support), self.values),
        )

    def world(self, problem: EpisodicProblem, units: Units, convert: Conversion) -> MDPWorld:
        transitions, values = self.tables(problem)
        return MDPWorld(
            self.start,
            problem.starts,
            transitions,
            convert(values),
            Coins.of((values - units.low) / (units.high - units.low)) if self.noise == "bernoulli" else None,
            (convert(units.low), convert(units.high)),
            optimality_gaps(transitions, units.as_losses(values), self.steps),
        )
