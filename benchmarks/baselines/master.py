"""MASTER over UCB1 as one tuned Numba loop. It returns a run's regret."""

import math

import numpy as np

from benchmarks.baselines.compiling import compiled


@compiled
def _rho(rounds: float, size: float) -> float:
    share = size / rounds
    return min(math.sqrt(share) + share, 1.0)


@compiled
def master_ucb1(
    losses: np.ndarray,
    horizon: int,
    c: float,
    pace: float,
    frequency: float,
    least_and_first: tuple,
    factors: tuple,
) -> float:
    arms, orders, size = len(losses), int(math.log2(horizon)) + 2, len(losses) * math.log(horizon) / pace
    wins = np.zeros((orders, arms))
    pulls = np.zeros((orders, arms))
    means = np.zeros((orders, arms))
    widths = np.zeros((orders, arms))
    ages, alive, before = np.zeros(orders, np.int64), np.zeros(orders, np.bool_), np.zeros(orders)
    rates = np.array([_rho(2.0**order, size) for order in range(orders)])
    least, first = least_and_first
    t, n, loss, grid = 0, first, 0.0, (1 << least) - 1
    while t < horizon:
        bound, shortfall, earned, failed, active = 1.0, 0.0, 0.0, False, n
        for position in range(min(1 << n, horizon - t)):
            if position & grid == 0:
                order = least
                while order <= n and position & ((1 << order) - 1) == 0:
                    alive[order] = order == n or np.random.random() * rates[order] < frequency * rates[n]
                    if alive[order]:
                        ages[order], before[order] = 0, earned
                        for arm in range(arms):
                            wins[order, arm] = pulls[order, arm] = widths[order, arm] = 0
                            means[order, arm] = 1e9
                    order += 1
                active = least
                while not alive[active]:
                    active += 1
            scale, arm, best = math.sqrt(c * math.log(max(ages[active], 1))), 0, -1.0
            for other in range(arms):
                index = means[active, other] + scale * widths[active, other]
                if index > best:
                    arm, best = other, index
            reward, value, played = np.random.random() >= losses[arm], min(best, 1.0), position + 1
            wins[active, arm] += reward
            pulls[active, arm] += 1
            means[active, arm] = wins[active, arm] / pulls[active, arm]
            widths[active, arm] = 1 / math.sqrt(pulls[active, arm])
            ages[active] += 1
            t, loss, earned = t + 1, loss + losses[arm], earned + reward
            bound, shortfall, order = min(bound, value), shortfall + value - reward, least
            while order <= n and played & ((1 << order) - 1) == 0:
                if alive[order]:
                    failed |= (earned - before[order]) / (1 << order) >= bound + 9 * factors[0] * rates[order]
                order += 1
            failed |= shortfall >= 3 * factors[1] * played * _rho(played, size)
            if failed:
                break
        n = first if failed else n + 1
    return loss - horizon * losses.min()
