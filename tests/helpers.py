import os
import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxbandits as jb
from jaxbandits.engine.backends.choice import Request
from jaxbandits.engine.game import Game
from jaxbandits.engine.history import recorded_run
from jaxbandits.engine.precision import require_float32_suffices

ROOT = Path(__file__).parents[1]
cpu_only = pytest.mark.skipif(jax.default_backend() != "cpu", reason="it tests what happens on a CPU")


class FixedArm(jb.BanditLearner):
    arm: float = 0

    def init(self, problem, key):
        return None

    def act(self, state, context, key):
        return jb.Decision(jnp.int32(self.arm))

    def update(self, state, decision, feedback, key):
        return None


class FixedMix(jb.ExpertLearner):
    weights: object

    def init(self, problem, key):
        return None

    def act(self, state, context, key):
        return jb.Decision(jnp.asarray(self.weights))

    def update(self, state, decision, feedback, key):
        return None


def regrets(*arguments, **options):
    """The final regret of each run of one learner."""
    return jb.simulate(*arguments, **options).data["final_regret"].values[0]


def history(learner, env, horizon, seed=0, comparator=None, run=0):
    """What `rollout` returns, in the caller's precision, from the back end that `simulate` would use."""
    precision = jnp.result_type(float).name
    if precision == "float32":
        require_float32_suffices(learner, env, horizon, "Use the fixture float64.")
    game = Game.of(learner, env, horizon, comparator)
    return recorded_run(game, Request("auto", "cpu"), precision, seed, run)


def rolled_out(learner, env, horizon, seed=0, **options):
    """A rollout in NumPy arrays."""
    return jax.tree.map(np.asarray, jb.rollout(learner, env, jax.random.key(seed), horizon, **options))


def stderr(samples):
    return np.std(samples, ddof=1) / len(samples) ** 0.5


def assert_mean(samples, expected, expected_stderr=0.0):
    margin = 4.5 * np.hypot(stderr(samples), expected_stderr)
    assert abs(np.mean(samples) - expected) <= margin, (np.mean(samples), expected, margin)


def assert_same_mean(first, second):
    assert_mean(first, np.mean(second), stderr(second))


def run_python(code, **environment):
    """The output of `code` in a fresh interpreter."""
    done = subprocess.run(
        [sys.executable, "-c", code], env=os.environ | environment, cwd=ROOT, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout
