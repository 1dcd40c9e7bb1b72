"""Which float type a game runs in."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import jax

from jaxbandits.core.checks import is_traced
from jaxbandits.core.environment import Environment
from jaxbandits.core.errors import InputError
from jaxbandits.core.learner import Learner
from jaxbandits.engine.devices import on_host, platform_of
from jaxbandits.engine.fingerprint import is_built_in, parts_of

PRECISIONS = ("auto", "float32", "float64")


def _float32_objection(learner: Learner, env: Environment, horizon: int) -> str | None:
    if horizon > learner.float32_horizon:
        most = learner.float32_horizon
        return f"{learner!r} is accurate in float32 for {most:,} rounds, but horizon is {horizon:,}"
    units = env.units
    if (
        not (units.is_bounded and learner.signal.needs_bounds)
        and not 1e-12 < (env.variation or 1) < 1e12
        and env.variation < math.inf
    ):
        return "the squares of the values are out of float32's range"
    if units.is_bounded and not 1e-20 < units.high - units.low < 1e20:
        return f"regret within bounds ({units.low:g}, {units.high:g}) is out of float32's range"
    if units.is_bounded and 0 < env.variation < 1e-3 * (units.high - units.low):
        return f"the values vary too little within bounds ({units.low:g}, {units.high:g}) for float32"
    return None


def _domain_objection(learner: Learner, env: Environment, horizon: int) -> str | None:
    domain = getattr(env.problem(learner.setting, horizon), "domain", None)
    if domain is None or is_traced(domain):
        return None
    is_fit = 1e-6 < domain.reach < 1e6 and abs(domain.origin).max() < 100 * domain.reach
    return None if is_fit else f"{domain!r} is too small, too large or too far from zero for float32"


def require_float32_suffices(learner: Learner, env: Environment, horizon: int, remedy: str) -> None:
    if objection := _float32_objection(learner, env, horizon) or _domain_objection(learner, env, horizon):
        raise InputError(f"{objection}. {remedy}")


def _takes_float32(part: Any, lacks_float64: bool) -> bool:
    if is_built_in(part):
        # Other learners are accurate over short horizons too, but gain only where float64 is missing.
        return lacks_float64 or getattr(part, "gains_from_float32", True)
    # A user's code has not been tested in float32, whose integers have 32 bits too.
    owner = next((kind for kind in type(part).__mro__ if "gains_from_float32" in vars(kind)), None)
    return owner is not None and not is_built_in(owner) and part.gains_from_float32


def choose_precision(
    asked: str, learner: Learner, env: Environment, horizon: int, device: str = "auto"
) -> str:
    if asked == "float32":
        require_float32_suffices(learner, env, horizon, "Leave precision at 'auto'.")
    if asked != "auto":
        return asked
    lacks_float64 = platform_of(device) == "tpu"
    gains = all(_takes_float32(part, lacks_float64) for part in parts_of((learner, env)))
    is_narrow_enough = gains and learner.signal.needs_bounds
    return "float32" if is_narrow_enough and not _float32_objection(learner, env, horizon) else "float64"


@contextmanager
def computing_in(precision: str) -> Iterator[None]:
    """Make `precision` JAX's default float, and the host its default device, in this thread alone."""
    with jax.enable_x64(precision == "float64"), jax.default_matmul_precision("highest"), on_host():
        yield
