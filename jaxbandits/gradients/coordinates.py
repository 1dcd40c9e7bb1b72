"""The scale on which a search moves each parameter."""

from typing import Any

import numpy as np

from jaxbandits.core.checks import FINITE, POSITIVE, FieldRange
from jaxbandits.gradients.parameters import Parameter


class Coordinates:
    """What the optimiser moves: a rate's logarithm, or another parameter as a share of its spread."""

    def __init__(self, parameter: Parameter, horizon: int) -> None:
        value = parameter.value
        self.range = parameter.range or FieldRange(POSITIVE if (value > 0).all() else FINITE)
        self.is_logarithmic = self.range.spread is None and self.range.interval.low >= 0
        self.unit = 0.15 * (self.range.spread or max(1, abs(value).max()))
        # No step in the logarithm would leave zero.
        self.start = self.encode(np.where(value == 0, horizon**-0.5, value) if self.is_logarithmic else value)

    def encode(self, value: np.ndarray) -> np.ndarray:
        return np.log(value) if self.is_logarithmic else value / self.unit

    def decode(self, position: Any) -> np.ndarray:
        position = np.asarray(position)
        return self.range.project(
            np.exp(position.clip(-80, 80)) if self.is_logarithmic else position * self.unit
        )

    def chain(self, gradient: np.ndarray, value: np.ndarray) -> np.ndarray:
        return gradient * (value if self.is_logarithmic else self.unit)
