"""A master whose members are one learner, on a grid of parameters."""

import math
from abc import abstractmethod
from typing import Any, ClassVar, Self

import jax
import numpy as np
from jax import Array

from jaxbandits.core.checks import POSITIVE
from jaxbandits.core.errors import InputError
from jaxbandits.core.learner import Decision, Learner
from jaxbandits.core.module import in_precision, real
from jaxbandits.core.problem import Problem
from jaxbandits.core.units import Signal
from jaxbandits.experts.batch import Batch
from jaxbandits.experts.master import MasterState, OverMembers
from jaxbandits.experts.msmwc import Presets

MAX_STATE_BYTES = 2**26


def ceil_log2(limit: float) -> int:
    """⌈log₂ limit⌉."""
    return math.ceil(math.log2(limit))


def exponents_up_to(limit: float) -> np.ndarray:
    """The exponents 1, …, ⌈log₂ limit⌉; always at least the first."""
    return np.arange(1, max(1, ceil_log2(limit)) + 1)


def grid_presets(rate_scale: float, correction: float) -> Presets:
    """The published constants, and these as the practical ones."""
    return {
        "published": {"rate_scale": 1, "correction": 32, "shift": "none"},
        "practical": {"rate_scale": rate_scale, "correction": correction, "shift": "mix"},
    }


class GridMaster(OverMembers, kw_only=True):
    """A master over copies of one learner, which `grid` describes.

    The theorems need |ℓ − m| ≤ 1, so ℓ and m are halved for a prediction, and again for a shift.
    `rate_scale` multiplies every rate of the grid, and `correction` is also the members' own.
    """

    rate_scale: float = real(POSITIVE, default=None)
    # What a user can change to make the grid smaller.
    size_advice: ClassVar[str] = "Shorten the horizon."

    @abstractmethod
    def grid(self, problem: Problem) -> tuple[Learner, Any, dict[str, Any]]:
        """The base learner, the master's rate for each member, and the fields in which members differ."""

    @property
    def signal(self) -> Signal:
        return Signal.SIGNED_LOSSES

    @property
    def loss_scale(self) -> float:
        return 1 / self.largest_error

    def smooth_in(self) -> frozenset[str]:
        declared = super().smooth_in()
        if not declared:
            return declared
        return declared | {"correction", "floor", "rate_scale"}

    def resolve(self, problem: Problem) -> Self:
        learner = super().resolve(problem)
        base, rates, varied = learner.grid(problem)
        base = base.replace(prediction="hint" if self.predicts else "none")
        batch = Batch.varying(base, problem.replace(hints=self.predicts), **varied)
        state = jax.eval_shape(Batch.init, in_precision(batch, float), jax.eval_shape(jax.random.key, 0))
        size = 8 * sum(leaf.size for leaf in jax.tree.leaves(state))
        if size > MAX_STATE_BYTES:
            raise InputError(
                f"{self!r} has {batch.size:,} members, whose state takes {size >> 20:,} MiB in each run. "
                f"The limit is {MAX_STATE_BYTES >> 20} MiB. {self.size_advice}"
            )
        return learner.with_members((batch,), rates)

    def _mix(
        self, state: MasterState, prediction: Array | None, context: Array | None, key: Array
    ) -> Decision:
        return super()._mix(state, None if prediction is None else prediction * self.loss_scale, None, key)

    def _learn(self, state: MasterState, decision: Decision, losses: Array, key: Array) -> MasterState:
        return super()._learn(state, decision, losses * self.loss_scale, key)
