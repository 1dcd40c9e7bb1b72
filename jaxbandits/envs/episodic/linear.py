"""Linear MDPs, whose transitions are never multiplied out, so that they can have very many states."""

from typing import Any

import jax.numpy as jnp
import numpy as np

from jaxbandits.core.checks import FINITE, FieldRange, fails, float_array, is_traced, rounding, whole_number
from jaxbandits.core.errors import InputError
from jaxbandits.core.units import Units
from jaxbandits.envs.episodic.arrays import (
    TOLERANCE,
    check_size,
    check_sums,
    feature_vectors,
    shaped,
    with_stages,
)
from jaxbandits.envs.episodic.generated import GeneratedMDP
from jaxbandits.envs.episodic.model import Model
from jaxbandits.envs.episodic.stationary import ArrayMDP
from jaxbandits.settings.transitions import FactoredTransitions


class LinearMDP(ArrayMDP, kw_only=True):
    """An MDP with P(s′ | s, a) = ⟨φ(s, a), μ(s′)⟩ and mean value ⟨φ(s, a), θ⟩.

    Pass θ as `rewards=` or `losses=`.

    Args:
        features: φ, of shape (states, actions, d) and of norm at most 1.
        measures: μ, of shape (d, states). It, θ and φ may each have a leading axis of length `steps`.
        steps: The length of an episode. `start`, `bounds` and `noise` are as in `TabularMDP`.

    Example:
        >>> features = [[[1, 0], [0.5, 0.5]], [[0, 1], [0.2, 0.8]], [[1, 0], [0, 1]]]
        >>> measures = [[0.8, 0.2, 0], [0, 0.3, 0.7]]
        >>> env = jb.envs.LinearMDP(features=features, measures=measures, losses=[0.9, 0.1], steps=4)
    """

    features: Any
    measures: Any
    steps: int

    def __post_init__(self) -> None:
        name = self._read_values(1, 2)
        self._set("steps", whole_number("LinearMDP's steps", self.steps, 1))
        states, actions, size = float_array("LinearMDP's features", self.features, 3, 4).shape[-3:]
        self._read_shared_fields(states)
        self._set(
            "features", feature_vectors("LinearMDP's features", self.features, (states, actions), self.steps)
        )
        self._set("measures", shaped("LinearMDP's measures", self.measures, (size, states), self.steps))
        FINITE.check("LinearMDP's measures", self.measures)
        means = self._dot(shaped(name, self.values, (size,), self.steps))
        if is_traced(means):
            inside = means.clip(*self.bounds)
            is_rounding = abs(means - inside) <= rounding(means) * (self.bounds[1] - self.bounds[0])
            means = jnp.where(is_rounding, inside, means)
        self.units.check(f"(features @ {name})", means)
        check_sums("LinearMDP's (features @ measures)", self._dot(self.measures.sum(-1)))
        if is_traced(self):
            fails(self.features @ self.measures[..., None, :, :] < -TOLERANCE - rounding(self), self)
        elif min(self.features.min(), self.measures.min()) < 0:
            self._check_no_probability_is_negative()

    def _dot(self, vector: Any) -> Any:
        # Rounding must not carry a value that lies on a bound beyond it.
        products = (self.features @ vector[..., None, :, None])[..., 0]
        return products if is_traced(products) else products.round(14)

    def _check_no_probability_is_negative(self) -> None:
        for state in range(self.measures.shape[-1]):
            least = (self.features[..., state, :, :] @ self.measures).min()
            if least < -TOLERANCE:
                raise InputError(
                    f"LinearMDP's (features @ measures) gives state {state} a probability of {least:.9g}, "
                    "but none may be negative."
                )

    def range_of(self, name: str) -> FieldRange | None:
        if name == self.kind:
            return FieldRange(FINITE, self.spread, moves_best=True)
        return super().range_of(name)

    def _build(self) -> Model:
        transitions = FactoredTransitions.of(with_stages(self.features, 3), with_stages(self.measures, 2))
        values = with_stages(self._dot(self.values), 2)
        return Model(self.start, transitions, values, self.steps, self.noise, transitions.features)


class LowRankMDP(GeneratedMDP):
    """A random linear MDP with far more states than features, and losses in [0, 1].

    The features of a state and action are its probabilities of choosing each of d latent factors. A factor
    sets the mean loss, and leads mostly to a group of states of its own. Each group leans to other factors.

    Args:
        dimension: d, the number of features and the rank of the transitions.
        seed: Chooses the MDP, which is the same in every run.
        value_seed: If given, chooses other losses for the same features and transitions.

    Example:
        >>> env = jb.envs.LowRankMDP(states=500, dimension=4)
    """

    states: int = 100
    dimension: int = 4
    actions: int = 3
    steps: int = 3
    seed: int = 0
    value_seed: int | None = None
    noise: str = "bernoulli"

    def __post_init__(self) -> None:
        super().__post_init__()
        check_size("LowRankMDP", self.states, self.actions, max(self.dimension, self.steps))

    @property
    def units(self) -> Units:
        return Units("losses", 0.0, 1.0)

    def _build(self) -> Model:
        size = self.dimension
        random, for_values = self._generators(self.seed, self.value_seed)
        groups = np.arange(self.states) % size
        leanings = 0.05 + random.dirichlet(np.ones(size), size)
        features = np.stack([random.dirichlet(leanings[group], self.actions) for group in groups])
        is_own_group = groups == np.arange(size)[:, None]
        measures = random.exponential(size=(size, self.states)) * np.where(is_own_group, 1.02, 0.02)
        measures /= measures.sum(-1, keepdims=True)
        losses = for_values.permutation(np.linspace(0.1, 0.9, size))
        mdp = LinearMDP(
            features=features, measures=measures, losses=losses, steps=self.steps, noise=self.noise
        )
        return mdp.model
