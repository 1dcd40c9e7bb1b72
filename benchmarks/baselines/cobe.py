"""COBE over OFUL as a tuned Numba loop, for a fixed set of actions under binary noise.

It makes the same rank-one updates as the package and checks only the instance that played, with fast maths,
no random ties and no failure checks.
"""

import math

import numpy as np

from benchmarks.baselines.compiling import compiled
from benchmarks.baselines.linear import oful_radius


@compiled
def cobe_oful(
    actions: np.ndarray,
    truth: np.ndarray,
    horizon: int,
    base: tuple[float, ...],
    constants: tuple[float, ...],
) -> float:
    """One run's regret. `actions` are scaled so that λ is 1, and `truth` has their means."""
    log, test, factor, spread, offset, beta1, beta2, beta3 = constants
    (count, size), last, best = actions.shape, math.ceil(math.log2(horizon)), truth.max()
    level = min(math.ceil(math.log2((math.sqrt(beta1 * horizon) + beta3) / beta2 + math.sqrt(horizon))), last)
    direction, played, regret = np.empty(size), 0, 0.0
    while played < horizon:
        slots = last - level + 1
        chances = 0.5 ** np.arange(1, slots + 1)
        chances[0] += 0.5**slots
        thetas = factor * chances * 2.0 ** np.arange(level, last + 1) + offset * log
        thetas += spread * np.sqrt(chances * horizon * log)
        weights, ceilings = 1 / chances, (beta2 * thetas + beta3) / chances
        inverses, means, variances = (
            np.empty((slots, size, size)),
            np.zeros((slots, count)),
            np.empty((slots, count)),
        )
        inverses[:], variances[:] = np.eye(size), (actions * actions).sum(1)
        growths = np.zeros(slots)
        squares = np.zeros(slots)
        freedoms = np.zeros(slots)
        plays = np.zeros(slots)
        totals = np.zeros(slots)
        for t in range(1, horizon - played + 1):
            slot, left = 0, np.random.random() - chances[0]
            while left >= 0 and slot < slots - 1:
                slot += 1
                left -= chances[slot]
            radius = oful_radius(growths[slot], squares[slot], freedoms[slot], int(plays[slot]) + 1, base)
            radius += 2 * thetas[slot] / math.sqrt(max(plays[slot], 1))
            arm, highest = 0, -1e30
            for k in range(count):
                index = means[slot, k] + radius * math.sqrt(variances[slot, k])
                if index > highest:
                    arm, highest = k, index
            reward = 1.0 if 2 * np.random.random() - 1 < truth[arm] else 0.0
            regret += best - truth[arm]
            share = 1 / (1 + variances[slot, arm])
            residual = 2 * reward - 1 - means[slot, arm]
            step = residual * share
            growths[slot] -= math.log(max(share, 0.5))
            squares[slot] += residual * step
            freedoms[slot] += share
            for i in range(size):
                entry = 0.0
                for j in range(size):
                    entry += inverses[slot, i, j] * actions[arm, j]
                direction[i] = entry
            for i in range(size):
                for j in range(size):
                    inverses[slot, i, j] -= share * direction[i] * direction[j]
            for k in range(count):
                product = 0.0
                for i in range(size):
                    product += actions[k, i] * direction[i]
                means[slot, k] += step * product
                variances[slot, k] -= share * product * product
            played += 1
            plays[slot] += 1
            totals[slot] += reward
            weight, bound = weights[slot], math.sqrt(beta1 * plays[slot]) + beta2 * thetas[slot] + beta3
            ceilings[slot] = (totals[slot] + bound) * weight
            if slot:
                noise = math.sqrt(t * log * weight) + (log + thetas[slot]) * weight
                lowest = ceilings[0]
                for lower in range(1, slot):
                    lowest = min(lowest, ceilings[lower])
                if lowest < totals[slot] * weight - test * noise:
                    break
        level += 1
    return regret
