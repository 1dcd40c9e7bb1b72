"""What an expert would write for a chain such as RiverSwim: one Numba loop per algorithm.

Like the package, they store only the moves back, stay and forward, and count regret by exact policy
evaluation. They keep no curves and check for no failures, and they skip the evaluation while the policy
stays the same. `chances` is (states, 2, 3), `gaps` is (steps, states, 2), and value arrays have a spare
entry at each end. Episodes begin in one of the first `starts` states.
"""

import math

import numpy as np

from benchmarks.baselines.compiling import compiled

Table = np.ndarray


@compiled
def evaluate(
    right: Table, chances: Table, gaps: Table, starts: int, ahead: Table, here: Table, regrets: Table
) -> None:
    """Writes the regret, from each first state, of the policy that swims right with the chances `right`."""
    ahead[:] = 0
    for step in range(len(gaps) - 1, -1, -1):
        # The other states cannot have been reached yet.
        for state in range(min(step + starts, len(chances))):
            back, stay, forward, rows = ahead[state], ahead[state + 1], ahead[state + 2], chances[state]
            first = gaps[step, state, 0] + rows[0, 0] * back + rows[0, 1] * stay + rows[0, 2] * forward
            second = gaps[step, state, 1] + rows[1, 0] * back + rows[1, 1] * stay + rows[1, 2] * forward
            here[state + 1] = first + right[step, state] * (second - first)
        ahead, here = here, ahead
    for state in range(starts):
        regrets[state] = ahead[state + 1]


@compiled
def greedy(first: float, second: float) -> float:
    return 0.5 if first == second else 1.0 * (second > first)


@compiled
def move(right: float, chances: Table, state: int) -> tuple[int, int]:
    action = int(np.random.random() < 0.5) if right == 0.5 else int(right)
    fraction, row = np.random.random(), chances[state, action]
    return action, int(fraction >= row[0]) + int(fraction >= row[0] + row[1])


@compiled
def confidence(most: float, count: float, actions: int) -> float:
    """As in our learners, the logarithm is read off a float32's bits."""
    bits = np.float32(1 / (actions * count)).view(np.int32)
    return max(most + (bits - (127 << 23)) * (math.log(2) / 2**23), most / 10)


@compiled
def shortfall(rows: Table, terms: Table, back: float, stay: float, forward: float) -> float:
    """Bernstein's bound. `terms` are a pair's mean loss, its variance, the shrinkage and the width."""
    mean = rows[0] * back + rows[1] * stay + rows[2] * forward
    variance = terms[1] + rows[0] * back**2 + rows[1] * stay**2 + rows[2] * forward**2 - mean**2
    return terms[2] * (terms[0] + mean) - np.sqrt(terms[3] * max(variance, 0))


@compiled
def ucbvi(chances: Table, rewards: Table, gaps: Table, starts: int, horizon: int, most: float) -> float:
    steps, states, _ = gaps.shape
    counts, visits, totals = np.zeros((states, 2, 3)), np.zeros((states, 2)), np.zeros((states, 2))
    products, model, terms = np.zeros((states, 2)), np.zeros((states, 2, 3)), np.zeros((states, 2, 4))
    terms[:, :, 0], terms[:, :, 2] = -1e30, 1
    right, ahead, here = np.full((steps, states), -1.0), np.zeros(states + 2), np.zeros(states + 2)
    regret, each = 0.0, np.zeros(starts)
    for _ in range(horizon):
        ahead[:], is_new = 0, False
        for step in range(steps - 1, -1, -1):
            top = ahead[1:-1].max()
            for state in range(states):
                back, stay, forward = top - ahead[state], top - ahead[state + 1], top - ahead[state + 2]
                first = 1 + top - shortfall(model[state, 0], terms[state, 0], back, stay, forward)
                second = 1 + top - shortfall(model[state, 1], terms[state, 1], back, stay, forward)
                here[state + 1], choice = min(max(first, second), steps - step), greedy(first, second)
                is_new |= choice != right[step, state]
                right[step, state] = choice
            ahead, here = here, ahead
        if is_new:
            evaluate(right, chances, gaps, starts, ahead, here, each)
        state = nearest = furthest = np.random.randint(starts) if starts > 1 else 0
        regret += each[state]
        for step in range(steps):
            action, slot = move(right[step, state], chances, state)
            counts[state, action, slot] += 1
            visits[state, action] += 1
            totals[state, action] += rewards[state, action]
            products[state, action] += rewards[state, action] * (1 - rewards[state, action])
            state, nearest, furthest = state + slot - 1, min(nearest, state), max(furthest, state)
        for state in range(nearest, furthest + 1):
            for action in range(2):
                if visits[state, action]:
                    share = 1 / visits[state, action]
                    mean, own = totals[state, action] * share, terms[state, action]
                    own[0], own[1] = 1 - mean, mean * (1 - mean) - products[state, action] * share
                    m = confidence(most, visits[state, action], 2)
                    own[2], own[3] = 1 / (1 + m * share), 2 * m * share
                    for slot in range(3):
                        model[state, action, slot] = counts[state, action, slot] * share
    return regret


@compiled
def q_ucb(chances: Table, rewards: Table, gaps: Table, starts: int, horizon: int, most: float) -> float:
    steps, states, _ = gaps.shape
    q, visits, right = (
        np.zeros((steps + 1, states, 2)),
        np.zeros((steps, states, 2)),
        np.full((steps, states), 0.5),
    )
    for step in range(steps):
        q[step] = steps - step
    means, variances = np.zeros((steps, states, 2)), np.zeros((steps, states, 2))
    ahead, here, inflation = np.zeros(states + 2), np.zeros(states + 2), (steps + 1) / (2 * steps + 1)
    regret, each, is_new = 0.0, np.zeros(starts), True
    for _ in range(horizon):
        if is_new:
            evaluate(right, chances, gaps, starts, ahead, here, each)
        state, is_new = np.random.randint(starts) if starts > 1 else 0, False
        regret += each[state]
        for step in range(steps):
            action, slot = move(right[step, state], chances, state)
            after = state + slot - 1
            visits[step, state, action] += 1
            count = visits[step, state, action]
            value = min(steps - step - 1, max(q[step + 1, after, 0], q[step + 1, after, 1]))
            rate = (steps + 1) / (steps + count)
            mean, variance = means[step, state, action], variances[step, state, action]
            surprise = steps - step - rewards[state, action] - value - mean
            mean += rate * surprise
            variance += ((count > 1) * surprise**2 - variance) / count
            means[step, state, action], variances[step, state, action] = mean, variance
            m = confidence(most, count, 2)
            bound = mean * count / (count + m) - np.sqrt(2 * m * rate * inflation * variance)
            q[step, state, action] = steps - step - bound
            choice = greedy(q[step, state, 0], q[step, state, 1])
            is_new |= choice != right[step, state]
            right[step, state], state = choice, after
    return regret
