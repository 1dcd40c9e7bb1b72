"""Learners that see every expert's loss."""

from jaxbandits.experts.applications import MultiScaleMaster, PriorMaster, SwitchingMaster
from jaxbandits.experts.hedge import FixedShare, Hedge, OptimisticHedge
from jaxbandits.experts.leader import AdaHedge, FollowTheLeader
from jaxbandits.experts.master import MsMwCMaster
from jaxbandits.experts.msmwc import MsMwC
from jaxbandits.experts.prod import AdaptMLProd, MLpol, Prod
from jaxbandits.experts.squint import Squint
from jaxbandits.experts.unknown_range import UnknownRangeMaster

__all__ = [
    "AdaHedge",
    "AdaptMLProd",
    "FixedShare",
    "FollowTheLeader",
    "Hedge",
    "MLpol",
    "MsMwC",
    "MsMwCMaster",
    "MultiScaleMaster",
    "OptimisticHedge",
    "PriorMaster",
    "Prod",
    "Squint",
    "SwitchingMaster",
    "UnknownRangeMaster",
]
