"""Configurations share lanes and cores, and no run can tell."""

import threading

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxbandits as jb
from jaxbandits.engine.runner import Runner
from tests.helpers import FixedArm, cpu_only

pytestmark = cpu_only

ARMS = jb.envs.Bernoulli(rewards=[0.3, 0.7, 0.5])
RATES = np.geomspace(0.003, 0.3, 9)


@pytest.fixture
def blocks(monkeypatch):
    """The jobs and the inputs that vary, in each block that is played."""
    seen, play = [], Runner._play_block

    def watched(self, jobs, task, *rest):
        seen.append(([span.job for span in task.spans], task.group.key.varying))
        return play(self, jobs, task, *rest)

    monkeypatch.setattr(Runner, "_play_block", watched)
    return seen


def assert_each_as_alone(result, learners, *study, **options):
    for label, learner in learners.items():
        alone = jb.simulate({label: learner}, *study, **options).data
        assert result.data.sel(learner=[label]).identical(alone)


@pytest.mark.parametrize(
    ("runs", "options"), [(1, {}), (5, {"threads": 1}), (21, {"block_size": 8}), (70, {"keep_curves": 3})]
)
def test_a_sweep_shares_lanes_and_plays_the_same_runs(runs, options, blocks):
    learners = jb.sweep(jb.bandits.Exp3(), eta=RATES)
    result = jb.simulate(learners, ARMS, 200, runs, 3, **options)
    assert max(len(jobs) for jobs, _ in blocks) > 1 and {len(varying) for _, varying in blocks} == {1}
    assert_each_as_alone(result, learners, ARMS, 200, runs, 3, **options)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("learner", "field"),
    [
        (jb.bandits.KLUCB(), "scale"),
        (jb.bandits.LogBarrierOMD(), "eta"),
        (jb.experts.Hedge(), "eta"),
        (jb.reductions.Restart(jb.bandits.UCB1(), period=30), "base.c"),
        (jb.linear.OFUL(), "delta"),
        (jb.mdp.UCBVI(), "delta"),
    ],
    ids=repr,
)
def test_other_families_share_lanes_too(learner, field, blocks):
    learners, env = jb.sweep(learner, **{field: RATES}), jb.testing.small_world(learner)
    result = jb.simulate(learners, env, 100, 3, threads=1)
    assert len(blocks) == 1
    assert_each_as_alone(result, learners, env, 100, 3)


def test_many_runs_share_lanes_where_a_device_needs_them(monkeypatch, blocks):
    monkeypatch.setattr("jaxbandits.engine.lanes.has_few_runs", lambda *arguments: True)
    learners = jb.sweep(jb.bandits.Exp3(), eta=RATES)
    for runs in (1300, 4500):
        result = jb.simulate(learners, ARMS, 20, runs)
        assert any(len(jobs) > 1 for jobs, _ in blocks)
        assert_each_as_alone(result, learners, ARMS, 20, runs)


def test_worlds_share_lanes_unless_their_large_tables_differ(blocks):
    def world(seed):
        return jb.envs.Table(losses=np.random.default_rng(seed).random((200, 3)))

    learners = jb.sweep(jb.bandits.Exp3(), eta=RATES)
    grid = jb.grid(learners, lambda table: world(table), table=[0, 1], horizon=200, runs=2, threads=1)
    assert [jobs for jobs, _ in blocks] == [list(range(9)), list(range(9, 18))]
    assert_each_as_alone(grid.sel(table=1), learners, world(1), 200, 2)


def test_a_failure_ends_one_learner_of_a_tile_and_no_other(blocks):
    learners = jb.sweep(FixedArm(), arm=[0, 1, 2, 3, 1.5, 0.5, 7, 2.5])
    with pytest.raises(jb.NumericalError) as raised:
        jb.simulate(learners, ARMS, 50, 2, threads=1)
    assert len(blocks) == 1
    assert [failure[:3] for failure in raised.value.failures] == [
        ("FixedArm(arm=3)", 0, 1),
        ("FixedArm(arm=7)", 0, 1),
    ]
    np.testing.assert_allclose(raised.value.result.summary()["mean"], [20, 0, 10, 0, 20, 10], atol=1e-9)


def test_different_learners_play_at_the_same_time(monkeypatch):
    both, play = threading.Barrier(2, timeout=60), Runner._play_block

    def meeting(*arguments):
        both.wait()
        return play(*arguments)

    monkeypatch.setattr(Runner, "_play_block", meeting)
    assert (
        jb.simulate([jb.bandits.Exp3(), jb.bandits.UCB1()], ARMS, 200, 1, threads=2).data.sizes["learner"]
        == 2
    )


def test_a_users_class_is_traced_once_for_each_call(tmp_path):
    traces = []

    class Coin(FixedArm):
        bias: float = jb.real(jb.UNIT, default=0.5)

        def act(self, state, context, key):
            traces.append(None)
            return jb.Decision((jax.random.uniform(key) < self.bias).astype(jnp.int32))

    calls = [
        lambda out: jb.simulate(jb.sweep(Coin(), bias=RATES), ARMS, 20, 3, out=out),
        lambda out: jb.simulate(Coin(), ARMS, 20, until_stderr=0.02),
        lambda out: jb.regret_gradient(Coin(), ARMS, 20, 100, wrt="bias"),
        lambda out: jax.grad(lambda bias: jb.expected_regret(Coin(bias=bias), ARMS, 20, 100))(0.5),
        lambda out: jb.tune(Coin(), ARMS, "bias", horizon=20, runs=100, steps=3),
    ]
    for call in calls:
        call(tmp_path / "first")
        traces.clear()
        call(tmp_path / "second")
        assert len(traces) == 1
