"""Tuned Numba loops for Exp3 and Tsallis-INF, on Bernoulli mean losses."""

import math

import numpy as np

from benchmarks.baselines.compiling import compiled
from benchmarks.baselines.sampling import select_row


@compiled
def exp3(means: np.ndarray, horizon: int, eta: float, gamma: float) -> float:
    """Exp3-IX, which is Exp3 where `gamma` is 0."""
    weights, mass, loss = np.ones(len(means)), float(len(means)), 0.0
    for _ in range(horizon):
        arm = select_row(weights, mass)
        loss += means[arm]
        if np.random.random() < means[arm]:
            weights[arm] *= math.exp(-eta * mass / (weights[arm] + gamma * mass))
            mass = weights.sum()
            if mass < 1e-90:
                for other in range(len(weights)):
                    weights[other] *= 1e90
                mass *= 1e90
    return loss - horizon * means.min()


@compiled
def exp3_on_tree(means: np.ndarray, horizon: int, eta: float, gamma: float) -> float:
    """`exp3` for many arms. Node n is the sum of nodes 2n and 2n + 1, and the leaves are the weights."""
    depth = math.ceil(math.log2(len(means)))
    first_leaf = 1 << depth
    sums = np.zeros(2 * first_leaf)
    sums[first_leaf : first_leaf + len(means)] = 1
    for parent in range(first_leaf - 1, 0, -1):
        sums[parent] = sums[2 * parent] + sums[2 * parent + 1]
    # Unsigned indices spare Numba its test for negative ones.
    one = np.uint64(1)
    loss = 0.0
    for _ in range(horizon):
        mass = sums[1]
        left = np.random.random() * mass
        node = one
        for _ in range(depth):
            node += node
            is_past = left >= sums[node]
            left -= sums[node] * is_past
            node += np.uint64(is_past)
        mean = means[min(np.int64(node) - first_leaf, len(means) - 1)]
        loss += mean
        if np.random.random() < mean:
            total = sums[node] * math.exp(-eta * mass / (sums[node] + gamma * mass))
            sums[node] = total
            for _ in range(depth):
                total += sums[node ^ one]
                node >>= one
                sums[node] = total
            if total < 1e-90:
                sums *= 1e90
    return loss - horizon * means.min()


@compiled
def tsallis_inf(means: np.ndarray, horizon: int, scale: float) -> float:
    """An arm's weight is 1/dual². Newton's method runs on 1/√mass, which is nearly linear in the shift."""
    arms = len(means)
    weights = np.full(arms, 1 / arms)
    duals = np.full(arms, math.sqrt(arms))
    loss = 0.0
    for t in range(1, horizon + 1):
        arm = select_row(weights, 1.0)
        loss += means[arm]
        if np.random.random() < means[arm]:
            duals[arm] += scale / (2 * math.sqrt(t) * weights[arm])
        shrinkage = math.sqrt(t / (t + 1))
        shift = 0.0
        while True:
            mass = slope = 0.0
            for other in range(arms):
                duals[other] = shrinkage * duals[other] + shift
                root = 1 / duals[other]
                weights[other] = root * root
                mass += root * root
                slope += root * root * root
            if abs(mass - 1) < 1e-6:
                break
            shrinkage = 1.0
            shift = mass * (math.sqrt(mass) - 1) / slope
    return loss - horizon * means.min()
