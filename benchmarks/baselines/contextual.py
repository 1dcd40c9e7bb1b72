"""Tuned Numba loops for contextual learners. Each returns a run's regret.

`advice` is (contexts, policies) in bytes, so every pass over the policies is one vectorised loop.
"""

import math

import numpy as np

from benchmarks.baselines.compiling import compiled
from benchmarks.baselines.sampling import select_row


@compiled
def _mass(row: np.ndarray, weights: np.ndarray, arm: int) -> float:
    total = 0.0
    for policy in range(len(row)):
        total += weights[policy] if row[policy] == arm else 0.0
    return total


@compiled
def exp4(losses: np.ndarray, excess: np.ndarray, advice: np.ndarray, horizon: int, eta: float) -> float:
    contexts, arms = losses.shape
    weights, masses, total, regret = np.ones(advice.shape[1]), np.empty(arms), float(advice.shape[1]), 0.0
    for _ in range(horizon):
        context = int(np.random.random() * contexts)
        row = advice[context]
        # Masses are summed only as far as the arm drawn.
        left = np.random.random() * total
        for arm in range(arms):
            masses[arm] = _mass(row, weights, arm)
            left -= masses[arm]
            if left < 0:
                break
        regret += excess[context, arm]
        if masses[arm] > 0 and np.random.random() < losses[context, arm]:
            factor, total = math.exp(-eta * total / masses[arm]), 0.0
            for policy in range(len(row)):
                weights[policy] *= factor if row[policy] == arm else 1.0
                total += weights[policy]
            if total < 1e-90:
                weights *= 1e90
                total *= 1e90
    return regret


@compiled
def _remapped(weights: np.ndarray, predicted: np.ndarray, sigma: float, mu: float) -> int:
    """Turns `weights` into the probabilities of play, and returns the arm predicted to be best."""
    favourite, total, kept = predicted.argmin(), weights.sum(), 0
    for arm in range(len(weights)):
        if predicted[arm] > predicted[favourite] + sigma:
            weights[favourite] += weights[arm]
        else:
            kept += 1
    for arm in range(len(weights)):
        is_kept = predicted[arm] <= predicted[favourite] + sigma
        weights[arm] = (1 - mu) * weights[arm] / total + mu / kept if is_kept else 0.0
    return favourite


@compiled
def _estimate(
    out: np.ndarray, predicted: np.ndarray, favourite: int, sigma: float, played: int, surprise: float
) -> None:
    for arm in range(len(out)):
        image = arm if predicted[arm] <= predicted[favourite] + sigma else favourite
        out[arm] = predicted[image] - predicted[favourite] + (surprise if image == played else 0.0)


@compiled
def exp4_oar(
    losses: np.ndarray,
    excess: np.ndarray,
    advice: np.ndarray,
    horizon: int,
    predictions: np.ndarray,
    sigma: float,
    mu: float,
    eta: float,
) -> float:
    contexts, arms = losses.shape
    weights, chances, factors, regret = np.ones(advice.shape[1]), np.empty(arms), np.empty(arms), 0.0
    for _ in range(horizon):
        context = int(np.random.random() * contexts)
        row, predicted = advice[context], predictions[context]
        _estimate(factors, predicted, predicted.argmin(), sigma, -1, 0.0)
        for arm in range(arms):
            chances[arm] = _mass(row, weights, arm) * math.exp(-eta * factors[arm])
        scale = 1 / chances.sum()
        favourite = _remapped(chances, predicted, sigma, mu)
        played = select_row(chances, 1.0)
        regret += excess[context, played]
        surprise = (losses[context, played] - predicted[played]) / chances[played]
        _estimate(factors, predicted, favourite, sigma, played, surprise)
        for arm in range(arms):
            factors[arm] = scale * math.exp(-eta * factors[arm])
        a, b, c, d = factors
        for policy in range(len(row)):
            weights[policy] *= (
                a if row[policy] == 0 else b if row[policy] == 1 else c if row[policy] == 2 else d
            )
    return regret


@compiled
def greedy_ar(
    losses: np.ndarray,
    excess: np.ndarray,
    advice: np.ndarray,
    horizon: int,
    predictions: np.ndarray,
    sigma: float,
    mu: float,
) -> float:
    contexts, arms = losses.shape
    totals, chances, costs, regret = (
        1e-9 * np.random.random(advice.shape[1]),
        np.empty(arms),
        np.empty(arms),
        0.0,
    )
    leader = totals.argmin()
    for _ in range(horizon):
        context = int(np.random.random() * contexts)
        row, predicted = advice[context], predictions[context]
        chances[:] = 0.0
        chances[row[leader]] = 1.0
        favourite = _remapped(chances, predicted, sigma, mu)
        played = select_row(chances, 1.0)
        regret += excess[context, played]
        surprise = (losses[context, played] - predicted[played]) / chances[played]
        _estimate(costs, predicted, favourite, sigma, played, surprise)
        a, b, c, d = costs
        # The leader seldom changes, and counting who has passed it vectorises where a search does not.
        lead, ahead = totals[leader] + costs[row[leader]], 0
        for policy in range(len(row)):
            totals[policy] += (
                a if row[policy] == 0 else b if row[policy] == 1 else c if row[policy] == 2 else d
            )
            ahead += totals[policy] < lead
        if ahead:
            leader = totals.argmin()
    return regret


@compiled
def _influence(y: float) -> float:
    return math.copysign(math.log(1 + abs(y) + y * y / 2), y)


@compiled
def greedy_arc(
    losses: np.ndarray,
    excess: np.ndarray,
    advice: np.ndarray,
    horizon: int,
    predictions: np.ndarray,
    sigma: float,
    mu: float,
    error: float,
    confidence: float,
    tolerance: float,
    slots: int,
) -> float:
    """Equal estimates are kept once, with a count. Secant steps find the least Catoni mean."""
    contexts, arms = losses.shape
    values = np.zeros((contexts, arms, slots))
    counts = np.zeros((contexts, arms, slots))
    used = np.zeros((contexts, arms), np.int64)
    tie_breaks = 1e-9 * np.random.random(advice.shape[1])
    totals = np.empty(advice.shape[1])
    chances = np.empty(arms)
    costs = np.empty(arms)
    mean = regret = 0.0
    for t in range(horizon):
        alpha = math.sqrt(2 * confidence / (sigma**2 * (t + 1) + arms / mu * error))
        slope = alpha * max(t, 1)
        move = last_total = 0.0
        while True:
            totals[:] = tie_breaks
            for context in range(contexts):
                for arm in range(arms):
                    cost = 0.0
                    for slot in range(used[context, arm]):
                        cost += counts[context, arm, slot] * _influence(
                            alpha * (values[context, arm, slot] - mean)
                        )
                    costs[arm] = cost
                a, b, c, d = costs
                for policy in range(len(totals)):
                    advised = advice[context, policy]
                    totals[policy] += a if advised == 0 else b if advised == 1 else c if advised == 2 else d
            leader = totals.argmin()
            if move:
                slope = (last_total - totals[leader]) / move
            last_total = totals[leader]
            move = last_total / slope
            mean += move
            if abs(move) < tolerance:
                break
        context = int(np.random.random() * contexts)
        predicted = predictions[context]
        chances[:] = 0.0
        chances[advice[context, leader]] = 1.0
        favourite = _remapped(chances, predicted, sigma, mu)
        played = select_row(chances, 1.0)
        regret += excess[context, played]
        surprise = (losses[context, played] - predicted[played]) / chances[played]
        _estimate(costs, predicted, favourite, sigma, played, surprise)
        for arm in range(arms):
            slot = 0
            while slot < used[context, arm] and abs(values[context, arm, slot] - costs[arm]) > 1e-12:
                slot += 1
            values[context, arm, slot] = costs[arm]
            counts[context, arm, slot] += 1
            used[context, arm] = max(used[context, arm], slot + 1)
        mean += _influence(alpha * (costs[advice[context, leader]] - mean)) / (alpha * (t + 1))
    return regret
