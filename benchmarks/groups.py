"""The four groups of cases in which our learners, with their default settings, meet Numba or NumPy.

The sizes are those that papers use. Costly learners play fewer rounds, so that a call lasts about a second.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from benchmarks import plain
from benchmarks import worlds as w
from benchmarks.case import Study
from jaxbandits import bandits, contextual, domains, experts, linear, mdp, olo, reductions


class Group(NamedTuple):
    title: str
    # The geometric mean of our speed over the rivals' that we aim at, with AVX-512.
    target: float


GROUPS = {
    "many": Group("Built-in learners, 1,000 runs", 6),
    "few": Group("20 to 100 long runs, and sweeps", 4),
    "large": Group("Large problems, 1 to 8 runs", 2),
    "plain": Group("Six learners in plain JAX", 3),
}
# A world, a horizon and a number of runs.
_Size = tuple[w.World, int, int]


def _each(group: str, family: Any, names: str, *sizes: _Size) -> Iterator[Study]:
    for name in names.split():
        for size in sizes:
            yield Study(group, name, getattr(family, name)(), *size)


def _many_runs() -> Iterator[Study]:
    def each(family: Any, names: str, *sizes: tuple[w.World, int]) -> Iterator[Study]:
        return _each("many", family, names, *((*size, 1000) for size in sizes))

    ten = (w.arms(10), 10_000)
    hundred = (w.arms(100), 3000)
    yield from each(bandits, "Exp3", ten, hundred, (w.arms(1000), 3000))
    yield from each(bandits, "Exp3IX TsallisINF UCB1 UCBV MOSS EpsilonGreedy ExploreThenCommit", ten, hundred)
    yield from each(bandits, "KLUCB", ten, hundred)
    yield from each(bandits, "Thompson GaussianThompson", (w.arms(10), 5000), (w.arms(100), 500))
    yield from each(bandits, "LogBarrierOMD BroadOMD BroadOMDPlus", ten, hundred)
    yield from each(bandits, "RecencyOMD BestOfBothOMD IncreasingRateOMD", ten, hundred)
    yield from each(experts, "Hedge FixedShare AdaHedge MsMwC", (w.arms(10), 5000), (w.arms(100), 500))
    five, twenty = (w.low_rank(domains.Ball, size) for size in (5, 20))
    yield from each(olo, "GradientDescent", (five, 10_000), (twenty, 2000))
    yield from each(olo, "OnlineNewtonStep", (five, 1000), (twenty, 100))
    yield from each(olo, "AdaGrad", (five, 1000), (w.low_rank(domains.Ball, 10), 100))
    yield from each(contextual, "Exp4", (w.policies(37), 5000), (w.policies(1001), 1000))
    yield from each(contextual, "Exp4OAR EpsilonGreedyAR", (w.predicted(37), 5000), (w.predicted(1001), 1000))
    yield from each(contextual, "EpsilonGreedyARC", (w.predicted(37), 500))
    yield from each(contextual, "SquareCB FALCON", (w.table(500, 8, 4), 2000))
    yield from each(linear, "OFUL LinearThompson", (w.vectors(5, 10), 10_000), (w.vectors(20, 100), 1000))
    yield from each(linear, "SCRiBLe", (w.ball(5), 10_000), (w.ball(20), 5000))
    yield from each(linear, "LiftedSCRiBLe", (w.ball(5), 5000), (w.ball(20), 300))
    yield from each(mdp, "UCBVI", (w.river(6), 1000), (w.dense(20, 4, 10), 50))
    yield from each(mdp, "QUCB", (w.river(6), 1000), (w.river(37), 500))
    yield from each(mdp, "PSRL", (w.river(6), 200))
    yield Study("many", "Master(UCB1)", reductions.Master(bandits.UCB1()), w.arms(10), 20_000, 1000)
    yield Study("many", "Cobe(OFUL)", reductions.Cobe(linear.OFUL()), w.vectors(5, 10), 5000, 1000)


def _few_runs() -> Iterator[Study]:
    def each(family: Any, names: str, *size: Any) -> Iterator[Study]:
        return _each("few", family, names, size)

    ten = w.arms(10)
    yield from each(bandits, "Exp3 UCB1", ten, 10**6, 20)
    yield from each(bandits, "KLUCB", ten, 400_000, 25)
    yield from each(bandits, "Thompson", ten, 10**5, 50)
    yield from each(bandits, "TsallisINF LogBarrierOMD", ten, 10**5, 100)
    yield from each(experts, "Hedge MsMwC", ten, 10**5, 30)
    yield from each(olo, "OnlineNewtonStep", w.low_rank(domains.Ball, 5), 10**5, 20)
    yield from each(contextual, "Exp4", w.policies(100), 10**5, 50)
    yield from each(contextual, "SquareCB", w.table(500, 8, 4), 10**5, 20)
    yield from each(linear, "OFUL LinearThompson", w.vectors(5, 20), 10**5, 50)
    yield from each(mdp, "UCBVI QUCB", w.river(6), 10**5, 20)
    yield Study("few", "Master(UCB1)", reductions.Master(bandits.UCB1()), ten, 10**5, 100)
    yield Study("few", "Exp3", bandits.Exp3(), ten, 10**5, 20, {"eta": np.geomspace(1e-4, 0.01, 10)})
    yield Study("few", "UCB1", bandits.UCB1(), ten, 10_000, 10, {"c": np.linspace(0.5, 4, 50)})
    scales = {"scale": np.linspace(0.5, 2, 10)}
    yield Study("few", "OFUL", linear.OFUL(), w.vectors(5, 20), 50_000, 16, scales)


def _large_problems() -> Iterator[Study]:
    def each(family: Any, names: str, *sizes: _Size) -> Iterator[Study]:
        return _each("large", family, names, *sizes)

    fifty = w.low_rank(domains.Ball, 50)
    yield from each(experts, "Hedge", (w.arms(10_000), 10_000, 1), (w.arms(1000), 10_000, 8))
    yield from each(experts, "MsMwC", (w.arms(1000), 5000, 4))
    yield from each(olo, "OnlineNewtonStep", (fifty, 10_000, 4))
    yield from each(olo, "AdaGrad", (fifty, 5000, 1))
    yield from each(olo, "AdaGradMaster", (w.low_rank(domains.Ball, 17), 1000, 1))
    yield from each(contextual, "Exp4", (w.policies(10_000), 10_000, 4))
    yield from each(
        contextual, "SquareCB", (w.table(5000, 54, 7), 50_000, 4), (w.table(5000, 100, 10), 50_000, 1)
    )
    yield from each(contextual, "FALCON", (w.table(20_000, 16, 26), 10**5, 4))
    yield from each(linear, "OFUL", (w.vectors(50, 1000), 10_000, 4), (w.vectors(100, 200), 50_000, 1))
    yield from each(linear, "LinearThompson", (w.vectors(100, 200), 10_000, 8))
    yield from each(mdp, "UCBVI", (w.dense(500, 2, 10), 200, 1), (w.dense(100, 4, 10), 500, 8))
    yield from each(mdp, "PSRL", (w.dense(100, 4, 10), 100, 2))


def _plain_jax() -> Iterator[Study]:
    vectors = w.vectors(10, 20)
    yield Study("plain", "LinUCB(solve)", plain.LinUCB(), vectors, 2000, 100)
    yield Study("plain", "LinUCB(inv)", plain.LinUCBByInverse(), vectors, 2000, 100)
    yield from _each("plain", plain, "LinTS", (vectors, 5000, 100))
    yield from _each("plain", plain, "FTPL GradientBandit", (w.arms(10), 10_000, 100))
    yield from _each("plain", plain, "BayesUCB", (w.arms(10), 500, 100))
    yield from _each("plain", plain, "ProjectedGradient", (w.arms(128), 1000, 100))


def group_cases() -> list[Study]:
    return [*_many_runs(), *_few_runs(), *_large_problems(), *_plain_jax()]
