from concurrent.futures import ThreadPoolExecutor

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxbandits as jb
from benchmarks.calibration import precision as hostile
from jaxbandits import bandits
from jaxbandits.engine.precision import choose_precision
from tests.engine.pretend_gpu import pretend
from tests.helpers import FixedArm, FixedMix, assert_mean, cpu_only, regrets, rolled_out


@pytest.mark.parametrize(
    ("learner", "horizon", "expected"),
    [
        (jb.bandits.Exp3(), 10**5, "float32"),
        (jb.bandits.Exp3(), 10**5 + 1, "float64"),
        (jb.experts.Hedge(), 10, "float64"),
    ],
)
def test_default_precision(learner, horizon, expected, arms):
    assert jb.simulate(learner, arms, horizon).data["precision"] == expected


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted(set(jb.bandits.__all__) - {"Uniform"}))
def test_float32_is_unbiased_at_its_longest_horizon(name):
    env, learner = jb.envs.Bernoulli(losses=[0.49, 0.5, 0.55]), getattr(jb.bandits, name)()
    narrow, wide = (
        regrets(learner, env, learner.float32_horizon, 256, precision=precision)
        for precision in ("float32", "float64")
    )
    assert_mean(narrow - wide, 0, expected_stderr=1e-5 * wide.mean())


def assert_little_bias(learner, world, horizon, runs):
    bias = hostile.bias(learner, hostile.worlds(learner.setting, horizon)[world], horizon, runs)
    assert not bias.is_too_large and bias.stderr < 0.05, f"{world}: {bias}"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("learner", "world", "horizon"),
    [
        (bandits.KLUCB(), "one perfect", 100_000),
        (bandits.Discounted(), "one perfect", 10_000),
        (bandits.Discounted(bandits.IMED()), "near 1", 10_000),
    ],
    ids=repr,
)
def test_float32_has_little_bias_near_one(learner, world, horizon):
    assert_little_bias(learner, world, horizon, 64)


@pytest.mark.slow
@pytest.mark.parametrize(
    "learner",
    [
        bandits.KLUCB(),
        bandits.IMED(),
        bandits.Thompson(),
        bandits.GLRKLUCB(),
        bandits.SlidingWindow(),
        bandits.Discounted(),
        bandits.Discounted(bandits.Thompson()),
        bandits.Exp3(),
        jb.contextual.Exp4(),
        jb.linear.OFUL(),
        jb.mdp.QUCB(),
    ],
    ids=repr,
)
def test_float32_has_little_bias_in_hostile_worlds(learner):
    for world in ("one perfect", "nearer 1", "near 0"):
        assert_little_bias(learner, world, learner.float32_horizon, 64)


@pytest.mark.slow
def test_ucbvis_variance_keeps_its_digits_when_rewards_are_steady_near_one():
    assert_little_bias(jb.mdp.UCBVI(), "steady", 10_000, 256)


def test_a_discounted_mean_does_not_stall():
    env = jb.envs.Table(rewards=np.r_[0.0, np.ones(19_999)][:, None])
    high, low = rolled_out(bandits.Discounted(gamma=0.999), env, 20_000).final_state.means
    weights = 0.999 ** np.arange(20_000)
    assert 1 - float(high[0]) - float(low[0]) == pytest.approx(weights[-1] / weights.sum(), rel=0.01)


class Subclass(bandits.UCB1):
    pass


class OptsIn(bandits.UCB1):
    gains_from_float32 = True


class InheritsItsChoice(OptsIn):
    pass


class OwnWrapper(bandits.SlidingWindow):
    pass


class OwnWorld(jb.envs.Bernoulli):
    pass


class WorldThatOptsIn(jb.envs.Bernoulli):
    gains_from_float32 = True


@pytest.mark.parametrize(
    ("learner", "expected"),
    [
        (FixedArm(), "float64"),
        (Subclass(), "float64"),
        (OwnWrapper(), "float64"),
        (jb.reductions.Restart(bandits.Discounted(Subclass()), period=5), "float64"),
        (bandits.Corral([OptsIn(), Subclass()], feedback="played"), "float64"),
        (OptsIn(), "float32"),
        (InheritsItsChoice(), "float32"),
        (bandits.Corral([bandits.Discounted(OptsIn()), bandits.Exp3()], feedback="played"), "float32"),
    ],
    ids=repr,
)
def test_a_users_class_gets_64_bits_unless_it_opts_in(learner, expected, arms):
    assert choose_precision("auto", learner, arms, 100) == expected
    assert choose_precision("auto", learner, arms, 10**6) == "float64"
    assert choose_precision("float32", learner, arms, 10**5) == "float32"


@pytest.mark.parametrize(
    ("env", "expected"),
    [
        (OwnWorld(rewards=[0.4, 0.6]), "float64"),
        (jb.envs.Corrupted(OwnWorld(rewards=[0.4, 0.6]), budget=3), "float64"),
        (jb.envs.Adaptive(losses=lambda past: past.recent.mean(0), arms=3), "float64"),
        (jb.envs.RandomInstance(lambda key: jb.envs.Bernoulli(rewards=[0.4, 0.6])), "float64"),
        (WorldThatOptsIn(rewards=[0.4, 0.6]), "float32"),
        (jb.envs.BetaBernoulli(), "float32"),
        (jb.envs.PunishFavourite(arms=3), "float32"),
        (jb.envs.Exp3Trap(), "float32"),
    ],
    ids=lambda value: value if isinstance(value, str) else type(value).__name__,
)
def test_so_does_a_users_world_or_function(env, expected):
    assert choose_precision("auto", bandits.UCB1(), env, 100) == expected


def test_a_users_integers_have_64_bits(arms):
    class Cubes(FixedArm):
        def init(self, problem, key):
            return jnp.zeros((), int)

        def act(self, state, context, key):
            return jb.Decision(jnp.where(state**3 >= 0, 1, 0))

        def update(self, state, decision, feedback, key):
            return state + 1

    assert regrets(Cubes(), arms, 3000) == 0


@cpu_only
def test_a_users_class_leaves_a_tpu_unless_it_opts_in(arms, monkeypatch):
    pretend("tpu", monkeypatch)
    data = jb.simulate(Subclass(), arms, 100).data
    assert (data["precision"], data["backend"], data["device"]) == ("float64", "fused", "cpu")
    assert choose_precision("auto", OptsIn(), arms, 100) == "float32"


@pytest.mark.parametrize("backend", ["fused", "xla"])
def test_regret_accumulates_without_drift(backend, arms):
    options = {"backend": backend, "precision": "float32"}
    assert regrets(FixedArm(0), arms, 10**5, **options) == pytest.approx(40_000, rel=1e-7)
    env = jb.envs.Table(losses=np.resize([[0.9, 0.1], [0.1, 0.9001]], (10**5, 2)))
    assert regrets(FixedArm(1), env, 10**5, **options) == pytest.approx(5, abs=0.005)


@pytest.mark.slow
def test_a_long_horizon_is_right():
    env = jb.envs.Bernoulli(losses=[0.4, 0.5])
    assert regrets(FixedMix([0.0, 1.0]), env, 3 * 10**7) == pytest.approx(3e6, rel=1e-12)
    # With a small rate, Exp3 follows the logistic curve, whose regret is ln 2/η.
    assert_mean(regrets(jb.bandits.Exp3(eta=1e-5), env, 2 * 10**7, 8), np.log(2) * 1e5)


def test_hedge_is_right_where_float32_was_not():
    env, rounds = jb.envs.Table(losses=np.tile([0.7, 0.701], (10**5, 1))), np.arange(10**5)
    expected = (0.001 / (1 + np.exp(0.05 * 0.001 * rounds))).sum()
    assert regrets(jb.experts.Hedge(eta=0.05), env, 10**5) == pytest.approx(expected, rel=1e-9)


def test_the_callers_settings_are_neither_read_nor_changed(arms):
    def study(wide):
        with jax.enable_x64(wide):
            data = jb.simulate([jb.bandits.Exp3(), jb.experts.Hedge()], arms, 100, 10).data
            assert jax.config.jax_enable_x64 == wide
            return data

    with ThreadPoolExecutor(2) as pool:
        assert next(studies := pool.map(study, [False, True])).identical(next(studies))
    assert not jax.config.jax_enable_x64


def test_float32_is_refused_where_it_would_be_wrong(arms):
    with pytest.raises(jb.InputError, match="jax_enable_x64"):
        rolled_out(jb.bandits.Exp3(), arms, 10**6)
    with pytest.raises(jb.InputError, match="precision"):
        jb.simulate(jb.experts.Hedge(), arms, 10**5, precision="float32")
    with jax.enable_x64(True):
        chex.assert_type(rolled_out(jb.bandits.Exp3(), arms, 10**5 + 1).regret, np.float64)


def test_matrix_products_keep_full_precision(arms):
    class Multiplies(jb.bandits.Uniform):
        def update(self, state, decision, feedback, key):
            return jax.numpy.eye(3) @ state

    assert "HIGHEST" in str(
        jax.make_jaxpr(lambda key: jb.rollout(Multiplies(), arms, key, 2))(jax.random.key(0))
    )


def test_values_far_smaller_than_their_bounds_get_float64():
    env = jb.envs.Gaussian(losses=[4, 6], sigma=0.1, bounds=(0, 1e9))
    np.testing.assert_allclose(regrets(jb.bandits.UCB1(c=0), env, 100, 10), 2)
