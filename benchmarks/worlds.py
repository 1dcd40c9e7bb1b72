"""The problems that are timed, by size. Each is built only in the process that plays it."""

from collections.abc import Callable
from functools import wraps
from typing import Any, NamedTuple

import numpy as np

import jaxbandits as jb
from jaxbandits import domains, envs

MEANS = np.array([0.4, 0.5, 0.5, 0.5, 0.5, 0.6, 0.6, 0.6, 0.6, 0.6])


class World(NamedTuple):
    label: str
    build: Callable[[], jb.Environment]


def _labelled(label: str) -> Callable[[Callable[..., jb.Environment]], Callable[..., World]]:
    """Makes a function return a `World`, whose label is formatted with the arguments."""

    def decorate(build: Callable[..., jb.Environment]) -> Callable[..., World]:
        return wraps(build)(lambda *sizes: World(label.format(*sizes), lambda: build(*sizes)))

    return decorate


def on_sphere(*shape: int) -> np.ndarray:
    vectors = np.random.default_rng(shape).normal(size=shape)
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


@_labelled("{} arms")
def arms(count: int) -> jb.Environment:
    return envs.Bernoulli(losses=MEANS if count == len(MEANS) else np.linspace(0.3, 0.7, count))


@_labelled("{} far arms")
def far_arms(count: int) -> jb.Environment:
    """With gaps so wide that a few short runs tell algorithms apart."""
    return envs.Bernoulli(rewards=np.linspace(0.1, 0.9, count))


@_labelled("{} axes")
def axes(count: int) -> jb.Environment:
    """On orthogonal actions, a shared linear model is the same as a model for each arm."""
    return envs.Linear(
        actions=np.eye(count), rewards=np.linspace(-0.3, 0.3, count), noise="gaussian", sigma=1
    )


@_labelled("{0.__name__} d={1}")
def low_rank(domain: type, size: int) -> jb.Environment:
    return envs.OnDomain(envs.LowRank(size, size, bias=0.5), domain(size))


def _contexts(count: int, has_regressors: bool = False) -> dict[str, Any]:
    """32 contexts and 4 arms, with `count` regressors and their greedy policies."""
    tables = np.random.default_rng(0).uniform(0.3, 0.7, (count, 32, 4))
    return {
        "losses": tables[0],
        "policies": tables.argmin(2),
        "regressors": tables if has_regressors else None,
    }


@_labelled("{} policies")
def policies(count: int) -> jb.Environment:
    return envs.ContextualBernoulli(**_contexts(count))


@_labelled("{} policies")
def predicted(count: int) -> jb.Environment:
    return envs.ContextualPredicted(**_contexts(count), error=5)


@_labelled("{} regressors")
def regressors(count: int) -> jb.Environment:
    return envs.ContextualBernoulli(**_contexts(count, has_regressors=True))


@_labelled("{} rows, {} features, {} classes")
def table(rows: int, features: int, classes: int) -> jb.Environment:
    """Each class is a normal cloud, and the clouds overlap."""
    random = np.random.default_rng(0)
    labels = random.integers(classes, size=rows)
    points = 3 * on_sphere(classes, features)[labels] + random.normal(size=(rows, features))
    return envs.LabelledTable(features=points, labels=labels, policies=None)


@_labelled("d={}, {} actions")
def vectors(size: int, count: int) -> jb.Environment:
    return envs.Linear(actions=on_sphere(count, size), rewards=0.6 * on_sphere(size))


@_labelled("Ball d={}")
def ball(size: int) -> jb.Environment:
    return envs.Linear(actions=domains.Ball(size), losses=0.6 * on_sphere(size))


@_labelled("river of {}")
def river(states: int, steps: int = 20) -> jb.Environment:
    """The first state reaches little of a long river, so there any state may be first."""
    starts = 1 if states <= steps else states
    return envs.RiverSwim(states, steps).tabular().replace(start=(np.arange(states) < starts) / starts)


@_labelled("S={} A={} H={}")
def layers(states: int, actions: int, steps: int) -> jb.Environment:
    return envs.RandomMDP(states, actions, steps)


@_labelled("dense S={} A={} H={}")
def dense(states: int, actions: int, steps: int) -> jb.Environment:
    return envs.RandomMDP(states, actions, steps, layered=False)


@_labelled("S={} d={} H={}")
def linear_mdp(states: int, dimension: int, steps: int) -> jb.Environment:
    return envs.LowRankMDP(states, dimension, steps=steps)
