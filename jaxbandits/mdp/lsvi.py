"""Optimistic least-squares value iteration, which LSVI-UCB and the policy cover share."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxbandits.core.problem import Episode
from jaxbandits.mdp.features import Features, features_of, for_each_step
from jaxbandits.mdp.tables import greedy_policy_and_values, steps_left, update_entry
from jaxbandits.settings.episodic import EpisodicProblem, int32_range
from jaxbandits_kernels.solvers.numerics import at_least, take


class LSVIState(NamedTuple):
    """For each step, all that a ridge regression of r + V(s′) needs, whatever V is. No history is reread."""

    features: Features
    design: Any
    # Σ r φ, Σ r² φ, and for each next state the sum of the φ that led to it.
    rewards: Array
    squares: Array
    arrivals: Array
    episodes: Array

    @classmethod
    def start(cls, problem: EpisodicProblem, regulariser: ArrayLike, table: Any) -> "LSVIState":
        features = features_of(problem, table)
        steps = problem.steps
        zeros = jnp.zeros((steps, problem.dimension))
        arrivals = jnp.zeros((steps, problem.states, problem.dimension))
        design = for_each_step(features.ridge(regulariser), steps)
        return cls(features, design, zeros, zeros, arrivals, jnp.int32(0))

    def add(self, episode: Episode, weight: ArrayLike = 1.0) -> "LSVIState":
        def add_step(arrivals: Array, visit: Any) -> tuple[Array, Any]:
            step, design, rewards, squares, (state, action, reward, next_state) = visit
            vector = take(self.features, step).vector(state, action)
            arrivals = update_entry(arrivals, step, next_state, lambda total: total + weight * vector)
            sums = (rewards + weight * reward * vector, squares + weight * reward**2 * vector)
            return arrivals, (design.add(jnp.sqrt(weight) * vector)[0], *sums)

        visits: Any = (int32_range(len(self.rewards)), self.design, self.rewards, self.squares, episode)
        arrivals, (design, rewards, squares) = jax.lax.scan(add_step, self.arrivals, visits)
        return LSVIState(self.features, design, rewards, squares, arrivals, self.episodes + 1)

    def squared_widths(self) -> Array:
        """‖φ(s, a)‖² under each step's inverse design."""
        steps = (int32_range(len(self.rewards)), self.design)
        return jax.lax.map(lambda step: take(self.features, step[0]).squared_widths(step[1]), steps)

    def plan(self, optimistic: Callable[["StepRegression", Array], Array]) -> tuple[Array, Array]:
        """The greedy policy for Q = `optimistic(a step's fit, the next V)`, and its clipped values."""
        steps, states, _ = self.arrivals.shape

        def back_up(next_values: Array, step: Array) -> tuple[Array, tuple[Array, Array]]:
            q = optimistic(StepRegression(*take(self[:-1], step)), next_values)
            policy, values = greedy_policy_and_values(q, steps_left(steps, step))
            values = at_least(values, 0)
            return values, (policy, values)

        return jax.lax.scan(back_up, jnp.zeros(states), int32_range(steps), reverse=True)[1]


class StepRegression(NamedTuple):
    """One step of an `LSVIState`. Its methods give a table of all states and actions."""

    features: Features
    design: Any
    rewards: Array
    squares: Array
    arrivals: Array

    def backup(self, next_values: Array) -> Array:
        """The ridge estimate of r + V(s′)."""
        return self.features.values(self.design.solve(self.rewards + next_values @ self.arrivals))

    def squared_widths(self) -> Array:
        return self.features.squared_widths(self.design)
