"""GOLF over a finite class."""

import math
from collections.abc import Mapping
from typing import Any, ClassVar, Self

import jax.numpy as jnp
from jax import Array

from jaxbandits.core.checks import POSITIVE
from jaxbandits.core.corruption import RegretBound
from jaxbandits.core.module import real
from jaxbandits.core.problem import Episode
from jaxbandits.mdp.base import log_union_bound
from jaxbandits.mdp.value_class import OverValueClass, ValueClassState


class GOLF(OverValueClass):
    """A finite-class version of GOLF. The class must hold the optimal Q, and its own Bellman backups.

    With returns scaled to [0, 1], let L_h(g, f) = Σ (g(s, a) − r − max f(s′, ·))² over past episodes. It
    keeps a tuple (f₁, …, f_H) if L_h(f_h, f_{h+1}) ≤ min_g L_h(g, f_{h+1}) + c L + κ θ²/t at every
    step, and is greedy for a kept tuple of the largest first value, drawn step by step among ties.
    `Decision.info` has the tuple as "chosen", the first step's "survivors", and "is_empty" if no tuple is
    kept. A class that misses the truth adds corruption in every episode.

    Args:
        candidates: For each step, a (candidates, states, actions) array of Q functions on rewards in [0, 1],
            such as `jb.mdp.bellman_class` makes.
        corruption: θ, the √(t Σ c²) of the episodes' corruptions c to withstand, on returns in [0, 1].
        c: Published, 16, with κ = 2/H². Practical, 0.15, with κ = max(c, 1).
        log_factor: L. Published, ln(T H · tuples/δ). Practical, ln(2 T · pairs of consecutive candidates/δ).
        dimension: The Bellman-eluder dimension, for `regret_bound` alone. By default that of the features,
            or the largest number of candidates of a step if that is less.
        delta: The confidence level δ.
        constants: "published", or "practical", from `benchmarks/calibration/cobe.py`.

    Example:
        >>> mdps = [jb.envs.RandomMDP(steps=3, seed=seed) for seed in (0, 1)]
        >>> learner = jb.mdp.GOLF(jb.mdp.bellman_class(mdps))

    Guarantee:
        Regret Õ(√(dimension · L T) + √dimension · θ) with high probability, up to powers of H, for the
        published constants and corruption at most θ.

    Departures:
        The class is finite, and the constants are practical by default. If no tuple is kept, it plays the
        least violating. θ is squared, as the proof needs; the printed threshold has θ itself.

    Reference:
        Jin, Liu and Miryoosefi (2021), Bellman eluder dimension: new rich classes of RL problems, and
        sample-efficient algorithms. `corruption` and the published constants are those of Wei, Dann and
        Zimmert (2022), A model selection approach for corruption robust reinforcement learning, Algorithm 8.
    """

    dimension: float = real(POSITIVE, default=None)
    presets: ClassVar[Mapping[str, Mapping[str, float]]] = {"practical": {"c": 0.15}, "published": {"c": 16}}

    def resolve(self, problem: Any) -> Self:
        learner = super().resolve(problem)
        pairs = sum(count * following for count, following in self.pair_counts)
        self.check_size(pairs)
        dimension = min(problem.dimension, max(map(len, self.candidates)))
        if self.constants == "published":
            tuples = math.prod(map(len, self.candidates))
            log_factor = log_union_bound(problem.horizon * problem.steps * tuples, self.delta)
            learner = learner.with_defaults(log_factor=log_factor)
        return learner.with_log_factor(pairs * problem.horizon).with_defaults(dimension=dimension)

    def init(self, problem: Any, key: Array) -> ValueClassState:
        return ValueClassState(jnp.int32(0), tuple(map(jnp.zeros, self.pair_counts)))

    def threshold(self, rounds: Array) -> Array:
        corrupted = self.corruption**2 / jnp.maximum(rounds, 1).astype(float)
        weight = 2 / len(self.candidates) ** 2 if self.constants == "published" else self.corruption_weight
        return self.c * self.log_factor + weight * corrupted

    def violations(self, sums: Array) -> Array:
        return sums

    def with_visit(self, step: int, sums: Array, visit: Episode, predictions: Array, targets: Array) -> Array:
        """Keeps only the excess over each column's least loss, which suffices and stays accurate."""
        losses = sums + (predictions[:, None] - targets[None]) ** 2
        return losses - losses.min(0, keepdims=True)

    def regret_bound(self, problem: Any) -> RegretBound:
        factor = self.c * problem.steps**2 if self.constants == "published" else 1
        return RegretBound(
            "r", factor * self.dimension * self.log_factor, self.dimension**0.5, self.dimension
        )
