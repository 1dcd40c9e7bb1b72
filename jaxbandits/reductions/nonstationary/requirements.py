"""What MASTER needs of its base and its world, and how it reads values and rewards in [0, 1] from them."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbandits.core.errors import InputError
from jaxbandits.core.learner import Learner
from jaxbandits.core.problem import Problem
from jaxbandits.settings.episodic import EpisodicProblem
from jaxbandits.settings.linear import LinearProblem

_ABILITIES = {
    "optimistic_value": "optimistic_value(state, context), an upper confidence bound on the best mean reward",
    "regret_rate": "regret_rate(problem, rounds), the order of that bound's mean excess over the rewards",
}


def check_base(base: Any) -> None:
    if not isinstance(base, Learner):
        raise InputError(f"Master's base must be a learner, such as jb.bandits.UCB1(), but is {base!r}.")
    if missing := [text for name, text in _ABILITIES.items() if not callable(getattr(base, name, None))]:
        raise InputError(f"Master needs a jb.Optimistic base, but {base!r} lacks {'; and '.join(missing)}.")
    if not base.signal.needs_bounds:
        raise InputError(
            f"Master's tests need bounded rewards, but {base!r} takes {base.signal.value}. "
            "Give the environment bounds, and the base no sigma."
        )
    if base.setting == "olo":
        raise InputError(f"Master needs rewards in [0, 1], which the olo setting of {base!r} does not give.")


def check_testable(problem: Problem) -> None:
    if isinstance(problem, LinearProblem) and problem.vectors is None:
        raise InputError(
            "Master needs one fixed set of actions. Where they change from round to round, so does the best "
            "reward, and its tests would take that for a change in the world."
        )


def optimistic_value(base: Any, problem: Problem, state: Any, context: Any) -> Array:
    """In an MDP it is the mean over first states, or a poor start would lower U for the whole block."""
    if isinstance(problem, EpisodicProblem) and len(problem.starts) > 1:
        starts = np.array(problem.starts, np.int32)
        value = jax.vmap(lambda start: base.optimistic_value(state, start))(starts) @ problem.start[starts]
    else:
        value = base.optimistic_value(state, context)
    if jnp.shape(value):
        raise InputError(
            f"{type(base).__name__}.optimistic_value must return one number, not shape {jnp.shape(value)}."
        )
    return jnp.asarray(value, float)
