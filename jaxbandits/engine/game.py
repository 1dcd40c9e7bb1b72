"""One run of a learner in a world: the round that every back end executes."""

from typing import Any, NamedTuple, get_args

import jax
import jax.numpy as jnp
from jax import Array

from jaxbandits.core.checks import traced_checks
from jaxbandits.core.comparators import Comparator, Fixed, FixedPlay, Tracker, switches_allowed
from jaxbandits.core.environment import Environment, World
from jaxbandits.core.errors import InputError
from jaxbandits.core.learner import Decision, Learner
from jaxbandits.core.module import Module
from jaxbandits.core.problem import Problem, Setting
from jaxbandits.core.state_form import shaped_as
from jaxbandits.core.streams import ACT, INIT, UPDATE, Draws
from jaxbandits.engine.devices import on_host
from jaxbandits_kernels.solvers.numerics import KahanSum


class RunState(NamedTuple):
    words: Array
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
        if not isinstance(env, Environment):
            raise InputError(
                f"env must be an environment, such as jb.envs.Bernoulli(rewards=[...]), but is {env!r}."
            )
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
        with on_host():
            problem = env.problem(learner.setting, horizon)
            tracker = _tracker(env.comparator if comparator is None else comparator, env, problem)
            resolved = learner.resolve(problem)
            # In a learner that was resolved before, the overriding field may be no more than a default.
            if any(
                getattr(learner, field.name) is None and getattr(resolved, field.name, None) is not None
                for field in learner.constructor_fields()
                if field.name in learner.leaf_fields()
            ):
                learner.refuse_ignored(but=learner.ignored_fields(), is_wrapped=False)
            return cls(resolved, env.world_for(problem, learner.signal), problem, tracker)

    def start(self, words: Array) -> RunState:
        draws = Draws(words, jnp.int32(0))
        learner = self.learner.init(self.problem, draws.learner_key(INIT))
        totals = self.tracker.init() if self.tracker else None
        # A world may draw an instance of its own for the run.
        with traced_checks() as faults:
            world = self.world.init(draws)
        state = RunState(words, learner, world, KahanSum.zeros(), totals, jnp.int32(0))
        return jax.tree.map(_strongly_typed, state.failed_if(faults))

    def play(self, state: RunState, t: Array) -> tuple[RunState, Decision, Any]:
        """Round `t`, from 0. Returns the next state, the learner's decision and its feedback."""
        draws = Draws(state.words, t)
        context = self.world.context(state.world, draws)
        decision = self.learner.act(state.learner, context, draws.learner_key(ACT))
        action, is_valid = self._checked_action(decision)
        world, outcome = self.world.step(state.world, context, action, draws)
        learner = self.learner.update(state.learner, decision, outcome.feedback, draws.learner_key(UPDATE))
        learner = shaped_as(self.learner, state.learner, learner)
        excess, totals = state.excess.plus(outcome.excess), state.comparator
        if self.tracker:
            assert totals is not None
            totals = self.tracker.update(
                totals,
                outcome.excess_by_action,
                lambda play: self.world.step(state.world, context, play, draws)[1].excess,
            )
        is_sound = is_valid & self.learner.is_healthy(learner) & jnp.isfinite(excess.high)
        failed_round = jnp.where(is_sound | (state.failed_round > 0), state.failed_round, t + 1)
        return RunState(state.words, learner, world, excess, totals, failed_round), decision, outcome.feedback

    def regret(self, state: RunState) -> KahanSum:
        """The regret so far, against the comparator that is best over the rounds played."""
        if self.tracker is None or state.comparator is None:
            return state.excess
        best = self.tracker.total(state.comparator)
        return KahanSum(state.excess.high, state.excess.low - best.low).minus(best.high)

    def _checked_action(self, decision: Decision) -> tuple[Array, Array]:
        problem, name = self.problem, type(self.learner).__name__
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
