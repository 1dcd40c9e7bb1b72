"""UCBVI and PSRL as tuned Numba loops on a dense MDP that is the same at every step, and starts in state 0.

`chances` is (states, actions, states), and `gaps` and policies are (steps, states, actions). Regret comes
from exact policy evaluation, which reads only the actions that the policy takes, and is skipped while the
policy stays the same.
"""

import math
from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.random import Generator

from benchmarks.baselines.chains import confidence
from benchmarks.baselines.compiling import compiled, inlined
from benchmarks.baselines.matrices import multiply
from benchmarks.baselines.sampling import gamma, select_row

Table = np.ndarray
# The value of a pair that has not been visited. Fast maths allows no infinity.
_UNSEEN = 1e30


@inlined
def _evaluate(policy: Table, chances: Table, gaps: Table, values: Table, states: int, actions: int) -> float:
    """The policy's regret. `values` is scratch space, with a row of zeros after the last step."""
    for step in range(len(gaps) - 1, -1, -1):
        for state in range(states if step else 1):
            value = 0.0
            for action in range(actions):
                if policy[step, state, action]:
                    ahead = gaps[step, state, action]
                    for after in range(states):
                        ahead += chances[state, action, after] * values[step + 1, after]
                    value += policy[step, state, action] * ahead
            values[step, state] = value
    return values[0, 0]


@inlined
def _make_greedy(policy: Table, step: int, q: Table, values: Table, states: int, actions: int) -> bool:
    """Writes one step's policy, which shares ties, and its values. Returns whether the policy changed."""
    is_new = False
    for state in range(states):
        best = q[state, 0]
        for action in range(1, actions):
            best = max(best, q[state, action])
        ties = 0
        for action in range(actions):
            ties += q[state, action] == best
        share = 1 / ties
        for action in range(actions):
            chance = share if q[state, action] == best else 0.0
            is_new |= chance != policy[step, state, action]
            policy[step, state, action] = chance
        values[state] = best
    return is_new


@inlined
def _reward(mean: float, is_noisy: bool) -> float:
    return 1.0 * (np.random.random() < mean) if is_noisy else mean


@cache
def ucbvi(states: int, actions: int) -> Callable[..., float]:
    @compiled
    def run(chances: Table, rewards: Table, is_noisy: bool, gaps: Table, horizon: int, most: float) -> float:
        """One pass over a visited pair's counts gives both moments. Other pairs' counts are not read."""
        steps = len(gaps)
        counts = np.zeros((states, actions, states))
        visits = np.zeros((states, actions))
        totals = np.zeros((states, actions))
        squares = np.zeros((states, actions))
        shares = np.zeros((states, actions))
        losses = np.zeros((states, actions))
        noises = np.zeros((states, actions))
        shrinkages = np.zeros((states, actions))
        widths = np.zeros((states, actions))
        q = np.zeros((states, actions))
        policy = np.zeros(gaps.shape)
        scratch = np.zeros((steps + 1, states))
        values = np.zeros(states)
        shortfalls = np.zeros(states)
        regret = each = 0.0
        for _ in range(horizon):
            values[:] = 0
            is_new = False
            for step in range(steps - 1, -1, -1):
                cap = steps - step - 1.0
                top = min(values.max(), cap)
                for state in range(states):
                    shortfalls[state] = top - min(values[state], cap)
                for state in range(states):
                    for action in range(actions):
                        if not visits[state, action]:
                            q[state, action] = _UNSEEN
                            continue
                        first = second = 0.0
                        for after in range(states):
                            term = counts[state, action, after] * shortfalls[after]
                            first += term
                            second += term * shortfalls[after]
                        mean = first * shares[state, action]
                        variance = noises[state, action] + second * shares[state, action] - mean * mean
                        bound = shrinkages[state, action] * (losses[state, action] + mean)
                        q[state, action] = (
                            1 + top - bound + math.sqrt(widths[state, action] * max(variance, 0))
                        )
                is_new |= _make_greedy(policy, step, q, values, states, actions)
            if is_new:
                each = _evaluate(policy, chances, gaps, scratch, states, actions)
            regret += each
            state = 0
            for step in range(steps):
                action = select_row(policy[step, state], 1.0)
                pair = (state, action)
                reward = _reward(rewards[pair], is_noisy)
                after = select_row(chances[pair], 1.0)
                counts[state, action, after] += 1
                visits[pair] += 1
                totals[pair] += reward
                squares[pair] += reward * reward
                share = shares[pair] = 1 / visits[pair]
                losses[pair] = 1 - totals[pair] * share
                noises[pair] = squares[pair] * share - (totals[pair] * share) ** 2
                level = confidence(most, visits[pair], actions)
                shrinkages[pair] = 1 / (1 + level * share)
                widths[pair] = 2 * level * share
                state = after
        return regret

    return run


@cache
def psrl(states: int, actions: int) -> Callable[..., float]:
    @compiled
    def run(
        chances: Table,
        rewards: Table,
        is_noisy: bool,
        gaps: Table,
        horizon: int,
        concentration: float,
        prior_mean: float,
        prior_variance: float,
        prior_count: float,
        random: Generator,
    ) -> float:
        steps = len(gaps)
        pairs = states * actions
        shapes = np.full((pairs, states), concentration)
        weights = np.full(pairs, prior_count)
        sums = np.zeros(pairs)
        squares = np.zeros(pairs)
        means = np.zeros(pairs)
        scales = np.zeros(pairs)
        q = np.zeros(pairs)
        q_by_state = q.reshape(states, actions)
        draws = np.empty((pairs, states))
        policy = np.zeros(gaps.shape)
        scratch = np.zeros((steps + 1, states))
        values = np.zeros(states)
        regret = each = 0.0
        for _ in range(horizon):
            for pair in range(pairs):
                total = 0.0
                for after in range(states):
                    draws[pair, after] = gamma(random, shapes[pair, after])
                    total += draws[pair, after]
                scales[pair] = 1 / total
                weight = weights[pair]
                scatter = prior_count * prior_variance + max(squares[pair] - sums[pair] ** 2 / weight, 0)
                spread = math.sqrt(scatter / (2 * weight * max(gamma(random, weight / 2), 1e-26)))
                mean = prior_mean + sums[pair] / weight + spread * random.standard_normal()
                means[pair] = min(max(mean, 0), 1)
            values[:] = 0
            is_new = False
            for step in range(steps - 1, -1, -1):
                multiply(draws, values, q, states)
                for pair in range(pairs):
                    q[pair] = means[pair] + scales[pair] * q[pair]
                is_new |= _make_greedy(policy, step, q_by_state, values, states, actions)
            if is_new:
                each = _evaluate(policy, chances, gaps, scratch, states, actions)
            regret += each
            state = 0
            for step in range(steps):
                action = select_row(policy[step, state], 1.0)
                pair = state * actions + action
                deviation = _reward(rewards[state, action], is_noisy) - prior_mean
                state = select_row(chances[state, action], 1.0)
                shapes[pair, state] += 1
                weights[pair] += 1
                sums[pair] += deviation
                squares[pair] += deviation * deviation
        return regret

    return run
