"""The parts of the GPU benchmark. Each yields rows, which are written at once in case it is stopped."""

import json
import math
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import jax
import numpy as np

import jaxbandits as jb
from benchmarks.baselines import textbook
from benchmarks.gpu import cases
from benchmarks.measure import clocked, machine
from benchmarks.worlds import MEANS, arms
from jaxbandits.engine.precision import choose_precision
from jaxbandits.engine.runner import available_cores

Row = dict[str, Any]

PATHS = {
    "cpu": {"backend": "fused", "device": "cpu"},
    "kernel": {"backend": "fused", "device": "gpu"},
    "xla": {"backend": "xla", "device": "gpu"},
    "auto": {},
}
# A size is skipped if it is likely to take longer than the first. A call is repeated for the second.
_LONGEST_CALL, _REPEAT_SECONDS = 3.5, 0.15
# Below this many runs a GPU is not full, so that more runs take hardly longer.
_FULL_GPU = 30_000
_NUMBERS = ["final_regret", "curves", "mean_regret", "stderr"]


def describe_machine() -> Iterator[Row]:
    gpus = [device.device_kind for device in jax.local_devices()] if jax.default_backend() == "gpu" else []
    yield {"machine": machine(), "cores": available_cores(), "gpus": gpus}


def agreement(place: str, processes: str) -> Iterator[Row]:
    """The kernel must give the CPU's numbers. XLA meets the same worlds, and differs by rounding alone."""
    for name, learner in list(cases.CHECKED.items())[int(place) :: int(processes)]:
        env = (
            arms(10).build() if learner.setting in ("experts", "bandit") else jb.testing.small_world(learner)
        )
        study = partial(jb.simulate, learner, env, 200, 2100, progress=False)
        on_cpu = study(**PATHS["cpu"]).data[_NUMBERS]
        yield {"check": f"{name}, kernel", "agrees": study(**PATHS["kernel"]).data[_NUMBERS].equals(on_cpu)}
        final = on_cpu["final_regret"].values[0]
        differences = study(**PATHS["xla"]).data["final_regret"].values[0] - final
        margin = 5 * differences.std() / math.sqrt(len(differences)) + 1e-5 * abs(final.mean())
        yield {"check": f"{name}, xla", "agrees": bool(abs(differences.mean()) <= margin)}


def gradients() -> Iterator[Row]:
    """Under `jit`, the estimate runs inside a callback of a program that is itself on the GPU."""

    def by_differences(path: str) -> Any:
        def regret(eta: float) -> jax.Array:
            return jb.expected_regret(
                jb.bandits.Exp3(eta=eta), arms(10).build(), *cases.GRADIENT_SIZE, **PATHS[path]
            )

        return jax.jit(jax.grad(regret))(0.007)

    def in_reverse(path: str) -> Any:
        def regret(means: jax.Array) -> jax.Array:
            env = jb.envs.Gaussian(losses=means, sigma=0.1, bounds=(0, 1))
            return jb.expected_regret(jb.experts.Hedge(), env, 100, 2000, **PATHS[path])

        return jax.jit(jax.grad(regret))(np.linspace(0.3, 0.7, 20))

    for slope, path, tolerance in (
        (by_differences, "kernel", 0),
        (in_reverse, "auto", 1e-4),
        (by_differences, "xla", 0.02),
    ):
        agrees = np.allclose(slope(path), slope("cpu"), rtol=tolerance, atol=tolerance)
        yield {"check": f"jit(grad) {slope.__name__.replace('_', ' ')}, {path}", "agrees": bool(agrees)}


def _player(case: cases.Case, path: str) -> Callable[[int], tuple[Any, str]]:
    """From a number of runs to their regrets, and where they were played."""
    env = case.world.build()

    def simulated(runs: int) -> tuple[Any, str]:
        options = PATHS[path] | {"precision": case.precision, "progress": False}
        data = jb.simulate(case.learner, env, case.horizon, runs, **options).data
        return data["final_regret"].values[0], data["device"].item()

    def by_the_textbook(runs: int) -> tuple[Any, str]:
        step, field = textbook.STEPS[type(case.learner).__name__]
        precision = choose_precision(case.precision, case.learner, env, case.horizon)
        with jax.enable_x64(precision == "float64"):
            regrets = textbook.regrets(step, MEANS, case.horizon, runs, getattr(case.learner, field))
        return np.asarray(regrets), jax.local_devices()[0].device_kind

    return by_the_textbook if path == "textbook" else simulated


def speeds(path: str) -> Iterator[Row]:
    """Whole calls, from the arguments to the result on the host: the first, and the best of the next."""
    is_rival = path in ("xla", "textbook")
    for case in (case for case in cases.TIMED if case.has_rivals or not is_rival):
        play, seconds_per_run = _player(case, path), 0.0
        for runs in cases.RUN_COUNTS:
            if is_rival and 1 < runs < 10**4:
                continue
            if runs * seconds_per_run > _LONGEST_CALL:
                break
            first, (regrets, device) = clocked(partial(play, runs))
            # A long call that follows shorter ones has little or nothing left to compile.
            calls = (
                [first] if first > 1 and runs > 10**5 and not is_rival else [clocked(partial(play, runs))[0]]
            )
            while sum(calls) < _REPEAT_SECONDS and len(calls) < 9:
                calls.append(clocked(partial(play, runs))[0])
            seconds_per_run = min(calls) / max(runs, 1000 if device == "cpu" else _FULL_GPU)
            yield {
                "case": case.label,
                "horizon": case.horizon,
                "path": path,
                "runs": runs,
                "seconds": min(calls),
                "first_call": first,
                "device": device,
                "regret": float(regrets.mean()),
            }


PARTS: dict[str, Callable[..., Iterator[Row]]] = {
    "machine": describe_machine,
    "agreement": agreement,
    "gradients": gradients,
    "speeds": speeds,
}

if __name__ == "__main__":
    _, out, part, *arguments = sys.argv
    with open(out, "a") as file:
        for row in PARTS[part](*arguments):
            print(json.dumps(row), file=file, flush=True)
