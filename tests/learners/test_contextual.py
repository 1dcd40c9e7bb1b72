import itertools
import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import softmax

import jaxbandits as jb
from jaxbandits import contextual
from jaxbandits.contextual.catoni_search import MOST_SECANT_STEPS, EstimateCounts, least_catoni_mean
from jaxbandits.contextual.inverse_gap import inverse_gap_weights
from jaxbandits.contextual.policy_list import PolicyList
from jaxbandits.contextual.regression import RidgeMoments
from tests.helpers import assert_mean, history, regrets, stderr
from tests.learners import literal_contextual as literal
from tests.marks import slow_except

HORIZON, CONTEXTS = 200, 4
LEARNERS = [getattr(contextual, name)() for name in contextual.__all__]


def table(arms=3, size=21, **classes):
    random = np.random.default_rng(0)
    contexts = random.integers(CONTEXTS, size=HORIZON)
    losses = random.uniform(0.2, 0.8, (CONTEXTS, arms))[contexts] + random.uniform(-0.1, 0.1, (HORIZON, arms))
    policies = random.permutation(np.unique(random.integers(arms, size=(9 * size, CONTEXTS)), axis=0))[:size]
    predictions = losses + random.uniform(-0.1, 0.1, losses.shape)
    return jb.envs.ContextualTable(
        losses=losses, contexts=contexts, predictions=predictions, policies=policies, **classes
    )


TABLE = table()
FEATURES, REGRESSORS = (
    np.random.default_rng(1).normal(size=(CONTEXTS, 2)),
    np.random.default_rng(2).random((9, 4, 3)),
)
PREDICTED = jb.envs.ContextualPredicted(losses=[[0.3, 0.7], [0.52, 0.48], [0.495, 0.505]], error=1)
PUBLISHED_OAR = contextual.Exp4OAR(constants="published")


def play(learner, env=TABLE):
    """The run, its game for a transcription, and the learner with its defaults."""
    run, resolved = history(learner, env, HORIZON), learner.resolve(env.problem("contextual", HORIZON))
    return run, literal.Game(env.contexts, env.losses, env.predictions, run.actions), resolved


@pytest.mark.parametrize("env", [TABLE, table(14, 70)], ids=["few arms", "many arms"])
@pytest.mark.parametrize(("eta", "gamma"), [(None, 0), (0.3, 0.1), (40, 0.5)])
def test_exp4_follows_the_paper(env, eta, gamma, float64):
    run, game, _ = play(contextual.Exp4(eta=eta, gamma=gamma), env)
    eta = eta or math.sqrt(2 * math.log(len(env.policies)) / env.losses.size)
    expected = list(literal.exp4(game, env.policies, eta, gamma))
    np.testing.assert_allclose(run.info["probabilities"], expected, rtol=1e-6, atol=1e-100)


@pytest.mark.parametrize(
    "fields", [{}, {"eta": 0.5, "sigma": 0.3, "mu": 0.1}, {"eta": 300, "sigma": 0.2, "mu": 0.2}]
)
def test_exp4_oar_follows_the_paper_and_keeps_inequality_3_13(fields, float64):
    run, game, learner = play(contextual.Exp4OAR(**fields))
    eta, sigma, mu, probabilities = learner.eta, learner.sigma, learner.mu, run.info["probabilities"]
    np.testing.assert_allclose(
        probabilities, list(literal.exp4_oar(game, TABLE.policies, eta, sigma, mu)), rtol=1e-7
    )
    regret, bound = np.zeros(len(TABLE.policies)), math.log(len(TABLE.policies)) / eta
    for x, loss, m, arm, p in zip(*game, probabilities, strict=True):
        (near, phi), estimates = literal.remap(m, sigma), literal.estimate(loss, m, p, arm)
        regret += (p - mu * near / near.sum()) @ estimates / (1 - mu) - estimates[phi[TABLE.policies[:, x]]]
        bound += 2 * eta * (estimates[arm] - m[arm]) ** 2
        assert regret.max() <= bound


@pytest.mark.slow
def test_exp4_draws_arms_from_its_probabilities_where_they_are_uneven(float64):
    env = jb.envs.ContextualBernoulli(losses=[[0.1, 0.5, 0.9], [0.8, 0.6, 0.2]] * 3, policies=800)
    run = history(contextual.Exp4(eta=1e-3, gamma=0.3), env, 20_000)
    probabilities = run.info["probabilities"]
    played = run.actions[:, None] == np.arange(3)
    np.testing.assert_allclose(run.info["probability"], probabilities[played], rtol=1e-5)
    assert probabilities.max() > 0.6
    assert_mean(((played - probabilities) * probabilities).sum(1), 0)


def test_defaults_are_those_of_the_theorems():
    env, horizon, error, log_size = jb.envs.ContextualPredicted(error=7, policies=20), 10**4, 7, math.log(20)
    oar, ar, arc = (
        learner.resolve(env.problem("contextual", horizon))
        for learner in (PUBLISHED_OAR, contextual.EpsilonGreedyAR(), contextual.EpsilonGreedyARC())
    )
    d = 3 * log_size
    mu = d / horizon**0.5
    expected = [mu, (mu * log_size / (9 * error)) ** 0.5, (error / (mu * horizon)) ** 0.5]
    expected += [d ** (2 / 3) * (error * horizon) ** (-1 / 3), error ** (2 / 3) * (d * horizon) ** (-1 / 3)]
    expected += [(d / horizon) ** 0.5, error**0.5 * (d * horizon) ** -0.25]
    assert [oar.mu, oar.eta, oar.sigma, ar.mu, ar.sigma, arc.mu, arc.sigma] == pytest.approx(expected)


@pytest.mark.parametrize(
    "learner",
    [
        contextual.ContextualEpsilonGreedy(),
        contextual.EpsilonGreedyAR(),
        contextual.EpsilonGreedyAR(sigma=0.3),
    ],
    ids=repr,
)
@pytest.mark.parametrize("listed", [True, False], ids=["list", "every map"])
def test_greedy_learners_follow_a_policy_of_least_estimated_loss(learner, listed, float64):
    run, game, learner = play(learner, TABLE if listed else TABLE.replace(policies=None))
    policies = TABLE.policies if listed else np.array(list(itertools.product(range(3), repeat=CONTEXTS)))
    if isinstance(learner, contextual.EpsilonGreedyAR):
        tuning = learner.sigma, learner.mu
    else:
        game, tuning = game._replace(predictions=0 * game.losses), (0, learner.epsilon)
    leading = run.info["leader"].arm
    for t, (p, samples) in enumerate(literal.greedy(game, policies, leading, *tuning)):
        totals = samples.sum(1)
        np.testing.assert_allclose(run.info["probabilities"][t], p)
        assert leading[t] in policies[totals <= totals.min() + 1e-9, game.contexts[t]]


@pytest.mark.parametrize("fields", [{}, {"sigma": 0.3, "mu": 0.3, "confidence": 300}])
def test_arc_follows_a_policy_of_nearly_least_catoni_mean(fields, float64):
    run, game, learner = play(contextual.EpsilonGreedyARC(**fields))
    leading, sigma, mu = run.info["leader"].arm, learner.sigma, learner.mu
    error, differs = ((game.losses - game.predictions) ** 2).max(1).sum(), 0
    for t, (p, samples) in enumerate(literal.greedy(game, TABLE.policies, leading, sigma, mu)):
        np.testing.assert_allclose(run.info["probabilities"][t], p)
        log = fields.get("confidence", math.log(HORIZON * len(TABLE.policies)))
        alpha = math.sqrt(2 * log / (sigma**2 * (t + 1) + 3 * error / mu))
        assert run.info["alpha"][t] == pytest.approx(alpha)
        if t:
            means, advice = (
                np.array([literal.catoni(row, alpha) for row in samples]),
                TABLE.policies[:, game.contexts[t]],
            )
            assert leading[t] in advice[means <= means.min() + 1 / HORIZON]
            differs += leading[t] != advice[samples.sum(1).argmin()]
    assert differs, "Catoni's mean never chose otherwise than the plain one"
    bisections = math.floor(math.log2(2 * (6 / mu + 2) * HORIZON)) + 2
    assert run.info["oracle_calls"].max() <= bisections + MOST_SECANT_STEPS
    assert run.info["oracle_calls"].mean() < bisections / 3
    assert fields or (run.info["oracle_calls"] == 1).any()


def test_the_search_ends_where_the_printed_bisection_does_and_keeps_lemma_4(float64):
    random, search = np.random.default_rng(0), jax.jit(least_catoni_mean)
    policies, reach, misled = PolicyList.of(TABLE.problem("contextual", HORIZON), ""), 50.0, 0
    for alpha, horizon in itertools.product([0.05, 1.0, 20.0] * 4, [0.08, 10, 10**6]):
        values = random.standard_cauchy((6, CONTEXTS, 3)).clip(-reach, reach)
        counts = np.repeat(random.integers(1, 4, (6, CONTEXTS, 1)), 3, 2)

        def samples(policy, values=values, counts=counts):
            return np.repeat(values[:, range(CONTEXTS), policy].ravel(), counts[..., 0].ravel())

        table, rounds = np.array([samples(policy) for policy in TABLE.policies]), counts[..., 0].sum()
        printed = TABLE.policies[literal.algorithm_18(table, alpha, reach, 1 / horizon)]
        for guess in (0.0, random.normal(), -reach, 1e9, np.nan):
            given = alpha, reach, 1 / horizon, 0.5, float(guess), rounds
            arms, _, calls = search(policies, EstimateCounts(values, counts, 6), *given)
            np.testing.assert_array_equal(arms, printed)
            assert calls <= math.floor(math.log2(2 * reach * horizon)) + 2 + MOST_SECANT_STEPS
        means = np.array([literal.catoni(samples(policy), alpha) for policy in TABLE.policies])
        assert literal.catoni(samples(np.asarray(arms)), alpha) <= means.min() + 1 / horizon
        misled += means.argmin() != np.argmin([samples(policy).mean() for policy in TABLE.policies])
    assert misled


def test_theorem_18():
    horizon, random = 10_000, np.random.default_rng(0)
    contexts = random.integers(2, size=horizon)
    losses = np.array([[0.2, 0.8], [0.503, 0.497]])[contexts] + random.uniform(-0.1, 0.1, (horizon, 1))
    predictions = losses + np.array([[0, 0], [-0.0035, 0.0035]])[contexts]
    env = jb.envs.ContextualTable(losses=losses, contexts=contexts, predictions=predictions)
    error = ((losses - predictions) ** 2).max(1).sum()
    tuned = PUBLISHED_OAR.resolve(env.problem("contextual", horizon))
    bounds = []
    for eta, sigma, mu in [(tuned.eta, tuned.sigma, tuned.mu), (0.02, 0.1, 0.1), (0.5, 0.002, 0.5)]:
        bounds.append(
            math.log(4) / eta
            + 8 * eta * error / mu
            + mu * horizon * sigma
            + 2 * mu * (error * horizon) ** 0.5
            + error / sigma
        )
        found = regrets(contextual.Exp4OAR(eta=eta, sigma=sigma, mu=mu), env, horizon, 64)
        assert found.mean() + 4 * stderr(found) <= bounds[-1] < 0.3 * horizon / 2
    assert bounds[0] < regrets(contextual.Exp4OAR(eta=0, sigma=0, mu=0), env, horizon, 1)[0], (
        "following it would do"
    )


@pytest.mark.parametrize("constants", ["practical", "published"])
def test_iltcb_follows_the_paper(constants, float64):
    run, game, learner = play(contextual.ILTCB(constants=constants, growth=1.2))
    probabilities, planned, policies = run.info["probabilities"], run.info["planned_at"], TABLE.policies
    times, compared = np.unique(planned)[1:], 0
    assert list(times[1:]) == [max(t + 1, math.ceil(learner.growth * t)) for t in times[:-1]]
    for t in times:
        rate = math.sqrt(3 * math.log(len(policies) * HORIZON / 0.05) / t)
        mu, rounds = min(learner.exploration * rate / 3, 1 / 6), planned == t
        behind, best = literal.policy_regrets(game, probabilities, policies, t)
        assert run.info["optimistic_value"][t] == pytest.approx(min(1, best + learner.optimism * rate))
        # The paper leaves ties open.
        if len(np.unique(behind.round(9))) == len(behind):
            expected = literal.iltcb(game, probabilities, policies, t, mu, learner.psi)
            np.testing.assert_allclose(probabilities[rounds], expected[game.contexts[rounds]], rtol=1e-7)
            compared += run.info["oracle_calls"][t] > 2
    assert compared


def test_iltcbs_plan_bounds_every_policys_variance(float64):
    learner = contextual.ILTCB(growth=1)
    run, game, learner = play(learner)
    mu = learner.exploration * math.sqrt(learner.confidence / (3 * HORIZON))
    behind = literal.policy_regrets(game, run.info["probabilities"], TABLE.policies, HORIZON)[0]
    variances = (
        1 / run.final_state.policy.probabilities[game.contexts, TABLE.policies[:, game.contexts]]
    ).mean(1)
    assert (variances <= 6 + behind / (learner.psi * mu)).all() and variances.max() > 6


@pytest.mark.parametrize("classes", [{}, {"features": FEATURES}, {"regressors": REGRESSORS}], ids=list)
def test_regression_learners_follow_their_papers(classes, float64):
    env = table(**classes)
    design = np.column_stack([FEATURES, np.ones(CONTEXTS)]) if classes else np.eye(CONTEXTS)
    log_size = math.log(9) if env.regressors is not None else 3 * design.shape[1] * math.log(HORIZON + 1)

    def fit(game, t, weigh):
        if env.regressors is None:
            return literal.ridge(game, design, t, 1.0)
        return np.tensordot(weigh(literal.squared_errors(game, REGRESSORS, t)), REGRESSORS, 1)

    fields = {"constants": "published", "normalise": env.features is None}
    run, game, _ = play(contextual.SquareCB(scale=5, **fields), env)
    for t, x in enumerate(game.contexts):
        predicted = fit(game, t, lambda errors: softmax(-errors / 2))[x]
        expected = literal.inverse_gap(predicted, 5 * math.sqrt(3 * HORIZON / (2 * log_size)))
        np.testing.assert_allclose(run.info["probabilities"][t], expected, rtol=1e-8)

    run, game, _ = play(contextual.FALCON(optimism=0.1, **fields), env)
    for t, x in list(enumerate(game.contexts))[1:]:
        seen = 2 ** int(math.log2(t))
        predicted = fit(game, seen, lambda errors: errors == errors.min())
        gamma = math.sqrt(3 * seen / (log_size + math.log(HORIZON / 0.05)))
        np.testing.assert_allclose(run.info["probabilities"][t], literal.inverse_gap(predicted[x], gamma))
        value = 1 - predicted[game.contexts[:seen]].min(1).mean() + 0.1 * 3 / gamma
        assert run.info["optimistic_value"][t] == pytest.approx(min(value, 1))


def test_default_ridge_regression_is_exact_in_the_units_seen_so_far(float64):
    # A year, a sine whose zeros differ by rounding, a skewed income, a constant and a rare flag.
    columns = [
        2019 + np.arange(4),
        np.sin(np.pi * np.array([3, 0.5, 1, 0])),
        [40, 9e5, 3, 1],
        [7] * 4,
        [1, 0, 0, 0],
    ]
    env = table(features=np.transpose(columns))

    def fit(game, t, origin, reach):
        return literal.ridge(
            game, literal.normalised(env.features, game.contexts[:t], origin, reach), t, 0.25
        )

    run, game, learner = play(contextual.SquareCB(), env)
    for t, x in enumerate(game.contexts):
        predicted = fit(game, t, game.contexts[0], np.pi / 2)[x]
        np.testing.assert_allclose(run.info["predicted"][t], predicted, rtol=1e-8)
    gammas = learner.gamma * np.sqrt(np.arange(1, HORIZON + 1))
    expected = jax.jit(inverse_gap_weights)(run.info["predicted"], gammas[:, None])
    np.testing.assert_allclose(run.info["probabilities"], expected)

    fitted = jax.jit(contextual.FALCON().resolve(env.problem("contextual", HORIZON)).regression.fit)
    for t in (1, 3, HORIZON):
        counts, sums, places = *np.zeros((2, CONTEXTS, 3)), (game.contexts[:t], game.arms[:t])
        np.add.at(counts, places, 1)
        np.add.at(sums, places, game.losses[np.arange(t), game.arms[:t]])
        np.testing.assert_allclose(fitted(counts, sums), fit(game, t, counts.sum(1).argmax(), 1), rtol=1e-8)

    # At so short a horizon, FALCON keeps moments in place of those tables.
    run, game, learner = play(contextual.FALCON(scale=5, optimism=0), env)
    assert isinstance(run.final_state.samples, RidgeMoments)
    for t, x in list(enumerate(game.contexts))[1:]:
        seen = run.info["planned_at"][t]
        predicted = fit(game, seen, np.bincount(game.contexts[:seen]).argmax(), 1)
        gamma = 5 * math.sqrt(3 * seen / learner.confidence)
        np.testing.assert_allclose(run.info["probabilities"][t], literal.inverse_gap(predicted[x], gamma))
        value = 1 - predicted[game.contexts[:seen]].min(1).mean()
        assert run.info["optimistic_value"][t] == pytest.approx(value)


@pytest.mark.slow
@pytest.mark.parametrize("learner", [contextual.SquareCB(), contextual.FALCON()], ids=repr)
def test_regression_on_a_long_table_of_many_classes_is_fused(learner):
    random = np.random.default_rng(0)
    labels = random.integers(26, size=20_000)
    features = random.normal(size=(26, 9))[labels] + 0.1 * random.normal(size=(len(labels), 9))
    env = jb.envs.LabelledTable(features=features, labels=labels, policies=1)
    assert regrets(learner, env, 3000, 4, backend="fused").mean() < 0.7 * 3000


def test_inverse_gap_weights_of_negative_predictions():
    np.testing.assert_allclose(
        inverse_gap_weights(jnp.array([-0.3, -0.2]), 100), [11 / 12, 1 / 12], rtol=1e-6
    )


@pytest.mark.parametrize("name", slow_except(["Exp4OAR", "EpsilonGreedyAR", "EpsilonGreedyARC"], "Exp4"))
def test_remapping_fires_by_default(name):
    run = history(getattr(contextual, name)(), PREDICTED, 1000)
    kept = run.info["remapping"].kept
    assert not kept[run.info["context"] == 0, 1].any() and kept[run.info["context"] == 2].all()
    assert kept[np.arange(1000), run.actions].all() and run.actions[run.info["context"] == 2].std() > 0


@pytest.mark.parametrize("learner", slow_except(LEARNERS, "EpsilonGreedyAR("), ids=repr)
def test_arms_are_drawn_from_the_stated_probabilities_and_ties_favour_none(learner):
    env = jb.envs.ContextualBernoulli(rewards=[[0.5] * 3], policies=[[0], [1], [2]] * 7)
    keys = jax.random.split(jax.random.key(0), 3000)
    learner = learner.replace(**{name: 0.2 for name in ("mu", "epsilon") if hasattr(learner, name)})
    runs = jax.vmap(lambda key: jb.rollout(learner, env, key, 8))(keys)
    for arm in range(3):
        assert_mean(np.asarray(runs.actions == arm).mean(1), 1 / 3)
        assert_mean(np.asarray((runs.actions == arm) - runs.info["probabilities"][..., arm]).ravel(), 0)


@pytest.mark.parametrize("learner", slow_except(LEARNERS, "Exp4(", "EpsilonGreedyAR("), ids=repr)
def test_large_classes_are_fused(learner):
    random = np.random.default_rng(0)
    classes = (
        {"regressors": random.random((70, 18, 5))} if hasattr(learner, "regression") else {"policies": 700}
    )
    env = jb.envs.ContextualPredicted(losses=random.random((18, 5)), error=0.5, **classes)
    horizon = 6 if isinstance(learner, contextual.EpsilonGreedyARC) else 25
    game = regrets(learner, env, horizon, 8, backend="fused", precision="float64")
    with jax.enable_x64(True):
        runs = jax.vmap(lambda run: jb.rollout(learner, env, jax.random.key(0), horizon, run=run))(
            np.arange(8)
        )
    # Rounding may settle a near tie otherwise.
    assert np.isclose(game, np.asarray(runs.regret)[:, -1]).sum() >= 6


@pytest.mark.slow
@pytest.mark.parametrize("learner", [each for each in LEARNERS if each.gains_from_float32], ids=repr)
def test_float32_is_unbiased_at_its_longest_horizon(learner):
    losses = np.random.default_rng(0).uniform(0.45, 0.55, (4, 3))
    worlds = [jb.envs.ContextualBernoulli(losses=losses, policies=40)]
    if hasattr(learner, "sigma"):
        worlds += [jb.envs.ContextualPredicted(losses=losses, policies=40, error=each) for each in (0.01, 30)]
    for env in worlds:
        narrow, wide = (
            regrets(learner, env, learner.float32_horizon, 256, precision=precision)
            for precision in ("float32", "float64")
        )
        assert_mean(narrow - wide, 0, expected_stderr=1e-5 * abs(wide.mean()))


def test_regressors_that_agree_on_the_data_are_averaged():
    regressors = np.array([[[0.2, 0.9]], [[0.2, 0.1]], [[0.8, 0.3]]])
    problem = jb.envs.ContextualBernoulli(losses=regressors[0], regressors=regressors).problem(
        "contextual", 9
    )
    fit = jax.jit(contextual.FALCON().resolve(problem).regression.fit)
    np.testing.assert_allclose(fit(np.array([[5.0, 0]]), np.array([[1.0, 0]])), [[0.2, 0.5]], rtol=1e-6)


@pytest.mark.parametrize("eta", [1e-3, 50])
def test_exp4_stays_finite_and_learns_over_a_million_rounds(eta):
    env = jb.envs.ContextualBernoulli(rewards=[[1, 0], [0.5, 0]])
    found = regrets(contextual.Exp4(eta=eta, gamma=0.01), env, 10**6, 2)
    assert (found > 0).all() and (found < 8000).all()


def test_exp4_recovers_a_weight_that_underflowed(float64):
    losses = np.repeat([[1.0, 0], [0, 1]], [60, 140], 0)
    env = jb.envs.ContextualTable(losses=losses, contexts=np.zeros(200))
    probabilities = history(contextual.Exp4(eta=30, gamma=0.5), env, 200).info["probabilities"]
    assert (probabilities[59, 0], probabilities[-1, 0]) == pytest.approx((0.25, 0.75))


@pytest.mark.parametrize(("share", "helps"), [pytest.param(0.01, True, marks=pytest.mark.slow), (10, False)])
def test_predictors_help_only_when_their_error_is_below_root_t(share, helps):
    horizon = 2500
    env = PREDICTED.replace(error=share * horizon**0.5)
    oar, exp4 = (regrets(learner, env, horizon, 128) for learner in (PUBLISHED_OAR, contextual.Exp4()))
    margin = 4 * np.hypot(stderr(oar), stderr(exp4))
    assert oar.mean() + margin < exp4.mean() / 2 if helps else oar.mean() - margin > exp4.mean()
    lineup = (contextual.Exp4OAR(), contextual.EpsilonGreedyAR(), contextual.EpsilonGreedyARC())
    for learner in lineup if helps else ():
        assert regrets(learner, env, horizon, 32).mean() < exp4.mean() / 2


@pytest.mark.slow
def test_an_exact_predictor_costs_next_to_nothing():
    lineup = [contextual.Exp4OAR(), contextual.EpsilonGreedyAR(), contextual.EpsilonGreedyARC()]
    assert (jb.simulate(lineup, PREDICTED.replace(error=0), 2500, 32).data["final_regret"] == 0).all()


@pytest.mark.parametrize("learner", [contextual.FALCON(), contextual.ILTCB()], ids=repr)
@pytest.mark.slow
def test_the_optimistic_value_bounds_the_best_reward_and_nears_it(learner):
    env, keys = jb.envs.ContextualBernoulli(), jax.random.split(jax.random.key(0), 100)
    values = jax.vmap(lambda key: jb.rollout(learner, env, key, 5000).info["optimistic_value"])(keys)
    assert isinstance(learner, jb.Optimistic)
    assert (values.min(1) >= 0.7).mean() >= 0.95 and values[:, -1].mean() < 0.8


def best_threshold(features, costs):
    """Arm 0 below a threshold on the first feature, and arm 1 from there on."""
    rules = (features[None, :, 0] >= features[:, None, 0]).astype(int)
    return rules[jnp.argmin(rules @ (costs[:, 1] - costs[:, 0]))]


@pytest.mark.parametrize(
    "name",
    slow_except(["ContextualEpsilonGreedy", "EpsilonGreedyAR", "EpsilonGreedyARC", "ILTCB"], "Contextual"),
)
def test_a_users_oracle_matches_the_class_that_it_searches(name):
    rewards = [[0.8, 0.2], [0.7, 0.4], [0.3, 0.7], [0.1, 0.6]]
    env = jb.envs.ContextualBernoulli(rewards=rewards, features=[[0], [1], [2], [3]])
    make, study = getattr(contextual, name), {"horizon": 300, "runs": 200, "backend": "fused"}
    own = regrets(make(oracle=best_threshold, log_size=math.log(4)), env, **study)
    listed = regrets(make(), env.replace(policies=np.triu(np.ones((4, 4)))), **study)
    assert_mean(own, listed.mean(), stderr(listed))
    assert own.mean() < 0.6 * 300 * 0.225


@pytest.mark.slow
def test_a_users_regression_may_run_in_numpy():
    def means(features, counts, sums):
        def on_host(counts, sums):
            return (sums + 0.125) / (counts + 0.25)

        return jax.pure_callback(on_host, sums, counts, sums, vmap_method="expand_dims")

    env = jb.envs.ContextualBernoulli()
    own, built_in = (history(contextual.FALCON(oracle=oracle), env, 100) for oracle in (means, None))
    np.testing.assert_allclose(own.info["probabilities"], built_in.info["probabilities"], rtol=1e-4)


@pytest.mark.parametrize(
    ("study", "message"),
    [
        (lambda: contextual.ILTCB(oracle="best"), "must be a function"),
        (lambda: contextual.EpsilonGreedyARC(mu=0), "mu is 0"),
        (lambda: regrets(contextual.SquareCB(rate=1), TABLE, 5), "rate has no effect"),
        (
            lambda: regrets(contextual.SquareCB(ridge=2), table(regressors=REGRESSORS), 5),
            "ridge has no effect",
        ),
        (lambda: regrets(contextual.FALCON(ridge=2), table(regressors=REGRESSORS), 5), "ridge has no effect"),
        (lambda: regrets(contextual.FALCON(ridge=2, oracle=max), TABLE, 5), "no effect with an oracle"),
        (lambda: regrets(contextual.SquareCB(normalise=False), TABLE, 5), "normalise has no effect"),
        (lambda: contextual.Exp4OAR(mu=0.1, mu_scale=2), "mu_scale has no effect"),
        (lambda: regrets(contextual.Exp4OAR(mu=0), TABLE, 5), "no default eta"),
        (
            lambda: regrets(contextual.Exp4(), jb.envs.ContextualBernoulli(losses=np.eye(9)), 5),
            r"all 9\^9 maps",
        ),
        (lambda: regrets(contextual.Exp4(), jb.envs.Bernoulli(losses=[0, 1]), 5), "contextual setting"),
        (lambda: regrets(contextual.EpsilonGreedyAR(oracle=lambda _, costs: costs), TABLE, 5), "integer arm"),
        (
            lambda: regrets(contextual.FALCON(oracle=lambda _, n, sums: sums[0]), TABLE, 5),
            "each context and arm",
        ),
    ],
)
def test_bad_input_is_named(study, message):
    with pytest.raises(jb.InputError, match=message):
        study()


@pytest.mark.parametrize("learner", LEARNERS, ids=repr)
def test_a_class_given_to_the_learner_is_refused_and_not_ignored(learner):
    field = "regression" if hasattr(learner, "regression") else "policies"
    with pytest.raises(TypeError, match=f"unexpected keyword argument '{field}'"):
        type(learner)(**{field: [[0, 1], [1, 0]]})


@pytest.mark.parametrize("name", slow_except(["EpsilonGreedyAR", "EpsilonGreedyARC", "ILTCB"], "Epsilon"))
def test_an_oracle_that_names_no_arm_fails_the_run(name):
    learner = getattr(contextual, name)(oracle=lambda _, costs: costs.argmin(1) + 3)
    assert history(learner, PREDICTED, 5).failed_round == 1


@pytest.mark.slow
def test_arc_has_room_for_corrupted_losses_and_fails_without_it():
    env = jb.envs.Corrupted(jb.envs.ContextualBernoulli(), budget=40.1, size=0.3, sees_action=True)
    assert history(contextual.EpsilonGreedyARC(), env, 400).failed_round == 0
    assert history(contextual.EpsilonGreedyARC(slots=5), env, 400).failed_round > 0
