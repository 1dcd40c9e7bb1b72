"""Quantities recorded beside regret, against the same ones worked out from whole histories."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxbandits as jb
from jaxbandits import metrics
from tests.helpers import FixedArm, history

ARMS = jb.envs.Bernoulli(rewards=[0.3, 0.7, 0.5])
GAPS = np.array([0.4, 0, 0.2])
EXP3 = jb.bandits.Exp3()
RECORD = {
    "pulls": metrics.Pulls(),
    "best": metrics.BestActionRate(),
    "share": metrics.BestActionRate(cumulative=True),
    "simple": metrics.SimpleRegret(),
    "greedy": metrics.SimpleRegret(lambda step: step.info["probabilities"].argmax()),
    "reward": metrics.Reward(),
    "round": lambda step: step.t,
    "outer": lambda step: jnp.outer(step.info["probabilities"], jnp.arange(2)),
    "losses": metrics.Total(lambda step: step.feedback > 0.5),
}


def by_hand(run):
    probabilities = run.info["probabilities"]
    pulls = np.eye(3)[run.actions].cumsum(0)
    is_most = pulls == pulls.max(1, keepdims=True)
    rounds = np.arange(1, len(pulls) + 1)
    return {
        "pulls": pulls,
        "best": run.actions == 1,
        "share": pulls[:, 1] / rounds,
        "simple": is_most @ GAPS / is_most.sum(1),
        "greedy": GAPS[probabilities.argmax(1)],
        "reward": (1 - run.feedback).cumsum(),
        "round": rounds,
        "outer": probabilities[..., None] * np.arange(2),
        "losses": run.feedback.cumsum(),
    }


@pytest.mark.parametrize("backend", ["fused", "xla"])
def test_records_are_those_of_the_history_and_change_no_run(backend):
    plain = jb.simulate(EXP3, ARMS, 200, 1300, backend=backend)
    data = jb.simulate(EXP3, ARMS, 200, 1300, backend=backend, record=RECORD).data
    assert data[list(plain.data)].equals(plain.data)
    assert data["pulls"].dims == ("learner", "t", "arm") and data["outer"].shape[2:] == (3, 2)
    for run in (0, 99):
        for name, expected in by_hand(jb.examine(plain, EXP3, ARMS, run)).items():
            np.testing.assert_allclose(
                data[f"{name}_curves"][0, run], expected[data["t"] - 1], 1e-5, err_msg=name
            )
    every = jb.simulate(EXP3, ARMS, 200, 1300, backend=backend, record=RECORD, keep_curves=1300).data
    for name in RECORD:
        curves = every[f"{name}_curves"]
        np.testing.assert_allclose(data[name], curves.mean("kept_run"), rtol=1e-12)
        np.testing.assert_allclose(
            data[f"{name}_stderr"], curves.std("kept_run", ddof=1) / 1300**0.5, 1e-9, 1e-15
        )


@pytest.mark.slow
@pytest.mark.parametrize("arms", [24, 40])
def test_a_matrix_of_records_changes_no_run(arms):
    env = jb.envs.Gaussian(losses=np.linspace(0.2, 0.8, arms), sigma=0.1, bounds=(0, 1))
    study = ([jb.experts.Hedge(), jb.bandits.TsallisINF()], env, 200, 8)
    recorded = jb.simulate(*study, record={"outer": lambda step: jnp.outer(step.gaps, step.gaps)})
    assert recorded.data["curves"].equals(jb.simulate(*study).data["curves"])


def test_records_do_not_depend_on_blocks_and_resume(tmp_path):
    whole = jb.simulate(EXP3, ARMS, 200, 1300, record=RECORD).data
    assert jb.simulate(EXP3, ARMS, 200, 1300, record=RECORD, block_size=70).data.identical(whole)
    for runs in (30, 700, 1300):
        jb.simulate(EXP3, ARMS, 200, runs, record=RECORD, out=tmp_path)
    assert jb.load(tmp_path).data.identical(whole)
    (tmp_path / "result.nc").unlink()
    assert jb.load(tmp_path).data.identical(whole)
    for changes, message in (
        ({"more": metrics.Pulls()}, "recorded quantities differs"),
        ({"round": lambda step: -step.t}, "code"),
    ):
        with pytest.raises(jb.InputError, match=message):
            jb.simulate(EXP3, ARMS, 200, 1300, record=RECORD | changes, out=tmp_path)


def test_a_sweep_that_shares_lanes_records_each_learners_own():
    learners, record = jb.sweep(EXP3, eta=np.geomspace(0.003, 0.3, 9)), {"pulls": metrics.Pulls()}
    data = jb.simulate(learners, ARMS, 200, 5, record=record).data
    np.testing.assert_allclose(data["pulls_curves"].values @ GAPS, data["curves"], rtol=1e-6)


@pytest.mark.parametrize("backend", ["fused", "xla"])
def test_a_function_computes_in_64_bits_beside_a_learner_in_float32(backend):
    record = {
        "square": lambda step: (1000 * step.t) ** 2,
        "indexed": lambda step: jnp.sort(step.info["probabilities"])[step.action] + step.gaps.argmax(),
        "summed": metrics.Total(lambda step: step.info["probabilities"].at[step.action].set(0).cumsum()),
        "small": metrics.Total(lambda step: (1e9 + step.t) - 1e9),
        "infinite": metrics.Total(lambda step: jnp.where(step.t == 2, jnp.inf, 1)),
    }
    last = jb.simulate(EXP3, ARMS, 200, 2, record=record, backend=backend).data.isel(learner=0, t=-1)
    assert last["precision"] == "float32" and last["square"].item() == pytest.approx(4e10, rel=1e-7)
    assert last["small"] == 20_100 and np.isposinf(last["infinite_curves"]).all()


def test_a_recorded_callback_is_named_and_never_assumed_unchanged(tmp_path):
    def called(step):
        return jax.pure_callback(lambda: np.float32(value), jax.ShapeDtypeStruct((), np.float32))

    value = 1
    assert "in what is recorded" in repr(jb.simulate(EXP3, ARMS, 5, 2, record={"x": called}, out=tmp_path))
    value = 2
    with pytest.raises(jb.InputError, match="what its callback does"):
        jb.simulate(EXP3, ARMS, 5, 4, record={"x": called}, out=tmp_path)


def test_counts_stay_exact_beyond_the_whole_numbers_of_float32():
    counts = metrics.Pulls().read(jnp.array([2**31 - 1, 2**24 + 1], jnp.int32))
    assert (np.float64(counts.high) + np.float64(counts.low)).tolist() == [2**31 - 1, 2**24 + 1]


def test_many_arms_and_experts_are_counted():
    means = np.linspace(0.2, 0.8, 100)
    record = {"pulls": metrics.Pulls(), "best": metrics.BestActionRate(cumulative=True)}
    data = jb.simulate(
        [EXP3, jb.experts.Hedge()], jb.envs.Bernoulli(losses=means), 200, 3, record=record
    ).data
    np.testing.assert_allclose(data["pulls_curves"].values @ (means - 0.2), data["curves"], 1e-5, 1e-7)
    np.testing.assert_allclose(data["best"] * data["t"], data["pulls"].sel(arm=0), rtol=1e-5)


TABLE = np.random.default_rng(0).uniform(2, 6, (30, 3))
TABLE_WORLD = jb.envs.Table(losses=TABLE, bounds=(2, 6))
FORECASTS = jb.envs.Forecasts(TABLE, targets=TABLE.mean(1) + 1)


@pytest.mark.parametrize(
    ("learner", "env", "losses_of"),
    [
        (jb.bandits.UCB1(), TABLE_WORLD, lambda actions: TABLE[np.arange(30), actions]),
        (jb.experts.Hedge(), TABLE_WORLD, lambda actions: (TABLE * actions).sum(1)),
        (
            jb.olo.GradientDescent(),
            jb.envs.OnDomain(TABLE_WORLD, jb.domains.Simplex(3)),
            lambda actions: (TABLE * actions).sum(1),
        ),
        (jb.experts.Hedge(), FORECASTS, lambda actions: ((TABLE * actions).sum(1) - FORECASTS.targets) ** 2),
    ],
    ids=["bandit", "experts", "olo", "forecasts"],
)
def test_the_loss_is_in_the_environments_units(learner, env, losses_of, float64):
    data = jb.simulate(learner, env, 30, record={"loss": metrics.Loss()}, precision="float64").data
    np.testing.assert_allclose(data["loss"][0], losses_of(history(learner, env, 30).actions).cumsum())


@pytest.mark.parametrize(
    "learner",
    [
        jb.mdp.QUCB(),
        *(pytest.param(each, marks=pytest.mark.slow) for each in (jb.linear.OFUL(), jb.contextual.Exp4())),
    ],
    ids=repr,
)
def test_the_built_in_quantities_in_other_settings(learner):
    env = jb.testing.small_world(learner)
    record = {"pulls": metrics.Pulls(), "best": metrics.BestActionRate()}
    record["simple"] = metrics.SimpleRegret(
        None if learner.setting == "episodic" else lambda step: step.action
    )
    data = jb.simulate(learner, env, 100, 20, record=record, comparator="dynamic").data
    np.testing.assert_allclose(
        data["pulls"].sum("arm")[0], data["t"] * env.problem(learner.setting, 100).steps
    )
    np.testing.assert_allclose(data["simple_curves"].cumsum("t"), data["curves"], 1e-5, 1e-7)
    np.testing.assert_array_equal(data["best_curves"], data["simple_curves"] < 1e-9)


class Wide(FixedArm):
    def init(self, problem, key):
        return jnp.zeros(2)

    def update(self, state, decision, feedback, key):
        return state


@pytest.mark.parametrize(
    ("learners", "record", "message"),
    [
        (EXP3, [metrics.Pulls()], "must be a dictionary"),
        (EXP3, {"pulls": metrics.Pulls}, r"Did you mean Pulls\(\)"),
        (EXP3, {"stderr": metrics.Pulls()}, "another use for the name"),
        (EXP3, {"a": metrics.Pulls(), "a_stderr": metrics.Pulls()}, "another use for the name"),
        (EXP3, {"NAME": metrics.Pulls()}, "file cannot hold"),
        (EXP3, {"state": lambda step: step.state}, "Choose among: log_weights"),
        (EXP3, {"a/b": metrics.Pulls()}, "without a '/'"),
        (EXP3, {"loss": metrics.Loss()}, r"gives rewards. Record jb.metrics.Reward"),
        (EXP3, {"all": lambda step: step.info}, "'all' cannot be recorded for Exp3: it must return"),
        (
            [EXP3, FixedArm()],
            {"p": lambda step: step.info["probabilities"]},
            "'p' cannot be recorded for FixedArm",
        ),
        (
            [EXP3, Wide()],
            {"s": lambda step: step.state[0]},
            r"'s' has shape \(3,\) for Exp3, but \(\) for Wide",
        ),
        (
            EXP3,
            {"huge": lambda step: jnp.zeros((10**4, 10**4)) + step.t},
            r"\(10000, 10000\).* take [\d,.]+ GiB",
        ),
    ],
)
def test_what_cannot_be_recorded_is_refused(learners, record, message):
    with pytest.raises(jb.InputError, match=message):
        jb.simulate(learners, ARMS, 200, 1000, record=record)
