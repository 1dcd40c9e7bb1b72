import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import expit
from typer.testing import CliRunner

import jaxbandits as jb
from jaxbandits.cli.main import app
from jaxbandits.settings.linear import ConvexLearner, LinearLearner
from tests.helpers import FixedArm, FixedMix, assert_mean, history, regrets

ACTIONS, THETA = np.array([[1, 0], [0, 1], [0.6, 0.6]]), np.array([-0.5, 0.2])
BALL = jb.domains.Ball(2)


class Always(LinearLearner, FixedArm):
    @property
    def signal(self):
        return jb.Signal.RAW_LOSSES

    def act(self, state, context, key):
        return jb.Decision(jnp.int32(self.arm), context)


class AtPoint(ConvexLearner, FixedMix):
    pass


@pytest.mark.parametrize(
    ("noise", "deviation"),
    [
        ({}, (1 - 0.2**2) ** 0.5),
        ({"noise": "none"}, 0),
        ({"noise": "uniform", "sigma": 0.3}, 0.3),
        ({"noise": "uniform", "sigma": 5}, 0.8 / 3**0.5),
        ({"noise": "gaussian", "sigma": 2}, 2),
    ],
)
def test_the_noise_keeps_the_mean(noise, deviation, float64):
    run = history(Always(1), jb.envs.Linear(actions=ACTIONS, rewards=-THETA, **noise), 20_000)
    assert_mean(run.feedback, 0.2, 1e-12)
    assert run.feedback.std() == pytest.approx(deviation, rel=0.02, abs=1e-9)
    assert abs(run.feedback).max() <= 1 or noise["noise"] == "gaussian"
    assert run.regret[-1] == pytest.approx(0.7 * 20_000)


def test_a_fixed_set_serves_as_arms_and_experts():
    env = jb.envs.Linear(actions=ACTIONS, losses=THETA)
    assert_mean(history(FixedArm(2), env, 5000).feedback, (1 - 0.18) / 2)
    assert regrets(FixedMix([0, 0.5, 0.5] * np.ones(3)), env, 100) == pytest.approx(100 * (0.7 + 0.32) / 2)
    assert regrets(Always(1), env, 100, comparator=jb.Fixed([0, 0, 1])) == pytest.approx(38)


def test_a_generalised_linear_world(float64):
    run = history(Always(1), jb.envs.GeneralisedLinear(actions=ACTIONS, losses=4 * THETA, norm=3), 20_000)
    assert set(run.feedback) == {0, 1}
    assert_mean(run.feedback, expit(0.8))
    assert run.regret[-1] == pytest.approx(20_000 * (expit(0.8) - expit(-2)))


def test_random_actions_are_uniform_on_the_sphere_and_regret_is_to_each_rounds_best(float64):
    env = jb.envs.Linear(actions=jb.envs.RandomActions(3, 2), losses=THETA)
    run = history(Always(0), env, 5000)
    np.testing.assert_allclose(np.linalg.norm(run.info, axis=-1), 1)
    np.testing.assert_allclose(np.cov(run.info.reshape(-1, 6).T), np.eye(6) / 2, atol=0.035)
    np.testing.assert_allclose(run.regret, np.cumsum(run.info[:, 0] @ THETA - (run.info @ THETA).min(1)))
    assert env.comparator == "dynamic"


@pytest.mark.parametrize(
    ("actions", "learner"), [(ACTIONS, Always(2)), (BALL, AtPoint(np.array([0.6, 0.6])))]
)
@pytest.mark.parametrize("kind", ["switching", "table", "drift"])
def test_regret_when_the_parameter_moves(actions, learner, kind, float64):
    other = np.array([0.3, -0.6])
    shares = np.append(np.arange(5), 5 - np.arange(5)) / 5 if kind == "drift" else np.arange(10) >= 4
    path = THETA + np.outer(shares, other - THETA)
    env = {
        "switching": jb.envs.Piecewise(
            [jb.envs.Linear(actions=actions, rewards=-each) for each in (THETA, other)], [4]
        ),
        "table": jb.envs.LinearTable(actions=actions, losses=path),
        "drift": jb.envs.LinearDrift(actions=actions, losses=[THETA, other], period=5),
    }[kind]

    def least(loss):
        return -np.linalg.norm(loss) if actions is BALL else (ACTIONS @ loss).min()

    total = path.sum(0) @ [0.6, 0.6]
    expected = {"static": total - least(path.sum(0)), "dynamic": total - sum(map(least, path))}
    for comparator, regret in expected.items():
        assert regrets(learner, env, 10, comparator=comparator) == pytest.approx(regret)
    assert env.comparator == ("static" if kind == "table" else "dynamic")
    first = jb.Fixed([1, 0] if actions is BALL else [1, 0, 0])
    assert regrets(learner, env, 10, comparator=first) == pytest.approx(total - path[:, 0].sum())


@pytest.mark.parametrize(("kind", "sign"), [("losses", 1), ("rewards", -1)])
def test_the_adversary_punishes_the_favoured_direction(kind, sign, float64):
    env = jb.envs.LinearAdversary(actions=BALL, **{kind: sign * np.array([0.3, 0])})
    run = history(AtPoint(np.array([0, 0.5])), env, 10)
    np.testing.assert_allclose(run.feedback, [0] + [0.7 * 0.5] * 9)
    assert run.regret[-1] == pytest.approx(9 * 0.35 + np.hypot(3, 9 * 0.7))


def test_the_adversary_measures_plays_from_the_middle_of_a_box(float64):
    env = jb.envs.LinearAdversary(actions=jb.domains.Box([0, 0], 1), losses=[0, 0], strength=0.4)
    np.testing.assert_allclose(history(AtPoint(np.array([0.25, 0.5])), env, 3).feedback, [0, -0.1, -0.1])


@pytest.mark.parametrize(
    ("name", "on_a_domain"), [("Linear", True), ("GeneralisedLinear", False), ("EndOfOptimism", False)]
)
def test_the_list_of_learners_that_fit_a_world(name, on_a_domain):
    names = CliRunner().invoke(app, ["list", name]).stdout.replace(",", "").split()
    assert {"OFUL", "UCB1", "Hedge"} <= set(names) and ("SCRiBLe" in names) == on_a_domain


def test_small_losses(float64):
    env = jb.envs.LinearSmallLoss(actions=jb.domains.Simplex(3), losses=[0, 0.2, 0.6])
    run = history(AtPoint(np.array([0.25, 0.25, 0.5])), env, 5000)
    assert set(run.feedback) == {0, 0.25, 0.5, 0.75} and run.regret[-1] == pytest.approx(run.feedback.sum())
    assert_mean(run.feedback, 0.35)


def test_optimism_pays_more_as_epsilon_falls_though_the_instance_constant_stays():
    wide, narrow = (
        jb.envs.EndOfOptimism(epsilon=each, gap=1, noise="uniform", sigma=0.3) for each in (0.25, 0.05)
    )
    for env in (wide, narrow):
        assert jb.linear.instance_constant(env.actions, rewards=env.rewards) == pytest.approx(8, rel=2e-4)
    learner = jb.linear.OFUL(constants="published")
    assert regrets(learner, narrow, 100_000, 16).mean() > 1.5 * regrets(learner, wide, 100_000, 16).mean()


@pytest.mark.slow
def test_a_gradient_in_theta_and_in_a_learners_field():
    env = jb.envs.Linear(actions=ACTIONS, losses=THETA)
    slope = jax.grad(
        lambda theta: jb.expected_regret(Always(1), env.replace(losses=theta), horizon=10, runs=64)
    )
    np.testing.assert_allclose(slope(THETA), [-10, 10], rtol=1e-3)
    for constants, suffix in (("published", ""), ("practical", "_scale")):
        found = jb.regret_gradient(jb.linear.GeometricHedgeP(constants=constants), env, 50, 64)
        assert set(found.gradient) == {name + suffix for name in ("eta", "gamma", "bonus")}


def test_a_study_file(tmp_path):
    (tmp_path / "study.toml").write_text(
        'horizon = 50\n[environment]\nclass = "Linear"\nlosses = [0.2, -0.3]\n'
        'actions = { class = "Ball", dimension = 2 }\n[[learners]]\nclass = "SCRiBLe"\n'
    )
    assert (
        CliRunner()
        .invoke(app, ["run", str(tmp_path / "study.toml"), "--out", str(tmp_path / "out")])
        .exit_code
        == 0
    )
    assert (jb.load(tmp_path / "out" / "result.nc").data["final_regret"] > 0).all()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (
            lambda: jb.envs.Piecewise(
                [jb.envs.Linear(actions=s * ACTIONS, losses=THETA) for s in (1, -1)], [5]
            ),
            "same set of actions",
        ),
        (lambda: jb.envs.Linear(losses=THETA), "actions are missing"),
        (lambda: jb.envs.Linear(actions=ACTIONS, losses=[0.1, 0.2, 0.3]), "2 coordinates"),
        (lambda: jb.envs.Linear(actions=[[1, np.nan]], losses=THETA), r"actions\[0, 1\] is nan"),
        (lambda: jb.envs.Linear(actions=np.zeros((2, 2)), losses=THETA), "all zero"),
        (lambda: jb.envs.Linear(actions=1e-25 * ACTIONS, losses=THETA), "is 1e-25.*Rescale"),
        (lambda: jb.envs.Linear(actions=ACTIONS, losses=[1, 1]), "reaches 1.2"),
        (lambda: jb.envs.Linear(actions=BALL, losses=[3, 4]), "reaches 5"),
        (lambda: jb.envs.Linear(actions=ACTIONS, losses=THETA, bounds=(0, 1)), r"\(-b, b\)"),
        (lambda: jb.envs.Linear(actions=np.eye(2), losses=[9, 10.5], bounds=(10, 11)), "reaches 9,"),
        (lambda: jb.envs.Linear(actions=ACTIONS, losses=THETA, sigma=0.1), "noise='binary' and sigma=0.1"),
        (lambda: jb.envs.GeneralisedLinear(actions=ACTIONS, rewards=[3, 4]), "larger norm"),
        (lambda: jb.envs.LinearAdversary(actions=BALL, losses=THETA, strength=0.9), "at that strength"),
        (lambda: jb.envs.LinearSmallLoss(actions=BALL, losses=[0, 0.1]), "no negative coordinate"),
        (lambda: regrets(Always(), jb.envs.LinearTable(actions=ACTIONS, losses=[THETA]), 2), "only 1 rounds"),
    ],
)
def test_bad_input(make, message):
    with pytest.raises(jb.InputError, match=message):
        make()


def test_actions_that_change_have_no_static_comparator():
    env = jb.envs.Linear(actions=jb.envs.RandomActions(4, 2), losses=[0.3, -0.2])
    with pytest.raises(jb.InputError, match="must be 'dynamic'"):
        jb.simulate(jb.linear.OFUL(), env, 10, comparator="static")
