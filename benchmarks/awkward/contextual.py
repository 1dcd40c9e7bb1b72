"""Scores the contextual learners' defaults on awkward but ordinary worlds.

From the repository's root: python -m benchmarks.awkward.contextual [--calibration] [LEARNER ...]
"""

import numpy as np

from benchmarks.awkward.bandit import HORIZON, contender, even_fractions, log_uniform, main, uneven_losses
from benchmarks.awkward.scoring import Draw
from jaxbandits import contextual, envs

CONTEXTS, POLICIES = 12, 40
# Arms and features. Without features, regression keeps a mean for each context and arm.
SIZES = ((2, 1), (5, 3), (50, 2), (3, 0))
# For each kind of world, how far apart its extreme means may be.
SPANS = {
    "coins": (0.1, 0.8),
    "near 0": (0.04, 0.15),
    "near 1": (0.04, 0.15),
    "predicted": (0.1, 0.8),
    "noisy best": (0.2, 0.8),
    "rare penalty": (0.5, 0.8),
}
KINDS = tuple(SPANS)


def table(kind: str, means: np.ndarray, random: np.random.Generator) -> tuple[np.ndarray, ...]:
    """Each round's context, losses and predictions."""
    visits = -(-HORIZON // CONTEXTS)
    rounds = random.permutation(CONTEXTS * visits)[:HORIZON]
    contexts = rounds % CONTEXTS
    fractions, expected = (
        even_fractions(visits, means.shape, random)[rounds // CONTEXTS, contexts],
        means[contexts],
    )
    if kind == "predicted":
        error = log_uniform(random, 0.003, 0.3)
        predictions = np.clip(means + random.normal(0, error, means.shape), 0, 1)
        return contexts, np.clip(expected + error * (fractions - 0.5), 0, 1), predictions[contexts]
    return contexts, uneven_losses(kind, expected, fractions), np.full(expected.shape, 0.5)


def draw(seed: int, has_regressors: bool = False) -> Draw:
    """Mean losses are linear in the features, and the best policy is listed, as is the true regressor.

    Any 24 seeds in a row give each kind of world at each size.
    """
    random = np.random.default_rng(seed)
    kind, (arms, size) = KINDS[seed % 6], SIZES[(seed + seed // 12) % 4]
    # Some features are skewed, as incomes are.
    features = random.random((CONTEXTS, size or CONTEXTS)) ** random.choice([1, 4], size or CONTEXTS)
    shape = (features - features.mean(0)) @ random.normal(size=(features.shape[1], arms))
    shape += shape.std() * random.normal(0, 0.5, arms)
    span = log_uniform(random, *SPANS[kind])
    low = {"near 0": 0.002, "near 1": 0.998 - span}.get(kind, random.uniform(0.1, 0.9 - span))
    means = low + span * (shape - shape.min()) / np.ptp(shape)

    is_wrong = random.random((POLICIES, CONTEXTS)) < np.linspace(0, 1, POLICIES)[:, None] ** 0.25
    policies = random.permutation(
        np.where(is_wrong, random.integers(arms, size=is_wrong.shape), means.argmin(1))
    )
    scales = 10 ** random.uniform(-4, 4, size)
    offsets = scales * 10 ** random.uniform(-1, 4, size)
    plain = {"policies": policies, "features": features if size else None}
    other = {"policies": policies, "features": offsets + scales * features if size else None}
    if has_regressors:
        rivals = np.where(
            random.random((POLICIES, *means.shape)) < 0.3,
            random.choice(means.ravel(), (POLICIES, *means.shape)),
            means,
        )
        tables = np.concatenate([rivals, means[None]])
        return Draw(
            envs.ContextualBernoulli(losses=means, regressors=tables),
            envs.ContextualBernoulli(rewards=1 - means, regressors=1 - tables),
            1,
        )
    if kind in ("coins", "near 0", "near 1"):
        return Draw(
            envs.ContextualBernoulli(losses=means, **plain),
            envs.ContextualBernoulli(rewards=1 - means, **other),
            1,
        )

    contexts, losses, predictions = table(kind, means, random)
    unit, top = log_uniform(random, 1e-3, 1e3), random.uniform(-3, 3)
    env = envs.ContextualTable(losses=losses, predictions=predictions, contexts=contexts, **plain)
    rescaled = envs.ContextualTable(
        rewards=unit * (top - losses),
        predictions=unit * (top - predictions),
        bounds=(unit * (top - 1), unit * top),
        contexts=contexts,
        **other,
    )
    return Draw(env, rescaled, unit)


SCALES, RIDGES = (30, 100, 300, 1000), (0.03, 0.25, 2)
CONTENDERS = {
    "SquareCB": contender(contextual.SquareCB(), scale=SCALES, ridge=RIDGES),
    "FALCON": contender(contextual.FALCON(), scale=SCALES, ridge=RIDGES),
    "SquareCB/regressors": contender(contextual.SquareCB(), scale=SCALES[1:], rate=(0.2, 0.5, 2)),
    "FALCON/regressors": contender(contextual.FALCON(), scale=(10, *SCALES)),
    "ILTCB": contender(contextual.ILTCB(), psi=(0.3, 3, 30), exploration=(0.01, 0.03, 0.1, 0.3)),
    "Exp4OAR": contender(contextual.Exp4OAR(), rate_scale=(15, 30, 60, 120, 240), mu_scale=(0.04, 0.15, 0.6)),
}
UNIFORM = contextual.ContextualEpsilonGreedy(epsilon=1)

if __name__ == "__main__":
    main(CONTENDERS, UNIFORM, lambda name, seed: draw(seed, name.endswith("regressors")))
