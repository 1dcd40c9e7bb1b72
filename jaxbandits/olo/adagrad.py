"""Optimistic full-matrix AdaGrad."""

from typing import Any, ClassVar, NamedTuple, Self

import jax.numpy as jnp
from jax import Array

from jaxbandits.core.checks import NON_NEGATIVE, POSITIVE, namespace
from jaxbandits.core.learner import Decision
from jaxbandits.core.module import real
from jaxbandits.core.problem import Problem
from jaxbandits.experts.msmwc import Presets
from jaxbandits.olo.newton import SecondOrder
from jaxbandits.settings.domains import Ball
from jaxbandits_kernels.solvers.ball import minimise_by_spectrum
from jaxbandits_kernels.solvers.rank_one import Spectrum, square_root


class AdaGradState(NamedTuple):
    gradients: Array
    # ridge · I + G.
    squares: Array
    spectrum: Spectrum
    memory: Any


class AdaGrad(SecondOrder):
    """Optimistic full-matrix AdaGrad, with a correction term.

    It plays the w that minimises ⟨w, Σₛ ∇ₛ + m⟩ + wᵀ(I + G)^½ w / (2η), where G sums (∇ − m)(∇ − m)ᵀ over
    earlier rounds and ∇ = ℓ + 32η′ ⟨w, ℓ − m⟩ (ℓ − m).

    Args:
        eta: η; by default D, the reach of the domain.
        inner_rate: η′. The default is the largest that Theorem 30 allows on any losses:
            min(1/(64Dz), η/(D² √(1 + z²T))), where z is 1, or 2 with a prediction.
        correction: Published, 32; practical, 4.
        ridge: The factor of I; published, 1; practical, 1e-8.
        damping: Each round adds this times ‖∇ − m‖² I to G, which keeps it definite under rounding;
            published, 0; practical, 1e-4.
        rescales: As in `OnlineNewtonStep`.
        constants: "practical" or "published".
        radius, centred: As in `GradientDescent`. The published constants are not centred by default.
        prediction: "none", "hint", "last" or "mean".

    Example:
        >>> learner = jb.olo.AdaGrad(prediction="last")

    Guarantee:
        Regret O(η tr L^½ + uᵀ(I + L)^½ u / η) against every u, where L = Σₜ (ℓₜ − mₜ)(ℓₜ − mₜ)ᵀ, with
        the published constants.

    Departures:
        The default constants are practical ones, with rescaled losses. Points are measured from the domain's
        middle, or its point nearest to 0.

    Reference:
        Chen-Yu Wei (2022), Robust and Adaptive Online Decision Making, Algorithm 35 and Theorem 30.
    """

    eta: float = real(POSITIVE, default=None)
    inner_rate: float = real(NON_NEGATIVE, default=None)
    ridge: float = real(POSITIVE, default=None)
    damping: float = real(NON_NEGATIVE, default=None)
    presets: ClassVar[Presets] = {
        "published": {"correction": 32, "ridge": 1, "damping": 0, "rescales": False},
        "practical": {"correction": 4, "ridge": 1e-8, "damping": 1e-4, "rescales": True},
    }
    smooth = ("feedback", "eta", "inner_rate", "ridge", "damping", "correction", "radius")

    def resolve(self, problem: Problem) -> Self:
        learner = super().resolve(problem)
        reach = learner.reach
        error = self.error_bound
        learner = learner.with_defaults(eta=reach)
        allowed = learner.eta / (reach**2 * (1 + error**2 * problem.horizon) ** 0.5)
        return learner.with_defaults(inner_rate=namespace(learner).minimum(1 / (64 * reach * error), allowed))

    def init(self, problem: Problem, key: Array) -> AdaGradState:
        return AdaGradState(
            gradients=jnp.zeros(problem.actions),
            squares=self.ridge * jnp.eye(problem.actions),
            spectrum=Spectrum.of_identity(problem.actions, self.ridge),
            memory=self.empty_memory(problem.actions),
        )

    def with_sums_scaled(self, state: AdaGradState, factor: Array) -> AdaGradState:
        shift = (1 - factor**2) * self.ridge
        return state._replace(
            gradients=factor * state.gradients,
            squares=factor**2 * state.squares + shift * jnp.eye(self.domain.size),
            spectrum=state.spectrum.rescaled(factor**2, shift),
        )

    def act(self, state: AdaGradState, context: Array | None, key: Array) -> Decision:
        prediction = self.predict(state.memory, context)
        gradients = state.gradients if prediction is None else state.gradients + prediction
        if isinstance(self.domain, Ball):
            reach = jnp.asarray(self.reach, float)
            play = minimise_by_spectrum(state.squares, state.spectrum, -self.eta * gradients, reach)
        else:
            root = square_root(state.squares, state.spectrum)
            play = self.domain.step(self.domain.origin, self.eta * gradients, root, self.radius)
        return self.in_world_units(Decision(play, {"prediction": prediction}))

    def update(self, state: AdaGradState, decision: Decision, feedback: Array, key: Array) -> AdaGradState:
        state = self.with_scale_of(state, feedback)
        losses = self.rescaled(state.memory, feedback)
        gradient, surprise = self._gradient(decision, losses, self.inner_rate, self.domain.origin)
        shift = self.damping * (surprise @ surprise)
        squares = state.squares + jnp.outer(surprise, surprise) + shift * jnp.eye(len(surprise))
        spectrum = state.spectrum.rescaled(1, shift).add(surprise, squares, self.ridge)
        return AdaGradState(
            state.gradients + gradient, squares, spectrum, self.remember(state.memory, feedback)
        )
