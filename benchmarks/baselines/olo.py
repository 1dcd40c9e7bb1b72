"""Tuned Numba loops for online linear optimisation on the unit ball, each compiled for its dimension.

A loss vector is `means` + `loadings` @ fair signs. Second-order learners divide it by the longest so far.
"""

import math
from collections.abc import Callable
from functools import cache

import numpy as np

from benchmarks.baselines.compiling import compiled, inlined
from benchmarks.baselines.experts import entropy_step
from benchmarks.baselines.matrices import (
    add_outer,
    dot,
    factorise,
    multiply,
    solve_lower,
    solve_upper,
)
from benchmarks.baselines.spectrum import add_square, workspace

Array = np.ndarray
_LEAST_SIZE_FOR_INVERSE = 9
_LEAST_SIZE_FOR_LAPACK = 40


@inlined
def _draw_losses(means: Array, loadings: Array, signs: Array, losses: Array, size: int) -> None:
    bits = 0
    for i in range(size):
        if i % 48 == 0:
            bits = int(np.random.random() * 2**48)
        signs[i] = 2 * (bits & 1) - 1
        bits >>= 1
    multiply(loadings, signs, losses, size)
    for i in range(size):
        losses[i] += means[i]


@inlined
def _rescale(losses: Array, longest: float, length: float, size: int) -> float:
    """Scales `losses` so that the longest so far would have `length`. Returns that one's true square."""
    longest = max(longest, dot(losses, losses, size))
    factor = length / math.sqrt(longest)
    for i in range(size):
        losses[i] *= factor
    return longest


@inlined
def _regret(total: float, means: Array, horizon: int) -> float:
    return total + horizon * math.sqrt((means * means).sum())


@cache
def gradient_descent(size: int) -> Callable[..., float]:
    @compiled
    def run(means: Array, loadings: Array, horizon: int, eta: float) -> float:
        point = np.zeros(size)
        signs = np.zeros(size)
        losses = np.zeros(size)
        total = 0.0
        for _ in range(horizon):
            total += dot(point, means, size)
            _draw_losses(means, loadings, signs, losses, size)
            for i in range(size):
                point[i] -= eta * losses[i]
            squared = dot(point, point, size)
            if squared > 1:
                factor = 1 / math.sqrt(squared)
                for i in range(size):
                    point[i] *= factor
        return _regret(total, means, horizon)

    return run


@inlined
def _factorise_shifted(matrix: Array, shift: float, lower: Array, size: int) -> None:
    for i in range(size):
        for j in range(size):
            lower[i, j] = matrix[i, j]
        lower[i, i] += shift
    if size < _LEAST_SIZE_FOR_LAPACK:
        factorise(lower, size)
    else:
        factor = np.linalg.cholesky(lower)
        for i in range(size):
            for j in range(i):
                lower[i, j] = factor[i, j]
            lower[i, i] = 1 / factor[i, i]


@inlined
def _project_by_factorising(
    curvature: Array, free: Array, multiplier: float, point: Array, lower: Array, scratch: Array, size: int
) -> float:
    """Writes the projection of `free`, and returns its multiplier. The last step is taken to first order."""
    target = scratch[0]
    response = scratch[1]
    multiply(curvature, free, target, size)
    while True:
        _factorise_shifted(curvature, multiplier, lower, size)
        for i in range(size):
            point[i] = target[i]
        solve_lower(lower, point, size)
        solve_upper(lower, point, size)
        length = math.sqrt(dot(point, point, size))
        for i in range(size):
            response[i] = point[i]
        solve_lower(lower, response, size)
        change = max((length - 1) * length**2 / dot(response, response, size), -multiplier)
        multiplier += change
        if abs(length - 1) < 1e-3:
            break
    solve_upper(lower, response, size)
    for i in range(size):
        point[i] -= change * response[i]
    return multiplier


@inlined
def _project_by_inverse(inverse: Array, free: Array, point: Array, inward: Array, size: int) -> bool:
    """Repeats point = free − μ A⁻¹ point, with the μ that gives length 1. False if that converges slowly."""
    excess = dot(free, free, size) - 1
    for i in range(size):
        point[i] = free[i]
    error = 1e30
    while error > 1e-10:
        multiply(inverse, point, inward, size)
        overlap = dot(free, inward, size)
        discriminant = overlap**2 - dot(inward, inward, size) * excess
        if discriminant < 0:
            break
        multiplier = excess / (overlap + math.sqrt(discriminant))
        moved = 0.0
        for i in range(size):
            entry = free[i] - multiplier * inward[i]
            moved += (entry - point[i]) ** 2
            point[i] = entry
        if moved > error / 2:
            break
        error = moved
    return error <= 1e-10


@cache
def online_newton_step(size: int) -> Callable[..., float]:
    @compiled
    def run(
        means: Array, loadings: Array, horizon: int, eta: float, range_hint: float, correction: float
    ) -> float:
        ridge = 8 * eta * range_hint**2
        curvature = ridge * np.eye(size)
        inverse = np.eye(size) / ridge
        lower = np.empty((size, size))
        scratch = np.empty((2, size))
        point = np.zeros(size)
        signs = np.empty(size)
        losses = np.empty(size)
        gain = np.empty(size)
        free = np.empty(size)
        longest = 1e-12
        multiplier = total = 0.0
        for _ in range(horizon):
            total += dot(point, means, size)
            _draw_losses(means, loadings, signs, losses, size)
            before = longest
            longest = _rescale(losses, longest, 1.0, size)
            if longest > before:
                curvature *= before / longest
                for i in range(size):
                    curvature[i, i] += (1 - before / longest) * ridge
                inverse[:] = np.linalg.inv(curvature)
            stretch = 1 + correction * eta * dot(point, losses, size)
            multiply(inverse, losses, gain, size)
            for i in range(size):
                point[i] -= stretch * gain[i]
                free[i] = point[i]
            is_found = dot(free, free, size) <= 1
            if not is_found and size >= _LEAST_SIZE_FOR_INVERSE:
                is_found = _project_by_inverse(inverse, free, point, scratch[0], size)
            if not is_found:
                multiplier = _project_by_factorising(curvature, free, multiplier, point, lower, scratch, size)
            weight = eta * stretch**2
            add_outer(curvature, weight, losses, losses, size)
            add_outer(inverse, -weight / (1 + weight * dot(losses, gain, size)), gain, gain, size)
        return _regret(total, means, horizon)

    return run


@inlined
def _adagrad_play(
    gradients: Array, values: Array, basis: Array, eta: float, point: Array, scratch: Array, size: int
) -> None:
    """Writes the play. The sum of squares has the eigenvalues `values` along the rows of `basis`."""
    turned = scratch[0]
    roots = scratch[1]
    multiply(basis, gradients, turned, size)
    for i in range(size):
        roots[i] = math.sqrt(values[i]) / eta
    multiplier = 0.0
    while True:
        squared = slope = 0.0
        for i in range(size):
            inverse = 1 / (roots[i] + multiplier)
            square = (turned[i] * inverse) ** 2
            squared += square
            slope += square * inverse
        if squared < 1 + 1e-6:
            break
        multiplier += (math.sqrt(squared) - 1) * squared / slope
    for j in range(size):
        point[j] = 0
    for i in range(size):
        entry = turned[i] / (roots[i] + multiplier)
        for j in range(size):
            point[j] -= entry * basis[i, j]


@cache
def adagrad(size: int) -> Callable[..., float]:
    @compiled
    def run(
        means: Array,
        loadings: Array,
        horizon: int,
        eta: float,
        inner_rate: float,
        correction: float,
        ridge: float,
        damping: float,
    ) -> float:
        point = np.zeros(size)
        signs = np.zeros(size)
        losses = np.zeros(size)
        gradients = np.zeros(size)
        values = np.full(size, ridge)
        basis = np.eye(size)
        scratch = np.empty((2, size))
        space = workspace(size)
        longest = 1e-12
        total = 0.0
        for _ in range(horizon):
            _adagrad_play(gradients, values, basis, eta, point, scratch, size)
            total += dot(point, means, size)
            _draw_losses(means, loadings, signs, losses, size)
            before = longest
            longest = _rescale(losses, longest, 1.0, size)
            if longest > before:
                gradients *= math.sqrt(before / longest)
                values[:] = ridge + before / longest * (values - ridge)
            stretch = 1 + correction * inner_rate * dot(point, losses, size)
            shift = damping * stretch**2 * dot(losses, losses, size)
            for i in range(size):
                values[i] += shift
                gradients[i] += stretch * losses[i]
            add_square(values, basis, losses, stretch, space)
        return _regret(total, means, horizon)

    return run


@cache
def adagrad_master(size: int) -> Callable[..., float]:
    @compiled
    def run(
        means: Array,
        loadings: Array,
        horizon: int,
        rates: Array,
        etas: Array,
        inner_rates: Array,
        correction: float,
    ) -> float:
        members = len(rates)
        weights = rates**2 / (rates**2).sum()
        plays = np.zeros((members, size))
        gradients = np.zeros((members, size))
        values = np.ones((members, size))
        bases = np.empty((members, size, size))
        bases[:] = np.eye(size)
        signs = np.zeros(size)
        losses = np.zeros(size)
        scratch = np.empty((2, size))
        space = workspace(size)
        member_losses = np.empty(members)
        moved = np.empty(members)
        longest = 1e-12
        total = 0.0
        for _ in range(horizon):
            for k in range(members):
                _adagrad_play(gradients[k], values[k], bases[k], etas[k], plays[k], scratch, size)
                total += weights[k] * dot(plays[k], means, size)
            _draw_losses(means, loadings, signs, losses, size)
            before = longest
            longest = _rescale(losses, longest, 0.5, size)
            if longest > before:
                gradients *= math.sqrt(before / longest)
                values[:] = 1 + before / longest * (values - 1)
            multiply(plays, losses, member_losses, size)
            own_loss = dot(weights, member_losses, members)
            for k in range(members):
                stretch = 1 + correction * inner_rates[k] * member_losses[k]
                for i in range(size):
                    gradients[k, i] += stretch * losses[i]
                add_square(values[k], bases[k], losses, stretch, space)
                member_losses[k] += correction * rates[k] * (member_losses[k] - own_loss) ** 2
            entropy_step(weights, member_losses, rates, 0.0, moved)
        return _regret(total, means, horizon)

    return run
