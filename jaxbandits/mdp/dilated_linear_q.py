"""Policy optimisation with dilated bonuses, for a linear Q and a simulator."""

import math
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxbandits.core.checks import is_traced, namespace
from jaxbandits.core.errors import InputError
from jaxbandits.core.ignored import Ignored
from jaxbandits.core.learner import Decision
from jaxbandits.core.problem import Episode, Problem
from jaxbandits.mdp.dilated import DilatedLearner, GeometricResampling, PastReturns, Weights, as_count, fitted
from jaxbandits.mdp.features import Features, Whitening, features_of
from jaxbandits.mdp.tables import add_along_episode
from jaxbandits.settings.episodic import EpisodicProblem, int32_range, occupancies
from jaxbandits.settings.rows import select_entry, select_row
from jaxbandits.settings.transitions import Transitions, quantile
from jaxbandits_kernels.solvers.numerics import in_batch, take
from jaxbandits_kernels.solvers.samplers import random_bits, uniform_from

_MOST_TRAJECTORIES = 10**8
# The adaptive rate is η at this σ.
_USUAL_SPREAD = 0.25
# A poor policy may have steady returns. Without this share of its loss in σ, the rate then grows so high that
# one unlucky episode ends all exploration.
_SPREAD_OF_LOSS = 0.125
# Keeps the rate finite while nothing is lost.
_FIRST_SQUARE = 1e-8


class DilatedLinearQState(NamedTuple):
    weights: Weights
    features: Features
    simulator: Transitions
    start: Array
    past: PastReturns
    # For the adaptive rate: the sum over episodes of the mean square of Lₕ/H.
    squares: Array


def _uniform_at(key: Array, row: ArrayLike, column: ArrayLike) -> Array:
    """The uniform number at this address. Row 0 serves the bonuses, and each later row one trajectory."""
    return uniform_from(random_bits(key, row, column))


class DilatedLinearQ(DilatedLearner, Whitening):
    """Exponential weights in each state, on estimates of Q less a bonus that grows with depth.

    After each episode, M N simulated trajectories give Σ⁺ ≈ (γI + Σ)⁻¹ for each step, by
    GeometricResampling. Q is estimated as φᵀ Σ⁺ φₕ Lₕ, where Lₕ is the loss from step h on. The bonus is
    B(s, a) = b(s, a) + (1 + dilation) B(s′, a′), for one simulated s′ and a′, where
    b = β ‖φ(s, a)‖² + β E ‖φ(s, ·)‖² under Σ⁺. The policy is ∝ exp(−η Σ (Q − B)). A world without features
    gets one-hot ones. The transitions must not change.

    Args:
        eta, gamma, beta: Practical, η = eta_scale/(H √(d T)), γ = gamma_scale/√(d T) and
            β = beta_scale · H γ, with scales of 30, 1 and 0.02. Published, they are
            Theorem 26's times the scales. Either default γ is at most 1/2.
        dilation: By default 1/H. 0 gives plain bonuses, and `beta=0` gives none.
        repeats, terms: M and N, rounded up. Practical, 1 and 6/γ, so an episode costs order √T steps.
            The published ones, whose product passes 10²⁴ at T = 10,000, are refused unless `exact`.
        baseline: Whether to subtract from Lₕ its mean over recent episodes. Practical, true.
        adaptive: Whether η and β follow the losses seen, not their bounds. With ℓ the recent mean loss of a
            step, β is then multiplied by ℓ, and η divided by 4σ. σ² is (ℓ/8)² plus the mean square of Lₕ/H,
            less any baseline, over all steps so far. Practical, true with a baseline unless `eta` is given.
        whiten: Whether to whiten the features, so that their units do not matter. Practical, true.
        exact: Use (γI + Σ)⁻¹ itself and the mean of B, from the true transitions, in place of all sampling.
        constants: "practical" or "published".

    Example:
        >>> dilated, plain = jb.mdp.DilatedLinearQ(), jb.mdp.DilatedLinearQ(dilation=0)

    Guarantee:
        Expected regret Õ(H² (d T)^(2/3)) against any fixed sequence of losses, with the published constants,
        if every policy's Q is linear in d features.

    Departures:
        Practical constants, a baseline, adaptive η and β, and whitened features by default. The baseline
        takes most of the variance out of the estimates, but γ then biases them towards it rather than towards
        0, so they are no longer optimistic. B is tabulated from the last step back, which the source shows to
        be the same as its recursion. Since Σ⁺ is not symmetric, its quadratic forms are clipped at 0.

    Reference:
        Luo, Wei and Lee (2021), Policy optimization in adversarial MDPs: improved exploration via dilated
        bonuses; Chen-Yu Wei (2022), Robust and Adaptive Online Decision Making, Algorithms 26 to 28 and
        Theorem 26.
    """

    exact: bool = False
    adaptive: bool | None = None
    overridden = (*DilatedLearner.overridden, Ignored("repeats", "terms", exact=True))
    presets: ClassVar[Mapping[str, Mapping[str, float]]] = {
        "practical": {"eta_scale": 30, "gamma_scale": 1, "beta_scale": 0.02},
        "published": {"eta_scale": 1, "gamma_scale": 1, "beta_scale": 1},
    }

    def is_tuned_to_horizon(self, problem: Problem) -> bool:
        if self.exact:
            return any(field is None for field in (self.eta, self.gamma, self.beta))
        return super().is_tuned_to_horizon(problem)

    def resolve(self, problem: Problem) -> Self:
        assert isinstance(problem, EpisodicProblem)
        problem.known_transitions("DilatedLinearQ's simulator")
        learner = super().resolve(problem).with_features(problem)
        xp = namespace(self)
        learner = learner.with_defaults(
            adaptive=learner.baseline and self.constants == "practical" and self.eta is None
        )
        steps = problem.steps
        size = float(problem.dimension * problem.horizon)
        if self.constants == "published":
            gamma = xp.minimum(learner.gamma_scale * size ** (-2 / 3), 0.5)
            beta = steps * size ** (-1 / 3)
            learner = learner.with_defaults(gamma=gamma, beta=learner.beta_scale * beta)
            gamma_limit = learner.gamma * min(1 / 2, 1 / (12 * beta * steps))
            eta = xp.minimum(gamma_limit, 3 * beta / (8 * steps)) / steps
            counts = learner._printed_counts(24, 1 / (steps**3 * problem.horizon), size * steps)
        else:
            learner = learner.with_defaults(gamma=xp.minimum(learner.gamma_scale / math.sqrt(size), 0.5))
            learner = learner.with_defaults(beta=learner.beta_scale * steps * learner.gamma)
            eta = 1 / (steps * math.sqrt(size))
            counts = {"repeats": 1, "terms": xp.ceil(6 / learner.gamma)}
        learner = learner.with_defaults(eta=learner.eta_scale * eta)
        if self.exact:
            return learner
        learner = learner.with_defaults(**counts)
        trajectories = learner.repeats * learner.terms
        if not is_traced(trajectories) and trajectories > _MOST_TRAJECTORIES:
            raise InputError(
                f"{self!r} would simulate {trajectories:.2g} trajectories in each episode, but at most "
                f"{_MOST_TRAJECTORIES:.0e} are allowed. Use constants='practical', set repeats= and terms=, "
                "or pass exact=True."
            )
        return learner

    def init(self, problem: Problem, key: Array) -> DilatedLinearQState:
        assert isinstance(problem, EpisodicProblem)
        simulator = jax.tree.map(jnp.asarray, problem.transitions)
        return DilatedLinearQState(
            Weights.start(problem),
            features_of(problem, self.features),
            simulator,
            jnp.asarray(problem.start),
            PastReturns.start(problem),
            jnp.full((), _FIRST_SQUARE),
        )

    def act(self, state: DilatedLinearQState, context: Array, key: Array) -> Decision:
        return Decision(
            state.weights.policy, {"estimates": state.weights.estimates, "bonuses": state.weights.bonuses}
        )

    def inverses(self, state: DilatedLinearQState, key: Array) -> Array:
        """Σ⁺ for each step, under the current policy. With one-hot features, its diagonal."""
        policy = state.weights.policy
        features = state.features
        steps = int32_range(len(policy))
        if self.exact:
            probabilities = occupancies(state.simulator, state.start, policy)
            return jax.lax.map(
                lambda step: take(features, step).inverse(take(probabilities, step), self.gamma), steps
            )
        repeats = as_count(self.repeats)
        terms = as_count(self.terms)

        def simulate(row: Array, sampler: GeometricResampling) -> GeometricResampling:
            def walk(current_state: Array, step: Array) -> tuple[Array, tuple[Array, Array]]:
                action = quantile(
                    select_row(take(policy, step), current_state), _uniform_at(key, row, 2 * step + 1)
                )
                next_state = take(state.simulator, step).sample(
                    current_state, action, _uniform_at(key, row, 2 * step + 2)
                )
                return next_state, (current_state, action)

            first = quantile(state.start, _uniform_at(key, row, 0))
            return sampler.add(features, *jax.lax.scan(walk, first, steps)[1], self.gamma, terms)

        sampler = GeometricResampling.start(features, len(policy))
        sampler = jax.lax.fori_loop(jnp.int32(1), repeats * terms + 1, simulate, sampler)
        return sampler.estimate(features, repeats)

    def dilated_bonuses(self, state: DilatedLinearQState, local: Array, key: Array) -> Array:
        """B, which solves the dilated Bellman equation for the bonuses `local`, on average over `key`."""
        policy = state.weights.policy
        steps, states, actions = local.shape

        def back_up(next_bonuses: Array, step: Array) -> tuple[Array, Array]:
            simulator = take(state.simulator, step)
            probabilities = take(policy, step + 1)

            def sample(pair: Array) -> Array:
                column = 2 * (step * states * actions + pair)
                next_state = simulator.sample(pair // actions, pair % actions, _uniform_at(key, 0, column))
                action = quantile(select_row(probabilities, next_state), _uniform_at(key, 0, column + 1))
                return select_entry(next_bonuses, next_state, action)

            if self.exact:
                future = simulator.expect((probabilities * next_bonuses).sum(-1))
            else:
                future = in_batch(sample, int32_range(states * actions)).reshape(states, actions)
            bonuses = take(local, step) + (1 + self.dilation) * future
            return bonuses, bonuses

        return jax.lax.scan(back_up, jnp.zeros((states, actions)), int32_range(steps), reverse=True)[1]

    def update(
        self, state: DilatedLinearQState, decision: Decision, feedback: Episode, key: Array
    ) -> DilatedLinearQState:
        # The covariances and bonuses are those of the policy that was played.
        policy = jnp.asarray(decision.action, float)
        played = state._replace(weights=state.weights._replace(policy=policy))
        inverses = self.inverses(played, key)
        past, to_go = self.centred(state.past, feedback.values)
        returns = add_along_episode(jnp.zeros_like(policy), (feedback.states, feedback.actions), to_go)
        local = self.local_bonuses(state.features, inverses, policy)
        eta: Any = self.eta
        squares = state.squares
        if self.adaptive:
            loss = past.means[0] / len(policy)
            squares = squares + jnp.mean((to_go / len(policy)) ** 2)
            variance = squares / past.episodes.astype(float) + (_SPREAD_OF_LOSS * loss) ** 2
            # An untried action can gain no more than is being lost.
            eta = eta * _USUAL_SPREAD / jnp.sqrt(variance)
            local = loss * local
        estimates = fitted(state.features, inverses, returns)
        bonuses = self.dilated_bonuses(played, local, key)
        return state._replace(
            weights=state.weights.updated(estimates, bonuses, eta), past=past, squares=squares
        )
