"""A study: several learners, one environment, many runs."""

import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import Any

from jaxbandits.core.comparators import Comparator
from jaxbandits.core.environment import Environment
from jaxbandits.results.result import Result
from jaxbandits.study import hosts
from jaxbandits.study.arguments import Options, Study
from jaxbandits.study.failures import NumericalError
from jaxbandits.study.learners import Learners
from jaxbandits.study.runner import StudyRunner
from jaxbandits.study.store import locked


def simulate(
    learners: Learners,
    env: Environment,
    horizon: int,
    runs: int = 1,
    seed: int = 0,
    *,
    backend: str = "auto",
    device: str = "auto",
    comparator: Comparator | None = None,
    checkpoints: Sequence[int] | None = None,
    record: Mapping[str, Any] | None = None,
    keep_curves: int = 100,
    precision: str = "auto",
    out: str | os.PathLike[str] | None = None,
    progress: bool | None = None,
    threads: int | None = None,
    block_size: int | None = None,
    until_stderr: float | None = None,
    max_runs: int = 10_000_000,
) -> Result:
    """Estimate each learner's regret from independent runs. All learners meet the same random worlds.

    After `jax.distributed.initialize()`, call it on every process. They share the runs, and each returns
    the whole result.

    Args:
        learners: A learner, a list, a dictionary from labels to learners, or a `sweep`.
        env: The environment.
        horizon: Rounds per run; in an MDP, episodes.
        runs: The number of runs. Run r depends on `seed` and r alone.
        seed: A whole number below 2⁶⁴.
        backend: "fused", "xla", or "auto", which takes the fused one wherever it can.
        device: "cpu", "gpu", "tpu", or "auto", which takes a GPU if the study is large enough to gain
            from it. The fused back end gives the same numbers on a CPU and on a GPU.
        comparator: "static", "dynamic", `Switches(count)` or `Fixed(play)`; by default the environment's.
        checkpoints: The rounds at which regret is recorded, beside the last. By default there are 100
            evenly spaced ones, and five per decade before those.
        record: Other quantities to measure at the checkpoints, by name. Each is one of `jb.metrics`, or a
            function from a `jb.metrics.Step` to an array.
        keep_curves: How many runs keep their whole curve. All keep their final regret.
        precision: "float32", "float64" or "auto". float32 is refused where it would be inaccurate.
        out: A folder for `result.nc`, and for finished blocks as the study goes. The same call resumes
            from those, and plays only runs and learners that are new. Another study's folder is refused.
        progress: Whether to draw a progress bar; by default, if standard error is a terminal. Unless
            it is False, a learner that will take over a minute is named there, with an estimate of its time.
        threads: Worker threads on a CPU; by default one per core. Changes no result.
        block_size: The most runs that a fused kernel plays at once. Changes no result.
        until_stderr: If given, `runs` is raised, from 1,000 at least, until every learner's mean has at
            most this standard error.
        max_runs: The most runs that `until_stderr` may ask for. A need for more is refused after a trial.

    Raises:
        InputError: An argument is invalid. Nothing has run.
        NumericalError: A run failed. The other learners have finished, and are in the error and in `out`.

    Example:
        >>> env = jb.envs.Bernoulli(rewards=[0.5, 0.5, 0.6])
        >>> result = jb.simulate([jb.bandits.Exp3(), jb.bandits.UCB1()], env, horizon=1000, runs=1000)
        >>> result.data["final_regret"].shape
        (2, 1000)
    """
    options = Options(
        runs=runs,
        seed=seed,
        backend=backend,
        device=device,
        comparator=comparator,
        checkpoints=checkpoints,
        record=record,
        keep_curves=keep_curves,
        precision=precision,
        progress=progress,
        threads=threads,
        block_size=block_size,
        until_stderr=until_stderr,
        max_runs=max_runs,
    )
    runner = StudyRunner([Study.of(learners, env, horizon, checkpoints, out)], options)
    with ExitStack() as stack:
        if out is not None:
            hosts.from_leader(lambda: stack.enter_context(locked(out)))
        ((result, failures),) = runner.play()
    if failures or result is None:
        raise NumericalError(failures, result)
    return result
