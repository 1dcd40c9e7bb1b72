"""`update` divides by the probabilities that its decision was drawn with, whatever the state is by then."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxbandits as jb
from jaxbandits import bandits, mdp
from tests.helpers import history
from tests.marks import slow_except

KEY = jax.random.key(0)
PROBLEM = jb.Problem("bandit", 100, 2)


def after_updates(learner, decision, losses):
    """The next probabilities, after these losses for one decision, which is by default the first."""
    learner = learner.resolve(PROBLEM)
    state, act, update = learner.init(PROBLEM, KEY), jax.jit(learner.act), jax.jit(learner.update)
    decision = decision or act(state, None, KEY)
    for loss in losses:
        state = update(state, decision, jnp.asarray(loss, float), KEY)
    return float(act(state, None, KEY).info["probabilities"][decision.action])


def log_barrier_weight(lead):
    """The w that solves 1/w − 1/(1 − w) = lead."""
    return (lead + 2 - np.sqrt(lead**2 + 4)) / (2 * lead)


def tsallis_weight(lead):
    weights = np.linspace(1e-6, 0.5, 10**6)
    return weights[np.argmin(abs(weights**-0.5 - (1 - weights) ** -0.5 - lead))]


# Two losses of 1, each drawn with probability 1/2, are estimated as 4 in all.
@pytest.mark.parametrize(
    ("learner", "expected"),
    [
        (bandits.Exp3(eta=0.5), 1 / (1 + np.exp(2))),
        (bandits.Exp3IX(eta=0.5, gamma=0.5), 1 / (1 + np.exp(1))),
        (bandits.LogBarrierOMD(eta=0.1), log_barrier_weight(0.4)),
        (bandits.BestOfBothOMD(eta=0.1), log_barrier_weight(0.4)),
        (bandits.IncreasingRateOMD(eta=0.1), log_barrier_weight(0.4)),
        (bandits.TsallisINF(), tsallis_weight(4 / np.sqrt(3))),
        (bandits.TsallisINF(estimator="reduced_variance"), tsallis_weight(8 / np.sqrt(3))),
        # These two then predict another 1, and the second adds its correction of 6 η w (1/w)² twice.
        (bandits.BroadOMD(eta=0.1), log_barrier_weight(0.5)),
        (bandits.BroadOMDPlus(eta=0.1, increasing=False, correction=6), log_barrier_weight(0.74)),
    ],
    ids=lambda each: repr(each) if isinstance(each, jb.Learner) else "",
)
def test_two_updates_for_one_decision(learner, expected):
    assert after_updates(learner, None, [1, 1]) == pytest.approx(expected, abs=1e-4)


def test_recency_omd():
    # The prediction errors are −1 and 2, and a last loss of 1 leaves no lean.
    weight = after_updates(bandits.RecencyOMD(eta=0.1), None, [-1, 1])
    assert weight == pytest.approx(log_barrier_weight(0.2), abs=1e-4)


@pytest.mark.parametrize(
    "learner",
    slow_except(
        [bandits.Exp3(), bandits.LogBarrierOMD(), bandits.TsallisINF(), bandits.RecencyOMD()], "Exp3("
    ),
    ids=repr,
)
def test_a_decision_built_by_hand(learner):
    arm = jnp.int32(1)
    bare = after_updates(learner, jb.Decision(arm), [0.5])
    assert bare == after_updates(learner, jb.Decision(arm, {"probabilities": jnp.full(2, 0.5)}), [0.5])
    assert bare > after_updates(learner, jb.Decision(arm, {"probabilities": jnp.array([0.9, 0.1])}), [0.5])


def test_a_subclass_that_only_adds_to_the_info_plays_as_exp3_does(arms):
    class Reports(bandits.Exp3):
        def act(self, state, context, key):
            arm, info = super().act(state, context, key)
            return jb.Decision(arm, info | {"least": state.log_weights.min()})

    ours, plain = (history(kind(eta=0.3), arms, 50).final_state for kind in (Reports, bandits.Exp3))
    np.testing.assert_array_equal(ours.log_weights, plain.log_weights)


def test_a_subclass_that_draws_otherwise(arms):
    class Explores(bandits.Exp3):
        def act(self, state, context, key):
            even = jnp.full_like(state.log_weights, 1 / len(state.log_weights))
            info = super().act(state, context, key).info | {"probabilities": even}
            return jb.Decision(jb.samplers.categorical(key, even), info)

    run = history(Explores(eta=0.01), arms, 50)
    count = len(run.final_state.log_weights)
    totals = np.bincount(run.actions, run.feedback, count)
    np.testing.assert_allclose(run.final_state.log_weights, -0.01 * count * totals, rtol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("learner", "drawn", "halved"),
    [
        (mdp.OREPS(eta=0.1), "dual", lambda dual: dual + np.log(2)),
        (mdp.LogBarrierREPS(), "upper_bounds", lambda bounds: bounds / 2),
    ],
    ids=["OREPS", "LogBarrierREPS"],
)
def test_half_the_loss_at_half_the_probability_is_the_same_step(learner, drawn, halved, float64):
    env = jb.testing.small_world(learner)
    problem, run = env.problem("episodic", 10), history(learner, env, 1)
    learner, episode = learner.resolve(problem), jax.tree.map(lambda rows: rows[0], run.feedback)
    state, update = learner.init(problem, KEY), jax.jit(learner.update)
    decision = learner.act(state, None, KEY)
    rarer = decision._replace(info=decision.info | {drawn: halved(decision.info[drawn])})
    first, second = (
        update(state, each, episode._replace(values=np.full_like(episode.values, loss)), KEY).occupancy
        for each, loss in ((decision, 1), (rarer, 0.5))
    )
    np.testing.assert_allclose(first.mass_dual, second.mass_dual, rtol=1e-6)
