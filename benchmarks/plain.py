"""Six learners as a user would write them: plain JAX and the public API, with no thought for our compiler."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.linalg import cho_solve, solve_triangular
from jax.scipy.special import betainc

import jaxbandits as jb

BISECTIONS = 12


class _RidgeLearner(jb.LinearLearner):
    """Its state is the Gram matrix, and the sum of reward times action."""

    def init(self, problem: Any, key: Array) -> tuple[Array, Array]:
        return jnp.eye(problem.dimension), jnp.zeros(problem.dimension)

    def update(self, state: Any, decision: jb.Decision, feedback: Array, key: Array) -> tuple[Array, Array]:
        gram, sums = state
        vector = decision.info["vector"]
        return gram + jnp.outer(vector, vector), sums - feedback * vector


class LinUCB(_RidgeLearner):
    """LinUCB on `jnp.linalg.solve`."""

    alpha: float = 2.0

    def indices(self, gram: Array, sums: Array, actions: Array) -> Array:
        estimate = jnp.linalg.solve(gram, sums)
        variances = jnp.sum(actions.T * jnp.linalg.solve(gram, actions.T), axis=0)
        return actions @ estimate + self.alpha * jnp.sqrt(variances)

    def act(self, state: Any, context: Array, key: Array) -> jb.Decision:
        arm = jnp.argmax(self.indices(*state, context))
        return jb.Decision(arm, {"vector": context[arm]})


class LinUCBByInverse(LinUCB):
    """LinUCB on `jnp.linalg.inv` and `jnp.diag`."""

    def indices(self, gram: Array, sums: Array, actions: Array) -> Array:
        inverse = jnp.linalg.inv(gram)
        variances = jnp.diag(actions @ inverse @ actions.T)
        return actions @ (inverse @ sums) + self.alpha * jnp.sqrt(variances)


class LinTS(_RidgeLearner):
    """Linear Thompson sampling on a Cholesky factor."""

    scale: float = 1.0

    def act(self, state: Any, context: Array, key: Array) -> jb.Decision:
        gram, sums = state
        lower = jnp.linalg.cholesky(gram)
        noise = solve_triangular(lower.T, jax.random.normal(key, sums.shape))
        sample = cho_solve((lower, True), sums) + self.scale * noise
        arm = jnp.argmax(context @ sample)
        return jb.Decision(arm, {"vector": context[arm]})


class FTPL(jb.BanditLearner):
    """Follow the Perturbed Leader, which estimates 1/probability by geometric resampling."""

    eta: float = 0.01
    most_draws: int = 100

    def init(self, problem: Any, key: Array) -> Array:
        return jnp.zeros(problem.actions)

    def leader(self, totals: Array, key: Array) -> Array:
        return jnp.argmin(self.eta * totals - jax.random.exponential(key, totals.shape))

    def act(self, state: Array, context: None, key: Array) -> jb.Decision:
        return jb.Decision(self.leader(state, key))

    def update(self, state: Array, decision: jb.Decision, feedback: Array, key: Array) -> Array:
        def misses(draws: Array) -> Array:
            is_other = self.leader(state, jax.random.fold_in(key, draws)) != decision.action
            return (feedback > 0) & (draws < self.most_draws) & is_other

        draws = jax.lax.while_loop(misses, lambda draws: draws + 1, 1)
        return state.at[decision.action].add(draws * feedback)


class BayesUCB(jb.BanditLearner):
    """Plays the arm with the highest quantile of its Beta posterior, which it finds by bisection."""

    def init(self, problem: Any, key: Array) -> tuple[Array, Array, Array]:
        return jnp.ones(problem.actions), jnp.ones(problem.actions), jnp.zeros(())

    def act(self, state: Any, context: None, key: Array) -> jb.Decision:
        successes, failures, rounds = state
        level = 1 - 1 / (rounds + 2)

        def bisect(_: Array, bracket: tuple[Array, Array]) -> tuple[Array, Array]:
            low, high = bracket
            middle = (low + high) / 2
            is_below = betainc(successes, failures, middle) < level
            return jnp.where(is_below, middle, low), jnp.where(is_below, high, middle)

        bracket = (jnp.zeros_like(successes), jnp.ones_like(successes))
        quantiles, _ = jax.lax.fori_loop(0, BISECTIONS, bisect, bracket)
        return jb.Decision(jnp.argmax(quantiles))

    def update(self, state: Any, decision: jb.Decision, feedback: Array, key: Array) -> Any:
        successes, failures, rounds = state
        arm = decision.action
        return successes.at[arm].add(1 - feedback), failures.at[arm].add(feedback), rounds + 1


class ProjectedGradient(jb.ExpertLearner):
    """Gradient descent on the simplex, with the projection that sorts."""

    eta: float = 0.005

    def init(self, problem: Any, key: Array) -> Array:
        return jnp.full(problem.actions, 1 / problem.actions)

    def act(self, state: Array, context: None, key: Array) -> jb.Decision:
        return jb.Decision(state)

    def update(self, state: Array, decision: jb.Decision, feedback: Array, key: Array) -> Array:
        target = state - self.eta * feedback
        descending = jnp.sort(target)[::-1]
        levels = (jnp.cumsum(descending) - 1) / jnp.arange(1, len(target) + 1)
        kept = jnp.sum(descending > levels)
        return jnp.maximum(target - levels[kept - 1], 0)


class GradientBandit(jb.BanditLearner):
    """A softmax policy that follows the gradient of its reward, with the mean so far as its baseline."""

    step: float = 0.1

    def init(self, problem: Any, key: Array) -> tuple[Array, Array, Array]:
        return jnp.zeros(problem.actions), jnp.zeros(()), jnp.zeros(())

    def act(self, state: Any, context: None, key: Array) -> jb.Decision:
        return jb.Decision(jax.random.categorical(key, state[0]))

    def update(self, state: Any, decision: jb.Decision, feedback: Array, key: Array) -> Any:
        preferences, baseline, rounds = state
        advantage = baseline - feedback
        score = jax.nn.one_hot(decision.action, len(preferences)) - jax.nn.softmax(preferences)
        return preferences + self.step * advantage * score, baseline - advantage / (rounds + 1), rounds + 1
