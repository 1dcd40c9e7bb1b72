from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxbandits as jb
from benchmarks.calibration.cobe_pairings import PAIRINGS, WITH_GAP, eliminations, play, settled
from jaxbandits.core.corruption import Excluding, RegretBound, Robust
from jaxbandits.core.streams import INIT, UPDATE, Draws, run_key_data, seed_key_data
from jaxbandits.reductions import Cobe, GCobe
from jaxbandits.reductions.basic import wrapper_uniform
from tests.helpers import history, regrets
from tests.learners.literal_corruption import Reductions
from tests.marks import slow_except


class RobustUCB(jb.BanditLearner):
    """A user's learner, which breaks ties by order so that a transcription can follow it."""

    kind: str = "a"
    corruption: float = 0.0
    excluded: object = None
    # Added to each reward, so that NaN spoils the state.
    offset: float = 0.0

    @property
    def signal(self):
        return jb.Signal.REWARDS

    def init(self, problem, key):
        return jnp.zeros(problem.actions), jnp.zeros(problem.actions)

    def act(self, state, context, key):
        counts, totals = state
        shift = self.corruption / (counts if self.kind == "a" else jnp.sqrt(counts * counts.sum()))
        indices = jnp.where(counts > 0, totals / counts + jnp.sqrt(2 / counts) + shift, jnp.inf)
        if self.excluded is not None:
            indices = jnp.where(jnp.arange(len(counts)) == self.excluded, -jnp.inf, indices)
        return jb.Decision(indices.argmax())

    def update(self, state, decision, feedback, key):
        return state[0].at[decision.action].add(1), state[1].at[decision.action].add(feedback + self.offset)

    def regret_bound(self, problem):
        return RegretBound(self.kind, 8.0 * problem.actions, problem.actions, problem.actions)


def arms(*rewards):
    return jb.envs.Gaussian(rewards=rewards, sigma=0.1, bounds=(0, 1))


def beside_the_transcription(learner, env, horizon, seed):
    """A rollout's info, once it has matched the literal algorithm on the same draws."""
    with jax.enable_x64(True):
        run, key_data = history(learner, env, horizon, seed), run_key_data(seed_key_data(seed), 0)
        keys = jax.vmap(lambda t: Draws(key_data, t).learner_key(UPDATE))(jnp.arange(horizon))
        keys = jnp.concatenate([Draws(key_data, jnp.int32(0)).learner_key(INIT)[None], keys])
        uniforms = np.transpose([jax.vmap(wrapper_uniform, (0, None))(keys, purpose) for purpose in (0, 1)])
    constants = SimpleNamespace(**vars(learner.resolve(env.problem("bandit", horizon))))
    literal = Reductions(constants, 3, horizon, uniforms)
    is_plain = type(learner) is Cobe
    rounds = literal.play(literal.cobe(horizon) if is_plain else literal.g_cobe(), run.feedback.tolist())
    inner = run.info if is_plain else run.info["basic"]
    ours = inner | run.info | {"inner level": inner["level"], "action": run.actions}
    for name in set().union(*rounds):
        reported = [t for t, report in enumerate(rounds) if name in report]
        np.testing.assert_allclose(
            ours[name][reported], [rounds[t][name] for t in reported], 1e-9, err_msg=name
        )
    return run.info


# So keen a check fires by chance too, which exercises it many times.
KEEN_COBE = Cobe(
    RobustUCB(), test_factor=0.03, beta1=0.001, beta2=0.01, beta3=0.1, level_factor=0.02, c_max=2
)
KEEN_G_COBE = GCobe(
    RobustUCB(), beta1=1, beta2=1, beta3=1, beta4=23.3, test_factor=0.3, level_factor=0.3, scale=0.1
).replace(gap_multiple=0.9, upper_factor=0.5, lower_factor=0.7)
DEMOTED = jb.envs.Corrupted(arms(0.3, 0.8, 0.5), budget=100, attack="demote")


def attacked_late(best, budget):
    return jb.envs.Corrupted(arms(0.2, best, 0.2), budget=budget, start=1000)


@pytest.mark.parametrize("kind", ["a", "r"])
def test_cobe_is_the_literal_algorithm(kind):
    info = beside_the_transcription(KEEN_COBE.replace(base__kind=kind), DEMOTED, 3000, seed=1)
    assert len(set(info["level"])) >= 3


def test_g_cobe_is_the_literal_algorithm():
    seen = set()
    for seed, (best, budget) in enumerate([(0.95, 0), (0.95, 600), (0.7, 2000), (0.2, 0)]):
        info = beside_the_transcription(KEEN_G_COBE, attacked_late(best, budget), 9000, seed)
        steps = zip(
            info["phase"], info["phase"][1:], np.diff(info["level"]), np.diff(info["gap"]), strict=False
        )
        seen |= {
            (int(old), int(new), int(np.sign(gap if old == new == 2 else level)))
            for old, new, level, gap in steps
        }
    # Into Phase 2, back to Phase 1, on to Phase 3, and a gap that rises and one that falls.
    assert seen >= {(1, 2, 0), (2, 1, 1), (2, 2, 1), (2, 2, -1)} and any(new == 3 for _, new, _ in seen)


def test_instances_play_with_the_stated_probabilities():
    info = history(Cobe(RobustUCB()), arms(0.3, 0.8, 0.5), 20_000).info
    counts = np.bincount(info["instance"] - info["level"])[:6]
    probabilities = 0.5 ** np.arange(1, 7) + (np.arange(6) == 0) * 0.5 ** (16 - info["level"][0])
    assert (
        abs(counts - 20_000 * probabilities) < 4.5 * np.sqrt(20_000 * probabilities * (1 - probabilities))
    ).all()


def test_a_users_learner_fits():
    learner = Cobe(RobustUCB("r"))
    assert isinstance(learner.base, Robust) and isinstance(learner.base, Excluding)
    jb.testing.check_learner(learner, horizon=60, backend="fused")


@pytest.mark.parametrize(
    ("wrapper", "name"),
    [(Cobe, name) for name in PAIRINGS if name not in WITH_GAP] + [(GCobe, name) for name in WITH_GAP],
)
@pytest.mark.slow
def test_every_row_of_the_table_keeps_the_contract(wrapper, name):
    base, _, attacked = PAIRINGS[name](0)
    # These take G-COBE into Phase 2 within so few rounds.
    learner = Cobe(base) if wrapper is Cobe else GCobe(base, beta2=1, beta3=1, beta4=4)
    jb.testing.check_learner(learner, attacked(5), horizon=30, backend="fused")


@pytest.mark.parametrize("name", slow_except(WITH_GAP, "UCBVI"))
def test_with_the_printed_constants_g_cobe_starts_in_phase_3(name, float64):
    base, honest, _ = PAIRINGS[name](0)
    first_phase = jax.jit(lambda learner: learner.starting_phase()[0])
    for horizon in (10**4, 10**7):
        problem = honest.problem(base.setting, horizon)
        assert first_phase(GCobe(base, constants="published").resolve(problem)) == 3
        assert first_phase(GCobe(base).resolve(problem)) == 1


@pytest.mark.slow
def test_with_the_printed_constants_g_cobe_is_plain_cobe():
    env, gapped = jb.envs.Corrupted(arms(0.3, 0.8, 0.5), 500), GCobe(RobustUCB(), constants="published")
    resolved = gapped.resolve(env.problem("bandit", 5000))
    assert resolved.beta4 >= 1.54e6 * np.log(5000 / 0.05)
    plain = Cobe(RobustUCB(), constants="published", beta1=resolved.beta1, beta3=resolved.beta3)
    np.testing.assert_array_equal(*(history(each, env, 5000).actions for each in (gapped, plain)))


@pytest.mark.parametrize("name", slow_except(["PhasedElimination", "OFUL", "GOLF"], "OFUL"))
def test_cobe_recovers_where_its_base_does_not(name):
    (base, honest, attacked), horizon = PAIRINGS[name](0), 100_000
    bare, wrapped = (play(each, attacked(10_000), horizon, 32) for each in (base, Cobe(base)))
    assert bare.late_regret.mean() > 0.2 and wrapped.late_regret.mean() < bare.late_regret.mean() / 5
    assert wrapped.regret.mean() < bare.regret.mean()
    assert (eliminations(Cobe(base), honest, horizon, wrapped) > 0).mean() > 0.5
    calm = play(Cobe(base), attacked(0), horizon, 64)
    assert (eliminations(Cobe(base), honest, horizon, calm) > 0).mean() < 0.05


@pytest.mark.parametrize("name", WITH_GAP)
@pytest.mark.slow
def test_g_cobe_settles_on_the_best_policy(name):
    base, honest, attacked = PAIRINGS[name](0)
    for rounds in (0, 1000):
        right, wrong = settled(honest, play(GCobe(base), attacked(rounds), 100_000, 32))
        assert right >= 0.9 and wrong == 0


class OnLosses(RobustUCB):
    @property
    def signal(self):
        return jb.Signal.LOSSES

    def update(self, state, decision, feedback, key):
        return super().update(state, decision, 1 - feedback, key)


@pytest.mark.slow
def test_a_base_may_take_losses(float64):
    env = jb.envs.Corrupted(jb.envs.Bernoulli(rewards=[0.1, 0.9, 0.2]), budget=1000, attack="demote")
    first, second = (
        history(Cobe(base, scale=0.002, test_factor=0.05, beta1=0.001), env, 5000)
        for base in (RobustUCB(), OnLosses())
    )
    assert first.info["eliminations"][0] == 0 and first.info["eliminations"][-1] > 0
    np.testing.assert_array_equal(first.actions, second.actions)


@pytest.mark.parametrize(
    ("learner", "env", "horizon"),
    # These are compiled already, for the comparisons with the transcription.
    [(KEEN_COBE, DEMOTED, 3000), (KEEN_G_COBE, attacked_late(0.95, 0), 9000)],
    ids=["Cobe", "GCobe"],
)
def test_a_failed_instance_is_reported_in_its_round(learner, env, horizon, float64):
    assert history(learner.replace(base__offset=np.nan), env, horizon).failed_round == 1


class Unbounded(RobustUCB):
    def regret_bound(self, problem):
        return 1.0


class CountsInIntegers(RobustUCB):
    def init(self, problem, key):
        return jnp.zeros(problem.actions), jnp.zeros(problem.actions, int)

    def update(self, state, decision, feedback, key):
        return state[0], state[1] + feedback


LINE = jb.envs.Linear(actions=np.eye(2), rewards=[0.5, 0])


@pytest.mark.parametrize(
    ("make", "env", "message"),
    [
        (lambda: Cobe(jb.linear.OFUL), LINE, "must be a learner"),
        (lambda: Cobe(jb.bandits.Exp3()), LINE, "lacks a field `corruption`.* and a method `regret_bound"),
        (lambda: Cobe(jb.linear.OFUL(corruption=5)), LINE, "chooses its base's corruption"),
        (lambda: Cobe(jb.linear.OFUL(sigma=1)), LINE, "bounded feedback"),
        (lambda: Cobe(jb.linear.OFUL(), c_max=0), LINE, "c_max"),
        (lambda: Cobe(jb.linear.OFUL(), constants="paper"), LINE, "published"),
        (lambda: Cobe(Unbounded()), arms(0.3, 0.8), "must return a jb.RegretBound"),
        (lambda: Cobe(CountsInIntegers()), arms(0.3, 0.8), "state like that of init"),
        (lambda: Cobe(RobustUCB("b")), arms(0.3, 0.8), "kind"),
        (lambda: Cobe(RobustUCB()).replace(kind="r"), arms(0.3, 0.8), "A field of Cobe is 'kind'"),
        (lambda: Cobe(RobustUCB(), level_spread=1), arms(0.3, 0.8), "level_spread has no effect"),
        (lambda: GCobe(jb.linear.OFUL()), LINE, "lacks a field `excluded`"),
        (lambda: GCobe(RobustUCB("r")), arms(0.3, 0.8), "kind 'a'"),
        (lambda: GCobe(RobustUCB(excluded=0)), arms(0.3, 0.8), "chooses its base's excluded"),
        (lambda: GCobe(RobustUCB()), arms(0.3), "two actions"),
        (lambda: GCobe(jb.mdp.UCBVI()), jb.testing.small_world(jb.mdp.UCBVI()), "one first state"),
    ],
)
def test_what_does_not_fit_is_refused_by_name(make, env, message):
    with pytest.raises(jb.InputError, match=message):
        regrets(make(), env, 10)
