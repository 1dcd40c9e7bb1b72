"""Tuned Numba loops for linear bandits, each of which returns one run's regret under binary noise.

Each is compiled for its own dimension and allocates nothing in its loop. They use the same closed forms and
rank-one updates as the package, with fast maths, no random ties and no failure checks.
"""

import math
from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.random import Generator

from benchmarks.baselines.compiling import compiled, inlined
from benchmarks.baselines.matrices import add_outer, dot, factorise, multiply
from benchmarks.baselines.sampling import binary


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
            residual = binary(truth[arm]) - means[arm]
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
            elif size >= 32:
                np.dot(actions, direction, products)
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
            push = eta * size * binary(loss) * sign * root
            for i in range(size):
                dual[i] -= push * axis[i]
        return total + horizon * math.sqrt((losses * losses).sum())

    return run


@cache
def linear_thompson(size: int) -> Callable[..., float]:
    @compiled
    def run(
        actions: np.ndarray,
        truth: np.ndarray,
        horizon: int,
        inflation: float,
        caution: float,
        random: Generator,
    ) -> float:
        """`actions` are scaled so that λ is 1. `root` is a square root of Λ⁻¹, kept by Potter's update."""
        root = np.eye(size)
        estimate = np.zeros(size)
        normals = np.zeros(size)
        sample = np.zeros(size)
        whitened = np.zeros(size)
        gain = np.zeros(size)
        values = np.empty(len(actions))
        squares = freedom = total = 0.0
        for number in range(1, horizon + 1):
            cautious = squares + caution * (number & -number)
            noise = inflation * math.sqrt(cautious / max(freedom, cautious))
            for i in range(size):
                normals[i] = noise * random.standard_normal()
            multiply(root, normals, sample, size)
            for i in range(size):
                sample[i] += estimate[i]
            multiply(actions, sample, values, size)
            arm = values.argmax()
            total += truth[arm]
            residual = binary(truth[arm])
            for i in range(size):
                whitened[i] = 0
            for i in range(size):
                entry = actions[arm, i]
                residual -= entry * estimate[i]
                for j in range(size):
                    whitened[j] += entry * root[i, j]
            spread = 1 + dot(whitened, whitened, size)
            multiply(root, whitened, gain, size)
            add_outer(root, -1 / (spread + math.sqrt(spread)), gain, whitened, size)
            for i in range(size):
                estimate[i] += residual / spread * gain[i]
            squares += residual * residual / spread
            freedom += 1 / spread
        return horizon * truth.max() - total

    return run


@cache
def lifted_scrible_on_ball(size: int) -> Callable[..., float]:
    @compiled
    def run(
        losses: np.ndarray, horizon: int, eta: float, kappa: float, margin: float, random: Generator
    ) -> float:
        """The point is dual/stiffness, and the barrier's Hessian is stiffness · I + dual dualᵀ."""
        dual = np.zeros(size)
        direction = np.zeros(size)
        hessians = 2 * np.eye(size + 1)
        room = np.zeros((size + 1, size + 1))
        longest = 2 * (1 - margin) / (margin * (2 - margin))
        low, high = 1.0, -1.0
        stiffness = 2.0
        squared = total = 0.0
        for _ in range(horizon):
            for i in range(size):
                direction[i] = random.standard_normal()
            unit = 1 / math.sqrt(dot(direction, direction, size))
            across = math.sqrt(stiffness)
            along = math.sqrt(stiffness + squared)
            share = unit * dot(dual, direction, size) / (across + along)
            loss = (1 / stiffness - share / (along * across)) * dot(dual, losses, size)
            loss += unit / across * dot(direction, losses, size)
            total += loss

            seen = binary(loss)
            middle = seen if low > high else (low + high) / 2
            old_width = max(high - low, 1e-6)
            low, high = min(low, seen), max(high, seen)
            width = max(high - low, 1e-6)
            push = eta * size * 2 * (seen - middle) / width
            for i in range(size):
                dual[i] = (old_width / width - push * share) * dual[i] - push * across * unit * direction[i]
            squared = dot(dual, dual, size)
            if squared > longest**2:
                dual *= longest / math.sqrt(squared)
                squared = longest**2
            stiffness = 1 + math.sqrt(1 + squared)

            # The lower triangle of the sum of the earlier Hessians of the cone, less the present one.
            product = squared / stiffness
            for i in range(size):
                for j in range(i + 1):
                    room[i, j] = hessians[i, j] - dual[i] * dual[j]
                room[i, i] += 1e-12 * hessians[i, i] - stiffness
                room[size, i] = hessians[size, i] + (2 + product) * dual[i]
            corner = (3 + product) * product + 2
            room[size, size] = (1 + 1e-12) * hessians[size, size] - corner
            if not factorise(room, size + 1):
                eta *= kappa
                add_outer(hessians[:size], 1.0, dual, dual, size)
                for i in range(size):
                    hessians[i, i] += stiffness
                    hessians[size, i] -= (2 + product) * dual[i]
                hessians[size, size] += corner
        return total + horizon * math.sqrt(dot(losses, losses, size))

    return run
