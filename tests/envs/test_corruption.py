import numpy as np
import pytest

import jaxbandits as jb
from jaxbandits.core.module import describe
from jaxbandits.envs import Bernoulli, Corrupted, Gaussian
from tests.helpers import FixedArm, FixedMix, history, regrets
from tests.marks import slow_except

COINS = Bernoulli(rewards=[0.2, 0.8, 0.5])


def changes(env, learner=None, horizon=60, **options):
    """What corruption adds to the feedback of a learner that ignores it."""
    learner = learner or jb.bandits.Uniform()
    honest, corrupted = (history(learner, each, horizon) for each in (env, Corrupted(env, **options)))
    np.testing.assert_array_equal(honest.regret, corrupted.regret)
    return corrupted.feedback - honest.feedback, honest


def test_mirroring_spends_the_budget_from_the_start_and_no_more():
    change, honest = changes(COINS, budget=10.5, start=5)
    np.testing.assert_array_equal(abs(change), [0] * 5 + [1] * 10 + [0.5] + [0] * 44)
    np.testing.assert_array_equal((honest.feedback + change)[5:15], -1 - honest.feedback[5:15])


def test_demoting_touches_only_the_best_arm():
    change, honest = changes(COINS, budget=30, attack="demote")
    expected = (honest.actions == 1) & (honest.feedback == -1) & (np.arange(60) < 30)
    assert expected.any()
    np.testing.assert_array_equal(change, expected)


def test_an_adversary_that_sees_the_action_pays_only_for_what_it_changes():
    change, _ = changes(COINS, budget=8, attack="demote", sees_action=True)
    assert change.sum() == 8 and np.flatnonzero(change)[-1] > 12


@pytest.mark.parametrize(("bounds", "unit"), [(None, 1), ((-10, 30), 40)])
def test_the_budget_is_in_the_worlds_units(bounds, unit):
    env = Gaussian(losses=[3, 5], bounds=bounds)
    change, _ = changes(env, FixedArm() if bounds else None, budget=9, size=2)
    np.testing.assert_allclose(abs(change[:6]) * unit, [2, 2, 2, 2, 1, 0], atol=1e-4)


def test_experts_see_every_value_corrupted():
    change, _ = changes(COINS, FixedMix(np.ones(3) / 3), budget=4)
    np.testing.assert_array_equal(abs(change).sum(1), [3] * 4 + [0] * 56)


def test_corruption_misleads_a_learner_in_step_with_the_budget():
    none, some, more = (
        regrets(jb.bandits.TsallisINF(), Corrupted(COINS, budget), 3000, 500) for budget in (0, 100, 400)
    )
    np.testing.assert_array_equal(none, regrets(jb.bandits.TsallisINF(), COINS, 3000, 500))
    assert none.mean() + 50 < some.mean() < more.mean() - 150 < 1000


@pytest.mark.parametrize(
    "learner",
    slow_except([jb.linear.OFUL(), jb.linear.LiftedSCRiBLe(), jb.contextual.Exp4()], "OFUL", "Exp4"),
    ids=repr,
)
def test_other_settings_are_corrupted_and_keep_their_problem(learner):
    env = jb.testing.small_world(learner)
    problems = (each.problem(learner.setting, 500) for each in (env, Corrupted(env, 1)))
    assert describe(next(problems)) == describe(next(problems))
    honest, corrupted = (regrets(learner, Corrupted(env, budget), 500, 64) for budget in (0, 200))
    assert corrupted.mean() > 1.2 * honest.mean()


def test_a_changing_world_keeps_its_comparator(besson):
    assert regrets(FixedArm(0), Corrupted(besson, 500), 5000, 1) == pytest.approx(1200)


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: Corrupted([0.4, 0.6], 1), "must be an environment"),
        (lambda: Corrupted(COINS, -1), "budget"),
        (lambda: Corrupted(COINS, 1, "miror"), "Did you mean 'mirror'"),
        (lambda: Corrupted(Gaussian(losses=[0, 1]), 1), "needs size="),
        (lambda: Corrupted(jb.envs.RiverSwim(), 1), "gives episodes"),
    ],
)
def test_bad_input_is_refused(make, reason):
    with pytest.raises(jb.InputError, match=reason):
        make()
