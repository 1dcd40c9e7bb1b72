"""The defaults of the MDP learners, on the fused path, in worlds that are awkward for them."""

import numpy as np
import pytest

import jaxbandits as jb
from benchmarks.awkward.episodic import draw
from jaxbandits import mdp
from tests.helpers import regrets

OPTIMISTS = [mdp.UCBVI(), mdp.QUCB(), mdp.LSVIUCB()]
SLOW_OPTIMISTS = [OPTIMISTS[0], *(pytest.param(each, marks=pytest.mark.slow) for each in OPTIMISTS[1:])]


def regret(learner, env, horizon, runs=8):
    return regrets(learner, env, horizon, runs, backend="fused").mean()


def share_of_uniform(learner, env, horizon):
    return regret(learner, env, horizon) / horizon / regret(mdp.UniformPolicy(), env, 1)


@pytest.mark.slow
def test_ucbvi_learns_cliff_walking():
    """An episode that never finds the goal has a regret of 17."""
    pytest.importorskip("gymnasium")
    env = jb.envs.from_gymnasium("CliffWalking-v1", steps=30)
    result = jb.simulate(mdp.UCBVI(), env, 1500, 8, checkpoints=[1000], backend="fused")
    early, final = result.data["mean_regret"].values[0]
    assert final < 6000 and final - early < 500


@pytest.mark.parametrize(
    "learner", [*SLOW_OPTIMISTS, pytest.param(mdp.PSRL(), marks=pytest.mark.slow)], ids=repr
)
def test_a_penalty_is_paid_a_few_times_and_hides_no_gap(learner):
    """One action costs the penalty, and the other two differ by 1 at each of four steps."""
    for penalty in (100, 10_000):
        env = jb.envs.TabularMDP(
            transitions=np.ones((1, 3, 1)), losses=[[penalty, 2, 1]], steps=4, bounds=(0, penalty)
        )
        assert regret(learner, env, 5000) < 12 * penalty + 500


@pytest.mark.slow
@pytest.mark.parametrize("learner", OPTIMISTS, ids=repr)
def test_a_noisy_best_action_is_not_given_up_for_a_steady_one(learner):
    """A run that gives it up has a regret of 2,000."""
    gamble = [[[1, 0, 0], [0, 0.6, 0.4]]]
    env = jb.envs.LayeredMDP(transitions=[gamble], rewards=[[[0, 0]], np.outer([0.4, 1, 0], [1, 1])])
    assert regret(learner, env, 10_000, 256) < 100


@pytest.mark.slow
@pytest.mark.parametrize("learner", SLOW_OPTIMISTS, ids=repr)
def test_a_sample_of_awkward_worlds(learner):
    for seed in (201, 202, 205, 206):
        assert share_of_uniform(learner, draw(seed).env, 5000) < 0.8


@pytest.mark.parametrize(
    "learner",
    [
        mdp.LSVIUCB(),
        pytest.param(mdp.DilatedLinearQ(exact=True), marks=pytest.mark.slow),
        pytest.param(mdp.DilatedLinearMDP(), marks=pytest.mark.slow),
    ],
    ids=repr,
)
def test_the_units_of_features_and_values_do_not_matter(learner):
    env, rescaled, unit = draw(207)
    assert regret(learner, rescaled, 3000, 32) / unit == pytest.approx(
        regret(learner, env, 3000, 32), rel=0.2
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("learner", "horizon"),
    [(mdp.DilatedLinearQ(exact=True), 10_000), (mdp.DilatedLinearMDP(), 200_000)],
    ids=repr,
)
def test_the_dilated_learners_swim_upstream(learner, horizon):
    assert share_of_uniform(learner, jb.envs.RiverSwim(), horizon) < 0.4


@pytest.mark.slow
def test_psrl_does_not_seek_out_a_ruinous_state_with_many_actions():
    env = draw(140).env
    assert share_of_uniform(mdp.PSRL(), env, 2000) < 0.3


def test_the_dilated_rate_and_bonus_follow_the_losses_and_not_their_bounds():
    env = jb.envs.RandomMDP(3, 2, 3).tabular()
    tight, loose = (env.replace(bounds=(0, high), noise="none") for high in (1, 100))
    learner = mdp.DilatedLinearQ(exact=True)
    usual = regret(learner, tight, 2000, 32)
    assert regret(learner, loose, 2000, 32) == pytest.approx(usual, rel=0.2)
    assert regret(learner.replace(adaptive=False), loose, 2000, 32) > 5 * usual


@pytest.mark.parametrize("fields", [{"eta": 0.1}, {"baseline": False}, {"constants": "published"}], ids=str)
def test_a_given_rate_and_the_papers_estimator_do_not_adapt(fields):
    problem = jb.envs.RandomMDP(3, 2, 3).problem("episodic", 100)
    assert not mdp.DilatedLinearQ(exact=True, **fields).resolve(problem).adaptive


@pytest.mark.parametrize("kind", [mdp.UCBVI, mdp.QUCB, mdp.LSVIUCB])
@pytest.mark.parametrize("other", [{"bonus": 0.1}, {"constants": "published"}], ids=str)
def test_a_learner_has_one_bonus(kind, other):
    with pytest.raises(jb.InputError, match="bernstein has no effect"):
        kind(bernstein=0.1, **other)


@pytest.mark.default_xla
@pytest.mark.slow
def test_xla_finds_the_largest_of_many_values_that_it_could_compute_twice():
    study = (mdp.LSVIUCB(), jb.envs.LowRankMDP(101, 7, steps=5), 20, 64)
    np.testing.assert_allclose(regrets(*study, backend="xla"), regrets(*study, backend="fused"), rtol=1e-6)
