"""Predictions of the next loss vector, from the one loss that was seen."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbandits.core.module import Module
from jaxbandits.linear.barriers import CentredBarrier
from jaxbandits.linear.centring import longest_loss
from jaxbandits.settings.domains import ConvexSet, Movable, Simplex
from jaxbandits.settings.linear import longest_point
from jaxbandits.settings.polytope import Polytope
from jaxbandits_kernels.solvers.numerics import at_least

PREDICTIONS = ("gradient", "chasing")


class Predictor(Module):
    """Predicts the loss of w as ⟨features(w), weights⟩.

    It keeps the weights within length `radius`, for features of length up to `longest`. The features are w
    itself, or, given `middle`, (w − middle)·scales, which lies in [−1, 1]ᵈ, and a 1.
    """

    method: str
    radius: float
    longest: float
    # The weights that predict a loss of 1 everywhere, or zeros if there are none.
    constant: Any
    middle: Any = None
    scales: Any = None

    @classmethod
    def on(cls, domain: ConvexSet, barrier: CentredBarrier, method: str, centred: bool) -> "Predictor":
        if not (centred and isinstance(domain, Movable)):
            constant = np.full(domain.size, float(isinstance(domain, Simplex)))
            return cls(method, longest_loss(domain, barrier), longest_point(domain), constant)
        middle = barrier.centre
        radius = 1.0
        half_widths = domain.extents_from(middle)
        if isinstance(domain, Polytope):
            slacks = domain.offsets - domain.normals @ middle
            radius = (np.linalg.norm(domain.normals * half_widths, axis=1) / slacks).max()
        size = domain.size + 1
        return cls(method, radius, size**0.5, np.eye(size)[-1], middle, 1 / half_widths)

    def features(self, play: Array) -> Array:
        return play if self.middle is None else jnp.append((play - self.middle) * self.scales, 1)

    def slope(self, weights: Array) -> Array:
        """m, the predicted loss vector."""
        return weights if self.middle is None else weights[:-1] * self.scales

    def updated(self, prediction: Array, play: Array, loss: Array, step: float) -> Array:
        """The weights that follow `prediction`, after `loss` was seen at the features `play`."""
        error = loss - play @ prediction
        if self.method == "gradient":
            return _shortened(prediction + (step / self.longest**2) * error * play, self.radius)
        # The nearest m with ⟨play, m⟩ = loss. If noise puts them all too far out, the nearest to them.
        squared = play @ play
        along = play * jnp.where(squared > 0, 1 / squared, 0)
        foot = _shortened(loss * along, self.radius)
        across = prediction - (play @ prediction) * along
        return foot + _shortened(across, jnp.sqrt(at_least(self.radius**2 - foot @ foot, 0)))


def _shortened(vector: Array, radius: Array | float) -> Array:
    length = jnp.sqrt(vector @ vector)
    return vector * jnp.where(length > radius, radius / length, 1)
