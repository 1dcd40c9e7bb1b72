"""Everything that `python -m benchmarks` measures, in the order in which it does.

Beside the groups, every learner has a small and a large timing, whose sizes are shared by its family. Costly
learners play fewer rounds of the large one.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

import jaxbandits as jb
from benchmarks import worlds as w
from benchmarks.case import Case, Entry, Study
from benchmarks.groups import group_cases
from jaxbandits import bandits, contextual, domains, experts, linear, mdp, olo, reductions

TIMINGS = ("timings/small", "timings/large")
# The small world and the large, each with its horizon.
Sizes = Sequence[tuple[w.World, int]]


def _sizes(label: str, learner: Any, sizes: Sizes) -> Iterator[Study]:
    for section, (world, horizon) in zip(TIMINGS, sizes, strict=True):
        yield Study(section, label, learner, world, horizon)


def _each(family: Any, names: str, sizes: Sizes) -> Iterator[Study]:
    """These learners of a family, with their defaults."""
    for name in names.split():
        yield from _sizes(name, getattr(family, name)(), sizes)


def _bandits() -> Iterator[Study]:
    sizes = [(w.arms(10), 10_000), (w.arms(257), 1000)]
    yield from _each(bandits, "Exp3 Exp3IX Exp3P Exp3S Exp3PlusPlus TsallisINF Corral LogBarrierOMD", sizes)
    yield from _each(bandits, "BroadOMD BroadOMDPlus RecencyOMD BestOfBothOMD IncreasingRateOMD", sizes)
    yield from _each(bandits, "Uniform EpsilonGreedy ExploreThenCommit UCB1 MOSS UCBV KLUCB IMED", sizes)
    yield from _each(bandits, "Thompson GaussianThompson SlidingWindow Discounted GLRKLUCB", sizes)


def _full_information() -> Iterator[Study]:
    sizes = [(w.arms(10), 3000), (w.arms(257), 300)]
    yield from _each(experts, "Hedge OptimisticHedge AdaHedge FixedShare FollowTheLeader", sizes)
    yield from _each(experts, "Prod AdaptMLProd MLpol Squint MsMwC MsMwCMaster", sizes)
    sizes = [(w.arms(10), 1000), (w.arms(257), 50)]
    yield from _each(experts, "PriorMaster MultiScaleMaster SwitchingMaster UnknownRangeMaster", sizes)
    small, large = (w.low_rank(domains.Ball, size) for size in (3, 17))
    yield from _each(olo, "GradientDescent OptimisticGradientDescent", [(small, 1000), (large, 1000)])
    yield from _each(
        olo, "OnlineNewtonStep AdaGrad MetaGradBase GradientMaster", [(small, 1000), (large, 50)]
    )
    yield from _each(olo, "NewtonMaster AdaGradMaster MetaGradMaster", [(small, 1000), (large, 20)])


def _contextual() -> Iterator[Study]:
    def sizes(world: Callable[[int], w.World], rounds: int = 1000) -> Sizes:
        return [(world(37), 2000), (world(1001), rounds)]

    yield from _each(contextual, "Exp4 ContextualEpsilonGreedy ILTCB", sizes(w.policies))
    yield from _each(contextual, "Exp4OAR EpsilonGreedyAR", sizes(w.predicted))
    yield from _each(contextual, "EpsilonGreedyARC", sizes(w.predicted, 100))
    yield from _each(contextual, "SquareCB FALCON", sizes(w.regressors))


def _voful(env: jb.Environment) -> jb.Learner:
    return linear.VOFUL(rewards=[np.roll(env.rewards, shift) for shift in range(len(env.rewards))])


def _linear() -> Iterator[Study]:
    small = (w.vectors(5, 10), 2000)
    large = w.vectors(17, 101)
    yield from _each(linear, "OFUL LinearThompson PhasedElimination", [small, (large, 2000)])
    yield from _each(linear, "GLMUCB GeometricHedgeP BOTW", [small, (large, 200)])
    yield from _sizes("VOFUL", _voful, [small, (large, 200)])
    yield from _each(
        linear, "SCRiBLe OptimisticSCRiBLe LiftedSCRiBLe", [(w.ball(5), 2000), (w.ball(17), 2000)]
    )


def _with_class(learner: type, env: jb.Environment) -> jb.Learner:
    return learner(mdp.bellman_class([env, env.replace(value_seed=1)]))


def _mdps() -> Iterator[Study]:
    yield from _each(mdp, "UCBVI QUCB", [(w.river(6), 2000), (w.river(101), 500)])
    small, large = w.layers(3, 2, 3), w.layers(11, 3, 7)
    yield from _each(mdp, "PSRL UniformPolicy", [(small, 1000), (large, 100)])
    yield from _each(mdp, "OREPS UOBREPS LogBarrierREPS", [(small, 1000), (large, 20)])
    small, large = w.linear_mdp(7, 3, 3), w.linear_mdp(101, 7, 5)
    yield from _each(mdp, "LSVIUCB PolicyCover", [(small, 1000), (large, 100)])
    yield from _each(mdp, "DilatedLinearQ", [(small, 1000), (large, 20)])
    yield from _each(mdp, "DilatedLinearMDP", [(small, 10_000), (large, 1000)])
    for learner in (mdp.GOLF, mdp.VARLin):
        sizes = [(w.linear_mdp(7, 3, 2), 1000), (w.linear_mdp(37, 5, 4), 100)]
        yield from _sizes(learner.__name__, partial(_with_class, learner), sizes)


def _reductions() -> Iterator[Study]:
    restart = reductions.Restart(bandits.Exp3(), doubling=True)
    yield from _sizes("Restart(Exp3)", restart, [(w.arms(10), 10_000), (w.arms(257), 3000)])
    master = reductions.Master(bandits.UCB1())
    yield from _sizes("Master(UCB1)", master, [(w.arms(10), 100_000), (w.arms(101), 30_000)])
    sizes = [(w.vectors(5, 10), 20_000), (w.vectors(11, 101), 5000)]
    yield from _sizes("Cobe(OFUL)", reductions.Cobe(linear.OFUL()), sizes)
    yield from _sizes("GCobe(PhasedElimination)", reductions.GCobe(linear.PhasedElimination()), sizes)


def _timings(section: str) -> list[Study]:
    families = (_bandits, _full_information, _contextual, _linear, _mdps, _reductions)
    return [study for family in families for study in family() if study.section == section]


def _shared_with_peers() -> Iterator[Study]:
    """Each with the constants that the peers have, or are given in `peers/`."""
    on_arms = {
        "Exp3 with mixing": bandits.Exp3P(eta=0.01, gamma=0.1, beta=0),
        "Exp3S": bandits.Exp3S(gamma=0.1, alpha=0.001),
        "Exp3PlusPlus": bandits.Exp3PlusPlus(constants="published"),
        "UCBV": bandits.UCBV(zeta=1),
        "ExploreThenCommit": bandits.ExploreThenCommit(pulls=20),
        "SlidingWindow": bandits.SlidingWindow(bandits.UCB1(), window=500),
        "Discounted": bandits.Discounted(bandits.UCB1(), gamma=0.998),
        "Restart": reductions.Restart(bandits.UCB1(), period=100, doubling=True),
        "Corral": bandits.Corral(bases=(bandits.UCB1(), bandits.Thompson())),
        "Hedge": experts.Hedge(eta=0.1),
    }
    for name in "UCB1 KLUCB Thompson GaussianThompson MOSS EpsilonGreedy Uniform TsallisINF".split():  # noqa: SIM905
        on_arms[name] = getattr(bandits, name)()
    shared = [(name, learner, w.far_arms(10), 2000) for name, learner in on_arms.items()] + [
        ("IMED", bandits.IMED(), w.far_arms(10), 300),
        ("GLRKLUCB", bandits.GLRKLUCB(), w.far_arms(10), 500),
        ("OFUL", linear.OFUL(radius=2, sigma=1, regulariser=1), w.axes(5), 2000),
        ("LinearThompson", linear.LinearThompson(inflation=1, sigma=1, regulariser=1), w.axes(5), 2000),
        ("UCBVI", mdp.UCBVI(), w.river(6), 500),
        ("LSVIUCB", mdp.LSVIUCB(), w.river(3, 5), 100),
    ]
    return (Study("peers", *each) for each in shared)


def _entries() -> Iterator[Entry]:
    yield Entry("projection/100 states", "baselines.projection:projections", (10, 10))
    for learner, backend, runs in [("Exp3", "fused", 1001), ("Hedge", "fused", 1001), ("Exp3", "xla", 512)]:
        label = f"gradient/{learner}/10 arms, runs={runs}, {backend}"
        yield Entry(label, "entries.gradients:gradient", (learner, 10, backend, runs))
    yield Entry("results/runs=1000000", "entries.results:handling", (10**6,))
    yield Entry("tables/100000 rows of 37", "entries.calls:tables", (100_000, 37))
    yield Entry("calls/3 arms", "entries.calls:calls", (3,))
    alone = partial(Entry, is_alone=True)
    yield alone("tune/Exp3/10 arms, runs=1001", "entries.gradients:tuning", ("Exp3", 10, 1001))
    yield alone("worst_case/UCB1/3 arms", "entries.gradients:worst_case")
    yield alone("command line", "entries.commands:commands")
    yield alone("sharing/Exp3/T=10000", "entries.sharing:sharing", ("Exp3", "eta", 10_000))
    yield alone("scale/cores/Exp3", "entries.scale:cores", ("Exp3", 8192))
    for runs, horizon in ((10**6, 1000), (1, 10**8)):
        yield alone(f"scale/runs={runs}, T={horizon}", "entries.scale:extreme", (runs, horizon))
    yield alone("scale/storing", "entries.scale:storing")
    yield alone("scale/Ctrl-C", "entries.scale:interruption")


CASES: dict[str, Case] = {
    case.name: case
    for part in (group_cases(), *map(_timings, TIMINGS), _shared_with_peers(), _entries())
    for case in part
}
