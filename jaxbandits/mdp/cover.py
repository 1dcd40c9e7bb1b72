"""PolicyCover: reward-free exploration of a linear MDP."""

import math
from collections.abc import Mapping
from typing import ClassVar, NamedTuple, Self

import jax.numpy as jnp
from jax import Array

from jaxbandits.core.checks import NON_NEGATIVE, POSITIVE, POSITIVE_PROBABILITY, whole_number
from jaxbandits.core.errors import InputError
from jaxbandits.core.ignored import GIVEN, Ignored
from jaxbandits.core.learner import Decision
from jaxbandits.core.module import real, static
from jaxbandits.core.problem import Episode, Problem
from jaxbandits.mdp.base import PolicyLearner, log_union_bound
from jaxbandits.mdp.dilated import COUNT, as_count
from jaxbandits.mdp.features import Whitening
from jaxbandits.mdp.lsvi import LSVIState, StepRegression
from jaxbandits.settings.episodic import EpisodicProblem, int32_range
from jaxbandits.settings.rows import take_by_mask
from jaxbandits_kernels.solvers.numerics import rarely
from jaxbandits_kernels.solvers.samplers import uniform


class Cover(NamedTuple):
    lsvi: LSVIState
    # The policy being played, and (M₀, steps, states, actions) of those that have been.
    policy: Array
    policies: Array
    episodes: Array

    def member(self, index: Array) -> Array:
        return take_by_mask(self.policies, index)

    def squared_widths(self) -> Array:
        """‖φ(s, a)‖² under the inverse of each step's estimated covariance, Γ/M₀."""
        return len(self.policies) * self.lsvi.squared_widths()


class PolicyCover(Whitening, PolicyLearner):
    """Finds M₀ policies whose uniform mixture reaches every direction of the features that any policy can.

    Each is played for N₀ episodes, which add 1/N₀ of their φφᵀ to Γ = I. The next is LSVI-UCB's, with bonus
    ξ ‖φ‖ under Γ⁻¹, for a made-up reward: 1 where ‖φ‖² ≥ α/M₀, and 0 below a ramp of width `ramp`. Losses
    are ignored, so its regret is linear. It is the first phase of `DilatedLinearMDP`. Played alone, it goes
    on to draw one of its policies for each episode.

    Args:
        policies: M₀. Practical, 3 d; published, α² d H².
        episodes: N₀, rounded up. Practical, T^(2/3)/M₀; published, 100 M₀⁴ ln(T/δ)/α².
        alpha: α. A state is known if all its actions have ‖φ‖² ≤ α under (Γ/M₀)⁻¹. Practical, 2 M₀/3;
            published, T^(1/15).
        xi: ξ. Practical, from `benchmarks/calibration/mdp.py`; published, 60 d H √ln(T/δ), which clips
            every value.
        ramp: By default 1/T.
        delta: δ, for the published constants; by default 0.05.
        whiten: Whether to whiten the features, so that their units do not matter. Practical, true.
        constants: "practical" or "published".

    Example:
        >>> cover, lock = jb.mdp.PolicyCover(episodes=5), jb.envs.CombinationLock(3)
        >>> run = jb.rollout(cover, lock, jax.random.key(0), 60)
        >>> bool(run.final_state.squared_widths()[-1, 0].max() < 12)
        True

    Guarantee:
        None.

    Departures:
        Practical constants and whitened features by default. Values are clipped to [0, steps left] rather
        than capped by H, and each policy is greedy for the unclipped Q, mixing uniformly over exact ties.

    Reference:
        Chen-Yu Wei (2022), Robust and Adaptive Online Decision Making, Algorithm 30, after Wang, Du, Yang and
        Salakhutdinov (2020), On reward-free reinforcement learning with linear function approximation.
    """

    policies: int | None = None
    episodes: float = real(COUNT, default=None)
    alpha: float = real(POSITIVE, default=None)
    xi: float = real(NON_NEGATIVE, default=None)
    ramp: float = real(POSITIVE, default=None)
    delta: float = real(POSITIVE_PROBABILITY, default=None, indirect=True)
    constants: str = static(default="practical", kw_only=True)
    overridden = (Ignored("delta", constants="practical"), Ignored("delta", xi=GIVEN, episodes=GIVEN))
    presets: ClassVar[Mapping[str, Mapping[str, float]]] = {
        "practical": {"xi": 0.3},
        "published": {"delta": 0.05},
    }

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.policies is not None:
            self._set("policies", whole_number("PolicyCover's policies", self.policies, 1))

    def tuned(self, problem: EpisodicProblem, horizon: float) -> Self:
        """The defaults for this horizon, however many episodes they need."""
        learner = super().resolve(problem).with_defaults(ramp=1 / horizon)
        size = problem.dimension
        steps = problem.steps
        if self.constants == "published":
            log_factor = log_union_bound(horizon, learner.delta)
            learner = learner.with_defaults(alpha=horizon ** (1 / 15), xi=60 * size * steps * log_factor**0.5)
            policies = self.policies or math.ceil(learner.alpha**2 * size * steps**2)
            episodes = max(1, 100 * policies**4 * log_factor / learner.alpha**2)
        else:
            policies = self.policies or 3 * size
            learner = learner.with_defaults(alpha=2 * policies / 3)
            episodes = horizon ** (2 / 3) / policies
        return learner.with_defaults(policies=policies, episodes=float(math.ceil(episodes)))

    @property
    def length(self) -> float:
        """T₀, the episodes that building the cover takes."""
        assert self.policies is not None
        return self.policies * self.episodes

    def resolve(self, problem: Problem) -> Self:
        assert isinstance(problem, EpisodicProblem)
        problem.check_linear_transitions("PolicyCover")
        learner = self.tuned(problem, problem.horizon)
        if self.constants == "published" and learner.length > problem.horizon:
            raise InputError(
                f"{self!r} needs {learner.length:.2g} episodes, but horizon is {problem.horizon:,}. "
                "Use constants='practical', or set policies= and episodes=."
            )
        return learner.with_features(problem)

    def _plan(self, lsvi: LSVIState) -> Array:
        def optimistic(fit: StepRegression, next_values: Array) -> Array:
            squared_widths = fit.squared_widths()
            reward = ((squared_widths - self.alpha / self.policies) / self.ramp + 1).clip(0, 1)  # type: ignore[operator]
            return fit.backup(next_values) + (reward + self.xi * jnp.sqrt(squared_widths))

        return lsvi.plan(optimistic)[0]

    def init(self, problem: Problem, key: Array) -> Cover:
        assert isinstance(problem, EpisodicProblem)
        lsvi = LSVIState.start(problem, 1.0, self.features)
        return Cover(lsvi, self._plan(lsvi), jnp.zeros((self.policies, *problem.mix_shape)), jnp.int32(0))

    def is_built(self, state: Cover) -> Array:
        return state.episodes // as_count(self.episodes) >= len(state.policies)

    def act(self, state: Cover, context: Array, key: Array) -> Decision:
        is_built = self.is_built(state)
        index = (uniform(key) * len(state.policies)).astype(jnp.int32)
        return Decision(rarely(is_built, lambda _: state.member(index), state.policy), {"is_built": is_built})

    def update(self, state: Cover, decision: Decision, feedback: Episode, key: Array) -> Cover:
        episodes_per_policy = as_count(self.episodes)
        is_building = ~self.is_built(state)
        without_rewards = feedback._replace(values=jnp.zeros_like(feedback.values))
        lsvi = rarely(
            is_building,
            lambda old: old.add(without_rewards, 1 / episodes_per_policy.astype(float)),
            state.lsvi,
        )

        def next_policy(plans: tuple[Array, Array]) -> tuple[Array, Array]:
            finished, policies = plans
            is_its_slot = int32_range(len(policies)) == state.episodes // episodes_per_policy
            return self._plan(lsvi), jnp.where(is_its_slot[:, None, None, None], finished[None], policies)

        is_policy_done = is_building & ((state.episodes + 1) % episodes_per_policy == 0)
        plans = rarely(is_policy_done, next_policy, (state.policy, state.policies))
        return Cover(lsvi, *plans, state.episodes + is_building)
