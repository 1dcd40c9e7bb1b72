"""Everything that `python -m benchmarks` measures.

Every learner has a small and a large case, and the sizes are shared by its family. A learner with a Numba
loop meets it in all its cases. Costly learners play fewer rounds of their large case.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

import jaxbandits as jb
from benchmarks import worlds as w
from benchmarks.calibration import cobe_pairings, master_worlds
from benchmarks.case import Case, Entry, Study
from benchmarks.peers.catalogue import PEERS
from jaxbandits import bandits, contextual, domains, experts, linear, mdp, olo, reductions

# Each is a world and a horizon.
Sizes = Sequence[tuple[w.World, int]]
NUMBA = ("Numba",)


def _sizes(family: str, label: str, learner: Any, sizes: Sizes, **options: Any) -> Iterator[Study]:
    """The first size is the small one, and the second the large."""
    for size, (world, horizon) in zip(["small", "large", *[""] * len(sizes)], sizes, strict=False):
        yield Study(family, label, learner, world, horizon, size, **options)


def _each(family: Any, names: str, sizes: Sizes, **options: Any) -> Iterator[Study]:
    """These learners of a family, with their defaults."""
    for name in names.split():
        yield from _sizes(family.__name__.split(".")[-1], name, getattr(family, name)(), sizes, **options)


def _in_float64(family: Any, names: str, size: tuple[w.World, int]) -> Iterator[Study]:
    """What long studies get by default. It halves our lanes, and the Numba loops use it always."""
    for study in _each(family, names, [size], precision="float64", rivals=NUMBA):
        yield replace(study, size="")


def _bandits() -> Iterator[Study]:
    sizes = [(w.arms(10), 10_000), (w.arms(257), 3000)]
    classics, more_arms = (
        "Exp3 UCB1 LogBarrierOMD KLUCB Thompson",
        [(w.arms(n), 3000) for n in (2, 7, 37, 1000)],
    )
    for study in _each(bandits, classics, sizes + more_arms, rivals=NUMBA):
        if study.size == "small":
            yield replace(study, least={"Numba": 2.5}, size="", precision="float64")
            textbook = {"textbook": 30} if study.label in ("Exp3", "UCB1", "LogBarrierOMD") else {}
            study = replace(study, rivals=(*NUMBA, *textbook), least={"Numba": 4} | textbook, first_call=2)
        yield study
    for runs in (1, 37, 1001, 10**6):
        yield Study("bandits", "Exp3", bandits.Exp3(), w.arms(3), 1000, runs=runs, rivals=NUMBA)
    yield Study("bandits", "UCB1", bandits.UCB1(), w.arms(3), 1000, runs=1001, rivals=NUMBA)
    yield from _in_float64(bandits, "Exp3 UCB1 LogBarrierOMD", sizes[1])
    for study in [
        *_each(bandits, "BroadOMD BroadOMDPlus RecencyOMD BestOfBothOMD", sizes, rivals=NUMBA),
        *_sizes("bandits", "BroadOMD(doubling)", bandits.BroadOMD(doubling=True), sizes, rivals=NUMBA),
    ]:
        yield replace(study, least={"Numba": 4}) if study.size == "small" else study
    yield from _each(bandits, "IncreasingRateOMD Exp3IX", sizes, rivals=NUMBA)
    yield from _each(bandits, "Exp3P Exp3S Exp3PlusPlus TsallisINF Corral Uniform EpsilonGreedy", sizes)
    yield from _each(bandits, "ExploreThenCommit MOSS UCBV IMED GaussianThompson", sizes)
    yield from _each(bandits, "SlidingWindow Discounted GLRKLUCB", sizes)


def _full_information() -> Iterator[Study]:
    sizes = [(w.arms(10), 10_000), (w.arms(257), 1000), (w.arms(2), 10_000), (w.arms(10_000), 50)]
    # The Numba loop has the published constants.
    for study in _sizes("experts", "MsMwC", experts.MsMwC(constants="published"), sizes, rivals=NUMBA):
        yield replace(study, least={"Numba": 4}) if study.size == "small" else study
    yield from _sizes("experts", "MsMwC(practical)", experts.MsMwC(), sizes[:2])
    sizes = [(w.arms(10), 3000), (w.arms(257), 300)]
    yield from _each(experts, "Hedge OptimisticHedge AdaHedge FixedShare FollowTheLeader", sizes)
    yield from _each(experts, "Prod AdaptMLProd MLpol Squint MsMwCMaster", sizes)
    sizes = [(w.arms(10), 1000), (w.arms(257), 50)]
    yield from _each(experts, "PriorMaster MultiScaleMaster SwitchingMaster UnknownRangeMaster", sizes)
    small, large = (w.low_rank(domains.Ball, size) for size in (3, 17))
    yield from _each(olo, "GradientDescent OptimisticGradientDescent", [(small, 1000), (large, 1000)])
    sizes = [(small, 1000), (large, 50)]
    others = [(w.low_rank(domains.Ball, 50), 30), (w.low_rank(domains.Simplex, 7), 1000)]
    yield from _each(olo, "OnlineNewtonStep", sizes + others)
    yield from _each(olo, "AdaGrad MetaGradBase GradientMaster", sizes)
    yield from _each(olo, "NewtonMaster AdaGradMaster MetaGradMaster", [(small, 1000), (large, 20)])


def _contextual() -> Iterator[Study]:
    def sizes(world: Callable[[int], w.World], rounds: int = 1000) -> list[tuple[w.World, int]]:
        return [(world(37), 2000), (world(1001), rounds), (world(10_000), 500)]

    yield from _each(contextual, "Exp4", sizes(w.policies), rivals=NUMBA)
    yield from _each(contextual, "Exp4OAR EpsilonGreedyAR", sizes(w.predicted), rivals=NUMBA)
    yield from _in_float64(contextual, "Exp4", sizes(w.policies)[1])
    yield from _in_float64(contextual, "Exp4OAR EpsilonGreedyAR", sizes(w.predicted)[1])
    yield from _each(contextual, "ContextualEpsilonGreedy ILTCB", sizes(w.policies)[:2])
    yield from _each(contextual, "EpsilonGreedyARC", sizes(w.predicted, 100)[:2])
    yield from _each(contextual, "SquareCB FALCON", sizes(w.regressors)[:2])


def _voful(env: jb.Environment) -> jb.Learner:
    return linear.VOFUL(rewards=[np.roll(env.rewards, shift) for shift in range(len(env.rewards))])


def _linear() -> Iterator[Study]:
    small, large = (w.vectors(5, 10), 2000), (w.vectors(17, 101), 2000)
    others = [(w.vectors(2, 7), 2000), (w.vectors(5, 1000), 2000), (w.vectors(50, 1000), 500)]
    balls = [(w.ball(size), 2000) for size in (5, 17, 2, 50)]
    for study in [
        *_each(linear, "OFUL", [small, large, *others], rivals=NUMBA),
        *_each(linear, "SCRiBLe", balls, rivals=NUMBA),
    ]:
        yield replace(study, least={"Numba": 4}) if study.size == "small" else study
    for size in (small, large):
        yield from _in_float64(linear, "OFUL", size)
    on_polytope = partial(Study, "linear", "SCRiBLe(sphere)", linear.SCRiBLe(sampling="sphere"), rivals=NUMBA)
    yield on_polytope(w.polytope(5), 2000, least={"Numba": 4})
    yield on_polytope(w.polytope(11), 500)
    yield from _each(linear, "LinearThompson PhasedElimination", [small, large])
    yield from _each(linear, "GLMUCB GeometricHedgeP BOTW", [small, (large[0], 200)])
    yield from _each(linear, "OptimisticSCRiBLe LiftedSCRiBLe", balls[:2])
    yield from _sizes("linear", "VOFUL", _voful, [small, (large[0], 200)])


def _with_class(learner: type, env: jb.Environment) -> jb.Learner:
    return learner(mdp.bellman_class([env, env.replace(value_seed=1)]))


def _mdps() -> Iterator[Study]:
    rivers = [(w.river(6), 2000), (w.river(101), 500), (w.river(37), 1000), (w.river(500), 200)]
    for study in _each(mdp, "UCBVI QUCB", rivers, rivals=NUMBA):
        yield replace(study, least={"Numba": 2})
    yield from _in_float64(mdp, "UCBVI QUCB", rivers[2])
    small, large = w.layers(3, 2, 3), w.layers(11, 3, 7)
    yield from _each(mdp, "PSRL UniformPolicy", [(small, 1000), (large, 100)])
    yield from _each(mdp, "OREPS UOBREPS LogBarrierREPS", [(small, 1000), (large, 20)])
    small, large = w.linear_mdp(7, 3, 3), w.linear_mdp(101, 7, 5)
    yield from _each(mdp, "LSVIUCB PolicyCover", [(small, 1000), (large, 100)])
    yield from _each(mdp, "DilatedLinearQ", [(small, 1000), (large, 20)])
    yield from _each(mdp, "DilatedLinearMDP", [(small, 10_000), (large, 1000)])
    for learner in (mdp.GOLF, mdp.VARLin):
        sizes = [(w.linear_mdp(7, 3, 2), 1000), (w.linear_mdp(37, 5, 4), 100)]
        yield from _sizes("mdp", learner.__name__, partial(_with_class, learner), sizes)


def _over_paired_base(wrapper: type, base: str, env: jb.Environment) -> jb.Learner:
    return wrapper(cobe_pairings.PAIRINGS[base](0).base)


def _reductions() -> Iterator[Study]:
    sizes, bare = partial(_sizes, "reductions"), ("base",)
    restart = reductions.Restart(bandits.Exp3(), doubling=True)
    yield from sizes("Restart(Exp3)", restart, [(w.arms(10), 10_000), (w.arms(257), 3000)], rivals=bare)
    for label, constants in (("Master(UCB1)", "practical"), ("Master(UCB1, published)", "published")):
        master = reductions.Master(bandits.UCB1(), constants=constants)
        for study in sizes(
            label, master, [(w.arms(10), 100_000), (w.arms(101), 30_000)], rivals=NUMBA + bare
        ):
            yield replace(study, least={"Numba": 1, "base": 1 / 6}) if study.size == "small" else study
    for name, (base, _) in master_worlds.PAIRINGS.items():
        world = w.staircase(name, 20_000)
        yield Study("reductions", f"Master({name})", reductions.Master(base), world, 20_000, rivals=bare)
    worlds = [(w.vectors(5, 10), 20_000), (w.vectors(11, 101), 5000), (w.vectors(2, 3), 20_000)]
    yield from sizes("Cobe(OFUL)", reductions.Cobe(linear.OFUL()), worlds, rivals=NUMBA)
    yield from sizes("GCobe(PhasedElimination)", reductions.GCobe(linear.PhasedElimination()), worlds[:2])
    for wrapper, names in (
        (reductions.Cobe, cobe_pairings.PAIRINGS),
        (reductions.GCobe, cobe_pairings.WITH_GAP),
    ):
        for name in (name for name in names if name.isidentifier()):
            label, learner = f"{wrapper.__name__}({name})", partial(_over_paired_base, wrapper, name)
            yield Study("reductions", label, learner, w.honest(name), 20_000, rivals=bare)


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
    for name, *rest in shared:
        yield Study(
            "peers", name, *rest, rivals=tuple(peer for peer in PEERS if name in PEERS[peer].algorithms)
        )


def _entries() -> Iterator[Entry]:
    for steps, states in [(5, 2), (6, 5), (10, 10), (25, 20)]:
        yield Entry(
            f"projection/{steps * states} states", "baselines.projection:projections", (steps, states)
        )
    for learner, arms, backend, runs in [
        *((learner, 10, "fused", 1001) for learner in ("Exp3", "UCB1", "Hedge", "MsMwC")),
        *((learner, 10, "xla", 512) for learner in ("Exp3", "Hedge")),
        ("Exp3", 3, "fused", 20_000),
        ("Hedge", 257, "fused", 128),
    ]:
        name = f"gradient/{learner}/{arms} arms, runs={runs}, {backend}"
        yield Entry(name, "entries.gradients:gradient", (learner, arms, backend, runs))
    for runs in (1, 1001, 10**6):
        yield Entry(f"results/runs={runs}", "entries.results:handling", (runs,))
    for rows, arms in ((1001, 3), (100_000, 37)):
        yield Entry(f"tables/{rows} rows of {arms}", "entries.calls:tables", (rows, arms))
    for arms in (3, 257):
        yield Entry(f"calls/{arms} arms", "entries.calls:calls", (arms,))
    alone = partial(Entry, is_alone=True)
    for learner, arms, runs in (("Exp3", 10, 10_000), ("UCB1", 10, 10_000), ("Exp3", 37, 1001)):
        yield alone(
            f"tune/{learner}/{arms} arms, runs={runs}", "entries.gradients:tuning", (learner, arms, runs)
        )
    yield alone("worst_case/UCB1/3 arms", "entries.gradients:worst_case")
    yield alone("command line", "entries.commands:commands")
    for learner, runs in (("Exp3", 16_384), ("UCB1", 16_384), ("Thompson", 2048)):
        yield alone(f"scale/cores/{learner}", "entries.scale:cores", (learner, runs))
    for runs, horizon in ((10**6, 1000), (10**7, 10), (16, 10**8)):
        yield alone(f"scale/runs={runs}, T={horizon}", "entries.scale:extreme", (runs, horizon))
    for learner, field in (("Exp3", "eta"), ("UCB1", "c")):
        for horizon in (1000, 10_000):
            yield alone(
                f"sharing/{learner}/T={horizon}", "entries.sharing:sharing", (learner, field, horizon)
            )
    yield alone("scale/storing", "entries.scale:storing")
    yield alone("scale/Ctrl-C", "entries.scale:interruption")


# XLA is too slow to time everywhere. It has its best chance on large arrays and matrix products.
_ON_BOTH_BACK_ENDS = {
    "bandits/Exp3/10 arms",
    "bandits/Exp3/3 arms, runs=1",
    "bandits/UCB1/257 arms",
    "experts/Hedge/257 arms",
    "experts/MsMwC/10 arms",
    "olo/OnlineNewtonStep/Ball d=50",
    "olo/AdaGrad/Ball d=17",
    "contextual/Exp4/1001 policies",
    "contextual/SquareCB/1001 regressors",
    "linear/OFUL/d=50, 1000 actions",
    "linear/GeometricHedgeP/d=17, 101 actions",
    "linear/GLMUCB/d=17, 101 actions",
    "mdp/UCBVI/river of 6",
    "mdp/LSVIUCB/S=101 d=7 H=5",
    "mdp/OREPS/S=11 A=3 H=7",
    "reductions/Restart(Exp3)/10 arms",
}


def on_both_back_ends(case: Case) -> Case:
    if isinstance(case, Entry) or "back end" in case.rivals:
        return case
    return replace(case, rivals=(*case.rivals, "back end"))


CASES: dict[str, Case] = {
    case.name: on_both_back_ends(case) if case.name in _ON_BOTH_BACK_ENDS else case
    for part in (
        _bandits,
        _full_information,
        _contextual,
        _linear,
        _mdps,
        _reductions,
        _shared_with_peers,
        _entries,
    )
    for case in part()
}
