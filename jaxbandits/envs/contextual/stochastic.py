"""Contexts drawn independently from a fixed law. Regret is counted on the means."""

from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbandits.core.checks import NON_NEGATIVE, UNIT, FieldRange, Interval, fails, namespace, rounding
from jaxbandits.core.errors import InputError
from jaxbandits.core.module import real
from jaxbandits.core.problem import Problem, Setting
from jaxbandits.core.streams import Draws
from jaxbandits.core.units import Conversion, Units
from jaxbandits.envs.base import RewardsOrLosses
from jaxbandits.envs.contextual.base import ContextualWorld, WithClasses
from jaxbandits.envs.stochastic import Coins
from jaxbandits.settings.contextual import Context, ContextualProblem, cell
from jaxbandits_kernels.solvers.numerics import take
from jaxbandits_kernels.solvers.samplers import uniform_from

_SMALL_WORLD = ((0.3, 0.7, 0.5), (0.8, 0.4, 0.2), (0.4, 0.3, 0.6))
_MOST_CONTEXTS_TO_SCAN = 64


class _DrawnWorld(ContextualWorld):
    # Where each context's share of [0, 1) ends.
    edges: Array

    def draw(self, draws: Draws) -> Array:
        method = "compare_all" if len(self.edges) <= _MOST_CONTEXTS_TO_SCAN else "scan_unrolled"
        fraction = uniform_from(draws.independent("context").bits(0))
        return jnp.searchsorted(self.edges, fraction, side="right", method=method).astype(jnp.int32)


class _DrawnContexts(WithClasses, RewardsOrLosses, kw_only=True):
    probabilities: Any = real(UNIT, default=None, vector=True)
    stationary: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.rewards is None and self.losses is None:
            self._set("rewards", _SMALL_WORLD)
        name = self._read_values(2)
        UNIT.check(name, self.values, "Give a row for each context, and a column for each arm.")
        self._read_classes(*self.values.shape)
        probabilities = self._context_probabilities
        contexts = len(self.values)
        is_wrong_sum = abs(np.sum(probabilities) - 1) > 1e-6 + rounding(probabilities)
        if np.shape(probabilities) != (contexts,) or fails(is_wrong_sum, probabilities):
            raise InputError(
                f"{type(self).__name__}'s probabilities must be {contexts} numbers, one for each context, "
                f"that sum to 1, but are {np.array2string(np.asarray(probabilities), threshold=12)}."
            )

    @property
    def units(self) -> Units:
        return Units(self.kind, 0.0, 1.0)

    def range_of(self, name: str) -> FieldRange | None:
        if name == "probabilities":
            return FieldRange(UNIT, 1.0, is_simplex=True, is_probability=True)
        return super().range_of(name)

    @property
    def _context_probabilities(self) -> Any:
        contexts = len(self.values)
        return np.full(contexts, 1 / contexts) if self.probabilities is None else self.probabilities

    def _tables(self) -> tuple[Any, Any, Any]:
        """The fields of a `_DrawnWorld`. Excesses are over the best policy's arm, so may be negative."""
        xp = namespace(self)
        excess = self.units.excess(self.values)
        rows = np.arange(len(self.values))
        if self.policies is not None:
            by_policy = xp.asarray(excess)[rows, self.policies]
            excess = excess - by_policy[xp.argmin(by_policy @ self._context_probabilities)][:, None]
        running = xp.cumsum(self._context_probabilities)
        return self.features, excess, running / running[-1]


class _BernoulliWorld(_DrawnWorld):
    coins: Coins
    if_zero: float
    if_one: float

    def context(self, state: None, draws: Draws) -> Context:
        return self.context_of(self.draw(draws), (self.if_zero + self.if_one) / 2)

    def observe(self, context: Context, arm: Array, draws: Draws) -> Array:
        coin = Coins(*(cell(part, context.number, arm) for part in self.coins))
        return jnp.where(coin.toss(draws.bits(arm)), self.if_one, self.if_zero)


class ContextualBernoulli(_DrawnContexts):
    """Arms that give 0 or 1. Pass a contexts × arms array of means, as `rewards=` or as `losses=`.

    Regret is counted against the policy of best expected value. With no means, it is a world of three
    contexts and three arms. It has no predictor.

    Args:
        probabilities: Each context's probability. By default they are equal.
        policies: A policies × contexts array of arms, or a number of such maps to draw from a fixed
            seed. By default, every map.
        features: A row for each context, for linear regression and for your own oracles.
        regressors: A finite class of tables like the means, for `SquareCB` and `FALCON`.

    Example:
        >>> env = jb.envs.ContextualBernoulli(rewards=[[0.2, 0.8], [0.7, 0.4]], policies=[[0, 0], [1, 0]])
    """

    def range_of(self, name: str) -> FieldRange | None:
        field_range = super().range_of(name)
        if field_range is None:
            return None
        return field_range._replace(is_probability=name in (self.kind, "probabilities"))

    def problem(self, setting: Setting, horizon: int) -> ContextualProblem:
        return self._problem(horizon, *self.values.shape, variety=2)

    def prepare(self, problem: Problem, convert: Conversion) -> _BernoulliWorld:
        return _BernoulliWorld(*self._tables(), Coins.of(self.values), convert(0.0), convert(1.0))


class _PredictedWorld(_DrawnWorld):
    values: Array
    mistaken: Array
    errs: Coins

    def context(self, state: None, draws: Draws) -> Context:
        number = self.draw(draws)
        errs = self.errs.toss(draws.independent("predictor").bits(0))
        return self.context_of(number, jnp.where(errs, *take((self.mistaken, self.values), number)))

    def observe(self, context: Context, arm: Array, draws: Draws) -> Array:
        return cell(self.values, context.number, arm)


class ContextualPredicted(_DrawnContexts, kw_only=True):
    """Values in [0, 1] that the context fixes, and a predictor of them whose total error is set.

    When the predictor errs, it moves a share λ of the way from the truth to the most misleading
    prediction: the worst value for the context's best arm, and the best value for all others. λ makes
    the expectation of Σₜ ‖valuesₜ − predictionsₜ‖²∞ over the horizon equal `error`. Learners are told it.

    The other arguments are those of `ContextualBernoulli`.

    Args:
        error: The total error, 𝓔. Up to `frequency` × horizon / 4 is possible, unless all arms tie in a
            context.
        frequency: The probability that the predictor errs in a round. Rarer errors are larger.

    Example:
        >>> env = jb.envs.ContextualPredicted(losses=[[0.2, 0.3], [0.7, 0.4]], error=10)
    """

    error: float = real(NON_NEGATIVE, default=1.0)
    frequency: float = real(Interval(0, 1, open=True), default=1.0)

    def problem(self, setting: Setting, horizon: int) -> ContextualProblem:
        return self._problem(horizon, *self.values.shape, squared_error=self.error / horizon, variety=2)

    def prepare(self, problem: Problem, convert: Conversion) -> _PredictedWorld:
        xp = namespace(self)
        is_best = self.units.excess(self.values) == 0
        to_misleading = (is_best if self.kind == "losses" else ~is_best) - self.values
        most = problem.horizon * self.frequency * ((to_misleading**2).max(1) @ self._context_probabilities)
        if fails(self.error > most * (1 + 1e-12 + rounding(self)), self):
            raise InputError(
                f"ContextualPredicted's error is {self.error:g}, but its predictor can err by at most "
                f"{most:.6g} in {problem.horizon:,} rounds. Lower error, or raise frequency or the horizon."
            )
        mistaken = self.values + xp.sqrt(self.error / xp.where(most > 0, most, 1)) * to_misleading
        errs = Coins.of(xp.asarray(self.frequency))
        return _PredictedWorld(*self._tables(), convert(self.values), convert(mistaken), errs)
