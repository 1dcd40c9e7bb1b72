"""Finds the barrier for a domain, and its analytic centre."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.linalg
from jax import Array

from jaxbandits.core.checks import POSITIVE, Interval, is_traced
from jaxbandits.core.errors import InputError
from jaxbandits.core.module import Module, real, static
from jaxbandits.linear.barriers import BallBarrier, BoxBarrier, CentredBarrier, GivenBarrier, PolytopeBarrier
from jaxbandits.settings.domains import Ball, Box, ConvexSet, Simplex
from jaxbandits.settings.linear import evaluate_eagerly
from jaxbandits.settings.polytope import Polytope


class Barrier(Module):
    """Your own self-concordant barrier for the environment's domain. JAX differentiates it.

    Args:
        function: Maps a point to a number, which is NaN or infinite outside the domain.
        nu: Its self-concordance parameter ν.
        degree: If function(w/b) − degree·ln b is a normal barrier of the cone over the domain, the lifted
            learner uses that. The default is 2ν, as in the general lifting.

    Example:
        >>> doubled = jb.linear.Barrier(lambda w: -2 * jax.numpy.log(1 - w @ w), nu=2)
        >>> learner = jb.linear.SCRiBLe(barrier=doubled)
    """

    function: Callable[[Array], Array] = static()
    nu: float = real(Interval(1), indirect=True)
    degree: float | None = real(POSITIVE, default=None, indirect=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not callable(self.function):
            raise InputError(f"Barrier's function must be a function of a point, but is {self.function!r}.")


def barrier_for(domain: ConvexSet, given: Barrier | None = None) -> CentredBarrier:
    """The usual logarithmic barrier, or the given one."""
    if is_traced(domain):
        raise InputError("A barrier's domain cannot be traced. Make it outside jit and grad.")
    usual = _usual_barrier(domain)
    if given is None:
        if usual is None:
            raise InputError(
                f"No barrier is known for {domain!r}. Pass barrier=jb.linear.Barrier(function, nu)."
            )
        return usual
    start, basis = (domain.origin, None) if usual is None else (usual.centre, usual.basis)
    barrier = GivenBarrier(function=given.function, centre=start, basis=basis, nu=1.0, degree=1.0)
    if jax.eval_shape(given.function, start).shape:
        raise InputError("Barrier's function must return one number.")
    shift = evaluate_eagerly(_analytic_centre, barrier)
    centre = start + barrier.to_domain(shift)
    if not np.isfinite(centre).all() or not evaluate_eagerly(jax.jit(type(domain).contains), domain, centre):
        raise InputError(
            f"Barrier's function has no minimum inside {domain!r}. It must be convex, finite at "
            f"{np.round(start, 6).tolist()}, and rise without limit at the boundary."
        )
    return barrier.replace(
        centre=centre, nu=given.nu, degree=2 * given.nu if given.degree is None else given.degree
    )


@jax.jit
def _analytic_centre(barrier: CentredBarrier) -> Array:
    zero = jnp.zeros(barrier.size)
    # A second search squares the error of the first.
    return barrier.mirror(zero, barrier.mirror(zero, zero).point).point


def _usual_barrier(domain: ConvexSet) -> CentredBarrier | None:
    size = domain.size
    if isinstance(domain, Ball):
        return BallBarrier(centre=domain.origin, radius=domain.radius, nu=1.0, degree=2.0)
    if isinstance(domain, Box):
        radius = (domain.high - domain.low) / 2
        return BoxBarrier(centre=domain.middle, radius=radius, nu=float(size), degree=2.0 * size)
    if isinstance(domain, Simplex):
        basis = scipy.linalg.helmert(size).T
        return PolytopeBarrier(
            centre=domain.origin, basis=basis, faces=-size * basis, nu=float(size), degree=float(size)
        )
    if isinstance(domain, Polytope):
        shift = evaluate_eagerly(_analytic_centre, _polytope_barrier(domain, domain.centre))
        return _polytope_barrier(domain, domain.centre + shift)
    return None


def _polytope_barrier(polytope: Polytope, centre: Any) -> PolytopeBarrier:
    faces = polytope.normals / (polytope.offsets - polytope.normals @ centre)[:, None]
    return PolytopeBarrier(centre=centre, faces=faces, nu=float(len(faces)), degree=float(len(faces)))


def longest_loss(domain: ConvexSet, barrier: CentredBarrier) -> Any:
    """A bound on the length of any loss vector whose losses lie in [−1, 1] all over the domain."""
    if isinstance(domain, Simplex):
        return domain.size**0.5
    if isinstance(domain, Polytope):
        return 1 / (domain.offsets - domain.normals @ domain.centre).min()
    if isinstance(domain, Ball):
        return 1 / np.min(domain.radius)
    if isinstance(domain, Box):
        return 1 / np.min((domain.high - domain.low) / 2)
    # The domain holds the Dikin ellipsoid of its centre.
    untraced = barrier.replace(nu=1.0, degree=1.0)
    _, hessian = evaluate_eagerly(jax.jit(GivenBarrier.derivatives), untraced, np.zeros(domain.size))
    return np.linalg.eigvalsh(hessian)[-1] ** 0.5
