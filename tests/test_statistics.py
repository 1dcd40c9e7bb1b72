import numpy as np
import pytest
import scipy.stats

import jaxbandits as jb
from jaxbandits.results import statistics
from jaxbandits.study.stopping import first_runs, more_runs
from tests.helpers import FixedArm

ARMS, TRIALS = jb.envs.Bernoulli(rewards=[0.4, 0.6]), 2000


def assert_covers(intervals, truth):
    low, high = np.transpose(intervals)[-2:]
    assert abs(np.mean((low <= truth) & (truth <= high)) - 0.95) < 3.5 * np.sqrt(0.05 * 0.95 / len(low))


@pytest.mark.parametrize(
    "law",
    [scipy.stats.norm(), scipy.stats.expon(), scipy.stats.binom(40, 0.3)],
    ids=lambda law: law.dist.name,
)
def test_cvar_intervals_cover_at_the_fewest_runs_allowed(law):
    samples, quantile = np.sort(law.rvs((TRIALS, 1000), random_state=0)), law.ppf(0.9)
    truth = quantile + law.expect(lambda x: x - quantile, lb=quantile) / 0.1
    assert_covers([statistics.cvar_with_interval(runs, 0.9, 0.95) for runs in samples], truth)
    assert np.isnan(statistics.cvar_with_interval(samples[0, :999], 0.9, 0.95)).all()


@pytest.mark.parametrize("runs", [1, 7, 100, 1001])
def test_quantiles_and_cvar_are_those_of_the_sorted_runs(runs):
    regrets = np.random.default_rng(0).poisson(30, runs).astype(float)
    for level in (1e-9, 0.07, 0.5, 0.9, 1 - 1e-9):
        assert jb.Quantile(level)(regrets) == np.quantile(regrets, level, method="inverted_cdf")
        assert jb.CVaR(level)(regrets) == pytest.approx(jb.CVaR(level).terms(regrets).mean())


@pytest.mark.parametrize("shared", [0, 0.9])
def test_exponent_intervals_cover(shared):
    random, horizons = np.random.default_rng(0), [100, 300, 10_000]
    noise = shared * random.exponential(size=(TRIALS, 1, 300)) + (1 - shared) * random.exponential(
        size=(TRIALS, 3, 300)
    )
    regrets = noise * np.power(horizons, 0.6)[:, None]
    assert_covers([statistics.exponent_with_interval(horizons, rows, 0.95) for rows in regrets], 0.6)
    assert np.isnan(statistics.exponent_with_interval(horizons, noise[0] - 1, 0.95)).all()


@pytest.mark.slow
def test_paired_intervals_cover_and_beat_unpaired_ones():
    lineup = {"slow": jb.experts.Hedge(0.1), "fast": jb.experts.Hedge(0.12)}
    result = jb.simulate(lineup, ARMS, 100, 200 * TRIALS)
    row, (slow, fast) = result.compare("slow").loc["fast"], result.data["final_regret"].values
    assert row["difference"] == pytest.approx((fast - slow).mean()) and row["wins"] == (fast < slow).mean()
    assert row["stderr"] < np.hypot(*result.summary()["stderr"]) / 5
    parts = (fast - slow).reshape(TRIALS, -1)
    assert_covers([statistics.mean_with_interval(part, 0.95) for part in parts], row["difference"])
    with pytest.raises(jb.InputError, match="Did you mean 'slow'"):
        result.compare("slwo")


def test_growth_retunes_at_each_horizon(tmp_path):
    growth = jb.growth([jb.experts.Hedge(), FixedArm(0), FixedArm(1)], ARMS, [8000, 2000], 300, out=tmp_path)
    hedge, worse, best = growth.summary().values
    assert 0.47 < hedge[1] < hedge[0] < hedge[2] < 0.53 and worse == pytest.approx(1) and np.isnan(best).all()
    assert jb.load(tmp_path / "horizon-2000").data.identical(growth.results[0].data)
    (tmp_path / "blocks" / "grid.json").write_text("{")
    with pytest.raises(jb.InputError, match=r"damaged blocks/grid\.json"):
        jb.growth(FixedArm(0), ARMS, [20, 80], out=tmp_path)
    with pytest.raises(jb.InputError, match="their learners differ"):
        jb.Growth([growth.results[0], jb.simulate(FixedArm(0), ARMS, 5)])


def test_a_study_runs_until_it_is_precise(tmp_path):
    result = jb.simulate(jb.bandits.Exp3(), ARMS, 100, until_stderr=0.02, out=tmp_path)
    runs = result.data.sizes["run"]
    assert 0.017 < result.summary()["stderr"].item() <= 0.02 and runs > 1000
    assert jb.load(tmp_path).data.identical(jb.simulate(jb.bandits.Exp3(), ARMS, 100, runs).data)
    with pytest.raises(jb.InputError, match=r"needs about [\d,]+ runs. Raise max_runs"):
        jb.simulate(jb.bandits.Exp3(), ARMS, 100, until_stderr=1e-6)


@pytest.mark.slow
def test_intervals_still_cover_after_stopping():
    def stopped(regrets):
        runs = first_runs(1, 5000)
        while (stderr := scipy.stats.sem(regrets[:runs])) > 0.025:
            runs = more_runs(runs, stderr, 0.025, 5000)
        return regrets[:runs]

    samples = np.random.default_rng(0).exponential(size=(TRIALS, 5000))
    assert_covers([statistics.mean_with_interval(stopped(regrets), 0.95) for regrets in samples], 1)


@pytest.mark.parametrize("backend", ["fused", "xla"])
def test_a_run_is_examined_exactly_as_it_was_played(backend, tmp_path):
    learner = jb.reductions.Restart(jb.bandits.LogBarrierOMD(eta=0.4), period=700)
    jb.simulate(
        [jb.bandits.Uniform(), learner],
        ARMS,
        2001,
        300,
        2**63 + 5,
        backend=backend,
        keep_curves=300,
        out=tmp_path,
    )
    result = jb.load(tmp_path)
    history = jb.examine(result, learner, ARMS)
    assert history.run == result.data["final_regret"][1].values.argmax()
    np.testing.assert_array_equal(history.regret[result.data["t"] - 1], result.data["curves"][1, history.run])
    assert history.regret[-1] == pytest.approx(0.2 * (history.actions == 0).sum())
    assert history.events()["restarts"].tolist() == [701, 1401]
    assert history.table().loc[701, "info.base.probabilities[1]"] == 0.5


@pytest.mark.slow
@pytest.mark.parametrize(
    ("learner", "env", "comparator"),
    [
        (jb.experts.MsMwC(), jb.envs.RandomWalk(3), jb.Switches(2)),
        (jb.mdp.UCBVI(), jb.envs.RiverSwim(3, 4), None),
        (
            jb.olo.GradientDescent(),
            jb.envs.OnDomain(jb.envs.LowRank(2), jb.domains.Ball(2)),
            jb.Fixed([0.1, 0.7]),
        ),
    ],
    ids=["experts", "episodic", "olo"],
)
def test_other_settings_are_examined_and_drawn(learner, env, comparator):
    result = jb.simulate(learner, env, 50, 5, comparator=comparator)
    history = jb.examine(result, learner, env, run=3)
    assert history.regret[-1] == result.data["final_regret"][0, 3] and "Run 3" in repr(history)
    history.plot().figure.canvas.draw()


def test_examining_another_study_is_refused():
    result = jb.simulate(jb.bandits.Exp3(), ARMS, 20, 5)
    with pytest.raises(jb.InputError, match="not among the study's learners"):
        jb.examine(result, jb.bandits.Exp3(0.5), ARMS)
    with pytest.raises(jb.InputError, match="was not run on"):
        jb.examine(result, jb.bandits.Exp3(), jb.envs.Bernoulli(rewards=[0.4, 0.7]))
    result.data["final_regret"] += 1
    with pytest.raises(jb.InputError, match="now ends with regret"):
        jb.examine(result, jb.bandits.Exp3(), ARMS)
