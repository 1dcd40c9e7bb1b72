"""VOFUL over a finite class."""

from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbandits.core.checks import FINITE, float_array, namespace
from jaxbandits.core.corruption import RegretBound
from jaxbandits.core.errors import InputError
from jaxbandits.core.learner import Decision
from jaxbandits.core.module import derived
from jaxbandits.core.units import Signal
from jaxbandits.settings.finite_class import ClippedTests, distinct_rows
from jaxbandits.settings.linear import LinearLearner, TakesCentredLosses
from jaxbandits_kernels.solvers.numerics import take
from jaxbandits_kernels.solvers.samplers import random_argmax


class VOFULState(NamedTuple):
    rounds: Array
    # For each candidate and test, Σ clip · residual.
    sums: Array
    # Each candidate's largest sum in size, which the pass that updates them finds.
    violations: Array


class _Tables(NamedTuple):
    """For each action of a fixed set, its product with each candidate, and its clipped one with each test."""

    values: np.ndarray
    clipped: np.ndarray


class VOFUL(ClippedTests, TakesCentredLosses, LinearLearner, kw_only=True):
    """A finite-class version of VOFUL, for fixed or per-round sets of actions. The class must hold the truth.

    On rewards scaled to [0, 1], it keeps a candidate w if, for each k ≤ levels and each difference ξ of two
    candidates, |Σ clip(2^k ⟨x, ξ⟩)(⟨x, w⟩ − reward)| ≤ c √(t L) + max(c, 1) θ, where clip truncates to ±1. It
    plays the best pair of an action and a kept candidate, and breaks ties at random. If none is kept it takes
    the least violating. `Decision.info` has the "survivors", and "is_empty" for that case.

    A class that misses the truth adds corruption in every round. A round costs of order N³ log T for N
    candidates.

    Args:
        rewards: The candidates for θ, one in each row, of a world of rewards, in its own units.
        losses: Or those of a world of losses.
        corruption: θ, the sum of the rounds' corruptions to withstand, as a share of the bounds' width.
        c: 200 as published, and 0.4 in practice. With the practical L, √2 provably keeps the truth.
        levels: By default ⌈log₂ T⌉.
        log_factor: L. It is d ln(d T/δ) as published, and ln(2 T · tests/δ) in practice.
        delta: The confidence level δ.
        constants: "published", or "practical", from `benchmarks/calibration/cobe.py`.

    Example:
        >>> learner = jb.linear.VOFUL(rewards=[[0.5, 0], [0, 0.5], [-0.5, 0], [0, -0.5]])

    Guarantee:
        Regret Õ(d^4.5 √T + d⁴θ) with high probability, with the published constants, if the class holds the
        truth and the corruption is at most θ.

    Departures:
        It tests a finite class, in the directions of its differences, and not a whole ball. The threshold
        does not adapt to the variance, and has a practical c and L by default.

    Reference:
        Zhang, Yang, Ji and Du (2021), Improved variance-aware confidence sets for linear bandits and linear
        mixture MDP, in the form of Wei, Dann and Zimmert (2022), A model selection approach for corruption
        robust reinforcement learning.
    """

    rewards: Any = None
    losses: Any = None
    # Each w for which ⟨x, w⟩ + intercept is a mean reward in [0, 1], and each 2^k ξ.
    candidates: np.ndarray = derived()
    intercept: float = derived()
    tests: np.ndarray = derived()
    tables: _Tables | None = derived()
    presets: ClassVar[Mapping[str, Mapping[str, float]]] = {
        "practical": {"c": 0.4},
        "published": {"c": 200.0},
    }

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.rewards is None) == (self.losses is None):
            raise InputError(
                "VOFUL needs exactly one of rewards= and losses=: a finite list of candidates for θ that "
                "holds the true one."
            )
        name = "rewards" if self.losses is None else "losses"
        self._set(name, float_array(f"VOFUL's {name}", getattr(self, name), 2))
        FINITE.check(f"VOFUL's {name}", getattr(self, name))

    @property
    def signal(self) -> Signal:
        return Signal.REWARDS

    def resolve(self, problem: Any) -> Self:
        if problem.link.name != "identity":
            raise InputError(f"VOFUL needs a linear world, but this one has the {problem.link.name} link.")
        width = 2 * problem.half_width
        candidates = self.rewards / width if self.losses is None else -self.losses / width
        if candidates.shape[1] != problem.dimension:
            raise InputError(
                f"VOFUL's candidates have {candidates.shape[1]} coordinates, but the actions have "
                f"{problem.dimension}."
            )
        learner = super().resolve(problem).with_levels(problem.horizon)
        tests = learner.directions(candidates)
        self.check_size(len(tests) * problem.actions)
        # On a fixed set, two tests are the same if they clip every action alike.
        outcomes = tests if problem.vectors is None else (tests @ problem.vectors.T).clip(-1, 1)
        tests = tests[distinct_rows(outcomes)]
        if self.constants == "published":
            size = problem.dimension
            confidence = namespace(self.delta).log(size * problem.horizon / self.delta)
            learner = learner.with_defaults(log_factor=size * confidence)
        intercept = 0.5 + problem.middle_loss / width
        tables = None
        if problem.vectors is not None:
            # Unlike a matrix product, einsum rounds every row alike, so equal actions tie.
            values = np.einsum("ad,cd->ac", problem.vectors, candidates)
            tables = _Tables(values, (problem.vectors @ tests.T).clip(-1, 1))
        learner = learner.rebuilt(candidates=candidates, intercept=intercept, tests=tests, tables=tables)
        return learner.with_log_factor(len(tests) * problem.horizon)

    def init(self, problem: Any, key: Array) -> VOFULState:
        count = len(self.candidates)
        return VOFULState(jnp.int32(0), jnp.zeros((count, len(self.tests))), jnp.zeros(count))

    def act(self, state: VOFULState, context: Array, key: Array) -> Decision:
        violations = state.violations
        threshold = self.threshold(state.rounds)
        least = violations.min()
        is_kept = violations <= jnp.maximum(threshold, least)
        values = context @ self.candidates.T if self.tables is None else self.tables.values
        action = random_argmax(key, jnp.where(is_kept[None], values, -jnp.inf).max(1))
        info = {"survivors": is_kept, "is_empty": least > threshold, "vector": take(context, action)}
        return Decision(action, info)

    def update(self, state: VOFULState, decision: Decision, feedback: Array, key: Array) -> VOFULState:
        vector = decision.info["vector"]
        residuals = self.candidates @ vector - (feedback - self.intercept)
        if self.tables is None:
            clipped = (self.tests @ vector).clip(-1, 1)
        else:
            clipped = jnp.take(self.tables.clipped, decision.action, axis=0, mode="clip")
        sums = state.sums + jnp.outer(residuals, clipped)
        return VOFULState(state.rounds + 1, sums, abs(sums).max(1))

    def is_healthy(self, state: VOFULState) -> Array:
        return jnp.isfinite(state.sums[0, 0])

    def regret_bound(self, problem: Any) -> RegretBound:
        return self.clipped_bound(problem.dimension)
