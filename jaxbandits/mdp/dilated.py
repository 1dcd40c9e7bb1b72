"""What the two forms of policy optimisation with dilated bonuses share."""

import math
from typing import Any, ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array

from jaxbandits.core.checks import NON_NEGATIVE, POSITIVE, POSITIVE_PROBABILITY, Interval, namespace
from jaxbandits.core.ignored import GIVEN, Ignored
from jaxbandits.core.learner import WithConstants
from jaxbandits.core.module import real, static
from jaxbandits.core.problem import Problem
from jaxbandits.mdp.base import PolicyLearner
from jaxbandits.mdp.features import Features, for_each_step
from jaxbandits.settings.episodic import int32_range
from jaxbandits_kernels.solvers.numerics import put, take

COUNT = Interval(1)
# The baseline follows the last hundred episodes or so, since the policy and the losses change.
_LEAST_RATE = 0.01


def as_count(count: Any) -> Array:
    """A count, rounded up. Counts are real fields, so that a change in one compiles nothing anew."""
    return jnp.ceil(count).astype(jnp.int32)


class Weights(NamedTuple):
    """Exponential weights at each step and state, with the last estimates and bonuses that moved them."""

    scores: Array
    policy: Array
    estimates: Array
    bonuses: Array

    @classmethod
    def start(cls, problem: Problem) -> "Weights":
        zeros = jnp.zeros(problem.mix_shape)
        return cls(zeros, zeros + 1 / problem.actions, zeros, zeros)

    def updated(self, estimates: Array, bonuses: Array, eta: float) -> "Weights":
        scores = self.scores + (estimates - bonuses)
        scores -= scores.min(-1, keepdims=True)
        return Weights(scores, jax.nn.softmax(-eta * scores), estimates, bonuses)


def fitted(features: Features, inverses: Array, amounts: Array) -> Array:
    """φ(s, a)ᵀ Σ⁺ Σ amounts(s′, a′) φ(s′, a′) at each step."""

    def fit(step: Array) -> Array:
        stage, inverse, amount = take((features, inverses, amounts), step)
        return stage.values(stage.apply(inverse, stage.combine(amount)))

    return jax.lax.map(fit, int32_range(len(amounts)))


_RESAMPLING_STEP = 0.5


class GeometricResampling(NamedTuple):
    """Algorithm 28 of the thesis for each step of an episode, fed one trajectory at a time.

    Each run of N trajectories gives c Σₙ Πⱼ≤ₙ (I − c(γI + φⱼφⱼᵀ)), for n from 0 to N and c = 1/2, and the
    estimate is the mean over M such runs. It is not symmetric.
    """

    products: Array
    totals: Array
    seen: Array

    @classmethod
    def start(cls, features: Features, steps: int) -> "GeometricResampling":
        identities = for_each_step(features.identity(), steps)
        return cls(identities, jnp.zeros_like(identities), jnp.int32(0))

    def add(
        self, features: Features, states: Array, actions: Array, gamma: float, terms: Array
    ) -> "GeometricResampling":
        is_first = self.seen % terms == 0

        def multiply(tables: Any, visit: tuple[Array, ...]) -> tuple[Any, None]:
            step, state, action = visit
            stage, (product, total) = take((features, tables), step)
            product = jnp.where(is_first, stage.identity(), product)
            outer = stage.times_outer(product, stage.vector(state, action))
            product = (1 - _RESAMPLING_STEP * gamma) * product - _RESAMPLING_STEP * outer
            return put(tables, step, (product, total + product)), None

        visits = (int32_range(len(states)), states, actions)
        products, totals = jax.lax.scan(multiply, (self.products, self.totals), visits)[0]
        return GeometricResampling(products, totals, self.seen + 1)

    def estimate(self, features: Features, repeats: Array) -> Array:
        return _RESAMPLING_STEP * (features.identity()[None] + self.totals / repeats.astype(float))


class PastReturns(NamedTuple):
    """For each step, the recent mean of the loss to go."""

    means: Array
    episodes: Array

    @classmethod
    def start(cls, problem: Problem) -> "PastReturns":
        return cls(jnp.zeros(problem.steps), jnp.int32(0))


class DilatedLearner(WithConstants, PolicyLearner, kw_only=True):
    """The hyperparameters, the baseline and the local bonus of both forms."""

    eta: float = real(NON_NEGATIVE, default=None)
    gamma: float = real(POSITIVE_PROBABILITY, default=None)
    beta: float = real(NON_NEGATIVE, default=None)
    dilation: float = real(NON_NEGATIVE, default=None)
    repeats: float = real(COUNT, default=None)
    terms: float = real(COUNT, default=None)
    eta_scale: float = real(NON_NEGATIVE, default=None, indirect=True)
    gamma_scale: float = real(POSITIVE, default=None, indirect=True)
    beta_scale: float = real(NON_NEGATIVE, default=None, indirect=True)
    baseline: bool | None = None
    constants: str = static(default="practical", kw_only=True)
    overridden: ClassVar[tuple[Ignored, ...]] = (
        Ignored("eta_scale", eta=GIVEN),
        Ignored("gamma_scale", gamma=GIVEN),
        Ignored("beta_scale", beta=GIVEN),
    )

    def resolve(self, problem: Problem) -> Self:
        defaults = {"dilation": 1 / problem.steps, "baseline": self.constants == "practical"}
        return super().resolve(problem).with_defaults(**defaults)

    def centred(self, past: PastReturns, losses: Array) -> tuple[PastReturns, Array]:
        """The losses to go, less any baseline. That comes from earlier episodes, so no action moves it."""

        def add(later: Array, loss: Array) -> tuple[Array, Array]:
            total = later + loss
            return total, total

        _, returns = jax.lax.scan(add, jnp.zeros(()), losses, reverse=True)
        prediction_errors = jnp.where(past.episodes > 0, returns - past.means, 0)
        count = past.episodes + 1
        rate = jnp.maximum(1 / count.astype(float), _LEAST_RATE)
        past = PastReturns(past.means + rate * (returns - past.means), count)
        return past, prediction_errors if self.baseline else returns

    def is_tuned_to_horizon(self, problem: Problem) -> bool:
        return any(field is None for field in (self.eta, self.gamma, self.beta, self.repeats, self.terms))

    def _printed_counts(self, factor: float, accuracy: float, size: float) -> dict[str, Any]:
        """M and N for an estimate of this accuracy, where `size` is d H T."""
        xp = namespace(self)
        error = accuracy * self.gamma
        return {
            "repeats": xp.ceil(factor * math.log(max(size, 2)) / error**2),
            "terms": xp.maximum(xp.ceil(-2 / self.gamma * xp.log(error)), 1),
        }

    def local_bonuses(self, features: Features, inverses: Array, policy: Array) -> Array:
        """b(s, a) = β ‖φ(s, a)‖² + β E ‖φ(s, a′)‖² under Σ⁺, with a′ from the policy."""
        steps = int32_range(len(policy))
        forms = jax.lax.map(lambda step: take(features, step).forms(take(inverses, step)), steps).clip(0)
        return self.beta * (forms + (policy * forms).sum(-1, keepdims=True))
