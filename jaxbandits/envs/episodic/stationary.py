"""MDPs that are the same in every episode, and those that are given as tables."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import Any, ClassVar

import jax
import numpy as np

from jaxbandits.core.checks import NON_NEGATIVE, FieldRange, float_array, namespace, whole_number
from jaxbandits.core.environment import Environment
from jaxbandits.core.errors import InputError, one_of
from jaxbandits.core.module import static
from jaxbandits.core.problem import Problem, Setting
from jaxbandits.core.units import Conversion, Units
from jaxbandits.envs.base import RewardsOrLosses
from jaxbandits.envs.episodic.arrays import (
    distributions,
    feature_vectors,
    shaped,
    with_checked_features,
    with_stages,
)
from jaxbandits.envs.episodic.model import MDPWorld, Model
from jaxbandits.settings.episodic import EpisodicProblem
from jaxbandits.settings.transitions import TransitionTable


class StationaryMDP(Environment):
    """An MDP that is the same in every episode."""

    settings: ClassVar[tuple[Setting, ...]] = ("episodic",)
    stationary: ClassVar[bool] = True

    @abstractmethod
    def _build(self) -> Model: ...

    @cached_property
    def model(self) -> Model:
        return self._build()

    def problem(self, setting: Setting, horizon: int) -> EpisodicProblem:
        return self.model.problem(horizon)

    def prepare(self, problem: Problem, convert: Conversion) -> MDPWorld:
        assert isinstance(problem, EpisodicProblem)
        return self.model.world(problem, self.units, convert)

    def tabular(self) -> "TabularMDP":
        """The same MDP as a `TabularMDP`, whose arrays you can read, replace or differentiate in."""
        model = self.model
        units = self.units
        tables = {
            "transitions": model.transitions.dense(),
            units.kind: model.values,
            "features": model.features,
        }
        tables = jax.tree.map(lambda table: table[0] if len(table) == 1 else table, tables)
        return TabularMDP(**tables, steps=model.steps, start=model.start, bounds=units[1:], noise=model.noise)


def check_stationary(name: str, mdp: object) -> None:
    if not isinstance(mdp, StationaryMDP):
        raise InputError(
            f"{name} must be an MDP that does not change, such as jb.envs.RandomMDP(), but is {mdp!r}."
        )


class ArrayMDP(RewardsOrLosses, StationaryMDP, kw_only=True):
    """The fields that every MDP from a user's arrays has."""

    start: Any = 0
    bounds: tuple[float, float] = static(default=(0.0, 1.0), kw_only=True)
    noise: str = "none"
    features: Any = None

    @property
    def units(self) -> Units:
        return Units.within(self.kind, self.bounds)

    def _read_shared_fields(self, states: int) -> None:
        name = type(self).__name__
        self._set("bounds", self.units[1:])
        one_of(f"{name}'s noise", self.noise, ("none", "bernoulli"))
        start = self.start
        if np.ndim(start) == 0:
            start = np.arange(states) == whole_number(f"{name}'s start", start, 0, states - 1)
        self._set("start", distributions(f"{name}'s start", start, (states,)))


class _TableMDP(ArrayMDP, kw_only=True):
    transitions: Any

    def range_of(self, name: str) -> FieldRange | None:
        if name not in ("transitions", "start"):
            return super().range_of(name)
        return FieldRange(
            NON_NEGATIVE, 1.0, is_simplex=True, is_probability=True, moves_best=name == "transitions"
        )


class TabularMDP(_TableMDP, kw_only=True):
    """An episodic MDP from arrays. Pass the mean value of each state and action as `rewards=` or `losses=`.

    Args:
        transitions: Probabilities of shape (states, actions, states). This array, the values and the
            features may each have a leading axis of length `steps`.
        steps: The length of an episode.
        start: The first state, or a distribution over states.
        bounds: (low, high) that hold the value of one step.
        noise: "none" gives the mean itself; "bernoulli" gives `low` or `high`, with that mean.
        features: (states, actions, d), of norm at most 1, in which constants and every policy's Q are
            linear. Without them, the linear learners use one-hot features.

    Example:
        >>> stay_or_move = [[[1, 0], [0, 1]], [[0, 1], [1, 0]]]
        >>> env = jb.envs.TabularMDP(transitions=stay_or_move, rewards=[[0, 0], [1, 0]], steps=5)
    """

    steps: int

    def __post_init__(self) -> None:
        name = self._read_values(2, 3)
        self._set("steps", whole_number("TabularMDP's steps", self.steps, 1))
        states, actions = pairs = self.values.shape[-2:]
        self._read_shared_fields(states)
        self.units.check(name, shaped(name, self.values, pairs, self.steps))
        rows = distributions(
            "TabularMDP's transitions", self.transitions, (states, actions, states), self.steps
        )
        self._set("transitions", rows)
        if self.features is not None:
            self._set("features", feature_vectors("TabularMDP's features", self.features, pairs, self.steps))
        # Built now, since that checks the features.
        self._set("model", self._build())

    def _build(self) -> Model:
        features = None if self.features is None else with_stages(self.features, 3)
        transitions = TransitionTable(with_stages(self.transitions, 3))
        model = Model(self.start, transitions, with_stages(self.values, 2), self.steps, self.noise, features)
        return with_checked_features("TabularMDP's features", model, self.units)


class LayeredMDP(_TableMDP, kw_only=True):
    """An MDP with states of its own at each step. Pass one (states, actions) array of mean values per layer.

    States are numbered from 0 within each layer. A policy has a row for each state of the largest layer,
    and the rows past the end of a smaller layer are never used.

    Args:
        transitions: For each layer but the last, probabilities of shape (states, actions, next states).
        start: The first state, or a distribution over the first layer.
        features: For each layer, (states, actions, d). They, `bounds` and `noise` are as in `TabularMDP`.

    Example:
        >>> fork = [[[0.9, 0.1], [0.2, 0.8]]]
        >>> env = jb.envs.LayeredMDP(transitions=[fork], losses=[[[0, 0.1]], [[0.9, 0.7], [0.2, 0.5]]])
    """

    def __post_init__(self) -> None:
        if (self.rewards is None) == (self.losses is None):
            raise InputError("LayeredMDP needs exactly one of rewards= and losses=.")
        values = [float_array(name, layer, 2) for name, layer in self._layers(self.kind)]
        pairs = [(len(layer), values[0].shape[1]) for layer in values]
        self._read_shared_fields(pairs[0][0])
        for (name, layer), shape in zip(self._layers(self.kind), pairs, strict=True):
            self.units.check(name, shaped(name, layer, shape))
        self._set(self.kind, tuple(values))
        transitions = (
            distributions(name, layer, (*pairs[step], pairs[step + 1][0]))
            for step, (name, layer) in enumerate(self._layers("transitions", len(pairs) - 1))
        )
        self._set("transitions", tuple(transitions))
        if self.features is not None:
            layers = list(zip(self._layers("features", len(pairs)), pairs, strict=True))
            dimension = feature_vectors(*layers[0][0], pairs[0]).shape[-1]
            vectors = (
                feature_vectors(name, shaped(name, layer, (*shape, dimension)), shape)
                for (name, layer), shape in layers
            )
            self._set("features", tuple(vectors))
        # Built now, since that checks the features.
        self._set("model", self._build())

    def _layers(self, field: str, count: int | None = None) -> list[tuple[str, Any]]:
        name = f"LayeredMDP's {field}"
        layers = getattr(self, field)
        if not (isinstance(layers, Sequence) or np.ndim(layers)) or (count is None and not len(layers)):
            raise InputError(f"{name} must be a list with an array for each layer, but is {layers!r}.")
        if count not in (None, len(layers)):
            raise InputError(
                f"{name} must list {count} arrays for these {self.kind}, but lists {len(layers)}."
            )
        return [(f"{name}[{place}]", layer) for place, layer in enumerate(layers)]

    def _build(self) -> Model:
        xp = namespace(self)
        sizes = [len(layer) for layer in self.values]
        states = max(sizes)

        def widened(rows: Any) -> Any:
            return xp.pad(rows, [(0, 0)] * (rows.ndim - 1) + [(0, states - rows.shape[-1])])

        def stacked(layers: Any) -> Any:
            # Spare rows copy the last state, which keeps whatever is linear so.
            return xp.stack([layer[xp.arange(states).clip(max=len(layer) - 1)] for layer in layers])

        to_the_end = xp.ones((*self.values[-1].shape, 1))
        transitions = TransitionTable(stacked(map(widened, (*self.transitions, to_the_end))))
        features = None if self.features is None else stacked(self.features)
        model = Model(
            widened(self.start), transitions, stacked(self.values), len(sizes), self.noise, features
        )
        return with_checked_features("LayeredMDP's features", model._replace(layer_sizes=sizes), self.units)
