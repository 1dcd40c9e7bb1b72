"""Online linear optimisation, on the values of any world of arms."""

import math
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jax import Array

from jaxbandits.core.checks import POSITIVE, Interval
from jaxbandits.core.environment import Outcome, World
from jaxbandits.core.errors import InputError
from jaxbandits.core.module import static
from jaxbandits.core.problem import Problem, Setting
from jaxbandits.core.streams import Draws
from jaxbandits.core.units import Conversion, Units
from jaxbandits.envs.base import ArmsWrapper
from jaxbandits.envs.experts.hinted import Hinted
from jaxbandits.envs.table import Table
from jaxbandits.settings.domains import ConvexSet, Simplex
from jaxbandits.settings.olo import DomainProblem
from jaxbandits_kernels.solvers.numerics import at_least


class _VectorWorld(World):
    source: World
    longest: float
    convert: Conversion

    def init(self, draws: Draws) -> Any:
        return self.source.init(draws)

    def context(self, state: Any, draws: Draws) -> Array | None:
        hint = self.source.context(state, draws)
        return None if hint is None else hint * jax.lax.rsqrt(at_least(hint @ hint / self.longest**2, 1))

    def step(self, state: Any, context: Any, action: Array, draws: Draws) -> tuple[Any, Outcome]:
        state, outcome = self.source.step(state, context, jnp.full_like(action, 1 / len(action)), draws)
        if outcome.least_loss is None or outcome.excess_by_action is None:
            raise InputError(
                "OnDomain's source gives no loss vectors. Use Bernoulli, Gaussian, Table, ScaledExperts, "
                "RandomWalk or LowRank, alone or in Piecewise or Hinted."
            )
        losses = outcome.excess_by_action + outcome.least_loss
        value = action @ self.convert.inverse(outcome.feedback)
        return state, Outcome(outcome.feedback, action @ losses, losses, value=value)


class OnDomain(ArmsWrapper):
    """The learner picks a point w of `domain`, and loses ⟨w, ℓ⟩, where ℓ holds the values of `source`'s arms.

    Regret is counted as in `source`, on means or on realised values, against points of the domain.

    Args:
        norm: A bound on the Euclidean length of ℓ, by which learners' feedback is divided. By default it
            follows from the source's bounds. On a simplex, the middle of those bounds is then taken from the
            feedback first, so that an offset changes no learner's play.

    Example:
        >>> env = jb.envs.OnDomain(jb.envs.LowRank(dimension=5, rank=2), jb.domains.Ball(5))
    """

    domain: ConvexSet
    norm: float | None = static(default=None)
    settings: ClassVar[tuple[Setting, ...]] = ("olo",)
    # Its excess is the whole loss, so even with fixed means the best point has to be tracked.
    stationary: ClassVar[bool] = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.domain, ConvexSet):
            raise InputError(f"OnDomain's domain must be one of jb.domains, but is {self.domain!r}.")
        if not self.source.units.is_bounded:
            raise InputError("OnDomain's source is unbounded. Give it bounds=(low, high).")
        if self.norm is not None:
            POSITIVE.check("OnDomain's norm", self.norm)
            source = self.source.source if isinstance(self.source, Hinted) else self.source
            # A table can be checked. Of another world, only its bounds say how long a vector may be.
            longest = (source.values**2).sum(1) ** 0.5 if isinstance(source, Table) else self._known_norm
            name = "The length of row" if isinstance(source, Table) else "The greatest possible length"
            Interval(0, self.norm * (1 + 1e-6)).check(name, longest, "Raise norm, or leave it out.")

    @property
    def _centre(self) -> float:
        """On a simplex alone, one number may be taken from every entry without changing any regret."""
        _, low, high = self.source.units
        return (low + high) / 2 if isinstance(self.domain, Simplex) and self.norm is None else 0.0

    @property
    def _known_norm(self) -> float:
        _, low, high = self.source.units
        largest = max(self._centre - low, high - self._centre)
        return getattr(self.source, "largest_norm", None) or math.sqrt(self.domain.size) * largest

    @property
    def units(self) -> Units:
        norm = self.norm or self._known_norm
        return Units(self.source.units.kind, -norm, norm)

    def problem(self, setting: Setting, horizon: int) -> DomainProblem:
        arms = self.source.problem("experts", horizon)
        if arms.actions != self.domain.size:
            raise InputError(
                f"OnDomain's source has {arms.actions} arms, but its domain has size {self.domain.size}."
            )
        return DomainProblem(setting, horizon, arms.actions, hints=arms.hints, domain=self.domain)

    def prepare(self, problem: Problem, convert: Conversion) -> _VectorWorld:
        # Unlike an arm's value, a vector cannot in general be shifted without changing which point is best.
        if convert.origin:
            raise InputError("A learner on a domain must take signed or raw losses. Change its signal.")
        arms = self.source.problem("experts", problem.horizon)
        convert = convert._replace(origin=self._centre)
        return _VectorWorld(self.source.prepare(arms, convert), self.units.high / abs(convert.unit), convert)
