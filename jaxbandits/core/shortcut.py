"""A shortcut that spares the fused back end some work in most rounds."""

from collections.abc import Callable

from jax import Array

from jaxbandits_kernels.solvers.numerics import Tree, rarely, runs_are_lanes


def shortcut_if(condition: Array, shortcut: Tree, general: Callable[[Tree], Tree]) -> Tree:
    """`general(shortcut)`, or just `shortcut` if `condition` says that the two are equal to rounding.

    XLA always takes the general way, since a branch costs it more than a pass over the arms does.
    """
    return rarely(~condition, general, shortcut) if runs_are_lanes.value else general(shortcut)
