"""MASTER's published and practical constants."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxbandits.core.checks import is_traced, namespace
from jaxbandits.core.errors import InputError, one_of
from jaxbandits.core.problem import Problem

# For a base without `master_constants`. Its factors are no less than those of any calibrated base.
# `shortest` is in units of the pace, `factor2` of its root.
CAUTIOUS = {"frequency": 0.5, "shortest": 8.0, "factor1": 0.8, "factor2": 6.0}
LONGEST_BLOCK = 2**30
_SHORT_BONUS = 1.2
# The horizon holds at least this many of the shortest instances.
_FEWEST_SHORTEST = 32
_ROUNDS = 2.0 ** np.arange(0, 62, 0.125)


def published(problem: Problem, delta: Any) -> dict[str, Any]:
    """ρ̂/ρ is that of Lemma 15."""
    factor = 6 * (math.log2(problem.horizon) + 1) * namespace(delta).log(problem.horizon / delta)
    return {"pace": 1, "frequency": 1, "shortest": 1, "factor1": factor, "factor2": factor, "delta": delta}


def calibrated(base: Any, problem: Problem) -> tuple[Any, dict[str, float]]:
    """The base as it was calibrated, and its constants. Those do not hold for a base that the user has tuned.

    Keys of `master_constants` that are not MASTER's are floors for the base's defaults. A base's own
    bonus gives the least regret, and may be too small to keep its value above the truth. The key "steps"
    is the calibration's episode length. A shorter episode averages less noise, and needs more bonus.
    """
    own = dict(getattr(base, "master_constants", {}))
    shortness = own.pop("steps", 1) / problem.steps
    fields = {name: value for name, value in own.items() if name not in CAUTIOUS}
    for name in fields:
        one_of(f"A key of {type(base).__name__}'s master_constants", name, [*CAUTIOUS, *base.leaf_fields()])
    is_tuned = any(getattr(base, name) is not None or name in base.ignored_fields() for name in fields)
    if is_tuned or getattr(base, "constants", "practical") != "practical":
        return base, CAUTIOUS
    defaults, extra = (
        base.resolve(problem) if fields else base,
        _SHORT_BONUS * shortness if shortness > 1 else 1,
    )
    raised = {
        name: namespace(defaults).maximum(extra * getattr(defaults, name), fields[name]) for name in fields
    }
    chosen = {name: own.get(name, usual) for name, usual in CAUTIOUS.items()}
    return base.with_defaults(**raised), CAUTIOUS if shortness > 1 else chosen


def practical(chosen: dict[str, float], problem: Problem, pace: Any) -> dict[str, Any]:
    """The noise that Test 1 meets does not grow with the problem. The time needed to learn does."""
    xp = namespace(pace)
    shortest = xp.maximum(xp.minimum(chosen["shortest"] * pace, problem.horizon / _FEWEST_SHORTEST), 1)
    scaled = {"pace": pace, "shortest": shortest, "factor2": chosen["factor2"] * xp.sqrt(pace)}
    # Short blocks would relearn the world several times after each restart, at more than the restart gains.
    return chosen | scaled | {"first_block": min(problem.horizon, LONGEST_BLOCK)}


def natural_pace(base: Any, problem: Problem) -> Any:
    """The pace at which the base's ρ reaches ½ when 1/√t does, in round 4. Also checks that ρ."""
    rates = jax.vmap(lambda rounds: base.regret_rate(problem, rounds))(jnp.asarray(_ROUNDS))
    xp = namespace(rates)
    rates = xp.asarray(rates)
    is_valid = rates.shape == _ROUNDS.shape and (
        is_traced(rates) or ((rates > 0).all() and (rates[1:] <= rates[:-1] * (1 + 1e-5)).all())
    )
    if not is_valid:
        raise InputError(f"{type(base).__name__}.regret_rate must give a positive number that never rises.")
    return xp.maximum(xp.where(rates >= 0.5, _ROUNDS, 0).max() / 4, 1)
