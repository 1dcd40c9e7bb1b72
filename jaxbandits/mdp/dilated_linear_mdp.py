"""Policy optimisation with dilated bonuses in a linear MDP, with no simulator."""

import math
from bisect import bisect_left
from collections.abc import Mapping
from typing import ClassVar, NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbandits.core.checks import UNIT, is_traced, namespace, whole_number
from jaxbandits.core.errors import InputError
from jaxbandits.core.learner import Decision
from jaxbandits.core.module import real
from jaxbandits.core.problem import Episode, Problem
from jaxbandits.mdp.cover import Cover, PolicyCover
from jaxbandits.mdp.dilated import DilatedLearner, PastReturns, Weights, whole
from jaxbandits.mdp.epoch import Epoch
from jaxbandits.settings.episodic import EpisodicProblem, step_numbers
from jaxbandits_kernels.solvers.numerics import rarely
from jaxbandits_kernels.solvers.samplers import random_bits, uniform_from

# Room for this many trajectories keeps the state's shape the same at all but the longest horizons.
_LEAST_ROOM, _MOST_ROOM = 512, 10**6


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
        own = super().resolve(problem).replace(cover=cover)
        xp, steps, size = namespace(self), problem.steps, problem.dimension
        if self.constants == "published":
            share = horizon ** (-1 / 15)
            own = own.with_defaults(
                gamma=xp.minimum(own.gamma_scale * share**3, 1), beta=own.beta_scale * share**2 / 6
            )
            own = own.with_defaults(**own._printed_counts(96, share, size * steps * horizon))
            eta = xp.minimum(own.gamma / 16, share**2 / 240) / steps**4
        else:
            share = min(horizon ** (-1 / 3), 0.5)
            own = own.with_defaults(gamma=xp.minimum(own.gamma_scale * (size**2 * horizon) ** (-1 / 3), 0.5))
            own = own.with_defaults(
                beta=own.beta_scale * steps * own.gamma, repeats=1, terms=xp.ceil(4 / own.gamma)
            )
            eta = xp.minimum(2 * own.repeats * own.terms / horizon, 1) ** 0.5 / steps
        return own.with_defaults(eta=own.eta_scale * eta, exploration=share)

    @property
    def _first_update(self) -> float:
        return self.cover.length + 2 * self.repeats * self.terms

    def resolve(self, problem: Problem) -> Self:
        assert isinstance(problem, EpisodicProblem)
        problem.check_linear_transitions("DilatedLinearMDP")
        own = self._tuned(problem, problem.horizon)
        own = own.replace(cover=own.cover.with_features(problem))
        if is_traced((own.repeats, own.terms)):
            return own
        if "published" in (self.constants, own.cover.constants) and own._first_update > problem.horizon:
            horizons = np.logspace(0, 40, 10_000)
            place = bisect_left(
                horizons, True, key=lambda each: self._tuned(problem, each)._first_update <= each
            )
            raise InputError(
                f"{self!r} needs {own._first_update:.2g} episodes before its first update, but horizon is "
                f"{problem.horizon:,}. Its constants first fit a horizon of about "
                f"{np.append(horizons, math.inf)[place]:.0e}. Use constants='practical', or set repeats=, "
                "terms= and cover=."
            )
        if (half := math.ceil(own.repeats) * math.ceil(own.terms)) > _MOST_ROOM:
            raise InputError(
                f"{self!r} has repeats × terms = {half:.2g}, but at most {_MOST_ROOM:,} is allowed."
            )
        return own.replace(room=max(self.room, half))

    def init(self, problem: Problem, key: Array) -> DilatedLinearMDPState:
        cover = self.cover.init(problem, key)
        epoch = Epoch.start(cover.regression.features, problem.mix_shape, self.room)
        return DilatedLinearMDPState(cover, Weights.start(problem), epoch, PastReturns.start(problem))

    def act(self, state: DilatedLinearMDPState, context: Array, key: Array) -> Decision:
        (cover, weights, epoch, _), steps = state, len(state.weights.policy)
        for_half, for_exploring, for_step, for_member = uniform_from(random_bits(key, 0, np.arange(4)))
        half, is_built = whole(self.repeats) * whole(self.terms), self.cover.is_built(cover)
        # Drawing each episode's half in proportion to the places left makes all splits equally likely.
        left = (half - epoch.sampler.seen).astype(float)
        in_first = for_half * (left + (half - epoch.kept).astype(float)) < left
        handover = jnp.where(in_first, steps - 1, (for_step * steps).astype(jnp.int32))
        handover = jnp.where(is_built, jnp.where(for_exploring < self.exploration, handover, -1), steps - 1)
        member = (for_member * len(cover.policies)).astype(jnp.int32)
        covering = rarely(is_built & (handover >= 0), lambda _: cover.member(member), cover.policy)
        policy = jnp.where((step_numbers(steps) <= handover)[:, None, None], covering, weights.policy)
        plan = {
            "is_built": is_built,
            "in_first_half": in_first,
            "last_cover_step": handover,
            "member": member,
        }
        return Decision(policy, plan | {"estimates": weights.estimates, "bonuses": weights.bonuses})

    def update(
        self, state: DilatedLinearMDPState, decision: Decision, feedback: Episode, key: Array
    ) -> DilatedLinearMDPState:
        is_built, in_first = decision.info["is_built"], decision.info["in_first_half"]
        cover = self.cover.update(state.cover, decision, feedback, key)
        features, repeats, terms = cover.regression.features, whole(self.repeats), whole(self.terms)
        sampler = rarely(
            is_built & in_first,
            lambda sampler: sampler.add(features, feedback.states, feedback.actions, self.gamma, terms),
            state.epoch.sampler,
        )
        epoch = state.epoch._replace(sampler=sampler)
        past, to_go = self.centred(state.past, feedback.values)
        epoch = epoch.keeping(is_built & ~in_first, feedback, to_go, decision.info["last_cover_step"])

        def improve(weights: Weights) -> Weights:
            inverses = epoch.sampler.estimate(features, repeats)
            is_known = cover.squared_widths().max(-1, keepdims=True) <= self.cover.alpha
            local = jnp.where(is_known, self.local_bonuses(features, inverses, weights.policy), 0)
            estimates, future = epoch.fits(features, inverses, local, self.dilation)
            return weights.moved(estimates, local + future, self.eta)

        is_over = epoch.sampler.seen + epoch.kept == 2 * repeats * terms
        return DilatedLinearMDPState(
            cover, rarely(is_over, improve, state.weights), epoch.cleared_if(is_over), past
        )

    def is_healthy(self, state: DilatedLinearMDPState) -> Array:
        # `resolve` cannot make room for counts that are traced.
        return state.epoch.kept <= self.room
