"""Which fields are static, and that none is silently without effect."""

import enum
import typing
from collections.abc import Sequence
from typing import Annotated, Any, Literal, NewType, Optional, Union

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.interpreters import partial_eval

import jaxbandits as jb
from jaxbandits import bandits, contextual, experts, linear, mdp, reductions
from jaxbandits.core.module import describe, in_precision
from jaxbandits.core.streams import run_key_data
from jaxbandits.engine.game import Game
from jaxbandits.gradients.parameters import Match
from tests.helpers import regrets
from tests.learners.test_contract import LEARNERS

TWO_ARMS = jb.envs.Bernoulli(rewards=[0.4, 0.6])
SIGNED_ARMS = jb.envs.Gaussian(rewards=[-0.1, 0.1], sigma=0.2, bounds=(-1, 1))
PROBLEM = jb.Problem("bandit", 100, 2)
Count = int | None


class Colour(enum.Enum):
    RED = 1


def with_field(annotation, default):
    return type("Own", (bandits.Uniform,), {"__annotations__": {"field": annotation}, "field": default})


@pytest.mark.parametrize(
    ("annotation", "value"),
    [
        (Optional[int], 3),  # noqa: UP045
        (Union[None, int], 3),  # noqa: UP007
        (None | int, 3),
        (int | str, "a"),
        (Literal["a", "b"], "a"),
        (Annotated[int, "rounds"], 3),
        (typing.Final[bool], True),
        (NewType("Rounds", int), 3),
        (np.int32, 3),
        (Colour, Colour.RED),
        (tuple[int, ...], (1, 2)),
        (Sequence[int], [1, 2]),
        (Optional["int"], 3),
        ("int|None", 3),
        ("typing.Optional[int]", 3),
        ("Count", 3),
        ("'Count'", 3),
    ],
    ids=str,
)
def test_a_discrete_type_is_static_however_it_is_spelt(annotation, value):
    learner = with_field(annotation, None)(field=value)
    assert not jax.tree.leaves(learner) and hash(jax.tree.structure(learner)) is not None
    assert describe(in_precision(learner, "float32").field) == describe(value)


@pytest.mark.parametrize("annotation", [float, int | float, "float | None", Any, "Unknown", "no.such", tuple])
def test_any_other_type_is_real(annotation):
    assert jax.tree.leaves(with_field(annotation, 3)()) == [3]


def test_an_optional_integer_can_be_a_shape():
    Rounds = Optional[int]  # noqa: UP045

    class Windowed(bandits.Uniform):
        window: "Rounds" = 3

        def init(self, problem, key):
            jnp.zeros(self.window)
            return super().init(problem, key)

    class Inherits(Windowed):
        pass

    assert regrets(Inherits(), TWO_ARMS, 10, 8).mean() > 0


def test_an_optional_flag_is_checked():
    own = with_field(bool | None, None)
    assert own().field is None
    with pytest.raises(jb.InputError, match="true or false"):
        own(field="false")


def test_an_integer_keeps_its_declared_range():
    with pytest.raises(jb.InputError, match="field is 0, but must be"):
        with_field(int | None, jb.real(jb.POSITIVE, default=None))(field=0)


def test_a_default_without_an_annotation_is_refused():
    with pytest.raises(jb.InputError, match="eta has no annotation"):

        class Slow(bandits.Exp3):
            eta = 0.01


@pytest.mark.parametrize(
    ("learner", "fields", "ignored"),
    [
        (bandits.BroadOMD(), {"eta": 0.1}, {"rate_scale": 100}),
        (bandits.BroadOMD(doubling=True), {"restart_level": 3}, {"restart_scale": 3}),
        (bandits.RecencyOMD(), {"eta": 0.1}, {"path_length": 5}),
        (bandits.Exp3P(), {"beta": 0.1}, {"delta": 0.01}),
        (bandits.SlidingWindow(), {"window": 10}, {"changes": 3}),
        (experts.FixedShare(), {"eta": 0.1, "share": 0.1}, {"switches": 3}),
        (contextual.SquareCB(), {"gamma": 10}, {"scale": 3}),
        (linear.SCRiBLe(), {"eta": 0.01}, {"cap": 0.1}),
        (mdp.UCBVI(), {"log_factor": 3}, {"delta": 0.01}),
        (mdp.PolicyCover(constants="published"), {"xi": 1, "episodes": 5}, {"delta": 0.01}),
        (reductions.GCobe(linear.PhasedElimination()), {"beta4": 30}, {"beta4_factor": 3}),
    ],
    ids=repr,
)
def test_an_overridden_field_is_refused_in_any_order(learner, fields, ignored):
    reason = f"{next(iter(ignored))} has no effect with {next(iter(fields))}="
    own = {field.name: getattr(learner, field.name) for field in learner.constructor_fields()}
    for attempt in (
        lambda: type(learner)(**own | fields | ignored),
        lambda: learner.replace(**fields).replace(**ignored),
        lambda: learner.replace(**ignored).replace(**fields),
        lambda: jb.sweep(learner.replace(**fields), **{name: [value] for name, value in ignored.items()}),
    ):
        with pytest.raises(jb.InputError, match=reason):
            attempt()


def test_a_field_that_still_sets_one_default_is_taken():
    assert experts.FixedShare(eta=0.1, switches=5).resolve(PROBLEM).share == 0.05


def test_a_field_that_only_a_wrapper_reads_is_refused_in_bare_play():
    learner = linear.OFUL(radius=1, delta=0.01)
    env = jb.testing.small_world(learner)
    Game.of(reductions.Master(learner), env, 100, None)
    with pytest.raises(jb.InputError, match="delta has no effect with radius="):
        jb.simulate(learner, env, 100)
    resolved = Game.of(linear.GLMUCB(delta=0.01), env, 100, None).learner
    Game.of(resolved, env, 100, None)


def test_a_resolved_learner_keeps_its_record_and_can_be_changed():
    resolved = bandits.BroadOMD(path_length=50).resolve(PROBLEM)
    assert (resolved.path_length, resolved.rate_scale) == (
        50,
        bandits.BroadOMD.presets["practical"]["rate_scale"],
    )
    assert describe(resolved.resolve(PROBLEM)) == describe(resolved)
    assert reductions.Restart(resolved, 10).replace(base__eta=0.01).base.eta == 0.01
    assert resolved.replace(eta=None, rate_scale=0.1).resolve(PROBLEM).eta < resolved.eta
    with pytest.raises(jb.InputError, match="rate_scale has no effect"):
        resolved.replace(rate_scale=0.1)


def test_naming_a_field_fixes_it_and_drops_what_set_it():
    learner = reductions.Restart(bandits.BroadOMD(path_length=5000, rate_scale=2), 100)
    match, names = Match(learner, TWO_ARMS).select(None, 100)
    assert names == ["base.eta"]
    assert describe(match.learner.base) == describe(bandits.BroadOMD(eta=learner.resolve(PROBLEM).base.eta))
    with pytest.raises(jb.InputError, match="max_rate has no effect with eta="):
        jb.regret_gradient(bandits.BroadOMD(eta=0.1), TWO_ARMS, 100, wrt="max_rate")
    both = jb.regret_gradient(bandits.BroadOMD(), TWO_ARMS, 20, 64, wrt=["eta", "max_rate"]).gradient
    assert both["eta"] != 0 == both["max_rate"]


def test_naming_a_bases_field_keeps_its_wrappers_constants():
    master = reductions.Master(mdp.LSVIUCB(bonus=0.5))
    env = jb.testing.small_world(master.base)
    fixed = Match(master, env).select("base.beta", 100)[0].learner
    assert Game.of(fixed, env, 100, None).learner.factor1 == Game.of(master, env, 100, None).learner.factor1


def unread_fields(game):
    """The learner's real fields on which a run does not depend, once all are resolved."""

    def run(game):
        state, *_ = game.play(game.start(run_key_data(np.zeros(2, np.uint32), 0)), jnp.int32(0))
        return state

    game = in_precision(game, "float32")
    traced = jax.make_jaxpr(run)(game).jaxpr
    _, used = partial_eval.dce_jaxpr(traced, [True] * len(traced.outvars))
    paths = [[getattr(key, "name", None) for key in path] for path, _ in jax.tree.leaves_with_path(game)]
    return {
        path[1]
        for path, is_used in zip(paths, used, strict=True)
        if path[0] == "learner" and len(path) == 2 and not is_used and game.learner.range_of(path[1])
    }


# What these do is read by wrappers, or shown in a run's history.
FOR_OTHERS = {"optimism", "dimension"}


@pytest.mark.slow
@pytest.mark.parametrize("learner", LEARNERS, ids=repr)
def test_every_field_without_effect_is_declared_and_no_other(learner):
    game = Game.of(learner, jb.testing.small_world(learner), 30, None)
    resolved = game.learner

    def shapes_another(name):
        moved = resolved.rebuilt(**{name: getattr(resolved, name) * 0.99}).resolve(game.problem)
        moved = moved.rebuilt(**{name: getattr(resolved, name)})
        # `describe` leaves out derived fields, such as a master's members.
        if describe(moved) != describe(resolved):
            return True
        return not all(map(np.array_equal, jax.tree.leaves(moved), jax.tree.leaves(resolved)))

    declared = {
        name for name in resolved.ignored_fields(is_wrapped=False) if getattr(resolved, name) is not None
    }
    unread = {
        name for name in unread_fields(game) - FOR_OTHERS if name in declared or not shapes_another(name)
    }
    assert unread == declared & set(resolved.leaf_fields())


@pytest.mark.parametrize(
    ("learner", "env", "name"),
    [
        (contextual.SquareCB(), jb.envs.ContextualBernoulli(), "gamma"),
        (bandits.BroadOMD(), SIGNED_ARMS, "eta"),
        (reductions.Restart(bandits.LogBarrierOMD(), 10), SIGNED_ARMS, "base.eta"),
    ],
)
def test_a_default_that_is_filled_in_for_a_gradient_changes_no_flag(learner, env, name):
    filled = Match(learner, env).select(name, 100)[0].learner
    assert regrets(filled, env, 100, 4).tolist() == regrets(learner, env, 100, 4).tolist()
