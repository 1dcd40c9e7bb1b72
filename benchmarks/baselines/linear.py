"""Tuned Numba loops for linear bandits, each of which returns one run's regret under binary noise.

Each is compiled for its own dimension and allocates nothing in its loop. They use the same closed forms and
rank-one updates as the package, with fast maths, no random ties and no failure checks.
"""

import math
from collections.abc import Callable
from functools import cache

import numpy as np

from benchmarks.baselines.bandits import compiled, inlined


@inlined
def _binary(mean: float) -> float:
    return 1.0 if 2 * np.random.random() - 1 < mean else -1.0


@inlined
def oful_radius(
    growth: float, squares: float, freedom: float, number: int, constants: tuple[float, ...]
) -> float:
    """The practical one, in round `number`."""
    scale, weight, confidence, caution = constants
    total = squares + caution * (number & -number)
    return scale * math.sqrt(total / max(freedom, total) * (weight * growth + confidence))


@cache
def oful(size: int) -> Callable[..., float]:
    @compiled
    def run(actions: np.ndarray, truth: np.ndarray, horizon: int, constants: tuple[float, ...]) -> float:
        """`actions` are scaled so that λ is 1."""
        count, columns = len(actions), actions.T.copy()
        inverse, direction, products = np.eye(size), np.empty(size), np.empty(count)
        means, variances, indices = np.zeros(count), (actions * actions).sum(1), np.empty(count)
        growth = squares = freedom = total = 0.0
        for number in range(1, horizon + 1):
            radius = oful_radius(growth, squares, freedom, number, constants)
            for k in range(count):
                indices[k] = means[k] + radius * math.sqrt(variances[k])
            arm, best = 0, indices[0]
            for k in range(1, count):
                if indices[k] > best:
                    arm, best = k, indices[k]
            total += truth[arm]
            share = 1 / (1 + variances[arm])
            residual = _binary(truth[arm]) - means[arm]
            step = residual * share
            growth -= math.log(max(share, 0.5))
            squares += residual * step
            freedom += share
            for i in range(size):
                entry = 0.0
                for j in range(size):
                    entry += inverse[i, j] * actions[arm, j]
                direction[i] = entry
            for i in range(size):
                scaled = share * direction[i]
                for j in range(size):
                    inverse[i, j] -= scaled * direction[j]
            if size <= 10 or count < 32:
                for k in range(count):
                    entry = 0.0
                    for i in range(size):
                        entry += columns[i, k] * direction[i]
                    products[k] = entry
            else:
                products[:] = 0
                for i in range(size):
                    scaled = direction[i]
                    for k in range(count):
                        products[k] += columns[i, k] * scaled
            for k in range(count):
                means[k] += step * products[k]
                variances[k] -= share * products[k] * products[k]
        return horizon * truth.max() - total

    return run


@cache
def scrible_on_ball(size: int) -> Callable[..., float]:
    @compiled
    def run(losses: np.ndarray, horizon: int, eta: float) -> float:
        dual, axis, total = np.zeros(size), np.empty(size), 0.0
        for _ in range(horizon):
            squared = 0.0
            for i in range(size):
                squared += dual[i] * dual[i]
            shrink, end = 1 / (1 + math.sqrt(1 + squared)), int(np.random.random() * 2 * size)
            which, sign, length = end >> 1, 1.0 - 2 * (end & 1), math.sqrt(squared)
            # The point is shrink × dual, and 1 − ‖point‖² is 2 × shrink.
            root = math.sqrt(1 / shrink + (squared if which == 0 else 0.0))
            first = dual[0] + math.copysign(length, dual[0])
            turn = (first if which == 0 else dual[which]) / (length * abs(first) + 1e-300)
            for i in range(size):
                axis[i] = (i == which) - turn * (first if i == 0 else dual[i])
            loss, reach = 0.0, sign / root
            for i in range(size):
                loss += (shrink * dual[i] + reach * axis[i]) * losses[i]
            total += loss
            push = eta * size * _binary(loss) * sign * root
            for i in range(size):
                dual[i] -= push * axis[i]
        return total + horizon * math.sqrt((losses * losses).sum())

    return run


@cache
def scrible_on_polytope(size: int) -> Callable[..., float]:
    """On {x: faces @ x ≤ 1}, whose analytic centre must be 0, sampling the whole Dikin ellipsoid."""

    @inlined
    def factorise(faces: np.ndarray, point: np.ndarray, gradient: np.ndarray, lower: np.ndarray) -> None:
        """The barrier's gradient, and its Hessian's Cholesky factor with the diagonal inverted."""
        for i in range(size):
            gradient[i] = 0
            for j in range(i + 1):
                lower[i, j] = 0
        for face in range(len(faces)):
            slack = 1.0
            for i in range(size):
                slack -= faces[face, i] * point[i]
            weight = 1 / slack
            for i in range(size):
                gradient[i] += weight * faces[face, i]
                scaled = weight * weight * faces[face, i]
                for j in range(i + 1):
                    lower[i, j] += scaled * faces[face, j]
        for i in range(size):
            for j in range(i + 1):
                entry = lower[i, j]
                for k in range(j):
                    entry -= lower[i, k] * lower[j, k]
                lower[i, j] = 1 / math.sqrt(entry) if i == j else entry * lower[j, j]

    @inlined
    def solve_upper(lower: np.ndarray, vector: np.ndarray) -> None:
        for i in range(size - 1, -1, -1):
            for j in range(i + 1, size):
                vector[i] -= lower[j, i] * vector[j]
            vector[i] *= lower[i, i]

    @compiled
    def run(faces: np.ndarray, losses: np.ndarray, least: float, horizon: int, eta: float) -> float:
        dual, point, gradient, step, pull = np.zeros((5, size))
        lower, total = np.empty((size, size)), 0.0
        for _ in range(horizon):
            factorise(faces, point, gradient, lower)
            squared = loss = 0.0
            for i in range(size):
                step[i] = np.random.standard_normal()
                squared += step[i] * step[i]
                pull[i] = step[i] / lower[i, i]
                for j in range(i):
                    pull[i] += lower[i, j] * step[j]
            solve_upper(lower, step)
            scale = 1 / math.sqrt(squared)
            for i in range(size):
                loss += (point[i] + scale * step[i]) * losses[i]
            total += loss
            push = eta * size * _binary(loss) * scale
            for i in range(size):
                dual[i] -= push * pull[i]
            while True:
                squared = 0.0
                for i in range(size):
                    entry = gradient[i] - dual[i]
                    for j in range(i):
                        entry -= lower[i, j] * step[j]
                    step[i] = entry * lower[i, i]
                    squared += step[i] * step[i]
                solve_upper(lower, step)
                decrement = math.sqrt(squared)
                length = 1.0 if decrement < 0.25 else 1 / (1 + decrement)
                for i in range(size):
                    point[i] -= length * step[i]
                if decrement < 1.2e-4:
                    break
                factorise(faces, point, gradient, lower)
        return total - horizon * least

    return run
