import signal
import subprocess
import sys
import tracemalloc

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxbandits as jb
from jaxbandits import bandits, envs
from tests.helpers import ROOT, FixedMix, cpu_only, rolled_out


class Fragile(bandits.Uniform):
    def update(self, state, decision, feedback, key):
        return jnp.where(jb.samplers.uniform(key) < 1e-3, jnp.nan, state)


@pytest.mark.parametrize("backend", ["fused", "xla"])
def test_a_failed_run_is_reported_and_the_others_are_kept(backend, arms, tmp_path, float64):
    with pytest.raises(
        jb.NumericalError, match=r"Fragile failed numerically in run \d+, round \d+"
    ) as caught:
        jb.simulate([Fragile(), bandits.UCB1()], arms, 50, 200, backend=backend, out=tmp_path)
    (failure,) = caught.value.failures
    replay = rolled_out(Fragile(), arms, 50, run=failure.run)
    assert replay.failed_round == failure.round and np.isnan(replay.regret[failure.round - 1 :]).all()
    for result in (caught.value.result, jb.load(tmp_path)):
        assert result.data["learner"].values.tolist() == ["UCB1"] and str(failure) in repr(result)


@pytest.mark.parametrize("weights", [[0.5, 0.5, 0.5], [1.5, -0.5, 0], [np.nan, 1, 0]])
def test_an_invalid_distribution_is_a_failure(weights, arms):
    with pytest.raises(jb.NumericalError, match="round 1"):
        jb.simulate(FixedMix(np.array(weights)), arms, 5)


@cpu_only
def test_what_cannot_be_fused_runs_on_xla_with_the_reason(arms):
    class Fourier(bandits.Uniform):
        def update(self, state, decision, feedback, key):
            return jnp.fft.fft(state).real

    data = jb.simulate(Fourier(), arms, 5).data
    assert data["backend"] == "xla" and "complex" in data["backend_reason"].item()
    with pytest.raises(jb.InputError, match="complex"):
        jb.simulate(Fourier(), arms, 5, backend="fused")


def test_defaults_are_resolved_recorded_and_labelled(arms):
    published = {"BroadOMD": bandits.BroadOMD(constants="published")}
    result = jb.simulate([bandits.Exp3(), bandits.Exp3(eta=0.1), bandits.UCB1(), published], arms, 100)
    assert result.hyperparameters["Exp3"] == {"class": "Exp3", "eta": np.sqrt(2 * np.log(3) / 300)}
    assert (
        result.hyperparameters["BroadOMD"].items() >= {"constants": "published", "max_rate": 1 / 162}.items()
    )
    assert result.data["horizon_tuned"].values.tolist() == [True, False, False, True]


def test_lineups_get_distinct_labels(arms):
    wrapped = jb.sweep(jb.reductions.Restart(bandits.UCB1(), 5), base__c=[1, 3])
    assert [learner.base.c for learner in wrapped.values()] == [1, 3]
    lineup = [
        bandits.UCB1(),
        bandits.UCB1(),
        {"mine": bandits.UCB1()},
        jb.sweep(bandits.UCB1(), c=np.array([0.5])),
    ]
    labels = jb.simulate(lineup, arms, 5).data["learner"].values.tolist()
    assert labels == ["UCB1", "UCB1 #2", "mine", "UCB1(c=0.5)"]


def test_streamed_moments_are_those_of_all_the_curves(arms):
    data = jb.simulate(bandits.Exp3(), arms, 300, 1300, keep_curves=1300).data
    np.testing.assert_allclose(data["mean_regret"], data["curves"].mean("kept_run"), rtol=1e-12)
    np.testing.assert_allclose(data["stderr"], data["curves"].std("kept_run", ddof=1) / 1300**0.5, rtol=1e-9)
    np.testing.assert_array_equal(data["final_regret"], data["curves"].sel(t=300))


def test_memory_grows_only_by_the_final_figures(arms):
    def peak(horizon, runs):
        jb.simulate(bandits.Exp3(), arms, horizon, runs)
        tracemalloc.start()
        jb.simulate(bandits.Exp3(), arms, horizon, runs, threads=1)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert peak(200_000, 64) < peak(200, 64) + 10**6
    assert peak(100, 300_000) < peak(100, 30_000) + 3 * 8 * 270_000 + 10**7


@pytest.mark.parametrize("backend", ["fused", "xla"])
def test_an_interrupt_stops_a_study_of_many_hours(backend):
    code = f"""
import signal, jaxbandits as jb
from jaxbandits.engine.runner import Runner
signal.signal(signal.SIGINT, signal.default_int_handler)
Runner._pace = lambda *arguments, pace=Runner._pace: (print(flush=True), pace(*arguments))
jb.simulate(jb.bandits.Exp3(), jb.envs.Bernoulli(rewards=[0.4, 0.6]), 10**9, 10**5, backend={backend!r})
"""
    with subprocess.Popen([sys.executable, "-c", code], cwd=ROOT, stdout=-1, stderr=-1, text=True) as process:
        try:
            for _ in range(20):
                process.stdout.readline()
            process.send_signal(signal.SIGINT)
            assert "KeyboardInterrupt" in process.communicate(timeout=60)[1]
        finally:
            process.kill()


def test_progress_is_drawn_only_when_wanted(arms, capsys):
    jb.simulate(bandits.UCB1(), arms, 10)
    assert capsys.readouterr() == ("", "")
    jb.simulate({"[bold]mine": bandits.UCB1()}, arms, 10, progress=True)
    assert "[bold]mine" in (drawn := capsys.readouterr().err) and "100%" in drawn


ARMS = envs.Bernoulli(rewards=[0.4, 0.6])
STAY = [[[1, 0]], [[0, 1]]]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: envs.Bernoulli([0.1, 0.2]), "rewards or losses"),
        (lambda: envs.Bernoulli(), "exactly one of"),
        (lambda: envs.Bernoulli(rewards=[0.5, 1.2]), r"rewards\[1\] is 1.2, but must be in \[0, 1\]"),
        (lambda: envs.Bernoulli(losses=[np.nan]), r"losses\[0\] is nan"),
        (lambda: envs.Bernoulli(losses=[]), "non-empty"),
        (lambda: envs.Gaussian(losses=[0, 1], sigma=-1), "sigma is -1"),
        (lambda: envs.Table(losses=[[0, 1], [0]]), "rows of equal length"),
        (lambda: envs.Table(rewards=[[0, 5]]), r"rewards\[0, 1\] is 5.*declare bounds"),
        (lambda: envs.Table(rewards=[[0, 1]], bounds=(1, 0)), "low < high"),
        (lambda: envs.Piecewise([ARMS, ARMS], [5, 9]), "one fewer"),
        (lambda: envs.Piecewise([ARMS, envs.Bernoulli(rewards=[0.1])], [5]), "one class and size"),
        (
            lambda: envs.TabularMDP(transitions=[[[0.5, 0.4]], [[0, 1]]], rewards=[[0], [1]], steps=2),
            "sums to 0.9",
        ),
        (
            lambda: envs.TabularMDP(transitions=STAY, rewards=[[0, 0], [1, 1]], steps=2),
            "transitions must have shape",
        ),
        (lambda: bandits.Exp3(eta=-0.1), "eta is -0.1, but must be finite and at least 0"),
        (lambda: bandits.Exp3(eta="fast"), "eta must hold numbers"),
        (lambda: bandits.Exp3(eta=[0.1, 0.2]), "eta must be one number.*sweep"),
        (lambda: jb.mdp.UCBVI(constants="publish"), "Did you mean 'published'"),
        (lambda: jb.reductions.Restart(bandits.Exp3()), "period"),
        (lambda: jb.reductions.Restart(bandits.Exp3(), doubling="false"), "true or false"),
        (lambda: bandits.Exp3(eta=True), "must be a number"),
        (lambda: envs.Table(losses=np.ma.masked_equal([[0, 1]], 1)), r"losses\[0, 1\] is nan"),
        (lambda: jb.simulate(bandits.Exp3(), ARMS, 5, checkpoints=[[1], [2, 3]]), "checkpoints"),
        (lambda: jb.sweep(bandits.Exp3(), etta=[1]), "Did you mean 'eta'"),
        (lambda: jb.simulate(bandits.Exp3, ARMS, 5), r"Exp3\(\)"),
        (lambda: jb.simulate([], ARMS, 5), "empty"),
        (lambda: jb.simulate(bandits.Exp3(), [0.4, 0.6], 5), "env must be"),
        (lambda: jb.simulate(bandits.Exp3(), ARMS, 5, runs=0), "runs must be a whole number from 1"),
        (lambda: jb.simulate(bandits.Exp3(), ARMS, 2.5), "horizon must be"),
        (lambda: jb.simulate(bandits.Exp3(), ARMS, 2**31), "horizon must be"),
        (lambda: jb.simulate(bandits.Exp3(), ARMS, 5, seed=-1), "seed must be"),
        (lambda: jb.simulate(bandits.Exp3(), ARMS, 5, backend="fuse"), "Did you mean 'fused'"),
        (lambda: jb.simulate(bandits.Exp3(), ARMS, 5, comparator="best"), "comparator must be"),
        (lambda: jb.simulate(bandits.Exp3(), ARMS, 5, checkpoints=[6]), "checkpoints"),
        (lambda: jb.simulate(bandits.Exp3(), envs.Table(losses=[[0, 1]]), 2), "Use horizon=1 or less"),
        (lambda: jb.simulate(jb.mdp.UCBVI(), ARMS, 5), "UCBVI.*Bernoulli does not offer"),
        (lambda: jb.simulate(bandits.Exp3(), envs.RiverSwim(), 5), "Exp3.*RiverSwim does not offer"),
        (lambda: jb.simulate(bandits.Thompson(), envs.Gaussian(rewards=[0, 1]), 5), "unbounded.*bounds="),
        (lambda: jb.simulate(jb.experts.MsMwC(floor=0.9), ARMS, 5), "floor is 0.9"),
        (lambda: jb.simulate([bandits.Exp3(), jb.mdp.UCBVI()], ARMS, 10**9, 10**6), "UCBVI"),
        (lambda: jb.rollout(bandits.Exp3(), ARMS, 0, 5), "key must be"),
        (lambda: jb.rollout(bandits.Exp3(), ARMS, jax.random.split(jax.random.key(0)), 5), "vmap"),
    ],
)
def test_bad_input_is_named_before_anything_runs(call, message):
    with pytest.raises(jb.InputError, match=message):
        call()
