"""More multi-armed algorithms as their papers print them, in NumPy, sharing no code with the package.

Each is told which arms were played, and yields what it would have computed in each round.
"""

import numpy as np
from scipy.special import rel_entr, softmax

from tests.learners.literal import root, tsallis_weights


def barrier_step(old, loss, rates, floor=0.0):
    """argmin ⟨w, loss⟩ + Σ h(wᵢ/oldᵢ)/ratesᵢ."""

    def at(multiplier):
        return np.maximum(floor, 1 / (1 / old + rates * (loss + multiplier)))

    low, high = (((dual - 1 / old) / rates - loss).max() for dual in (0.5, 1e6))
    return at(root(lambda multiplier: at(multiplier).sum() - 1, low, high))


def estimate(loss, arm, probabilities, predictions):
    return (loss - predictions) * (np.arange(len(loss)) == arm) / probabilities + predictions


def doubling_broad_omd(losses, arms, eta, scale=1, hints=None):
    """Algorithm 12 with the doubling trick of section 3.2."""
    horizon, count = losses.shape
    auxiliary, last, observed = np.ones(count) / count, np.zeros(count), 0
    for t, (loss, arm) in enumerate(zip(losses, arms, strict=True)):
        predictions = last.copy() if hints is None else hints[t]
        weights = barrier_step(auxiliary, predictions, eta)
        yield weights
        estimated = estimate(loss, arm, weights, predictions)
        auxiliary = barrier_step(auxiliary, estimated, eta)
        last[arm] = loss[arm]
        observed += (weights**2 * (estimated - predictions) ** 2).sum()
        if 3 * eta * observed >= scale**2 * count * np.log(horizon) / eta:
            auxiliary, eta, observed = np.ones(count) / count, eta / 2, 0


def broad_omd_plus(losses, arms, eta, increasing=True, hints=None, correction=6):
    """Algorithm 13, or without `increasing` the algorithm of Corollary 13."""
    horizon, count = losses.shape
    auxiliary, last = np.ones(count) / count, np.zeros(count)
    rates, rho = np.full(count, eta), np.full(count, 2.0 * count)
    for t, (loss, arm) in enumerate(zip(losses, arms, strict=True)):
        predictions = last.copy() if hints is None else hints[t]
        weights = barrier_step(auxiliary, predictions, rates)
        played = (1 - 1 / horizon) * weights + 1 / (count * horizon) if increasing else weights
        yield played
        estimated = estimate(loss, arm, played, predictions)
        auxiliary = barrier_step(
            auxiliary, estimated + correction * rates * weights * (estimated - predictions) ** 2, rates
        )
        last[arm] = loss[arm]
        for i in range(count * increasing):
            if 1 / played[i] > rho[i]:
                rho[i], rates[i] = 2 / played[i], np.exp(1 / np.log(horizon)) * rates[i]


def algorithm_14(losses, arms, eta):
    x = w = np.ones(losses.shape[1]) / losses.shape[1]
    previous, alpha = 0.0, 8 * eta
    for loss, arm in zip(losses, arms, strict=True):
        yield w
        x = barrier_step(x, estimate(loss, arm, w, previous), eta)
        previous = loss[arm]
        share = alpha * (1 - previous) / (1 + alpha * (1 - previous))
        w = (1 - share) * x + share * np.eye(len(x))[arm]


def algorithm_19(losses, arms, eta, scale=1):
    horizon, count = losses.shape
    weights, observed = np.ones(count) / count, 0
    for loss, arm in zip(losses, arms, strict=True):
        yield weights
        estimated = estimate(loss, arm, weights, 0)
        observed += (weights**2 * (estimated - loss[arm]) ** 2).sum()
        weights = barrier_step(weights, estimated, eta)
        if observed >= scale**2 * count * np.log(horizon) / (3 * eta**2):
            weights, eta, observed = np.ones(count) / count, eta / 2, 0


def increasing_rates(losses, arms, eta):
    horizon, count = losses.shape
    weights, rates, rho = np.ones(count) / count, np.full(count, eta), np.full(count, 2.0 * count)
    for loss, arm in zip(losses, arms, strict=True):
        yield weights
        weights = barrier_step(weights, estimate(loss, arm, weights, 0), rates, 1 / horizon)
        for i in np.flatnonzero(1 / weights > rho):
            rho[i], rates[i] = 2 / weights[i], rates[i] * np.exp(1 / np.log(horizon))


def corral_of_exp3s(losses, followed, proposals, eta, base_rates, weighted):
    """Yields the master's distribution, and under it those of its bases, whose rates fall as 1/√ρ."""
    (horizon, arms), count = losses.shape, len(base_rates)
    p = played = np.ones(count) / count
    rates, rho, totals = np.full(count, eta), np.full(count, 2.0 * count), np.zeros((count, arms))
    for loss, i, proposed in zip(losses, followed, proposals, strict=True):
        bases = softmax(-np.array(base_rates)[:, None] * totals, axis=1)
        yield np.concatenate([played, *bases])
        arm = proposed[i]
        totals[i, arm] += loss[arm] / (played[i] * rho[i] ** 0.5 if weighted else 1) / bases[i, arm]
        p = barrier_step(p, loss[arm] / played[i] * np.eye(count)[i], rates)
        played = (1 - 1 / horizon) * p + 1 / (horizon * count)
        for j in np.flatnonzero(1 / played > rho):
            rho[j], rates[j] = 2 / played[j], rates[j] * np.exp(1 / np.log(horizon))
            totals[j] *= not weighted


def exp3_ix(losses, arms):
    horizon, count = losses.shape
    eta, totals = np.sqrt(2 * np.log(count) / (count * horizon)), np.zeros(count)
    for loss, arm in zip(losses, arms, strict=True):
        yield (p := softmax(-eta * totals))
        totals[arm] += loss[arm] / (p[arm] + eta / 2)


def exp3_p(losses, arms, delta=0.05):
    horizon, count = losses.shape
    beta, eta = (
        np.sqrt(np.log(count / delta) / (horizon * count)),
        0.95 * np.sqrt(np.log(count) / (horizon * count)),
    )
    gamma, gains = 1.05 * np.sqrt(count * np.log(count) / horizon), np.zeros(count)
    for loss, arm in zip(losses, arms, strict=True):
        yield (p := (1 - gamma) * softmax(eta * gains) + gamma / count)
        gains += ((1 - loss) * (np.arange(count) == arm) + beta) / p


def exp3_s(losses, arms, hardness=2):
    horizon, count = losses.shape
    gamma = min(1, np.sqrt(count * (hardness * np.log(count * horizon) + np.e) / ((np.e - 1) * horizon)))
    w = np.ones(count)
    for loss, arm in zip(losses, arms, strict=True):
        yield (p := (1 - gamma) * w / w.sum() + gamma / count)
        w = w * np.exp(gamma * estimate(1 - loss, arm, p, 0) / count) + np.e / (horizon * count) * w.sum()


def exp3_plus_plus(losses, arms, alpha, beta):
    count = losses.shape[1]
    totals, sums, pulls = np.zeros((3, count))
    for t, (loss, arm) in enumerate(zip(losses, arms, strict=True), 1):
        eta = 0.5 * np.sqrt(np.log(count) / (t * count))
        with np.errstate(divide="ignore", invalid="ignore"):
            radius = np.sqrt(alpha * np.log(t * count ** (1 / alpha)) / (2 * pulls))
            upper, lower = np.fmin(1, sums / pulls + radius), np.fmax(0, sums / pulls - radius)
            xi = beta * np.log(t) / (t * np.maximum(0, lower - upper.min()) ** 2)
        epsilon = np.fmin(min(1 / (2 * count), eta), xi)
        yield (p := (1 - epsilon.sum()) * softmax(-eta * totals) + epsilon)
        totals[arm], sums[arm], pulls[arm] = (
            totals[arm] + loss[arm] / p[arm],
            sums[arm] + loss[arm],
            pulls[arm] + 1,
        )


def tsallis_reduced_variance(losses, arms):
    totals = np.zeros(losses.shape[1])
    for t, (loss, arm) in enumerate(zip(losses, arms, strict=True), 1):
        eta = 4 / np.sqrt(t)
        yield (w := tsallis_weights(totals, eta))
        totals += estimate(loss, arm, w, 0.5 * (w >= eta**2))


def kl(p, q):
    return rel_entr(p, q) + rel_entr(1 - p, 1 - q)


def weighted_indices(rewards, arms, index, weight_by_age=np.ones_like):
    """`index` takes an arm's mean, variance and pulls, the rounds remembered, and the best mean."""
    for t in range(len(rewards)):
        weights, moments = weight_by_age(np.arange(t)[::-1] * 1.0), {}
        for arm in range(rewards.shape[1]):
            if (own := weights * (arms[:t] == arm)).any():
                mean = np.average(rewards[:t, arm], weights=own)
                moments[arm] = mean, np.average((rewards[:t, arm] - mean) ** 2, weights=own), own.sum()
        best = max((mean for mean, _, _ in moments.values()), default=0)
        yield [
            index(*moments[arm], weights.sum(), best) if arm in moments else np.inf
            for arm in range(rewards.shape[1])
        ]


def moss_index(share):
    return lambda mean, variance, n, t, best: mean + np.sqrt(max(np.log(share(t) / n), 0) / n)


def ucbv_index(mean, variance, n, t, best):
    return mean + np.sqrt(2 * variance * 1.2 * np.log(t) / n) + 3 * 1.2 * np.log(t) / n


def imed_index(mean, variance, n, t, best):
    return -(n * kl(mean, best) + np.log(n))


def has_changed(samples, delta, every):
    n, sums = len(samples), np.cumsum(samples)
    s = np.arange(every, n, every)
    before, after = sums[s - 1] / s, np.clip((sums[-1] - sums[s - 1]) / (n - s), 0, 1)
    statistics = s * kl(before, sums[-1] / n) + (n - s) * kl(after, sums[-1] / n)
    return n % every == 0 and (statistics >= np.log(3 * n**1.5 / delta)).any()


def glr_histories(rewards, arms, delta, every, is_global):
    """Yields each arm's rewards, and the rounds, since it restarted."""
    count = rewards.shape[1]
    seen, restarted = [[] for _ in range(count)], np.zeros(count)
    for t, (reward, arm) in enumerate(zip(rewards, arms, strict=True)):
        yield [list(own) for own in seen], t - restarted
        seen[arm].append(reward[arm])
        if has_changed(seen[arm], delta, every):
            for each in range(count) if is_global else [arm]:
                seen[each], restarted[each] = [], t + 1
