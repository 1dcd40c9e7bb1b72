"""Gradient searches: over a learner's parameters for the least regret, or an environment's for the most."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import numpy as np
import pandas as pd

from jaxbandits.core.checks import whole_number
from jaxbandits.core.comparators import Comparator
from jaxbandits.core.environment import Environment
from jaxbandits.core.errors import InputError, one_of
from jaxbandits.core.learner import Learner
from jaxbandits.engine.precision import computing_in
from jaxbandits.gradients.bridge import through_host
from jaxbandits.gradients.coordinates import Coordinates
from jaxbandits.gradients.methods import estimate_gradients
from jaxbandits.gradients.objectives import Objective, objective_of
from jaxbandits.gradients.outcome import Search, compare
from jaxbandits.gradients.parameters import ENV, Match
from jaxbandits.gradients.sampling import Sampling
from jaxbandits.study.progress import progress_bar

# Labels of fresh seeds.
_STEP = 1
_CHECK = 2


def _search(
    family: Sequence[Match],
    names: list[str],
    sampling: Sampling,
    objective: Objective,
    over: str,
    direction: int,
    optimizer: Any,
    steps: int,
    progress: bool | None,
) -> Search:
    """Descend on `direction` times the objective, with fresh runs at each step."""
    import optax  # slow to import

    steps = whole_number("steps", steps, 1)
    # A short memory, since gradients fall by orders of magnitude on the way.
    optimizer = optimizer or optax.adam(optax.cosine_decay_schedule(0.4, steps), b1=0.5, b2=0.9)
    if not (hasattr(optimizer, "init") and hasattr(optimizer, "update")):
        raise InputError(
            f"optimizer must be an optax optimiser, such as optax.adam(0.1), but is {optimizer!r}."
        )
    optimizer = optax.with_extra_args_support(optimizer)
    coordinates = {name: Coordinates(family[0].parameter(name), sampling.horizon) for name in names}
    is_exact = all(map(sampling.is_exact, family))
    if is_exact:
        sampling = sampling._replace(runs=1)
    elif sampling.runs == 1:
        raise InputError("runs is 1, but play is random here, so the gain would have no interval. Raise it.")

    def decoded(position: dict[str, Any]) -> dict[str, np.ndarray]:
        return {name: each.decode(position[name]) for name, each in coordinates.items()}

    def score(regrets: Sequence[np.ndarray]) -> float:
        return float((np.max if over == "worst" else np.mean)(list(map(objective, regrets))))

    # Dividing by the objective at the start makes a search the same in any units.
    factor = direction / (abs(score(sampling.fresh(_STEP, 0).regrets_of(family))) or 1)

    def evaluate(position: dict[str, Any], own: Sampling) -> tuple[float, dict[str, np.ndarray]]:
        values = decoded(position)
        matches = [match.at(values) for match in family]
        regrets = own.regrets_of(matches)
        counted = [int(np.argmax(list(map(objective, regrets))))] if over == "worst" else range(len(family))
        slopes = [
            estimate_gradients(matches[each], names, own, regrets[each], objective=objective)
            for each in counted
        ]
        gradients = {name: factor * np.mean([slope[name].gradient for slope in slopes], 0) for name in names}
        return factor * score(regrets), {
            name: each.chain(gradients[name], values[name]) for name, each in coordinates.items()
        }

    def estimate(own: Sampling, needed: list[str], inputs: Any) -> tuple[float, dict[str, np.ndarray]]:
        value, gradient = evaluate(inputs[0], own)
        return value, {name: gradient[name] for name in needed}

    position = {name: each.start for name, each in coordinates.items()}
    rows = []
    with computing_in("float64"), progress_bar(str(objective), steps, progress, "steps") as report:
        state = optimizer.init(position)
        for step in range(steps):
            own = sampling.fresh(_STEP, step)
            value, gradient = evaluate(position, own)
            rows.append(
                {"objective": value / factor} | {name: each[()] for name, each in decoded(position).items()}
            )
            # Line searches, such as that of L-BFGS, evaluate the objective themselves.
            extras = {
                "value": value,
                "grad": gradient,
                "value_fn": partial(through_host, partial(estimate, own)),
            }
            updates, state = optimizer.update(gradient, state, position, **extras)
            moved = decoded(jax.tree.map(np.add, position, updates))
            position = {name: each.encode(moved[name]) for name, each in coordinates.items()}
            report(1)
    found = [match.at(decoded(position)) for match in family]
    check = sampling.fresh(_CHECK)
    before, after = (np.array(check.regrets_of(matches)) for matches in (family, found))
    return Search(
        learner=found[0].learner,
        env=found[0].env if len(found) == 1 else tuple(match.env for match in found),
        values={name: value if value.ndim else float(value) for name, value in decoded(position).items()},
        objective=f"{over} {objective}" if len(family) > 1 else str(objective),
        history=pd.DataFrame(rows).rename_axis("step"),
        is_exact=is_exact,
        **compare(score, before, after, direction),
    )


def tune(
    learner: Learner,
    env: Environment | Sequence[Environment],
    wrt: str | Sequence[str] | None = None,
    *,
    horizon: int,
    runs: int = 10_000,
    seed: int = 0,
    objective: str | Objective = "mean",
    over: str = "average",
    optimizer: Any = None,
    steps: int = 60,
    comparator: Comparator | None = None,
    backend: str = "auto",
    device: str = "auto",
    progress: bool | None = None,
) -> Search:
    """Find hyperparameters of locally least regret, starting from the learner's own.

    Args:
        env: An environment, or a list of them.
        wrt: The learner's real fields to tune, such as ["eta"] or ["base.eta"]; by default, all.
        runs: The runs behind each step, and behind the final comparison on fresh seeds.
        objective: "mean", `jb.Quantile(level)` or `jb.CVaR(level)`.
        over: "average" or "worst": how a list of environments is combined.
        optimizer: Any optax optimiser; by default Adam, with a rate that decays from 0.4. It moves a
            positive parameter's logarithm.

    Example:
        >>> env = jb.envs.Bernoulli(rewards=[0.4, 0.6])
        >>> jb.tune(jb.bandits.UCB1(), env, wrt=["c"], horizon=100, runs=500, steps=10).learner.c < 1
        True
    """
    one_of("over", over, ("average", "worst"))
    family = [Match(learner, each) for each in (env if isinstance(env, Sequence) and env else [env])]  # type: ignore[arg-type]
    sampling, *_ = [Sampling.of(match, horizon, runs, seed, comparator, backend, device) for match in family]
    first, names = family[0].select(wrt, sampling.horizon)
    if any(name.startswith(ENV) for name in names):
        raise InputError("tune's wrt names the learner's fields. For an environment's, use jb.worst_case.")
    family = [match._replace(learner=first.learner) for match in family]
    return _search(family, names, sampling, objective_of(objective), over, 1, optimizer, steps, progress)


def worst_case(
    learner: Learner,
    env: Environment,
    wrt: str | Sequence[str] | None = None,
    *,
    horizon: int,
    runs: int = 10_000,
    seed: int = 0,
    objective: str | Objective = "mean",
    optimizer: Any = None,
    steps: int = 60,
    comparator: Comparator | None = None,
    backend: str = "auto",
    device: str = "auto",
    progress: bool | None = None,
) -> Search:
    """Find an instance of locally greatest regret, starting from `env`. The options are those of `tune`.

    Args:
        wrt: The environment's real fields to move within their ranges, such as ["rewards"]. By default,
            its values and transitions.

    Example:
        >>> env = jb.envs.Bernoulli(rewards=[0.49, 0.5])
        >>> jb.worst_case(jb.bandits.UCB1(), env, horizon=100, runs=500, steps=10).gain > 0
        True
    """
    sampling = Sampling.of(Match(learner, env), horizon, runs, seed, comparator, backend, device)
    match, names = Match(learner, env).select(wrt, sampling.horizon, prefix=ENV)
    return _search(
        [match], names, sampling, objective_of(objective), "average", -1, optimizer, steps, progress
    )
