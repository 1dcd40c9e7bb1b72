"""What is checked and timed on a GPU."""

from typing import NamedTuple

import jaxbandits as jb
from benchmarks import worlds
from benchmarks.worlds import World

# Some of each family. Compiling every learner three times would use up the time.
_CHECKED = {
    jb.bandits: "Exp3 UCB1 LogBarrierOMD KLUCB Thompson TsallisINF BroadOMD IncreasingRateOMD",
    jb.experts: "Hedge MsMwC",
    jb.olo: "OnlineNewtonStep",
    jb.contextual: "Exp4OAR FALCON",
    jb.linear: "OFUL SCRiBLe",
    jb.mdp: "UCBVI",
}
CHECKED = {name: getattr(family, name)() for family, names in _CHECKED.items() for name in names.split()}

# The horizon and the runs of the gradients that are checked.
GRADIENT_SIZE = (1000, 10_000)
RUN_COUNTS = (1, 100, 300, 1000, 3000, 10**4, 10**5, 10**6, 10**7)


class Case(NamedTuple):
    learner: jb.Learner
    world: World
    horizon: int
    precision: str = "auto"
    # Whether XLA and textbook JAX are timed too. They compile slowly.
    has_rivals: bool = False

    @property
    def label(self) -> str:
        precision = "" if self.precision == "auto" else f", {self.precision}"
        return f"{type(self.learner).__name__}, {self.world.label}, T = {self.horizon:,}{precision}"


_EXP3, _ARMS = jb.bandits.Exp3(eta=0.007), worlds.arms(10)
TIMED = [
    Case(_EXP3, _ARMS, 10_000, has_rivals=True),
    Case(_EXP3, _ARMS, 100, has_rivals=True),
    Case(_EXP3, _ARMS, 10_000, "float64", has_rivals=True),
    Case(jb.bandits.UCB1(), _ARMS, 10_000, has_rivals=True),
    Case(jb.bandits.Thompson(), _ARMS, 1000),
    Case(jb.linear.OFUL(), worlds.vectors(5, 20), 1000),
    Case(jb.mdp.UCBVI(), worlds.river(6), 200),
    Case(jb.bandits.UCB1(), worlds.arms(1000), 2000),
    Case(jb.experts.Hedge(), worlds.arms(1000), 200),
    Case(jb.mdp.UCBVI(), worlds.layers(100, 2, 5), 20),
]
