"""MsMwC-Master: MsMwC whose experts are other learners."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbandits.core.checks import NON_NEGATIVE, POSITIVE, UNIT, Interval
from jaxbandits.core.errors import InputError
from jaxbandits.core.learner import Decision, Learner
from jaxbandits.core.module import derived, real
from jaxbandits.core.problem import Problem, Setting
from jaxbandits.core.units import Signal, Units
from jaxbandits.experts.batch import Batch
from jaxbandits.experts.hedge import Hedge
from jaxbandits.experts.leader import FollowTheLeader
from jaxbandits.experts.msmwc import LOOSE_CAP, Presets, Shifting, adaptive_rates, optimistic_weights
from jaxbandits.settings.olo import DomainProblem
from jaxbandits.settings.predictions import Anchored, prediction_error
from jaxbandits_kernels.solvers.simplex import ENTROPY, Point


class MasterState(NamedTuple):
    point: Point
    members: tuple[Any, ...]
    memory: Any
    # None if the rates are fixed.
    squared_errors: Array | None = None


class OverMembers(Shifting, kw_only=True):
    """The base of all masters (Algorithm 11 of the thesis). A subclass's `resolve` calls `with_members`.

    In a rollout, `info["weights"]` is the distribution over members, and `info["plays"]` their decisions.
    """

    correction: float = real(NON_NEGATIVE, default=None)
    floor: float = real(UNIT, default=None)
    members: tuple[Batch, ...] = derived()
    member_rates: Any = derived()

    def with_members(self, members: tuple[Batch, ...], rates: Any) -> Self:
        """A copy with these members, each of which has one of the `rates` in the master."""
        if self.shift == "first" and self.setting != "experts":
            raise InputError(f"{type(self).__name__}'s shift must be 'none' or 'mix' on a domain.")
        if self.floor is not None:
            Interval(0, 1 / len(rates)).check(
                f"{type(self).__name__}'s floor", self.floor, f"It has {len(rates)} members."
            )
        return self.rebuilt(members=members, member_rates=rates)

    def init(self, problem: Problem, key: Array) -> Any:
        members = tuple(batch.init(batch_key) for batch, batch_key in self._with_keys(key))
        prior = (self.member_rates / self.member_rates.max()) ** 2
        return MasterState(ENTROPY.point(prior), members, self.empty_memory(problem.actions))

    def act(self, state: Any, context: Array | None, key: Array) -> Decision:
        return self._mix(state, self.predict(state.memory, context), context, key)

    def update(self, state: Any, decision: Decision, feedback: Array, key: Array) -> Any:
        learnt = self._learn(state, decision, feedback, key)
        return learnt._replace(memory=self.remember(state.memory, feedback))

    def is_healthy(self, state: Any) -> Array:
        return state.point.is_found

    def _rates(self, squared_errors: Array | None) -> Any:
        return self.member_rates

    def _with_keys(self, key: Array) -> list[tuple[Batch, Array]]:
        return [(batch, jax.random.fold_in(key, place)) for place, batch in enumerate(self.members)]

    def _in_units_of(self, member: Learner, losses: Array) -> Array:
        return losses

    def _from_origin(self, plays: Array) -> Array:
        """The plays measured from the domain's origin, since the analysis needs the domain to hold 0."""
        problem = self.members[0].problem
        return plays - problem.domain.origin if isinstance(problem, DomainProblem) else plays

    def _mix(
        self, state: MasterState, prediction: Array | None, context: Array | None, key: Array
    ) -> Decision:
        """Let every member decide, and play the weighted mean of their plays."""
        hint = context if prediction is None else prediction

        def decide(member: Learner, key: Array, member_state: Any) -> Decision:
            return member.act(member_state, None if hint is None else self._in_units_of(member, hint), key)

        decisions = [
            batch.map(decide, batch_key, states)
            for (batch, batch_key), states in zip(self._with_keys(key), state.members, strict=True)
        ]
        plays = jnp.concatenate([each.action for each in decisions])
        weights = state.point.weights
        if prediction is not None or self.floor is not None:
            predicted = None if prediction is None else self._from_origin(plays) @ prediction
            weights = optimistic_weights(
                state.point, predicted, self._rates(state.squared_errors), self.floor
            )
        info = {"weights": weights, "plays": plays, "prediction": prediction, "members": decisions}
        return Decision(weights @ plays, info)

    def _learn(self, state: MasterState, decision: Decision, losses: Array, key: Array) -> MasterState:
        """Update every member, and take the master's step on their losses. The memory stays as it is."""

        def learn(member: Learner, key: Array, member_state: Any, member_decision: Decision) -> Any:
            feedback = self._in_units_of(member, losses)
            if isinstance(member, Anchored):
                return member.update_around(member_state, member_decision, feedback, decision.action)
            return member.update(member_state, member_decision, feedback, key)

        batches = zip(self._with_keys(key), state.members, decision.info["members"], strict=True)
        members = tuple(
            batch.map(learn, batch_key, states, decisions)
            for (batch, batch_key), states, decisions in batches
        )
        plays = self._from_origin(decision.info["plays"])
        errors = prediction_error(losses, decision.info["prediction"])
        squares = (plays @ errors - self.shift_of(errors, self._from_origin(decision.action))) ** 2
        totals = None if state.squared_errors is None else state.squared_errors + squares
        rates = self._rates(totals)
        corrected = plays @ losses + self.correction * rates * squares
        point = ENTROPY.step(state.point, corrected, rates, self.floor)
        return MasterState(point, members, state.memory, totals)


class MsMwCMaster(OverMembers):
    """Nearly as good as the best of its `bases`, which are all expert learners or all from `jb.olo`.

    Base k, with rate ηₖ, is an expert whose loss is gₖ = ⟨its play, ℓ⟩ and whose prediction is
    hₖ = ⟨its play, m⟩. The master runs MsMwC on these from the prior pₖ ∝ ηₖ², with the correction
    32 ηₖ (gₖ − hₖ)², and plays the weighted mean of the bases' plays.

    Neighbouring bases that differ only in real fields run as one batch. A base with `prediction="hint"`
    receives the master's prediction. `MetaGradBase`, and `MsMwC` with `shift="mix"`, measure from the
    master's play, not their own. Losses are in [0, 1] if a base needs that, and otherwise in [−1, 1].

    Args:
        bases: By default, Follow the Leader and Hedge.
        rates: ηₖ, one for all bases or one each. With the practical constants, the default adapts as
            `MsMwC`'s does. With the published ones, it balances the bound for n bases:
            min(1/64, √((1 + ln n)/(32 T))), divided by the reach of a domain.
        correction: The factor of the correction term; published, 32; practical, 1/32.
        floor: The least weight of a base; by default none, or 1/(nT) where the rates adapt.
        prediction, shift: As in `MsMwC`, but without "level". The practical shift is "mix".
        constants: "practical" or "published".

    Example:
        >>> learner = jb.experts.MsMwCMaster([jb.experts.Hedge(eta=eta) for eta in (0.01, 0.1, 1)])

    Guarantee:
        Regret ln(Ση²/ηₖ²)/ηₖ + Ση/Ση² + 32 ηₖ Σₜ (gₖ − hₖ)² to base k, if always 32 ηₖ |gₖ − hₖ| ≤ 1, with
        the published constants.

    Departures:
        The default constants are practical ones. The thesis gives no default bases or rates, and its rates
        are fixed.

    Reference:
        Chen-Yu Wei (2022), Robust and Adaptive Online Decision Making, Algorithm 11 and Theorem 2.
    """

    bases: Sequence[Learner] = (FollowTheLeader(), Hedge())
    rates: Any = real(POSITIVE, default=None, vector=True)
    presets: ClassVar[Presets] = {
        "published": {"correction": 32, "shift": "none"},
        "practical": {"correction": 1 / 32, "shift": "mix"},
    }

    def __post_init__(self) -> None:
        super().__post_init__()
        bases = self.bases.values() if isinstance(self.bases, Mapping) else self.bases
        self._set("bases", tuple(bases) if np.iterable(bases) else ())
        settings = {base.setting if isinstance(base, Learner) else None for base in self.bases}
        if settings not in ({"experts"}, {"olo"}):
            raise InputError(
                f"MsMwCMaster's bases must be learners, all from jb.experts or all from jb.olo, but "
                f"are {bases!r}."
            )
        if np.shape(self.rates) not in ((), (len(self.bases),)):
            raise InputError(
                f"MsMwCMaster's rates must be one number, or one for each of {len(self.bases)} bases."
            )

    @property
    def setting(self) -> Setting:
        return self.bases[0].setting

    @property
    def signal(self) -> Signal:
        signals = {base.signal for base in self.bases}
        if signals & {Signal.LOSSES, Signal.REWARDS}:
            return Signal.LOSSES
        return Signal.SCALED_LOSSES if Signal.SCALED_LOSSES in signals else Signal.SIGNED_LOSSES

    @property
    def float32_horizon(self) -> int:
        return min(base.float32_horizon for base in self.bases)

    def smooth_in(self) -> frozenset[str]:
        if not all("feedback" in base.smooth_in() for base in self.bases):
            return frozenset()
        inner = (
            f"bases.{place}.{name}" for place, base in enumerate(self.bases) for name in base.smooth_in()
        )
        return frozenset(("feedback", "rates", "correction", "floor", *inner))

    def resolve(self, problem: Problem) -> Self:
        count = len(self.bases)
        reach = problem.domain.reach if isinstance(problem, DomainProblem) else 1
        learner = super().resolve(problem)
        if self.constants == "published":
            balanced = math.sqrt((1 + math.log(count)) / (32 * problem.horizon))
            learner = learner.with_defaults(
                rates=min(1 / (32 * max(2, learner.largest_error)), balanced) / reach
            )
        elif self.rates is None:
            learner = learner.with_defaults(floor=1 / (count * problem.horizon))
        members = Batch.grouping(self.bases, problem.replace(hints=problem.hints or self.predicts))
        rates = LOOSE_CAP / reach if learner.rates is None else learner.rates
        return learner.with_members(members, rates + np.zeros(count))

    def init(self, problem: Problem, key: Array) -> MasterState:
        squares = jnp.zeros(len(self.bases)) if self.rates is None else None
        return super().init(problem, key)._replace(squared_errors=squares)

    def _rates(self, squared_errors: Array | None) -> Any:
        if squared_errors is None:
            return self.member_rates
        size = len(self.bases) * self.members[0].problem.horizon
        return adaptive_rates(squared_errors, math.log(max(size, 2)), self.member_rates)

    def _in_units_of(self, member: Learner, losses: Array) -> Array:
        is_reward = member.signal in (Signal.REWARDS, Signal.RAW_REWARDS)
        return Units("losses", 0.0, 1.0).conversion(member.signal)(losses) if is_reward else losses
