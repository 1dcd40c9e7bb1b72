"""Values that are known only in compiled code are checked there: drawn instances, and a rollout's input."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxbandits as jb
from jaxbandits import bandits, envs
from tests.marks import slow_except

KEY = jax.random.key(0)
TWO_ARMS = envs.Bernoulli(rewards=[0.4, 0.6])
STAY = np.broadcast_to(np.eye(2)[:, None], (2, 2, 2))


def scaled_means(factor):
    return envs.RandomInstance(lambda key: envs.Bernoulli(rewards=factor * jax.random.uniform(key, (2,))))


@pytest.mark.parametrize("backend", ["fused", pytest.param("xla", marks=pytest.mark.slow)])
def test_a_rare_invalid_draw_is_refused_by_name(backend):
    with pytest.raises(jb.InputError, match=r"drawn for run \d+ .* is 1\.00.*A Bernoulli mean"):
        jb.simulate(bandits.UCB1(), scaled_means(1.01), 10, 2000, backend=backend)


def test_a_rare_invalid_draw_is_found_under_a_wrapper_and_without_a_constructor():
    def draw(key):
        return jax.tree.map(lambda means: means + 0.404 * jax.random.uniform(key), TWO_ARMS)

    env = envs.Hinted(envs.RandomInstance(draw), error=0.1)
    with pytest.raises(jb.NumericalError, match=r"round 1.*RandomInstance's draw"):
        jb.regret_gradient(bandits.Exp3(), env, 10, 2000)


@pytest.mark.slow
def test_a_rare_change_in_what_learners_are_told_is_refused():
    def draw(key):
        features = jnp.array([[0.0], [1.0]]) + (jax.random.uniform(key) < 0.01)
        return envs.ContextualBernoulli(rewards=[[0.2, 0.8], [0.8, 0.2]], features=features)

    with pytest.raises(jb.InputError, match=r"drawn for run \d+ .* told in advance"):
        jb.simulate(jb.contextual.SquareCB(), envs.RandomInstance(draw), 5, 1000)


@pytest.mark.slow
def test_rounding_in_float32_is_no_fault():
    def failed_round(key):
        transitions = jax.nn.softmax(3 * jax.random.normal(key, (12, 2, 12)))
        env = envs.TabularMDP(transitions=transitions, rewards=np.full((12, 2), 0.5), steps=2)
        return jb.rollout(jb.mdp.UniformPolicy(), env, key, 1).failed_round

    assert not jax.jit(jax.vmap(failed_round))(jax.random.split(KEY, 2000)).any()


def linear_mdp(x):
    measures = jnp.array([[x, 1 - x], [0.5, 0.5]])
    return envs.LinearMDP(features=STAY, measures=measures, rewards=[0, 1], steps=2)


# From a number to a learner and a world, with a valid number and an invalid one.
CASES = {
    "rate": (lambda x: (bandits.Exp3(eta=x), TWO_ARMS), 0, -0.1),
    "mean": (lambda x: (bandits.Uniform(), envs.Bernoulli(rewards=[x, 0.5])), 1, 1.01),
    "base": (lambda x: (jb.reductions.Restart(bandits.Exp3(eta=x), 2), TWO_ARMS), 0.1, -1),
    "floor": (lambda x: (bandits.IncreasingRateOMD(floor=x), TWO_ARMS), 0.1, 0.6),
    "table": (
        lambda x: (bandits.Uniform(), envs.Table(losses=jnp.full((3, 2), x), bounds=(0, 0.1))),
        0.1,
        0.2,
    ),
    "recipe": (lambda x: (bandits.Uniform(), envs.SmallLoss(best_loss=x)), 0.1, 2.9),
    "linear": (lambda x: (jb.linear.OFUL(), envs.Linear(actions=2 * np.eye(2), rewards=[x, 0])), 0.5, 0.6),
    "contexts": (
        lambda x: (
            jb.contextual.SquareCB(),
            envs.ContextualBernoulli(rewards=np.eye(2), probabilities=[x, 0.7]),
        ),
        0.3,
        0.4,
    ),
    "transitions": (
        lambda x: (jb.mdp.UniformPolicy(), envs.TabularMDP(transitions=x * STAY, rewards=np.eye(2), steps=2)),
        1,
        0.9,
    ),
    "measures": (lambda x: (jb.mdp.UniformPolicy(), linear_mdp(x)), 0, -0.1),
}


@pytest.mark.parametrize("case", slow_except(list(CASES), "mean", "base", "transitions"))
def test_a_rollout_fails_on_a_traced_value_out_of_range(case):
    make, *values = CASES[case]
    run = jax.jit(jax.vmap(lambda x: jb.rollout(*make(x), KEY, 3)))(jnp.array(values, float))
    assert run.failed_round.tolist() == [0, 1]
    assert np.isfinite(run.regret[0]).all() and np.isnan(run.regret[1]).all()


def test_a_rollout_checks_a_world_that_is_mapped_over():
    worlds = jax.tree.map(lambda means: jnp.stack([means, 2 * means]), TWO_ARMS)
    run = jax.vmap(lambda env: jb.rollout(bandits.Uniform(), env, KEY, 3))(worlds)
    assert run.failed_round.tolist() == [0, 1]


def test_a_rollout_checks_its_traced_run():
    run = jax.vmap(lambda run: jb.rollout(bandits.Uniform(), TWO_ARMS, KEY, 3, run=run))(jnp.array([0, -1]))
    assert run.failed_round.tolist() == [0, 1]
