import jax.numpy as jnp
import numpy as np
import pytest

import jaxbandits as jb
from jaxbandits.reductions import Restart
from tests.helpers import history, regrets
from tests.learners import literal

LOSSES = np.random.default_rng(0).random((40, 3))


@pytest.mark.parametrize(
    ("options", "lengths"),
    [
        ({"period": 15}, [15, 15, 15]),
        ({"doubling": True}, [1, 2, 4, 8, 16, 32]),
        ({"period": 10, "doubling": True}, [10, 20, 40]),
    ],
)
def test_each_epoch_is_a_fresh_base_tuned_to_it(options, lengths, float64):
    run = history(Restart(jb.experts.Hedge(), **options), jb.envs.Table(losses=LOSSES), 40)
    epochs = zip(np.split(LOSSES, np.cumsum(lengths)[:-1]), lengths, strict=True)
    expected = [
        row for rows, length in epochs for row in literal.hedge(rows, np.sqrt(8 * np.log(3) / length))
    ]
    np.testing.assert_allclose(run.actions, expected, rtol=1e-10)
    assert run.info["restarts"].tolist() == np.repeat(range(len(lengths)), lengths)[:40].tolist()


def test_doubling_makes_a_learner_anytime(arms):
    learner = Restart(jb.bandits.Exp3(), doubling=True)
    long = jb.simulate(learner, arms, 1000, 20, checkpoints=[100]).data
    np.testing.assert_array_equal(long["curves"].sel(t=100)[0], regrets(learner, arms, 100, 20))
    assert not long["horizon_tuned"]


@pytest.mark.slow
def test_restarts_help_after_a_change(besson):
    bare, wrapped = (
        regrets(each, besson, 5000, 200)
        for each in (jb.bandits.Thompson(), Restart(jb.bandits.Thompson(), 1000))
    )
    assert wrapped.mean() < bare.mean() / 5


def test_a_restart_does_not_hide_a_failure(arms):
    class Spoils(jb.bandits.Uniform):
        def update(self, state, decision, feedback, key):
            return state * jnp.nan

    assert history(Restart(Spoils(), period=1), arms, 3).failed_round == 1


def test_a_state_that_grows_with_the_horizon_cannot_be_doubled(arms):
    class Remembers(jb.bandits.Uniform):
        def init(self, problem, key):
            return jnp.ones(problem.horizon)

    with pytest.raises(jb.InputError, match="cannot double"):
        jb.simulate(Restart(Remembers(), doubling=True), arms, 10)


@pytest.mark.slow
@pytest.mark.parametrize("doubling", [False, True])
def test_a_restart_that_never_comes_is_its_base(doubling, arms):
    result = jb.simulate(Restart(jb.bandits.Exp3(), 10**6, doubling), arms, 300, 20).data
    np.testing.assert_array_equal(result["final_regret"][0], regrets(jb.bandits.Exp3(), arms, 300, 20))
    assert result["horizon_tuned"]


def test_an_anytime_restart_is_tuned_to_its_whole_period(arms):
    learner, problem = Restart(jb.bandits.Exp3(), 1000, anytime=True), arms.problem("bandit", 10)
    assert learner.resolve(problem).base.eta == jb.bandits.Exp3().resolve(problem.replace(horizon=1000)).eta
    assert not learner.is_tuned_to_horizon(problem)


def test_periodic_restarts_can_be_doubled(arms):
    assert not history(Restart(Restart(jb.bandits.Exp3(), 4), doubling=True), arms, 10).failed_round
