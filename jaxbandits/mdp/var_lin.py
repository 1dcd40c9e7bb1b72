"""VARLin over a finite class."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbandits.core.corruption import RegretBound
from jaxbandits.core.errors import InputError
from jaxbandits.core.module import derived
from jaxbandits.core.problem import Episode
from jaxbandits.mdp.base import log_union_bound
from jaxbandits.mdp.value_class import OverValueClass, ValueClassState, at_visit
from jaxbandits.settings.finite_class import ClippedTests, distinct_rows

_TOLERANCE = 1e-5


class VARLin(ClippedTests, OverValueClass):
    """A finite-class version of VARLin, for linear MDPs. The class must hold the optimal Q.

    With returns scaled to [0, 1], it keeps a tuple (w₁, …, w_H) if it passes the test of `jb.linear.VOFUL` at
    each step h, on the residuals ⟨φ, w_h⟩ − r − max ⟨φ(s′, ·), w_{h+1}⟩. It then plays as `GOLF` does, and
    has the same `Decision.info`. A class that misses the truth adds corruption in every episode.

    Args:
        candidates: For each step, the Q function ⟨φ, w⟩ of each candidate w, as a (candidates, states,
            actions) array on rewards in [0, 1]. `jb.mdp.bellman_class` makes them from linear MDPs that share
            features.
        corruption: θ, the sum of the episodes' corruptions to withstand, on returns in [0, 1].
        c: It, `levels`, `log_factor`, `delta` and `constants` are as in `jb.linear.VOFUL`. The published
            threshold is 200 (√(t L) + θ), with L = d H ln(d T H/δ).

    Example:
        >>> mdps = [jb.envs.LowRankMDP(states=6, dimension=3, steps=2, value_seed=seed) for seed in (1, 2)]
        >>> learner = jb.mdp.VARLin(jb.mdp.bellman_class(mdps))

    Guarantee:
        Regret Õ(d^4.5 √T + d⁴θ) with high probability, up to powers of H, for the published constants, a
        Bellman-closed class and corruption at most θ.

    Departures:
        It tests a finite class, in the directions of its differences, and not a whole ball. c and L are
        practical by default.

    Reference:
        Wei, Dann and Zimmert (2022), A model selection approach for corruption robust reinforcement learning.
    """

    # For each step, each clip(2^k ⟨φ, ξ⟩) as a (states, actions) table.
    tests: tuple[np.ndarray, ...] = derived()
    presets: ClassVar[Mapping[str, Mapping[str, float]]] = {
        "practical": {"c": 0.4},
        "published": {"c": 200},
    }

    def resolve(self, problem: Any) -> Self:
        learner = super().resolve(problem).with_levels(problem.horizon)
        problem.check_linear_transitions("VARLin")
        learner = learner.rebuilt(
            tests=tuple(learner._tests_at(step, problem) for step in range(problem.steps))
        )
        sums = sum(
            len(tests) * count * following
            for tests, (count, following) in zip(learner.tests, self.pair_counts, strict=True)
        )
        self.check_size(sums)
        if self.constants == "published":
            size = problem.dimension * problem.steps
            learner = learner.with_defaults(
                log_factor=size * log_union_bound(size * problem.horizon, self.delta)
            )
        return learner.with_log_factor(sums * problem.horizon)

    def _tests_at(self, step: int, problem: Any) -> np.ndarray:
        layer = self.candidates[step]
        rows = layer.reshape(len(layer), -1) / problem.steps
        tests = self.directions(rows).clip(-1, 1)
        if problem.features is not None:
            features = problem.features[step % len(problem.features)].reshape(-1, problem.dimension)
            errors = abs(features @ np.linalg.lstsq(features, rows.T)[0] - rows.T).max(0)
            if errors.max() > _TOLERANCE:
                raise InputError(
                    f"VARLin's candidates[{step}][{errors.argmax()}] is not linear in this MDP's features. "
                    "GOLF takes any class."
                )
        return tests[distinct_rows(tests)].reshape(-1, *layer.shape[1:])

    def init(self, problem: Any, key: Array) -> ValueClassState:
        """For each step and test, Σ clip · prediction by candidate, and Σ clip · target by next candidate."""
        sizes = zip(self.tests, self.pair_counts, strict=True)
        sums = tuple(tuple(jnp.zeros((len(tests), count)) for count in counts) for tests, counts in sizes)
        return ValueClassState(jnp.int32(0), sums)

    def violations(self, sums: tuple[Array, Array]) -> Array:
        predictions, targets = sums
        return abs(predictions[:, :, None] - targets[:, None]).max(0)

    def with_visit(
        self, step: int, sums: tuple[Array, Array], visit: Episode, predictions: Array, targets: Array
    ) -> tuple[Array, Array]:
        clipped = at_visit(self.tests[step], visit)
        return sums[0] + jnp.outer(clipped, predictions), sums[1] + jnp.outer(clipped, targets)

    def regret_bound(self, problem: Any) -> RegretBound:
        return self.clipped_bound(problem.dimension)
