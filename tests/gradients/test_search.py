import numpy as np
import optax
import pytest

import jaxbandits as jb
from jaxbandits.bandits import UCB1, Exp3
from jaxbandits.envs import Bernoulli
from jaxbandits.gradients.outcome import compare
from tests.helpers import regrets, stderr

FIVE_ARMS = Bernoulli(losses=[0.4, 0.5, 0.5, 0.6, 0.6])


def grid_scores(make, grid, env, score=np.mean, horizon=1000, runs=20_000):
    return np.array([score(regrets(make(value), env, horizon, runs, seed=99)) for value in grid])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "name", "grid"),
    [(Exp3, "eta", np.geomspace(0.03, 0.15, 15)), (UCB1, "c", np.geomspace(0.07, 0.35, 15))],
)
def test_tuning_comes_within_two_percent_of_a_dense_grid(kind, name, grid):
    scores = grid_scores(kind, grid, FIVE_ARMS)
    assert 0 < scores.argmin() < len(grid) - 1
    for factor in (0.1, 10):
        found = jb.tune(kind(factor * grid[scores.argmin()]), FIVE_ARMS, wrt=[name], horizon=1000)
        assert grid_scores(kind, [getattr(found.learner, name)], FIVE_ARMS) < 1.02 * scores.min()
        assert 0 < found.interval[0] < found.gain < found.interval[1]
        assert found.gain == pytest.approx(found.before - found.after)


@pytest.mark.parametrize(
    ("objective", "score"),
    [
        (jb.Quantile(0.97), lambda runs: np.quantile(runs, 0.97)),
        (jb.CVaR(0.95), lambda runs: np.sort(runs)[-1000:].mean()),
    ],
    ids=["quantile", "CVaR"],
)
@pytest.mark.parametrize(
    ("kind", "start"), [(UCB1, 4), pytest.param(jb.experts.Hedge, 0.03, marks=pytest.mark.slow)]
)
@pytest.mark.slow
def test_tail_objectives(objective, score, kind, start):
    env = Bernoulli(losses=[0.4, 0.55])
    found = jb.tune(kind(start), env, horizon=200, objective=objective, steps=40)
    scores = grid_scores(kind, [*found.values.values(), *np.geomspace(0.03, 5, 16)], env, score, 200)
    assert scores[0] < 1.04 * scores.min() and found.after == pytest.approx(scores[0], rel=0.1)


def test_a_family_by_its_average_or_its_worst():
    """Alone, the first table wants a large rate and the second a small one."""
    steady, zigzag = [[0, 0.2]] * 100, [[0.5, 0]] + [[0, 1], [1, 0]] * 50
    family, grid = [jb.envs.Table(losses=rows) for rows in (steady, zigzag)], np.geomspace(0.05, 1, 100)
    scores = np.array([grid_scores(jb.experts.Hedge, grid, env, horizon=100, runs=1) for env in family])
    for over, combined in (("average", scores.mean(0)), ("worst", scores.max(0))):
        found = jb.tune(jb.experts.Hedge(eta=3), family, horizon=100, over=over)
        assert found.after == pytest.approx(combined.min(), rel=0.015)


@pytest.mark.parametrize(
    "optimizer",
    [optax.sgd(0.7, momentum=0.5), pytest.param(optax.lbfgs(), marks=pytest.mark.slow)],
    ids=["sgd", "lbfgs"],
)
def test_any_optax_optimiser(optimizer, capsys):
    found = jb.tune(
        Exp3(eta=0.01), FIVE_ARMS, horizon=300, runs=1000, optimizer=optimizer, steps=4, progress=True
    )
    assert found.interval[0] > 0 and "100%" in capsys.readouterr().err
    figure = found.plot()
    np.testing.assert_array_equal(figure.axes[1].lines[0].get_ydata(), found.history["eta"])


def test_the_gain_is_measured_on_fresh_seeds():
    gains = [
        jb.tune(Exp3(eta=0.01), FIVE_ARMS, horizon=100, runs=200, seed=seed, optimizer=optax.sgd(0), steps=1)
        for seed in range(3)
    ]
    assert all(
        found.gain == pytest.approx(0) and found.before != found.history["objective"][0] for found in gains
    )


@pytest.mark.parametrize("runs", [300, 30_001])
def test_the_gains_interval_is_that_of_paired_runs(runs):
    before, noise = np.random.default_rng(0).exponential(size=(2, 1, runs))
    found = compare(np.mean, before, before - 0.1 * noise, 1)
    error = stderr(0.1 * noise[0])
    # A 2.5% quantile of 400 resamples has a standard error of 0.134 of theirs.
    assert found["interval"] == pytest.approx(
        0.1 * noise.mean() + np.array([-1.96, 1.96]) * error, abs=4 * 0.134 * error
    )


@pytest.mark.slow
def test_the_worst_gap_is_of_order_root_k_over_t():
    ratios = []
    for arms, horizon in ((2, 250), (2, 4000), (4, 1000)):
        start = Bernoulli(rewards=[0.9] + [0.1] * (arms - 1))
        found = jb.worst_case(jb.bandits.TsallisINF(), start, horizon=horizon, runs=500)
        means = np.sort(found.env.rewards)
        ratios.append((means[-1] - means[:-1].mean()) / np.sqrt(arms / horizon))
        assert found.interval[0] > 0
    assert min(ratios) > 0.5 and max(ratios) < 4, ratios


def test_the_worst_table_stays_within_its_bounds():
    start = jb.envs.Table(losses=np.random.default_rng(0).uniform(4, 6, (50, 2)), bounds=(0, 10))
    found = jb.worst_case(jb.experts.Hedge(), start, horizon=50)
    assert (found.env.losses.min(), found.env.losses.max()) == (0, 10)
    # Worse than one expert who is always right, and within Hedge's guarantee.
    steady = regrets(jb.experts.Hedge(), start.replace(losses=[[0, 10]] * 50), 50)[0]
    assert steady < found.after <= 10 * np.sqrt(25 * np.log(2))


def test_tuning_is_the_same_in_any_units():
    worlds = (
        jb.envs.Table(losses=unit * np.random.default_rng(0).random((50, 3)), bounds=(0, unit))
        for unit in (1, 1e-12)
    )
    plain, tiny = (jb.tune(jb.experts.Hedge(), env, horizon=50, steps=10) for env in worlds)
    assert tiny.learner.eta == pytest.approx(plain.learner.eta) and "in sample" in repr(plain)
