import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxbandits as jb
from benchmarks.calibration.master_worlds import PAIRINGS, endings, staircase
from jaxbandits.core.streams import ACT, INIT, UPDATE, Draws, run_key_data, seed_key_data
from jaxbandits.reductions import Master, Restart
from jaxbandits.reductions.calibration import MASTER_CONSTANTS
from jaxbandits.reductions.malg import SCHEDULE_ROW
from jaxbandits_kernels.solvers.samplers import random_bits, uniform, uniform_from
from tests.helpers import assert_mean, cpu_only, history, regrets, stderr
from tests.learners import literal_master
from tests.marks import slow_except

UCB1 = jb.bandits.UCB1()
OFF = {"factor1": 1e9, "factor2": 1e9}
# Handovers and both kinds of restart all happen within a few dozen rounds.
BUSY = {"pace": 1, "frequency": 0.7, "shortest": 1, "first_block": 2, "factor1": 0, "factor2": 0.15}


class Diary(jb.BanditLearner):
    """Remembers the sum of its feedback, and promises `value`."""

    value: float = 1.0
    offset: float = 0.0

    def init(self, problem, key):
        return 0.0

    def act(self, state, context, key):
        return jb.Decision(jnp.int32(0), state)

    def update(self, state, decision, feedback, key):
        return state + feedback + self.offset

    def optimistic_value(self, state, context):
        return self.value

    def regret_rate(self, problem, rounds):
        return 1 / jnp.sqrt(rounds)


def draws_of(horizon):
    """The uniforms of run 0: for each round's tie, and for each order that may start in that round."""
    key_data = run_key_data(seed_key_data(0), 0)

    def of_round(t):
        key = jax.lax.cond(
            t == 0,
            lambda: Draws(key_data, t).learner_key(INIT),
            lambda: Draws(key_data, t - 1).learner_key(UPDATE),
        )
        tosses = uniform_from(random_bits(key, SCHEDULE_ROW, 2 ** np.arange(16)))
        return uniform(Draws(key_data, t).learner_key(ACT)), tosses

    return map(np.asarray, jax.vmap(of_round)(jnp.arange(2 * horizon + 2, dtype=jnp.int32)))


@cpu_only
def test_it_agrees_with_the_literal_transcription_on_the_same_draws(float64):
    horizon, random = 3000, np.random.default_rng(0)
    levels = np.repeat([0.02, 0.02, 0.9, 0.1, 0.85, 0.1, 0.1, 0.9, 0.0, 0.9], horizon // 10)
    table = levels[:, None] + random.uniform(0, 0.1, (horizon, 3))
    env, (ties, tosses), seen = jb.envs.Table(rewards=table, bounds=(0, 1)), draws_of(horizon), []
    published = 6 * (math.log2(horizon) + 1) * math.log(horizon / 0.05)
    for pace, frequency, least, factor1, factor2 in [
        (1, 1, 0, published, published),
        (1, 0.6, 0, 0.01, 0.8),
        (30, 0.9, 2, 0.1, 4.5),
        (30, 1, 0, 0.1, 9),
    ]:

        def rho(t, pace=pace):
            share = 3 * math.log(horizon) / (pace * t)
            return min(math.sqrt(share) + share, 1)

        def draw(t, order):
            return tosses[t, order]

        log = literal_master.master(table, ties, draw, rho, factor1, factor2, frequency, least)
        arms, lengths, blocks, values, bounds, failed, was_paused = map(np.array, zip(*log, strict=True))
        fields = {"pace": pace, "frequency": frequency, "shortest": 2**least, "factor1": factor1}
        learner = Master(
            UCB1, constants="published", **(fields | {"factor2": factor2} if factor1 < 9 else {})
        )
        run = history(learner, env, horizon)
        np.testing.assert_array_equal(run.actions, arms)
        np.testing.assert_array_equal([run.info["active"], run.info["block"]], [lengths, blocks])
        np.testing.assert_allclose([run.info["optimistic_value"], run.info["bound"]], [values, bounds])
        np.testing.assert_array_equal(np.diff(run.info["alarms"], axis=0), failed[:-1, None] == [1, 2])
        assert regrets(learner, env, horizon, backend="fused")[0] == pytest.approx(run.regret[-1])
        seen.append([(failed == 1).sum(), (failed == 2).sum(), was_paused.sum()])
    assert seen[0] == [0, 0, 0] and (np.sum(seen, 0) > 0).all(), seen


def test_instances_pause_and_resume_as_in_figure_6_2():
    spans = [(1, 16), (5, 4), (13, 4), (3, 2), (15, 2), (2, 1), (6, 1), (7, 1), (9, 1), (13, 1)]

    class Figure(Master):
        def _draw_starting(self, key, position, block):
            return sum(jnp.where(position + 1 == first, jnp.int32(length), 0) for first, length in spans)

    # Round t's loss is its own bit, so a diary lists the rounds that its instance has played.
    env = jb.envs.Table(losses=np.repeat(2.0 ** np.arange(-16, 0)[:, None], 2, 1), bounds=(0, 1))
    info = history(Figure(Diary(), tests=False, first_block=16), env, 16).info
    played = [[t + 1 for t in range(16) if int(diary * 2**16) >> t & 1] for diary in info["base"]]
    assert info["active"].tolist() == [16, 1, 2, 2, 4, 1, 1, 4, 1, 16, 16, 16, 1, 4, 2, 2]
    assert played == [[], [], [], [3], [], [], [], [5], [], [1], [1, 10], [1, 10, 11], [], [], [], [15]]
    assert info["age"].tolist() == list(map(len, played))


@pytest.mark.slow
def test_instances_are_scheduled_independently_with_the_stated_probabilities(arms):
    keys = jax.random.split(jax.random.key(0), 4000)

    @jax.jit
    def alive(learner):
        return jax.vmap(lambda key: jb.rollout(learner, arms, key, 64).info["alive"])(keys)

    for frequency, shortest in [(1, 1), (0.3, 3)]:
        fields = {"first_block": 64, "frequency": frequency, "shortest": shortest}
        sets = np.asarray(alive(Master(Diary(), tests=False, constants="published", **fields)))
        assert (sets & 64).all() and (sets < 128).all()
        for length in 2 ** np.arange(6):
            spans = (sets & length > 0).reshape(-1, length)
            assert (spans == spans[:, :1]).all()
            assert_mean(spans[:, 0], frequency * (length / 64) ** 0.5 * (length >= shortest))
        assert_mean(sets[:, 0] & 48 == 48, frequency**2 * (16 / 64 * 32 / 64) ** 0.5)


@pytest.mark.parametrize(("horizon", "slots"), [(1, 1), (2, 2), (1024, 11), (10**6, 21), (2**31 - 1, 31)])
def test_the_state_has_a_slot_for_each_order(arms, horizon, slots):
    problem = arms.problem("bandit", horizon)
    state = jax.eval_shape(lambda key: Master(UCB1).resolve(problem).init(problem, key), jax.random.key(0))
    assert {len(leaf) for leaf in jax.tree.leaves(state.instances.slots)} == {slots}


@pytest.mark.slow
@cpu_only
def test_with_the_published_constants_no_test_ever_fires():
    """The case of Gerogiannis, Huang and Veeravalli: five arms and 100,000 rounds, with huge changes."""
    for test, levels in enumerate([(0, 1), (1, 0)]):
        env = jb.envs.Piecewise([jb.envs.Bernoulli(rewards=np.full(5, level)) for level in levels], [85_000])
        ended = endings(Master(UCB1, constants="published"), env, 100_000, 16)
        factor = Master(UCB1, constants="published").resolve(env.problem("bandit", 100_000)).factor1
        assert not ended.alarms.any() and ended.evidence[:, test].min() > 0
        assert ended.evidence.max() < factor / 20
    published = Master(UCB1, constants="published").resolve(env.problem("bandit", 10_000))
    assert published.factor1 == published.factor2 == pytest.approx(1046, abs=1)


@cpu_only
@pytest.mark.parametrize(("test", "levels"), [(0, (0.1, 0.9)), (1, (0.9, 0.1))])
@pytest.mark.slow
def test_with_the_practical_constants_each_test_fires(test, levels):
    env = jb.envs.Piecewise([jb.envs.Bernoulli(rewards=np.full(2, level)) for level in levels], [500_000])
    alarms = endings(Master(UCB1), env, 10**6, 32).alarms
    assert alarms[:, test].any() and alarms.any(1).mean() > 0.8, alarms.mean(0)


@cpu_only
@pytest.mark.slow
def test_the_tests_help_wherever_the_steps_of_a_staircase_fall():
    for changes in ([11_000, 67_000], [30_000, 54_000], [57_000, 66_000]):
        env = staircase(PAIRINGS["UCB1"][1], 5, 0.05, [0.3, 0.6, 0.9], changes, 0)
        ours, untested = (endings(Master(UCB1, **fields), env, 100_000, 256).regret for fields in ({}, OFF))
        assert (untested - ours).mean() > 2 * stderr(untested - ours)


@cpu_only
@pytest.mark.parametrize("name", slow_except(PAIRINGS, "UCB1"))
def test_practical_constants_meet_their_targets(name):
    (base, make), horizon, changes = PAIRINGS[name], 100_000, [35_000, 45_000]
    env, runs = staircase(make, 5, 0.05, [0.3, 0.6, 0.9], changes, 0), 16 if name[0] in "GL" else 64
    ours, untested = (endings(Master(base, **fields), env, horizon, runs) for fields in ({}, OFF))
    assert ours.regret.mean() + 3 * stderr(ours.regret) < regrets(base, env, horizon, 8).mean() / 2
    gain = untested.regret - ours.regret
    assert gain.mean() > 2 * stderr(gain)
    # As a Piecewise, these need no more compiling.
    rows = np.array([[0.4] * 5, [0.2, 0.3, 0.6, 0.35, 0.5], [0.08, 0.08, 0.85, 0.08, 0.08]])
    worlds = [jb.envs.Piecewise([make(row, 0)] * 3, changes) for row in rows]
    assert np.mean([endings(Master(base), each, horizon, runs).alarms.any(1) for each in worlds]) < 0.05


@pytest.mark.parametrize("name", PAIRINGS)
@pytest.mark.slow
def test_every_pairing_keeps_the_contract(name):
    jb.testing.check_learner(Master(PAIRINGS[name][0], **BUSY), horizon=40, backend="fused")


class Jittered(jb.BanditLearner):
    """A user's learner on losses, whose state has a key and a large table that starts at random."""

    master_constants = {"frequency": 0.7}  # noqa: RUF012

    def init(self, problem, key):
        zeros = jnp.zeros(problem.actions)
        return {"key": key, "pulls": zeros, "losses": zeros, "noise": jax.random.uniform(key, (70,)) / 100}

    def _bounds(self, state):
        pulls = state["pulls"] + state["noise"][: len(state["pulls"])]
        return 1 - state["losses"] / pulls + 2 / jnp.sqrt(pulls)

    def act(self, state, context, key):
        return jb.Decision(self._bounds(state).argmax(), state["noise"][0])

    def update(self, state, decision, feedback, key):
        arm = decision.action
        return state | {
            "pulls": state["pulls"].at[arm].add(1),
            "losses": state["losses"].at[arm].add(feedback),
        }

    def optimistic_value(self, state, context):
        return self._bounds(state).max()

    def regret_rate(self, problem, rounds):
        return jnp.sqrt(8 * problem.actions / rounds)


@pytest.mark.slow
def test_a_users_learner_with_a_large_state_keeps_the_contract():
    jb.testing.check_learner(Master(Jittered(), **BUSY), horizon=40, backend="fused")


@cpu_only
@pytest.mark.slow
def test_a_users_learner_is_wrapped_and_recovers():
    env = staircase(PAIRINGS["UCB1"][1], 3, 0.05, [0.4, 0.9], [35_000], 0)
    assert Master(Jittered()).resolve(env.problem("bandit", 100)).frequency == 0.7
    ended = endings(Master(Jittered()), env, 100_000, 16)
    assert (ended.alarms.sum(1) >= 1).all()
    assert ended.regret.mean() < regrets(Jittered(), env, 100_000, 16).mean() / 2
    info = jb.rollout(Master(Jittered(), **BUSY), env, jax.random.key(0), 200).info
    assert len(set(info["base"].tolist())) == (info["age"] == 0).sum() > 20, (
        "each instance has its own random start"
    )


@pytest.mark.slow
def test_rewards_are_read_from_every_kind_of_feedback():
    """A constant reward of 0.25 against a promise of 1 gives Test 2 the evidence 0.75 √t / 3."""

    def diary(setting, signal, action):
        def act(self, state, context, key):
            return jb.Decision(jnp.asarray(action))

        members = {"setting": setting, "signal": signal, "act": act, "update": lambda self, state, *_: state}
        return type("Reader", (Diary,), members)()

    table = jb.envs.Table(losses=np.tile([0.75, 0.5, 1], (4, 1)), bounds=(0, 1))
    moves = np.full((2, 1, 2), 0.5)
    mdp = jb.envs.TabularMDP(transitions=moves, rewards=np.full((2, 1), 0.25), steps=3, start=[0.5, 0.5])
    signed = jb.envs.Linear(actions=np.eye(2), losses=[0.5, 0], noise="none")
    for base, env in [
        (diary("bandit", jb.Signal.LOSSES, 0), table),
        (diary("experts", jb.Signal.REWARDS, [0, 0.5, 0.5]), table),
        (diary("linear", jb.Signal.SIGNED_LOSSES, 0), signed),
        (diary("episodic", jb.Signal.LOSSES, np.ones((3, 2, 1))), mdp),
    ]:
        state = history(Master(base, constants="published", first_block=4), env, 4).final_state
        assert state.evidence[1] == pytest.approx(0.5)


@cpu_only
@pytest.mark.slow
def test_a_random_first_state_is_no_change():
    stay = np.repeat(np.eye(2)[:, None], 2, 1)
    env = jb.envs.TabularMDP(transitions=stay, rewards=[[0.1, 0], [0.8, 0.9]], steps=2, start=[0.5, 0.5])
    assert not endings(Master(jb.mdp.QUCB()), env, 20_000, 16).alarms.any()


def test_a_tuned_base_keeps_its_values_and_gets_cautious_constants():
    problem = jb.envs.RandomMDP().problem("episodic", 10_000)
    usual, tuned, published = (
        Master(jb.mdp.QUCB(**fields)).resolve(problem)
        for fields in ({}, {"bonus": 0.5}, {"constants": "published"})
    )
    assert (usual.base.bernstein, tuned.base.bonus, published.base.bonus) == (
        MASTER_CONSTANTS[jb.mdp.QUCB]["bernstein"],
        0.5,
        1,
    )
    assert tuned.factor2 == published.factor2 > usual.factor2
    assert Master(jb.mdp.QUCB(), constants="published").resolve(problem).base.bernstein < usual.base.bernstein


def test_a_subclass_has_its_parents_calibration_unless_it_declares_one(arms):
    class Same(jb.bandits.UCB1):
        pass

    class Own(Same):
        master_constants = {"factor1": 0.5}  # noqa: RUF012

    problem = arms.problem("bandit", 1000)
    assert [Master(base).resolve(problem).factor1 for base in (Same(), Own())] == [0.22, 0.5]


@cpu_only
@pytest.mark.parametrize("c", [1, 20])
@pytest.mark.slow
def test_another_exploration_constant_raises_no_false_alarm(c):
    env = jb.envs.Bernoulli(rewards=[0.3, 0.3, 0.28])
    assert endings(Master(jb.bandits.UCB1(c=c)), env, 100_000, 64).alarms.any(1).mean() < 0.05


@pytest.mark.slow
def test_it_can_be_wrapped_swept_and_saved(arms, tmp_path):
    assert regrets(Restart(Master(UCB1), period=500), arms, 2000, 32).mean() < 0.2 * 2000 / 1.5
    result = jb.simulate(jb.sweep(Master(UCB1), frequency=[0, 1]), arms, 2000, 32, out=tmp_path)
    rare, often = jb.load(tmp_path / "result.nc").data["final_regret"].mean("run").values
    assert rare < often == result.data["final_regret"][1].mean()


@pytest.mark.parametrize("horizon", slow_except([1, 2, 3], "1"))
def test_the_shortest_horizons(arms, horizon):
    assert history(Master(UCB1, first_block=1), arms, horizon).info["block"].tolist() == [1, 2, 2][:horizon]


def test_a_failure_is_not_hidden_by_a_handover(arms):
    assert history(Master(Diary(offset=jnp.nan)), arms, 4).failed_round == 1
    assert history(Master(Diary(value=jnp.nan)), arms, 4).failed_round == 1


def with_members(**members):
    return type("Mine", (Diary,), members)()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Master(jb.bandits.Exp3()), r"Exp3\(\) lacks optimistic_value.*and regret_rate"),
        (lambda: Master(with_members(regret_rate=None)), r"Mine\(\) lacks regret_rate"),
        (lambda: Master(jb.bandits.UCB1), "must be a learner"),
        (lambda: Master(jb.bandits.UCB1(sigma=1)), "bounded rewards"),
        (lambda: Master(with_members(setting="olo")), "olo setting"),
        (lambda: Master(UCB1, constants="publish"), "Did you mean 'published'"),
        (lambda: Master(UCB1, frequency=2), "frequency"),
        (lambda: Master(UCB1, shortest=0), "shortest"),
        (lambda: Master(UCB1, tests="off"), "true or false"),
        (lambda: Master(UCB1, tests=False, factor1=1), "factor1 has no effect with tests=False"),
        (lambda: Master(UCB1, delta=0.1), "delta has no effect with the practical"),
        (lambda: Master(with_members(update=lambda *_: jnp.zeros(2))), "state like that of init"),
        (lambda: Master(with_members(regret_rate=lambda self, problem, t: t)), "never rises"),
        (lambda: Master(with_members(optimistic_value=lambda *_: jnp.ones(2))), "one number"),
        (lambda: Master(with_members(master_constants={"factor": 1})), "master_constants is 'factor'"),
    ],
)
def test_bad_input_is_refused(arms, make, message):
    with pytest.raises(jb.InputError, match=message):
        jb.simulate(make(), arms, 10)


def test_actions_that_change_each_round_are_refused_unless_the_tests_are_off():
    env = jb.envs.Linear(actions=[[[1, 0], [0, 1]], [[0.1, 0], [0, 0.1]]], rewards=[0.5, 0.1])
    with pytest.raises(jb.InputError, match="fixed set of actions"):
        jb.simulate(Master(jb.linear.OFUL()), env, 10)
    untested = Master(jb.linear.OFUL(), tests=False, **BUSY | {"factor1": None, "factor2": None})
    assert history(untested, env, 50).info["restarts"][-1] == 0


@cpu_only
@pytest.mark.parametrize("base", [jb.mdp.QUCB(), jb.mdp.LSVIUCB(), jb.mdp.UCBVI()], ids=repr)
@pytest.mark.parametrize("steps", [1, 3])
@pytest.mark.slow
def test_short_episodes_in_one_state_raise_no_false_alarm(base, steps):
    arrays = {"transitions": np.ones((1, 2, 1)), "rewards": [[0.7, 0.45]]}
    env = jb.envs.TabularMDP(**arrays, steps=steps, noise="bernoulli")
    problem = env.problem("episodic", 100_000)
    assert Master(base).resolve(problem).base.bernstein >= base.resolve(problem).bernstein
    assert endings(Master(base), env, 100_000, 64).alarms.any(1).mean() < 0.05
