import json

import jax
import numpy as np
import pytest

import jaxbandits as jb
from jaxbandits.engine.backends import fused as fusing
from jaxbandits.engine.backends import xla
from tests.helpers import cpu_only, regrets, rolled_out, run_python

WORLD = jb.envs.Table(losses=np.random.default_rng(0).random((200, 3)))
LEARNER = jb.bandits.TsallisINF()
each_backend = pytest.mark.parametrize("backend", ["fused", "xla"])


@each_backend
def test_a_run_depends_on_its_seed_and_number_alone(backend):
    reference = jb.simulate(LEARNER, WORLD, 200, 700, 5, backend=backend).data
    final = reference["final_regret"].values[0]
    assert len(set(final)) > 690
    for options in ({"block_size": 1}, {"block_size": 7}, {"block_size": 64}, {"threads": 1}, {"threads": 3}):
        assert jb.simulate(LEARNER, WORLD, 200, 700, 5, backend=backend, **options).data.identical(reference)
    for runs in (1, 65):
        np.testing.assert_array_equal(
            regrets(LEARNER, WORLD, 200, runs, 5, backend=backend, checkpoints=[3]), final[:runs]
        )
    in_company = jb.simulate([jb.bandits.UCB1(), LEARNER], WORLD, 200, 700, 5, backend=backend)
    np.testing.assert_array_equal(in_company.data["final_regret"][1], final)


@cpu_only
@pytest.mark.slow
def test_four_devices_play_the_same_runs():
    code = """
import jax, jaxbandits as jb
from tests.engine.test_reproducibility import LEARNER, WORLD, regrets
keys = jax.random.split(jax.random.key(0), 4)
play = lambda key: jb.rollout(LEARNER, WORLD, key, 200).regret[-1]
assert jax.local_device_count() == 4
assert abs(jax.pmap(play)(keys) - jax.vmap(play)(keys)).max() < 1e-4
print(regrets(LEARNER, WORLD, 200, 701, backend="xla").tolist())
from tests.engine.test_accelerators import compiled_for
backend = compiled_for(LEARNER, WORLD, "xla")
outputs = [backend.compiled(0, place).advance.output_shardings[0].failed_round for place in range(4)]
assert len({device for sharding in outputs for device in sharding.device_set}) == 4
"""
    sharded = json.loads(run_python(code, JAX_NUM_CPU_DEVICES="4", JAX_PLATFORMS="cpu"))
    np.testing.assert_array_equal(sharded, regrets(LEARNER, WORLD, 200, 701, backend="xla"))


def test_every_bit_of_the_seed_counts():
    seeds = [0, *(1 << bit for bit in range(64)), 2**64 - 1]
    assert len({tuple(regrets(LEARNER, WORLD, 200, 3, seed)) for seed in seeds}) == len(seeds)


def test_neighbouring_seeds_share_no_run():
    first, second = (jb.simulate(LEARNER, WORLD, 200, 100, seed).data["curves"].values[0] for seed in (0, 1))
    assert len(np.unique([*first, *second], axis=0)) == 200


@cpu_only
def test_auto_does_not_depend_on_the_number_of_runs(arms):
    assert {jb.simulate(LEARNER, arms, 5, runs).data["backend"].item() for runs in (1, 50_000)} == {"fused"}


@each_backend
@pytest.mark.parametrize("is_users", [False, True])
def test_new_numbers_need_no_compilation(backend, is_users, monkeypatch):
    traces, act = [], jb.bandits.Exp3.act

    class Users(jb.bandits.Exp3):
        pass

    def work():
        # A user's code is traced in every call, in case it has been edited.
        return (
            fusing.trace_programs.cache_info().misses,
            xla.compile_tile.cache_info().misses,
            is_users or len(traces),
        )

    monkeypatch.setattr(jb.bandits.Exp3, "act", lambda *arguments: traces.append(None) or act(*arguments))
    learner = Users() if is_users else jb.bandits.Exp3()
    jb.simulate(learner.replace(eta=0.1), WORLD, 200, 10, backend=backend)
    before, lineup = work(), jb.sweep(learner, eta=[1, np.float32(0.5), 0.01, None])
    result = jb.simulate(lineup, WORLD.replace(losses=1 - WORLD.losses), 200, 1000, seed=9, backend=backend)
    assert work() == before
    assert len(set(result.summary()["mean"])) == 4


@each_backend
def test_classes_with_the_same_fields_share_no_code(backend, arms):
    def playing(arm):
        class Constant(jb.bandits.Uniform):
            def act(self, state, context, key):
                return jb.Decision(arm)

        return Constant()

    final = jb.simulate([playing(arm) for arm in range(3)], arms, 10, backend=backend).data["final_regret"]
    np.testing.assert_allclose(final[:, 0], [4, 0, 2])


def test_rollout_replays_a_run_of_the_study(float64):
    study = regrets(LEARNER, WORLD, 200, 8, seed=2**40 + 3, precision="float64")
    assert rolled_out(LEARNER, WORLD, 200, seed=2**40 + 3, run=7).regret[-1] == pytest.approx(
        study[7], rel=1e-12
    )


def test_rollout_under_the_callers_transformations():
    def final(eta, means, key):
        return jb.rollout(jb.bandits.Exp3(eta=eta), jb.envs.Bernoulli(rewards=means), key, 50).regret[-1]

    etas, means, keys = (
        np.float32([0.01, 0.3]),
        np.float32([[0.1, 0.9], [0.6, 0.2]]),
        jax.random.split(jax.random.PRNGKey(0)),
    )
    expected = list(map(final, etas, means, keys))
    np.testing.assert_allclose(jax.jit(jax.vmap(final))(etas, means, keys), expected, rtol=1e-5)
    with pytest.raises(jb.InputError, match="expected_regret"):
        jax.grad(final)(0.1, means[0], keys[0])
