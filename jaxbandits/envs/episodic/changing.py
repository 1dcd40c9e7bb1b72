"""MDPs that change between episodes: by a schedule, against the learner, gradually, or by corruption."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jax import Array

from jaxbandits.core.checks import UNIT, namespace, whole_number
from jaxbandits.core.environment import Environment, Outcome, World
from jaxbandits.core.errors import InputError
from jaxbandits.core.module import real, static
from jaxbandits.core.problem import Problem, Setting
from jaxbandits.core.streams import Draws
from jaxbandits.core.units import Conversion, Units
from jaxbandits.envs.episodic.model import MDPWorld, Model
from jaxbandits.envs.episodic.stationary import StationaryMDP, check_stationary
from jaxbandits.settings.episodic import EpisodicProblem
from jaxbandits.settings.rows import take_by_mask
from jaxbandits_kernels.solvers.numerics import in_batch, take


class MixedMDP(Environment):
    """A world made of stationary MDPs of one size."""

    settings: ClassVar[tuple[Setting, ...]] = ("episodic",)

    @property
    @abstractmethod
    def parts(self) -> dict[str, StationaryMDP]:
        """The MDPs, by their names in messages."""

    def __post_init__(self) -> None:
        super().__post_init__()
        first_name, first = next(iter(self.parts.items()))
        owner = type(self).__name__
        for name, part in self.parts.items():
            check_stationary(f"{owner}'s {name}", part)
            forms = [
                (each.units.kind, each.model.noise, type(each.model.transitions)) for each in (first, part)
            ]
            shared = first.problem("episodic", 1).shared_with(part.problem("episodic", 1))
            if forms[0] != forms[1] or shared is None:
                raise InputError(
                    f"{owner}'s {name} is {part!r}, unlike its {first_name}, {first!r}. They must have the "
                    "same sizes, features and noise, and all give rewards or all losses."
                )

    @property
    def units(self) -> Units:
        kinds, lows, highs = zip(*(part.units for part in self.parts.values()), strict=True)
        return Units(kinds[0], min(lows), max(highs))

    def problem(self, setting: Setting, horizon: int) -> Any:
        shared: Any = None
        for part in self.parts.values():
            own = part.problem(setting, horizon)
            shared = own if shared is None else shared.shared_with(own)
        return shared

    def stacked(self, problem: Problem, convert: Conversion) -> MDPWorld:
        """The parts' worlds as one, each of whose arrays has a first axis of parts."""
        worlds = [part.prepare(problem, convert) for part in self.parts.values()]
        return jax.tree.map(lambda *leaves: namespace(leaves).stack(leaves), *worlds)


class ChosenWorld(World):
    """Plays one stationary world or another in each episode."""

    @abstractmethod
    def current(self, state: Any, draws: Draws) -> MDPWorld: ...

    def context(self, state: Any, draws: Draws) -> Array:
        return self.current(state, draws).context(None, draws)

    def step(self, state: Any, context: Array, action: Array, draws: Draws) -> tuple[Any, Outcome]:
        return self.current(state, draws).step(state, context, action, draws)


class _ListedMDP(MixedMDP):
    mdps: Sequence[StationaryMDP]

    def __post_init__(self) -> None:
        if not isinstance(self.mdps, Sequence) or len(self.mdps) < 2:
            raise InputError(
                f"{type(self).__name__} takes a list of two or more MDPs, but got {self.mdps!r}."
            )
        self._set("mdps", tuple(self.mdps))
        super().__post_init__()

    @property
    def parts(self) -> dict[str, StationaryMDP]:
        return {f"mdps[{place}]": mdp for place, mdp in enumerate(self.mdps)}

    @property
    def comparator(self) -> str:  # type: ignore[override]
        return "dynamic" if self.problem("episodic", 1).transitions is None else "static"


class _SwitchingWorld(ChosenWorld):
    stacked: MDPWorld
    period: int

    def current(self, state: None, draws: Draws) -> MDPWorld:
        return take(self.stacked, draws.t // self.period % len(self.stacked.gaps))


class SwitchingMDP(_ListedMDP):
    """Cycles through `mdps`, with `period` episodes in each. For changes at other times, use `Piecewise`.

    If their transitions are the same, the losses are adversarial in the usual sense, and regret is counted
    against the best fixed policy in hindsight. Otherwise it is against the best policy of each episode.

    Example:
        >>> env = jb.envs.SwitchingMDP([jb.envs.RandomMDP(value_seed=seed) for seed in (1, 2)], period=50)
    """

    period: int = 100

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set("period", whole_number("SwitchingMDP's period", self.period, 1))

    def prepare(self, problem: Problem, convert: Conversion) -> World:
        return _SwitchingWorld(self.stacked(problem, convert), self.period)


class _AdaptiveWorld(ChosenWorld):
    stacked: MDPWorld
    discount: float

    def init(self, draws: Draws) -> Array:
        return jnp.zeros(len(self.stacked.gaps))

    def current(self, state: Array, draws: Draws) -> MDPWorld:
        return take_by_mask(self.stacked, jnp.argmax(state))

    def step(self, state: Array, context: Array, action: Array, draws: Draws) -> tuple[Array, Outcome]:
        regrets = self.discount * state + in_batch(lambda world: world.excess(context, action), self.stacked)
        return regrets - regrets.max(), super().step(state, context, action, draws)[1]


class AdaptiveMDP(_ListedMDP):
    """An adversary that plays whichever of `mdps` the learner's past policies would have regretted most.

    It knows the policies of earlier episodes but not this one's, and takes the first MDP in a tie.
    The comparator is as in `SwitchingMDP`, on the losses that each run met.

    Args:
        discount: Past regret is multiplied by this each episode, so 0 answers the last policy alone.

    Example:
        >>> env = jb.envs.AdaptiveMDP([jb.envs.RandomMDP(value_seed=seed) for seed in (1, 2, 3)])
    """

    discount: float = real(UNIT, default=0.9)

    def prepare(self, problem: Problem, convert: Conversion) -> World:
        return _AdaptiveWorld(self.stacked(problem, convert), self.discount)


class _DriftingWorld(ChosenWorld):
    ends: tuple[Any, Any]
    problem: EpisodicProblem
    convert: Conversion
    units: Units = static()
    noise: str
    duration: int

    def current(self, state: None, draws: Draws) -> MDPWorld:
        position = draws.t.astype(float) / self.duration % 2
        share = jnp.minimum(position, 2 - position)
        start, transitions, values = jax.tree.map(
            lambda first, last: first + share * (last - first), *self.ends
        )
        model = Model(start, transitions, values, self.problem.steps, self.noise)
        return model.world(self.problem, self.units, self.convert)


class DriftingMDP(MixedMDP):
    """Moves its values and transitions in a straight line from `first` to `last`, then back, and so on.

    Regret is counted against the best policy of each episode.

    Args:
        duration: The episodes that one way takes. By default the last episode of the study reaches `last`.

    Example:
        >>> env = jb.envs.DriftingMDP(jb.envs.RandomMDP(seed=1), jb.envs.RandomMDP(seed=2))
    """

    first: StationaryMDP
    last: StationaryMDP
    duration: int | None = None
    comparator: ClassVar[str] = "dynamic"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.duration is not None:
            self._set("duration", whole_number("DriftingMDP's duration", self.duration, 1))

    @property
    def parts(self) -> dict[str, StationaryMDP]:
        return {"first": self.first, "last": self.last}

    def prepare(self, problem: Problem, convert: Conversion) -> World:
        assert isinstance(problem, EpisodicProblem)
        first, last = ((mdp.model.start, *mdp.model.tables(problem)) for mdp in (self.first, self.last))
        duration = self.duration or max(1, problem.horizon - 1)
        return _DriftingWorld((first, last), problem, convert, self.units, self.first.model.noise, duration)


class _CorruptedWorld(ChosenWorld):
    stacked: MDPWorld
    episodes: int
    every: int

    def current(self, state: None, draws: Draws) -> MDPWorld:
        is_corrupted = (draws.t % self.every == 0) & (draws.t // self.every < self.episodes)
        return take(self.stacked, is_corrupted.astype(jnp.int32))

    def step(self, state: None, context: Array, action: Array, draws: Draws) -> tuple[None, Outcome]:
        episode = self.current(state, draws).episode(context, action, draws)
        return None, Outcome(episode, take(self.stacked, 0).excess(context, action), None)


class CorruptedMDP(MixedMDP):
    """Plays some episodes in `corrupted` in place of `base`, and counts all regret in `base`.

    Args:
        corrupted: An MDP with other values, other transitions or both.
        episodes: How many episodes are corrupted.
        every: They are the first episode and each `every`-th after it.

    Example:
        >>> env = jb.envs.CorruptedMDP(jb.envs.RandomMDP(), jb.envs.RandomMDP(seed=1), episodes=100)
    """

    base: StationaryMDP
    corrupted: StationaryMDP
    episodes: int
    every: int = 1
    stationary: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set("episodes", whole_number("CorruptedMDP's episodes", self.episodes, 0))
        self._set("every", whole_number("CorruptedMDP's every", self.every, 1))

    @property
    def parts(self) -> dict[str, StationaryMDP]:
        return {"base": self.base, "corrupted": self.corrupted}

    def prepare(self, problem: Problem, convert: Conversion) -> World:
        return _CorruptedWorld(self.stacked(problem, convert), self.episodes, self.every)
