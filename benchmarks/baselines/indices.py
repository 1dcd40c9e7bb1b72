"""Tuned Numba loops for index policies, on Bernoulli mean losses."""

import math

import numpy as np
from numpy.random import Generator

from benchmarks.baselines.compiling import compiled, inlined
from benchmarks.baselines.sampling import gamma_from_one_up

# The index of an arm that has not been pulled. Fast maths allows no infinity.
_UNSEEN = 1e9


@inlined
def _regret(pulls: np.ndarray, means: np.ndarray) -> float:
    return (pulls * (means - means.min())).sum()


@compiled
def ucb1(means: np.ndarray, horizon: int, c: float) -> float:
    arms = len(means)
    wins, pulls, averages, widths = np.zeros(arms), np.zeros(arms), np.full(arms, _UNSEEN), np.zeros(arms)
    for t in range(horizon):
        scale, arm, best = math.sqrt(c * math.log(max(t, 1))), 0, -1.0
        for other in range(arms):
            index = averages[other] + scale * widths[other]
            if index > best:
                arm, best = other, index
        wins[arm] += np.random.random() >= means[arm]
        pulls[arm] += 1
        averages[arm], widths[arm] = wins[arm] / pulls[arm], 1 / math.sqrt(pulls[arm])
    return _regret(pulls, means)


@compiled
def ucb_v(means: np.ndarray, horizon: int, zeta: float, c: float) -> float:
    wins = np.zeros(len(means))
    pulls = np.zeros(len(means))
    spreads = np.zeros(len(means))
    shares = np.zeros(len(means))
    averages = np.full(len(means), _UNSEEN)
    for t in range(horizon):
        budget = zeta * math.log(max(t, 1))
        root = math.sqrt(budget)
        arm, best = 0, -1.0
        for other in range(len(means)):
            index = averages[other] + root * spreads[other] + 3 * c * budget * shares[other]
            if index > best:
                arm, best = other, index
        wins[arm] += np.random.random() >= means[arm]
        pulls[arm] += 1
        shares[arm] = 1 / pulls[arm]
        averages[arm] = wins[arm] * shares[arm]
        spreads[arm] = math.sqrt(2 * max(averages[arm] * (1 - averages[arm]), 0) * shares[arm])
    return _regret(pulls, means)


@inlined
def _leader_and_runner_up(indices: np.ndarray) -> tuple[int, float]:
    """The arm of the largest index, and the second largest index."""
    leader = 0
    best = second = -1.0
    for arm in range(len(indices)):
        second = max(second, min(best, indices[arm]))
        if indices[arm] > best:
            leader, best = arm, indices[arm]
    return leader, second


@compiled
def moss(means: np.ndarray, horizon: int, c: float, fair_share: float) -> float:
    """Only the played arm's index moves, so it searches only when that falls below the runner-up."""
    wins = np.zeros(len(means))
    pulls = np.zeros(len(means))
    indices = np.full(len(means), _UNSEEN)
    arm, second = _leader_and_runner_up(indices)
    for _ in range(horizon):
        wins[arm] += np.random.random() >= means[arm]
        pulls[arm] += 1
        share = 1 / pulls[arm]
        indices[arm] = wins[arm] * share
        if pulls[arm] < fair_share:
            indices[arm] += math.sqrt(c * math.log(max(fair_share * share, 1)) * share)
        if indices[arm] < second:
            arm, second = _leader_and_runner_up(indices)
    return _regret(pulls, means)


@compiled
def epsilon_greedy(means: np.ndarray, horizon: int, epsilon: float) -> float:
    """It searches only when the leader may have changed."""
    wins = np.zeros(len(means))
    pulls = np.zeros(len(means))
    averages = np.full(len(means), _UNSEEN)
    leader, second = _leader_and_runner_up(averages)
    for _ in range(horizon):
        draw = np.random.random()
        arm = int(draw / epsilon * len(means)) if draw < epsilon else leader
        wins[arm] += np.random.random() >= means[arm]
        pulls[arm] += 1
        averages[arm] = wins[arm] / pulls[arm]
        if arm != leader:
            second = max(second, averages[arm])
        if averages[leader] < second:
            leader, second = _leader_and_runner_up(averages)
    return _regret(pulls, means)


@compiled
def explore_then_commit(means: np.ndarray, horizon: int, passes: float) -> float:
    """It plays every round, though the regret is known once it has committed."""
    wins = np.zeros(len(means))
    explored = min(int(passes) * len(means), horizon)
    arm = 0
    loss = 0.0
    for t in range(horizon):
        if t < explored:
            arm = arm + 1 if arm + 1 < len(means) else 0
        elif t == explored:
            arm = wins.argmax()
        wins[arm] += np.random.random() >= means[arm]
        loss += means[arm]
    return loss - horizon * means.min()


@inlined
def _clipped(mean: float) -> float:
    return min(max(mean, 1e-12), 1 - 1e-12)


@inlined
def _kl_bound(mean: float, target: float, budget: float) -> float:
    """The q above `mean` whose log-likelihood, mean · ln q + (1 − mean) ln(1 − q), is `target`."""
    q = min(mean + math.sqrt(0.5 * budget), 1 - 1e-9)
    for _ in range(30):
        surplus = target - mean * math.log(q) - (1 - mean) * math.log(1 - q)
        if surplus < 1e-4 * budget + 1e-12:
            break
        q -= surplus * q * (1 - q) / (q - mean)
    return q


@compiled
def kl_ucb(means: np.ndarray, horizon: int, scale: float) -> float:
    """It solves for the arm played last, and for another only if a test with no logarithm puts it higher."""
    arms = len(means)
    # A likelihood is that of the arm's own mean, as a logarithm and for one pull.
    wins = np.zeros(arms)
    pulls = np.zeros(arms)
    averages = np.zeros(arms)
    shares = np.zeros(arms)
    likelihoods = np.zeros(arms)
    arm = 0
    for t in range(horizon):
        if t < arms:
            arm = t
        else:
            threshold = scale * math.log(t)
            last = arm
            budget = threshold * shares[arm]
            best = _kl_bound(averages[arm], likelihoods[arm] - budget, budget)
            log_rest = math.log(1 - best)
            log_odds = math.log(best) - log_rest
            for other in range(arms):
                budget = threshold * shares[other]
                target = likelihoods[other] - budget
                is_higher = averages[other] > best or averages[other] * log_odds + log_rest > target
                if is_higher and other != last:
                    index = _kl_bound(averages[other], target, budget)
                    if index > best:
                        arm, best = other, index
                        log_rest = math.log(1 - best)
                        log_odds = math.log(best) - log_rest
        wins[arm] += np.random.random() >= means[arm]
        pulls[arm] += 1
        shares[arm] = 1 / pulls[arm]
        mean = averages[arm] = _clipped(wins[arm] * shares[arm])
        likelihoods[arm] = mean * math.log(mean) + (1 - mean) * math.log(1 - mean)
    return _regret(pulls, means)


@compiled
def thompson(means: np.ndarray, horizon: int, random: Generator) -> float:
    """An arm's index is the odds of its Beta draw, which is a ratio of two Gamma draws."""
    # Each arm has an entry for its successes, and then one for its failures.
    shifted = np.full(2 * len(means), 2 / 3)
    slopes = 1 / np.sqrt(9 * shifted)
    draws = np.empty(len(shifted))
    loss = 0.0
    for _ in range(horizon):
        for entry in range(len(draws)):
            draws[entry] = gamma_from_one_up(random, shifted[entry], slopes[entry])
        arm, best = 0, -1.0
        for other in range(len(means)):
            odds = draws[2 * other] / draws[2 * other + 1]
            if odds > best:
                arm, best = other, odds
        loss += means[arm]
        entry = 2 * arm + (random.random() < means[arm])
        shifted[entry] += 1
        slopes[entry] = 1 / math.sqrt(9 * shifted[entry])
    return loss - horizon * means.min()


@compiled
def gaussian_thompson(means: np.ndarray, horizon: int, scale: float, random: Generator) -> float:
    wins = np.zeros(len(means))
    pulls = np.zeros(len(means))
    centres = np.zeros(len(means))
    deviations = np.full(len(means), scale)
    for _ in range(horizon):
        arm, best = 0, -_UNSEEN
        for other in range(len(means)):
            index = centres[other] + deviations[other] * random.standard_normal()
            if index > best:
                arm, best = other, index
        wins[arm] += random.random() >= means[arm]
        pulls[arm] += 1
        centres[arm] = wins[arm] / (pulls[arm] + 1)
        deviations[arm] = scale / math.sqrt(pulls[arm] + 1)
    return _regret(pulls, means)
