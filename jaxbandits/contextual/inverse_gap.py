"""SquareCB and FALCON, which turn predicted losses into probabilities by inverse-gap weighting."""

from typing import Any, ClassVar, NamedTuple, Self

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxbandits.contextual.base import EpochLearner, EpochPolicy, EpochState, Tallies
from jaxbandits.contextual.policies import features_of
from jaxbandits.contextual.regression import (
    FiniteClassRegression,
    RegressionOracle,
    RidgeFit,
    RidgeMoments,
    RidgeRegression,
    UserRegression,
    regression_for,
)
from jaxbandits.core.checks import NON_NEGATIVE, POSITIVE
from jaxbandits.core.ignored import GIVEN, Ignored
from jaxbandits.core.learner import Decision, WithConstants
from jaxbandits.core.module import derived, real
from jaxbandits.settings.contextual import Context, ContextualLearner
from jaxbandits_kernels.solvers.numerics import rarely, stored, take
from jaxbandits_kernels.solvers.samplers import categorical

# FALCON fits about this many times, and on tables each fit reads every context's features for each arm.
_USUAL_EPOCHS = 32
# Larger tables leave the cache.
_MOST_TALLIES = 4096


def inverse_gap_weights(losses: Array, gamma: ArrayLike) -> Array:
    """1/(K + γ · gap) for each arm along the last axis. The arms of least loss share the rest equally."""
    losses = stored(losses)
    least = losses.min(-1, keepdims=True)
    # Not a test of the gap: XLA may fuse that subtraction with a product, and leave the best arm's above 0.
    is_best = losses == least
    others = jnp.where(is_best, 0, 1 / (losses.shape[-1] + gamma * (losses - least)))
    rest = (1 - others.sum(-1, keepdims=True)) / is_best.sum(-1, dtype=others.dtype, keepdims=True)
    return jnp.where(is_best, rest, others)


def _with_default_ridge(learner: Any, problem: Any) -> Any:
    if problem.regressors is not None:
        return learner
    return learner.with_defaults(ridge=0.25 if learner.constants == "practical" else 1.0)


def _with_regression(learner: Any, regression: RegressionOracle | UserRegression) -> Any:
    """Refuses the fields that this kind of regression leaves without effect."""
    resolved = learner.rebuilt(regression=regression)
    resolved.refuse_ignored(but=learner.ignored_fields())
    return resolved


# These hold once `resolve` has filled in the regression.
_RIDGE = Ignored(
    "ridge",
    when=lambda learner: isinstance(learner.regression, FiniteClassRegression),
    cause="a world that has regressors",
)
_NORMALISE = Ignored(
    "normalise",
    when=lambda learner: not isinstance(learner.regression, RidgeRegression | None),
    cause="a regression that is not the built-in one on features",
)
_RATE = Ignored(
    "rate",
    when=lambda learner: not isinstance(learner.regression, FiniteClassRegression | None),
    cause="a world without regressors",
)


class SquareCBState(NamedTuple):
    rounds: Array
    regression_state: Any


class SquareCB(ContextualLearner, WithConstants, kw_only=True):
    """Plays each arm with probability 1/(K + γ · its predicted gap), and the best-looking arm otherwise.

    An online regression predicts the losses. If the world has `regressors`, it is their exponentially
    weighted average. If it has `features`, it is a ridge regression for each arm, with a constant. Otherwise
    it is a mean for each context and arm. It ignores the world's policies, and may do better than any.

    Args:
        gamma: By default `scale` · √(KT/R). R bounds the regression's regret: it is 2 ln M for M regressors,
            and is taken as 2 ln T for each real parameter otherwise.
        scale: 1 as published. The practical one is 500 over regressors, and otherwise 250.
        anytime: Whether round t uses γ = `gamma` · √t, where `gamma` by default lacks its √T. So it is with
            the practical constants, unless `gamma` is given.
        rate: The regressors' weights are exp(−rate · squared error). R holds for the default, ½.
        ridge: The penalty that pulls predictions towards ½, in a world without regressors. It is ¼ with
            the practical constants, and otherwise 1.
        normalise: Whether to measure each feature from the first context, in units of about the furthest that
            it has moved so far. Its own unit and offset then have no effect.

    Example:
        >>> learner = jb.contextual.SquareCB(gamma=100)

    Guarantee:
        Expected regret O(√(KT ln M)) if one of M regressors is the truth, with the published constants.

    Departures:
        The default constants are calibrated. With them γ grows as √t, since a γ that is large from the start
        often settles on a wrong arm. γ leaves out the paper's ln(2/δ), which its high-probability bound
        needs. Arms that tie for the best share what is left, where the paper gives it to one.

    Reference:
        Foster and Rakhlin (2020), Beyond UCB: optimal and efficient contextual bandits with
        regression oracles.
    """

    gamma: float = real(NON_NEGATIVE, default=None)
    scale: float = real(NON_NEGATIVE, default=None, indirect=True)
    anytime: bool | None = None
    rate: float = real(POSITIVE, default=None)
    ridge: float = real(POSITIVE, default=None)
    normalise: bool = True
    constants: str = "practical"
    regression: RegressionOracle = derived()
    overridden = (Ignored("scale", gamma=GIVEN), _RIDGE, _NORMALISE, _RATE)
    presets: ClassVar = {"published": {"scale": 1.0}, "practical": {}}

    def resolve(self, problem: Any) -> Self:
        learner = _with_default_ridge(super().resolve(problem), problem)
        is_practical = self.constants == "practical"
        if problem.regressors is not None:
            learner = learner.with_defaults(rate=0.5)
        learner = learner.with_defaults(
            scale=250.0 if problem.regressors is None else 500.0, anytime=is_practical and self.gamma is None
        )
        regression = regression_for(problem, learner.ridge, learner.normalise, learner.rate)
        rounds = 1 if learner.anytime else problem.horizon
        gamma = (problem.actions * rounds / (2 * regression.log_size(problem.horizon))) ** 0.5
        return _with_regression(learner.with_defaults(gamma=learner.scale * gamma), regression)

    def init(self, problem: Any, key: Array) -> SquareCBState:
        return SquareCBState(jnp.int32(0), self.regression.start())

    def act(self, state: SquareCBState, context: Context, key: Array) -> Decision:
        predicted = self.regression.predict(state.regression_state, context.number)
        gamma = self.gamma * jnp.sqrt(state.rounds.astype(float) + 1) if self.anytime else self.gamma
        probabilities = inverse_gap_weights(predicted, gamma)
        info = {"context": context.number, "predicted": predicted, "probabilities": probabilities}
        return Decision(categorical(key, probabilities), info)

    def update(self, state: SquareCBState, decision: Decision, feedback: Array, key: Array) -> SquareCBState:
        regression_state = self.regression.learn(
            state.regression_state, decision.info["context"], decision.action, feedback
        )
        return SquareCBState(state.rounds + 1, regression_state)

    def is_healthy(self, state: Any) -> Array:
        """A NaN prediction shows as an invalid arm."""
        return jnp.ones((), bool)


class FittedPolicy(NamedTuple):
    """An `EpochPolicy` whose probabilities are computed only for the contexts that come."""

    fit: RidgeFit
    gamma: Array
    value: Array
    oracle_calls: Array


class FALCON(EpochLearner, kw_only=True):
    """Inverse-gap weighting, as in `SquareCB`, with a least-squares fit that changes only between epochs.

    After t rounds it fits all data so far, over the class that `SquareCB` would use, and takes
    γ = `scale` · √(Kt / ln(MT/δ)).

    Args:
        scale: 1 as published.
        ridge, normalise: As in `SquareCB`, but measured from the commonest context so far.
        oracle: `oracle(features, counts, sums)`, in JAX, for a regression of your own. `counts` and `sums`
            give each context's and arm's number of plays and total loss. It returns the predicted losses.
        log_size: ln M for M regressors, or else ln T for each real parameter.
        growth, optimism, delta, confidence: As in `ILTCB`.

    Example:
        >>> learner = jb.contextual.FALCON(growth=2)

    Guarantee:
        Regret O(√(KT ln(MT/δ))) with probability 1 − δ in a stochastic world whose truth is among M
        regressors, with the published constants.

    Departures:
        The default constants are calibrated. γ has the form that Wei and Luo (2021) give. Regressors that tie
        are averaged, and arms that tie share their probability. The optimistic value averages over the
        contexts seen, since their law is unknown.

    Reference:
        Simchi-Levi and Xu (2022), Bypassing the monster: a faster and simpler optimal algorithm for
        contextual bandits under realizability.
    """

    scale: float = real(NON_NEGATIVE, default=None)
    ridge: float = real(POSITIVE, default=None)
    normalise: bool = True
    regression: RegressionOracle | UserRegression = derived()
    overridden = (
        *EpochLearner.overridden,
        Ignored("ridge", oracle=GIVEN, cause="an oracle"),
        _RIDGE,
        _NORMALISE,
    )
    presets: ClassVar = {
        "published": {"scale": 1.0, "growth": 2.0, "optimism": 1.0},
        "practical": {"scale": 200.0, "growth": 1.25, "optimism": 0.4},
    }

    def resolve(self, problem: Any) -> Self:
        learner = self if self.oracle else _with_default_ridge(self, problem)
        regression = regression_for(problem, learner.ridge, learner.normalise)
        learner = learner.with_defaults(log_size=regression.log_size(problem.horizon))
        if self.oracle is None:
            learner = _with_regression(learner, regression)
        else:
            learner = _with_regression(learner, UserRegression(features_of(problem), self.oracle))
        return EpochLearner.resolve(learner, problem)

    def init(self, problem: Any, key: Array) -> EpochState:
        regression = self.regression
        has_few_contexts = problem.contexts * self.arms <= min(problem.horizon / _USUAL_EPOCHS, _MOST_TALLIES)
        if has_few_contexts or not isinstance(regression, RidgeRegression):
            return super().init(problem, key)
        zero = jnp.int32(0)
        moments = regression.empty_moments()
        fit = RidgeFit(jnp.zeros_like(moments.targets.T), moments.origin)
        return EpochState(zero, zero, moments, FittedPolicy(fit, jnp.zeros(()), jnp.ones(()), zero))

    def _observation(self, reward: Array, probability: Array) -> Array:
        return 1 - reward

    def _record(self, samples: Tallies | RidgeMoments, context: Array, arm: Array, observation: Array) -> Any:
        if isinstance(samples, Tallies):
            return super()._record(samples, context, arm, observation)
        assert isinstance(self.regression, RidgeRegression)
        return self.regression.add_to_moments(samples, context, arm, observation)

    def _probabilities(self, policy: EpochPolicy | FittedPolicy, context: Array) -> Array:
        if isinstance(policy, EpochPolicy):
            return super()._probabilities(policy, context)
        assert isinstance(self.regression, RidgeRegression)
        return inverse_gap_weights(policy.fit.losses(take(self.regression.features, context)), policy.gamma)

    def _solve(
        self, samples: Tallies | RidgeMoments, rounds: Array, key: Array
    ) -> EpochPolicy | FittedPolicy:
        gamma = self.scale * self.arms / self._rate(rounds)
        if isinstance(samples, Tallies):
            counts = samples.counts.astype(float)
            losses = self.regression.fit(counts, samples.sums)
            value = 1 - counts.sum(1) @ losses.min(1) / rounds
            return EpochPolicy(inverse_gap_weights(losses, gamma), value, jnp.int32(1))
        assert isinstance(self.regression, RidgeRegression)
        fit = self.regression.fit_moments(samples)
        regression = self.regression

        def estimate(_: Array) -> Array:
            return 1 - regression.total_least_loss(fit, samples.visits) / rounds

        # While the bonus alone takes the optimistic value to its cap, the estimate is not worth its time.
        value = rarely(self.optimism * self._rate(rounds) < 1, estimate, jnp.ones(()))
        return FittedPolicy(fit, gamma, value, jnp.int32(1))
