import functools
import itertools

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxbandits as jb
from jaxbandits import envs, mdp
from jaxbandits.settings.transitions import TransitionTable
from jaxbandits_kernels.solvers.numerics import runs_are_lanes
from tests.helpers import assert_mean, history, regrets
from tests.learners import literal_mdp as literal

pytestmark = pytest.mark.usefixtures("float64")
PHASES = [envs.RandomMDP(2, 2, 3, value_seed=seed, noise="none") for seed in (1, 2, 3)]
MOVED = envs.RandomMDP(2, 2, 3, seed=4, noise="none")
DETERMINISTIC = [np.eye(2)[np.reshape(each, (3, 2))] for each in itertools.product(range(2), repeat=6)]


class Plays(jb.EpisodicLearner):
    policy: object

    def init(self, problem, key):
        return None

    def act(self, state, context, key):
        return jb.Decision(jnp.asarray(self.policy))

    def update(self, state, decision, feedback, key):
        return None


def staged(array, steps, rank):
    return np.broadcast_to(array, (steps, *array.shape[-rank:]))


@functools.cache
def arrays_of(env):
    table = env.tabular()
    losses = staged(table.units.as_losses(table.values), table.steps, 2)
    return staged(table.transitions, table.steps, 3), losses


def loss_of(env, policy, first=0):
    return literal.evaluate(*arrays_of(env), policy)[0, first] @ policy[0, first]


@functools.cache
def least_loss(env):
    return min(loss_of(env, each) for each in DETERMINISTIC)


def excess_of(env, policy):
    return loss_of(env, policy) - least_loss(env)


POLICY = np.random.default_rng(0).dirichlet(np.ones(2), (3, 2))


@pytest.mark.parametrize("backend", ["fused", pytest.param("xla", marks=pytest.mark.slow)])
def test_the_static_comparator_is_the_best_policy_in_hindsight(backend):
    env, met = envs.SwitchingMDP(PHASES, period=2), [PHASES[t // 2 % 3] for t in range(9)]
    own = sum(loss_of(phase, POLICY) for phase in met)
    totals = [sum(loss_of(phase, each) for phase in met) for each in DETERMINISTIC]
    assert env.comparator == "static"
    assert regrets(Plays(POLICY), env, 9, backend=backend) == pytest.approx(own - min(totals))
    fixed = jb.Fixed(DETERMINISTIC[5])
    assert regrets(Plays(POLICY), env, 9, backend=backend, comparator=fixed) == pytest.approx(own - totals[5])
    dynamic = sum(excess_of(phase, POLICY) for phase in met)
    assert regrets(Plays(POLICY), env, 9, backend=backend, comparator="dynamic") == pytest.approx(dynamic)
    assert dynamic > own - min(totals) + 0.01


def test_a_copy_with_other_losses_keeps_the_static_comparator():
    """Dividing the rows by their sums again changes the last digits of these transitions."""
    base = envs.RandomMDP()
    flipped = base.tabular().replace(losses=1 - base.tabular().losses)
    env = envs.SwitchingMDP([base, flipped], period=1)
    # Over a whole cycle every policy has the same loss.
    assert env.comparator == "static" and regrets(mdp.UniformPolicy(), env, 2) == pytest.approx(0, abs=1e-12)


def test_rounding_is_neither_refused_nor_taken_for_a_gap():
    assert envs.TabularMDP(transitions=[[[1 + 2e-16]]], rewards=[[1]], steps=2).transitions == 1
    even = envs.RandomMDP().tabular().replace(losses=np.full((5, 2), 0.3))
    assert (envs.SmallLossMDP(even, best_loss=0.01).tabular().losses == 0.01).all()


@pytest.mark.slow
def test_the_comparator_may_depend_on_the_first_state_as_a_learner_may():
    phases = [phase.tabular().replace(start=[0.5, 0.5]) for phase in PHASES[:2]]
    run = history(Plays(POLICY), envs.Piecewise(phases, [6]), 12, comparator="static")
    expected = 0
    for first in range(2):
        met = [phases[t // 6] for t in np.flatnonzero(run.feedback.states[:, 0] == first)]
        own, *others = (
            sum(loss_of(phase, each, first) for phase in met) for each in (POLICY, *DETERMINISTIC)
        )
        expected += own - min(others)
    assert run.regret[-1] == pytest.approx(expected)


def test_the_adversary_answers_past_policies():
    run, scores, met = history(mdp.QUCB(), envs.AdaptiveMDP(PHASES, discount=0.5), 30), np.zeros(3), []
    for policy, episode in zip(run.actions, literal.each_episode(run.feedback), strict=True):
        met.append(PHASES[scores.argmax()])
        losses = met[-1].tabular().losses
        assert [1 - visit[2] for visit in episode] == pytest.approx(
            [losses[h, *visit[:2]] for h, visit in enumerate(episode)]
        )
        scores = 0.5 * scores + [excess_of(phase, policy) for phase in PHASES]
    best = min(sum(loss_of(phase, each) for phase in met) for each in DETERMINISTIC)
    assert run.regret[-1] == pytest.approx(sum(map(loss_of, met, run.actions)) - best) and len(set(met)) > 1


def test_drift_moves_values_and_transitions_there_and_back():
    first, last = PHASES[0].tabular(), MOVED.tabular()
    between = [
        first.replace(
            **{
                name: (1 - share) * getattr(first, name) + share * getattr(last, name)
                for name in ("losses", "transitions")
            }
        )
        for share in (0, 0.25, 0.5, 0.75, 1, 0.75, 0.5)
    ]
    expected = np.cumsum([excess_of(each, POLICY) for each in between])
    assert regrets(
        Plays(POLICY), envs.DriftingMDP(first, last, duration=4), 7, backend="fused"
    ) == pytest.approx(expected[6])
    assert regrets(Plays(POLICY), envs.DriftingMDP(first, last), 5) == pytest.approx(expected[4])


def test_corruption_changes_the_feedback_and_not_the_regret():
    stuck = PHASES[0].tabular().replace(losses=np.ones((2, 2)), transitions=np.eye(2)[np.ones((2, 2), int)])
    run = history(Plays(POLICY), envs.CorruptedMDP(PHASES[0], stuck, episodes=3, every=2), 10)
    assert np.flatnonzero((run.feedback.values == 1).all(1)).tolist() == [0, 2, 4]
    assert (run.feedback.next_states[[0, 2, 4]] == 1).all()
    assert run.regret[-1] == pytest.approx(10 * excess_of(PHASES[0], POLICY))


def test_changing_transitions_have_a_dynamic_comparator():
    for env in (envs.SwitchingMDP([PHASES[0], MOVED], period=2), envs.Piecewise([PHASES[0], MOVED], [2])):
        expected = 2 * excess_of(PHASES[0], POLICY) + excess_of(MOVED, POLICY)
        assert regrets(Plays(POLICY), env, 3) == pytest.approx(expected)


def test_small_losses_keep_the_best_policy_and_set_its_loss():
    env = envs.SmallLossMDP(PHASES[0], best_loss=0.01)
    best = min(DETERMINISTIC, key=lambda each: loss_of(PHASES[0], each))
    assert loss_of(env, best) == pytest.approx(0.03) and excess_of(env, best) == pytest.approx(0, abs=1e-12)
    assert env.tabular().losses.max() == pytest.approx(1)


def test_the_lock_opens_for_its_combination_alone():
    env = envs.CombinationLock(steps=3, decoy=0.2, seed=3)
    opening = [each for each in DETERMINISTIC if loss_of(env, each) == -1]
    assert {tuple(each[:, 0].argmax(1)) for each in opening} == {tuple(env.combination)}
    assert regrets(mdp.UniformPolicy(), env, 1) == pytest.approx(7 / 8 * 0.8)


def test_a_layered_mdp_is_its_arrays():
    env = envs.LayeredMDP(
        transitions=[[[[0.9, 0.1], [0.2, 0.8]]]], losses=[[[0, 0.1]], [[0.9, 0.7], [0.2, 0.5]]]
    )
    uniform, best = 0.05 + 0.55 * 0.8 + 0.45 * 0.35, 0.1 + 0.2 * 0.7 + 0.8 * 0.2
    assert regrets(mdp.UniformPolicy(), env, 1) == pytest.approx(uniform - best)


def test_a_linear_mdp_is_low_rank_and_plays_as_its_table():
    env = envs.LowRankMDP(states=70, dimension=3, actions=2)
    table = env.tabular()
    assert np.linalg.matrix_rank(table.transitions.reshape(-1, 70)) == 3
    ours, theirs = (history(mdp.LSVIUCB(), each, 100) for each in (env, table))
    np.testing.assert_array_equal(ours.feedback.next_states, theirs.feedback.next_states)
    np.testing.assert_allclose(ours.regret, theirs.regret)


@pytest.mark.slow
def test_features_generalise_over_more_states_than_episodes():
    env = envs.LowRankMDP(states=2000)
    assert regrets(mdp.LSVIUCB(), env, 300, 8).mean() < 300 * regrets(mdp.UniformPolicy(), env, 1)[0] / 5


def test_frozen_lake_agrees_with_the_real_package():
    lake = pytest.importorskip("gymnasium").make("FrozenLake-v1")
    env, random = envs.from_gymnasium("FrozenLake-v1", steps=30), np.random.default_rng(0)
    chosen = [0, 3, 3, 3, 0, 0, 0, 0, 3, 1, 0, 0, 0, 2, 1, 0]
    returns = np.zeros(1500)
    for episode in range(len(returns)):
        state, _ = lake.reset(seed=int(random.integers(2**31)))
        for _ in range(30):
            state, returns[episode], is_over, _, _ = lake.step(chosen[state])
            if is_over:
                break
    chex.assert_shape(env.transitions, (16, 4, 16))
    assert_mean(returns, -loss_of(env, staged(np.eye(4)[chosen], 30, 2)))


def test_a_terminated_episode_earns_nothing_more():
    pytest.importorskip("gymnasium")
    env, values = envs.from_gymnasium("CliffWalking-v1", steps=20), np.zeros(49)
    for _ in range(20):
        values = (env.rewards + env.transitions @ values).max(1)
    assert env.start @ values == -13 and env.bounds == (-100, 0)


TWO = {"transitions": np.full((2, 2, 2), 0.5), "losses": [[0, 1], [1, 0]], "steps": 2}
FLAT = {"features": np.full((2, 2, 1), 1.0), "measures": [[0.5, 0.5]], "losses": [0.5], "steps": 2}
SIGNED = {"features": [[[0.5, -0.8]] * 2] * 2, "measures": [[1, 1], [1, -1]], "losses": [0.5, 0]}
# The two states are worth the same, so Q is linear in these although the transitions are not.
LINEAR_Q = TWO | {
    "transitions": np.eye(2)[[[0, 1], [1, 1]]],
    "losses": np.ones((2, 2)),
    "features": FLAT["features"],
}
CHANGING = envs.SwitchingMDP([PHASES[0], MOVED])


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: envs.TabularMDP(**TWO, features=np.ones((2, 2, 2))), r"features\[0, 0\] has norm 1.41"),
        (
            lambda: envs.TabularMDP(**TWO, features=np.ones((2, 2, 1))),
            "Q of every policy linear, but at step 1",
        ),
        (lambda: envs.TabularMDP(**TWO, features=np.eye(2)[..., None]), "must make a constant linear"),
        (lambda: envs.TabularMDP(**TWO, features=np.ones((3, 2, 1))), "features must have shape"),
        (lambda: jb.simulate(mdp.LSVIUCB(), envs.TabularMDP(**LINEAR_Q), 5), "LSVIUCB needs a linear MDP"),
        (lambda: jb.simulate(mdp.DilatedLinearMDP(), envs.TabularMDP(**LINEAR_Q), 5), "needs a linear MDP"),
        (lambda: envs.LinearMDP(**FLAT | {"measures": [[0.5, 0.4]]}), r"measures\)\[0, 0\] sums to 0.9"),
        (lambda: envs.LinearMDP(**FLAT | {"losses": [1.5]}), r"losses\)\[0, 0\] is 1.5"),
        (lambda: envs.LinearMDP(**FLAT | SIGNED), "gives state 0 a probability of -0.3"),
        (
            lambda: envs.LayeredMDP(transitions=[[[[0.5, 0.6]]]], losses=[[[0]], [[0], [1]]]),
            r"transitions\[0\]\[0, 0\] sums to 1.1",
        ),
        (lambda: envs.LayeredMDP(transitions=[], losses=[[[0]], [[0], [1]]]), "must list 1 arrays"),
        (lambda: envs.LayeredMDP(transitions=[], losses=0.5), "a list with an array for each layer"),
        (lambda: envs.RandomMDP(states=10**5), "would need 8e\\+10 numbers"),
        (lambda: envs.RandomMDP(actions=1.5), "actions must be a whole number"),
        (lambda: envs.SwitchingMDP([PHASES[0], envs.RiverSwim()]), r"mdps\[1\] is RiverSwim\(\), unlike"),
        (lambda: envs.AdaptiveMDP(PHASES[0]), "a list of two or more"),
        (lambda: envs.SmallLossMDP(CHANGING), "an MDP that does not change"),
        (lambda: envs.from_gymnasium(object(), 5), "no transition table"),
        (
            lambda: jb.simulate(mdp.OREPS(), CHANGING, 5),
            "OREPS needs transitions and a start that never change",
        ),
        (lambda: jb.simulate(mdp.DilatedLinearQ(), CHANGING, 5), "simulator needs transitions"),
        (lambda: jb.simulate(mdp.QUCB(), CHANGING, 5, comparator="static"), "'static', unlike 'dynamic'"),
        (lambda: jb.simulate(mdp.QUCB(), CHANGING, 5, comparator=jb.Switches(1)), "In an MDP, comparator"),
        (lambda: mdp.DilatedLinearQ(exact=True, terms=5), "terms has no effect with exact=True"),
        (lambda: mdp.PolicyCover(delta=0.1), "delta has no effect with constants='practical'"),
        (lambda: mdp.LSVIUCB(regulariser=0), "regulariser is 0"),
        (lambda: mdp.DilatedLinearMDP(cover=3), "must be a jb.mdp.PolicyCover"),
    ],
)
def test_bad_input_is_refused_by_name(attempt, message):
    with pytest.raises(jb.InputError, match=message):
        attempt()


def test_an_action_that_is_never_taken_has_a_derivative_though_its_row_is_skipped():
    random = np.random.default_rng(0)
    table = random.dirichlet(np.ones(64), (64, 2))
    costs = random.random((64, 2))
    values = random.random(64)

    def mean_value(share):
        probabilities = np.ones((64, 1)) * jax.numpy.array([[1 - share, share]])
        return TransitionTable(table).expect_under(probabilities, costs, values)

    with runs_are_lanes(True):
        _, slopes = jax.jit(lambda share: jax.jvp(mean_value, (share,), (1.0,)))(0.0)
    np.testing.assert_allclose(slopes, (costs + table @ values) @ [-1, 1], atol=1e-5)
