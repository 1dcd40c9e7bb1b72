"""Bandits whose mean value is a function of ⟨action, θ⟩: what learners know, and their base classes."""

import math
from collections.abc import Callable
from typing import Any, Protocol, runtime_checkable

import jax.scipy.special
import numpy as np
import scipy.special
from jax import Array

from jaxbandits.core.checks import FINITE, Interval, float_array, is_traced, namespace
from jaxbandits.core.comparators import Tracker
from jaxbandits.core.errors import InputError
from jaxbandits.core.learner import Decision, Learner
from jaxbandits.core.module import Module
from jaxbandits.core.problem import Problem, Setting
from jaxbandits.core.units import Signal
from jaxbandits.settings.domains import ConvexSet, Simplex

# A direction this much thinner than the widest is taken for rounding, such as that of float32 data.
RANK_TOLERANCE = 1e-6
# A smaller difference between losses in [−1, 1] may be no more than rounding.
LEAST_ERROR = 1e-6


class Link(Module):
    """The mean μ(z), on a scale from 0 to 1, of an action with ⟨action, θ⟩ = z. Each has μ(−z) = 1 − μ(z).

    The "identity" is (1 + z)/2: a linear value in [−1, 1], on that scale.
    """

    name: str = "identity"

    @property
    def is_curved(self) -> bool:
        return self.name != "identity"

    def __call__(self, z: Any) -> Any:
        special = jax.scipy.special if is_traced(z) else scipy.special
        if self.name == "identity":
            return (1 + z) / 2
        if self.name == "logistic":
            return special.expit(z)
        return special.ndtr(z)

    def slope(self, z: Any) -> Any:
        xp = namespace(z)
        if self.name == "probit":
            return xp.exp(-z * z / 2) / math.sqrt(2 * math.pi)
        if self.name == "logistic":
            return self(z) * (1 - self(z))
        return xp.full_like(z, 0.5)


class LinearProblem(Problem, kw_only=True):
    """Each round offers `actions` vectors of `dimension` numbers, none longer than `longest`.

    `vectors` lists them if they are the same in every round. `norm`, if declared, bounds the length of θ.
    In the world's own units, every loss is within `half_width` of `middle_loss`, unless the noise is normal.
    """

    dimension: int
    longest: float
    vectors: Any = None
    link: Link = Link()
    norm: float | None = None
    middle_loss: float = 0.0
    half_width: float = 1.0

    def fixed_vectors(self, learner: Learner) -> Any:
        if self.vectors is None:
            raise InputError(
                f"{type(learner).__name__} needs one fixed set of actions, but here they change from round "
                "to round. OFUL, LinearThompson and GLMUCB take such sets."
            )
        return self.vectors

    def shared_with(self, other: Any) -> Problem | None:
        if not isinstance(other, LinearProblem):
            return None
        low = min(each.middle_loss - each.half_width for each in (self, other))
        high = max(each.middle_loss + each.half_width for each in (self, other))
        bounds = {"middle_loss": (low + high) / 2, "half_width": (high - low) / 2}
        return Problem.shared_with(self.replace(**bounds), other.replace(**bounds))

    def tracker(self, switches: int | None) -> Tracker | None:
        if switches is not None and self.vectors is None:
            raise InputError("Where the actions change from round to round, comparator must be 'dynamic'.")
        return super().tracker(switches)


class LinearLearner(Learner):
    """Sees the round's actions as the rows of its context, plays the number of one, and sees its value."""

    @property
    def setting(self) -> Setting:
        return "linear"

    @property
    def signal(self) -> Signal:
        return Signal.SIGNED_LOSSES


class ConvexLearner(Learner):
    """Plays a point of `problem.domain`, and sees that point's value alone."""

    @property
    def setting(self) -> Setting:
        return "convex"

    @property
    def signal(self) -> Signal:
        return Signal.SIGNED_LOSSES


class TakesCentredLosses(Learner):
    """For a linear or convex learner that must not depend on the bounds' offset. List it before that base."""

    @property
    def signal(self) -> Signal:
        return Signal.CENTRED_LOSSES


@runtime_checkable
class EstimatesLosses(Protocol):
    """What BOTW asks of its base (Assumption 2 of the thesis)."""

    def loss_estimates(self, state: Any, decision: Decision, feedback: Array) -> Array:
        """An unbiased estimate of every action's loss in this round, from the state that made `decision`."""


def evaluate_eagerly(function: Callable[..., Any], *arguments: Any) -> Any:
    """Calls a jitted function on known arrays in float64, even inside the caller's `jit`."""
    with jax.core.eval_context(), jax.enable_x64(True):
        return jax.tree.map(np.asarray, function(*arguments))


def action_vectors(name: str, actions: Any, *ranks: int) -> np.ndarray:
    """`actions` as a checked array whose last two axes are actions × dimension."""
    if is_traced(actions):
        raise InputError(f"{name} cannot be traced. Make the environment's actions outside jit and grad.")
    vectors = float_array(name, actions, *ranks)
    FINITE.check(name, vectors)
    if not vectors.any():
        raise InputError(f"{name} are all zero, so there is nothing to learn.")
    # Their squares must stay within the range of float32, in which some learners run.
    Interval(1e-12, 1e12).check(f"The largest size in {name}", abs(vectors).max(), "Rescale them, and θ.")
    return vectors


def longest_point(domain: ConvexSet) -> Any:
    """A bound on the length of the domain's points."""
    return 1.0 if isinstance(domain, Simplex) else (domain.origin**2).sum() ** 0.5 + domain.reach
