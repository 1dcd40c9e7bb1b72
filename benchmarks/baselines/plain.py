"""The learners of `benchmarks/plain.py` as tuned Numba loops.

Each takes the same steps as the JAX version: where that factorises, sorts or bisects in every round, so
does this.
"""

import math
from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.random import Generator

from benchmarks.baselines.compiling import compiled, inlined
from benchmarks.baselines.experts import draw_losses
from benchmarks.baselines.matrices import add_outer, factorise, multiply, solve_lower, solve_upper
from benchmarks.baselines.sampling import binary, select_row
from benchmarks.plain import BISECTIONS

Array = np.ndarray


@inlined
def _whiten(gram: Array, sums: Array, lower: Array, whitened: Array, size: int) -> None:
    """Writes the Cholesky factor L of `gram`, and L⁻¹ sums."""
    for i in range(size):
        whitened[i] = sums[i]
        for j in range(size):
            lower[i, j] = gram[i, j]
    factorise(lower, size)
    solve_lower(lower, whitened, size)


@inlined
def _observe(gram: Array, sums: Array, vector: Array, mean: float, size: int) -> None:
    reward = binary(mean)
    add_outer(gram, 1.0, vector, vector, size)
    for i in range(size):
        sums[i] += reward * vector[i]


@cache
def lin_ucb(size: int) -> Callable[..., float]:
    @compiled
    def run(actions: Array, truth: Array, horizon: int, alpha: float) -> float:
        """The actions are solved for side by side, so that the inner loops vectorise."""
        count = len(actions)
        columns = actions.T.copy()
        solved = np.empty((size, count))
        gram = np.eye(size)
        lower = np.empty((size, size))
        sums = np.zeros(size)
        whitened = np.zeros(size)
        means = np.empty(count)
        variances = np.empty(count)
        total = 0.0
        for _ in range(horizon):
            _whiten(gram, sums, lower, whitened, size)
            means[:] = 0
            variances[:] = 0
            for i in range(size):
                for k in range(count):
                    solved[i, k] = columns[i, k]
                for j in range(i):
                    factor = lower[i, j]
                    for k in range(count):
                        solved[i, k] -= factor * solved[j, k]
                for k in range(count):
                    entry = solved[i, k] * lower[i, i]
                    solved[i, k] = entry
                    means[k] += entry * whitened[i]
                    variances[k] += entry * entry
            for k in range(count):
                means[k] += alpha * math.sqrt(variances[k])
            arm = means.argmax()
            total += truth[arm]
            _observe(gram, sums, actions[arm], truth[arm], size)
        return horizon * truth.max() - total

    return run


@cache
def lin_ts(size: int) -> Callable[..., float]:
    @compiled
    def run(actions: Array, truth: Array, horizon: int, scale: float, random: Generator) -> float:
        gram = np.eye(size)
        lower = np.empty((size, size))
        sums = np.zeros(size)
        sample = np.zeros(size)
        values = np.empty(len(actions))
        total = 0.0
        for _ in range(horizon):
            _whiten(gram, sums, lower, sample, size)
            for i in range(size):
                sample[i] += scale * random.standard_normal()
            solve_upper(lower, sample, size)
            multiply(actions, sample, values, size)
            arm = values.argmax()
            total += truth[arm]
            _observe(gram, sums, actions[arm], truth[arm], size)
        return horizon * truth.max() - total

    return run


@inlined
def _perturbed_leader(totals: Array, random: Generator) -> int:
    leader, least = 0, 1e30
    for arm in range(len(totals)):
        value = totals[arm] - random.standard_exponential()
        if value < least:
            leader, least = arm, value
    return leader


@compiled
def ftpl(means: Array, horizon: int, eta: float, most_draws: int, random: Generator) -> float:
    totals = np.zeros(len(means))
    loss = 0.0
    for _ in range(horizon):
        arm = _perturbed_leader(totals, random)
        loss += means[arm]
        if random.random() < means[arm]:
            draws = 1
            while draws < most_draws and _perturbed_leader(totals, random) != arm:
                draws += 1
            totals[arm] += eta * draws
    return loss - horizon * means.min()


@compiled
def _beta_cdf(a: float, b: float, log_beta: float, x: float) -> float:
    """By the usual continued fraction, whose convergents follow a three-term recurrence."""
    is_mirrored = x > (a + 1) / (a + b + 2)
    if is_mirrored:
        a, b = b, a
        x = 1 - x
    older_top = older_bottom = top = 1.0
    bottom = 1 - (a + b) * x / (a + 1)
    value = 0.0
    for m in range(1, 200):
        even = m * (b - m) * x / ((a + 2 * m - 1) * (a + 2 * m))
        odd = -(a + m) * (a + b + m) * x / ((a + 2 * m) * (a + 2 * m + 1))
        older_top = top + even * older_top
        older_bottom = bottom + even * older_bottom
        top = older_top + odd * top
        bottom = older_bottom + odd * bottom
        last = value
        value = top / bottom
        if abs(value - last) < 1e-7 * value:
            break
    tail = value / a * math.exp(a * math.log(x) + b * math.log(1 - x) - log_beta)
    return 1 - tail if is_mirrored else tail


@compiled
def bayes_ucb(means: Array, horizon: int) -> float:
    successes = np.ones(len(means))
    failures = np.ones(len(means))
    log_betas = np.zeros(len(means))
    loss = 0.0
    for t in range(horizon):
        level = 1 - 1 / (t + 2)
        arm, best = 0, -1.0
        for other in range(len(means)):
            low = 0.0
            width = 1.0
            for _ in range(BISECTIONS):
                width /= 2
                if _beta_cdf(successes[other], failures[other], log_betas[other], low + width) < level:
                    low += width
            if low > best:
                arm, best = other, low
        loss += means[arm]
        counts = failures if np.random.random() < means[arm] else successes
        log_betas[arm] += math.log(counts[arm] / (successes[arm] + failures[arm]))
        counts[arm] += 1
    return loss - horizon * means.min()


@compiled
def projected_gradient(means: Array, horizon: int, eta: float, random: Generator) -> float:
    experts = len(means)
    weights = np.full(experts, 1 / experts)
    losses = np.empty(experts)
    suffered = 0.0
    for _ in range(horizon):
        draw_losses(means, losses, random)
        for i in range(experts):
            suffered += weights[i] * means[i]
            weights[i] -= eta * losses[i]
        ascending = np.sort(weights)
        total = -1.0
        level = 0.0
        for kept in range(1, experts + 1):
            total += ascending[experts - kept]
            if ascending[experts - kept] * kept <= total:
                break
            level = total / kept
        for i in range(experts):
            weights[i] = max(weights[i] - level, 0)
    return suffered - horizon * means.min()


@compiled
def gradient_bandit(means: Array, horizon: int, step: float) -> float:
    preferences = np.zeros(len(means))
    weights = np.zeros(len(means))
    baseline = loss = 0.0
    for t in range(horizon):
        mass = 0.0
        for other in range(len(means)):
            weights[other] = math.exp(preferences[other])
            mass += weights[other]
        arm = select_row(weights, mass)
        loss += means[arm]
        advantage = baseline - (np.random.random() < means[arm])
        baseline -= advantage / (t + 1)
        for other in range(len(means)):
            preferences[other] -= step * advantage / mass * weights[other]
        preferences[arm] += step * advantage
    return loss - horizon * means.min()
