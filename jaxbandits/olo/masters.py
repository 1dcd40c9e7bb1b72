"""MsMwC-Master over grids of the learners in this family."""

import math
from typing import Any, ClassVar, Self

import jax
import numpy as np
from jax import Array

from jaxbandits.core.checks import POSITIVE, is_traced
from jaxbandits.core.errors import InputError
from jaxbandits.core.learner import Decision, Learner
from jaxbandits.core.module import static
from jaxbandits.core.problem import Problem
from jaxbandits.experts.grid import GridMaster, ceil_log2, exponents_up_to, grid_presets
from jaxbandits.experts.master import MasterState
from jaxbandits.experts.msmwc import Presets
from jaxbandits.olo.adagrad import AdaGrad
from jaxbandits.olo.descent import GradientDescent
from jaxbandits.olo.newton import RANGE_HINTS, MetaGradBase, OnlineNewtonStep
from jaxbandits.olo.rescaling import Rescaling

Grid = tuple[Learner, Any, dict[str, Any]]


def _presets(rate_scale: float, correction: float, published_shift: str = "none") -> Presets:
    shared = grid_presets(rate_scale, correction)
    return {
        "published": {**shared["published"], "rescales": False, "shift": published_shift},
        "practical": {**shared["practical"], "rescales": True},
    }


def _power_grid(*axes: np.ndarray) -> list[np.ndarray]:
    """Every combination of these exponents, as one array of powers of 2 for each axis."""
    return [2.0 ** axis.ravel() for axis in np.meshgrid(*axes, indexing="ij")]


class _DomainMaster(Rescaling, GridMaster):
    """A master that plays on a domain. It rescales the losses for all its members."""

    def act(self, state: MasterState, context: Array | None, key: Array) -> Decision:
        return self.in_world_units(super().act(state, context, key))

    def _learn(self, state: MasterState, decision: Decision, losses: Array, key: Array) -> MasterState:
        state = self.with_scale_of(state, losses)
        decision = decision._replace(action=self.in_own_units(decision.action))
        return super()._learn(state, decision, self.rescaled(state.memory, losses), key)

    def with_sums_scaled(self, state: MasterState, factor: Array) -> MasterState:
        def scaled(member: Any, key: Array, member_state: Any) -> Any:
            return member.with_sums_scaled(member_state, factor)

        return state._replace(members=(self.members[0].map(scaled, jax.random.key(0), state.members[0]),))

    @property
    def reach(self) -> float:
        if is_traced(self.domain):
            raise InputError(
                f"The size of {type(self).__name__}'s grid depends on the domain, so that cannot be traced."
            )
        return float(self.domain.reach)


class _RadiusMaster(_DomainMaster):
    """Its members play within 2ᵈ of the origin, for each d from the least radius up to the domain's reach."""

    min_radius: float | None = static(default=None)
    size_advice: ClassVar[str] = "Raise min_radius, or shorten the horizon."

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.min_radius is not None:
            POSITIVE.check(f"{type(self).__name__}'s min_radius", self.min_radius)

    @property
    def is_centred_by_default(self) -> bool:
        return super().is_centred_by_default and self.min_radius is None

    def published_radius(self, problem: Problem) -> float:
        return 1 / problem.horizon

    def resolve(self, problem: Problem) -> Self:
        if self.min_radius is not None:
            return super().resolve(problem)
        widest = 2.0 ** ceil_log2(self.rebuilt(domain=self.as_measured(problem).domain).reach)
        least = self.published_radius(problem) if self.constants == "published" else widest
        return self.with_defaults(centred=self.is_centred, min_radius=least).resolve(problem)

    @property
    def radius_exponents(self) -> np.ndarray:
        """log₂ of each of the members' radii."""
        assert self.min_radius is not None
        widest = ceil_log2(self.reach)
        powers = np.arange(min(math.floor(math.log2(self.min_radius)), widest), widest + 1)
        # Rounding the reach up would make the rates depend on the domain's units.
        return powers if self.constants == "published" else np.minimum(powers, math.log2(self.reach))


class NewtonMaster(_RadiusMaster):
    """MsMwC-Master over `OnlineNewtonStep`, which adapts to the rank r of the errors ℓₜ − mₜ.

    For each radius R = 2ᵈ and each s ≤ ⌈log₂ T⌉, a member plays within R, and has the rate 1/(64 R 2ˢ) in the
    master and three times that of its own.

    Args:
        min_radius: The least R; published, 1/(dT). The master starts with nearly all its weight there,
            and takes thousands of rounds to leave.
        rate_scale: Multiplies every rate; published, 1.
        correction: That of the master and of its members; published, 32.
        rescales: Whether losses are measured against the longest so far, or the world's bound (published).
        centred: As in `GradientDescent`. True by default, unless `min_radius` is given or the constants are
            published.
        shift: "mix" measures the master's correction from its own play; published, "none".
        constants: "published", or "practical", which has the domain's reach as its one radius, `rescales`,
            the shift, its members' practical `range_hint`, and a calibrated `rate_scale` and `correction`.
        prediction: "none", "hint", "last" or "mean".

    Example:
        >>> learner = jb.olo.NewtonMaster(constants="published", min_radius=0.25)

    Guarantee:
        Regret Õ(r‖u‖ + √(r Σₜ ⟨u, ℓₜ − mₜ⟩²)) against every u, for errors of rank r, with the published
        constants.

    Departures:
        The default constants are practical ones, with the largest radius alone, rescaled losses and a shift.
        Losses are halved for a prediction, and again for a shift.

    Reference:
        Chen-Yu Wei (2022), Robust and Adaptive Online Decision Making, (A.6) and Theorem 6.
    """

    presets: ClassVar[Presets] = _presets(rate_scale=32, correction=1 / 4)
    smooth = ("feedback",)

    def published_radius(self, problem: Problem) -> float:
        return 1 / (problem.actions * problem.horizon)

    def grid(self, problem: Problem) -> Grid:
        radii, slowdowns = _power_grid(self.radius_exponents, exponents_up_to(problem.horizon))
        rates = self.rate_scale / (64 * radii * slowdowns)
        base = OnlineNewtonStep(
            range_hint=RANGE_HINTS[self.constants], correction=self.correction, constants="published"
        )
        return base, rates, {"eta": 3 * rates, "radius": radii}


class GradientMaster(_RadiusMaster):
    """MsMwC-Master over optimistic gradient descent, whose regret does not depend on the dimension.

    For each radius R = 2ᵈ and each s ≤ ⌈log₂ T⌉, a member plays within R, and has the rate 1/(32 R 2ˢ) in the
    master and R² times that of its own. The arguments are those of `NewtonMaster`; the published `min_radius`
    is 1/T.

    Example:
        >>> learner = jb.olo.GradientMaster(prediction="last")

    Guarantee:
        Regret Õ(‖u‖ + ‖u‖ √Σₜ ‖ℓₜ − mₜ‖²) against every u, with the published constants.

    Departures:
        The default constants are practical ones, with the largest radius alone, rescaled losses and a shift.
        Losses are halved for a prediction, and again for a shift.

    Reference:
        Chen-Yu Wei (2022), Robust and Adaptive Online Decision Making, (A.7) and Theorem 7.
    """

    presets: ClassVar[Presets] = _presets(rate_scale=96, correction=1 / 2)
    smooth = ("feedback",)

    def grid(self, problem: Problem) -> Grid:
        radii, slowdowns = _power_grid(self.radius_exponents, exponents_up_to(problem.horizon))
        rates = self.rate_scale / (32 * radii * slowdowns)
        return GradientDescent(), rates, {"eta": radii**2 * rates, "radius": radii}


class AdaGradMaster(_RadiusMaster):
    """MsMwC-Master over `AdaGrad`, which adapts to the matrix L = Σₜ (ℓₜ − mₜ)(ℓₜ − mₜ)ᵀ.

    For each radius R = 2ᵈ, each s ≤ ⌈log₂ dT⌉ and each guess 2ˡ of uᵀ(I + L)^½ u up to 2D²T, a member plays
    within R. It has the rate ηₖ = 1/(64 R 2ˢ) in the master, and η′ = 2ηₖ and η = 2ˡ⁺¹ηₖ of its own. The
    arguments are those of `NewtonMaster`.

    The published `min_radius` is 1/T, which gives 7,200 members at d = 5 and T = 10,000. The guesses start at
    the least radius squared, or with the published constants at 1/T if that is larger.

    Example:
        >>> learner = jb.olo.AdaGradMaster()

    Guarantee:
        Regret Õ(‖u‖ + √(uᵀ(I + L)^½ u · tr L^½)) against every u, for the errors' matrix L, with the
        published constants.

    Departures:
        The default constants are practical ones, with the largest radius alone, rescaled losses and a shift.
        Losses are halved for a prediction, and again for a shift.

    Reference:
        Chen-Yu Wei (2022), Robust and Adaptive Online Decision Making, (A.8) and Theorem 8.
    """

    presets: ClassVar[Presets] = _presets(rate_scale=256, correction=1 / 32)
    smooth = ("feedback",)

    def grid(self, problem: Problem) -> Grid:
        highest = ceil_log2(2 * self.reach**2 * problem.horizon)
        lowest = 2 * self.radius_exponents[0]
        if self.constants == "published":
            lowest = max(lowest, -ceil_log2(problem.horizon))
        radii, slowdowns, guesses = _power_grid(
            self.radius_exponents,
            exponents_up_to(problem.actions * problem.horizon),
            np.arange(min(lowest, highest), highest + 1),
        )
        rates = self.rate_scale / (64 * radii * slowdowns)
        varied = {"eta": 2 * guesses * rates, "inner_rate": 2 * rates, "radius": radii}
        return AdaGrad(correction=self.correction, constants="published"), rates, varied


class MetaGradMaster(_DomainMaster):
    """MsMwC-Master over `MetaGradBase`, whose regret is small once play settles near the comparator.

    Its correction is 32 ηₖ ⟨wᵏ − w, ℓ − m⟩². For each k ≤ ⌈log₂ 2DT⌉, a member has the rate 1/(64 D 2ᵏ) in
    the master and four times that of its own. Here D is the domain's reach. The arguments are those of
    `NewtonMaster`, without `min_radius`.

    Example:
        >>> learner = jb.olo.MetaGradMaster(prediction="last")

    Guarantee:
        Regret Õ(rD + √(r Σₜ ⟨u − wₜ, ℓₜ − mₜ⟩²)) against every u, for errors of rank r, with the published
        constants.

    Departures:
        The default constants are practical ones, with rescaled losses, a smaller range hint and
        k ≤ ⌈log₂ 2T⌉. Losses are halved for a prediction.

    Reference:
        Chen-Yu Wei (2022), Robust and Adaptive Online Decision Making, (A.9) and Theorem 9.
    """

    presets: ClassVar[Presets] = _presets(rate_scale=24, correction=1 / 2, published_shift="mix")
    smooth = ("feedback",)

    @property
    def loss_scale(self) -> float:
        """The printed rates allow for the shift, so losses are halved for a prediction alone."""
        return 1 / self.error_bound

    def grid(self, problem: Problem) -> Grid:
        span = 2 * problem.horizon * (self.reach if self.constants == "published" else 1)
        rates = self.rate_scale / (64 * self.reach * 2.0 ** exponents_up_to(span))
        base = MetaGradBase(
            range_hint=RANGE_HINTS[self.constants], correction=self.correction, constants="published"
        )
        return base, rates, {"eta": 4 * rates}
