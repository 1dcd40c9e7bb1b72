"""Periodic restarts and the doubling trick."""

from functools import partial
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array

from jaxbandits.core.checks import whole_number
from jaxbandits.core.errors import InputError
from jaxbandits.core.learner import Decision, Learner
from jaxbandits.core.module import Module, derived, map_modules
from jaxbandits.core.problem import Problem
from jaxbandits.core.wrapper import Wrapper
from jaxbandits_kernels.solvers.numerics import rarely

_LONGEST_EPOCH = 2**31 - 1


class Epoch(Module):
    """The base, resolved for an epoch whose length is `problem.horizon`."""

    learner: Learner
    problem: Problem


class RestartState(NamedTuple):
    restarts: Array
    rounds_left: Array
    # The base as tuned for this epoch. None if all epochs have the same one.
    learner: Learner | None
    base_state: Any


class Restart(Wrapper):
    """Starts `base` afresh after every epoch, telling it the epoch's length as its horizon.

    A default of the base that depends on the horizon is tuned to each epoch, so with `doubling` a
    horizon-tuned learner becomes an anytime one. Values that you set stay as they are.

    Args:
        base: Any learner.
        period: The length of an epoch, or of the first if `doubling`. Then it defaults to 1.
        doubling: Whether each epoch is twice as long as the last.
        anytime: Whether to tune the base to the whole period even if the horizon is shorter. By default it is
            then tuned to the horizon, and plays as it would alone.

    Example:
        >>> periodic = jb.reductions.Restart(jb.bandits.UCB1(), period=1000)
        >>> anytime = jb.reductions.Restart(jb.bandits.Exp3(), doubling=True)

    Guarantee:
        Regret at most the sum of the base's over the epochs; doubling from 1 multiplies a √T bound by 3.5.

    Departures:
        None.

    Reference:
        Cesa-Bianchi and Lugosi (2006), Prediction, Learning, and Games, Section 2.3, for the doubling trick.
    """

    period: int | None = None
    doubling: bool = False
    anytime: bool = False
    epochs: tuple[Epoch, ...] = derived()

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.base, Learner):
            raise InputError(
                f"Restart's base must be a learner, such as jb.bandits.Exp3(), but is {self.base!r}."
            )
        if self.period is None and not self.doubling:
            raise InputError("Restart needs period=ROUNDS for periodic restarts, or doubling=True.")
        if self.period is not None:
            self._set("period", whole_number("Restart's period", self.period, 1, _LONGEST_EPOCH))

    def _is_cut_short(self, problem: Problem) -> bool:
        return not self.anytime and (self.period or 1) > problem.horizon

    def resolve(self, problem: Problem) -> Self:
        lengths = [self.period or 1]
        while self.doubling and sum(lengths) < problem.horizon:
            lengths.append(min(2 * lengths[-1], _LONGEST_EPOCH))
        if self._is_cut_short(problem):
            lengths = [problem.horizon]
        # A nested Restart must have the same structure in all epochs, however short the first are.
        base = map_modules(_anytime, self.base) if len(lengths) > 1 else self.base
        problems = [problem.replace(horizon=length) for length in lengths]
        epochs = tuple(Epoch(base.resolve(epoch), epoch) for epoch in problems)
        return self.rebuilt(epochs=epochs, base=self.base if self.doubling else epochs[0].learner)

    def smooth_in(self) -> frozenset[str]:
        return frozenset(name if name == "feedback" else f"base.{name}" for name in self.base.smooth_in())

    def is_tuned_to_horizon(self, problem: Problem) -> bool:
        return self._is_cut_short(problem) and self.base.is_tuned_to_horizon(problem)

    def _begin(self, restarts: Array, key: Array) -> RestartState:
        def begin(epoch: Epoch) -> RestartState:
            base_state = epoch.learner.init(epoch.problem, key)
            learner = epoch.learner if len(self.epochs) > 1 else None
            length = max(epoch.problem.horizon, self.period or 1)
            state = RestartState(restarts, jnp.int32(length), learner, base_state)
            return jax.tree.map(jnp.asarray, state)

        branches = [partial(begin, epoch) for epoch in self.epochs]
        try:
            return jax.lax.switch(restarts, branches)
        except TypeError as error:
            if len({str(jax.eval_shape(branch)) for branch in branches}) == 1:
                raise
            raise InputError(
                f"Restart cannot double {type(self.base).__name__}: its state changes with the horizon. "
                "Use periodic restarts, or set the field that follows the horizon if it has one."
            ) from error

    def _base_in(self, state: RestartState) -> Learner:
        return state.learner or self.epochs[0].learner

    def init(self, problem: Problem, key: Array) -> RestartState:
        return self._begin(jnp.int32(0), key)

    def act(self, state: RestartState, context: Any, key: Array) -> Decision:
        action, info = self._base_in(state).act(state.base_state, context, key)
        return Decision(action, {"restarts": state.restarts, "base": info})

    def update(self, state: RestartState, decision: Decision, feedback: Any, key: Array) -> RestartState:
        played = Decision(decision.action, decision.info["base"])
        base_state = self._base_in(state).update(state.base_state, played, feedback, key)
        state = state._replace(rounds_left=state.rounds_left - 1, base_state=base_state)
        # A failed base is kept for the engine to report. A new one may reuse the key: this update is lost.
        is_due = (state.rounds_left == 0) & self.is_healthy(state)
        return rarely(is_due, lambda ended: self._begin(ended.restarts + 1, key), state)

    def is_healthy(self, state: RestartState) -> Array:
        return self._base_in(state).is_healthy(state.base_state)


def _anytime(module: Module) -> Module:
    return module.replace(anytime=True) if isinstance(module, Restart) else module
