"""Tuned Numba loops for the multi-armed learners on the log barrier.

The optimistic ones solve once a round, not twice, and skip a round in which nothing moves.
"""

import numpy as np

from benchmarks.baselines.compiling import compiled, inlined
from benchmarks.baselines.sampling import select_row


@inlined
def _normalise(duals: np.ndarray, weights: np.ndarray, move: float) -> None:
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
            _normalise(duals, weights, 0.0)
    return loss - horizon * means.min()


@inlined
def _normalise_at_rates(duals: np.ndarray, weights: np.ndarray, rates: np.ndarray, move: float) -> None:
    while True:
        mass = slope = 0.0
        for arm in range(len(duals)):
            duals[arm] += move * rates[arm]
            weight = weights[arm] = 1 / duals[arm]
            mass, slope = mass + weight, slope + weight * weight * rates[arm]
        if abs(mass - 1) < 1e-6:
            return
        move = mass * (mass - 1) / slope


@compiled
def broad_omd(means: np.ndarray, horizon: int, eta: float, restart_level: float) -> float:
    arms, loss, variance = len(means), 0.0, 0.0
    weights, duals, last = np.full(arms, 1 / arms), np.full(arms, float(arms)), np.zeros(arms)
    for _ in range(horizon):
        arm = select_row(weights, 1.0)
        loss += means[arm]
        error = (np.random.random() < means[arm]) - last[arm]
        last[arm] += error
        duals[arm] *= 1 + eta * error
        variance += error * error
        if variance * eta * eta >= restart_level:
            eta, variance, duals[:], weights[:] = eta / 2, 0.0, arms, 1 / arms
        push = slope = 0.0
        for other in range(arms):
            duals[other] += eta * last[other]
            push, slope = push + weights[other] ** 2 * last[other], slope + weights[other] ** 2
        _normalise(duals, weights, -eta * (push + weights[arm] * error) / slope)
    return loss - horizon * means.min()


@compiled
def broad_omd_plus(
    means: np.ndarray, horizon: int, eta: float, growth: float, mixing: float, correction: float
) -> float:
    arms, loss = len(means), 0.0
    weights, duals, last = np.full(arms, 1 / arms), np.full(arms, float(arms)), np.zeros(arms)
    rates, triggers, played = np.full(arms, eta), np.full(arms, 0.5 / arms), np.zeros(arms)
    for _ in range(horizon):
        due = 0
        for other in range(arms):
            played[other] = (1 - mixing) * weights[other] + mixing / arms
            due += played[other] < triggers[other]
        arm = select_row(played, 1.0)
        loss += means[arm]
        error = (np.random.random() < means[arm]) - last[arm]
        last[arm] += error
        surprise = error / played[arm]
        change = rates[arm] * surprise * (1 + correction * rates[arm] * weights[arm] * surprise)
        duals[arm] += change
        if due:
            _normalise_at_rates(duals, weights, rates, 0.0)
            change = 0.0
            for other in range(arms):
                if played[other] < triggers[other]:
                    rates[other], triggers[other] = growth * rates[other], played[other] / 2
        push, slope = weights[arm] ** 2 * change, 0.0
        for other in range(arms):
            duals[other] += rates[other] * last[other]
            sensitivity = weights[other] ** 2 * rates[other]
            push, slope = push + sensitivity * last[other], slope + sensitivity
        _normalise_at_rates(duals, weights, rates, -push / slope)
    return loss - horizon * means.min()


@compiled
def recency(means: np.ndarray, horizon: int, eta: float) -> float:
    arms, loss, arm, previous, lean = len(means), 0.0, 0, 0.0, 0.0
    weights, duals = np.full(arms, 1 / arms), np.full(arms, float(arms))
    for _ in range(horizon):
        before = arm
        if np.random.random() >= lean:
            arm = select_row(weights, 1.0)
        loss += means[arm]
        seen = 1.0 * (np.random.random() < means[arm])
        if seen != previous:
            duals[arm] += eta * (seen - previous) / ((1 - lean) * weights[arm] + lean * (arm == before))
            _normalise(duals, weights, 0.0)
        previous, lean = seen, (1 - seen) * 8 * eta / (1 + 8 * eta)
    return loss - horizon * means.min()


@compiled
def best_of_both(means: np.ndarray, horizon: int, eta: float, restart_level: float) -> float:
    arms, loss, variance = len(means), 0.0, 0.0
    weights, duals = np.full(arms, 1 / arms), np.full(arms, float(arms))
    for _ in range(horizon):
        arm = select_row(weights, 1.0)
        loss += means[arm]
        if np.random.random() < means[arm]:
            variance += 1 - 2 * weights[arm]
            for other in range(arms):
                variance += weights[other] ** 2
            duals[arm] *= 1 + eta
            if variance * eta * eta >= restart_level:
                eta, variance, duals[:] = eta / 2, 0.0, arms
            _normalise(duals, weights, 0.0)
    return loss - horizon * means.min()


@compiled
def increasing_rates(means: np.ndarray, horizon: int, eta: float, growth: float, floor: float) -> float:
    arms, loss = len(means), 0.0
    weights, duals = np.full(arms, 1 / arms), np.full(arms, float(arms))
    rates, triggers = np.full(arms, eta), np.full(arms, 0.5 / arms)
    for _ in range(horizon):
        arm = select_row(weights, 1.0)
        loss += means[arm]
        if np.random.random() < means[arm]:
            duals[arm] *= 1 + rates[arm]
            # Flooring after the search, not within it, is nearly the same.
            _normalise_at_rates(duals, weights, rates, 0.0)
            for other in range(arms):
                duals[other] = min(duals[other], 1 / floor)
                if weights[other] < triggers[other]:
                    rates[other], triggers[other] = growth * rates[other], weights[other] / 2
    return loss - horizon * means.min()
