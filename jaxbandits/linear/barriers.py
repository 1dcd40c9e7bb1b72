"""Self-concordant barriers, each in coordinates whose origin is its analytic centre."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxbandits.core.module import Module, static
from jaxbandits_kernels.solvers.linalg import Cholesky, jacobi_eigh
from jaxbandits_kernels.solvers.newton import mirror_point, shrunk_mirror_point, stiffened
from jaxbandits_kernels.solvers.numerics import rarely, take
from jaxbandits_kernels.solvers.row_passes import log_barrier_derivatives


class PrimalDual(NamedTuple):
    """A point, and the barrier's gradient there. Near the boundary the gradient is the more exact."""

    point: Array
    dual: Array


class CentredBarrier(Module, ABC, kw_only=True):
    """A ν-self-concordant barrier ψ. Its point x is the domain's point centre + basis @ x.

    A subclass gives `value`. The other methods then hold for any barrier, and are overridden only for speed.

    Args:
        degree: The θ for which ψ(x/b) − θ ln b is the natural normal barrier of the cone over the domain.
        basis: Orthonormal columns that span a flat domain, such as the simplex. None stands for the identity.
    """

    centre: Any
    nu: float
    degree: float
    basis: Any = None

    @property
    def size(self) -> int:
        return len(self.centre) if self.basis is None else self.basis.shape[1]

    def to_domain(self, vector: Array) -> Array:
        """A direction in the domain's coordinates."""
        return vector if self.basis is None else self.basis @ vector

    def from_domain(self, vector: Array) -> Array:
        """A loss vector in the barrier's coordinates."""
        return vector if self.basis is None else vector @ self.basis

    @abstractmethod
    def value(self, point: Array) -> Array:
        """ψ, which is NaN or infinite outside the domain."""

    def derivatives(self, point: Array) -> tuple[Array, Array]:
        return jax.grad(self.value)(point), jax.jacfwd(jax.grad(self.value))(point)

    def contains(self, point: Array) -> Array:
        return jnp.isfinite(self.value(point))

    def mirror(self, dual: Array, start: Array, margin: ArrayLike | None = None) -> PrimalDual:
        """The x that minimises ψ(x) − ⟨dual, x⟩ on the domain, shrunk by the share `margin` if that is given.

        A mirror step from `start` on the loss ℓ has dual = ∇ψ(start) − ηℓ.
        """
        unconstrained = PrimalDual(mirror_point(self.derivatives, dual, start), dual)
        if margin is None:
            return unconstrained

        def constrained(_: PrimalDual) -> PrimalDual:
            point = shrunk_mirror_point(self.derivatives, dual, start, margin)
            return PrimalDual(point, self.derivatives(point)[0])

        return rarely(~self.contains(unconstrained.point / (1 - margin)), constrained, unconstrained)

    def axes(self, iterate: PrimalDual, previous: Any = None) -> Any:
        """What `axis` needs to know of the Hessian. Those of a nearby point save work."""
        return jacobi_eigh(
            stiffened(self.derivatives(iterate.point)[1]), None if previous is None else previous[1]
        )

    def axis(self, iterate: PrimalDual, axes: Any, index: Array) -> tuple[Array, Array]:
        """One eigenvalue of the Hessian, and its unit eigenvector."""
        return take(axes, index)

    def dikin_step(self, iterate: PrimalDual, direction: Array) -> tuple[Array, Array]:
        """A step R⁻¹s to the Dikin ellipsoid's surface, and Rᵀs, for a unit vector s and a Hessian RᵀR."""
        factor = Cholesky.of(stiffened(self.derivatives(iterate.point)[1]))
        return factor.solve_upper(direction), direction @ factor.upper

    def cone_hessian(self, point: Array, degree: ArrayLike) -> Array:
        """The Hessian of ψ(x/b) − degree·ln b at b = 1."""
        gradient, hessian = self.derivatives(point)
        edge = -(gradient + hessian @ point)
        corner = (gradient - edge) @ point + degree
        return jnp.block([[hessian, edge[:, None]], [edge[None], corner[None, None]]])


class BallBarrier(CentredBarrier, kw_only=True):
    """−ln(r² − ‖x‖²). Its gradient is g = a x, with a = 2/(r² − ‖x‖²), and its Hessian is a I + g gᵀ."""

    radius: Any

    def _squared(self, vector: Array) -> Array:
        return vector @ vector

    def _stiffness(self, squared_dual: Array) -> Array:
        """a, from ‖g‖²."""
        return (1 + jnp.sqrt(1 + self.radius**2 * squared_dual)) * (1 / self.radius**2)

    def value(self, point: Array) -> Array:
        return -jnp.log(self.radius**2 - self._squared(point)).sum()

    def derivatives(self, point: Array) -> tuple[Array, Array]:
        stiffness = 2 / (self.radius**2 - point @ point)
        gradient = stiffness * point
        return gradient, jnp.outer(gradient, gradient) + jnp.where(np.eye(len(point)), stiffness, -0.0)

    def cone_hessian(self, point: Array, degree: ArrayLike) -> Array:
        """A diagonal matrix plus one of rank 1."""
        stiffness = 2 / (self.radius**2 - point @ point)
        gradient = stiffness * point
        along = gradient @ point
        lifted = jnp.append(gradient, -2 - along)
        diagonal = jnp.append(jnp.full_like(point, stiffness), degree - along - 4)
        return jnp.outer(lifted, lifted) + jnp.where(np.eye(len(lifted), dtype=bool), diagonal[None], -0.0)

    def mirror(self, dual: Array, start: Array, margin: ArrayLike | None = None) -> PrimalDual:
        squared = self._squared(dual)
        if margin is not None:
            longest = 2 * (1 - margin) / (margin * (2 - margin) * self.radius)
            dual = jnp.where(squared > longest**2, dual * (longest * jax.lax.rsqrt(squared)), dual)
            squared = jnp.minimum(squared, longest**2)
        return PrimalDual(dual * (1 / self._stiffness(squared)), dual)

    def axes(self, iterate: PrimalDual, previous: Any = None) -> tuple[Array, Array]:
        squared = self._squared(iterate.dual)
        return squared, self._stiffness(squared)

    def axis(self, iterate: PrimalDual, axes: Any, index: Array) -> tuple[Array, Array]:
        """A Householder reflection turns the first coordinate axis along the gradient, the rest across."""
        dual = iterate.dual
        coordinates = np.arange(self.size, dtype=np.int32)
        squared, stiffness = axes
        length = jnp.sqrt(squared)
        normal = dual + jnp.where(coordinates == 0, jnp.where(dual[0] < 0, -length, length), -0.0)
        reflection = jnp.where(squared > 0, take(normal, index) / (squared + length * abs(dual[0])), 0)
        across = -reflection * normal
        return stiffness + jnp.where(index == 0, squared, 0), jnp.where(
            coordinates == index, across + 1, across
        )

    def dikin_step(self, iterate: PrimalDual, direction: Array) -> tuple[Array, Array]:
        dual = iterate.dual
        squared = iterate.dual @ iterate.dual
        across = jnp.sqrt(self._stiffness(squared))
        along = jnp.sqrt(self._stiffness(squared) + squared)
        share = (dual @ direction) / (across + along)
        return (direction - (share / along) * dual) * (1 / across), across * direction + share * dual


class BoxBarrier(BallBarrier, kw_only=True):
    """A ball's barrier in each coordinate, with a radius for each. Its Hessian is diagonal."""

    def _squared(self, vector: Array) -> Array:
        return vector**2

    def derivatives(self, point: Array) -> tuple[Array, Array]:
        stiffness = 2 / (self.radius**2 - point**2)
        return stiffness * point, jnp.diag(stiffness + (stiffness * point) ** 2)

    def cone_hessian(self, point: Array, degree: ArrayLike) -> Array:
        return CentredBarrier.cone_hessian(self, point, degree)

    def axis(self, iterate: PrimalDual, axes: Any, index: Array) -> tuple[Array, Array]:
        squared, stiffness = axes
        return take(squared + stiffness, index), (jnp.arange(self.size) == index).astype(float)

    def dikin_step(self, iterate: PrimalDual, direction: Array) -> tuple[Array, Array]:
        roots = jnp.sqrt(self._stiffness(iterate.dual**2) + iterate.dual**2)
        return direction / roots, direction * roots


class PolytopeBarrier(CentredBarrier, kw_only=True):
    """−Σ ln(1 − ⟨a, x⟩) over the rows a of `faces`."""

    faces: Any

    def value(self, point: Array) -> Array:
        return -jnp.log1p(-self.faces @ point).sum()

    def derivatives(self, point: Array) -> tuple[Array, Array]:
        return log_barrier_derivatives(self.faces, point)

    def contains(self, point: Array) -> Array:
        return (self.faces @ point < 1).all()


class GivenBarrier(CentredBarrier, kw_only=True):
    """A user's function of the domain's points, differentiated by JAX."""

    function: Any = static()

    def value(self, point: Array) -> Array:
        return self.function(self.centre + self.to_domain(point))
