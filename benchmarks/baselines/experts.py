"""Tuned Numba loops for full information on Bernoulli mean losses, and NumPy ones for many experts.

A loss is 0 or 1, so at a fixed rate a weight's update needs no exponential.
"""

import math

import numpy as np
from numpy.random import Generator

from benchmarks.baselines.compiling import compiled, inlined


@inlined
def draw_losses(means: np.ndarray, losses: np.ndarray, random: Generator) -> None:
    for i in range(len(means)):
        losses[i] = random.random() < means[i]


@compiled
def fixed_share(means: np.ndarray, horizon: int, eta: float, share: float, random: Generator) -> float:
    """It is Hedge where `share` is 0. The weights are normalised a round late, which saves a pass."""
    experts = len(means)
    weights = np.ones(experts)
    losses = np.empty(experts)
    drop = 1 - math.exp(-eta)
    # The floor keeps Hedge's weights from becoming subnormal, which is slow.
    floor = max(share / experts, 1e-200)
    mass = float(experts)
    suffered = 0.0
    for _ in range(horizon):
        draw_losses(means, losses, random)
        scale = (1 - share) / mass
        mass = 0.0
        for i in range(experts):
            weight = scale * weights[i] + floor
            suffered += weight * means[i]
            weights[i] = weight * (1 - drop * losses[i])
            mass += weights[i]
    return suffered - horizon * means.min()


def fixed_share_in_numpy(
    means: np.ndarray, horizon: int, eta: float, share: float, random: Generator
) -> float:
    weights = np.full(len(means), 1 / len(means))
    draws = np.empty(len(means))
    drop = 1 - math.exp(-eta)
    suffered = 0.0
    for _ in range(horizon):
        suffered += weights @ means
        weights -= drop * weights * (random.random(out=draws) < means)
        weights *= (1 - share) / weights.sum()
        if share:
            weights += share / len(means)
    return suffered - horizon * means.min()


@compiled
def ada_hedge(means: np.ndarray, horizon: int, random: Generator) -> float:
    experts = len(means)
    totals = np.zeros(experts)
    losses = np.zeros(experts)
    gap = least = suffered = 0.0
    for _ in range(horizon):
        draw_losses(means, losses, random)
        rate = math.log(experts) / max(gap, 1e-9)
        mass = mean = lost = 0.0
        next_least = 1e30
        for i in range(experts):
            weight = math.exp(max(rate * (least - totals[i]), -500))
            mass += weight
            mean += weight * means[i]
            lost += weight * losses[i]
            totals[i] += losses[i]
            next_least = min(next_least, totals[i])
        least = next_least
        suffered += mean / mass
        lost /= mass
        if lost < 1 - 1e-12:
            gap += max(lost + math.log(1 - lost + lost * math.exp(-rate)) / rate, 0)
    return suffered - horizon * means.min()


@inlined
def entropy_step(
    weights: np.ndarray, losses: np.ndarray, rates: np.ndarray, floor: float, moved: np.ndarray
) -> None:
    """The mirror step with a rate for each weight, in place. `moved` is scratch space."""
    pull = slope = 0.0
    for i in range(len(weights)):
        pull += weights[i] * rates[i] * losses[i]
        slope += weights[i] * rates[i]
    multiplier = -pull / slope
    while True:
        mass = slope = 0.0
        for i in range(len(weights)):
            moved[i] = max(floor, weights[i] * math.exp(-rates[i] * (losses[i] + multiplier)))
            mass += moved[i]
            slope += moved[i] * rates[i]
        change = (mass - 1) / slope
        if abs(mass - 1) < 1e-3:
            break
        multiplier += change
    # The last Newton step is taken to first order, which needs no exponentials.
    for i in range(len(weights)):
        weights[i] = max(floor, moved[i] * (1 - rates[i] * change))


@compiled
def msmwc(
    means: np.ndarray, horizon: int, correction: float, log_factor: float, floor: float, random: Generator
) -> float:
    """With the practical constants: errors are measured from the running mean of the learner's own loss."""
    experts = len(means)
    weights = np.full(experts, 1 / experts)
    losses = np.empty(experts)
    rates = np.empty(experts)
    moved = np.empty(experts)
    squares = np.full(experts, 1e-12 * log_factor)
    level = suffered = 0.0
    for t in range(horizon):
        draw_losses(means, losses, random)
        lost = 0.0
        for i in range(experts):
            suffered += weights[i] * means[i]
            lost += weights[i] * losses[i]
        level += (lost - level) / max(t, 1)
        for i in range(experts):
            square = (losses[i] - level) ** 2
            squares[i] += square
            rates[i] = math.sqrt(log_factor / squares[i])
            losses[i] += correction * rates[i] * square
        entropy_step(weights, losses, rates, floor, moved)
    return suffered - horizon * means.min()


def msmwc_in_numpy(
    means: np.ndarray, horizon: int, correction: float, log_factor: float, floor: float, random: Generator
) -> float:
    weights = np.full(len(means), 1 / len(means))
    totals = np.full(len(means), 1e-12 * log_factor)
    level = suffered = 0.0
    for t in range(horizon):
        suffered += weights @ means
        losses = (random.random(len(means)) < means).astype(float)
        level += (weights @ losses - level) / max(t, 1)
        squares = (losses - level) ** 2
        totals += squares
        rates = np.sqrt(log_factor / totals)
        losses += correction * rates * squares
        multiplier = -((weights * rates) @ losses) / (weights @ rates)
        while True:
            moved = np.maximum(weights * np.exp(rates * (-multiplier - losses)), floor)
            surplus = moved.sum() - 1
            change = surplus / (moved @ rates)
            if abs(surplus) < 1e-3:
                break
            multiplier += change
        weights = np.maximum(moved * (1 - change * rates), floor)
    return suffered - horizon * means.min()
