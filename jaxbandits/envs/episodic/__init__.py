"""Episodic MDPs."""

from jaxbandits.envs.episodic.changing import AdaptiveMDP, CorruptedMDP, DriftingMDP, SwitchingMDP
from jaxbandits.envs.episodic.generated import CombinationLock, RandomMDP, RiverSwim, SmallLossMDP
from jaxbandits.envs.episodic.linear import LinearMDP, LowRankMDP
from jaxbandits.envs.episodic.stationary import LayeredMDP, TabularMDP
from jaxbandits.envs.episodic.toy_text import from_gymnasium

__all__ = [
    "AdaptiveMDP",
    "CombinationLock",
    "CorruptedMDP",
    "DriftingMDP",
    "LayeredMDP",
    "LinearMDP",
    "LowRankMDP",
    "RandomMDP",
    "RiverSwim",
    "SmallLossMDP",
    "SwitchingMDP",
    "TabularMDP",
    "from_gymnasium",
]
