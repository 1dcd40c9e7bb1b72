"""The solvers and array helpers that the built-in learners use. See docs/ops.md."""

from jaxbandits_kernels.solvers.newton import barrier_step
from jaxbandits_kernels.solvers.numerics import put, rarely, take
from jaxbandits_kernels.solvers.ridge import Addition, Ridge
from jaxbandits_kernels.solvers.simplex import ENTROPY, LOG_BARRIER, TSALLIS, Point

__all__ = [
    "ENTROPY",
    "LOG_BARRIER",
    "TSALLIS",
    "Addition",
    "Point",
    "Ridge",
    "barrier_step",
    "put",
    "rarely",
    "take",
]
