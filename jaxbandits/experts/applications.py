"""MsMwC-Master over copies of MsMwC: for a prior, for several scales, and for switches."""

import math
from typing import Any, ClassVar, Self

import numpy as np

from jaxbandits.core.checks import NON_NEGATIVE, POSITIVE, float_array
from jaxbandits.core.errors import InputError
from jaxbandits.core.learner import ExpertLearner, Learner
from jaxbandits.core.module import real, static
from jaxbandits.core.problem import Problem
from jaxbandits.core.units import Signal
from jaxbandits.experts.grid import GridMaster, ceil_log2, exponents_up_to, grid_presets
from jaxbandits.experts.hedge import check_prior
from jaxbandits.experts.msmwc import MsMwC, Presets


class OverMsMwC(GridMaster, ExpertLearner):
    """A master whose members are copies of MsMwC at fixed rates."""

    presets: ClassVar[Presets] = grid_presets(rate_scale=8192, correction=1 / 64)

    def copies(self, exponents: np.ndarray, **fields: Any) -> tuple[Learner, Any, dict[str, Any]]:
        """Member k has the rate ηₖ = 1/(32 · 2ᵏ) in the master, and 2ηₖ of its own."""
        rates = self.rate_scale / (32 * 2.0**exponents)
        base = MsMwC(correction=self.correction, shift=self.shift, floor=0.0, constants="published").replace(
            **fields
        )
        return base, rates, {"eta": 2 * rates}


class PriorMaster(OverMsMwC):
    """Competes with every mix u of experts, the better the nearer it is to a prior, on losses in [−1, 1].

    It is MsMwC-Master over ⌈log₂ T⌉ copies of MsMwC that start at π. Copy k has the rate 1/(32 · 2ᵏ) in the
    master, and twice that of its own.

    Args:
        prior: π, up to a factor; by default uniform.
        rate_scale: Multiplies every rate; published, 1; practical, 8,192. The master leaves the copies that
            are too fast within a few rounds, but cannot learn faster than its fastest.
        correction: That of the master and of its copies; published, 32; practical, 1/64.
        prediction, shift: As in `MsMwC`, but without "level". The practical shift is "mix".
        constants: "practical" or "published".

    Example:
        >>> learner = jb.experts.PriorMaster(prior=[8, 1, 1])

    Guarantee:
        Regret Õ(KL(u, π) + √(KL(u, π) · Σₜ Σᵢ uᵢ (ℓₜ,ᵢ − mₜ,ᵢ)²)) against every mix u at once, with the
        published constants.

    Departures:
        The default constants are practical ones, with a shift. Losses are halved for a prediction, and again
        for a shift, so that |ℓ − m| ≤ 1.

    Reference:
        Chen-Yu Wei (2022), Robust and Adaptive Online Decision Making, (2.6) and Theorem 3.
    """

    prior: Any = real(NON_NEGATIVE, default=None, vector=True)
    smooth = ("feedback", "prior")

    def grid(self, problem: Problem) -> tuple[Learner, Any, dict[str, Any]]:
        check_prior("PriorMaster's prior", self.prior, problem)
        return self.copies(exponents_up_to(problem.horizon), prior=self.prior)


class MultiScaleMaster(OverMsMwC):
    """Adapts to the scale of each expert i, whose losses and predictions are within ±cᵢ.

    It is `PriorMaster` with a copy for each k that has cᵢ ≤ 2ᵏ⁻² ≤ cᵢ√T for some i. That copy uses only the
    experts with cᵢ ≤ 2ᵏ⁻². Losses are not halved, and there is no shift unless the scales are all equal.

    Args:
        scales: c, up to a factor: the largest stands for the environment's bound. By default they are the
            environment's own, or all equal.
        rate_scale, correction, prediction, constants: As in `PriorMaster`. The practical `rate_scale` is
            4,096 for equal scales. For unlike ones it is 256, and `correction` is 1/8.

    Example:
        >>> learner = jb.experts.MultiScaleMaster(scales=[1, 10, 100])

    Guarantee:
        Regret Õ(cᵢ + √Σₜ (ℓₜ,ᵢ − mₜ,ᵢ)²) against each expert i of scale cᵢ, with the published constants.

    Departures:
        The default constants are practical ones, with 4√T for √T. Below four rounds, √T counts as 2.

    Reference:
        Chen-Yu Wei (2022), Robust and Adaptive Online Decision Making, (2.8) and Theorem 4.
    """

    scales: Any = static(default=None)
    presets: ClassVar[Presets] = grid_presets(rate_scale=4096, correction=1 / 64)
    smooth = ("feedback",)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.scales is not None:
            self._set("scales", tuple(float_array("MultiScaleMaster's scales", self.scales, 1).tolist()))
            POSITIVE.check("MultiScaleMaster's scales", self.scales)
        if self.shift not in (None, "none") and len(set(self.scales or ())) != 1:
            raise InputError(
                "MultiScaleMaster takes no shift, which would mix the experts' scales, unless it is given "
                "equal ones."
            )

    @property
    def _has_unlike_scales(self) -> bool:
        return len(set(self.scales or ())) > 1

    @property
    def signal(self) -> Signal:
        # An environment that has scales of its own has symmetric bounds, where the two signals agree.
        keeps_zero = self.constants == "published" or self._has_unlike_scales
        return Signal.SCALED_LOSSES if keeps_zero else Signal.SIGNED_LOSSES

    @property
    def loss_scale(self) -> float:
        return 1.0

    def resolve(self, problem: Problem) -> Self:
        if self._has_unlike_scales and self.constants == "practical":
            # Without a shift, only the correction keeps the weight from a lucky expert of a large scale.
            learner = self.with_defaults(shift="none", rate_scale=256, correction=1 / 8)
            return super(MultiScaleMaster, learner).resolve(problem)
        if self.scales is not None:
            return super().resolve(problem)
        scales = np.ones(problem.actions) if problem.scales is None else problem.scales
        # An expert that never loses fits any scale.
        return self.replace(scales=np.maximum(scales, scales[scales > 0].min())).resolve(problem)

    def grid(self, problem: Problem) -> tuple[Learner, Any, dict[str, Any]]:
        check_prior("MultiScaleMaster's scales", self.scales, problem)
        scales = np.array(self.scales) / max(self.scales)
        span = max(2, math.sqrt(problem.horizon))
        if self.constants == "practical":
            # These rates are all larger, so the grid must reach further down.
            span *= 4
        powers = np.arange(ceil_log2(scales.min()), ceil_log2(span) + 1)
        is_within = scales <= 2.0 ** powers[:, None]
        is_needed = (is_within & (2.0 ** powers[:, None] <= scales * span)).any(1)
        base, rates, varied = self.copies(powers[is_needed] + 2)
        return base, rates, varied | {"prior": is_within[is_needed].astype(float)}


class SwitchingMaster(OverMsMwC):
    """Tracks a best expert that changes, without being told how often, on losses in [−1, 1].

    It is `PriorMaster` with a floor of 1/(dT) on each copy's weights, and of 1/T on the master's.

    Args:
        floor: The master's floor; by default 1/T.
        rate_scale, correction, prediction, shift, constants: As in `PriorMaster`. The practical
            `rate_scale` is 1,024, and `correction` 1/8.

    Example:
        >>> learner = jb.experts.SwitchingMaster(shift="mix")

    Guarantee:
        Regret Õ(S + Σⱼ √Σₜ (ℓₜ,ᵢ − mₜ,ᵢ)²) against any S stretches of rounds, each with its own expert i,
        with the published constants.

    Departures:
        The default constants are practical ones, with a shift. Losses are halved for a prediction, and again
        for a shift, so that |ℓ − m| ≤ 1.

    Reference:
        Chen-Yu Wei (2022), Robust and Adaptive Online Decision Making, (2.9) and Theorem 5.
    """

    presets: ClassVar[Presets] = grid_presets(rate_scale=1024, correction=1 / 8)
    smooth = ("feedback",)

    def resolve(self, problem: Problem) -> Self:
        if self.floor is None:
            return self.replace(floor=1 / problem.horizon).resolve(problem)
        return super().resolve(problem)

    def grid(self, problem: Problem) -> tuple[Learner, Any, dict[str, Any]]:
        return self.copies(exponents_up_to(problem.horizon), floor=None)
