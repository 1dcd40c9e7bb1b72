import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize

import jaxbandits as jb
from jaxbandits import experts
from jaxbandits.cli.study_file import read_study
from jaxbandits.envs import Forecasts
from tests.helpers import FixedMix, regrets
from tests.learners import literal_experts

RANDOM = np.random.default_rng(0)
TARGETS = 5e4 + 1e4 * np.sin(np.arange(200) / 9)
FORECASTS = TARGETS[:, None] + RANDOM.normal([0, 300, -900], [1000, 1500, 3000], (200, 3))


def test_the_figures_of_opera(outside_data):
    env = Forecasts.read(outside_data / "experts.csv", targets_path=outside_data / "targets.csv")
    rmse = jb.replay(experts.MLpol(), env).summary()["rmse"]
    names = ["gam.forecast", "uniform mix", "best fixed mix", "MLpol"]
    np.testing.assert_allclose(rmse[names], [1479.80, 1560.17, 1442.43, 1457.48], atol=0.005)
    np.testing.assert_allclose(env.best_mix(), [0.719, 0.201, 0.080], atol=5e-4)


@pytest.mark.parametrize(("loss", "power"), [("squared", 2), ("absolute", 1)])
def test_regret_is_in_the_datas_units(loss, power):
    env = Forecasts(FORECASTS, TARGETS, loss)

    def total(predictions):
        return (abs(predictions - TARGETS) ** power).sum()

    run, best = jb.replay(experts.Squint(), env), env.best_mix()
    np.testing.assert_allclose(run.predictions, (run.weights * FORECASTS).sum(axis=1))
    expected = total(run.predictions) - min(map(total, FORECASTS.T))
    assert [run.regret[200], *regrets(experts.Squint(), env, 200)] == pytest.approx([expected] * 2)
    against_mix = regrets(experts.Squint(), env, 200, comparator=jb.Fixed(best))
    assert against_mix == pytest.approx(total(run.predictions) - total(FORECASTS @ best))
    searched = minimize(lambda x: total(FORECASTS @ (x**2 / (x @ x))), np.ones(3), method="Nelder-Mead")
    assert total(FORECASTS @ best) <= searched.fun * (1 + 1e-12)


@pytest.mark.parametrize("learner", [experts.Hedge(), experts.MsMwC(), experts.AdaHedge()], ids=repr)
def test_weights_depend_on_neither_units_nor_later_rows(learner):
    weights = jb.replay(learner, Forecasts(FORECASTS, TARGETS)).weights
    np.testing.assert_allclose(
        jb.replay(learner, Forecasts(FORECASTS / 1e9 - 3, TARGETS / 1e9 - 3)).weights, weights, atol=1e-6
    )
    spoilt = np.where(np.arange(200) < 100, TARGETS, 1e9)
    np.testing.assert_array_equal(
        jb.replay(learner, Forecasts(FORECASTS, spoilt)).weights[:101], weights[:101]
    )
    assert weights.iloc[-1, 2] < weights.iloc[-1, 0]


def test_without_the_gradient_experts_get_their_own_losses():
    run = jb.replay(experts.AdaHedge(), Forecasts(FORECASTS, TARGETS, gradient=False))
    expected = literal_experts.adahedge((FORECASTS - TARGETS[:, None]) ** 2)
    np.testing.assert_allclose(run.weights, list(expected), atol=1e-9)


def test_forecasts_that_agree_teach_nothing():
    run = jb.replay(experts.MLpol(), Forecasts(np.full((5, 3), 0.1), np.arange(5) / 7))
    assert (run.weights == 1 / 3).all(axis=None)


def test_files_and_frames(tmp_path):
    frame = pd.DataFrame(FORECASTS, pd.date_range("2024-01-01", periods=200, name="date"), ["a", "b", "c"])
    frame.assign(load=TARGETS)[["a", "load", "b", "c"]].to_csv(tmp_path / "all.csv", sep=";", decimal=",")
    (tmp_path / "study.toml").write_text(
        'horizon = 200\ncomparator = { fixed = [1, 0, 0] }\n[[learners]]\nclass = "MLpol"\n'
        '[environment]\nclass = "Forecasts"\npath = "all.csv"\ntarget = "load"'
    )
    study = read_study(tmp_path / "study.toml")
    for env in (study["env"], Forecasts(frame, pd.Series(TARGETS, frame.index))):
        assert env.names == ("a", "b", "c")
        np.testing.assert_allclose(env.errors, FORECASTS - TARGETS[:, None], rtol=1e-9)
    assert jb.simulate(**study).data.attrs["comparator"] == "fixed at [1.0, 0.0, 0.0]"
    assert Forecasts.read(tmp_path / "all.csv", "LOAD", columns=["c"]).names == ("c",)
    with pytest.raises(jb.InputError, match="different indices"):
        Forecasts(frame, pd.Series(TARGETS, frame.index[::-1]))
    with pytest.raises(jb.InputError, match="Did you mean 'load'"):
        Forecasts.read(tmp_path / "all.csv", "laod")
    with pytest.raises(jb.InputError, match="several columns of numbers"):
        Forecasts.read(tmp_path / "all.csv", targets_path=tmp_path / "all.csv")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Forecasts(FORECASTS, TARGETS[1:]), "200 rows of forecasts"),
        (lambda: Forecasts([[1, np.nan]], [1]), r"forecasts\[0, 1\] is nan"),
        (lambda: Forecasts(FORECASTS, TARGETS, "square"), "Did you mean 'squared'"),
        (lambda: jb.simulate(jb.bandits.Exp3(), Forecasts(FORECASTS, TARGETS), 5), "It offers experts"),
        (lambda: jb.replay(experts.Hedge(), Forecasts(FORECASTS, TARGETS), 201), "200 rows"),
        (lambda: jb.replay(experts.Hedge(), jb.envs.Table(losses=[[0]])), "needs jb.envs.Forecasts"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(jb.InputError, match=message):
        call()


def test_a_failed_replay_is_reported():
    with pytest.raises(jb.NumericalError, match="round 1"):
        jb.replay(FixedMix(np.ones(3)), Forecasts(FORECASTS, TARGETS))
