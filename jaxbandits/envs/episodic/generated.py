"""MDPs that a few numbers describe. Each has a method `tabular()`, which gives its arrays."""

from numbers import Real

import numpy as np

from jaxbandits.core.checks import POSITIVE, UNIT, namespace, whole_number
from jaxbandits.core.errors import InputError, one_of
from jaxbandits.core.module import real, static
from jaxbandits.core.units import Units
from jaxbandits.envs.episodic.arrays import check_size
from jaxbandits.envs.episodic.model import Model
from jaxbandits.envs.episodic.stationary import StationaryMDP, check_stationary
from jaxbandits.settings.episodic import optimality_gaps
from jaxbandits.settings.transitions import TransitionTable

_LEAST = {"states": 2, "actions": 2, "dimension": 2, "steps": 1, "seed": 0, "value_seed": 0}


class GeneratedMDP(StationaryMDP):
    """Checks the fields that such MDPs have in common. Their values are rewards in [0, 1] unless they say."""

    def __post_init__(self) -> None:
        super().__post_init__()
        for field in self.constructor_fields():
            name = f"{type(self).__name__}'s {field.name}"
            value = getattr(self, field.name)
            if field.name == "noise":
                one_of(name, value, ("none", "bernoulli"))
            elif field.name in _LEAST and not (value is None and field.default is None):
                self._set(field.name, whole_number(name, value, _LEAST[field.name]))

    @property
    def units(self) -> Units:
        return Units("rewards", 0.0, 1.0)

    @staticmethod
    def _generators(seed: int, value_seed: int | None) -> tuple[np.random.Generator, np.random.Generator]:
        """One for the transitions and one for the values."""
        value_seed = seed if value_seed is None else value_seed
        return np.random.default_rng([0, seed]), np.random.default_rng([1, value_seed])


class RiverSwim(GeneratedMDP):
    """A chain where the reward lies upstream (Osband, Russo and Van Roy 2013).

    Action 0 swims left, always succeeds, and pays 0.005 in the first state. Action 1 swims right and
    pays 1 in the last state. It moves (back, not at all, forward) with probabilities (0, 0.4, 0.6) in
    the first state, (0.05, 0.6, 0.35) in the middle and (0.4, 0.6, 0) in the last. Episodes start in
    the first state.

    Example:
        >>> env = jb.envs.RiverSwim(states=6, steps=20)
    """

    states: int = 6
    steps: int = 20

    def __post_init__(self) -> None:
        super().__post_init__()
        check_size("RiverSwim", self.states, 2, max(self.states, self.steps))

    def _build(self) -> Model:
        back, stay, forward = (np.eye(self.states, k=offset) for offset in (-1, 0, 1))
        left = back.copy()
        right = 0.05 * back + 0.6 * stay + 0.35 * forward
        left[0, 0] = 1
        right[0, :2] = (0.4, 0.6)
        right[-1, -2:] = (0.4, 0.6)
        rewards = np.zeros((1, self.states, 2))
        rewards[0, 0, 0] = 0.005
        rewards[0, -1, 1] = 1
        return Model(stay[0], TransitionTable(np.stack([left, right], 1)[None]), rewards, self.steps)


class RandomMDP(GeneratedMDP):
    """Dirichlet transitions, and mean losses that are uniform in [0, 1]. Episodes start in state 0.

    Args:
        seed: Chooses the MDP, which is the same in every run.
        value_seed: If given, chooses other losses for the same transitions.
        concentration: The Dirichlet parameter. A small one leaves each pair few likely successors.
        layered: Whether each step has transitions and losses of its own.

    Example:
        >>> env = jb.envs.RandomMDP(states=10, actions=3, steps=4, seed=1)
    """

    states: int = 5
    actions: int = 2
    steps: int = 4
    seed: int = 0
    value_seed: int | None = None
    concentration: float = static(default=0.3)
    layered: bool = True
    noise: str = "bernoulli"

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.concentration, Real):
            raise InputError(f"RandomMDP's concentration must be a number, but is {self.concentration!r}.")
        POSITIVE.check("RandomMDP's concentration", self.concentration)
        check_size("RandomMDP", *self._pairs, self.states)

    @property
    def _pairs(self) -> tuple[int, int, int]:
        return self.steps if self.layered else 1, self.states, self.actions

    @property
    def units(self) -> Units:
        return Units("losses", 0.0, 1.0)

    def _build(self) -> Model:
        random, for_values = self._generators(self.seed, self.value_seed)
        transitions = TransitionTable(random.dirichlet(np.full(self.states, self.concentration), self._pairs))
        return Model(
            np.eye(self.states)[0], transitions, for_values.random(self._pairs), self.steps, self.noise
        )


class CombinationLock(GeneratedMDP):
    """A reward of 1 for the right action at every step. The first wrong one pays `decoy`, and ends all hope.

    State 0 is on the right path and state 1 is off it. Uniform play opens the lock once in
    actions^steps episodes, so a learner that follows its own estimates settles for the decoy.

    Args:
        slip: The probability that a right action leaves the path all the same.
        seed: Chooses the combination.

    Example:
        >>> env = jb.envs.CombinationLock(steps=6, actions=3)
    """

    steps: int = 5
    actions: int = 2
    decoy: float = real(UNIT, default=0.1)
    slip: float = real(UNIT, default=0.0)
    seed: int = 0
    noise: str = "none"

    def __post_init__(self) -> None:
        super().__post_init__()
        check_size("CombinationLock", self.steps, self.actions, 4)

    @property
    def combination(self) -> np.ndarray:
        return np.random.default_rng(self.seed).integers(self.actions, size=self.steps)

    def _build(self) -> Model:
        on_path = np.array([1.0, 0])[None, :, None]
        is_right = on_path * (np.arange(self.actions)[None] == self.combination[:, None])[:, None]
        is_last = (np.arange(self.steps) == self.steps - 1)[:, None, None]
        stays = is_right * (1 - self.slip)
        transitions = TransitionTable(namespace(self).stack([stays, 1 - stays], -1))
        rewards = is_right * is_last + (on_path - is_right) * self.decoy
        return Model(on_path.ravel(), transitions, rewards, self.steps, self.noise)


class SmallLossMDP(GeneratedMDP):
    """The transitions and best policies of `base`, with losses that cost the best policy `best_loss` a step.

    The mean loss of an action is best_loss + (1 − best_loss) · gap/largest gap, where its gap is how
    much worse than the best it is in `base`. Gaps are not linear, so the base's features are dropped.

    Example:
        >>> env = jb.envs.SmallLossMDP(jb.envs.RandomMDP(), best_loss=0.01)
    """

    base: StationaryMDP
    best_loss: float = real(UNIT, default=0.0)
    noise: str = "bernoulli"

    def __post_init__(self) -> None:
        super().__post_init__()
        check_stationary("SmallLossMDP's base", self.base)

    @property
    def units(self) -> Units:
        return Units("losses", 0.0, 1.0)

    def _build(self) -> Model:
        model = self.base.model
        gaps = optimality_gaps(model.transitions, self.base.units.as_losses(model.values), model.steps)
        # Where all actions are equally good, the gaps are rounding, and must not be scaled up.
        rounding = 16 * model.steps * np.finfo(gaps.dtype).eps * abs(model.values).max()
        gaps = namespace(gaps).where(gaps > rounding, gaps, 0)
        losses = self.best_loss + (1 - self.best_loss) * gaps / gaps.max().clip(1e-30)
        return model._replace(values=losses, noise=self.noise, features=None, linear_transitions=True)
