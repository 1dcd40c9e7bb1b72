"""COBE (Algorithm 23)."""

from collections.abc import Mapping
from typing import Any, ClassVar

import jax.numpy as jnp
from jax import Array

from jaxbandits.core.learner import Decision
from jaxbandits.core.problem import Problem
from jaxbandits.reductions import basic
from jaxbandits.reductions.balancing import Balancing
from jaxbandits.reductions.basic import BasicInputs, BasicState, last_level, level_of, powers_of_two
from jaxbandits_kernels.solvers.numerics import rarely


def first_level(learner: Balancing, length: Array) -> Array:
    """k_init for a horizon of `length`, rounded up and at most k_max."""
    least = learner.c_max * (jnp.sqrt(length) if learner.kind == "r" else 1.0)
    level = level_of(learner, learner.regret_within(length, least) / learner.beta2)
    return jnp.minimum(level, last_level(learner, length))


def cobe_inputs(learner: Balancing, level: Array, length: Array, excluded: Array | None) -> BasicInputs:
    """The inputs of COBE's BASIC at this level, with the probabilities (4.17)."""
    return BasicInputs.of(learner, level, length, 0.5 / powers_of_two(learner)[: learner.slots], excluded)


class Cobe(Balancing):
    """Makes a base that withstands a known amount of corruption withstand an unknown one.

    It keeps an instance of `base` for each level i from k to k_max = ⌈log₂(c_max T)⌉, and each round plays
    and updates just one, that of level i > k with probability α = 2^(k−i−1). With Lg = ln(T/δ), it has

        θ = level_factor · α 2^i + c_max (level_offset · Lg + level_spread · √(α T Lg)),

    where the last term is for bases of kind "r" alone. Say it has earned R in N plays after t rounds. Level k
    is eliminated, and all instances start afresh from k + 1, once some i < j have

        (R_i + R(N_i, θ_i))/α_i < R_j/α_j − test_factor · (√(t Lg/α_j) + (Lg + θ_j)/α_j).

    The first k is ⌈log₂(R(T, Z)/β₂)⌉, at most k_max, with Z = c_max for kind "a" and c_max √T for kind "r".
    `Decision.info` has "eliminations" so far, k as "level", the i that played as "instance", its "theta", and
    its own info as "base".

    Args:
        base: A learner that is `jb.Robust`.
        delta: The confidence level δ. The base keeps its own.
        log_factor: Lg, in place of the value above.
        scale: One factor on the allowances below. Published, it is 1. The practical one is calibrated for
            each built-in base. For your own it is the class attribute `cobe_scale`, or 0.02. A larger one
            costs more in an honest world, and withstands more at once.
        test_factor: Published, 8.
        level_factor: By default 1.25 min(1, 10 scale).
        level_spread: By default 8 scale.
        level_offset: By default 21 scale.
        beta1: With `beta2` and `beta3`, the coefficients of R. By default they are the base's, with √β₁ and
            β₃ times `scale`, and at least 1.
        c_max: The most corruption in one round. It is 1, but published, 2H for an MDP of H steps.
        constants: "published", or "practical".

    Example:
        >>> learner = jb.reductions.Cobe(jb.linear.OFUL())

    Guarantee:
        Regret Õ(√(β₁T) + β₂(C + Z) + β₃) with high probability under an unknown corruption C, with the
        published constants.

    Departures:
        The default constants are calibrated. The first level is rounded up, and is at most k_max.

    Reference:
        Wei, Dann and Zimmert (2022), A model selection approach for corruption robust reinforcement learning.
        Algorithms 22 and 23 and Theorem 24 of the thesis.
    """

    presets: ClassVar[Mapping[str, Mapping[str, float]]] = {
        "practical": {"test_factor": 0.8},
        "published": {"test_factor": 8, "scale": 1},
    }

    def init(self, problem: Problem, key: Array) -> BasicState:
        length = jnp.asarray(problem.horizon, float)
        return basic.init(self, cobe_inputs(self, first_level(self, length), length, None), key)

    def act(self, state: BasicState, context: Any, key: Array) -> Decision:
        action, info = basic.act(self, state, context, key)
        eliminations = state.inputs.level - first_level(self, state.inputs.length)
        return Decision(action, info | {"eliminations": eliminations})

    def update(self, state: BasicState, decision: Decision, feedback: Any, key: Array) -> BasicState:
        def eliminate(ended: BasicState) -> BasicState:
            return basic.init(self, cobe_inputs(self, ended.inputs.level + 1, ended.inputs.length, None), key)

        state, has_fired = basic.update(self, state, decision, feedback, key)
        return rarely(has_fired, eliminate, state)

    def is_healthy(self, state: BasicState) -> Array:
        return state.is_healthy
