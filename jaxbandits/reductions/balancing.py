"""The base and the constants that COBE and G-COBE share."""

import copy
import math
from dataclasses import KW_ONLY
from typing import Any, ClassVar, Self

import jax.numpy as jnp
from jax import Array

from jaxbandits.core.checks import NON_NEGATIVE, POSITIVE, Interval, float_array, is_traced, namespace
from jaxbandits.core.corruption import RegretBound
from jaxbandits.core.errors import InputError, one_of
from jaxbandits.core.ignored import GIVEN, Ignored
from jaxbandits.core.learner import Learner, WithConstants
from jaxbandits.core.module import derived, real, static
from jaxbandits.core.problem import Problem
from jaxbandits.core.wrapper import Wrapper
from jaxbandits.reductions.calibration import cobe_scale

_SET_BY_SCALE: dict[str, Any] = dict.fromkeys(("level_factor", "level_offset", "beta1", "beta3"), GIVEN)
_ROBUST = {
    "corruption": "a field `corruption`, the level to withstand",
    "regret_bound": "a method `regret_bound(problem)`",
}


class Balancing(Wrapper, WithConstants):
    """Balances the regret bounds of several instances of its base. `Cobe` describes the fields."""

    _: KW_ONLY
    delta: float = real(Interval(0, 1, open=True), default=0.05, indirect=True)
    log_factor: float = real(POSITIVE, default=None)
    scale: float = real(POSITIVE, default=None, indirect=True)
    test_factor: float = real(NON_NEGATIVE, default=None)
    level_factor: float = real(NON_NEGATIVE, default=None)
    level_spread: float = real(NON_NEGATIVE, default=None)
    level_offset: float = real(NON_NEGATIVE, default=None)
    beta1: float = real(POSITIVE, default=None)
    beta2: float = real(POSITIVE, default=None)
    beta3: float = real(NON_NEGATIVE, default=None)
    c_max: float = static(default=None)
    constants: str = "practical"
    # That of the base's regret bound.
    kind: str = derived(static=True)
    problem: Any = derived()
    overridden: ClassVar[tuple[Ignored, ...]] = (
        Ignored("delta", log_factor=GIVEN),
        Ignored("level_spread", kind="a", cause="a base of kind 'a'"),
        Ignored("scale", **_SET_BY_SCALE, level_spread=GIVEN),
        Ignored("scale", **_SET_BY_SCALE, kind="a"),
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        name = type(self).__name__
        if not isinstance(self.base, Learner):
            raise InputError(
                f"{name}'s base must be a learner, such as jb.linear.PhasedElimination(), "
                f"but is {self.base!r}."
            )
        self._require("jb.Robust", _ROBUST)
        level = self.base.corruption  # type: ignore[attr-defined]
        if not is_traced(level) and level:
            raise InputError(f"{name} chooses its base's corruption, so leave that out of {self.base!r}.")
        if not self.signal.needs_bounds:
            raise InputError(f"{name} needs bounded feedback, but {self.base!r} takes {self.signal.value}.")
        if self.setting in ("experts", "olo"):
            raise InputError(
                f"{name} needs a base that sees only the value of what it played, but {self.base!r} is for "
                f"the {self.setting} setting."
            )
        if self.c_max is not None:
            c_max = float_array(f"{name}'s c_max", self.c_max, 0)
            Interval(1, 1e6).check(f"{name}'s c_max", c_max)
            self._set("c_max", float(c_max))

    def _require(self, protocol: str, abilities: dict[str, str]) -> None:
        missing = [ability for name, ability in abilities.items() if not hasattr(self.base, name)]
        if missing:
            raise InputError(
                f"{type(self).__name__} cannot wrap {self.base!r}, which lacks {' and '.join(missing)}. "
                f"See {protocol}."
            )

    @property
    def levels(self) -> int:
        """The number of levels from 0 to k_max."""
        return math.ceil(math.log2(self.c_max * self.problem.horizon)) + 1

    @property
    def slots(self) -> int:
        """The most instances at one time. For kind "r", 2^k starts above c_max √T."""
        least = self.c_max * self.problem.horizon**0.5 if self.kind == "r" else 1
        return self.levels - math.floor(math.log2(least))

    def resolve(self, problem: Problem) -> Self:
        base: Any = self.base
        # Some bases choose other published constants when their corruption is given, even as zero.
        base = base.with_defaults(corruption=0.0).resolve(problem)
        bound = base.regret_bound(problem)
        name = f"{type(base).__name__}.regret_bound"
        if not isinstance(bound, RegretBound):
            raise InputError(f"{name} must return a jb.RegretBound, but returned {bound!r}.")
        one_of(f"The kind of {name}", bound.kind, ("a", "r"))
        for field in RegretBound._fields[1:]:
            NON_NEGATIVE.check(f"The {field} of {name}", getattr(bound, field))

        learner = self.rebuilt(base=base, kind=bound.kind, problem=problem)
        # Only the kind shows that some fields have no effect.
        learner.refuse_ignored(but=self.ignored_fields())
        learner = super(Balancing, learner).resolve(problem)
        xp = namespace(self)
        is_published_mdp = self.constants == "published" and self.setting == "episodic"
        learner = learner.with_defaults(
            log_factor=xp.log(max(problem.horizon, 2) / self.delta),
            c_max=2 * problem.steps if is_published_mdp else 1,
            scale=cobe_scale(base),
        )
        return learner.with_defaults(
            level_factor=1.25 * xp.minimum(10 * learner.scale, 1),
            level_spread=8 * learner.scale,
            level_offset=21 * learner.scale,
        )._with_betas(bound)

    def is_tuned_to_horizon(self, problem: Problem) -> bool:
        return True

    def _with_betas(self, bound: RegretBound) -> Self:
        """A copy whose default coefficients of R come from the base's bound."""
        xp = namespace(self, bound[1:])
        return self.with_defaults(
            beta1=xp.maximum(self.scale**2 * bound.beta1, 1),
            beta2=xp.maximum(bound.beta2, 1),
            beta3=xp.maximum(self.scale * bound.beta3, 1),
        )

    def regret_within(self, rounds: Any, theta: Any) -> Array:
        """R(t, θ)."""
        return jnp.sqrt(self.beta1 * rounds) + self.beta2 * theta + self.beta3

    def instance(self, theta: Array, excluded: Array | None) -> Learner:
        """The base that withstands `theta` and leaves out `excluded`. Both are traced, so not checked."""
        learner = copy.copy(self.base)
        learner._set("corruption", theta)
        if excluded is not None:
            learner._set("excluded", excluded)
        return learner
