"""Finite classes of Q functions, and optimism over the tuples of them that pass a test at every step."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbandits.core.checks import FINITE, float_array
from jaxbandits.core.errors import InputError
from jaxbandits.core.learner import Decision
from jaxbandits.core.problem import Episode
from jaxbandits.core.units import Signal
from jaxbandits.mdp.base import PolicyLearner
from jaxbandits.mdp.tables import greedy
from jaxbandits.settings.finite_class import OverFiniteClass
from jaxbandits.settings.rows import select_row
from jaxbandits_kernels.solvers.numerics import take
from jaxbandits_kernels.solvers.samplers import random_argmax

_LARGEST_LAYER = 4096


def bellman_class(mdps: Sequence[Any]) -> tuple[np.ndarray, ...]:
    """The least class of Q functions that is closed under the Bellman backups of each of these MDPs.

    It has a (candidates, states, actions) array for each step, on rewards in [0, 1], and so holds each MDP's
    optimal Q. For M different MDPs of H steps, the first step has up to M^H candidates.

    Example:
        >>> mdps = [jb.envs.RandomMDP(steps=3, seed=seed) for seed in (0, 1)]
        >>> [len(layer) for layer in jb.mdp.bellman_class(mdps)]
        [8, 4, 2]
    """
    if not isinstance(mdps, Sequence) or not mdps or not all(hasattr(mdp, "model") for mdp in mdps):
        raise InputError(f"bellman_class takes a list of MDPs that do not change, but got {mdps!r}.")
    shapes = {(mdp.model.steps, *mdp.model.values.shape[1:]) for mdp in mdps}
    if len(shapes) > 1:
        raise InputError(
            f"bellman_class needs MDPs of one size, but their (steps, states, actions) are {shapes}."
        )

    def backups(mdp: Any, step: int, next_candidates: np.ndarray) -> list[np.ndarray]:
        tables = (mdp.model.transitions, mdp.units.conversion(Signal.REWARDS)(mdp.model.values))
        transitions, rewards = jax.tree.map(lambda stages: stages[step % len(stages)], tables)
        return [rewards + transitions.expect(table.max(-1)) for table in next_candidates]

    steps, *pairs = shapes.pop()
    layers = [np.zeros((1, *pairs))]
    for step in reversed(range(steps)):
        if len(mdps) * len(layers[-1]) > _LARGEST_LAYER:
            raise InputError(
                f"bellman_class would make over {_LARGEST_LAYER:,} candidates for one step. "
                "Use fewer MDPs or fewer steps."
            )
        tables = np.concatenate([backups(mdp, step, layers[-1]) for mdp in mdps])
        layers.append(tables[np.sort(np.unique(tables.round(12), axis=0, return_index=True)[1])])
    return tuple(layers[:0:-1])


class ValueClassState(NamedTuple):
    episodes: Array
    sums: tuple[Any, ...]


class OverValueClass(OverFiniteClass, PolicyLearner):
    """Is optimistic over the tuples of Q functions, one for each step, that pass every step's test.

    A step's test involves only its own candidate and the next step's, so no tuple is ever listed.
    """

    candidates: Any = None

    def __post_init__(self) -> None:
        super().__post_init__()
        name = f"{type(self).__name__}'s candidates"
        if not (isinstance(self.candidates, Sequence) or np.ndim(self.candidates)):
            raise InputError(
                f"{name} must list an array of Q functions for each step, among them the optimal ones, but "
                f"are {self.candidates!r}. jb.mdp.bellman_class makes such a list."
            )
        layers = [float_array(f"{name}[{step}]", layer, 3) for step, layer in enumerate(self.candidates)]
        for step, layer in enumerate(layers):
            FINITE.check(f"{name}[{step}]", layer)
        self._set("candidates", tuple(layers))

    @property
    def signal(self) -> Signal:
        return Signal.REWARDS

    @property
    def pair_counts(self) -> list[tuple[int, int]]:
        """For each step, how many candidates it and the next have."""
        counts = [len(layer) for layer in self.candidates]
        return list(zip(counts, [*counts[1:], 1], strict=True))

    def resolve(self, problem: Any) -> Self:
        shapes = [layer.shape for layer in self.candidates]
        if [shape[1:] for shape in shapes] != [(problem.states, problem.actions)] * problem.steps:
            raise InputError(
                f"{type(self).__name__}'s candidates must be {problem.steps} arrays of shape "
                f"(candidates, {problem.states}, {problem.actions}), but have the shapes {shapes}."
            )
        return super().resolve(problem)

    @abstractmethod
    def threshold(self, rounds: Array) -> Array:
        """The largest statistic that passes the test after this many episodes."""

    @abstractmethod
    def violations(self, sums: Any) -> Array:
        """From one step's sums, the statistic of each of its candidates with each of the next step's."""

    @abstractmethod
    def with_visit(self, step: int, sums: Any, visit: Episode, predictions: Array, targets: Array) -> Any:
        """The sums after one visit. Predictions and targets are scaled so that returns lie in [0, 1]."""

    def act(self, state: ValueClassState, context: Array, key: Array) -> Decision:
        # Backwards, the least over all continuations of the largest statistic along the way.
        worst: list[Array] = []
        onwards = jnp.zeros(1)
        for sums in reversed(state.sums):
            worst.insert(0, jnp.maximum(self.violations(sums), onwards[None]))
            onwards = worst[0].min(1)
        threshold = self.threshold(state.episodes)
        least = onwards.min()
        limit = jnp.maximum(threshold, least)
        values = select_row(jnp.asarray(self.candidates[0]).max(-1).T, context)
        chosen = [random_argmax(key, jnp.where(onwards <= limit, values, -jnp.inf))]
        for step, table in enumerate(worst[:-1], 1):
            is_kept = take(table, chosen[-1]) <= limit
            chosen.append(random_argmax(jax.random.fold_in(key, step), is_kept.astype(float)))
        policy = [take(greedy(layer), index) for layer, index in zip(self.candidates, chosen, strict=True)]
        info = {"chosen": jnp.stack(chosen), "survivors": onwards <= limit, "is_empty": least > threshold}
        return Decision(jnp.stack(policy), info)

    def update(
        self, state: ValueClassState, decision: Decision, feedback: Episode, key: Array
    ) -> ValueClassState:
        steps = len(self.candidates)
        sums = []
        for step, next_candidates in enumerate(
            [*self.candidates[1:], jnp.zeros_like(self.candidates[0][:1])]
        ):
            visit = Episode(*(part[step] for part in feedback))
            predictions = at_visit(self.candidates[step], visit)
            targets = visit.values + select_row(jnp.asarray(next_candidates).max(-1).T, visit.next_states)
            sums.append(self.with_visit(step, state.sums[step], visit, predictions / steps, targets / steps))
        return ValueClassState(state.episodes + 1, tuple(sums))


def at_visit(tables: Any, visit: Episode) -> Array:
    """Each (states, actions) table's entry for the visited pair."""
    columns = jnp.asarray(tables).reshape(len(tables), -1).T
    return jnp.take(columns, (visit.states * tables.shape[2] + visit.actions)[None], 0, mode="clip")[0]
