import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxbandits as jb
from jaxbandits.core.module import in_precision
from jaxbandits.engine.game import Game
from jaxbandits.experts import Hedge, MsMwC
from jaxbandits.gradients.autodiff import gradients_by_run
from jaxbandits_kernels.solvers.simplex import ENTROPY, LOG_BARRIER, TSALLIS
from tests.helpers import assert_mean, regrets

LOSSES = np.random.default_rng(0).uniform([-0.9, -0.1, -0.5, 0.5], [0.6, 0.1, 0.9, 0.9], (107, 4))
TABLE, COINS = jb.envs.Table(losses=LOSSES, bounds=(-1, 1)), jb.envs.Bernoulli(losses=[0.3, 0.5, 0.9])
# Its floor binds, and only some of its rates are capped.
ACTIVE = MsMwC(max_rate=1.0, correction=0.5, floor=0.01, log_factor=3.0, constants="published")


def difference(make, value, direction=1.0, **options):
    """A float64 central difference of `simulate`, where `make` gives the learner and the world."""
    up, down = (
        regrets(*make(value + side * 1e-6 * direction), 107, 50, **options).mean() for side in (1, -1)
    )
    return (up - down) / 2e-6


@pytest.mark.parametrize(
    ("learner", "env", "backend"),
    [
        (Hedge(eta=0.2), COINS, "auto"),
        (Hedge(eta=0.2), COINS, "xla"),
        (MsMwC(max_rate=0.02, correction=32), COINS, "auto"),
        pytest.param(MsMwC(max_rate=0.02, correction=32), COINS, "xla", marks=pytest.mark.slow),
        (ACTIVE, TABLE, "auto"),
        pytest.param(ACTIVE, TABLE, "xla", marks=pytest.mark.slow),
    ],
)
def test_forward_mode_matches_float64_differences(learner, env, backend):
    names = [name for name, value in vars(learner).items() if isinstance(value, float)]
    found = jb.regret_gradient(learner, env, 107, 50, wrt=names, backend=backend)
    for name in names:
        expected = difference(
            lambda value, name=name: (learner.replace(**{name: value}), env), getattr(learner, name)
        )
        assert found.gradient[name] == pytest.approx(expected, rel=1e-4) and expected != 0
        assert found.method[name] == "forward autodiff"


@pytest.mark.parametrize(
    ("name", "value", "make"),
    [
        ("schedule", np.linspace(1, 0.3, 107), lambda value: (Hedge(schedule=value), COINS)),
        (
            "prior",
            np.linspace(1, 2, 40),
            lambda value: (Hedge(prior=value), jb.envs.Bernoulli(losses=np.linspace(0, 1, 40))),
        ),
        ("env.losses", LOSSES, lambda value: (ACTIVE, TABLE.replace(losses=value))),
        (
            "env.losses",
            LOSSES,
            lambda value: (jb.reductions.Restart(Hedge(), 30), TABLE.replace(losses=value)),
        ),
    ],
)
def test_reverse_mode_matches_float64_differences(name, value, make):
    direction = np.random.default_rng(1).normal(size=value.shape)
    found = jb.regret_gradient(*make(value), 107, 50, wrt=name)
    assert (found.gradient[name] * direction).sum() == pytest.approx(
        difference(make, value, direction), rel=1e-4
    )
    assert found.method[name] == "reverse autodiff"


def test_both_modes_give_the_same_standard_error():
    study = (Hedge(eta=0.2, schedule=np.ones(107)), COINS, 107, 100)
    alone, together = (jb.regret_gradient(*study, wrt=names) for names in (["eta"], ["eta", "schedule"]))
    assert alone.method["eta"] != together.method["eta"]
    assert together.stderr["eta"] == pytest.approx(alone.stderr["eta"], rel=1e-8)
    slopes = [jb.regret_gradient(*study, seed, wrt="eta").gradient["eta"] for seed in range(100)]
    assert_mean((slopes - np.mean(slopes)) ** 2, alone.stderr["eta"] ** 2, 0.15 * alone.stderr["eta"] ** 2)


def test_gaussian_means_and_a_wrapped_rate_are_smooth():
    def make(value):
        env = jb.envs.Gaussian(rewards=[0.3, value], sigma=0.4, bounds=(0, 1))
        return jb.reductions.Restart(Hedge(eta=value), period=40), env

    found = jb.regret_gradient(*make(0.6), 107, 50, wrt=["base.eta", "env.rewards"])
    assert set(found.method.values()) == {"forward autodiff"}
    assert found.gradient["base.eta"] + found.gradient["env.rewards"][1] == pytest.approx(
        difference(make, 0.6), rel=1e-4
    )
    assert jax.grad(lambda value: jb.expected_regret(*make(value), 107, 50))(0.6) == pytest.approx(
        difference(make, 0.6), rel=1e-4
    )


def test_a_thousand_experts_on_a_table_need_one_run():
    env = jb.envs.Table(losses=np.random.default_rng(0).random((107, 1000)))
    found = jb.regret_gradient(Hedge(prior=np.ones(1000)), env, 107, 10**8, wrt="prior")
    assert found.gradient["prior"].argmin() in env.losses.sum(0).argsort()[:20]
    assert abs(found.gradient["prior"].sum()) < 1e-10 and not found.stderr["prior"].any()


@pytest.mark.slow
def test_reverse_memory_grows_as_the_root_of_the_horizon(float64):
    def working_bytes(horizon):
        learner, env = Hedge(prior=np.ones(200)), jb.envs.Bernoulli(losses=np.linspace(0, 1, 200))
        game = in_precision(Game.of(learner, env, horizon, None), "float64")
        compiled = gradients_by_run.lower(
            game, np.zeros(2, np.uint32), np.zeros(8, np.uint32), (1,)
        ).compile()
        return compiled.memory_analysis().temp_size_in_bytes

    assert working_bytes(10**6) < 11 * working_bytes(10**4)


@pytest.mark.parametrize("floor", [pytest.param(0.0, marks=pytest.mark.slow), 0.1])
@pytest.mark.parametrize(
    "regulariser", [ENTROPY, LOG_BARRIER, TSALLIS], ids=["entropy", "log barrier", "tsallis"]
)
def test_implicit_derivatives_of_the_solvers(regulariser, floor, float64):
    @jax.jit
    def step(x):
        return jnp.concatenate(regulariser.step(regulariser.point(x[:4]), x[4:8], x[8:12], floor * x[12]))

    x = jnp.array([0.4, 0.3, 0.15, 0.15, -1, 0.3, 9, 0.2, 0.5, 1, 2, 0.7, 1])
    assert (step(x)[2] == floor) == (floor > 0)
    expected = np.transpose([(step(x + shift) - step(x - shift)) / 2e-4 for shift in 1e-4 * np.eye(13)])
    for jacobian in (jax.jacfwd, jax.jacrev):
        np.testing.assert_allclose(jacobian(step)(x), expected, rtol=1e-5, atol=1e-6)
