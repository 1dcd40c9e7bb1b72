"""The yardstick: one tuned Numba loop per algorithm, which returns a run's regret on Bernoulli mean losses.

They take every shortcut that a person would: fast maths, loose solver tolerances, no random ties, no
failure checks, no curves, and no work after a loss of zero.
"""

import math

import numpy as np
from numba import njit

# Without Python's check for division by zero, loops that divide can vectorise.
compiled = njit(fastmath=True, error_model="numpy")
inlined = njit(fastmath=True, error_model="numpy", inline="always")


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


@compiled
def exp3(means: np.ndarray, horizon: int, eta: float) -> float:
    weights, mass, loss = np.ones(len(means)), float(len(means)), 0.0
    for _ in range(horizon):
        arm = select_row(weights, mass)
        loss += means[arm]
        if np.random.random() < means[arm]:
            weights[arm] *= math.exp(-eta * mass / weights[arm])
            mass = weights.sum()
            if mass < 1e-90:
                for other in range(len(weights)):
                    weights[other] *= 1e90
                mass *= 1e90
    return loss - horizon * means.min()


@inlined
def normalise(duals: np.ndarray, weights: np.ndarray, move: float) -> None:
    """Newton's method on 1/mass, for one rate. `move` is a first guess."""
    while True:
        mass = slope = 0.0
        for arm in range(len(duals)):
            duals[arm] += move
            weight = weights[arm] = 1 / duals[arm]
            mass, slope = mass + weight, slope + weight * weight
        if abs(mass - 1) < 1e-6:
            return
        move = mass * (mass - 1) / slope


@compiled
def log_barrier(means: np.ndarray, horizon: int, eta: float) -> float:
    arms, loss = len(means), 0.0
    weights, duals = np.full(arms, 1 / arms), np.full(arms, float(arms))
    for _ in range(horizon):
        arm = select_row(weights, 1.0)
        loss += means[arm]
        if np.random.random() < means[arm]:
            duals[arm] *= 1 + eta
            normalise(duals, weights, 0.0)
    return loss - horizon * means.min()


@compiled
def ucb1(means: np.ndarray, horizon: int, c: float) -> float:
    arms = len(means)
    wins, pulls, averages, widths = np.zeros(arms), np.zeros(arms), np.full(arms, 1e9), np.zeros(arms)
    for t in range(horizon):
        scale, arm, best = math.sqrt(c * math.log(max(t, 1))), 0, -1.0
        for other in range(arms):
            index = averages[other] + scale * widths[other]
            if index > best:
                arm, best = other, index
        wins[arm] += np.random.random() >= means[arm]
        pulls[arm] += 1
        averages[arm], widths[arm] = wins[arm] / pulls[arm], 1 / math.sqrt(pulls[arm])
    return (pulls * (means - means.min())).sum()


@compiled
def _kl_bound(p: float, budget: float) -> float:
    p = min(max(p, 1e-12), 1 - 1e-12)
    target = p * math.log(p) + (1 - p) * math.log(1 - p) - budget
    q = min(p + math.sqrt(0.5 * budget), 1 - 1e-9)
    for _ in range(30):
        surplus = target - p * math.log(q) - (1 - p) * math.log(1 - q)
        if surplus < 1e-4 * budget + 1e-12:
            break
        q -= surplus * q * (1 - q) / (q - p)
    return q


@compiled
def kl_ucb(means: np.ndarray, horizon: int, scale: float) -> float:
    wins, pulls = np.zeros(len(means)), np.zeros(len(means))
    for t in range(horizon):
        threshold, arm, best = scale * math.log(max(t, 1)), t, -1.0
        for other in range(len(means) if t >= len(means) else 0):
            index = _kl_bound(wins[other] / pulls[other], threshold / pulls[other])
            if index > best:
                arm, best = other, index
        wins[arm] += np.random.random() >= means[arm]
        pulls[arm] += 1
    return (pulls * (means - means.min())).sum()


@compiled
def thompson(means: np.ndarray, horizon: int, prior: float) -> float:
    successes, failures, loss = np.full(len(means), prior), np.full(len(means), prior), 0.0
    for _ in range(horizon):
        arm, best = 0, -1.0
        for other in range(len(means)):
            draw = np.random.beta(successes[other], failures[other])
            if draw > best:
                arm, best = other, draw
        loss += means[arm]
        (failures if np.random.random() < means[arm] else successes)[arm] += 1
    return loss - horizon * means.min()
