"""Policy optimisation with dilated bonuses in a linear MDP, with no simulator."""

import math
from bisect import bisect_left
from collections.abc import Mapping
from typing import ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbandits.core.checks import UNIT, is_traced, namespace, whole_number
from jaxbandits.core.errors import InputError
from jaxbandits.core.learner import Decision
from jaxbandits.core.module import real
from jaxbandits.core.problem import Episode, Problem
from jaxbandits.mdp.cover import Cover, PolicyCover
from jaxbandits.mdp.dilated import DilatedLearner, GeometricResampling, PastReturns, Weights, as_count, fitted
from jaxbandits.mdp.features import Features
from jaxbandits.mdp.tables import add_along_episode, at_visits
from jaxbandits.settings.episodic import EpisodicProblem, int32_range
from jaxbandits_kernels.solvers.numerics import rarely, take
from jaxbandits_kernels.solvers.samplers import random_bits, uniform_from

# Room for this many trajectories keeps the state's shape the same at all but the longest horizons.
_LEAST_ROOM = 512
_MOST_ROOM = 10**6


def _importance(last_cover_step: Array, steps: int) -> Array:
    """An episode that the cover began counts H times at the cover's last step, and at no other."""
    return jnp.where(
        last_cover_step < 0, 1.0, jnp.where(int32_range(steps) == last_cover_step, float(steps), 0)
    )


class Epoch(NamedTuple):
    """What an epoch collects: Σ⁺ from its first half, and the returns and trajectories of its second."""

    sampler: GeometricResampling
    # The second half's weighted losses to go, summed by step, state and action.
    returns: Array
    # A row for each of its episodes: the pair of each step, and then the cover's last step.
    trajectories: Array
    kept: Array

    @classmethod
    def start(cls, features: Features, shape: tuple[int, ...], room: int) -> "Epoch":
        rows = jnp.zeros((room + 1, shape[0] + 1), jnp.int32)
        return cls(GeometricResampling.start(features, shape[0]), jnp.zeros(shape), rows, jnp.int32(0))

    def with_episode(self, is_kept: Array, episode: Episode, to_go: Array, last_cover_step: Array) -> "Epoch":
        steps, _, actions = self.returns.shape
        returns = jnp.where(is_kept, _importance(last_cover_step, steps) * to_go, 0)
        # A row that is not kept is overwritten by the next, which spares a branch around the large array.
        row = jnp.append(episode.states * actions + episode.actions, last_cover_step)
        return self._replace(
            returns=add_along_episode(self.returns, (episode.states, episode.actions), returns),
            trajectories=jax.lax.dynamic_update_index_in_dim(self.trajectories, row, self.kept, 0),
            kept=self.kept + is_kept,
        )

    def fits(self, features: Features, inverses: Array, local: Array, dilation: float) -> tuple[Array, Array]:
        """⟨φ, θ̂⟩ and ⟨φ, Λ̂⟩ of equations (5.10) and (5.11), for the bonuses `local`."""

        def dilate(later: Array, bonus: Array) -> tuple[Array, Array]:
            return (1 + dilation) * (bonus + later), later

        def add_episode(place: Array, futures: Array) -> Array:
            row = take(self.trajectories, place)
            pairs = jnp.divmod(row[:-1], local.shape[2])
            later = jax.lax.scan(dilate, jnp.zeros(()), at_visits(local, *pairs), reverse=True)[1]
            return add_along_episode(futures, pairs, _importance(row[-1], len(local)) * later)

        futures = jax.lax.fori_loop(jnp.int32(0), self.kept, add_episode, jnp.zeros_like(local))
        count = self.kept.astype(float)
        return fitted(features, inverses, self.returns / count), fitted(features, inverses, futures / count)

    def cleared_if(self, is_over: Array) -> "Epoch":
        sums = (self.sampler, self.returns, self.kept)
        sampler, returns, kept = rarely(is_over, lambda sums: jax.tree.map(jnp.zeros_like, sums), sums)
        return Epoch(sampler, returns, self.trajectories, kept)


class DilatedLinearMDPState(NamedTuple):
    cover: Cover
    weights: Weights
    epoch: Epoch
    past: PastReturns


class DilatedLinearMDP(DilatedLearner):
    """`DilatedLinearQ`'s method from real episodes alone. It builds a policy cover, and then works in epochs.

    Even with the practical constants it learns nothing about the losses in the first T^(2/3) + 3 ∛(d² T)
    episodes or so, and in no fewer than the first 3 d + 16.

    An epoch keeps one policy for 2 M N episodes, split at random into halves. The first half gives Σ⁺ by
    GeometricResampling. The second fits Q and the future of the dilated bonus, both linearly in φ. With
    probability `exploration` an episode follows a policy of the cover: throughout in the first half, and
    up to a random step h* in the second, where it counts H times, at that step alone. States that the
    cover does not know get no bonus. The second half's trajectories are kept until the epoch ends.

    Args:
        cover: A `PolicyCover`; by default, with these `constants`.
        eta, gamma, beta, exploration: Practical, γ = gamma_scale/∛(d² T), β = beta_scale · H γ,
            η = eta_scale/(H √epochs) and exploration 1/∛T, with scales of 3, 0.01 and 300.
            Published, exploration is δ = T^(−1/15), γ = δ³, β = δ²/6 and η = min(γ/16, β/40)/H⁴. The
            theorem prints none: these balance its bound, and meet the conditions of Lemmas 71 and 74.
        dilation: By default 1/H. 0 gives plain bonuses, and `beta=0` gives none.
        repeats, terms: M and N, rounded up. Practical, 1 and 4/γ.
        baseline: As in `DilatedLinearQ`. The features are the cover's, so whitened if its are.
        room: How many trajectories the state can keep. `resolve` makes it at least M N. Under
            `Restart` with doubling, set it to the last epoch's.
        constants: "practical", or "published", which is refused unless the cover and one epoch fit the
            horizon. With d = 4 and H = 3 that takes over 10²⁴ episodes.

    Example:
        >>> learner = jb.mdp.DilatedLinearMDP(cover=jb.mdp.PolicyCover(policies=10, episodes=50))

    Guarantee:
        Expected regret Õ(d² H⁴ T^(14/15)) against any fixed sequence of losses in a linear MDP, with the
        published constants.

    Departures:
        Practical constants and a baseline by default. The cover also chooses the action at step h*: the
        printed algorithm hands over one step earlier, which biases both fits. Quadratic forms in Σ⁺ are
        clipped at 0. The cover departs as `PolicyCover` does.

    Reference:
        Luo, Wei and Lee (2021), Policy optimization in adversarial MDPs: improved exploration via dilated
        bonuses; Chen-Yu Wei (2022), Robust and Adaptive Online Decision Making, Algorithms 28 to 30 and
        Theorem 27.
    """

    cover: PolicyCover = None  # type: ignore[assignment]
    exploration: float = real(UNIT, default=None)
    room: int = _LEAST_ROOM
    presets: ClassVar[Mapping[str, Mapping[str, float]]] = {
        "practical": {"eta_scale": 300, "gamma_scale": 3, "beta_scale": 0.01},
        "published": {"eta_scale": 1, "gamma_scale": 1, "beta_scale": 1},
    }

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set("room", whole_number("DilatedLinearMDP's room", self.room, 1, _MOST_ROOM))
        if not isinstance(self.cover, PolicyCover | None):
            raise InputError(f"DilatedLinearMDP's cover must be a jb.mdp.PolicyCover, but is {self.cover!r}.")

    def _tuned(self, problem: EpisodicProblem, horizon: float) -> Self:
        cover = (self.cover or PolicyCover(constants=self.constants)).tuned(problem, horizon)
        learner = super().resolve(problem).replace(cover=cover)
        xp = namespace(self)
        steps = problem.steps
        size = problem.dimension
        if self.constants == "published":
            share = horizon ** (-1 / 15)
            learner = learner.with_defaults(
                gamma=xp.minimum(learner.gamma_scale * share**3, 1), beta=learner.beta_scale * share**2 / 6
            )
            learner = learner.with_defaults(**learner._printed_counts(96, share, size * steps * horizon))
            eta = xp.minimum(learner.gamma / 16, share**2 / 240) / steps**4
        else:
            share = min(horizon ** (-1 / 3), 0.5)
            learner = learner.with_defaults(
                gamma=xp.minimum(learner.gamma_scale * (size**2 * horizon) ** (-1 / 3), 0.5)
            )
            learner = learner.with_defaults(
                beta=learner.beta_scale * steps * learner.gamma, repeats=1, terms=xp.ceil(4 / learner.gamma)
            )
            eta = xp.minimum(2 * learner.repeats * learner.terms / horizon, 1) ** 0.5 / steps
        return learner.with_defaults(eta=learner.eta_scale * eta, exploration=share)

    @property
    def _first_update(self) -> float:
        return self.cover.length + 2 * self.repeats * self.terms

    def resolve(self, problem: Problem) -> Self:
        assert isinstance(problem, EpisodicProblem)
        problem.check_linear_transitions("DilatedLinearMDP")
        learner = self._tuned(problem, problem.horizon)
        learner = learner.replace(cover=learner.cover.with_features(problem))
        if is_traced((learner.repeats, learner.terms)):
            return learner
        is_published = "published" in (self.constants, learner.cover.constants)
        if is_published and learner._first_update > problem.horizon:
            horizons = np.logspace(0, 40, 10_000)
            place = bisect_left(
                horizons, True, key=lambda each: self._tuned(problem, each)._first_update <= each
            )
            raise InputError(
                f"{self!r} needs {learner._first_update:.2g} episodes before its first update, but horizon "
                f"is {problem.horizon:,}. Its constants first fit a horizon of about "
                f"{np.append(horizons, math.inf)[place]:.0e}. Use constants='practical', or set repeats=, "
                "terms= and cover=."
            )
        half = math.ceil(learner.repeats) * math.ceil(learner.terms)
        if half > _MOST_ROOM:
            raise InputError(
                f"{self!r} has repeats × terms = {half:.2g}, but at most {_MOST_ROOM:,} is allowed."
            )
        return learner.replace(room=max(self.room, half))

    def init(self, problem: Problem, key: Array) -> DilatedLinearMDPState:
        cover = self.cover.init(problem, key)
        epoch = Epoch.start(cover.lsvi.features, problem.mix_shape, self.room)
        return DilatedLinearMDPState(cover, Weights.start(problem), epoch, PastReturns.start(problem))

    def act(self, state: DilatedLinearMDPState, context: Array, key: Array) -> Decision:
        cover, weights, epoch, _ = state
        steps = len(state.weights.policy)
        for_half, for_exploring, for_step, for_member = uniform_from(random_bits(key, 0, np.arange(4)))
        half = as_count(self.repeats) * as_count(self.terms)
        is_built = self.cover.is_built(cover)
        # Drawing each episode's half in proportion to the places left makes all splits equally likely.
        left = (half - epoch.sampler.seen).astype(float)
        in_first = for_half * (left + (half - epoch.kept).astype(float)) < left
        last_cover_step = jnp.where(in_first, steps - 1, (for_step * steps).astype(jnp.int32))
        last_cover_step = jnp.where(for_exploring < self.exploration, last_cover_step, -1)
        last_cover_step = jnp.where(is_built, last_cover_step, steps - 1)
        member = (for_member * len(cover.policies)).astype(jnp.int32)
        covering = rarely(is_built & (last_cover_step >= 0), lambda _: cover.member(member), cover.policy)
        policy = jnp.where((int32_range(steps) <= last_cover_step)[:, None, None], covering, weights.policy)
        choices = {
            "is_built": is_built,
            "in_first_half": in_first,
            "last_cover_step": last_cover_step,
            "member": member,
        }
        return Decision(policy, choices | {"estimates": weights.estimates, "bonuses": weights.bonuses})

    def update(
        self, state: DilatedLinearMDPState, decision: Decision, feedback: Episode, key: Array
    ) -> DilatedLinearMDPState:
        is_built = decision.info["is_built"]
        in_first = decision.info["in_first_half"]
        cover = self.cover.update(state.cover, decision, feedback, key)
        features = cover.lsvi.features
        repeats = as_count(self.repeats)
        terms = as_count(self.terms)
        sampler = rarely(
            is_built & in_first,
            lambda sampler: sampler.add(features, feedback.states, feedback.actions, self.gamma, terms),
            state.epoch.sampler,
        )
        epoch = state.epoch._replace(sampler=sampler)
        past, to_go = self.centred(state.past, feedback.values)
        epoch = epoch.with_episode(is_built & ~in_first, feedback, to_go, decision.info["last_cover_step"])

        def improve(weights: Weights) -> Weights:
            inverses = epoch.sampler.estimate(features, repeats)
            is_known = cover.squared_widths().max(-1, keepdims=True) <= self.cover.alpha
            local = jnp.where(is_known, self.local_bonuses(features, inverses, weights.policy), 0)
            estimates, future = epoch.fits(features, inverses, local, self.dilation)
            return weights.updated(estimates, local + future, self.eta)

        is_over = epoch.sampler.seen + epoch.kept == 2 * repeats * terms
        return DilatedLinearMDPState(
            cover, rarely(is_over, improve, state.weights), epoch.cleared_if(is_over), past
        )

    def is_healthy(self, state: DilatedLinearMDPState) -> Array:
        # `resolve` cannot make room for counts that are traced.
        return state.epoch.kept <= self.room
