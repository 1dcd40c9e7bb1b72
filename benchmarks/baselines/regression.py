"""SquareCB and FALCON as tuned Numba loops on a labelled table, each compiled for its number of columns.

The last column of `rows` is the constant 1. A run's regret is its mistakes. As in our learners, the ridge
penalty falls on the value at an origin, and on each slope times the distance that its feature has moved.
"""

import math
from collections.abc import Callable
from functools import cache

import numpy as np

from benchmarks.baselines.compiling import compiled, inlined
from benchmarks.baselines.matrices import add_outer, factorise, multiply, solve_lower, solve_upper
from benchmarks.baselines.sampling import select_row

Array = np.ndarray


@inlined
def _inverse_gap_draw(centred: Array, gamma: float, chances: Array) -> int:
    """An arm, from each one's predicted loss less ½."""
    arms = len(centred)
    least = 0.5
    for arm in range(arms):
        least = min(least, centred[arm])
    least = max(least, -0.5)
    rest = 1.0
    ties = 0
    for arm in range(arms):
        gap = min(centred[arm], 0.5) - least
        chances[arm] = 1 / (arms + gamma * gap) if gap > 0 else 0.0
        rest -= chances[arm]
        ties += gap <= 0
    for arm in range(arms):
        chances[arm] = chances[arm] if chances[arm] > 0 else rest / ties
    return select_row(chances, 1.0)


@compiled
def _raise_penalty(inverses: Array, coefficients: Array, column: int, old: float, new: float) -> None:
    """In every arm's fit. It is one more observation, of a slope of 0."""
    for arm in range(len(inverses)):
        inverse = inverses[arm]
        if old == 0:
            inverse[column, column] = 1 / new
            continue
        gain = inverse[column].copy()
        share = 1 / (1 / (new - old) + gain[column])
        coefficients[arm] -= share * coefficients[arm, column] * gain
        add_outer(inverse, -share, gain, gain, len(gain))


@cache
def square_cb(size: int) -> Callable[..., float]:
    @compiled
    def run(rows: Array, labels: Array, arms: int, horizon: int, gamma: float, ridge: float) -> float:
        inverses = np.zeros((arms, size, size))
        coefficients = np.zeros((arms, size))
        origin = np.zeros(size)
        units = np.zeros(size)
        features = np.zeros(size)
        gain = np.zeros(size)
        predicted = np.empty(arms)
        chances = np.empty(arms)
        mistakes = 0.0
        for t in range(horizon):
            row = int(np.random.random() * len(rows))
            if t == 0:
                origin[:-1] = rows[row, :-1]
            outside = 0
            for i in range(size):
                features[i] = rows[row, i] - origin[i]
                outside += abs(features[i]) > math.pi / 2 * units[i]
            multiply(coefficients, features, predicted, size)
            arm = _inverse_gap_draw(predicted, gamma * math.sqrt(t + 1), chances)
            loss = arm != labels[row]
            mistakes += loss
            if outside:
                for i in range(size):
                    if abs(features[i]) > math.pi / 2 * units[i]:
                        _raise_penalty(
                            inverses, coefficients, i, ridge * units[i] ** 2, ridge * features[i] ** 2
                        )
                        units[i] = abs(features[i])
                multiply(coefficients, features, predicted, size)
            multiply(inverses[arm], features, gain, size)
            spread = 1.0
            for i in range(size):
                spread += gain[i] * features[i]
            step = (loss - 0.5 - predicted[arm]) / spread
            for i in range(size):
                coefficients[arm, i] += step * gain[i]
            add_outer(inverses[arm], -1 / spread, gain, gain, size)
        return mistakes

    return run


@cache
def falcon(size: int) -> Callable[..., float]:
    @compiled
    def run(
        rows: Array,
        labels: Array,
        arms: int,
        horizon: int,
        scale: float,
        confidence: float,
        growth: float,
        ridge: float,
    ) -> float:
        """It keeps each arm's Gram matrix, so a fit rereads no row."""
        grams = np.zeros((arms, size, size))
        sums = np.zeros((arms, size))
        coefficients = np.zeros((arms, size))
        lower = np.empty((size, size))
        lowest = np.full(size, 1e30)
        highest = np.full(size, -1e30)
        visits = np.zeros(len(rows), np.int32)
        predicted = np.empty(arms)
        chances = np.empty(arms)
        origin = planned_at = 0
        gamma = mistakes = 0.0
        for played in range(1, horizon + 1):
            row = int(np.random.random() * len(rows))
            features = rows[row]
            multiply(coefficients, features, predicted, size)
            arm = _inverse_gap_draw(predicted, gamma, chances)
            loss = arm != labels[row]
            mistakes += loss
            add_outer(grams[arm], 1.0, features, features, size)
            for i in range(size):
                sums[arm, i] += (loss - 0.5) * features[i]
                lowest[i] = min(lowest[i], features[i])
                highest[i] = max(highest[i], features[i])
            visits[row] += 1
            if visits[row] > visits[origin] or (visits[row] == visits[origin] and row < origin):
                origin = row
            if played < growth * planned_at:
                continue
            planned_at = played
            gamma = scale * math.sqrt(arms * played / confidence)
            for arm in range(arms):
                for i in range(size):
                    coefficients[arm, i] = sums[arm, i]
                    for j in range(size):
                        lower[i, j] = grams[arm, i, j] + ridge * rows[origin, i] * rows[origin, j]
                for i in range(size - 1):
                    unit = max(highest[i] - rows[origin, i], rows[origin, i] - lowest[i])
                    lower[i, i] += ridge * unit**2 if unit > 0 else 1e12
                factorise(lower, size)
                solve_lower(lower, coefficients[arm], size)
                solve_upper(lower, coefficients[arm], size)
        return mistakes

    return run
