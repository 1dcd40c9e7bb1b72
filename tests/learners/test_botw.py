import jax.numpy as jnp
import numpy as np
import pytest

import jaxbandits as jb
from benchmarks.calibration.states import states_at
from jaxbandits.linear import BOTW, GeometricHedgeP
from jaxbandits.settings.linear import LinearLearner
from tests.helpers import history, regrets
from tests.learners import literal_linear as literal

ACTIONS = np.array([[1, 0], [0, 1], [-0.6, 0.6]])
THETA = np.array([-0.5, 0.2])
WORLD = jb.envs.Linear(actions=ACTIONS, losses=THETA)


def turning(change):
    return jb.envs.Piecewise([WORLD, WORLD.replace(losses=[0.9, 0])], [change])


@pytest.mark.parametrize("tolerated", [20, 2], ids=["a gap moves", "regret mounts"])
def test_botw_is_the_thesis(tolerated, float64):
    constants = {"c1": 0.0002, "beta": 0.5, "tolerated": tolerated}
    learner = BOTW(**constants, constants="published", warm_up=60, growth=1, tolerance=1e-4, knots=200)
    run = history(learner, turning(250), 1100, seed=4)
    twin = literal.botw(
        ACTIONS, jb.linear.exploration_design(ACTIONS), run.actions, run.feedback, least=60, **constants
    )
    epochs, phases, probabilities = zip(*twin, strict=True)
    assert (list(epochs), list(phases)) == (run.info["epoch"].tolist(), run.info["phase"].tolist())
    played = np.where(run.info["phase"][:, None] == 2, run.info["plan"], run.info["base"]["probabilities"])
    np.testing.assert_allclose(played, probabilities, rtol=0.02, atol=1e-3)
    assert {(0, 1), (0, 2), (1, 1), (1, 2)} <= set(zip(epochs, phases, strict=True))
    assert (epochs.index(1) < 300) == (tolerated == 2)


def test_by_default_it_reaches_phase_2_stays_there_and_beats_its_base():
    state, regret = next(states_at(BOTW(), WORLD, [100_000], 128))
    assert state.is_exploiting.all() and (state.exploitation.leader == 0).all()
    assert (state.epoch > 0).sum() <= 3
    assert regret.mean() < regrets(GeometricHedgeP(constants="published"), WORLD, 100_000, 16).mean() / 2
    assert regret.mean() < regrets(GeometricHedgeP(gamma_scale=1, bonus_scale=0.3), WORLD, 100_000, 16).mean()


def test_by_default_it_leaves_phase_2_when_the_world_turns():
    (before, _), (after, _), (last, _) = states_at(BOTW(), turning(20_000), [20_000, 35_000, 100_000], 16)
    assert before.is_exploiting.all() and (after.epoch > before.epoch).all()
    assert (after.least_length >= 2 * before.exploitation.start).all()
    assert last.is_exploiting.all() and (last.exploitation.leader == 2).all()


@pytest.mark.slow
def test_the_published_constants_never_leave_phase_1():
    assert not next(states_at(BOTW(constants="published"), WORLD, [100_000], 8))[0].is_exploiting.any()


@pytest.mark.slow
def test_it_recovers_from_corruption_that_fools_phase_1():
    env = jb.envs.Corrupted(WORLD, budget=2 * 60_000)
    (fooled, _), (last, _) = states_at(BOTW(), env, [60_000, 300_000], 8)
    assert fooled.is_exploiting.all() and (fooled.exploitation.leader == 2).all()
    assert last.is_exploiting.all() and (last.exploitation.leader == 0).all()


@pytest.mark.slow
def test_it_explores_by_the_action_that_optimism_rules_out():
    env = jb.envs.EndOfOptimism(epsilon=0.2, gap=1)
    mixture = next(states_at(BOTW(), env, [300_000], 8))[0].exploitation.mixture
    assert (mixture.probabilities[:, 0] > 0.99).all()
    assert (mixture.probabilities[:, 1] > 10 * mixture.probabilities[:, 2]).all()


@pytest.mark.slow
def test_actions_that_do_not_span(float64):
    flat = jb.envs.Linear(actions=ACTIONS @ [[1, 0, 1], [0, 1, 1]], losses=[*THETA, 0])
    np.testing.assert_allclose(regrets(BOTW(), flat, 20_000, 8), regrets(BOTW(), WORLD, 20_000, 8), rtol=0.01)


class Exp3OnArms(LinearLearner):
    """A user's base, which ignores the vectors."""

    def init(self, problem, key):
        return jnp.zeros(problem.actions)

    def act(self, state, context, key):
        weights = jnp.exp(-0.01 * (state - state.min()))
        chances = 0.9 * weights / weights.sum() + 0.1 / len(state)
        return jb.Decision(jb.samplers.categorical(key, chances), chances)

    def loss_estimates(self, state, decision, feedback):
        return (jnp.arange(len(state)) == decision.action) * feedback / decision.info

    def update(self, state, decision, feedback, key):
        return state + self.loss_estimates(state, decision, feedback)


def test_any_base_that_estimates_losses():
    state, _ = next(states_at(BOTW(Exp3OnArms()), WORLD, [30_000], 8))
    assert state.is_exploiting.all() and (state.exploitation.leader == 0).all()
    with pytest.raises(jb.InputError, match="loss_estimates"):
        BOTW(jb.linear.OFUL())


@pytest.mark.default_xla
@pytest.mark.slow
def test_the_back_ends_agree_through_both_phases_and_a_restart():
    learner = BOTW(c1=2e-5, beta=0.5, warm_up=5)
    state, _ = next(states_at(learner, WORLD, [40], 64))
    assert state.is_exploiting.any() and state.epoch.any()
    jb.testing.check_learner(learner, WORLD, horizon=40, backend="fused")
