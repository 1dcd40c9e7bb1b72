"""One run of a learner in a world: the round that every back end executes."""

from typing import Any, NamedTuple, Protocol, get_args

import jax
import jax.numpy as jnp
from jax import Array

from jaxbandits.core.checks import traced_checks
from jaxbandits.core.comparators import Comparator, Fixed, FixedPlay, Tracker, switches_allowed
from jaxbandits.core.environment import Environment, Outcome, World
from jaxbandits.core.errors import InputError
from jaxbandits.core.learner import Decision, Learner
from jaxbandits.core.module import Module
from jaxbandits.core.problem import Problem, Setting
from jaxbandits.core.state_form import shaped_as
from jaxbandits.core.streams import ACT, INIT, UPDATE, Draws
from jaxbandits.core.units import Signal
from jaxbandits.engine.devices import on_host
from jaxbandits_kernels.solvers.numerics import KahanSum


class Playable(Protocol):
    """What a back end compiles: a `Game`, or a module that wraps one to record more than its regret."""

    @property
    def problem(self) -> Problem: ...

    def start(self, key_data: Array) -> Any:
        """The state of the run with this key. It has the attribute `failed_round`."""

    def next_state(self, state: Any, t: Array, is_checkpoint: Array) -> Any:
        """The state after round `t`, from 0. `is_checkpoint` is true if `records` may be called on it."""

    def records(self, state: Any) -> Any:
        """What a checkpoint keeps of the state."""


class Round(NamedTuple):
    context: Any
    decision: Decision
    outcome: Outcome


class RunState(NamedTuple):
    key_data: Array
    learner: Any
    world: Any
    excess: KahanSum
    comparator: KahanSum | None
    # The first round, from 1, that failed numerically; 0 if none has.
    failed_round: Array

    def failed_if(self, faults: list[Array]) -> "RunState":
        """A run whose input failed a traced check fails in its first round."""
        if not faults:
            return self
        return self._replace(failed_round=jnp.where(jnp.stack(faults).any(), 1, self.failed_round))


class Game(Module):
    learner: Learner
    world: World
    problem: Problem
    tracker: Tracker | None

    @classmethod
    def of(cls, learner: Learner, env: Environment, horizon: int, comparator: Comparator | None) -> "Game":
        """Check that the learner fits the environment, and resolve its defaults."""
        return Games(env, horizon, comparator).of(learner)

    def start(self, key_data: Array) -> RunState:
        draws = Draws(key_data, jnp.int32(0))
        learner = self.learner.init(self.problem, draws.learner_key(INIT))
        totals = self.tracker.init() if self.tracker else None
        # A world may draw an instance of its own for the run.
        with traced_checks() as faults:
            world = self.world.init(draws)
        state = RunState(key_data, learner, world, KahanSum.zeros(), totals, jnp.int32(0))
        return jax.tree.map(_strongly_typed, state.failed_if(faults))

    def play(self, state: RunState, t: Array) -> tuple[RunState, Round]:
        """Round `t`, from 0. Returns the next state, and what happened."""
        draws = Draws(state.key_data, t)
        context = self.world.context(state.world, draws)
        decision = self.learner.act(state.learner, context, draws.learner_key(ACT))
        action, is_valid = self._checked_action(decision)
        world, outcome = self.world.step(state.world, context, action, draws)
        learner = self.learner.update(state.learner, decision, outcome.feedback, draws.learner_key(UPDATE))
        learner = shaped_as(self.learner, state.learner, learner)
        excess = state.excess.plus(outcome.excess)
        totals = state.comparator
        if self.tracker:
            assert totals is not None
            totals = self.tracker.update(
                totals,
                outcome.excess_by_action,
                lambda play: self.world.step(state.world, context, play, draws)[1].excess,
            )
        is_sound = is_valid & self.learner.is_healthy(learner) & jnp.isfinite(excess.high)
        failed_round = jnp.where(is_sound | (state.failed_round > 0), state.failed_round, t + 1)
        after = RunState(state.key_data, learner, world, excess, totals, failed_round)
        return after, Round(context, decision, outcome)

    def next_state(self, state: RunState, t: Array, is_checkpoint: Array) -> RunState:
        return self.play(state, t)[0]

    def records(self, state: RunState) -> KahanSum:
        """The regret, as a vector of one record."""
        return jax.tree.map(jnp.atleast_1d, self.regret(state))

    def regret(self, state: RunState) -> KahanSum:
        """The regret so far, against the comparator that is best over the rounds played."""
        if self.tracker is None or state.comparator is None:
            return state.excess
        best = self.tracker.total(state.comparator)
        return KahanSum(state.excess.high, state.excess.low - best.low).minus(best.high)

    def _checked_action(self, decision: Decision) -> tuple[Array, Array]:
        problem = self.problem
        name = type(self.learner).__name__
        if not isinstance(decision, Decision):
            raise InputError(
                f"{name}.act must return jb.Decision(action), but returned {type(decision).__name__}."
            )
        action = jnp.asarray(decision.action)
        shape, kind = ((), jnp.integer) if problem.picks_index else (problem.mix_shape, jnp.floating)
        if action.shape != shape or not jnp.issubdtype(action.dtype, kind):
            raise InputError(
                f"{name}.act must return an action of {kind.__name__} type and shape {shape} in the "
                f"{problem.setting} setting, but returned {action.dtype} of shape {action.shape}."
            )
        return action.astype(jnp.int32 if problem.picks_index else float), problem.admits(action)


class Observer(Module):
    """A game that records more of `game`, whose runs it must play to the bit."""

    game: Game

    @property
    def problem(self) -> Problem:
        return self.game.problem


class Games:
    """Makes the games of one environment and horizon. Learners that need the same tables share them."""

    def __init__(self, env: Environment, horizon: int, comparator: Comparator | None) -> None:
        if not isinstance(env, Environment):
            raise InputError(
                f"env must be an environment, such as jb.envs.Bernoulli(rewards=[...]), but is {env!r}."
            )
        self._env = env
        self._horizon = horizon
        self._comparator = env.comparator if comparator is None else comparator
        self._problems: dict[Setting, tuple[Problem, Tracker | None]] = {}
        self._worlds: dict[tuple[Setting, Signal], World] = {}

    def of(self, learner: Learner) -> Game:
        self._require_fit(learner)
        env = self._env
        setting = learner.setting
        signal = learner.signal
        with on_host():
            if setting not in self._problems:
                problem = env.problem(setting, self._horizon)
                self._problems[setting] = problem, _tracker(self._comparator, env, problem)
            problem, tracker = self._problems[setting]
            resolved = learner.resolve(problem)
            # In a learner that was resolved before, the overriding field may be no more than a default.
            if _has_filled_defaults(learner, resolved):
                learner.refuse_ignored(but=learner.ignored_fields(), is_wrapped=False)
            if (setting, signal) not in self._worlds:
                self._worlds[setting, signal] = env.world_for(problem, signal)
        return Game(resolved, self._worlds[setting, signal], problem, tracker)

    def _require_fit(self, learner: Learner) -> None:
        env = self._env
        if not isinstance(learner, Learner):
            raise InputError(f"A learner must be an instance such as jb.bandits.Exp3(), but got {learner!r}.")
        if not env.supports(learner.setting):
            offered = " and ".join(each for each in get_args(Setting) if env.supports(each))
            raise InputError(
                f"The learner {learner!r} is for the {learner.setting} setting, which {type(env).__name__} "
                f"does not offer. It offers {offered}."
            )
        if learner.signal.needs_bounds and not env.has_bounded_feedback:
            raise InputError(
                f"The learner {learner!r} needs {learner.signal.value}, but {type(env).__name__} is "
                "unbounded. Give the environment bounds=(low, high), or choose a learner for unbounded "
                "values, such as UCB1(sigma=...)."
            )


def _has_filled_defaults(learner: Learner, resolved: Learner) -> bool:
    names = {field.name for field in learner.constructor_fields()}.intersection(learner.leaf_fields())
    return any(getattr(learner, name) is None and getattr(resolved, name, None) is not None for name in names)


def _tracker(comparator: Comparator, env: Environment, problem: Problem) -> Tracker | None:
    if isinstance(comparator, Fixed):
        problem.check_fixed(comparator.play)
        return FixedPlay(comparator.play)
    switches = switches_allowed(comparator, problem.horizon)
    # Where even a stationary world has no one best action, its own comparator is not the static one.
    return None if env.stationary and env.comparator == "static" else problem.tracker(switches)


def _strongly_typed(leaf: Any) -> Array:
    array = jnp.asarray(leaf)
    return array.astype(array.dtype) if getattr(array, "weak_type", False) else array
