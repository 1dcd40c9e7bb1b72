"""The optional abilities that COBE and G-COBE ask of a base."""

from typing import Any, Literal, NamedTuple, Protocol, runtime_checkable

import numpy as np

from jaxbandits.core.checks import is_traced
from jaxbandits.core.errors import InputError
from jaxbandits.core.problem import Problem


class RegretBound(NamedTuple):
    """R(t, θ) = √(β₁t) + β₂θ + β₃: the regret of t rounds whose corruption is at most θ.

    Both are in units where a round's reward, or an episode's return, lies in [0, 1]. If round s is corrupted
    by c_s, then `kind` "a" totals the corruption as Σ c_s, and "r" as √(t Σ c_s²).
    """

    kind: Literal["a", "r"]
    beta1: Any
    beta2: Any
    beta3: Any


@runtime_checkable
class Robust(Protocol):
    """What COBE asks of its base (Assumption 4 of the thesis)."""

    @property
    def corruption(self) -> Any:
        """A real field: the level θ to withstand. COBE sets it after `resolve`, for each instance."""

    def regret_bound(self, problem: Any) -> RegretBound:
        """The resolved learner's regret while the corruption is at most θ."""


@runtime_checkable
class Excluding(Protocol):
    """What G-COBE also asks of its base (Assumption 7 of the thesis)."""

    @property
    def excluded(self) -> Any:
        """A field for a policy never to play. G-COBE sets it after `resolve`, and then calls `init`.

        A policy is known by what it plays: the number of an action, or in an MDP a (steps, states) table of
        them, with −1 for states outside a step's layer. If all its entries are −1, nothing is excluded.
        """


def check_excluded(learner: Excluding, problem: Problem) -> None:
    if learner.excluded is None or is_traced(learner.excluded):
        return
    policy = np.asarray(learner.excluded)
    shape = problem.mix_shape[:-1]
    if policy.shape != shape or not np.isin(policy, range(-1, problem.actions)).all() or problem.actions < 2:
        raise InputError(
            f"{type(learner).__name__}'s excluded must have the shape {shape}, hold action numbers below "
            f"{problem.actions} or −1, and leave another action to play, but is {policy.tolist()}."
        )
