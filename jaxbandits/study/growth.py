"""One study at each of several horizons."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jaxbandits.core.checks import whole_number
from jaxbandits.core.environment import Environment
from jaxbandits.core.errors import InputError
from jaxbandits.core.module import describe
from jaxbandits.engine.devices import platform_of
from jaxbandits.results.folder import claim_for_horizons
from jaxbandits.results.growth import Growth
from jaxbandits.study.hosts import from_leader
from jaxbandits.study.learners import Learners, labelled, require_fit
from jaxbandits.study.simulate import simulate


def folder_for(out: str | os.PathLike[str], horizon: int) -> Path:
    return Path(out) / f"horizon-{horizon}"


def claim_family(out: str | os.PathLike[str], learners: Learners, env: Environment, comparator: Any) -> None:
    """Each horizon's folder guards itself. This guards what they have in common."""
    facts = {"environment": describe(env), "comparator": str(comparator)}
    facts |= {f"learner {label!r}": describe(learner) for label, learner in labelled(learners).items()}
    from_leader(lambda: claim_for_horizons(Path(out), facts))


def growth(
    learners: Learners,
    env: Environment,
    horizons: Sequence[int],
    runs: int = 1000,
    seed: int = 0,
    *,
    out: str | os.PathLike[str] | None = None,
    **options: Any,
) -> Growth:
    """How regret grows with the horizon. Each horizon has its own study, so defaults are tuned to each.

    Args:
        out: A folder that gets a folder for each horizon.
        options: Those of `simulate`.

    Example:
        >>> env = jb.envs.Bernoulli(rewards=[0.4, 0.6])
        >>> jb.growth(jb.bandits.Uniform(), env, [100, 400]).summary()["exponent"].round(1).tolist()
        [1.0]
    """
    horizons = sorted({whole_number("Each of horizons", each, 1) for each in np.ravel(horizons).tolist()})
    if len(horizons) < 2:
        raise InputError(f"horizons must hold two or more different numbers, but is {horizons}.")
    if out is not None:
        platform_of(options.get("device", "auto"))
        require_fit(learners, env, horizons[-1], options.get("comparator"))
        claim_family(out, learners, env, options.get("comparator"))
    # The longest comes first, since a world or a learner that refuses any horizon refuses that one.
    return Growth(
        [
            simulate(learners, env, horizon, runs, seed, out=out and folder_for(out, horizon), **options)
            for horizon in reversed(horizons)
        ]
    )
