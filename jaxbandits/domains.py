"""Compact convex sets in which a learner picks a point."""

from jaxbandits.settings.domains import Ball, Box, Simplex
from jaxbandits.settings.polytope import Polytope

__all__ = ["Ball", "Box", "Polytope", "Simplex"]
