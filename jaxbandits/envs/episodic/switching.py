"""MDPs that switch among several, on a schedule or against the learner."""

from collections.abc import Sequence

import jax.numpy as jnp
from jax import Array

from jaxbandits.core.checks import UNIT, whole_number
from jaxbandits.core.environment import Outcome, World
from jaxbandits.core.errors import InputError
from jaxbandits.core.module import real
from jaxbandits.core.problem import Problem
from jaxbandits.core.streams import Draws
from jaxbandits.core.units import Conversion
from jaxbandits.envs.episodic.mixed import ChosenWorld, MixedMDP
from jaxbandits.envs.episodic.model import MDPWorld, StationaryMDP
from jaxbandits.settings.transitions import take_by_mask
from jaxbandits_kernels.solvers.numerics import in_batch, take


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
