"""Reference lines for plots: a dictionary from a label to regret as a function of the round."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import rel_entr

from jaxbandits import bandits, envs, experts, olo
from jaxbandits.core.environment import Environment
from jaxbandits.core.errors import InputError
from jaxbandits.core.learner import Learner
from jaxbandits.engine.game import Game

Line = Callable[[np.ndarray], np.ndarray]


def lai_robbins(env: Environment) -> dict[str, Line]:
    """c ln t, where c sums gap/KL over the worse arms of a `Bernoulli` or unclipped `Gaussian` world.

    It bounds a consistent learner's regret from below only in the limit, so real curves may lie under it.

    Example:
        >>> lines = jb.bounds.lai_robbins(jb.envs.Bernoulli(rewards=[0.4, 0.6]))
    """
    if not isinstance(env, envs.Bernoulli | envs.Gaussian) or getattr(env, "bounds", None):
        raise InputError(
            f"lai_robbins needs Bernoulli arms, or Gaussian ones without bounds, but env is {env!r}."
        )
    gaps = env.units.excess(env.values)
    means = env.values
    best = env.values[gaps.argmin()]
    is_worse = gaps > 0
    with np.errstate(divide="ignore", invalid="ignore"):
        if isinstance(env, envs.Bernoulli):
            divergences = rel_entr(means, best) + rel_entr(1 - means, 1 - best)
        else:
            divergences = gaps**2 / (2 * np.square(env.sigma))
    constant = (gaps[is_worse] / divergences[is_worse]).sum()
    return {"Lai-Robbins rate": lambda t: constant * np.log(t)}


def theorem(learner: Learner, env: Environment, horizon: int) -> dict[str, Line]:
    """The explicit bound on a learner's expected static regret, in the environment's units.

    There is one for `Hedge`, `Exp3`, `GradientDescent`, and on `Bernoulli` arms `UCB1` with c = 2.

    Example:
        >>> lines = jb.bounds.theorem(jb.bandits.Exp3(), jb.envs.Bernoulli(rewards=[0.4, 0.6]), 1000)
    """
    game = Game.of(learner, env, horizon, None)
    line = _bound(game.learner, env, game.problem.actions)
    if line is None:
        raise InputError(
            f"No explicit bound is known here for {learner!r} on {type(env).__name__}. Pass your own, as in "
            "references={'√t': numpy.sqrt}."
        )
    unit = abs(env.units.conversion(learner.signal).unit)
    return {f"Bound for {type(learner).__name__}": lambda t: unit * line(t)}


def _bound(learner: Any, env: Environment, arms: int) -> Line | None:
    kind = type(learner)
    is_plain = not getattr(learner, "predicts", False)
    is_textbook_hedge = kind is experts.Hedge and learner.prior is None and learner.schedule is None
    if is_textbook_hedge and is_plain and learner.eta:
        return lambda t: math.log(arms) / learner.eta + learner.eta * t / 8
    if kind is bandits.Exp3 and learner.eta:
        return lambda t: math.log(arms) / learner.eta + learner.eta * arms * t / 2
    if kind is olo.GradientDescent and is_plain and learner.radius is None:
        return lambda t: learner.reach**2 / (2 * learner.eta) + learner.eta * t / 2
    if kind is bandits.UCB1 and (learner.c, learner.sigma) == (2, None) and isinstance(env, envs.Bernoulli):
        gaps = env.units.excess(env.values)
        return lambda t: 8 * np.log(t) * (1 / gaps[gaps > 0]).sum() + (1 + math.pi**2 / 3) * gaps.sum()
    return None
