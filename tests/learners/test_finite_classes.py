from functools import partial

import jax
import numpy as np
import pytest

import jaxbandits as jb
from jaxbandits.linear import VOFUL
from jaxbandits.mdp import GOLF, VARLin, bellman_class
from tests.helpers import history, regrets
from tests.learners import literal_corruption as literal

ANGLES = np.arange(5) * 2 * np.pi / 5
THETAS = 0.8 * np.column_stack([np.cos(ANGLES), np.sin(ANGLES)])
FIXED = np.array([[1, 0], [0, 1], [-0.6, 0.6], [0.3, -0.9]])
MDPS = [jb.envs.LowRankMDP(states=6, dimension=3, actions=2, steps=3, value_seed=seed) for seed in (1, 2)]
CLASS = bellman_class(MDPS)


def history64(*arguments, **options):
    with jax.enable_x64(True):
        return history(*arguments, **options)


@pytest.mark.parametrize(
    "actions", [FIXED, np.stack([FIXED, -0.7 * FIXED[:, ::-1]])], ids=["fixed", "changing"]
)
def test_voful_is_the_literal_algorithm(actions):
    emptiness = set()
    for truth, corruption in [(THETAS[1], 2.0), (0.1 * THETAS[1], 0.0)]:
        learner = VOFUL(rewards=THETAS, c=0.2, corruption=corruption, log_factor=9)
        run = history64(learner, jb.envs.Linear(actions=actions, rewards=truth), 200)
        for t in range(0, 200, 7):
            violations = literal.voful_violations(THETAS / 2, run.info["vector"][:t], run.feedback[:t], 8)
            threshold = 0.2 * np.sqrt(9 * t) + corruption
            is_kept = np.array(violations) <= max(threshold, min(violations)) + 1e-9
            assert (run.info["survivors"][t] == is_kept).all()
            assert run.info["is_empty"][t] == (min(violations) > threshold)
            values = (actions if actions.ndim == 2 else actions[t % 2]) @ THETAS[is_kept].T
            assert values[run.actions[t]].max() == pytest.approx(values.max())
        assert run.info["survivors"][0].all() and not run.info["survivors"][-1].all()
        emptiness.add(run.info["is_empty"].any())
    assert emptiness == {False, True}


def test_vofuls_published_threshold_is_the_papers():
    problem = jb.envs.Linear(actions=FIXED, rewards=THETAS[0]).problem("linear", 1000)
    learner = VOFUL(rewards=THETAS, constants="published", corruption=3).resolve(problem)
    expected = 200 * (np.sqrt(2 * 50 * np.log(2 * 1000 / 0.05)) + 3)
    assert float(learner.threshold(np.int32(50))) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("kind", [GOLF, VARLin])
def test_the_mdp_learners_are_the_literal_algorithms(kind):
    options = {"c": 0.02, "log_factor": 9, "corruption": 1.0} | ({} if kind is GOLF else {"levels": 4})
    statistic = literal.golf_statistic if kind is GOLF else partial(literal.varlin_statistic, levels=4)
    run = history64(kind(CLASS, **options), jb.envs.CorruptedMDP(*MDPS, episodes=20), 150)
    for t in (0, 3, 15, 30, 60, 149):
        violations = literal.tuple_violations(CLASS, [part[:t] for part in run.feedback], statistic)
        threshold = 0.02 * 9 + 1 / max(t, 1) if kind is GOLF else 0.02 * np.sqrt(9 * t) + 1
        least, chosen = min(violations.values()), tuple(run.info["chosen"][t])
        kept = [members for members, size in violations.items() if size <= max(threshold, least) + 1e-9]
        assert set(np.flatnonzero(run.info["survivors"][t])) == {members[0] for members in kept}
        assert run.info["is_empty"][t] == (least > threshold)
        values = CLASS[0][:, run.feedback.states[t, 0]].max(-1)
        assert chosen in kept and values[chosen[0]] == max(values[members[0]] for members in kept)
        greedy = [layer[member].argmax(-1) for layer, member in zip(CLASS, chosen, strict=True)]
        assert (run.actions[t].argmax(-1) == greedy).all()
    assert run.info["survivors"][0].all() and not run.info["survivors"][-1].all()


def test_the_mdp_learners_have_the_published_thresholds():
    """Algorithms 7 and 8 of Wei, Dann and Zimmert, for d = H = 3 and 8 · 4 · 2 tuples."""
    problem = MDPS[0].problem("episodic", 100)
    golf, varlin = (
        kind(CLASS, constants="published", corruption=30).resolve(problem).threshold(np.int32(10))
        for kind in (GOLF, VARLin)
    )
    assert golf == pytest.approx(16 * np.log(300 * 64 / 0.05) + 2 * 30**2 / (9 * 10))
    assert varlin == pytest.approx(200 * (np.sqrt(9 * 10 * np.log(900 / 0.05)) + 30))


def test_the_bellman_class_is_closed_under_each_backup():
    for mdp in MDPS:
        tabular, ahead = mdp.tabular(), np.zeros((1, 6, 2))
        for layer in CLASS[::-1]:
            for table in ahead:
                backup = 1 - tabular.losses + tabular.transitions @ table.max(-1)
                assert abs(layer - backup).max((1, 2)).min() < 1e-9
            ahead = layer


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["rewards", "losses"])
def test_voful_reads_candidates_as_the_world_does(kind):
    env = jb.envs.Linear(actions=FIXED, **{kind: THETAS[2]})
    run = history(VOFUL(**{kind: THETAS}), env, 3000)
    assert run.info["survivors"][:, 2].all() and run.regret[-1] - run.regret[2000] < 0.3 * run.regret[1000]


@pytest.mark.slow
def test_voful_keeps_the_contract_among_changing_actions():
    env = jb.envs.Linear(actions=jb.envs.RandomActions(4, 2), rewards=THETAS[0])
    jb.testing.check_learner(VOFUL(rewards=THETAS), env, horizon=20, backend="fused")


@pytest.mark.slow
def test_the_true_candidate_alone_has_no_regret():
    assert (
        regrets(VOFUL(rewards=THETAS[:1]), jb.envs.Linear(actions=FIXED, rewards=THETAS[0]), 50, 2).max() == 0
    )
    assert regrets(VARLin(bellman_class(MDPS[:1])), MDPS[0], 50, 2).max() < 1e-9


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: VOFUL(), "exactly one of rewards= and losses="),
        (lambda: VOFUL(rewards=[0.1, 0.2]), "2 axes"),
        (lambda: VOFUL(rewards=[[np.nan]]), "finite"),
        (lambda: VOFUL(rewards=THETAS, levels=-1), "levels"),
        (
            lambda: regrets(VOFUL(rewards=[[1, 0, 0]]), jb.envs.Linear(actions=FIXED, rewards=[0, 1]), 9),
            "3 coord",
        ),
        (
            lambda: regrets(
                VOFUL(rewards=np.ones((999, 2))), jb.envs.Linear(actions=FIXED, rewards=[0, 1]), 9
            ),
            "fewer",
        ),
        (lambda: jax.jit(lambda each: history(each, MDPS[0], 9))(VARLin(CLASS)), "cannot be traced"),
        (lambda: GOLF(), "bellman_class"),
        (lambda: GOLF(MDPS), "numbers only"),
        (lambda: regrets(GOLF(CLASS[1:]), MDPS[0], 9), "must be 3 arrays"),
        (lambda: regrets(VARLin([layer**2 for layer in CLASS]), MDPS[0], 9), "not linear"),
        (lambda: bellman_class(MDPS[0]), "list of MDPs"),
        (lambda: bellman_class([MDPS[0], jb.envs.RiverSwim()]), "one size"),
        (lambda: bellman_class([jb.envs.RandomMDP(steps=20, seed=seed) for seed in range(70)]), "fewer MDPs"),
    ],
)
def test_bad_input(make, message):
    with pytest.raises(jb.InputError, match=message):
        make()
