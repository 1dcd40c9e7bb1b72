"""Play on a convex domain, against linear losses."""

from collections.abc import Callable
from typing import Self

import jax
from jax import Array

from jaxbandits.core.comparators import Tracker
from jaxbandits.core.errors import InputError
from jaxbandits.core.learner import Learner
from jaxbandits.core.module import derived
from jaxbandits.core.problem import Problem, Setting
from jaxbandits.core.units import Signal
from jaxbandits.settings.domains import ConvexSet
from jaxbandits_kernels.solvers.numerics import KahanSum


class _BestEachRound(Tracker):
    domain: ConvexSet

    def best_against(self, loss: Array) -> Array:
        # The least loss does not change, to first order, as the minimiser moves.
        return self.domain.linear_minimiser(jax.lax.stop_gradient(loss))

    def update(self, totals: KahanSum, by_action: Array, excess_of: Callable[[Array], Array]) -> KahanSum:
        return totals.plus(self.best_against(by_action) @ by_action)


class _BestPoint(_BestEachRound):
    def init(self) -> KahanSum:
        return KahanSum.zeros(self.domain.size)

    def update(self, totals: KahanSum, by_action: Array, excess_of: Callable[[Array], Array]) -> KahanSum:
        return totals.plus(by_action)

    def total(self, totals: KahanSum) -> KahanSum:
        best = self.best_against(totals.high)
        return KahanSum(best @ totals.high, best @ totals.low)


class DomainProblem(Problem, kw_only=True):
    """An action is a point of `domain`, and `actions` counts its coordinates.

    Unless it is stationary, a world gives the round's loss vector as `excess_by_action`, and the loss
    of the point played as `excess`.
    """

    domain: ConvexSet

    def admits(self, play: Array) -> Array:
        return self.domain.contains(play)

    @property
    def valid_plays(self) -> str:
        return f"a point of {self.domain!r}"

    def tracker(self, switches: int | None) -> Tracker:
        if switches:
            raise InputError("On a domain, comparator must be 'static', 'dynamic' or jb.Fixed(point).")
        return _BestEachRound(self.domain) if switches is None else _BestPoint(self.domain)


class OLOLearner(Learner, kw_only=True):
    """Plays a point of `domain`, which `resolve` fills in, and sees the loss vector, of length at most 1."""

    domain: ConvexSet = derived()

    @property
    def setting(self) -> Setting:
        return "olo"

    @property
    def signal(self) -> Signal:
        return Signal.SIGNED_LOSSES

    def resolve(self, problem: Problem) -> Self:
        assert isinstance(problem, DomainProblem)
        return super().resolve(problem).rebuilt(domain=problem.domain)
