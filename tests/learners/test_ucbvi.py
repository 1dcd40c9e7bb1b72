import jax
import numpy as np
import pytest

import jaxbandits as jb
from jaxbandits.mdp import UCBVI
from tests.helpers import history, regrets
from tests.learners import literal


@pytest.mark.parametrize("bonus", [{"bonus": 0.02}, {"bernstein": 0.25}], ids=str)
@pytest.mark.parametrize("pooled", [True, False])
def test_follows_the_paper(pooled, bonus, float64):
    random, stages = np.random.default_rng(0), () if pooled else (3,)
    transitions, rewards = random.dirichlet(np.ones(3), (*stages, 3, 2)), random.random((*stages, 3, 2))
    noise = "bernoulli" if "bernstein" in bonus else "none"
    env = jb.envs.TabularMDP(transitions=transitions, rewards=rewards, steps=3, noise=noise)
    run = history(UCBVI(**bonus), env, 60)
    q = np.array(list(literal.ucbvi(run.feedback, 3, 2, pooled, **bonus)))
    np.testing.assert_allclose(run.info["values"], np.minimum(q.max(-1), [[3], [2], [1]]), rtol=1e-10)
    greedy = np.isclose(q, q.max(-1, keepdims=True), rtol=1e-12)
    np.testing.assert_allclose(run.actions, greedy / greedy.sum(-1, keepdims=True))
    assert (run.info["values"][-1, 0, 0] < 3) and (run.actions[-1].max(-1) == 1).any()


@pytest.mark.slow
def test_each_stage_has_its_own_cap():
    assert history(UCBVI(), jb.envs.RiverSwim(4, steps=3), 1).info["values"][0, :, 0].tolist() == [3, 2, 1]


@pytest.mark.slow
def test_the_bonus_finds_the_reward_upstream():
    lineup = {"practical": UCBVI(), "none": UCBVI(bonus=0), "published": UCBVI(constants="published")}
    result = jb.simulate(lineup, jb.envs.RiverSwim(), 2000, 64, checkpoints=[1000])
    late = result.data["mean_regret"].diff("t").squeeze().to_series()
    assert 10 * late["practical"] < min(late["none"], late["published"])
    assert result.hyperparameters["published"]["bonus"] == 7


@pytest.mark.slow
def test_it_is_optimistic_and_closes_in():
    env = jb.envs.RiverSwim()
    mdp, values = env.tabular(), np.zeros(6)
    for _ in range(20):
        values = (mdp.rewards + mdp.transitions @ values).max(1)
    learner = UCBVI().resolve(env.problem("episodic", 3000))
    state = jb.rollout(learner, env, jax.random.key(0), 3000).final_state
    assert values[0] / 20 <= learner.optimistic_value(state, 0) < values[0] / 20 + 0.1


@pytest.mark.slow
@pytest.mark.parametrize("fields", [{}, {"bonus": 0.01}], ids=str)
def test_skipping_rows_of_a_large_table_changes_no_play(fields):
    """XLA reads every row."""
    env = jb.envs.RandomMDP(70, 2, 3, layered=False)
    fused, xla = (
        regrets(UCBVI(**fields), env, 150, 2, backend=backend, precision="float64")
        for backend in ("fused", "xla")
    )
    np.testing.assert_allclose(fused, xla, rtol=1e-9)
