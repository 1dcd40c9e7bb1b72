"""The algorithms as their papers print them, in NumPy, sharing no code with the package.

A bandit transcription is told which arms were played, and yields what it would have computed.
"""

import numpy as np
from scipy.optimize import brentq
from scipy.special import rel_entr


def root(function, low, high):
    return brentq(function, low, high, xtol=1e-15, rtol=1e-15, maxiter=500)


def hedge(losses, eta):
    for t in range(len(losses)):
        weights = np.exp(-eta * losses[:t].sum(0))
        yield weights / weights.sum()


def exp3(losses, arms, eta):
    estimates = np.zeros(losses.shape[1])
    for loss, arm in zip(losses, arms, strict=True):
        weights = np.exp(-eta * estimates)
        yield weights / weights.sum()
        estimates[arm] += loss[arm] / (weights[arm] / weights.sum())


def barrier_step(old, loss, eta):
    inverse = 1 / old + eta * loss
    shift = root(
        lambda shift: (1 / (inverse + shift)).sum() - 1, 0.5 - inverse.min(), 2 * len(old) - inverse.min()
    )
    return 1 / (inverse + shift)


def broad_omd(losses, arms, eta, predicts=True):
    auxiliary, last = np.full(losses.shape[1], 1 / losses.shape[1]), np.zeros(losses.shape[1])
    for loss, arm in zip(losses, arms, strict=True):
        weights = barrier_step(auxiliary, last, eta)
        yield weights
        estimate = last.copy()
        estimate[arm] += (loss[arm] - last[arm]) / weights[arm]
        auxiliary = barrier_step(auxiliary, estimate, eta)
        last[arm] = loss[arm] * predicts


def tsallis_weights(estimates, eta):
    def at(x):
        return 4 * (eta * (estimates - x)) ** -2.0

    return at(
        root(lambda x: at(x).sum() - 1, estimates.min() - 4 * len(estimates) / eta, estimates.min() - 1 / eta)
    )


def tsallis_inf(losses, arms):
    estimates = np.zeros(losses.shape[1])
    for t, (loss, arm) in enumerate(zip(losses, arms, strict=True), 1):
        weights = tsallis_weights(estimates, 2 / np.sqrt(t))
        yield weights
        estimates[arm] += loss[arm] / weights[arm]


def index_policy(rewards, arms, index):
    for t in range(len(rewards)):
        seen = [rewards[:t, arm][arms[:t] == arm] for arm in range(rewards.shape[1])]
        yield [index(own.mean(), len(own), t) if len(own) else np.inf for own in seen]


def ucb1_index(mean, pulls, t):
    return mean + np.sqrt(2 * np.log(t) / pulls)


def kl_index(mean, pulls, t):
    def excess(q):
        return pulls * (rel_entr(mean, q) + rel_entr(1 - mean, 1 - q)) - np.log(t)

    return root(excess, mean, 1 - 1e-15) if excess(1 - 1e-15) > 0 else 1


def thompson_regrets(means, horizon, runs, random):
    wins, losses, regrets = np.zeros((runs, len(means))), np.zeros((runs, len(means))), np.zeros(runs)
    for _ in range(horizon):
        arms = random.beta(wins + 1, losses + 1).argmax(1)
        success = random.random(runs) < means[arms]
        wins[np.arange(runs), arms] += success
        losses[np.arange(runs), arms] += ~success
        regrets += means.max() - means[arms]
    return regrets


def confidence(most, share):
    """The m of the Bernstein bonuses. The logarithm is of a float32, and is linear between powers of 2."""
    powers = 2.0 ** np.arange(-60, 1)
    return np.maximum(most + np.interp(np.float32(share), powers, np.log(powers)), most / 10)


def ucbvi(episodes, states, actions, pooled, bonus=None, bernstein=None):
    """The optimistic Q table before each episode, with the departures that the docstring states."""
    horizon, steps = episodes.states.shape
    log = np.log(5 * states * actions * horizon * steps / 0.05)
    for k in range(horizon):
        q, values = np.full((steps, states, actions), np.inf), np.zeros(states)
        for h in reversed(range(steps)):
            for s, a in np.ndindex(states, actions):
                visits = (
                    (episodes.states[:k] == s)
                    & (episodes.actions[:k] == a)
                    & (pooled | (np.arange(steps) == h))
                )
                if not (n := visits.sum()):
                    continue
                rewards, ahead = episodes.values[:k][visits], values[episodes.next_states[:k][visits]]
                q[h, s, a] = mean = (rewards + ahead).mean()
                if bernstein is None:
                    q[h, s, a] += bonus * steps * log / np.sqrt(n)
                else:
                    m = confidence(bernstein * log, 1 / (actions * n))
                    variance = rewards.var() + ahead.var()
                    q[h, s, a] += np.sqrt(2 * m * variance / n) + (1 + values.max() - mean) * m / (n + m)
            values = np.minimum(q[h].max(1), steps - h)
        yield q
