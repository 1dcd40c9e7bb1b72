"""Random draws for the Numba loops. Normal and exponential ones come from a `Generator`'s ziggurat."""

import math

import numpy as np
from numpy.random import Generator

from benchmarks.baselines.compiling import inlined


@inlined
def select_row(weights: np.ndarray, mass: float) -> int:
    left = np.random.random() * mass
    if 2 < len(weights) <= 32:
        # Counting has no branch to mispredict.
        passed = 0
        for arm in range(len(weights) - 1):
            left -= weights[arm]
            passed += left >= 0
        return passed
    arm, reached = 0, weights[0]
    while reached <= left and arm + 1 < len(weights):
        arm += 1
        reached += weights[arm]
    return arm


@inlined
def binary(mean: float) -> float:
    """1 or −1, with this mean."""
    return 1.0 if 2 * np.random.random() - 1 < mean else -1.0


@inlined
def gamma_from_one_up(random: Generator, shifted: float, slope: float) -> float:
    """Marsaglia and Tsang's method, where `shifted` is the shape less 1/3 and `slope` is 1/√(9 · shifted)."""
    while True:
        normal = random.standard_normal()
        root = 1 + slope * normal
        if root <= 0:
            continue
        cube = root * root * root
        square = normal * normal
        fraction = random.random()
        # This squeeze tightens as the shape grows, so the logarithms are seldom needed.
        if (1 - fraction) * 108 * shifted * min(root, 1.0) > square * square:
            break
        if math.log(fraction) < square / 2 + shifted * (1 - cube + math.log(cube)):
            break
    return shifted * cube


@inlined
def gamma(random: Generator, shape: float) -> float:
    shifted = shape + (shape < 1) - 1 / 3
    draw = gamma_from_one_up(random, shifted, 1 / math.sqrt(9 * shifted))
    if shape < 1:
        draw *= math.exp(-random.standard_exponential() / shape)
    return draw
