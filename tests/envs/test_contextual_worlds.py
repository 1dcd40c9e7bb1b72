import itertools

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxbandits as jb
from jaxbandits.cli.study_file import read_study
from jaxbandits.envs import (
    ContextualBernoulli,
    ContextualLowerBound,
    ContextualPredicted,
    ContextualTable,
    LabelledTable,
)
from tests.helpers import assert_mean, history, regrets

MEANS = np.array([[0.2, 0.9, 0.5], [0.7, 0.1, 0.4], [0.6, 0.5, 0.8]])


class Watcher(jb.ContextualLearner):
    """Plays one arm, and shows what it saw."""

    arm: float = 0

    def init(self, problem, key):
        return None

    def act(self, state, context, key):
        return jb.Decision(jnp.int32(self.arm), context)

    def update(self, state, decision, feedback, key):
        return None


def all_losses(env, horizon, arms, **options):
    """Every arm's loss in each round, and what the learner saw. All learners meet the same draws."""
    runs = [history(Watcher(arm), env, horizon, **options) for arm in range(arms)]
    return np.column_stack([run.feedback for run in runs]), runs[0].info


def test_contexts_and_coins_have_their_laws():
    env = ContextualBernoulli(rewards=MEANS, probabilities=[0.25, 0, 0.75], features=[[1.0], [2], [3]])
    losses, seen = all_losses(env, 10_000, 3)
    assert set(seen.number) == {0, 2} and (seen.features[:, 0] == seen.number + 1).all()
    assert_mean(seen.number == 0, 0.25)
    for context, arm in itertools.product([0, 2], range(3)):
        assert_mean(losses[seen.number == context, arm], 1 - MEANS[context, arm])


def test_regret_is_against_the_policy_of_best_expected_value():
    env = ContextualBernoulli(losses=MEANS, policies=[[0, 0, 0], [1, 1, 1]], probabilities=[0.1, 0.6, 0.3])
    for comparator, policy in [(None, [1, 1, 1]), (jb.Fixed([0, 1, 2]), [0, 1, 2])]:
        run = history(Watcher(2), env, 100, comparator=comparator)
        expected = (MEANS[:, 2] - MEANS[range(3), policy])[run.info.number].cumsum()
        np.testing.assert_allclose(run.regret, expected, atol=1e-5)


@pytest.mark.parametrize("kind", ["losses", "rewards"])
@pytest.mark.parametrize("frequency", [1, 0.1])
def test_the_predictor_has_the_error_asked_for(kind, frequency):
    env = ContextualPredicted(**{kind: MEANS}, error=200, frequency=frequency, probabilities=[0.5, 0.2, 0.3])
    losses, seen = all_losses(env, 10_000, 3)
    errors = seen.predictions - losses
    assert_mean((errors**2).max(1), 200 / 10_000)
    assert_mean(np.asarray(errors.any(1), float), frequency)
    is_best = losses == losses.min(1, keepdims=True)
    assert (errors[is_best] >= 0).all() and (errors[~is_best] <= 0).all()


@pytest.mark.parametrize("policies", [None, [[0, 1, 2], [2, 2, 0], [1, 0, 0]]], ids=["every map", "list"])
def test_comparators_on_a_table(policies):
    random = np.random.default_rng(0)
    rewards, contexts = random.uniform(-2, 6, (40, 3)), random.integers(3, size=40)
    env = ContextualTable(rewards=rewards, contexts=contexts, policies=policies, bounds=(-2, 6))
    policies = np.array(policies or list(itertools.product(range(3), repeat=3)))
    earned = rewards[np.arange(40), policies[:, contexts]]
    switching = max(earned[:, :t].sum(1).max() + earned[:, t:].sum(1).max() for t in range(40))
    for comparator, best in [
        (None, earned.sum(1).max()),
        (jb.Switches(1), switching),
        ("dynamic", rewards.max(1).sum()),
    ]:
        found = regrets(Watcher(1), env, 40, 1, comparator=comparator, backend="fused")
        assert found[0] == pytest.approx(best - rewards[:, 1].sum())


def test_a_table_tells_its_predictions_and_their_error():
    env = ContextualTable(
        rewards=[[0, 4], [2, 2]], predictions=[[1, 2], [2, 2]], bounds=(0, 4), policies=[[0, 1]]
    )
    assert history(Watcher(), env, 2).info.predictions.tolist() == [[0.75, 0.5], [0.5, 0.5]]
    assert jb.contextual.Exp4OAR().resolve(env.problem("contextual", 2)).error == 0.25


def test_piecewise_worlds_compare_with_each_pieces_best_policy():
    policies = [[0, 0, 0], [1, 1, 1], [2, 2, 2]]
    env = jb.envs.Piecewise(
        [ContextualBernoulli(losses=means, policies=policies) for means in (MEANS, 1 - MEANS)], [30]
    )
    run = history(Watcher(0), env, 90)
    met = np.where(np.arange(90)[:, None] < 30, MEANS[run.info.number], 1 - MEANS[run.info.number])
    assert run.regret[-1] == pytest.approx(met[:, 0].sum() - met[:30, 0].sum() - met[30:, 2].sum(), abs=1e-4)
    static = regrets(Watcher(0), env, 90, 1, comparator="static")
    assert static[0] == pytest.approx(met[:, 0].sum() - met.sum(0).min(), abs=1e-4)


@pytest.mark.slow
def test_learners_play_piecewise_worlds():
    pieces = [
        ContextualPredicted(losses=np.roll(MEANS, shift, 1) ** (1 + shift), error=20) for shift in range(4)
    ]
    lineup = [jb.contextual.ILTCB(), jb.contextual.FALCON(), jb.contextual.EpsilonGreedyARC(mu=0.5, sigma=1)]
    result = jb.simulate(lineup, jb.envs.Piecewise(pieces, [100, 200, 300]), 400, 8, backend="fused")
    assert (result.data["final_regret"] > 0).all()


@pytest.mark.slow
@pytest.mark.parametrize("cyclic", [False, True])
def test_the_lower_bound_hides_one_arm_in_one_context(cyclic):
    horizon, error, secrets = 1200, 4, set()
    env, sigma = ContextualLowerBound(arms=3, error=error, cyclic=cyclic), 2 / (2 * 3600**0.25)
    policies = env.problem("contextual", horizon).policies
    assert (
        policies.shape == (41, 20)
        and len(np.unique(policies, axis=0)) == 41
        and (policies > 0).sum(1).max() == 1
    )

    def play(run, arm):
        return jb.rollout(Watcher(arm), env, jax.random.key(0), horizon, run=run)

    each_run_and_arm = jax.vmap(jax.vmap(play, (None, 0)), (0, None))
    runs = jax.tree.map(np.asarray, jax.jit(each_run_and_arm)(np.arange(12), np.arange(3.0)))
    for arm in range(3):
        fused = regrets(Watcher(arm), env, horizon, 12, backend="fused")
        np.testing.assert_allclose(fused, runs.regret[:, arm, -1], rtol=1e-4)
    for run in range(12):
        losses = runs.feedback[run].T
        contexts, predictions = runs.info.number[run, 0], runs.info.predictions[run, 0]
        np.testing.assert_allclose(predictions[0], [0.5, 0.5 + sigma, 0.5 + sigma], rtol=1e-6)
        rounds, arms = np.nonzero(losses < 0.5)
        (secret,) = set(zip(contexts[rounds], arms, strict=True))
        secrets.add(secret)
        assert runs.regret[run, 0, -1] == pytest.approx(len(rounds) * sigma, rel=1e-4)
        assert not cyclic or ((losses - predictions) ** 2).max(1).sum() == pytest.approx(error, rel=1e-4)
    assert len(secrets) > 6


@pytest.mark.slow
def test_no_learner_beats_the_lower_bound():
    lineup = [
        jb.contextual.Exp4OAR(),
        jb.contextual.EpsilonGreedyAR(),
        jb.contextual.EpsilonGreedyAR(sigma=0, mu=0),
    ]
    results = (jb.simulate(lineup, ContextualLowerBound(hidden=hidden), 5000, 32) for hidden in (False, True))
    exact, hidden = (result.data["final_regret"].mean("run").values for result in results)
    assert exact[2] == 0 and (np.maximum(exact, hidden) >= 10_000**0.25 / 24).all()


FLOWERS = """site,size,weight,kind
north,1.5,200,fern
north,NA,180,fern
south,2.5,,moss
,3.5,40,moss
south,4.5,20,vine
"""


@pytest.fixture
def read(tmp_path):
    def read(text, label="kind", **options):
        (tmp_path / "table.csv").write_text(text, "utf-8")
        return LabelledTable.read(tmp_path / "table.csv", label, policies=5, **options)

    return read


def test_a_labelled_file_is_encoded_filled_and_scaled(read):
    env = read(FLOWERS)
    centred = np.array(
        [[1, 1, -1, 0, -1], [-1, -1, 1, 0, 1], [-1.5, 0, -0.5, 0.5, 1.5], [90, 70, 0, -70, -90]]
    ).T
    np.testing.assert_allclose(env.features, centred / centred.std(0))
    assert env.classes == ("fern", "moss", "vine") and env.labels.tolist() == [0, 0, 1, 1, 2]
    assert env.replace(order="given").classes == env.classes


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffSurvey of plants\n\n" + FLOWERS.replace("\n", "\r\n"),
        FLOWERS.replace(",", ";").replace(".", ","),
        FLOWERS.replace("north,NA,180,fern", " Ｎorth. ,n/a,180,FERN").replace("kind", "Kind"),
        "".join(f"{row or ''},{line}\n" for row, line in enumerate(FLOWERS.splitlines())),
        "".join(
            f"{line},{f'2020-01-0{row}' if row else 'seen'}\n"
            for row, line in enumerate(FLOWERS.splitlines())
        ),
        "".join(
            f"{line},{f'P{row}' if row else 'Plant ID'}\n" for row, line in enumerate(FLOWERS.splitlines())
        ),
    ],
    ids=["title", "decimal commas", "spelling", "row numbers", "dates", "identifiers"],
)
def test_files_as_people_save_them_read_alike(read, text):
    env, clean = read(text), read(FLOWERS)
    np.testing.assert_allclose(env.features, clean.features)
    assert env.classes == clean.classes and (env.labels == clean.labels).all()


def test_a_file_of_words_or_without_a_header(read):
    chex.assert_shape(read("colour,kind\nred,a\nblue,b\nred,a\n").features, (3, 2))
    assert read("0.5,2,10\n0.7,1,9\n0.1,4,10.0\n", label=2).labels.tolist() == [1, 0, 1]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (FLOWERS, {"label": None}, "Its columns are 'site', 'size'"),
        (FLOWERS, {"label": "type"}, "none is 'type'"),
        (FLOWERS, {"columns": ["size", "kind"]}, "includes the label"),
        (FLOWERS.replace("vine", "NA"), {}, r"row 6, column 4 \('kind'\): the label is missing"),
        (FLOWERS.replace("180", "heavy"), {}, r"row 3, column 3 \('weight'\): 'heavy' is not a number"),
        (FLOWERS + "Total,12,440,x\n", {}, "marks a summary"),
        (FLOWERS + "south,1,2,moss\n" * 9 + "south,1,2,**moss**\n", {}, "row 16.* may mean 'moss'"),
        (FLOWERS + FLOWERS, {}, "header is repeated"),
        ("x,kind\n" + "".join(f"{row % 3},{row}.5\n" for row in range(30)), {}, "holds no classes"),
        ("red,a\nblue,b\nred,a\n", {"label": 1}, "may be a header or an example"),
    ],
)
def test_a_faulty_labelled_file_is_refused_with_the_cause(read, text, options, message):
    with pytest.raises(jb.InputError, match=message):
        read(text, **options)


def test_orders_of_a_labelled_table(read):
    env = read(FLOWERS)
    given = history(Watcher(1), env.replace(order="given"), 7)
    assert given.info.number.tolist() == [0, 1, 2, 3, 4, 0, 1] and given.regret.tolist() == [
        1,
        2,
        2,
        2,
        3,
        4,
        5,
    ]
    keys, shuffling = jax.random.split(jax.random.key(0), 2000), env.replace(order="shuffled")
    passes = np.asarray(jax.vmap(lambda key: jb.rollout(Watcher(), shuffling, key, 10).info.number)(keys))
    assert (np.sort(passes.reshape(-1, 5)) == range(5)).all() and len(np.unique(passes[:, 5:], axis=0)) == 120
    assert (regrets(Watcher(1), shuffling, 10, 20, backend="fused") == 6).all()
    assert_mean(regrets(Watcher(1), env, 10, 2000), 6)


def test_a_study_file_reads_a_labelled_table(tmp_path):
    (tmp_path / "flowers.csv").write_text(FLOWERS)
    (tmp_path / "study.toml").write_text(
        'horizon = 500\nruns = 20\n[environment]\nclass = "LabelledTable"\npath = "flowers.csv"\n'
        'label = "kind"\n[[learners]]\nclass = "SquareCB"\n'
    )
    result = jb.simulate(**read_study(tmp_path / "study.toml"), out=tmp_path / "out")
    assert result.data["final_regret"].mean() < 50
    assert jb.load(tmp_path / "out" / "result.nc").hyperparameters == result.hyperparameters


@pytest.mark.slow
def test_penguins(outside_data):
    env = LabelledTable.read(outside_data / "penguins.csv", "species")
    assert env.classes == ("Adelie", "Chinstrap", "Gentoo") and np.bincount(env.labels).tolist() == [
        152,
        68,
        124,
    ]
    chex.assert_shape(env.features, (344, 10))
    mistakes = jb.simulate([jb.contextual.SquareCB(), jb.contextual.Exp4()], env, 3000, 16).data[
        "final_regret"
    ]
    assert (mistakes.mean("run") < [100, 900]).all()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: ContextualBernoulli(MEANS), "rewards or losses"),
        (lambda: ContextualBernoulli(losses=[0.1, 0.2]), "2 axes"),
        (lambda: ContextualBernoulli(losses=2 * MEANS), r"losses\[0, 1\] is 1.8"),
        (lambda: ContextualBernoulli(policies=[[0, 1, 3]]), r"policies\[0, 2\] is 3"),
        (lambda: ContextualBernoulli(policies=[[0, 1, 0.5]]), "whole numbers"),
        (lambda: ContextualBernoulli(policies=[[0, 1]]), "3 contexts"),
        (lambda: ContextualBernoulli(policies=10**9), "at most 100,000,000"),
        (lambda: ContextualBernoulli(features=[[1.0]]), "3 contexts"),
        (lambda: ContextualBernoulli(regressors=np.zeros((2, 3, 2))), "3 arms"),
        (lambda: ContextualBernoulli(probabilities=[0.5, 0.2, 0.2]), "sum to 1"),
        (lambda: regrets(Watcher(), ContextualPredicted(error=100), 50), "can err by at most"),
        (
            lambda: regrets(Watcher(), ContextualBernoulli(), 5, comparator=jb.Fixed([0.5, 0.5, 0])),
            "needs a policy",
        ),
        (lambda: regrets(jb.bandits.Exp3(), ContextualBernoulli(), 5), "It offers contextual"),
        (lambda: ContextualTable(losses=MEANS, contexts=[0, 1]), "to match its losses"),
        (lambda: ContextualTable(losses=MEANS, contexts=[0, 1, 2], policies=[[0, 1]]), "3 contexts"),
        (lambda: regrets(Watcher(), ContextualTable(losses=MEANS), 4), "has 3 rows"),
        (lambda: regrets(Watcher(), ContextualLowerBound(), 10**9), "at most 100,000,000"),
        (lambda: LabelledTable(features=MEANS, labels=["a", None, "b"]), r"labels\[1\] is missing"),
        (lambda: LabelledTable(features=MEANS, labels=["a"] * 3), "from 2 to"),
        (lambda: LabelledTable(features=MEANS, labels=[0, 1]), "needs 3 labels"),
        (lambda: LabelledTable(features=MEANS, labels=[0, 1, 1], order="shuffle"), "Did you mean 'shuffled'"),
    ],
)
def test_bad_input_is_named(make, message):
    with pytest.raises(jb.InputError, match=message):
        make()
