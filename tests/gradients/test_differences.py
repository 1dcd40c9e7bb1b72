import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxbandits as jb
from jaxbandits.bandits import UCB1, Exp3
from jaxbandits.envs import Bernoulli
from tests.helpers import assert_mean, regrets, run_python

FIVE_ARMS = Bernoulli(losses=[0.4, 0.5, 0.5, 0.6, 0.6])


def enumerated(eta, means, rounds, estimates=(0, 0)):
    """Exp3's exact expected regret on two arms, of which the first is best, over every trajectory."""
    if not rounds:
        return 0
    weights, total = np.exp(-eta * np.array(estimates)), 0
    for arm, chance in enumerate(weights / weights.sum()):
        if abs(chance) < 1e-12:
            continue
        raised = np.array(estimates) + (np.arange(2) == arm) / chance
        after_loss, after_none = (enumerated(eta, means, rounds - 1, each) for each in (raised, estimates))
        total += chance * (means[arm] - means[0] + means[arm] * after_loss + (1 - means[arm]) * after_none)
    return total


def exact_slopes(eta, means, rounds):
    """In η and in each mean, by complex steps."""
    points = np.array([eta, *means]) + 1e-20j * np.eye(3)
    return np.array([enumerated(point[0], point[1:], rounds).imag / 1e-20 for point in points])


@pytest.mark.parametrize(
    ("eta", "means"), [(0.5, [0.3, 0.6]), (0.0, [0.3, 0.6]), (1e-9, [0.3, 0.6]), (0.5, [0, 1])]
)
def test_agreement_with_every_trajectory_inside_and_on_the_boundary(eta, means):
    found = jb.regret_gradient(Exp3(eta=eta), Bernoulli(losses=means), 6, 400_000, wrt=["eta", "env.losses"])
    table = found.summary()
    assert abs(found.value - enumerated(eta, np.array(means), 6)) < 4 * found.value_stderr
    assert (abs(table["gradient"] - exact_slopes(eta, means, 6)) < 4 * table["stderr"]).all()
    assert (table["stderr"] < 0.06).all() and not table["kink"].any()


@pytest.mark.slow
def test_standard_errors_cover_at_their_nominal_rate():
    truth, env = exact_slopes(0.5, [0.3, 0.6], 6)[0], Bernoulli(losses=[0.3, 0.6])
    found = [jb.regret_gradient(Exp3(eta=0.5), env, 6, 3000, seed) for seed in range(300)]
    covered = np.mean([abs(each.gradient["eta"] - truth) < 1.96 * each.stderr["eta"] for each in found])
    assert abs(covered - 0.95) < 3 * np.sqrt(0.95 * 0.05 / 300)
    assert not any(each.kink["eta"] for each in found)


@pytest.mark.parametrize(
    ("eta", "slope", "stderr"), [(0.01, -2298, 12), (0.03, -700, 13), (0.1, 78, 9), (0.3, 54, 4)]
)
@pytest.mark.slow
def test_exp3_matches_an_independent_prototype(eta, slope, stderr):
    found = jb.regret_gradient(Exp3(eta=eta), FIVE_ARMS, 1000, 20_000)
    assert abs(found.gradient["eta"] - slope) < 3 * np.hypot(found.stderr["eta"], stderr)
    assert found.method == {"eta": "paired differences"} and 0 < found.step["eta"] < eta / 10


def test_hedge_has_the_right_sign_in_a_bernoulli_mean():
    """Autodiff would see the gap widen, but not that the draws then teach Hedge faster."""
    learner, env = jb.experts.Hedge(eta=0.1), Bernoulli(losses=[0.4, 0.5])
    found = jb.regret_gradient(learner, env, 1000, 20_000, wrt="env.losses")
    # The difference of the cumulative losses is a random walk, whose law gives the regret exactly.
    leads = np.arange(-1000, 1001)

    def exact(mean):
        law, total = 1.0 * (leads == 0), 0
        for _ in range(1000):
            total += (mean - 0.4) * (law / (1 + np.exp(0.1 * leads))).sum()
            law = np.convolve(law, [0.4 * (1 - mean), 0.4 * mean + 0.6 * (1 - mean), 0.6 * mean], "same")
        return total

    truth = (exact(0.5001) - exact(0.4999)) / 0.0002
    assert truth < 0 and abs(found.gradient["env.losses"][1] - truth) < min(
        4 * found.stderr["env.losses"][1], -truth
    )
    with pytest.raises(jb.InputError, match="would be wrong"):
        jb.regret_gradient(learner, env, 10, wrt="env.losses", method="autodiff")


def test_tied_best_arms_are_a_kink():
    found = jb.regret_gradient(Exp3(), Bernoulli(losses=[0.4, 0.4, 0.6]), 1000, wrt="env.losses")
    assert found.kink["env.losses"].tolist() == [True, True, False]


class Explores(jb.BanditLearner):
    """Plays arm 1 with a probability that declares no range. Outside [0, 1] the run fails."""

    chance: float

    def init(self, problem, key):
        return None

    def act(self, state, context, key):
        arm = (jb.samplers.uniform(key) < self.chance).astype(int)
        return jb.Decision(jnp.where((self.chance >= 0) & (self.chance <= 1), arm, -1))

    def update(self, state, decision, feedback, key):
        return None


@pytest.mark.parametrize("chance", [0.0, 0.3, 1.0])
def test_a_users_learner_gets_a_sound_method(chance):
    found = jb.regret_gradient(Explores(chance), Bernoulli(losses=[0.2, 0.7]), 100)
    assert abs(found.gradient["chance"] - 50) < 4 * found.stderr["chance"] < 5


def test_a_subclass_does_not_inherit_smoothness():
    class Leader(jb.experts.Hedge):
        def act(self, state, context, key):
            return jb.Decision(jax.nn.softmax(-1e9 * jnp.floor(self.eta * state.behind)))

    assert jb.regret_gradient(Leader(), FIVE_ARMS, 10, 10).method["eta"] == "paired differences"
    assert (
        jb.regret_gradient(jb.experts.Hedge(), jb.envs.PunishFavourite(), 10).method["eta"]
        == "paired differences"
    )


def test_many_parameters_share_random_directions():
    table = jb.envs.Table(losses=np.random.default_rng(0).uniform(0.1, 0.9, (20, 2)))
    table = table.replace(losses=table.losses * [0.5, 1])
    study = (jb.experts.Hedge(eta=0.5), table, 20)
    exact, found = (
        jb.regret_gradient(*study, wrt="env.losses", method=method).summary()
        for method in ("auto", "differences")
    )
    scores = (found["gradient"] - exact["gradient"]) / found["stderr"]
    assert "random directions" in found["method"].iloc[0]
    assert abs(scores).max() < 4 and 0.6 < scores.std() < 1.4
    assert np.corrcoef(found["gradient"], exact["gradient"])[0, 1] > 0.85


class Stays(jb.EpisodicLearner):
    def init(self, problem, key):
        return None

    def act(self, state, context, key):
        return jb.Decision(jnp.tile(jnp.array([1.0, 0]), (2, 2, 1)))

    def update(self, state, decision, feedback, key):
        return None


def test_a_distribution_stays_one():
    def regret(leak):
        transitions = jnp.array([[[1 - leak, leak], [1, 0]], [[0, 1]] * 2])
        env = jb.envs.TabularMDP(transitions=transitions, rewards=[[0, 0], [0, 1]], steps=2)
        return jb.expected_regret(Stays(), env, 10, 1000)

    for leak in (0.0, 0.3):
        assert jax.grad(regret)(leak) == pytest.approx(10, rel=0.01)


def test_nested_defaults_and_pieces(besson):
    learner = jb.reductions.Restart(Exp3(), period=100)
    found = jb.regret_gradient(learner, besson, 300, 2000, wrt=["base__eta", "env.pieces.0.rewards"])
    assert found.gradient["base.eta"] < -10 * found.stderr["base.eta"]

    def regret(eta):
        return jb.expected_regret(learner.replace(base__eta=eta), besson, 300, 2000)

    with jax.enable_x64(True):
        assert jax.jit(jax.grad(regret))(np.sqrt(2 * np.log(3) / 300)) == pytest.approx(
            found.gradient["base.eta"], rel=1e-12
        )


def test_expected_regret_under_every_transformation():
    def regret(c, seed=3):
        return jb.expected_regret(UCB1(c=c), FIVE_ARMS, 100, 500, seed)

    found = jb.regret_gradient(UCB1(c=0.5), FIVE_ARMS, 100, 500, seed=3)
    value, slope = pytest.approx(found.value, rel=1e-6), pytest.approx(found.gradient["c"], rel=1e-6)
    assert jb.simulate(UCB1(c=0.5), FIVE_ARMS, 100, 500, 3).summary()["mean"].item() == value
    assert regret(0.5) == value and jax.jit(regret)(0.5, 3) == value
    assert jax.value_and_grad(regret)(0.5) == (value, slope) == jax.jvp(regret, (0.5,), (1.0,))
    assert jax.grad(jax.jit(regret))(0.5, 3) == slope
    assert jax.jit(jax.vmap(jax.grad(regret)))(jnp.array([2, 0.5]))[1] == slope
    assert jax.grad(lambda cs: jax.vmap(regret)(cs).sum())(jnp.array([2, 0.5]))[1] == slope
    assert (
        jax.grad(lambda learner: jb.expected_regret(learner, FIVE_ARMS, 100, 500, 3))(UCB1(c=0.5)).c == slope
    )
    with pytest.raises(jb.InputError, match="first derivatives only"):
        jax.hessian(regret)(0.5)


def test_xla_inside_a_callback_does_not_deadlock_on_one_core():
    code = """
import faulthandler, os
faulthandler.dump_traceback_later(200, exit=True)
if hasattr(os, "sched_setaffinity"):
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
import jax, jaxbandits as jb, numpy as np
env = jb.envs.Bernoulli(losses=np.linspace(0, 1, 20))
def regret(prior):
    return jb.expected_regret(jb.experts.Hedge(prior=(prior @ prior)[0]), env, 300, 200, backend="xla")
print(jax.jit(jax.grad(regret))(np.ones((20, 20)))[0, 0] < 0)
"""
    assert run_python(code) == "True\n"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda: jb.regret_gradient(jb.reductions.Restart(Exp3(), 5), FIVE_ARMS, 9, wrt="period"),
            "integer or structural",
        ),
        (
            lambda: jb.regret_gradient(jb.mdp.UCBVI(), jb.envs.RiverSwim(), 9, wrt="env.states"),
            "integer or structural",
        ),
        (
            lambda: jax.grad(lambda n: jb.expected_regret(jb.reductions.Restart(Exp3(), n), FIVE_ARMS, 9))(
                5.0
            ),
            "period is an integer",
        ),
        (lambda: jax.grad(lambda n: jb.expected_regret(Exp3(), FIVE_ARMS, n))(5.0), "horizon is an integer"),
        (lambda: jb.regret_gradient(Exp3(), FIVE_ARMS, 9, wrt="etta"), "Did you mean 'eta'"),
        (lambda: jb.regret_gradient(jb.bandits.Thompson(), FIVE_ARMS, 9), "no real parameter"),
        (lambda: jb.regret_gradient(UCB1(), FIVE_ARMS, 9, wrt="sigma"), "Give it a value"),
        (lambda: jax.grad(lambda eta: jb.expected_regret(Exp3(eta=eta), FIVE_ARMS, 9))(-1.0), "eta is -1"),
        (lambda: jb.expected_regret(Exp3(), FIVE_ARMS, 9, 9, jax.random.key(0)), "seed must be"),
        (
            lambda: jax.jit(lambda key: jb.expected_regret(Exp3(), FIVE_ARMS, 9, 9, key))(jax.random.key(0)),
            "not a key",
        ),
        (lambda: jb.tune(Exp3(), FIVE_ARMS, "env.losses", horizon=9), "worst_case"),
        (lambda: jb.tune(Exp3(), FIVE_ARMS, horizon=9, objective="median"), "objective must be"),
        (lambda: jb.tune(Exp3(), FIVE_ARMS, horizon=9, runs=1), "no interval"),
        (lambda: jb.tune(Exp3(), FIVE_ARMS, horizon=9, optimizer="adam"), "optax"),
    ],
)
def test_bad_requests_are_named(call, message):
    with pytest.raises(jb.InputError, match=message):
        call()


@pytest.mark.parametrize(
    ("env", "horizon", "expected"),
    [
        (Bernoulli(rewards=[0.5, 0.501]), 100, [-50, 50]),
        (Bernoulli(rewards=np.linspace(0.45, 0.5, 40)), 100, [-2.5] * 39 + [97.5]),
        (jb.envs.Table(losses=[[1, 2]] * 5, bounds=(0, 1e4)), 5, [-0.5, 0.5] * 5),
    ],
    ids=["two arms", "forty arms", "loose bounds"],
)
def test_a_gap_smaller_than_the_step_is_not_stepped_across(env, horizon, expected):
    found = jb.regret_gradient(jb.bandits.Uniform(), env, horizon, wrt=f"env.{env.kind}").summary()
    assert (abs(found["gradient"] - expected) < 4.5 * found["stderr"]).all() and not found["kink"].any()
    assert found["stderr"].iloc[-1] < 0.05 * expected[-1]


@pytest.mark.parametrize(
    ("learner", "means"),
    [(UCB1(), [0.002, 0.004]), pytest.param(jb.bandits.Thompson(), [0.01, 0.012], marks=pytest.mark.slow)],
)
def test_rare_rewards(learner, means):
    found = jb.regret_gradient(learner, Bernoulli(rewards=means), 1000, wrt="env.rewards").summary().iloc[0]
    up, down = (
        regrets(learner, Bernoulli(rewards=[means[0] + shift, means[1]]), 1000, 20_000)
        for shift in (3e-4, -3e-4)
    )
    assert_mean((up - down) / 6e-4, found["gradient"], found["stderr"])


def test_a_field_that_only_sets_a_default_is_differentiated_when_asked_for():
    study = (jb.bandits.BroadOMD(constants="published"), FIVE_ARMS, 200, 2000)
    by_default, asked = jb.regret_gradient(*study), jb.regret_gradient(*study, wrt="max_rate")
    assert by_default.gradient == {"eta": asked.gradient["max_rate"]}
