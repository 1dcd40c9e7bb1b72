"""The MDP algorithms as their papers state them, in NumPy and SciPy, sharing no code with the package.

Each replays recorded episodes, and yields what it would have played before each.
"""

import itertools

import numpy as np
from scipy.linalg import null_space
from scipy.optimize import linprog, minimize

from tests.learners.literal import confidence


def softmax(scores):
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


def greedy(q):
    best = np.isclose(q, q.max(-1, keepdims=True), rtol=1e-11, atol=0)
    return best / best.sum(-1, keepdims=True)


def each_episode(episodes):
    """Lists of (state, action, value, next state)."""
    return [list(zip(*episode, strict=True)) for episode in zip(*episodes, strict=True)]


def evaluate(transitions, costs, policy, factor=1.0):
    """The Q table of a policy. All three arrays have a first axis of steps."""
    q, ahead = np.zeros(policy.shape), np.zeros(policy.shape[1])
    for h in reversed(range(len(policy))):
        q[h] = costs[h] + factor * transitions[h] @ ahead
        ahead = (policy[h] * q[h]).sum(1)
    return q


def occupancy(transitions, start, policy):
    q = []
    for h in range(len(policy)):
        q.append(start[:, None] * policy[h])
        start = np.einsum("sa,san->n", q[-1], transitions[h])
    return np.array(q)


def q_ucb(episodes, states, actions, bonus):
    horizon, steps = episodes.states.shape
    log = np.log(states * actions * horizon * steps / 0.05)
    q = np.ones((steps, states, actions)) * np.arange(steps, 0, -1)[:, None, None]
    values, visits = np.vstack([q.max(-1), np.zeros(states)]), np.zeros(q.shape)
    for episode in each_episode(episodes):
        yield q.copy()
        for h, (x, a, reward, after) in enumerate(episode):
            visits[h, x, a] += 1
            rate = (steps + 1) / (steps + visits[h, x, a])
            target = reward + values[h + 1, after] + bonus * np.sqrt(steps**3 * log / visits[h, x, a])
            q[h, x, a] = (1 - rate) * q[h, x, a] + rate * target
            values[h, x] = min(steps - h, q[h, x].max())


def q_ucb_bernstein(episodes, states, actions, bernstein):
    horizon, steps = episodes.states.shape
    most = bernstein * np.log(states * actions * horizon * steps / 0.05)
    q = np.ones((steps, states, actions)) * np.arange(steps, 0, -1)[:, None, None]
    values, means, surprises = np.vstack([q.max(-1), np.zeros(states)]), q.copy(), {}
    for episode in each_episode(episodes):
        yield q.copy()
        for h, (x, a, reward, after) in enumerate(episode):
            past = surprises.setdefault((h, x, a), [])
            past.append(reward + values[h + 1, after] - means[h, x, a])
            n = len(past)
            m = confidence(most, 1 / (actions * n))
            rate = (steps + 1) / (steps + n)
            means[h, x, a] += rate * past[-1]
            variance = np.square(past[1:]).sum() / n * rate * (steps + 1) / (2 * steps + 1)
            unseen = (steps - h - means[h, x, a]) * m / (n + m)
            q[h, x, a] = means[h, x, a] + np.sqrt(2 * m * variance) + unseen
            values[h, x] = min(steps - h, q[h, x].max())


def lsvi_bernstein(past, features, most, ridge):
    """The optimistic values after these episodes, for features that are already whitened."""
    steps, values = past.states.shape[1], [np.zeros(len(features))]
    for h in reversed(range(steps)):
        rows, top = features[past.states[:, h], past.actions[:, h]], values[0].max()
        inverse = np.linalg.inv(ridge * np.eye(features.shape[-1]) + rows.T @ rows)
        weights, share = features @ inverse @ rows.T, ((features @ inverse) * features).sum(-1)
        m = confidence(most, share.clip(max=1) / features.shape[1])
        parts = (1 - past.values[:, h], top - values[0][past.next_states[:, h]])
        variance = sum(weights @ part**2 - (weights @ part) ** 2 for part in parts).clip(0)
        q = 1 + top - weights @ sum(parts) / (1 + m * share) + np.sqrt(2 * m * share * variance)
        values.insert(0, q.max(1).clip(0, steps - h))
    return values[:-1]


def least_squares_plan(past, features, steps, ridge, weight, bonus, paid):
    """The greedy policy and its values, refitted from all past episodes. `bonus` maps squared widths."""
    q, values = np.zeros((steps, *features.shape[:2])), np.zeros((steps + 1, len(features)))
    for h in reversed(range(steps)):
        design, target = ridge * np.eye(features.shape[-1]), np.zeros(features.shape[-1])
        for x, a, reward, after in (episode[h] for episode in past):
            design += weight * np.outer(features[x, a], features[x, a])
            target += weight * features[x, a] * (paid * reward + values[h + 1, after])
        inverse = np.linalg.inv(design)
        q[h] = features @ inverse @ target + bonus(quadratic_forms(features, inverse))
        values[h] = q[h].max(1).clip(0, steps - h)
    return greedy(q), values[:-1]


def quadratic_forms(features, matrix):
    return np.einsum("sai,ij,saj->sa", features, matrix, features)


def lsvi_ucb(episodes, features, beta, ridge):
    episodes = each_episode(episodes)
    for k, episode in enumerate(episodes):
        yield least_squares_plan(episodes[:k], features, len(episode), ridge, 1, lambda w: beta * w**0.5, 1)


def policy_cover(episodes, features, policies, each, alpha, xi, horizon):
    """The cover's policies, and its covariance estimates."""
    steps = len(episodes[0])

    def bonus(widths):
        return np.interp(widths - alpha / policies, [-1 / horizon, 0], [0, 1]) + xi * np.sqrt(widths)

    plans = [
        least_squares_plan(episodes[: m * each], features, steps, 1, 1 / each, bonus, 0)[0]
        for m in range(policies)
    ]
    seen = np.array([[features[x, a] for x, a, *_ in episode] for episode in episodes[: policies * each]])
    return plans, (np.eye(features.shape[-1])[None] + np.einsum("thi,thj->hij", seen, seen) / each) / policies


def geometric_resampling(vectors, repeats, terms, gamma):
    """Algorithm 28 for one step."""
    identity, estimates = np.eye(len(vectors[0])), []
    for m in range(repeats):
        factors = [identity - 0.5 * (gamma * identity + np.outer(v, v)) for v in vectors[m * terms :][:terms]]
        estimates.append(0.5 * identity + 0.5 * sum(itertools.accumulate(factors, np.matmul)))
    return np.mean(estimates, 0)


def local_bonus(features, inverse, policy, beta):
    forms = quadratic_forms(features, inverse).clip(0)
    return beta * forms + beta * (policy * forms).sum(1, keepdims=True)


def quantile(chances, fraction):
    return np.searchsorted(np.cumsum(chances), fraction, side="right")


def dilated_linear_q(episodes, features, transitions, start, fractions, eta, gamma, beta, repeats, terms):
    """Algorithms 26 and 27. Episode t's simulator reads the uniform numbers fractions[t, row, column]."""
    episodes, (states, actions, _) = each_episode(episodes), features.shape
    steps, inverses, thetas, remembered = len(episodes[0]), [], [], {}

    def policy(t, h, x):
        scores = np.zeros(actions)
        for tau, a in np.ndindex(t, actions):
            scores[a] += features[x, a] @ thetas[tau][h] - bonus(tau, h, x, a)
        return softmax(-eta * scores)

    def bonus(t, h, x, a):
        if (t, h, x, a) not in remembered:
            total = local_bonus(features[[x]], inverses[t][h], policy(t, h, x)[None], beta)[0, a]
            if h + 1 < steps:
                column = 2 * ((h * states + x) * actions + a)
                after = quantile(transitions[x, a], fractions[t, 0, column])
                chosen = quantile(policy(t, h + 1, after), fractions[t, 0, column + 1])
                total += (1 + 1 / steps) * bonus(t, h + 1, after, chosen)
            remembered[t, h, x, a] = total
        return remembered[t, h, x, a]

    for t, episode in enumerate(episodes):
        played = np.array([[policy(t, h, x) for x in range(states)] for h in range(steps)])
        yield played
        vectors = [[] for _ in range(steps)]
        for row in fractions[t, 1 : repeats * terms + 1]:
            x = quantile(start, row[0])
            for h in range(steps):
                a = quantile(played[h, x], row[2 * h + 1])
                vectors[h].append(features[x, a])
                x = quantile(transitions[x, a], row[2 * h + 2])
        inverses.append([geometric_resampling(each, repeats, terms, gamma) for each in vectors])
        thetas.append(
            [
                inverses[t][h] @ features[x, a] * sum(v[2] for v in episode[h:])
                for h, (x, a, *_) in enumerate(episode)
            ]
        )


def dilated_linear_mdp(episodes, choices, features, cover, eta, gamma, beta, repeats, terms):
    """Algorithm 29 with its erratum. `choices` has each episode's (is in S, cover's last step, member)."""
    horizon, episodes = len(episodes.states), each_episode(episodes)
    steps, length, first = len(episodes[0]), 2 * repeats * terms, cover["policies"] * cover["each"]
    plans, covariances = policy_cover(episodes, features, **cover, horizon=horizon)
    yield from (plans[t // cover["each"]] for t in range(first))
    known = [quadratic_forms(features, np.linalg.inv(each)).max(1) <= cover["alpha"] for each in covariances]
    scores = np.zeros(plans[0].shape)
    for begin in range(first, horizon, length):
        policy, epoch = softmax(-eta * scores), range(begin, begin + length)
        for _, last, member in (choices[t] for t in epoch):
            yield np.concatenate([plans[member][: last + 1], policy[last + 1 :]])
        halves = [[t for t in epoch if choices[t][0] == flag] for flag in (True, False)]
        assert len(halves[0]) == len(halves[1])
        vectors = [[features[episodes[t][h][:2]] for t in halves[0]] for h in range(steps)]
        inverses = [geometric_resampling(each, repeats, terms, gamma) for each in vectors]
        b = [local_bonus(features, inverses[h], policy[h], beta) * known[h][:, None] for h in range(steps)]
        for h in range(steps):
            theta, dilated = np.zeros((2, features.shape[-1]))
            for t in halves[1]:
                last, episode = choices[t][1], episodes[t]
                vector = (1 if last < 0 else steps * (h == last)) * features[episode[h][:2]] / len(halves[1])
                theta += vector * sum(visit[2] for visit in episode[h:])
                dilated += vector * sum(
                    (1 + 1 / steps) ** (i - h) * b[i][episode[i][:2]] for i in range(h + 1, steps)
                )
            scores[h] += features @ inverses[h] @ theta - features @ inverses[h] @ dilated - b[h]


def constraints(start, members, lower, upper):
    """Which flows are variables, and the matrices of E q = e and G q ≥ 0 in those."""
    is_open = members[:, :, None, None] & (upper > 0)
    unit = np.zeros((*upper.shape, is_open.sum()))
    unit[is_open] = np.eye(is_open.sum())
    balance, supply = unit.sum((2, 3)), np.zeros(members.shape)
    balance[1:] -= unit.sum((1, 2))[:-1]
    supply[0], mass = start, unit.sum(3, keepdims=True)
    bounds = np.vstack([(unit - lower[..., None] * mass)[is_open], (upper[..., None] * mass - unit)[is_open]])
    return is_open, balance[members], supply[members], bounds[abs(bounds).max(1) > 1e-12]


def mirror_step(previous, losses, rates, polytope, barrier=False, floor=1e-13):
    """argmin ⟨q, losses⟩ + D(q, previous)/rates over the polytope, by SLSQP on the primal problem."""
    is_open, balance, supply, bounds = constraints(*polytope)
    if (polytope[2] == polytope[3]).all():
        # Equal bounds are equalities, which SLSQP wants without repeats.
        extra = null_space(null_space(bounds).T).T
        balance, supply, bounds = (
            np.vstack([balance, extra]),
            np.append(supply, np.zeros(len(extra))),
            bounds[:0],
        )
    old, cost, rate = (
        np.broadcast_to(each, is_open.shape)[is_open]
        for each in (previous, losses[..., None], np.asarray(rates)[..., None])
    )

    def refine(point):
        # In these units the objective's curvature is 1 at the point, and its value 0.
        unit = np.sqrt(rate) * (point if barrier else np.sqrt(point))
        pull = cost + (1 / old - 1 / point if barrier else np.log(point / old)) / rate

        def objective(scaled):
            ratio = scaled * unit / point
            divergence = ratio - 1 - np.log(ratio) if barrier else point * (ratio * np.log(ratio) - ratio + 1)
            slope = (1 - 1 / ratio) / point if barrier else np.log(ratio)
            return (point * (ratio - 1) * pull + divergence / rate).sum(), (pull + slope / rate) * unit

        rules = [
            {"type": "eq", "fun": lambda x: balance @ (x * unit) - supply, "jac": lambda x: balance * unit},
            {"type": "ineq", "fun": lambda x: bounds @ (x * unit), "jac": lambda x: bounds * unit},
        ]
        limits = list(zip(np.maximum(floor, point / 1000) / unit, 1 / unit, strict=True))
        options = {"jac": True, "bounds": limits, "constraints": rules, "options": {"ftol": 1e-14}}
        return minimize(objective, point / unit, method="SLSQP", **options).x * unit

    q = np.zeros(is_open.shape)
    q[is_open] = refine(refine(refine(old)))
    return q


def most_reach(policy, polytope, step, state):
    """The largest q(step, state) of an occupancy measure that follows the policy, as a linear program."""
    is_open, balance, supply, bounds = constraints(*polytope)
    unit = np.zeros((*is_open.shape, is_open.sum()))
    unit[is_open] = np.eye(is_open.sum())
    follows = (unit.sum(3) - policy[..., None] * unit.sum((2, 3))[:, :, None]).reshape(-1, is_open.sum())
    equalities = np.vstack([balance, follows]), np.append(supply, np.zeros(len(follows)))
    return -linprog(-unit[step, state].sum((0, 1)), -bounds, np.zeros(len(bounds)), *equalities).fun


def comp_uob(policy, polytope, step, state):
    start, _, lower, upper = polytope
    f = np.eye(len(start))[state]
    for h in reversed(range(step)):
        best = np.zeros(policy.shape[1:])
        for y, b in np.ndindex(best.shape):
            p = lower[h, y, b].copy()
            for after in np.argsort(-f):
                p[after] += min(upper[h, y, b, after] - p[after], 1 - p.sum())
            best[y, b] = p @ f
        f = (policy[h] * best).sum(1)
    return start @ f


def o_reps(episodes, transitions, start, eta):
    policy = np.full(transitions.shape[:3], 1 / transitions.shape[2])
    q = occupancy(transitions, start, policy)[..., None] * transitions
    polytope = (start, q.sum((2, 3)) > 0, transitions, transitions)
    for episode in each_episode(episodes):
        yield q
        losses = np.zeros(policy.shape)
        for h, (x, a, loss, _) in enumerate(episode):
            losses[h, x, a] = loss / q[h, x, a].sum()
        q = mirror_step(q, losses, eta, polytope)


def reps(episodes, sizes, actions, eta, gamma, width, barrier=False):
    """UOB-REPS or its log-barrier form on layers of these sizes. Yields q and the rates."""
    horizon, steps, states = len(episodes.states), len(sizes), max(sizes)
    layers = np.arange(states)[None] < np.array([*sizes, 1])[:, None]
    is_open = np.broadcast_to(layers[1:, None, None], (steps, states, actions, states))
    q = is_open * layers[:-1, :, None, None] * 1.0
    q /= q.sum((1, 2, 3), keepdims=True)
    polytope = (np.eye(states)[0], layers[:-1], np.zeros(q.shape), is_open * 1.0)
    counts, before, log = (
        np.zeros(q.shape),
        np.zeros(q.shape[:3]),
        np.log(horizon * layers.sum() * actions / 0.05),
    )
    rates, thresholds = before + eta, before + 2 * actions * np.array(sizes)[:, None, None]

    def upper_bound(h, x, a):
        policy = (q.sum(3) + 1e-300) / (q.sum(3) + 1e-300).sum(2, keepdims=True)
        return policy[h, x, a] * comp_uob(policy, polytope, h, x)

    for episode in each_episode(episodes):
        yield q, rates.copy()
        losses = np.zeros(before.shape)
        for h, (x, a, loss, after) in enumerate(episode):
            losses[h, x, a] = loss / (upper_bound(h, x, a) + gamma)
            counts[h, x, a, after] += 1
        visits = counts.sum(3, keepdims=True)
        if any(visits[h, x, a, 0] >= max(1, 2 * before[h, x, a]) for h, (x, a, *_) in enumerate(episode)):
            before, mean, n = visits[..., 0], counts / np.maximum(visits, 1), np.maximum(visits - 1, 1)
            radius = np.where(visits > 0, width * (2 * np.sqrt(mean * log / n) + 14 * log / (3 * n)), 1)
            polytope = (*polytope[:2], (mean - radius).clip(0), (mean + radius).clip(max=1) * is_open)
        q = mirror_step(q, losses, rates, polytope, barrier)
        for pair in np.ndindex(rates.shape) if barrier else ():
            if layers[pair[:2]] and 1 / upper_bound(*pair) >= thresholds[pair]:
                thresholds[pair] = 2 / upper_bound(*pair)
                rates[pair] *= np.exp(1 / (7 * np.log(horizon)))
