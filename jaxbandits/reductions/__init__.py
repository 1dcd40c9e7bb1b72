"""Wrappers that turn one learner into another."""

from jaxbandits.reductions.cobe import Cobe
from jaxbandits.reductions.g_cobe import GCobe
from jaxbandits.reductions.master import Master
from jaxbandits.reductions.restart import Restart

__all__ = ["Cobe", "GCobe", "Master", "Restart"]
