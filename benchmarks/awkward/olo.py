"""Awkward but ordinary loss vectors on convex domains, and the scores of the learners' defaults on them.

From the repository's root: python -m benchmarks.awkward.olo [--calibration] [--worlds N] [LEARNER ...]
"""

import numpy as np

import jaxbandits as jb
from benchmarks.awkward.experts import around, contender, main, over_grid
from benchmarks.awkward.scoring import Draw
from jaxbandits import domains, envs, olo

HORIZON, RUNS = 2000, 8
KINDS = ("ball", "box", "simplex", "noise along the mean", "unlike sides", "rare penalty")
# The domains of the generator are symmetric about their origins, where this learner stays.
UNIFORM = olo.GradientDescent(eta=1e-12)


def draw(seed: int) -> Draw:
    """The kind goes round with the seed. Losses are in [−1, 1], and fill from 1% to all of that range."""
    random, kind = np.random.default_rng(seed), KINDS[seed % len(KINDS)]
    size = {"ball": 5, "simplex": 4, "noise along the mean": 2, "rare penalty": 2}.get(kind, 3)
    extent, noise = 10 ** random.uniform(-2, -0.3), 10 ** random.uniform(-1, 1.2)
    means = extent / max(noise, 1) * random.choice([-1, 1], size) * random.uniform(0.3, 1, size)
    sigma = extent * min(noise, 1) * 10 ** random.uniform(-0.5, 0, size)
    unit, stretch = 10 ** random.uniform(-3, 3, 2)
    offset, place = 0.0, random.choice([0, 1, 10])
    domain: domains.ConvexSet = domains.Ball(size)
    moved: domains.ConvexSet = domains.Ball(size, stretch)
    if kind == "simplex":
        domain, moved, stretch = domains.Simplex(size), domains.Simplex(size), 1
        means, offset = means + random.uniform(-0.5, 0.5), unit * place
    elif kind in ("box", "unlike sides"):
        sides = 10 ** random.uniform(-1.5 * (kind == "unlike sides"), 0, size)
        means, sigma = (each * sides.min() / sides for each in (means, sigma))
        sides /= np.linalg.norm(sides)
        domain, moved = (
            domains.Box(-sides, sides),
            domains.Box(*np.outer([place - 1, place + 1], stretch * sides)),
        )
    elif kind == "noise along the mean":
        means[1] = sigma[1] = 0

    def source(unit: float, offset: float) -> jb.Environment:
        bounds = (offset - unit, offset + unit)
        if kind != "rare penalty":
            return envs.Gaussian(losses=offset + unit * means, sigma=unit * sigma, bounds=bounds)
        # The penalties outweigh the first coordinate's usual gain.
        rows = np.random.default_rng(seed)
        table = extent / 50 * (rows.uniform(-1, 1, (HORIZON, size)) - 0.5)
        table[rows.random(HORIZON) < 0.003 + extent / 25, 0] = 1
        return envs.Table(losses=unit * table, bounds=bounds)

    return Draw(
        envs.OnDomain(source(1, 0), domain), envs.OnDomain(source(unit, offset), moved), unit * stretch
    )


STEPS = [0.003, 0.03, 0.3, 3, 30]
NEWTON = {"eta": [1 / 64, 1 / 16, 1 / 4, 1, 4], "correction": around(1 / 4)}
CONTENDERS = {
    "OnlineNewtonStep": contender(olo.OnlineNewtonStep(), **NEWTON),
    "MetaGradBase": contender(olo.MetaGradBase(), eta=NEWTON["eta"]),
    "AdaGrad": contender(olo.AdaGrad(), eta=[1 / 4, 1, 4, 16], correction=around(4)),
    "NewtonMaster": over_grid(olo.NewtonMaster()),
    "GradientMaster": over_grid(olo.GradientMaster()),
    "MetaGradMaster": over_grid(olo.MetaGradMaster()),
    "AdaGradMaster": contender(olo.AdaGradMaster(), rate_scale=[32, 2048], correction=[1 / 256, 1 / 4]),
    "GradientDescent": contender(olo.GradientDescent(), eta=STEPS),
    "OptimisticGradientDescent": contender(olo.OptimisticGradientDescent(), eta=STEPS),
}

if __name__ == "__main__":
    main(CONTENDERS, UNIFORM, draw, HORIZON, RUNS)
