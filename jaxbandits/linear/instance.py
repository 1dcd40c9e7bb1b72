"""The constant in the lower bound on the regret of every consistent learner."""

from functools import partial
from typing import Any

import jax
import numpy as np
import scipy.linalg

from jaxbandits.core.checks import FINITE, float_array
from jaxbandits.core.errors import InputError
from jaxbandits.linear.span import span_coordinates
from jaxbandits.settings.linear import action_vectors, evaluate_eagerly
from jaxbandits_kernels.solvers.designs import Allocation, cheapest_allocation

_TOLERANCE = 1e-4
_MOST_STEPS = 200_000
_allocate = jax.jit(cheapest_allocation, static_argnames="is_distribution")


def instance_constant(actions: Any, *, rewards: Any = None, losses: Any = None) -> float:
    """c(K, θ): the least Σ N·gap over counts N under which xᵀ(Σ N xxᵀ)⁻¹x ≤ gap²/2 for each worse action x.

    Under normal noise of deviation σ, a consistent learner's regret is at least σ² c ln T in the limit.
    The result is at most 0.01% above c. Give θ as `rewards=` or as `losses=`. One action must be the best.

    Example:
        >>> round(jb.linear.instance_constant([[1, 0], [0, 1]], losses=[0, 0.5]), 2)
        4.0

    Reference:
        Lattimore and Szepesvári (2017), The end of optimism? Equation (4.2) of the thesis.
    """
    if (rewards is None) == (losses is None):
        raise InputError("instance_constant needs exactly one of rewards= and losses=.")
    vectors = action_vectors("actions", actions, 2)
    theta = float_array("θ", losses if rewards is None else rewards, 1)
    FINITE.check("θ", theta)
    if len(theta) != vectors.shape[1]:
        raise InputError(f"The actions have {vectors.shape[1]} coordinates, but θ has {len(theta)}.")
    vectors = np.unique(vectors, axis=0)
    means = vectors @ (theta if rewards is None else -theta)
    gaps = means - means.min()
    features = span_coordinates(vectors)
    is_worse = gaps > 1e-12 * abs(means).max()
    if (~is_worse).sum() > 1:
        raise InputError("c(K, θ) needs one best action, but several different ones tie.")
    # The best action costs nothing, so its direction is known exactly, and only the others count.
    best = features[~is_worse]
    if not vectors[~is_worse].any():
        # The features of a zero vector are no more than rounding.
        best = np.zeros_like(best)
    features = features[is_worse] @ scipy.linalg.null_space(best)
    if not features.size:
        return 0.0
    gaps = gaps[is_worse]
    start = Allocation(1 / gaps**2, 1 / gaps**2)
    found, is_solved = evaluate_eagerly(
        partial(_allocate, is_distribution=False), features, gaps, gaps**2 / 2, start, _TOLERANCE, _MOST_STEPS
    )
    if not is_solved:
        raise InputError("c(K, θ) was not found to 0.01%: the gaps span too many orders of magnitude.")
    return float(found.weights @ gaps)
