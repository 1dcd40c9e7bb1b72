"""Contextual algorithms as their papers print them. Each replays the arms that were played.

`game` has a row per round of contexts, losses, predictions and arms, and `policies` is (policies, contexts).
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import softmax


class Game(NamedTuple):
    contexts: np.ndarray
    losses: np.ndarray
    predictions: np.ndarray
    arms: np.ndarray


def exp4(game, policies, eta, gamma):
    estimated = np.zeros(len(policies))
    for x, loss, _, arm in zip(*game, strict=True):
        q = softmax(-eta * estimated)
        p = (1 - gamma) * np.bincount(policies[:, x], q, len(loss)) + gamma / len(loss)
        yield p
        estimated += (policies[:, x] == arm) * loss[arm] / p[arm]


def remap(m, sigma):
    """The set A as a mask, and the map φ."""
    near = m <= m.min() + sigma
    return near, np.where(near, np.arange(len(m)), m.argmin())


def estimate(loss, m, p, arm):
    return m + (np.arange(len(m)) == arm) * (loss[arm] - m[arm]) / p[arm]


def exp4_oar(game, policies, eta, sigma, mu):
    log_weights = np.zeros(len(policies))
    for x, loss, m, arm in zip(*game, strict=True):
        near, phi = remap(m, sigma)
        advice = phi[policies[:, x]]
        p = (1 - mu) * np.bincount(
            advice, softmax(log_weights - eta * m[advice]), len(m)
        ) + mu * near / near.sum()
        yield p
        log_weights -= eta * estimate(loss, m, p, arm)[advice]


def greedy(game, policies, leading_arms, sigma, mu):
    """Algorithm 17, given each round's π(x). Yields p, and each policy's estimates so far as a row."""
    samples = np.zeros((len(policies), 0))
    for (x, loss, m, arm), leading in zip(zip(*game, strict=True), leading_arms, strict=True):
        near, phi = remap(m, sigma)
        p = (1 - mu) * (np.arange(len(m)) == phi[leading]) + mu * near / near.sum()
        yield p, samples
        samples = np.column_stack([samples, (estimate(loss, m, p, arm) - m.min())[phi[policies[:, x]]]])


def catoni(samples, alpha):
    def total(z):
        y = alpha * (samples - z)
        return np.where(y >= 0, np.log(1 + y + y**2 / 2), -np.log(1 - y + y**2 / 2)).sum()

    return brentq(total, samples.min() - 1, samples.max() + 1, xtol=1e-13)


def algorithm_18(samples, alpha, reach, tolerance):
    """The number of the policy that the printed bisection returns. `samples` has a row for each."""

    def totals(z):
        y = alpha * (samples - z)
        return (np.sign(y) * np.log(1 + abs(y) + y**2 / 2)).sum(1)

    left, right = -reach, reach
    while right - left >= tolerance:
        middle = (left + right) / 2
        left, right = (middle, right) if totals(middle).min() >= 0 else (left, middle)
    return totals(right).argmin()


def policy_regrets(game, chances, policies, t):
    """Each policy's importance-weighted average regret over t rounds, and the best average reward."""
    rewards = np.zeros(len(policies))
    for x, loss, arm, p in zip(game.contexts[:t], game.losses, game.arms, chances, strict=False):
        rewards += (policies[:, x] == arm) * (1 - loss[arm]) / p[arm] / t
    return rewards.max() - rewards, rewards.max()


def iltcb(game, chances, policies, t, mu, psi):
    """The probabilities for each context after t rounds, by the coordinate descent of Agarwal et al."""
    arms, seen = game.losses.shape[1], game.contexts[:t]
    b, q = policy_regrets(game, chances, policies, t)[0] / (psi * mu), np.zeros(len(policies))

    def smoothed():
        return np.array([(1 - arms * mu) * np.bincount(advice, q, arms) + mu for advice in policies.T])

    while True:
        if q @ (2 * arms + b) > 2 * arms:
            q *= 2 * arms / (q @ (2 * arms + b))
        inverse = 1 / smoothed()[seen, policies[:, seen]]
        v, s = inverse.mean(1), (inverse**2).mean(1)
        d = v - (2 * arms + b)
        if d.max() <= 0:
            q[b.argmin()] += 1 - q.sum()
            return smoothed()
        q[d.argmax()] += ((v + d) / (2 * (1 - arms * mu) * s))[d.argmax()]


def inverse_gap(predicted, gamma):
    """Averaged over the choice of the greedy arm, if several tie."""
    laws = []
    for best in np.flatnonzero(predicted == predicted.min()):
        p = 1 / (len(predicted) + gamma * (predicted - predicted[best]))
        p[best] += 1 - p.sum()
        laws.append(p)
    return np.mean(laws, 0)


def squared_errors(game, regressors, t):
    arms = game.arms[:t]
    return ((regressors[:, game.contexts[:t], arms] - game.losses[np.arange(t), arms]) ** 2).sum(1)


def normalised(features, seen, origin, reach):
    """The features and a constant. A unit is the last distance from the origin to exceed `reach` units."""
    shifted, units = features - features[origin], np.zeros(features.shape[1])
    for distances in abs(shifted[seen]):
        units = np.where(distances > reach * units, distances, units)
    return np.column_stack([shifted / np.where(units > 0, units, np.inf), np.ones(len(features))])


def ridge(game, design, t, penalty):
    """Each context's and arm's prediction from the first t rounds, shrunk towards ½."""
    columns = []
    for arm in range(game.losses.shape[1]):
        rounds = np.flatnonzero(game.arms[:t] == arm)
        rows, targets = design[game.contexts[rounds]], game.losses[rounds, arm] - 0.5
        columns.append(
            design @ np.linalg.solve(rows.T @ rows + penalty * np.eye(design.shape[1]), rows.T @ targets)
        )
    return np.clip(0.5 + np.transpose(columns), 0, 1)
