"""Multi-armed bandit learners."""

from jaxbandits.bandits.broad_omd import BroadOMD
from jaxbandits.bandits.broad_omd_plus import BroadOMDPlus
from jaxbandits.bandits.corral import Corral
from jaxbandits.bandits.exp3 import Exp3, Exp3IX
from jaxbandits.bandits.exp3_mixed import Exp3P, Exp3S
from jaxbandits.bandits.exp3_plus_plus import Exp3PlusPlus
from jaxbandits.bandits.forgetting import Discounted, SlidingWindow
from jaxbandits.bandits.glr import GLRKLUCB
from jaxbandits.bandits.greedy import EpsilonGreedy, ExploreThenCommit, Uniform
from jaxbandits.bandits.increasing_rate import IncreasingRateOMD
from jaxbandits.bandits.kl_ucb import IMED, KLUCB
from jaxbandits.bandits.log_barrier import BestOfBothOMD, LogBarrierOMD
from jaxbandits.bandits.recency_omd import RecencyOMD
from jaxbandits.bandits.thompson import GaussianThompson, Thompson
from jaxbandits.bandits.tsallis_inf import TsallisINF
from jaxbandits.bandits.ucb import MOSS, UCB1, UCBV

__all__ = [
    "GLRKLUCB",
    "IMED",
    "KLUCB",
    "MOSS",
    "UCB1",
    "UCBV",
    "BestOfBothOMD",
    "BroadOMD",
    "BroadOMDPlus",
    "Corral",
    "Discounted",
    "EpsilonGreedy",
    "Exp3",
    "Exp3IX",
    "Exp3P",
    "Exp3PlusPlus",
    "Exp3S",
    "ExploreThenCommit",
    "GaussianThompson",
    "IncreasingRateOMD",
    "LogBarrierOMD",
    "RecencyOMD",
    "SlidingWindow",
    "Thompson",
    "TsallisINF",
    "Uniform",
]
