"""MsMwC-Master for losses whose range is not known."""

from typing import Any, ClassVar, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbandits.core.checks import NON_NEGATIVE
from jaxbandits.core.errors import InputError
from jaxbandits.core.learner import Decision, Learner
from jaxbandits.core.module import real
from jaxbandits.core.problem import Problem
from jaxbandits.core.units import Signal
from jaxbandits.experts.applications import OverMsMwC
from jaxbandits.experts.grid import exponents_up_to, grid_presets
from jaxbandits.experts.hedge import check_prior
from jaxbandits.experts.master import MasterState
from jaxbandits.experts.msmwc import Presets
from jaxbandits.settings.predictions import prediction_error
from jaxbandits_kernels.solvers.numerics import rarely
from jaxbandits_kernels.solvers.simplex import ENTROPY, NO_WEIGHT


class UnknownRangeState(NamedTuple):
    master: MasterState
    # B₀, in which the master's losses are measured, and Bₜ.
    unit: Array
    largest: Array


class UnknownRangeMaster(OverMsMwC):
    """`PriorMaster` for losses of any range.

    Let Bₜ be the largest ‖ℓ − m‖∞ so far, and at least B₀. It runs `PriorMaster`, with the rates
    1/(32 B₀ 2ᵏ) up to k = ⌈log₂ 2T²⌉, on the losses m + (ℓ − m) Bₜ₋₁/Bₜ. Members whose rate exceeds
    1/(64 Bₜ₋₁) get no weight. When Bₜ exceeds T B₀, it starts afresh with B₀ = Bₜ.

    Args:
        initial_range: The first B₀. With the default, 0, the first error causes a restart and sets the
            scale, so that play does not depend on the units.
        prior, rate_scale, correction, prediction, shift, constants: As in `PriorMaster`. The practical
            `rate_scale` is 256, and `correction` 1/32. The limit on the rates grows with `rate_scale`.

    Example:
        >>> learner = jb.experts.UnknownRangeMaster(shift="mix")

    Guarantee:
        The regret of `PriorMaster`, plus a term in the largest error ‖ℓ − m‖∞, with the published constants.

    Departures:
        The default constants are practical ones, with a shift. By default B₀ is the first error.

    Reference:
        Chen, Luo and Wei (2021), Impossible tuning made possible: a new expert algorithm and its
        applications, Algorithm 3.
    """

    initial_range: float = real(NON_NEGATIVE, default=0.0, indirect=True)
    prior: Any = real(NON_NEGATIVE, default=None, vector=True)
    presets: ClassVar[Presets] = grid_presets(rate_scale=256, correction=1 / 32)

    @property
    def signal(self) -> Signal:
        return Signal.RAW_LOSSES

    @property
    def loss_scale(self) -> float:
        return 1.0

    def grid(self, problem: Problem) -> tuple[Learner, Any, dict[str, Any]]:
        if self.floor is not None:
            raise InputError("UnknownRangeMaster takes no floor, since it must give some members no weight.")
        check_prior("UnknownRangeMaster's prior", self.prior, problem)
        return self.copies(exponents_up_to(2 * problem.horizon**2), prior=self.prior)

    def init(self, problem: Problem, key: Array) -> UnknownRangeState:
        unit = jnp.asarray(self.initial_range, float)
        return UnknownRangeState(super().init(problem, key), unit, unit)

    def act(self, state: UnknownRangeState, context: Array | None, key: Array) -> Decision:
        prediction = self.predict(state.master.memory, context)
        scaled = None if prediction is None else prediction * _inverse(state.unit)
        play, info = self._mix(self._restricted(state), scaled, None, key)
        return Decision(play, info | {"unit": state.unit, "unscaled_prediction": prediction})

    def update(
        self, state: UnknownRangeState, decision: Decision, feedback: Array, key: Array
    ) -> UnknownRangeState:
        errors = prediction_error(feedback, decision.info["unscaled_prediction"])
        largest = jnp.maximum(state.largest, abs(errors - self.shift_of(errors, decision.action)).max())
        clipped = feedback - errors * (1 - state.largest * _inverse(largest))
        master = self._learn(self._restricted(state), decision, clipped * _inverse(state.unit), key)
        problem = self.members[0].problem
        is_due = (largest > problem.horizon * state.unit) & super().is_healthy(master)
        master = rarely(is_due, lambda _: self.init(problem, key).master, master)
        master = master._replace(memory=self.remember(state.master.memory, feedback))
        return UnknownRangeState(master, jnp.where(is_due, largest, state.unit), largest)

    def is_healthy(self, state: UnknownRangeState) -> Array:
        return super().is_healthy(state.master) & jnp.isfinite(state.largest)

    def _restricted(self, state: UnknownRangeState) -> MasterState:
        """The master's state, with no weight on the members whose rate is too high for Bₜ."""
        point = state.master.point
        is_too_fast = 2.0 ** np.arange(len(point.dual)) * state.unit < state.largest
        dual = jnp.where(is_too_fast, NO_WEIGHT, point.dual)
        is_new = (is_too_fast & (point.dual < NO_WEIGHT / 2)).any()
        point = rarely(is_new, lambda _: ENTROPY.project(dual, self.member_rates), point)
        return state.master._replace(point=point)


def _inverse(scale: Array) -> Array:
    return jnp.where(scale > 0, 1 / scale, 0)
