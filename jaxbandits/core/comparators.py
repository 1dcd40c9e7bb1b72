"""What regret is measured against, and the running totals that find it in hindsight."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxbandits.core.checks import FINITE, float_array, whole_number
from jaxbandits.core.errors import InputError
from jaxbandits.core.module import Module
from jaxbandits_kernels.solvers.numerics import KahanSum, take


@dataclass(frozen=True)
class Switches:
    """The best sequence of actions, in hindsight, that changes at most `count` times."""

    count: int

    def __post_init__(self) -> None:
        object.__setattr__(self, "count", whole_number("Switches' count", self.count, 0))

    def __str__(self) -> str:
        return "at most 1 switch" if self.count == 1 else f"at most {self.count} switches"


@dataclass(frozen=True, eq=False)
class Fixed:
    """One play of your choice, in every round: a mix of arms or experts, a point of a domain, or a policy."""

    play: Any

    def __post_init__(self) -> None:
        object.__setattr__(self, "play", float_array("Fixed's play", self.play, 1, 3))
        FINITE.check("Fixed's play", self.play)

    def __str__(self) -> str:
        return f"fixed at {self.play.tolist()}"


Comparator = str | Switches | Fixed
"""`"static"` (the best fixed action), `"dynamic"` (the best action of each round), `Switches` or `Fixed`."""


def comparator_named(name: str) -> Comparator:
    """The inverse of `str`, by which a result records its comparator."""
    if name.startswith("at most "):
        return Switches(int(name.split()[2]))
    return Fixed(json.loads(name.removeprefix("fixed at "))) if name.startswith("fixed at ") else name


def switches_allowed(comparator: Comparator, horizon: int) -> int | None:
    """How often a comparator that is chosen in hindsight may switch; None if in every round."""
    if isinstance(comparator, Switches):
        return comparator.count if comparator.count < horizon - 1 else None
    if not isinstance(comparator, str) or comparator not in ("static", "dynamic"):
        raise InputError(
            "comparator must be 'static', 'dynamic', jb.Switches(count) or jb.Fixed(play), "
            f"but is {comparator!r}."
        )
    return 0 if comparator == "static" else None


class Tracker(Module, ABC):
    """Keeps the comparator's total excess, which is subtracted from the learner's."""

    def init(self) -> KahanSum:
        return KahanSum.zeros()

    @abstractmethod
    def update(self, totals: KahanSum, by_action: Any, excess_of: Callable[[Array], Array]) -> KahanSum:
        """`by_action` is the round's `excess_by_action`, and `excess_of` replays it with another play."""

    def total(self, totals: KahanSum) -> KahanSum:
        return totals


class FixedPlay(Tracker):
    play: Array

    def update(self, totals: KahanSum, by_action: Any, excess_of: Callable[[Array], Array]) -> KahanSum:
        return totals.plus(excess_of(self.play))


class BestSequence(Tracker):
    """Entry (s, a) of its totals: the least excess of a sequence that ends at a, with at most s switches."""

    switches: int
    actions: int

    def init(self) -> KahanSum:
        return KahanSum.zeros((self.switches + 1, self.actions))

    def update(self, totals: KahanSum, by_action: Array, excess_of: Callable[[Array], Array]) -> KahanSum:
        if self.switches:
            best = totals.minimum()
            high = jnp.concatenate([jnp.full(1, jnp.inf), best.high[:-1]])[:, None]
            low = jnp.concatenate([jnp.zeros(1), best.low[:-1]])[:, None]
            switch = (high - totals.high) + (low - totals.low) < 0
            totals = KahanSum(jnp.where(switch, high, totals.high), jnp.where(switch, low, totals.low))
        return totals.plus(by_action[None])

    def total(self, totals: KahanSum) -> KahanSum:
        return take(totals, self.switches).minimum()
