"""A study: several learners, one environment, many runs."""

import os
from collections.abc import Sequence, Sized
from contextlib import ExitStack

import numpy as np

from jaxbandits.core.checks import whole_number
from jaxbandits.core.comparators import Comparator
from jaxbandits.core.environment import Environment
from jaxbandits.core.errors import InputError, one_of
from jaxbandits.core.module import describe
from jaxbandits.core.streams import seed_key_data
from jaxbandits.engine.backends.choice import Request
from jaxbandits.engine.precision import PRECISIONS
from jaxbandits.engine.runner import available_cores
from jaxbandits.results.folder import Folder
from jaxbandits.results.layout import Study
from jaxbandits.results.result import Result
from jaxbandits.study import hosts
from jaxbandits.study.learners import Learners, labelled, require_fit
from jaxbandits.study.runner import Conductor
from jaxbandits.study.stopping import until_precise

MAX_RUNS = 10**9
MAX_CHECKPOINTS = 10_000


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
        keep_curves: How many runs keep their whole curve. All keep their final regret.
        precision: "float32", "float64" or "auto". float32 is refused where it would be inaccurate.
        out: A folder for `result.nc`, and for finished blocks as the study goes. The same call resumes
            from those, and plays only runs and learners that are new. Another study's folder is refused.
        progress: Whether to draw a progress bar; by default, if standard error is a terminal.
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
    horizon, runs = whole_number("horizon", horizon, 1), whole_number("runs", runs, 1, MAX_RUNS)
    seed_key_data(seed)
    rounds, lineup = _checkpoints(checkpoints, horizon), labelled(learners)
    one_of("precision", precision, PRECISIONS)
    conductor = Conductor(
        lineup,
        env,
        comparator,
        Request.of(backend, device),
        precision,
        whole_number("keep_curves", keep_curves, 0),
        available_cores() if threads is None else whole_number("threads", threads, 1, 4096),
        None if block_size is None else whole_number("block_size", block_size, 1),
        progress,
        is_stored=out is not None,
    )
    if out is not None or not isinstance(env, Environment):
        require_fit(lineup, env, horizon, comparator)
    study = Study(
        describe(env), env.units.kind, str(comparator or env.comparator), horizon, runs, int(seed), rounds
    )
    with ExitStack() as locks:

        def open_folder() -> int:
            conductor.folder = None if out is None else locks.enter_context(Folder.locked(out))
            return conductor.folder.finished_runs if conductor.folder else 0

        finished_runs = hosts.from_leader(open_folder)
        if until_stderr is None:
            return conductor.play(study)
        return until_precise(
            lambda runs: conductor.play(study._replace(runs=runs)),
            max(runs, finished_runs),
            until_stderr,
            whole_number("max_runs", max_runs, 1, MAX_RUNS),
        )


def _checkpoints(asked: Sequence[int] | None, horizon: int) -> np.ndarray:
    if asked is None:
        even = np.ceil(np.arange(1, 101) * horizon / 100)
        return np.union1d(even, np.round(10 ** np.arange(0, np.log10(even[0]), 0.2))).astype(np.int64)
    if not isinstance(asked, Sized) or len(asked) > MAX_CHECKPOINTS:
        raise InputError(
            f"checkpoints must be a list of at most {MAX_CHECKPOINTS:,} rounds, such as [10, 100]."
        )
    return np.unique([horizon, *(whole_number("Each of checkpoints", t, 1, horizon) for t in asked)])
