"""A sequence of stationary environments, with changes at fixed rounds."""

from collections.abc import Sequence
from functools import reduce
from typing import Any, ClassVar, get_args

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbandits.core.checks import namespace, whole_number
from jaxbandits.core.environment import Environment, Outcome, World
from jaxbandits.core.errors import InputError
from jaxbandits.core.module import static
from jaxbandits.core.problem import Problem, Setting
from jaxbandits.core.streams import Draws
from jaxbandits.core.units import Conversion, Units
from jaxbandits_kernels.solvers.numerics import take

_MOST_CHANGES_TO_SCAN = 16


class _PiecewiseWorld(World):
    stacked: World
    changes: np.ndarray

    def _piece(self, draws: Draws) -> World:
        method = "compare_all" if len(self.changes) <= _MOST_CHANGES_TO_SCAN else "scan_unrolled"
        return take(self.stacked, jnp.searchsorted(self.changes, draws.t, side="right", method=method))

    def init(self, draws: Draws) -> None:
        if jax.tree.leaves(self._piece(draws).init(draws)):
            raise InputError(
                "A piece of Piecewise keeps a state, such as a budget or an instance for each run. "
                "Put the wrapper around the Piecewise instead."
            )

    def context(self, state: None, draws: Draws) -> Any:
        return self._piece(draws).context(state, draws)

    def step(self, state: None, context: Any, action: Array, draws: Draws) -> tuple[Any, Outcome]:
        return self._piece(draws).step(state, context, action, draws)


class Piecewise(Environment):
    """Stationary environments of one kind and size, played in turn.

    Regret is counted against the best action of each round, unless another comparator is asked for.

    Args:
        pieces: The environments, in order.
        changes: For each change, the number of rounds played before it.

    Example:
        >>> before, after = jb.envs.Bernoulli(rewards=[0.3, 0.7]), jb.envs.Bernoulli(rewards=[0.7, 0.3])
        >>> env = jb.envs.Piecewise([before, after], changes=[1000])
    """

    pieces: Sequence[Environment]
    changes: Sequence[int] = static()
    comparator: ClassVar[str] = "dynamic"

    def __post_init__(self) -> None:
        if not isinstance(self.pieces, Sequence) or not self.pieces or np.ndim(self.changes) != 1:
            raise InputError("Piecewise takes a list of environments, and changes=[round, ...] between them.")
        self._set("pieces", tuple(self.pieces))
        changes = (whole_number("Each of Piecewise's changes", change, 1) for change in self.changes)
        self._set("changes", tuple(changes))
        if len(self.changes) != len(self.pieces) - 1 or (np.diff(self.changes) <= 0).any():
            raise InputError(
                f"Piecewise's changes must be {len(self.pieces) - 1} increasing rounds, one fewer than its "
                f"pieces, but are {list(self.changes)}."
            )
        for place, piece in enumerate(self.pieces):
            if not isinstance(piece, Environment) or not piece.stationary:
                raise InputError(
                    f"Piecewise's pieces[{place}] is {piece!r}, but must be a stationary environment."
                )
            if not _are_alike(self.pieces[0], piece):
                raise InputError(
                    f"Piecewise's pieces[{place}] is {piece!r}, unlike pieces[0], {self.pieces[0]!r}. "
                    "All pieces must have the same set of actions, be of one class and size, agree in all "
                    "else that learners are told, and all give rewards or all losses."
                )

    def smooth_in(self) -> frozenset[str]:
        names = (
            f"pieces.{place}.{name}" for place, piece in enumerate(self.pieces) for name in piece.smooth_in()
        )
        return frozenset(names) | (self.pieces[0].smooth_in() & {"actions"})

    def supports(self, setting: Setting) -> bool:
        return self.pieces[0].supports(setting)

    @property
    def units(self) -> Units:
        kinds, lows, highs = zip(*(piece.units for piece in self.pieces), strict=True)
        return Units(kinds[0], min(lows), max(highs))

    @property
    def variation(self) -> float:
        return max(piece.variation for piece in self.pieces)

    def problem(self, setting: Setting, horizon: int) -> Problem:
        problems = (piece.problem(setting, horizon) for piece in self.pieces)
        return reduce(lambda shared, own: shared.shared_with(own) or shared, problems)

    def prepare(self, problem: Problem, convert: Conversion) -> _PiecewiseWorld:
        worlds = [piece.prepare(problem, convert) for piece in self.pieces]
        if len({jax.tree.structure(world) for world in worlds}) > 1:
            raise InputError(
                "Piecewise's pieces must differ only in their numbers, not in options such as noise."
            )
        stacked = jax.tree.map(lambda *leaves: namespace(leaves).stack(leaves), *worlds)
        return _PiecewiseWorld(stacked, np.array(self.changes, np.int32))


def _are_alike(first: Environment, other: Environment) -> bool:
    if (type(first), first.units.kind) != (type(other), other.units.kind):
        return False
    setting = next(each for each in get_args(Setting)[::-1] if first.supports(each))
    return (
        other.supports(setting)
        and first.problem(setting, 1).shared_with(other.problem(setting, 1)) is not None
    )
