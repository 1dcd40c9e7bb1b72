"""What a gradient in one parameter costs, in forward passes on the same back end, and what searches cost."""

import time
from collections.abc import Iterator
from functools import partial

import jax

import jaxbandits as jb
from benchmarks import worlds
from benchmarks.measure import Figure, clocked, fastest

HORIZON = 1000
_PARAMETERS = {
    "Exp3": (jb.bandits.Exp3, "eta", 0.03),
    "Hedge": (jb.experts.Hedge, "eta", 0.1),
}


def gradient(learner: str, arms: int, backend: str, runs: int) -> Iterator[Figure]:
    kind, field, value = _PARAMETERS[learner]
    options = {"env": worlds.arms(arms).build(), "horizon": HORIZON, "runs": runs, "backend": backend}

    def regret(value: float) -> jax.Array:
        return jb.expected_regret(kind(**{field: value}), **options)

    differentiated = partial(jax.value_and_grad(regret), value)
    reported = partial(jb.regret_gradient, kind(**{field: value}), wrt=field, **options)
    yield Figure("first gradient", clocked(differentiated, time.process_time)[0])
    # Its first call traces too.
    reported()
    forward, _ = fastest(partial(regret, value), time.process_time)
    yield Figure("`expected_regret`", forward)
    for what, call in (("`value_and_grad`", differentiated), ("`regret_gradient`", reported)):
        yield Figure(what, fastest(call, time.process_time)[0] / forward, "passes")


def tuning(learner: str, arms: int, runs: int) -> Iterator[Figure]:
    start, env = _PARAMETERS[learner][0](), worlds.arms(arms).build()
    seconds, _ = clocked(lambda: jb.tune(start, env, horizon=HORIZON, runs=runs, progress=False))
    yield Figure("`tune`", seconds)


def worst_case() -> Iterator[Figure]:
    env = worlds.arms(3).build()
    seconds, _ = clocked(
        lambda: jb.worst_case(jb.bandits.UCB1(), env, horizon=HORIZON, runs=1001, progress=False)
    )
    yield Figure("`worst_case`", seconds)
