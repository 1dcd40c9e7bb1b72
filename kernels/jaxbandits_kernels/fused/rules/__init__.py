"""How each JAX primitive becomes scalar code. Importing a module registers its rules."""

from jaxbandits_kernels.fused.rules import (
    control,
    elementwise,
    indexing,
    keys,
    linalg,
    looped,
    looped_reductions,
    reductions,
    shapes,
)

__all__ = [
    "control",
    "elementwise",
    "indexing",
    "keys",
    "linalg",
    "looped",
    "looped_reductions",
    "reductions",
    "shapes",
]
