import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxbandits as jb
from jaxbandits.reductions import Restart
from jaxbandits_kernels.fused.analysis import UNROLL_LIMIT
from tests.helpers import regrets
from tests.marks import slow_except

FAMILIES = (jb.experts, jb.olo, jb.bandits, jb.contextual, jb.linear, jb.mdp)
LEARNERS = [getattr(family, name)() for family in FAMILIES for name in family.__all__]
OVER_ARMS = [learner for learner in LEARNERS if learner.setting in ("experts", "bandit")]
ONE_FOR_EACH_SETTING = ("Hedge(", "GradientDescent(", "UCB1(", "Exp4(", "OFUL(", "SCRiBLe(", "QUCB(")
REPRESENTATIVES = [learner for learner in LEARNERS if repr(learner).startswith(ONE_FOR_EACH_SETTING)]
OTHERS = [learner for learner in LEARNERS if not repr(learner).startswith(ONE_FOR_EACH_SETTING)]


def assert_contract_and_fused(learner):
    jb.testing.check_learner(learner, horizon=30, backend="fused")


def grows_with_the_horizon(learner):
    def form(horizon):
        problem = jb.testing.small_world(learner).problem(learner.setting, horizon)
        resolved = learner.resolve(problem)
        state = jax.eval_shape(lambda key: resolved.init(problem, key), jax.random.key(0))
        return jax.tree.structure(resolved), jax.tree.leaves(state)

    return form(4) != form(32)


def restarted(learner):
    return Restart(learner, period=4, doubling=not grows_with_the_horizon(learner))


@pytest.mark.default_xla
@pytest.mark.parametrize("learner", slow_except(LEARNERS, *ONE_FOR_EACH_SETTING), ids=repr)
def test_bare(learner):
    assert_contract_and_fused(learner)


@pytest.mark.slow
@pytest.mark.parametrize("learner", REPRESENTATIVES, ids=repr)
def test_wrapped(learner):
    assert_contract_and_fused(restarted(learner))


@pytest.mark.slow
@pytest.mark.parametrize("learner", OTHERS, ids=repr)
def test_every_other_learner_can_be_restarted(learner):
    env = jb.testing.small_world(learner)
    assert np.isfinite(regrets(restarted(learner), env, 30, 8, backend="fused")).all()


@pytest.mark.parametrize("learner", slow_except(OVER_ARMS, "Exp3("), ids=repr)
def test_with_so_many_arms_that_the_kernel_loops(learner):
    env = jb.envs.Bernoulli(losses=np.linspace(0.1, 0.9, UNROLL_LIMIT + 2))
    jb.testing.check_learner(learner, env, horizon=5, backend="fused")


def test_names_are_distinct_across_families():
    names = [name for family in (*FAMILIES, jb.envs, jb.domains, jb.reductions) for name in family.__all__]
    assert len(names) == len(set(names)), "a study file names a class without its family"


@pytest.mark.slow
def test_a_large_mdp_is_fused():
    jb.testing.check_learner(jb.mdp.UCBVI(), jb.envs.RiverSwim(20, 8), horizon=10, backend="fused")


def test_wrapped_twice():
    assert_contract_and_fused(Restart(Restart(jb.bandits.Exp3(), doubling=True), period=11))


@pytest.mark.parametrize(
    "env",
    [
        jb.envs.Gaussian(rewards=[0.2, 0.6, 0.5], sigma=0.3, bounds=(0, 1)),
        jb.envs.Table(losses=np.random.default_rng(0).uniform(-2, 3, (30, 40)), bounds=(-2, 3)),
        jb.envs.Piecewise([jb.envs.Bernoulli(losses=means) for means in ([0.1, 0.9], [0.8, 0.3])], [12]),
        jb.envs.PunishFavourite(arms=3),
    ],
    ids=lambda env: type(env).__name__,
)
@pytest.mark.parametrize("learner", slow_except([jb.bandits.Exp3(), jb.experts.Hedge()], "Hedge("), ids=repr)
def test_every_world(learner, env):
    jb.testing.check_learner(learner, env, horizon=30)


class Explorer(jb.BanditLearner):
    """A user's learner that leans on jax.random, lax loops, sorting and a stored key."""

    epsilon: float = 0.2

    def init(self, problem, key):
        return {"counts": jnp.zeros(problem.actions, int), "means": jnp.zeros(problem.actions), "key": key}

    def act(self, state, context, key):
        first, second, third = jax.random.split(key, 3)
        noisy = state["means"] + 0.01 * jax.random.normal(first, state["means"].shape)
        explored = jax.random.randint(third, (), 0, len(noisy))
        return jb.Decision(
            jnp.where(jax.random.bernoulli(second, self.epsilon), explored, jnp.argsort(noisy)[0])
        )

    def update(self, state, decision, feedback, key):
        arm, (stored, used) = decision.action, jax.random.split(state["key"])
        counts = state["counts"].at[arm].add(1)
        step = jax.lax.while_loop(lambda step: step * counts[arm] > 1, lambda step: step / 2, 1.0)
        step = jax.lax.cond(jax.random.uniform(used) < 0.5, lambda: step, lambda: step / 2)
        return {
            "counts": counts,
            "means": state["means"].at[arm].add(step * (feedback - state["means"][arm])),
            "key": stored,
        }


class BetaSampler(jb.bandits.Thompson):
    def act(self, state, context, key):
        successes = state.tally.total.high
        return jb.Decision(
            jax.random.beta(key, 1.0 + successes, 1.0 + state.tally.pulls - successes).argmax()
        )


@pytest.mark.parametrize("learner", slow_except([Explorer(), BetaSampler()], "Explorer("), ids=repr)
def test_a_users_learner_is_fused(learner):
    assert_contract_and_fused(learner)


class UsesNumpyRandom(jb.bandits.Uniform):
    def act(self, state, context, key):
        return jb.Decision((np.random.default_rng().random() > state[0]).astype(int))


class PlaysNoArm(jb.bandits.Uniform):
    def act(self, state, context, key):
        return jb.Decision(len(state))


class GrowsItsState(jb.bandits.Uniform):
    def update(self, state, decision, feedback, key):
        return jnp.append(state, feedback)


class HidesAnAttribute(jb.bandits.Uniform):
    def __post_init__(self):
        object.__setattr__(self, "rate", 0.1)


class OverlyOptimistic(jb.bandits.UCB1):
    def optimistic_value(self, state, context):
        return 2.0


@pytest.mark.parametrize(
    ("learner", "reason"),
    [
        (UsesNumpyRandom(), "each time it is traced"),
        (PlaysNoArm(), "run 0, round 1"),
        (GrowsItsState(), r"float32\[3\] into float32\[4\]"),
        (HidesAnAttribute(), "not fields"),
        (OverlyOptimistic(), "optimistic value 2"),
    ],
    ids=repr,
)
def test_a_broken_learner_is_caught(learner, reason):
    with pytest.raises(AssertionError, match=reason):
        jb.testing.check_learner(learner, horizon=5)


def test_a_faulty_fused_rule_is_caught(monkeypatch):
    from jaxbandits_kernels.fused.rules import elementwise

    class Fresh(jb.bandits.Exp3):
        pass

    exact = elementwise._FUNCTIONS["exp"]
    monkeypatch.setitem(elementwise._FUNCTIONS, "exp", lambda x: exact(x * 1.01))
    with pytest.raises(AssertionError, match="differs between back ends"):
        jb.testing.check_learner(Fresh(), horizon=10, backend="fused")
