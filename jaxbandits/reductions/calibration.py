"""The constants that MASTER and COBE use for each base, as chosen by `benchmarks.calibration`."""

import math
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxbandits.bandits import UCB1
from jaxbandits.contextual import FALCON, ILTCB
from jaxbandits.core.checks import is_traced, namespace
from jaxbandits.core.errors import InputError, one_of
from jaxbandits.core.learner import Learner
from jaxbandits.core.problem import Problem
from jaxbandits.linear import GLMUCB, OFUL, VOFUL, PhasedElimination
from jaxbandits.mdp import GOLF, LSVIUCB, QUCB, UCBVI, VARLin


def _row(shortest: float, factor1: float, factor2: float, **of_base: float) -> dict[str, float]:
    return {"frequency": 0.6, "shortest": shortest, "factor1": factor1, "factor2": factor2, **of_base}


# `shortest` is in units of the pace, and `factor2` of its square root. "steps" is the episode length of the
# calibration. Any other key is a lower limit for that field of the base, whose own default bonus may be too
# small to keep its value above the truth.
MASTER_CONSTANTS: Mapping[type, Mapping[str, float]] = {
    UCB1: _row(shortest=14, factor1=0.22, factor2=5),
    ILTCB: _row(shortest=7.9, factor1=0.26, factor2=5.8, optimism=0.9),
    FALCON: _row(shortest=0.69, factor1=0.24, factor2=3.1, optimism=0.6),
    OFUL: _row(shortest=3.3, factor1=0.24, factor2=2, scale=1.5, caution=1e9),
    GLMUCB: _row(shortest=6.1, factor1=0.61, factor2=2.7, scale=0.35),
    QUCB: _row(shortest=0.1, factor1=0.8, factor2=0.66, bernstein=0.9, steps=3),
    LSVIUCB: _row(shortest=0.75, factor1=0.23, factor2=1.1, bernstein=1.6, steps=2),
    UCBVI: _row(shortest=0.27, factor1=0.23, factor2=1.3, bernstein=1.6, steps=3),
}
# For any other base. Its factors are no less than those of any calibrated base.
CAUTIOUS = {"frequency": 0.5, "shortest": 8.0, "factor1": 0.8, "factor2": 6.0}

COBE_SCALES: Mapping[type, float] = {
    PhasedElimination: 0.01,
    OFUL: 0.01,
    VOFUL: 0.01,
    UCBVI: 0.01,
    LSVIUCB: 0.01,
    VARLin: 0.02,
    GOLF: 0.1,
}
_USUAL_COBE_SCALE = 0.02

LONGEST_BLOCK = 2**30
# The margin on the bonus for episodes that are shorter than the calibration's.
_SHORT_EPISODE_MARGIN = 1.2
# The horizon holds at least this many of the shortest instances.
_MIN_SHORTEST_INSTANCES = 32
# The numbers of rounds at which a base's ρ is evaluated.
_ROUNDS = 2.0 ** np.arange(0, 62, 0.125)


def _calibration(base: Learner, attribute: str, table: Mapping[type, Any], default: Any) -> Any:
    """What the base's class declares as `attribute`, or else the entry of its nearest class in `table`."""
    if hasattr(base, attribute):
        return getattr(base, attribute)
    return next((table[cls] for cls in type(base).__mro__ if cls in table), default)


def cobe_scale(base: Learner) -> float:
    """COBE's practical `scale` over this base."""
    return _calibration(base, "cobe_scale", COBE_SCALES, _USUAL_COBE_SCALE)


def published_constants(problem: Problem, delta: Any) -> dict[str, Any]:
    """MASTER's fields as published. ρ̂/ρ is that of Lemma 15."""
    factor = 6 * (math.log2(problem.horizon) + 1) * namespace(delta).log(problem.horizon / delta)
    return {"pace": 1, "frequency": 1, "shortest": 1, "factor1": factor, "factor2": factor, "delta": delta}


def calibrated_base(base: Any, problem: Problem) -> tuple[Any, dict[str, float]]:
    """The base with the bonus that MASTER was calibrated on, and the constants of that calibration.

    A base that the user has tuned stays as it is, and gets the cautious constants.
    """
    constants = dict(_calibration(base, "master_constants", MASTER_CONSTANTS, {}))
    steps_ratio = constants.pop("steps", 1) / problem.steps
    limits = {name: value for name, value in constants.items() if name not in CAUTIOUS}
    for name in limits:
        one_of(f"A key of {type(base).__name__}'s master_constants", name, [*CAUTIOUS, *base.leaf_fields()])
    is_tuned = any(getattr(base, name) is not None or name in base.ignored_fields() for name in limits)
    if is_tuned or getattr(base, "constants", "practical") != "practical":
        return base, CAUTIOUS

    if steps_ratio > 1:
        # A shorter episode averages less noise, and needs more bonus.
        bonus_factor = _SHORT_EPISODE_MARGIN * steps_ratio
        chosen = CAUTIOUS
    else:
        bonus_factor = 1
        chosen = {name: constants.get(name, cautious) for name, cautious in CAUTIOUS.items()}
    defaults = base.resolve(problem) if limits else base
    raised = {
        name: namespace(defaults).maximum(bonus_factor * getattr(defaults, name), limit)
        for name, limit in limits.items()
    }
    return base.with_defaults(**raised), chosen


def practical_constants(chosen: dict[str, float], problem: Problem, pace: Any) -> dict[str, Any]:
    """MASTER's fields, from a calibration's constants.

    The time needed to learn grows with the pace. The noise that Test 1 meets does not, so `factor1` stays.
    """
    xp = namespace(pace)
    shortest = xp.minimum(chosen["shortest"] * pace, problem.horizon / _MIN_SHORTEST_INSTANCES)
    return chosen | {
        "pace": pace,
        "shortest": xp.maximum(shortest, 1),
        "factor2": chosen["factor2"] * xp.sqrt(pace),
        # Short blocks would relearn the world several times after each restart, and lose more than it gains.
        "first_block": min(problem.horizon, LONGEST_BLOCK),
    }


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
