"""The baselines beside the thesis's learners, and the wrappers that make index policies forget."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.stats

import jaxbandits as jb
from jaxbandits import bandits, envs
from jaxbandits_kernels.solvers.kl import bernoulli_kl
from tests.helpers import assert_mean, history, regrets
from tests.learners import literal as first
from tests.learners import literal_bandits as literal

HORIZON = 300
LOSSES = np.random.default_rng(3).beta([0.3, 2, 3], [3, 2, 0.3], (HORIZON, 3))
TABLE = envs.Table(losses=LOSSES)


def rollouts(learner, env, horizon, runs):
    keys = jax.random.split(jax.random.key(0), runs)
    return jax.tree.map(np.asarray, jax.vmap(lambda key: jb.rollout(learner, env, key, horizon))(keys))


def by_learner(value):
    return repr(value) if isinstance(value, jb.Learner) else ""


@pytest.mark.parametrize(
    ("learner", "transcription"),
    [
        (bandits.Exp3IX(), literal.exp3_ix),
        (bandits.Exp3P(), literal.exp3_p),
        (bandits.Exp3S(), literal.exp3_s),
        (bandits.Exp3PlusPlus(constants="published"), lambda *play: literal.exp3_plus_plus(*play, 3, 256)),
        (bandits.Exp3PlusPlus(0.2, 0.05), lambda *play: literal.exp3_plus_plus(*play, 0.2, 0.05)),
        (bandits.TsallisINF(estimator="reduced_variance"), literal.tsallis_reduced_variance),
    ],
    ids=by_learner,
)
def test_probabilities_follow_the_paper(learner, transcription, float64):
    run = history(learner, TABLE, HORIZON)
    np.testing.assert_allclose(run.info["probabilities"], list(transcription(LOSSES, run.actions)), rtol=1e-7)


def test_exp3_plus_plus_stops_exploring_a_bad_arm():
    exploration = history(bandits.Exp3PlusPlus(), envs.Bernoulli(losses=[0.1, 0.9]), 20_000).info[
        "exploration"
    ]
    assert exploration[-1, 1] < exploration[-1, 0] / 10


@pytest.mark.slow
@pytest.mark.parametrize(
    "learner", [bandits.Exp3IX(50), bandits.Exp3P(50), bandits.Exp3S(1), bandits.Exp3PlusPlus()], ids=repr
)
def test_weights_do_not_overflow(learner):
    final = regrets(learner, envs.Bernoulli(rewards=[1, 0]), 10**6, 4)
    assert ((final >= 0) & (final < 0.51e6)).all()


def plain(index):
    return lambda mean, variance, n, t, best: index(mean, n, t)


def log_log_index(mean, n, t):
    return first.kl_index(mean, n, t * max(np.log(t), 1) ** 3)


def window(age):
    return 1.0 * (age < 40)


def discount(age):
    return 0.95**age


@pytest.mark.parametrize(
    ("learner", "index", "weights"),
    [
        (bandits.MOSS(), literal.moss_index(lambda t: HORIZON / 3), np.ones_like),
        pytest.param(
            bandits.MOSS(anytime=True),
            literal.moss_index(lambda t: t / 3),
            np.ones_like,
            marks=pytest.mark.slow,
        ),
        (bandits.UCBV(), literal.ucbv_index, np.ones_like),
        (bandits.IMED(), literal.imed_index, np.ones_like),
        (bandits.KLUCB(log_log=3), plain(log_log_index), np.ones_like),
        (bandits.SlidingWindow(window=40), plain(first.kl_index), window),
        (bandits.SlidingWindow(bandits.UCBV(), 40), literal.ucbv_index, window),
        pytest.param(
            bandits.SlidingWindow(bandits.MOSS(), 40),
            literal.moss_index(lambda t: 40 / 3),
            window,
            marks=pytest.mark.slow,
        ),
        (bandits.Discounted(bandits.UCB1(), 0.95), plain(first.ucb1_index), discount),
        pytest.param(
            bandits.Discounted(bandits.UCBV(), 0.95), literal.ucbv_index, discount, marks=pytest.mark.slow
        ),
        pytest.param(
            bandits.Discounted(bandits.IMED(), 0.95), literal.imed_index, discount, marks=pytest.mark.slow
        ),
    ],
    ids=by_learner,
)
def test_indices_follow_the_paper(learner, index, weights, float64):
    run = history(learner, TABLE, HORIZON)
    expected = np.array(list(literal.weighted_indices(1 - LOSSES, run.actions, index, weights)))
    np.testing.assert_allclose(run.info["indices"], expected, rtol=1e-7, atol=1e-7)
    assert (expected[np.arange(HORIZON), run.actions] >= expected.max(1) - 1e-7).all()


@pytest.mark.parametrize("kind", [bandits.MOSS, bandits.EpsilonGreedy])
@pytest.mark.parametrize("count", [5, pytest.param(40, marks=pytest.mark.slow)])
def test_keeping_the_lead_changes_no_action(kind, count):
    class Searching(kind):
        def index(self, summary, key):
            return super().index(summary, key)

    env = envs.Bernoulli(rewards=np.linspace(0.45, 0.55, count))
    keeping, searching = (history(each(), env, 3000) for each in (kind, Searching))
    assert keeping.final_state.lead is not None and searching.final_state.lead is None
    np.testing.assert_array_equal(keeping.actions, searching.actions)


def test_the_divergence_is_right_at_the_edges(precision):
    p, q = np.meshgrid(*[np.array([0, 1e-6, 0.3, 0.3001, 0.9, 1], precision).astype(float)] * 2)
    np.testing.assert_allclose(bernoulli_kl(jnp.asarray(p), jnp.asarray(q)), literal.kl(p, q), 1e-5, 1e-7)


def test_epsilon_greedy_explores_as_it_says(float64):
    run = history(bandits.EpsilonGreedy(20, decay=1), TABLE, HORIZON)
    means = np.array(list(literal.weighted_indices(1 - LOSSES, run.actions, lambda mean, *_: mean)))
    share, is_best = (
        np.minimum(20 / np.arange(1, HORIZON + 1), 1)[:, None],
        means == means.max(1, keepdims=True),
    )
    expected = share / 3 + (1 - share) * is_best / is_best.sum(1, keepdims=True)
    np.testing.assert_allclose(run.info["probabilities"], expected)
    assert_mean(
        regrets(bandits.EpsilonGreedy(0.2), envs.Gaussian(losses=[0, 10], sigma=0), 1001, 2000) / 10,
        1 + 0.1 * 1000 - 0.1,
    )


def test_explore_then_commit_has_its_textbook_regret():
    final = regrets(bandits.ExploreThenCommit(25), envs.Gaussian(rewards=[0.3, 0]), 1000, 20_000)
    assert set(np.round(final / 0.3)) == {25, 975}
    assert_mean(final, 0.3 * (25 + 950 * scipy.stats.norm.cdf(-0.3 * (25 / 2) ** 0.5)))


@pytest.mark.slow
def test_explore_then_commit_breaks_a_tie_once():
    actions = rollouts(bandits.ExploreThenCommit(2), envs.Bernoulli(rewards=[0, 0, 0]), 12, 50).actions
    assert (np.sort(actions[:, :6]) == [0, 0, 1, 1, 2, 2]).all()
    assert (actions[:, 6:] == actions[:, 6:7]).all() and set(actions[:, 6]) == {0, 1, 2}


@pytest.mark.parametrize("sigma", [None, 0.3])
def test_gaussian_thompson_draws_from_its_posterior(sigma, float64):
    run = history(bandits.GaussianThompson(sigma=sigma), TABLE, HORIZON)
    pulled = np.eye(3)[run.actions]
    pulls, totals = ((each.cumsum(0) - each)[3:] for each in (pulled, pulled * run.feedback[:, None]))
    pulls += sigma is None
    scores = (run.info["indices"][3:] - totals / pulls) * pulls**0.5 / (sigma or 1)
    assert scipy.stats.kstest(scores.ravel(), "norm").pvalue > 1e-3
    np.testing.assert_array_equal(run.actions[3:], run.info["indices"][3:].argmax(1))


@pytest.mark.slow
@pytest.mark.parametrize(
    "learner",
    [
        bandits.SlidingWindow(bandits.Thompson(), 300),
        bandits.Discounted(bandits.Thompson(), 1),
    ],
    ids=repr,
)
def test_thompson_that_forgets_nothing_is_thompson(learner):
    bare, wrapped = (history(each, TABLE, HORIZON) for each in (bandits.Thompson(), learner))
    np.testing.assert_allclose(wrapped.info["odds"], bare.info["odds"], rtol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize(
    "learner",
    [
        bandits.MOSS(),
        bandits.UCBV(),
        bandits.IMED(),
        bandits.EpsilonGreedy(),
        bandits.GaussianThompson(),
        bandits.ExploreThenCommit(1),
        bandits.SlidingWindow(bandits.UCB1(), 6),
        bandits.Discounted(bandits.UCB1()),
        bandits.GLRKLUCB(bandits.UCB1(), exploration=0),
    ],
    ids=repr,
)
def test_ties_favour_no_arm(learner):
    actions = rollouts(learner, envs.Bernoulli(rewards=[0.5] * 4), 12, 4000).actions
    for t in (0, 1, 4, 11):
        assert scipy.stats.chisquare(np.bincount(actions[:, t])).pvalue > 1e-4


def test_a_discount_applies_to_every_arm():
    learner, key = bandits.Discounted(gamma=0.5), jax.random.key(0)
    state = learner.init(jb.Problem("bandit", 4, 2), key)
    for arm in (0, 1, 1, 1):
        state = learner.update(state, jb.Decision(jnp.int32(arm)), jnp.ones(()), key)
    np.testing.assert_array_equal(state.pulls, [0.125, 1.75])


def test_a_traced_discount_plays_alike_or_is_refused(arms):
    def play(learner):
        return jb.rollout(learner, arms, jax.random.key(0), 20).actions

    learner = bandits.Discounted(bandits.UCB1(), 0.9)
    np.testing.assert_array_equal(jax.jit(play)(learner), play(learner))
    with pytest.raises(jb.InputError, match="gamma is traced"):
        jax.jit(play)(learner.replace(base=bandits.MOSS()))


def test_a_strong_discount_does_not_underflow(arms):
    assert np.isfinite(regrets(bandits.Discounted(gamma=1e-9), arms, 300, 16)).all()


@pytest.mark.parametrize("learner", [bandits.SlidingWindow(window=80), bandits.GLRKLUCB()], ids=repr)
def test_the_state_does_not_grow_with_the_horizon(learner):
    def size(horizon):
        problem = jb.Problem("bandit", horizon, 3)
        return sum(
            leaf.size for leaf in jax.tree.leaves(learner.resolve(problem).init(problem, jax.random.key(0)))
        )

    assert size(10**3) == size(10**6) < 500


class Greedy(jb.IndexPolicy):
    def index(self, summary, key):
        return summary.means


INDEX_POLICIES = [
    kind for kind in (getattr(bandits, name) for name in bandits.__all__) if issubclass(kind, jb.IndexPolicy)
]


def overriding(kind, **methods):
    return type(kind.__name__, (kind,), methods)(**({"epsilon": 0} if kind is bandits.EpsilonGreedy else {}))


@pytest.mark.parametrize("kind", INDEX_POLICIES)
@pytest.mark.parametrize("method", ["index", pytest.param("indices", marks=pytest.mark.slow)])
def test_an_overridden_index_takes_effect(kind, method):
    learner = overriding(kind, **{method: lambda self, summary, key: -summary.pulls})
    np.testing.assert_allclose(regrets(learner, envs.Bernoulli(rewards=[0.1, 0.9]), 100, 16), 40)


def test_an_override_of_ucb1_still_pulls_new_arms_first():
    learner = overriding(bandits.UCB1, index=lambda self, summary, key: summary.means)
    assert (regrets(learner, envs.Gaussian(rewards=[0.25, 0.75], sigma=0, bounds=(0, 1)), 9, 16) == 0.5).all()


@pytest.mark.slow
def test_an_override_of_thompson_has_random_ties_and_no_silent_nan():
    env = envs.Bernoulli(rewards=[0, 1])
    learner = overriding(bandits.Thompson, index=lambda self, summary, key: 0 * summary.pulls)
    assert_mean(regrets(learner, env, 100, 64), 50)
    with pytest.raises(jb.NumericalError):
        regrets(overriding(bandits.Thompson, index=lambda self, summary, key: 0 / summary.pulls), env, 5)


@pytest.mark.parametrize("wrapper", [bandits.SlidingWindow, bandits.Discounted, bandits.GLRKLUCB])
@pytest.mark.parametrize("method", ["init", "act", "update"])
def test_a_wrapper_refuses_an_override_that_it_would_ignore(wrapper, method):
    with pytest.raises(jb.InputError, match=f"would ignore UCB1.{method}"):
        wrapper(overriding(bandits.UCB1, **{method: lambda *arguments: None}))


@pytest.mark.parametrize("precision", ["float32", "float64"])
def test_kl_ucb_tells_apart_indices_that_round_to_one(precision):
    # After the first arm's one loss, its index is below the second's, which is 1, by far less than rounding.
    rewards = np.ones((400, 2))
    rewards[50:, 0] = 0.999
    learner, env = bandits.Discounted(gamma=0.99), envs.Table(rewards=rewards)
    np.testing.assert_allclose(regrets(learner, env, 400, 16, precision=precision), 0.001, rtol=1e-3)


def test_a_users_index_policy_can_forget(besson):
    bare, windowed = (
        regrets(each, besson, 5000, 100) for each in (Greedy(), bandits.SlidingWindow(Greedy(), 100))
    )
    assert windowed.mean() < bare.mean() / 2


@pytest.mark.parametrize(
    ("restart", "every"),
    [
        pytest.param("local", 1, marks=pytest.mark.slow),
        ("local", 10),
        pytest.param("global", 3, marks=pytest.mark.slow),
    ],
)
def test_glr_restarts_when_the_full_test_would(restart, every, float64):
    random, horizon = np.random.default_rng(every), 2400
    means = np.repeat(random.random((12, 3)), 200, axis=0)
    rewards = (
        random.beta(0.3 * means, 0.3 * (1 - means))
        if every == 1
        else 1.0 * (random.random(means.shape) < means)
    )
    learner = bandits.GLRKLUCB(delta=0.1, exploration=0.29, restart=restart, every=every)
    run = history(learner, envs.Table(rewards=rewards), horizon)
    expected = list(literal.glr_histories(rewards, run.actions, 0.1, every, restart == "global"))
    np.testing.assert_array_equal(run.info["pulls"], [list(map(len, seen)) for seen, _ in expected])
    assert run.info["restarts"][-1] >= 5
    for t in range(0, horizon, 37):
        indices = [
            first.kl_index(np.mean(own), len(own), rounds) if own else np.inf
            for own, rounds in zip(*expected[t], strict=True)
        ]
        np.testing.assert_allclose(run.info["indices"][t], indices, rtol=1e-7)
    np.testing.assert_array_equal(run.info["forced"], np.arange(horizon) % 10 < 3)
    np.testing.assert_array_equal(run.actions[run.info["forced"]], np.tile([0, 1, 2], horizon // 10))


@pytest.mark.slow
def test_glr_sees_no_change_when_a_mean_rounds_to_one():
    env = envs.Table(rewards=np.c_[np.r_[[0.9999] * 2, np.ones(9998)], np.zeros(10_000)])
    assert history(bandits.GLRKLUCB(), env, 10_000).info["restarts"][-1] == 0


@pytest.mark.slow
def test_glr_still_sees_a_change_after_its_hull_overflows(float64):
    # On a strictly rising ramp every partial sum is a vertex.
    rewards = np.concatenate([np.linspace(0.3, 0.31, 200), np.ones(30)])[:, None]
    run = history(bandits.GLRKLUCB(delta=0.1, every=1), envs.Table(rewards=rewards), 230)
    expected = [len(seen[0]) for seen, _ in literal.glr_histories(rewards, run.actions, 0.1, 1, False)]
    np.testing.assert_array_equal(run.info["pulls"][:, 0], expected)
    assert run.info["restarts"][-1] == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("learner", "mean", "deviation"),
    [
        (bandits.SlidingWindow(window=206), 177, 34),
        # The code behind these figures takes 3 ln t as the index's threshold.
        (bandits.GLRKLUCB(bandits.KLUCB(scale=3), changes=4), 74, 31),
        (bandits.GLRKLUCB(bandits.KLUCB(scale=3), changes=4, restart="global"), 97, 32),
    ],
    ids=by_learner,
)
def test_forgetting_reproduces_the_figures_of_besson(learner, mean, deviation, besson):
    final = regrets(learner, besson, 5000, 2000)
    assert_mean(final, mean, deviation / 1000**0.5)
    # The published deviation is that of realised regret, which adds the noise of the best arms' rewards.
    noise = (1000 * (2 * 0.9 * 0.1 + 3 * 0.3 * 0.7)) ** 0.5
    assert np.hypot(final.std(), noise) == pytest.approx(deviation, rel=0.1)


def test_glr_is_tuned_as_by_besson(besson):
    learner = bandits.GLRKLUCB(changes=4).resolve(besson.problem("bandit", 5000))
    assert (learner.delta, learner.exploration) == pytest.approx((0.00408, 0.00715), rel=1e-3)


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: bandits.EpsilonGreedy(2), "Only with decay"),
        (lambda: bandits.ExploreThenCommit(0), "at least 1"),
        (lambda: bandits.TsallisINF(estimator="reduced"), "reduced_variance"),
        (lambda: bandits.SlidingWindow(bandits.Exp3()), "must be an index policy"),
        (lambda: bandits.SlidingWindow(window=0), "window"),
        (lambda: bandits.Discounted(gamma=1.1), "gamma"),
        (lambda: bandits.GLRKLUCB(bandits.UCB1(sigma=1)), r"tests rewards in \[0, 1\]"),
        (lambda: bandits.GLRKLUCB(restart="all"), "local, global"),
    ],
)
def test_bad_input_is_refused(make, reason):
    with pytest.raises(jb.InputError, match=reason):
        make()
